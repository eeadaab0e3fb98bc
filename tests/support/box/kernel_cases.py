"""Simulated carts and awkward points, for the kernel's tests and its Arm and sanitizer builds."""

from functools import cache

import numpy as np

from flimcart_kernel import Model, Settings
from flimcart_kernel.calls.planes import Planes
from flimcart_kernel.settings import QUANTILES
from flimcart_tools.simulation.detectors import parametric_calibration
from flimcart_tools.simulation.pulses import Optics
from flimcart_tools.simulation.scans import SimulatedCart


def new_cart(seed=0, channels=3, **optics):
    return SimulatedCart(parametric_calibration(channels, seed), Optics(**optics), seed)


@cache
def usual_tables(settings=None):
    return new_cart().tables(settings or Settings())


@cache
def usual_points():
    return new_cart().measure_varied(60, 0.5, 12)


def random_model(settings, channels=3, scale=1.0):
    rng = np.random.default_rng(0)
    weights = rng.normal(size=(8, channels * QUANTILES)) * scale
    return Model(Planes(weights, rng.normal(size=8)), 0.5, settings, simulated=False)


def _scaled(shots, rng):
    offset = np.median(shots)
    return (shots - offset) * rng.choice([-1.5, -1, 1e-3, 0.05, 1.2, 2, 50]) + rng.uniform(-32768, 32767)


def _spiked(shots, rng):
    return np.where(rng.random(shots.shape) < rng.choice([0.002, 0.05]), rng.integers(-32768, 32768), shots)


def _reshaped(shots, rng):
    """Steady and bright, so that it reaches the solver, but no decay."""
    samples = shots.shape[-1]
    wander = rng.normal(size=samples).cumsum() if rng.random() < 0.5 else rng.normal(size=samples) * 8
    after_edge = np.arange(samples) > shots[0, 0].argmax() + rng.integers(-4, 30)
    return shots + after_edge * wander * rng.choice([5, 50, 500])


def _square_wave(shots, rng):
    low, high = [(-32768, 32767), (-32767, 32700), (0, 32700)][rng.integers(3)]
    wave = np.where(np.arange(shots.shape[-1]) // rng.choice([1, 2, 3, 8, 90, 186]) % 2, high, low)
    return np.broadcast_to(wave, shots.shape)


DAMAGE = {
    "constant": lambda shots, rng: np.full_like(shots, rng.choice([-32768, -32767, -1, 0, 32700, 32767])),
    "random": lambda shots, rng: rng.integers(-32768, 32768, shots.shape) >> rng.integers(12),
    "repeated noise": lambda shots, rng: np.tile(
        rng.integers(-32000, 32000, shots.shape[-1]), (*shots.shape[:2], 1)
    ),
    "square wave": _square_wave,
    "scaled": _scaled,
    "spiked": _spiked,
    "reshaped": _reshaped,
    "moved": lambda shots, rng: np.roll(shots, rng.integers(-40, 40), axis=-1),
    "scattered": lambda shots, rng: np.stack(
        [np.roll(shot, rng.integers(-6, 7), axis=-1) for shot in shots.swapaxes(0, 1)], axis=1
    ),
}


def damaged(shots, kind, seed):
    changed = DAMAGE[kind](shots.astype(float), np.random.default_rng(seed))
    return np.ascontiguousarray(np.clip(changed, -32768, 32767), dtype=np.int16)


def without_gates(**changes):
    """Settings that let nearly anything through to the solver."""
    return Settings(min_snr_db=0, min_peak_v=0, max_peak_v=100, max_residual=1, **changes)
