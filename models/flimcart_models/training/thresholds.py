"""Thresholds for calls and regions, from the scores of patients who were held out of the fit.

A region's threshold rests on the strongest place in each patient's healthy tissue. Such maxima follow a
Gumbel law, which gives the tail that a small cohort is too small to show.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from flimcart_findings import Rule
from flimcart_kernel import Settings
from flimcart_kernel.arrays import Floats
from flimcart_models.patients import HEALTHY, Patient
from flimcart_models.training.held_out import Scores

_PATIENTS_TO_SHOW_TAIL = 8
# Of a clear cavity's strongest place: its usual strength, and the scale of its Gumbel law.
_USUAL_STRENGTH = 3.85
_MORE_A_DIMENSION = 0.25  # for a rule with no direction
_USUAL_SCALE = 0.35
_MOST_ABOVE_MEDIAN = 1.6  # that a patient's strength counts for in the thresholds
# The floor for a doubtful place, under that for a region. About a fifth of clear cavities reach either.
_DIRECTED_DOUBTFUL_BELOW = 0.85
_UNDIRECTED_DOUBTFUL_BELOW = 0.6
_LEAST_THRESHOLD = 1.0

# A patient is taken to be mislabelled at a strength that a clear patient reaches in only this share of
# cohorts, by a Gumbel law. Few patients give that law a poor scale, so the margin is kept within bounds.
_FALSELY_NAMED = 0.06
_UNDIRECTED_SCALE = 0.5
_MOST_DIRECTED_MARGIN = 2.8
_MOST_UNDIRECTED_MARGIN = 3.3
_MOST_MISLABELLED = 0.4  # of the patients
_MOST_AS_A_WHOLE = 1 / 8
_FEWEST_AS_A_WHOLE = 2  # that may be named, however small an eighth is


@dataclass(frozen=True)
class Recipe:
    """What the user asks of a model."""

    settings: Settings
    specificity: float = 0.8  # of points
    patient_specificity: float = 0.9  # of clear cavities, by their regions
    eta: float = 0.4  # GODS's margin
    channels: tuple[int, ...] | None = None  # those to read, from 0; None is all


def point_threshold(patients: Sequence[Patient], scores: Scores, specificity: float) -> float:
    """The score at which specificity, averaged over patients, is as asked."""
    healthy_scores = []
    weights = []
    for patient, by_scan in zip(patients, scores, strict=True):
        own = np.concatenate(by_scan)
        own = own[(patient.labels == HEALTHY) & ~np.isnan(own)]
        healthy_scores.append(own)
        weights.append(np.full(len(own), 1 / max(len(own), 1)))
    pooled = np.concatenate(healthy_scores)
    return float(np.quantile(pooled, specificity, weights=np.concatenate(weights), method="inverted_cdf"))


def too_strong(strengths: Floats, in_a_patch: NDArray[np.bool_], rule: Rule) -> NDArray[np.bool_]:
    """Whether each patient's strongest false region is so far beyond the others' as to be likely true.

    The cohort's spread is measured below its median, where mislabelled patients cannot swell it.
    A small cohort names nobody. `in_a_patch` says whose strongest place stands out of otherwise usual tissue.
    Patients whose whole scan is odd are named only if they are few: many are likelier to be another site.
    """
    wild = np.zeros(len(strengths), bool)
    if len(strengths) < _PATIENTS_TO_SHOW_TAIL:
        return wild
    least_scale = _USUAL_SCALE if rule.directed else _UNDIRECTED_SCALE
    most_margin = _MOST_DIRECTED_MARGIN if rule.directed else _MOST_UNDIRECTED_MARGIN
    scales_above_median = _gumbel_quantile(1 - _FALSELY_NAMED / len(strengths)) - _gumbel_quantile(0.5)
    most = int(_MOST_MISLABELLED * len(strengths))
    most_as_a_whole = max(_FEWEST_AS_A_WHOLE, int(_MOST_AS_A_WHOLE * len(strengths)))
    for strongest in np.argsort(-strengths)[:most]:
        low, median = np.quantile(strengths[~wild], [0.1, 0.5])
        scale = (median - low) / (_gumbel_quantile(0.5) - _gumbel_quantile(0.1))
        margin = min(scales_above_median * max(scale, least_scale), most_margin)
        # Tissue with hardly any texture has a low median, far above which there is still no region.
        if strengths[strongest] <= max(median + margin, usual_strength(rule) + _MOST_ABOVE_MEDIAN):
            break
        wild[strongest] = True
    if np.count_nonzero(~in_a_patch) > most_as_a_whole:
        wild &= in_a_patch
    return wild


def strength_thresholds(strengths: Floats, patient_specificity: float, rule: Rule) -> tuple[float, float]:
    """The thresholds for a region and for a doubtful place, from each patient's strongest false region.

    The first allows half of the false regions asked for, since new scans differ from the cohort's in
    distance and in hand. The second allows three times as many.
    """
    median = float(np.median(strengths))

    def bound(share: float) -> float:
        if len(strengths) < _PATIENTS_TO_SHOW_TAIL:
            # So few show where the middle lies, but nothing of the tail.
            return median + _USUAL_SCALE * (_gumbel_quantile(share) - _gumbel_quantile(0.5))
        # A faint cancer that pathology missed cannot be named, but must not set the thresholds either.
        return upper_quantile(np.minimum(strengths, median + _MOST_ABOVE_MEDIAN).tolist(), share)

    # A cohort may lack the odd patients who set the tail, so each threshold has a floor.
    share = (1 + patient_specificity) / 2
    floor = usual_strength(rule) + _USUAL_SCALE * _gumbel_quantile(share)
    suspicious = max(bound(share), floor, _LEAST_THRESHOLD)
    below = _DIRECTED_DOUBTFUL_BELOW if rule.directed else _UNDIRECTED_DOUBTFUL_BELOW
    doubtful = max(bound(patient_specificity**3), floor - below, _LEAST_THRESHOLD)
    return suspicious, min(doubtful, suspicious)


def usual_strength(rule: Rule) -> float:
    """The strength of the strongest place in a clear cavity whose texture is Gaussian."""
    if rule.directed:
        return _USUAL_STRENGTH
    return _USUAL_STRENGTH + _MORE_A_DIMENSION * rule.features.dimensions


def patients_needed(patient_specificity: float) -> int:
    """How many patients it takes for about two of them to lie beyond the threshold for a region."""
    return round(2 / (1 - patient_specificity))


def upper_quantile(maxima: Sequence[float], share: float) -> float:
    """A value that at least this share of new maxima stay below, for most cohorts and not just on average.

    It is the mean of two estimates, each raised by its own error. The ranks assume nothing, but hang on a
    patient or two. A Gumbel law is steadier when fitted to the middle ones.
    """
    ordered = np.sort(maxima)
    count = len(maxima)
    share_error = np.sqrt(share * (1 - share) / count)
    by_rank = float(np.quantile(ordered, min(share + share_error / 2, 1), method="weibull"))
    if count < 2:
        return by_rank
    return (by_rank + _by_gumbel_law(ordered, share)) / 2


def _by_gumbel_law(ordered: Floats, share: float) -> float:
    """The quantile plus its standard error, from a line through the middle of a Gumbel plot."""
    count = len(ordered)
    plotting_positions = (np.arange(count) + 0.56) / (count + 0.12)  # Gringorten's
    middle = slice(count // 10, count - count // 7)
    scale, location = np.polyfit(-np.log(-np.log(plotting_positions[middle])), ordered[middle], 1)
    wanted = _gumbel_quantile(share)
    error = np.sqrt((1.11 + 0.52 * wanted + 0.61 * wanted**2) / count)  # of a maximum-likelihood quantile
    return float(location + scale * (wanted + error))


def _gumbel_quantile(share: float) -> float:
    """The value that this share of the standard Gumbel law lies below."""
    return float(-np.log(-np.log(share)))
