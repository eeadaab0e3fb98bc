from libc.stdint cimport int16_t, int32_t, uint32_t

from flimcart_kernel.chain._fixed cimport Simd, Survey
from flimcart_kernel.chain._layout cimport UNKNOWNS


cdef extern from "triangle.h" nogil:
    ctypedef struct Axis:
        int32_t unit[UNKNOWNS]
        int32_t r[UNKNOWNS]

    ctypedef struct Inverse:
        int32_t factor
        int shift

    uint32_t solve_multipliers(const Axis *, const int *, const Inverse *, const int32_t *, int, int32_t *)


cdef struct Cone:  # a cold start has no active rows and no slots taken
    Axis axes[UNKNOWNS]  # active row j lies in the span of axes 0 to j
    int32_t x[UNKNOWNS]  # the target, less its part along the active rows
    int32_t along[UNKNOWNS]  # that part, on each axis
    int slots[UNKNOWNS]  # a row keeps its slot when one before it leaves, so r never has to move
    Inverse diagonals[UNKNOWNS]  # of each active row's part along its own axis
    int32_t multipliers[UNKNOWNS]
    int32_t row[UNKNOWNS]  # the next to join
    Survey survey
    const Simd *simd
    const int32_t *rows
    const int16_t *rows_q14
    int steps_left, active, slots_taken


cdef bint project(Cone *cone, bint rough) noexcept nogil
