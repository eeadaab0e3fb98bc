"""Whether a scan as a whole is unlike every training patient, in a way that cancer does not explain.

Three things are tried in turn. Lifetimes that are all too long or too short point to the time step or the
calibration. Channels that fit the mixture of tissues much better in another order are swapped. A level that
no amount of cancer brings among the training patients' is another site, or another kind of cart.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from flimcart_findings.evidence.level import Level, Sample, spectrum_of
from flimcart_findings.evidence.mixture import CANCER_VARIANCE, fit_offsets
from flimcart_findings.points import SCORE, Floats, channels_of
from flimcart_findings.rule import Rule

# Beyond these factors on the lifetimes, cancer is not the likely cause.
_LEAST_LIFETIME_FACTOR = 0.62
_MOST_LIFETIME_FACTOR = 1.55
_STRONG_CONTRAST = 1.3  # over the learnt one: the factors always leave room for such a cancer
_SWAP_NATS = 7.0  # by which another order of the channels must fit better
_SPECTRUM_VARIES = 0.15  # between patients, in the log of the light
_MOST_SPECTRUM_NATS = 14.0
_TRIED_CONTRASTS = np.linspace(0, 2, 9)  # over the learnt one
_FOREIGN_SQUARE = 17.0  # squared deviations, beyond the number of features
_UNEXPLAINED_SQUARE = 6.0  # the same, for a level that a rule with no direction would flag as a whole


class _Order(NamedTuple):
    """The channels of a scan in some order. A table's lifetimes may be swapped, and its light not."""

    lifetimes: tuple[int, ...]
    light: tuple[int, ...]

    @property
    def columns(self) -> list[int]:
        """The columns of `Points.readings` in this order."""
        channels = len(self.lifetimes)
        return [*self.lifetimes, *(channels + channel for channel in self.light), SCORE]


def why_unlike_training(sample: Sample, level: Level, rule: Rule, *, like_cancer: bool) -> str | None:
    """The likely cause in words, or None if a patient's own level or cancer explains the scan.

    `like_cancer` says that the scan as a whole is suspicious.
    """
    if not rule.between.any() or not rule.features.channels:
        return None
    factor = _lifetime_factor(np.median(rule.features.of(sample.readings), axis=0), rule)
    cancer_factor = _lifetime_factor(rule.centre + _STRONG_CONTRAST * rule.in_features(rule.contrast), rule)
    if not min(_LEAST_LIFETIME_FACTOR, cancer_factor) < factor < max(_MOST_LIFETIME_FACTOR, cancer_factor):
        return f"its lifetimes are {factor:.2g} times theirs; check the time step and the calibration"
    order = _better_order(sample, rule, like_cancer)
    if order is not None:
        moved = [str(index + 1) for index, channel in enumerate(order.lifetimes) if channel != index]
        return f"channels {', '.join(moved[:-1])} and {moved[-1]} seem swapped; check the cables or columns"
    square = _square_from_patients(level, rule) - rule.features.dimensions
    if rule.directed:
        if square > _FOREIGN_SQUARE:
            return "it may be another anatomical site, or another kind of cart; use a model trained for it"
    elif like_cancer and square > _UNEXPLAINED_SQUARE and not level.holds_two_tissues:
        return (
            "it may all be cancer, of a kind that the model does not expect, or be another anatomical site "
            "or kind of cart; scan it together with healthy tissue, or use a model trained for it"
        )
    return None


def _lifetime_factor(features: Floats, rule: Rule) -> float:
    """The geometric mean of the lifetimes among these features, over the typical patient's."""
    lifetimes = len(rule.features.channels)
    factors = features[:lifetimes] / rule.centre[:lifetimes]
    return float(np.exp(np.log(np.maximum(factors, 1e-9)).mean()))


def _square_from_patients(level: Level, rule: Rule) -> float:
    """Squared deviations from the patients to the scan's commonest tissue, less what cancer could explain."""
    squares = []
    for contrast in _TRIED_CONTRASTS:
        apart = level.commonest - contrast * rule.contrast
        cancer_variance = min(contrast, 1) ** 2 * CANCER_VARIANCE
        covariance = level.commonest_doubt + cancer_variance * np.eye(len(apart))
        squares.append(float(apart @ np.linalg.solve(covariance, apart)))
    return min(squares)


def _better_order(sample: Sample, rule: Rule, like_cancer: bool) -> _Order | None:
    """The order of the channels that explains the scan much better than its own, if any does."""
    own, *others = _orders(channels_of(sample.readings))
    if not others:
        return None
    # The scan's own order gets every chance: it is fitted from three starts.
    orders = [own, own, own, *others]
    is_own = np.array([order is own for order in orders])
    readings = sample.readings[:, [order.columns for order in orders]].swapaxes(0, 1)
    points = rule.whitened(rule.features.of(readings))
    starts = np.median(points, axis=1)
    starts[1] -= rule.contrast
    starts[2] = 0
    fits = fit_offsets(points, starts, np.ones(len(orders), bool), sample.observations, rule)
    merits = fits.merits - _spectrum_costs(sample, orders, rule)

    best = int(np.where(is_own, -np.inf, merits).argmax())
    margin = _SWAP_NATS
    if like_cancer:
        # Cancer evens out the channels' lifetimes, so it must not pass for an odd patient's swapped ones.
        offset = fits.offsets[best]
        margin += offset @ np.linalg.solve(rule.between, offset)
        margin += sample.observations * (1 - fits.healthy_shares[best])
    return orders[best] if merits[best] > merits[is_own].max() + margin else None


def _spectrum_costs(sample: Sample, orders: list[_Order], rule: Rule) -> Floats:
    """In nats, for each order. The light tells swapped cables even to a model that reads only lifetimes."""
    if rule.features.shares or not len(rule.spectrum):
        return np.zeros(len(orders))
    spectrum = spectrum_of(sample.readings)
    if len(spectrum) != len(rule.spectrum):
        return np.zeros(len(orders))
    spectra = spectrum[[order.light for order in orders]]
    squares = ((spectra - rule.spectrum) ** 2).sum(axis=1) / _SPECTRUM_VARIES**2
    return np.asarray(np.minimum(squares / 2, _MOST_SPECTRUM_NATS))


def _orders(channels: int) -> Iterator[_Order]:
    """Every order of the lifetimes, with the light moved too and without. The scan's own is first."""
    own = tuple(range(channels))
    for lifetimes in itertools.permutations(own):
        yield _Order(lifetimes, own)
        if lifetimes != own:
            yield _Order(lifetimes, lifetimes)
