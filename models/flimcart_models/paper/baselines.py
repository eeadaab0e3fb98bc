"""Fits the paper's models as the paper did: one picture of healthy tissue, the same for every patient.

A grid search chooses each model's features and parameters, on patients held out of the fit. Its thresholds
for calls and for regions are then set on such patients too, from its own scores.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from flimcart_findings import Rule
from flimcart_kernel.arrays import Floats
from flimcart_models.paper.methods import Method
from flimcart_models.patients import LabelledScan, Patient, spread_sample
from flimcart_models.training.held_out import auc_between, inner_folds
from flimcart_models.training.reduction import (
    SEARCH_MARGIN,
    Reduction,
    possible_reductions,
    reduction_matrix,
)
from flimcart_models.training.rule.cross_validation import score_rule
from flimcart_models.training.thresholds import Recipe, point_threshold
from flimcart_models.whitening import Whitening, fit_whitening

_HEALTHY_SPREAD = 0.5  # between the quartiles of the deployed model's scores, which the finding expects
_SEARCH_FIT_POINTS = 500  # of each class, for each of the search's many fits
_SEARCH_TEST_POINTS = 250  # of each class, from each patient who ranks them


class Candidate(NamedTuple):
    """One point of the grid."""

    choices: dict[str, Any]
    auc: float | None  # the mean over held-out patients with cancer


@dataclass(frozen=True, eq=False)
class Scorer:
    """A fitted estimator, with the whitening of the features that it was fitted on."""

    method: Method
    whitening: Whitening
    estimator: Any

    def novelty(self, features_ns: Floats) -> Floats:
        """Each point's novelty, which is higher the less it is like healthy tissue."""
        if not len(features_ns):
            return np.zeros(0)
        return self.method.novelty(self.estimator, self.whitening(features_ns))


@dataclass(frozen=True, eq=False)
class Baseline:
    """One of the paper's models, trained. A score is `scale` times the novelty less `threshold`."""

    method: Method
    scorer: Scorer
    threshold: float
    scale: float
    rule: Rule
    choices: dict[str, Any]
    grid: list[Candidate]

    def scores_of(self, scan: LabelledScan) -> Floats:
        return self.scale * (self.scorer.novelty(scan.features_ns) - self.threshold)

    def scores(self, patient: Patient) -> list[Floats]:
        """`scores_of` each of the patient's scans."""
        return [self.scores_of(scan) for scan in patient.scans]


class _Whitened(NamedTuple):
    """Some patients' sampled points, reduced and whitened."""

    whitening: Whitening  # straight from the features
    healthy: Floats
    cancer: Floats


class _Fitter:
    """Fits any method on one cohort, whole or without one fold."""

    def __init__(self, patients: Sequence[Patient], recipe: Recipe) -> None:
        self.folds = inner_folds(patients)
        self.matrices = {
            reduction: reduction_matrix(reduction, patients, recipe.channels)
            for reduction in possible_reductions(patients, recipe.settings)
        }
        self._patients = patients
        self._whitened: dict[tuple[Reduction, int | None], _Whitened] = {}

    def fit(
        self, method: Method, reduction: Reduction, parameters: dict[str, Any], without_fold: int | None
    ) -> Scorer:
        if (reduction, without_fold) not in self._whitened:
            self._whitened[reduction, without_fold] = self._whiten(reduction, without_fold)
        whitening, healthy, cancer = self._whitened[reduction, without_fold]
        return Scorer(method, whitening, method.fit(parameters, healthy, cancer))

    def held_out_auc(self, method: Method, reduction: Reduction, parameters: dict[str, Any]) -> float | None:
        """A candidate's merit. Only the patients who hold both cancer and healthy tissue can give it one."""
        quick = replace(method, build=method.hasty or method.build, max_points=_SEARCH_FIT_POINTS)
        scorers: dict[int, Scorer] = {}
        aucs = []
        for patient, fold in zip(self._patients, self.folds, strict=True):
            cancer = spread_sample(patient.cancer_sample.features_ns, _SEARCH_TEST_POINTS)
            if not len(cancer) or not len(patient.healthy_sample.labels):
                continue
            healthy = spread_sample(patient.healthy_sample.features_ns, _SEARCH_TEST_POINTS)
            if fold not in scorers:
                scorers[fold] = self.fit(quick, reduction, parameters, fold)
            novelties = scorers[fold].novelty(np.vstack([healthy, cancer]))
            aucs.append(auc_between(novelties[: len(healthy)], novelties[len(healthy) :]))
        return float(np.mean(aucs)) if aucs else None

    def _whiten(self, reduction: Reduction, without_fold: int | None) -> _Whitened:
        matrix = self.matrices[reduction]
        pairs = zip(self._patients, self.folds, strict=True)
        kept = [patient for patient, fold in pairs if fold != without_fold]
        healthy = np.vstack([patient.healthy_sample.features_ns @ matrix for patient in kept])
        cancer = np.vstack([patient.cancer_sample.features_ns @ matrix for patient in kept])
        whiten = fit_whitening(healthy)
        from_features = Whitening(whiten.mean @ np.linalg.pinv(matrix), matrix @ whiten.matrix)
        return _Whitened(from_features, whiten(healthy), whiten(cancer))


def train_baselines(
    patients: Sequence[Patient], methods: Sequence[Method], recipe: Recipe
) -> Iterator[Baseline]:
    """Trains each method. Cancer labels only rank the grid's candidates, unless the method is supervised."""
    if not methods:
        return
    fitter = _Fitter(patients, recipe)
    for method in methods:
        yield _trained(method, fitter, patients, recipe)


def _trained(method: Method, fitter: _Fitter, patients: Sequence[Patient], recipe: Recipe) -> Baseline:
    tried = list(product(fitter.matrices, method.grid))
    grid = [
        Candidate({"components": reduction, **parameters}, fitter.held_out_auc(method, reduction, parameters))
        for reduction, parameters in tried
    ]
    merits = np.array([candidate.auc or 0 for candidate in grid])
    merits[0] += SEARCH_MARGIN
    best = int(merits.argmax())
    reduction, parameters = tried[best]

    without_fold = {fold: fitter.fit(method, reduction, parameters, fold) for fold in set(fitter.folds)}
    novelties = []
    for patient, fold in zip(patients, fitter.folds, strict=True):
        novelties.append([without_fold[fold].novelty(scan.features_ns) for scan in patient.scans])
    threshold = point_threshold(patients, novelties, recipe.specificity)
    spread = point_threshold(patients, novelties, 0.75) - point_threshold(patients, novelties, 0.25)
    scale = _HEALTHY_SPREAD / (spread or 1)
    scores = [[scale * (novelty - threshold) for novelty in by_scan] for by_scan in novelties]
    return Baseline(
        method=method,
        scorer=fitter.fit(method, reduction, parameters, None),
        threshold=threshold,
        scale=scale,
        rule=score_rule(patients, scores, recipe),
        choices=grid[best].choices,
        grid=grid,
    )
