"""Projection onto the cone {x: rows · x ≤ 0}, by Lawson and Hanson's active-set method on the dual.

The *active* rows are those that x is held to touch. They are kept as orthonormal axes, and x is the target
less its part along those. The most violated row joins them. If that makes any row's multiplier negative, so
that it pulls where it should push, that row is released. This repeats until no row is violated.
"""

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
cdef enum:
    FIRST_ROOT = 256
    ROOTS = 1025
    ROOT_STEP_BITS = 21  # of a Q31 square

cdef uint32_t INVERSE_ROOTS[ROOTS]
for step in range(FIRST_ROOT, ROOTS):
    INVERSE_ROOTS[step] = isqrt(2**70 // <object>step)


cdef bint project(Cone *cone, bint rough) noexcept nogil:
    """Replace cone.x, whose norm is below 2^29, by its projection. Returns false if the steps ran out.

    A `rough` projection heeds only the coarse rows. The rows that were active after the last call are the
    warm start. Rows and basis are Q30 unit vectors and products are summed in 64 bits, so no vector outgrows x.
    """
    cdef Worst worst
    if rough:
        fetch(INVERSE_ROOTS + <int>FIRST_ROOT, (ROOTS - FIRST_ROOT) * sizeof(uint32_t))
    cone.simd.deflate(cone.axes[0].unit, cone.active, cone.x, cone.x, cone.along)
    if not release_rows(cone):
        return False
    # The first rows sample the whole cone thinly, which settles most of the answer at a quarter of the cost.
    cdef int32_t tolerance = ROUGH_TOLERANCE if rough else COARSE_TOLERANCE
    cdef bint violated = survey(cone, COARSE_BLOCKS, 0).value > tolerance
    while violated and activate(cone):
        if not release_rows(cone):
            return False
        violated = find_violated(cone, COARSE_BLOCKS, tolerance)
    if rough:
        return True
    # From here x moves little, so only the rows that it nearly touches need be watched until the end.
    while True:
        worst = survey(cone, ALL_BLOCKS, -NEAR)
        if not (worst.value > TOLERANCE and activate(cone)):
            return True
        if not release_rows(cone):
            return False
        if worst.near_blocks == ALL_BLOCKS:
            continue
        while find_violated(cone, worst.near_blocks, TOLERANCE) and activate(cone):
            if not release_rows(cone):
                return False
        if not find_violated(cone, ~worst.near_blocks, TOLERANCE):
            return True


cdef inline Worst survey(Cone *cone, uint32_t blocks, int32_t near) noexcept nogil:
    """Find the worst row of these blocks, and keep what `find_violated` needs to search them faster."""
    memcpy(cone.survey.x, cone.x, sizeof(cone.x))
    return cone.simd.worst_row(cone.rows, cone.x, blocks, near, cone.survey.products, cone.row)


cdef inline bint find_violated(Cone *cone, uint32_t blocks, int32_t tolerance) noexcept nogil:
    """Whether the worst row of these surveyed blocks is past the tolerance. If so, it is cone.row."""
    if blocks and cone.simd.screen:
        blocks = cone.simd.screen(cone.rows_q14, &cone.survey, cone.x, blocks, tolerance)
    return blocks != 0 and cone.simd.worst_row(cone.rows, cone.x, blocks, 0, NULL, cone.row).value > tolerance


cdef inline Inverse inverse_norm(int64_t energy) noexcept nogil:
    """One over the norm of a vector whose sum of squares is 1 to 2^61."""
    cdef int up = headroom(energy, 31)
    cdef int64_t square = energy << 2 * up >> 31  # Q31, in [1/4, 1)
    cdef const uint32_t *near = INVERSE_ROOTS + (square >> ROOT_STEP_BITS)
    cdef int64_t beyond = square & ((1 << ROOT_STEP_BITS) - 1)
    cdef int64_t root = near[0] + ((<int64_t>near[1] - near[0]) * beyond >> ROOT_STEP_BITS)
    # One step of Newton's method squares the error.
    root = root * ((<int64_t>3 << 30) - rounded(rounded(root * root, 30) * square, 31)) >> 31
    return Inverse(<int32_t>min(root, (<int64_t>1 << 31) - 1), 31 - up)


cdef bint activate(Cone *cone) noexcept nogil:
    """Add a row by Gram-Schmidt, twice if need be. Returns false if the active rows already span it."""
    cdef int new = cone.active
    cdef int j
    if new == UNKNOWNS:
        return False
    cdef int32_t *unit = cone.axes[new].unit
    cdef int32_t along[UNKNOWNS]
    cdef Inverse inverse
    cdef int slot = lowest_bit(~cone.slots_taken)
    cdef int64_t energy = cone.simd.deflate(cone.axes[0].unit, new, cone.row, unit, along)
    for j in range(new):
        cone.axes[j].r[slot] = along[j]
    if energy < INDEPENDENT * INDEPENDENT:
        return False
    memset(cone.axes[new].r, 0, sizeof(cone.axes[new].r))
    inverse = inverse_norm(energy)
    cone.diagonals[new] = inverse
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
    cdef int32_t trial[UNKNOWNS]
    cdef int64_t share, least_share
    cdef uint32_t negative  # a bit for each row whose trial multiplier is
    cdef int j, leaving
    while cone.steps_left > 0:
        cone.steps_left -= 1
        negative = solve_multipliers(cone.axes, cone.slots, cone.diagonals, cone.along, cone.active, trial)
        if not negative:
            memcpy(cone.multipliers, trial, sizeof(trial))
            return True
        # Move from the last multipliers towards these until the first one reaches zero.
        leaving = lowest_bit(negative)
        least_share = share_to_zero(cone.multipliers[leaving], trial[leaving])
        negative &= negative - 1  # clears its lowest bit
        while negative:
            j = lowest_bit(negative)
            share = share_to_zero(cone.multipliers[j], trial[j])
            if share < least_share:
                leaving = j
                least_share = share
            negative &= negative - 1
        for j in range(cone.active):
            share = (trial[j] - cone.multipliers[j]) * least_share >> 32
            cone.multipliers[j] = max(cone.multipliers[j] + <int32_t>share, 0)
        release(cone, leaving)
    return False


cdef inline int64_t share_to_zero(int64_t multiplier, int64_t trial) noexcept nogil:
    """The Q32 share of the way from a multiplier of at least 0 to a negative trial, at which it is zero."""
    return (multiplier << 32) // (multiplier - trial)


cdef void release(Cone *cone, int leaving) noexcept nogil:
    """Remove an active row. Givens rotations make r triangular again, and free the last basis vector."""
    cdef int last = cone.active - 1
    cdef int j, slot
    cdef Axis *axis = cone.axes + leaving
    cdef Inverse inverse
    cdef int64_t first = axis.r[cone.slots[min(leaving + 1, last)]]
    cdef int64_t second, cos, sin, here, there
    cone.slots_taken &= ~(1 << cone.slots[leaving])
    for j in range(leaving, last):
        cone.slots[j] = cone.slots[j + 1]
        cone.multipliers[j] = cone.multipliers[j + 1]
        second = axis[1].r[cone.slots[j]]
        inverse = inverse_norm(first * first + second * second)
        cone.diagonals[j] = inverse
        cos = <int32_t>rounded(first * inverse.factor, inverse.shift)
        sin = <int32_t>rounded(second * inverse.factor, inverse.shift)
        # What the next rotation needs of this one, so that it need not wait for the vectors.
        slot = cone.slots[min(j + 2, last)]
        first = <int32_t>rounded(cos * axis[1].r[slot] - sin * axis.r[slot], 30)
        cone.simd.rotate32(<int32_t>cos, <int32_t>sin, <int32_t *>axis, <int32_t *>(axis + 1))
        here = cone.along[j]
        there = cone.along[j + 1]
        cone.along[j] = <int32_t>rounded(cos * here + sin * there, 30)
        cone.along[j + 1] = <int32_t>rounded(cos * there - sin * here, 30)
        axis += 1
    cone.simd.scale_add32(cone.axes[last].unit, cone.along[last], UNKNOWNS, cone.x)
    cone.active = last
