from libc.stdint cimport int32_t, int64_t

from flimcart_kernel.chain._layout cimport Channel, Decay, Measurement


cdef void per_channel_cdt(
    const Channel *channels, int count, const Decay *decays, const Measurement *measurements, int32_t *features
) noexcept nogil

cdef void concatenated_cdt(
    const Channel *channels, int count, const Decay *decays, const Measurement *measurements, int32_t *features
) noexcept nogil

cdef struct Planes:
    int count, features, exponent
    const int32_t *weights  # [count][features], × 2^exponent
    const int64_t *offsets  # [count], Q16
    int64_t threshold  # Q16

cdef int64_t score(const Planes *planes, const int32_t *features) noexcept nogil
