"""Simulated tissue. No per-channel lifetimes at 355 nm are public, so every value here is an assumption."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from flimcart_kernel.arrays import Floats
from flimcart_tools.simulation.blood import under_blood
from flimcart_tools.simulation.random_fields import RandomFields

Channels = tuple[float, float, float]

HEALTHY_NS = (4.8, 4.0, 3.6)
BETWEEN_PATIENTS_NS = (0.18, 0.12)  # standard deviations: shared by the channels, and each channel's own
WITHIN_PATIENT_NS = (0.25, 0.15)
CONTRAST = (0.75, 1.25)  # the range, over patients, of the factor on cancer's, cautery's and fat's shifts

# Each tissue's light, relative to healthy tissue's. Cancer has less collagen, which shines at 390 nm.
_CANCER_LIGHT, _CAUTERY_LIGHT, _FAT_LIGHT = (0.35, 0.65, 0.65), (0.7, 0.9, 1.0), (0.7, 1.2, 1.2)
_SHADING, _TINT = 0.3, 0.12  # standard deviations of log light: shared by the channels, and each one's own
_GRAIN = 0.02  # a wavelength of tissue texture, in frame widths: about the measured spot
_FILM_MM = 0.06  # the depth of a film that is one standard deviation past its shore
_LOBES = np.arange(2, 6)


@dataclass(frozen=True)
class Population:
    """How tissues differ from healthy tissue, and how much of a cavity they cover.

    Nobody knows which way cautery moves lifetimes. Any shift may be negative.
    """

    patch_shorter_ns: Channels = (0.9, 0.6, 0.4)
    cautery_longer_ns: Channels = (0.8, 0.8, 0.8)  # at a burn's centre; it fades to nothing at the rim
    fat_longer_ns: Channels = (0.4, 1.2, 1.5)
    cautery_fraction: float = 0.3
    fat_fraction: float = 0.08
    film_fraction: float = 0.06


@dataclass(frozen=True)
class Patch:
    """A patch of cancer, in tissue coordinates. Each cavity gives it an irregular edge."""

    x: float = 0.58
    y: float = 0.46
    radius: float = 0.07  # of a circle of about its area, in frame widths
    contrast: float | None = None  # None is the patient's own


class Makeup(NamedTuple):
    """What is at each position: shares from 0 to 1, and the depth of the blood over it."""

    cancer: Floats
    cautery: Floats
    fat: Floats
    film_mm: Floats


class Seen(NamedTuple):
    """What the probe sees, each as (..., 3)."""

    lifetimes_ns: Floats
    brightness: Floats  # relative to healthy tissue at the working distance
    fast_fraction: Floats  # the share of light in the decay's fast component; it says nothing of cancer


class Cavity:
    """One patient's cavity. Positions are (..., 2) tissue coordinates, 0 to 1 across and down the frame.

    `aspect` is the frame's width over its height. A `typical` patient has exactly the population's
    lifetimes, spectrum and shares of each tissue; any other is drawn from the population.
    """

    def __init__(
        self,
        seed: int,
        patch: Patch | None = None,
        population: Population | None = None,
        aspect: float = 16 / 9,
        typical: bool = False,
    ) -> None:
        rng, people, own = np.random.default_rng(seed), population or Population(), not typical
        self.patch = patch
        self._scale = np.array([1, 1 / aspect])
        offset_ns = BETWEEN_PATIENTS_NS[0] * rng.normal() + BETWEEN_PATIENTS_NS[1] * rng.normal(size=3)
        self._mean_ns = np.array(HEALTHY_NS) + own * offset_ns
        self._tint = own * _TINT * rng.normal(size=3)
        contrasts = rng.uniform(*CONTRAST, 3) ** own
        if patch and patch.contrast is not None:
            contrasts[0] = patch.contrast
        shifts_ns = [np.negative(people.patch_shorter_ns), people.cautery_longer_ns, people.fat_longer_ns]
        self._shifts_ns = contrasts[:, None] * np.array(shifts_ns)
        self._lobes = rng.normal(0, 0.25 / _LOBES) * np.exp(2j * np.pi * rng.random(len(_LOBES)))
        self._texture = RandomFields(rng, [_GRAIN] * 7 + [0.3] * 4)
        self._cover = RandomFields(rng, [0.25, 0.15, 0.2])
        shares = np.array([people.cautery_fraction, people.fat_fraction, people.film_fraction])
        shares = np.minimum(shares * rng.uniform(0.5, 1.5, 3) ** own, 0.95)
        heights = self._cover(rng.random((2000, 2)) * self._scale).T
        self._shores = np.array(
            [
                np.quantile(each, 1 - share) if share else np.inf
                for each, share in zip(heights, shares, strict=True)
            ]
        )

    def is_cancer(self, xy: ArrayLike) -> NDArray[np.bool_]:
        if self.patch is None:
            return np.zeros(np.shape(xy)[:-1], bool)
        offset = ((np.asarray(xy) - (self.patch.x, self.patch.y)) * self._scale) @ np.array([1, 1j])
        wobble = (np.exp(1j * np.angle(offset)[..., None] * _LOBES) @ self._lobes).real
        return np.asarray(np.abs(offset) <= self.patch.radius * np.exp(wobble))

    def makeup(self, xy: ArrayLike) -> Makeup:
        cancer = self.is_cancer(xy).astype(float)
        heat, fat, blood = np.moveaxis(self._cover(np.asarray(xy) * self._scale) - self._shores, -1, 0)
        # The spot is wide enough to take in both sides of a fat lobule's edge.
        fat = (fat / 0.2).clip(0, 1) * (1 - cancer)
        return Makeup(cancer, heat.clip(0, 1) * (1 - cancer), fat, _FILM_MM * np.maximum(blood, 0))

    def seen(self, xy: ArrayLike) -> Seen:
        makeup, fields = self.makeup(xy), self._texture(np.asarray(xy) * self._scale)
        shares = np.stack(makeup[:3], axis=-1)
        lifetimes_ns = self._mean_ns + shares @ self._shifts_ns
        lifetimes_ns += WITHIN_PATIENT_NS[0] * fields[..., :1] + WITHIN_PATIENT_NS[1] * fields[..., 1:4]
        log_light = shares @ np.log([_CANCER_LIGHT, _CAUTERY_LIGHT, _FAT_LIGHT]) + self._tint
        log_light += _SHADING * fields[..., 7:8] + _TINT * fields[..., 8:]
        return Seen(
            *under_blood(np.maximum(lifetimes_ns, 0.3), np.exp(log_light), makeup.film_mm),
            (0.3 + 0.12 * fields[..., 4:7]).clip(0.02, 0.55),
        )
