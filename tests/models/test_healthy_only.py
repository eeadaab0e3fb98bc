"""Models that were trained with no cancer labels, on the second simulator."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from flimcart_findings import Cause, Verdict, find
from flimcart_models.patients import Patient, features_of
from flimcart_models.training.deployed import finding_of, rule_of, scan_scores, train_deployed
from flimcart_models.training.held_out import auc
from flimcart_models.training.thresholds import strength_thresholds
from support.lab.cohorts import RECIPE
from support.lab.second_clinic import CANCER, cohort, scan

NEW = range(100, 108)


@cache
def model():
    return train_deployed(cohort(12, with_cancer=0), RECIPE)


def test_a_little_cancer_among_every_patients_healthy_labels_is_not_learnt_as_healthy():
    scans = [scan(seed, 80) for seed in range(8)]
    patients = [Patient("", (replace(each, labels=np.zeros_like(each.labels)),)) for each in scans]
    misled = train_deployed(patients, RECIPE)
    masses = [scan(seed, 220) for seed in NEW]
    clean_auc, misled_auc = (
        np.mean([auc(mass.labels, scan_scores(each, mass)) for mass in masses]) for each in (model(), misled)
    )
    assert misled_auc > clean_auc - 0.03
    assert 0.02 < misled.provenance["healthy_like_cancer"] < 0.2
    verdicts = [finding_of(misled, mass).verdict for mass in masses]
    assert set(verdicts) <= {Verdict.SUSPICIOUS, Verdict.DOUBTFUL}
    assert verdicts.count(Verdict.SUSPICIOUS) >= 6
    assert sum(bool(finding_of(misled, scan(seed)).regions) for seed in NEW) <= 1


def test_no_limit_is_stated_where_a_healthy_kind_would_hide_the_assumed_cancer():
    clear = scan(101)
    points = clear.points(scan_scores(model(), clear))
    rule = rule_of(model())
    assert find(points, rule).verdict == Verdict.NOTHING_FOUND
    hiding = replace(
        rule, kinds=np.vstack([rule.kinds, rule.contrast]), kind_shares=np.append(0.7 * rule.kind_shares, 0.3)
    )
    finding = find(points, hiding)
    assert (finding.verdict, finding.limit_px) == (Verdict.NOT_ASSESSED, None)
    assert "like cancer" in finding.reason


@pytest.mark.parametrize("shift_ns", [(1.5, 1.5, 1.5), (0, 1.2, 0), (1.2, -0.5, 0)])
def test_another_anatomical_site_is_not_taken_for_cancer(shift_ns):
    causes = []
    for clear in map(scan, NEW):
        elsewhere = replace(clear, features_ns=features_of(clear.lifetimes_ns + shift_ns))
        causes.append(finding_of(model(), elsewhere).cause)
    assert causes.count(Cause.UNLIKE_TRAINING) >= 7


def test_a_scan_that_is_all_cancer_is_not_taken_for_another_site():
    verdicts = [finding_of(model(), scan(seed, 5000)).verdict for seed in NEW]
    assert verdicts.count(Verdict.SUSPICIOUS) >= 7


def test_a_scan_that_is_all_an_unexpected_cancer_is_said_to_be_perhaps_cancer():
    findings = [finding_of(model(), scan(seed, 5000, contrast=-1.5 * CANCER)) for seed in NEW]
    unlike = [finding for finding in findings if finding.verdict != Verdict.SUSPICIOUS]
    assert unlike
    assert all("may all be cancer" in finding.reason for finding in unlike)


def test_a_cohort_with_no_odd_patients_leaves_most_new_clear_cavities_undoubted():
    _, doubtful = strength_thresholds(np.linspace(4.1, 4.7, 22), RECIPE.patient_specificity, rule_of(model()))
    # Over five simulated cohorts, 3 in 10 new clear cavities had a place stronger than 4.87 to 5.04.
    assert 5.0 < doubtful < 5.2
