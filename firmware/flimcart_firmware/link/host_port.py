"""One way in from a host. Reads and writes can block for ever, so each has a thread and a bounded queue."""

import logging
import os
import termios
import threading
import time
import tty
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from flimcart_firmware.drivers import Now
from flimcart_protocol import codec
from flimcart_protocol.framing import Deframer, Frame, end_usb_transfer
from flimcart_protocol.messages import Message, Waveforms

_QUEUE_IN = 256
_QUEUE_OUT = 512  # about three seconds of a scan
_QUEUE_FIRST = 64
_MOST_WAVEFORMS = 128  # in the queue, so that raw shots never crowd points out
_BATCH_BYTES = 16384  # the most that a token waits behind, but for the message that passes this
_REOPEN_S = 0.1

log = logging.getLogger(__name__)


class Arrival(NamedTuple):
    frame: Frame
    device_ns: int


class HostPort:
    """The loop calls `take` and `post`, which never block. `dropped` and `damaged` count what was lost.

    Frames are numbered as they leave, so a token can pass the queue. A dropped message uses up a number.
    """

    def __init__(
        self, now: Now, divert: Callable[["HostPort", Frame], bool] = lambda port, frame: False
    ) -> None:
        """`divert` sees each frame first, on the reading thread, and says whether it has taken it."""
        self.dropped = 0
        self._now, self._divert = now, divert
        self._deframer = Deframer()
        self._overflowed = 0
        self._incoming: deque[Arrival] = deque(maxlen=_QUEUE_IN)
        self._outgoing: deque[tuple[bytes, bool]] = deque()  # a payload, and whether it is raw shots
        self._first: deque[bytes] = deque()
        self._sessionless: deque[bytes] = deque(maxlen=_QUEUE_FIRST)
        self._session = self._sequence = self._waveforms = 0
        self._queued = threading.Condition()

    @property
    def damaged(self) -> int:
        return self._deframer.damaged + self._overflowed

    def take(self) -> list[Arrival]:
        return [self._incoming.popleft() for _ in range(len(self._incoming))]

    def begin_session(self, number: int) -> None:
        with self._queued:
            self.dropped += len(self._outgoing) + len(self._first)
            self._outgoing.clear()
            self._first.clear()
            self._session, self._sequence, self._waveforms = number, 0, 0

    def post(self, message: Message) -> None:
        payload, raw = codec.pack(message), type(message) is Waveforms and message.scan > 0
        with self._queued:
            if raw and self._waveforms >= _MOST_WAVEFORMS:
                return self._count_drop()
            if len(self._outgoing) == _QUEUE_OUT:
                self._waveforms -= self._outgoing.popleft()[1]
                self._count_drop()
            self._outgoing.append((payload, raw))
            self._waveforms += raw
            return self._queued.notify()

    def post_first(self, message: Message) -> None:
        """Ahead of all that `post` has queued."""
        payload = codec.pack(message)
        with self._queued:
            if len(self._first) == _QUEUE_FIRST:
                self._first.popleft()
                self._count_drop()
            self._first.append(payload)
            self._queued.notify()

    def send(self, frame: Frame) -> None:
        """A frame that is no part of the session, from any thread."""
        encoded = frame.encode()
        with self._queued:
            self._sessionless.append(encoded)
            self._queued.notify()

    def _count_drop(self) -> None:
        self.dropped += 1
        self._sequence += 1

    def feed(self, data: bytes) -> None:
        now_ns = self._now()
        for frame in self._deframer.feed(data):
            if self._divert(self, frame):
                continue
            self._overflowed += len(self._incoming) == _QUEUE_IN
            self._incoming.append(Arrival(frame, now_ns))

    def next_batch(self, timeout_s: float | None = None) -> list[bytes]:
        """Waiting frames go out in one write: USB is slow with one transfer for each."""
        with self._queued:
            self._queued.wait_for(lambda: self._outgoing or self._first or self._sessionless, timeout_s)
            batch, payloads, size = list(self._sessionless), list(self._first), 0
            self._sessionless.clear()
            self._first.clear()
            while self._outgoing and size < _BATCH_BYTES:
                payload, raw = self._outgoing.popleft()
                payloads.append(payload)
                size, self._waveforms = size + len(payload), self._waveforms - raw
            session, sequence = self._session, self._sequence
            self._sequence += len(payloads)
        return batch + [Frame(session, *each).encode() for each in enumerate(payloads, sequence)]

    def serve_serial(self, path: Path) -> None:
        self._serve(lambda: _open_raw(path), lambda: _open_raw(path), 4096, bytes)

    def serve_bulk(self, from_host: Path, to_host: Path) -> None:
        # One packet a read, so that a host's transfer of whole packets is never left waiting for more.
        self._serve(
            lambda: os.open(from_host, os.O_RDWR), lambda: os.open(to_host, os.O_RDWR), 512, end_usb_transfer
        )

    def _serve(
        self,
        open_in: Callable[[], int],
        open_out: Callable[[], int],
        read_bytes: int,
        finish: Callable[[bytes], bytes],
    ) -> None:
        def read(descriptor: int) -> None:
            # A hung-up serial line reads as empty, and so does a zero-length packet.
            while (data := os.read(descriptor, read_bytes)) or finish is end_usb_transfer:
                self.feed(data)

        def write(descriptor: int) -> None:
            while True:
                batch = self.next_batch()
                data = finish(b"".join(batch))
                try:
                    while data:
                        data = data[os.write(descriptor, data) :]
                except OSError:
                    with self._queued:
                        self.dropped += len(batch)
                    raise

        for work, opener in ((read, open_in), (write, open_out)):
            first = opener()  # here, so that a wrong path stops the start
            threading.Thread(target=_keep_working, args=(work, _reopened(first, opener)), daemon=True).start()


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
        finally:
            os.close(descriptor)
