"""Grows the strong windows of a plot into suspicious regions and doubtful places.

A window says where cancer is, but not its shape. So the departures are smoothed into a field, in shares of
cancer's contrast. From the strongest window on, each takes in the connected tissue that lies over halfway
from its surround up to its own height. Windows that touch what is already taken add nothing. What has been
taken is then joined into parts, and each part is a region or a doubtful place by its strongest window.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from flimcart_findings.evidence.amplitudes import weights_along
from flimcart_findings.evidence.cells import Calls
from flimcart_findings.evidence.strengths import Evidence
from flimcart_findings.evidence.windows import Departures
from flimcart_findings.finding import Region
from flimcart_findings.geometry.masks import Part, closed, dilated, parts, parts_touching, without_holes
from flimcart_findings.geometry.survey import Survey
from flimcart_findings.geometry.tracing import traced
from flimcart_findings.points import Floats, Integers, Mask, Points, is_cancer
from flimcart_findings.rule import LIKE_CANCER_COSINE, WINDOW_HALVES, cosines

_MOST_SEEDS = 24  # of each verdict, on one plot
_LEAST_CELLS = 9  # in a part, unless it is the largest
_LEAST_MEASUREMENTS = 8  # in a region; a run of wild readings can be nearly so long, so fewer are doubtful

# The level that an outline follows, as a share of cancer's contrast.
_LOWEST_EDGE = 0.3
_HIGHEST_EDGE = 0.9
_HIGHEST_LARGE_EDGE = 0.6  # a large mass varies, and must not be outlined round its strongest part alone
_HEALTHY_BELOW = 0.15  # and tissue is healthy up to...
_HEALTHY_SHARE_OF_EDGE = 0.7  # ...this share of the way from the surround to the edge
_EDGE_DEVIATIONS = 1.0  # by which an edge clears healthy tissue's texture
_NOVEL_EDGE_DEVIATIONS = 1.7  # the same, where the direction was chosen from the patch itself
_EDGE_STEPS = 3
_OUTLINE_SIZE = 3  # the window whose texture decides how the contrast is measured
_EVEN_TEXTURE = 0.3  # of that texture's mean variance, added in every direction

_SMALL_HALF = 5  # a window up to this size is taken in whole
_DISC_MARGIN_CELLS = 2  # a seed's disc reaches this far beyond its window
_LEAST_OF_DISC = 1 / 8  # a seed that grows into less keeps its whole disc
_NEAR_CELLS = 2
_FAR_CELLS = 7
_JOINED_CELLS = 3  # parts that lie within twice this are one
_FRINGE_CELLS = 2  # round a region, where its edge is blurred
_BRIDGED_CELLS = 6  # a strip with no calls, up to twice this wide, does not cut a region in two
_BEYOND_CELLS = 2.0  # an edge is open if the tissue this far outside it was not assessed


class Seed(NamedTuple):
    """A window that passed a threshold."""

    strength: float
    row: int
    column: int
    half: int  # cells from its middle to its edge
    departure: Floats  # its mean, whitened

    @property
    def box(self) -> tuple[slice, slice]:
        rows = slice(max(self.row - self.half, 0), self.row + self.half + 1)
        columns = slice(max(self.column - self.half, 0), self.column + self.half + 1)
        return rows, columns


class _Field(NamedTuple):
    """A plot's smoothed departures, as shares of some contrast."""

    heights: Floats  # over the grid; NaN far from any call
    lowest_edge: float  # the least height that is clear of healthy tissue's texture


class _Patch(NamedTuple):
    """What a seed has grown into."""

    cells: Mask
    edge: float  # the height of the field that its outline follows
    healthy_below: float  # the height under which tissue is plainly not part of it


def seeds_of(evidence: Evidence, departures: Departures) -> list[Seed]:
    """Every window of one plot that is at least doubtful, and the whole plot if that is suspicious."""
    seeds = []
    for own, size, windows, strengths in evidence.weighed:
        candidates = np.flatnonzero(strengths >= evidence.rule.doubtful)
        if own is not departures or not len(candidates):
            continue
        thresholds = evidence.doubt_thresholds(departures, size, windows.at[candidates])
        for index in candidates[strengths[candidates] >= thresholds]:
            row, column = windows.at[index].tolist()
            seeds.append(
                Seed(float(strengths[index]), row, column, WINDOW_HALVES[size], windows.middle[index])
            )
    if evidence.whole_strength >= evidence.rule.suspicious:
        height, width = departures.cells.plot.shape
        half = max(height, width)
        seeds.append(Seed(evidence.whole_strength, height // 2, width // 2, half, evidence.level.commonest))
    return seeds


class Grower:
    """Makes the regions of one plot."""

    def __init__(
        self, evidence: Evidence, departures: Departures, survey: Survey, points: Points, calls: Calls
    ) -> None:
        self._rule = evidence.rule
        self._departures = departures
        self._survey = survey
        self._points = points
        self._calls = calls
        self._plot = survey.plot

    def grow(self, seeds: Sequence[Seed]) -> tuple[list[Region], list[Region]]:
        """The suspicious regions, and the doubtful places that lie apart from them."""
        regions: list[Region] = []
        doubtful: list[Region] = []
        if not seeds:
            return regions, doubtful
        strengths = self._taken_by(seeds)
        # What is doubtful beside a region is part of it.
        found = list(parts(without_holes(closed(strengths > 0, _JOINED_CELLS))))
        least_cells = min(_LEAST_CELLS, max((part.cells for part in found), default=0))
        for part in found:
            strength = float(strengths[part.box][part.mask].max())
            if part.cells < least_cells or not strength:
                continue
            rows = self._rows_in(part)
            measurements = np.count_nonzero(np.isin(rows, self._calls.measured))
            is_region = strength >= self._rule.suspicious and measurements >= _LEAST_MEASUREMENTS
            found_among = regions if is_region else doubtful
            found_among.append(self._region(part, rows, strength))
        return regions, doubtful

    def whole_area(self, strength: float) -> list[Region]:
        """Each part of the area scanned, as a doubtful place of this strength."""
        scanned = parts(self._survey.scanned, _LEAST_CELLS)
        return [self._region(part, self._rows_in(part), strength) for part in scanned]

    def _rows_in(self, part: Part) -> Integers:
        """The rows of the scan's points that lie in a part."""
        inside = np.zeros(self._plot.shape, bool)
        inside[part.box] = part.mask
        return np.asarray(self._plot.rows[inside.ravel()[self._plot.numbers_of(self._plot.cells)]])

    def _taken_by(self, seeds: Sequence[Seed]) -> Floats:
        """Over the grid: the strength of the seed that took each cell, or 0."""
        strengths = np.zeros(self._plot.shape)
        suspicious = [seed for seed in seeds if seed.strength >= self._rule.suspicious]
        doubtful = [seed for seed in seeds if seed.strength < self._rule.suspicious]
        for of_verdict in (suspicious, doubtful):
            grown = 0
            for seed in sorted(of_verdict, key=lambda seed: -seed.strength):
                is_whole_scan = seed.half >= max(self._plot.shape)
                if grown < _MOST_SEEDS and (is_whole_scan or not strengths[seed.box].any()):
                    taken = strengths > 0
                    strengths[self._grown(seed, taken) & ~taken] = seed.strength
                    grown += 1
        return strengths

    def _grown(self, seed: Seed, taken: Mask) -> Mask:
        """The tissue that one seed takes in, given what stronger ones have taken."""
        scanned = self._survey.scanned
        rows, columns = np.ogrid[: scanned.shape[0], : scanned.shape[1]]
        squares = (rows - seed.row) ** 2 + (columns - seed.column) ** 2
        disc = scanned & (squares <= (seed.half + _DISC_MARGIN_CELLS) ** 2)
        is_small = seed.half <= _SMALL_HALF
        highest_edge = _HIGHEST_EDGE if is_small else _HIGHEST_LARGE_EDGE
        # A faint speck has a low edge. Were it to spread through a region, it would lower the whole outline.
        free = disc | ~dilated(taken, _FRINGE_CELLS) if is_small else scanned

        is_like_cancer = cosines(seed.departure, self._rule.contrast) > LIKE_CANCER_COSINE
        follows_contrast = self._rule.directed or bool(is_like_cancer)
        field = self._cancer_field if follows_contrast else self._novel_field(seed.departure)
        patch = self._to_half_height(field, highest_edge, disc, free)
        if patch.cells.any() and not follows_contrast:
            # The seed is the patch's most extreme part, so the whole patch gives a truer contrast.
            field = self._novel_field(self._smoothed[patch.cells[scanned]].mean(axis=0))
            patch = self._to_half_height(field, highest_edge, disc, free)

        own = patch.cells
        healthy = self._survey.assessed & (field.heights < patch.healthy_below)
        if np.count_nonzero(own & disc) < _LEAST_OF_DISC * np.count_nonzero(disc):
            own |= disc
        elif is_small:
            own |= disc & ~healthy
        seen_outside = self._survey.assessed & (field.heights < patch.edge)
        return np.asarray(own | (closed(own, _BRIDGED_CELLS) & ~seen_outside))

    def _to_half_height(self, field: _Field, highest_edge: float, disc: Mask, free: Mask) -> _Patch:
        """The edge lies halfway from the tissue round a patch up to the patch, as a blurred step's does.

        It is found from the seed's `disc` outwards over the `free` cells, so that the outline does not run on
        into healthy texture.
        """
        heights = field.heights
        lowest_edge = min(field.lowest_edge, highest_edge)
        own = disc & (heights > lowest_edge)
        if not own.any():
            return _Patch(own, _HEALTHY_BELOW, _HEALTHY_BELOW)
        # Anything higher may be the fainter part of the patch itself.
        may_surround = self._survey.assessed & (heights < _LOWEST_EDGE)
        for _ in range(_EDGE_STEPS):
            surround = heights[may_surround & dilated(own, _FAR_CELLS) & ~dilated(own, _NEAR_CELLS)]
            floor = float(np.median(surround)) if len(surround) else 0
            halfway = (floor + float(np.median(heights[own]))) / 2
            edge = min(max(halfway, lowest_edge), highest_edge)
            grown = parts_touching(free & (heights > edge), disc, _LEAST_CELLS)
            if not grown.any() or np.array_equal(grown, own):
                break
            own = grown
        return _Patch(own, edge, max(floor + _HEALTHY_SHARE_OF_EDGE * (edge - floor), _HEALTHY_BELOW))

    def _novel_field(self, departure: Floats) -> _Field:
        """The field along a departure that is unlike cancer's contrast, which an undirected rule may flag."""
        if not departure.any():
            return self._cancer_field
        return self._field_along(departure, _NOVEL_EDGE_DEVIATIONS)

    @cached_property
    def _cancer_field(self) -> _Field:
        return self._field_along(self._rule.contrast, _EDGE_DEVIATIONS)

    def _field_along(self, contrast: Floats, deviations: float) -> _Field:
        texture = self._rule.textures[_OUTLINE_SIZE]
        # Some of a plain projection keeps the outline from hanging on a direction in which little varies.
        even_texture = np.trace(texture) / len(texture) * np.eye(len(texture))
        weights = weights_along(contrast, texture + _EVEN_TEXTURE * even_texture)
        heights = np.full(self._plot.shape, np.nan)
        heights[self._survey.scanned] = self._smoothed @ weights
        lowest_edge = np.clip(deviations * np.linalg.norm(weights), _LOWEST_EDGE, _HIGHEST_EDGE)
        return _Field(heights, float(lowest_edge))

    @cached_property
    def _smoothed(self) -> Floats:
        """The smoothed departure of each cell of the area scanned."""
        return self._departures.smoothed(np.argwhere(self._survey.scanned), _NEAR_CELLS, _FAR_CELLS)

    def _region(self, part: Part, rows: Integers, strength: float) -> Region:
        """The region of a part, which holds these rows of the scan."""
        plot = self._plot
        rows = rows[np.isfinite(self._points.scores[rows])]
        scores = self._points.scores[rows]
        lifetimes_ns = self._points.lifetimes_ns[rows]
        lifetimes_ns = lifetimes_ns[np.isfinite(lifetimes_ns).all(axis=1)]
        corners = traced(without_holes(part.mask)) + part.corner
        cell_rows, cell_columns = np.nonzero(part.mask)
        middle = np.array([cell_columns.mean(), cell_rows.mean()]) + 0.5
        x, y = plot.pixels(middle + part.corner).tolist()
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
        """For each edge of a clockwise outline, in cells, whether the tissue just outside is unassessed."""
        edges = np.roll(corners, -1, axis=0) - corners
        across, down = edges.T
        outwards = np.column_stack([down, -across]) / (np.hypot(across, down)[:, None] + 1e-9)
        columns, rows = (corners + edges / 2 + _BEYOND_CELLS * outwards).astype(np.int64).T
        height, width = self._plot.shape
        return np.asarray(~self._survey.assessed[rows.clip(0, height - 1), columns.clip(0, width - 1)])
