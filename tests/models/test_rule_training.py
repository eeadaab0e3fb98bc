"""What training makes of a cohort, on the second simulator."""

from dataclasses import replace

import numpy as np
import pytest

from flimcart_kernel import Caller, InputError, Model, Settings
from flimcart_models import reference
from flimcart_models.patients import Patient
from flimcart_models.training.deployed import finding_of, rule_of, scores_of, train_deployed
from flimcart_models.training.held_out import auc
from flimcart_models.training.thresholds import Recipe
from support.lab.second_clinic import cohort, model, scan

RECIPE = Recipe(Settings())


@pytest.mark.parametrize("mislabelled", [[5, 9], [4, 5, 9, 10]])
def test_patients_whose_cancer_was_missed_are_named_and_do_not_set_the_thresholds(mislabelled):
    patients = cohort()
    for seed in mislabelled:
        missed = scan(seed, 110)
        patients[seed] = Patient("", (replace(missed, labels=0 * missed.labels),))
    misled = train_deployed(patients, RECIPE)
    assert (misled.provenance["missed_cancer"], model().provenance["missed_cancer"]) == (mislabelled, [])
    assert rule_of(misled).suspicious == pytest.approx(rule_of(model()).suspicious, abs=0.6)


def test_a_cancer_that_differs_in_spectrum_alone_is_found_by_the_shares_of_the_light():
    tint = np.array([0, 0, 0, -0.1, 0.35])
    trained = Model.from_bytes(train_deployed(cohort(6, contrast=tint), RECIPE).to_bytes())
    measured = scan(101, 100, contrast=tint)
    calls = Caller(trained, True).call(measured.features_ns, measured.light)
    assert trained.provenance["shares_of_light"]
    assert auc(measured.labels, calls.score) > 0.95
    assert finding_of(trained, measured).verdict == "suspicious"

    rows = zip(measured.features_ns[::50], calls.adaptation[::50], measured.light[::50], strict=True)
    assert calls.score[::50] == pytest.approx(
        [reference.score(trained, *row) for row in rows], abs=0.05, rel=0.01
    )
    # With no intensities such a cancer cannot be seen, so nothing may be promised.
    assert finding_of(trained, replace(measured, light=None)).verdict == "not_assessed"


def test_a_model_reads_only_the_chosen_channels():
    trained = train_deployed(cohort(4, 0), replace(RECIPE, channels=(0, 1)))
    measured = scan(101)
    spoilt = measured.features_ns.copy()
    spoilt[:, [*range(32, 48), -1]] *= 1.5
    scores = [
        scores_of(trained, Patient("", (each,))) for each in (measured, replace(measured, features_ns=spoilt))
    ]
    np.testing.assert_array_equal(*scores)
    assert rule_of(trained).features.channels == (0, 1)
    assert "shortens lifetimes by 20%, 10%" in rule_of(trained).assumed
    with pytest.raises(InputError, match="choose among 1 to 3"):
        train_deployed(cohort(4, 0), replace(RECIPE, channels=(3,)))
