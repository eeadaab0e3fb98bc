"""One session with a cart: the handshake, heartbeats, pings, and commands that are carried out once.

A stop is written by the thread that asks for it, and needs that thread no further. Until the box confirms it,
the reading thread repeats it, sends no heartbeat, and lets nothing that fires go out. So a cart that never
hears the stop takes its host for lost, and shuts itself off.
"""

import contextlib
import dataclasses
import secrets
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future

from flimcart.client.ports.transports import Transport
from flimcart.clock import now_ns
from flimcart.errors import CartAbsent, CartBusy, LinkLost, Refused, VersionMismatch
from flimcart_protocol import codec
from flimcart_protocol.framing import SEQUENCE_MODULUS, VERSION, Deframer, Frame
from flimcart_protocol.messages import (
    FIRING,
    Command,
    Heartbeat,
    Hello,
    Message,
    Ping,
    Reply,
    Status,
    Token,
    Welcome,
)

_RESEND_S = 0.25
_STOP_RESEND_NS = 15_000_000
_PING_PERIOD_NS = 100_000_000
_SILENCE_NS = 1_000_000_000  # the box sends a token 20 times a second
_BUSY_PATIENCE_S = 2.0  # longer than the box keeps a dead host's place
_HELLO_REQUEST_BITS = 62  # it must fit a signed 64-bit integer in any host's language


@dataclasses.dataclass
class Request:
    """A command as it was last numbered, and its reply to come."""

    command: Command
    reply: Future[Reply] = dataclasses.field(default_factory=Future)


class Link:
    """One thread calls `greet` and then `receive`. Any thread may call `request`, `stop` and `wait`.

    `losses` gains "damaged" for each bad frame and "missing" for each gap in the sequence numbers.
    """

    def __init__(self, transport: Transport, idle_ms: Callable[[], int], losses: Counter[str]) -> None:
        self._transport = transport
        self._idle_ms = idle_ms
        self._losses = losses
        self._deframer = Deframer()
        self._frames: deque[tuple[Frame, int]] = deque()
        self._write_lock = threading.RLock()
        self._session = 0
        self._frames_sent = 0
        self._expected_sequence = 0
        self._requests = 0
        self._heard_ns = 0
        self._pinged_ns = 0
        self._waiting: dict[int, Request] = {}
        self._token: int | None = None  # the newest, until it is echoed
        self._unconfirmed_stop: Request | None = None
        self._stop_sent_ns = 0
        self._no_stop_pending = threading.Event()
        self._no_stop_pending.set()
        self._closed = False
        self._watching = False

    def greet(self, url: str, timeout_s: float, case: str | None) -> Welcome:
        """Repeat a Hello until the cart welcomes it, and begin the session.

        Raises CartAbsent, CartBusy, VersionMismatch, or Refused for a box that is out of service.
        """
        # The request is random, so that no earlier Welcome can match.
        hello = Hello(
            request=secrets.randbits(_HELLO_REQUEST_BITS), case=case, utc_s=time.time(), numbers_scans=True
        )
        resend_at_s = time.monotonic()
        deadline_s = resend_at_s + timeout_s
        busy = None
        while (now_s := time.monotonic()) < deadline_s:
            if now_s >= resend_at_s:
                self.send(hello)
                resend_at_s = now_s + _RESEND_S
            self._read()
            while self._frames:
                frame, self._heard_ns = self._frames.popleft()
                _require_our_version(frame)
                answer = self._unpack(frame)
                if not isinstance(answer, Welcome | Reply) or answer.request != hello.request:
                    continue
                if isinstance(answer, Welcome):
                    self._begin_session(frame, answer)
                    return answer
                if answer.error and answer.error != "busy":
                    raise Refused(answer.error, f"{url}: {answer.detail}")
                if answer.error and busy is None:
                    busy = answer
                    deadline_s = now_s + _BUSY_PATIENCE_S
        if busy:
            raise CartBusy(f"{url}: {busy.detail}")
        raise CartAbsent(f"nothing answered at {url} in {timeout_s:g} s: check that flimcartd is running")

    def receive(self) -> list[tuple[Message, int]]:
        """The next messages with their `host_ns` of arrival. Raises OSError when the cart has gone."""
        asked_ns = now_ns()
        if not self._frames:
            self._read()
        messages: list[tuple[Message, int]] = []
        while self._frames:
            frame, received_ns = self._frames.popleft()
            if not self._take_in_sequence(frame):
                continue
            self._heard_ns = received_ns
            message = self._unpack(frame)
            if isinstance(message, Token):
                self._token = message.token
            elif not isinstance(message, Welcome | None):  # a repeated Hello is welcomed again
                if self._unconfirmed_stop:
                    self._look_for_confirmation(message)
                messages.append((message, received_ns))
        self._losses["damaged"] += self._deframer.damaged
        self._deframer.damaged = 0
        # Judged from before the read, so that a pause of this process does not pass for the cart's silence.
        if asked_ns - self._heard_ns > _SILENCE_NS:
            raise TimeoutError("it stopped answering")
        self._vouch_or_repeat_stop()
        if asked_ns - self._pinged_ns > _PING_PERIOD_NS:
            self._pinged_ns = asked_ns
            self.send(Ping(host_ns=now_ns()))
        return messages

    def request(self, command: Command, timeout_s: float, check: Callable[[], None]) -> Reply:
        """Send a command, and wait until the reading thread passes its reply to `answer`.

        One that fires first waits for any stop to be confirmed. `check` may raise to withdraw the command: no
        other command can come between that call and the sending.
        """
        while isinstance(command, FIRING) and not (self._closed or self._no_stop_pending.wait(_RESEND_S)):
            check()
        request = Request(command)
        with self._write_lock:  # the box takes requests in rising order only
            self._number(request)  # first, so that a stop from a signal handler is numbered after it
            try:
                check()
            except BaseException:
                del self._waiting[request.command.request]
                raise
            with _as_link_lost():
                self.send(request.command)
        return self.wait(request, timeout_s)

    def stop(self, command: Command) -> Request:
        """Send a Stop or a Goodbye, and see it through whether or not anybody waits. It never raises."""
        request = Request(command)
        with self._write_lock, contextlib.suppress(OSError):  # a link that is down vouches for nobody
            self._number(request)
            if not self._watching:
                self._no_stop_pending.clear()
                self._unconfirmed_stop = request
            self._stop_sent_ns = now_ns()
            self.send(request.command)
        return request

    def wait(self, request: Request, timeout_s: float) -> Reply:
        """Repeat the command until its reply comes."""
        deadline_s = time.monotonic() + timeout_s
        try:
            while time.monotonic() < deadline_s:
                try:
                    return request.reply.result(_RESEND_S)
                except TimeoutError:
                    self._repeat(request)
        finally:
            self._waiting.pop(request.command.request, None)
        name = codec.type_name(type(request.command))
        raise LinkLost(f"the cart did not answer {name} in {timeout_s:g} s: check the cable")

    def answer(self, reply: Reply) -> None:
        """Wake the thread that waits for this reply."""
        request = self._waiting.pop(reply.request, None)
        if request:
            request.reply.set_result(reply)

    def close(self) -> None:
        with self._write_lock:
            self._closed = True
            self._transport.close()

    def send(self, message: Message) -> None:
        with self._write_lock:
            if self._closed:
                raise ConnectionError("closed")
            self._transport.write(Frame(self._session, self._frames_sent, codec.pack(message)).encode())
            self._frames_sent += 1

    def _begin_session(self, frame: Frame, welcome: Welcome) -> None:
        self._session = frame.session
        self._expected_sequence = frame.sequence + 1
        self._watching = welcome.read_only
        self._deframer.damaged = 0  # the remains of an earlier session are no loss

    def _take_in_sequence(self, frame: Frame) -> bool:
        """Count the frames missing before this one. Returns False for a repeat, or another session's."""
        if frame.session != self._session:
            return self._watching and frame.session == 0  # a shared stream answers in session 0
        gap = (frame.sequence - self._expected_sequence) % SEQUENCE_MODULUS
        is_a_repeat = gap > SEQUENCE_MODULUS // 2
        if is_a_repeat:
            return False
        self._losses["missing"] += gap
        self._expected_sequence = frame.sequence + 1
        return True

    def _number(self, request: Request) -> None:
        """Give the command the next request number, and list it as waiting for its reply."""
        self._requests += 1
        request.command = dataclasses.replace(request.command, request=self._requests)
        self._waiting[request.command.request] = request

    def _repeat(self, request: Request) -> None:
        with self._write_lock, _as_link_lost():
            # If the first copy was lost, this one would light the lasers after a stop was asked for.
            if self._closed or not (self._unconfirmed_stop and isinstance(request.command, FIRING)):
                self.send(request.command)

    def _look_for_confirmation(self, message: Message) -> None:
        """Take the pending stop as confirmed, if this message is its reply or a status that names it."""
        with self._write_lock:
            stop = self._unconfirmed_stop
            assert stop is not None
            number = stop.command.request
            if isinstance(message, Reply) and message.request == number:
                if message.error:  # as firmware before 0.3.0 answers one that another command overtook
                    self._waiting.pop(number, None)
                    self._number(stop)
                    return
            elif not (isinstance(message, Status) and message.last_stop >= number):
                return
            self._unconfirmed_stop = None

    def _vouch_or_repeat_stop(self) -> None:
        """Echo the newest token, which keeps the lasers allowed; but while a stop is pending, repeat that."""
        with self._write_lock:
            if self._unconfirmed_stop:
                if now_ns() - self._stop_sent_ns >= _STOP_RESEND_NS:
                    self._stop_sent_ns = now_ns()
                    self.send(self._unconfirmed_stop.command)
                return
            if self._token is not None:
                self.send(Heartbeat(token=self._token, idle_ms=self._idle_ms()))
                self._token = None
            if not self._no_stop_pending.is_set():
                self._no_stop_pending.set()  # after the heartbeat, which the next start needs

    def _read(self) -> None:
        data = self._transport.read()
        received_ns = now_ns()
        self._frames.extend((frame, received_ns) for frame in self._deframer.feed(data))

    def _unpack(self, frame: Frame) -> Message | None:
        try:
            return codec.unpack(frame.payload)
        except codec.BadMessage:
            self._deframer.damaged += 1
            return None


def _require_our_version(frame: Frame) -> None:
    if frame.version != VERSION:
        older = "SDK" if frame.version > VERSION else "firmware"
        raise VersionMismatch(
            f"the cart speaks protocol {frame.version} and this SDK speaks {VERSION}: update the {older}"
        )


@contextlib.contextmanager
def _as_link_lost() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise LinkLost(f"the link to the cart is down ({error}): check the cable") from error
