"""One scan's finding, step by step.

1. The places are laid on grids, and the calls averaged in cells (`geometry/plots.py`, `evidence/cells.py`).
2. A survey says what was assessed, and outlines blood and holes (`geometry/survey.py`).
3. The scan's own healthy level is found, and checked against the training patients (`evidence/level.py`).
4. Windows of eight sizes are weighed against their surrounds (`evidence/windows.py`, `strengths.py`).
5. The strong ones grow into regions and doubtful places (`regions.py`).
6. Cancer is planted in the scan to find its limit (`evidence/limit.py`), and `verdict.py` sums up.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from flimcart_findings.evidence.cells import Calls
from flimcart_findings.evidence.likeness import why_unlike_training
from flimcart_findings.evidence.limit import limit_px
from flimcart_findings.evidence.strengths import Evidence
from flimcart_findings.evidence.windows import Departures
from flimcart_findings.finding import Area, Finding, Region, Verdict
from flimcart_findings.geometry.plots import CELL_PX, Plot, cell_size_px, plots_of
from flimcart_findings.geometry.survey import LEAST_STRETCH, Survey, coverage_of
from flimcart_findings.points import Floats, Integers, Mask, Points, scan_order_px
from flimcart_findings.regions import Grower, Seed, seeds_of
from flimcart_findings.rule import Rule
from flimcart_findings.verdict import Circumstances, judged

_SCALES_MM_PER_PX = (1e-4, 1e3)
_LEAST_CELLS = 5  # places that all fall in fewer are not in pixels, or are one false place
_STRETCH_SIZES = (2, 3, 4)  # of the windows that are run along an unplaced stretch

SomeArea = TypeVar("SomeArea", bound=Area)


def find(
    points: Points,
    rule: Rule,
    *,
    mm_per_px: float | None = None,
    cavity: Mapping[int, ArrayLike] | None = None,
    cut_short: bool = False,
    lost_points: int = 0,
) -> Finding:
    """Judge one scan. It keeps no state, and may be called from any thread.

    Args:
        points: all of the scan's points so far.
        rule: that of the model which called them.
        mm_per_px: the scale of their places. The search is then the same from any distance.
        cavity: the cavity's outline on each piece of tissue that has one, as [corner, xy].
        cut_short: whether a fault or a lost link ended the scan.
        lost_points: how many points the scan has that `points` lacks.

    Raises:
        ValueError: for a scale outside 0.0001 to 1000, or an outline that is not three or more places.
    """
    if mm_per_px is not None and not _SCALES_MM_PER_PX[0] <= mm_per_px <= _SCALES_MM_PER_PX[1]:
        raise ValueError(f"a scale of {mm_per_px} mm a pixel is not plausible")
    outlines = {piece: _checked(outline) for piece, outline in (cavity or {}).items()}
    calls = Calls.of(points, rule.features)
    cell_px = cell_size_px(mm_per_px)
    plots = plots_of(points, calls.called, cell_px, outlines)
    surveys = [Survey.of(plot, points, calls.called, mm_per_px is not None) for plot in plots]
    unplaced = calls.called.copy()
    for plot in plots:
        unplaced[plot.rows] = False

    def cells(masks: Iterable[Mask]) -> float:
        areas = zip(masks, plots, strict=True)
        return sum(np.count_nonzero(mask) * (plot.cell_px / cell_px) ** 2 for mask, plot in areas)

    scan = Circumstances(
        calls=int(calls.called.sum()) + lost_points,
        blood_points=int(points.under_blood.sum()),
        points=len(points) + lost_points,
        cut_short=cut_short,
        scanned_cells=cells(each.scanned for each in surveys),
        assessed_cells=cells(each.assessed for each in surveys),
        blood_cells=cells(each.blood for each in surveys),
        no_call_cells=cells(each.no_call for each in surveys),
        assumed=rule.assumed,
    )
    finding = Finding(
        verdict=Verdict.NOT_ASSESSED,
        reason="",
        mm_per_px=mm_per_px,
        unassessed=_largest_first(area for each in surveys for area in each.unassessed()),
        assessed=_largest_first(area for each in surveys for area in each.borders()),
        coverage=coverage_of(surveys),
        of_cavity=bool(outlines),
        unplaced_points=int(unplaced.sum()) + lost_points,
    )
    searched = [each for each in surveys if calls.called[each.plot.rows].any()]
    with_calls = calls.cells_on(plots, points.under_blood)
    if sum(len(each.at) for each in with_calls) >= _LEAST_CELLS:
        evidence = Evidence(calls, with_calls, rule)
        like_cancer = evidence.whole_strength >= rule.suspicious
        unlike = why_unlike_training(evidence.sample, evidence.level, rule, like_cancer=like_cancer)
        scan = replace(scan, unlike_training=unlike)
        if not scan.unlike_training:
            suspects = _suspect_rows(calls, unplaced, evidence)
            finding = _with_regions(finding, points, evidence, searched, suspects)
            has_light = bool(np.isfinite(rule.features.of(evidence.sample.readings)).all(axis=1).mean() > 0.5)
            limit = limit_px(evidence, [each.assessed for each in searched], has_light)
            finding = replace(finding, limit_px=limit)
    return judged(finding, scan)


def _with_regions(
    finding: Finding, points: Points, evidence: Evidence, surveys: Sequence[Survey], suspects: Integers
) -> Finding:
    regions: list[Region] = []
    doubtful: list[Region] = []
    placed = np.sort(np.concatenate([each.plot.rows for each in surveys]))
    # The placed points just before and after a stretch are all that is known of where it was.
    after = np.searchsorted(placed, suspects)
    ends = placed[np.unique(np.r_[after - 1, after].clip(0, len(placed) - 1))]
    unexplained = False
    for departures, survey in zip(evidence.departures, surveys, strict=True):
        own_ends = ends[np.isin(ends, survey.plot.rows)]
        doubts = list(_seeds_at(own_ends, departures, evidence))
        own, unsure = Grower(evidence, departures, survey, points).grow(
            seeds_of(evidence, departures) + doubts
        )
        regions += own
        doubtful += unsure
        unexplained |= bool(doubts) and not any(each.contains(points.xy_px[own_ends]).any() for each in own)
    return replace(
        finding,
        regions=_largest_first(regions),
        doubtful=_largest_first(doubtful),
        unplaced_suspect=unexplained,
    )


def _suspect_rows(calls: Calls, unplaced: Mask, evidence: Evidence) -> Integers:
    """Unplaced points that would be flagged, were their stretch of the scan a straight line."""
    rows = np.flatnonzero(unplaced)
    in_stretch = np.flatnonzero(rows[LEAST_STRETCH:] - rows[:-LEAST_STRETCH] <= 2 * LEAST_STRETCH)
    if not len(in_stretch):
        return rows[:0]
    line = Plot.around(0, rows, scan_order_px(len(unplaced))[rows], CELL_PX)
    departures = Departures(calls.cells_of(line, np.zeros(0, bool)), evidence.level.offset, evidence.rule)
    middles = in_stretch + LEAST_STRETCH // 2
    suspect = np.zeros(len(middles), bool)
    for size in _STRETCH_SIZES:
        windows = departures.windows(size, line.cells[middles])
        suspect |= evidence.strengths(size, windows) >= evidence.rule.doubtful
        # A stretch that is all cancer is its own surround, so it is also held against the healthy level.
        alone = windows._replace(surround=np.zeros_like(windows.surround))
        suspect |= evidence.strengths(size, alone) >= evidence.rule.suspicious
    return np.asarray(rows[middles[suspect]])


def _seeds_at(rows: Integers, departures: Departures, evidence: Evidence) -> Iterator[Seed]:
    """Doubtful seeds at these points of a plot, unless the tissue there has been scanned again."""
    plot = departures.cells.plot
    rule = evidence.rule
    size = _STRETCH_SIZES[0]
    at = plot.cells[np.searchsorted(plot.rows, rows)]
    unsettled = evidence.doubt_thresholds(departures, size, at) < rule.suspicious
    for row, column in at[unsettled].tolist():
        yield Seed(rule.doubtful, row, column, _STRETCH_SIZES[1], rule.contrast)


def _checked(outline: ArrayLike) -> Floats:
    corners = np.asarray(outline, float)
    if corners.ndim != 2 or corners.shape[1] != 2 or len(corners) < 3 or not (np.abs(corners) < 1e9).all():
        raise ValueError("a cavity's outline needs three or more places, as [corner, xy]")
    return corners


def _largest_first(areas: Iterable[SomeArea]) -> tuple[SomeArea, ...]:
    return tuple(sorted(areas, key=lambda area: -area.diameter))
