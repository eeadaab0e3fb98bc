"""Cohorts of lifetimes alone, which cost no pulses to make."""

import numpy as np

from flimcart_kernel import Settings
from flimcart_models.patients import CANCER, HEALTHY, LabelledScan, Patient, features_of
from flimcart_models.training.thresholds import Recipe
from flimcart_tools.simulation.scans import FRAME_PX, sweep
from flimcart_tools.simulation.tissue import Cavity

RECIPE = Recipe(Settings())
XY = sweep(1500, step_px=5)


def cavity_scan(seed, patch=None, population=None, cancer=CANCER):
    """The emulator's tissue, with the kernel's noise. `cancer` is the label that it gets."""
    cavity = Cavity(seed, patch, population)
    seen = cavity.seen(XY)
    lifetimes_ns = seen.lifetimes_ns + np.random.default_rng(seed).normal(0, 0.06, seen.lifetimes_ns.shape)
    labels = np.where(cavity.is_cancer(XY), cancer, HEALTHY).astype(np.int8)
    return LabelledScan(features_of(lifetimes_ns), labels, seen.brightness, XY * FRAME_PX, has_shape=False)


def plain_patients(count, with_cancer, points=80, seed=0, shorter_ns=(0.9, 0.6, 0.4), between_ns=0.1):
    """One kind of healthy tissue, and no texture. Cancer is the last quarter of a scan."""
    rng = np.random.default_rng(seed)
    made = []
    for index in range(count):
        is_cancer = (np.arange(points) >= 0.75 * points) & (index < with_cancer)
        lifetimes_ns = rng.normal([4.8, 4.0, 3.6], between_ns) + rng.normal(0, 0.2, (points, 3))
        features_ns = features_of(lifetimes_ns - np.outer(is_cancer, shorter_ns))
        features_ns += rng.normal(0, 0.01, features_ns.shape)
        made.append(Patient(str(index), (LabelledScan(features_ns, is_cancer.astype(np.int8)),)))
    return made
