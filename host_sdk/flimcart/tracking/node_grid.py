"""Smooth functions of a frame's position, known at a regular grid of nodes that spans it from edge to edge.

Values are pairs, such as the x and y of tissue, in an array of (rows, columns, 2). `NodeGrid` splits them
into a plane and the bend away from that plane. OpenCV interpolates the bend in one call, and since the bend
is small, its single precision loses nothing. Beyond the frame's edge, the values carry on along the plane.
"""

from functools import cache, cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

Pairs = NDArray[np.float64]  # (..., 2)

_MAX_REMAP_WIDTH = 32_000  # OpenCV takes no wider picture
_MAX_PRODUCT_TERMS = 2**18  # up to which OpenBLAS keeps to one thread


class NodeGrid:
    """Interpolates `values` over a frame of this `size`. Places are x and y, in pixels from its corner."""

    def __init__(self, values: Pairs, size: tuple[int, int]) -> None:
        rows, columns = values.shape[:2]
        terms, fitter = _plane_terms(rows, columns)
        flat = values.reshape(-1, 2)
        plane = fitter @ flat
        self._bend = (flat - terms @ plane).astype(np.float32).reshape(values.shape)
        self._nodes_per_px = np.array([(columns - 1) / size[0], (rows - 1) / size[1]])
        self.origin: Pairs = plane[0]  # the plane's value at the frame's corner
        self.slope: Pairs = plane[1:] * self._nodes_per_px[:, None]  # its step for a pixel across, and down

    @cached_property
    def inverse_slope(self) -> Pairs:
        """The matrix that turns a step along the plane into pixels."""
        return np.asarray(cv2.invert(self.slope)[1])

    def at(self, places: Pairs) -> Pairs:
        """The values at these places. NaN gives NaN."""
        return places @ self.slope + self.origin + self._bend_at(places)

    def solve(self, values: Pairs, gains: tuple[float, ...]) -> Pairs:
        """The places that have these values, by one step towards them for each of `gains`, from 0 to 1.

        A step follows the plane's slope and not the local one, so it crosses folds without diverging.
        """
        on_plane = (values - self.origin) @ self.inverse_slope
        places = on_plane
        for gain in gains:
            better = on_plane - self._bend_at(places) @ self.inverse_slope
            places = better if gain == 1 else places + gain * (better - places)
        return places

    def _bend_at(self, places: Pairs) -> NDArray[np.float32]:
        return interpolate(self._bend, places * self._nodes_per_px)


def interpolate(picture: NDArray[np.float32], indices: Pairs) -> NDArray[np.float32]:
    """Read a picture of pairs at fractional columns and rows. Beyond its edge, the edge's values hold."""
    row = indices.astype(np.float32).reshape(1, -1, 2)
    count = row.shape[1]
    if count == 0:
        return row.reshape(indices.shape)
    if count > _MAX_REMAP_WIDTH:
        halves = [interpolate(picture, half) for half in np.array_split(indices.reshape(-1, 2), 2)]
        return np.concatenate(halves).reshape(indices.shape)
    values = cv2.remap(picture, row, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return np.asarray(values, np.float32).reshape(indices.shape)


def grid_positions(rows: int, columns: int) -> Pairs:
    """Each node's place in the frame, from 0 to 1, (rows, columns, 2)."""
    return np.stack(np.meshgrid(np.linspace(0, 1, columns), np.linspace(0, 1, rows)), axis=-1)


@cache
def _plane_terms(rows: int, columns: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The matrix of each node's 1, column and row; and its pseudo-inverse, which fits a plane."""
    row, column = np.indices((rows, columns)).reshape(2, -1)
    terms = np.column_stack([np.ones(len(row)), column, row])
    return terms, np.asarray(np.linalg.pinv(terms), np.float64)


class Resampler:
    """Interpolates grids of `shape`, rows by columns, at every pairing of `x` and `y`, which run from 0 to 1.

    It lays a cubic spline each way, which takes two matrix products. Beyond the edge, that runs straight on.
    """

    def __init__(self, shape: tuple[int, ...], x: NDArray[np.float64], y: NDArray[np.float64]) -> None:
        self._down = _interpolator(y, shape[0])
        self._across = np.kron(_interpolator(x, shape[1]).T, np.eye(2, dtype=np.float32))

    @classmethod
    def to_pixels(cls, shape: tuple[int, ...], size: tuple[int, int]) -> "Resampler":
        """To the middle of each pixel of a picture of this width and height."""
        width, height = size
        return cls(shape, (np.arange(width) + 0.5) / width, (np.arange(height) + 0.5) / height)

    def __call__(self, values: NDArray[np.floating]) -> NDArray[np.float32]:
        """(len(y), len(x), 2)."""
        wide = _multiply(np.asarray(values, np.float32).reshape(len(values), -1), self._across)
        return _multiply(self._down, wide).reshape(len(self._down), -1, 2)


def _multiply(left: NDArray[np.floating], right: NDArray[np.floating]) -> NDArray[np.float32]:
    """The matrix product, a few rows at a time. A large one wakes BLAS's threads, which then spin."""
    product = np.empty((len(left), right.shape[1]), np.float32)
    rows = max(_MAX_PRODUCT_TERMS // right.size, 1)
    for first in range(0, len(left), rows):
        np.matmul(left[first : first + rows], right, out=product[first : first + rows])
    return product


def _interpolator(positions: NDArray[np.float64], count: int) -> NDArray[np.float32]:
    """The matrix that interpolates `count` evenly spaced values at these positions, from 0 to 1.

    A natural cubic spline is a line plus a sum of |distance to each node|³, whose weights cancel on any line.
    """
    nodes = np.arange(count, dtype=float)

    def terms(at: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.column_stack([abs(at[:, None] - nodes) ** 3, np.ones_like(at), at])

    conditions = np.zeros((count + 2, count + 2))
    conditions[:count] = terms(nodes)
    conditions[count:, :count] = conditions[:count, count:].T
    weights = np.linalg.inv(conditions)[:, :count]
    return np.asarray(terms(positions * (count - 1)) @ weights, np.float32)
