import numpy as np
import pytest

from flimcart_firmware.beam.finder import beam_judge
from training.beam_judge.__main__ import train
from training.beam_judge.backdrops import paint_backdrop, paint_glints
from training.beam_judge.examples import make_examples


@pytest.mark.parametrize("paint", [paint_backdrop, paint_glints])
def test_the_shipped_judge_sorts_the_blobs_of_a_picture_that_it_never_saw(paint):
    features, is_beam = map(np.array, zip(*make_examples(paint, seed=9000), strict=True))
    said_beam = np.array([beam_judge.log_odds(each) > 0 for each in features])
    assert said_beam[is_beam].mean() > 0.8
    assert said_beam[~is_beam].mean() < 0.1


@pytest.mark.filterwarnings("ignore:Stochastic Optimizer")
def test_trained_layers_take_unscaled_features(monkeypatch):
    features = np.random.default_rng(0).normal((100, 0), (0.1, 50), (2000, 2)).astype(np.float32)
    layers = train(features, features[:, 0] > 100)
    monkeypatch.setattr(beam_judge, "_layers", lambda: layers)
    assert beam_judge.log_odds(np.array([99.9, 20])) < 0 < beam_judge.log_odds(np.array([100.1, 20]))
