from libc.stdint cimport int32_t, int64_t

from flimcart_kernel.chain._fixed cimport Simd
from flimcart_kernel.chain._layout cimport UNKNOWNS


cdef struct Axis:  # one of an orthonormal basis of the active rows; Q30, and rotated as one array
    int32_t unit[UNKNOWNS]
    int32_t r[UNKNOWNS]  # by slot: each active row's part along this axis

cdef struct Inverse:  # of a norm: a vector times `factor`, over 2^shift, is a Q30 unit
    int32_t factor
    int shift

cdef struct Cone:  # a cold start has no active rows and no slots taken
    const Simd *simd
    const int32_t *rows
    int steps_left, active, slots_taken
    int32_t x[UNKNOWNS]  # the target, less its part along the active rows
    int32_t along[UNKNOWNS]  # that part, on each axis
    Axis axes[UNKNOWNS]  # active row j lies in the span of axes 0 to j
    int slots[UNKNOWNS]  # a row keeps its slot when one before it leaves, so r never has to move
    Inverse diagonals[UNKNOWNS]  # of each active row's part along its own axis
    int64_t multipliers[UNKNOWNS]


cdef bint project(Cone *cone, bint rough) noexcept nogil
