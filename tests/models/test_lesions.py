import numpy as np
import pytest

from flimcart_findings import Region
from flimcart_models.judging.lesions import Truth

# Passes 40 px apart, with a point every 2 px.
PLACES_PX = np.mgrid[0:600:2, 0:400:40].T.reshape(-1, 2).astype(float)


def disk(centre, radius):
    return np.hypot(*(PLACES_PX - centre).T) <= radius


def truth_of(cancer, unlabelled=False):
    labels = np.where(unlabelled, -1, cancer).astype(np.int8)
    return Truth(PLACES_PX, np.zeros(len(labels), int), labels)


def box(left, top, right, bottom):
    outline = np.array([(left, top), (right, top), (right, bottom), (left, bottom)], float)
    facts = {"points": 0, "cancer_points": 0, "mean_score": 0, "lifetimes_ns": ()}
    return Region(outline=outline, centre=(0, 0), diameter=0, **facts)


def test_a_lesion_is_whole_across_a_hands_passes_and_apart_from_the_next():
    lesions = truth_of(disk((150, 160), 100) | disk((320, 160), 20)).lesions
    assert [each.length_px for each in lesions] == pytest.approx([200, 40], abs=3)
    assert lesions[0].width_px == pytest.approx(190, abs=10)


def test_a_region_finds_a_lesion_only_by_taking_it_in():
    truth = truth_of(disk((150, 160), 60), unlabelled=PLACES_PX[:, 0] > 500)
    assert truth.outlined([box(90, 100, 160, 220)]) == ([True], 1, 0, 0)
    assert truth.outlined([box(80, 100, 100, 220)]) == ([False], 1, 0, 0)
    assert truth.outlined([box(300, 100, 400, 220), box(510, 100, 590, 220)]) == ([False], 0, 1, 1)
    assert truth.outlined([box(-1, -1, 480, 400)]) == ([False], 0, 1, 0)


def test_the_papers_overlay_averages_an_isolated_call_away():
    truth = truth_of(disk((0, 0), 0))
    scores = np.full(len(PLACES_PX), -1.0)
    scores[100] = 1
    scores[400:410] = 1
    assert np.flatnonzero(truth.painted_red(scores)).tolist() == list(range(400, 410))
