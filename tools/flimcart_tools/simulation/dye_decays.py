"""Simulated photon-counting (TCSPC) decays, with the troubles that measured ones have.

A record is laid out first, then the light is worked out on a grid finer than its bins, and last the photons
are counted. Each trouble has a random size. A size is drawn whether or not its trouble was asked for, so a
seed gives the same decay with any troubles. Nothing here shares code with the fit.
"""

from dataclasses import dataclass

import numpy as np
from scipy.signal import fftconvolve

from flimcart_kernel.arrays import Floats

TROUBLES = (
    "prepulse",  # a faint pulse before the main one
    "irf_floor",  # dark counts under the IRF
    "irf_padded",  # the IRF's tail is replaced with zeros
    "irf_ends_early",  # the IRF's tail was not recorded
    "padded",  # zeros at both ends of the record
    "floor",  # dark counts under the decay
    "short_lead_in",  # little baseline before the pulse
    "wraps",  # the last pulse's light has not died away
    "scatter",  # excitation light reaches the detector
    "shift",  # the decay and the IRF are not aligned
    "other_colour",  # the IRF was taken at another wavelength, and has another width
    "echo",  # a faint pulse long after the main one
    "coarse",  # bins about as wide as the pulse
    "few_counts",
    "solvation",  # a very fast rise or fall at the start
    "ripple",  # the converter's bins are uneven throughout
    "pile_up",  # early photons hide late ones
    "two_components",
    "normalised",  # to a peak of 1
    "subtracted",  # the background was taken off
    "long_record",
    "horn",  # counts turn up at the record's end
    "edge_step",  # the last bins are all wider or narrower
    "spoilt_start",  # as are the first
)

_FINE_STEPS = 8  # in a bin
_LEAST_BINS = 128
_MOST_BINS_AFTER_PULSE = 4000
_WIDTH_IN_SDS = 2.355  # of a Gaussian, at half its height
_SHORTEST_NS = 0.6
_LONGEST_OVER_SHORTEST = 60
_MOST_TROUBLES = 5


@dataclass(frozen=True, eq=False)
class DyeDecay:
    times_ns: Floats
    decay: Floats
    irf: Floats  # NaN where it was not recorded
    lifetime_ns: float  # the true mean
    period_ns: float | None  # of the laser, where the decay wraps


class _Measurement:
    """One instrument measuring one dye. Its methods draw from one generator, so their order matters."""

    def __init__(self, lifetime_ns: float, troubles: set[str], seed: int) -> None:
        rng = np.random.default_rng(seed)
        self._rng = rng
        self._troubles = troubles
        self._lifetime_ns = lifetime_ns
        self.width_ns = rng.uniform(0.08, min(0.8, lifetime_ns / 2))  # of the pulse

        lifetimes_after = self._size("long_record", 30, 80, otherwise=rng.uniform(6, 14))
        self.after_ns = lifetime_ns * self._size("wraps", 2.8, 5, otherwise=lifetimes_after)
        usual_baseline_ns = self.after_ns * rng.uniform(0.05, 0.2) + 2 * self.width_ns
        self.lead_ns = 2 * self.width_ns + self._size("short_lead_in", 0.1, 0.6, otherwise=usual_baseline_ns)
        record_ns = self.lead_ns + self.after_ns
        step_ns = self._size("coarse", 0.7, 1.5, otherwise=rng.uniform(0.1, 0.5)) * self.width_ns
        step_ns = max(step_ns, self.after_ns / _MOST_BINS_AFTER_PULSE)
        self.bins = max(round(record_ns / step_ns), _LEAST_BINS)
        self.step_ns = record_ns / self.bins
        self.period_ns = record_ns * rng.choice([1, 1, 1.1, 1.3]) if "wraps" in troubles else None

        self._prepulse = self._size("prepulse", 0.002, 0.02)
        self._echo = self._size("echo", 2e-4, 0.01)
        self._tail = rng.uniform(0, 0.15)

    def light(self) -> Floats:
        """What reaches the detector from the dye, on the fine grid."""
        components = self._components()
        shift_ns = self._size("shift", 0.1, 0.6) * self._rng.choice([-1, 1]) * self.width_ns
        response = self._response(self.lead_ns + shift_ns, self._size("other_colour", 0.7, 1.4, otherwise=1))
        light = self._size("scatter", 0.003, 0.08) * response
        delays_ns = np.arange(1 - len(response), len(response)) * self.step_ns / _FINE_STEPS
        for share, lifetime_ns in components:
            decay = np.exp(-delays_ns.clip(0) / lifetime_ns) * np.heaviside(delays_ns, 0.5)
            if self.period_ns:
                earlier_pulses = 1 - np.exp(-self.period_ns / lifetime_ns)
                decay += np.exp(-(delays_ns + self.period_ns) / lifetime_ns) / earlier_pulses
            scale = share * self.step_ns / _FINE_STEPS / lifetime_ns
            light = light + scale * fftconvolve(decay, response, "valid")
        return np.asarray(light * np.exp(-self._size("pile_up", 0.005, 0.03) * np.cumsum(light)))

    def counted(self, light: Floats, bin_widths: Floats) -> tuple[Floats, Floats]:
        """The photons in each bin: of the decay, and of the IRF."""
        rng = self._rng
        decay = self._binned(light)
        peak = self._size("few_counts", 800, 2000, otherwise=10 ** rng.uniform(3.8, 5.2))
        floor = self._size("floor", 0.005, 0.1, otherwise=10 ** rng.uniform(-4.5, -3))
        decay = peak * (decay / decay.max() + floor)
        decay *= 1 + self._size("ripple", 0.005, 0.02) * np.sin(np.arange(self.bins) * rng.uniform(0.05, 1))

        irf = self._binned(self._response(self.lead_ns))
        usual_floor = 0.005 if "irf_padded" in self._troubles else 10 ** rng.uniform(-6, -4)
        irf_floor = self._size("irf_floor", 0.001, 0.02, otherwise=usual_floor)
        irf = 10 ** rng.uniform(3.8, 5) * (irf / irf.max() + irf_floor)
        return rng.poisson(decay * bin_widths).astype(float), rng.poisson(irf * bin_widths).astype(float)

    def _size(self, trouble: str, low: float, high: float, otherwise: float = 0) -> float:
        """A size that is even on a log scale, if this trouble was asked for."""
        drawn = float(np.exp(self._rng.uniform(np.log(low), np.log(high))))
        return drawn if trouble in self._troubles else otherwise

    def _components(self) -> list[tuple[float, float]]:
        """The share of the light and the lifetime of each exponential."""
        lifetime_ns = self._lifetime_ns
        components = [(1.0, lifetime_ns)]
        fast_share = self._size("two_components", 0.1, 0.5)
        if fast_share:
            fast_ns = lifetime_ns * self._rng.uniform(0.25, 0.6)
            slow_ns = (lifetime_ns - fast_share * fast_ns) / (1 - fast_share)
            components = [(fast_share, fast_ns), (1 - fast_share, slow_ns)]
        solvation_share = self._size("solvation", 0.001, 0.008) * self._rng.choice([-1, 1])
        return [*components, (solvation_share, 0.015 * lifetime_ns)]

    def _response(self, at_ns: float, stretch: float = 1) -> Floats:
        """The instrument's, on the fine grid: a Gaussian with a slow tail, a prepulse and an echo."""
        fine_ns = (np.arange(self.bins * _FINE_STEPS) + 0.5) * self.step_ns / _FINE_STEPS
        sds = (fine_ns - at_ns) / (self.width_ns * stretch / _WIDTH_IN_SDS)

        def pulse(centre_sds: float) -> Floats:
            return np.asarray(np.exp(-0.5 * (sds - centre_sds) ** 2))

        slow = np.exp(-sds.clip(0) / 4) / (1 + np.exp(-3 * sds.clip(-50)))
        shape = pulse(0) + self._tail * stretch**3 * slow
        shape = shape + self._prepulse * pulse(-5) + self._echo * pulse(0.6 * self.after_ns / self.width_ns)
        return np.asarray(shape / shape.sum())

    def _binned(self, fine: Floats) -> Floats:
        return np.asarray(fine.reshape(self.bins, _FINE_STEPS).sum(axis=1).clip(0))


def dye_decay(lifetime_ns: float, troubles: set[str], seed: int) -> DyeDecay:
    """A decay of this mean lifetime and its IRF, with these of the `TROUBLES`."""
    measurement = _Measurement(lifetime_ns, troubles, seed)
    bins = measurement.bins
    rise_ns = measurement.lead_ns - 3 * measurement.width_ns
    bin_widths = _bin_widths(bins, round(rise_ns / measurement.step_ns), troubles, seed)
    decay, irf = measurement.counted(measurement.light(), bin_widths)

    # The rest is what people and their software do to a record afterwards.
    times_ns = np.arange(bins) * measurement.step_ns
    irf_tail = times_ns > measurement.lead_ns + 12 * measurement.width_ns
    if "irf_ends_early" in troubles:
        irf[irf_tail] = np.nan
    elif "irf_padded" in troubles:
        irf[irf_tail] = 0
    if "padded" in troubles:
        outside = (times_ns < rise_ns / 3) | (times_ns > measurement.lead_ns + 0.96 * measurement.after_ns)
        decay[outside] = 0
        irf[outside & ~np.isnan(irf)] = 0
    if "subtracted" in troubles and not troubles & {"padded", "wraps"}:
        decay -= decay[-max(bins // 20, 1) :].mean()
    if "normalised" in troubles:
        decay = decay / decay.max()
        irf = irf / np.nanmax(irf)
    return DyeDecay(times_ns, decay, irf, lifetime_ns, measurement.period_ns)


def troubled_decay(seed: int) -> tuple[DyeDecay, set[str]]:
    """A lifetime of 0.6 to 36 ns, with up to five troubles at once."""
    rng = np.random.default_rng([seed, 1])
    troubles = set(rng.choice(TROUBLES, rng.integers(1, _MOST_TROUBLES + 1), replace=False).tolist())
    lifetime_ns = float(_SHORTEST_NS * _LONGEST_OVER_SHORTEST ** rng.random())
    return dye_decay(lifetime_ns, troubles, seed), troubles


def _bin_widths(bins: int, lead_bins: int, troubles: set[str], seed: int) -> Floats:
    """A converter's bins are uneven near the ends of its range. The pulse rises after `lead_bins`."""
    rng = np.random.default_rng([seed, 2])
    widths = np.ones(bins)
    from_end = np.linspace(1, 0, bins)
    if "horn" in troubles:
        widths *= 1 + rng.uniform(1, 4) * np.exp(-from_end / rng.uniform(0.005, 0.025))
    if "edge_step" in troubles:
        last = from_end < rng.uniform(0.02, 0.1)
        widths[last] *= rng.choice([0.5, 1.5])
    if "spoilt_start" in troubles:
        spoilt_bins = max(round(lead_bins * rng.uniform(0.1, 0.5)), 0)
        widths[:spoilt_bins] *= rng.choice([0.3, 2.5])
    return widths
