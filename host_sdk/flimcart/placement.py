"""Joins each measurement to the place where the aiming beam was at that moment."""

from collections import deque

from flimcart.messages import Beam, Measurement

Position = tuple[float, float]

MAX_BEAM_AGE_NS = 70_000_000  # a point is placed only between two sightings that are each this near in time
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
            overtaken = bool(self._beams) and self._beams[-1].device_ns >= measurement.device_ns
            if not (flush or overtaken or host_ns - received_ns > MAX_WAIT_NS):
                break
            self._waiting.popleft()
            ready.append((measurement, received_ns, self._position(measurement.device_ns)))
        return ready

    def _position(self, device_ns: int) -> Position | None:
        after = None
        for beam in reversed(self._beams):
            if beam.x is None or beam.y is None or abs(beam.device_ns - device_ns) > MAX_BEAM_AGE_NS:
                continue
            if beam.device_ns >= device_ns:
                after = beam.device_ns, beam.x, beam.y
            elif after is not None:
                after_ns, x, y = after
                share = (device_ns - beam.device_ns) / (after_ns - beam.device_ns)
                return beam.x + share * (x - beam.x), beam.y + share * (y - beam.y)
        return None
