import numpy as np
import pytest
from scipy.stats import binomtest

from flimcart_models.judging.intervals import Kind, difference, estimate


def yes_or_no(*answers):
    return np.column_stack([answers, np.ones(len(answers))])


@pytest.mark.parametrize(("right", "patients"), [(19, 19), (0, 3), (14, 20)])
def test_one_answer_for_each_patient_gets_the_exact_interval(right, patients):
    found = estimate(yes_or_no(*np.arange(patients) < right), Kind.SHARE)
    exact = binomtest(right, patients)
    assert (found.numerator, found.denominator) == (right, patients)
    assert (found.low, found.high) == pytest.approx(exact.proportion_ci())


def test_many_points_of_few_patients_are_not_many_patients():
    assert estimate(np.array([[9000.0, 9000]] * 3), Kind.SHARE).low < 0.3
    assert estimate(np.zeros((3, 2)), Kind.SHARE) is None


@pytest.mark.parametrize(("kind", "truth"), [(Kind.SHARE, 0.8), (Kind.MEAN, 0.8), (Kind.RATE, 0.6)])
def test_intervals_hold_the_truth_about_as_often_as_they_say(kind, truth):
    rng = np.random.default_rng(5)
    held = []
    for _ in range(150):
        counts = rng.integers(1, 4, 15)
        own = rng.beta(4, 1, 15)
        tallies = {
            Kind.SHARE: (rng.binomial(900 * counts, own), 900 * counts),
            Kind.MEAN: (own, np.ones(15)),
            Kind.RATE: (rng.poisson(counts * rng.gamma(1, truth, 15)), counts),
        }[kind]
        found = estimate(np.column_stack(tallies).astype(float), kind)
        held.append(found.low <= truth <= found.high)
    assert 0.9 <= np.mean(held) < 0.995


def test_a_pair_of_models_is_compared_on_the_patients_where_they_differ():
    better = yes_or_no(*[1] * 18, 0, 0)
    worse = yes_or_no(*[1] * 10, *[0] * 10)
    found = difference(better, worse, Kind.SHARE)
    assert (found.value, found.p_value) == pytest.approx((0.4, binomtest(0, 8).pvalue)) and found.low > 0
    same = difference(worse, worse, Kind.SHARE)
    assert same.p_value == 1 and same.low < -0.05 and same.high > 0.05


@pytest.mark.parametrize("patients", [3, 6])
def test_intervals_allow_for_the_rare_patient_who_is_far_off(patients):
    cohorts = np.random.default_rng(3).beta(6.79, 0.21, (100, patients))
    found = [estimate(np.column_stack([own, np.ones(patients)]), Kind.MEAN) for own in cohorts]
    assert np.mean([each.low <= 0.97 <= each.high for each in found]) >= 0.95
