"""The cart's probe and detectors as they are today, which need not be as they were calibrated."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from flimcart_kernel import Calibration, Detector
from flimcart_tools.bench.emulator.operation.scenario import Drift
from flimcart_tools.simulation.detectors import parametric_calibration
from flimcart_tools.simulation.pulses import Optics, PulseSimulator

_WIDENING = 1.1
_AFTERPULSE = 0.02  # of the pulse
_AFTERPULSE_NS = 10.0  # after it
_COMPRESSION_V = 2.0  # the scale of a tanh: a pulse of 0.85 V loses 6% of its height
_SHORTER_FIBRE_NS = 2.5
_BASELINE_SAMPLES = 12


class Detection:
    """`pulses` fires through the drifts and the probe in force."""

    def __init__(self, calibration: Calibration, seed: int, optics: Optics) -> None:
        self._calibration = calibration
        self._seed = seed
        self._drifts: Collection[Drift] = ()
        self._usual = optics
        self._optics = optics
        self.pulses = PulseSimulator(calibration, self._optics, seed)

    def drift(self, drifts: Collection[Drift]) -> None:
        self._drifts = drifts
        self._rebuild()

    def change_probe(self, shorter: bool) -> None:
        usual = self._usual
        less_ns = _SHORTER_FIBRE_NS if shorter else 0.0
        self._optics = replace(
            usual, pulse_ns=usual.pulse_ns - less_ns, plateau_ns=usual.plateau_ns - less_ns
        )
        self._rebuild()

    def amplified(self, counts: NDArray[np.int16]) -> NDArray[np.int16]:
        """What the amplifier makes of the counts that `pulses` fired."""
        if "compression" not in self._drifts:
            return counts
        offset = counts[..., :_BASELINE_SAMPLES].mean(axis=(1, 2), keepdims=True)
        scale = _COMPRESSION_V / self.pulses.sampling.volts_per_count
        return np.asarray(np.rint(offset + scale * np.tanh((counts - offset) / scale)), np.int16)

    def _rebuild(self) -> None:
        self._seed += 1
        detectors = self._calibration.detectors
        if "other_detectors" in self._drifts:
            detectors = parametric_calibration(len(detectors), seed=1).detectors
        if "swapped_channels" in self._drifts:
            detectors = detectors[::-1]
        if "wide_response" in self._drifts:
            detectors = tuple(map(_widened, detectors))
        if "afterpulse" in self._drifts:
            detectors = tuple(map(_afterpulsing, detectors))
        pulses = PulseSimulator(replace(self._calibration, detectors=detectors), self._optics, self._seed)
        pulses.pickup = self.pulses.pickup
        self.pulses = pulses


def _widened(detector: Detector) -> Detector:
    return replace(detector, irf_step_ns=detector.irf_step_ns * _WIDENING)


def _afterpulsing(detector: Detector) -> Detector:
    irf = detector.irf.copy()
    late = round(_AFTERPULSE_NS / detector.irf_step_ns)
    irf[:, late:] += _AFTERPULSE * detector.irf[:, :-late]
    return replace(detector, irf=irf)
