"""Draws a map, or a whole case, as one view shows it."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from flimcart.case.judging import Terms
from flimcart.case.point_rows import make_row
from flimcart.case.region import Region
from flimcart.case.snapshot import CaseSnapshot
from flimcart.case.tissue_map import TissueMap
from flimcart.drawing.captions import Picture
from flimcart.drawing.disks.canvas import Canvases
from flimcart.drawing.easel import Easel
from flimcart.drawing.figure import Figure
from flimcart.drawing.gauge import Reading, read_view
from flimcart.drawing.legend import keys_of
from flimcart.drawing.outlines.plan import Plan
from flimcart.drawing.outlines.shapes import shapes_of
from flimcart.drawing.style import DISK_MAPS, MapType, Style
from flimcart.drawing.washes.wash import Washes
from flimcart.tracking.anchors import as_anchors
from flimcart.tracking.tissue_view import Positions, TissueView
from flimcart_findings import Coverage, Finding, Rule, Verdict

REFRESH_FRAMES = 12  # while points arrive, `refresh` works the finding out this often
MAX_RADIUS_PX = 64

_PAUSE_FRAMES = 3  # with no new point for this long, it does so at once


class Overlay:
    """One scan's map, and the means to draw it. Its positions are anchors: `TissueTracker.anchor` gives them.

    With no tracker, they are the pixels of a still picture scaled to a height of 720. `rule` is the model's
    rule for findings. In a `LiveOverlay`, the map is the latest scan's, and the cart gives the rule.
    `radius_px` is that of a point's disk, at 720p. Raises ValueError unless it is 1 to 64.
    """

    def __init__(
        self, style: Style | None = None, radius_px: float = 7.0, *, rule: Rule | None = None
    ) -> None:
        if not 1 <= radius_px <= MAX_RADIUS_PX:
            raise ValueError(f"radius_px is {radius_px}: use 1 to {MAX_RADIUS_PX}")
        self.style = style or Style()
        self._terms = Terms(rule) if rule else Terms()
        self.map = TissueMap(self._terms)
        self._washes = Washes(radius_px)
        self._canvases = Canvases(radius_px)
        self._plan = Plan([])
        self._planned_for: tuple[object, ...] = ()
        self._answered_for: tuple[object, ...] = ()
        self._latest_answers: tuple[tuple[Verdict, str], ...] = ()
        self._known = CaseSnapshot.of_map(self.map)
        self._easel: Easel | None = None
        self._frames = 0
        self._frames_paused = 0
        self._rows_at_refresh = 0

    def clear(self) -> None:
        """Start the map of a new scan."""
        self.map = TissueMap(self._terms)

    def add(
        self,
        xy: ArrayLike,
        score: float | None,
        lifetimes_ns: ArrayLike = (),
        *,
        intensities: ArrayLike = (),
        snr_db: ArrayLike = (),
        blood: bool = False,
    ) -> None:
        """Add the scan's next point. A score above 0 is cancer, and with none the point has no call.

        At NaN it counts as unplaced, and is not drawn. The arrays have one value a channel.
        """
        self.map.add(make_row(as_anchors(xy), score, lifetimes_ns, intensities, snr_db, blood=blood))

    def finding(self) -> Finding:
        """The verdict on this map, with its regions, its limit and what it did not assess."""
        return self.map.judged().finding

    def regions(self) -> list[Region]:
        """The suspicious regions, largest first. They are in tissue coordinates."""
        return list(self.map.judged().regions)

    def coverage(self) -> Coverage:
        """How much of the cavity has a call, or with no outline, of the area scanned."""
        return self.finding().coverage

    @property
    def shown_regions(self) -> list[Region]:
        """The regions as last outlined. While points arrive, they may be a few frames old."""
        return list(self.map.known.regions)

    def snapshot(self, *, as_known: bool = False) -> CaseSnapshot:
        """This map and its finding, for `draw_case`. With `as_known`, nothing is worked out afresh."""
        if not as_known:
            self.map.judged()
        if self._known.judged is not self.map.known:
            self._known = CaseSnapshot.of_map(self.map)
        return replace(self._known, rows=self.map.rows)

    def draw(self, frame: Picture, view: TissueView | None) -> None:
        """Blend the map into a BGR frame, in place. With no view, as when tracking is lost, draw no map."""
        self.refresh()
        self._blend(self.figure(view), frame)

    def draw_case(self, frame: Picture, case: CaseSnapshot, view: TissueView | None) -> None:
        """Blend a case into a BGR frame, in place: its latest map, outlines, marks and verdict."""
        self._blend(self.case_figure(case, view), frame)

    def refresh(self) -> None:
        """Call once a frame, if you call `figure` yourself. It keeps the finding up with the points."""
        rows = len(self.map.rows)
        self._frames_paused = self._frames_paused + 1 if rows == self._rows_at_refresh else 0
        doubled = rows > 2 * self.map.known.points
        if doubled or self._frames_paused >= _PAUSE_FRAMES or self._frames % REFRESH_FRAMES == 0:
            self.map.judged()
        self._rows_at_refresh = rows
        self._frames += 1

    def figure(self, view: TissueView | None) -> Figure:
        """What the map looks like in this view."""
        return self._map_figure(self.snapshot(as_known=True), view, "left")

    def case_figure(
        self, case: CaseSnapshot, view: TissueView | None, reading: Reading | None = None, eye: str = "left"
    ) -> Figure:
        """What a case looks like in this view. The verdict needs no view, and stays when the map is off.

        `reading` is how large the tissue is in the view, if that is known. In stereo, say which `eye`.
        """
        reading = reading or read_view(case, view)
        return self._map_figure(case, view, eye)._replace(
            mm_per_height=reading.mm_per_height if view and self.style.visible else None,
            answers=self._answers(case, reading.zoom),
        )

    def _answers(self, case: CaseSnapshot, zoom: float) -> tuple[tuple[Verdict, str], ...]:
        if case.finding.scan is None and not len(case.rows):
            return ()
        if self._answered_for != (case.finding, zoom):
            self._answered_for = (case.finding, zoom)
            self._latest_answers = case.finding.answers_at(zoom)
        return self._latest_answers

    def _blend(self, figure: Figure, frame: Picture) -> None:
        size = (frame.shape[1], frame.shape[0])
        if self._easel is None or self._easel.size != size:
            self._easel = Easel(size)
        self._easel.draw([figure]).blend_into(frame)

    def _map_figure(self, case: CaseSnapshot, view: TissueView | None, eye: str) -> Figure:
        style = self.style
        if view is None or not style.visible:
            return Figure(style)
        outlines = self._plan_for(case).outlines(view)
        if not len(case.rows):
            return Figure(style, outlines=outlines)
        if style.shown_map == MapType.OUTLINES:
            return Figure(style, outlines=outlines, legend=keys_of(case, style, hidden=False))
        hidden = _hidden_places(view)
        legend = keys_of(case, style, hidden=hidden is not None)
        if style.shown_map in DISK_MAPS:
            warps = self._canvases.warps(case, style, view)
            return Figure(style, warps=warps, hidden=hidden, outlines=outlines, legend=legend)
        wash = self._washes.wash(case, style, view, eye)
        return Figure(style, wash=wash, hidden=hidden, outlines=outlines, legend=legend)

    def _plan_for(self, case: CaseSnapshot) -> Plan:
        traced = None if case.trace is None else np.asarray(case.trace).tobytes()
        subject = (case.finding, case.judged, case.marks, case.cavity, traced, self.style)
        if subject != self._planned_for:
            self._plan = Plan(list(shapes_of(case, self.style)))
            self._planned_for = subject
        return self._plan


def _hidden_places(view: TissueView) -> Positions | None:
    """Where the map is hidden, other than by an instrument, from 0 to 1. None if nowhere."""
    pixels = view.hidden_pixels()
    if not len(pixels):
        return None
    places = (pixels + 0.5) / view.size
    clear = view.is_clear(places)
    return places[clear] if clear.any() else None
