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
from flimcart_models.patients import CANCER, HEALTHY, LabelledScan, Patient, spread_sample
from flimcart_models.training.reduction import (
    REDUCTIONS,
    SEARCH_MARGIN,
    Reduction,
    reduction_matrix,
    sample_of,
)
from flimcart_models.training.rule_training import score_rule
from flimcart_models.training.thresholds import Recipe, auc, inner_folds, point_threshold
from flimcart_models.whitening import Whitening, fit_whitening

_HEALTHY_SPREAD = 0.5  # between the quartiles of the deployed model's scores, which the finding expects
_SEARCH_POINTS = 500  # of each class, for each of the search's many fits


class Candidate(NamedTuple):
    choices: dict[str, Any]
    auc: float | None  # the mean over held-out patients with cancer


@dataclass(frozen=True, eq=False)
class Scorer:
    method: Method
    whitening: Whitening  # of the features
    estimator: Any

    def novelty(self, features_ns: Floats) -> Floats:
        if not len(features_ns):
            return np.zeros(0)
        return self.method.novelty(self.estimator, self.whitening(features_ns))


@dataclass(frozen=True, eq=False)
class Baseline:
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
        """For each scan."""
        return [self.scores_of(scan) for scan in patient.scans]


class _Fitter:
    def __init__(self, patients: Sequence[Patient], recipe: Recipe) -> None:
        self.folds = np.array(inner_folds(patients))
        reductions = REDUCTIONS[recipe.settings.cdt == "concatenated" :]  # that CDT has no channels' means
        if not all(scan.has_shape for patient in patients for scan in patient.scans):
            reductions = REDUCTIONS[:1]
        self.matrices = {each: reduction_matrix(each, patients, recipe.channels) for each in reductions}
        self._samples = [[sample_of(patient, label) for patient in patients] for label in (HEALTHY, CANCER)]

    def fit(
        self, method: Method, reduction: Reduction, parameters: dict[str, Any], without: int | None
    ) -> Scorer:
        matrix = self.matrices[reduction]
        kept = np.flatnonzero(self.folds != without)
        healthy, cancer = (np.vstack([own[index] @ matrix for index in kept]) for own in self._samples)
        whiten = fit_whitening(healthy)
        estimator = method.fit(parameters, whiten(healthy), whiten(cancer))
        return Scorer(
            method, Whitening(whiten.mean @ np.linalg.pinv(matrix), matrix @ whiten.matrix), estimator
        )

    def held_out_auc(self, method: Method, reduction: Reduction, parameters: dict[str, Any]) -> float | None:
        """Only the folds that hold cancer can rank a candidate."""
        quick = replace(method, build=method.hasty or method.build, max_points=_SEARCH_POINTS)
        scorers: dict[int, Scorer] = {}
        aucs = []
        for fold, *own in zip(self.folds.tolist(), *self._samples, strict=True):
            healthy, cancer = (spread_sample(each, _SEARCH_POINTS // 2) for each in own)
            if len(healthy) and len(cancer):
                if fold not in scorers:
                    scorers[fold] = self.fit(quick, reduction, parameters, fold)
                labels = np.repeat([HEALTHY, CANCER], [len(healthy), len(cancer)]).astype(np.int8)
                aucs.append(auc(labels, scorers[fold].novelty(np.vstack([healthy, cancer]))) or 0)
        return float(np.mean(aucs)) if aucs else None


def train_baselines(
    patients: Sequence[Patient], methods: Sequence[Method], recipe: Recipe
) -> Iterator[Baseline]:
    """Cancer labels only rank the grid's candidates, unless the method is supervised."""
    fitter = _Fitter(patients, recipe)
    for method in methods:
        tried = list(product(fitter.matrices, method.grid))
        grid = [
            Candidate(
                {"components": reduction, **parameters}, fitter.held_out_auc(method, reduction, parameters)
            )
            for reduction, parameters in tried
        ]
        merits = np.array([each.auc or 0 for each in grid])
        merits[0] += SEARCH_MARGIN
        best = int(merits.argmax())
        reduction, parameters = tried[best]
        without = {
            fold: fitter.fit(method, reduction, parameters, fold) for fold in set(fitter.folds.tolist())
        }
        novelties = [
            [without[fold].novelty(scan.features_ns) for scan in patient.scans]
            for patient, fold in zip(patients, fitter.folds.tolist(), strict=True)
        ]
        low, threshold, high = (
            point_threshold(patients, novelties, each) for each in (0.25, recipe.specificity, 0.75)
        )
        scale = _HEALTHY_SPREAD / (high - low or 1)
        rule = score_rule(
            patients, [[scale * (each - threshold) for each in own] for own in novelties], recipe
        )
        yield Baseline(
            method,
            fitter.fit(method, reduction, parameters, None),
            threshold,
            scale,
            rule,
            grid[best].choices,
            grid,
        )
