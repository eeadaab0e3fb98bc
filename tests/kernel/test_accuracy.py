"""The kernel against the truth of simulated pulses, and against the float64 reference."""

from dataclasses import replace

import numpy as np
import pytest

from flimcart_kernel import Kernel, Model, PointStatus, Settings, fit_reflection, reflection_points
from flimcart_kernel.settings import DECAY_WINDOW_NS
from flimcart_models.reference import Reference
from flimcart_tools.bench.demo_model import DEMO_MODEL_PATH
from flimcart_tools.files.lab.detector import read_calibration
from flimcart_tools.simulation.pulses import Optics
from flimcart_tools.simulation.scans import SimulatedCart
from support.box.kernel_cases import damaged, new_cart, random_model, usual_points, usual_tables


def dye(cart, lifetime_ns, points=20):
    lifetimes_ns = np.full((points, 3), lifetime_ns)
    return cart.measure(lifetimes_ns, (lifetimes_ns + 1.1) / 3, np.zeros((points, 3)))


def run(tables, block, model=None):
    return Kernel(tables, model).process_many(block.shots, block.control_v)


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


@pytest.mark.parametrize(
    "optics",
    [
        {"seed": 1},
        {"seed": 2, "record_samples": 600, "pulse_ns": 120.0, "plateau_ns": 45.0},
        {"seed": 3, "pulse_ns": 50.0, "plateau_ns": 20.0, "reflection": 0.02},
    ],
)
def test_lifetimes_on_other_detectors_records_and_fibres(optics):
    cart = new_cart(**optics)
    tissue = cart.measure_varied(40, 2.5, 6)
    tables = fit_reflection(cart.tables(Settings()), tissue.shots, tissue.control_v)
    assert rms(run(tables, tissue).lifetimes_ns - tissue.lifetimes_ns) < 0.10
    for lifetime_ns, limit_ns in ((0.7, 0.08), (1.4, 0.08), (8, 0.4), (12, 0.4)):
        in_window_ns = lifetime_ns - DECAY_WINDOW_NS / np.expm1(DECAY_WINDOW_NS / lifetime_ns)
        assert rms(run(tables, dye(cart, lifetime_ns)).lifetimes_ns - in_window_ns) < limit_ns


@pytest.mark.parametrize(("pulse_ns", "jitter_ns"), [(74.3, None), (73.8, 0.4), (74.2, 0.4)])
def test_measured_detectors_at_8_bits_and_half_the_rate(shared_data, pulse_ns, jitter_ns):
    """With less jitter than a sample, every shot aliases in the same way."""
    serials = ("M00975074", "M00936634", "M00985648")
    calibration = read_calibration([shared_data / f"detectors/{each}.mat" for each in serials])
    optics = Optics(0.8, 200, pulse_ns, bits=8, noise_v=0.003, jitter_ns=jitter_ns)
    cart = SimulatedCart(calibration, optics, 7, peak_v=0.85)
    tissue = cart.measure_varied(240, 2.5, 6)
    first = slice(reflection_points(0.8))
    points = run(
        fit_reflection(cart.tables(Settings()), tissue.shots[first], tissue.control_v[first]), tissue
    )
    ok = points.status == PointStatus.OK
    errors_ns = (points.lifetimes_ns - tissue.lifetimes_ns)[ok]
    print(f"\nRMS error {rms(errors_ns):.3f} ns, with {ok.mean():.0%} of points ok")
    assert ok.mean() > 0.75 and rms(errors_ns) < 0.10


def test_the_kernel_follows_the_reference_at_half_the_rate():
    cart = new_cart(sample_ns=0.8, record_samples=200)
    settings = Settings()
    block = cart.measure_varied(12, 2.5, 6)
    reference = Reference(cart.calibration, cart.sampling, cart.probe(), settings)
    expected = [
        reference.process(*each).features_ns[-3:] for each in zip(block.shots, block.control_v, strict=True)
    ]
    assert np.abs(run(cart.tables(settings), block).lifetimes_ns - expected).max() < 0.01


def test_the_fastest_decays_are_read_right_or_not_at_all():
    cart = new_cart()
    assert np.median(run(usual_tables(), dye(cart, 0.35)).lifetimes_ns) == pytest.approx(0.35, abs=0.1)
    for lifetime_ns in (0.05, 0.2):
        assert set(run(usual_tables(), dye(cart, lifetime_ns)).status) - {PointStatus.WEAK} == {
            PointStatus.BAD_FIT
        }


@pytest.mark.parametrize("settings", [Settings(), Settings.lab(), Settings(cdt="concatenated")])
def test_the_kernel_follows_the_reference(settings):
    cart = new_cart()
    block = usual_points()
    points = Kernel(usual_tables(settings)).process_many(block.shots, block.control_v)
    reference = Reference(cart.calibration, cart.sampling, cart.probe(), settings)
    expected = [reference.process(*each) for each in zip(block.shots, block.control_v, strict=True)]
    assert points.status.tolist() == [each.status for each in expected]
    ok = points.status == PointStatus.OK
    assert ok.sum() > 50
    expected = [each for each in expected if each.status == PointStatus.OK]
    decays = [[channel.decay for channel in each.channels] for each in expected]
    lifetimes_ns = np.array([[decay.lifetime_ns for decay in each] for each in decays])
    assert np.abs(points.lifetimes_ns[ok] - lifetimes_ns).max() < 0.01
    assert 20 * np.log10(rms(lifetimes_ns) / rms(points.lifetimes_ns[ok] - lifetimes_ns)) > 65
    phasors = np.array([[decay.phasor for decay in each] for each in decays])
    assert np.abs(points.phasors_g[ok] + 1j * points.phasors_s[ok] - phasors).max() < 2e-3
    assert (
        np.abs(points.snr_db[ok] - [[one.snr_db for one in each.channels] for each in expected]).max() < 0.1
    )
    errors_ns = np.abs(points.features_ns[ok] - [each.features_ns for each in expected])
    # The concatenated CDT jumps where channels join, so there a tiny difference moves a quantile far.
    assert np.quantile(errors_ns, 0.9 if settings.cdt == "concatenated" else 0.99) < 0.03


def test_the_kernel_follows_the_reference_at_full_scale():
    cart = new_cart()
    block = usual_points()
    settings = Settings(max_peak_v=10)
    shots = block.shots[:8] - block.shots[:8].min(axis=(2, 3), keepdims=True).astype(float)
    shots = np.rint(shots / shots.max(axis=(2, 3), keepdims=True) * 65400 - 32767).astype(np.int16)
    lifetimes_ns = Kernel(usual_tables(settings)).process_many(shots, block.control_v[:8]).lifetimes_ns
    reference = Reference(cart.calibration, cart.sampling, cart.probe(), settings)
    for own, *point in zip(lifetimes_ns, shots, block.control_v, strict=False):
        expected = [channel.decay.lifetime_ns for channel in reference.process(*point).channels]
        assert own == pytest.approx(expected, abs=0.01)


def test_an_exponential_has_its_closed_form_cdt_and_phasor():
    points = run(usual_tables(), dye(new_cart(), 3.0))
    quantiles_ns = -3.0 * np.log1p(-(np.arange(16) + 0.5) / 16)
    assert points.features_ns.mean(axis=0) == pytest.approx(
        np.r_[np.tile(quantiles_ns, 3), 3, 3, 3], rel=0.03, abs=0.01
    )
    phasor = 1 / (1 - 2j * np.pi * 3.0 / DECAY_WINDOW_NS)
    assert complex(points.phasors_g.mean(), points.phasors_s.mean()) == pytest.approx(phasor, abs=0.005)


def test_intensity_follows_the_light_and_not_the_gain():
    brightness = np.repeat([[0.5], [2.0], [8.0]], 3, axis=1)
    block = new_cart().measure(np.full((3, 3), 4.0), brightness, np.zeros((3, 3)))
    per_light = run(usual_tables(), block).intensities / brightness
    assert per_light == pytest.approx(np.full((3, 3), per_light.mean()), rel=0.04)


@pytest.mark.parametrize(
    ("brightness", "status"),
    [
        (0, PointStatus.WEAK),
        (0.1, PointStatus.WEAK),
        (1.8, PointStatus.SATURATED),
        (9, PointStatus.SATURATED),
    ],
)
def test_one_channel_out_of_range_takes_the_call_away(brightness, status):
    cart = new_cart()
    control_v = [detector.control_v_for(30) for detector in cart.calibration.detectors]
    shots = cart.pulses.fire(4.0, [0.8, brightness, 0.8], control_v)
    point = Kernel(usual_tables(), random_model(Settings())).process(shots, control_v)
    assert (point.status, point.score) == (status, None)
    assert point.channel_status == (PointStatus.OK, status, PointStatus.OK)
    assert np.isnan(point.lifetimes_ns[1])


def test_one_misfire_is_dropped_and_two_spoil_the_point():
    block = dye(new_cart(), 4.0, points=2)
    floor = block.shots[..., :20].mean(axis=(2, 3), keepdims=True)
    energy = np.array([[1, 0.5, 1, 1], [1, 0.4, 1, 0.4]])[:, None, :, None]
    block.shots[:] = (block.shots - floor) * energy + floor
    points = run(usual_tables(Settings(min_snr_db=40)), block)
    assert points.status.tolist() == [PointStatus.OK, PointStatus.UNSTABLE]
    assert points.measurements["shots"][0].tolist() == [3, 3, 3]
    assert points.lifetimes_ns[0] == pytest.approx([4.0] * 3, abs=0.15)


def test_a_pulse_at_the_wrong_time_gets_no_call():
    block = usual_points()
    moved = replace(block, shots=np.roll(block.shots, 25, axis=-1))
    assert not (run(usual_tables(), moved).status == PointStatus.OK).any()
    scattered = np.array([damaged(shots, "scattered", seed) for seed, shots in enumerate(block.shots)])
    points = run(usual_tables(), replace(block, shots=scattered))
    ok = points.status == PointStatus.OK
    assert np.abs(points.lifetimes_ns - run(usual_tables(), block).lifetimes_ns)[ok].max(initial=0) < 0.15


def test_a_point_that_reaches_the_solvers_bound_is_flagged():
    settings = Settings(max_steps=5)
    points = run(usual_tables(settings), dye(new_cart(), 0.7), random_model(settings))
    assert (points.status == PointStatus.ITERATION_LIMIT).all()
    assert np.isnan(points.score).all()


def test_a_simulated_model_calls_only_simulated_input():
    model = Model.load(DEMO_MODEL_PATH)
    block = dye(new_cart(), 4.0, points=1)
    point = Kernel(usual_tables(), model).process(block.shots[0], block.control_v[0])
    assert (point.status, point.score) == (PointStatus.OK, None)
    assert (
        Kernel(usual_tables(), model, simulated_input=True).process(block.shots[0], block.control_v[0]).score
        is not None
    )
