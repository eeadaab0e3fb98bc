"""A second simulator of cavities, which shares no code with the product's.

It takes the same measured figures, and differs in all else: its texture is made by Fourier transform, its
hand draws Lissajous loops, and its noise has heavier tails. A rule that fits one simulator fails the other.
"""

from functools import cache

import numpy as np
from scipy import fft, ndimage
from scipy.special import ndtri

from flimcart_findings import Points
from flimcart_kernel import Caller, Settings
from flimcart_models.patients import LabelledScan, Patient, features_of
from flimcart_models.training.deployed import train_deployed
from flimcart_models.training.thresholds import Recipe

# Columns are the three lifetimes in ns, then ln(I1/I2) and ln(I3/I2).
HEALTHY = np.array([4.30, 3.99, 3.69, -0.01, -0.77])
CANCER = np.array([-0.87, -0.39, -0.12, -0.24, 0.11])
BURN = np.array([0.8, 0.8, 0.8, -0.25, 0.1])
TEXTURE = np.array([0.25, 0.10, 0.10, 0.13, 0.04])
NOISE = 0.45 * np.array([0.30, 0.22, 0.31, 0.14, 0.05])
CORRELATIONS = [
    [1, 0.55, -0.1, 0.55, -0.8],
    [0.55, 1, 0.4, 0.2, -0.4],
    [-0.1, 0.4, 1, -0.1, 0.15],
    [0.55, 0.2, -0.1, 1, -0.5],
    [-0.8, -0.4, 0.15, -0.5, 1],
]
MIDDLE_PX = np.array([400.0, 400.0])
RADII_PX = np.array([220, 150])
GRID = 96
GRID_PX = 8


def hand_path(seed, points=2400):
    turns = np.linspace(0, 2 * np.pi, points)[:, None] * (9, 11.3)
    return MIDDLE_PX + RADII_PX * 2 / np.pi * np.arcsin(0.99 * np.sin(turns + seed))


@cache
def fields(seed):
    """Five of texture and one of burns, whose correlations halve over these many pixels."""
    rng = np.random.default_rng([seed, 1])
    squares = fft.fftfreq(GRID, GRID_PX)[:, None] ** 2 + fft.rfftfreq(GRID, GRID_PX) ** 2
    halves_px = np.array([80, 35, 35, 35, 35, 60])[:, None, None]
    spectra = (1 + (2 * np.pi * halves_px / 1.25) ** 2 * squares) ** -1.0
    made = fft.irfft2(spectra * (rng.normal(size=spectra.shape) + 1j * rng.normal(size=spectra.shape)))
    return (made - made.mean(axis=(1, 2), keepdims=True)) / made.std(axis=(1, 2), keepdims=True)


def scan(seed, width_px=0, *, at=MIDDLE_PX, xy=None, contrast=CANCER):
    """A round patch of this width lies at `at`."""
    xy = hand_path(seed) if xy is None else xy
    rng = np.random.default_rng([seed, 2])
    level = HEALTHY + np.r_[rng.normal(0, 0.18) + rng.normal(0, 0.12, 3), rng.normal(0, 0.14, 2)]
    seen = np.array([ndimage.map_coordinates(each, xy.T / GRID_PX, order=1) for each in fields(seed)]).T
    texture = seen[:, :5] @ np.linalg.cholesky(CORRELATIONS).T * TEXTURE
    burn = np.outer((seen[:, 5] - ndtri(0.75)).clip(0, 1), BURN)
    is_cancer = np.hypot(*(xy - at).T) < width_px / 2
    values = level + np.where(
        is_cancer[:, None], rng.uniform(0.8, 1.2) * contrast + 1.4 * texture, burn + texture
    )
    values += NOISE * rng.standard_t(4, values.shape) / np.sqrt(2)
    light = np.exp(np.insert(values[:, 3:], 1, 0, axis=1))
    return LabelledScan(features_of(values[:, :3].clip(0.3)), is_cancer.astype(np.int8), light, xy, False)


def cohort(patients=12, with_cancer=3, **keys):
    return [
        Patient(f"P{seed}", (scan(seed, 130 * (seed < with_cancer), **keys),)) for seed in range(patients)
    ]


@cache
def model():
    return train_deployed(cohort(), Recipe(Settings()))


def points_of(measured, **changes):
    """As the overlay would hold them, with any of their fields changed."""
    calls = Caller(model(), True).call(measured.features_ns, measured.light)
    return Points(**{**_fields(measured.points(calls.score)), **changes})


def _fields(points):
    return {name: getattr(points, name) for name in Points.__dataclass_fields__}
