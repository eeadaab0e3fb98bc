"""Simulated avalanche photodiodes (APDs), for when no measured detector files are given."""

import numpy as np

from flimcart_kernel import Calibration, Detector
from flimcart_kernel.arrays import Floats
from flimcart_tools.files.lab.detector import SIMULATED_SERIAL

_STEP_NS = 0.1
_TIME_NS = np.arange(0, 100, _STEP_NS)
_PULSE_AT_NS = 10.0
_LASER_SD_NS = 0.62
_DIFFUSION_NS = 8.0
_DRIFTING_SHARE = 0.96  # of the charge, which crosses the diode at once
_DIFFUSING_SHARE = 0.04
_HIGHEST_V = 4.6
_MOST_GAIN = 2000
# The control voltages at which a detector's file has a response, and a gain.
_IRF_CONTROL_V = np.concatenate([np.arange(0.3, 3.1, 0.3), np.arange(3.2, 4.61, 0.2)])
_GAIN_CONTROL_V = np.concatenate([np.arange(0, 4.3, 0.1), np.arange(4.3, 4.601, 0.02)])


def parametric_calibration(channels: int = 3, seed: int = 0) -> Calibration:
    """Detectors like the measured ones: 1.6 ns wide and ringing to -25%, but slow at the lowest gains."""
    rng = np.random.default_rng(seed)
    detectors = tuple(_detector(f"{SIMULATED_SERIAL}{channel + 1}", rng) for channel in range(channels))
    return Calibration(detectors, simulated=True)


def _detector(serial: str, rng: np.random.Generator) -> Detector:
    ring_period_ns = rng.uniform(2.8, 3.1)
    ring_decay_ns = rng.uniform(1.6, 2.0)
    breakdown_v = rng.uniform(4.615, 4.625)
    irf = np.array([_irf(control_v, ring_period_ns, ring_decay_ns) for control_v in _IRF_CONTROL_V])
    # Miller's law, steepened to the measured gain of about 10 at 3.8 V, and levelling off near breakdown.
    gain = (1 - (_GAIN_CONTROL_V / breakdown_v) ** 1.9) ** -1.6 + 3 * (_GAIN_CONTROL_V / 4) ** 8
    gain = 1 / (1 / gain + 1 / _MOST_GAIN)
    return Detector(serial, irf, _STEP_NS, _IRF_CONTROL_V.copy(), gain, _GAIN_CONTROL_V.copy())


def _irf(control_v: float, ring_period_ns: float, ring_decay_ns: float) -> Floats:
    """The laser's pulse, then the APD's transit time and diffusion tail, then an under-damped amplifier."""
    # Below about 1 V the diode is not yet depleted, and is slow.
    transit_ns = 0.12 + 0.02 * (_HIGHEST_V - control_v) + 6.5 * np.exp(-control_v / 0.5)
    laser = np.exp(-0.5 * ((_TIME_NS - _PULSE_AT_NS) / _LASER_SD_NS) ** 2)
    drift = _of_unit_sum(np.exp(-_TIME_NS / transit_ns))
    diffusion = _of_unit_sum(np.exp(-_TIME_NS / _DIFFUSION_NS))
    diode = _DRIFTING_SHARE * drift + _DIFFUSING_SHARE * diffusion
    amplifier = np.exp(-_TIME_NS / ring_decay_ns) * np.sin(2 * np.pi * _TIME_NS / ring_period_ns)
    return _of_unit_sum(np.convolve(np.convolve(laser, diode), amplifier)[: len(_TIME_NS)])


def _of_unit_sum(curve: Floats) -> Floats:
    return np.asarray(curve / curve.sum())
