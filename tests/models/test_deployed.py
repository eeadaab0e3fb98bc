"""The box's model on simulated cavities that it was not trained on."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from flimcart_kernel import Caller
from flimcart_models.patients import CANCER, UNLABELLED, Patient
from flimcart_models.training.deployed import finding_of, train_deployed
from flimcart_models.training.held_out import auc
from flimcart_tools.simulation.scans import FRAME_PX
from flimcart_tools.simulation.tissue import Cavity, Patch, Population
from support.lab.cohorts import RECIPE, XY, cavity_scan, plain_patients

REVERSED = Population(patch_shorter_ns=(-0.9, -0.3, -0.6), cautery_longer_ns=(-0.7, -0.8, -0.5))
NEW = range(700, 730)
each_model = pytest.mark.parametrize(
    ("population", "label"), [(None, CANCER), (None, UNLABELLED), (REVERSED, CANCER), (REVERSED, UNLABELLED)]
)


@cache
def trained(population, label):
    scans = [
        cavity_scan(seed, Patch(0.5, 0.5, 0.05) if seed < 3 else None, population, label)
        for seed in range(22)
    ]
    return train_deployed([Patient("", (scan,)) for scan in scans], RECIPE)


def scores(model, scan):
    return Caller(model, True).call(scan.features_ns, scan.light).score


def regions(model, scan):
    return finding_of(model, scan).regions


@each_model
def test_patches_are_outlined_and_clear_cavities_are_not(population, label):
    model = trained(population, label)
    patch = Patch(0.55, 0.45, 40 / 1280)
    assert model.provenance["form"] == ("directed" if label == CANCER else "undirected")
    assert model.provenance["healthy_kinds"] >= 3
    patched = [cavity_scan(seed, patch, population) for seed in NEW]
    centre = (patch.x, patch.y) * FRAME_PX
    found = [any(np.hypot(*(each.centre - centre)) < 40 for each in regions(model, scan)) for scan in patched]
    assert np.mean(found) >= (0.85 if label == CANCER else 0.7)
    areas = [auc(scan.labels, scores(model, scan)) for scan in patched]
    assert np.mean([each for each in areas if each]) >= (0.96 if label == CANCER else 0.92)
    assert np.mean([not regions(model, cavity_scan(seed, None, population)) for seed in NEW]) >= 0.85


@each_model
@pytest.mark.parametrize("radius", [0.1, 0.33, 9], ids=["starts on it", "mostly", "all"])
def test_cancer_is_not_adapted_into_green(population, label, radius):
    scans = [cavity_scan(seed, Patch(*XY[0], radius), population) for seed in range(700, 780)]
    green = [np.mean(scores(trained(population, label), scan)[scan.labels == CANCER] <= 0) for scan in scans]
    assert np.mean(green) <= (0.1 if label == CANCER else 0.2)


def test_adapting_evens_out_specificity_over_patients():
    model = trained(None, CANCER)
    fixed = replace(model, kinds=replace(model.kinds, between=model.kinds.between * 0, suspicion_bits=0))
    spreads = [
        np.subtract(*np.percentile([np.mean(scores(each, cavity_scan(seed)) > 0) for seed in NEW], [75, 25]))
        for each in (model, fixed)
    ]
    assert spreads[0] < 0.6 * spreads[1]


def test_tissue_under_blood_gets_no_call_and_dim_cancer_does():
    model = trained(None, UNLABELLED)
    filmed = []
    dry = []
    for seed in NEW:
        scan = cavity_scan(seed, Patch(0.5, 0.5, 0.1))
        film_mm = Cavity(seed).makeup(XY).film_mm
        dimmed = scan.light * np.where(scan.labels == CANCER, 0.2, 1)[:, None]
        calls = Caller(model, True).call(scan.features_ns, dimmed)
        assert np.array_equal(calls.blood, np.isnan(calls.score))
        filmed += calls.blood[film_mm >= 0.03].tolist()
        dry += calls.blood[(film_mm == 0) & (scan.labels == CANCER)].tolist()
    assert np.mean(filmed) > 0.97
    assert np.mean(dry) < 0.01


def test_a_direction_that_held_out_patients_do_not_share_is_not_used():
    shifts = [(1, 1, 1), (-1, -1, 0), (0, 1, -1.4), (0.4, -1, 1)]
    cohort = [plain_patients(1, 1, 200, seed, shift)[0] for seed, shift in enumerate(shifts)]
    assert train_deployed(cohort + plain_patients(6, 0, 200, 9), RECIPE).provenance["form"] == "undirected"


def test_it_does_not_adapt_where_patients_differ_as_much_as_cancer_does():
    model = train_deployed(plain_patients(12, 8, 200, shorter_ns=(0.4, 0.3, 0.2), between_ns=0.7), RECIPE)
    assert model.provenance["form"] == "direction alone"
    scan = plain_patients(1, 0, seed=5)[0].scans[0]
    assert np.array_equal(
        scores(model, scan), scores(model, replace(scan, features_ns=scan.features_ns[::-1]))[::-1]
    )
