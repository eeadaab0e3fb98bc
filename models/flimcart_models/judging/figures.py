"""The figures of a study. Each says what one patient adds to its numerator and its denominator."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np

from flimcart_findings import Cause, Verdict, is_cancer
from flimcart_kernel.arrays import Floats
from flimcart_models.judging.intervals import Difference, Estimate, Kind, difference, estimate
from flimcart_models.judging.scans import ScanResult
from flimcart_models.patients import CANCER, HEALTHY
from flimcart_models.training.held_out import auc

Scans = Sequence[ScanResult]  # of one patient
Tally = tuple[float, float]  # a numerator and a denominator

_SIZE_BOUNDS = {"px": (0, 60, 120, 200, np.inf), "mm": (0, 3, 6, 10, np.inf)}


@dataclass(frozen=True)
class Figure:
    """A ratio of two sums over patients. `tally` gives one patient's part of each."""

    key: str
    title: str
    tally: Callable[[Scans], Tally]
    kind: Kind = Kind.SHARE

    def tallies(self, patients: Iterable[Scans]) -> Floats:
        """A row for each patient: the numerator and the denominator."""
        rows = [self.tally(scans) if scans else (0, 0) for scans in patients]
        return np.array(rows, float).reshape(-1, 2)

    def patient_values(self, patients: Iterable[Scans]) -> list[float]:
        """The values that a figure of `Kind.MEAN` averages: one for each patient who counts."""
        return [value for value, counts in self.tallies(patients).tolist() if counts]

    def of(self, patients: Iterable[Scans]) -> Estimate | None:
        """The figure and its interval, or None if no patient counts towards it."""
        return estimate(self.tallies(patients), self.kind)

    def between(self, first: Iterable[Scans], second: Iterable[Scans]) -> Difference | None:
        """One model's figure less another's, on the same patients."""
        return difference(self.tallies(first), self.tallies(second), self.kind)


def _count(answers: Iterable[object]) -> Tally:
    """The number of true answers, and the number of all."""
    listed = [bool(answer) for answer in answers]
    return sum(listed), len(listed)


def _has_cancer(scans: Scans) -> bool:
    return any(scan.has_cancer for scan in scans)


def _searched(scans: Scans) -> list[ScanResult]:
    """The scans that were searched for regions, with a limit or not. The rest earn nothing for none."""
    return [scan for scan in scans if scan.finding.cause in (None, Cause.TOO_NOISY)]


def _with(verdict: Verdict, scans: Scans) -> list[ScanResult]:
    return [scan for scan in scans if scan.finding.verdict == verdict]


def _lesions_found(scans: Scans) -> Tally:
    return _count(lesion.found for scan in scans for lesion in scan.lesions)


def _lesions_noticed(scans: Scans) -> Tally:
    return _count(lesion.noticed for scan in scans for lesion in scan.lesions)


def _lesions_of_size(unit: str, low: float, high: float, scans: Scans) -> Tally:
    found = []
    for scan in scans:
        scale = 1.0
        if unit == "mm" and scan.finding.mm_per_px:
            scale = scan.finding.mm_per_px
        found += [lesion.found for lesion in scan.lesions if low <= scale * lesion.length_px < high]
    return _count(found)


def _false_regions(scans: Scans) -> Tally:
    return sum(scan.outlined.false_regions for scan in scans), len(_searched(scans))


def _unlabelled_regions(scans: Scans) -> Tally:
    return sum(scan.outlined.unlabelled_regions for scan in scans), len(_searched(scans))


def _patient_found(scans: Scans) -> Tally:
    found, _ = _lesions_found(scans)
    return found > 0, _has_cancer(scans)


def _patient_left_clear(scans: Scans) -> Tally:
    if _has_cancer(scans) or not _searched(scans):
        return 0, 0
    return not _with(Verdict.SUSPICIOUS, scans), 1


def _given(verdict: Verdict, scans: Scans) -> Tally:
    return len(_with(verdict, scans)), len(scans)


def _suspicious_right(scans: Scans) -> Tally:
    return _count(scan.outlined.true_regions for scan in _with(Verdict.SUSPICIOUS, scans))


def _held_cancer(verdict: Verdict, scans: Scans) -> Tally:
    return _count(scan.has_cancer for scan in _with(verdict, scans))


def _nothing_found_right(scans: Scans) -> Tally:
    return _count(not scan.has_cancer for scan in _with(Verdict.NOTHING_FOUND, scans))


def _limit_held(scans: Scans) -> Tally:
    passed = [scan for scan in _with(Verdict.NOTHING_FOUND, scans) if not scan.by_scan_order]
    return _count(not any(lesion.over_limit for lesion in scan.lesions) for scan in passed)


def _over_limit_noticed(scans: Scans) -> Tally:
    return _count(lesion.noticed for scan in scans for lesion in scan.lesions if lesion.over_limit)


def _points_right(labels: tuple[int, ...], scans: Scans) -> Tally:
    right = 0
    counted = 0
    for scan in scans:
        rows = scan.called & np.isin(scan.labels, labels)
        right += int(np.sum(is_cancer(scan.scores[rows]) == (scan.labels[rows] == CANCER)))
        counted += int(rows.sum())
    return right, counted


def _points_called(scans: Scans) -> Tally:
    labelled = sum(int(np.isin(scan.labels, (HEALTHY, CANCER)).sum()) for scan in scans)
    return sum(int(scan.called.sum()) for scan in scans), labelled


def _patients_share(labels: tuple[int, ...], scans: Scans) -> Tally:
    """The share of a patient's points that are right. As in the paper, accuracy needs some cancer."""
    right, counted = _points_right(labels, scans)
    _, cancer_points = _points_right((CANCER,), scans)
    if not counted or (CANCER in labels and not cancer_points):
        return 0, 0
    return right / counted, 1


def _patients_auc(scans: Scans) -> Tally:
    labels = np.concatenate([scan.labels for scan in scans])
    area = auc(labels, np.concatenate([scan.scores for scan in scans]))
    return (0, 0) if area is None else (area, 1)


def _red_on_cancer(scans: Scans) -> Tally:
    return any(scan.red_on_cancer for scan in scans), _has_cancer(scans)


def _no_red(scans: Scans) -> Tally:
    if _has_cancer(scans) or not any(scan.called.any() for scan in scans):
        return 0, 0
    return not any(scan.red_on_healthy for scan in scans), 1


LESIONS_FOUND = Figure("lesions_found", "Lesions found", _lesions_found)
FALSE_REGIONS = Figure("false_regions_a_scan", "False regions a scan", _false_regions, Kind.RATE)
AUC = Figure("auc", "AUC", _patients_auc, Kind.MEAN)
SENSITIVITY = Figure("sensitivity", "Sensitivity", partial(_patients_share, (CANCER,)), Kind.MEAN)
SPECIFICITY = Figure("specificity", "Specificity", partial(_patients_share, (HEALTHY,)), Kind.MEAN)
PATIENT_SPECIFICITY = Figure("patient_specificity", "Clear patients with no region", _patient_left_clear)
BY_PATIENT = (
    Figure("patient_sensitivity", "Patients with cancer in whom a lesion was found", _patient_found),
    PATIENT_SPECIFICITY,
)
NOT_ASSESSED = Figure("not_assessed", "Scans not assessed", partial(_given, Verdict.NOT_ASSESSED))
HEADLINE = (LESIONS_FOUND, FALSE_REGIONS, *BY_PATIENT, NOT_ASSESSED, AUC)
VERDICTS = (
    Figure("suspicious_right", "Suspicious scans with a region on cancer", _suspicious_right),
    Figure(
        "doubtful_with_cancer", "Doubtful scans that held cancer", partial(_held_cancer, Verdict.DOUBTFUL)
    ),
    Figure("nothing_found_right", "Scans with nothing found that held no cancer", _nothing_found_right),
    Figure("limit_held", "Scans with nothing found that held no lesion over their limit", _limit_held),
    Figure("over_limit_flagged", "Lesions over their scan's limit, found or doubtful", _over_limit_noticed),
    Figure(
        "not_assessed_with_cancer",
        "Scans not assessed that held cancer",
        partial(_held_cancer, Verdict.NOT_ASSESSED),
    ),
)
POINTS = (
    Figure("cancer_points_right", "Cancer points called cancer", partial(_points_right, (CANCER,))),
    Figure("healthy_points_right", "Healthy points called healthy", partial(_points_right, (HEALTHY,))),
    Figure("points_called", "Labelled points with a call", _points_called),
)
TABLE_2 = (
    SENSITIVITY,
    SPECIFICITY,
    Figure("accuracy", "Accuracy", partial(_patients_share, (HEALTHY, CANCER)), Kind.MEAN),
    AUC,
)
PAPERS_READING = (
    Figure("paper_patient_sensitivity", "Patients with cancer whose overlay shows it", _red_on_cancer),
    Figure("paper_patient_specificity", "Clear patients whose overlay shows none", _no_red),
)


def lesion_figures(unit: str) -> list[Figure]:
    """The figures by lesion, with sizes by greatest dimension in `unit`, which is px or mm."""
    figures = [Figure("lesions_flagged", "Lesions found, or in a doubtful place", _lesions_noticed)]
    for low, high in pairwise(_SIZE_BOUNDS[unit]):
        span = f"{low} to {high} {unit}" if np.isfinite(high) else f"{low} {unit} or more"
        key = f"lesions_found_{span}".replace(" ", "_")
        figures.append(Figure(key, f"Lesions of {span} found", partial(_lesions_of_size, unit, low, high)))
    unlabelled = Figure(
        "unlabelled_regions_a_scan", "Regions a scan on unlabelled tissue", _unlabelled_regions, Kind.RATE
    )
    return [*figures, unlabelled]


def curve_figures(step: int) -> tuple[Figure, Figure]:
    """Lesions found and false regions, at one of `CURVE_SCALES`."""

    def found(scans: Scans) -> Tally:
        return _count(each for scan in scans for each in scan.curve[step].found)

    def false(scans: Scans) -> Tally:
        count = sum(scan.curve[step].false_regions for scan in scans)
        # A scan that was not assessed at its own threshold may show a region at a lower one.
        return count, max(len(_searched(scans)), min(count, 1))

    return replace(LESIONS_FOUND, tally=found), replace(FALSE_REGIONS, tally=false)
