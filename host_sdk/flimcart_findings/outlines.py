"""Closed polygons, as [corner, xy]. The last corner joins the first."""

import numpy as np
from numpy.typing import ArrayLike

from flimcart_findings.geometry.masks import padded
from flimcart_findings.points import Floats, Integers, Mask

_PLACES_AT_ONCE = 2048  # each is compared with every edge, so this bounds the memory
_FEW_CORNERS = 16  # a longer outline keeps only every other corner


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


def traced(mask: Mask) -> Floats:
    """A smooth outline, in cells and clockwise on the screen, of one connected part with no holes."""
    corners = _staircase_round(mask)
    wrapped = np.concatenate([corners[-2:], corners, corners[:2]])
    smooth = (wrapped[:-4] + 2 * wrapped[1:-3] + 3 * corners + 2 * wrapped[3:-1] + wrapped[4:]) / 9
    return np.asarray(smooth[::2] if len(smooth) > _FEW_CORNERS else smooth)


def _staircase_round(mask: Mask) -> Floats:
    """Every corner of a cell on the part's edge, in order."""
    grid = padded(mask, 1)
    width = grid.shape[1]
    cells = grid.ravel()
    inside = np.flatnonzero(cells)
    # A corner has the number of the cell below it and to its right. These are steps from a cell's number.
    top_left, top_right, bottom_left, bottom_right = 0, 1, width, width + 1
    sides = (  # the neighbour beyond the side, and the corners that the side runs from and to
        (-width, top_left, top_right),
        (1, top_right, bottom_right),
        (width, bottom_right, bottom_left),
        (-1, bottom_left, top_left),
    )
    next_corner: dict[int, int] = {}
    for neighbour, start, end in sides:
        exposed = inside[~cells[inside + neighbour]]
        next_corner.update(zip((exposed + start).tolist(), (exposed + end).tolist(), strict=True))
    path = [int(inside[0])]
    while next_corner[path[-1]] != path[0]:
        path.append(next_corner[path[-1]])
    rows, columns = np.divmod(path, width)
    return np.column_stack([columns, rows]) - 1.0


def _crossings(corners: Floats, ys: Floats) -> tuple[Integers, Floats]:
    """Wherever an edge crosses one of these horizontal lines: the line's index, and the crossing's x."""
    ends = np.concatenate([corners[1:], corners[:1]])
    line, edge = np.nonzero((corners[:, 1] > ys[:, None]) != (ends[:, 1] > ys[:, None]))
    start_x, start_y = corners[edge].T
    end_x, end_y = ends[edge].T
    along = (ys[line] - start_y) / (end_y - start_y)
    return line, start_x + along * (end_x - start_x)
