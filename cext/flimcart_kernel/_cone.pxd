from libc.stdint cimport int32_t, int64_t

from flimcart_kernel._fixed cimport Simd
from flimcart_kernel._layout cimport UNKNOWNS


cdef struct Cone:
    const Simd *simd
    const int32_t *rows
    int active, steps_left
    int32_t x[UNKNOWNS]  # the target, less its part along the active rows
    int32_t along[UNKNOWNS]  # that part, in the basis u
    int32_t u[UNKNOWNS][UNKNOWNS]  # Q30, orthonormal: active row j is Σ r[j][i] u[i] over i ≤ j
    int32_t r[UNKNOWNS][UNKNOWNS]  # Q30
    int64_t multipliers[UNKNOWNS]


cdef bint project(Cone *cone) noexcept nogil
