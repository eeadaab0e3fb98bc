import numpy as np
import pytest
from scipy.signal import lfilter

from flimcart_kernel import Kernel, PointStatus, Settings
from flimcart_tools.simulation.pulses import Pickup
from support.box.kernel_cases import new_cart, usual_tables

LIFETIMES_NS = np.array([4.8, 4.0, 3.6])


def tissue(points, pickup=(), **optics):
    cart = new_cart(**optics)
    cart.pulses.pickup = pickup
    return cart.measure(np.tile(LIFETIMES_NS, (points, 1)), np.ones((points, 3)), np.full((points, 3), 0.3))


def statuses(shots, control_v):
    return Kernel(usual_tables()).process_many(shots, control_v).status


@pytest.mark.parametrize("frequency_hz", [1e5, 5e5, 2e6, 4e6, 1e7, 3e7])
def test_pickup_leaves_hardly_a_wrong_lifetime_ok(frequency_hz):
    for amplitude_v in (0.003, 0.01, 0.1):
        block = tissue(100, [Pickup(amplitude_v, frequency_hz)])
        points = Kernel(usual_tables()).process_many(block.shots, block.control_v)
        wrong = (np.abs(points.lifetimes_ns - LIFETIMES_NS) > 0.25).any(axis=1)
        assert np.mean(wrong & (points.status == PointStatus.OK)) <= 0.02
    assert np.mean(points.status == PointStatus.INTERFERENCE) > 0.98
    assert np.isnan(points.lifetimes_ns[points.status == PointStatus.INTERFERENCE]).all()


def test_clean_points_stay_ok_with_band_limited_noise_and_a_wandering_offset():
    block = tissue(600)
    rng = np.random.default_rng(0)
    assert np.mean(statuses(block.shots, block.control_v) == PointStatus.OK) >= 0.99
    block = tissue(600, noise_v=0.001)
    counts_a_mv = 1e-3 / new_cart().sampling.volts_per_count
    noise_mv = lfilter([0.9], [1, -0.45], rng.normal(0, 2.4, block.shots.shape))
    wander_mv = rng.normal(0, 0.3, (*block.shots.shape[:3], 1))
    shots = (block.shots + counts_a_mv * (noise_mv + wander_mv)).astype(np.int16)
    assert np.mean(statuses(shots, block.control_v) == PointStatus.OK) >= 0.97


@pytest.mark.parametrize("frequency_hz", [1e6, 2e6, 4e6, 8e6])
@pytest.mark.parametrize(("channel", "amplitude_v"), [(0, 0.002), (2, 0.003)])
def test_weak_pickup_on_one_channel_is_caught_by_its_neighbours_in_time(channel, amplitude_v, frequency_hz):
    block = tissue(150, [Pickup(amplitude_v, frequency_hz, channel)])
    points = Kernel(usual_tables()).process_many(block.shots, block.control_v)
    wrong = (np.abs(points.lifetimes_ns - LIFETIMES_NS) > 0.25).any(axis=1)
    assert np.mean(wrong & (points.status == PointStatus.OK)) <= 0.01


def test_it_is_caught_at_half_the_rate_and_8_bits():
    optics = {"sample_ns": 0.8, "record_samples": 200, "bits": 8}
    kernel = Kernel(new_cart(**optics).tables(Settings()))
    clean, disturbed = (tissue(200, pickup, **optics) for pickup in ([], [Pickup(0.003, 4e6, 1)]))
    assert (
        np.mean(kernel.process_many(clean.shots, clean.control_v).status == PointStatus.INTERFERENCE) <= 0.01
    )
    assert np.mean(kernel.process_many(disturbed.shots, disturbed.control_v).status == PointStatus.OK) <= 0.02


def test_the_memory_of_pickup_fades_in_a_few_points_and_is_the_same_however_they_are_given():
    clean = tissue(30)
    disturbed = tissue(30, [Pickup(0.002, 1e6, 1)])
    shots = np.r_[disturbed.shots, clean.shots]
    control_v = np.r_[disturbed.control_v, clean.control_v]
    kernel = Kernel(usual_tables())
    together = kernel.process_many(shots, control_v).status
    assert (together[5:31] == PointStatus.INTERFERENCE).all() and (together[37:] == PointStatus.OK).all()
    kernels = [kernel] * 20 + [kernel.with_tables(usual_tables())] * 40
    assert [
        each.process(*point).status for each, *point in zip(kernels, shots, control_v, strict=True)
    ] == list(together)
    told = kernel.process_many(
        shots[::3], control_v[::3], disturbed=together[::3] == PointStatus.INTERFERENCE
    )
    assert list(told.status) == list(together[::3])
