"""Square cells over part of a piece of tissue, on which a smooth map is painted."""

import math
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np
from cv2.typing import MatLike
from numpy.typing import ArrayLike, NDArray

from flimcart.drawing.captions import Picture
from flimcart.tracking.tissue_view import Positions
from flimcart_findings import Area

CELL = 4  # tissue units
MAX_CELLS = 400  # across a grid; a wider one has larger cells
_SNAP = 64  # tissue units; a grid's edges move in these steps, so that it serves for many frames
_FRACTION_BITS = 4

Plane = NDArray[np.float32]
Window = tuple[slice, slice]  # rows and columns


class Extent(NamedTuple):
    """A box in tissue coordinates."""

    left: float
    top: float
    right: float
    bottom: float

    @classmethod
    def of(cls, xy: NDArray[np.floating]) -> "Extent":
        """The box round these (n, 2) places."""
        x, y = xy.T
        return cls(float(x.min()), float(y.min()), float(x.max()), float(y.max()))

    @property
    def longer_side(self) -> float:
        return max(self.right - self.left, self.bottom - self.top)

    @property
    def is_empty(self) -> bool:
        return self.left >= self.right or self.top >= self.bottom

    def widened(self, margin: float) -> "Extent":
        return Extent(self.left - margin, self.top - margin, self.right + margin, self.bottom + margin)

    def joined(self, other: "Extent") -> "Extent":
        """The box round both."""
        return Extent(
            min(self.left, other.left),
            min(self.top, other.top),
            max(self.right, other.right),
            max(self.bottom, other.bottom),
        )

    def within(self, other: "Extent") -> "Extent":
        """What both cover."""
        return Extent(
            max(self.left, other.left),
            max(self.top, other.top),
            min(self.right, other.right),
            min(self.bottom, other.bottom),
        )


class Grid(NamedTuple):
    """`left` and `top` are the middle of the first cell, and `cell` its side, in tissue units."""

    left: float
    top: float
    columns: int
    rows: int
    cell: float

    @classmethod
    def over(cls, extent: Extent) -> "Grid":
        left = math.floor(extent.left / _SNAP) * _SNAP
        top = math.floor(extent.top / _SNAP) * _SNAP
        width = math.ceil(extent.right / _SNAP) * _SNAP - left
        height = math.ceil(extent.bottom / _SNAP) * _SNAP - top
        cell = CELL * math.ceil(max(width, height) / CELL / MAX_CELLS)
        return cls(left, top, width // cell + 1, height // cell + 1, cell)

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, self.columns

    def serves_for(self, other: "Grid") -> bool:
        """Whether it covers the other grid, with cells as fine."""
        across = self.left <= other.left <= self.left + (self.columns - other.columns) * self.cell
        down = self.top <= other.top <= self.top + (self.rows - other.rows) * self.cell
        return self.cell == other.cell and across and down

    def window(self, extent: Extent) -> Window:
        """The cells that an extent touches."""
        left, right = (round((x - self.left) / self.cell) for x in (extent.left, extent.right))
        top, bottom = (round((y - self.top) / self.cell) for y in (extent.top, extent.bottom))
        rows = slice(min(max(top, 0), self.rows), min(max(bottom + 1, 0), self.rows))
        columns = slice(min(max(left, 0), self.columns), min(max(right + 1, 0), self.columns))
        return rows, columns

    def part(self, window: Window) -> "Grid":
        rows, columns = window
        left = self.left + columns.start * self.cell
        top = self.top + rows.start * self.cell
        return Grid(left, top, columns.stop - columns.start, rows.stop - rows.start, self.cell)

    def cells(self, xy: ArrayLike) -> Positions:
        """The column and row of each place, with their fractions."""
        return np.asarray((np.asarray(xy) - (self.left, self.top)) / self.cell)

    def sums(self, xy: Positions, weights: NDArray[np.floating] | None = None) -> Plane:
        """For each cell, the count of the places in it, or the sum of their weights."""
        columns, rows = np.floor(self.cells(xy) + 0.5).T  # not `rint`, whose ties depend on the corner
        inside = (columns >= 0) & (columns < self.columns) & (rows >= 0) & (rows < self.rows)
        indices = (rows * self.columns + columns)[inside].astype(int)
        sums = np.bincount(indices, None if weights is None else weights[inside], self.rows * self.columns)
        return sums.astype(np.float32).reshape(self.shape)

    def near(self, counts: Plane, radius: float) -> Picture:
        """255 within this many tissue units of any cell that has a count, and 0 elsewhere."""
        visited = (counts > 0) * np.uint8(255)
        return np.asarray(cv2.dilate(visited, self.disk(radius)), np.uint8)

    def disk(self, radius: float) -> MatLike:
        """A structuring element of this radius in tissue units."""
        return _disk(max(round(radius / self.cell), 1))

    def inside(self, areas: Iterable[Area]) -> Picture:
        """255 inside the outlines of these areas, and 0 elsewhere."""
        plane = np.zeros(self.shape, np.uint8)
        for area in areas:
            corners = np.rint(2**_FRACTION_BITS * self.cells(area.outline)).astype(np.int32)
            cv2.fillPoly(plane, [corners], (255,), shift=_FRACTION_BITS)
        return plane


@lru_cache(8)
def _disk(radius_cells: int) -> MatLike:
    side = 2 * radius_cells + 1
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side))
