"""A patient's labelled tissue, laid out in cells as the finding's search lays out a scan."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from flimcart_findings import Points, Rule
from flimcart_findings.evidence.cells import Calls, Cells
from flimcart_findings.evidence.level import Sample, level_of, spectrum_of
from flimcart_findings.evidence.windows import Departures
from flimcart_findings.geometry.masks import dilated
from flimcart_findings.geometry.plots import cell_size_px, plots_of
from flimcart_findings.points import Mask
from flimcart_findings.rule import Features
from flimcart_kernel.arrays import Floats
from flimcart_models.patients import CANCER, HEALTHY, LabelledScan, Patient, spread_sample

LEAST_CELLS = 5  # of a class, for a patient to say anything of it

_PATIENT_CELLS = 300
_MARGIN_CELLS = 3  # beside cancer, healthy labels are unsure
_NEAR_CELLS = 2
_SPOT_CONTRAST = 0.7  # of cancer's


@dataclass(frozen=True, eq=False)
class PartOfScan:
    """A scan in which only the points of one class have calls."""

    points: Points
    mm_per_px: float | None
    calls: Calls
    plots: list[Cells]

    @classmethod
    def of(cls, points: Points, chosen: Mask, mm_per_px: float | None, features: Features) -> "PartOfScan":
        points = replace(points, scores=np.where(chosen, points.scores, np.nan))
        calls = Calls.of(points, features)
        plots = plots_of(points, calls.called, cell_size_px(mm_per_px), {})
        return cls(points, mm_per_px, calls, calls.cells_on(plots, points.under_blood))

    def without_likeness_of_cancer(self, rule: Rule) -> "PartOfScan":
        """A copy without the spots that have most of cancer's contrast, or their edges, if any is left."""
        level = level_of(self.sample, rule).offset
        along_contrast = rule.contrast / (rule.contrast @ rule.contrast)
        kept = self.calls.called.copy()
        for cells in self.plots:
            plot = cells.plot
            smoothed = Departures(cells, level, rule).smoothed(cells.at, _NEAR_CELLS, _MARGIN_CELLS)
            rows, columns = cells.at[smoothed @ along_contrast > _SPOT_CONTRAST].T
            spots = np.zeros(plot.shape, bool)
            spots[rows, columns] = True
            rows, columns = plot.cells.T
            kept[plot.rows] &= ~dilated(spots, _MARGIN_CELLS)[rows, columns]
        cleaned = PartOfScan.of(self.points, kept, self.mm_per_px, rule.features)
        return cleaned if cleaned.plots else self

    @cached_property
    def sample(self) -> Sample:
        return Sample.of(self.plots)

    @cached_property
    def spectrum(self) -> Floats:
        return spectrum_of(self.plots[0].readings)


@dataclass(frozen=True, eq=False)
class Tissue:
    """One patient, as the rule sees it."""

    scans: list[PartOfScan]  # the healthy part of each that has one
    healthy: Floats  # the features of a sample of healthy cells
    cancer: Floats  # those of every cell of cancer

    @classmethod
    def of(cls, patient: Patient, scores: Sequence[Floats], features: Features) -> "Tissue":
        """Lays out a patient's scans. `scores` are those of each scan's points."""
        healthy_parts = []
        cancer_parts = []
        for scan, own_scores in zip(patient.scans, scores, strict=True):
            points = scan.points(own_scores)
            healthy = PartOfScan.of(points, _surely_healthy(scan, points), scan.mm_per_px, features)
            if healthy.plots:
                healthy_parts.append(healthy)
            if CANCER in scan.labels:
                cancer_parts.append(PartOfScan.of(points, scan.labels == CANCER, scan.mm_per_px, features))
        healthy_cells = spread_sample(_cell_features(healthy_parts, features), _PATIENT_CELLS)
        return cls(healthy_parts, healthy_cells, _cell_features(cancer_parts, features))

    def without_likeness_of_cancer(self, rule: Rule) -> "Tissue":
        """A copy whose scans, which give texture and thresholds, lack the spots that look like cancer."""
        return replace(self, scans=[scan.without_likeness_of_cancer(rule) for scan in self.scans])

    @property
    def healthy_points(self) -> int:
        return sum(int(scan.calls.called.sum()) for scan in self.scans)

    @property
    def shows_healthy(self) -> bool:
        return len(self.healthy) >= LEAST_CELLS

    @property
    def shows_cancer(self) -> bool:
        return len(self.cancer) >= LEAST_CELLS


def _surely_healthy(scan: LabelledScan, points: Points) -> Mask:
    """The healthy points, less those beside cancer unless that is most of them."""
    healthy = np.asarray(scan.filled_labels == HEALTHY)
    cancer_px = points.xy_px[(scan.labels == CANCER) & points.placed]
    if not len(cancer_px):
        return healthy
    rows = np.flatnonzero(healthy & points.placed)
    margin_px = _MARGIN_CELLS * cell_size_px(scan.mm_per_px)
    distances_px, _ = KDTree(cancer_px).query(points.xy_px[rows], distance_upper_bound=margin_px)
    beside = rows[np.isfinite(distances_px)]
    if len(beside) < len(rows) / 2:
        healthy[beside] = False
    return healthy


def _cell_features(parts: Sequence[PartOfScan], features: Features) -> Floats:
    """The features of the cells that have every one, as [cell, feature]."""
    by_plot = [features.of(cells.readings) for part in parts for cells in part.plots]
    if not by_plot:
        return np.zeros((0, features.dimensions))
    every = np.vstack(by_plot)
    return np.asarray(every[np.isfinite(every).all(axis=1)])
