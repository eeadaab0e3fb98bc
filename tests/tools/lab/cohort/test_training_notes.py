"""What `train` says of a model."""

from dataclasses import replace

import numpy as np

from flimcart_models.training.deployed import rule_of
from flimcart_tools.lab.cohort.training import doubts, thresholds_and_limit
from support.lab.second_clinic import model


def recorded(rule=None, regions_by="position"):
    provenance = model().provenance | {"patient_specificity_asked": 0.5, "regions_by": regions_by}
    return replace(model(), finding_rule=(rule or rule_of(model())).to_json(), provenance=provenance)


def test_it_says_when_a_healthy_kind_would_hide_the_cancer_that_the_limit_is_for():
    rule = replace(rule_of(model()), directed=False)
    hiding = replace(rule, kinds=np.outer([0, 1], rule.contrast), kind_shares=np.array([0.94, 0.06]))
    assert list(doubts(recorded(rule), [], 0)) == []
    (doubt,) = doubts(recorded(hiding), [], 0)
    assert "would pass over such a cancer" in doubt


def test_scans_with_no_places_give_no_limit_in_pixels():
    assert " px across" in "".join(thresholds_and_limit(recorded()))
    assert " px" not in "".join(thresholds_and_limit(recorded(regions_by="scan order")))
