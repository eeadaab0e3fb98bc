"""The filter that moves a record by a fraction of a sample, and what it does to a pulse."""

import numpy as np

from flimcart_kernel.arrays import Floats
from flimcart_kernel.tables.tables import FIR_TAPS

_PHASES = 32  # that the mean gain is taken over
_KAISER_BETA = 6.5
_ALIASING_SAMPLE_NS = 0.6
_ALIASING_BAND = 0.85


def fit_band(sample_ns: float) -> float:
    """The share of a record's band that is fitted. Slow samples alias a pulse's edge into the top of it."""
    return _ALIASING_BAND if sample_ns > _ALIASING_SAMPLE_NS else 1.0


def interpolation_taps(fraction: Floats, band: float = 1.0) -> Floats:
    """Kaiser-windowed sinc taps on samples n − 3 .. n + 4, for the value at n + fraction."""
    offsets = _tap_offsets(fraction)
    window = np.i0(_KAISER_BETA * np.sqrt(1 - (offsets / (FIR_TAPS // 2)) ** 2))
    taps = np.sinc(band * offsets) * window
    return np.asarray(taps / taps.sum(axis=-1, keepdims=True))


def mean_transfer(cycles_a_sample: Floats, band: float = 1.0) -> Floats:
    """The filter's gain at each frequency, averaged over the fractions that shots fall on.

    At 0.4 ns a sample it passes a pulse whole. At 0.8 ns it rounds the edge, by enough to add 0.05 ns.
    """
    fractions = (np.arange(_PHASES) + 0.5) / _PHASES
    offsets = _tap_offsets(fractions)
    passed = cycles_a_sample < 1
    gain = np.zeros(len(cycles_a_sample))
    waves = np.cos(2 * np.pi * cycles_a_sample[passed, None] * offsets.ravel())
    gain[passed] = waves @ interpolation_taps(fractions, band).ravel() / _PHASES
    return gain


def _tap_offsets(fraction: Floats) -> Floats:
    """How far each tap's sample is from the place that is wanted, in samples."""
    return np.asarray(np.arange(FIR_TAPS) - (FIR_TAPS // 2 - 1) - fraction[..., None])
