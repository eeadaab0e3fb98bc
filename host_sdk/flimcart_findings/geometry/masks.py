"""Binary morphology, connected parts and box sums, in numpy: the SDK loads OpenCV only for video.

A mask is a grid of cells, indexed [row, column]. Radii are in cells.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from flimcart_findings.points import Floats, Integers, Mask


class Part(NamedTuple):
    """Connected cells. `box` is the smallest rectangle of the grid that holds them, and `mask` covers it."""

    box: tuple[slice, slice]
    mask: Mask

    @property
    def cells(self) -> int:
        return int(np.count_nonzero(self.mask))

    @property
    def corner(self) -> tuple[int, int]:
        """The box's first column and row."""
        return self.box[1].start, self.box[0].start


def padded(mask: Mask, margin: int) -> Mask:
    """The mask with an empty margin all round. `np.pad` takes ten times as long."""
    height, width = mask.shape
    larger = np.zeros((height + 2 * margin, width + 2 * margin), bool)
    larger[margin : margin + height, margin : margin + width] = mask
    return larger


def dilated(mask: Mask, radius: int) -> Mask:
    """The mask grown by a disc.

    The disc is taken a row at a time, from its top to its middle: each row is a copy of the mask that is
    widened and then moved up and down.
    """
    height, width = mask.shape
    # With a margin, the grid can be shifted as one flat array, which is several times as quick.
    cells = padded(mask, radius).ravel()
    stride = width + 2 * radius
    grown = np.zeros_like(cells)
    widened = cells.copy()
    reach = 0
    for rise in range(radius, -1, -1):
        while reach < math.isqrt(radius * (radius + 1) - rise * rise):
            reach += 1
            widened[reach:] |= cells[:-reach]
            widened[:-reach] |= cells[reach:]
        if rise:
            shift = rise * stride
            grown[shift:] |= widened[:-shift]
            grown[:-shift] |= widened[shift:]
    grown |= widened
    return grown.reshape(-1, stride)[radius : radius + height, radius : radius + width]


def eroded(mask: Mask, radius: int) -> Mask:
    """The mask shrunk by a disc. What lies beyond the grid's edge takes nothing away."""
    return ~dilated(~mask, radius)


def closed(mask: Mask, radius: int) -> Mask:
    """The mask with every gap filled that a disc does not fit into."""
    if not mask.any():
        return mask.copy()
    grown = dilated(padded(mask, radius), radius)
    return eroded(grown, radius)[radius:-radius, radius:-radius]


def opened(mask: Mask, radius: int) -> Mask:
    """The mask without the slivers that a disc does not fit into."""
    return dilated(eroded(mask, radius), radius)


def without_holes(mask: Mask) -> Mask:
    """The mask with all that it surrounds filled in."""
    background = _Runs(~padded(mask, 1)).labels()
    outside = background == background[0, 0]
    return np.asarray(~outside[1:-1, 1:-1])


def parts(mask: Mask, least_cells: int = 1) -> Iterator[Part]:
    """The groups of at least so many cells that share sides, from the top left."""
    runs = _Runs(mask)
    labels = runs.labels()
    sizes = np.bincount(runs.label, runs.lengths)
    for label in np.flatnonzero(sizes >= least_cells).tolist():
        box = runs.box_of(label)
        yield Part(box, labels[box] == label)


def parts_touching(mask: Mask, seed: Mask, least_cells: int = 1) -> Mask:
    """The parts of `mask`, of at least so many cells, that reach into `seed`."""
    runs = _Runs(mask)
    labels = runs.labels()
    sizes = np.bincount(runs.label, runs.lengths, minlength=1)
    kept = np.zeros(len(sizes), bool)
    kept[labels[seed]] = True
    kept &= sizes >= least_cells
    return np.asarray(kept.take(labels))


class _Runs:
    """A mask as unbroken runs of cells along its rows. Runs that are connected have one `label`, above 0."""

    def __init__(self, mask: Mask) -> None:
        self._mask = mask
        # The rows are laid end to end, with an empty cell before the first and after each.
        stride = mask.shape[1] + 1
        line = np.zeros(1 + mask.shape[0] * stride, bool)
        line[1:].reshape(-1, stride)[:, :-1] = mask
        changes = np.flatnonzero(line[1:] != line[:-1])
        starts = changes[::2]
        ends = changes[1::2]
        self.lengths = ends - starts
        self._rows, self._lefts = np.divmod(starts, stride)

        # Each run touches those of the row above from `first_above` up to, but not including, `end_above`.
        first_above = np.searchsorted(ends, starts - stride, side="right")
        end_above = np.searchsorted(starts, ends - stride)
        counts = end_above - first_above
        lower = np.repeat(np.arange(len(starts)), counts)
        place_in_run = np.arange(len(lower)) - (np.cumsum(counts) - counts)[lower]
        upper = first_above[lower] + place_in_run
        self.label = lowest_connected(len(starts), lower, upper) + 1

    def labels(self) -> Integers:
        """Each cell's label, or 0 outside the mask."""
        labels = np.zeros(self._mask.shape, np.int64)
        labels[self._mask] = np.repeat(self.label, self.lengths)
        return labels

    def box_of(self, label: int) -> tuple[slice, slice]:
        own = np.flatnonzero(self.label == label)
        lefts = self._lefts[own]
        rights = lefts + self.lengths[own]
        rows = slice(int(self._rows[own[0]]), int(self._rows[own[-1]]) + 1)
        return rows, slice(min(lefts.tolist()), max(rights.tolist()))


def lowest_connected(count: int, first: Integers, second: Integers) -> Integers:
    """For each of `count` nodes, the lowest node that it is connected to, given the two ends of each link.

    This is union-find on whole arrays. Each link hangs the higher of its two roots on the lower, and the
    chains that this makes are halved until every node points at its root.
    """
    roots = np.arange(count)
    while True:
        first = roots[first]
        second = roots[second]
        if (first == second).all():
            return roots
        np.minimum.at(roots, np.maximum(first, second), np.minimum(first, second))
        for _ in range(count.bit_length()):
            roots = roots[roots]


class BoxSums:
    """Sums of some cells' values over squares of any size, each in constant time: a summed-area table."""

    def __init__(self, shape: tuple[int, int], cells: Integers, values: Floats) -> None:
        """`cells` are distinct, as [cell, (row, column)], and `values` are [cell, quantity]."""
        height, width = shape
        quantities = values.shape[1]
        table = np.zeros((height + 1, width + 1, quantities))
        table[cells[:, 0] + 1, cells[:, 1] + 1] = values
        np.cumsum(table, axis=1, out=table)
        for row in range(height):  # three times as quick as `cumsum` down the rows
            table[row + 1] += table[row]
        self._shape = shape
        self._table = table.reshape(-1, quantities)

    def around(self, cells: Integers, half: int | Integers) -> Floats:
        """The sums as [cell, quantity], over the square that reaches `half` cells from each of these."""
        height, width = self._shape
        rows, columns = cells.T
        top = np.maximum(rows - half, 0) * (width + 1)
        bottom = np.minimum(rows + (half + 1), height) * (width + 1)
        left = np.maximum(columns - half, 0)
        right = np.minimum(columns + (half + 1), width)
        sums = self._table.take(bottom + right, axis=0)
        sums -= self._table.take(top + right, axis=0)
        sums -= self._table.take(bottom + left, axis=0)
        sums += self._table.take(top + left, axis=0)
        return np.asarray(sums)
