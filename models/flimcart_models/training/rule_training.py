"""The finding's rule for a cohort: fitted, and given thresholds on patients held out of the fit."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from flimcart_findings import Rule, find
from flimcart_findings.evidence.strengths import Evidence
from flimcart_findings.rule import Features
from flimcart_kernel import InputError
from flimcart_kernel.arrays import Floats
from flimcart_models.patients import Patient, spread_sample
from flimcart_models.training.rule_fit import MIN_CELLS, Tissue, fit_rule
from flimcart_models.training.thresholds import Recipe, Scores, inner_folds, strength_thresholds, too_strong

_LIMIT_PATIENTS = 9
_LEAST_OF_OTHERS_CONTRAST = 0.2  # for a patient's cancer labels to be believed


class TrainedRule(NamedTuple):
    rule: Rule
    limit_px: float | None  # the median of held-out healthy scans', or None where most have none
    limit_mm: float | None
    patients: int  # that the thresholds rest on
    missed_cancer: list[int]  # patients whose tissue labelled healthy holds a region far beyond the others'
    doubted_cancer: list[int]  # patients whose tissue labelled cancer is unlike the others' cancers


def train_rule(
    patients: Sequence[Patient],
    scores: Scores,
    recipe: Recipe,
    features: Features,
    *,
    directed: bool = True,
    limit: bool = True,
) -> TrainedRule:
    """`scores` are held-out ones. Patients who seem mislabelled are left out, and named by their index."""
    tissues = [Tissue.of(patient, own, features) for patient, own in zip(patients, scores, strict=True)]
    usable = [index for index, each in enumerate(tissues) if len(each.healthy) >= MIN_CELLS]
    if len(usable) < 2:
        raise InputError(
            "fewer than two patients have healthy calls at five or more places: check the positions and "
            "the intensities"
        )
    rule, contrasts = fit_rule(tissues, features, directed=directed)
    doubted = _unlike_the_others(contrasts) if rule.directed else []
    for index in doubted:
        tissues[index] = Tissue(tissues[index].scans, tissues[index].healthy, tissues[index].cancer[:0])
    if doubted:
        rule = fit_rule(tissues, features, directed=directed).rule

    # Only healthy tissue is scanned for false regions, so every fold may share the cohort's contrast.
    contrast = None if rule.assumed else rule.in_features(rule.contrast)
    folds = dict(zip(usable, inner_folds([patients[index] for index in usable]), strict=True))
    without = {}
    for fold in set(folds.values()):
        others = [tissues[index] for index in usable if folds[index] != fold]
        without[fold] = fit_rule(others, features, directed=rule.directed, contrast=contrast).rule
    strengths = np.array([_strongest(tissues[index], without[folds[index]]) for index in usable])
    wild = too_strong(strengths, rule)
    missed = np.array(usable)[wild].tolist()
    if missed:
        others = [each for index, each in enumerate(tissues) if index not in missed]
        rule = fit_rule(others, features, directed=rule.directed, contrast=contrast).rule
    thresholds = strength_thresholds(strengths[~wild], recipe.patient_specificity, rule)

    judges = spread_sample(np.array(usable)[~wild], _LIMIT_PATIENTS if limit else 0)
    findings = [
        find(scan.points, without[folds[index]].with_thresholds(*thresholds), mm_per_px=scan.mm_per_px)
        for index in judges
        for scan in tissues[index].scans[:1]
    ]
    stored = Rule.from_json(rule.with_thresholds(*thresholds).to_json())
    limit_px = _median([each.limit_px for each in findings])
    limit_mm = _median([each.limit_mm for each in findings])
    return TrainedRule(stored, limit_px, limit_mm, int((~wild).sum()), missed, doubted)


def score_rule(patients: Sequence[Patient], scores: Scores, recipe: Recipe) -> Rule:
    """A rule that reads scores alone, with thresholds of its own: for any model's held-out scores.

    Healthy tissue should score about −0.4, with 0.5 between its quartiles.
    """
    return train_rule(patients, scores, recipe, Features(), limit=False).rule


def _strongest(patient: Tissue, rule: Rule) -> float:
    return max(Evidence(scan.calls, scan.plots, rule).strongest for scan in patient.scans)


def _unlike_the_others(contrasts: dict[int, Floats]) -> list[int]:
    """At most a third of them, so it takes three."""
    if len(contrasts) < 3:
        return []
    total = np.sum(list(contrasts.values()), axis=0)
    shares = {}
    for index, own in contrasts.items():
        others = (total - own) / (len(contrasts) - 1)
        shares[index] = own @ others / (others @ others + 1e-12)
    worst = sorted(shares, key=lambda index: shares[index])[: len(shares) // 3]
    return [index for index in worst if shares[index] < _LEAST_OF_OTHERS_CONTRAST]


def _median(limits: Sequence[float | None]) -> float | None:
    median = np.median([np.inf if each is None else each for each in limits]) if limits else np.inf
    return float(median) if np.isfinite(median) else None
