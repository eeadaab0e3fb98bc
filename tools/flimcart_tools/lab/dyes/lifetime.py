"""A decay's lifetime, from the fewest exponentials that explain it.

One, two and three exponentials are each fitted to the whole record, with its floor, its scatter and the IRF's
shift. A sample's weight depends on what the fit expects there, so that is done three times over. Samples near
the rise count for less, since an IRF is seldom measured at the dye's own wavelength.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import median_filter, uniform_filter1d

from flimcart_kernel import InputError
from flimcart_kernel.arrays import Floats
from flimcart_tools.lab.dyes.curves import Curves
from flimcart_tools.lab.dyes.earlier_pulses import Candidate, fall_in_chi_squared, with_best_period
from flimcart_tools.lab.dyes.faint_tail import counted_lifetime_ns
from flimcart_tools.lab.dyes.uncertainty import noise_error_ns, unseen_error_ns
from flimcart_tools.lab.exponentials import MAX_COMPONENTS, Excitation, ExponentialFit, Problem

_ROUNDS = 3
_SIGNIFICANT = 25  # a fall in χ², in units of the noise, that earns another component
_MOST_EXCESS_LEFT = 1 / 3  # and it may leave only this much of what the noise does not account for
_JUDGED_LIFETIMES = 8  # after the rise; little light is left later
_LONGEST_RECORDS = 3  # the longest lifetime that is tried
_FIRST_ERROR = 0.02  # of the peak; each sample's error, beyond its noise, before there is a fit
_FROM_ZERO = 0.01  # of the peak
_TIMING_ERROR = 0.1  # of a sample or half the IRF's width
# In widths of the IRF.
_SHORTEST_WIDTHS = 1 / 5  # the shortest lifetime that is tried
_RISE_WIDTHS = 1.5  # on either side of the pulse
_MISTIMED_WIDTHS = 3  # how far from the pulse a timing error shows
_MISSHAPEN_WIDTHS = 6  # and an error in the IRF's shape
_LEAD_WIDTHS = 3  # before one of several pulses, that belong to it


@dataclass(frozen=True, eq=False)
class DyeFit:
    problem: Problem
    fit: ExponentialFit
    lifetime_ns: float  # the light's mean time of arrival, less any faint tail
    uncertainty_ns: float  # one standard error
    reduced_chi_squared: float  # against the noise alone, from the end of the rise
    period_inferred: bool

    @property
    def floor(self) -> float:
        """The decay's constant level."""
        return float(self.fit.extras[0]) if self.problem.floor else 0.0

    @property
    def scatter(self) -> float:
        """Light as prompt as the IRF, over the fluorescence."""
        return _scatter(self.problem, self.fit)


def fit_dye(curves: Curves, period_ns: float | None = None, components: int | None = None) -> DyeFit:
    """Fit so many `components`, or the fewest that will do. Trust it only after `require_sound`.

    With no period, one is inferred if the level before the pulse shows an earlier pulse's tail.
    """
    if period_ns is not None and not curves.pulse_ns - curves.times_ns[0] < period_ns < math.inf:
        raise InputError(f"a period of {period_ns:g} ns would put a second pulse before the IRF's first")
    known_period_ns = period_ns or curves.period_ns
    problem, fit, period_doubt_ns = _best_candidate(curves, known_period_ns, components)
    if not fit.areas.any():
        raise InputError("no falling decay, convolved with this IRF, fits the data")
    inferred = not known_period_ns and problem.excitation.period_ns is not None
    lifetime_ns = counted_lifetime_ns(fit)

    judged = judged_samples(curves, since_pulse_ns(curves, fit), lifetime_ns)
    squares = (curves.decay - fit.fitted) ** 2 / curves.variance(fit.fitted)
    parameters = 2 * len(fit.areas) + 1
    reduced = float(squares[judged].sum() / max(judged.sum() - parameters, 1))
    # The rival periods were fitted with the same noise, so theirs is the same error, more fully explored.
    from_noise_ns = max(noise_error_ns(problem, fit, period_inferred=inferred), period_doubt_ns)
    unseen_ns = unseen_error_ns(curves, lifetime_ns, _scatter(problem, fit), reduced)
    return DyeFit(problem, fit, lifetime_ns, math.hypot(from_noise_ns, unseen_ns), reduced, inferred)


def refit(curves: Curves, like: DyeFit) -> ExponentialFit:
    """The same exponentials and period on other samples of the record, far faster than `fit_dye`."""
    problem = _problem(curves, like.problem.excitation.period_ns)
    problem = replace(problem, shortest_ns=like.problem.shortest_ns)
    start = problem.at(like.fit.lifetimes_ns, like.fit.shift_ns)
    return _reweighted(problem, curves, start, trusted=True).fit(start.lifetimes_ns, start.shift_ns)


def misfit_beyond_rise(curves: Curves, fit: ExponentialFit) -> float:
    """The reduced χ² of the whole record, less the rise, which no IRF explains well."""
    away = np.abs(since_pulse_ns(curves, fit)) > _RISE_WIDTHS * curves.irf_width_ns
    # A stray count where none was expected must not weigh without limit.
    expected = np.maximum(fit.fitted, (curves.decay + fit.fitted) / 2)
    squares = (curves.decay - fit.fitted) ** 2 / curves.variance(expected)
    return float(squares[away].sum() / max(away.sum(), 1))


def since_pulse_ns(curves: Curves, fit: ExponentialFit) -> Floats:
    """Each sample's time after its own pulse."""
    since_ns = curves.times_ns - curves.pulse_ns - fit.shift_ns
    if not curves.period_ns:
        return since_ns
    lead_ns = _LEAD_WIDTHS * curves.irf_width_ns
    return (since_ns + lead_ns) % curves.period_ns - lead_ns


def judged_samples(curves: Curves, since_ns: Floats, lifetime_ns: float) -> NDArray[np.bool_]:
    """The samples by which a fit is judged: from the end of the rise until little light is left."""
    start_ns = 0 if curves.analog else _RISE_WIDTHS * curves.irf_width_ns
    return (since_ns > start_ns) & (since_ns < start_ns + _JUDGED_LIFETIMES * lifetime_ns)


def _best_candidate(curves: Curves, period_ns: float | None, components: int | None) -> Candidate:
    problem = _problem(curves, period_ns)
    guess_ns, shift_ns = _first_guess(curves)
    first = problem.fit([guess_ns], shift_ns)
    if problem.prompt:  # a component much faster than the IRF cannot be told from scatter
        resolved_ns = min(_RISE_WIDTHS * curves.irf_width_ns, first.lifetimes_ns[0] / 3)
        problem = replace(problem, shortest_ns=max(resolved_ns, problem.shortest_ns))
    chosen = Candidate(problem, first)
    closest = first  # the fit that gives the weights
    for round_number in range(_ROUNDS):
        problem = _reweighted(chosen.problem, curves, closest, trusted=round_number > 0)
        fits = problem.fits(MAX_COMPONENTS, counted_lifetime_ns(chosen.fit), chosen.fit.shift_ns)
        if period_ns or curves.analog:
            candidates = [Candidate(problem, fit) for fit in fits]
        else:
            candidates = [with_best_period(problem, fit) for fit in fits]
        fits = [candidate.fit for candidate in candidates]
        closest = min(fits, key=lambda fit: fit.chi_squared)
        chosen = candidates[components - 1 if components else _simplest(fits)]
    return chosen


def _problem(curves: Curves, period_ns: float | None) -> Problem:
    """The problem with rough weights, which need no fit."""
    decay = curves.decay
    # A waveform that rises from zero at its first sample has no floor, and nothing to measure one on.
    faint = _FROM_ZERO * decay.max()
    from_zero = curves.analog and abs(decay[0]) < faint and decay[:4].max() > faint
    variances = curves.variance(uniform_filter1d(decay, 5)) + (_FIRST_ERROR * decay.max()) ** 2
    return Problem(
        Excitation(curves.irf_times_ns, curves.irf, period_ns),
        times_ns=curves.times_ns,
        values=decay,
        sigmas=np.sqrt(variances),
        shortest_ns=_SHORTEST_WIDTHS * curves.irf_width_ns,
        longest_ns=_LONGEST_RECORDS * float(np.ptp(curves.times_ns)),
        floor=not from_zero,
        prompt=not curves.analog,
    )


def _first_guess(curves: Curves) -> tuple[float, float]:
    """The lifetime from the decay's width at half height, and the shift from where it rises."""
    times_ns = curves.times_ns
    decay = curves.decay
    # The peak is the first sample near the top that follows the first pulse, or else the steepest rise.
    top = np.flatnonzero(decay >= 0.2 * decay.min() + 0.8 * decay.max())
    if curves.period_ns:
        place = np.searchsorted(times_ns[top], curves.pulse_ns - 2 * curves.irf_width_ns)
    else:
        place = np.searchsorted(top, np.diff(decay).argmax())
    peak = top[place % len(top)]
    half = (decay[: peak + 1].min() + decay.max()) / 2
    edge = int(np.flatnonzero(decay[: peak + 1] <= half)[-1])
    width_ns = np.gradient(times_ns) @ (decay > half)
    return float(width_ns / math.log(2)), float(times_ns[edge : edge + 2].mean() - curves.pulse_ns)


def _reweighted(problem: Problem, curves: Curves, fit: ExponentialFit, *, trusted: bool) -> Problem:
    """The problem with each sample's error worked out from this fit.

    If the fit is `trusted`, what it misses by near the rise is taken for the IRF's error, and is added.
    """
    if curves.analog:  # the IRF's own errors, which ring on through the tail, are far above the noise
        sigma = math.sqrt(curves.variance(fit.fitted).mean())
        return replace(problem, sigmas=np.full(len(fit.fitted), sigma))
    step_ns = problem.excitation.step_ns
    widths = since_pulse_ns(curves, fit) / curves.irf_width_ns
    variances = curves.variance(np.maximum(fit.fitted, median_filter(curves.decay, 15)))

    timing_ns = _TIMING_ERROR * max(step_ns, curves.irf_width_ns / 2)
    mistimed = (timing_ns * np.gradient(fit.fitted, curves.times_ns)) ** 2
    variances = variances + np.where(np.abs(widths) < _MISTIMED_WIDTHS, mistimed, 0)
    if trusted:
        # What no exponentials explain near the rise is the IRF's error there, and must not bend the tail.
        # It is what a mean of three samples misses by beyond two standard errors, and it counts double.
        beyond_noise = (
            uniform_filter1d(curves.decay - fit.fitted, 3) ** 2 - 4 * curves.variance(fit.fitted) / 3
        )
        near_rise = np.where(widths < _MISSHAPEN_WIDTHS, beyond_noise.clip(0), 0)
        span = round(2 * curves.irf_width_ns / step_ns) + 1
        variances += 4 * uniform_filter1d(near_rise, span).clip(0)
    return replace(problem, sigmas=np.sqrt(variances))


def _simplest(fits: list[ExponentialFit]) -> int:
    """The index of the fit to keep. Any further component removes a little, so it must remove much."""
    noise = min(1, *(fit.reduced_chi_squared for fit in fits))
    best = 0
    for index, fit in enumerate(fits):
        excess = fits[best].reduced_chi_squared - noise
        excess_left = fit.reduced_chi_squared - noise
        if fall_in_chi_squared(fits[best], fit) > _SIGNIFICANT and excess_left < _MOST_EXCESS_LEFT * excess:
            best = index
    return best


def _scatter(problem: Problem, fit: ExponentialFit) -> float:
    return float(fit.extras[-1] / fit.areas.sum()) if problem.prompt else 0.0
