"""Puts the state of the cart, the video and the map into words."""

from collections.abc import Iterator
from dataclasses import dataclass

from flimcart.case.scan_map import ScanMap
from flimcart.live.warnings import Alert, WarningKind
from flimcart.placing.agreement import Disagreement
from flimcart.placing.beam_check import BeamCheck
from flimcart.stream.events import Losses
from flimcart.tracking.patch_view import PatchView
from flimcart.video.video_watch import VideoWatch
from flimcart_protocol.messages import Status

MOSTLY_HIDDEN = 0.5  # with less of the map shown than this, a warning says so
_LOOK_EVERY_NS = 400_000_000  # at how much of the map is shown

_STATES = {"self_check": "self-check", "warm_up": "warming up", "background": "taking the background"}
# The cart ends these scans because something is amiss, and the others in the ordinary course.
_ABRUPT_ENDINGS = {
    "no_tissue": "no tissue under the probe",
    "dose_limit": "the probe rested too long on one spot",
    "cart_lost": "the cart restarted or was changed; take a new background",
    "probe_changed": "the probe has changed; take a new background",
}
_ENDINGS = _ABRUPT_ENDINGS | {
    "time_limit": "time limit reached",
    "footswitch": "footswitch released",
    "cut_short": "the recording breaks off",
}


@dataclass(frozen=True)
class Situation:
    """The cart, the video and the latest scan at one moment."""

    status: Status
    connected: bool
    scan: ScanMap | None
    misses_earlier_scans: bool  # this host has no whole map of one of them
    view: PatchView | None
    video: VideoWatch
    check: BeamCheck

    @property
    def scanning(self) -> bool:
        """Whether the latest scan has not ended."""
        return self.scan is not None and self.scan.end is None

    @property
    def hides_map(self) -> bool:
        """Whether the map cannot be trusted on this frame.

        A finished map needs nothing more from the cart, and is as true of a frozen frame as of any.
        """
        if self.video.miscoloured:
            return True
        return self.scanning and (self.video.frozen or not self.connected)

    def status_line(self, losses: Losses) -> str:
        """The cart's state and the scan's counts."""
        state = _STATES.get(self.status.state, self.status.state) if self.connected else "disconnected"
        parts = [state]
        if self.scan:
            parts += _scan_words(self.scan, losses)
        if self.check.learnt:
            parts.append(f"video is {self.check.crop.describe()}")
        return "  |  ".join(parts)

    def alerts(self) -> Iterator[Alert]:
        """The warnings that this moment calls for, in no set order."""
        yield from self._cart_alerts()
        yield from self._video_alerts()
        if self.scan:
            yield from self._scan_alerts(self.scan)
        elif self.status.interrupted_case:
            yield Alert("MAP LOST: the last host stopped in the middle of a case", WarningKind.MAP_LOST)

    @property
    def _hidden_words(self) -> str:
        return ": map hidden" if self.hides_map else ""

    def _cart_alerts(self) -> Iterator[Alert]:
        if not self.connected:
            yield Alert(f"CART DISCONNECTED{self._hidden_words}", WarningKind.DISCONNECTED)
        elif self.status.fault:
            yield Alert(f"FAULT: {self.status.fault.detail}", WarningKind.FAULT)
        elif self.status.dose_warning:
            yield Alert("MOVE THE PROBE: this spot is nearing its UV limit", WarningKind.DOSE)

    def _video_alerts(self) -> Iterator[Alert]:
        if self.video.miscoloured:
            text = "WRONG COLOURS: tissue is not blue or green; check the video's pixel format"
            yield Alert(text, WarningKind.PIXEL_FORMAT)
        elif self.video.frozen:
            yield Alert(f"THIS VIDEO IS FROZEN{self._hidden_words}", WarningKind.VIDEO_FROZEN)
        elif self.view is None:
            yield Alert("TRACKING LOST: map hidden", WarningKind.TRACKING_LOST)

    def _scan_alerts(self, scan: ScanMap) -> Iterator[Alert]:
        if self.scanning and self.connected:
            yield from self._placing_alerts()
        if scan.lost:
            text = "MAP INCOMPLETE: its start is lost" if scan.points else "MAP LOST: scan again"
            yield Alert(f"{text} (this host was not there for it)", WarningKind.MAP_LOST)
        if self.misses_earlier_scans:
            text = "EARLIER SCANS UNKNOWN: they may have found cancer (this host was not there for them)"
            yield Alert(text, WarningKind.MAP_LOST)
        if scan.end in _ABRUPT_ENDINGS:
            yield Alert(f"SCAN ENDED: {_ABRUPT_ENDINGS[scan.end]}", WarningKind.SCAN_ENDED)
        if scan.tissue.known.finding.unplaced_suspect:
            text = "CALLS THAT LOOK LIKE CANCER COULD NOT BE PLACED: scan again where it is marked"
            yield Alert(text, WarningKind.CANCER_UNPLACED)
        if self.status.no_calls:
            yield Alert(f"NO CALLS: {self.status.no_calls}", WarningKind.NO_CALLS)
        if self.check.delay_ns is None and self.check.assumed_delay_ns is not None:
            text = "VIDEO DELAY ASSUMED: the beam has not been timed in this video"
            yield Alert(text, WarningKind.DELAY_ASSUMED)

    def _placing_alerts(self) -> Iterator[Alert]:
        if self.status.video_frozen:
            yield Alert("THE CART'S VIDEO IS FROZEN: points are not placed", WarningKind.CART_VIDEO_FROZEN)
        elif not self.status.video:
            yield Alert("NO VIDEO AT THE CART: points are not placed", WarningKind.NO_CART_VIDEO)
        elif self.video.frozen:
            return
        elif self.check.disagreement == Disagreement.ELSEWHERE:
            text = "THIS VIDEO IS NOT THE CART'S (zoomed, shifted or mirrored?): points are not placed"
            yield Alert(text, WarningKind.VIDEO_MISMATCH)
        elif self.check.disagreement == Disagreement.UNSEEN:
            yield Alert(
                "THE BEAM DOES NOT SHOW IN THIS VIDEO: points are not placed", WarningKind.BEAM_NOT_SEEN
            )


class MapVisibility:
    """Warns when little of the latest map is on the picture. Measuring that is too slow for every frame."""

    def __init__(self) -> None:
        self._scan: ScanMap | None = None
        self._looked_ns = 0
        self._share: float | None = 1.0  # of the map's tissue in view, that is shown; None if none is in view

    def look(self, scan: ScanMap | None, view: PatchView | None, frame_ns: int) -> None:
        """Call once a frame."""
        if scan is None or view is None or not scan.tissue.points:
            self._scan = None
            return
        is_warning = self._share is None or self._share < MOSTLY_HIDDEN  # it must go as soon as it is untrue
        if is_warning or scan is not self._scan or abs(frame_ns - self._looked_ns) >= _LOOK_EVERY_NS:
            self._scan = scan
            self._looked_ns = frame_ns
            self._share = view.shown_share()

    def alerts(self) -> Iterator[Alert]:
        if self._scan is None:
            return
        if self._share is None:
            yield Alert("SCANNED TISSUE NOT IN VIEW", WarningKind.NOT_IN_VIEW)
        elif self._share < MOSTLY_HIDDEN:
            text = "MOST OF THE MAP IS HIDDEN: its tissue has moved or is covered"
            yield Alert(text, WarningKind.MAP_HIDDEN)


def _scan_words(scan: ScanMap, losses: Losses) -> Iterator[str]:
    """A scan's parts of the status line."""
    if scan.end in _ENDINGS:
        yield f"ended: {_ENDINGS[scan.end]}"
    resumed = "" if scan.numbers == [scan.number] else ", resumed"
    yield f"scan {scan.number}, {scan.context}{resumed}"
    yield "map lost" if scan.lost and not scan.points else f"{scan.points} points"
    counts = {
        "no call": scan.uncalled,
        "unplaced": scan.unplaced,
        "lost": losses.points_lost + losses.points_dropped,
    }
    for name, count in counts.items():
        if count:
            yield f"{count} {name}"
    regions = len(scan.tissue.known.regions)
    if regions:
        yield "1 suspicious region" if regions == 1 else f"{regions} suspicious regions"
