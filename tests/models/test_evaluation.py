from dataclasses import replace

import numpy as np
import pytest

from flimcart_kernel import InputError, Settings
from flimcart_models.evaluation import evaluate, summarize
from flimcart_models.methods import OCSVM, ROBUST_COVARIANCE, SUPERVISED_SVM, gods_method
from flimcart_models.training import Patient, auc, train

# The CDT of an exponential of 1 ns.
UNIT_CDT_NS = -np.log1p(-(np.arange(16) + 0.5) / 16)
# A change of shape that leaves the mean as it was.
RESHAPED_NS = UNIT_CDT_NS**2 / np.mean(UNIT_CDT_NS**2) - UNIT_CDT_NS / UNIT_CDT_NS.mean()


def patients(count, with_cancer, points=80, seed=0, shorter_ns=(0.9, 0.6, 0.4)):
    rng = np.random.default_rng(seed)
    made = []
    for index in range(count):
        is_cancer = (np.arange(points) < points // 4) & (index < with_cancer)
        lifetimes_ns = rng.normal([4.8, 4.0, 3.6], 0.1) + rng.normal(0, 0.2, (points, 3))
        features_ns = np.kron(lifetimes_ns - np.outer(is_cancer, shorter_ns), UNIT_CDT_NS)
        made.append(Patient(str(index), features_ns + rng.normal(0, 0.01, features_ns.shape), is_cancer))
    return made


def test_nothing_that_is_fitted_or_chosen_sees_the_patient_under_test():
    methods = [gods_method(), OCSVM, ROBUST_COVARIANCE, SUPERVISED_SVM]
    cohort = patients(3, 3, points=40)
    changed = Patient("0", cohort[0].features_ns[::-1] * 1.7, ~cohort[0].is_cancer)
    before, after = (evaluate([first, *cohort[1:]], methods, 0.8, jobs=1) for first in (cohort[0], changed))
    for key in before:
        assert (before[key][0].threshold, before[key][0].choices) == (
            after[key][0].threshold,
            after[key][0].choices,
        )
        assert before[key][0].accuracy != after[key][0].accuracy
        assert before[key][1].threshold != after[key][1].threshold


def test_a_one_class_model_is_fitted_on_healthy_points_only():
    models = [
        train(patients(5, 2, shorter_ns=shift), [gods_method()], 0.8)[0].to_model(Settings(), True)
        for shift in ((2, 2, 2), (3, 2.5, 2))
    ]
    assert models[0].to_bytes() == models[1].to_bytes()


@pytest.mark.parametrize("asked", [0.6, 0.8, 0.95])
def test_new_patients_get_the_specificity_asked_for(asked):
    for trained in train(patients(24, 0), [gods_method(), OCSVM], asked):
        reached = np.mean([trained.score(each.features_ns) <= 0 for each in patients(100, 0, seed=1)])
        assert reached == pytest.approx(asked, abs=0.05)


def test_variety_in_the_shape_of_decays_does_not_hide_a_change_in_lifetime():
    rng, cohort = np.random.default_rng(0), patients(9, 1)
    for patient in cohort:
        patient.features_ns[:] += np.kron(rng.normal(0, 0.6, (80, 3)), RESHAPED_NS)
    (trained,) = train(cohort[1:], [gods_method()], 0.8)
    assert auc(cohort[0].is_cancer, trained.score(cohort[0].features_ns)) > 0.95


def test_a_change_in_shape_alone_is_found_where_the_labels_show_it():
    rng, cohort = np.random.default_rng(0), patients(9, 5, shorter_ns=(0, 0, 0))
    for patient in cohort:
        patient.features_ns[:] += np.kron(
            rng.normal(0, 0.1, (80, 3)) + 0.4 * patient.is_cancer[:, None], RESHAPED_NS
        )
    (trained,) = train(cohort[1:], [gods_method()], 0.8)
    assert auc(cohort[0].is_cancer, trained.score(cohort[0].features_ns)) > 0.95


def test_the_summary_has_the_papers_counts_and_both_patient_figures():
    folds = evaluate(patients(6, 2, shorter_ns=(2, 2, 2)), [gods_method()], 0.9, jobs=1)["gods"]
    summary = summarize(folds)
    assert [summary[f"{name}_patients"] for name in ("sensitivity", "specificity", "accuracy")] == [2, 6, 2]
    assert summary["sensitivity"] == summary["auc"] == summary["patient_sensitivity"] == 1
    assert summary["specificity_sd"] == pytest.approx(np.std([fold.specificity for fold in folds], ddof=1))
    assert (
        summarize([replace(fold, flagged=fold.patient in "023") for fold in folds])["patient_specificity"]
        == 0.5
    )


def test_the_supervised_svm_needs_cancer_to_learn_from():
    with pytest.raises(InputError, match="needs cancer in 3 patients, not 1"):
        evaluate(patients(4, 1), [SUPERVISED_SVM], 0.8)
