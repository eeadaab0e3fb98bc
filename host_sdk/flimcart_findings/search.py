"""One scan's finding, step by step.

1. The places are laid on grids, and the calls averaged in cells (`geometry/plots.py`, `evidence/cells.py`).
2. A survey says what was assessed, and outlines blood and holes (`geometry/survey.py`).
3. The scan's healthy level is found, and held against the cohort's (`evidence/level.py`, `likeness.py`).
4. Windows of eight sizes are weighed against their surrounds (`evidence/windows.py`, `strengths.py`).
5. The strong ones grow into regions and doubtful places (`regions.py`), as do suspect calls that have no
   place (`unplaced.py`).
6. Cancer is planted in the scan to find its limit (`evidence/limit.py`), and `verdict.py` sums up.
7. A scan that would pass, but whose level is ambiguous, is doubtful as a whole (`evidence/whole_scan.py`).
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from flimcart_findings.evidence.cells import Calls
from flimcart_findings.evidence.likeness import why_unlike_training
from flimcart_findings.evidence.limit import limit_px
from flimcart_findings.evidence.strengths import Evidence
from flimcart_findings.evidence.whole_scan import is_ambiguous
from flimcart_findings.finding import Area, Cause, Finding, Region, Verdict
from flimcart_findings.geometry.plots import cell_size_px, plots_of
from flimcart_findings.geometry.survey import Survey, coverage_of
from flimcart_findings.points import FARTHEST_PX, Floats, Mask, Points
from flimcart_findings.regions import Grower, seeds_of
from flimcart_findings.rule import Rule
from flimcart_findings.unplaced import Unplaced
from flimcart_findings.verdict import AMBIGUOUS_LEVEL, Circumstances, judged

_LEAST_MM_PER_PX = 1e-4
_MOST_MM_PER_PX = 1e3
_LEAST_CELLS = 5  # places that all fall in fewer are not in pixels, or are one false place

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
    """Judge one scan. The answer depends on the arguments alone, and any thread may call it.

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
    if mm_per_px is not None and not _LEAST_MM_PER_PX <= mm_per_px <= _MOST_MM_PER_PX:
        raise ValueError(f"a scale of {mm_per_px} mm a pixel is not plausible")
    outlines = {piece: _checked_outline(outline) for piece, outline in (cavity or {}).items()}
    calls = Calls.of(points, rule.features)
    cell_px = cell_size_px(mm_per_px)
    plots = plots_of(points, calls.called, cell_px, outlines)
    surveys = [Survey.of(plot, points, calls.called, has_scale=mm_per_px is not None) for plot in plots]
    unplaced = calls.called.copy()
    for plot in plots:
        unplaced[plot.rows] = False

    def area_in_cells(masks: Iterable[Mask]) -> float:
        """Of a mask for each plot. A very large plot has larger cells than the usual."""
        areas = zip(masks, plots, strict=True)
        return sum(np.count_nonzero(mask) * (plot.cell_px / cell_px) ** 2 for mask, plot in areas)

    scan = Circumstances(
        calls=int(calls.called.sum()) + lost_points,
        blood_points=int(points.under_blood.sum()),
        points=len(points) + lost_points,
        cut_short=cut_short,
        scanned_cells=area_in_cells(survey.scanned for survey in surveys),
        assessed_cells=area_in_cells(survey.assessed for survey in surveys),
        blood_cells=area_in_cells(survey.blood for survey in surveys),
        no_call_cells=area_in_cells(survey.no_call for survey in surveys),
        assumed=rule.assumed,
    )
    finding = Finding(
        verdict=Verdict.NOT_ASSESSED,
        reason="",
        mm_per_px=mm_per_px,
        unassessed=_largest_first(area for survey in surveys for area in survey.unassessed()),
        assessed=_largest_first(area for survey in surveys for area in survey.borders()),
        coverage=coverage_of(surveys),
        of_cavity=bool(outlines),
        unplaced_points=int(unplaced.sum()) + lost_points,
    )

    cells = calls.cells_on(plots, points.under_blood)
    if sum(len(own.at) for own in cells) < _LEAST_CELLS:
        return judged(finding, scan)
    evidence = Evidence(calls, cells, rule)
    like_cancer = evidence.whole_strength >= rule.suspicious
    unlike = why_unlike_training(evidence.sample, evidence.level, rule, like_cancer=like_cancer)
    if unlike:
        return judged(finding, replace(scan, unlike_training=unlike))

    searched = [survey for survey in surveys if calls.called[survey.plot.rows].any()]
    finding = _with_regions(finding, points, calls, unplaced, evidence, searched)
    limit = limit_px(evidence, [survey.assessed for survey in searched])
    finding = judged(replace(finding, limit_px=limit), scan)
    would_pass = finding.verdict == Verdict.NOTHING_FOUND or finding.cause == Cause.PART_OF_CAVITY
    if would_pass and is_ambiguous(evidence.whole_strength, rule):
        return _doubted_as_a_whole(finding, points, calls, evidence, searched)
    return finding


def _doubted_as_a_whole(
    finding: Finding, points: Points, calls: Calls, evidence: Evidence, surveys: Sequence[Survey]
) -> Finding:
    """The finding with all that was scanned as doubtful, unless it took in healthy tissue to go by."""
    if any(survey.has_reference for survey in surveys):
        return finding
    doubtful: list[Region] = []
    for departures, survey in zip(evidence.departures, surveys, strict=True):
        doubtful += Grower(evidence, departures, survey, points, calls).whole_area(evidence.whole_strength)
    return replace(
        finding,
        verdict=Verdict.DOUBTFUL,
        cause=None,
        reason=AMBIGUOUS_LEVEL,
        doubtful=_largest_first(doubtful),
    )


def _with_regions(
    finding: Finding,
    points: Points,
    calls: Calls,
    unplaced: Mask,
    evidence: Evidence,
    surveys: Sequence[Survey],
) -> Finding:
    """The finding with its regions and doubtful places. `surveys` are of the evidence's plots."""
    regions: list[Region] = []
    doubtful: list[Region] = []
    unplaced_suspect = False
    unplaced_calls = Unplaced(points, calls, unplaced, evidence)
    for departures, survey in zip(evidence.departures, surveys, strict=True):
        doubts = unplaced_calls.doubts_on(departures)
        grower = Grower(evidence, departures, survey, points, calls)
        own_regions, own_doubtful = grower.grow(seeds_of(evidence, departures) + doubts)
        regions += own_regions
        doubtful += own_doubtful
        if doubts:
            # Suspect calls beside a region are explained by it.
            doubts_px = survey.plot.pixels([(seed.column + 0.5, seed.row + 0.5) for seed in doubts])
            unplaced_suspect |= not any(region.contains(doubts_px).any() for region in own_regions)
    return replace(
        finding,
        regions=_largest_first(regions),
        doubtful=_largest_first(doubtful),
        unplaced_suspect=unplaced_suspect,
    )


def _checked_outline(outline: ArrayLike) -> Floats:
    corners = np.asarray(outline, float)
    is_polygon = corners.ndim == 2 and corners.shape[1] == 2 and len(corners) >= 3
    if not is_polygon or not (np.abs(corners) < FARTHEST_PX).all():
        raise ValueError("a cavity's outline needs three or more places, as [corner, xy]")
    return corners


def _largest_first(areas: Iterable[SomeArea]) -> tuple[SomeArea, ...]:
    return tuple(sorted(areas, key=lambda area: -area.diameter))
