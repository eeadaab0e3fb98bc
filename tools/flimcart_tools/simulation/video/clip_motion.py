"""Where the tissue of a real clip goes, worked out in advance from corners followed through the clean clip.

It shares no code with the SDK's tracker, so it can pin the emulator's truth to the tissue. It is an estimate
all the same: errors measured against it include its own.
"""

import cv2
import numpy as np
from cv2.typing import MatLike
from numpy.typing import ArrayLike, NDArray
from scipy.spatial import KDTree

from flimcart.tracking.tissue_view import Positions

CORNERS = 400
SPACING_PX = 10  # these lengths are at half size
MAX_DIFFERENCE = 25  # between two windows of one corner; unrelated ones differ by about 50
MAX_ASTRAY_PX = 0.7
REACH_PX = 16
MEASURED_PX = 20
RESEED_FRAMES = 5


class ClipMotion:
    """Tissue coordinates are the pixels of the first frame."""

    def __init__(self) -> None:
        self._tracks: list[tuple[Positions, Positions]] = []  # each frame's corners, and their tissue
        self._previous: MatLike | None = None

    def add(self, frame: NDArray[np.uint8]) -> None:
        """Take the clip's next frame."""
        small = cv2.resize(frame, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        blue, grey, red = cv2.split(small.astype(np.float32))
        tissue = cv2.erode(((red > 1.1 * blue) & (red > 30)).astype(np.uint8), np.ones((13, 13)))
        detail = cv2.GaussianBlur(grey, (3, 3), 0) - cv2.blur(grey, (21, 21))
        image = np.clip(128 + 35 * detail / (cv2.blur(np.abs(detail), (21, 21)) + 1), 0, 255).astype(np.uint8)
        xy, origin = self._tracks[-1] if self._tracks else (np.zeros((0, 2)), np.zeros((0, 2)))
        if self._previous is not None and len(xy):
            moved, kept = _follow(self._previous, image, tissue, xy)
            if kept.sum() >= 10:  # else this is a cut, and the tissue is taken to stay where it was
                xy, origin = moved[kept], origin[kept]
        if len(self._tracks) % RESEED_FRAMES == 0 and len(xy) < CORNERS:
            for corner in xy.astype(int).tolist():
                cv2.circle(tissue, corner, SPACING_PX, (0,), cv2.FILLED)
            found = cv2.goodFeaturesToTrack(
                image, CORNERS - len(xy), 0.03, SPACING_PX, mask=tissue, blockSize=7
            )
            new = np.reshape([] if found is None else found, (-1, 2)).astype(np.float64)
            xy, origin = np.vstack([xy, new]), np.vstack([origin, _interpolate(xy, origin, new)])
        self._tracks.append((xy, origin))
        self._previous = image

    def tissue_at(self, xy_px: ArrayLike, index: int) -> Positions:
        """The tissue seen at these pixels of one frame, (..., 2)."""
        half = (np.reshape(xy_px, (-1, 2)) - 0.5) / 2
        return np.reshape(2 * _interpolate(*self._tracks[index], half) + 0.5, np.shape(xy_px))

    def pixels_of(self, tissue_xy: ArrayLike, index: int) -> Positions:
        """Where this tissue is seen in one frame, (..., 2)."""
        half = (np.reshape(tissue_xy, (-1, 2)) - 0.5) / 2
        return np.reshape(2 * _interpolate(*self._tracks[index][::-1], half) + 0.5, np.shape(tissue_xy))

    def is_measured(self, xy_px: Positions, index: int, other: int) -> NDArray[np.bool_]:
        """Near these pixels of one frame, a corner lasts all the way to another. Elsewhere it guesses."""
        (corners, tissue), (_, other_tissue) = self._tracks[index], self._tracks[other]
        lasting = corners[np.isin(tissue @ (1, 1j), other_tissue @ (1, 1j))]
        return np.asarray((np.linalg.norm(xy_px[:, None] / 2 - lasting, axis=2) < MEASURED_PX).any(axis=1))


def _follow(
    image: MatLike, target: MatLike, tissue: MatLike, xy: Positions
) -> tuple[Positions, NDArray[np.bool_]]:
    """The corners in `target`, and which of them look the same, lie on tissue and move with the rest."""
    start = xy.astype(np.float32)
    moved, found, error = cv2.calcOpticalFlowPyrLK(image, target, start, start.copy(), winSize=(16, 16))
    moved = np.reshape(moved, (-1, 2)).astype(np.float64)
    column, row = np.clip(moved, 0, np.subtract(tissue.shape[::-1], 1)).astype(int).T
    kept = (found.ravel() > 0) & (error.ravel() < MAX_DIFFERENCE) & (tissue[row, column] > 0)
    neighbours = KDTree(xy).query(xy, range(1, min(len(xy), 9) + 1))[1]
    astray = np.hypot(*(moved - xy - np.median((moved - xy)[neighbours], axis=1)).T)
    return moved, kept & (astray < MAX_ASTRAY_PX)


def _interpolate(sources: Positions, targets: Positions, xy: Positions) -> Positions:
    """The corners' overall rotation, zoom and shift, plus what the nearest of them add to that."""
    if len(sources) < 3:
        return xy
    source, target, wanted = (points @ np.array([1, 1j]) for points in (sources, targets, xy))
    centred = source - source.mean()
    turn = np.vdot(centred, target) / np.vdot(centred, centred)
    weight = 1 / (np.abs(wanted[:, None] - source) ** 2 + REACH_PX**2)
    weight *= weight * weight
    result = turn * wanted + (weight * (target - turn * source)).sum(axis=1) / weight.sum(axis=1)
    return np.column_stack([result.real, result.imag])
