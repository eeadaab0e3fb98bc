"""Holds patients out of a fit, and measures how well their scores tell cancer."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from sklearn import config_context
from sklearn.metrics import auc as area_under
from sklearn.metrics import roc_curve

from flimcart_kernel.arrays import Floats
from flimcart_models.patients import CANCER, HEALTHY, Patient

INNER_FOLDS = 4

Scores = Sequence[Sequence[Floats]]  # for each patient, of each scan's points; NaN is no call


def inner_folds(patients: Sequence[Patient]) -> list[int]:
    """Each patient's fold. Those with cancer are spread over the folds, as are those with healthy points."""

    def dealing_order(index: int) -> tuple[bool, bool]:
        return not patients[index].has_cancer, HEALTHY not in patients[index].labels

    folds = [0] * len(patients)
    for turn, index in enumerate(sorted(range(len(patients)), key=dealing_order)):
        folds[index] = turn % INNER_FOLDS
    return folds


def auc_between(healthy: Floats, cancer: Floats) -> float:
    """The area under the ROC curve, from the scores of some healthy points and some of cancer."""
    is_cancer = np.repeat([False, True], [len(healthy), len(cancer)])
    with config_context(skip_parameter_validation=True, assume_finite=True):
        false_rates, true_rates, _ = roc_curve(is_cancer, np.concatenate([healthy, cancer]))
        return float(area_under(false_rates, true_rates))


def auc(labels: NDArray[np.int8], scores: Floats) -> float | None:
    """The AUC of the points that have both a label and a score. None if they are all of one class."""
    scored = ~np.isnan(scores)
    healthy = scores[scored & (labels == HEALTHY)]
    cancer = scores[scored & (labels == CANCER)]
    if not (len(healthy) and len(cancer)):
        return None
    return auc_between(healthy, cancer)


def held_out_auc(patients: Sequence[Patient], scores: Scores) -> float | None:
    """The mean AUC of the patients who have one."""
    aucs = [auc(patient.labels, np.concatenate(own)) for patient, own in zip(patients, scores, strict=True)]
    known = [value for value in aucs if value is not None]
    return float(np.mean(known)) if known else None
