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
from flimcart_protocol.framing import Deframer, Frame, end_usb_transfer

_QUEUE_IN = 256
_QUEUE_OUT = 512  # about three seconds of a scan
_BATCH_BYTES = 32768
_REOPEN_S = 0.1

log = logging.getLogger(__name__)


class Arrival(NamedTuple):
    frame: Frame
    device_ns: int


class HostPort:
    """The loop calls `take` and `send`, which never block. `dropped` and `damaged` count what was lost."""

    def __init__(self, now: Now) -> None:
        self.dropped = 0
        self._now = now
        self._deframer = Deframer()
        self._overflowed = 0
        self._incoming: deque[Arrival] = deque(maxlen=_QUEUE_IN)
        self._outgoing: deque[bytes] = deque(maxlen=_QUEUE_OUT)
        self._queued = threading.Condition()

    @property
    def damaged(self) -> int:
        return self._deframer.damaged + self._overflowed

    def take(self) -> list[Arrival]:
        return [self._incoming.popleft() for _ in range(len(self._incoming))]

    def send(self, frame: Frame) -> None:
        encoded = frame.encode()
        with self._queued:
            self.dropped += len(self._outgoing) == _QUEUE_OUT
            self._outgoing.append(encoded)
            self._queued.notify()

    def drop_unsent(self) -> None:
        with self._queued:
            self.dropped += len(self._outgoing)
            self._outgoing.clear()

    def feed(self, data: bytes) -> None:
        now_ns = self._now()
        for frame in self._deframer.feed(data):
            self._overflowed += len(self._incoming) == _QUEUE_IN
            self._incoming.append(Arrival(frame, now_ns))

    def next_batch(self, timeout_s: float | None = None) -> list[bytes]:
        """Waiting frames go out in one write: USB is slow with one transfer for each."""
        batch, size = [], 0
        with self._queued:
            self._queued.wait_for(lambda: self._outgoing, timeout_s)
            while self._outgoing and size < _BATCH_BYTES:
                batch.append(self._outgoing.popleft())
                size += len(batch[-1])
        return batch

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
