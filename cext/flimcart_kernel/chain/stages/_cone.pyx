"""Projection onto the cone {x: rows · x ≤ 0}, by Lawson and Hanson's active-set method on the dual."""

from math import isqrt

from libc.stdint cimport int32_t, int64_t, uint32_t
from libc.string cimport memcpy, memset

from flimcart_kernel.chain._fixed cimport *
from flimcart_kernel.chain._layout cimport COARSE_ROWS, CONE_ROWS, UNKNOWNS


cdef enum:
    TOLERANCE = 64  # in steps of x: above the rounding that the updates gather, far below the noise
    ROUGH_TOLERANCE = 1 << 10  # a looser one would move the timing, and with it the result
    COARSE_TOLERANCE = 1 << 13
    NEAR = 1 << 12
    INDEPENDENT = 1 << 10  # the least Q30 distance of a new row from the span of the active ones
    NEARLY_DEPENDENT = 1 << 27

cdef uint32_t ALL_BLOCKS = (1 << <object>(CONE_ROWS // BLOCK_ROWS)) - 1
cdef uint32_t COARSE_BLOCKS = (1 << COARSE_ROWS // BLOCK_ROWS) - 1

# Q30 inverse roots of i / 1024, for i from 256. Between them, a straight line is within 2e-6.
cdef int64_t INVERSE_ROOTS[1025]
for step in range(256, 1025):
    INVERSE_ROOTS[step] = isqrt(2**70 // <object>step)


cdef bint project(Cone *cone, bint rough) noexcept nogil:
    """Replace cone.x, whose norm is below 2^29, by its projection. Returns false if the steps ran out.

    A `rough` projection heeds only the coarse rows. The rows that were active after the last call are the
    warm start. Rows and basis are Q30 unit vectors and products are summed in 64 bits, so no vector outgrows x.
    """
    cdef int32_t row[UNKNOWNS]
    cdef Worst worst
    cone.simd.deflate(cone.axes[0].unit, cone.active, cone.x, cone.x, cone.along)
    if not release_rows(cone):
        return False
    # The first rows sample the whole cone thinly, which settles most of the answer at a quarter of the cost.
    while True:
        worst = cone.simd.worst_row(cone.rows, cone.x, COARSE_BLOCKS, 0, row)
        if not (worst.value > (ROUGH_TOLERANCE if rough else COARSE_TOLERANCE) and activate(cone, row)):
            break
        if not release_rows(cone):
            return False
    if rough:
        return True
    # From here x moves little, so only the rows that it nearly touches need be watched until the end.
    cdef uint32_t blocks = ALL_BLOCKS
    while True:
        worst = cone.simd.worst_row(cone.rows, cone.x, blocks, -NEAR, row)
        if worst.value > TOLERANCE and activate(cone, row):
            if not release_rows(cone):
                return False
            if blocks == ALL_BLOCKS:
                blocks = worst.near_blocks
        elif blocks == ALL_BLOCKS:
            return True
        else:
            blocks = ALL_BLOCKS


cdef inline Inverse inverse_norm(int64_t energy) noexcept nogil:
    """For a vector whose sum of squares is 1 to 2^61."""
    cdef int up = headroom(energy, 31)
    cdef int64_t square = energy << 2 * up >> 31  # Q31, in [1/4, 1)
    cdef const int64_t *near = INVERSE_ROOTS + (square >> 21)
    cdef int64_t root = near[0] + ((near[1] - near[0]) * (square & 0x1FFFFF) >> 21)
    # One step of Newton's method squares the error.
    root = root * ((<int64_t>3 << 30) - rounded(rounded(root * root, 30) * square, 31)) >> 31
    return Inverse(<int32_t>min(root, (<int64_t>1 << 31) - 1), 31 - up)


cdef bint activate(Cone *cone, const int32_t *row) noexcept nogil:
    """Add a row by Gram-Schmidt, twice if need be. Returns false if the active rows already span it."""
    cdef int new = cone.active, j
    if new == UNKNOWNS:
        return False
    cdef int32_t *unit = cone.axes[new].unit
    cdef int32_t along[UNKNOWNS]
    cdef Inverse inverse
    cdef int slot = bit_length(~cone.slots_taken & (cone.slots_taken + 1)) - 1
    cdef int64_t energy = cone.simd.deflate(cone.axes[0].unit, new, row, unit, along)
    for j in range(new):
        cone.axes[j].r[slot] = along[j]
    if energy < INDEPENDENT * INDEPENDENT:
        return False
    memset(cone.axes[new].r, 0, sizeof(cone.axes[new].r))
    inverse = cone.diagonals[new] = inverse_norm(energy)
    cone.axes[new].r[slot] = <int32_t>rounded(rounded(energy, inverse.shift) * inverse.factor, 30)
    cone.simd.scale16(unit, inverse.factor, inverse.shift)
    if energy < <int64_t>NEARLY_DEPENDENT * NEARLY_DEPENDENT:
        # What little was left of the row is partly rounding, which normalising has magnified.
        inverse = inverse_norm(cone.simd.deflate(cone.axes[0].unit, new, unit, unit, along))
        cone.simd.scale16(unit, inverse.factor, inverse.shift)
    cone.slots[new] = slot
    cone.slots_taken |= 1 << slot
    cone.simd.deflate(unit, 1, cone.x, cone.x, cone.along + new)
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
    cdef int64_t totals[UNKNOWNS]
    cdef int64_t total
    cdef int j, other, slot, excess
    for j in range(cone.active):
        totals[j] = cone.along[j] * (<int64_t>1 << 30)
    for j in range(cone.active - 1, -1, -1):
        total = totals[j] >> max(cone.diagonals[j].shift - 4, 0)
        if not -(<int64_t>1 << 31) < total < <int64_t>1 << 31:
            excess = bit_length(max(total, -total)) - 31
            total >>= excess
            for other in range(j):
                totals[other] >>= excess
            for other in range(j + 1, cone.active):
                multipliers[other] >>= excess
        multipliers[j] = total = total * cone.diagonals[j].factor >> 34
        slot = cone.slots[j]
        for other in range(j - 1, -1, -1):
            totals[other] -= cone.axes[other].r[slot] * total


cdef void release(Cone *cone, int leaving) noexcept nogil:
    """Remove an active row. Givens rotations make r triangular again, and free the last basis vector."""
    cdef int last = cone.active - 1, j
    cdef int32_t turn[2]
    cdef Inverse inverse
    cdef int64_t first, second
    cone.slots_taken &= ~(1 << cone.slots[leaving])
    for j in range(leaving, last):
        cone.slots[j], cone.multipliers[j] = cone.slots[j + 1], cone.multipliers[j + 1]
        first, second = cone.axes[j].r[cone.slots[j]], cone.axes[j + 1].r[cone.slots[j]]
        inverse = cone.diagonals[j] = inverse_norm(first * first + second * second)
        turn[0] = <int32_t>rounded(first * inverse.factor, inverse.shift)
        turn[1] = <int32_t>rounded(second * inverse.factor, inverse.shift)
        cone.simd.rotate32(turn[0], turn[1], <int32_t *>&cone.axes[j], <int32_t *>&cone.axes[j + 1])
        first, second = cone.along[j], cone.along[j + 1]
        cone.along[j] = <int32_t>rounded(turn[0] * first + turn[1] * second, 30)
        cone.along[j + 1] = <int32_t>rounded(turn[0] * second - turn[1] * first, 30)
    cone.simd.scale_add32(cone.axes[last].unit, cone.along[last], UNKNOWNS, cone.x)
    cone.active = last
