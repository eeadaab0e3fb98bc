"""A finding painted into a small picture, which says quickly what it found at thousands of places."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from flimcart_findings import Area, Finding

_LEAST_CELL = 2.0  # tissue units
_MAX_CELLS = 1024  # across the picture
_FRACTION_BITS = 4  # of the corners that OpenCV is given


class Footprint:
    """One finding on some pieces of tissue, which must share their coordinates.

    Regions and doubtful places are numbered from 1, in the order of `flagged`.
    """

    def __init__(self, finding: Finding, pieces: Sequence[int]) -> None:
        self.flagged = [area for area in (*finding.regions, *finding.doubtful) if area.piece in pieces]
        borders = [area for area in finding.assessed if area.piece in pieces]
        outlines = [np.asarray(area.outline) for area in (*borders, *self.flagged)]
        corners = np.vstack(outlines) if outlines else np.zeros((1, 2))
        extent = np.ptp(corners, axis=0)
        self._cell = max(float(extent.max()) / _MAX_CELLS, _LEAST_CELL)
        # An empty margin answers for every place that is beyond the picture.
        self._corner = corners.min(axis=0) - 2 * self._cell
        width, height = (extent / self._cell).astype(int) + 5

        self._assessed = np.zeros((height, width), np.uint8)
        for piece in pieces:
            own = np.zeros_like(self._assessed)
            for areas, value in ((borders, 1), (finding.unassessed, 0)):
                for area in areas:
                    if area.piece == piece:
                        self._paint(own, area, value)
            self._assessed |= own
        self._numbers = np.zeros((height, width), np.uint16)
        # Where two overlap, as those of two pieces may, the earlier and so the more serious is on top.
        for number in range(len(self.flagged), 0, -1):
            self._paint(self._numbers, self.flagged[number - 1], number)

    def assesses(self, xy: ArrayLike) -> NDArray[np.bool_]:
        """Whether each of these places, [place, xy], lies on tissue that was assessed."""
        return np.asarray(self._assessed[self._cells_of(xy)] > 0)

    def flagged_at(self, xy: ArrayLike) -> NDArray[np.uint16]:
        """For each of these places, the number of the region or doubtful place that it is in, or 0."""
        return np.asarray(self._numbers[self._cells_of(xy)])

    def _paint(self, picture: NDArray[np.uint8] | NDArray[np.uint16], area: Area, value: int) -> None:
        cells = (np.asarray(area.outline) - self._corner) / self._cell
        fixed_point = (cells * 2**_FRACTION_BITS).astype(np.int32)
        cv2.fillPoly(picture, [fixed_point], (value,), shift=_FRACTION_BITS)

    def _cells_of(self, xy: ArrayLike) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        height, width = self._assessed.shape
        x, y = np.asarray(xy).T
        columns = np.rint((x - self._corner[0]) / self._cell).clip(0, width - 1)
        rows = np.rint((y - self._corner[1]) / self._cell).clip(0, height - 1)
        return rows.astype(np.intp), columns.astype(np.intp)
