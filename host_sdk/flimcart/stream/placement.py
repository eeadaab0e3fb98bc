"""Joins each measurement to the place where the aiming beam was at that moment."""

import math
from collections import deque

from flimcart_protocol.messages import Beam, Measurement

Position = tuple[float, float]

MAX_GAP_NS = 125_000_000  # a point is placed only between two sightings this close in time
MAX_SPEED_PER_S = (
    3.0  # in frames' widths or heights; a beam that seems faster has jumped, or was not the beam
)
MAX_WAIT_NS = 500_000_000  # for a frame that comes after the point


class Point(Measurement):
    """A measurement with what the host knows of it."""

    position: Position | None  # x and y from 0 to 1 between the video frame's edges; None if unplaced
    host_ns: int | None  # when it was measured
    received_host_ns: int  # when it reached the SDK, before the wait for its video frame


class Placement:
    """Holds measurements, in order, until the video has caught up with them."""

    def __init__(self) -> None:
        self._waiting: deque[tuple[Measurement, int]] = deque()
        self._beams: deque[Beam] = deque(maxlen=64)

    @property
    def waiting(self) -> int:
        return len(self._waiting)

    def add_measurement(self, measurement: Measurement, received_host_ns: int) -> None:
        self._waiting.append((measurement, received_host_ns))

    def add_beam(self, beam: Beam) -> None:
        if beam.video_delay_ns is not None:
            self._beams.append(beam)

    def take(self, host_ns: int, *, flush: bool) -> list[tuple[Measurement, int, Position | None]]:
        """Those that need wait no longer, or all of them with `flush`, with arrival time and position."""
        ready = []
        while self._waiting:
            measurement, received_ns = self._waiting[0]
            # A frame that missed the beam ends the wait only when the next would be too late anyway.
            latest = self._beams[-1] if self._beams else None
            patience_ns = 0 if latest is None or latest.x is not None else MAX_GAP_NS
            overtaken = latest is not None and latest.device_ns >= measurement.device_ns + patience_ns
            if not (flush or overtaken or host_ns - received_ns > MAX_WAIT_NS):
                break
            self._waiting.popleft()
            ready.append((measurement, received_ns, self._position(measurement.device_ns)))
        return ready

    def _position(self, device_ns: int) -> Position | None:
        after = None
        for beam in reversed(self._beams):
            if beam.x is None or beam.y is None:
                continue
            if beam.device_ns >= device_ns:
                after = beam.device_ns, beam.x, beam.y
                continue
            if after is None:
                break
            gap_ns, across, down = after[0] - beam.device_ns, after[1] - beam.x, after[2] - beam.y
            if gap_ns > MAX_GAP_NS or math.hypot(across, down) > MAX_SPEED_PER_S * max(gap_ns / 1e9, 0.03):
                break
            share = (device_ns - beam.device_ns) / gap_ns
            return beam.x + share * across, beam.y + share * down
        return None
