"""The commonest tissue among some points, and a mixture of Gaussians around it."""

from typing import NamedTuple

import numpy as np

from flimcart_kernel.arrays import Floats

_LEAST_GAIN = 0.003  # nats a point, for one more kind
_CLIMBS, _STEPS = 25, 10
_CANDIDATES = 48


class Mixture(NamedTuple):
    """Gaussians of unit covariance."""

    centres: Floats
    shares: Floats
    owed: Floats  # each one's share of each point, [kind, point]
    log_densities: Floats  # of each point, less a constant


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
