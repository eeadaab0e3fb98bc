from libc.stdint cimport int32_t

from flimcart_kernel.chain._layout cimport Channel, Decay, Measurement


cdef void per_channel_cdt(
    const Channel *channels, int count, const Decay *decays, const Measurement *measurements, int32_t *features
) noexcept nogil

cdef void concatenated_cdt(
    const Channel *channels, int count, const Decay *decays, const Measurement *measurements, int32_t *features
) noexcept nogil

cdef void tabulate(const Channel *channel, Decay *decay) noexcept nogil
