"""The cable between the box and the host, which can be pulled or made noisy."""

import hashlib
import math
import os
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np

from flimcart_kernel import InputError
from flimcart_protocol import codec
from flimcart_protocol.framing import Deframer, Frame
from flimcart_protocol.messages import Hello, Message, Reply
from flimcart_tools.bench.emulator.devices.controllers import Pty

DIGEST_BYTES = 8

_MAX_SOCKETS = 8
_READ_BYTES = 1 << 16
_TAKEOVER_S = 1.0  # of a host's silence, after which the line goes to whichever speaks


def digest(payload: bytes) -> bytes:
    return hashlib.blake2b(payload, digest_size=DIGEST_BYTES).digest()


class _Socket:
    """A host on loopback, with a Pty's methods. `read` raises ConnectionError once it has left."""

    def __init__(self, connection: socket.socket) -> None:
        connection.setblocking(False)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self._connection = connection
        self.fileno = connection.fileno
        self.close = connection.close

    def read(self) -> bytes:
        data = self._connection.recv(_READ_BYTES)
        if not data:
            raise ConnectionResetError
        return data

    def write(self, data: bytes) -> int:
        with suppress(OSError):
            return self._connection.send(data)
        return 0


End = Pty | _Socket


class Cable:
    """Its host's end is a serial port and a loopback socket, of which one host at a time has the line.

    Each direction holds one read's worth, so a host that does not read holds up the box's writes.
    `overhear` gets the host's commands: that is how the emulated operator knows where to hold the probe.
    """

    def __init__(
        self,
        host_path: Path,
        port: int,
        seed: int,
        overhear: Callable[[Message], None],
        sent_log: BinaryIO | None,
    ) -> None:
        try:
            self._listener = socket.create_server(("127.0.0.1", port))
        except OSError as error:
            raise InputError(f"port {port}: {os.strerror(error.errno or 0)}: choose another") from error
        self.port: int = self._listener.getsockname()[1]
        self.box = Pty()
        self.bit_flips_per_byte = 0.0
        self._host_path = host_path
        self._overhear = overhear
        self._sent_log = sent_log
        self._ends: list[End] = []  # the serial port, then the sockets
        self._host: End | None = None
        self._heard_s = -math.inf
        self._unsent: dict[End, bytes] = {}  # by the end that it goes to
        self._from_host = Deframer()
        self._from_box = Deframer()
        self._rng = np.random.default_rng(seed)
        self.plug(True)

    def plug(self, plugged: bool) -> None:
        if plugged == bool(self._ends):
            return
        for end in self._ends:
            end.close()
        self._ends = []
        self._host = None
        self._unsent = {}
        self._heard_s = -math.inf
        if plugged:
            port = Pty()
            self._host = port
            self._ends.append(port)
            self._host_path.symlink_to(port.path)
        else:
            self._host_path.unlink()

    def readers(self) -> list[End | socket.socket]:
        """What to wait on. A side is not read while what it last sent is still on its way."""
        readers: list[End | socket.socket] = [self._listener]
        if self._host not in self._unsent:
            readers.append(self.box)
        if self.box not in self._unsent:
            readers += self._ends
        return readers

    def writers(self) -> list[End]:
        return list(self._unsent)

    def carry(self, ready: list[object]) -> None:
        """Read those ends that are `ready`, and write all that can be written."""
        if self._listener in ready:
            self._accept()
        for end in [end for end in self._ends if end in ready]:
            try:
                self._hear(end, end.read())
            except OSError:
                self._ends.remove(end)
                end.close()
                if end is self._host:
                    self._hand_over(self._ends[0])
        data = self.box.read() if self.box in ready else b""
        if data:
            if self._sent_log:
                self._sent_log.writelines(digest(frame.payload) for frame in self._from_box.feed(data))
            if self._host:
                self._queue(self._host, data)
        for sink in list(self._unsent):
            data = self._unsent.pop(sink)
            written = sink.write(data)
            if written < len(data):
                self._unsent[sink] = data[written:]

    def _accept(self) -> None:
        connection, _ = self._listener.accept()
        is_plugged = bool(self._ends)
        if is_plugged and len(self._ends) <= _MAX_SOCKETS:
            self._ends.append(_Socket(connection))
        else:
            connection.close()

    def _hear(self, end: End, data: bytes) -> None:
        """Pass the bytes of the host that has the line to the box. Any other is told that it is busy."""
        if end is not self._host and time.monotonic() - self._heard_s > _TAKEOVER_S:
            self._hand_over(end)
        if end is self._host:
            self._heard_s = time.monotonic()
            self._queue(self.box, data)
        deframer = self._from_host if end is self._host else Deframer()
        for frame in deframer.feed(data):
            with suppress(codec.BadMessage):
                message = codec.unpack(frame.payload)
                if end is self._host:
                    self._overhear(message)
                elif isinstance(message, Hello):
                    detail = "another host controls this cart: close it"
                    busy = Reply(request=message.request, error="busy", detail=detail, status=None)
                    end.write(Frame(0, 0, codec.pack(busy)).encode())

    def _hand_over(self, end: End) -> None:
        self._unsent = {sink: data for sink, data in self._unsent.items() if sink is self.box}
        self._host = end
        self._heard_s = -math.inf

    def _queue(self, sink: End, data: bytes) -> None:
        if self.bit_flips_per_byte:
            hit = self._rng.random(len(data)) < self.bit_flips_per_byte
            flips = np.where(hit, 1 << self._rng.integers(8, size=len(data)), 0)
            data = (np.frombuffer(data, np.uint8) ^ flips.astype(np.uint8)).tobytes()
        self._unsent[sink] = self._unsent.get(sink, b"") + data
