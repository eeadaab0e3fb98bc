from libc.stdint cimport int32_t

from flimcart_kernel.chain._layout cimport Channel, Decay, Measurement, Waveform


cdef int deconvolve(
    const Channel *channel, const Waveform *wave, Decay *decay, Measurement *out, int32_t *trace
) noexcept nogil
