"""From the box's messages to the application's events. A live cart and a replay both go through here."""

import logging
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace

from flimcart.errors import CartFault, FlimcartError
from flimcart.stream.cues import Cue, CueKind, CueWatch
from flimcart.stream.device_clock import DeviceClock
from flimcart.stream.inbox import Inbox
from flimcart.stream.known_scans import note_scan
from flimcart.stream.placement import Placement, Point
from flimcart_protocol.codes import Ending
from flimcart_protocol.messages import (
    Beam,
    Blinks,
    Measurement,
    Message,
    Pong,
    Reply,
    Scan,
    Status,
    Waveforms,
    Welcome,
)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Disconnected:
    """The link to the cart is lost, or a replay has ended. A live cart's lasers go off by themselves."""

    reason: str


@dataclass(frozen=True)
class Reconnected:
    """A cart is back, with the same case. No scan is running, and a fault may be waiting to be reset."""


Event = Point | Beam | Blinks | Scan | Status | Waveforms | Cue | Disconnected | Reconnected


@dataclass(frozen=True)
class Losses:
    """What did not reach the application since `connect`. The box's own counts are in `Status.counters`."""

    points_lost: int  # measured, but never arrived
    points_dropped: int  # arrived, but not taken before the queue filled or the next scan began
    other_events_dropped: int
    messages_missing: int  # gaps in the box's sequence numbers, whatever the message
    frames_damaged: int  # frames of the link, not of video, that failed their checksum


class EventStream:
    """One thread feeds it, and tells it the time. Any thread may read its attributes and its inbox."""

    info: Welcome
    status: Status
    clock: DeviceClock

    def __init__(self, queue_size: int) -> None:
        self.inbox: Inbox[Event] = Inbox(queue_size)
        self.lost: Counter[str] = Counter()
        self.sessions = 0
        self.waveforms_every = 0  # as the application asked; a recorder has the box send them all
        self.scanning = False
        self.scan_error: FlimcartError | None = None  # what ended the latest scan, for `points` to raise
        self.next_index = 0  # of the point that should come next
        self.cue_listener: Callable[[Cue], object] | None = None
        self._cues = CueWatch()
        self._scan: Scan | None = None  # the latest to have begun
        self._tail_counted = False
        self._joined_mid_scan = False

    @property
    def losses(self) -> Losses:
        dropped = self.inbox.dropped.copy()
        points = dropped.pop(Point, 0)
        return Losses(
            points_lost=self.lost["points"],
            points_dropped=points,
            other_events_dropped=dropped.total(),
            messages_missing=self.lost["missing"],
            frames_damaged=self.lost["damaged"],
        )

    def handle(self, message: Message, received_ns: int) -> None:
        """Take a message from the box, and queue the events that it gives."""
        match message:
            case Measurement():
                if not self._joined_mid_scan:  # or the earlier points are no loss
                    self.lost["points"] += max(0, message.index - self.next_index)
                self.next_index = message.index + 1
                self._joined_mid_scan = False
                self._placement.add_measurement(message, received_ns)
                self._cue(self._cues.follow_point(message), received_ns)
            case Beam():
                self._placement.add_beam(message)
                self.inbox.put(message)
            case Pong():
                self.clock.update(message, received_ns)
            case Reply(status=Status() as status):
                self._follow_status(status, received_ns)
            case Status():
                self._follow_status(message, received_ns)
                self.inbox.put(message)
            case Waveforms():
                every = self.waveforms_every if message.scan else 1  # scan 0 is a sample that was asked for
                if every > 0 and message.index % every == 0:
                    self.inbox.put(message)
            case Blinks():
                self.inbox.put(message)
            case Welcome():
                self._begin_session(message, received_ns)

    def release_points(self, now_ns: int, *, flush: bool = False) -> None:
        """Queue the points that need wait no longer for their video. Call it after each batch of messages."""
        flush = flush or not self.status.video
        for measurement, received_ns, position in self._placement.take(now_ns, flush=flush):
            host_ns = self.clock.host_ns(measurement.device_ns)
            self.inbox.put(
                Point(**vars(measurement), position=position, host_ns=host_ns, received_host_ns=received_ns)
            )

    def disconnect(self, reason: str, scan_error: FlimcartError, now_ns: int) -> None:
        """Tell the application that the link is lost. `scan_error` is raised to it if a scan was running."""
        self.release_points(now_ns, flush=True)
        if self.scanning:
            self.scan_error = scan_error
            self.scanning = False
        self._cue([CueKind.FAULT], now_ns)
        self.inbox.put(Disconnected(reason))

    def _cue(self, kinds: list[CueKind], received_ns: int) -> None:
        for kind in kinds:
            cue = Cue(kind, received_ns)
            self.inbox.put(cue)
            listener = self.cue_listener
            if listener:
                try:
                    listener(cue)
                except Exception:  # a broken loudspeaker must not end the link
                    log.exception("the listener for cues failed")

    def _begin_session(self, welcome: Welcome, received_ns: int) -> None:
        self.clock = DeviceClock()  # the box may have restarted
        self._placement = Placement()
        if self.sessions:
            self._end_forgotten_scan(welcome.status)
        scan = welcome.status.scan
        if scan:
            note_scan(scan.case, scan.number, scan.resumes, scan.context, scan.site)
        self.info = welcome
        self.status = welcome.status
        self._count_lost_tail(welcome.status.scan)
        self.sessions += 1
        if self.sessions == 1 and scan and scan.end is None:  # a watcher, or a replay
            self._follow_status(welcome.status, received_ns)
            self.next_index = scan.points
            self._joined_mid_scan = True

    def _end_forgotten_scan(self, status: Status) -> None:
        """End a scan that the box no longer knows of, as after a restart or a change of cart."""
        scan = self.status.scan
        if scan and scan.end is None and not same_scan(scan, status.scan):
            self.inbox.put(replace(scan, points=max(scan.points, self.next_index), end=Ending.CART_LOST))

    def _follow_status(self, status: Status, received_ns: int) -> None:
        """Notice a scan's start or end. Every status repeats the scan, so a lost message hides neither."""
        for notice in status.notices:
            # A program that waits in a warm-up has no other way to tell.
            if notice not in self.status.notices:
                log.warning("%s", notice)
        self.status = status
        scan = status.scan
        self._cue(self._cues.follow_status(status), received_ns)
        if scan is None:
            return
        note_scan(scan.case, scan.number, scan.resumes, scan.context, scan.site)
        if scan.end is None and not same_scan(scan, self._scan):
            if scan.resumes is None:  # or the earlier points belong to this map too
                started_ns = scan.started_device_ns
                self.inbox.discard(lambda event: isinstance(event, Point) and event.device_ns < started_ns)
            self._scan = scan
            self.scan_error = None
            self.scanning = True
            self._tail_counted = False
            self.inbox.put(scan)
        elif scan.end is not None and self.scanning:
            self.release_points(received_ns, flush=True)
            self._count_lost_tail(scan)
            if scan.end == Ending.FAULT and status.fault:
                self.scan_error = CartFault(status.fault.cause, status.fault.detail)
            self.inbox.put(scan)
            self.scanning = False

    def _count_lost_tail(self, scan: Scan | None) -> None:
        """Count the points that a scan made after the last one to arrive."""
        if scan and same_scan(scan, self._scan) and not self._tail_counted:
            self.lost["points"] += max(0, scan.points - self.next_index)
        self.next_index = 0
        self._tail_counted = True
        self._joined_mid_scan = False


def same_scan(scan: Scan | None, other: Scan | None) -> bool:
    return scan is not None and other is not None and (scan.case, scan.number) == (other.case, other.number)
