"""Scores, adaptation and blood in integers. The sanitizer build runs these too."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flimcart_kernel import Caller, InputError, Kernel, Model, PointStatus, Settings, why_no_calls
from flimcart_models.patients import features_of
from flimcart_models.reference import score
from flimcart_tools.bench.demo_model import DEMO_MODEL_PATH
from flimcart_tools.simulation import tissue
from flimcart_tools.simulation.blood import under_blood
from support.box.kernel_cases import new_cart, random_model, usual_tables

MODEL = Model.load(DEMO_MODEL_PATH)
HEALTHY_NS = np.array(tissue.HEALTHY_NS)


def patient(points=600, shift_ns=0.3, seed=0):
    """Healthy tissue, with the spread within a patient that the model knows."""
    spread = np.random.default_rng(seed).normal(size=(points, 3))
    return features_of(
        HEALTHY_NS + shift_ns + spread @ np.linalg.inv(MODEL.kinds.reduction.weights[:, -3:]).T
    )


def measured(points=40, film_mm=0.0):
    lifetimes_ns = patient(points)[:, -3:]
    seen = under_blood(lifetimes_ns, np.ones_like(lifetimes_ns), np.full(points, film_mm))
    return new_cart().measure(*seen, np.full_like(lifetimes_ns, 0.3))


@pytest.mark.parametrize("model", [MODEL, random_model(Settings())])
@pytest.mark.parametrize("shift_ns", [0.2, -0.8])
def test_scores_follow_float64(model, shift_ns):
    features_ns = patient(200, shift_ns)
    calls = Caller(model, True).call(features_ns)
    expected = [score(model, *each) for each in zip(features_ns, calls.adaptation.tolist(), strict=True)]
    assert calls.score == pytest.approx(expected, abs=0.003)


def test_a_score_depends_on_past_points_alone_however_they_are_batched():
    features_ns = patient()
    caller = Caller(MODEL, True)
    whole = Caller(MODEL, True).call(features_ns).score
    assert np.array_equal(
        np.concatenate([caller.call(each).score for each in np.split(features_ns, [1, 77])]), whole
    )
    assert np.array_equal(Caller(MODEL, True).call(features_ns[:100]).score, whole[:100])
    assert Caller(MODEL, True).call(features_ns[-1:]).score != whole[-1]


def test_the_recorded_adaptation_repeats_any_point_alone():
    features_ns = patient()
    calls = Caller(MODEL, True).call(features_ns)
    again = Caller(MODEL, True).call(features_ns[::-7], adaptation=calls.adaptation[::-7].tolist())
    assert np.array_equal(again.score, calls.score[::-7])


def test_it_finds_the_patients_shift_and_a_resting_probe_does_not_move_it():
    caller = Caller(MODEL, True)
    shift = caller.call(patient(3000, 0.25)).adaptation[-1, 2:] / 2**16
    assert shift == pytest.approx(MODEL.kinds.reduction(features_of(HEALTHY_NS[None] + 0.25))[0], abs=0.2)
    resting = HEALTHY_NS - (0.5, 0.3, 0.2) + np.random.default_rng(1).normal(0, 0.03, (20_000, 3))
    assert caller.call_lifetimes(resting).adaptation[-1, 2:] / 2**16 == pytest.approx(shift, abs=0.05)


def test_the_box_and_a_batch_give_the_same_scores_across_a_change_of_tables():
    block = measured()
    first = Kernel(usual_tables(), MODEL, True)
    second = first.with_tables(usual_tables())
    kernels = [first if point < 15 else second for point in range(40)]
    ones = [
        kernel.process(*each).score
        for kernel, *each in zip(kernels, block.shots, block.control_v, strict=True)
    ]
    many = Kernel(usual_tables(), MODEL, True).process_many(block.shots, block.control_v)
    assert ones == many.score.tolist()
    assert ones == Caller(MODEL, True).call_lifetimes(many.lifetimes_ns, many.intensities).score.tolist()


@pytest.mark.parametrize("film_mm", [0.03, 0.04, 0.05])
def test_a_film_of_blood_has_its_own_status(film_mm):
    block = measured(film_mm=film_mm)
    kernel = Kernel(usual_tables(), MODEL, True)
    points = kernel.process_many(block.shots, block.control_v)
    assert np.isnan(points.score).all()
    assert np.mean(points.status == PointStatus.BLOOD) > 0.9
    assert [
        kernel.process(*each).status for each in zip(block.shots, block.control_v, strict=True)
    ] == points.status.tolist()


def test_a_dead_first_channel_is_not_blood():
    cart = new_cart()
    control_v = [detector.control_v_for(25) for detector in cart.calibration.detectors]
    shots = cart.pulses.fire(4.0, 1, control_v, dead_channels={0})
    assert Kernel(usual_tables(), MODEL, True).process(shots, control_v).status == PointStatus.WEAK


def test_a_model_calls_only_the_contexts_that_it_was_trained_on():
    assert why_no_calls(MODEL, True, "cavity") is None
    assert "trained on cavity scans, and this is a surface scan" in why_no_calls(MODEL, True, "surface")
    block = measured(3)
    points = Kernel(usual_tables(), MODEL, True, context="surface").process_many(block.shots, block.control_v)
    assert np.isnan(points.score).all()
    assert np.isfinite(points.lifetimes_ns).all()


def test_a_table_is_refused_by_a_model_that_it_cannot_feed():
    with pytest.raises(InputError, match="reads the decays' shape"):
        Caller(random_model(Settings()), True).call_lifetimes(np.ones((2, 3)))
    with pytest.raises(InputError, match="3 channels, not 2"):
        Caller(MODEL, True).call_lifetimes(np.ones((2, 2)))


@settings(max_examples=60)
@given(
    name=st.sampled_from(["centres", "depths", "cost_bits", "commonest_bits", "between"]),
    value=st.sampled_from([0, 1e-9, 32, -32, 1000, -1000, 1024, 1e9, np.nan]),
    spread_ns=st.sampled_from([1e-3, 1, 500]),
    recorded=st.sampled_from([0, -(2**31), 2**31 - 1, 2**63]),
)
def test_any_model_and_input_is_refused_or_gives_finite_scores(name, value, spread_ns, recorded):
    try:
        kinds = replace(MODEL.kinds, **{name: np.full_like(getattr(MODEL.kinds, name), value)})
    except InputError:
        return
    caller = Caller(replace(MODEL, kinds=kinds), True)
    features_ns = np.random.default_rng(0).uniform(-spread_ns, spread_ns, (700, 51))
    assert np.isfinite(caller.call(features_ns).score).all()
    assert np.isfinite(
        caller.call(features_ns[:2], adaptation=np.full((2, 5), recorded).tolist()).score
    ).all()
