"""The thread that reads a live cart, and finds it again after a lost link.

It owns the connection's state: the link, the stream, and who listens in. Other threads read that state, and
ask for changes as errands. They write their own commands to the link, so that a stop waits for no thread.
"""

import contextlib
import math
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from flimcart.client.errands import Errands
from flimcart.client.link import Link
from flimcart.client.ports.transports import READ_TIMEOUT_S, Transport
from flimcart.client.share import Share
from flimcart.clock import now_ns
from flimcart.errors import CartAbsent, FlimcartError, LinkLost, RecordingError
from flimcart.recording.layout import LinkDown
from flimcart.recording.recorder import Recorder
from flimcart.stream.events import Disconnected, Event, EventStream, Reconnected
from flimcart.stream.known_scans import note_start
from flimcart.threads import start_thread
from flimcart_protocol.codes import State, Step
from flimcart_protocol.messages import Command, Goodbye, Message, Reply, Stop, Welcome

# How long a command's reply is waited for
QUICK_S = 5.0
SLOW_S = 660.0  # past the longest warm-up that a box can be set to; a dead link is noticed within a second

_RECONNECT_PERIOD_S = 0.5
_RECONNECT_TIMEOUT_S = 1.0
_SELF_CHECK_POLL_S = 0.02


class Connection:
    """A live cart, as `Cart` uses it. `Replay` stands in its place for a recording.

    `opener` gives a transport to the cart with that serial number, or to any cart with None.
    """

    def __init__(
        self,
        url: str,
        opener: Callable[[str | None], Transport],
        timeout_s: float,
        queue_size: int,
        case: str | None = None,
    ) -> None:
        self.stream = EventStream(queue_size)
        self.connected = threading.Event()
        self.recorder: Recorder | None = None
        self._recording_to: Path | None = None  # claimed before its file is opened
        self._share: Share | None = None
        self._errands = Errands()
        self._url = url
        self._open = opener
        self._closing = threading.Event()
        self._failure: LinkLost | None = None
        self._attach(None, case, timeout_s)
        self._reader = start_thread("reading", self._read, self._reader_failed)

    def request(self, command: Command, timeout_s: float, check: Callable[[], None] = lambda: None) -> Reply:
        """Send a command and wait for its reply. `check` may raise to withdraw it before it is sent."""
        # A box that has just started is still asking its lasers how they are. It bounds that itself.
        while timeout_s == SLOW_S and self._is_checking_itself():
            check()
            time.sleep(_SELF_CHECK_POLL_S)
        self._require_connected()
        self._record(command, now_ns())
        return self._link.request(command, timeout_s, check)

    def stop(self) -> Callable[[], Reply]:
        """Send a stop now. Only the result, which waits for the reply, can raise."""
        return self._stop(Stop())

    def _stop(self, command: Command) -> Callable[[], Reply]:
        link = self._link
        request = link.stop(command)
        if self.connected.is_set():
            self._record(command, now_ns())

        def wait() -> Reply:
            if not request.reply.done():
                self._require_connected()
            return link.wait(request, QUICK_S)

        return wait

    def _is_checking_itself(self) -> bool:
        return self.connected.is_set() and self.stream.status.state == State.SELF_CHECK

    def _require_connected(self) -> None:
        if self._failure:
            raise LinkLost(str(self._failure))
        if self._closing.is_set():
            raise LinkLost(f"not connected to {self._url}: connect again")
        if not self.connected.is_set():
            raise LinkLost(f"not connected to {self._url}: check the cable", [Step.WAIT_CONNECTED])

    def take(self, timeout_s: float, limit: int | None = None) -> list[Event]:
        return self.stream.inbox.take(timeout_s, limit)

    def wait_connected(self, timeout_s: float | None) -> bool:
        """Whether the cart is found in time. Raises LinkLost if the thread that looks for it has failed."""
        deadline_s = math.inf if timeout_s is None else time.monotonic() + timeout_s
        while True:
            left_s = max(deadline_s - time.monotonic(), 0)
            if self.connected.wait(min(left_s, _RECONNECT_PERIOD_S)):
                return True
            if self._failure:
                raise LinkLost(str(self._failure))
            if time.monotonic() >= deadline_s:
                return False

    def share(self, port: int) -> Share:
        def begin() -> Share:
            if self._closing.is_set():
                raise LinkLost(f"not connected to {self._url}: connect again")
            if self._share and self._share.active:
                raise FlimcartError(f"already shared at {self._share.url}")
            self._share = Share(self.stream, port)
            return self._share

        return self._errands.ask(begin)

    def claim_recording(self, path: Path) -> Welcome:
        """Reserve the connection's one recorder. Returns the cart's description, with its present status."""

        def claim() -> Welcome:
            if self._recording_to:
                raise RecordingError(f"already recording to {self._recording_to}: close that recorder first")
            self._recording_to = path
            return replace(self.stream.info, status=self.stream.status)

        return self._errands.ask(claim)

    def attach_recorder(self, recorder: Recorder) -> None:
        def attach() -> None:
            self.recorder = recorder

        self._errands.ask(attach)

    def release_recording(self) -> None:
        def release() -> None:
            self.recorder = None
            self._recording_to = None

        self._errands.ask(release)

    def deliver_waveforms(self, every: int) -> None:
        def choose() -> None:
            self.stream.waveforms_every = every

        self._errands.ask(choose)

    def close(self) -> None:
        if not self._closing.is_set():
            with contextlib.suppress(FlimcartError):  # a cart that cannot hear this stops by itself
                self._stop(Goodbye())()
            self._closing.set()
            self._reader.join()
            if self._share:
                self._share.close()

    def _attach(self, serial: str | None, case: str | None, timeout_s: float) -> None:
        """Open a transport to the cart, and begin a session on it."""
        link = Link(self._open(serial), self.stream.inbox.idle_ms, self.stream.lost)
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(link.close)
            try:
                welcome = link.greet(self._url, timeout_s, case)
            except OSError as error:
                raise CartAbsent(f"{self._url} does not take data ({error}): check the cable") from error
            on_failure.pop_all()
        if welcome.status.case != case:  # so the box has begun one
            note_start(welcome.status.case)
        self._link = link
        self.stream.waveforms_every = 0  # a new session has asked for none
        self._handle(welcome, now_ns())
        self.connected.set()

    def _read(self) -> None:
        try:
            self._stay_connected()
        finally:
            self.connected.clear()
            self._errands.hand_over()
            with contextlib.suppress(OSError):
                self._link.close()
        self.stream.scanning = False

    def _reader_failed(self, error: FlimcartError) -> None:
        """With no heartbeats the cart shuts itself off. `points`, `poll` and every command say why."""
        self._failure = LinkLost(f"{error}: connect again")
        self.stream.scan_error = self._failure
        self.stream.scanning = False
        self.stream.inbox.put(Disconnected(str(self._failure)))
        self._tell_watchers(LinkDown(reason=str(error)))

    def _stay_connected(self) -> None:
        while True:
            reason = self._serve()
            self.connected.clear()
            with contextlib.suppress(OSError):
                self._link.close()
            down_ns = now_ns()
            if self._closing.is_set():
                self.stream.release_points(down_ns, flush=True)
                return
            down = LinkDown(reason=reason)
            self._record(down, down_ns)
            self._tell_watchers(down)
            self.stream.disconnect(reason, self._lost_scan(reason), down_ns)
            if not self._reconnect():
                return
            self.stream.inbox.put(Reconnected())

    def _lost_scan(self, reason: str) -> LinkLost:
        lost = f"lost {self._url} during the scan ({reason})"
        if self.stream.info.read_only:
            return LinkLost(f"{lost}: the program that shared it has stopped, or has lost the cart")
        return LinkLost(
            f"{lost}, so its lasers are off: check the cable", [Step.WAIT_CONNECTED, Step.RESET_FAULT]
        )

    def _serve(self) -> str:
        """Read the link until it fails or is closed. Returns the reason."""
        try:
            while not self._closing.is_set():
                for message, received_ns in self._link.receive():
                    self._handle(message, received_ns)
                self.stream.release_points(now_ns())
                self._errands.do_waiting()
                if self.recorder and self.recorder.active:
                    for fetch in self.recorder.files.requests(self.stream.status):
                        self._link.send(fetch)
        except OSError as error:
            return str(error)
        return "closed"

    def _reconnect(self) -> bool:
        """Look for a cart until one answers. Returns False if the connection is closed first."""
        while self._rest(_RECONNECT_PERIOD_S):
            # The same cart wherever it now is, or else whichever the URL names: a spare may have replaced it.
            for serial in (self.stream.info.serial, None):
                with contextlib.suppress(FlimcartError, OSError):
                    self._attach(serial, self.stream.status.case, _RECONNECT_TIMEOUT_S)
                    return True
        return False

    def _rest(self, seconds: float) -> bool:
        """Do nothing but errands for this long. False if the connection is closing."""
        until_s = time.monotonic() + seconds
        while time.monotonic() < until_s and not self._closing.wait(READ_TIMEOUT_S):
            self._errands.do_waiting()
        return not self._closing.is_set()

    def _handle(self, message: Message, received_ns: int) -> None:
        self._record(message, received_ns)
        self.stream.handle(message, received_ns)
        self._tell_watchers(message)
        if isinstance(message, Reply):  # last, so that the caller wakes to a status that is up to date
            self._link.answer(message)

    def _tell_watchers(self, message: Message) -> None:
        if self._share and self._share.active:
            self._share.add_message(message)

    def _record(self, message: Message, host_ns: int) -> None:
        recorder = self.recorder
        if recorder:
            recorder.add_message(message, host_ns)
