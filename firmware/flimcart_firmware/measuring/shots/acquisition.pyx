"""Groups the digitizer's shots into points, and accounts for every shot.

It runs for every point, and is compiled because Python code that has left the caches is slow to wake.
"""

from libc.stdint cimport int64_t

from flimcart_firmware.measuring.shots.gain_control cimport GainControl
from flimcart_kernel.chain._layout cimport SHOTS

from collections import deque

import numpy as np

cdef int MAX_MISSED_WITHIN_POINT = 4  # beyond this the probe has moved on, and the shots are of different tissue
cdef int QUIET_POINTS = 4  # with no shot for this long, the light is taken to be out


cdef class RawPoint:
    """Its counts may be in the digitizer's buffer, so `keep` one that must outlast the next read."""

    cdef readonly object device_ns  # the middle of its shots
    cdef readonly object counts  # [channel, shot, sample]
    cdef readonly object control_v  # None if the gain was not steady

    def keep(self):
        self.counts = self.counts.copy()
        return self

    def to_bytes(self):
        return self.counts.astype("<i2", copy=False).tobytes()


cdef class Acquisition:
    """Between `begin` and `end`, `read` adds to `points`. Whoever takes one from there counts it."""

    cdef readonly object points
    cdef readonly object last_shot_ns  # None before the first

    cdef object _digitizer, _missed, _counters, _now
    cdef GainControl _gain
    cdef int64_t _longest_gap_ns  # between two shots of a point
    cdef int64_t _quiet_ns
    cdef int64_t _arrived_ns  # when the latest shots were read
    cdef bint _making_points
    cdef int64_t _since_ns
    # Of a point whose shots come in several reads:
    cdef list _times_ns
    cdef list _shots
    cdef object _first_control_v

    def __init__(self, digitizer, GainControl gain not None, missed, counters, now):
        self.points = deque()
        self._digitizer = digitizer
        self._gain = gain
        self._missed = missed
        self._counters = counters
        self._now = now
        period_ns = 1e9 / digitizer.shot_rate_hz
        self._longest_gap_ns = round((MAX_MISSED_WITHIN_POINT + 1.5) * period_ns)
        self._quiet_ns = round(QUIET_POINTS * SHOTS * period_ns)
        self._times_ns = []
        self._shots = []

    @property
    def shots_arriving(self):
        return self.last_shot_ns is not None and self._now() - self._arrived_ns < self._quiet_ns

    def begin(self, int64_t device_ns):
        """Make points of the shots from this time on."""
        self._making_points = True
        self._since_ns = device_ns

    def end(self):
        self._making_points = False
        self._missed.settle()
        self._discard_unfinished()
        self._counters["shots_unused"] += SHOTS * len(self.points)
        self.points.clear()

    def take_sample(self):
        """The next point, for any use but a scan's."""
        self._counters["shots_sampled"] += SHOTS
        return self.points.popleft().keep()

    def read(self, double timeout_s):
        """Wait for shots. A planned change of gain is made as they arrive, or before if they come late."""
        cdef GainControl gain = self._gain
        cdef double wait_s
        if self.points:
            self.points[len(self.points) - 1].keep()
        shots = None
        if gain.has_plan:
            wait_s = gain.until_pause_ns(self._now()) / 1e9
            if wait_s == 0 or (wait_s <= timeout_s and self._must_wake_for_the_pause()):
                if wait_s > 0:
                    shots = self._digitizer.read(wait_s)
                if shots is None:
                    gain.apply_if_between_points()
                timeout_s -= wait_s
        if shots is None:
            shots = self._digitizer.read(timeout_s)
        if shots is not None:
            self._group(shots)
            gain.apply_if_between_points()

    cdef bint _must_wake_for_the_pause(self) noexcept:
        """Usually the shots arrive within a pause, and a change can wait for them."""
        cdef bint arrive_in_time = self.last_shot_ns is not None and self._gain.until_pause_ns(self._arrived_ns) == 0
        return self._gain.urgent or not arrive_in_time

    cdef _group(self, shots):
        device_ns, counts, overruns, control_v = shots
        cdef list times_ns = device_ns.tolist()
        cdef Py_ssize_t count = len(times_ns)
        if count == 0:
            raise ValueError("the digitizer's driver gave no shots, and not None")
        self.last_shot_ns = times_ns[count - 1]
        self._arrived_ns = self._now()
        if overruns:
            self._counters["overruns"] += overruns
        self._counters["shots"] += count
        self._missed.saw(times_ns, overruns)
        if self._is_one_whole_point(times_ns):
            self._add_point(times_ns, counts, control_v, control_v)
            return
        for index, shot_ns in enumerate(times_ns):
            self._add_shot(shot_ns, counts[:, index], control_v)

    cdef bint _is_one_whole_point(self, list times_ns) except -1:
        """The usual case, in which nothing need be copied."""
        if len(times_ns) != SHOTS or self._shots or not self._making_points:
            return False
        cdef int64_t first_ns = times_ns[0]
        cdef int64_t last_ns = times_ns[SHOTS - 1]
        return first_ns >= self._since_ns and last_ns - first_ns < self._longest_gap_ns

    cdef _add_shot(self, shot_ns, counts, control_v):
        if not self._making_points or shot_ns < self._since_ns:
            self._counters["shots_unused"] += 1
            return
        if self._shots and shot_ns - self._times_ns[len(self._times_ns) - 1] > self._longest_gap_ns:
            self._discard_unfinished()
        if not self._shots:
            self._first_control_v = control_v
        self._times_ns.append(shot_ns)
        self._shots.append(counts.copy())
        if len(self._shots) == SHOTS:
            self._add_point(self._times_ns, np.stack(self._shots, 1), self._first_control_v, control_v)
            self._times_ns = []
            self._shots = []

    cdef _add_point(self, list times_ns, counts, first_control_v, last_control_v):
        """The voltages are those that the digitizer gave with its first and last shot, if it gives any."""
        cdef int64_t[SHOTS] shots_ns
        cdef int64_t since_first_ns = 0
        cdef int shot
        for shot in range(SHOTS):
            shots_ns[shot] = times_ns[shot]
            since_first_ns += shots_ns[shot] - shots_ns[0]
        cdef RawPoint point = RawPoint.__new__(RawPoint)
        point.device_ns = shots_ns[0] + since_first_ns // SHOTS
        point.counts = counts
        point.control_v = self._gain.during(shots_ns)
        if last_control_v:
            point.control_v = last_control_v if first_control_v == last_control_v else None
        self.points.append(point)

    cdef _discard_unfinished(self):
        self._counters["shots_unused"] += len(self._shots)
        self._times_ns = []
        self._shots = []
