"""One session with a cart: the handshake, heartbeats, pings, and commands that are carried out once."""

import dataclasses
import secrets
import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from concurrent.futures import Future

from flimcart.client.transports import Transport
from flimcart.clock import now_ns
from flimcart.errors import CartAbsent, CartBusy, LinkLost, Refused, VersionMismatch
from flimcart_protocol import codec
from flimcart_protocol.framing import SEQUENCE_MODULUS, VERSION, Deframer, Frame
from flimcart_protocol.messages import Command, Heartbeat, Hello, Message, Ping, Reply, Token, Welcome

_RESEND_S = 0.25
_PING_PERIOD_NS = 100_000_000
_SILENCE_NS = 1_000_000_000  # the box sends a token 20 times a second
_BUSY_PATIENCE_S = 2.0  # longer than the box keeps a dead host's place


class Link:
    """One thread calls `greet` and then `receive`. Any thread may call `request`.

    `losses` gains "damaged" for each bad frame and "missing" for each gap in the sequence numbers.
    """

    def __init__(self, transport: Transport, idle_ms: Callable[[], int], losses: Counter[str]) -> None:
        self._transport = transport
        self._idle_ms = idle_ms
        self._losses = losses
        self._deframer = Deframer()
        self._frames: deque[tuple[Frame, int]] = deque()
        self._write_lock = threading.RLock()
        self._session = self._sent = self._expected = self._requests = 0
        self._heard_ns = self._pinged_ns = 0
        self._waiting: dict[int, Future[Reply]] = {}
        self._closed = self._watching = False

    def greet(self, url: str, timeout_s: float, case: str | None) -> Welcome:
        # The request is random, so that no earlier Welcome can match.
        hello = Hello(request=secrets.randbits(62), case=case, utc_s=time.time())
        started = time.monotonic()
        resend_at, deadline, busy = started, started + timeout_s, None
        while (now := time.monotonic()) < deadline:
            if now >= resend_at:
                self.send(hello)
                resend_at = now + _RESEND_S
            self._read()
            while self._frames:
                frame, self._heard_ns = self._frames.popleft()
                if frame.version != VERSION:
                    raise VersionMismatch(
                        f"the cart speaks protocol {frame.version} and this SDK speaks {VERSION}: "
                        f"update the {'SDK' if frame.version > VERSION else 'firmware'}"
                    )
                answer = self._unpack(frame)
                if isinstance(answer, Welcome) and answer.request == hello.request:
                    self._session, self._expected = frame.session, frame.sequence + 1
                    self._watching = answer.read_only
                    self._deframer.damaged = 0  # the remains of an earlier session are no loss
                    return answer
                if isinstance(answer, Reply) and answer.request == hello.request and answer.error:
                    if answer.error != "busy":
                        raise Refused(answer.error, f"{url}: {answer.detail}")
                    if busy is None:
                        busy, deadline = answer, now + _BUSY_PATIENCE_S
        if busy:
            raise CartBusy(f"{url}: {busy.detail}")
        raise CartAbsent(f"nothing answered at {url} in {timeout_s:g} s: check that flimcartd is running")

    def receive(self) -> list[tuple[Message, int]]:
        """The next messages with their `host_ns` of arrival. Raises OSError when the cart has gone."""
        asked_ns = now_ns()
        if not self._frames:
            self._read()
        messages, token = [], None
        while self._frames:
            frame, received_ns = self._frames.popleft()
            if frame.session == self._session:
                gap = (frame.sequence - self._expected) % SEQUENCE_MODULUS
                if gap > SEQUENCE_MODULUS // 2:  # a repeat
                    continue
                self._losses["missing"] += gap
                self._expected = frame.sequence + 1
            elif frame.session or not self._watching:  # a shared stream answers in session 0
                continue
            self._heard_ns = received_ns
            if isinstance(message := self._unpack(frame), Token):
                token = message.token
            elif not isinstance(message, Welcome | None):  # a repeated Hello is welcomed again
                messages.append((message, received_ns))
        self._losses["damaged"] += self._deframer.damaged
        self._deframer.damaged = 0
        # Judged from before the read, so that a pause of this process does not pass for the cart's silence.
        if asked_ns - self._heard_ns > _SILENCE_NS:
            raise TimeoutError("it stopped answering")
        if token is not None:
            self.send(Heartbeat(token=token, idle_ms=self._idle_ms()))
        if asked_ns - self._pinged_ns > _PING_PERIOD_NS:
            self._pinged_ns = asked_ns
            self.send(Ping(host_ns=now_ns()))
        return messages

    def request(self, command: Command, timeout_s: float, check: Callable[[], None]) -> Reply:
        """Blocks until the reading thread passes the reply to `answer`.

        `check` may raise to withdraw the command. No other command can come between it and the sending.
        """
        reply: Future[Reply] = Future()
        deadline = time.monotonic() + timeout_s
        try:
            with self._write_lock:  # the box takes requests in rising order only
                check()
                self._requests += 1
                command = dataclasses.replace(command, request=self._requests)
                self._waiting[command.request] = reply
                self.send(command)
            while time.monotonic() < deadline:
                try:
                    return reply.result(_RESEND_S)
                except TimeoutError:
                    self.send(command)
        except OSError as error:
            raise LinkLost(f"the link to the cart is down ({error}): check the cable") from error
        finally:
            self._waiting.pop(command.request, None)
        name = codec.type_name(type(command))
        raise LinkLost(f"the cart did not answer {name} in {timeout_s:g} s: check the cable")

    def answer(self, reply: Reply) -> None:
        if waiting := self._waiting.pop(reply.request, None):
            waiting.set_result(reply)

    def close(self) -> None:
        with self._write_lock:
            self._closed = True
            self._transport.close()

    def send(self, message: Message) -> None:
        with self._write_lock:
            if self._closed:
                raise ConnectionError("closed")
            self._transport.write(Frame(self._session, self._sent, codec.pack(message)).encode())
            self._sent += 1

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
