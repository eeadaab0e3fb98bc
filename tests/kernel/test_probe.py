import numpy as np
import pytest

from flimcart_kernel import ProbeError, Settings, fit_reflection, measure_probe
from support.box.kernel_cases import new_cart


@pytest.mark.parametrize(("pulse_ns", "plateau_ns"), [(74.4, 31.4), (45.0, 15.0), (100.0, 50.0)])
def test_pulse_and_fibre_are_measured_from_the_background(pulse_ns, plateau_ns):
    probe = new_cart(pulse_ns=pulse_ns, plateau_ns=plateau_ns).probe()
    assert probe.pulse_ns == pytest.approx(pulse_ns, abs=0.6)
    assert probe.channels[0].plateau_ns == pytest.approx(plateau_ns, abs=0.3)


@pytest.mark.parametrize("reflection", [0, 0.01, 0.03])
def test_the_reflection_is_measured_on_tissue(reflection):
    cart = new_cart(reflection=reflection)
    block = cart.measure_varied(32, 3, 5)
    tables = fit_reflection(cart.tables(Settings()), block.shots, block.control_v)
    assert [each.echo_gain_q30 / 2**30 for each in tables.channels] == pytest.approx(
        [reflection] * 3, abs=0.002
    )


def test_a_background_on_tissue_or_in_the_dark_is_refused():
    cart = new_cart()
    on_tissue = cart.pulses.fire(4.0, 0.15, cart.background_v, 50)
    with pytest.raises(ProbeError, match="on tissue"):
        measure_probe(on_tissue, cart.background_v, cart.sampling, cart.calibration)
    for dark in np.random.default_rng(0).normal(0, 90, (20, *on_tissue.shape)).astype(np.int16):
        with pytest.raises(ProbeError, match="dark"):
            measure_probe(dark, cart.background_v, cart.sampling, cart.calibration)


def test_a_record_with_no_room_for_the_decay_is_refused():
    with pytest.raises(ProbeError, match="record more samples"):
        new_cart(record_samples=230).tables(Settings())
