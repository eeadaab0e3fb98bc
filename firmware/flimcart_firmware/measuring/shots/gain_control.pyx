"""Closed-loop gain of the avalanche photodiodes (APDs).

Each point's peaks give a plan: the voltages that would have put them on target. A plan starts from that
point's own gain, so plans never add up. It is carried out only in the pause between one point's last shot and
the next one's first. Pauses are predicted from the shots' times, so a write does not wait for the digitizer.

It runs for every point, and is compiled because Python code that has left the caches is slow to wake.
"""

from cpython.array cimport array
from libc.math cimport NAN, fabs, isnan

from collections import deque

from flimcart_kernel import PointStatus

cdef double DEAD_BAND = 1.15  # the peak may stray this far from its target, either way
cdef double MAX_RISE = 12.0  # a dark channel's peak is noise, and says little
cdef double LEAST_PEAK_V = 1e-6
cdef double LEAST_CHANGE_V = 1e-3
# A clipped peak says nothing. The first cut suits the edge of a film of blood, and both a tenfold step.
cdef double FIRST_CUT = 2.4
cdef double LATER_CUT = 4.0
cdef int64_t GUARD_NS = 40_000  # after a point's last shot, for the error in predicting it
cdef int64_t WRITE_NS = 150_000  # kept in hand for the write itself
cdef int REMEMBERED_CHANGES = 64
cdef object OK = PointStatus.OK
cdef object SATURATED = PointStatus.SATURATED


cdef class GainCurve:
    """A detector's gain by its control voltage, through given points at which both rise."""

    cdef array _control_v
    cdef array _minus_inverse_gains  # which rise too, and are close to linear in voltage

    def __cinit__(self, list control_v, list gains):
        if len(control_v) != len(gains) or not gains:
            raise ValueError("a gain curve needs a gain for each of one or more voltages")
        self._control_v = array("d", control_v)
        self._minus_inverse_gains = array("d", [-1 / gain for gain in gains])

    cpdef double gain_at(self, double control_v) noexcept:
        return -1 / _interpolate(control_v, self._control_v, self._minus_inverse_gains)

    cpdef double control_v_for(self, double gain) noexcept:
        """The voltage that gives this gain, or else that of the curve's nearest end."""
        return _interpolate(-1 / gain, self._minus_inverse_gains, self._control_v)


cdef class GainControl:
    """Every voltage goes through `set`, which holds it to `max_control_v` and to its detector's range.

    `calibration` and `now` are functions, which give the present calibration, if any, and `device_ns`.
    """

    def __init__(self, dac, double target_peak_v, double max_control_v, calibration, now):
        if dac.channels > MAX_CHANNELS:
            raise ValueError(f"the gain of {dac.channels} channels cannot be controlled")
        self.control_v = (0.0,) * dac.channels
        self.max_control_v = max_control_v
        self.settle_ns = round(dac.settle_s * 1e9)
        self._dac = dac
        self._calibration = calibration
        self._now = now
        self._target_peak_v = target_peak_v
        self._settled_ns = now()
        self._shot_period_ns = 1
        # When each change began, when it had settled, and its voltages.
        self._changes = deque([(self._settled_ns, self._settled_ns, self.control_v)], REMEMBERED_CHANGES)
        self._update_limits(None)
        cdef int channel
        for channel in range(MAX_CHANNELS):
            self._first_saturated_v[channel] = NAN

    def set(self, control_v):
        """Set the voltages at once. For when no shots are being fired."""
        began_ns = self._now()
        self.has_plan = False
        if len(control_v) > MAX_CHANNELS:
            raise ValueError(f"{len(control_v)} control voltages are too many")
        applied_v = self._dac.set([self._held(channel, volts) for channel, volts in enumerate(control_v)])
        if applied_v != self.control_v:
            self.control_v = tuple(applied_v)
            self._settled_ns = self._now() + self.settle_ns
            self._changes.append((began_ns, self._settled_ns, self.control_v))

    def rest(self):
        """Take the gain to its least, since room light harms an APD at high gain."""
        self.set([0.0] * self._dac.channels)

    def observe(self, list curves, control_v, result):
        """Plan the next change from a point: each channel's GainCurve, its voltages and its PointResult."""
        cdef tuple peaks_v = result.peaks_v
        cdef tuple statuses = result.channel_status
        cdef GainCurve curve
        cdef double point_v, present_v, factor, wanted_gain, planned_v
        cdef int channel
        self.urgent = result.status is not OK
        self.has_plan = False
        if not len(curves) == len(peaks_v) == len(statuses) == len(self.control_v):
            raise ValueError("a point needs a gain curve and a control voltage for each channel")
        for channel in range(len(curves)):
            point_v = control_v[channel]
            present_v = self.control_v[channel]
            self._planned_v[channel] = present_v
            factor = self._wanted_factor(channel, point_v, peaks_v[channel], statuses[channel] is SATURATED)
            if point_v == present_v and _is_near_one(factor):
                continue
            curve = <GainCurve?>curves[channel]
            wanted_gain = factor * curve.gain_at(point_v)
            if _is_near_one(wanted_gain / curve.gain_at(present_v)):
                continue  # a change since that point has already done it
            planned_v = self._held(channel, curve.control_v_for(wanted_gain))
            if fabs(planned_v - present_v) > LEAST_CHANGE_V:  # or it is at an end of its curve
                self._planned_v[channel] = planned_v
                self.has_plan = True

    cdef tuple during(self, const int64_t *shots_ns):
        """The voltages of a point's shots, or None if they were not steady. Call it for every point."""
        cdef int64_t first_ns = shots_ns[0]
        cdef int64_t last_ns = shots_ns[SHOTS - 1]
        cdef int64_t period_ns = last_ns - first_ns
        cdef int shot
        for shot in range(1, SHOTS):  # the least gap, as a shot may have been missed
            period_ns = min(period_ns, shots_ns[shot] - shots_ns[shot - 1])
        self._shot_period_ns = max(period_ns, 1)
        self._last_shot_ns = last_ns
        if self._settled_ns <= first_ns:
            return self.control_v
        for began_ns, settled_ns, control_v in reversed(self._changes):
            if began_ns <= last_ns:
                return control_v if settled_ns <= first_ns else None
        return None

    cdef int64_t until_pause_ns(self, int64_t device_ns) noexcept:
        """From that time until a change can be made: 0 inside a pause."""
        cdef int64_t period_ns = self._shot_period_ns
        cdef int64_t point_ns = SHOTS * period_ns
        cdef int64_t phase_ns = (device_ns - self._last_shot_ns - GUARD_NS) % point_ns
        if phase_ns < 0:  # C's remainder keeps the sign
            phase_ns += point_ns
        # Where the voltage settles more slowly than shots come, start early and let `during` mark the point.
        cdef int64_t pause_ns = max(period_ns - self.settle_ns - WRITE_NS - GUARD_NS, period_ns // 8)
        return 0 if phase_ns <= pause_ns else point_ns - phase_ns

    cdef apply_if_between_points(self):
        if self.has_plan and self.until_pause_ns(self._now()) == 0:
            self.set([self._planned_v[channel] for channel in range(len(self.control_v))])

    cdef double _wanted_factor(self, int channel, double control_v, double peak_v, bint saturated) noexcept:
        """By how much the gain of a point's channel should have been higher."""
        if not saturated:
            self._first_saturated_v[channel] = NAN
            return min(self._target_peak_v / max(peak_v, LEAST_PEAK_V), MAX_RISE)
        if isnan(self._first_saturated_v[channel]):
            self._first_saturated_v[channel] = control_v
        cdef bint was_cut = control_v < self._first_saturated_v[channel]
        return 1 / (LATER_CUT if was_cut else FIRST_CUT)

    cdef double _held(self, int channel, double volts) except? -1:
        calibration = self._calibration()
        if calibration is not self._limited_by:
            self._update_limits(calibration)
        return min(volts, self._highest_v[channel]) if volts > 0 else 0.0

    cdef _update_limits(self, calibration):
        detectors = calibration.detectors if calibration else ()
        cdef int channel
        for channel in range(MAX_CHANNELS):
            self._highest_v[channel] = self.max_control_v
            if channel < len(detectors):
                self._highest_v[channel] = max(min(detectors[channel].max_control_v, self.max_control_v), 0.0)
        self._limited_by = calibration


cdef bint _is_near_one(double factor) noexcept:
    return 1 / DEAD_BAND < factor < DEAD_BAND


cdef double _interpolate(double x, array x_array, array y_array) noexcept:
    """Along straight lines between the points of a rising curve. Beyond its ends, the nearest end's value."""
    cdef const double *xs = x_array.data.as_doubles
    cdef const double *ys = y_array.data.as_doubles
    cdef Py_ssize_t below = 0
    cdef Py_ssize_t above = len(x_array) - 1
    cdef Py_ssize_t middle
    if x < xs[below]:
        return ys[below]
    if not x < xs[above]:
        return ys[above]
    while above - below > 1:
        middle = (below + above) // 2
        if x < xs[middle]:
            above = middle
        else:
            below = middle
    return ys[below] + (x - xs[below]) / (xs[above] - xs[below]) * (ys[above] - ys[below])
