"""From four raw shots to one clean waveform.

A shot of the wrong height is dropped. Each of the others is correlated with their sum to find its lag, and is
shifted by that fraction of a sample as it is added. The offset comes off first, then the fibre's background,
scaled to this point's plateau, and last the pulse's reflection. Qn means n fractional bits.
"""

from libc.stdint cimport INT16_MAX, INT16_MIN, INT32_MAX, int16_t, int32_t, int64_t
from libc.string cimport memset

from flimcart_kernel.chain._fixed cimport *
from flimcart_kernel.chain._layout cimport *
from flimcart_kernel.chain.stages._interference cimport measure_disagreement


cdef enum:
    MOST_PEAK_Q8 = 1 << 26
    LEAST_VARIANCE_Q16 = 1 << 10  # noiseless input still has its quantisation
    MOST_WEIGHT = 1 << 28  # of a background template
    MOST_SAMPLE = 1 << 25  # once the background is off


cdef int prepare(
    const Channel *channel, const int16_t *shots, Waveform *wave, Measurement *out
) noexcept nogil:
    """Fill `wave` and the signal levels in `out`. Returns OK, or why the waveform is not worth fitting."""
    cdef const ChainLimits *limits = &channel.limits
    cdef Shots chosen
    cdef bint steady = choose_shots(channel, shots, &chosen)
    cdef int64_t variance_q16
    cdef int64_t offset_q13 = measure_baseline(channel, &chosen, &variance_q16)
    if steady:  # or the tails of misfires would pass for pickup
        measure_disagreement(channel, &chosen, offset_q13, out)
    steady &= average(channel, &chosen, offset_q13, wave)
    cdef bint bounded = subtract_background(channel, wave)

    cdef int i
    wave.peak = 0
    for i in range(channel.geometry.search_start, channel.geometry.search_end):
        wave.peak = max(wave.peak, wave.samples[i])
    out.shots = chosen.count
    out.raw_peak_q8 = chosen.high * 256 - rounded(offset_q13 // chosen.count, 5)
    out.peak_q8 = min(scaled(wave.peak, 8 - wave.exponent) // chosen.count, MOST_PEAK_Q8)
    out.noise_variance_q16 = max(variance_q16 // (chosen.count * chosen.count), LEAST_VARIANCE_Q16)

    if chosen.high >= limits.clip_high or chosen.low <= limits.clip_low:
        return SATURATED
    if out.raw_peak_q8 > limits.max_peak * <int64_t>256:
        return SATURATED
    if out.peak_q8 < limits.min_peak * <int64_t>256:
        return WEAK
    if out.peak_q8 * out.peak_q8 // limits.min_snr_power < out.noise_variance_q16:
        return WEAK
    if not steady:
        return UNSTABLE
    if not bounded:
        return BAD_FIT
    subtract_reflection(channel, wave)
    return OK


cdef inline int in_whole_vectors(int samples) noexcept nogil:
    """Rounded up to a multiple of 8."""
    return (samples + 7) & ~7


cdef bint choose_shots(const Channel *channel, const int16_t *shots, Shots *chosen) noexcept nogil:
    """Drop a shot whose height is a quarter off the median. Returns false if more than one is."""
    cdef int samples = channel.limits.record_samples
    cdef int32_t heights[SHOTS]
    cdef int32_t total = 0
    cdef int32_t least = INT32_MAX
    cdef int32_t greatest = 0
    cdef int32_t low, high
    cdef int shot
    chosen.low = INT16_MAX
    chosen.high = INT16_MIN
    for shot in range(SHOTS):
        channel.simd.extent16(shots + shot * samples, samples, &low, &high)
        chosen.low = min(chosen.low, low)
        chosen.high = max(chosen.high, high)
        heights[shot] = high - low
        total += heights[shot]
        least = min(least, heights[shot])
        greatest = max(greatest, heights[shot])

    cdef int outliers = 0
    cdef int32_t twice_median = total - least - greatest
    cdef bint odd[SHOTS]
    for shot in range(SHOTS):
        odd[shot] = 4 * magnitude(2 * heights[shot] - twice_median) > twice_median
        outliers += odd[shot]
    chosen.count = 0
    for shot in range(SHOTS):
        if outliers > 1 or not odd[shot]:
            chosen.kept[chosen.count] = shots + shot * samples
            chosen.count += 1
    return outliers <= 1


cdef int64_t measure_baseline(const Channel *channel, const Shots *chosen, int64_t *variance_q16) noexcept nogil:
    """The mean (Q13) and variance (Q16) of the summed shots before the plateau.

    Sums of four shots have 18 bits and there are at most 2^12 of them, so n Σx² stays below 2^59.
    """
    cdef int32_t summed[MAX_RECORD + 8]
    cdef int n = channel.geometry.baseline_samples
    cdef int i
    cdef int64_t total = 0
    channel.simd.add_shots(chosen.kept, chosen.count, 0, n, summed)
    memset(summed + n, 0, 8 * sizeof(int32_t))
    for i in range(n):
        total += summed[i]
    cdef int64_t spread = n * channel.simd.dot32(summed, summed, in_whole_vectors(n)) - total * total
    variance_q16[0] = (spread // n << 16) // (n - 1)
    return total * 8192 // n


cdef bint average(const Channel *channel, const Shots *chosen, int64_t offset_q13, Waveform *wave) noexcept nogil:
    """Shift each shot onto the others and sum them. Returns false if one is too far off to align.

    Counts × Q13 taps (whose magnitudes sum to under 2) over four shots fit 32 bits. The result is
    scaled so that the shots' whole range is below 2^23, which leaves every sample below 2^24.
    """
    cdef const Geometry *geometry = &channel.geometry
    cdef int16_t edges[MAX_RECORD]
    cdef int32_t *samples = wave.samples
    cdef const int16_t *starts[SHOTS]
    cdef const int16_t *taps[SHOTS]
    cdef int shot, lag_q8
    cdef bint aligned = True
    edge_filter(channel, chosen, samples, edges)
    for shot in range(chosen.count):
        aligned &= find_lag(channel, chosen.kept[shot] + geometry.baseline_samples, edges, &lag_q8)
        starts[shot] = chosen.kept[shot] + geometry.baseline_samples + (lag_q8 >> PHASE_BITS) - FIR_LEAD
        taps[shot] = channel.taps_q13 + (lag_q8 & (PHASES - 1)) * FIR_TAPS
    channel.simd.fir16(starts, taps, chosen.count, geometry.span_samples, samples)
    memset(samples + geometry.span_samples, 0, (geometry.fit_samples + 16) * sizeof(int32_t))
    wave.exponent = min(23 - bit_length((chosen.high - chosen.low) * chosen.count), 13)
    cdef int shift = 13 - wave.exponent
    # Less half a step, so that the shift rounds.
    channel.simd.lower32(samples, geometry.span_samples, <int32_t>(offset_q13 - ((1 << shift) >> 1)), shift)
    return aligned


cdef void edge_filter(const Channel *channel, const Shots *chosen, int32_t *work, int16_t *edges) noexcept nogil:
    """A filter that correlates a shot's slope with the summed shots' slope, over plateau and pulse.

    Its magnitudes sum to under 2^15 plus rounding, so a dot product with counts fits 32 bits.
    """
    cdef int n = channel.geometry.align_samples
    cdef int32_t *summed = work + 1
    channel.simd.add_shots(chosen.kept, chosen.count, channel.geometry.baseline_samples, n, summed)
    work[0] = summed[0]  # each end is repeated, so that it has a neighbour
    summed[n] = summed[n - 1]
    channel.simd.curvature(summed, n, edges)


cdef bint find_lag(const Channel *channel, const int16_t *shot, const int16_t *edges, int *lag_q8) noexcept nogil:
    """The peak of the correlation, refined by a parabola. It climbs from zero, where most shots are."""
    cdef int n = channel.geometry.align_samples
    cdef int lag = 0
    cdef int64_t before = channel.simd.dot16(shot - 1, edges, n)
    cdef int64_t here = channel.simd.dot16(shot, edges, n)
    cdef int64_t after = channel.simd.dot16(shot + 1, edges, n)
    while after > here and after >= before and lag < MAX_LAG:
        lag += 1
        before = here
        here = after
        after = channel.simd.dot16(shot + lag + 1, edges, n)
    while before > here and lag > -MAX_LAG:
        lag -= 1
        after = here
        here = before
        before = channel.simd.dot16(shot + lag - 1, edges, n)
    lag_q8[0] = lag * PHASES
    if before > here or after > here:
        return False
    lag_q8[0] += <int>rounded((after - before) * PHASES // max(2 * here - before - after, 1), 1)
    return True


cdef bint subtract_background(const Channel *channel, Waveform *wave) noexcept nogil:
    """Fit the background's templates to the plateau, where they are orthonormal, and subtract them everywhere.

    Weights are held to 2^28 and templates to 1 (Q30), so samples stay below 2^30. Returns false if any
    ends above 2^25, which only a record that is nothing like the background can cause.
    """
    cdef const Geometry *geometry = &channel.geometry
    cdef const int32_t *template = channel.background + wave.irf * TEMPLATES * geometry.span_samples
    cdef int64_t weight
    cdef int i
    for i in range(TEMPLATES):
        weight = rounded(channel.simd.dot32(template, wave.samples, geometry.plateau_samples), 30)
        channel.simd.scale_add32(template, <int32_t>clamped(-weight, MOST_WEIGHT), geometry.span_samples, wave.samples)
        template += geometry.span_samples
    return channel.simd.magnitude_bits(wave.samples, geometry.span_samples) < MOST_SAMPLE


cdef void subtract_reflection(const Channel *channel, Waveform *wave) noexcept nogil:
    """Take off the copy of the pulse that made one more trip along the fibre: at most an eighth of it."""
    cdef CacheLine memory[MAX_RECORD >> 4]
    cdef int32_t *delayed = <int32_t *>memory
    cdef int start = channel.geometry.plateau_samples + ((channel.echo_delay_q8 + PHASES - 1) >> PHASE_BITS)
    cdef int samples = in_whole_vectors(channel.geometry.span_samples - start)
    if samples <= 0 or not channel.echo_gain_q30:
        return
    channel.simd.fir32(
        wave.samples + channel.geometry.plateau_samples - FIR_LEAD,
        channel.taps_q30 + (-channel.echo_delay_q8 & (PHASES - 1)) * FIR_TAPS,
        samples,
        delayed,
    )
    channel.simd.scale_add32(delayed, -channel.echo_gain_q30, samples, wave.samples + start)
