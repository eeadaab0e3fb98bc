"""Projection onto the cone {x: rows · x ≤ 0}, by Lawson and Hanson's active-set method on the dual."""

from libc.stdint cimport int32_t, int64_t

from flimcart_kernel._fixed cimport *
from flimcart_kernel._layout cimport COARSE_ROWS, CONE_ROWS, UNKNOWNS


cdef enum:
    TOLERANCE = 32  # in steps of x: above the rounding that the updates gather, far below the noise
    INDEPENDENT = 1 << 10  # the least Q30 distance of a new row from the span of the active ones


cdef bint project(Cone *cone) noexcept nogil:
    """Replace cone.x, whose norm is below 2^29, by its projection. Returns false if the steps ran out.

    The rows that were active after the last call are the warm start. Rows and basis are Q30 unit vectors
    and products are summed in 64 bits, so no vector outgrows x.
    """
    cdef int32_t violations[CONE_ROWS]
    cdef int row, j
    for j in range(cone.active):
        cone.along[j] = deflate(cone.simd, cone.u[j], cone.x)
    if not release_rows(cone):
        return False
    # The first rows sample the whole cone thinly, which settles most of the answer at a quarter of the cost.
    cdef int rows = CONE_ROWS if cone.active else COARSE_ROWS
    while True:
        row = cone.simd.matvec32(cone.rows, cone.x, rows, UNKNOWNS, 30, violations)
        if violations[row] > TOLERANCE and activate(cone, row):
            if not release_rows(cone):
                return False
        elif rows == CONE_ROWS:
            return True
        else:
            rows = CONE_ROWS


cdef inline int32_t deflate(const Simd *simd, const int32_t *unit, int32_t *vector) noexcept nogil:
    """Remove the part of `vector` along `unit`, and return its size."""
    cdef int32_t along = <int32_t>rounded(simd.dot32(unit, vector, UNKNOWNS), 30)
    simd.scale_add32(unit, -along, UNKNOWNS, vector)
    return along


cdef inline int32_t normalize(int32_t *vector, int n, int64_t energy) noexcept nogil:
    """Scale a vector, whose sum of squares is `energy` (1 to 2^61), to a Q30 unit. Returns its norm."""
    cdef int up = headroom(energy, 31)
    cdef int64_t square = energy << 2 * up >> 31  # Q31, in [1/4, 1)
    # Newton's iteration for the inverse root, in Q30: a line is within 9%, and each step squares the error.
    cdef int64_t inverse = (<int64_t>273 << 23) - (square * 39 >> 6)
    cdef int i
    for i in range(4):
        inverse = inverse * ((<int64_t>3 << 30) - rounded(rounded(square * inverse, 31) * inverse, 30)) >> 31
    for i in range(n):
        vector[i] = <int32_t>rounded(vector[i] * inverse, 31 - up)
    return <int32_t>rounded(square * inverse, 30 + up)


cdef bint activate(Cone *cone, int row) noexcept nogil:
    """Add a row by modified Gram-Schmidt. Returns false if the active rows already span it."""
    cdef int new = cone.active, j
    if new == UNKNOWNS:
        return False
    cdef const int32_t *entry = cone.rows + row // BLOCK_ROWS * BLOCK_ROWS * UNKNOWNS + row % BLOCK_ROWS
    cdef int32_t *unit = cone.u[new]
    for j in range(UNKNOWNS):
        unit[j] = entry[j * BLOCK_ROWS]
    for j in range(new):
        cone.r[new][j] = deflate(cone.simd, cone.u[j], unit)
    cdef int64_t energy = cone.simd.dot32(unit, unit, UNKNOWNS)
    if energy < INDEPENDENT * INDEPENDENT:
        return False
    cone.r[new][new] = normalize(unit, UNKNOWNS, energy)
    cone.along[new] = deflate(cone.simd, unit, cone.x)
    cone.multipliers[new] = 0
    cone.active += 1
    return True


cdef bint release_rows(Cone *cone) noexcept nogil:
    """Drop active rows until every multiplier is positive. Returns false if the steps ran out.

    Multipliers have the scale of x and saturate at 2^35; with r cut to Q23, 16 products fit 63 bits.
    Only their signs and ratios are used, so x does not inherit their rounding.
    """
    cdef int64_t trial[UNKNOWNS]
    cdef int64_t total, share, least_share
    cdef int j, later, leaving
    while cone.steps_left > 0:
        cone.steps_left -= 1
        leaving, least_share = -1, 1 << 25
        for j in range(cone.active - 1, -1, -1):
            total = cone.along[j] * (<int64_t>1 << 23)
            for later in range(j + 1, cone.active):
                total -= (cone.r[later][j] >> 7) * trial[later]
            trial[j] = clamped(total // max(cone.r[j][j] >> 7, 1), <int64_t>1 << 35)
            if trial[j] < 0:
                share = (cone.multipliers[j] << 24) // (cone.multipliers[j] - trial[j])
                if share < least_share:
                    leaving, least_share = j, share
        if leaving < 0:
            for j in range(cone.active):
                cone.multipliers[j] = trial[j]
            return True
        for j in range(cone.active):
            cone.multipliers[j] = max(cone.multipliers[j] + ((trial[j] - cone.multipliers[j]) * least_share >> 24), 0)
        release(cone, leaving)
    return False


cdef void release(Cone *cone, int leaving) noexcept nogil:
    """Remove an active row. Givens rotations make r triangular again, and free the last basis vector."""
    cdef int last = cone.active - 1, j, i
    cdef int32_t turn[2]
    cdef int32_t norm
    for j in range(leaving, last):
        turn[0], turn[1] = cone.r[j + 1][j], cone.r[j + 1][j + 1]
        norm = normalize(turn, 2, <int64_t>turn[0] * turn[0] + <int64_t>turn[1] * turn[1])
        for i in range(j):
            cone.r[j][i] = cone.r[j + 1][i]
        cone.r[j][j] = norm
        for i in range(j + 2, cone.active):
            rotate(turn[0], turn[1], &cone.r[i][j], &cone.r[i][j + 1])
        for i in range(UNKNOWNS):
            rotate(turn[0], turn[1], &cone.u[j][i], &cone.u[j + 1][i])
        rotate(turn[0], turn[1], &cone.along[j], &cone.along[j + 1])
        cone.multipliers[j] = cone.multipliers[j + 1]
    cone.simd.scale_add32(cone.u[last], cone.along[last], UNKNOWNS, cone.x)
    cone.active = last


cdef inline void rotate(int64_t cos, int64_t sin, int32_t *a, int32_t *b) noexcept nogil:
    a[0], b[0] = <int32_t>rounded(cos * a[0] + sin * b[0], 30), <int32_t>rounded(cos * b[0] - sin * a[0], 30)
