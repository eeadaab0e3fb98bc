"""Closed polygons, as [corner, xy]. The last corner joins the first."""

import numpy as np
from numpy.typing import ArrayLike

from flimcart_findings.points import Floats, Integers, Mask

_PLACES_AT_ONCE = 2048  # each is compared with every edge, so this bounds the memory


def contains(outline: ArrayLike, xy: ArrayLike) -> Mask:
    """Whether each place is inside the polygon, by the even-odd rule. A place with a NaN is not."""
    corners = np.asarray(outline, float)
    x, y = np.reshape(np.asarray(xy, float), (-1, 2)).T
    left, top = corners.min(axis=0)
    right, bottom = corners.max(axis=0)
    in_box = np.flatnonzero((x >= left) & (x <= right) & (y >= top) & (y <= bottom))
    inside = np.zeros(len(x), bool)
    for start in range(0, len(in_box), _PLACES_AT_ONCE):
        rows = in_box[start : start + _PLACES_AT_ONCE]
        place, crossing_x = _crossings(corners, y[rows])
        is_to_the_left = crossing_x < x[rows[place]]
        crossings = np.bincount(place[is_to_the_left], minlength=len(rows))
        inside[rows] = crossings % 2 == 1
    return inside


def filled(outline: Floats, shape: tuple[int, int]) -> Mask:
    """The cells of a grid whose middles are inside. The outline is in cells, from the grid's corner."""
    height, width = shape
    rows, x = _crossings(outline, np.arange(height) + 0.5)
    columns = np.rint(x).astype(int).clip(0, width)
    crossings = np.zeros((height, width + 1), np.int64)
    np.add.at(crossings, (rows, columns), 1)
    return np.asarray(crossings.cumsum(axis=1)[:, :-1] % 2 == 1)


def _crossings(corners: Floats, ys: Floats) -> tuple[Integers, Floats]:
    """Wherever an edge crosses one of these horizontal lines: the line's index, and the crossing's x."""
    ends = np.concatenate([corners[1:], corners[:1]])
    line, edge = np.nonzero((corners[:, 1] > ys[:, None]) != (ends[:, 1] > ys[:, None]))
    start_x, start_y = corners[edge].T
    end_x, end_y = ends[edge].T
    along = (ys[line] - start_y) / (end_y - start_y)
    return line, start_x + along * (end_x - start_x)
