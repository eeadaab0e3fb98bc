# Fixed-point helpers and the vector primitives. Qn means n fractional bits.

from libc.stdint cimport int16_t, int32_t, int64_t, uint32_t, uint64_t


cdef extern from "simd.h" nogil:
    enum:
        FIR_TAPS
        BLOCK_ROWS

    ctypedef struct CacheLine:
        int32_t values[16]

    ctypedef struct Worst:
        int32_t value
        uint32_t near_blocks

    ctypedef struct Survey:
        int32_t x[16]
        int32_t products[256]

    ctypedef struct Simd:
        const char *name
        void (*extent16)(const int16_t *, int, int32_t *, int32_t *) noexcept nogil
        void (*sum8)(const int16_t *, int, int32_t *) noexcept nogil
        int32_t (*dot16)(const int16_t *, const int16_t *, int) noexcept nogil
        void (*fir16)(const int16_t *const *, const int16_t *const *, int, int, int32_t *) noexcept nogil
        void (*add_shots)(const int16_t *const *, int, int, int, int32_t *) noexcept nogil
        void (*curvature)(const int32_t *, int, int16_t *) noexcept nogil
        void (*lower32)(int32_t *, int, int32_t, int) noexcept nogil
        int32_t (*magnitude_bits)(const int32_t *, int) noexcept nogil
        int64_t (*dot32)(const int32_t *, const int32_t *, int) noexcept nogil
        void (*fir32)(const int32_t *, const int32_t *, int, int32_t *) noexcept nogil
        void (*scale_add32)(const int32_t *, int32_t, int, int32_t *) noexcept nogil
        void (*matvec32)(const int32_t *, const int32_t *, int, int, int, int32_t *) noexcept nogil
        void (*scale16)(int32_t *, int32_t, int) noexcept nogil
        void (*rotate32)(int32_t, int32_t, int32_t *, int32_t *) noexcept nogil
        int64_t (*deflate)(const int32_t *, int, const int32_t *, int32_t *, int32_t *) noexcept nogil
        Worst (*worst_row)(const int32_t *, const int32_t *, uint32_t, int32_t, int32_t *, int32_t *) noexcept nogil
        uint32_t (*screen)(const int16_t *, const Survey *, const int32_t *, uint32_t, int32_t) noexcept nogil

    void prefetch(const void *)
    int highest_bit(uint64_t)
    int lowest_bit(uint32_t)
    const Simd *simd_scalar()
    const Simd *simd_avx2()
    const Simd *simd_avx512()
    const Simd *simd_neon()


cdef inline void fetch(const void *start, size_t size) noexcept nogil:
    """Start to load these bytes. Between points the caches go cold, and misses cost less together than in turn."""
    cdef size_t line
    for line in range((size + 63) >> 6):
        prefetch(<const char *>start + 64 * line)


cdef inline int bit_length(int64_t value) noexcept nogil:
    """For a value of at least 0. Zero counts as one bit."""
    return highest_bit(<uint64_t>value | 1) + 1


cdef inline int64_t rounded(int64_t value, int shift) noexcept nogil:
    """value / 2^shift, half up, for a shift of 1 to 62."""
    return (value + (<int64_t>1 << (shift - 1))) >> shift


cdef inline int64_t scaled(int64_t value, int exponent) noexcept nogil:
    """value × 2^exponent. It multiplies, because C leaves the left shift of a negative value undefined."""
    if exponent >= 0:
        return value * (<int64_t>1 << exponent)
    return rounded(value, min(-exponent, 62))


cdef inline int64_t clamped(int64_t value, int64_t limit) noexcept nogil:
    return max(-limit, min(value, limit))


cdef inline int headroom(int64_t energy, int bits) noexcept nogil:
    """The exponent that brings a vector with this sum of squares to a norm in [2^(bits-1), 2^bits)."""
    return bits - (bit_length(energy) + 1) // 2


cdef inline int32_t magnitude(int32_t value) noexcept nogil:
    return -value if value < 0 else value
