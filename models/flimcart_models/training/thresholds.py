"""Thresholds for calls and regions, from the scores of patients who were held out of the fit."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score

from flimcart_findings import Rule
from flimcart_kernel import Settings
from flimcart_kernel.arrays import Floats
from flimcart_models.patients import CANCER, HEALTHY, UNLABELLED, Patient

INNER_FOLDS = 4

_PATIENTS_TO_TELL_WILD = 8
_WILD_ABOVE_MEDIAN, _WILD_ABOVE_MEDIAN_UNDIRECTED = 2.8, 3.3  # about 1 clear patient in 100 lies so far
_MOST_ABOVE_MEDIAN = 1.6  # that a patient counts for in the thresholds
_USUAL_STRENGTH, _MORE_A_DIMENSION = 3.85, 0.25  # of a clear cavity's strongest place
_USUAL_SCALE = 0.35  # of the Gumbel law that such strengths follow
_DOUBTFUL_BELOW = 0.85  # its floor, under that for a region

Scores = Sequence[Sequence[Floats]]  # for each patient, of each scan's points; NaN is no call


@dataclass(frozen=True)
class Recipe:
    settings: Settings
    specificity: float = 0.8  # of points
    patient_specificity: float = 0.9  # of clear cavities, by their regions
    eta: float = 0.4
    channels: tuple[int, ...] | None = None  # those to read, from 0; None is all


def inner_folds(patients: Sequence[Patient]) -> list[int]:
    """Dealing patients out in this order spreads both those with cancer and those with healthy points."""
    order = sorted(
        range(len(patients)),
        key=lambda i: (not patients[i].has_cancer, not (patients[i].labels == HEALTHY).any()),
    )
    return [int(each) for each in np.argsort(order) % INNER_FOLDS]


def auc(labels: NDArray[np.int8], scores: Floats) -> float | None:
    """Of the points that have both a label and a score."""
    counted = (labels != UNLABELLED) & ~np.isnan(scores)
    truth = labels[counted] == CANCER
    if truth.all() or not truth.any():
        return None
    return float(roc_auc_score(truth, scores[counted]))


def held_out_auc(patients: Sequence[Patient], scores: Scores) -> float | None:
    """The mean over the patients who have one."""
    aucs = [auc(patient.labels, np.concatenate(own)) for patient, own in zip(patients, scores, strict=True)]
    known = [value for value in aucs if value is not None]
    return float(np.mean(known)) if known else None


def point_threshold(patients: Sequence[Patient], scores: Scores, specificity: float) -> float:
    """The score at which specificity, averaged over patients, is as asked."""
    healthy = [
        own[(each.labels == HEALTHY) & ~np.isnan(own)]
        for each, own in zip(patients, map(np.concatenate, scores), strict=True)
    ]
    weights = np.concatenate([np.ones(len(own)) / max(len(own), 1) for own in healthy])
    return float(np.quantile(np.concatenate(healthy), specificity, weights=weights, method="inverted_cdf"))


def too_strong(strengths: Floats, rule: Rule) -> NDArray[np.bool_]:
    """The patients whose strongest false region is so far beyond the others' that it is likely no false one.

    They are at most two, or an eighth of a large cohort. A small cohort cannot tell.
    """
    if len(strengths) < _PATIENTS_TO_TELL_WILD:
        return np.zeros(len(strengths), bool)
    margin = _WILD_ABOVE_MEDIAN if rule.directed else _WILD_ABOVE_MEDIAN_UNDIRECTED
    ranks = np.argsort(np.argsort(-strengths))
    return np.asarray((strengths > np.median(strengths) + margin) & (ranks < max(2, len(strengths) // 8)))


def strength_thresholds(strengths: Floats, patient_specificity: float, rule: Rule) -> tuple[float, float]:
    """The thresholds for a region and for a doubtful place, from each patient's strongest false region.

    The first allows half of the false regions asked for, since new scans differ from the cohort's in
    distance and in hand. The second allows three times as many.
    """
    median = float(np.median(strengths))

    def bound(share: float) -> float:
        if len(strengths) < _PATIENTS_TO_TELL_WILD:
            # So few show where the middle lies, but nothing of the tail.
            return median + _USUAL_SCALE * (_gumbel_quantile(share) - _gumbel_quantile(0.5))
        # A faint cancer that pathology missed cannot be named, but must not set the thresholds either.
        return upper_quantile(np.minimum(strengths, median + _MOST_ABOVE_MEDIAN).tolist(), share)

    # A cohort may lack the odd patients who set the tail, so each threshold has a floor.
    share = (1 + patient_specificity) / 2
    floor = usual_strength(rule) + _USUAL_SCALE * _gumbel_quantile(share)
    suspicious = max(bound(share), floor, 1.0)
    doubtful = max(bound(patient_specificity**3), floor - _DOUBTFUL_BELOW, 1.0)
    return suspicious, min(doubtful, suspicious)


def usual_strength(rule: Rule) -> float:
    """Of the strongest place in a clear cavity whose texture is Gaussian."""
    return _USUAL_STRENGTH + (0 if rule.directed else _MORE_A_DIMENSION * rule.features.dimensions)


def patients_needed(patient_specificity: float) -> int:
    """For about two of them to lie beyond the threshold for a region."""
    return round(2 / (1 - patient_specificity))


def upper_quantile(maxima: Sequence[float], share: float) -> float:
    """A value that at least this share of new ones stay below, for most cohorts and not just on average.

    It is the mean of two estimates, each raised by its own error. The ranks assume nothing, but hang on a
    patient or two. A Gumbel law, which maxima follow, is steadier when fitted to the middle ones.
    """
    values = np.sort(maxima)
    count = len(maxima)
    level = min(share + np.sqrt(share * (1 - share) / count) / 2, 1)
    by_rank = float(np.quantile(values, level, method="weibull"))
    if count < 2:
        return by_rank
    reduced = -np.log(-np.log((np.arange(count) + 0.56) / (count + 0.12)))
    middle = slice(count // 10, count - count // 7)
    scale, location = np.polyfit(reduced[middle], values[middle], 1)
    wanted = _gumbel_quantile(share)
    error = np.sqrt((1.11 + 0.52 * wanted + 0.61 * wanted**2) / count)
    return float(by_rank + location + scale * (wanted + error)) / 2


def _gumbel_quantile(share: float) -> float:
    return float(-np.log(-np.log(share)))
