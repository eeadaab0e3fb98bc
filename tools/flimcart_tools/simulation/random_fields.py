"""Random functions of place and of time, for the texture, layout and noise of simulated tissue."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import scipy  # its filters load on first use, as they take a second

from flimcart_kernel.arrays import Floats

_WAVES = 48
_FINEST = 0.12  # of a rough field's scale: the probe's spot blurs what is finer
_TIME_CONSTANTS_A_MEMORY = 2.15  # x, where (1 + x) exp(−x) is 1/e


class RandomFields:
    """Independent, near-Gaussian fields of unit variance: sums of plane waves."""

    def __init__(self, rng: np.random.Generator, spreads: Floats) -> None:
        """`spreads` is the standard deviation of each wave's wave vector, field after field."""
        self._wave_vectors = rng.normal(0, spreads, (2, len(spreads))).astype(np.float32)
        self._phases = rng.uniform(0, 2 * np.pi, len(spreads)).astype(np.float32)

    @classmethod
    def smooth(cls, rng: np.random.Generator, wavelengths: Sequence[float]) -> Self:
        """A field of rolling hills for each of these wavelengths."""
        return cls(rng, np.pi * np.sqrt(2) / np.repeat(wavelengths, _WAVES))

    @classmethod
    def rough(cls, rng: np.random.Generator, halving_distances: Sequence[float]) -> Self:
        """A field with detail at every size for each distance, over which its correlation halves."""
        scales = np.repeat(halving_distances, _WAVES) / np.log(2)
        # Cauchy wave vectors give an exponential correlation, and a normal over a normal is Cauchy.
        return cls(rng, 1 / (scales * np.hypot(rng.normal(size=len(scales)), _FINEST)))

    def __call__(self, xy: Floats) -> Floats:
        """(..., 2) positions give (..., fields) values."""
        waves = np.cos(xy.astype(np.float32) @ self._wave_vectors + self._phases)
        by_field = waves.reshape(*xy.shape[:-1], len(self._phases) // _WAVES, _WAVES)
        return np.asarray(by_field.sum(-1) * np.sqrt(2 / _WAVES), float)


def wander(rng: np.random.Generator, steps: int, memory_steps: float, columns: int = 1) -> Floats:
    """Smooth Gaussian series of unit variance, [step, column]. Correlation falls to 1/e in the memory."""
    # White noise goes twice through a filter that keeps this much of its last value.
    kept = np.exp(-_TIME_CONSTANTS_A_MEMORY / memory_steps)
    lead_in = round(4 * memory_steps)
    white = rng.normal(size=(lead_in + steps, columns))
    series = scipy.signal.lfilter([1], [1, -2 * kept, kept**2], white, axis=0)
    variance = (1 + kept**2) / (1 - kept**2) ** 3
    return np.asarray(series[lead_in:] / np.sqrt(variance))
