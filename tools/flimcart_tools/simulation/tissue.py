"""Simulated tissue.

Healthy tissue, cancer's contrast and the texture of both are those of the one measured specimen: its mucosa
and its mass. Burns, fat, blood and the differences between patients are assumptions.
"""

import copy
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from flimcart_kernel.arrays import Floats
from flimcart_tools.simulation.blood import under_blood
from flimcart_tools.simulation.patches import Patch, PatchEdge
from flimcart_tools.simulation.random_fields import RandomFields

__all__ = ["Cavity", "Makeup", "Patch", "Population", "Seen"]

Channels = tuple[float, float, float]

FRAME_WIDTH_MM = 80.0  # of tissue, with the camera at its usual distance
_PX = 1 / 1280  # a pixel at that distance, in frame widths

HEALTHY_NS = (4.30, 3.99, 3.69)
HEALTHY_LIGHT = (0.99, 1.0, 0.463)
_CANCER_LIGHT = (0.39, 0.50, 0.56)  # relative to healthy tissue's, as are the next two
_CAUTERY_LIGHT = (0.7, 0.9, 1.0)
_FAT_LIGHT = (0.7, 1.2, 1.2)

# Texture is in the three lifetimes, in ns, and in ln(I1/I2) and ln(I3/I2).
TEXTURE_SD = np.array([0.25, 0.10, 0.10, 0.13, 0.04])
_CANCER_TEXTURE = np.array([1.4, 1.4, 2.6, 1.6, 2.0])  # times as strong
_TEXTURE_CORRELATIONS = np.array(
    [
        [1.00, 0.55, -0.10, 0.55, -0.80],
        [0.55, 1.00, 0.50, 0.50, -0.35],
        [-0.10, 0.50, 1.00, 0.00, 0.25],
        [0.55, 0.50, 0.00, 1.00, -0.45],
        [-0.80, -0.35, 0.25, -0.45, 1.00],
    ]
)
_TEXTURE_MIX = np.linalg.cholesky(_TEXTURE_CORRELATIONS).T * TEXTURE_SD
# The first field is all of 390 nm's texture and part of the others', whose correlation then halves in 35 px.
_TEXTURE_HALVES_PX = (80, 25, 32, 25, 15)
_SHADING = 0.5  # of log light; the probe's distance adds the rest of its 2.6-fold
_SHADING_HALVES_PX = 80
_DECAY_SHAPE_HALVES_PX = (12, 12, 12)

# Where each quantity is among the fields of texture.
_TISSUE_FIELDS = slice(0, 5)
_SHADING_FIELD = slice(5, 6)
_DECAY_SHAPE_FIELDS = slice(6, 9)
FAST_FRACTION = 0.3  # of a decay's light
_FAST_FRACTION_SD = 0.12
_FAST_FRACTION_RANGE = (0.02, 0.55)
SHORTEST_NS = 0.3

# Standard deviations between patients: shared by the channels, and each channel's own.
_SHARED_SHIFT_NS = 0.18
_OWN_SHIFT_NS = 0.12
CONTRAST = (0.75, 1.25)  # the range, over patients, of the factor on cancer's, cautery's and fat's shifts
_BETWEEN_PATIENTS_TINT = 0.12  # of each channel's log light
_COVER_RANGE = (0.5, 1.5)  # the same, of the factor on the share that each covers
_MOST_COVER = 0.95
_COVER_WAVELENGTHS = (0.25, 0.15, 0.2)  # of burns, fat and blood, in frame widths
_FAT_EDGE = 0.2  # standard deviations past its shore: the spot takes in both sides of a lobule's edge
_FILM_MM = 0.06  # the depth of a film that is one standard deviation past its shore
_SPOT_PX = 8  # an edge is blurred over this width
_CUT_MARGIN_PX = 14  # of healthy tissue that goes with the cancer
_CUT_CAUTERY = 0.5  # of a burn's centre, in the bed that a cut leaves


@dataclass(frozen=True)
class Population:
    """How tissues differ from healthy tissue, how much of a cavity they cover, and how noisy a point is.

    Nobody knows which way cautery moves lifetimes. Any shift may be negative.
    """

    patch_shorter_ns: Channels = (0.87, 0.39, 0.12)
    cautery_longer_ns: Channels = (0.8, 0.8, 0.8)  # at a burn's centre; it fades to nothing at the rim
    fat_longer_ns: Channels = (0.4, 1.2, 1.5)
    cautery_fraction: float = 0.3
    fat_fraction: float = 0.08
    film_fraction: float = 0.06
    noise: float = 0.45  # of the specimen's, whose points had this much where they came near our 50 dB


class Makeup(NamedTuple):
    """What is at each position: shares from 0 to 1, and the depth of the blood over it."""

    cancer: Floats
    cautery: Floats
    fat: Floats
    film_mm: Floats


class Seen(NamedTuple):
    """What the probe sees, each as (..., 3)."""

    lifetimes_ns: Floats
    brightness: Floats  # 1 is healthy tissue's at 470 nm, at the working distance
    fast_fraction: Floats  # the share of light in the decay's fast component; it says nothing of cancer


class Cavity:
    """One patient's cavity. Positions are (..., 2) tissue coordinates, 0 to 1 across and down the frame.

    `aspect` is the frame's width over its height. A `typical` patient has exactly the population's
    lifetimes, spectrum and shares of each tissue; any other is drawn from the population.

    Burns, fat and blood each lie where a smooth random field is above a level, its shore.
    """

    def __init__(
        self,
        seed: int,
        patch: Patch | None = None,
        population: Population | None = None,
        aspect: float = 16 / 9,
        typical: bool = False,
    ) -> None:
        rng = np.random.default_rng(seed)
        population = population or Population()
        # A typical patient draws the same random numbers, and so has the same layout and texture.
        individuality = 0.0 if typical else 1.0
        self.patch = patch
        self._scale = np.array([1, 1 / aspect])
        offset_ns = _SHARED_SHIFT_NS * rng.normal() + _OWN_SHIFT_NS * rng.normal(size=3)
        self._mean_ns = np.array(HEALTHY_NS) + individuality * offset_ns
        self._log_light = np.log(HEALTHY_LIGHT) + individuality * _BETWEEN_PATIENTS_TINT * rng.normal(size=3)
        contrasts = rng.uniform(*CONTRAST, 3) ** individuality
        if patch and patch.contrast is not None:
            contrasts[0] = patch.contrast
        shifts_ns = [
            np.negative(population.patch_shorter_ns),
            population.cautery_longer_ns,
            population.fat_longer_ns,
        ]
        self._shifts_ns = contrasts[:, None] * np.array(shifts_ns)
        self._edge = PatchEdge(rng)
        self._cut_to = -np.inf  # how far the cuts have come, in patch radii along their direction
        halves_px = [*_TEXTURE_HALVES_PX, _SHADING_HALVES_PX, *_DECAY_SHAPE_HALVES_PX]
        self._texture = RandomFields.rough(rng, [half_px * _PX for half_px in halves_px])
        self._cover = RandomFields.smooth(rng, _COVER_WAVELENGTHS)
        shares = np.array([population.cautery_fraction, population.fat_fraction, population.film_fraction])
        shares = np.minimum(shares * rng.uniform(*_COVER_RANGE, 3) ** individuality, _MOST_COVER)
        heights = self._cover(rng.random((2000, 2)) * self._scale).T
        self._shores = np.full(len(shares), np.inf)
        for index in np.flatnonzero(shares):
            self._shores[index] = np.quantile(heights[index], 1 - shares[index])

    def healthy(self) -> "Cavity":
        """The same patient with no cancer."""
        twin = copy.copy(self)
        twin.patch = None
        return twin

    def cut(self, share: float) -> None:
        """Remove this share of the cancer that is left, from one side."""
        if self.patch is None or share == 0:
            return
        along = self._edge.along_cut(self._edge.samples(self.patch.shape))
        left = along[along > self._cut_to]
        self._cut_to = float(np.quantile(left, share)) if share < 1 and len(left) else np.inf

    def cancer_xy(self) -> Floats:
        """An even grid of places on the cancer that is left, (n, 2)."""
        if self.patch is None:
            return np.empty((0, 2))
        places = self._edge.samples(self.patch.shape)
        places = places[self._edge.along_cut(places) > self._cut_to] * self.patch.radius
        return np.asarray(np.column_stack([places.real, places.imag]) / self._scale + self._middle)

    def is_cancer(self, xy: ArrayLike) -> NDArray[np.bool_]:
        """Whether each place is in the patch, and has not been cut away."""
        in_patch_px, past_cut_px = self._depths_px(xy)
        return np.asarray(np.minimum(in_patch_px, past_cut_px) >= 0)

    def cut_bed(self, xy: ArrayLike) -> Floats:
        """From 0 to 1: whether a cut has laid each place bare."""
        return self._bed(*self._depths_px(xy))

    def makeup(self, xy: ArrayLike) -> Makeup:
        """What is at each place. Cancer is never burnt or fatty."""
        in_patch_px, past_cut_px = self._depths_px(xy)
        cancer = _blurred(np.minimum(in_patch_px, past_cut_px))
        heat, fat, blood = np.moveaxis(self._cover(np.asarray(xy) * self._scale) - self._shores, -1, 0)
        heat = np.maximum(heat.clip(0, 1), _CUT_CAUTERY * self._bed(in_patch_px, past_cut_px))
        fat = (fat / _FAT_EDGE).clip(0, 1)
        return Makeup(cancer, heat * (1 - cancer), fat * (1 - cancer), _FILM_MM * np.maximum(blood, 0))

    def seen(self, xy: ArrayLike) -> Seen:
        """What a probe with no noise would see at each place."""
        makeup = self.makeup(xy)
        fields = self._texture(np.asarray(xy) * self._scale)
        shares = np.stack([makeup.cancer, makeup.cautery, makeup.fat], axis=-1)
        strength = 1 + makeup.cancer[..., None] * (_CANCER_TEXTURE - 1)
        in_lifetimes_ns, in_log_ratios = np.split(
            fields[..., _TISSUE_FIELDS] @ _TEXTURE_MIX * strength, [3], -1
        )
        lifetimes_ns = np.maximum(self._mean_ns + shares @ self._shifts_ns + in_lifetimes_ns, SHORTEST_NS)
        log_light = self._log_light + shares @ np.log([_CANCER_LIGHT, _CAUTERY_LIGHT, _FAT_LIGHT])
        log_light += _SHADING * fields[..., _SHADING_FIELD]
        log_light[..., [0, 2]] += in_log_ratios
        lifetimes_ns, brightness = under_blood(lifetimes_ns, np.exp(log_light), makeup.film_mm)
        fast_fraction = FAST_FRACTION + _FAST_FRACTION_SD * fields[..., _DECAY_SHAPE_FIELDS]
        return Seen(lifetimes_ns, brightness, fast_fraction.clip(*_FAST_FRACTION_RANGE))

    @property
    def _middle(self) -> Floats:
        assert self.patch is not None
        return np.array([self.patch.x, self.patch.y])

    def _depths_px(self, xy: ArrayLike) -> tuple[Floats, Floats]:
        """How far each place is inside the patch as it first was, and how far past the cuts."""
        if self.patch is None:
            outside = np.full(np.shape(xy)[:-1], -np.inf)
            return outside, -outside
        offsets = (np.asarray(xy) - self._middle) * self._scale
        places = np.asarray(offsets @ np.array([1, 1j]) / self.patch.radius)
        radius_px = self.patch.radius / _PX
        in_patch = self._edge.depth(self.patch.shape, places)
        return radius_px * in_patch, radius_px * (self._edge.along_cut(places) - self._cut_to)

    @staticmethod
    def _bed(in_patch_px: Floats, past_cut_px: Floats) -> Floats:
        return _blurred(np.minimum(in_patch_px + _CUT_MARGIN_PX, -past_cut_px))


def _blurred(depth_px: Floats) -> Floats:
    """The share of the probe's spot that lies inside an edge."""
    return np.asarray(np.clip(0.5 + depth_px / _SPOT_PX, 0, 1))
