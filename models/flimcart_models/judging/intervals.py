"""95% confidence intervals in which the patient is the unit.

Every figure is a ratio of two sums over patients. One patient's points, lesions and scans are alike, so
they count for less than their number. How much less comes from the spread of the patients about the ratio.

A share's interval is Clopper and Pearson's, at that effective number (Korn and Graubard's method). A rate's
is the Poisson interval at its effective count. A difference's is made from the two figures' own intervals and
their correlation over patients (Newcombe's method), or for two means is Student's.
None shrinks to a point when every patient agrees.

Near 0 or 1 most patients agree and a rare one is far off, so a few patients usually show too little spread.
A share's or a mean's is therefore raised by that of one more patient.
"""

from dataclasses import dataclass
from enum import Enum, auto

import numpy as np
from scipy import stats

from flimcart_kernel.arrays import Floats

_TAIL = 0.025
_SIGN_FLIPS = 4000
_NEGLIGIBLE = 1e-12
_UNSEEN_SPREAD = 0.25  # of that one more patient, as a share of the most variance that the value allows


class Kind(Enum):
    SHARE = auto()  # of things that were counted
    MEAN = auto()  # of one value from 0 to 1 for each patient
    RATE = auto()  # a count for each scan


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float
    numerator: float  # of a mean, the sum of the patients' values
    denominator: float
    patients: int


@dataclass(frozen=True)
class Difference:
    """The first figure less the second, on the same patients."""

    value: float
    low: float
    high: float
    p_value: float  # two-sided, if each patient's two results could as well have been the other way round
    patients: int


def estimate(tallies: Floats, kind: Kind) -> Estimate | None:
    """The figure from each patient's numerator and denominator. None if no patient counts towards it."""
    tallies = tallies[tallies[:, 1] > 0]
    patients = len(tallies)
    if not patients:
        return None
    numerator, denominator = tallies.sum(axis=0).tolist()
    value = numerator / denominator
    variance = _variance(tallies, value, kind)
    if kind is Kind.RATE:
        effective_scans = min(value / variance, denominator) if variance else patients
        low, high = _poisson_interval(value, effective_scans)
    else:
        effective_count = float(patients)
        if variance > _NEGLIGIBLE:
            most = denominator if kind is Kind.SHARE else np.inf
            effective_count = np.clip(value * (1 - value) / variance, patients, most)
        low, high = _clopper_pearson_interval(value, effective_count)
    return Estimate(value, low, high, numerator, denominator, patients)


def difference(first: Floats, second: Floats, kind: Kind) -> Difference | None:
    """One model's figure less another's, on the patients who count for both. A row is one patient."""
    both = (first[:, 1] > 0) & (second[:, 1] > 0)
    first = first[both]
    second = second[both]
    one = estimate(first, kind)
    other = estimate(second, kind)
    if not (one and other):
        return None
    gaps = first[:, 0] - second[:, 0]
    if kind is Kind.MEAN and np.ptp(gaps) > 1e-9:
        low, high = stats.ttest_1samp(gaps, 0).confidence_interval(1 - 2 * _TAIL)
        return Difference(float(gaps.mean()), max(low, -1), min(high, 1), _p_value(first, second), len(gaps))
    correlation = _correlation(first, second)

    def reach(own: float, others: float) -> float:
        return float(np.sqrt(own**2 + others**2 - 2 * correlation * own * others))

    value = one.value - other.value
    low = value - reach(one.value - one.low, other.high - other.value)
    high = value + reach(one.high - one.value, other.value - other.low)
    return Difference(value, low, high, _p_value(first, second), one.patients)


def _variance(tallies: Floats, value: float, kind: Kind) -> float:
    """The ratio's variance, from the patients' spread about it. With one patient it is 0."""
    patients = len(tallies)
    if patients == 1:
        return 0.0
    squares = float(np.sum(_residuals(tallies) ** 2))
    if kind is not Kind.RATE:
        squares += _UNSEEN_SPREAD * value * (1 - value) / patients**2
    # The spread of a few patients is itself unsure.
    widening = (stats.t.ppf(_TAIL, patients - 1) / stats.norm.ppf(_TAIL)) ** 2
    return float(widening * patients / (patients - 1) * squares)


def _poisson_interval(rate: float, scans: float) -> tuple[float, float]:
    events = rate * scans
    low = stats.gamma.ppf(_TAIL, events) / scans if rate else 0
    high = stats.gamma.ppf(1 - _TAIL, events + 1) / scans
    return float(low), float(high)


def _clopper_pearson_interval(share: float, count: float) -> tuple[float, float]:
    right = share * count
    wrong = (1 - share) * count
    low = stats.beta.ppf(_TAIL, right, wrong + 1) if share > 0 else 0
    high = stats.beta.ppf(1 - _TAIL, right + 1, wrong) if share < 1 else 1
    return float(low), float(high)


def _correlation(first: Floats, second: Floats) -> float:
    """The correlation of two figures' errors, drawn towards 0: a few who agree do not show that all do."""
    first_errors = _residuals(first)
    second_errors = _residuals(second)
    spread = np.linalg.norm(first_errors) * np.linalg.norm(second_errors)
    if spread <= _NEGLIGIBLE:
        return 0.0
    return float(first_errors @ second_errors / spread) * max(1 - 2 / len(first), 0)


def _residuals(tallies: Floats) -> Floats:
    """What each patient adds to the ratio's error."""
    numerator, denominator = tallies.sum(axis=0)
    return np.asarray((tallies[:, 0] - tallies[:, 1] * numerator / denominator) / denominator)


def _p_value(first: Floats, second: Floats) -> float:
    """A permutation test, over every way of swapping patients' two results, or a seeded sample of them."""
    changes = (second - first)[(first != second).any(axis=1)]
    if 2 ** len(changes) <= _SIGN_FLIPS:
        ways = np.arange(2 ** len(changes))[:, None]
        swapped = (ways >> np.arange(len(changes))) & 1  # a bit for each patient
    else:
        swapped = np.random.default_rng(0).integers(2, size=(_SIGN_FLIPS, len(changes)))
        swapped[0] = 0  # the first way is what was seen
    ours = first.sum(axis=0) + swapped @ changes
    theirs = second.sum(axis=0) - swapped @ changes
    gaps = np.abs(ours[:, 0] / ours[:, 1] - theirs[:, 0] / theirs[:, 1])
    return float(np.mean(gaps >= gaps[0] - _NEGLIGIBLE))
