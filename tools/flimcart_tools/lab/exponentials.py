"""Fitting a sum of exponentials, convolved with an impulse response (IRF), to one waveform.

The amplitudes are linear, so they are solved for exactly at each step of a search over the lifetimes and
the IRF's shift (variable projection: Golub and Pereyra, SIAM J. Numer. Anal. 10:413, 1973).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.linalg.blas import dtbsv
from scipy.optimize import least_squares, nnls

from flimcart_kernel.arrays import Floats

MAX_COMPONENTS = 3

_MOST_STEPS = 60  # of one search
_MOST_AMPLITUDE_STEPS = 100
_SHIFT_UNIT_STEPS = 10  # of the IRF's grid; in this unit the shift matters about as much as a log lifetime
_START_MARGIN = 0.01  # of the lifetimes' range, that a search starts inside its bounds
_NEW_COMPONENT_TRIALS = 7  # lifetimes across that range
_SPLIT = (0.5, 1.3)  # the lifetimes, over its own, into which a component is split
_TINY = 1e-300  # keeps a fit with no light from dividing by zero


class Excitation:
    """An IRF on an even grid that spans the waveform, and what it makes of an exponential.

    With a period, it repeats without end, and the tails of earlier pulses are added.
    """

    def __init__(self, times_ns: Floats, irf: Floats, period_ns: float | None = None) -> None:
        self.times_ns = times_ns
        self.period_ns = period_ns
        self.step_ns = float(times_ns[1] - times_ns[0])
        self.irf = irf / (irf.sum() * self.step_ns)
        self.decay = lru_cache(16)(self._decay)

    def _decay(self, lifetime_ns: float) -> Floats:
        """The response to an exponential of unit area, exact for an IRF that is linear between samples."""
        steps = self.step_ns / lifetime_ns
        kept = math.exp(-steps)  # of the light, from one sample to the next
        mean_kept = -math.expm1(-steps) / steps
        added = (1 - mean_kept) * self.irf
        added[1:] += (mean_kept - kept) * self.irf[:-1]
        # decay[n] - kept·decay[n - 1] = added[n] is a triangular system with one band below its diagonal.
        bands = np.full((2, len(added)), -kept, order="F")
        decay: Floats = dtbsv(1, bands, added, lower=True, diag=True, overwrite_x=True)
        if self.period_ns:
            # What a period's light leaves at that period's end is there at the start of the next.
            since_ns = self.times_ns - self.times_ns[0]
            left = np.interp(self.period_ns, since_ns, decay)
            left *= math.exp(-max(self.period_ns - since_ns[-1], 0) / lifetime_ns)
            from_all_earlier = left / -math.expm1(-self.period_ns / lifetime_ns)
            decay += from_all_earlier * np.exp(-since_ns / lifetime_ns)
        return decay


@dataclass(frozen=True, eq=False)
class ExponentialFit:
    """Components are in order of lifetime."""

    lifetimes_ns: Floats
    areas: Floats  # each component's light
    shift_ns: float  # how much later than the IRF the waveform is
    extras: Floats  # the weights of the floor and the prompt term, where `Problem` has them
    fitted: Floats  # at the waveform's times
    chi_squared: float
    reduced_chi_squared: float

    @property
    def fractions(self) -> Floats:
        """Each component's share of the light."""
        return shares_of(self.areas)

    @property
    def amplitudes(self) -> Floats:
        """Each component's share of the decay's height at time zero."""
        return shares_of(self.areas / self.lifetimes_ns)

    @property
    def mean_ns(self) -> float:
        """The light's mean time of arrival, which is what the kernel calls a lifetime."""
        return float(self.fractions @ self.lifetimes_ns)


@dataclass(frozen=True, eq=False)
class Problem:
    """A waveform with each sample's standard deviation, and the lifetimes that it can show."""

    excitation: Excitation
    times_ns: Floats
    values: Floats
    sigmas: Floats
    shortest_ns: float
    longest_ns: float
    floor: bool = False  # add a constant, of either sign
    prompt: bool = False  # and the IRF itself, likewise: scatter, or a process too fast to resolve

    def fit(self, start_ns: Sequence[float] | Floats, shift_ns: float = 0.0) -> ExponentialFit:
        """The best fit that a search from these lifetimes and this shift comes to."""
        shift_unit_ns = _SHIFT_UNIT_STEPS * self.excitation.step_ns

        def residuals(free: Floats) -> Floats:
            """The free parameters are the shift, and then each lifetime's logarithm."""
            _, fitted = self._solve(np.exp(free[1:]), free[0] * shift_unit_ns)
            return np.asarray((self.values - fitted) / self.sigmas)

        low, high = np.log([self.shortest_ns, self.longest_ns])
        margin = _START_MARGIN * (high - low)
        start = np.r_[shift_ns / shift_unit_ns, np.log(start_ns).clip(low + margin, high - margin)]
        lower = np.r_[-np.inf, np.full(len(start_ns), low)]
        upper = np.r_[np.inf, np.full(len(start_ns), high)]
        best = least_squares(residuals, start, bounds=(lower, upper), ftol=1e-6, max_nfev=_MOST_STEPS).x
        return self.at(np.sort(np.exp(best[1:])), best[0] * shift_unit_ns)

    def fits(self, most: int, guess_ns: float, shift_ns: float = 0.0) -> list[ExponentialFit]:
        """The best with one component, then with two, and so on up to `most`."""
        found = [self.fit([guess_ns], shift_ns)]
        while len(found) < most:
            found.append(self._with_one_more(found[-1]))
        return found

    def at(self, lifetimes_ns: Floats, shift_ns: float) -> ExponentialFit:
        """The best amplitudes for these lifetimes and this shift."""
        weights, fitted = self._solve(lifetimes_ns, shift_ns)
        count = len(lifetimes_ns)
        extras = weights[count::2] - weights[count + 1 :: 2]
        chi_squared = float(np.sum(((self.values - fitted) / self.sigmas) ** 2))
        parameters = 2 * count + 1 + len(extras)
        reduced = chi_squared / max(len(fitted) - parameters, 1)
        return ExponentialFit(lifetimes_ns, weights[:count], shift_ns, extras, fitted, chi_squared, reduced)

    def columns(self, lifetimes_ns: Floats, shift_ns: float) -> list[Floats]:
        """Each component at unit area, then the floor and the prompt term if there are those."""
        grid_ns = self.excitation.times_ns
        at_ns = self.times_ns - shift_ns
        columns = [np.interp(at_ns, grid_ns, self.excitation.decay(each)) for each in lifetimes_ns.tolist()]
        if self.floor:
            columns.append(np.ones(len(at_ns)))
        if self.prompt:
            columns.append(np.interp(at_ns, grid_ns, self.excitation.irf))
        return columns

    def _with_one_more(self, last: ExponentialFit) -> ExponentialFit:
        """The new component may lie anywhere, or the largest may really be two. Both are tried."""
        trials_ns = np.geomspace(self.shortest_ns, self.longest_ns, _NEW_COMPONENT_TRIALS + 2)[1:-1]
        trials = [self.at(np.append(last.lifetimes_ns, each), last.shift_ns) for each in trials_ns]
        added_ns = min(trials, key=_chi_squared).lifetimes_ns
        largest = int(last.areas.argmax())
        split_ns = np.r_[
            np.delete(last.lifetimes_ns, largest), np.multiply(_SPLIT, last.lifetimes_ns[largest])
        ]
        return min(self.fit(added_ns, last.shift_ns), self.fit(split_ns, last.shift_ns), key=_chi_squared)

    def _solve(self, lifetimes_ns: Floats, shift_ns: float) -> tuple[Floats, Floats]:
        """The weights, and the fitted waveform. No weight is negative, so each extra has both signs."""
        columns = self.columns(lifetimes_ns, shift_ns)
        terms = columns[: len(lifetimes_ns)]
        for extra in columns[len(lifetimes_ns) :]:
            terms += [extra, -extra]
        matrix = np.array(terms)
        try:
            weights, _ = nnls(
                (matrix / self.sigmas).T, self.values / self.sigmas, maxiter=_MOST_AMPLITUDE_STEPS
            )
        except RuntimeError:  # it did not settle
            weights = np.zeros(len(matrix))
        return weights, weights @ matrix


def shares_of(amounts: Floats) -> Floats:
    """Each amount over their sum, or zeros if all are zero."""
    return np.asarray(amounts / max(amounts.sum(), _TINY))


def _chi_squared(fit: ExponentialFit) -> float:
    return fit.chi_squared
