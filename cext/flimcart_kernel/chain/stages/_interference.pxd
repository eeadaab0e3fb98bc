from libc.stdint cimport int16_t, int64_t

from flimcart_kernel.chain._layout cimport Channel, Disagreement, Shots


cdef void add_disagreement(const Channel *channel, const Shots *chosen, int64_t offset_q13, Disagreement *pooled) noexcept nogil
cdef bint is_disturbed(const Disagreement *pooled) noexcept nogil
