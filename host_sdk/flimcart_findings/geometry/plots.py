"""Lays a scan's places on grids of square cells.

A scan may visit places that lie far apart, or several pieces of tissue, and one grid over all of them would
be mostly empty. So each separate part of the scan is a plot, with a grid of its own. Parts are found by
putting the places into coarse blocks, and joining the blocks that touch into islands.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from flimcart_findings import outlines
from flimcart_findings.geometry.masks import lowest_connected
from flimcart_findings.points import FARTHEST_PX, Floats, Integers, Mask, Points

CELL_PX = 4.0
USUAL_MM_PER_PX = 0.0625  # a view 80 mm wide; with a scale, a cell is a quarter of a millimetre
MAX_PLOTS = 32  # the points of any smaller ones count as unplaced

_MAX_CELLS = 1 << 18  # on a grid, which is four whole views; a larger plot gets larger cells
_MARGIN_CELLS = 6
_PLOT_BLOCK_CELLS = 96  # places in blocks that touch are on one plot
_ISLAND_BLOCK_CELLS = 12  # the same, in the search for specks of false places
_LEAST_SEARCHED_CELLS = 20
_LEAST_CELLS_A_BLOCK = 1.5  # with fewer, the places are scattered and not a sweep
_MOST_SPECK_BLOCKS = 4
_LEAST_STRAY_JUMPS = 3
_BLOCK_COLUMN = 1 << 32  # a block's key is its column times this, plus its row


@dataclass(frozen=True, eq=False)
class Plot:
    """Some of a scan's points on a grid. Cells are (row, column)."""

    piece: int
    corner_px: Floats  # the grid's top left, as x and y
    cell_px: float
    shape: tuple[int, int]
    rows: Integers  # of its points in the scan, in order
    cells: Integers  # of each of those points
    cavity_px: Floats | None = None  # the cavity's outline, if it lies on this plot

    @classmethod
    def around(
        cls, piece: int, rows: Integers, xy_px: Floats, cell_px: float, cavity_px: Floats | None = None
    ) -> "Plot":
        """The plot of these places, with room for the cavity's outline."""
        covered_px = xy_px if cavity_px is None else np.vstack([xy_px, cavity_px])
        x, y = covered_px.T
        first = np.array([x.min(), y.min()])
        last = np.array([x.max(), y.max()])
        while np.prod((last - first) / cell_px + 2 * _MARGIN_CELLS) > _MAX_CELLS:
            cell_px *= 2
        # Cells stay where they are as the scan grows, so that outlines do not shimmer.
        corner_px = (np.floor(first / cell_px) - _MARGIN_CELLS) * cell_px
        width, height = ((last - corner_px) / cell_px).astype(int) + _MARGIN_CELLS + 1
        cell_rows = (xy_px[:, 1] - corner_px[1]) / cell_px
        cell_columns = (xy_px[:, 0] - corner_px[0]) / cell_px
        cells = np.array([cell_rows, cell_columns], np.int64).T
        return cls(piece, corner_px, cell_px, (int(height), int(width)), rows, cells, cavity_px)

    def numbers_of(self, cells: Integers) -> Integers:
        """Each cell's place in the grid, counted along the rows."""
        return cells[:, 0] * self.shape[1] + cells[:, 1]

    def mask_of(self, chosen: Mask) -> Mask:
        """The cells that hold any chosen point. `chosen` has a row for each point of the scan."""
        mask = np.zeros(self.shape, bool)
        mask.ravel()[self.numbers_of(self.cells)[chosen[self.rows]]] = True
        return mask

    def cavity_mask(self) -> Mask | None:
        """The cells inside the cavity's outline, if there is one."""
        if self.cavity_px is None:
            return None
        return outlines.filled((self.cavity_px - self.corner_px) / self.cell_px, self.shape)

    def pixels(self, xy_cells: ArrayLike) -> Floats:
        """From x and y in cells, counted from the grid's corner, to the scan's own places."""
        return np.asarray(self.corner_px + np.asarray(xy_cells) * self.cell_px)

    def diameter_px(self, cells: int) -> float:
        """The diameter of a circle with the area of so many cells."""
        return 2 * self.cell_px * math.sqrt(cells / math.pi)


class _Group(NamedTuple):
    """The points that will make one plot."""

    piece: int
    rows: Integers
    cavity_px: Floats | None


def cell_size_px(mm_per_px: float | None) -> float:
    """The side of a cell. With a scale it is a fixed length of tissue, from whatever distance."""
    return CELL_PX if mm_per_px is None else CELL_PX * USUAL_MM_PER_PX / mm_per_px


def can_be_searched(xy_px: Floats, mm_per_px: float | None = None) -> bool:
    """Whether these places are far enough apart, and close enough together, to say where tissue is."""
    placed = (np.abs(xy_px) < FARTHEST_PX).all(axis=1)
    xy_cells = xy_px[placed] / cell_size_px(mm_per_px)
    cells = len(np.unique(_block_keys(xy_cells)))
    blocks = len(np.unique(_block_keys(xy_cells / _ISLAND_BLOCK_CELLS)))
    return cells >= max(_LEAST_SEARCHED_CELLS, _LEAST_CELLS_A_BLOCK * blocks)


def plots_of(points: Points, called: Mask, cell_px: float, cavity: Mapping[int, Floats]) -> list[Plot]:
    """The scan's plots: any that hold a cavity's outline, and then the largest first.

    `cavity` has the outline of each piece that has one. The whole of an outline is on one plot.
    """
    pieces = points.piece_numbers
    saw_tissue = called | points.under_blood
    groups: list[_Group] = []
    for piece in sorted({*np.unique(pieces[points.placed]).tolist(), *cavity}):
        rows = np.flatnonzero(points.placed & (pieces == piece))
        strays = _strays(points.xy_px.take(rows, axis=0) / cell_px, saw_tissue[rows])
        groups += _groups_on(piece, rows[~strays], points.xy_px, cell_px, cavity.get(piece))
    groups.sort(key=lambda group: (group.cavity_px is None, -len(group.rows)))
    return [
        Plot.around(piece, rows, np.asarray(points.xy_px).take(rows, axis=0), cell_px, cavity_px)
        for piece, rows, cavity_px in groups[:MAX_PLOTS]
    ]


def _groups_on(
    piece: int, rows: Integers, xy_px: Floats, cell_px: float, cavity_px: Floats | None
) -> Iterator[_Group]:
    """Parts one piece's points into those near its cavity, and islands of the rest."""
    block_px = _PLOT_BLOCK_CELLS * cell_px
    if cavity_px is not None:
        left, top = cavity_px.min(axis=0) - block_px
        right, bottom = cavity_px.max(axis=0) + block_px
        x, y = xy_px.take(rows, axis=0).T
        near = (x > left) & (x < right) & (y > top) & (y < bottom)
        yield _Group(piece, rows[near], cavity_px)
        rows = rows[~near]
    if len(rows):
        island_of, _ = _islands(xy_px.take(rows, axis=0) / block_px)
        largest_first = np.argsort(-np.bincount(island_of), kind="stable")
        for island in largest_first[:MAX_PLOTS]:
            yield _Group(piece, rows[island_of == island], None)


def _strays(xy_cells: Floats, saw_tissue: Mask) -> Mask:
    """Which places are those that a beam finder gives when it sees no beam: a speck, far from the rest.

    A real visit to so small a spot sees tissue, and is not jumped to again and again.
    """
    island_of, blocks = _islands(xy_cells / _ISLAND_BLOCK_CELLS)
    is_speck = blocks <= _MOST_SPECK_BLOCKS
    if is_speck.all() or not is_speck.any():
        return np.zeros(len(xy_cells), bool)
    arrivals = island_of[np.diff(island_of, prepend=-1) != 0]
    jumped_to = np.bincount(arrivals, minlength=len(blocks)) >= _LEAST_STRAY_JUMPS
    has_no_tissue = np.bincount(island_of[saw_tissue], minlength=len(blocks)) == 0
    is_stray = is_speck & (jumped_to | has_no_tissue)
    return np.asarray(is_stray[island_of])


def _islands(xy_blocks: Floats) -> tuple[Integers, Integers]:
    """Joins the unit blocks that touch. Returns each place's island, and each island's count of blocks."""
    keys_of_places = _block_keys(xy_blocks)
    keys = np.unique(keys_of_places)
    # Each pair of neighbours is met once, from the block that is above or to the left.
    steps = (1, _BLOCK_COLUMN - 1, _BLOCK_COLUMN, _BLOCK_COLUMN + 1)
    beside = np.add.outer(keys, steps)
    nearest = np.searchsorted(keys, beside).clip(max=len(keys) - 1)
    block, step = np.nonzero(keys[nearest] == beside)
    roots = lowest_connected(len(keys), block, nearest[block, step])
    _, island_of_block, blocks = np.unique(roots, return_inverse=True, return_counts=True)
    return island_of_block[np.searchsorted(keys, keys_of_places)], blocks


def _block_keys(xy_blocks: Floats) -> Integers:
    """One number for the unit block that each place lies in."""
    columns, rows = np.floor(np.asarray(xy_blocks)).astype(np.int64).T
    return np.asarray(columns * _BLOCK_COLUMN + rows)
