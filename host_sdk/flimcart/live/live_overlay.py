"""From a cart's events and the host's video to composited frames."""

import time
from collections import deque

import numpy as np

from flimcart.client.cart import Cart
from flimcart.drawing.captions import Picture, draw_status
from flimcart.drawing.overlay import Overlay
from flimcart.live.host_delay import HostDelay
from flimcart.stream.events import Event
from flimcart.stream.placement import Point
from flimcart.tracking.tissue_view import Positions
from flimcart.tracking.tracker import TissueTracker
from flimcart.video.crop import checked_crop
from flimcart_protocol.messages import Beam, Blinks, Scan, Status

DELAY_WAIT_NS = 3_000_000_000  # points wait this long for the video's delay to be measured
MAX_WAITING = 4096

_STATES = {"self_check": "self-check", "warm_up": "warming up", "background": "taking the background"}
_ENDINGS = {
    "time_limit": "time limit reached",
    "no_tissue": "no tissue under the probe",
    "footswitch": "footswitch released",
    "cut_short": "the recording breaks off",
}


class LiveOverlay:
    """Call `compose` with each frame of the host's video. It takes the cart's events itself.

    After each call, `events` holds those events, and `anchored` the points that joined the map, each with
    its tissue coordinates. `unplaced` counts the scan's points that could not. Give `video_delay_ns` only
    to override the measured delay.
    """

    def __init__(
        self,
        cart: Cart,
        overlay: Overlay | None = None,
        crop: tuple[float, float, float, float] = (0, 0, 1, 1),
        video_delay_ns: int | None = None,
    ) -> None:
        self.crop = checked_crop(crop)
        self.overlay = overlay or Overlay()
        self.tracker = TissueTracker()
        self.events: list[Event] = []
        self.anchored: list[tuple[Point, Positions]] = []
        self.points = self.unplaced = self.uncalled = 0
        self._cart = cart
        self._delay = HostDelay()
        self._given_delay_ns = video_delay_ns
        self._assumed_delay = False
        self._waiting: deque[Point] = deque()
        self._scan: Scan | None = None

    @property
    def video_delay_ns(self) -> int | None:
        """From the light leaving the tissue to a frame's `host_ns`, once it is known."""
        return self._delay.delay_ns if self._given_delay_ns is None else self._given_delay_ns

    @property
    def waiting(self) -> int:
        """Points whose frame has not come yet."""
        return len(self._waiting)

    @property
    def finished(self) -> bool:
        """The latest scan has ended and all its points are on the map, or the link is lost."""
        ended = self._scan is not None and self._scan.end is not None
        return (ended and not self._waiting) or not self._cart.connected

    def compose(self, frame: Picture, host_ns: int | None = None, *, captions: bool = True) -> Picture:
        """A copy of the BGR frame with the map on it. `host_ns` is its arrival, by `time.monotonic_ns()`.

        With no `captions` there is no status line. Warnings, the stamp and the laser indicator stay.
        """
        host_ns = time.monotonic_ns() if host_ns is None else host_ns
        self.take_events()
        self.tracker.update(frame, host_ns)
        self._delay.add_frame(frame, host_ns)
        self._anchor(host_ns, (frame.shape[1], frame.shape[0]))
        picture, status = frame.copy(), self._cart.status
        self.overlay.draw(picture, self.tracker.view if self._cart.connected else None)
        draw_status(
            picture,
            self.status_line() if captions else "",
            warning=self.warning(),
            simulated=status.simulated,
            emitting=status.emitting and self._cart.connected,
        )
        return picture

    def take_events(self) -> None:
        """What `compose` does first. A host that calls it while it has no video keeps the lasers on."""
        self.events, self.anchored = self._cart.poll(), []
        to_host_ns = self._cart.clock.host_ns
        for event in self.events:
            match event:
                case Point():
                    self._take_point(event)
                case Beam(x=float() as x, y=float() as y):
                    if (host_ns := to_host_ns(event.device_ns)) is not None:
                        self._delay.add_beam(host_ns, *self.crop.to_host(x, y))
                case Blinks():
                    edges = zip(map(to_host_ns, event.edges_device_ns), event.lit, strict=True)
                    self._delay.add_blinks([(host_ns, lit) for host_ns, lit in edges if host_ns is not None])
                case Scan():
                    self._follow_scan(event)
                case Status():
                    if event.scan or (self._scan and self._scan.case != event.case):
                        self._follow_scan(
                            event.scan if event.scan and event.scan.case == event.case else None
                        )

    def status_line(self) -> str:
        status, losses = self._cart.status, self._cart.losses
        parts = [_STATES.get(status.state, status.state)]
        if self._scan:
            if self._scan.end in _ENDINGS:
                parts.append(f"ended: {_ENDINGS[self._scan.end]}")
            parts += [f"scan {self._scan.number}, {self._scan.context}", f"{self.points} points"]
            counts = {
                "no call": self.uncalled,
                "unplaced": self.unplaced + self.overlay.map.points_refused,
                "lost": losses.points_lost + losses.points_dropped,
            }
            parts += [f"{count} {name}" for name, count in counts.items() if count]
            if regions := len(self.overlay.shown_regions):
                parts.append(f"{regions} suspicious region{'s' * (regions > 1)}")
        return "  |  ".join(parts)

    def warning(self) -> str:
        """The most serious reason to doubt the picture, or nothing."""
        status, view = self._cart.status, self.tracker.view
        if not self._cart.connected:
            return "CART DISCONNECTED: map hidden"
        if status.fault:
            return f"FAULT: {status.fault.detail}"
        if view is None:
            return "TRACKING LOST: map hidden"
        if self._scan is None:
            return ""
        if self._scan.end == "no_tissue":
            return f"SCAN ENDED: {_ENDINGS['no_tissue']}"
        if self.overlay.map.tiles and not self.overlay.map.tiles_in(view):
            return "SCANNED TISSUE NOT IN VIEW"
        if status.state == "scanning" and not status.video:
            return "NO VIDEO AT THE CART: points are not placed"
        if status.no_calls:
            return f"NO CALLS: {status.no_calls}"
        if self._assumed_delay and self.video_delay_ns is None:
            return "VIDEO DELAY ASSUMED: the beam has not been timed in this video"
        return ""

    def _follow_scan(self, scan: Scan | None) -> None:
        """Each scan has its own map: tissue may have been cut since the last."""
        before, self._scan = self._scan, scan
        if (before and (before.case, before.number)) != (scan and (scan.case, scan.number)):
            self.overlay.clear()
            self.tracker.reset()
            self._waiting.clear()
            self.points = self.unplaced = self.uncalled = 0

    def _take_point(self, point: Point) -> None:
        self.points += 1
        self.uncalled += point.label is None
        self._waiting.append(point)
        if len(self._waiting) > MAX_WAITING:
            self._waiting.popleft()
            self.unplaced += 1

    def _anchor(self, frame_ns: int, size: tuple[int, int]) -> None:
        """Pin each point in the frame of its own moment, once that frame has come."""
        while self._waiting:
            point, delay_ns = self._waiting[0], self.video_delay_ns
            anchor = np.full(2, np.nan)
            if point.position is not None and point.host_ns is not None:
                if delay_ns is None:
                    if not self._assumed_delay and frame_ns - point.host_ns < DELAY_WAIT_NS:
                        return
                    # Both usually tap the same robot, so the box's delay is the best guess.
                    self._assumed_delay, delay_ns = True, self._cart.status.video_delay_ns or 0
                if point.host_ns + delay_ns > frame_ns:
                    return
                x, y = self.crop.to_host(*point.position)
                if 0 <= x <= 1 and 0 <= y <= 1:
                    anchor = self.tracker.anchor(
                        (x * size[0] - 0.5, y * size[1] - 0.5), point.host_ns + delay_ns
                    )[0]
            self._waiting.popleft()
            if np.isnan(anchor).any():
                self.unplaced += 1
            else:
                self.overlay.add(anchor, point.score, point.lifetimes_ns)
                self.anchored.append((point, anchor))
