"""Maps the box's clock to the host's: their offset, and the drift between their crystals.

Each ping gives the offset to within half of its round trip. The quickest ping of every two seconds is kept,
and a line is fitted to the last minute's by weighted least squares. A ping that the line cannot explain means
that a clock has jumped, as after a host's sleep, and the fit begins again.
"""

from collections import deque
from typing import NamedTuple

import numpy as np

from flimcart_protocol.messages import Pong

SPAN_NS = 2_000_000_000  # only the quickest ping of each span is kept: it waited least in any queue
SPANS = 30
BEST_ERROR_NS = 200_000  # of the quickest ping's offset
JUMP_NS = 3_000_000  # more than the line is ever off by
USUAL_DRIFT = 200e-6  # holds the fitted drift near 0 until the pings span long enough to show it


class _Ping(NamedTuple):
    device_ns: int
    offset_ns: int
    round_trip_ns: int


class _Line(NamedTuple):
    device_ns: int  # a moment
    offset_ns: int  # host less device, at that moment
    slope: float  # of the offset


class DeviceClock:
    """Fits a line to the last minute's pings. One thread may update it while others read."""

    def __init__(self) -> None:
        self._pings: deque[_Ping] = deque(maxlen=SPANS)
        self._line: _Line | None = None

    @property
    def drift_ppm(self) -> float:
        """How much faster the box's clock runs than the host's, in parts per million."""
        return -1e6 * self._line.slope if self._line else 0.0

    def update(self, pong: Pong, received_host_ns: int) -> None:
        """Take the answer to a ping. Only the SDK calls this."""
        outward_ns = pong.received_device_ns - pong.host_ns
        back_ns = received_host_ns - pong.sent_device_ns
        ping = _Ping(pong.received_device_ns, (back_ns - outward_ns) // 2, outward_ns + back_ns)
        if ping.round_trip_ns < 0:  # a clock jumped while it was on its way
            return
        # The true offset is within half a round trip of the ping's. A line that misses it predates a jump.
        expected_ns = self.host_ns(ping.device_ns)
        if expected_ns is not None:
            miss_ns = abs(ping.device_ns + ping.offset_ns - expected_ns)
            if miss_ns > ping.round_trip_ns / 2 + JUMP_NS:
                self._pings.clear()
        if not self._pings or ping.device_ns // SPAN_NS != self._pings[-1].device_ns // SPAN_NS:
            self._pings.append(ping)
        elif ping.round_trip_ns < self._pings[-1].round_trip_ns:
            self._pings[-1] = ping
        else:
            return
        self._fit(ping)

    def host_ns(self, device_ns: int) -> int | None:
        """The host's time at this moment of the box's clock. None until the first ping is answered."""
        line = self._line
        if line is None:
            return None
        return device_ns + line.offset_ns + round(line.slope * (device_ns - line.device_ns))

    def _fit(self, origin: _Ping) -> None:
        """Times count from `origin`, so that floats hold them exactly."""
        times_ns = np.array([ping.device_ns - origin.device_ns for ping in self._pings], float)
        offsets_ns = np.array([ping.offset_ns - origin.offset_ns for ping in self._pings], float)
        round_trips_ns = np.array([ping.round_trip_ns for ping in self._pings], float)
        # Any extra time may all have been spent one way, which moves the offset by half of it.
        errors_ns = BEST_ERROR_NS + (round_trips_ns - round_trips_ns.min()) / 2
        weights = errors_ns**-2
        mean_time_ns = float(weights @ times_ns / weights.sum())
        mean_offset_ns = float(weights @ offsets_ns / weights.sum())
        times_ns -= mean_time_ns
        offsets_ns -= mean_offset_ns
        slope = float(weights @ (times_ns * offsets_ns) / (weights @ times_ns**2 + USUAL_DRIFT**-2))
        self._line = _Line(
            origin.device_ns + round(mean_time_ns), origin.offset_ns + round(mean_offset_ns), slope
        )
