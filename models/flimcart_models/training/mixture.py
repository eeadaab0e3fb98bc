"""The commonest tissue among some points, and a mixture of Gaussians around it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from flimcart_kernel.arrays import Floats
from flimcart_models.patients import spread_sample
from flimcart_models.whitening import fit_whitening

_LEAST_GAIN = 0.003  # nats a point, for one more kind
_CLIMBS, _STEPS = 25, 10
_CANDIDATES = 48
_MOST_STRETCH = 100.0  # of one direction over another
_MOST_KINDS, _MIXTURE_POINTS = 12, 4000
_LEAST_PATIENTS_A_KIND, _PATIENTS_TO_JUDGE_KINDS = 3, 8


class Mixture(NamedTuple):
    """Gaussians of unit covariance."""

    centres: Floats
    shares: Floats
    owed: Floats  # each one's share of each point, [kind, point]
    log_densities: Floats  # of each point, less a constant


def commonest_tissue(patients: Sequence[Floats]) -> tuple[Floats, Floats, Floats]:
    """Finds each patient's commonest tissue, and makes its spread within a patient the unit of distance.

    Returns the whitening matrix, each patient's whitened mode, and all the points, each less its mode.
    """
    matrix = fit_whitening(np.vstack([each - np.median(each, axis=0) for each in patients]), full=True).matrix
    for _ in range(3):
        modes = np.array([mode_of(each @ matrix) for each in patients])
        centred = np.vstack([each @ matrix - mode for each, mode in zip(patients, modes, strict=True)])
        # A feature that hardly varies must not be stretched without end.
        left, stretches, right = np.linalg.svd(matrix @ inverse_root(core_covariance(centred)))
        refined = np.linalg.solve(matrix, left * np.minimum(stretches, _MOST_STRETCH * stretches[-1]) @ right)
        matrix, modes, centred = matrix @ refined, modes @ refined, centred @ refined
    return matrix, modes, centred


def common_kinds(centred: Floats, counts: Sequence[int]) -> Mixture:
    """The kinds among all patients' points, of which each patient has `counts`. `owed` is of every point.

    A kind that only one or two patients have is left out, for it may be a cancer that pathology missed.
    A few patients' texture would pass for kinds too, so there are no more kinds than patients.
    """
    mixture = fit_mixture(spread_sample(centred, _MIXTURE_POINTS), min(_MOST_KINDS, len(counts)))
    logs = _log_densities(centred, mixture.centres) + np.log(mixture.shares)[:, None]
    top = logs.max(axis=0)
    odds = np.exp(logs - top)
    owed = odds / odds.sum(axis=0)
    kept = np.ones(len(owed), bool)
    if len(counts) >= _PATIENTS_TO_JUDGE_KINDS:
        by_patient = np.add.reduceat(owed, np.cumsum([0, *counts[:-1]]), axis=1) / counts
        ranked = np.sort(by_patient, axis=1)
        few = ranked[:, 1 - _LEAST_PATIENTS_A_KIND :].sum(axis=1)
        kept[1:] = (few < 0.75 * ranked.sum(axis=1))[1:]
    shares = mixture.shares[kept] / mixture.shares[kept].sum()
    return Mixture(mixture.centres[kept], shares, owed[kept], np.log(odds.sum(axis=0)) + top)


def inverse_root(covariance: Floats) -> Floats:
    variances, axes = np.linalg.eigh(covariance)
    return np.asarray(axes / np.sqrt(variances) @ axes.T)


def mode_of(points: Floats) -> Floats:
    """The highest peak of their density, under a window of one standard deviation. Points are whitened."""
    variance = points.shape[1] / 3
    at = np.vstack([np.median(points, axis=0), points[:: len(points) // 4 + 1]])
    halves = (points**2).sum(axis=1) / 2
    for _ in range(_CLIMBS):
        weights = (
            np.exp((at @ points.T - halves - (at**2).sum(axis=1, keepdims=True) / 2) / variance) + 1e-300
        )
        at = weights @ points / weights.sum(axis=1, keepdims=True)
    return np.asarray(at[weights.sum(axis=1).argmax()])


def core_covariance(points: Floats) -> Floats:
    """Of the Gaussian at the origin, little swayed by other tissue. Points are roughly whitened."""
    dimensions = points.shape[1]
    window = 0.75 * max(dimensions, 3)
    weights = np.exp(-(points**2).sum(axis=1) / (2 * window)) + 1e-300
    seen, axes = np.linalg.eigh((points.T * weights) @ points / weights.sum())
    # A Gaussian window narrows a Gaussian by a known amount.
    variances = 1 / np.maximum(1 / np.maximum(seen, 1e-3) - 1 / window, 0.25)
    return np.asarray(axes * variances @ axes.T)


def fit_mixture(points: Floats, most: int) -> Mixture:
    """The first kind stays at the origin. Others are added where they explain most, while that is enough.

    All have the origin's spread. A graded tissue becomes a row of kinds, where one long Gaussian would
    reach past the origin and claim whatever lies on the other side.
    """
    mixture = _settled(points, np.zeros((1, points.shape[1])), np.ones(1))
    while len(mixture.centres) < most:
        worst = np.argsort(mixture.log_densities)[: max(len(points) // 8, 1)]
        candidates = points[worst[np.unique(np.geomspace(1, len(worst), _CANDIDATES).astype(int) - 1)]]
        odds = np.exp(np.minimum(_log_densities(points, candidates) - mixture.log_densities, 30))
        best = candidates[np.log1p(0.01 * odds).sum(axis=1).argmax()]
        grown = _settled(points, np.vstack([mixture.centres, best]), np.r_[mixture.shares, 0.01])
        if (grown.log_densities - mixture.log_densities).sum() < max(_LEAST_GAIN * len(points), 8):
            break
        mixture = grown
    return mixture


def _settled(points: Floats, centres: Floats, shares: Floats) -> Mixture:
    """By expectation-maximisation."""
    for _ in range(_STEPS):
        logs = _log_densities(points, centres) + np.log(shares / shares.sum())[:, None]
        top = logs.max(axis=0)
        owed = np.exp(logs - top)
        densities = owed.sum(axis=0)
        owed /= densities
        totals = owed.sum(axis=1) + 1e-9
        centres, shares = (
            np.vstack([centres[:1], (owed @ points / totals[:, None])[1:]]),
            totals / len(points),
        )
    return Mixture(centres, shares, owed, np.log(densities) + top)


def _log_densities(points: Floats, centres: Floats) -> Floats:
    squares = np.einsum("ij,ij->i", points, points) + np.einsum("ij,ij->i", centres, centres)[:, None]
    return np.asarray(centres @ points.T - squares / 2)
