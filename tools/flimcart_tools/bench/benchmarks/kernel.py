"""The kernel's speed against two yardsticks, and its agreement with float64, on simulated points."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import daqp
import numpy as np
from numpy.typing import NDArray

from flimcart_kernel import SIMD, Calibration, Caller, Kernel, Model, PointStatus
from flimcart_kernel.arrays import Floats
from flimcart_kernel.calls.tissues import DrySpectrum
from flimcart_models.lab_method import Fit, LabMethod
from flimcart_models.reference import Reference, score
from flimcart_tools.bench.demo_model import DEMO_MODEL_PATH
from flimcart_tools.simulation.pulses import Optics
from flimcart_tools.simulation.scans import Block, SimulatedCart

TISSUE_NS = (2.0, 6.5)
# Each range of lifetimes that the kernel is held to, and its share of the points.
MIX = {TISSUE_NS: 4 / 6, (0.5, 1.5): 1 / 6, (7.0, 12.0): 1 / 6}

_ROUNDS = 5
# The yardsticks are slow, so they take the first points only.
_DAQP_POINTS = 120
_LAB_POINTS = 24


def measure_speed(calibration: Calibration, points: int) -> dict[str, Any]:
    """A call's time is its least over several rounds, which take turns so that all meet the same machine.

    The first pass is the mean over points that neither the kernel nor the CPU has seen before.
    """
    cart = SimulatedCart(calibration, Optics(), 0)
    model = Model.load(DEMO_MODEL_PATH)
    block, is_tissue = _mixed_points(cart, points)
    # These points have any spectrum, and none may skip its score by passing for blood.
    model = replace(model, spectrum=DrySpectrum(-99, -99))
    tables = cart.tables(model.settings)
    kernel = Kernel(tables, model, simulated_input=True)
    scalar = Kernel(tables, model, simulated_input=True, simd="scalar")
    lab = LabMethod(calibration, cart.sampling, cart.probe())
    inputs = list(zip(block.shots, block.control_v.tolist(), strict=True))
    fits = [lab.process(*each) for each in inputs[:_DAQP_POINTS]]
    calls: dict[str, list[Callable[[], object]]] = {
        "point": [partial(kernel.process, *each) for each in inputs],
        "scalar": [partial(scalar.process, *each) for each in inputs],
        "daqp": [_daqp_solves(each) for each in fits],
        "lab": [partial(lab.process, *each) for each in inputs[:_LAB_POINTS]],
    }
    rounds = [{name: _times_us(each) for name, each in calls.items()} for _ in range(_ROUNDS)]
    us = {name: np.min([each[name] for each in rounds], axis=0) for name in calls}
    results = kernel.process_many(block.shots, block.control_v)
    return {
        "point_us": us["point"].mean(),
        "daqp_three_solves_us": us["daqp"].mean(),
        "scipy_lab_method_us": us["lab"].mean(),
        "times_faster_than_daqp": us["daqp"].mean() / us["point"].mean(),
        "times_faster_than_lab_method": us["lab"].mean() / us["point"].mean(),
        "first_pass_point_us": rounds[0]["point"].mean(),
        "first_pass_times_faster_than_daqp": rounds[0]["daqp"].mean() / rounds[0]["point"].mean(),
        "tissue_point_us": us["point"][is_tissue].mean(),
        "worst_point_us": us["point"].max(),
        "scalar_point_us": us["scalar"].mean(),
        "most_solver_steps": int(results.measurements["steps"].max()),
        "points_at_step_limit": int((results.status == PointStatus.ITERATION_LIMIT).sum()),
        "fraction_ok": (results.status == PointStatus.OK).mean(),
        "simd": SIMD,
    }


def measure_agreement(calibration: Calibration, points: int) -> dict[str, Any]:
    """A point agrees on lifetime if every channel is within 0.01 ns, or has no lifetime in both."""
    cart = SimulatedCart(calibration, Optics(), 1)
    model = Model.load(DEMO_MODEL_PATH)
    block, _ = _mixed_points(cart, points)
    results = Kernel(cart.tables(model.settings)).process_many(block.shots, block.control_v)
    calls = Caller(model, True).call(results.features_ns)
    reference = Reference(calibration, cart.sampling, cart.probe(), model.settings)
    expected = [reference.process(*each) for each in zip(block.shots, block.control_v, strict=True)]
    lifetimes_ns = np.array(
        [[each.decay.lifetime_ns if each.decay else np.nan for each in point.channels] for point in expected]
    )
    scores = np.array(
        [
            np.nan if point.features_ns is None else score(model, point.features_ns, adaptation)
            for point, adaptation in zip(expected, calls.adaptation.tolist(), strict=True)
        ]
    )
    close = np.isclose(results.lifetimes_ns, lifetimes_ns, rtol=0, atol=0.01, equal_nan=True).all(axis=1)
    return {
        "within_10_ps_of_float64": close.mean(),
        "same_call_as_float64": np.isclose(np.sign(calls.score), np.sign(scores), equal_nan=True).mean(),
        "rms_from_float64_ps": 1000 * np.sqrt(np.nanmean((results.lifetimes_ns - lifetimes_ns) ** 2)),
    }


def _mixed_points(cart: SimulatedCart, points: int) -> tuple[Block, NDArray[np.bool_]]:
    """Shuffled, so that no point gains from being like the last."""
    blocks = [cart.measure_varied(round(points * share), *span) for span, share in MIX.items()]
    order = np.random.default_rng(0).permutation(sum(len(block.shots) for block in blocks))
    shots = np.concatenate([block.shots for block in blocks])[order]
    control_v = np.concatenate([block.control_v for block in blocks])[order]
    lifetimes_ns = np.concatenate([block.lifetimes_ns for block in blocks])[order]
    return Block(shots, control_v, lifetimes_ns), order < len(blocks[0].shots)


def _daqp_solves(fits: Sequence[Fit]) -> Callable[[], object]:
    """Bare solves, in DAQP's best case: whitened, with unit rows, and the shift already found."""
    rows, unknowns = fits[0].problem.cone.shape
    identity = np.eye(unknowns)
    upper = np.zeros(rows)
    lower = np.full(rows, -1e30)
    problems = [
        (identity, -fit.target, fit.problem.cone, upper, lower, np.zeros(rows, np.intc)) for fit in fits
    ]
    for fit, problem in zip(fits, problems, strict=True):
        if abs(fit.problem.lifetime_ns(daqp.solve(*problem)[0]) - fit.lifetime_ns) > 0.02:
            raise RuntimeError("DAQP and SciPy disagree on a lifetime, so they are not timed on one problem")
    return lambda: [daqp.solve(*problem) for problem in problems]


def _times_us(calls: Sequence[Callable[[], object]]) -> Floats:
    stamps_ns = [time.perf_counter_ns()]
    for call in calls:
        call()
        stamps_ns.append(time.perf_counter_ns())
    return np.diff(stamps_ns) / 1000
