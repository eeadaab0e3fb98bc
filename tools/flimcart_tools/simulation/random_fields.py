"""Smooth random functions of position, for the texture and layout of simulated tissue."""

from collections.abc import Sequence

import numpy as np

from flimcart_kernel.arrays import Floats

_WAVES = 32


class RandomFields:
    """Independent, near-Gaussian fields of unit variance, one for each wavelength: sums of plane waves."""

    def __init__(self, rng: np.random.Generator, wavelengths: Sequence[float]) -> None:
        spreads = np.pi * np.sqrt(2) / np.repeat(wavelengths, _WAVES)
        self._wave_vectors = rng.normal(0, spreads, (2, len(spreads))).astype(np.float32)
        self._phases = rng.uniform(0, 2 * np.pi, len(spreads)).astype(np.float32)

    def __call__(self, xy: Floats) -> Floats:
        """(..., 2) positions give (..., fields) values."""
        waves = np.cos(xy.astype(np.float32) @ self._wave_vectors + self._phases)
        by_field = waves.reshape(*xy.shape[:-1], len(self._phases) // _WAVES, _WAVES)
        return np.asarray(by_field.sum(-1) * np.sqrt(2 / _WAVES), float)
