"""The integer chain for one point: raw shots in, lifetimes and features out.

Each channel's shots are made into one waveform, and its decay is fitted. Pickup is then judged over all the
channels, and a point with no trouble gets its features. docs/method.md explains each step.
"""

from dataclasses import asdict

import numpy as np

from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t
from libc.string cimport memset

from flimcart_kernel.chain.stages._deconvolution cimport deconvolve
from flimcart_kernel.chain._fixed cimport BLOCK_ROWS, FIR_TAPS, Simd, fetch, simd_avx2, simd_avx512, simd_neon, simd_scalar
from flimcart_kernel.chain._layout cimport *
from flimcart_kernel.chain.stages._cdt cimport concatenated_cdt, per_channel_cdt, tabulate
from flimcart_kernel.chain.stages._interference cimport is_disturbed, pickup_lasts
from flimcart_kernel.chain.stages._waveform cimport prepare

cdef enum:
    CACHE_LINE_BYTES = 64
    MOST_LIFETIME_NS_Q16 = 1 << 24

cdef const Simd *PATHS[4]
PATHS[:] = [simd_avx512(), simd_avx2(), simd_neon(), simd_scalar()]
_INDICES = {PATHS[index].name.decode(): index for index in range(4) if PATHS[index]}
SIMD_PATHS = tuple(_INDICES)  # that this CPU can run, the fastest first
SIMD = SIMD_PATHS[0]

# The sizes that the tables must have.
SIZES = {
    "max_channels": MAX_CHANNELS,
    "max_fit": MAX_FIT,
    "phases": PHASES,
    "templates": TEMPLATES,
    "unknowns": UNKNOWNS,
    "cone_rows": CONE_ROWS,
    "coarse_rows": COARSE_ROWS,
    "summary_rows": SUMMARY_ROWS,
    "cdf_nodes": CDF_NODES,
    "quantiles": QUANTILES,
}


cdef class Chain:
    """Points into checked tables. It keeps no state between points."""

    def __cinit__(self, tables, str simd):
        cdef Channel *channel
        self.pinned = []
        self.count = len(tables.channels)
        self.concatenated = tables.settings.cdt == "concatenated"
        for index, source in enumerate(tables.channels):
            channel = &self.channels[index]
            channel.geometry = asdict(source.geometry)
            channel.limits = asdict(tables.limits)
            channel.simd = PATHS[<int>_INDICES[simd]]
            channel.irfs = len(source.cone)
            channel.echo_delay_q8 = source.echo_delay_q8
            channel.echo_gain_q30 = source.echo_gain_q30
            channel.coefficient_exponent = source.coefficient_exponent
            channel.taps_q13 = <const int16_t *>self.pin(tables.taps_q13)
            channel.taps_q30 = <const int32_t *>self.pin(tables.taps_q30)
            channel.node_ns_q16 = <const int32_t *>self.pin(tables.node_ns_q16)
            channel.irf_uv = <const int32_t *>self.pin(source.irf_uv)
            channel.background = <const int32_t *>self.pin(source.background)
            channel.projection = <const int32_t *>self.pin(source.projection)
            channel.cone = <const int32_t *>self.pin(source.cone)
            channel.cone_q14 = <const int16_t *>self.pin(_in_16_bits(source.cone))
            channel.coefficients = <const int32_t *>self.pin(source.coefficients)
            channel.decay = <const int32_t *>self.pin(source.decay)

    cdef const void *pin(self, array) except NULL:
        """A private copy that starts on a cache line, so that no vector load straddles two."""
        spare = np.empty(array.nbytes + CACHE_LINE_BYTES, np.uint8)
        start = -spare.ctypes.data % CACHE_LINE_BYTES
        copy = spare[start : start + array.nbytes]
        copy.view(array.dtype)[:] = array.reshape(-1)
        cdef const uint8_t[::1] view = copy
        self.pinned.append(view)
        return &view[0]

    cdef void run(
        self, const int16_t *shots, const int32_t *control_uv, Pickup *pickup, bint disturbed, Point *point,
        int32_t *traces, bint with_cdt,
    ) noexcept nogil:
        """Fill `point`. `shots` is [channel][shot][sample]. `traces` is null, or [channel][MAX_FIT + UNKNOWNS].

        `pickup` is carried from point to point. Where it is null, `disturbed` stands for what it would have said.
        """
        cdef Waveform wave
        cdef Decay decays[MAX_CHANNELS]
        cdef const Channel *channel
        cdef Measurement *out
        cdef int32_t *trace
        cdef int index
        fetch(shots, self.count * SHOTS * self.channels[0].limits.record_samples * sizeof(int16_t))
        fetch(self.channels, self.count * sizeof(Channel))
        fetch(self.channels[0].taps_q13, PHASES * FIR_TAPS * sizeof(int16_t))
        memset(point, 0, sizeof(Point))
        for index in range(self.count):
            channel = &self.channels[index]
            out = &point.channels[index]
            wave.irf = nearest_irf(channel, control_uv[index])
            out.irf = wave.irf
            fetch_background(channel, wave.irf)
            out.status = prepare(channel, shots + index * SHOTS * channel.limits.record_samples, &wave, out)
            if out.status == OK:
                trace = traces + index * (MAX_FIT + UNKNOWNS) if traces else NULL
                out.status = deconvolve(channel, &wave, &decays[index], out, trace)
        if pickup:
            disturbed = pickup_lasts(pickup, point.channels, self.count)
        cdef int least_status = INTERFERENCE if disturbed or is_disturbed(point.channels, self.count) else OK
        for index in range(self.count):
            out = &point.channels[index]
            out.status = max(out.status, least_status)
            point.status = max(point.status, out.status)
        if point.status != OK:
            return
        if with_cdt:
            for index in range(self.count):
                tabulate(&self.channels[index], &decays[index])
            if self.concatenated:
                concatenated_cdt(self.channels, self.count, decays, point.channels, point.features_ns_q16)
            else:
                per_channel_cdt(self.channels, self.count, decays, point.channels, point.features_ns_q16)
        cdef int32_t *means_ns_q16 = point.features_ns_q16 + self.count * QUANTILES
        for index in range(self.count):  # the mean of a CDT is the mean lifetime
            means_ns_q16[index] = <int32_t>min(point.channels[index].lifetime_ns_q16, MOST_LIFETIME_NS_Q16)


def _in_16_bits(cone):
    """Q30 blocks as Q14, with each row's columns side by side in pairs."""
    return ((cone + (1 << 15)) >> 16).astype(np.int16).reshape(-1, 2, BLOCK_ROWS).swapaxes(1, 2)


cdef inline void fetch_background(const Channel *channel, int irf) noexcept nogil:
    cdef int values = TEMPLATES * channel.geometry.span_samples
    fetch(channel.background + irf * values, values * sizeof(int32_t))


cdef int nearest_irf(const Channel *channel, int32_t control_uv) noexcept nogil:
    cdef int irf = 0
    while irf + 1 < channel.irfs and 2 * <int64_t>control_uv > <int64_t>channel.irf_uv[irf] + channel.irf_uv[irf + 1]:
        irf += 1
    return irf
