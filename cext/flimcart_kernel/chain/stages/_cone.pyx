"""Projection onto the cone {x: rows · x ≤ 0}, by Lawson and Hanson's active-set method on the dual."""

from math import isqrt

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy, memset

from flimcart_kernel.chain._fixed cimport *
from flimcart_kernel.chain._layout cimport COARSE_ROWS, CONE_ROWS, UNKNOWNS


cdef enum:
    TOLERANCE = 64  # in steps of x: above the rounding that the updates gather, far below the noise
    COARSE_TOLERANCE = 1 << 10
    INDEPENDENT = 1 << 10  # the least Q30 distance of a new row from the span of the active ones
    NEARLY_DEPENDENT = 1 << 27

# Q30 inverse roots of (i + 1/2) / 512, for i from 128: within 0.2% of any value in that step.
cdef int64_t INVERSE_ROOTS[512]
for step in range(128, 512):
    INVERSE_ROOTS[step] = isqrt(2**70 // (2 * <object>step + 1))


cdef bint project(Cone *cone, bint rough) noexcept nogil:
    """Replace cone.x, whose norm is below 2^29, by its projection. Returns false if the steps ran out.

    A `rough` projection heeds only the coarse rows. The rows that were active after the last call are the
    warm start. Rows and basis are Q30 unit vectors and products are summed in 64 bits, so no vector outgrows x.
    """
    cdef int32_t violations[CONE_ROWS]
    cdef int row
    deflate(cone, 0, cone.active, cone.x, cone.along)
    if not release_rows(cone):
        return False
    # The first rows sample the whole cone thinly, which settles most of the answer at a quarter of the cost.
    cdef int rows = COARSE_ROWS
    while True:
        row = cone.simd.matvec32(cone.rows, cone.x, rows, UNKNOWNS, 30, violations)
        if violations[row] > (COARSE_TOLERANCE if rows == COARSE_ROWS else TOLERANCE) and activate(cone, row):
            if not release_rows(cone):
                return False
        elif rough or rows == CONE_ROWS:
            return True
        else:
            rows = CONE_ROWS


cdef inline void deflate(const Cone *cone, int first, int end, int32_t *vector, int32_t *along) noexcept nogil:
    """Remove the parts of `vector` along some axes, and keep their sizes. Two loops let the products overlap."""
    cdef int j
    for j in range(first, end):
        along[j] = <int32_t>rounded(cone.simd.dot32(cone.axes[j].unit, vector, UNKNOWNS), 30)
    for j in range(first, end):
        cone.simd.scale_add32(cone.axes[j].unit, -along[j], UNKNOWNS, vector)


cdef inline int32_t normalize(int32_t *vector, int n, int64_t energy) noexcept nogil:
    """Scale a vector, whose sum of squares is `energy` (1 to 2^61), to a Q30 unit. Returns its norm."""
    cdef int up = headroom(energy, 31)
    cdef int64_t square = energy << 2 * up >> 31  # Q31, in [1/4, 1)
    cdef int64_t inverse = INVERSE_ROOTS[square >> 22]
    cdef int i
    for i in range(2):  # each Newton step squares the error
        inverse = inverse * ((<int64_t>3 << 30) - rounded(rounded(square * inverse, 31) * inverse, 30)) >> 31
    for i in range(n):
        vector[i] = <int32_t>rounded(vector[i] * inverse, 31 - up)
    return <int32_t>rounded(square * inverse, 30 + up)


cdef bint activate(Cone *cone, int row) noexcept nogil:
    """Add a row by Gram-Schmidt, twice if need be. Returns false if the active rows already span it."""
    cdef int new = cone.active, j
    if new == UNKNOWNS:
        return False
    cdef const int32_t *entry = cone.rows + row // BLOCK_ROWS * BLOCK_ROWS * UNKNOWNS + row % BLOCK_ROWS
    cdef int32_t *unit = cone.axes[new].unit
    cdef int32_t along[UNKNOWNS]
    cdef int slot = bit_length(~cone.slots_taken & (cone.slots_taken + 1)) - 1
    for j in range(UNKNOWNS):
        unit[j] = entry[j * BLOCK_ROWS]
    deflate(cone, 0, new, unit, along)
    for j in range(new):
        cone.axes[j].r[slot] = along[j]
    cdef int64_t energy = cone.simd.dot32(unit, unit, UNKNOWNS)
    if energy < INDEPENDENT * INDEPENDENT:
        return False
    memset(cone.axes[new].r, 0, sizeof(cone.axes[new].r))
    cone.axes[new].r[slot] = normalize(unit, UNKNOWNS, energy)
    if energy < <int64_t>NEARLY_DEPENDENT * NEARLY_DEPENDENT:
        # What little was left of the row is partly rounding, which normalising has magnified.
        deflate(cone, 0, new, unit, along)
        normalize(unit, UNKNOWNS, cone.simd.dot32(unit, unit, UNKNOWNS))
    cone.slots[new] = slot
    cone.slots_taken |= 1 << slot
    deflate(cone, new, new + 1, cone.x, cone.along)
    cone.multipliers[new] = 0
    cone.active += 1
    return True


cdef bint release_rows(Cone *cone) noexcept nogil:
    """Drop active rows until no multiplier is negative. Returns false if the steps ran out."""
    cdef int64_t trial[UNKNOWNS]
    cdef int64_t share, least_share
    cdef int j, leaving
    while cone.steps_left > 0:
        cone.steps_left -= 1
        solve_multipliers(cone, trial)
        # Move from the last multipliers towards these until the first one reaches zero.
        leaving, least_share = -1, <int64_t>1 << 33
        for j in range(cone.active):
            if trial[j] < 0:
                share = (cone.multipliers[j] << 32) // (cone.multipliers[j] - trial[j])
                if share < least_share:
                    leaving, least_share = j, share
        if leaving < 0:
            memcpy(cone.multipliers, trial, cone.active * sizeof(int64_t))
            return True
        for j in range(cone.active):
            cone.multipliers[j] = max(cone.multipliers[j] + ((trial[j] - cone.multipliers[j]) * least_share >> 32), 0)
        release(cone, leaving)
    return False


cdef inline void solve_multipliers(const Cone *cone, int64_t *multipliers) noexcept nogil:
    """Solve r × multipliers = along, up to a positive factor that keeps every one below 2^28.

    Nearly dependent rows make them huge. Clipping would make the method cycle, but a common factor
    changes neither which row leaves nor x. With Q30 r, 16 products and `along` fit 63 bits.
    """
    cdef int64_t total, diagonal
    cdef int j, later, excess, down = 0
    for j in range(cone.active - 1, -1, -1):
        total = cone.along[j] * (<int64_t>1 << 30) >> down
        for later in range(j + 1, cone.active):
            total -= cone.axes[j].r[cone.slots[later]] * multipliers[later]
        diagonal = max(cone.axes[j].r[cone.slots[j]], 1)
        excess = bit_length(max(total, -total)) - bit_length(diagonal) - 27
        if excess > 0:
            total >>= excess
            down = min(down + excess, 62)
            for later in range(j + 1, cone.active):
                multipliers[later] >>= excess
        multipliers[j] = total // diagonal


cdef void release(Cone *cone, int leaving) noexcept nogil:
    """Remove an active row. Givens rotations make r triangular again, and free the last basis vector."""
    cdef int last = cone.active - 1, j
    cdef int32_t turn[2]
    cdef int64_t first, second
    cone.slots_taken &= ~(1 << cone.slots[leaving])
    for j in range(leaving, last):
        cone.slots[j], cone.multipliers[j] = cone.slots[j + 1], cone.multipliers[j + 1]
        turn[0], turn[1] = cone.axes[j].r[cone.slots[j]], cone.axes[j + 1].r[cone.slots[j]]
        normalize(turn, 2, <int64_t>turn[0] * turn[0] + <int64_t>turn[1] * turn[1])
        cone.simd.rotate32(turn[0], turn[1], 2 * UNKNOWNS, <int32_t *>&cone.axes[j], <int32_t *>&cone.axes[j + 1])
        first, second = cone.along[j], cone.along[j + 1]
        cone.along[j] = <int32_t>rounded(turn[0] * first + turn[1] * second, 30)
        cone.along[j + 1] = <int32_t>rounded(turn[0] * second - turn[1] * first, 30)
    cone.simd.scale_add32(cone.axes[last].unit, cone.along[last], UNKNOWNS, cone.x)
    cone.active = last
