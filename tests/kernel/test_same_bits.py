"""Properties that hold for any input. The sanitizer build runs these too."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flimcart_kernel import SIMD_PATHS, Caller, InputError, Kernel, PointStatus, Settings
from support.box.kernel_cases import (
    DAMAGE,
    damaged,
    new_cart,
    random_model,
    usual_points,
    usual_tables,
    without_gates,
)

CASES = {
    "default": ({}, Settings()),
    "ungated": ({}, without_gates()),
    "longest": (
        {"channels": 4, "record_samples": 4096, "pulse_ns": 1500, "plateau_ns": 700},
        without_gates(cdt="concatenated"),
    ),
    "slow samples": ({"sample_ns": 0.8, "record_samples": 200, "bits": 9}, without_gates()),
    "shortest": ({"record_samples": 270}, without_gates(order=12, reflection="leave_out")),
}


@cache
def prepared(case):
    options, chosen = CASES[case]
    cart = new_cart(**options)
    tables = cart.tables(chosen)
    model = random_model(chosen, options.get("channels", 3), scale=1e3)
    return (
        Kernel(tables, model),
        [Kernel(tables, model, simd=each) for each in SIMD_PATHS[1:]],
        cart.measure_varied(40, 0.4, 14),
    )


@pytest.mark.parametrize("case", CASES)
def test_scalar_and_vector_paths_agree_on_pulses(case):
    vector, others, block = prepared(case)
    points = vector.process_many(block.shots, block.control_v)
    assert (points.status == PointStatus.OK).sum() > 30
    for other in others:
        assert points.raw.tobytes() == other.process_many(block.shots, block.control_v).raw.tobytes()


@pytest.mark.parametrize("case", CASES)
@settings(max_examples=120)
@given(kind=st.sampled_from(sorted(DAMAGE)), seed=st.integers(0, 2**32), volts=st.floats(-99, 99))
def test_any_input_gives_the_same_bounded_result_on_both_paths(case, kind, seed, volts):
    vector, others, block = prepared(case)
    shots = np.array([damaged(each, kind, [seed, n]) for n, each in enumerate(block.shots[seed % 5 :: 5])])
    control_v = block.control_v[seed % 5 :: 5].copy()
    control_v[0] = volts
    points = vector.process_many(shots, control_v)
    for other in others:
        assert points.raw.tobytes() == other.process_many(shots, control_v).raw.tobytes()
    called = points.status == PointStatus.OK
    assert np.array_equal(np.isfinite(points.score), called)
    assert ((points.lifetimes_ns[called] > 0) & (points.lifetimes_ns[called] < 54.4)).all()
    assert points.measurements["steps"].max() <= Settings.max_steps


@pytest.mark.parametrize("kind", ["constant", "random", "repeated noise", "square wave"])
def test_input_with_no_pulse_gets_no_call(kind):
    kernel, _, block = prepared("default")
    shots = np.array([damaged(each, kind, seed) for seed, each in enumerate(block.shots)])
    assert np.isnan(kernel.process_many(shots, block.control_v).score).all()


def test_one_point_and_many_give_the_same_values():
    kernel, _, block = prepared("default")
    many = kernel.process_many(block.shots, block.control_v)
    for index in np.flatnonzero(many.status == PointStatus.OK)[:5]:
        one = kernel.process(block.shots[index], block.control_v[index])
        assert one.score == many.score[index]
        for name in one._fields[4:]:
            assert getattr(one, name) == tuple(getattr(many, name)[index])


def test_a_model_scores_features_as_the_kernel_does():
    model = random_model(Settings())
    block = usual_points()
    points = Kernel(usual_tables(), model).process_many(block.shots, block.control_v)
    called = points.status == PointStatus.OK
    assert np.array_equal(Caller(model, True).call(points.features_ns[called]).score, points.score[called])


@pytest.mark.parametrize("shape", [(2, 4, 400), (3, 3, 400), (3, 4, 399)])
def test_a_point_of_the_wrong_shape_is_refused(shape):
    with pytest.raises(InputError, match="3 channels × 4 shots × 400 samples"):
        Kernel(usual_tables()).process(np.zeros(shape, np.int16), [4.0] * 3)


def test_a_voltage_that_is_not_a_number_is_refused():
    with pytest.raises(InputError, match="channel 2 has a control voltage of nan"):
        Kernel(usual_tables()).process(usual_points().shots[0], [4.0, np.nan, 4.0])
