"""The case and its finding, as a parent is told them.

Each place is in the pixels of the latest frame, or of its left eye, and is null while it is out of view.
"""

import numpy as np
from numpy.typing import ArrayLike

from flimcart.case import region as case_region
from flimcart.case.case_finding import CaseFinding
from flimcart.case.earlier import RegionState
from flimcart.live.live_case import LiveCase
from flimcart.tracking.anchors import Anchors
from flimcart.tracking.tissue_view import Positions
from flimcart_findings import Cause, Coverage, Verdict
from flimcart_protocol.codes import Ending
from flimcart_protocol.messages import Context, Message

Pixel = tuple[float, ...]  # x and y


class Region(Message):
    """A suspicious region, or a doubtful place."""

    number: int  # its label on the picture; 0 for a doubtful place
    centre_px: Pixel | None
    outline_px: tuple[Pixel, ...] | None
    diameter_px: float | None
    approximate: bool  # its tissue is hidden or gone, so it lies where the tissue around it puts it
    diameter_mm: float | None  # null with no scale
    is_open: bool  # it runs off the scan, and so may be larger
    points: int
    cancer_points: int
    mean_score: float
    lifetimes_ns: tuple[float, ...]


class EarlierRegion(Message):
    scan: int
    doubtful: bool
    state: RegionState
    rescanned_share: float
    region: Region


class Unassessed(Message):
    """An area of which the finding says nothing."""

    why: str  # blood, no_call, not_scanned or unplaced
    outline_px: tuple[Pixel, ...] | None


class Finding(Message):
    """The case's answer, whenever it changes, and for `describe`. None of the verdicts means clear."""

    scan: int | None
    running: bool  # that scan has not ended, so this may still change
    verdict: Verdict  # never better than the worst earlier region that is open
    scan_verdict: Verdict  # of the latest scan alone
    reason: str
    line: str  # in a surgeon's words
    cause: Cause | None  # why the scan is not assessed
    limit_px: float | None  # at 720p, the width of a patch that would have been flagged 9 times in 10
    limit_mm: float | None
    coverage: Coverage
    of_cavity: bool  # the coverage is of an outlined cavity, and not of the area scanned
    regions: tuple[Region, ...]
    doubtful: tuple[Region, ...]
    unassessed: tuple[Unassessed, ...]
    earlier: tuple[EarlierRegion, ...]


class ScanMap(Message):
    """A scan, with those that resumed it."""

    scan: int
    context: Context
    end: Ending | None
    verdict: Verdict
    points: int
    unplaced: int
    uncalled: int


class Mark(Message):
    number: int
    text: str
    scan: int | None
    xy_px: Pixel


class Case(Message):
    """Answers `describe` and `mark`, before the reply."""

    id: int
    scans: tuple[ScanMap, ...]  # oldest first
    marks: tuple[Mark, ...]
    mm_per_px: float | None  # at the middle of the frame
    crop: tuple[float, ...]  # as you gave it, or as it was worked out from the beam
    tracing: bool


def case_of(live: LiveCase, id: int) -> Case:
    """The `case` event that answers the command with this `id`."""
    scans = [
        ScanMap(
            scan=scan.number,
            context=scan.context,
            end=Ending(scan.end) if scan.end else None,
            verdict=scan.finding().verdict,
            points=scan.points,
            unplaced=scan.unplaced,
            uncalled=scan.uncalled,
        )
        for scan in live.scans
    ]
    marks = [
        Mark(number=mark.number, text=mark.text, scan=mark.scan, xy_px=pixels_of(live, [mark.anchor])[0])
        for mark in live.marks
    ]
    return Case(
        id=id,
        scans=tuple(scans),
        marks=tuple(marks),
        mm_per_px=live.mm_per_px(),
        crop=tuple(live.crop),
        tracing=live.tracing,
    )


def finding_of(live: LiveCase, finding: CaseFinding) -> Finding:
    """The `finding` event. The finding's regions must already have their places on the screen."""
    unassessed = [
        Unassessed(why=area.why, outline_px=_outline_of(live, Anchors(area.outline, area.piece)))
        for area in finding.unassessed
    ]
    earlier = [
        EarlierRegion(
            scan=each.scan,
            doubtful=each.doubtful,
            state=each.state,
            rescanned_share=each.rescanned_share,
            region=_region(each.region),
        )
        for each in finding.earlier
    ]
    return Finding(
        scan=finding.scan,
        running=finding.running,
        verdict=finding.verdict,
        scan_verdict=finding.scan_verdict,
        reason=finding.reason,
        line=finding.line,
        cause=finding.cause,
        limit_px=finding.limit_px,
        limit_mm=finding.limit_mm,
        coverage=finding.coverage,
        of_cavity=finding.of_cavity,
        regions=tuple(map(_region, finding.regions)),
        doubtful=tuple(map(_region, finding.doubtful)),
        unassessed=tuple(unassessed),
        earlier=tuple(earlier),
    )


def pixels_of(live: LiveCase, anchors: ArrayLike) -> tuple[Pixel, ...]:
    """Where these anchors lie in the latest frame. All are NaN while the overlay hides the map."""
    xy_px = live.tracker.locate(anchors)
    return _rounded(xy_px if live.shown_view else np.full_like(xy_px, np.nan))


def _outline_of(live: LiveCase, outline: Anchors) -> tuple[Pixel, ...] | None:
    """An area's outline in pixels. Tissue that was never scanned lies where that around it puts it."""
    view = live.shown_view
    return _rounded(view.pixels_of(outline, hidden=True)) if view else None


def _region(region: case_region.Region) -> Region:
    seen = region.on_screen
    return Region(
        number=region.number,
        centre_px=seen.centre_px if seen else None,
        outline_px=_rounded(seen.outline_px) if seen else None,
        diameter_px=seen.diameter_px if seen else None,
        approximate=bool(seen and seen.approximate),
        diameter_mm=region.diameter_mm,
        is_open=region.is_open,
        points=region.points,
        cancer_points=region.cancer_points,
        mean_score=region.mean_score,
        lifetimes_ns=region.lifetimes_ns,
    )


def _rounded(xy_px: Positions) -> tuple[Pixel, ...]:
    return tuple(map(tuple, np.round(xy_px, 1).tolist()))
