"""Choosing, fitting and calibrating a model on a set of patients."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score

from flimcart_kernel import Model, Settings
from flimcart_kernel.arrays import Floats
from flimcart_kernel.settings import QUANTILES
from flimcart_models.gods import GODS
from flimcart_models.methods import Method, spread_sample
from flimcart_models.whitening import Whitening, fit_whitening

Reduction = Literal["channel_means"] | int

# What the CDT is reduced to: each channel's mean, which is the default, or so many principal components.
REDUCTIONS: tuple[Reduction, ...] = ("channel_means", 3, 6)
INNER_FOLDS = 4
SEARCH_POINTS = 500  # of each class from each patient, for the search and the threshold
# With cancer in a handful of patients, a smaller gain in AUC is luck more often than not.
SEARCH_MARGIN = 0.02

Choice = TypeVar("Choice")
Scorer = Callable[[Floats], Floats]


@dataclass(frozen=True, eq=False)
class Patient:
    """One patient's labelled, usable points, in the order scanned."""

    name: str
    features_ns: Floats
    is_cancer: NDArray[np.bool_]

    @property
    def healthy(self) -> Floats:
        return self.features_ns[~self.is_cancer]

    @property
    def cancer(self) -> Floats:
        return self.features_ns[self.is_cancer]


@dataclass(frozen=True, eq=False)
class Trained:
    method: Method
    parameters: dict[str, Any]
    reduction: Reduction
    whitening: Whitening
    estimator: Any
    threshold: float = 0.0

    @property
    def choices(self) -> dict[str, Any]:
        return {"components": self.reduction, **self.parameters}

    def score(self, features_ns: Floats) -> Floats:
        """Above zero is cancer. GODS goes through the quantised kernel, as on the box."""
        if isinstance(self.estimator, GODS):
            return self.to_model(Settings(), simulated=True).score(features_ns)
        return self.method.novelty(self.estimator, self.whitening(features_ns)) - self.threshold

    def to_model(
        self, settings: Settings, simulated: bool, provenance: dict[str, Any] | None = None
    ) -> Model:
        """For GODS: whitening and both frames, folded into planes on the features."""
        weights = self.estimator.coef_ @ self.whitening.matrix.T
        offsets = self.estimator.intercept_ - weights @ self.whitening.mean
        return Model(weights, offsets, self.threshold, settings, simulated, provenance or {})


def train(patients: Sequence[Patient], methods: Sequence[Method], specificity: float) -> list[Trained]:
    """Fit each method on the same whitened features, with a threshold set on patients held out of the fit.

    Cancer labels only rank the grid's candidates, unless the method is supervised.
    """
    samples = [_sampled(patient) for patient in patients]
    reduction = _search(samples, REDUCTIONS, _plain_distance)[0]
    whitening = _whitening(reduction, patients)
    trained = []
    for method in methods:

        def fit(parameters: dict[str, Any], some: Sequence[Patient], method: Method = method) -> Scorer:
            own = _whitening(reduction, some)
            return Trained(method, parameters, reduction, own, _fit(method, parameters, own, some)).score

        parameters, held_out = _search(samples, method.grid, fit)
        healthy = [scores[~sample.is_cancer] for sample, scores in zip(samples, held_out, strict=True)]
        estimator = _fit(method, parameters, whitening, patients)
        threshold = _threshold(healthy, specificity)
        trained.append(Trained(method, parameters, reduction, whitening, estimator, threshold))
    return trained


def auc(is_cancer: NDArray[np.bool_], scores: Floats) -> float | None:
    return float(roc_auc_score(is_cancer, scores)) if 0 < is_cancer.sum() < len(is_cancer) else None


def _fit(
    method: Method, parameters: dict[str, Any], whitening: Whitening, patients: Sequence[Patient]
) -> Any:
    healthy = np.vstack([whitening(patient.healthy) for patient in patients])
    return method.fit(parameters, healthy, np.vstack([whitening(patient.cancer) for patient in patients]))


def _whitening(reduction: Reduction, patients: Sequence[Patient]) -> Whitening:
    healthy = np.vstack([patient.healthy for patient in patients])
    if isinstance(reduction, int):
        return fit_whitening(healthy, reduction)
    # The mean of a CDT is the lifetime. Where healthy decays vary in shape, principal components follow that.
    means = np.kron(np.eye(healthy.shape[1] // QUANTILES), np.full((QUANTILES, 1), 1 / QUANTILES))
    return Whitening(healthy.mean(axis=0), means @ fit_whitening(healthy @ means).matrix)


def _plain_distance(reduction: Reduction, patients: Sequence[Patient]) -> Scorer:
    """Ranks the reductions without favouring any one method."""
    whitening = _whitening(reduction, patients)
    return lambda features: np.linalg.norm(whitening(features), axis=1)


def _sampled(patient: Patient) -> Patient:
    classes = (np.flatnonzero(patient.is_cancer == value) for value in (False, True))
    kept = np.concatenate([spread_sample(rows, SEARCH_POINTS) for rows in classes])
    return Patient(patient.name, patient.features_ns[kept], patient.is_cancer[kept])


def _search(
    patients: Sequence[Patient], grid: Sequence[Choice], fit: Callable[[Choice, Sequence[Patient]], Scorer]
) -> tuple[Choice, list[Floats]]:
    """The best of `grid` by held-out AUC, and each patient's held-out scores under it."""
    # Dealing patients out in this order spreads both those with cancer and those with healthy points.
    order = sorted(
        range(len(patients)), key=lambda i: (~patients[i].is_cancer.any(), patients[i].is_cancer.all())
    )
    folds = np.argsort(order) % INNER_FOLDS
    best: tuple[float, Choice, list[Floats]] | None = None
    for choice in grid:
        scorers = {
            fold: fit(choice, [patient for patient, own in zip(patients, folds, strict=True) if own != fold])
            for fold in set(folds)
        }
        scores = [scorers[fold](patient.features_ns) for patient, fold in zip(patients, folds, strict=True)]
        aucs = [auc(patient.is_cancer, each) for patient, each in zip(patients, scores, strict=True)]
        known = [value for value in aucs if value is not None]
        if not known:
            return choice, scores
        merit = float(np.mean(known)) + (SEARCH_MARGIN if best is None else 0)
        if best is None or merit > best[0]:
            best = merit, choice, scores
    assert best is not None
    return best[1:]


def _threshold(healthy_scores: Sequence[Floats], specificity: float) -> float:
    """The score at which specificity, averaged over patients, is as asked."""
    weights = np.concatenate([np.ones(len(scores)) / max(len(scores), 1) for scores in healthy_scores])
    return float(
        np.quantile(np.concatenate(healthy_scores), specificity, weights=weights, method="inverted_cdf")
    )
