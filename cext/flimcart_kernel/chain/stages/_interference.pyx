"""Notices pickup, as from electrosurgery, which is not locked to the laser.

Where there is no light, a point's shots differ only by noise, which is as strong at any frequency.
Pickup makes them differ slowly. So compare the slow part of their disagreement with the fast part.

Strong pickup shows in one point. Weak pickup on one cable does not, but it lasts: so each channel also keeps
a running sum of its evidence over successive points (Page's cumulative sum), which noise holds near zero.
"""

from libc.stdint cimport int16_t, int32_t, int64_t
from libc.string cimport memset

from flimcart_kernel.chain._fixed cimport *
from flimcart_kernel.chain._layout cimport *


cdef enum:
    STRETCH = 32  # samples: 13 ns, under half a period at 30 MHz
    SLOW_SAMPLE_NS_Q16 = 39322  # 0.6 ns; with slower samples a stretch has half as many
    QUARTERS = 4
    MAX_STRETCHES = 16
    DARK = 96  # times less light than the peak, so that the laser's own jitter does not show
    HARMLESS = 2500  # times less than the peak: a slow error of this size moves a lifetime by 0.05 ns
    OFFSET_DISCOUNT = 4  # on a whole shot's offset, which does no harm itself but betrays slow pickup
    SPREADS_Q8 = 1150  # how far, in standard deviations, the ratio of slow to fast may stray above 1
    USUAL_RATIO_Q8 = 512  # a ratio above this adds to the evidence; real noise is not quite white
    MOST_RATIO_Q8 = 1408  # so that one odd point is not enough
    SURE_Q8 = 1024  # of evidence
    MOST_EVIDENCE_Q8 = 2048  # so that it is gone a few points after the pickup
    ONE_Q8 = 256
    RATIO_LIMIT_Q8 = 1 << 16
    RATIO_VARIANCE = 3  # of noise's, times its degrees of freedom
    CUBIC_NORM = 5  # the cubic contrast's squared weights, over the quadratic's


cdef struct Stretches:  # a record, cut into equal stretches
    int first  # sample
    int length
    int count
    int32_t quarters[SHOTS][MAX_STRETCHES * QUARTERS]  # the sum of each quarter of each
    bint dark[MAX_STRETCHES + 2]  # with one more before the first, and one after the last


cdef void measure_disagreement(const Channel *channel, const Shots *chosen, int64_t offset_q13, Measurement *out) noexcept nogil:
    """One channel's ratio of slow to fast variance, and its degrees of freedom.

    Sums of a stretch over the shots have 23 bits, and contrasts 26. There are at most 2^6, so squares fit 58.
    """
    cdef int shots = chosen.count
    cdef int64_t peak = max(chosen.high - (offset_q13 >> 13) // shots, 0)
    cdef Stretches stretches
    cut_stretches(channel, chosen, &stretches)
    mark_dark(&stretches, shots, offset_q13, peak)

    # Each is a sum of squares about the shots' mean, times the number of shots.
    cdef int64_t slow = 0
    cdef int64_t quadratic = 0
    cdef int64_t cubic = 0
    cdef int64_t totals[SHOTS]
    cdef int64_t bends[SHOTS]
    cdef int64_t wiggles[SHOTS]
    cdef int64_t offsets[SHOTS]
    cdef const int32_t *quarter
    cdef int used = 0
    cdef int shot, stretch
    memset(offsets, 0, sizeof(offsets))
    for stretch in range(stretches.count):
        if not holds_no_light(&channel.geometry, &stretches, stretch):
            continue
        used += 1
        for shot in range(shots):
            quarter = stretches.quarters[shot] + stretch * QUARTERS
            totals[shot] = quarter[0] + quarter[1] + quarter[2] + quarter[3]
            bends[shot] = quarter[0] - quarter[1] - quarter[2] + quarter[3]
            wiggles[shot] = quarter[0] - quarter[3] + 3 * (quarter[2] - quarter[1])
            offsets[shot] += totals[shot]
        slow += disagreement(totals, shots)
        quadratic += disagreement(bends, shots)
        cubic += disagreement(wiggles, shots)
    if used < 2:
        return

    cdef int64_t apart = disagreement(offsets, shots) // used
    slow = (slow - apart + apart // OFFSET_DISCOUNT) // (used - 1)
    cdef int64_t harmless = peak * stretches.length // HARMLESS + 1
    cdef int64_t least_fast = harmless * harmless * shots * (shots - 1)
    cdef int64_t fast = max((quadratic + cubic // CUBIC_NORM) // (2 * used), least_fast)
    out.pickup_freedom = (used - 1) * (shots - 1)
    out.pickup_ratio_q8 = min(slow * ONE_Q8 // fast, RATIO_LIMIT_Q8)


cdef inline void cut_stretches(const Channel *channel, const Shots *chosen, Stretches *stretches) noexcept nogil:
    """Sum the quarters of each shot's stretches. A long record is judged around its pulse."""
    cdef int samples = channel.limits.record_samples
    cdef int length = STRETCH if channel.limits.sample_ns_q16 < SLOW_SAMPLE_NS_Q16 else STRETCH // 2
    cdef int count = min(samples // length, MAX_STRETCHES)
    cdef int pulse = channel.geometry.baseline_samples + channel.geometry.search_start
    cdef int shot
    stretches.length = length
    stretches.count = count
    stretches.first = max(0, min(pulse - count * length // 2, samples - count * length))
    for shot in range(chosen.count):
        sum_quarters(channel.simd, chosen.kept[shot] + stretches.first, count, length, stretches.quarters[shot])


cdef inline void mark_dark(Stretches *stretches, int shots, int64_t offset_q13, int64_t peak) noexcept nogil:
    cdef const int32_t *quarter
    cdef int64_t level
    cdef int shot, stretch
    stretches.dark[0] = True
    stretches.dark[stretches.count + 1] = True
    for stretch in range(stretches.count):
        level = -(offset_q13 * stretches.length >> 13)
        for shot in range(shots):
            quarter = stretches.quarters[shot] + stretch * QUARTERS
            level += quarter[0] + quarter[1] + quarter[2] + quarter[3]
        stretches.dark[stretch + 1] = max(level, -level) * DARK < peak * shots * stretches.length


cdef inline bint holds_no_light(const Geometry *geometry, const Stretches *stretches, int stretch) noexcept nogil:
    """The baseline does, whatever it reads. A dark stretch beside a lit one may hold its edge, but for the tail."""
    cdef int start = stretches.first + stretch * stretches.length
    if start + stretches.length <= geometry.baseline_samples:
        return True
    cdef const bint *dark = stretches.dark + stretch + 1
    cdef bint in_the_tail = start > geometry.baseline_samples + geometry.search_end + stretches.length
    return dark[0] and dark[1] and (dark[-1] or in_the_tail)


cdef inline int64_t disagreement(const int64_t *by_shot, int shots) noexcept nogil:
    """The sum of squares about their mean, times the number of shots."""
    cdef int64_t total = 0
    cdef int64_t squares = 0
    cdef int shot
    for shot in range(shots):
        total += by_shot[shot]
        squares += by_shot[shot] * by_shot[shot]
    return shots * squares - total * total


cdef void sum_quarters(const Simd *simd, const int16_t *samples, int stretches, int length, int32_t *sums) noexcept nogil:
    cdef int i
    if length == STRETCH:
        simd.sum8(samples, stretches * STRETCH, sums)
        return
    for i in range(stretches * QUARTERS):
        sums[i] = samples[4 * i] + samples[4 * i + 1] + samples[4 * i + 2] + samples[4 * i + 3]


cdef bint is_disturbed(const Measurement *channels, int count) noexcept nogil:
    """Whether this point alone shows pickup. With noise alone, the channels' mean ratio is near 1."""
    cdef int64_t freedom = 0
    cdef int64_t ratios_q8 = 0
    cdef int index
    for index in range(count):
        freedom += channels[index].pickup_freedom
        ratios_q8 += channels[index].pickup_freedom * channels[index].pickup_ratio_q8
    if not freedom:
        return False
    cdef int64_t excess_q8 = ratios_q8 // freedom - ONE_Q8
    return excess_q8 > 0 and excess_q8 * excess_q8 * freedom > RATIO_VARIANCE * SPREADS_Q8 * SPREADS_Q8


cdef bint pickup_lasts(Pickup *pickup, const Measurement *channels, int count) noexcept nogil:
    """Add this point to each channel's evidence, and say whether any has enough."""
    cdef bint sure = False
    cdef int64_t evidence_q8
    cdef int index
    for index in range(count):
        evidence_q8 = pickup.evidence_q8[index]
        evidence_q8 += min(channels[index].pickup_ratio_q8, MOST_RATIO_Q8) - USUAL_RATIO_Q8
        pickup.evidence_q8[index] = <int32_t>max(0, min(evidence_q8, MOST_EVIDENCE_Q8))
        sure |= evidence_q8 >= SURE_Q8
    return sure
