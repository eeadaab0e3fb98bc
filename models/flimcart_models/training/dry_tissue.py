"""Learns the spectrum of dry tissue, by which a model tells blood, and samples the points that are dry."""

from collections.abc import Sequence

import numpy as np

from flimcart_kernel.arrays import Floats
from flimcart_kernel.calls.tissues import DrySpectrum
from flimcart_models.patients import LabelledScan, Patient, spread_sample
from flimcart_models.training.inputs import Inputs
from flimcart_models.training.kinds import PATIENT_POINTS, DryPoints

# A film of 0.03 mm takes 3.1 bits from the first channel's share, and cancer about 1.
_FILM_BITS = 2.05
_THICK_BLOOD_BITS = 7.5  # of light: under this much, what is seen is the blood's own glow
_RATIO = np.array([1, -0.5, -0.5])  # on log₂ light: the first channel over the mean of the next two


def dry_spectrum(patients: Sequence[Patient]) -> DrySpectrum | None:
    """The bounds for blood, set below the typical patient's healthy light. None without three channels'."""
    typical = []
    for patient in patients:
        light = patient.healthy_sample.light
        if light is None or light.shape[1] < len(_RATIO):
            continue
        light = light[:, : len(_RATIO)]
        bits = np.log2(light[(light > 0).all(axis=1)])
        if len(bits):
            typical.append(np.median(spectrum_bits(bits), axis=0))
    if not typical:
        return None
    ratio_bits, light_bits = np.median(typical, axis=0).tolist()
    return DrySpectrum(ratio_bits - _FILM_BITS, light_bits - _THICK_BLOOD_BITS)


def spectrum_bits(light_bits: Floats) -> Floats:
    """The two values that a `DrySpectrum` bounds, from each channel's log₂ light along the last axis."""
    return np.stack([light_bits[..., : len(_RATIO)] @ _RATIO, light_bits[..., 0]], axis=-1)


def dry_points(patient: Patient, spectrum: DrySpectrum | None, inputs: Inputs) -> DryPoints:
    """A sample of the patient's points that are not under blood, and have every input."""

    def dry(sample: LabelledScan) -> Floats:
        points = inputs.of(sample)
        usable = np.asarray(np.isfinite(points).all(axis=1))
        if spectrum and sample.light is not None:
            usable &= ~spectrum.is_blood(sample.light)
        return spread_sample(points[usable], PATIENT_POINTS)

    return DryPoints(dry(patient.healthy_sample), dry(patient.cancer_sample))
