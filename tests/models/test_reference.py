import numpy as np
import pytest
from scipy.special import comb

from flimcart_kernel.settings import DECAY_WINDOW_NS
from flimcart_kernel.tables.design import DECAY_TIMES_NS
from flimcart_kernel.tables.laguerre import decay_basis, laguerre_basis
from flimcart_models.lab_method import LabMethod
from flimcart_models.reference import Decay, concatenated_cdt, per_channel_cdt
from support.box.kernel_cases import new_cart

LEVELS = (np.arange(16) + 0.5) / 16


def exponential(lifetime_ns):
    return Decay(np.exp(-DECAY_TIMES_NS / lifetime_ns))


def test_the_recurrence_gives_the_closed_form_laguerre_functions():
    k = np.arange(680)
    alpha = 0.916
    for j, column in enumerate(laguerre_basis(6, alpha).T):
        terms = sum(
            (-1) ** i * comb(k, i) * comb(j, i) * alpha ** (j - i) * (1 - alpha) ** i for i in range(j + 1)
        )
        assert column == pytest.approx(alpha ** ((k - j) / 2) * np.sqrt(1 - alpha) * terms, abs=1e-10)


def test_the_fast_exponential_is_in_the_basis():
    basis = decay_basis(14, 0.93, 0.2)
    fast = np.exp(-DECAY_TIMES_NS / 0.2)
    assert basis @ np.linalg.lstsq(basis, fast)[0] == pytest.approx(fast, abs=1e-10)


def test_cdt_of_an_exponential_a_box_and_a_ramp():
    box = Decay(1.0 * (DECAY_TIMES_NS < 8))
    ramp = Decay(np.maximum(8 - DECAY_TIMES_NS, 0))
    expected = [-2 * np.log1p(-LEVELS), 8 * LEVELS, 8 * (1 - np.sqrt(1 - LEVELS))]
    assert per_channel_cdt([exponential(2), box, ramp]) == pytest.approx(np.concatenate(expected), abs=1e-3)


def test_concatenated_cdt_shares_its_quantiles_by_lifetime():
    expected = [
        start * DECAY_WINDOW_NS - lifetime_ns * np.log1p(-(np.arange(count) + 0.5) / count)
        for start, (lifetime_ns, count) in enumerate([(1.0, 8), (2.0, 16), (3.0, 24)])
    ]
    # Each decay is sampled so that its area over its first value is exactly its lifetime.
    decays = [Decay((1 - 0.08 / each) ** np.arange(680)) for each in (1.0, 2.0, 3.0)]
    assert concatenated_cdt(decays) == pytest.approx(np.concatenate(expected), abs=0.17)
    assert np.bincount((concatenated_cdt(decays) // DECAY_WINDOW_NS).astype(int)).tolist() == [8, 16, 24]


def test_the_benchmarks_lab_method_finds_tissue_lifetimes():
    cart = new_cart()
    block = cart.measure_varied(3, 2.5, 5)
    lab = LabMethod(cart.calibration, cart.sampling, cart.probe())
    for shots, control_v, true_ns in zip(block.shots, block.control_v, block.lifetimes_ns, strict=True):
        assert [fit.lifetime_ns for fit in lab.process(shots, control_v)] == pytest.approx(true_ns, abs=0.2)
