"""Stored tables, models and calibrations: whole, or refused before the kernel reads them."""

import hashlib
from dataclasses import fields, replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flimcart_kernel import SIMD, Calibration, InputError, Kernel, Model, Settings, Tables
from flimcart_kernel.tables import builder, design
from flimcart_kernel.tables.geometry import Geometry
from flimcart_kernel.tables.tables import ChainLimits, Echo
from flimcart_tools.simulation.detectors import parametric_calibration
from support.box.kernel_cases import new_cart, random_model, usual_points, usual_tables

EXTREMES = st.sampled_from([-(2**31), -1, 0, 1, 8, 16, 400, 512, 4096, 2**31 - 1, 2**40, 0.5])


def stored():
    return [usual_tables(), random_model(Settings()), parametric_calibration()]


def resealed(data):
    return data[:-32] + hashlib.sha256(data[:-32]).digest()


def runs_alike_or_is_refused(make_tables):
    block = usual_points()
    try:
        tables = make_tables()
    except InputError as error:
        assert "corrupt tables" in str(error)
        return
    vector, scalar = (
        Kernel(tables, simd=each).process_many(block.shots[:6], block.control_v[:6])
        for each in (SIMD, "scalar")
    )
    assert vector.raw.tobytes() == scalar.raw.tobytes()


def test_each_kind_comes_back_unchanged(tmp_path):
    for item in stored():
        (tmp_path / "file").write_bytes(item.to_bytes())
        assert type(item).load(tmp_path / "file").to_bytes() == item.to_bytes()


@settings(max_examples=20)
@given(at=st.floats(0, 1, exclude_max=True), bit=st.integers(0, 7))
def test_a_flipped_bit_or_a_cut_is_refused(at, bit):
    for item in stored():
        data = bytearray(item.to_bytes())
        with pytest.raises(InputError):
            item.from_bytes(bytes(data[: int(at * len(data))]))
        data[int(at * len(data))] ^= 1 << bit
        with pytest.raises(InputError):
            item.from_bytes(bytes(data))


def test_errors_name_the_file_and_the_cause(tmp_path):
    path = tmp_path / "model"
    with pytest.raises(InputError, match="model: No such file"):
        Model.load(path)
    data = random_model(Settings()).to_bytes()
    path.write_bytes(data)
    with pytest.raises(InputError, match="a model file, where a calibration file is needed"):
        Calibration.load(path)
    with pytest.raises(InputError, match="a recording file, where a model file is needed"):
        Model.from_bytes(b"FLIMCARTrecording".ljust(99, b"\0"))
    path.write_bytes(resealed(data[:20] + b"\x07" + data[21:]))
    with pytest.raises(InputError, match="format 7, but this flimcart reads up to 3"):
        Model.load(path)
    with pytest.raises(InputError, match="malformed tables"):
        Tables.from_bytes(resealed(usual_tables().to_bytes().replace(b'"limits"', b'"limitz"')))


@given(name=st.sampled_from([each.name for each in fields(Geometry)]), value=EXTREMES | st.integers(0, 400))
def test_any_geometry_is_refused_or_safe(name, value):
    tables = usual_tables()
    first = tables.channels[0]
    changed = replace(first, geometry=replace(first.geometry, **{name: value}))
    runs_alike_or_is_refused(lambda: replace(tables, channels=(changed, *tables.channels[1:])))


@settings(max_examples=50)
@given(name=st.sampled_from([each.name for each in fields(ChainLimits)]), value=EXTREMES)
def test_any_limit_is_refused_or_safe(name, value):
    tables = usual_tables()
    runs_alike_or_is_refused(lambda: replace(tables, limits=replace(tables.limits, **{name: value})))


@pytest.mark.parametrize("name", ["background", "projection", "cone", "coefficients", "decay", "irf_uv"])
@pytest.mark.parametrize(
    "change",
    [
        lambda array: array[:-1].copy(),
        lambda array: np.full_like(array, -(2**31)),
        np.zeros_like,
        np.negative,
        lambda array: np.random.default_rng(0).integers(-(2**25), 2**25, array.shape, np.int32),
    ],
)
def test_any_table_is_refused_or_safe(name, change):
    tables = usual_tables()
    changed = replace(tables.channels[0], **{name: change(getattr(tables.channels[0], name))})
    runs_alike_or_is_refused(lambda: replace(tables, channels=(changed, *tables.channels[1:])))


def test_a_model_with_other_feature_settings_is_refused():
    with pytest.raises(InputError, match="trained with cdt concatenated, not per_channel"):
        Kernel(usual_tables(), random_model(Settings(cdt="concatenated")))
    with pytest.raises(InputError, match="channels 4, not 3"):
        Kernel(usual_tables(), random_model(Settings(), channels=4))


@pytest.mark.parametrize(
    "other", [Settings(fast_ns=0), Settings(alpha=0.9), Settings(reflection="leave_out")]
)
def test_tables_do_not_depend_on_those_that_were_built_before(other):
    cart = new_cart()
    probe = cart.probe()
    builder.build_tables(cart.calibration, cart.sampling, probe, Settings())
    after_others = builder.build_tables(cart.calibration, cart.sampling, probe, other)
    design._response.cache_clear()  # every other cache is by the response
    afresh = builder.build_tables(cart.calibration, cart.sampling, probe, other)
    assert after_others.to_bytes() == afresh.to_bytes()


@pytest.mark.parametrize("echo", [Echo(0, 0), Echo(10_000, -1), Echo(10_000, 2**30)])
def test_a_reflection_out_of_range_is_refused(echo):
    with pytest.raises(InputError, match="corrupt tables: the reflection's"):
        usual_tables().with_echoes([echo, echo, echo])
