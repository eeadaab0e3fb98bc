"""Simulated digitizer records: decays convolved with each APD's response on a fine time grid.

A record holds the fibre's own glow, as a plateau, and then the tissue's pulse and its reflection. Each shot
samples that at its own jitter, and gets electronic and shot noise, any pickup, and the converter's steps.
"""

import math
from collections.abc import Container, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import scipy  # its parts load on first use: they take a second, and a scenario alone needs none
from numpy.typing import ArrayLike, NDArray

from flimcart_kernel import SHOTS_PER_POINT, Calibration, Detector, Sampling
from flimcart_kernel.arrays import Floats

_FINE_NS = 0.05
_ADC_SPAN_V = 2.0
_ADC_FLOOR_V = -0.2
_NOMINAL_GAIN = 30.0
_NOMINAL_AREA_V_NS = 4.0  # brightness 1 at the nominal gain: a peak near 1 V on tissue
_FAST_RATIO = 0.35  # the fast component's lifetime over the mean lifetime
_LEAD_IN_NS = 6.0  # before its peak: earlier, a measured IRF holds only the fibre of the probe that took it


@dataclass(frozen=True)
class Optics:
    """A probe and its digitizer. Tuples have a value for each of up to four channels."""

    sample_ns: float = 0.4
    record_samples: int = 400
    pulse_ns: float = 74.4
    plateau_ns: float = 31.4
    plateau_v: tuple[float, ...] = (0.08, 0.0015, 0.001, 0.001)  # at a gain of 30
    reflection: float = 0.01
    reflection_after_plateau_ns: float = 0.6
    offset_v: tuple[float, ...] = (0.13, 0.157, 0.111, 0.12)
    noise_v: float = 0.0028
    shot_noise_v: float = 0.004  # on a 1 V signal at a gain of 30; an assumption
    jitter_ns: float | None = None  # full width; by default a sample, as the clock is not locked to the laser
    energy_jitter: float = 0.02
    bits: int = 10  # left-justified in each 16-bit count


class Pickup(NamedTuple):
    """A sine on every channel's cable, as from electrosurgery. The laser fires at any phase of it."""

    amplitude_v: float
    frequency_hz: float
    channel: int | None = None  # from 0, for a sine on that one alone


class PulseSimulator:
    """Fires seeded shots through a calibration's detectors.

    Attributes:
        sampling: the digitizer's, as the kernel takes it.
        pickup: the sines on the cables. Set it at any time.
    """

    def __init__(self, calibration: Calibration, optics: Optics, seed: int) -> None:
        self.optics = optics
        self.pickup: Sequence[Pickup] = ()
        self._levels = 1 << optics.bits
        self._counts_per_level = 1 << (16 - optics.bits)
        self._jitter_ns = optics.sample_ns if optics.jitter_ns is None else optics.jitter_ns
        self.sampling = Sampling(
            optics.sample_ns,
            optics.record_samples,
            _ADC_SPAN_V / 2**16,
            clip_low_count=-(2**15),
            clip_high_count=2**15 - self._counts_per_level,
        )
        self._rng = np.random.default_rng(seed)
        self._sample_times_ns = np.arange(optics.record_samples) * optics.sample_ns
        # The grid runs on past the record, so that the response can be advanced to the fibre's start.
        self._fine_ns = np.arange(-2, self._sample_times_ns[-1] + optics.plateau_ns + 4, _FINE_NS)
        self._detectors = [self._on_fine_grid(detector) for detector in calibration.detectors]
        self._in_air = lru_cache(maxsize=384)(self._response)

    def fire(
        self,
        lifetimes_ns: ArrayLike,
        brightness: ArrayLike,
        control_v: ArrayLike,
        shots: int = SHOTS_PER_POINT,
        fast_fraction: ArrayLike = 0.25,
        *,
        dead_channels: Container[int] = (),
        fibre_share: float = 1.0,
    ) -> NDArray[np.int16]:
        """Counts as [channel, shot, sample]. Each argument is one value, or one for each channel.

        A decay is two exponentials with the mean lifetime given, and `fast_fraction` of its light in the
        faster: 0 is a dye. Brightness 0 is the probe in the air, and 1 is tissue at the working distance.
        `fibre_share` is how far along the fibre the light gets.
        """
        optics = self.optics
        channels = len(self._detectors)
        # One laser pulse feeds every channel, so they share its timing and energy.
        times_ns = self._sample_times_ns + self._rng.uniform(-0.5, 0.5, (shots, 1)) * self._jitter_ns
        positions = (times_ns - self._fine_ns[0]) / _FINE_NS
        below = positions.astype(int)
        share = positions - below
        energy = self._rng.normal(1, optics.energy_jitter, (shots, 1))
        noise = self._rng.standard_normal((channels, shots, optics.record_samples), dtype=np.float32)
        settings = np.empty((4, channels))
        for row, values in zip(settings, (lifetimes_ns, brightness, control_v, fast_fraction), strict=True):
            row[:] = values
        volts = np.empty(noise.shape)
        for channel, (lifetime_ns, level, bias_v, fast) in enumerate(settings.T.tolist()):
            gain, irf, light = self._in_air(channel, bias_v, fibre_share)
            if channel in dead_channels:
                gain = 0.0
            if level > 0:
                area_v = level * _NOMINAL_AREA_V_NS / _FINE_NS
                light = light.copy()
                light[-len(irf) :] += area_v * self._pulse(irf, lifetime_ns, fast)
            signal_v = gain * energy * (light[below] * (1 - share) + light[below + 1] * share)
            noise_v = np.sqrt(optics.noise_v**2 + optics.shot_noise_v**2 * gain * np.abs(signal_v))
            volts[channel] = optics.offset_v[channel] + signal_v + noise_v * noise[channel]
        for amplitude_v, frequency_hz, cable in self.pickup:
            turns = self._sample_times_ns * frequency_hz / 1e9 + self._rng.random((shots, 1))
            cables = slice(None) if cable is None else cable
            volts[cables] += amplitude_v * np.sin(2 * np.pi * turns)
        levels = np.rint((volts - _ADC_FLOOR_V) * (self._levels / _ADC_SPAN_V)).clip(0, self._levels - 1)
        return np.asarray((levels - self._levels // 2) * self._counts_per_level, dtype=np.int16)

    def volts(self, counts: NDArray[np.int16]) -> Floats:
        """What a file in volts would hold for these counts."""
        return np.asarray(counts * self.sampling.volts_per_count + _ADC_FLOOR_V + _ADC_SPAN_V / 2)

    def _on_fine_grid(self, detector: Detector) -> Detector:
        """The detector with its responses on the end of the fine grid, peaking at the pulse's time."""
        irf_times_ns = np.arange(detector.irf.shape[1]) * detector.irf_step_ns
        irf_times_ns += self.optics.pulse_ns - irf_times_ns[detector.irf[-1].argmax()]
        lit_ns = self._fine_ns[self._fine_ns >= self.optics.pulse_ns - _LEAD_IN_NS]
        spline = scipy.interpolate.CubicSpline(irf_times_ns, detector.irf, axis=1, extrapolate=False)
        irf = np.nan_to_num(spline(lit_ns))
        return Detector(
            detector.serial, irf, _FINE_NS, detector.irf_control_v, detector.gain, detector.gain_control_v
        )

    def _response(self, channel: int, control_v: float, fibre_share: float) -> tuple[float, Floats, Floats]:
        """The relative gain, the IRF, and the fibre's glow from when the pulse enters until it leaves."""
        detector = self._detectors[channel]
        irf = detector.irf_at(control_v)
        step = np.zeros(len(self._fine_ns))
        step[-len(irf) :] = np.cumsum(irf) - irf / 2
        rise = _advanced(step, self.optics.plateau_ns)
        fall = _advanced(step, (1 - fibre_share) * self.optics.plateau_ns)
        plateau = rise - fall
        return detector.gain_at(control_v) / _NOMINAL_GAIN, irf, self.optics.plateau_v[channel] * plateau

    def _pulse(self, irf: Floats, lifetime_ns: float, fast_fraction: float) -> Floats:
        """The tissue's pulse, of unit area, with its reflection."""
        fast_ns = _FAST_RATIO * lifetime_ns
        slow_ns = (lifetime_ns - fast_fraction * fast_ns) / (1 - fast_fraction)
        # Each exponential is a first-order filter, and their sum is one filter of the second order.
        fast_gain, fast_ratio = _exponential_filter(fast_ns)
        slow_gain, slow_ratio = _exponential_filter(slow_ns)
        fast_gain *= fast_fraction
        slow_gain *= 1 - fast_fraction
        gain = fast_gain + slow_gain
        difference = fast_ratio - slow_ratio
        both_ratios = fast_ratio * slow_ratio
        numerator = [gain, (fast_gain - slow_gain) * difference, -gain * both_ratios]
        pulse = np.asarray(scipy.signal.lfilter(numerator, [1, -fast_ratio - slow_ratio, both_ratios], irf))
        late = round((self.optics.plateau_ns + self.optics.reflection_after_plateau_ns) / _FINE_NS)
        pulse[late:] += self.optics.reflection * pulse[: max(len(pulse) - late, 0)]
        return pulse


def _advanced(step: Floats, by_ns: float) -> Floats:
    """A rising edge on the fine grid, that much earlier."""
    samples = round(by_ns / _FINE_NS)
    return np.concatenate([step[samples:], np.full(samples, step[-1])])


def _exponential_filter(lifetime_ns: float) -> tuple[float, float]:
    """g and r of g (1 + r/z) / (1 − r/z), which convolves with a unit-area exponential by trapezoids."""
    ratio = math.exp(-_FINE_NS / lifetime_ns)
    return (1 - ratio) / (1 + ratio), ratio
