"""Joins each measurement to the place where the aiming beam was at that moment."""

import math
from collections import deque
from itertools import pairwise
from typing import NamedTuple

from flimcart_protocol.messages import Beam, Measurement

Position = tuple[float, float]

MAX_GAP_NS = 125_000_000  # a point is placed only between two sightings this close in time
# In frames' widths or heights. A beam that seems faster has jumped, or was not the beam.
MAX_SPEED_PER_S = 3.0
END_REACH = 1.3  # of the time between two sightings: how far beyond them a scan's two ends are placed
MAX_WAIT_NS = 500_000_000  # for a frame that comes after the point

_SHORTEST_GAP_S = 0.03  # a speed is judged over at least this long, so that jitter does not pass for a jump
_KEPT_SIGHTINGS = 64


class Point(Measurement):
    """A measurement with what the host knows of it."""

    position: Position | None  # x and y from 0 to 1 between the video frame's edges; None if unplaced
    host_ns: int | None  # when it was measured
    received_host_ns: int  # when it reached the SDK, before the wait for its video frame


class _Sighting(NamedTuple):
    device_ns: int
    x: float
    y: float


class Placement:
    """Holds measurements, in order, until the video has caught up with them.

    A point is placed between the sightings before and after it. The beam is lit only during a scan, so
    the points of its first and last frame's time have sightings on one side only, and are extrapolated.
    """

    def __init__(self) -> None:
        self._waiting: deque[tuple[Measurement, int]] = deque()
        self._sightings: deque[_Sighting] = deque(maxlen=_KEPT_SIGHTINGS)
        self._video_ns: int | None = None  # the moment of the latest frame, with or without the beam
        self._first_ns = 0  # of the latest unbroken run of points
        self._last_ns = 0

    @property
    def waiting(self) -> int:
        return len(self._waiting)

    def add_measurement(self, measurement: Measurement, received_host_ns: int) -> None:
        if not 0 <= measurement.device_ns - self._last_ns <= MAX_GAP_NS:
            self._first_ns = measurement.device_ns
        self._last_ns = measurement.device_ns
        self._waiting.append((measurement, received_host_ns))

    def add_beam(self, beam: Beam) -> None:
        if beam.video_delay_ns is None:
            return
        self._video_ns = beam.device_ns
        if beam.x is not None and beam.y is not None:
            self._sightings.append(_Sighting(beam.device_ns, beam.x, beam.y))

    def take(self, host_ns: int, *, flush: bool) -> list[tuple[Measurement, int, Position | None]]:
        """Remove the measurements that need wait no longer, or all of them with `flush`.

        Each comes with its `host_ns` of arrival and its position, which is None if it could not be placed.
        """
        ready = []
        while self._waiting:
            measurement, received_ns = self._waiting[0]
            device_ns = measurement.device_ns
            if not (flush or self._video_has_passed(device_ns) or host_ns - received_ns > MAX_WAIT_NS):
                break
            self._waiting.popleft()
            position = self._between(device_ns) or self._at_start(device_ns) or self._at_end(device_ns, flush)
            ready.append((measurement, received_ns, position))
        return ready

    def _video_has_passed(self, device_ns: int) -> bool:
        """Whether no frame that is yet to come could help to place this point."""
        precedes_the_sightings = device_ns - self._first_ns < MAX_GAP_NS and not self._between(device_ns)
        needed = 2 if precedes_the_sightings else 1  # later sightings; extrapolating takes two
        if len(self._sightings) >= needed and self._sightings[-needed].device_ns >= device_ns:
            return True
        return self._video_ns is not None and self._video_ns >= device_ns + needed * MAX_GAP_NS

    def _between(self, device_ns: int) -> Position | None:
        """Interpolated between the sightings on either side of this moment."""
        for after, before in pairwise(reversed(self._sightings)):
            if before.device_ns < device_ns:
                return _along(before, after, device_ns) if device_ns <= after.device_ns else None
        return None

    def _at_start(self, device_ns: int) -> Position | None:
        """Extrapolated back from a scan's first two sightings, for a point that came before them."""
        sightings = [each for each in self._sightings if each.device_ns >= self._first_ns]
        if len(sightings) < 2:
            return None
        first, second = sightings[:2]
        if not self._first_ns <= device_ns <= first.device_ns:
            return None
        if first.device_ns - self._first_ns > END_REACH * (second.device_ns - first.device_ns):
            return None
        return _along(first, second, device_ns)

    def _at_end(self, device_ns: int, flush: bool) -> Position | None:
        """Extrapolated on from a scan's last two sightings, for a point that came after them."""
        has_ended = flush or (self._video_ns or 0) > self._last_ns + MAX_GAP_NS // 2
        if not has_ended or len(self._sightings) < 2 or device_ns < self._sightings[-1].device_ns:
            return None
        before = self._sightings[-2]
        last = self._sightings[-1]
        reach_ns = END_REACH * (last.device_ns - before.device_ns)
        return _along(before, last, device_ns) if self._last_ns - last.device_ns <= reach_ns else None


def _along(first: _Sighting, second: _Sighting, device_ns: int) -> Position | None:
    """On the line through two sightings, if they are close enough to be of one movement."""
    gap_ns = second.device_ns - first.device_ns
    across = second.x - first.x
    down = second.y - first.y
    if not 0 < gap_ns <= MAX_GAP_NS:
        return None
    if math.hypot(across, down) > MAX_SPEED_PER_S * max(gap_ns / 1e9, _SHORTEST_GAP_S):
        return None
    share = (device_ns - first.device_ns) / gap_ns
    x = first.x + share * across
    y = first.y + share * down
    return (x, y) if 0 <= x <= 1 and 0 <= y <= 1 else None
