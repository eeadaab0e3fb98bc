from libc.stdint cimport int64_t

from flimcart_kernel.chain._layout cimport MAX_CHANNELS, SHOTS


cdef class GainControl:
    cdef readonly tuple control_v
    cdef readonly double max_control_v
    cdef readonly int64_t settle_ns
    cdef bint has_plan  # a change is waiting for the next pause
    cdef bint urgent  # points get no call until it is made

    cdef object _dac, _calibration, _now
    cdef double _target_peak_v
    cdef double _planned_v[MAX_CHANNELS]
    cdef double _first_saturated_v[MAX_CHANNELS]  # in each channel's present run of saturated points, or NaN
    cdef object _limited_by  # the calibration from which the next were worked out
    cdef double _highest_v[MAX_CHANNELS]
    cdef int64_t _settled_ns
    cdef object _changes
    cdef int64_t _last_shot_ns  # of the latest point
    cdef int64_t _shot_period_ns

    cdef tuple during(self, const int64_t *shots_ns)
    cdef int64_t until_pause_ns(self, int64_t device_ns) noexcept
    cdef apply_if_between_points(self)
    cdef double _wanted_factor(self, int channel, double control_v, double peak_v, bint saturated) noexcept
    cdef _update_limits(self, calibration)
    cdef double _held(self, int channel, double volts) except? -1
