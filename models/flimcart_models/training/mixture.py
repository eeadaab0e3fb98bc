"""Finds each patient's commonest tissue, and the other kinds of tissue that patients share.

The commonest tissue is the highest peak of a patient's points, found by mean shift. Its spread, pooled over
the patients, becomes the unit of distance. The two depend on each other, so they are refined in turn.

With each patient's peak taken off, the points of all are explained as a mixture of Gaussians. The first
stays at the origin. Others are added one at a time, where the points are worst explained, and the mixture is
settled by expectation-maximisation.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from flimcart_findings.evidence.windows import squared_lengths
from flimcart_kernel.arrays import Floats
from flimcart_models.patients import spread_sample
from flimcart_models.whitening import fit_whitening

_ROUNDS = 3  # of finding the peaks and then their spread
_CLIMBS_A_ROUND = 12
_STARTS = 4  # among a patient's points, besides their median
_MOST_STRETCH = 100.0  # of one direction over another
_MOST_CORE_VARIANCE = 4.0
_LEAST_EXPONENT = -60  # smaller densities are slow to work out, and count for nothing

_MOST_KINDS = 12
_MIXTURE_POINTS = 4000
_SETTLING_STEPS = 10
_CANDIDATES = 48  # places tried for a new kind
_WORST_SHARE = 1 / 8  # of the points, among which they are chosen
_NEW_KIND_SHARE = 0.01
# A new kind must add this much to the log likelihood, both for each point and in all.
_LEAST_NATS_A_POINT = 0.003
_LEAST_NATS = 8
# A kind is not the cohort's if so few patients hold so much of it. A smaller cohort cannot tell.
_FEW_PATIENTS = 2
_MOST_IN_FEW = 0.75
_PATIENTS_TO_JUDGE_KINDS = 8


class CommonestTissue(NamedTuple):
    whitening: Floats  # [feature, dimension]: it makes that tissue's spread within a patient 1
    modes: Floats  # each patient's commonest tissue, whitened
    centred: Floats  # every patient's points, whitened, and less that patient's mode


class Mixture(NamedTuple):
    """Gaussians of unit covariance."""

    centres: Floats
    shares: Floats
    belonging: Floats  # how far each point belongs to each kind, as [kind, point]
    log_densities: Floats  # of each point, less a constant


def commonest_tissue(patients: Sequence[Floats]) -> CommonestTissue:
    """Finds the commonest tissue of each patient, whose points are given as [point, feature]."""
    medians = np.array([np.median(points, axis=0) for points in patients])
    # The patients are worked on side by side, so those with fewer points are padded.
    counts = np.array([len(points) for points in patients])
    present = np.arange(counts.max()) < counts[:, None]
    padded = np.zeros((*present.shape, medians.shape[1]))
    padded[present] = np.vstack(patients) - np.repeat(medians, counts, axis=0)

    whitening = fit_whitening(padded[present], full=True).matrix
    padded = padded @ whitening
    start_rows = counts[:, None] * np.arange(_STARTS) // _STARTS
    starts = np.take_along_axis(padded, start_rows[..., None], axis=1)
    peaks = np.concatenate([np.zeros_like(starts[:, :1]), starts], axis=1)
    for _ in range(_ROUNDS):
        peaks, highest = _climbed(padded, present, peaks)
        modes = peaks[np.arange(len(peaks)), highest]
        refinement = _refinement(whitening, (padded - modes[:, None])[present])
        whitening = whitening @ refinement
        padded = padded @ refinement
        peaks = peaks @ refinement
        modes = modes @ refinement
    return CommonestTissue(whitening, medians @ whitening + modes, (padded - modes[:, None])[present])


def common_kinds(centred: Floats, counts: Sequence[int]) -> Mixture:
    """The kinds among all patients' points, of which each patient has `counts`.

    A kind that only one or two patients have is left out, for it may be a cancer that pathology missed.
    A few patients' texture would pass for kinds too, so there are no more kinds than patients.
    """
    fitted = _fit_mixture(spread_sample(centred, _MIXTURE_POINTS), min(_MOST_KINDS, len(counts)))
    belonging, log_densities = _shared_out(centred, fitted.centres, fitted.shares)
    kept = np.ones(len(belonging), bool)
    if len(counts) >= _PATIENTS_TO_JUDGE_KINDS:
        first_rows = np.cumsum([0, *counts[:-1]])
        by_patient = np.sort(np.add.reduceat(belonging, first_rows, axis=1) / counts, axis=1)
        kept = by_patient[:, -_FEW_PATIENTS:].sum(axis=1) < _MOST_IN_FEW * by_patient.sum(axis=1)
        kept[0] = True
    shares = fitted.shares[kept] / fitted.shares[kept].sum()
    return Mixture(fitted.centres[kept], shares, belonging[kept], log_densities)


def inverse_root(covariance: Floats) -> Floats:
    """The symmetric matrix that whitens this covariance."""
    variances, axes = np.linalg.eigh(covariance)
    return np.asarray(axes / np.sqrt(variances) @ axes.T)


def _climbed(points: Floats, present: np.ndarray, starts: Floats) -> tuple[Floats, np.ndarray]:
    """Mean shift on [patient, point, dimension], from [patient, start, dimension].

    Returns where each start got to, and for each patient which of them is highest.
    """
    window_variance = points.shape[2] / 3
    # Single precision halves the time, and the points are already near the origin.
    single = points.astype(np.float32)
    scaled = np.ascontiguousarray(single.swapaxes(1, 2)) / window_variance
    point_terms = np.where(present, -(single**2).sum(axis=2) / (2 * window_variance), -np.inf)[:, None]
    at = starts.astype(np.float32)
    for _ in range(_CLIMBS_A_ROUND):
        exponents = at @ scaled + point_terms
        exponents -= (at**2).sum(axis=2, keepdims=True) / (2 * window_variance)
        weights = np.exp(np.maximum(exponents, _LEAST_EXPONENT))
        heights = weights.sum(axis=2, keepdims=True)
        at = weights @ single / heights
    return at.astype(float), heights[..., 0].argmax(axis=1)


def _refinement(whitening: Floats, centred: Floats) -> Floats:
    """What to multiply a rough whitening by, for the tissue at the origin to have unit spread."""
    left, stretches, right = np.linalg.svd(whitening @ inverse_root(_core_covariance(centred)))
    # A feature that hardly varies must not be stretched without end.
    stretches = np.minimum(stretches, _MOST_STRETCH * stretches[-1])
    return np.asarray(np.linalg.solve(whitening, left * stretches @ right), float)


def _core_covariance(points: Floats) -> Floats:
    """The covariance of the Gaussian at the origin, little swayed by other tissue."""
    window_variance = 0.75 * max(points.shape[1], 3)
    weights = np.exp(np.maximum(-squared_lengths(points) / (2 * window_variance), _LEAST_EXPONENT))
    seen, axes = np.linalg.eigh((points.T * weights) @ points / weights.sum())
    # A Gaussian window narrows a Gaussian by a known amount.
    precisions = 1 / np.maximum(seen, 1e-3) - 1 / window_variance
    variances = 1 / np.maximum(precisions, 1 / _MOST_CORE_VARIANCE)
    return np.asarray(axes * variances @ axes.T)


def _fit_mixture(points: Floats, most_kinds: int) -> Mixture:
    """Adds kinds where they explain most, while that is enough.

    All have the origin's spread. A graded tissue becomes a row of kinds, where one long Gaussian would
    reach past the origin and claim whatever lies on the other side.
    """
    single = points.astype(np.float32)
    centres = np.zeros((1, points.shape[1]))
    shares = np.ones(1)
    mixture = Mixture(centres, shares, *_shared_out(single, centres, shares))
    least_gain = max(_LEAST_NATS_A_POINT * len(points), _LEAST_NATS)
    while len(mixture.centres) < most_kinds:
        centres = np.vstack([mixture.centres, _best_new_centre(single, mixture)])
        grown = _settled(single, centres, np.append(mixture.shares, _NEW_KIND_SHARE))
        if (grown.log_densities - mixture.log_densities).sum() < least_gain:
            break
        mixture = grown
    return mixture


def _best_new_centre(points: Floats, mixture: Mixture) -> Floats:
    """The badly explained point at which a small new kind would add most to the likelihood."""
    worst = np.argsort(mixture.log_densities)[: max(int(_WORST_SHARE * len(points)), 1)]
    ranks = np.unique(np.geomspace(1, len(worst), _CANDIDATES).astype(int) - 1)
    candidates = points[worst[ranks]]
    log_odds = _log_densities(points, candidates) - mixture.log_densities
    odds = np.exp(log_odds.clip(_LEAST_EXPONENT, 30))
    return np.asarray(candidates[np.log(1 + _NEW_KIND_SHARE * odds).sum(axis=1).argmax()])


def _settled(points: Floats, centres: Floats, shares: Floats) -> Mixture:
    """Expectation-maximisation, with the first kind held at the origin."""
    for _ in range(_SETTLING_STEPS):
        belonging, log_densities = _shared_out(points, centres, shares / shares.sum())
        totals = belonging.sum(axis=1).astype(float) + 1e-9
        centres = belonging @ points / totals[:, None]
        centres[0] = 0
        shares = totals / len(points)
    return Mixture(centres, shares, belonging, log_densities)


def _shared_out(points: Floats, centres: Floats, shares: Floats) -> tuple[Floats, Floats]:
    """How far each point belongs to each kind, and the log of the mixture's density at each point."""
    logs = _log_densities(points, centres) + np.log(shares).astype(points.dtype)[:, None]
    highest = logs.max(axis=0)
    odds = np.exp(np.maximum(logs - highest, _LEAST_EXPONENT))
    totals = odds.sum(axis=0)
    return odds / totals, np.log(totals) + highest


def _log_densities(points: Floats, centres: Floats) -> Floats:
    """Each point's log density about each centre, as [centre, point], in the points' own precision."""
    centres = centres.astype(points.dtype)
    squares = squared_lengths(points) + squared_lengths(centres)[:, None]
    return np.asarray(centres @ points.T - squares / 2)
