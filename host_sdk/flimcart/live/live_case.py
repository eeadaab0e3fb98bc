"""From a cart's events and the host's video to the case. Nothing here draws."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from os import PathLike

import numpy as np
from numpy.typing import ArrayLike

from flimcart.case.case import Case
from flimcart.case.case_finding import CaseFinding
from flimcart.case.region import Region
from flimcart.case.running_search import RunningSearch
from flimcart.case.scan_map import Mark, ScanMap, misses_earlier_scans
from flimcart.case.snapshot import CaseSnapshot
from flimcart.case.storing import journal
from flimcart.client.cart import Cart
from flimcart.clock import now_ns
from flimcart.errors import FlimcartError, RecordingError
from flimcart.live.keeper import Keeper
from flimcart.live.notes import Note, ReplayedNotes
from flimcart.live.operator import Operator
from flimcart.live.situation import MapVisibility, Situation
from flimcart.live.stereo_ruler import StereoRuler
from flimcart.live.warnings import Alert, RecentPoints, most_serious_first
from flimcart.placing.placing import Frame, Placing
from flimcart.recording.reader import Recording
from flimcart.recording.timeline import Shown
from flimcart.stream.events import Event
from flimcart.stream.known_scans import note_scan, note_start
from flimcart.stream.placement import Point
from flimcart.tracking.anchors import UNNAMED, Anchor, Anchors, site_of
from flimcart.tracking.patch_view import PatchView
from flimcart.tracking.tissue_view import Positions
from flimcart.video.colour_space import ColourSpace
from flimcart.video.crop import Crop, checked_crop
from flimcart.video.pixel_format import PixelFormat, frame_size
from flimcart.video.stereo_scale import StereoCalibration
from flimcart_protocol.messages import Beam, Blinks, Scan, Status

_SOILED = ("blood", "weak")  # the statuses that a rinse may mend

log = logging.getLogger(__name__)


class LiveCase:
    """Keeps a case from a cart's events and the host's video. Call `update` with each frame.

    It takes the cart's events itself. After each frame, `events` holds those events, and `anchored` the
    points that joined the map, each with its place on the tissue; during a sweep they come in batches, about
    every second frame. One thread calls it; others may read `snapshot`.

    Give `video_delay_ns` only to override the measured delay. With `side_by_side`, each frame holds the left
    eye and then the right. `colour_space` is the matrix and range of YUV frames.
    """

    def __init__(
        self,
        cart: Cart,
        crop: tuple[float, float, float, float] = (0, 0, 1, 1),
        video_delay_ns: int | None = None,
        *,
        pixel_format: PixelFormat | str = PixelFormat.BGR,
        colour_space: ColourSpace | None = None,
        side_by_side: bool = False,
    ) -> None:
        self._cart = cart
        self._notes = ReplayedNotes(cart.recording)
        self._placing = Placing(
            checked_crop(crop),
            video_delay_ns,
            PixelFormat(pixel_format),
            colour_space or ColourSpace(),
            side_by_side=side_by_side or self._notes.side_by_side,
        )
        self.tracker = self._placing.tracker
        self.case = Case()
        self.events: list[Event] = []
        self.anchored: list[tuple[Point, Anchors]] = []
        self.right_view: PatchView | None = None  # as `tracker.view`, for the right eye
        self._keeper = Keeper(cart, self._placing)
        self._recent = RecentPoints()
        self._operator = Operator(self.tracker)
        self._search = RunningSearch(patient=cart.recording is not None)
        self._was_complete = False  # the latest scan, at the last frame
        self._is_concluding = False  # the latest scan is complete, and its last search has not come back
        self._visibility = MapVisibility()
        self._ruler: StereoRuler | None = None
        if cart.recording:
            self._inherit(cart.recording)
        self.snapshot = self._snapshot()  # of the case, as of the latest frame

    @property
    def pixel_format(self) -> PixelFormat:
        """The layout of the frames."""
        return self._placing.pixel_format

    @pixel_format.setter
    def pixel_format(self, pixel_format: PixelFormat | str) -> None:
        self._placing.pixel_format = PixelFormat(pixel_format)

    @property
    def crop(self) -> Crop:
        """The edges of the host's picture within the cart's, as given or as worked out from the beam.

        Set it between frames, whenever the host zooms, pans or mirrors its picture.
        """
        return self._placing.check.crop

    @crop.setter
    def crop(self, edges: tuple[float, float, float, float]) -> None:
        self._placing.declare_crop(checked_crop(edges))

    @property
    def stereo(self) -> StereoCalibration | None:
        """Set it to have the scale measured from the two eyes, about once a second.

        `update` raises FlimcartError if it gets one eye, or eyes of a size that the calibration is not for.
        """
        return self._ruler.calibration if self._ruler else None

    @stereo.setter
    def stereo(self, calibration: StereoCalibration | None) -> None:
        self._ruler = StereoRuler(calibration) if calibration else None

    @property
    def video_delay_ns(self) -> int | None:
        """From the light leaving the tissue to a frame's `host_ns`, once it is known."""
        return self._placing.check.delay_ns

    @property
    def scans(self) -> list[ScanMap]:
        """The case's maps, oldest first. The last is the one that is drawn."""
        return self.case.scans

    @property
    def marks(self) -> list[Mark]:
        """The case's marks, oldest first."""
        return self.case.marks

    @property
    def points(self) -> int:
        """How many points the latest map has, placed or not."""
        return self.scans[-1].points if self.scans else 0

    @property
    def unplaced(self) -> int:
        """How many of `points` could not be placed."""
        return self.scans[-1].unplaced if self.scans else 0

    @property
    def uncalled(self) -> int:
        """How many of `points` have no call."""
        return self.scans[-1].uncalled if self.scans else 0

    @property
    def waiting(self) -> int:
        """How many points wait for a frame that has not come yet, or has not been checked."""
        return self._placing.waiting

    @property
    def finished(self) -> bool:
        """Whether the latest scan has ended, or the link is lost, and `snapshot` has its final finding."""
        return self._is_complete and not self._is_concluding

    @property
    def unrecorded(self) -> bool:
        """Whether the case has something that is in no recording, so that a new case would lose it."""
        return self._keeper.unrecorded

    @property
    def tracing(self) -> bool:
        """Whether the beam's path is being taken as the cavity's rim."""
        return self._operator.trace is not None

    @property
    def shown_view(self) -> PatchView | None:
        """As `tracker.view`, but None whenever the overlay hides the map."""
        return None if self._situation.hides_map else self.tracker.view

    @property
    def shown_share(self) -> float:
        """How much of the latest map is drawn on the latest frame, from 0 to 1."""
        view = self.shown_view
        return self.tracker.share_in(view) if view else 0.0

    @property
    def beam_px(self) -> tuple[float, float] | None:
        """The aiming beam's pixel, while both ends see it in the same place."""
        return self._placing.beam_px

    def update(self, frame: Frame, host_ns: int | None = None, right: Frame | None = None) -> None:
        """Track the next frame, and take the cart's events. The frame is neither changed nor kept.

        `host_ns` is its arrival, by `flimcart.now_ns()`. `right` is the other eye, if that comes apart.
        """
        host_ns = now_ns() if host_ns is None else int(host_ns)
        frame_size(frame, self.pixel_format)  # a frame that is refused must not cost any events
        self._take_events()
        for edges in self._notes.crops(host_ns):
            self.crop = edges
        self._recent.add_frame(host_ns)
        self._settle(self._placing.add_frame(frame, host_ns, right, self._cart.status))
        for note in self._notes.deeds(host_ns):
            self._replay(note)
        self._measure_stereo(frame, right)
        self.right_view = self._placing.right_view()
        self._visibility.look(self.case.current, self.tracker.view, host_ns)
        has_news = self._follow_finding(host_ns)
        self.snapshot = self._snapshot()
        recorder = self._cart.recorder
        if recorder:
            self._keeper.note_frame(recorder, self.case, self._shown(), at_once=has_news)

    def take_events(self) -> None:
        """What `update` does first. A host that calls it while it has no video keeps the lasers on."""
        self._take_events()
        self._conclude_with_no_frame()

    def end_video(self) -> None:
        """Say that no more frames will come, so that the points that still wait for theirs are unplaced.

        `anchored` then holds the last batch of those whose frames have come.
        """
        self.anchored = []
        self._settle(self._placing.end_batch(self._cart.status))
        self._give_up_waiting()
        self._conclude_with_no_frame()

    def finding(self) -> CaseFinding:
        """The case's answer: the latest scan's finding, never better than the worst open earlier region.

        It takes in every point so far, and each region has its place in the latest frame. While a scan runs
        that costs a search, so for every frame use `snapshot.finding`, which is kept up on another thread.
        """
        self._restate()
        return self.case.finding().seen_in(self.shown_view)

    def regions(self) -> list[Region]:
        """The latest scan's suspicious regions, largest first, each with its place in the latest frame."""
        return list(self.finding().regions)

    def mark(self, text: str, xy_px: tuple[float, float] | None = None) -> Mark:
        """Mark a pixel of the latest frame, or by default the place of the beam. In stereo, of the left eye.

        The mark follows its tissue for the rest of the case, and goes into any recording.
        """
        self._operator.view("nothing can be marked")
        if xy_px is None:
            xy_px = self.beam_px
        if xy_px is None:
            raise FlimcartError("the beam is not in view: say which place to mark")
        self._do(self._operator.mark_note(text, xy_px, self._placing.frame_ns))
        return self.marks[-1]

    def outline_cavity(self, xy_px: ArrayLike | None) -> None:
        """Give the cavity's rim as (n, 2) pixels of the latest frame, in order round it. None clears it.

        The coverage and finding of the latest scan, and of those to come, are then of that area. The outline
        follows its tissue. Raises FlimcartError if it encloses next to nothing, or the tissue is not tracked.
        """
        self._do(self._operator.cavity_note(xy_px, self._placing.frame_ns))

    def begin_tracing(self) -> None:
        """From now until `end_tracing`, take the beam's path as the cavity's rim. A scan must be running."""
        self._do(Note("tracing", {"on": True, "kept": False}, self._placing.frame_ns))

    def end_tracing(self, *, keep: bool = True) -> None:
        """Outline all that the beam has gone round, or without `keep`, forget its path.

        Raises FlimcartError if the path encloses next to nothing so far. Tracing then goes on.
        """
        self._do(Note("tracing", {"on": False, "kept": keep}, self._placing.frame_ns))

    def declare_cut_out(self, scan: int, region: int) -> None:
        """Say that all of a region has been cut out. A `region` of 0 is all of the scan's doubtful places.

        It is for those that cannot be rescanned, which `case.awaiting_word()` lists: on the surface, on a
        specimen, or on tissue that is no longer recognised. An assessed scan of the cavity then answers for
        the region. Raises ValueError for any other.
        """
        self._do(Note("cut_out", {"scan": int(scan), "region": int(region)}, self._placing.frame_ns))

    def set_scale(self, mm_per_px: ArrayLike, xy_px: ArrayLike | None = None, source: str = "host") -> None:
        """Give the millimetres in a pixel of the latest frame: at its middle, or at each of (n, 2) pixels.

        The scale is pinned to the tissue, so it stays right as the camera moves. It may be given again and
        again. Raises FlimcartError if it is implausible, or the tissue is not tracked.
        """
        self._do(self._operator.scale_note(mm_per_px, xy_px, source, self._placing.frame_ns))

    def measure_scale(self, a_px: tuple[float, float], b_px: tuple[float, float], mm: float) -> None:
        """Take the scale from two pixels of the latest frame that are `mm` apart, at the tissue's depth."""
        self._do(self._operator.ruler_note(a_px, b_px, mm, self._placing.frame_ns))

    def mm_per_px(self, xy_px: tuple[float, float] | None = None) -> float | None:
        """The scale at a pixel of the latest frame, by default its middle. None if there is none."""
        view = self.tracker.view
        scale = self.case.scales.get(site_of(view.main_piece)) if view else None
        if view is None or scale is None:
            return None
        pixel = np.divide(view.size, 2) if xy_px is None else xy_px
        place = view.tissue_at(np.reshape(pixel, (1, 2)))
        mm_per_px = float(scale.at(place)[0] / view.zoom_at(place)[0])
        return mm_per_px if np.isfinite(mm_per_px) else None

    def restore(self, path: str | PathLike[str]) -> None:
        """Take back the case from the recording of a host that stopped. Call it before any frame.

        Its maps show again once their tissue is recognised. To resume the scan too, connect with that `case`.
        """
        with Recording(path) as recording:
            case = journal.restore(recording, self.tracker)
        if case.identifier and not case.scans:
            note_start(case.identifier)
        self._take_over(case)
        scan = self.case.current
        if scan:
            last = scan.numbers[-1]
            resumes = None if last == scan.number else scan.number
            note_scan(scan.case, last, resumes, scan.context)
        self.snapshot = self._snapshot()

    def status_line(self) -> str:
        """The cart's state and the scan's counts, as the picture shows them."""
        return self._situation.status_line(self._cart.losses)

    def warnings(self) -> list[Alert]:
        """Every reason to doubt the picture, the most serious first."""
        return most_serious_first(
            [
                *self._situation.alerts(),
                *self._visibility.alerts(),
                *self._recent.alerts(self._placing.frame_ns),
            ]
        )

    def warning(self) -> Alert:
        """The most serious reason to doubt the picture, or an empty text. Its `kind` is a `WarningKind`."""
        return next(iter(self.warnings()), Alert())

    @property
    def _situation(self) -> Situation:
        return Situation(
            status=self._cart.status,
            connected=self._cart.connected,
            scan=self.case.current,
            misses_earlier_scans=misses_earlier_scans(self.scans),
            view=self.tracker.view,
            video=self._placing.video,
            check=self._placing.check,
        )

    @property
    def _is_complete(self) -> bool:
        """Whether no more points will join the latest map."""
        has_ended = bool(self.scans) and self.scans[-1].end is not None
        return (has_ended and not self.waiting) or not self._cart.connected

    def _take_events(self) -> None:
        self._keeper.prepare(self.case)
        self._keeper.note_staleness()
        self.events = self._cart.poll()
        self.anchored = []
        for event in self.events:
            match event:
                case Point():
                    self.case.count(event)
                    self._placing.add_point(event)
                    self._keeper.note_point()
                case Beam():
                    self._placing.add_beam(event, self._cart.clock)
                case Blinks():
                    self._placing.add_blinks(event, self._cart.clock)
                case Scan():
                    self._follow_case(event.case)
                    self._follow_scan(event)
                case Status():
                    self._follow_case(event.case)
                    if event.scan and event.scan.case == event.case:
                        self._follow_scan(event.scan)
        self._settle([(point, None) for point in self._placing.overflow()])
        self._restate()

    def _give_up_waiting(self) -> None:
        self._settle([(point, None) for point in self._placing.give_up()])
        self._restate()

    def _measure_stereo(self, frame: Frame, right: Frame | None) -> None:
        readings = self._ruler.measure(frame, right, self._placing) if self._ruler else None
        if readings:
            mm_per_px, xy_px = readings
            with suppress(FlimcartError):  # the tissue there is not tracked, and the next reading is soon
                note = self._operator.scale_note(mm_per_px, xy_px, "stereo", self._placing.frame_ns)
                self._do(note, judge_now=False)

    def _snapshot(self) -> CaseSnapshot:
        snapshot = self.case.snapshot(as_known=True)
        return replace(snapshot, trace=self._operator.trace) if self.tracing else snapshot

    def _restate(self) -> None:
        self.case.restate(interrupted=not self._cart.connected)

    def _follow_finding(self, frame_ns: int) -> bool:
        """Keep the finding up with the latest scan. Returns whether it has just ended, or been judged."""
        self._restate()
        self._search.step(self.case, frame_ns, is_complete=self._is_complete)
        scan = self.case.current
        was_complete = self._was_complete
        was_concluding = self._is_concluding
        self._was_complete = self._is_complete
        self._is_concluding = self._is_complete and scan is not None and not scan.tissue.is_final
        return self._was_complete != was_complete or self._is_concluding != was_concluding

    def _conclude_with_no_frame(self) -> None:
        """Frames begin the last search and take it up, and there may be no more of those."""
        scan = self.case.current
        if scan is None or not self._is_complete:
            return
        shows_final_finding = scan.tissue.is_final and self.snapshot.judged is scan.tissue.known
        if not shows_final_finding:
            self._judge_now()
            self._keeper.note_case(self.case, self._placing.frame_ns or now_ns())

    def _judge_now(self) -> None:
        """Bring `snapshot` up to date. A scan that is complete is searched on this thread, if need be."""
        if self._is_complete and self.case.current:
            self.case.current.tissue.judged()
        self._is_concluding = False
        self.snapshot = self._snapshot()

    def _follow_case(self, identifier: str) -> None:
        """Begin a new case if the cart has. One patient's maps are never shown on the next."""
        if self.case.identifier not in (None, identifier) and not self.case.is_empty:
            self._give_up_waiting()
            self.tracker.reset()
            self._take_over(Case())
            self._keeper.prepare(self.case)
        self.case.identifier = identifier

    def _take_over(self, case: Case) -> None:
        case.identifier = self.case.identifier
        self.case = case
        self._recent = RecentPoints()
        self._operator = Operator(self.tracker)
        self._keeper.unrecorded = False

    def _inherit(self, recording: Recording) -> None:
        """A replay begins with whatever the case had when its recording began."""
        try:
            inherited = journal.inheritance(recording, self.tracker)
        except RecordingError:
            log.warning(
                "%s: any scans from before it began are lost, as its first map is damaged", recording.path
            )
            return
        if inherited:
            self._take_over(inherited)

    def _follow_scan(self, scan: Scan) -> None:
        begins_map = self.case.begins_map(scan)
        if begins_map:
            self._give_up_waiting()  # for the last scan's points: their tissue is about to be forgotten
        self.case.follow_scan(scan, self._cart.status)
        if begins_map:
            self._recent = RecentPoints()
            if len(self.scans) > 1:
                self.tracker.begin_scan(self.case.lasting_anchors())

    def _settle(self, points: Sequence[tuple[Point, Positions | None]]) -> None:
        """Put points on the map, each at the one anchor that placing gave it, if any."""
        if not points:
            return
        anchored = [(point, None if place is None else _as_anchor(place)) for point, place in points]
        soiled = []
        for (point, anchor), placed in zip(anchored, self.case.add(anchored), strict=True):
            self._recent.add(point, self._placing.frame_ns, placed=placed)
            if placed and anchor is not None:
                self.anchored.append((point, Anchors(anchor, anchor.piece)))
                self._operator.follow_beam(anchor)
                if point.status in _SOILED:
                    soiled.append(anchor)
        if soiled:
            self.tracker.expect_rinse(soiled)

    def _do(self, note: Note, *, judge_now: bool = True) -> None:
        """Carry out what the operator asks, and record it. Within a frame, judging is left to the search."""
        self._keeper.prepare(self.case)
        if self._operator.carry_out(note, self.case, note.host_ns):
            self._restate()
            if judge_now:
                self._judge_now()
            self._keeper.note_deed(note, self.case)

    def _replay(self, note: Note) -> None:
        try:
            self._operator.carry_out(note, self.case, self._placing.frame_ns)
        except (FlimcartError, ValueError, TypeError) as error:
            log.warning("a recorded %s is left out: %s", note.topic, error)

    def _shown(self) -> Shown:
        """The warnings and the answer on this frame, for the recording's timeline."""
        warnings = tuple((str(alert.kind), str(alert)) for alert in self.warnings())
        finding = self.snapshot.finding
        if finding.scan is None:
            return Shown(warnings)
        return Shown(warnings, finding.scan, str(finding.verdict), finding.line)


def _as_anchor(place: Positions) -> Anchor:
    x, y = np.asarray(place).ravel().tolist()
    return Anchor(x, y, place.piece.item() if isinstance(place, Anchors) else UNNAMED)
