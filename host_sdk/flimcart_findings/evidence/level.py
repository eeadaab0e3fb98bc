"""Finds a scan's own healthy level: how far this patient's healthy tissue lies from the typical patient's.

An even sample of the scan is fitted as a mixture (`mixture.py`) from several starts, and the best fit wins.
It is fitted with no cancer in the mixture too, which says where the scan would lie if it were all healthy.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from flimcart_findings.evidence.cells import Cells, grouped
from flimcart_findings.evidence.mixture import fit_offsets
from flimcart_findings.points import Floats, log_light_of
from flimcart_findings.rule import Rule

_SAMPLE_BLOCKS = 96
_BLOCK_CELLS = 4  # along a block's side
# Texture is coarse, so few of the blocks are independent.
_BLOCKS_AN_OBSERVATION = 25
_MOST_OBSERVATIONS = 20
_LEAST_EXPLAINED = 0.3  # of the sample, for a fit to be believed
# The shares of cancer between which a scan holds two tissues.
_LEAST_OF_TWO = 0.1
_MOST_OF_TWO = 0.7


@dataclass(frozen=True, eq=False)
class Level:
    """Where a scan's healthy tissue lies. Vectors are whitened, as the rule's are."""

    offset: Floats  # of this patient's healthy tissue
    doubt: Floats  # that offset's covariance
    cancer_share: float  # of the sample, that is better explained as cancer than by the offset
    commonest: Floats  # the offset that it would take for the scan to be healthy tissue alone
    commonest_doubt: Floats  # the covariance of that among healthy patients

    @property
    def holds_two_tissues(self) -> bool:
        """Whether the scan shows a contrast of its own: a fair share of cancer, and one of healthy tissue."""
        return _LEAST_OF_TWO < self.cancer_share < _MOST_OF_TWO


@dataclass(frozen=True, eq=False)
class Sample:
    """The mean readings of blocks of cells, spread evenly over the area scanned."""

    readings: Floats
    observations: float  # how many independent ones they are worth

    @classmethod
    def of(cls, plots: Sequence[Cells]) -> "Sample":
        readings = np.vstack([_block_means(cells) for cells in plots])
        blocks = len(readings)
        chosen = np.linspace(0, blocks - 1, min(blocks, _SAMPLE_BLOCKS)).round().astype(int)
        return cls(readings[chosen], min(1 + blocks / _BLOCKS_AN_OBSERVATION, _MOST_OBSERVATIONS))


def spectrum_of(readings: Floats) -> Floats:
    """The usual log light of each channel, less their mean. It is empty where no light was measured."""
    log_light = log_light_of(readings)
    log_light = log_light[np.isfinite(log_light).all(axis=1)]
    if not log_light.size:
        return np.zeros(0)
    return np.asarray(np.median(log_light - log_light.mean(axis=1, keepdims=True), axis=0))


def level_of(sample: Sample, rule: Rule) -> Level:
    """The scan's level. It is zero for a rule that holds every patient to its centre."""
    dimensions = rule.features.dimensions
    typical = np.zeros(dimensions)
    if not rule.between.any():
        return Level(typical, np.zeros((dimensions, dimensions)), 0.0, typical, np.eye(dimensions))
    points = rule.whitened(rule.features.of(sample.readings))
    middle = np.median(points, axis=0)
    starts = np.array([typical, middle, middle - rule.contrast, typical, middle])
    with_cancer = np.array([True, True, True, False, False])
    fits = fit_offsets(points[None], starts, with_cancer, sample.observations, rule)
    best = np.where(with_cancer, fits.merits, -np.inf).argmax()
    best_healthy = np.where(with_cancer, -np.inf, fits.merits).argmax()

    healthy_observations = sample.observations * fits.healthy_shares[best]
    precision = np.linalg.inv(rule.between) + healthy_observations * np.eye(dimensions)
    # A scan that no fit explains lies too far off for any to have reached it.
    is_explained = fits.healthy_shares[best_healthy] > _LEAST_EXPLAINED
    return Level(
        offset=fits.offsets[best],
        doubt=np.asarray(np.linalg.inv(precision), float),
        cancer_share=float(1 - fits.healthy_shares[best]),
        commonest=fits.offsets[best_healthy] if is_explained else middle,
        commonest_doubt=rule.between + np.eye(dimensions) / sample.observations,
    )


def _block_means(cells: Cells) -> Floats:
    _, block_of_cell = grouped(cells.blocks(_BLOCK_CELLS))
    sums = [np.bincount(block_of_cell, series) for series in cells.readings.T]
    return np.asarray((np.array(sums) / np.bincount(block_of_cell)).T)
