"""Serves a cart's stream to other programs on this computer. They can watch, and nothing else.

Nothing that a watcher sends is passed on, so none can command the cart or keep its lasers on. The reading
thread only adds to a queue; one thread encodes each message once, and never waits for a watcher.
"""

import os
import secrets
import selectors
import socket
import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Self

from flimcart.clock import now_ns
from flimcart.errors import FlimcartError
from flimcart.recording.layout import LinkDown
from flimcart.stream.events import EventStream
from flimcart.threads import start_thread
from flimcart_protocol import codec
from flimcart_protocol.framing import VERSION, Deframer, Frame
from flimcart_protocol.messages import (
    Beam,
    Blinks,
    Command,
    Goodbye,
    Hello,
    Measurement,
    Message,
    Ping,
    Pong,
    Reply,
    Status,
    StreamWaveforms,
    Welcome,
)

_TICK_S = 0.01
_REST_S = 0.002  # after each round, so that no watcher can keep this thread busy
_READ_BYTES = 512  # from one watcher in a round
_BACKLOG_BYTES = 1 << 20  # for one watcher: about 20 s of a scan
_MAX_WAITING_MESSAGES = 8192


@dataclass(eq=False)
class _Watcher:
    connection: socket.socket
    deframer: Deframer = field(default_factory=Deframer)
    unsent: bytearray = field(default_factory=bytearray)
    welcomed: bool = False

    def queue(self, frames: bytes) -> None:
        """Add these to what it is to be sent. If it is far behind, it misses them and sees the gap."""
        if len(self.unsent) < _BACKLOG_BYTES:
            self.unsent += frames


class Share:
    """`Cart.share` makes one. Watchers give `url` to `flimcart.connect`. Closing the cart closes it too.

    If it fails, its watchers are hung up on and the scan goes on. `error` is then set, and `close` raises it.
    """

    def __init__(self, stream: EventStream, port: int) -> None:
        try:
            self._listener = socket.create_server(("127.0.0.1", port))
        except (OSError, OverflowError) as error:
            reason = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else error
            raise FlimcartError(f"cannot share on port {port} ({reason}): choose another") from error
        self._listener.setblocking(False)
        self.url = f"tcp:127.0.0.1:{self._listener.getsockname()[1]}"
        self._stream = stream
        self._info: Welcome | None = replace(stream.info, status=stream.status)  # None while the link is down
        self._published: deque[tuple[int, Message]] = deque(maxlen=_MAX_WAITING_MESSAGES)
        self._session = 1 + secrets.randbelow(1 << 31)
        self._numbered = 0  # the sequence number of the latest message to be published
        self._sent = 0  # and of the latest to be sent
        self._watchers: list[_Watcher] = []
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._listener, selectors.EVENT_READ)
        self._closing = threading.Event()
        self.error: FlimcartError | None = None
        self._thread = start_thread("sharing", self._serve, self._failed)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def watchers(self) -> int:
        """How many watchers are connected."""
        return sum(watcher.welcomed for watcher in tuple(self._watchers))

    @property
    def active(self) -> bool:
        """False once it has been closed, or has failed."""
        return not self._closing.is_set()

    def close(self) -> None:
        """Hang up on the watchers, and stop listening. Raises `error` if there is one."""
        self._closing.set()
        self._thread.join()
        if self.error:
            raise self.error

    def _failed(self, error: FlimcartError) -> None:
        self.error = error
        self._closing.set()
        while self._watchers:
            self._watchers.pop().connection.close()

    def add_message(self, message: Message) -> None:
        """Queue a message for the watchers, if it is of a kind that they get. Only the SDK calls this."""
        if isinstance(message, Reply) and message.status:
            message = message.status
        if isinstance(message, Measurement | Beam | Blinks | Status):
            self._numbered += 1
        elif not isinstance(message, Welcome | LinkDown):
            return
        self._published.append((self._numbered, message))

    def _serve(self) -> None:
        with self._listener, self._selector:
            while self.active:
                for key, _ in self._selector.select(_TICK_S):
                    if key.fileobj is self._listener:
                        self._accept()
                    else:
                        self._hear(key.data)
                self._broadcast()
                time.sleep(_REST_S)
            self._broadcast()
            self._drop_all()

    def _accept(self) -> None:
        with suppress(OSError):
            watcher = _Watcher(self._listener.accept()[0])
            watcher.connection.setblocking(False)
            watcher.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            self._selector.register(watcher.connection, selectors.EVENT_READ, watcher)
            self._watchers.append(watcher)

    def _hear(self, watcher: _Watcher) -> None:
        try:
            data = watcher.connection.recv(_READ_BYTES)
        except OSError:
            data = b""
        if not data:
            self._drop(watcher)
        for frame in watcher.deframer.feed(data):
            with suppress(codec.BadMessage):
                # A watcher of another version is welcomed in ours, from which it can name both.
                asked = codec.unpack(frame.payload) if frame.version == VERSION else Hello()
                answer = self._answer(asked)
                if isinstance(answer, Welcome):
                    watcher.queue(Frame(self._session, self._sent, codec.pack(answer)).encode())
                    watcher.welcomed = True
                elif answer:
                    # Only the stream is numbered, so that all watchers can be sent the same bytes.
                    watcher.queue(Frame(0, 0, codec.pack(answer)).encode())

    def _answer(self, asked: Message) -> Message | None:
        """What a watcher is told in the cart's place, or None for a message that gets no answer."""
        info = self._info
        if info is None:
            return None
        if isinstance(asked, Hello):
            return replace(info, request=asked.request, read_only=True)
        status_ns = self._stream.clock.host_ns(info.status.device_ns)
        if isinstance(asked, Ping) and status_ns:
            device_ns = info.status.device_ns + now_ns() - status_ns
            return Pong(host_ns=asked.host_ns, received_device_ns=device_ns, sent_device_ns=device_ns)
        if isinstance(asked, Goodbye | StreamWaveforms):
            return Reply(request=asked.request, error=None, detail="", status=None)
        if isinstance(asked, Command):
            detail = "this is a shared stream: only the program that controls the cart can do that"
            return Reply(request=asked.request, error="read_only", detail=detail, status=None)
        return None

    def _broadcast(self) -> None:
        frames = bytearray()
        for _ in range(len(self._published)):
            self._sent, message = self._published.popleft()
            if isinstance(message, Welcome):
                self._info = message
            elif isinstance(message, LinkDown):  # watchers lose the cart too, and find it again as it does
                self._send(frames)
                self._drop_all()
                self._info = None
                frames = bytearray()
            else:
                if self._info and isinstance(message, Status):
                    self._info = replace(self._info, status=message)
                frames += Frame(self._session, self._sent, codec.pack(message)).encode()
        self._send(frames)

    def _send(self, frames: bytearray) -> None:
        for watcher in tuple(self._watchers):
            if watcher.welcomed:
                watcher.queue(bytes(frames))
            try:
                if watcher.unsent:
                    sent_bytes = watcher.connection.send(watcher.unsent)
                    del watcher.unsent[:sent_bytes]
            except BlockingIOError:
                pass
            except OSError:
                self._drop(watcher)

    def _drop(self, watcher: _Watcher) -> None:
        self._watchers.remove(watcher)
        self._selector.unregister(watcher.connection)
        watcher.connection.close()

    def _drop_all(self) -> None:
        while self._watchers:
            self._drop(self._watchers[-1])
