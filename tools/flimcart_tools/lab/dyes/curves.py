"""A measured decay and its impulse response (IRF), made ready to be fitted.

Padding is dropped, a very long record is binned, the IRF loses its floor and goes onto an even grid, and the
decay's noise is measured.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.optimize import nnls

from flimcart_kernel import InputError
from flimcart_kernel.arrays import Floats
from flimcart_tools.lab.dyes import pulse

MIN_ROWS = 16

_MOST_SAMPLES = 8192  # more are summed in groups
_MOST_GRID_SAMPLES = 4 * _MOST_SAMPLES
_LEAST_IRF_AREA = 0.2  # in samples of its peak
_PEAK_ONLY_WIDTHS = 4  # an IRF that spans fewer of its widths has no floor, and seldom its true times

_UNLIKELY = 12  # a run of zeros is padding if the counts beside it would leave it empty once in e^12 times
# The samples beside such a run are level if, over so many, the highest is under so many times the median.
# Sparse counts need the longer look.
_LEVEL_LOOKS = ((6, 2), (32, 10))
_PART_FILLED_BINS = 2  # beside padding

_FOURTH_DIFFERENCE_GAIN = 70  # in the variance of white noise
_POISSON_RANGE = (0.3, 3)  # the variance that passes for that of photon counts, over Poisson's
_STRAY_COUNT_VARIANCE = 0.5  # keeps a count in an empty bin from weighing too much
_LEAST_NOISE = 1e-4  # of the peak
_NOISE_ROUNDS = 4


class Record(NamedTuple):
    """As measured. Times rise, and either curve may begin or end with NaN, or with zeros that pad it."""

    times_ns: Floats
    decay: Floats
    irf: Floats


@dataclass(frozen=True, eq=False)
class Curves:
    times_ns: Floats  # of the decay's samples, less any padding
    decay: Floats
    irf_times_ns: Floats  # even, and spanning the whole record
    irf: Floats  # less its floor, and zero where it was not recorded
    pulse_ns: float  # when the IRF's first pulse peaks
    irf_width_ns: float
    period_ns: float | None  # if the IRF shows more than one pulse
    analog: bool  # from a detector that rings, and not a photon counter
    dark_variance: float  # a decay sample's variance is this, plus
    variance_per_signal: float  # this times its height

    def variance(self, expected: Floats) -> Floats:
        """The noise's variance in samples of these heights."""
        return np.asarray(self.dark_variance + self.variance_per_signal * expected.clip(0))


def prepare(record: Record) -> Curves:
    """Raises `InputError` for curves that are too short, have no pulse, or seem to be swapped."""
    samples = min(np.isfinite(record.decay).sum(), np.isfinite(record.irf).sum())
    if samples < MIN_ROWS // 2 or len(record.times_ns) < MIN_ROWS:
        raise InputError(f"{samples} samples are too few for a decay; {MIN_ROWS} are needed")
    decay = _without_padding(record.decay)
    irf = _set_at_the_rise(record.irf, decay) if _is_peak_only(record.irf) else _without_padding(record.irf)
    times_ns, decay, irf = _binned(Record(record.times_ns, decay, irf))
    irf_times_ns, irf = _known(times_ns, irf)
    decay_times_ns, decay = _known(times_ns, decay)

    irf_width_ns = pulse.width_ns(irf_times_ns, irf, "irf")
    if pulse.width_ns(decay_times_ns, decay, "decay") <= irf_width_ns:
        raise InputError("the decay is no wider than the IRF; are the two columns swapped?")
    pulses_ns = pulse.centres_ns(irf_times_ns, irf, irf_width_ns)
    step_ns = float(max(np.quantile(np.diff(irf_times_ns), 0.25), np.ptp(times_ns) / _MOST_GRID_SAMPLES))
    irf, analog = pulse.without_floor(irf_times_ns, irf, pulses_ns, irf_width_ns, step_ns)

    is_even = np.ptp(np.diff(times_ns)) < step_ns / 2
    grid_samples = len(times_ns) if is_even else int(np.ptp(times_ns) / step_ns)
    grid_ns = np.linspace(times_ns[0], times_ns[-1], grid_samples)
    irf = np.interp(grid_ns, irf_times_ns, irf, left=0, right=0)
    if irf.sum() < _LEAST_IRF_AREA * irf.max():
        raise InputError("the irf column has no positive area")
    dark_variance, variance_per_signal = _noise(decay)
    return Curves(
        times_ns=decay_times_ns,
        decay=decay,
        irf_times_ns=grid_ns,
        irf=irf,
        pulse_ns=pulses_ns[0],
        irf_width_ns=irf_width_ns,
        period_ns=float(np.diff(pulses_ns).mean()) if len(pulses_ns) > 1 else None,
        analog=analog,
        dark_variance=dark_variance,
        variance_per_signal=variance_per_signal,
    )


def _known(times_ns: Floats, values: Floats) -> tuple[Floats, Floats]:
    known = np.isfinite(values)
    return times_ns[known], values[known]


def _binned(record: Record) -> Record:
    """The part that either curve covers, in groups of samples so that there are not too many."""
    used = np.flatnonzero(np.isfinite(record.decay) | np.isfinite(record.irf))
    samples = used[-1] + 1 - used[0]
    group = math.ceil(samples / _MOST_SAMPLES)
    rows = slice(used[0], used[0] + samples // group * group)
    times_ns, decay, irf = (values[rows].reshape(-1, group).sum(axis=1) for values in record)
    return Record(times_ns / group, decay, irf)


def _is_peak_only(irf: Floats) -> bool:
    """Whether the IRF was cut down to the few samples round its peak."""
    given = irf[np.isfinite(irf)]
    high = given > given.max() / 2
    return bool(len(given) < _PEAK_ONLY_WIDTHS * high.sum() and not high[0] and not high[-1])


def _set_at_the_rise(irf: Floats, decay: Floats) -> Floats:
    """The IRF moved to where the decay rises, with darkness round it. The fit finds the exact shift."""
    given = irf[np.isfinite(irf)]
    peak = int(np.nanargmax(decay))
    half = (np.nanmin(decay[: peak + 1]) + decay[peak]) / 2
    rise = np.flatnonzero(decay[: peak + 1] <= half)[-1]
    rows = np.arange(len(given)) + rise - given.argmax()
    return np.interp(np.arange(len(irf)), rows, given, left=0, right=0)


def _without_padding(values: Floats) -> Floats:
    """A copy with NaN in place of the padding at either end."""
    values = values.copy()
    _blank_start(values)
    _blank_start(values[::-1])
    return values


def _blank_start(values: Floats) -> None:
    """Put NaN in a counter's overflow bin, and in leading zeros that cannot be counts."""
    is_overflow_bin = values[0] > 3 * np.abs(values[1:5]).max() + 0.01 * np.nanmax(values)
    if is_overflow_bin:
        values[0] = np.nan
    lit = np.flatnonzero(np.nan_to_num(values))
    zeros = np.isfinite(values[: lit[0]]).sum() if lit.size else 0
    if not zeros:
        return
    for samples, most_over_median in _LEVEL_LOOKS:
        beside = values[lit[0] : lit[0] + samples]
        highest = np.nanmax(np.abs(beside))
        # The foot of a pulse is no floor.
        is_level = highest < min(most_over_median * np.nanmedian(np.abs(beside)), np.nanmax(values) / 2)
        missing_counts = zeros * np.nanmean(beside) if pulse.are_counts(values) else np.inf
        if is_level and missing_counts > _UNLIKELY:
            values[: lit[0] + _PART_FILLED_BINS] = np.nan
            return


def _noise(decay: Floats) -> tuple[float, float]:
    """A sample's variance in the dark, and what each unit of signal adds.

    They are Poisson's if the decay is photon counts. Otherwise they are fitted to the fourth differences of
    the falling part, in which the decay itself all but cancels.
    """
    falling = decay[min(int(decay.argmax()) + 2, len(decay) - MIN_ROWS // 2) :]
    squares = np.diff(falling, 4) ** 2 / _FOURTH_DIFFERENCE_GAIN
    heights = uniform_filter1d(falling, 9)[2:-2].clip(0)
    if pulse.are_counts(decay):
        poisson = heights + _STRAY_COUNT_VARIANCE
        low, high = _POISSON_RANGE
        if low < np.mean(squares / poisson) / np.mean(heights / poisson) < high:
            return _STRAY_COUNT_VARIANCE, 1.0
    peak = float(np.ptp(decay))
    least = (_LEAST_NOISE * peak) ** 2
    terms = np.column_stack([np.ones(len(heights)), heights])
    variances = np.full(len(heights), peak**2)
    for _ in range(_NOISE_ROUNDS):  # each square is weighed by the variance that the last round gave it
        weights, _ = nnls(terms / variances[:, None], squares / variances)
        variances = terms @ weights + least
    dark, per_signal = weights
    return float(dark + least), float(per_signal)
