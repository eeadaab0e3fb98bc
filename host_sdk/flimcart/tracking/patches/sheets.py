"""Turns each piece's patches into a sheet: its tissue coordinates at a fine grid over the frame, for drawing.

Each node of the grid goes to the nearest patch, whose pose says which tissue is there. A node is not drawn
if its quadrant of that patch is hidden, if the patch is too far off, or if it lies beside a tear. This runs
for every frame and eye, so it is in single precision, and only over the grid round the anchored patches.
"""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from flimcart.tracking.anchors import UNNAMED
from flimcart.tracking.patches.grid import PITCH, Rows, centres_of, pieces_of
from flimcart.tracking.patches.patches import Placed
from flimcart.tracking.patches.poses import ACROSS, AXES, CENTRE, DOWN, invert
from flimcart.tracking.tissue_view import Flags, Sheet, grid_pixels

DRAWN_REACH = 0.75 * PITCH  # how far from its centre a patch is drawn, across or down, in tissue units

_GRID_REACH = 1.3 * DRAWN_REACH  # how far the grid goes round an anchored patch, which may be turned
_BOTH = 0x0101  # two true flags side by side, read as one number


class _Seeds(NamedTuple):
    """Patches on the grid. The last axis of each array has one entry for each."""

    nodes: Rows  # (2, n): the column and line nearest to its centre
    # (4, n): the tissue at the frame's corner, from its centre; the steps in that for a pixel across, and
    # for one down; and its centre.
    terms: NDArray[np.complex64]
    shown: NDArray[np.uint32]  # its four quadrants' flags, read as one number
    anchored: Flags
    reach_px: NDArray[np.float64]


def make_sheets(patches: Placed, rows: Rows, size: tuple[int, int], main_piece: int) -> list[Sheet]:
    """A sheet for each piece that has something to show among these rows. `size` is the texture's."""
    if not len(rows):
        return []
    x, y = grid_pixels(size)
    keys = patches.keys[rows]
    poses = patches.poses.take(rows, axis=0)
    places = poses[:, CENTRE]
    nodes = np.array([places.real / (x[1] - x[0]), places.imag / (y[1] - y[0])]).astype(np.int64)
    nodes = np.minimum(np.maximum(nodes, 0), [[len(x) - 1], [len(y) - 1]])
    per_x, per_y = invert(poses[:, ACROSS], poses[:, DOWN])
    at_corner = -per_x * places.real - per_y * places.imag
    lengths = abs(poses[:, AXES])
    seeds = _Seeds(
        nodes,
        np.array([at_corner, per_x, per_y, centres_of(keys)], np.complex64),
        patches.shown.take(rows, axis=0).view(np.uint32)[:, 0],
        patches.holds_anchor[rows],
        _GRID_REACH * np.maximum(lengths[:, 0], lengths[:, 1]),
    )

    # The keys are in order, so each piece's patches are together.
    pieces = pieces_of(keys)
    starts = [0, *(np.flatnonzero(pieces[1:] != pieces[:-1]) + 1).tolist()]
    sheets = []
    for start, stop in zip(starts, [*starts[1:], len(keys)], strict=True):
        own = _Seeds._make(each[..., start:stop] for each in seeds)
        if own.anchored.any():
            piece = int(pieces[start])
            sheets.append(_sheet(own, x, y)._replace(piece=piece, main=piece == main_piece))
    return [sheet for sheet in sheets if sheet.shown.any()]


def pieces_drawn(sheet: Sheet) -> tuple[int, ...]:
    """The pieces whose points go on a sheet. Bare coordinates go on the main one."""
    return (UNNAMED, sheet.piece) if sheet.main and sheet.piece != UNNAMED else (sheet.piece,)


def _sheet(seeds: _Seeds, x: NDArray[np.float64], y: NDArray[np.float64]) -> Sheet:
    spacing = float(y[1] - y[0])
    margin = int(seeds.reach_px.max() / spacing) + 1
    left, top, width, height = cv2.boundingRect(seeds.nodes.T[seeds.anchored].astype(np.int32))
    right = min(left + width + margin, len(x))
    bottom = min(top + height + margin, len(y))
    left = max(left - margin, 0)
    top = max(top - margin, 0)
    owners = _nearest_seeds(seeds.nodes, (len(y), len(x)), np.s_[top:bottom, left:right])

    # This is `unproject`. Each row of these arrays has the x and y of its first node, then of the next.
    at_corner, per_x, per_y, centres = seeds.terms.take(owners, axis=1).view(np.float32)
    offsets = per_x * x[left:right].astype(np.float32).repeat(2)
    offsets += per_y * y[top:bottom, None].astype(np.float32)
    offsets += at_corner
    tissue = centres + offsets

    beyond_centre = (offsets > 0).view(np.uint16)  # across in its low byte, and down in its high one
    quadrants = (beyond_centre | (beyond_centre >> 7)) & 3
    shown = (seeds.shown.take(owners) >> (8 * quadrants)).astype(np.uint8).view(bool)
    shown &= (abs(offsets) < DRAWN_REACH).view(np.uint16) == _BOTH
    longest_step = spacing * float(abs(seeds.terms[2]).max()) + PITCH / 2
    _hide_beside_tears(shown, tissue.view(np.complex64), longest_step)
    box = left / len(x), top / len(y), right / len(x), bottom / len(y)
    return Sheet(box, tissue.reshape(*shown.shape, 2), shown)


def _nearest_seeds(nodes: Rows, shape: tuple[int, int], window: tuple[slice, slice]) -> Rows:
    """For each node in a window of the grid, the index of the nearest seed in that window."""
    columns, lines = nodes
    empty = np.ones(shape, np.uint8)
    empty[lines, columns] = 0
    labels = np.zeros(shape, np.int32)
    _, labels[window] = cv2.distanceTransformWithLabels(
        empty[window], cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL
    )
    seed_of_label = np.zeros(len(lines) + 1, np.int64)  # OpenCV's labels start at 1
    seed_of_label[labels[lines, columns]] = np.arange(len(lines))
    return seed_of_label.take(labels[window])


def _hide_beside_tears(shown: Flags, tissue: NDArray[np.complex64], longest_step: float) -> None:
    """Hide the nodes from which the tissue jumps to the next. Nothing may be drawn across that."""
    for one, other in ((np.s_[1:], np.s_[:-1]), (np.s_[:, 1:], np.s_[:, :-1])):
        whole = abs(tissue[one] - tissue[other]) < longest_step
        shown[one] &= whole
        shown[other] &= whole
