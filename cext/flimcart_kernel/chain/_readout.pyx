"""Calls the integer chain and turns its results into physical units. The only floats on a point's path."""

from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_IsContiguous, PyBuffer_Release, PyObject_GetBuffer
from cpython.ref cimport Py_INCREF
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM
from libc.math cimport M_PI, NAN, cos, isfinite, log10, lround, sin, sqrt
from libc.stdint cimport int16_t, int32_t, uint8_t

from flimcart_kernel.calls._scorer cimport Scorer
from flimcart_kernel.chain._chain cimport Chain
from flimcart_kernel.chain._fixed cimport fetch
from flimcart_kernel.chain._layout cimport *

import numpy as np

from flimcart_kernel.errors import InputError
from flimcart_kernel.results import PointResult, PointStatus

cdef tuple STATUSES = tuple(PointStatus)
# Held here, so that a point looks up no global name.
cdef object BLOOD = PointStatus.BLOOD
cdef object RESULT = PointResult
cdef object ARRAY = np.ndarray
cdef object INT16 = np.dtype(np.int16)
cdef object new_tuple = tuple.__new__


cdef enum:  # as the per-channel fields of PointResult in results.py
    LIFETIME_NS, SNR_DB, PEAK_V, INTENSITY, RESIDUAL, PHASOR_G, PHASOR_S, LIGHT, QUANTITIES

cdef str NOT_A_POINT = "a point is an int16 array of channels × shots × samples"
cdef double PULSE_WIDTH_NS = 5  # a tissue pulse's area over its peak
cdef double FAINT_SNR_DB = 18  # below this, a channel is dead or in the dark
cdef double MOST_CONTROL_V = 100  # either way, so that microvolts fit 32 bits
cdef double ONE_Q8 = 1 << 8
cdef double ONE_Q16 = 1 << 16
cdef double ONE_Q30 = 1 << 30


cdef inline void put(tuple items, int index, item) noexcept:
    """Set an item of a tuple that has just been made."""
    Py_INCREF(item)
    PyTuple_SET_ITEM(items, index, item)


cdef inline tuple floats(const double *values, int count):
    cdef tuple items = PyTuple_New(count)
    cdef int i
    for i in range(count):
        put(items, i, values[i])
    return items


cdef object checked_counts(shots):
    counts = np.ascontiguousarray(shots)
    if counts.dtype != INT16:
        raise InputError(NOT_A_POINT)
    return counts


cdef class PickupMemory:
    """What one scan's points so far say of pickup."""

    cdef Pickup state


cdef class Readout:
    cdef Chain chain
    cdef double volts_per_count
    cdef const double[:, :, ::1] gain_curves  # [channel][control voltage, inverse gain][point]

    def __cinit__(self, Chain chain not None, double volts_per_count, const double[:, :, ::1] gain_curves):
        if gain_curves.shape[0] != chain.count or gain_curves.shape[1] != 2 or gain_curves.shape[2] < 2:
            raise ValueError("each channel needs a gain curve of two or more points")
        self.chain = chain
        self.volts_per_count = volts_per_count
        self.gain_curves = gain_curves

    def one(self, shots, control_v, PickupMemory pickup not None, Scorer scorer, bint with_cdt):
        """One point's PointResult. `scorer` may be None. Most models need no `with_cdt`, only its means."""
        cdef int count = self.chain.count
        cdef int channel, i
        cdef double volts[MAX_CHANNELS]
        cdef double values[QUANTITIES * MAX_CHANNELS]
        cdef Point point
        cdef Py_buffer counts  # a typed memoryview costs as much as a channel's fit
        if type(shots) is not ARRAY or shots.dtype is not INT16:
            shots = checked_counts(shots)
        PyObject_GetBuffer(shots, &counts, PyBUF_STRIDES)
        try:
            if counts.ndim != 3:
                raise InputError(NOT_A_POINT)
            if not PyBuffer_IsContiguous(&counts, b"C"):
                return self.one(checked_counts(shots), control_v, pickup, scorer, with_cdt)
            self.check_shape(counts.shape, len(control_v))
            for channel in range(count):
                volts[channel] = control_v[channel]
            # It keeps the GIL: winning that back from another thread can take far longer than a point does.
            self.run(<const int16_t *>counts.buf, volts, &pickup.state, False, &point, values, NULL, with_cdt)
        finally:
            PyBuffer_Release(&counts)
        status = STATUSES[point.status]
        score = None
        adaptation = ()
        statuses = PyTuple_New(count)
        for channel in range(count):
            put(statuses, channel, STATUSES[point.channels[channel].status])
        if scorer is not None and scorer.under_blood(values + LIGHT * count):
            status = BLOOD
        elif scorer is not None and point.status == OK and scorer.channels == count:
            adaptation = PyTuple_New(scorer.adaptation_size)
            for i in range(scorer.adaptation_size):
                put(adaptation, i, scorer.adaptation[i])
            score = scorer.score(point.features_ns_q16, values + LIGHT * count, scorer.adaptation, True) / ONE_Q16
        return new_tuple(
            RESULT,
            (
                status,
                score,
                adaptation,
                statuses,
                floats(values + LIFETIME_NS * count, count),
                floats(values + SNR_DB * count, count),
                floats(values + PEAK_V * count, count),
                floats(values + INTENSITY * count, count),
                floats(values + RESIDUAL * count, count),
                floats(values + PHASOR_G * count, count),
                floats(values + PHASOR_S * count, count),
                floats(values + LIGHT * count, count),
            ),
        )

    def many(
        self,
        const int16_t[:, :, :, ::1] shots,
        const double[:, ::1] control_v,
        uint8_t[:, ::1] points,
        double[:, :, ::1] values,
        int32_t[:, :, ::1] traces=None,
        const uint8_t[::1] disturbed=None,
    ):
        """Fill a Point struct and [quantity][channel] values for each point, and its traces if asked."""
        cdef Py_ssize_t n = shots.shape[0]
        cdef Py_ssize_t i
        cdef int count = self.chain.count
        cdef bint tracing = traces is not None
        cdef bint told = disturbed is not None
        cdef PickupMemory pickup = PickupMemory()
        self.check_shape(&shots.shape[1], control_v.shape[1])
        if control_v.shape[0] != n:
            raise InputError(f"got {n} points but {control_v.shape[0]} rows of control voltages")
        if told and disturbed.shape[0] != n:
            raise InputError(f"got {n} points but {disturbed.shape[0]} values of disturbed")
        if (
            (points.shape[0], points.shape[1]) != (n, sizeof(Point))
            or (values.shape[0], values.shape[1], values.shape[2]) != (n, QUANTITIES, count)
            or tracing and (traces.shape[0], traces.shape[1], traces.shape[2]) != (n, count, MAX_FIT + UNKNOWNS)
        ):
            raise ValueError("an output buffer has the wrong shape")
        with nogil:
            for i in range(n):
                self.run(
                    &shots[i, 0, 0, 0], &control_v[i, 0], NULL if told else &pickup.state, told and disturbed[i],
                    <Point *>&points[i, 0], &values[i, 0, 0], &traces[i, 0, 0] if tracing else NULL, True,
                )

    cdef int check_shape(self, const Py_ssize_t *shape, Py_ssize_t voltages) except -1:
        cdef int count = self.chain.count
        cdef int samples = self.chain.channels[0].limits.record_samples
        if shape[0] != count or shape[1] != SHOTS or shape[2] != samples or voltages != count:
            raise InputError(
                f"a point is {count} channels × {SHOTS} shots × {samples} samples with {count} control voltages, "
                f"not {shape[0]} × {shape[1]} × {shape[2]} with {voltages}"
            )
        return 0

    cdef int run(
        self, const int16_t *shots, const double *control_v, Pickup *pickup, bint disturbed, Point *point,
        double *values, int32_t *traces, bint with_cdt,
    ) except -1 nogil:
        cdef int32_t control_uv[MAX_CHANNELS]
        cdef int channel
        for channel in range(self.chain.count):
            if not (isfinite(control_v[channel]) and -MOST_CONTROL_V < control_v[channel] < MOST_CONTROL_V):
                with gil:
                    raise InputError(f"channel {channel + 1} has a control voltage of {control_v[channel]} V")
            control_uv[channel] = lround(control_v[channel] * 1e6)
        fetch(&self.gain_curves[0, 0, 0], self.chain.count * 2 * self.gain_curves.shape[2] * sizeof(double))
        self.chain.run(shots, control_uv, pickup, disturbed, point, traces, with_cdt)
        for channel in range(self.chain.count):
            self.to_units(channel, control_v[channel], &point.channels[channel], values + channel)
        return 0

    cdef void to_units(self, int channel, double control_v, const Measurement *raw, double *values) noexcept nogil:
        """Write one channel's column of [quantity][channel] values. Those that it lacks are NaN."""
        cdef int stride = self.chain.count
        cdef int quantity
        cdef double peak = max(raw.peak_q8, 1)
        for quantity in range(QUANTITIES):
            values[quantity * stride] = NAN
        values[SNR_DB * stride] = 10 * log10(peak * peak / raw.noise_variance_q16)
        values[PEAK_V * stride] = raw.raw_peak_q8 / ONE_Q8 * self.volts_per_count
        if raw.area_q8:
            values[RESIDUAL * stride] = sqrt(raw.residual_variance_q16) / peak
        # Blood leaves the first channel too faint to fit, and its faintness is the evidence.
        if channel == 0 and raw.status in (WEAK, BAD_FIT) and values[SNR_DB * stride] > FAINT_SNR_DB:
            values[LIGHT * stride] = peak / ONE_Q8 * PULSE_WIDTH_NS * self.volts_per_count * self.inverse_gain(channel, control_v)
        if raw.status != OK:
            return
        values[LIFETIME_NS * stride] = raw.lifetime_ns_q16 / ONE_Q16
        values[INTENSITY * stride] = raw.area_q8 / ONE_Q8 * self.volts_per_count * self.inverse_gain(channel, control_v)
        values[LIGHT * stride] = values[INTENSITY * stride]
        # The sums start at the window, and the decay at its onset.
        cdef double turn = 2 * M_PI * raw.onset_ns_q16 / self.chain.channels[channel].limits.window_ns_q16
        values[PHASOR_G * stride] = (raw.cos_q30 * cos(turn) + raw.sin_q30 * sin(turn)) / ONE_Q30
        values[PHASOR_S * stride] = (raw.sin_q30 * cos(turn) - raw.cos_q30 * sin(turn)) / ONE_Q30

    cdef double inverse_gain(self, int channel, double control_v) noexcept nogil:
        """By bisection of the channel's curve, and a straight line between two of its points."""
        cdef const double *volts = &self.gain_curves[channel, 0, 0]
        cdef const double *inverse = &self.gain_curves[channel, 1, 0]
        cdef Py_ssize_t i = 1
        cdef Py_ssize_t left = self.gain_curves.shape[2] - 1
        cdef Py_ssize_t half
        while left > 1:
            half = left >> 1
            i += half if volts[i + half - 1] < control_v else 0
            left -= half
        cdef double share = min(max((control_v - volts[i - 1]) / (volts[i] - volts[i - 1]), 0), 1)
        return inverse[i - 1] + share * (inverse[i] - inverse[i - 1])
