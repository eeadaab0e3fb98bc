"""One way in from a host. Reads and writes can block for ever, so each has a thread and a bounded queue."""

import logging
import os
import select
import termios
import threading
import time
import tty
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from flimcart_firmware.drivers import Now
from flimcart_firmware.link.outbox import Outbox
from flimcart_protocol import codec
from flimcart_protocol.framing import Deframer, Frame, end_usb_transfer
from flimcart_protocol.messages import Message, Waveforms

_QUEUE_IN = 256
_SERIAL_READ_BYTES = 4096
_BULK_PACKET_BYTES = 512
_REOPEN_S = 0.1

log = logging.getLogger(__name__)


class Arrival(NamedTuple):
    frame: Frame
    device_ns: int


class HostPort:
    """The loop calls `take`, `post` and `flush`, which never block. `dropped` and `damaged` count losses."""

    def __init__(
        self, now: Now, divert: Callable[["HostPort", Frame], bool] = lambda port, frame: False
    ) -> None:
        """`divert` sees each frame first, on the reading thread, and says whether it has taken it."""
        self._now = now
        self._divert = divert
        self._deframer = Deframer()
        self._overflowed = 0
        self._incoming: deque[Arrival] = deque(maxlen=_QUEUE_IN)
        self._outbox = Outbox()
        # The outbox's own methods, since these two are called for every point.
        self.post_map = self._outbox.post
        self.flush = self._outbox.flush

    @property
    def dropped(self) -> int:
        return self._outbox.dropped

    @property
    def damaged(self) -> int:
        return self._deframer.damaged + self._overflowed

    def feed(self, data: bytes) -> None:
        """Take bytes that have come from the host."""
        now_ns = self._now()
        for frame in self._deframer.feed(data):
            if self._divert(self, frame):
                continue
            if len(self._incoming) == _QUEUE_IN:
                self._overflowed += 1
            self._incoming.append(Arrival(frame, now_ns))

    def take(self) -> Sequence[Arrival]:
        """The frames that have come since the last call."""
        if not self._incoming:
            return ()
        return [self._incoming.popleft() for _ in range(len(self._incoming))]

    def begin_session(self, number: int) -> None:
        self._outbox.begin_session(number)

    def post(self, message: Message) -> None:
        """Queue a message, which leaves with the next `flush`."""
        is_raw = type(message) is Waveforms and message.scan > 0
        self._outbox.post(codec.to_map(message), is_raw)

    def post_first(self, message: Message) -> None:
        """Queue a message ahead of all that `post` has queued."""
        self._outbox.post_first(codec.to_map(message))

    def send(self, frame: Frame) -> None:
        """Send a frame that is no part of the session, from any thread."""
        self._outbox.send_sessionless(frame)

    def next_batch(self) -> list[bytes]:
        """Encoded frames, for whoever writes them."""
        return self._outbox.next_batch()

    def serve_serial(self, path: Path) -> None:
        """Start the two threads of a serial port."""

        def read(descriptor: int) -> None:
            while data := os.read(descriptor, _SERIAL_READ_BYTES):  # a line that has hung up reads as empty
                self.feed(data)

        def write(descriptor: int) -> None:
            os.set_blocking(descriptor, False)
            self._outbox.use_serial_line(descriptor)
            try:
                self._write(descriptor, bytes)
            finally:
                self._outbox.use_serial_line(None)

        _start(read, lambda: _open_raw(path))
        _start(write, lambda: _open_raw(path))

    def serve_bulk(self, from_host: Path, to_host: Path) -> None:
        """Start the two threads of a pair of USB bulk endpoints."""

        def read(descriptor: int) -> None:
            while True:  # a packet a read, so that a transfer of whole packets never waits for more
                self.feed(os.read(descriptor, _BULK_PACKET_BYTES))

        def write(descriptor: int) -> None:
            self._write(descriptor, end_usb_transfer)

        _start(read, lambda: os.open(from_host, os.O_RDWR))
        _start(write, lambda: os.open(to_host, os.O_RDWR))

    def _write(self, descriptor: int, finish: Callable[[bytes], bytes]) -> None:
        """Write until the port fails. `finish` makes one transfer of some bytes."""
        while True:
            first = self._outbox.wait()
            batch = [first] if first else self.next_batch()
            try:
                while batch:
                    _write_all(descriptor, finish(b"".join(batch)))
                    batch = self.next_batch()
            except Exception:
                self._outbox.give_up(len(batch))
                raise


def _write_all(descriptor: int, data: bytes) -> None:
    while data:
        try:
            data = data[os.write(descriptor, data) :]
        except BlockingIOError:
            select.select([], [descriptor], [])


def _start(work: Callable[[int], None], opener: Callable[[], int]) -> None:
    first = opener()  # here, so that a wrong path stops the start
    descriptors = _reopened(first, opener)
    threading.Thread(target=_keep_working, args=(work, descriptors), name="host port", daemon=True).start()


def _open_raw(path: Path) -> int:
    descriptor = os.open(path, os.O_RDWR | os.O_NOCTTY)
    try:
        tty.setraw(descriptor, termios.TCSANOW)  # a gadget's port starts cooked, with echo
    except termios.error as error:
        os.close(descriptor)
        raise OSError(error.args[0], "not a serial port", str(path)) from error
    return descriptor


def _reopened(first: int, opener: Callable[[], int]) -> Iterator[int]:
    """A descriptor is of no use after an unplug, so each round gets a new one."""
    yield first
    while True:
        time.sleep(_REOPEN_S)
        try:
            yield opener()
        except OSError as error:
            log.debug("cannot reopen the host's port yet: %s", error)


def _keep_working(work: Callable[[int], None], descriptors: Iterator[int]) -> None:
    for descriptor in descriptors:
        try:
            work(descriptor)
        except OSError as error:
            log.debug("the host's port went down: %s", error)
        except Exception as error:  # it counts as a death, but only this thread can tell a host so
            crash = (type(error), error, error.__traceback__, threading.current_thread())
            threading.excepthook(threading.ExceptHookArgs(crash))
        finally:
            os.close(descriptor)
