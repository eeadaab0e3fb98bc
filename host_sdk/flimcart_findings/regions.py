"""Grows the strong windows of a plot into suspicious regions and doubtful places.

A window says where cancer is, but not its shape. From the strongest window on, each takes in the connected
tissue that lies over halfway to cancer. Windows that touch what is already taken add nothing.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from flimcart_findings.evidence.amplitudes import weights_along
from flimcart_findings.evidence.strengths import Evidence
from flimcart_findings.evidence.windows import Departures
from flimcart_findings.finding import Region
from flimcart_findings.geometry.masks import Part, closed, dilated, parts, parts_touching, without_holes
from flimcart_findings.geometry.survey import Survey
from flimcart_findings.geometry.tracing import traced
from flimcart_findings.points import Floats, Integers, Mask, Points, is_cancer
from flimcart_findings.rule import LIKE_CANCER_COSINE, WINDOW_HALVES, cosines

_MOST_SEEDS = 24  # of each verdict, on one plot
_EDGES = (0.3, 0.9)  # the lowest and highest that an outline follows, as shares of the contrast
_EDGE_DEVIATIONS = {True: 1.0, False: 1.7}  # with and without a direction
_HIGHEST_LARGE_EDGE = 0.6  # a large mass varies, and must not be outlined round its strongest part alone
_EDGE_STEPS = 3
_SMALL_HALF = 5  # a window up to this size is taken in whole
_JOINED_CELLS = 3
_NEAR_CELLS, _FAR_CELLS = 2, 7
_BRIDGED_CELLS = 6  # a strip with no calls, up to twice this wide, does not cut a region in two
_OUTLINE_SIZE = 3  # the window whose texture decides how the contrast is measured
_BEYOND_CELLS = 2.0  # an edge is open if the tissue this far outside it was not assessed
_LEAST_CELLS = 9


class Seed(NamedTuple):
    """A window that passed a threshold."""

    strength: float
    row: int
    column: int
    half: int
    departure: Floats

    @property
    def box(self) -> tuple[slice, slice]:
        rows = slice(max(self.row - self.half, 0), self.row + self.half + 1)
        return rows, slice(max(self.column - self.half, 0), self.column + self.half + 1)


def seeds_of(evidence: Evidence, departures: Departures) -> list[Seed]:
    """Every window of one plot that is at least doubtful."""
    seeds = []
    for own, size, windows, strengths in evidence.weighed:
        chosen = np.flatnonzero(strengths >= evidence.rule.doubtful)
        if own is departures and len(chosen):
            chosen = chosen[strengths[chosen] >= evidence.doubt_thresholds(own, size, windows.at[chosen])]
            for index, (row, column) in zip(chosen, windows.at[chosen].tolist(), strict=True):
                strength = float(strengths[index])
                seeds.append(Seed(strength, row, column, WINDOW_HALVES[size], windows.middle[index]))
    if evidence.whole_strength >= evidence.rule.suspicious:
        height, width = departures.cells.plot.shape
        whole = Seed(
            evidence.whole_strength, height // 2, width // 2, max(height, width), evidence.level.commonest
        )
        seeds.append(whole)
    return seeds


class Grower:
    """For one plot."""

    def __init__(self, evidence: Evidence, departures: Departures, survey: Survey, points: Points) -> None:
        self._rule = evidence.rule
        self._departures = departures
        self._survey = survey
        self._points = points
        self._plot = survey.plot

    def grow(self, seeds: Sequence[Seed]) -> tuple[list[Region], list[Region]]:
        """The suspicious regions, and the doubtful places that lie apart from them."""
        strengths = np.zeros(self._plot.shape)  # of the seed that took each cell
        grown = {True: 0, False: 0}
        for seed in sorted(seeds, key=lambda seed: -seed.strength):
            is_strong = seed.strength >= self._rule.suspicious
            is_whole_scan = seed.half >= max(self._plot.shape)
            if grown[is_strong] < _MOST_SEEDS and (is_whole_scan or not strengths[seed.box].any()):
                strengths[self._grown(seed) & (strengths == 0)] = seed.strength
                grown[is_strong] += 1
        if not strengths.any():
            return [], []
        # What is doubtful beside a region is part of it.
        taken = strengths > 0
        found = list(parts(without_holes(closed(taken, _JOINED_CELLS))))
        least_cells = min(_LEAST_CELLS, max(part.cells for part in found))
        regions = [
            self._region(part, float(strengths[part.box][part.mask].max()))
            for part in found
            if part.cells >= least_cells and taken[part.box][part.mask].any()
        ]
        return (
            [each for each in regions if each.strength >= self._rule.suspicious],
            [each for each in regions if each.strength < self._rule.suspicious],
        )

    def _grown(self, seed: Seed) -> Mask:
        scanned = self._survey.scanned
        rows, columns = np.ogrid[: scanned.shape[0], : scanned.shape[1]]
        disc = scanned & ((rows - seed.row) ** 2 + (columns - seed.column) ** 2 <= (seed.half + 2) ** 2)
        highest = _EDGES[1] if seed.half <= _SMALL_HALF else _HIGHEST_LARGE_EDGE
        like_cancer = cosines(seed.departure, self._rule.contrast) > LIKE_CANCER_COSINE
        follows_contrast = self._rule.directed or bool(like_cancer)
        field, lowest = self._field(None if follows_contrast else seed.departure)
        own = self._to_half_height(field, (min(lowest, highest), highest), disc)
        if own.any() and not follows_contrast:
            # The seed is the patch's most extreme part, so the whole patch gives a truer contrast.
            field, lowest = self._field(self._smoothed[own[scanned]].mean(axis=0))
            own = self._to_half_height(field, (min(lowest, highest), highest), disc)
        healthy = self._survey.assessed & (field < _EDGES[0] / 2)
        if np.count_nonzero(own & disc) < np.count_nonzero(disc) / 8:
            own |= disc
        elif seed.half <= _SMALL_HALF:
            own |= disc & ~healthy
        return np.asarray(own | (closed(own, _BRIDGED_CELLS) & ~healthy))

    def _to_half_height(self, field: Floats, edges: tuple[float, float], disc: Mask) -> Mask:
        """The edge lies halfway from the tissue round a patch up to the patch, as a blurred step's does.

        It is found from the seed outwards, so that the outline does not run on into healthy texture.
        """
        own = disc & (field > edges[0])
        for _ in range(_EDGE_STEPS if own.any() else 0):
            around = field[dilated(own, _FAR_CELLS) & ~dilated(own, _NEAR_CELLS) & self._survey.assessed]
            around = around[around < _EDGES[1] / 2]
            floor = max(float(np.median(around)), 0) if len(around) else 0
            edge = np.clip((floor + np.median(field[own])) / 2, *edges)
            grown = parts_touching(field > edge, disc, _LEAST_CELLS)
            if not grown.any() or np.array_equal(grown, own):
                break
            own = grown
        return own

    def _field(self, departure: Floats | None) -> tuple[Floats, float]:
        """Over the grid: the share of this departure, or with None of cancer's contrast.

        With it comes the lowest share at which an edge is clear of healthy tissue's texture.
        """
        rule = self._rule
        contrast = rule.contrast if departure is None or not departure.any() else departure
        texture = rule.textures[_OUTLINE_SIZE]
        # Half of a plain projection keeps the outline from hanging on a direction in which little varies.
        weights = weights_along(contrast, texture + np.trace(texture) / len(texture) * np.eye(len(texture)))
        field = np.full(self._plot.shape, np.nan)
        field[self._survey.scanned] = self._smoothed @ weights
        return field, float(np.clip(_EDGE_DEVIATIONS[departure is None] * np.linalg.norm(weights), *_EDGES))

    @cached_property
    def _smoothed(self) -> Floats:
        return self._departures.smoothed(np.argwhere(self._survey.scanned), _NEAR_CELLS, _FAR_CELLS)

    def _region(self, part: Part, strength: float) -> Region:
        plot = self._plot
        inside = np.zeros(plot.shape, bool)
        inside[part.box] = part.mask
        rows = plot.rows[inside[plot.cells[:, 0], plot.cells[:, 1]]]
        rows = rows[np.isfinite(self._points.scores[rows])]
        scores = self._points.scores[rows]
        lifetimes_ns = self._points.lifetimes_ns[rows]
        lifetimes_ns = lifetimes_ns[np.isfinite(lifetimes_ns).all(axis=1)]
        corners = traced(without_holes(part.mask)) + part.corner
        x, y = plot.pixels(np.argwhere(inside).mean(axis=0)[::-1] + 0.5).tolist()
        return Region(
            outline=plot.pixels(corners),
            centre=(x, y),
            diameter=plot.diameter_px(part.cells),
            piece=plot.piece,
            points=len(rows),
            cancer_points=int(is_cancer(scores).sum()),
            mean_score=float(scores.mean()) if len(rows) else 0.0,
            lifetimes_ns=tuple(lifetimes_ns.mean(axis=0).tolist()) if len(lifetimes_ns) else (),
            strength=strength,
            open_edges=self._open_edges(corners),
        )

    def _open_edges(self, corners: Floats) -> Mask:
        edges = np.roll(corners, -1, axis=0) - corners
        outwards = edges[:, ::-1] * (1, -1) / (np.hypot(*edges.T)[:, None] + 1e-9)
        beyond: Integers = (corners + edges / 2 + _BEYOND_CELLS * outwards).astype(np.int64)
        height, width = self._plot.shape
        return np.asarray(
            ~self._survey.assessed[beyond[:, 1].clip(0, height - 1), beyond[:, 0].clip(0, width - 1)]
        )
