"""Moves a wash along with its tissue for a few frames, which is far cheaper than laying it afresh.

A wash is soft, and has a cell for every 8 tissue units. So while nearly all the tissue shifts, turns and
zooms as a whole, to within half a cell, the same motion serves for the wash. It never does once any of that
tissue has been hidden, nor where the wash runs off the frame and new tissue comes in from there.
"""

import cv2
import numpy as np

from flimcart.drawing.captions import Picture
from flimcart.tracking.patch_view import PatchView
from flimcart.tracking.patches.grid import any_in_row, find, first_key_of
from flimcart.tracking.patches.poses import CENTRE

MAX_CARRIED_FRAMES = 3  # tissue that comes back into view gets its wash no later than this
USUAL_STRAYING_CELLS = 0.5  # from the whole's motion
SHARE_THAT_MAY_STRAY = 0.05  # of the patches, by more than that
MAX_STRAYING_CELLS = 1.5

_HALF_CELL = 0.5 + 0.5j  # OpenCV counts from the middle of the first cell


class LaidWash:
    """An RGBA grid over the frame, and where the tissue lay when it was laid."""

    def __init__(self, cells: Picture, view: PatchView) -> None:
        self._cells = cells
        self._main_piece = view.main_piece
        self._texture_size = view.mesh.size
        self._frames_carried = 0
        patches = view.patches
        first = patches.keys.searchsorted(first_key_of(view.main_piece))  # earlier scans have no wash
        rows = first + np.flatnonzero(any_in_row(patches.shown[first:]))
        self._keys = patches.keys[rows]
        self._shown = patches.shown.take(rows, axis=0)
        self._anchored = np.flatnonzero(patches.holds_anchor[rows])
        self._places = patches.poses[rows[self._anchored], CENTRE]

    def carried_to(self, view: PatchView) -> Picture | None:
        """The grid as it lies in a later view. None if it has to be laid afresh."""
        self._frames_carried += 1
        same_scene = view.main_piece == self._main_piece and view.mesh.size == self._texture_size
        if not same_scene or self._frames_carried > MAX_CARRIED_FRAMES or len(self._places) < 2:
            return None
        rows = find(view.patches.keys, self._keys)
        if rows.min() < 0 or (self._shown > view.patches.shown.take(rows, axis=0)).any():
            return None

        # The least-squares fit of: now = turn × before + shift, in complex numbers.
        now = view.patches.poses[rows[self._anchored], CENTRE]
        middle_before = self._places.sum() / len(now)
        middle_now = now.sum() / len(now)
        before = self._places - middle_before
        turn = complex(np.vdot(before, now) / (np.vdot(before, before) + 1e-9))
        cell_px = self._texture_size[1] / len(self._cells)
        straying_px = abs(now - middle_now - turn * before)
        strays = np.count_nonzero(straying_px > USUAL_STRAYING_CELLS * cell_px)
        if strays > SHARE_THAT_MAY_STRAY * len(now) or straying_px.max() > MAX_STRAYING_CELLS * cell_px:
            return None
        shift = complex(middle_now - turn * middle_before) / cell_px + (turn - 1) * _HALF_CELL
        if self._would_smear(turn, shift):
            return None
        matrix = np.array([(turn.real, -turn.imag, shift.real), (turn.imag, turn.real, shift.imag)])
        size = (self._cells.shape[1], self._cells.shape[0])
        return np.asarray(
            cv2.warpAffine(self._cells, matrix, size, borderMode=cv2.BORDER_REPLICATE), np.uint8
        )

    def _would_smear(self, turn: complex, shift: complex) -> bool:
        """Whether this motion of the cells would spread a painted edge over tissue that was out of view."""
        alpha = self._cells[..., 3]
        if not (np.count_nonzero(alpha[[0, -1]]) or np.count_nonzero(alpha[:, [0, -1]])):
            return False
        rows, columns = alpha.shape
        corners = (0, columns, 1j * rows, columns + 1j * rows)
        return any(abs(turn * corner + shift - corner) > USUAL_STRAYING_CELLS for corner in corners)
