"""The model that runs on the box: chosen, fitted, and given thresholds on held-out patients."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from flimcart_kernel import Caller, Model
from flimcart_kernel.arrays import Floats
from flimcart_kernel.calls.tissues import DrySpectrum
from flimcart_models.kinds import PATIENT_POINTS, DryPoints, Form, Learnt, learn_kinds
from flimcart_models.patients import CANCER, HEALTHY, Patient, spread_sample
from flimcart_models.reduction import choose_reduction, reduction_matrix
from flimcart_models.reference import BITS_A_UNIT, evidence_bits
from flimcart_models.thresholds import Recipe, held_out_auc, inner_folds, point_threshold, region_threshold

# A film of 0.03 mm takes 3.1 bits from the first channel's share, and cancer about 1.
_FILM_BITS = 2.05
_THICK_BLOOD_BITS = 7.5  # of light: under this much, what is seen is the blood's own glow
_ABOVE_ALL = 4096.0  # a threshold. Scores bend above zero, so they are ranked from below it
_LEAST_GAIN = 0.1  # of the AUC's distance from 1, for cancer's direction to be used


def train_deployed(patients: Sequence[Patient], recipe: Recipe) -> Model:
    """Its provenance holds what was chosen. The caller adds what the arrays do not say, such as contexts."""
    reduction, spectrum = choose_reduction(patients, recipe.settings), dry_spectrum(patients)
    matrix = reduction_matrix(reduction, patients)
    dry = [_dry_points(patient, spectrum, matrix) for patient in patients]

    def model_of(learnt: Learnt, form: Form) -> Model:
        if form == "direction alone":
            learnt = learnt.along_direction(recipe.eta)
        planes, kinds = learnt.assemble(matrix, form)
        # Models with different kinds are put on one footing, for one threshold must serve them all.
        usual = (
            float(np.quantile(evidence_bits(planes, kinds, learnt.sample), recipe.specificity)) / BITS_A_UNIT
        )
        return Model(planes, usual, recipe.settings, False, kinds=kinds, spectrum=spectrum)

    folds = inner_folds(patients)
    without = {
        fold: learn_kinds([each for each, own in zip(dry, folds, strict=True) if own != fold], recipe.eta)
        for fold in set(folds)
    }

    def held_out(models: dict[int, Model], threshold: float) -> list[list[Floats]]:
        raised = {
            fold: replace(model, threshold=model.threshold + threshold) for fold, model in models.items()
        }
        return [scores_of(raised[fold], patient) for patient, fold in zip(patients, folds, strict=True)]

    learnt = learn_kinds(dry, recipe.eta)
    forms: list[Form] = ["undirected"]
    if all(each.cancer for each in without.values()):
        forms.append(learnt.directed_form)
    models = {form: {fold: model_of(each, form) for fold, each in without.items()} for form in forms}
    scores = {form: held_out(models[form], _ABOVE_ALL) for form in forms}
    aucs = {form: held_out_auc(patients, scores[form]) or 0 for form in forms}
    plain = aucs["undirected"]
    form = forms[-1] if aucs[forms[-1]] - plain >= _LEAST_GAIN * (1 - plain) else forms[0]
    threshold = _ABOVE_ALL + point_threshold(patients, scores[form], recipe.specificity)
    model = model_of(learnt, form)
    choices: dict[str, Any] = {
        "components": reduction,
        "form": form,
        "healthy_kinds": model.kinds and model.kinds.healthy,
    }
    choices |= {f"auc_{name.replace(' ', '_')}": value for name, value in aucs.items() if len(forms) > 1}
    return replace(
        model,
        threshold=model.threshold + threshold,
        region_threshold=region_threshold(patients, held_out(models[form], threshold), recipe),
        provenance=choices,
    )


def scores_of(model: Model, patient: Patient) -> list[Floats]:
    """What the box would give for each scan. NaN is blood."""
    return [Caller(model, True).call(scan.features_ns, scan.light).score for scan in patient.scans]


def dry_spectrum(patients: Sequence[Patient]) -> DrySpectrum | None:
    """From the typical patient's healthy tissue, most of which is dry."""
    typical = []
    for patient in patients:
        lights = [scan.light[scan.labels == HEALTHY] for scan in patient.scans if scan.light is not None]
        if lights and lights[0].shape[1] >= 3:
            light = np.vstack(lights)[:, :3]
            if len(bits := np.log2(light[(light > 0).all(axis=1)])):
                typical.append(np.median([bits @ (1, -0.5, -0.5), bits[:, 0]], axis=1))
    if not typical:
        return None
    ratio_bits, light_bits = np.median(typical, axis=0).tolist()
    return DrySpectrum(ratio_bits - _FILM_BITS, light_bits - _THICK_BLOOD_BITS)


def _dry_points(patient: Patient, spectrum: DrySpectrum | None, matrix: Floats) -> DryPoints:
    dry = np.concatenate(
        [
            ~spectrum.is_blood(scan.light)
            if spectrum and scan.light is not None
            else np.ones(len(scan.labels), bool)
            for scan in patient.scans
        ]
    )
    features_ns = patient.features_ns
    healthy, cancer = (np.flatnonzero(dry & (patient.labels == label)) for label in (HEALTHY, CANCER))
    return DryPoints(
        *(features_ns[spread_sample(rows, PATIENT_POINTS)] @ matrix for rows in (healthy, cancer))
    )
