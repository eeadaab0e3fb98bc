"""Leave-one-patient-out evaluation, with the figures of the paper's Table 2."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from numpy.typing import NDArray
from sklearn.metrics import roc_curve
from threadpoolctl import threadpool_limits

from flimcart_kernel import InputError
from flimcart_kernel.arrays import Floats
from flimcart_models.methods import Method
from flimcart_models.training import Patient, auc, train

MIN_PATIENTS = 3
MIN_HEALTHY_POINTS = 10
METRICS = ("sensitivity", "specificity", "accuracy", "auc")
ROC_FALSE_POSITIVE_RATES = np.linspace(0, 1, 201)

# A patient is flagged by a stretch of the scan, about a quarter of a second, that is nearly all cancer calls.
# In a small cohort the stretch is a hundredth of the patient's points.
STRETCH_POINTS = 30
STRETCH_SHARE = 0.9


@dataclass(frozen=True, eq=False)
class Fold:
    """One method on one held-out patient. A figure that the patient's labels cannot give is None."""

    patient: str
    healthy_points: int
    cancer_points: int
    choices: dict[str, Any]
    threshold: float
    sensitivity: float | None
    specificity: float | None
    accuracy: float | None  # as in the paper, only for patients with cancer
    auc: float | None
    roc: Floats | None  # true positive rates at ROC_FALSE_POSITIVE_RATES
    flagged: bool


def require_enough(is_cancer: Sequence[NDArray[np.bool_]], methods: Sequence[Method]) -> None:
    """Takes each patient's labels, so that it can refuse before there are features."""
    healthy = sum(int((~labels).sum()) >= MIN_HEALTHY_POINTS for labels in is_cancer)
    if healthy < MIN_PATIENTS:
        raise InputError(
            f"too few patients: {healthy} have {MIN_HEALTHY_POINTS} or more usable healthy points, "
            f"and {MIN_PATIENTS} are needed"
        )
    with_cancer = sum(bool(labels.any()) for labels in is_cancer)
    if with_cancer < MIN_PATIENTS and any(method.supervised for method in methods):
        raise InputError(f"the supervised SVM needs cancer in {MIN_PATIENTS} patients, not {with_cancer}")


def evaluate(
    patients: Sequence[Patient],
    methods: Sequence[Method],
    specificity: float,
    jobs: int = -1,
    on_fold: Callable[[], None] = lambda: None,
) -> dict[str, list[Fold]]:
    """Each method's folds, by its key. Nothing that is fitted or chosen sees the patient under test."""
    require_enough([patient.is_cancer for patient in patients], methods)
    tasks = (
        delayed(_fold)([other for other in patients if other is not patient], patient, methods, specificity)
        for patient in patients
    )
    results: dict[str, list[Fold]] = {method.key: [] for method in methods}
    for folds in Parallel(n_jobs=jobs, return_as="generator")(tasks):
        for method, fold in zip(methods, folds, strict=True):
            results[method.key].append(fold)
        on_fold()
    return results


def summarize(folds: Sequence[Fold]) -> dict[str, float | int | None]:
    """Each metric's mean, sd and count over patients, and the patient-level sensitivity and specificity."""
    summary: dict[str, float | int | None] = {}
    for metric in METRICS:
        values = [value for fold in folds if (value := getattr(fold, metric)) is not None]
        summary[metric] = _mean(values)
        summary[f"{metric}_sd"] = float(np.std(values, ddof=1)) if len(values) > 1 else None
        summary[f"{metric}_patients"] = len(values)
    summary["patient_sensitivity"] = _mean([fold.flagged for fold in folds if fold.cancer_points])
    summary["patient_specificity"] = _mean([not fold.flagged for fold in folds if not fold.cancer_points])
    return summary


def _fold(
    others: list[Patient], patient: Patient, methods: Sequence[Method], specificity: float
) -> list[Fold]:
    with threadpool_limits(1):
        models = train(others, methods, specificity)
    folds = []
    truth = patient.is_cancer
    for model in models:
        scores = model.score(patient.features_ns)
        calls = scores > 0
        area = auc(truth, scores)
        folds.append(
            Fold(
                patient.name,
                healthy_points=int((~truth).sum()),
                cancer_points=int(truth.sum()),
                choices=model.choices,
                threshold=model.threshold,
                sensitivity=_mean(calls[truth]),
                specificity=_mean(~calls[~truth]),
                accuracy=_mean(calls == truth) if truth.any() else None,
                auc=area,
                roc=None
                if area is None
                else np.interp(ROC_FALSE_POSITIVE_RATES, *roc_curve(truth, scores)[:2]),
                flagged=_has_suspicious_stretch(calls),
            )
        )
    return folds


def _has_suspicious_stretch(calls: NDArray[np.bool_]) -> bool:
    length = min(STRETCH_POINTS, max(len(calls) // 100, 5), len(calls))
    return bool(np.convolve(calls, np.ones(length), "valid").max() >= STRETCH_SHARE * length)


def _mean(values: Sequence[float] | NDArray[np.bool_]) -> float | None:
    return float(np.mean(values)) if len(values) else None
