"""Chooses what is outlined of a case, with which pen and which words. All is in tissue coordinates."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from flimcart.case.case_finding import size_words
from flimcart.case.earlier import EarlierRegion
from flimcart.case.ground.edges import Edges
from flimcart.case.ground.shapes import deepest_in, even_path, rim_of
from flimcart.case.region import Region
from flimcart.case.rescans import SETTLED_SHARE
from flimcart.case.scan_map import Mark
from flimcart.case.snapshot import CaseSnapshot
from flimcart.drawing.outlines import pens
from flimcart.drawing.outlines.pens import Pen
from flimcart.drawing.style import DISK_MAPS, MapType, Palette, Style
from flimcart.tracking.anchors import Anchors, as_anchors
from flimcart_findings import Unassessed

MAX_LABELS = 20  # of each kind of shape; the rest are outlined with none
MAX_UNPLACED = 3
MAX_NAMED_CONTINUED = 2  # earlier regions that a later one stands for; those before them have no label
MANY_MARKS = 12  # with more, labels are shortened, or they would hide the tissue
MARK_RADIUS = 1 / 80  # of the frame's height

_DOT_RADIUS = MARK_RADIUS / 4
_OPEN_SHARE = 0.1  # of a region's outline; with more of it open, its label says so
_UNASSESSED_WORDS = {
    "blood": "blood: rinse, and scan again",
    "no_call": "no call: scan again",
    "not_scanned": "not scanned",
    "unplaced": "points not placed: scan again",
}


class Shape(NamedTuple):
    """A line along a path, or with a `radius`, a ring round one place.

    Most shapes go wherever their tissue is likeliest to be. One with `text_if_hidden` is exact: it is solid
    only on tissue that is shown, and dashed elsewhere.
    """

    path: Anchors
    pen: Pen
    text: str = ""
    text_if_hidden: str = ""
    spared: bool = False  # no label should cover it
    is_open: NDArray[np.bool_] | None = None  # places of the path that have outward ticks, and no line
    radius: float = 0.0  # of the frame's height

    @property
    def is_exact(self) -> bool:
        return bool(self.text_if_hidden)


def shapes_of(case: CaseSnapshot, style: Style) -> Iterator[Shape]:
    """The most important first: they are drawn on top, and their labels get the best places."""
    finding = case.finding
    regions = finding.regions if style.outlines else ()
    pen = pens.REGION if style.shown_map in (MapType.FINDING, MapType.OUTLINES) else pens.REGION_ON_MAP
    yield from _first_labelled(_region(region, pen, running=finding.running) for region in regions)
    yield from _marks(case.marks)
    earlier = [each for each in finding.earlier if style.earlier or (each.is_open and style.outlines)]
    yield from _first_labelled(_earlier(earlier))
    for region in regions[:MAX_LABELS]:
        if style.margin_mm and region.diameter_mm:
            path = _margin_path(region, style.margin_mm * region.diameter / region.diameter_mm)
            yield Shape(path, pens.MARGIN, f"{style.margin_mm:g} mm margin")
    if style.outlines and style.palette != Palette.PAPER:
        doubts = [
            Shape(each.path, pens.DOUBTFUL, "scan here again", spared=True) for each in finding.doubtful
        ]
        yield from _first_labelled(doubts)
    if case.trace is not None and len(case.trace) > 1:
        yield Shape(case.trace, pens.CAVITY, "tracing the rim")
    elif case.cavity:
        yield Shape(case.cavity.path, pens.CAVITY)
    if style.outlines:
        yield from _unassessed(case, style)


def _first_labelled(shapes: Iterable[Shape]) -> Iterator[Shape]:
    for number, shape in enumerate(shapes):
        yield shape if number < MAX_LABELS else shape._replace(text="")


def _region(region: Region, pen: Pen, *, running: bool) -> Shape:
    """An open side has only ticks."""
    is_open = region.path_is_open
    notes = [f"region {region.number}"]
    if region.diameter_mm is not None:
        notes.append(size_words(region.diameter_mm, region.diameter))
    if is_open.mean() > _OPEN_SHARE and not running:
        notes.append("open")
    text = ", ".join(notes)
    return Shape(region.path, pen, text, f"{text}, approximate", spared=True, is_open=is_open)


@lru_cache(2)
def _marks(marks: tuple[Mark, ...]) -> list[Shape]:
    shapes = []
    for mark in marks:
        name = f"mark {mark.number}"
        own_words = "" if mark.text == name else f": {mark.text}"
        if len(marks) > MANY_MARKS:  # the legend then explains the rings
            text = text_if_hidden = f"{mark.number}{own_words}"
        else:
            text = f"{name}{own_words}"
            text_if_hidden = f"{text} (near here)"
        place = as_anchors(mark.anchor)
        shapes.append(Shape(place, pens.MARK, text, text_if_hidden, spared=True, radius=MARK_RADIUS))
    return shapes


def _earlier(regions: Sequence[EarlierRegion]) -> Iterator[Shape]:
    """Those that count most against the case come first, and of those alike, the latest."""
    ranked = sorted(regions, key=lambda each: (not each.is_open, each.continued, each.doubtful, -each.scan))
    continued = 0
    for earlier in ranked:
        path = earlier.region.path
        text = f"{earlier.name}: {earlier.words}"
        if not earlier.is_open:
            yield Shape(path, pens.SETTLED, text)
        elif not earlier.continued:
            yield Shape(path, pens.EARLIER_LESSER if earlier.doubtful else pens.EARLIER, text, spared=True)
        elif continued < MAX_NAMED_CONTINUED:
            continued += 1
            yield Shape(path, pens.EARLIER_LESSER, text)
        elif earlier.rescanned_share < SETTLED_SHARE:  # or later outlines show all that is left of it
            yield Shape(earlier.region.path, pens.EARLIER_LESSER)


def _unassessed(case: CaseSnapshot, style: Style) -> Iterator[Shape]:
    """Only the largest area is named, and not while the probe may be on its way there. Blood always is."""
    finding = case.judged.finding
    areas = finding.unassessed
    suspect = [each for each in areas if each.why == "unplaced" and finding.unplaced_suspect][:MAX_UNPLACED]
    for area in suspect:
        path, _ = even_path(area.outline)
        yield Shape(Anchors(path, area.piece), pens.UNPLACED, _UNASSESSED_WORDS[area.why])
    if not areas or style.shown_map in DISK_MAPS:  # those maps show it in their own way
        return
    named = [each for each in areas if each.why == "blood"][:1]
    if (finding.of_cavity or not case.finding.running) and areas[0] not in named + suspect:
        named.append(areas[0])
    for area in named:
        # Its outline may go right round the scan, so the label stands at a dot that is surely in it.
        yield Shape(_middle(area), pens.UNASSESSED_DOT, _UNASSESSED_WORDS[area.why], radius=_DOT_RADIUS)
    yield from _edges(case.judged.edges)


def _edges(edges: Edges) -> Iterator[Shape]:
    """A shape for each stretch that is worth drawing, with a step more at both ends."""
    xy = np.asarray(edges.path)
    wanted = np.convolve(edges.shown, (1, 1, 1), "same").astype(bool) & np.isfinite(xy[:, 0])
    for start, stop in runs_of(wanted):
        yield Shape(Anchors(xy[start:stop], edges.path.piece[start]), pens.UNASSESSED)


def runs_of(flags: NDArray[np.bool_]) -> list[tuple[int, int]]:
    """The start and stop of each unbroken run of true flags."""
    bounded = np.zeros(len(flags) + 2, bool)
    bounded[1:-1] = flags
    ends = np.flatnonzero(bounded[1:] != bounded[:-1]).tolist()
    return list(zip(ends[::2], ends[1::2], strict=True))


@lru_cache(32)
def _margin_path(region: Region, margin: float) -> Anchors:
    path, _ = even_path(rim_of(region.outline, margin))
    return Anchors(path, region.piece)


@lru_cache(16)
def _middle(area: Unassessed) -> Anchors:
    return Anchors([deepest_in(area.outline)], area.piece)
