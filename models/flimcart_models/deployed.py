"""The model that runs on the box: chosen, fitted, and given thresholds on held-out patients."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from flimcart_kernel import Caller, Model
from flimcart_kernel.arrays import Floats
from flimcart_kernel.calls.tissues import DrySpectrum
from flimcart_models.kinds import PATIENT_POINTS, DryPoints, Learnt, learn_kinds
from flimcart_models.patients import CANCER, HEALTHY, Patient, spread_sample
from flimcart_models.reduction import choose_reduction, reduction_matrix
from flimcart_models.reference import tissue_scores
from flimcart_models.thresholds import Recipe, held_out_auc, inner_folds, point_threshold, region_threshold

# A film of 0.03 mm takes 3.1 bits from the first channel's share, and cancer about 1.
_FILM_BITS = 2.05
_THICK_BLOOD_BITS = 7.5  # of light: under this much, what is seen is the blood's own glow
_LEAST_GAIN = 0.1  # of the AUC's distance from 1, for cancer's direction to be used


def train_deployed(patients: Sequence[Patient], recipe: Recipe) -> Model:
    """Its provenance holds what was chosen. The caller adds what the arrays do not say, such as contexts."""
    reduction, spectrum = choose_reduction(patients, recipe.settings), dry_spectrum(patients)
    matrix = reduction_matrix(reduction, patients)
    dry = [_dry_points(patient, spectrum, matrix) for patient in patients]

    def model_of(learnt: Learnt, directed: bool) -> Model:
        planes, kinds = learnt.assemble(matrix, directed=directed)
        # Models with different kinds are put on one footing, for one threshold must serve them all.
        usual = float(np.quantile(tissue_scores(planes, kinds, learnt.sample), recipe.specificity))
        return Model(planes, usual, recipe.settings, False, kinds=kinds, spectrum=spectrum)

    folds = inner_folds(patients)
    without = {
        fold: learn_kinds([each for each, own in zip(dry, folds, strict=True) if own != fold], recipe.eta)
        for fold in set(folds)
    }

    def held_out(directed: bool) -> list[list[Floats]]:
        models = {
            fold: model_of(learnt, directed and bool(learnt.cancer)) for fold, learnt in without.items()
        }
        return [scores_of(models[fold], patient) for patient, fold in zip(patients, folds, strict=True)]

    directed, scores, aucs = False, held_out(False), dict[str, Any]()
    if all(learnt.cancer for learnt in without.values()):
        along = held_out(True)
        plain, better = held_out_auc(patients, scores), held_out_auc(patients, along)
        aucs = {"auc_undirected": plain, "auc_directed": better}
        if plain is not None and better is not None and better - plain >= _LEAST_GAIN * (1 - plain):
            directed, scores = True, along

    threshold = point_threshold(patients, scores, recipe.specificity)
    scores = [[each - threshold for each in own] for own in scores]
    learnt = learn_kinds(dry, recipe.eta)
    choices = {
        "components": reduction,
        "healthy_kinds": len(learnt.healthy),
        "uses_cancer_direction": directed,
        **aucs,
    }
    model = model_of(learnt, directed)
    return replace(
        model,
        threshold=model.threshold + threshold,
        region_threshold=region_threshold(patients, scores, recipe),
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
