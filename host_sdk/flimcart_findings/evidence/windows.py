"""Square windows of several sizes over a plot, each with the ring of tissue that surrounds it.

Each cell's departure is what is left of it when the patient's level, and any burn or fat, are taken off.
Healthy tissue's texture is coarse, so a window's surround foretells much of its middle. What is left over
is the window's residual. A small patch, which texture alone would hide, stands out in that.
"""

from typing import NamedTuple

import numpy as np

from flimcart_findings.evidence.cells import Cells
from flimcart_findings.evidence.mixture import (
    CANCER_VARIANCE,
    KIND_VARIES,
    LEAST_EXPONENT,
    NOVEL_VARIANCE,
    kind_variances,
)
from flimcart_findings.geometry.masks import BoxSums
from flimcart_findings.points import Floats, Integers
from flimcart_findings.rule import WINDOW_HALVES, Rule

_LEAST_WEIGHT = 1e-3  # a square with less holds no call
_KIND_BLURS = 0.3  # tissue far from the commonest kind varies more, by this share of its distance
_CANCER_SHARE = 0.02  # of cells, before any is looked at
_GAP = 1.4  # the surround begins this many half-widths out, clear of a patch's edge
_RING_CELLS = 3  # it is this much thicker than the window's half-width
_EMPTY_RING_WEIGHT = 0.5  # draws the mean of a thin surround towards healthy tissue
_THIN_RING_WEIGHT = 2.0  # a surround with this weight has half the extra variance of an empty one
_MOST_POINTS_A_CELL = 8.0  # that count towards a place's having been scanned again
_FAR_WEIGHT = 0.01  # in smoothing, of a cell in the wider square: any more blurs a region's edge
_WEIGHT, _NOISE, _POINTS, _DEPARTURE = range(4)  # the columns that are summed; a departure takes several


class Windows(NamedTuple):
    """A row for each window of one size. Means are of whitened departures from healthy tissue."""

    at: Integers  # the cell at its centre
    middle: Floats
    surround: Floats  # zero where there is none
    weight: Floats  # of the cells in the middle
    # What the residual's variance is made of: a constant, and three terms that more points would shrink.
    # They are for noise, for a thin surround, and for a middle that is only partly covered.
    terms: Floats


class Departures:
    """Each cell's departure from the healthy kinds of tissue at the scan's own level."""

    def __init__(self, cells: Cells, level: Floats, rule: Rule) -> None:
        self.cells = cells
        self.values = less_healthy_kinds(rule.whitened(rule.features.of(cells.readings), level), rule)
        weights = cells.weights
        noise = weights**2 / cells.points
        counted_points = np.minimum(cells.points, _MOST_POINTS_A_CELL)
        quantities = np.column_stack([weights, noise, counted_points, weights[:, None] * self.values])
        self._sums = BoxSums(cells.plot.shape, cells.at, quantities)

    def search_places(self, size: int) -> Integers:
        """Cells that hold calls, spaced so that windows of this size overlap by about three quarters."""
        stride = max(WINDOW_HALVES[size] // 2 + 1, 2)
        blocks = self.cells.blocks(stride)
        cells = len(blocks)
        first_in_block = np.full(blocks.max() + 1, cells)
        np.minimum.at(first_in_block, blocks, np.arange(cells))
        return self.cells.at.take(first_in_block[first_in_block < cells], axis=0)

    def windows(self, size: int, at: Integers) -> Windows:
        """The windows of one size, which indexes `WINDOW_HALVES`, centred on these cells."""
        half = WINDOW_HALVES[size]
        gap = round(_GAP * half + 1)
        middle = self._sums.around(at, half)
        ring = self._sums.around(at, gap + half + _RING_CELLS) - self._sums.around(at, gap)
        weight = np.maximum(middle[:, _WEIGHT], 1e-6)
        ring_weight = ring[:, _WEIGHT]
        noise_term = np.abs(middle[:, _NOISE]) / weight**2
        ring_term = 1 / (ring_weight + _THIN_RING_WEIGHT)
        return Windows(
            at=at,
            middle=middle[:, _DEPARTURE:] / weight[:, None],
            surround=ring[:, _DEPARTURE:] / (ring_weight[:, None] + _EMPTY_RING_WEIGHT),
            weight=weight,
            terms=np.array([np.ones(len(at)), noise_term, ring_term, 1 / weight]).T,
        )

    def points_in(self, at: Integers, half: int) -> Floats:
        """The points in the square that reaches `half` cells from each of these."""
        return self._sums.around(at, half)[:, _POINTS]

    def density(self, at: Integers, half: int) -> Floats:
        """`points_in`, for each cell of the square."""
        return self.points_in(at, half) / (2 * half + 1) ** 2

    def smoothed(self, at: Integers, near: int, far: int) -> Floats:
        """The mean departure round each of these cells, or NaN where no call is within `far`.

        Cells within `near` count the most, and the rest carry the mean across a gap.
        """
        sums = self._sums.around(at, near) + _FAR_WEIGHT * self._sums.around(at, far)
        weight = np.where(sums[:, _WEIGHT] > _FAR_WEIGHT * _LEAST_WEIGHT, sums[:, _WEIGHT], np.nan)
        return sums[:, _DEPARTURE:] / weight[:, None]


def less_healthy_kinds(points: Floats, rule: Rule) -> Floats:
    """Takes from each whitened point the healthy kind that it seems to be, such as a burn or fat.

    A point that cancer explains better keeps its whole departure.
    """
    centres = np.vstack([rule.kinds, rule.contrast])
    cancer_variance = CANCER_VARIANCE + KIND_VARIES**2 * float(rule.contrast @ rule.contrast)
    variances = np.append(kind_variances(rule), cancer_variance)
    shares = np.append(rule.kind_shares, _CANCER_SHARE)
    if not rule.directed:  # anything new may be cancer too
        centres = np.vstack([centres, np.zeros_like(rule.contrast)])
        variances = np.append(variances, NOVEL_VARIANCE)
        shares = np.append(shares, _CANCER_SHARE)

    # The odds of each point's being each kind, as [kind, point].
    squares = squared_lengths(points) - 2 * centres @ points.T + squared_lengths(centres)[:, None]
    log_heights = np.log(shares) - rule.features.dimensions / 2 * np.log(variances)
    log_odds = log_heights[:, None] - squares / (2 * variances[:, None])
    odds = np.exp(np.maximum(log_odds - log_odds.max(axis=0), LEAST_EXPONENT))
    healthy_chances = odds[: len(rule.kinds)] / odds.sum(axis=0)

    kind = healthy_chances.T @ rule.kinds
    spread = np.sqrt(1 + _KIND_BLURS**2 * squared_lengths(kind))
    return np.asarray((points - kind) / spread[:, None])


def squared_lengths(vectors: Floats) -> Floats:
    """The squared length of each row."""
    return np.asarray(np.einsum("ij,ij->i", vectors, vectors))
