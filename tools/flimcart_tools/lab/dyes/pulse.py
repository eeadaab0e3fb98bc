"""The pulse in a measured curve: its width, its times, and the floor that it stands on."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from flimcart_kernel import InputError
from flimcart_kernel.arrays import Floats

_LOW_QUANTILE = 0.02  # stands for a curve's lowest level, which one sample may undershoot
_CLEAR_STEPS = 4  # a level is clear of the noise by this many of the usual steps between samples
_STEP_PER_SIGMA = 0.954  # that usual step, in white noise
_LEAST_RINGING = 0.002  # of the peak
_MOST_STRETCHES = 24  # in which the floor is measured
_SIGMA_PER_DEVIATION = 1.5  # a standard deviation, over the median absolute one
_LIT_SIGMAS = 4
# In widths of the impulse response (IRF).
_APART_WIDTHS = 5  # two pulses
_BEFORE_WIDTHS = 2  # a pulse's light begins
_AFTER_WIDTHS = 6  # and mostly ends
_RINGS_WIDTHS = 20  # a detector rings within this
_FAINT_TAIL_WIDTHS = 8  # over which a faint tail is averaged, to show above the noise


def are_counts(values: Floats) -> bool:
    """Whether these could be counts of photons: whole, and none below zero."""
    return not (np.nan_to_num(values) % 1).any() and not (values < 0).any()


def width_ns(times_ns: Floats, values: Floats, name: str) -> float:
    """How long a curve is above half of its peak. Raises `InputError`, with its `name`, if it has none."""
    peak = int(values.argmax())
    half = (values[peak] + np.quantile(values, _LOW_QUANTILE)) / 2
    step = _usual_step(values)
    rises = (values[:peak] <= half).any() and values[peak] - half > _CLEAR_STEPS * step
    if rises:
        # A sample near half height counts in part, so that noise there does not make the width jump.
        above = ((values - half) / (values[peak] - half) * 4 + 0.5).clip(0, 1)
        return float(np.gradient(times_ns) @ above)
    climbs = step > 0 and values[peak] - values[0] > 2 * _CLEAR_STEPS * step
    if name == "decay" and climbs:
        return float(np.ptp(times_ns))  # it stands on the tail of the pulse before
    raise InputError(f"the {name} column has no pulse that rises within the record")


def centres_ns(times_ns: Floats, irf: Floats, width_ns: float) -> list[float]:
    """The time of each of an IRF's pulses."""
    high = np.flatnonzero(irf > (irf.max() + np.quantile(irf, _LOW_QUANTILE)) / 2)
    pulses = np.split(high, np.flatnonzero(np.diff(times_ns[high]) > _APART_WIDTHS * width_ns) + 1)
    return [float(np.average(times_ns[rows], weights=irf[rows] - irf.min())) for rows in pulses]


def without_floor(
    times_ns: Floats, irf: Floats, pulses_ns: list[float], width_ns: float, step_ns: float
) -> tuple[Floats, bool]:
    """The IRF less its floor, and whether it rings below that, as an analogue detector's does.

    A photon counter's is zero wherever it does not stand clear of the floor. Convolving the floor's noise
    would put ripples on the tail.
    """
    floor = _floor(times_ns, irf, pulses_ns, width_ns)
    bare = irf - floor
    # Noise alone does not keep three samples in a row so far below the floor.
    near_pulse = uniform_filter1d(bare, 3)[np.abs(times_ns - pulses_ns[0]) < _RINGS_WIDTHS * width_ns]
    if near_pulse.min() < -max(_LEAST_RINGING * bare.max(), _CLEAR_STEPS * _usual_step(bare)):
        return bare, True
    noise = math.sqrt(max(floor, 0)) if are_counts(irf) else _usual_step(bare) / _STEP_PER_SIGMA
    return np.where(_lit(bare, noise, math.ceil(width_ns / step_ns)), bare, 0), False


def _usual_step(values: Floats) -> float:
    return float(np.median(np.abs(np.diff(values))))


def _floor(times_ns: Floats, irf: Floats, pulses_ns: list[float], width_ns: float) -> float:
    """The IRF's level away from its pulse. Over a long record, the least error in it adds up to a tail.

    It is the mean of every stretch that is level with most of them, so that no pre-pulse, tail or echo
    counts. A median of single samples would be wrong for sparse counts.
    """
    one_width_ns = width_ns / len(pulses_ns)  # `width_ns` is of all the pulses together
    widths = (times_ns[:, None] - pulses_ns) / one_width_ns
    before = irf[widths[:, 0] < -_BEFORE_WIDTHS]
    away = irf[((widths < -_BEFORE_WIDTHS) | (widths > _AFTER_WIDTHS)).all(axis=1)]
    if len(away) < 4:  # two stretches of two
        return 0.0
    stretches = np.array_split(away, min(len(away) // 2, _MOST_STRETCHES))
    levels = np.array([stretch.mean() for stretch in stretches])
    deviations = np.abs(levels - np.median(levels))
    sigma = _SIGMA_PER_DEVIATION * np.median(deviations)
    if are_counts(irf):
        sigma = max(sigma, len(levels) / len(away))  # what one count does to a stretch
    floor = float(levels[deviations <= 3 * sigma].mean())
    # A short IRF may be all tail after its pulse, and is then clearly lower before it.
    if len(before) >= 3 and before.any() and before.mean() + 3 * np.sqrt(before.var() / len(before)) < floor:
        return float(before.mean())
    return floor


def _lit(irf: Floats, noise: float, width_samples: int) -> NDArray[np.bool_]:
    """Where an IRF with no floor stands clear of this noise, and a little way round that."""
    lit = np.zeros(len(irf), bool)
    for span in (width_samples, _FAINT_TAIL_WIDTHS * width_samples):
        clear = uniform_filter1d(irf, span) > _LIT_SIGMAS * noise / math.sqrt(span)
        lit |= maximum_filter1d(clear, 2 * span + 1)
    return lit
