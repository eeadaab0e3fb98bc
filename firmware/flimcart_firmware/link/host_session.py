"""Which host controls the cart, and whether it is alive. Frames of any other session have no effect."""

import logging
import random
import secrets
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from flimcart_firmware.drivers import Now
from flimcart_firmware.link.host_port import Arrival, HostPort
from flimcart_protocol import codec
from flimcart_protocol.codes import Step
from flimcart_protocol.framing import VERSION, Frame
from flimcart_protocol.messages import (
    CHUNK_BYTES,
    MAX_PADDING_BYTES,
    STOPPING,
    Command,
    Fetch,
    Goodbye,
    Heartbeat,
    Hello,
    Message,
    Piece,
    Ping,
    Pong,
    Reply,
    Status,
    Stop,
    Token,
    Welcome,
)
from flimcart_protocol.service import SERVICE_SESSION

NEVER_NS = -(1 << 62)

_TOKEN_PERIOD_NS = 50_000_000
_TAKEOVER_NS = 1_000_000_000  # of silence, after which another host may have the cart
_EXPIRY_NS = 10_000_000_000  # of silence, after which nothing more is sent
_REMEMBERED = 64  # tokens, and answers to repeat
_SHA256_DIGITS = 64
_MS = 1_000_000

_TOKENS = random.Random()  # they need only differ from any that a buffer may hold

log = logging.getLogger(__name__)


class Refusal(Exception):
    """Why a command is not carried out: a code, the facts, and any command that puts it right.

    `detail` names no call or key, since each host has its own.
    """

    def __init__(self, code: str, detail: str, remedy: Step | None = None) -> None:
        super().__init__(detail)
        self.code = code
        self.remedy = remedy


Answer = Callable[[Refusal | None], None]


@dataclass
class _Session:
    port: HostPort
    hello: int  # the number of the request that began it
    alive_ns: int  # when the newest token that it has echoed was issued
    application_ns: int  # when its application last asked for points
    number: int = field(default_factory=lambda: 1 + secrets.randbelow(SERVICE_SESSION - 1))
    token_ns: int = NEVER_NS  # when the latest was issued
    tokens: dict[int, int] = field(default_factory=dict)  # when each that awaits its echo was issued
    newest_request: int = 0
    last_stop: int = 0
    answers: dict[int, Refusal | None] = field(default_factory=dict)
    running: set[int] = field(default_factory=set)  # requests that have no answer yet


class HostSession:
    """`status`, `welcome` and `file` give the box's status, its answer to a hello, and a file by SHA-256."""

    def __init__(
        self,
        ports: Sequence[HostPort],
        now: Now,
        status: Callable[[], Status],
        welcome: Callable[[int], Welcome],
        file: Callable[[str], bytes],
        on_connect: Callable[[Hello], None] = lambda hello: None,
    ) -> None:
        self.bad_messages = 0
        self.waveforms_every = 0
        self._ports = ports
        self._now = now
        self._status = status
        self._welcome = welcome
        self._file = file
        self._on_connect = on_connect
        self._session: _Session | None = None
        self._port: HostPort | None = None  # the latest session's, which may still hold its last answer

    @property
    def alive_ns(self) -> int:
        return self._session.alive_ns if self._session else NEVER_NS

    @property
    def application_ns(self) -> int:
        return self._session.application_ns if self._session else NEVER_NS

    @property
    def last_stop(self) -> int:
        return self._session.last_stop if self._session else 0

    def send(self, message: Message) -> None:
        session = self._session
        if session:
            session.port.post(message)

    def send_map(self, fields: dict[str, Any]) -> None:
        """Send a message that is already as `codec.to_map` gives it."""
        session = self._session
        if session:
            session.port.post_map(fields)

    def flush(self) -> None:
        if self._port:
            self._port.flush()

    def commands(self) -> Iterator[tuple[Command, Answer]]:
        """Deal with all that has arrived, and give each new command with the function that answers it."""
        for port in self._ports:
            for arrival in port.take():
                command = self._receive(port, arrival)
                if command and self._session:
                    yield command, self._answerer(self._session, command)
        session = self._session
        now_ns = self._now()
        if session and now_ns - session.token_ns >= _TOKEN_PERIOD_NS:
            self._issue_token(session, now_ns)

    def _issue_token(self, session: _Session, now_ns: int) -> None:
        if now_ns - session.alive_ns > _EXPIRY_NS:
            self._session = None
            return
        token = _TOKENS.getrandbits(32)
        session.token_ns = now_ns
        session.tokens[token] = now_ns
        _forget_oldest(session.tokens)
        session.port.post_first(Token(token=token))

    def _receive(self, port: HostPort, arrival: Arrival) -> Command | None:
        """Deal with one frame. Returns its command, if that is new and is the controlling host's."""
        frame = arrival.frame
        session = self._session
        if frame.version != VERSION:
            detail = f"the host speaks protocol {frame.version} and the cart speaks {VERSION}"
            turn_away(port, 0, Refusal("version", detail))
            return None
        if session and (session.port is not port or session.number != frame.session):
            session = None
        try:
            message = codec.unpack(frame.payload)
        except codec.BadMessage as error:
            self.bad_messages += 1
            if error.kind not in STOPPING:
                if session and error.request is not None:
                    self._reply(error.request, Refusal("bad_command", str(error)))
                return None
            message = Stop()  # whatever is wrong with its number, its meaning is plain
        if isinstance(message, Hello):
            self._greet(port, message)
        elif session is None:
            pass
        elif isinstance(message, Heartbeat):
            _take_heartbeat(session, message)
        elif isinstance(message, Ping):
            port.post_first(self._pong(message, arrival.device_ns))
        elif isinstance(message, STOPPING):
            return message if self._is_new_stop(session, message.request) else None
        elif isinstance(message, Command):
            return message if self._is_new(session, message.request) else None
        elif isinstance(message, Fetch):
            self.send(self._piece(message))
        return None

    def _pong(self, ping: Ping, received_ns: int) -> Pong:
        return Pong(
            host_ns=ping.host_ns,
            received_device_ns=received_ns,
            sent_device_ns=self._now(),
            padding=ping.padding[:MAX_PADDING_BYTES] if ping.padding else ping.padding,
        )

    def _piece(self, fetch: Fetch) -> Piece:
        sha256 = fetch.sha256[:_SHA256_DIGITS]
        offset = max(fetch.offset, 0)
        length = min(max(fetch.length, 0), CHUNK_BYTES)
        content = self._file(sha256)
        data = content[offset : offset + length]
        return Piece(sha256=sha256, total_bytes=len(content), offset=offset, data=data)

    def _greet(self, port: HostPort, hello: Hello) -> None:
        session = self._session
        now_ns = self._now()
        is_repeated = session is not None and session.port is port and session.hello == hello.request
        if not is_repeated:
            if now_ns - self.alive_ns < _TAKEOVER_NS:
                turn_away(port, hello.request, Refusal("busy", "another host controls this cart: close it"))
                return
            self._session = _Session(port, hello.request, now_ns, now_ns)
            self.waveforms_every = 0
            for each in self._ports:
                each.begin_session(self._session.number)
            self._port = port
            self._on_connect(hello)
            log.info("a host connected")
        port.post_first(self._welcome(hello.request))

    def _is_new_stop(self, session: _Session, request: int) -> bool:
        """A stop is obeyed however late it comes, unless it, or a later stop, has been obeyed already."""
        if 0 < request <= session.last_stop:
            if not session.running & {request, session.last_stop}:
                self._reply(request, None)
            return False
        session.last_stop = max(session.last_stop, request)
        session.newest_request = max(session.newest_request, request)
        session.running.add(request)
        return True

    def _is_new(self, session: _Session, request: int) -> bool:
        if request > session.newest_request:
            session.newest_request = request
            session.running.add(request)
            return True
        if request not in session.running:
            # A start that was held up must not run after the stop that followed it.
            late = Refusal("superseded", "a later command arrived first: send this one again")
            self._reply(request, session.answers.get(request, late))
        return False

    def _answerer(self, session: _Session, command: Command) -> Answer:
        request = command.request

        def answer(refusal: Refusal | None) -> None:
            if session is self._session and request in session.running:
                session.running.remove(request)
                # A copy, since a traceback would keep its procedure's shots and tables alive.
                copy = Refusal(refusal.code, str(refusal), refusal.remedy) if refusal else None
                session.answers[request] = copy
                _forget_oldest(session.answers)
                self._reply(request, refusal)
                if isinstance(command, Goodbye):
                    self._session = None

        return answer

    def _reply(self, request: int, refusal: Refusal | None) -> None:
        self.send(_reply_to(request, refusal, self._status()))


def _take_heartbeat(session: _Session, heartbeat: Heartbeat) -> None:
    """Life is dated by the token, not by its echo, so a heartbeat that sat in a buffer proves nothing."""
    issued_ns = session.tokens.pop(heartbeat.token, NEVER_NS)
    if issued_ns >= session.alive_ns:
        session.alive_ns = issued_ns
        session.application_ns = issued_ns - max(0, heartbeat.idle_ms) * _MS


def _forget_oldest(remembered: dict[int, Any]) -> None:
    if len(remembered) > _REMEMBERED:
        del remembered[next(iter(remembered))]


def turn_away(port: HostPort, request: int, refusal: Refusal) -> None:
    """Refuse a host that has no session."""
    port.send(Frame(0, 0, codec.pack(_reply_to(request, refusal, None))))


def _reply_to(request: int, refusal: Refusal | None, status: Status | None) -> Reply:
    if refusal is None:
        return Reply(request=request, error=None, detail="", status=status)
    return Reply(
        request=request, error=refusal.code, detail=str(refusal), status=status, remedy=refusal.remedy
    )
