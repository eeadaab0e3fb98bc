"""Finds how this patient differs from the population, from the points so far. docs/calls.md has the reasons.

The commonest tissue of the scan is its mode. That may be any healthy kind, or cancer, moved by the
patient's own shift. Each reading is weighed by how rare a patient it would take.
Positions are Q16 standard deviations within a patient, below 2^22.
"""

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy, memset

from flimcart_kernel.calls._bits cimport *
from flimcart_kernel.calls._planes cimport *

cdef enum:
    DISTINCT_SQUARE = 3 * ONE // 4  # for each dimension: how far a point must be from the last, to count
    WINDOW_VARIANCE = ONE // 2  # narrow enough to tell cancer's peak from healthy tissue's
    POINTS_A_SAMPLE = 3  # distinct points that tell as much of the mode as one independent point would
    LEAST_MODE_VARIANCE = ONE // 32
    DENSITY_BITS = 4  # a peak of half the density must look this much healthier, to be preferred
    SETTLED_POINTS = 100  # by this many, a minor kind's cost of being the commonest has doubled
    USUAL_ODD_SHARE = 3 * ONE // 16  # suspicion grows from this share of odd points, and is full a third above it
    LONGEST_WAIT = 64  # distinct points between one search for the mode and the next
    CLIMBS = 4


cdef void begin(const Priors *priors, History *history, int32_t *adaptation) noexcept nogil:
    cdef int64_t doubt = 0
    cdef int i
    memset(history, 0, sizeof(History))
    history.stride = 1
    adaptation[SUSPICION] = 0
    for i in range(priors.dimensions):
        adaptation[SHIFT + i] = 0
        doubt += priors.between[i]
    adaptation[SHARPNESS] = sharpness(doubt // priors.dimensions)


cdef void learn(const Priors *priors, History *history, const int32_t *point, bint odd, int32_t *adaptation) noexcept nogil:
    """Only a point that differs from the last one counts, so a resting probe teaches nothing.

    An `odd` point scored higher than most healthy points do.
    """
    cdef int dimensions = priors.dimensions, i
    cdef int64_t excess
    if history.distinct and square_between(point, history.last, dimensions) < DISTINCT_SQUARE * dimensions:
        return
    memcpy(history.last, point, dimensions * sizeof(int32_t))
    if history.distinct % history.stride == 0:
        if history.kept == MAX_KEPT:  # thin them evenly, so that the whole scan has a say
            history.kept, history.stride = MAX_KEPT // 2, 2 * history.stride
            for i in range(1, history.kept):
                memcpy(history.points[i], history.points[2 * i], sizeof(history.points[i]))
        memcpy(history.points[history.kept], point, dimensions * sizeof(int32_t))
        history.kept += 1
    history.distinct += 1
    history.odd += odd
    if history.distinct >= history.next_search:
        history.next_search = history.distinct + 1 + min(history.distinct // 12, LONGEST_WAIT)
        find_mode(priors, history)
        explain(priors, history.mode, history.distinct, adaptation)
        excess = history.odd * ONE // (history.distinct + 4) - USUAL_ODD_SHARE
        adaptation[SUSPICION] = <int32_t>max(adaptation[SUSPICION], min(3 * excess, ONE))


cdef void find_mode(const Priors *priors, History *history) noexcept nogil:
    """Climb from the last mode, the population's and the newest point. Prefer a peak that looks healthy."""
    cdef int32_t starts[3][MAX_DIMENSIONS]
    cdef int64_t costs[MAX_KINDS + 1]
    cdef int64_t merit, best = 0
    cdef int start
    memcpy(starts[0], history.mode, sizeof(history.mode))
    memset(starts[1], 0, sizeof(history.mode))
    memcpy(starts[2], history.last, sizeof(history.mode))
    for start in range(3):
        merit = DENSITY_BITS * log2(climb(history, priors.dimensions, starts[start]) + 1)
        weigh(priors, starts[start], history.distinct, costs)
        merit -= min(either(costs, priors.healthy_kinds), 24 * ONE)
        if start == 0 or merit > best:
            best = merit
            memcpy(history.mode, starts[start], sizeof(history.mode))


cdef int64_t climb(const History *history, int dimensions, int32_t *at) noexcept nogil:
    """Mean shift under a Gaussian window, which narrows as points come. Returns the density reached."""
    cdef int64_t variance = (WINDOW_VARIANCE + 8 * ONE // (history.distinct + 4)) * dimensions // 3
    cdef int64_t narrowness = <int64_t>ONE * ONE // variance, weight, density = 0
    cdef int64_t pull[MAX_DIMENSIONS]
    cdef int step, kept, i
    for step in range(CLIMBS):
        density = 0
        memset(pull, 0, sizeof(pull))
        for kept in range(history.kept):
            weight = chance(gaussian_bits(square_between(history.points[kept], at, dimensions) * narrowness >> 16))
            density += weight
            for i in range(dimensions):
                pull[i] += weight * (history.points[kept][i] - at[i])
        if not density:
            break
        for i in range(dimensions):
            at[i] += <int32_t>(pull[i] * 3 // (2 * density))  # a plain step goes under half the way
    return density


cdef void weigh(const Priors *priors, const int32_t *mode, int64_t distinct, int64_t *costs) noexcept nogil:
    """The cost of each kind being the tissue at the mode, and last that of a tissue of no known kind.

    A scan may well begin on fat or a burn, but it grows ever less likely that these are most of it.
    """
    cdef int64_t doubt = mode_variance(distinct), square, apart
    cdef int64_t rarity = ONE + 2 * ONE * distinct // (distinct + SETTLED_POINTS)
    cdef int kind, i
    for kind in range(priors.kinds):
        square = 0
        for i in range(priors.dimensions):
            apart = mode[i] - priors.centres[kind][i]
            square += apart * apart // (priors.between[i] + doubt)
        costs[kind] = gaussian_bits(square)
        costs[kind] += priors.commonest_bits[kind] * (rarity if kind < priors.healthy_kinds else ONE) >> 16
    costs[priors.kinds] = priors.foreign_bits


cdef void explain(const Priors *priors, const int32_t *mode, int64_t distinct, int32_t *adaptation) noexcept nogil:
    """The mean shift over all readings of the mode. A tissue of no known kind says nothing of the patient."""
    cdef int64_t costs[MAX_KINDS + 1]
    cdef int64_t shift[MAX_DIMENSIONS]
    cdef int64_t doubt = mode_variance(distinct), left = 0, suspicion = 0, likely, trust
    cdef int kind, i
    weigh(priors, mode, distinct, costs)
    cdef int64_t overall = either(costs, priors.kinds + 1)
    memset(shift, 0, sizeof(shift))
    for kind in range(priors.kinds + 1):
        likely = chance(max(costs[kind] - overall, 0))
        suspicion += likely * (kind >= priors.healthy_kinds)
        if kind < priors.kinds:
            for i in range(priors.dimensions):
                shift[i] += likely * (mode[i] - priors.centres[kind][i])
    for i in range(priors.dimensions):
        trust = priors.between[i] * ONE // (priors.between[i] + doubt)
        adaptation[SHIFT + i] = <int32_t>((shift[i] >> 16) * trust >> 16)
        left += doubt * trust >> 16
    adaptation[SHARPNESS] = sharpness(left // priors.dimensions)
    adaptation[SUSPICION] = <int32_t>max(0, min(3 * suspicion - ONE, ONE))  # none below a chance of a third


cdef inline int64_t mode_variance(int64_t distinct) noexcept nogil:
    return POINTS_A_SAMPLE * ONE // distinct + LEAST_MODE_VARIANCE


cdef inline int32_t sharpness(int64_t shift_variance) noexcept nogil:
    return <int32_t>(<int64_t>ONE * ONE // (ONE + shift_variance))


cdef inline int64_t square_between(const int32_t *a, const int32_t *b, int dimensions) noexcept nogil:
    cdef int64_t total = 0
    cdef int i
    for i in range(dimensions):
        total += <int64_t>(a[i] - b[i]) * (a[i] - b[i])
    return total >> 16
