"""Trains the finding's rule for a cohort, and gives it thresholds on patients held out of the fit.

The rule is fitted without each fold of patients in turn, and searches the healthy tissue of those left out.
Their strongest places are false regions, and set the thresholds. A patient whose strongest place is far
beyond the others' likely holds a cancer that pathology missed. Such patients are left out and it is all done
again, since they coarsened the texture that the rest were weighed against, and may have hidden each other.

Cancer may also lie, a little of it, among most patients' healthy labels, so that none of them stands out.
A rule with no direction would then need a stronger place than any cancer gives. So if a healthy kind had to
be dropped for being like cancer, such spots are taken out of every scan, and it is all done once more.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from flimcart_findings import Finding, Rule, find
from flimcart_findings.evidence.strengths import Evidence
from flimcart_findings.rule import Features
from flimcart_kernel import InputError
from flimcart_kernel.arrays import Floats
from flimcart_models.patients import Patient, spread_sample
from flimcart_models.training.held_out import Scores, inner_folds
from flimcart_models.training.rule.fitting import Fitted, fit_rule
from flimcart_models.training.rule.tissue import Tissue
from flimcart_models.training.thresholds import Recipe, strength_thresholds, too_strong

_LIMIT_PATIENTS = 9
_PATIENTS_TO_DOUBT_CANCER = 3  # at most one in so many is doubted
_LEAST_OF_OTHERS_CONTRAST = 0.2  # for a patient's cancer labels to be believed
_MOST_USUAL_DEPARTURE = 0.25  # of cancer's contrast, for the middle of a scan that is as usual
_MOST_ROUNDS = 2  # of leaving out those who seem mislabelled
# So few in a large cohort hardly touch its texture, which comes from a sample of the scans.
_HARMLESS_SHARE = 0.04


class TrainedRule(NamedTuple):
    rule: Rule
    limit_px: float | None  # the median of held-out healthy scans', or None where most have none
    limit_mm: float | None
    patients: int  # that the thresholds rest on
    missed_cancer: list[int]  # patients whose tissue labelled healthy holds a region far beyond the others'
    doubted_cancer: list[int]  # patients whose tissue labelled cancer is unlike the others' cancers
    left_out_share: float  # of the other patients' healthy points, for looking like cancer


class _Place(NamedTuple):
    strength: float
    in_a_patch: bool  # the rest of its scan is as usual


class _HeldOut:
    """Rules that are fitted without each fold of patients, and what they make of those left out.

    Attributes:
        missed: whether each patient seems to hold a cancer that pathology missed.
        strengths: of the strongest place in each patient's healthy tissue.
    """

    def __init__(self, tissues: Sequence[Tissue], folds: Sequence[int], rule: Rule) -> None:
        self.tissues = list(tissues)
        self.missed = np.zeros(len(tissues), bool)
        self._folds = np.array(folds)
        self._rule = rule
        self._search()

    def leave_out_missed_cancers(self) -> None:
        for _ in range(_MOST_ROUNDS):
            before = self.missed
            self.missed = too_strong(self.strengths, self._in_a_patch, self._rule)
            if (self.missed != before).mean() <= _HARMLESS_SHARE:
                break
            self._search()

    def leave_out_likeness_of_cancer(self, rule: Rule) -> float:
        """Takes out spots like cancer, and returns their share of the trusted patients' healthy points."""
        trusted = np.flatnonzero(~self.missed)
        before = sum(self.tissues[index].healthy_points for index in trusted)
        self.tissues = [tissue.without_likeness_of_cancer(rule) for tissue in self.tissues]
        self._search()
        return 1 - sum(self.tissues[index].healthy_points for index in trusted) / before

    def fitted(self, without_fold: int | None = None) -> Fitted:
        """The rule fitted on the patients who seem rightly labelled, less one fold if that is given."""
        rule = self._rule
        # Only healthy tissue is searched for false regions, so every fold may share the cohort's contrast.
        contrast = None if rule.assumed else rule.in_features(rule.contrast)
        chosen = np.flatnonzero(~self.missed & (self._folds != without_fold))
        tissues = [self.tissues[index] for index in chosen]
        return fit_rule(tissues, rule.features, directed=rule.directed, contrast=contrast)

    def findings(self, thresholds: tuple[float, float]) -> list[Finding]:
        """The findings for the healthy tissue in one scan from each of a few trusted patients."""
        findings = []
        for index in spread_sample(np.flatnonzero(~self.missed), _LIMIT_PATIENTS):
            scan = self.tissues[index].scans[0]
            rule = self._without_fold[self._folds[index]].with_thresholds(*thresholds)
            findings.append(find(scan.points, rule, mm_per_px=scan.mm_per_px))
        return findings

    def _search(self) -> None:
        self._without_fold = {fold: self.fitted(fold).rule for fold in np.unique(self._folds)}
        pairs = zip(self.tissues, self._folds, strict=True)
        places = [_strongest_place(tissue, self._without_fold[fold]) for tissue, fold in pairs]
        self.strengths = np.array([place.strength for place in places])
        self._in_a_patch = np.array([place.in_a_patch for place in places])


def train_rule(
    patients: Sequence[Patient],
    scores: Scores,
    recipe: Recipe,
    features: Features,
    *,
    directed: bool = True,
    limit: bool = True,
) -> TrainedRule:
    """The rule and its thresholds, from each patient's held-out `scores`.

    Patients who seem mislabelled are left out, and named by their index.

    Raises:
        InputError: if fewer than two patients have healthy calls with places.
    """
    tissues = [Tissue.of(patient, own, features) for patient, own in zip(patients, scores, strict=True)]
    usable = [index for index, tissue in enumerate(tissues) if tissue.shows_healthy]
    if len(usable) < 2:
        raise InputError(
            "fewer than two patients have healthy calls at five or more places: check the positions and "
            "the intensities"
        )
    fitted = fit_rule(tissues, features, directed=directed)
    doubted = _unlike_the_others(fitted.contrasts) if fitted.rule.directed else []
    if doubted:
        for index in doubted:
            tissues[index] = replace(tissues[index], cancer=tissues[index].cancer[:0])
        fitted = fit_rule(tissues, features, directed=directed)

    folds = inner_folds([patients[index] for index in usable])
    held_out = _HeldOut([tissues[index] for index in usable], folds, fitted.rule)
    held_out.leave_out_missed_cancers()
    if held_out.missed.any():
        fitted = held_out.fitted()
    left_out_share = 0.0
    if fitted.contaminated and not fitted.rule.directed:
        left_out_share = held_out.leave_out_likeness_of_cancer(fitted.rule)
        fitted = held_out.fitted()

    strengths = held_out.strengths[~held_out.missed]
    thresholds = strength_thresholds(strengths, recipe.patient_specificity, fitted.rule)
    findings = held_out.findings(thresholds) if limit else []
    return TrainedRule(
        rule=Rule.from_json(fitted.rule.with_thresholds(*thresholds).to_json()),  # rounded, as it is stored
        limit_px=_median_limit([finding.limit_px for finding in findings]),
        limit_mm=_median_limit([finding.limit_mm for finding in findings]),
        patients=len(strengths),
        missed_cancer=np.array(usable)[held_out.missed].tolist(),
        doubted_cancer=doubted,
        left_out_share=left_out_share,
    )


def score_rule(patients: Sequence[Patient], scores: Scores, recipe: Recipe) -> Rule:
    """A rule that reads scores alone, with thresholds of its own: for any model's held-out scores.

    Healthy tissue should score about −0.4, with 0.5 between its quartiles.
    """
    return train_rule(patients, scores, recipe, Features(), limit=False).rule


def _strongest_place(patient: Tissue, rule: Rule) -> _Place:
    """The strongest place in the patient's healthy tissue, over all of that patient's scans."""
    by_scan = [Evidence(scan.calls, scan.plots, rule) for scan in patient.scans]
    evidence = max(by_scan, key=lambda own: own.strongest)
    departures = np.vstack([plot.values for plot in evidence.departures])
    usual_departure = np.linalg.norm(np.median(departures, axis=0)) / np.linalg.norm(rule.contrast)
    return _Place(evidence.strongest, bool(usual_departure < _MOST_USUAL_DEPARTURE))


def _unlike_the_others(contrasts: dict[int, Floats]) -> list[int]:
    """The patients whose cancer has little of the contrast that the others' cancers have."""
    most = len(contrasts) // _PATIENTS_TO_DOUBT_CANCER
    if not most:
        return []
    total = np.sum(list(contrasts.values()), axis=0)
    shares = {}
    for index, own in contrasts.items():
        others = (total - own) / (len(contrasts) - 1)
        shares[index] = own @ others / (others @ others + 1e-12)
    worst = sorted(shares, key=lambda index: shares[index])[:most]
    return [index for index in worst if shares[index] < _LEAST_OF_OTHERS_CONTRAST]


def _median_limit(limits: Sequence[float | None]) -> float | None:
    """The median of the scans' limits, in which a scan with none counts as having the largest."""
    if not limits:
        return None
    median = np.median([np.inf if limit is None else limit for limit in limits])
    return float(median) if np.isfinite(median) else None
