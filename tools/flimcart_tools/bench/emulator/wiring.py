"""What passes between the emulator and its drivers inside the firmware, over Unix sockets in one folder.

Times here are the machine's monotonic clock unless they are named `device_ns`.
"""

import mmap
import os
import socket
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

GATE_LINES = struct.Struct("<q????")  # time, toggled, uv, aiming, lamp
SWITCHES = struct.Struct("<??")  # interlock closed, footswitch down
SHOTS_HEADER = struct.Struct("<II")  # shots, overruns; then int64 device_ns, int16 counts, any float64 volts
FRAME_HEADER = struct.Struct("<qIII")  # time of arrival, width, height, frames dropped; then BGR bytes
_RING_FRAMES = 5
_MOST_HEADERS = 1024  # that one read takes


@dataclass(frozen=True)
class BoxClock:
    """The box's clock starts elsewhere than the host's and drifts, so that mixing the two up shows."""

    origin_ns: int
    drift_ppm: float

    def device_ns(self, monotonic_ns: int) -> int:
        return round((monotonic_ns - self.origin_ns) * (1 + self.drift_ppm * 1e-6))

    def monotonic_ns(self, device_ns: int) -> int:
        return self.origin_ns + round(device_ns / (1 + self.drift_ppm * 1e-6))


def pack_gains(time_ns: int, control_v: Sequence[float]) -> bytes:
    """A packet on the gain's wire: a time, and each detector's new control voltage."""
    return struct.pack(f"<q{len(control_v)}d", time_ns, *control_v)


def unpack_gains(packet: bytes) -> tuple[int, tuple[float, ...]]:
    channels = len(packet) // struct.calcsize("d") - 1
    time_ns, *control_v = struct.unpack(f"<q{channels}d", packet)
    return time_ns, tuple(control_v)


def listen(path: Path, kind: socket.SocketKind = socket.SOCK_SEQPACKET) -> socket.socket:
    listener = socket.socket(socket.AF_UNIX, kind)
    listener.bind(str(path))
    listener.listen()
    return listener


def plug(path: Path | str, kind: socket.SocketKind = socket.SOCK_SEQPACKET) -> socket.socket:
    wire = socket.socket(socket.AF_UNIX, kind)
    try:
        wire.connect(str(path))
    except OSError:
        wire.close()
        raise
    return wire


def receive_frame(wire: socket.socket) -> tuple[int, NDArray[np.uint8], int]:
    """The next video frame: its time of arrival, its pixels, and how many were dropped before it."""
    header = bytearray(FRAME_HEADER.size)
    _fill(wire, memoryview(header))
    arrival_ns, width, height, dropped = FRAME_HEADER.unpack(header)
    frame = np.empty((height, width, 3), np.uint8)
    _fill(wire, frame.data.cast("B"))
    return arrival_ns, frame, dropped


class FrameRing:
    """Passes frames through shared memory, as a capture card's DMA does. Each end of a wire has one.

    Only headers cross the wire, and the first brings the memory. A frame is overwritten five frames later.
    """

    def __init__(self, wire: socket.socket) -> None:
        self._wire = wire
        self._count = 0
        self._slots: list[NDArray[np.uint8]] = []

    def send(self, arrival_ns: int, frame: NDArray[np.uint8], dropped: int) -> None:
        height, width = frame.shape[:2]
        header = FRAME_HEADER.pack(arrival_ns, width, height, dropped)
        if not self._slots:
            memory = os.memfd_create("frames")
            os.ftruncate(memory, _RING_FRAMES * frame.nbytes)
            self._map(memory, width, height, mmap.ACCESS_WRITE)
            self._slots[0][:] = frame
            socket.send_fds(self._wire, [header], [memory])
            os.close(memory)
        else:
            self._slots[self._count % _RING_FRAMES][:] = frame
            self._wire.sendall(header)
        self._count += 1

    def receive(self) -> tuple[int, NDArray[np.uint8], int]:
        """As `receive_frame`, but the newest: any that were waiting before it count as dropped."""
        data = self._wire.recv(_MOST_HEADERS * FRAME_HEADER.size) if self._slots else self._receive_first()
        if not (data and self._slots):
            raise ConnectionError("the emulator's video has ended")
        headers = list(FRAME_HEADER.iter_unpack(data))
        self._count += len(headers)
        dropped = len(headers) - 1 + sum(missed for _, _, _, missed in headers)
        arrival_ns, _, _, _ = headers[-1]
        return arrival_ns, self._slots[(self._count - 1) % _RING_FRAMES], dropped

    def _receive_first(self) -> bytes:
        """The first header, which brings the shared memory."""
        data, memories, _, _ = socket.recv_fds(self._wire, FRAME_HEADER.size, 1)
        for memory in memories:
            _, width, height, _ = FRAME_HEADER.unpack(data)
            self._map(memory, width, height, mmap.ACCESS_READ)
            os.close(memory)
        return data

    def _map(self, memory: int, width: int, height: int, access: int) -> None:
        pixels = np.frombuffer(mmap.mmap(memory, 0, access=access), np.uint8)
        self._slots = list(pixels.reshape(-1, height, width, 3))


def _fill(wire: socket.socket, buffer: memoryview) -> None:
    while buffer:
        count = wire.recv_into(buffer, 0, socket.MSG_WAITALL)
        if not count:
            raise ConnectionError("the emulator's video has ended")
        buffer = buffer[count:]
