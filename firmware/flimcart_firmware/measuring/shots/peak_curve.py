"""A detector's gain for a pulse's height, where its calibration gives the gain for the pulse's area.

At low voltages the response is slow and the pulse far lower. A gain loop that did not know would hunt.
"""

import numpy as np

from flimcart_firmware.measuring.shots.gain_control import GainCurve
from flimcart_kernel import Calibration, Detector

FIRST_GAIN = 30.0  # on tissue or a dye, before any pulse has been seen

_TISSUE_NS = 4.0  # a usual lifetime
_MOST_CORRECTION = 10  # either way


def peak_curve(detector: Detector) -> GainCurve:
    times_ns = np.arange(detector.irf.shape[1]) * detector.irf_step_ns
    decay = np.exp(-times_ns / _TISSUE_NS)
    padded = 2 * len(times_ns)
    pulses = np.fft.irfft(np.fft.rfft(detector.irf, padded) * np.fft.rfft(decay, padded))
    heights = pulses.max(axis=1) / detector.irf.sum(axis=1)
    corrections = np.interp(detector.gain_control_v, detector.irf_control_v, heights / heights[-1])
    gains = detector.gain * np.clip(corrections, 1 / _MOST_CORRECTION, _MOST_CORRECTION)
    rising = np.maximum.accumulate(gains)  # measured curves wobble where they are flat
    return GainCurve(detector.gain_control_v.tolist(), rising.tolist())


def control_v_for(calibration: Calibration, gain: float) -> list[float]:
    """The voltage that gives each detector this gain, by its calibration."""
    return [detector.control_v_for(gain) for detector in calibration.detectors]
