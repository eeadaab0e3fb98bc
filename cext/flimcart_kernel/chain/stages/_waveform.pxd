from libc.stdint cimport int16_t

from flimcart_kernel.chain._layout cimport Channel, Disagreement, Measurement, Waveform


cdef int prepare(
    const Channel *channel, const int16_t *shots, Waveform *wave, Disagreement *disagreement, Measurement *out
) noexcept nogil
