"""What passes between the emulator and its drivers inside the firmware, over Unix sockets in one folder.

Times here are the machine's monotonic clock unless they are named `device_ns`.
"""

import socket
import struct
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

GATE_LINES = struct.Struct("<q????")  # time, toggled, uv, aiming, lamp
SWITCHES = struct.Struct("<??")  # interlock closed, footswitch down
SHOTS_HEADER = struct.Struct("<II")  # shots, overruns; then int64 device_ns, int16 counts, any float64 volts
FRAME_HEADER = struct.Struct("<qIII")  # time of arrival, width, height, frames dropped; then BGR bytes
MAX_PACKET_BYTES = 1 << 18


@dataclass(frozen=True)
class BoxClock:
    """The box's clock starts elsewhere than the host's and drifts, so that mixing the two up shows."""

    origin_ns: int
    drift_ppm: float

    def device_ns(self, monotonic_ns: int) -> int:
        return round((monotonic_ns - self.origin_ns) * (1 + self.drift_ppm * 1e-6))

    def monotonic_ns(self, device_ns: int) -> int:
        return self.origin_ns + round(device_ns / (1 + self.drift_ppm * 1e-6))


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
    """The next video frame, with its time of arrival before it and the frames dropped after it."""
    header = bytearray(FRAME_HEADER.size)
    _fill(wire, memoryview(header))
    arrival_ns, width, height, dropped = FRAME_HEADER.unpack(header)
    frame = np.empty((height, width, 3), np.uint8)
    _fill(wire, frame.data.cast("B"))
    return arrival_ns, frame, dropped


def _fill(wire: socket.socket, buffer: memoryview) -> None:
    while buffer:
        if not (count := wire.recv_into(buffer, 0, socket.MSG_WAITALL)):
            raise ConnectionError("the emulator's video has ended")
        buffer = buffer[count:]
