from dataclasses import replace

import numpy as np
import pytest

from flimcart_kernel import Model
from flimcart_models.evaluation import evaluate, judge_model
from flimcart_models.judging.scans import JudgedScan
from flimcart_models.patients import Patient, features_of
from flimcart_models.training.deployed import finding_of, scan_scores
from flimcart_models.training.sites import train_by_site
from support.lab import second_clinic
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
    assert model.provenance["missed_cancer"] == []  # the tongues are not taken to be mislabelled


def test_a_sites_model_makes_of_its_scans_what_another_sites_makes_of_the_same_at_its_own_level():
    tint = np.array([0, 0, 0, -0.1, 0.35])  # so that the model reads the shares of the light

    def at(site, measured):
        if site == "Tonsil":
            return replace(measured, site=site)
        features_ns = features_of(measured.lifetimes_ns + np.array([0.9, 0.5, -0.4]))
        return replace(measured, site=site, features_ns=features_ns, light=measured.light * [2, 1, 0.5])

    tonsils = [patient.scans[0] for patient in second_clinic.cohort(3, 2, contrast=tint)]
    patients = [Patient("", (at(site, measured),)) for site in ("Tonsil", "Tongue") for measured in tonsils]
    model = train_by_site(patients, RECIPE)
    assert model.for_site("Tongue").kinds.shares
    new = second_clinic.scan(101, 100, contrast=tint)
    for unlit in (False, True):
        scores = []
        for site in ("Tonsil", "Tongue"):
            measured = replace(at(site, new), light=None) if unlit else at(site, new)
            scores.append(scan_scores(model.for_site(site), measured))
        assert scores[0] == pytest.approx(scores[1], abs=0.05)
    (tonsil,) = finding_of(model.for_site("Tonsil"), at("Tonsil", new)).regions
    (tongue,) = finding_of(model.for_site("Tongue"), at("Tongue", new)).regions
    assert tongue.strength == pytest.approx(tonsil.strength, abs=0.1)


def test_sites_that_are_alike_share_one_model():
    assert train_by_site(at_two_sites(plain_patients(8, 0), 0), RECIPE).sites == {}


def test_the_general_model_is_judged_beside_one_with_sites():
    cohort = at_two_sites(plain_patients(12, 0, points=40), 2)
    judged = {each.name: [JudgedScan.whole(each.scans[0])] for each in cohort[:1]}
    folds = evaluate(cohort, [], RECIPE, jobs=1, judged=judged, in_full=True)
    (with_sites,) = folds["deployed"]
    (general,) = folds["deployed_without_sites"]
    assert not np.array_equal(with_sites.scans[0].scores, general.scans[0].scores)
