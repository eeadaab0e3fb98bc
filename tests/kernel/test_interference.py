import numpy as np
import pytest
from scipy.signal import lfilter

from flimcart_kernel import Kernel, PointStatus
from flimcart_tools.simulation.pulses import Pickup
from support.kernel_cases import new_cart, usual_tables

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
    block, rng = tissue(600), np.random.default_rng(0)
    assert np.mean(statuses(block.shots, block.control_v) == PointStatus.OK) >= 0.99
    block, counts_a_mv = tissue(600, noise_v=0.001), 1e-3 / new_cart().sampling.volts_per_count
    noise_mv = lfilter([0.9], [1, -0.45], rng.normal(0, 2.4, block.shots.shape))
    wander_mv = rng.normal(0, 0.3, (*block.shots.shape[:3], 1))
    shots = (block.shots + counts_a_mv * (noise_mv + wander_mv)).astype(np.int16)
    assert np.mean(statuses(shots, block.control_v) == PointStatus.OK) >= 0.97
