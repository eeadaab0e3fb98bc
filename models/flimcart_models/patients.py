"""A cohort as arrays: patients, their scans, and each point's label."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flimcart_findings.points import Points, scan_order_px
from flimcart_kernel.arrays import Floats
from flimcart_kernel.settings import FEATURES_A_CHANNEL, QUANTILES

UNLABELLED = -1
HEALTHY = 0
CANCER = 1

SAMPLE_POINTS = 500  # of each class from each patient, so that a long scan counts as a short one does

_LONGEST_FILLED_GAP = 4  # times a scan's usual run of unlabelled points
# The CDT of an exponential of 1 ns.
_UNIT_CDT_NS = -np.log1p(-(np.arange(QUANTILES) + 0.5) / QUANTILES)


@dataclass(frozen=True, eq=False)
class LabelledScan:
    """The points that have lifetimes, in the order scanned. The box adapts to unlabelled ones too."""

    features_ns: Floats  # as `PointResults.features_ns`
    labels: NDArray[np.int8]
    light: Floats | None = None  # [point, channel]
    places_px: Floats | None = None  # on the tissue, at 720p; NaN where unknown
    has_shape: bool = True  # False if the features were made from lifetimes alone
    snr_db: Floats | None = None  # [point, channel]
    mm_per_px: float | None = None
    site: str | None = None  # anatomical
    pieces: NDArray[np.int64] | None = None  # of tissue, that each place is on

    @property
    def channels(self) -> int:
        return int(self.features_ns.shape[1]) // FEATURES_A_CHANNEL

    @property
    def lifetimes_ns(self) -> Floats:
        """[point, channel]."""
        return self.features_ns[:, -self.channels :]

    def points(self, scores: Floats) -> Points:
        """The scan as the finding takes it. All points have lifetimes, so no score means blood."""
        places_px = scan_order_px(len(scores)) if self.places_px is None else self.places_px
        blood = np.isnan(scores)
        return Points(places_px, scores, self.lifetimes_ns, self.light, self.snr_db, blood, self.pieces)

    @cached_property
    def filled_labels(self) -> NDArray[np.int8]:
        """The labels, with short gaps between like ones filled in by `fill_labels`."""
        return fill_labels(self.labels)


@dataclass(frozen=True, eq=False)
class Patient:
    name: str
    scans: tuple[LabelledScan, ...]

    @cached_property
    def labels(self) -> NDArray[np.int8]:
        """The labels of all the scans, end to end."""
        return np.concatenate([scan.labels for scan in self.scans])

    @cached_property
    def has_cancer(self) -> bool:
        return bool((self.labels == CANCER).any())

    @cached_property
    def healthy_sample(self) -> LabelledScan:
        """Up to `SAMPLE_POINTS` healthy points from all the scans. Light that was not measured is zero."""
        return self._sample(HEALTHY)

    @cached_property
    def cancer_sample(self) -> LabelledScan:
        """As `healthy_sample`, of the points labelled cancer."""
        return self._sample(CANCER)

    def _sample(self, label: int) -> LabelledScan:
        chosen = np.zeros(len(self.labels), bool)
        chosen[spread_sample(np.flatnonzero(self.labels == label), SAMPLE_POINTS)] = True
        scan_ends = np.cumsum([len(scan.labels) for scan in self.scans])
        features_ns = []
        light = []
        for scan, rows in zip(self.scans, np.split(chosen, scan_ends[:-1]), strict=True):
            features_ns.append(scan.features_ns[rows])
            light.append(np.zeros((rows.sum(), scan.channels)) if scan.light is None else scan.light[rows])
        return LabelledScan(np.vstack(features_ns), self.labels[chosen], np.vstack(light))


def fill_labels(labels: NDArray[np.int8]) -> NDArray[np.int8]:
    """Fills in sparse labels, since the box finds regions from every point.

    Where only every n-th point is labelled, those between two like labels take that label. A gap much
    longer than the scan's usual one is unknown tissue, and stays so.
    """
    filled = labels.copy()
    known = np.flatnonzero(labels != UNLABELLED)
    if len(known) in (0, 1, len(labels)):
        return filled
    gaps = np.diff(known) - 1
    before = labels[known[:-1]]
    after = labels[known[1:]]
    is_filled = (before == after) & (gaps <= _LONGEST_FILLED_GAP * np.median(gaps))
    filled[known[0] : known[-1]] = np.repeat(np.where(is_filled, before, UNLABELLED), gaps + 1)
    filled[known] = labels[known]
    return filled


def features_of(lifetimes_ns: Floats) -> Floats:
    """Features for a table of lifetimes, [point, channel], with each decay taken to be one exponential."""
    return np.hstack([np.kron(lifetimes_ns, _UNIT_CDT_NS), lifetimes_ns])


def spread_sample(rows: NDArray[Any], most: int | None) -> NDArray[Any]:
    """At most `most` rows, evenly spaced, so that every stretch of every scan is represented."""
    if most is None or len(rows) <= most:
        return rows
    return np.take(rows, np.linspace(0, len(rows) - 1, most).round().astype(int), axis=0)
