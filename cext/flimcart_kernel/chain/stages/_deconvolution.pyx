"""Constrained Laguerre deconvolution of one waveform, with its sub-sample timing.

Delaying a decay h by δ is, to first order, adding an impulse of area −δ h(0) at its start. So the fit has
that impulse as one more unknown, and each solve says how far to move the waveform for the next.
"""

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from flimcart_kernel.chain.stages._cone cimport Cone, project
from flimcart_kernel.chain._fixed cimport *
from flimcart_kernel.chain._layout cimport *


cdef enum:
    MIN_SOLVES = 2
    MAX_SOLVES = 6
    SETTLED_NS_Q16 = 4096  # 62.5 ps; the first-order correction covers what is left
    PROMPT_NODE = 10  # 0.8 ns into the decay
    EARLY_NODES = 16  # whole blocks that hold it
    MOST_ONSET_NS_Q16 = 1 << 15  # that one solve may give
    LEAST_AREA = 1 << 16
    MOST_EXPONENT = 24  # by which a vector is scaled up
    NOISE_ALLOWANCE = 4  # noise variances, in the residual's
    ONE_Q16 = 1 << 16
    SHORTFALL_Q16 = 11 << 14


cdef int deconvolve(
    const Channel *channel, const Waveform *wave, Decay *decay, Measurement *out, int32_t *trace
) noexcept nogil:
    """Fill `decay` and the fit's figures in `out`, and return a status.

    `trace`, unless null, gets the fitted samples (Q8 counts) and then the solution in the same unit.
    """
    cdef const Geometry *geometry = &channel.geometry
    cdef const Simd *simd = channel.simd
    cdef CacheLine window[MAX_FIT >> 4]
    cdef int32_t *samples = <int32_t *>window
    cdef int32_t *coefficients = decay.coefficients
    cdef int64_t energy, onset_ns_q16
    cdef int solve, i
    cdef int up, gain  # the exponents by which the samples and then the coefficients are scaled
    cdef bint converged
    cdef Cone cone
    cone.simd = simd
    cone.steps_left = channel.limits.max_steps
    cone.active = 0
    cone.slots_taken = 0
    cone.rows = channel.cone + wave.irf * CONE_ROWS * UNKNOWNS
    cone.rows_q14 = channel.cone_q14 + wave.irf * CONE_ROWS * UNKNOWNS

    fetch(cone.rows, COARSE_ROWS * UNKNOWNS * sizeof(int32_t))
    fetch(channel.coefficients + wave.irf * UNKNOWNS * UNKNOWNS, UNKNOWNS * UNKNOWNS * sizeof(int32_t))
    fetch(channel.decay, (SUMMARY_ROWS + EARLY_NODES) * UNKNOWNS * sizeof(int32_t))

    cdef int edge_q8 = find_edge(geometry, wave)
    for solve in range(1, MAX_SOLVES + 1):
        if not geometry.search_start * PHASES <= edge_q8 < geometry.search_end * PHASES:
            return BAD_FIT
        energy = cut_window(channel, wave, edge_q8 - geometry.lead_samples * PHASES, samples)
        # Q has orthonormal columns, so Qᵀy is no longer than y: scale that to just under 2^29.
        up = min(headroom(energy, 29), MOST_EXPONENT)
        simd.matvec32(
            channel.projection + wave.irf * UNKNOWNS * geometry.fit_samples,
            samples, UNKNOWNS, geometry.fit_samples, 30 - up, cone.x,
        )
        converged = project(&cone, solve == 1)
        out.steps = channel.limits.max_steps - cone.steps_left
        if not converged:
            return ITERATION_LIMIT
        simd.matvec32(channel.coefficients + wave.irf * UNKNOWNS * UNKNOWNS, cone.x, UNKNOWNS, UNKNOWNS, 30, coefficients)
        gain = min(headroom(simd.dot32(coefficients, coefficients, UNKNOWNS), 30), MOST_EXPONENT)
        simd.matvec32(channel.decay, coefficients, SUMMARY_ROWS, UNKNOWNS, 30 - gain, decay.rows)
        if decay.rows[ROW_START] <= 0 or decay.rows[ROW_AREA] < LEAST_AREA:
            return BAD_FIT
        onset_ns_q16 = clamped(
            -decay.rows[ROW_IMPULSE] * <int64_t>channel.limits.step_ns_q16 // decay.rows[ROW_START], MOST_ONSET_NS_Q16
        )
        if solve >= MIN_SOLVES and -SETTLED_NS_Q16 <= onset_ns_q16 <= SETTLED_NS_Q16:
            break
        edge_q8 += next_shift_q8(channel, decay, onset_ns_q16)
    else:
        return BAD_FIT

    decay.shift = 30 - gain
    simd.matvec32(
        channel.decay + SUMMARY_ROWS * UNKNOWNS, coefficients, EARLY_NODES, UNKNOWNS, decay.shift, decay.rows + SUMMARY_ROWS
    )
    out.window_q8 = edge_q8 + (geometry.baseline_samples - geometry.lead_samples) * PHASES
    out.onset_ns_q16 = onset_ns_q16
    summarize(channel, decay, out)
    out.area_q8 = scaled(decay.rows[ROW_AREA], 13 + channel.coefficient_exponent - gain - up - wave.exponent) // out.shots

    # The residual of a projection onto a cone is orthogonal to the fit, so their energies add.
    cdef int fitted = geometry.valid_samples - (geometry.gap_end - geometry.gap_start)
    cdef int64_t variance = max(energy - scaled(simd.dot32(cone.x, cone.x, UNKNOWNS), -2 * up), 0) // fitted
    out.residual_variance_q16 = scaled(variance, 16 - 2 * wave.exponent) // (out.shots * out.shots)
    if trace:
        for i in range(geometry.fit_samples):
            trace[i] = <int32_t>(scaled(samples[i], 8 - wave.exponent) // out.shots)
        for i in range(UNKNOWNS):
            trace[MAX_FIT + i] = <int32_t>(scaled(cone.x[i], 8 - wave.exponent - up) // out.shots)
    return judge_fit(channel, decay, out)


cdef inline int judge_fit(const Channel *channel, const Decay *decay, const Measurement *out) noexcept nogil:
    """OK if the decay explains the pulse, and could be tissue's."""
    cdef int64_t allowed_q8 = out.peak_q8 * channel.limits.max_residual_q16 >> 16
    if out.residual_variance_q16 > allowed_q8 * allowed_q8 + NOISE_ALLOWANCE * out.noise_variance_q16:
        return BAD_FIT
    # Nearly all of its light at once, as from a lifetime under 0.3 ns: a glint off steel, and no tissue.
    if decay.rows[SUMMARY_ROWS + PROMPT_NODE] > decay.rows[ROW_AREA] - (decay.rows[ROW_AREA] >> 4):
        return BAD_FIT
    return OK if out.lifetime_ns_q16 > 0 else BAD_FIT


cdef int next_shift_q8(const Channel *channel, const Decay *decay, int64_t onset_ns_q16) noexcept nogil:
    """The onset in Q8 samples. First order falls short by about 11/4 of the impulse's share of the area."""
    cdef int64_t stretch_q16 = ONE_Q16 - decay.rows[ROW_IMPULSE] * <int64_t>SHORTFALL_Q16 // decay.rows[ROW_AREA]
    stretch_q16 = max(ONE_Q16, min(stretch_q16, 2 * ONE_Q16))
    return <int>rounded(onset_ns_q16 * stretch_q16 // channel.limits.sample_ns_q16, 16 - PHASE_BITS)


cdef int find_edge(const Geometry *geometry, const Waveform *wave) noexcept nogil:
    """Where the pulse first passes half its peak, in Q8 samples, or -1 if it is there from the start."""
    cdef int i = geometry.search_start
    cdef int32_t half = wave.peak >> 1
    while i < geometry.search_end and wave.samples[i] <= half:
        i += 1
    if i == geometry.search_start or i == geometry.search_end:
        return -1
    cdef int64_t rise = wave.samples[i] - wave.samples[i - 1]
    return (i - 1) * PHASES + <int>rounded(<int64_t>(half - wave.samples[i - 1]) * 2 * PHASES // rise, 1)


cdef int64_t cut_window(const Channel *channel, const Waveform *wave, int start_q8, int32_t *samples) noexcept nogil:
    """Interpolate the samples to fit, zero those left out, and return their energy.

    Samples stay below 2^26.4 and there are at most 2^9, so the energy is below 2^62.
    """
    cdef const Geometry *geometry = &channel.geometry
    channel.simd.fir32(
        wave.samples + (start_q8 >> PHASE_BITS) - FIR_LEAD,
        channel.taps_q30 + (start_q8 & (PHASES - 1)) * FIR_TAPS,
        geometry.fit_samples,
        samples,
    )
    memset(samples + geometry.gap_start, 0, (geometry.gap_end - geometry.gap_start) * sizeof(int32_t))
    memset(samples + geometry.valid_samples, 0, (geometry.fit_samples - geometry.valid_samples) * sizeof(int32_t))
    return channel.simd.dot32(samples, samples, geometry.fit_samples)


cdef void summarize(const Channel *channel, const Decay *decay, Measurement *out) noexcept nogil:
    """Mean lifetime and phasor: ratios of 31-bit sums to an area of at least 2^16."""
    cdef int64_t area = decay.rows[ROW_AREA]
    out.lifetime_ns_q16 = decay.rows[ROW_MOMENT] * <int64_t>channel.limits.window_ns_q16 // area - out.onset_ns_q16
    out.cos_q30 = scaled(decay.rows[ROW_COS], 30) // area
    out.sin_q30 = scaled(decay.rows[ROW_SIN], 30) // area
