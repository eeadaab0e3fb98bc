"""Traces the outline round connected cells."""

import numpy as np

from flimcart_findings.geometry.masks import padded
from flimcart_findings.points import Floats, Mask

_FEW_CORNERS = 16  # a longer outline keeps only every other corner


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
    top_left = 0
    top_right = 1
    bottom_left = width
    bottom_right = width + 1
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
    return np.asarray(np.column_stack([columns, rows]) - 1.0)
