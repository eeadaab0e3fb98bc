"""Explains a sample of a scan as a mixture of the healthy kinds of tissue and of cancer.

All of them are moved by one offset, which is the patient's own level. The fit is by expectation-maximisation:
each step shares every point out among the kinds, and then finds the offset and the shares that suit that
best. An offset costs as much as it is rare among patients, so a scan that is all cancer is not read as a
healthy patient. Several fits, from different starts or of different points, run side by side in one array.
"""

from typing import NamedTuple

import numpy as np

from flimcart_findings.points import Floats, Mask
from flimcart_findings.rule import Rule

KIND_VARIES = 0.15  # between patients, as a share of its distance from the commonest kind
CANCER_VARIANCE = 2.5  # its texture is stronger than healthy tissue's
NOVEL_VARIANCE = 8.0  # of anything new, for a rule with no direction
LEAST_EXPONENT = -60  # smaller densities are slow to work out, and count for nothing

_STEPS = 7
_FIRST_CANCER_SHARE = 0.4
_USUAL_SHARES_OBSERVATIONS = 2.0  # how firmly a scan is held to the cohort's shares of each kind
_CANCER_CONTRASTS = (0.8, 1.0, 1.4)  # over the learnt one
_CANCER_VARIANCES = (CANCER_VARIANCE, 1.0, CANCER_VARIANCE)  # its texture need not be stronger
_CANCER_SAY = 0.1  # in the offset: cancer's own contrast varies, so it says less than healthy tissue does
_WILD_SQUARE = 18.0  # no point costs more than one this many squared deviations beyond the usual


class Fits(NamedTuple):
    """A row for each fit."""

    offsets: Floats  # whitened
    merits: Floats  # log probabilities
    healthy_shares: Floats  # of the points


def kind_variances(rule: Rule) -> Floats:
    """The variance of each healthy kind of tissue, in whitened units."""
    return np.asarray(1 + KIND_VARIES**2 * (rule.kinds**2).sum(axis=1))


def fit_offsets(points: Floats, starts: Floats, with_cancer: Mask, observations: float, rule: Rule) -> Fits:
    """Fit the mixture several times over.

    Args:
        points: whitened, as [fit, point, feature]. With one row, every fit is of the same points.
        starts: the offset that each fit starts from, as [fit, feature].
        with_cancer: whether each fit may explain points as cancer.
        observations: how many independent points the sample is worth.
        rule: it gives the kinds of tissue, and how patients differ.
    """
    dimensions = rule.features.dimensions
    healthy = len(rule.kinds)
    centres, variances = _components(rule)
    heights = variances ** (-dimensions / 2)
    centre_squares = (centres**2).sum(axis=1)[:, None]
    prior = np.linalg.inv(rule.between)
    least_density = np.exp(-(dimensions + _WILD_SQUARE) / 2)
    point_weight = observations / points.shape[1]
    say_in_offset = point_weight / variances
    say_in_offset[healthy:] *= _CANCER_SAY

    usual_shares = np.zeros(len(centres))
    usual_shares[:healthy] = rule.kind_shares
    shares = np.tile(usual_shares, (len(starts), 1))
    shares[with_cancer, healthy:] = _FIRST_CANCER_SHARE / (len(centres) - healthy)
    shares /= shares.sum(axis=1, keepdims=True)

    by_feature = np.ascontiguousarray(points.swapaxes(1, 2))
    offsets = starts
    for _ in range(_STEPS):
        # Expectation: how far each point belongs to each component, as [fit, component, point].
        moved = by_feature - offsets[:, :, None]
        squares = (moved**2).sum(axis=1, keepdims=True) - 2 * centres @ moved + centre_squares
        exponents = np.maximum(squares / (-2 * variances[:, None]), LEAST_EXPONENT)
        belonging = (shares * heights)[:, :, None] * np.exp(exponents)
        densities = belonging.sum(axis=1, keepdims=True) + least_density
        belonging /= densities
        weighed_offsets = offsets
        weighed_shares = shares

        # Maximisation. A scan may be mostly burnt, as the bed of a cut is, so the shares are its own.
        counts = belonging.sum(axis=2)
        shares = point_weight * counts + _USUAL_SHARES_OBSERVATIONS * usual_shares
        shares /= shares.sum(axis=1, keepdims=True)
        point_says = say_in_offset @ belonging
        component_says = say_in_offset * counts
        pull = (by_feature @ point_says[:, :, None])[..., 0] - component_says @ centres
        firmness = prior + component_says.sum(axis=1)[:, None, None] * np.eye(dimensions)
        offsets = np.linalg.solve(firmness, pull[..., None])[..., 0]

    merits = point_weight * np.log(densities).sum(axis=(1, 2))
    merits -= ((weighed_offsets @ prior) * weighed_offsets).sum(axis=1) / 2
    merits += _USUAL_SHARES_OBSERVATIONS * np.log(weighed_shares[:, :healthy]) @ rule.kind_shares
    return Fits(offsets, merits, counts[:, :healthy].sum(axis=1) / points.shape[1])


def _components(rule: Rule) -> tuple[Floats, Floats]:
    """The centre and the variance of each healthy kind, and then of each kind of cancer.

    A rule with no direction expects anything new. It is given its own contrast too, without which a scan
    that is half cancer would have its level set midway.
    """
    cancers = np.outer(_CANCER_CONTRASTS, rule.contrast)
    cancer_variances = np.array(_CANCER_VARIANCES)
    if not rule.directed:
        cancers = np.vstack([cancers, np.zeros(rule.features.dimensions)])
        cancer_variances = np.append(cancer_variances, NOVEL_VARIANCE)
    return np.vstack([rule.kinds, cancers]), np.concatenate([kind_variances(rule), cancer_variances])
