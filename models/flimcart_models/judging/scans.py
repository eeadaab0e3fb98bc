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
    """Arrays have a row for every point. Cancer that gave no lifetimes is still there to be missed."""

    name: str
    measured: LabelledScan  # the points that have lifetimes
    usable: Mask  # which those are
    labels: NDArray[np.int8]
    places_px: Floats | None
    pieces: NDArray[np.int64] | None = None
    groups: Mapping[str, str] = field(default_factory=dict)  # such as its site, by the column's name

    @classmethod
    def whole(cls, scan: LabelledScan) -> Self:
        return cls("", scan, np.ones(len(scan.labels), bool), scan.labels, scan.places_px)

    @cached_property
    def truth(self) -> Truth:
        count = len(self.labels)
        places_px = scan_order_px(count) if self.places_px is None else self.places_px
        pieces = np.zeros(count, np.int64) if self.pieces is None else self.pieces
        return Truth(places_px, pieces, fill_labels(self.labels), by_scan_order=self.places_px is None)

    def spread(self, values: Floats) -> Floats:
        """From a row for each measured point to one for every point."""
        every = np.full((len(self.usable), *values.shape[1:]), np.nan)
        every[self.usable] = values
        return every

    def points(self, scores: Floats) -> Points:
        own = self.measured.points(scores)
        return Points(
            self.truth.places_px,
            self.spread(scores),
            self.spread(own.lifetimes_ns),
            None if own.intensities is None else self.spread(own.intensities),
            None if own.snr_db is None else self.spread(own.snr_db),
            self.usable & np.isnan(self.spread(scores)),
            self.pieces,
        )


class LesionResult(NamedTuple):
    points: int
    length_px: float
    found: bool
    noticed: bool  # found, or taken in by a doubtful place
    over_limit: bool  # wider than the scan's stated limit, and on tissue that it assessed


@dataclass(frozen=True, eq=False)
class ScanResult:
    patient: str
    name: str
    groups: Mapping[str, str]
    scores: Floats  # of every point; NaN is no call
    labels: NDArray[np.int8]
    finding: Finding
    outlined: Outlined
    lesions: list[LesionResult]
    curve: list[Outlined]  # at each of CURVE_SCALES, if it was asked for
    red_on_cancer: bool  # in the paper's overlay
    red_on_healthy: bool
    by_scan_order: bool  # so its sizes and its limit are not those of tissue

    @property
    def has_cancer(self) -> bool:
        return bool(self.lesions)

    @property
    def called(self) -> Mask:
        """The points that have both a label and a call."""
        return np.asarray((self.labels != UNLABELLED) & ~np.isnan(self.scores))


def judge(patient: str, scan: JudgedScan, scores: Floats, rule: Rule, *, in_full: bool) -> ScanResult:
    """`scores` are of the measured points. The finding sees every point, with a label or not."""
    points = scan.points(scores)
    truth = scan.truth
    mm_per_px = scan.measured.mm_per_px
    finding = find(points, rule, mm_per_px=mm_per_px)
    outlined = truth.outlined(finding.regions)
    noticed = truth.outlined([*finding.regions, *finding.doubtful]).found
    lesions = []
    for lesion, found, seen in zip(truth.lesions, outlined.found, noticed, strict=True):
        assessed = finding.assesses(truth.places_px[lesion.rows], int(truth.pieces[lesion.rows[0]]))
        wider = finding.limit_px is not None and lesion.width_px > finding.limit_px
        lesions.append(
            LesionResult(len(lesion.rows), lesion.length_px, found, seen, wider and assessed.mean() > 0.5)
        )

    def at_scale(scale: float) -> Outlined:
        if scale == 1:
            return outlined
        scaled = rule.with_thresholds(scale * rule.suspicious, scale * rule.doubtful)
        return truth.outlined(find(points, scaled, mm_per_px=mm_per_px).regions)

    red = truth.labels[truth.painted_red(points.scores)] if in_full else np.zeros(0)
    return ScanResult(
        patient,
        scan.name,
        scan.groups,
        points.scores,
        scan.labels,
        finding,
        outlined,
        lesions,
        [at_scale(scale) for scale in CURVE_SCALES] if in_full else [],
        red_on_cancer=CANCER in red,
        red_on_healthy=HEALTHY in red,
        by_scan_order=truth.by_scan_order,
    )
