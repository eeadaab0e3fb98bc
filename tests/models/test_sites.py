from dataclasses import replace

import numpy as np

from flimcart_kernel import Model
from flimcart_models.evaluation import evaluate, judge_model
from flimcart_models.judging.scans import JudgedScan
from flimcart_models.patients import Patient, features_of
from flimcart_models.training.sites import train_by_site
from support.lab.cohorts import RECIPE, plain_patients


def at_two_sites(patients, apart_ns):
    """The first half are of the tonsil. The tongue's healthy tissue is like the tonsil's cancer."""
    made = []
    for index, patient in enumerate(patients):
        (scan,) = patient.scans
        tongue = index >= len(patients) / 2
        shift_ns = features_of(np.array([[-0.9, -0.6, -0.4]])) * apart_ns if tongue else 0
        site = "Base of tongue" if tongue else "Tonsil"
        made.append(
            Patient(patient.name, (replace(scan, features_ns=scan.features_ns + shift_ns, site=site),))
        )
    return made


def test_what_is_healthy_at_one_site_is_cancer_at_another():
    model = Model.from_bytes(train_by_site(at_two_sites(plain_patients(10, 3), 1), RECIPE).to_bytes())
    assert list(model.sites) == ["Base of tongue", "Tonsil"]
    assert model.for_site("base  of TONGUE") is model.for_site("Base of tongue") is not model
    assert model.for_site("larynx") is model
    (clear,) = plain_patients(1, 0, seed=1)
    (alike,) = at_two_sites([clear, clear], 1)[1].scans

    def called_cancer(own, site):
        (result,) = judge_model(own, "new", [JudgedScan.whole(replace(alike, site=site))]).scans
        return np.mean(result.scores > 0)

    assert called_cancer(model, "Tonsil") > 0.9 and called_cancer(model, "Base of tongue") < 0.4
    assert called_cancer(replace(model, sites={}), "Tonsil") < 0.5


def test_sites_that_are_alike_share_one_model():
    assert train_by_site(at_two_sites(plain_patients(8, 0), 0), RECIPE).sites == {}


def test_the_general_model_is_judged_beside_one_with_sites():
    cohort = at_two_sites(plain_patients(12, 0, points=40), 2)
    judged = {each.name: [JudgedScan.whole(each.scans[0])] for each in cohort[:1]}
    folds = evaluate(cohort, [], RECIPE, jobs=1, judged=judged)
    (with_sites,), (general,) = folds["deployed"], folds["deployed_without_sites"]
    assert not np.array_equal(with_sites.scans[0].scores, general.scans[0].scores)
