"""The cumulative distribution transform (CDT) of the decays.

A decay's CDT is the times by which even shares of its light have arrived. The cumulative decay is tabulated
from the fit's coefficients, and then read backwards at each share.
"""

from libc.stdint cimport int32_t, int64_t

from flimcart_kernel.chain._fixed cimport *
from flimcart_kernel.chain._layout cimport *


cdef void tabulate(const Channel *channel, Decay *decay) noexcept nogil:
    """Fill in the cumulative decay, which either CDT inverts."""
    channel.simd.matvec32(
        channel.decay + SUMMARY_ROWS * UNKNOWNS, decay.coefficients, CDF_NODES, UNKNOWNS, decay.shift, decay.rows + SUMMARY_ROWS
    )


cdef void per_channel_cdt(
    const Channel *channels, int count, const Decay *decays, const Measurement *measurements, int32_t *features
) noexcept nogil:
    """For each channel, the times (Q16 ns) by which 1/32, 3/32 .. 31/32 of its light has arrived."""
    cdef int channel, j
    cdef int64_t level
    for channel in range(count):
        for j in range(QUANTILES):
            level = <int64_t>decays[channel].rows[ROW_AREA] * (2 * j + 1) // (2 * QUANTILES)
            features[channel * QUANTILES + j] = time_of(channels + channel, decays + channel, measurements + channel, level)


cdef void concatenated_cdt(
    const Channel *channels, int count, const Decay *decays, const Measurement *measurements, int32_t *features
) noexcept nogil:
    """The paper's CDT: of the decays laid end to end, each scaled to start at 1. Times are Q16 ns.

    A channel's mass is its area over its first value, in Q16 and held to 2^26.
    """
    cdef int64_t masses[MAX_CHANNELS]
    cdef int64_t total = 0
    cdef int64_t before = 0  # the mass of the channels before the one that holds a level
    cdef int64_t level
    cdef int quantiles = count * QUANTILES
    cdef int channel, j
    for channel in range(count):
        masses[channel] = scaled(decays[channel].rows[ROW_AREA], 16) // decays[channel].rows[ROW_START]
        masses[channel] = min(masses[channel], 1 << 26)
        total += masses[channel]
    channel = 0
    for j in range(quantiles):
        level = total * (2 * j + 1) // (2 * quantiles)
        while level >= before + masses[channel]:
            before += masses[channel]
            channel += 1
        level = (level - before) * decays[channel].rows[ROW_AREA] // masses[channel]
        features[j] = time_of(channels + channel, decays + channel, measurements + channel, level)
        features[j] += channel * channels.limits.window_ns_q16


cdef inline int32_t time_of(
    const Channel *channel, const Decay *decay, const Measurement *measurement, int64_t level
) noexcept nogil:
    """Invert the cumulative decay by bisection and linear interpolation. The result is within the window."""
    cdef const int32_t *cumulative = decay.rows + SUMMARY_ROWS
    cdef int node = 0
    cdef int nodes = CDF_NODES - 1
    cdef int half
    while nodes > 1:
        half = nodes >> 1
        node += half if cumulative[node + half] <= level else 0
        nodes -= half
    cdef int64_t rise = max(<int64_t>cumulative[node + 1] - cumulative[node], 1)
    cdef int64_t part = max(0, min(level - cumulative[node], rise))
    cdef const int32_t *times = channel.node_ns_q16 + node
    return <int32_t>(times[0] + (times[1] - times[0]) * part // rise - measurement.onset_ns_q16)
