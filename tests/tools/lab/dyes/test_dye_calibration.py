"""Calibration on a dye, held to the true calibration of the simulated detectors."""

from dataclasses import replace

import numpy as np
import pytest

from flimcart_kernel import (
    InputError,
    Kernel,
    PointStatus,
    Settings,
    build_tables,
    fit_reflection,
    measure_probe,
)
from flimcart_tools.bench.acceptance.dye_sweep import calibrate_on_dye
from flimcart_tools.files.lab.detector import read_calibration
from flimcart_tools.simulation.detectors import parametric_calibration
from flimcart_tools.simulation.pulses import Optics, PulseSimulator
from flimcart_tools.simulation.scans import SimulatedCart

OPTICS = Optics()
OTHER_PROBE = replace(OPTICS, pulse_ns=68.0, plateau_ns=26.0, reflection=0.02)


def calibrate(
    true, shots, dye_ns=(4.56,) * 3, optics=OPTICS, light=lambda target, _: target == "standard", **faults
):
    pulses, peaks_v = PulseSimulator(true, optics, 3), []

    def fire(target, control_v):
        counts = pulses.fire(dye_ns, light(target, control_v), control_v, shots, 0, **faults)
        peaks_v.append(np.ptp(counts.mean(axis=1), axis=1).max() * pulses.sampling.volts_per_count)
        return control_v, counts

    return calibrate_on_dye(fire, pulses.sampling, dye_ns, 4.6, "X", simulated=True), max(peaks_v)


@pytest.mark.parametrize(
    ("detectors", "dye_ns"), [("parametric", (1.35, 3.6, 4.56)), ("measured", (4.56,) * 3)]
)
def test_lifetimes_match_the_true_calibrations(request, detectors, dye_ns):
    true = parametric_calibration()
    if detectors == "measured":
        true = read_calibration(sorted(request.getfixturevalue("shared_data").glob("detectors/*.mat")))
    found, highest_v = calibrate(true, 240, dye_ns)
    assert highest_v < 1.4
    for mine, real in zip(found.detectors, true.detectors, strict=True):
        assert mine.gain.max() > 200
        volts = np.linspace(0, mine.max_control_v, 500)
        assert mine.gains_at(volts) == pytest.approx(real.gains_at(volts), rel=0.1)

    # A measured response holds its own probe's reflection, which only that probe would show.
    cart = SimulatedCart(true, OPTICS if detectors == "measured" else OTHER_PROBE, 4)
    block, lifetimes_ns = cart.measure_varied(200, 1, 8), []
    for calibration in (true, found):
        probe = measure_probe(cart.background, cart.background_v, cart.sampling, calibration)
        tables = build_tables(calibration, cart.sampling, probe, Settings())
        kernel = Kernel(fit_reflection(tables, block.shots[:32], block.control_v[:32]))
        points = kernel.process_many(block.shots, block.control_v)
        assert np.mean(points.status == PointStatus.OK) > 0.85
        lifetimes_ns.append(points.lifetimes_ns)
    errors_ns = np.abs(lifetimes_ns[1] - lifetimes_ns[0])
    print(f"\nmedian, 95th percentile, most: {np.nanpercentile(errors_ns, [50, 95, 100]).round(3)} ns")
    assert np.nanpercentile(errors_ns, 95) < 0.1


def test_a_fibre_with_no_glow_ends_the_gain_curve_where_the_dye_did():
    found, _ = calibrate(parametric_calibration(), 60, optics=replace(OPTICS, plateau_v=(0.08, 0, 0)))
    assert [20 < each.gain.max() < 60 for each in found.detectors] == [False, True, True]


@pytest.mark.parametrize(
    ("trouble", "words"),
    [
        ({"dead_channels": {1}}, "channel 2 sees too little light"),
        ({"light": lambda *_: 0}, "too little light"),
        ({"light": lambda *_: 20}, "further from the dye"),
        ({"light": lambda *_: 1}, "hold the probe in the air"),
        ({"light": lambda _, volts: 1 if volts[0] < 2 else 0.5}, "clamp the probe"),
    ],
)
def test_a_sweep_that_went_wrong_gives_no_calibration(trouble, words):
    with pytest.raises(InputError, match=words):
        calibrate(parametric_calibration(), 30, **trouble)
