from dataclasses import replace

import numpy as np
import pytest
from sklearn.covariance import MinCovDet

from flimcart_findings import Cause, Finding, Verdict
from flimcart_kernel import InputError
from flimcart_models.evaluation import evaluate, fewest_groups, judge_model, summarize
from flimcart_models.judging.scans import JudgedScan
from flimcart_models.paper.baselines import train_baselines
from flimcart_models.paper.methods import OCSVM, ROBUST_COVARIANCE, SUPERVISED_SVM, gods_method
from flimcart_models.paper.robust_covariance import RobustCovariance
from flimcart_models.patients import LabelledScan, Patient, features_of
from flimcart_models.training.deployed import scores_of, train_deployed
from flimcart_models.training.held_out import auc
from flimcart_models.training.thresholds import upper_quantile
from support.lab.cohorts import RECIPE
from support.lab.cohorts import plain_patients as patients

UNIT_CDT_NS = features_of(np.ones((1, 1)))[0, :-1]
# A change of shape that leaves the mean as it was.
RESHAPED_NS = UNIT_CDT_NS**2 / np.mean(UNIT_CDT_NS**2) - UNIT_CDT_NS / UNIT_CDT_NS.mean()


def held_out_aucs(cohort):
    """Of the paper's GODS and the deployed model, on the first patient."""
    (gods,) = train_baselines(cohort[1:], [gods_method()], RECIPE)
    model = train_deployed(cohort[1:], RECIPE)
    return [
        auc(cohort[0].labels, scores) for (scores,) in (gods.scores(cohort[0]), scores_of(model, cohort[0]))
    ]


def test_nothing_that_is_fitted_or_chosen_sees_the_patient_under_test():
    every = gods_method(), OCSVM, ROBUST_COVARIANCE, SUPERVISED_SVM
    methods = [replace(method, grid=method.grid[:2]) for method in every]
    cohort = patients(3, 3, points=40)
    changed = Patient("0", (LabelledScan(cohort[0].scans[0].features_ns * 1.7, 1 - cohort[0].labels),))
    before, after = (
        evaluate([first, *cohort[1:]], methods, RECIPE, jobs=1, most_groups=3)
        for first in (cohort[0], changed)
    )
    assert len(before) == 5
    for key in before:
        assert before[key][0].threshold == after[key][0].threshold
        assert before[key][0].grid == after[key][0].grid
        assert before[key][0].choices == after[key][0].choices
        assert not np.array_equal(before[key][0].scans[0].scores, after[key][0].scans[0].scores)
        assert not np.array_equal(before[key][1].scans[0].scores, after[key][1].scans[0].scores)


def test_a_one_class_model_is_fitted_on_healthy_points_only():
    cohorts = [patients(5, 2, shorter_ns=shift) for shift in ((2, 2, 2), (3, 2.5, 2))]
    first, second = (next(train_baselines(each, [gods_method()], RECIPE)) for each in cohorts)
    assert np.array_equal(first.scores(cohorts[0][0]), second.scores(cohorts[0][0]))


@pytest.mark.parametrize("asked", [0.6, 0.8, 0.95])
def test_new_patients_get_the_specificity_asked_for(asked):
    cohort = patients(24, 0)
    new = patients(100, 0, seed=1)
    recipe = replace(RECIPE, specificity=asked)
    model = train_deployed(cohort, recipe)
    baselines = train_baselines(cohort, [gods_method(), OCSVM], recipe)
    for scorer in (lambda patient: scores_of(model, patient), *(each.scores for each in baselines)):
        assert np.mean([scorer(each)[0] <= 0 for each in new]) == pytest.approx(asked, abs=0.05)


def test_variety_in_the_shape_of_decays_does_not_hide_a_change_in_lifetime():
    rng = np.random.default_rng(0)
    cohort = patients(9, 1)
    for patient in cohort:
        patient.scans[0].features_ns[:, :-3] += np.kron(rng.normal(0, 0.6, (80, 3)), RESHAPED_NS)
    assert min(held_out_aucs(cohort)) > 0.95


def test_a_change_in_shape_alone_is_found_where_the_labels_show_it():
    rng = np.random.default_rng(0)
    cohort = patients(9, 5, shorter_ns=(0, 0, 0))
    for patient in cohort:
        change = rng.normal(0, 0.1, (80, 3)) + 0.4 * patient.labels[:, None]
        patient.scans[0].features_ns[:, :-3] += np.kron(change, RESHAPED_NS)
    assert min(held_out_aucs(cohort)) > 0.95


def test_the_summary_has_the_papers_counts_and_both_patient_figures():
    cohort = patients(6, 2, shorter_ns=(2, 2, 2))
    folds = evaluate(
        cohort, [gods_method()], replace(RECIPE, specificity=0.9), jobs=1, deployed=False, most_groups=3
    )["gods"]
    summary = summarize(folds)
    assert [summary[f"{name}_patients"] for name in ("sensitivity", "specificity", "accuracy")] == [2, 6, 2]
    assert summary["sensitivity"] == summary["auc"] == summary["patient_sensitivity"] == 1
    shares = [np.mean(fold.scans[0].scores[fold.scans[0].labels == 0] <= 0) for fold in folds]
    assert summary["specificity_sd"] == pytest.approx(np.std(shares, ddof=1))

    def given(fold, verdict, cause=None):
        finding = Finding(verdict=verdict, reason="", cause=cause)
        return replace(fold, scans=[replace(fold.scans[0], finding=finding)])

    verdicts = (
        (Verdict.SUSPICIOUS,),
        (Verdict.DOUBTFUL,),
        (Verdict.NOT_ASSESSED, Cause.BLOOD),
        (Verdict.SUSPICIOUS,),
    )
    clear = [given(fold, *verdict) for fold, verdict in zip(folds[2:], verdicts, strict=True)]
    assert summarize(clear)["patient_specificity"] == pytest.approx(1 / 3)


def test_a_region_off_the_cancer_finds_nobody():
    cohort = patients(5, 2, points=160, shorter_ns=(2, 2, 2))
    model = train_deployed(cohort[1:], RECIPE)
    scan = JudgedScan.whole(cohort[0].scans[0])
    for labels, found in ((scan.labels, 1), (scan.labels[::-1], 0)):
        summary = summarize([judge_model(model, "0", [replace(scan, labels=labels)])])
        assert summary["patient_sensitivity"] == found and summary["false_regions_a_scan"] >= 1 - found


def test_passes_over_a_lesion_with_no_places_are_not_several_lesions():
    labels = np.tile(np.repeat([0, 1], [150, 30]), 4).astype(np.int8)
    (lesion,) = JudgedScan.whole(LabelledScan(np.zeros((len(labels), 17)), labels)).truth.lesions
    assert len(lesion.rows) == 120 and np.isnan(lesion.length_px)


def test_a_large_cohort_is_left_out_in_a_bounded_number_of_groups():
    folds = evaluate(
        patients(9, 3, points=40), [ROBUST_COVARIANCE], RECIPE, jobs=1, deployed=False, most_groups=3
    )
    assert [(fold.patient, fold.group) for fold in folds["robust_covariance"]] == [
        (str(n), n % 3) for n in range(9)
    ]


@pytest.mark.parametrize(
    ("count", "with_cancer", "groups"), [(15, 2, 5), (22, 3, 5), (33, 0, 3), (60, 3, 3), (60, 8, 2)]
)
def test_a_larger_cohort_needs_fewer_groups_if_each_model_still_sees_enough_cancer(
    count, with_cancer, groups
):
    assert fewest_groups(patients(count, with_cancer, points=4)) == groups


def test_the_supervised_svm_needs_cancer_to_learn_from():
    with pytest.raises(InputError, match="needs cancer in 3 patients, not 1"):
        evaluate(patients(4, 1), [SUPERVISED_SVM], RECIPE)


@pytest.mark.parametrize("share", [0.7, 0.9])
def test_most_cohorts_give_a_region_threshold_that_keeps_its_promise_and_not_much_more(share):
    rng = np.random.default_rng(0)
    kept = np.exp(-np.exp(-np.array([upper_quantile(rng.gumbel(size=22), share) for _ in range(300)])))
    assert np.mean(kept >= share) > 0.75
    assert kept.mean() < share + 0.1


@pytest.mark.parametrize("support", [0.6, 0.9])
def test_robust_covariance_ranks_points_as_scikit_learns_does(support):
    points = np.random.default_rng(0).normal(size=(400, 3)) * (1, 2, 0.5)
    points[:30] += (4, 0, 3)
    theirs = np.sqrt(MinCovDet(support_fraction=support, random_state=0).fit(points).mahalanobis(points))
    assert np.corrcoef(RobustCovariance(support).fit(points).distances(points), theirs)[0, 1] > 0.999


def test_sparse_labels_are_filled_for_regions_and_an_unlabelled_stretch_is_not():
    def filled(labels):
        return LabelledScan(np.zeros((len(labels), 17)), np.array(labels, np.int8)).filled_labels.tolist()

    assert filled([0, -1, -1, 0, -1, -1, 1, -1, -1, 1]) == [0, 0, 0, 0, -1, -1, 1, 1, 1, 1]
    assert filled([0, 0, 0, -1, -1, 0, 0]) == [0, 0, 0, -1, -1, 0, 0]


def test_a_patient_with_cancer_and_no_calls_counts_as_missed():
    cohort = patients(5, 2, shorter_ns=(2, 2, 2))
    for patient, level in zip(cohort, (1e-3, 1, 1, 1, 1), strict=True):
        object.__setattr__(patient.scans[0], "light", np.full((80, 3), level))
    assert summarize(evaluate(cohort, [], RECIPE, jobs=1)["deployed"])["patient_sensitivity"] == 0.5
