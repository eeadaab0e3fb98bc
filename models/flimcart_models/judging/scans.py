"""One held-out scan: the finding that `flimcart analyze` would give, set against its labels."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from flimcart_findings import Finding, Points, Rule, find
from flimcart_findings.points import Mask, scan_order_px
from flimcart_kernel.arrays import Floats
from flimcart_models.judging.lesions import Outlined, Truth
from flimcart_models.patients import CANCER, HEALTHY, UNLABELLED, LabelledScan, fill_labels

CURVE_SCALES = (0.6, 0.7, 0.85, 1.0, 1.2, 1.5, 2.0)  # times the model's own threshold for a region


@dataclass(frozen=True, eq=False)
class JudgedScan:
    """A scan with a row for every point, since cancer that gave no lifetimes is still there to be missed."""

    name: str
    measured: LabelledScan  # the points that have lifetimes
    usable: Mask  # which those are
    labels: NDArray[np.int8]
    places_px: Floats | None
    pieces: NDArray[np.int64] | None = None
    groups: Mapping[str, str] = field(default_factory=dict)  # such as its site, by the column's name

    @classmethod
    def whole(cls, scan: LabelledScan) -> Self:
        """A scan in which every point has lifetimes."""
        return cls("", scan, np.ones(len(scan.labels), bool), scan.labels, scan.places_px)

    @cached_property
    def truth(self) -> Truth:
        count = len(self.labels)
        places_px = scan_order_px(count) if self.places_px is None else self.places_px
        pieces = np.zeros(count, np.int64) if self.pieces is None else self.pieces
        return Truth(places_px, pieces, fill_labels(self.labels), by_scan_order=self.places_px is None)

    def points(self, scores: Floats) -> Points:
        """Every point, as the finding takes it, from the scores of the measured ones."""
        measured = self.measured
        every_score = self._for_every_point(scores)
        return Points(
            xy_px=self.truth.places_px,
            scores=every_score,
            lifetimes_ns=self._for_every_point(measured.lifetimes_ns),
            intensities=None if measured.light is None else self._for_every_point(measured.light),
            snr_db=None if measured.snr_db is None else self._for_every_point(measured.snr_db),
            blood=self.usable & np.isnan(every_score),
            pieces=self.pieces,
        )

    def _for_every_point(self, of_measured: Floats) -> Floats:
        every = np.full((len(self.usable), *of_measured.shape[1:]), np.nan)
        every[self.usable] = of_measured
        return every


class LesionResult(NamedTuple):
    points: int
    length_px: float
    found: bool
    noticed: bool  # found, or taken in by a doubtful place
    over_limit: bool  # wider than the scan's stated limit, and on tissue that it assessed


@dataclass(frozen=True, eq=False)
class ScanResult:
    """What one model made of one scan. The last three fields are filled only if it was judged in full."""

    patient: str
    name: str
    groups: Mapping[str, str]
    scores: Floats  # of every point; NaN is no call
    labels: NDArray[np.int8]
    finding: Finding
    outlined: Outlined
    lesions: list[LesionResult]
    by_scan_order: bool  # so its sizes and its limit are not those of tissue
    curve: list[Outlined]  # at each of CURVE_SCALES
    red_on_cancer: bool  # in the paper's overlay
    red_on_healthy: bool

    @property
    def has_cancer(self) -> bool:
        return bool(self.lesions)

    @cached_property
    def called(self) -> Mask:
        """The points that have both a label and a call."""
        return np.asarray((self.labels != UNLABELLED) & ~np.isnan(self.scores))


def judge(patient: str, scan: JudgedScan, scores: Floats, rule: Rule, *, in_full: bool) -> ScanResult:
    """Gives the scan its finding, from the `scores` of its measured points, with a label or not.

    `in_full` adds the curve over thresholds, and the paper's overlay.
    """
    points = scan.points(scores)
    truth = scan.truth
    finding = find(points, rule, mm_per_px=scan.measured.mm_per_px)
    outlined = truth.outlined(finding.regions)
    curve = []
    red_labels = np.zeros(0, np.int8)
    if in_full:
        curve = _curve(points, truth, rule, finding)
        red_labels = truth.labels[truth.painted_red(points.scores)]
    return ScanResult(
        patient=patient,
        name=scan.name,
        groups=scan.groups,
        scores=points.scores,
        labels=scan.labels,
        finding=finding,
        outlined=outlined,
        lesions=_lesion_results(truth, finding, outlined),
        by_scan_order=truth.by_scan_order,
        curve=curve,
        red_on_cancer=CANCER in red_labels,
        red_on_healthy=HEALTHY in red_labels,
    )


def _lesion_results(truth: Truth, finding: Finding, outlined: Outlined) -> list[LesionResult]:
    with_doubts = truth.outlined([*finding.regions, *finding.doubtful])
    results = []
    for lesion, found, noticed in zip(truth.lesions, outlined.found, with_doubts.found, strict=True):
        piece = int(truth.pieces[lesion.rows[0]])
        mostly_assessed = finding.assesses(truth.places_px[lesion.rows], piece).mean() > 0.5
        wider = finding.limit_px is not None and lesion.width_px > finding.limit_px
        over_limit = wider and bool(mostly_assessed)
        results.append(LesionResult(len(lesion.rows), lesion.length_px, found, noticed, over_limit))
    return results


def _curve(points: Points, truth: Truth, rule: Rule, own: Finding) -> list[Outlined]:
    """The regions at each of `CURVE_SCALES`. `own` is the finding at the rule's own thresholds."""
    curve = []
    for scale in CURVE_SCALES:
        finding = own
        if scale != 1:
            scaled = rule.with_thresholds(scale * rule.suspicious, scale * rule.doubtful)
            finding = find(points, scaled, mm_per_px=own.mm_per_px)
        curve.append(truth.outlined(finding.regions))
        if not finding.regions:
            break  # a higher threshold gives none either
    return curve + [curve[-1]] * (len(CURVE_SCALES) - len(curve))
