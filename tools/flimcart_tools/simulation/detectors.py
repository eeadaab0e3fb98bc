"""Simulated APDs, for when no measured detector files are given."""

import numpy as np

from flimcart_kernel import Calibration, Detector
from flimcart_kernel.arrays import Floats
from flimcart_tools.files.lab.detector import SIMULATED_SERIAL

_STEP_NS = 0.1
_TIME_NS = np.arange(0, 100, _STEP_NS)
_PULSE_AT_NS = 10.0


def parametric_calibration(channels: int = 3, seed: int = 0) -> Calibration:
    """Detectors like the measured ones: 1.6 ns wide and ringing to -25%, but slow at the lowest gains."""
    rng = np.random.default_rng(seed)
    return Calibration(
        tuple(_detector(f"{SIMULATED_SERIAL}{n + 1}", rng) for n in range(channels)), simulated=True
    )


def _detector(serial: str, rng: np.random.Generator) -> Detector:
    ring_period_ns = rng.uniform(2.8, 3.1)
    ring_decay_ns = rng.uniform(1.6, 2.0)
    breakdown_v = rng.uniform(4.615, 4.625)
    irf_control_v = np.r_[np.arange(0.3, 3.1, 0.3), np.arange(3.2, 4.61, 0.2)]
    irf = np.array([_irf(volts, ring_period_ns, ring_decay_ns) for volts in irf_control_v])
    gain_control_v = np.r_[np.arange(0, 4.3, 0.1), np.arange(4.3, 4.601, 0.02)]
    # Miller's law, steepened to the measured gain of about 10 at 3.8 V.
    gain = (1 - (gain_control_v / breakdown_v) ** 1.9) ** -1.6 + 3 * (gain_control_v / 4) ** 8
    gain = 1 / (1 / gain + 1 / 2000)
    return Detector(serial, irf, _STEP_NS, irf_control_v, gain, gain_control_v)


def _irf(control_v: float, ring_period_ns: float, ring_decay_ns: float) -> Floats:
    """Laser pulse, then the APD's transit time and diffusion tail, then an under-damped amplifier."""
    transit_ns = 0.12 + 0.02 * (4.6 - control_v) + 6.5 * np.exp(-control_v / 0.5)
    laser = np.exp(-0.5 * ((_TIME_NS - _PULSE_AT_NS) / 0.62) ** 2)
    apd = 0.96 * _unit(np.exp(-_TIME_NS / transit_ns)) + 0.04 * _unit(np.exp(-_TIME_NS / 8))
    amplifier = np.exp(-_TIME_NS / ring_decay_ns) * np.sin(2 * np.pi * _TIME_NS / ring_period_ns)
    return _unit(np.convolve(np.convolve(laser, apd), amplifier)[: len(_TIME_NS)])


def _unit(curve: Floats) -> Floats:
    return np.asarray(curve / curve.sum())
