"""Simulated tissue. No per-channel lifetimes at 355 nm are public, so every value here is an assumption."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from flimcart_kernel.arrays import Floats

HEALTHY_NS = (4.8, 4.0, 3.6)
CANCER_SHORTER_NS = (0.9, 0.6, 0.4)
CAUTERY_LONGER_NS = 0.5
CAUTERY_FRACTION = 0.10
BETWEEN_PATIENTS_NS = (0.18, 0.12)  # standard deviations: shared by the channels, and each channel's own
WITHIN_PATIENT_NS = (0.25, 0.15)

_GRAIN = 0.02  # a wavelength of tissue texture, in frame widths: about the measured spot


@dataclass(frozen=True)
class Patch:
    """A round patch of cancer, in tissue coordinates."""

    x: float = 0.58
    y: float = 0.46
    radius: float = 0.07  # in frame widths
    shorter_ns: tuple[float, ...] = CANCER_SHORTER_NS


class Cavity:
    """One patient's cavity. Positions are (..., 2) tissue coordinates, 0 to 1 across and down the frame.

    `aspect` is the frame's width over its height, which keeps a patch round. A `typical` patient has
    exactly the population's mean lifetimes; any other is drawn from the population.
    """

    def __init__(
        self,
        seed: int,
        patch: Patch | None = None,
        cautery_fraction: float = CAUTERY_FRACTION,
        aspect: float = 16 / 9,
        typical: bool = False,
    ) -> None:
        rng = np.random.default_rng(seed)
        self.patch = patch
        self._scale = np.array([1, 1 / aspect])
        offset_ns = BETWEEN_PATIENTS_NS[0] * rng.normal() + BETWEEN_PATIENTS_NS[1] * rng.normal(size=3)
        self._mean_ns = np.array(HEALTHY_NS) + (0 if typical else offset_ns)
        self._texture = _Fields(rng, 4, _GRAIN)
        self._shape = _Fields(rng, 3, _GRAIN)
        self._shading = _Fields(rng, 3, 0.3)
        self._heat = _Fields(rng, 1, 0.25)
        heat = self._heat(rng.random((4000, 2)) * self._scale)
        self._cautery_heat = np.quantile(heat, 1 - cautery_fraction) if cautery_fraction else np.inf

    def is_cancer(self, xy: ArrayLike) -> NDArray[np.bool_]:
        if self.patch is None:
            return np.zeros(np.shape(xy)[:-1], bool)
        offset = (np.asarray(xy) - (self.patch.x, self.patch.y)) * self._scale
        return np.asarray(np.linalg.norm(offset, axis=-1) <= self.patch.radius)

    def is_cautery(self, xy: ArrayLike) -> NDArray[np.bool_]:
        return np.asarray((self._at(self._heat, xy)[..., 0] > self._cautery_heat) & ~self.is_cancer(xy))

    def lifetimes_ns(self, xy: ArrayLike) -> Floats:
        """True mean lifetimes, as (..., 3)."""
        texture = self._at(self._texture, xy)
        lifetimes = self._mean_ns + WITHIN_PATIENT_NS[0] * texture[..., :1]
        lifetimes += WITHIN_PATIENT_NS[1] * texture[..., 1:]
        lifetimes += CAUTERY_LONGER_NS * self.is_cautery(xy)[..., None]
        if self.patch is not None:
            lifetimes -= self.is_cancer(xy)[..., None] * np.asarray(self.patch.shorter_ns)
        return np.asarray(np.maximum(lifetimes, 0.3))

    def fast_fraction(self, xy: ArrayLike) -> Floats:
        """The share of light in each decay's fast component, as (..., 3). It says nothing of cancer."""
        return np.asarray((0.3 + 0.12 * self._at(self._shape, xy)).clip(0.02, 0.55))

    def brightness(self, xy: ArrayLike) -> Floats:
        """Light relative to the working distance, as (..., 3)."""
        return np.asarray(np.exp(0.3 * self._at(self._shading, xy)))

    def _at(self, fields: "_Fields", xy: ArrayLike) -> NDArray[Any]:
        return fields(np.asarray(xy) * self._scale)


class _Fields:
    """Independent, smooth, near-Gaussian random fields of unit variance: sums of plane waves."""

    _WAVES = 32

    def __init__(self, rng: np.random.Generator, count: int, wavelength: float) -> None:
        self._wave_vectors = rng.normal(0, np.pi * np.sqrt(2) / wavelength, (2, count * self._WAVES))
        self._phases = rng.uniform(0, 2 * np.pi, count * self._WAVES)

    def __call__(self, xy: Floats) -> Floats:
        waves = np.cos(xy @ self._wave_vectors + self._phases)
        return np.asarray(waves.reshape(*xy.shape[:-1], -1, self._WAVES).sum(-1) * np.sqrt(2 / self._WAVES))
