"""Where the tissue of a real clip goes, worked out in advance from corners followed through the clean clip.

It shares no code with the SDK's tracker, so it can pin the emulator's truth to the tissue. It is an estimate
all the same: errors measured against it include its own.
"""

from typing import NamedTuple

import cv2
import numpy as np
from cv2.typing import MatLike
from numpy.typing import ArrayLike, NDArray
from scipy.spatial import KDTree

from flimcart.tracking.tissue_view import Positions

_CORNERS = 400
_RESEED_FRAMES = 5
_LEAST_FOLLOWED = 10  # corners: with fewer the clip has cut, and the tissue is taken to stay where it was
_NEIGHBOURS = 9  # corners, whose median motion one is held to
_MOST_DIFFERENCE = 25  # between two windows of one corner; unrelated ones differ by about 50
# Frames are worked on at half size, and so are these lengths.
_SPACING_PX = 10
_MOST_ASTRAY_PX = 0.7
_REACH_PX = 16
_MEASURED_PX = 20


class _Corners(NamedTuple):
    """The corners that are followed in one frame, at half size."""

    xy: Positions
    tissue: Positions  # where each was in the first frame


class ClipMotion:
    """Maps each frame's pixels to the tissue, and back. Tissue coordinates are the first frame's pixels."""

    def __init__(self) -> None:
        self._corners: list[_Corners] = []  # for each frame
        self._previous: MatLike | None = None

    def add(self, frame: NDArray[np.uint8]) -> None:
        """Take the clip's next frame."""
        detail, is_tissue = _detail_and_tissue(frame)
        corners = self._corners[-1] if self._corners else _Corners(np.zeros((0, 2)), np.zeros((0, 2)))
        if self._previous is not None and len(corners.xy):
            moved, kept = _follow(self._previous, detail, is_tissue, corners.xy)
            if kept.sum() >= _LEAST_FOLLOWED:
                corners = _Corners(moved[kept], corners.tissue[kept])
        if len(self._corners) % _RESEED_FRAMES == 0 and len(corners.xy) < _CORNERS:
            corners = _topped_up(corners, detail, is_tissue)
        self._corners.append(corners)
        self._previous = detail

    def tissue_at(self, xy_px: ArrayLike, index: int) -> Positions:
        """The tissue seen at these pixels of one frame, (..., 2)."""
        corners = self._corners[index]
        return _mapped(corners.xy, corners.tissue, xy_px)

    def pixels_of(self, tissue_xy: ArrayLike, index: int) -> Positions:
        """Where this tissue is seen in one frame, (..., 2)."""
        corners = self._corners[index]
        return _mapped(corners.tissue, corners.xy, tissue_xy)

    def is_measured(self, xy_px: Positions, index: int, other: int) -> NDArray[np.bool_]:
        """Whether a corner near each of these pixels of one frame lasts to another. Elsewhere it guesses."""
        corners = self._corners[index]
        lasts = np.isin(_as_complex(corners.tissue), _as_complex(self._corners[other].tissue))
        distances_px = np.linalg.norm(xy_px[:, None] / 2 - corners.xy[lasts], axis=2)
        return np.asarray((distances_px < _MEASURED_PX).any(axis=1))


def _detail_and_tissue(frame: NDArray[np.uint8]) -> tuple[MatLike, MatLike]:
    """At half size: the frame's fine detail with its contrast evened out, and a mask of its red parts."""
    small = cv2.resize(frame, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    blue, green, red = cv2.split(small.astype(np.float32))
    is_red = (red > 1.1 * blue) & (red > 30)
    is_tissue = cv2.erode(is_red.astype(np.uint8), np.ones((13, 13)))
    detail = cv2.GaussianBlur(green, (3, 3), 0) - cv2.blur(green, (21, 21))
    contrast = cv2.blur(np.abs(detail), (21, 21)) + 1
    return np.clip(128 + 35 * detail / contrast, 0, 255).astype(np.uint8), is_tissue


def _topped_up(corners: _Corners, detail: MatLike, is_tissue: MatLike) -> _Corners:
    """Adds corners in the gaps, and finds their places on the tissue from the old ones'."""
    free = is_tissue.copy()
    for corner in corners.xy.astype(int).tolist():
        cv2.circle(free, corner, _SPACING_PX, (0,), cv2.FILLED)
    wanted = _CORNERS - len(corners.xy)
    found = cv2.goodFeaturesToTrack(detail, wanted, 0.03, _SPACING_PX, mask=free, blockSize=7)
    new = np.reshape([] if found is None else found, (-1, 2)).astype(np.float64)
    new_tissue = _interpolate(corners.xy, corners.tissue, new)
    return _Corners(np.vstack([corners.xy, new]), np.vstack([corners.tissue, new_tissue]))


def _mapped(sources: Positions, targets: Positions, xy_px: ArrayLike) -> Positions:
    """`_interpolate`, for places at full size."""
    at_half_size = (np.reshape(xy_px, (-1, 2)) - 0.5) / 2
    return np.reshape(2 * _interpolate(sources, targets, at_half_size) + 0.5, np.shape(xy_px))


def _follow(
    image: MatLike, target: MatLike, tissue: MatLike, xy: Positions
) -> tuple[Positions, NDArray[np.bool_]]:
    """The corners in `target`, and which of them look the same, lie on tissue and move with the rest."""
    start = xy.astype(np.float32)
    moved, found, error = cv2.calcOpticalFlowPyrLK(image, target, start, start.copy(), winSize=(16, 16))
    moved = np.reshape(moved, (-1, 2)).astype(np.float64)
    column, row = np.clip(moved, 0, np.subtract(tissue.shape[::-1], 1)).astype(int).T
    kept = (found.ravel() > 0) & (error.ravel() < _MOST_DIFFERENCE) & (tissue[row, column] > 0)
    _, neighbours = KDTree(xy).query(xy, range(1, min(len(xy), _NEIGHBOURS) + 1))
    motion = moved - xy
    astray_px = np.linalg.norm(motion - np.median(motion[neighbours], axis=1), axis=1)
    return moved, kept & (astray_px < _MOST_ASTRAY_PX)


def _interpolate(sources: Positions, targets: Positions, xy: Positions) -> Positions:
    """Moves places by the corners' overall rotation, zoom and shift, and by what the nearest add to that."""
    if len(sources) < 3:
        return xy
    source = _as_complex(sources)
    target = _as_complex(targets)
    wanted = _as_complex(xy)
    centred = source - source.mean()
    turn = np.vdot(centred, target) / np.vdot(centred, centred)
    weight = 1 / (np.abs(wanted[:, None] - source) ** 2 + _REACH_PX**2)
    weight *= weight * weight
    result = turn * wanted + (weight * (target - turn * source)).sum(axis=1) / weight.sum(axis=1)
    return np.column_stack([result.real, result.imag])


def _as_complex(xy: Positions) -> NDArray[np.complex128]:
    return np.asarray(xy @ np.array([1, 1j]))
