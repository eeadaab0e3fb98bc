"""The blocking client."""

import contextlib
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Self, get_args

from flimcart import messages
from flimcart.device_clock import DeviceClock
from flimcart.discovery import open_transport
from flimcart.errors import CartAbsent, CartFault, FlimcartError, LinkLost, Refused
from flimcart.inbox import Inbox
from flimcart.link import Link
from flimcart.messages import Background, Beam, Blinks, Scan, Status, Waveforms, Welcome
from flimcart.placement import Placement, Point
from flimcart.transports import Transport

_QUICK_S = 5.0
_SLOW_S = 660.0  # past the longest warm-up that a box can be set to; a dead link is noticed within a second
_RECONNECT_PERIOD_S = 0.5


@dataclass(frozen=True)
class Disconnected:
    reason: str


@dataclass(frozen=True)
class Reconnected:
    """The same cart is back. No scan is running, and a fault may be waiting to be reset."""


Event = Point | Beam | Blinks | Scan | Status | Waveforms | Disconnected | Reconnected


@dataclass(frozen=True)
class Losses:
    """What did not reach the application since `connect`. The box's own counts are in `Status.counters`."""

    points_lost: int  # measured, but never arrived
    points_dropped: int  # arrived, but not taken before the queue filled or the next scan began
    other_events_dropped: int
    messages_missing: int
    frames_damaged: int


def connect(url: str | None = None, *, timeout_s: float = 5.0, queue_size: int = 4096) -> "Cart":
    """Take control of a cart. With no URL, of the one cart on USB. Use the result in a `with` block."""
    address = url or "usb:"
    return Cart(address, lambda serial: open_transport(address, serial), timeout_s, queue_size)


class Cart:
    """A cart under this program's control. Every method may be called from any thread.

    The lasers stay on only while the application keeps calling `points` or `poll`.
    `info` describes the cart, and `status` is its latest report.
    """

    info: Welcome
    status: Status

    def __init__(
        self, url: str, opener: Callable[[str | None], Transport], timeout_s: float, queue_size: int
    ) -> None:
        self.url = url
        self.reconnections = 0
        self._open = opener
        self._inbox: Inbox[Event] = Inbox(queue_size)
        self._losses: Counter[str] = Counter()
        self._scan: Scan | None = None
        self._next_index = 0
        self._scanning = False
        self._scan_error: FlimcartError | None = None
        self._connected = threading.Event()
        self._closing = threading.Event()
        self._attach(None, timeout_s)
        self._reader = threading.Thread(target=self._read, name="flimcart", daemon=True)
        self._reader.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop any emission and give up control."""
        if not self._closing.is_set():
            with contextlib.suppress(FlimcartError):  # a cart that cannot hear this stops by itself
                self._command(messages.Goodbye())
            self._closing.set()
            self._reader.join()

    @property
    def connected(self) -> bool:
        return self._connected.is_set()

    def wait_connected(self, timeout_s: float | None = None) -> bool:
        """After a lost link the SDK keeps looking for the cart with the same serial number."""
        return self._connected.wait(timeout_s)

    @property
    def losses(self) -> Losses:
        dropped = self._inbox.dropped.copy()
        points = dropped.pop(Point, 0)
        lost = self._losses
        return Losses(lost["points"], points, dropped.total(), lost["missing"], lost["damaged"])

    def new_case(self) -> str:
        """Begin the next patient, and return the case's identifier. It needs a background of its own."""
        return self._command(messages.NewCase()).case

    def capture_background(self) -> Background:
        """Fire the lasers for about two seconds, after any warm-up. The probe must be in the air."""
        with self._inbox.attending():
            background = self._command(messages.CaptureBackground(), _SLOW_S).background
        assert background is not None
        return background

    def start_scan(self, context: messages.Context = "cavity") -> Scan:
        """Returns when emission begins. From then on, stay away from `points` or `poll` for under 1.5 s."""
        if context not in get_args(messages.Context):
            raise FlimcartError(f"{context!r} is not a scan's context: use surface, specimen or cavity")
        with self._inbox.attending():
            scan = self._command(messages.StartScan(context=context), _SLOW_S).scan
        assert scan is not None
        return scan

    def stop_scan(self) -> Scan | None:
        """Stop any emission or warm-up. Returns the latest scan, once its last point has arrived."""
        return self._command(messages.Stop()).scan

    def reset_fault(self) -> None:
        """Clear a latched fault. Raises CartFault if its cause is still there. No laser comes on."""
        self._command(messages.ResetFault(), _SLOW_S)

    def stream_waveforms(self, every: int = 1) -> None:
        """Have `poll` deliver the raw shots of every n-th point, or of none with 0, until the link ends."""
        self._command(messages.StreamWaveforms(every=every))

    def upload_model(self, path: str | PathLike[str]) -> None:
        """Replace the box's model, while it is idle. The box checks the file first."""
        self._upload("model", Path(path))

    def upload_calibration(self, path: str | PathLike[str]) -> None:
        """Replace the box's calibration, while it is idle. The case then needs a new background."""
        self._upload("calibration", Path(path))

    def poll(self, timeout_s: float = 0.0) -> list[Event]:
        """Every event since the last call, in order, waiting up to `timeout_s` for the first."""
        return self._inbox.take(timeout_s)

    def points(self) -> Iterator[Point]:
        """The latest scan's points until it ends, passing over all other events.

        If a fault or a lost link ended it, CartFault or LinkLost follows the last point.
        """
        while True:
            scanning = self._scanning
            events = self._inbox.take(0.1 if scanning else 0.0, limit=1)
            if events and isinstance(events[0], Point):
                yield events[0]
            elif not events and not scanning:
                break
        if self._scan_error:
            raise self._scan_error

    def _upload(self, kind: messages.FileKind, path: Path) -> None:
        if not 0 < path.stat().st_size <= messages.MAX_FILE_BYTES:
            raise FlimcartError(f"{path}: a {kind} file holds 1 byte to {messages.MAX_FILE_BYTES >> 20} MiB")
        content = path.read_bytes()
        try:
            for offset in range(0, len(content), messages.CHUNK_BYTES):
                data = content[offset : offset + messages.CHUNK_BYTES]
                self._command(
                    messages.Upload(kind=kind, total_bytes=len(content), offset=offset, data=data), _SLOW_S
                )
        except Refused as error:
            raise Refused(error.code, f"{path}: {error}") from None

    def _command(self, command: messages.Command, timeout_s: float = _QUICK_S) -> Status:
        # A box that has just started is still asking its lasers how they are. It bounds that itself.
        while timeout_s == _SLOW_S and self.connected and self.status.state == "self_check":
            time.sleep(0.02)
        if not self.connected:
            fix = "connect again" if self._closing.is_set() else "check the cable, then call wait_connected()"
            raise LinkLost(f"not connected to {self.url}: {fix}")
        reply = self._link.request(command, timeout_s)
        status = reply.status or self.status
        if reply.error == "fault" and status.fault:
            raise CartFault(status.fault.cause, status.fault.detail)
        if reply.error:
            raise Refused(reply.error, reply.detail)
        return status

    # The rest runs on the reading thread.

    def _attach(self, serial: str | None, timeout_s: float) -> None:
        link = Link(self._open(serial), self._inbox.idle_ms, self._losses)
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(link.close)
            try:
                welcome = link.greet(self.url, timeout_s)
            except OSError as error:
                raise CartAbsent(f"{self.url} does not take data ({error}): check the cable") from error
            if serial not in (None, welcome.serial):
                raise CartAbsent(f"{self.url} is now cart {welcome.serial}, not {serial}")
            on_failure.pop_all()
        self.clock = DeviceClock()  # the box may have restarted
        self._placement = Placement()
        self._link, self.info, self.status = link, welcome, welcome.status
        if serial:
            self.reconnections += 1
            self._count_lost_tail(welcome.status.scan)
        self._connected.set()

    def _read(self) -> None:
        try:
            self._stay_connected()
        except BaseException as error:  # or `points` would wait for ever on a thread that has died
            self._scan_error = LinkLost(f"the SDK's reading thread failed ({error!r}): connect again")
            raise
        finally:
            self._connected.clear()
            self._scanning = False
            with contextlib.suppress(OSError):
                self._link.close()

    def _stay_connected(self) -> None:
        while True:
            reason = self._serve()
            self._connected.clear()
            with contextlib.suppress(OSError):
                self._link.close()
            self._release_points(flush=True)
            if self._closing.is_set():
                return
            if self._scanning:
                self._scan_error = LinkLost(
                    f"lost {self.url} during the scan ({reason}), so its lasers are off: "
                    "check the cable, then call wait_connected() and reset_fault()"
                )
                self._scanning = False
            self._inbox.put(Disconnected(reason))
            if not self._reconnect():
                return
            self._inbox.put(Reconnected())

    def _serve(self) -> str:
        try:
            while not self._closing.is_set():
                for message, received_ns in self._link.receive():
                    self._handle(message, received_ns)
                self._release_points(flush=not self.status.video)
        except OSError as error:
            return str(error)
        return "closed"

    def _reconnect(self) -> bool:
        while not self._closing.wait(_RECONNECT_PERIOD_S):
            with contextlib.suppress(FlimcartError, OSError):
                self._attach(self.info.serial, 1.0)
                return True
        return False

    def _handle(self, message: messages.Message, received_ns: int) -> None:
        match message:
            case messages.Measurement():
                self._losses["points"] += max(0, message.index - self._next_index)
                self._next_index = message.index + 1
                self._placement.add_measurement(message, received_ns)
            case Beam():
                self._placement.add_beam(message)
                self._inbox.put(message)
            case messages.Pong():
                self.clock.update(message, received_ns)
            case messages.Reply():
                if message.status:
                    self._follow(message.status)
                self._link.answer(message)
            case Status():
                self._follow(message)
                self._inbox.put(message)
            case Waveforms() | Blinks():
                self._inbox.put(message)

    def _follow(self, status: Status) -> None:
        """Every status repeats the scan, so a lost message cannot hide its start or end."""
        self.status, scan = status, status.scan
        if scan is None:
            return
        if scan.end is None and not _same_scan(scan, self._scan):
            started_ns = scan.started_device_ns
            self._inbox.discard(lambda event: isinstance(event, Point) and event.device_ns < started_ns)
            self._scan, self._scan_error, self._scanning = scan, None, True
            self._inbox.put(scan)
        elif scan.end is not None and self._scanning:
            self._release_points(flush=True)
            self._count_lost_tail(scan)
            if scan.end == "fault" and status.fault:
                self._scan_error = CartFault(status.fault.cause, status.fault.detail)
            self._inbox.put(scan)
            self._scanning = False

    def _count_lost_tail(self, scan: Scan | None) -> None:
        if scan and self._scan and _same_scan(scan, self._scan):
            self._losses["points"] += max(0, scan.points - self._next_index)
        self._scan, self._next_index = None, 0

    def _release_points(self, *, flush: bool) -> None:
        for measurement, received_ns, position in self._placement.take(time.monotonic_ns(), flush=flush):
            host_ns = self.clock.host_ns(measurement.device_ns)
            self._inbox.put(
                Point(**vars(measurement), position=position, host_ns=host_ns, received_host_ns=received_ns)
            )


def _same_scan(scan: Scan, other: Scan | None) -> bool:
    return other is not None and (scan.case, scan.number) == (other.case, other.number)
