"""Closed-loop APD gain, changed only in the pause between one point's last shot and the next one's first."""

from bisect import bisect
from collections import deque
from collections.abc import Callable, Sequence

import numpy as np

from flimcart_firmware.drivers import GainDac, Now
from flimcart_kernel import SHOTS_PER_POINT, Calibration, Detector, PointResult, PointStatus

FIRST_GAIN = 30.0  # on tissue or a dye, before any pulse has been seen

_DEAD_BAND = 1.15  # the peak may stray this far from its target, either way
_MAX_RISE = 12.0  # a dark channel's peak is noise, and says little
# A clipped peak says nothing. The first cut suits the edge of a film of blood, and both a tenfold step.
_SATURATED_CUTS = (2.4, 4.0)
_GUARD_NS = 40_000  # after a point's last shot, for the error in predicting it
_WRITE_NS = 150_000  # kept in hand for the write itself
_OK, _SATURATED = PointStatus.OK, PointStatus.SATURATED
_TISSUE_NS = 4.0  # a usual lifetime


class PeakCurve:
    """A detector's gain curve for a pulse's height, not its area. In plain floats, as it is read each point.

    At low voltages the response is slow and the pulse far lower. A loop that did not know would hunt.
    """

    def __init__(self, detector: Detector) -> None:
        times_ns = np.arange(detector.irf.shape[1]) * detector.irf_step_ns
        decay, samples = np.exp(-times_ns / _TISSUE_NS), 2 * len(times_ns)
        pulses = np.fft.irfft(np.fft.rfft(detector.irf, samples) * np.fft.rfft(decay, samples))
        heights = pulses.max(axis=1) / detector.irf.sum(axis=1)
        shares = np.interp(detector.gain_control_v, detector.irf_control_v, heights / heights[-1])
        # Inverse gain is close to linear in voltage. Measured curves wobble where they are flat.
        rising = np.maximum.accumulate(detector.gain * np.clip(shares, 0.1, 10))
        self._control_v, self._minus_inverse = detector.gain_control_v.tolist(), (-1 / rising).tolist()

    def gain_at(self, control_v: float) -> float:
        return -1 / _interpolate(control_v, self._control_v, self._minus_inverse)

    def control_v_for(self, gain: float) -> float:
        """Or the nearest end of the curve."""
        return _interpolate(-1 / gain, self._minus_inverse, self._control_v)


def _interpolate(x: float, xs: list[float], ys: list[float]) -> float:
    if (after := bisect(xs, x)) in (0, len(xs)):
        return ys[after and -1]
    share = (x - xs[after - 1]) / (xs[after] - xs[after - 1])
    return ys[after - 1] + share * (ys[after] - ys[after - 1])


def control_v_for(calibration: Calibration, gain: float) -> list[float]:
    return [detector.control_v_for(gain) for detector in calibration.detectors]


class GainControl:
    """Pauses are predicted from the shot times, so a write does not wait for the digitizer's latency.

    Every voltage goes through `set`, which holds it to `max_control_v` and to its detector's range.
    """

    def __init__(
        self,
        dac: GainDac,
        target_peak_v: float,
        max_control_v: float,
        calibration: Callable[[], Calibration | None],
        now: Now,
    ) -> None:
        self.max_control_v, self._calibration = max_control_v, calibration
        self.settle_ns = round(dac.settle_s * 1e9)
        self._dac, self._target_v, self._now = dac, target_peak_v, now
        self._lowest_v, self._highest_v = target_peak_v / _DEAD_BAND, target_peak_v * _DEAD_BAND
        self.control_v: tuple[float, ...] = (0.0,) * dac.channels
        self._settled_ns = now()
        self._changes = deque([(now(), now(), self.control_v)], maxlen=64)  # when each began and settled
        self.urgent = False  # points get no call until the planned change is made
        self._saturated_at_v: dict[int, float] = {}
        self.wanted_v: list[float] | None = None  # the planned change
        self._shots_ns: Sequence[int] = (0,) * SHOTS_PER_POINT  # of the latest point

    def set(self, control_v: Sequence[float]) -> None:
        """At once. For when no shots are being fired."""
        began_ns, self.wanted_v = self._now(), None
        applied_v = self._dac.set([self._held(channel, volts) for channel, volts in enumerate(control_v)])
        if applied_v != self.control_v:
            self.control_v, self._settled_ns = applied_v, self._now() + self.settle_ns
            self._changes.append((began_ns, self._settled_ns, applied_v))

    def rest(self) -> None:
        """Room light harms an APD at high gain."""
        self.set([0.0] * self._dac.channels)

    def during(self, shot_ns: Sequence[int]) -> tuple[float, ...] | None:
        """The voltages of a point's shots, or None if they were not steady. Call it for every point."""
        self._shots_ns, first, last = shot_ns, shot_ns[0], shot_ns[-1]
        if self._settled_ns <= first:  # the usual case
            return self.control_v
        for began_ns, settled_ns, control_v in reversed(self._changes):
            if began_ns <= last:
                return control_v if settled_ns <= first else None
        return None

    def observe(
        self,
        curves: Sequence[PeakCurve],
        control_v: Sequence[float],
        result: PointResult,
    ) -> None:
        """Plan the next change from one point. Plans start from its own gain, so they never add up."""
        self.urgent = result.status is not _OK
        if control_v is self.control_v and not (self.urgent or self._saturated_at_v):
            for peak_v in result.peaks_v:
                if not self._lowest_v < peak_v < self._highest_v:
                    break
            else:  # the usual case
                self.wanted_v = None
                return
        wanted_v = list(present_v := self.control_v)
        for channel, curve in enumerate(curves):
            factor = min(self._target_v / max(result.peaks_v[channel], 1e-6), _MAX_RISE)
            if result.channel_status[channel] is _SATURATED:
                # Once cut, its voltage is below the one that first saturated.
                first_v = self._saturated_at_v.setdefault(channel, control_v[channel])
                factor = 1 / _SATURATED_CUTS[control_v[channel] < first_v]
            elif self._saturated_at_v:
                self._saturated_at_v.pop(channel, None)
            if control_v[channel] == wanted_v[channel] and 1 / _DEAD_BAND < factor < _DEAD_BAND:
                continue
            gain = curve.gain_at(control_v[channel]) * factor
            if not 1 / _DEAD_BAND < gain / curve.gain_at(wanted_v[channel]) < _DEAD_BAND:
                planned_v = self._held(channel, curve.control_v_for(gain))
                # At either end of the curve there is nowhere further to go.
                if abs(planned_v - wanted_v[channel]) > 1e-3:
                    wanted_v[channel] = planned_v
        self.wanted_v = None if tuple(wanted_v) == present_v else wanted_v

    def apply_if_between_points(self) -> None:
        if self.wanted_v is not None and not self.until_pause_ns(self._now()):
            self.set(self.wanted_v)

    def until_pause_ns(self, device_ns: int) -> int:
        """From that time until a change can be made: 0 inside a pause."""
        first, second, third, last = self._shots_ns
        period_ns = min(second - first, third - second, last - third) or 1
        point_ns = SHOTS_PER_POINT * period_ns
        phase_ns = (device_ns - last - _GUARD_NS) % point_ns
        # Where the voltage settles more slowly than shots come, start early and let `during` mark the point.
        pause_ns = max(period_ns - self.settle_ns - _WRITE_NS - _GUARD_NS, period_ns // 8)
        return 0 if phase_ns <= pause_ns else point_ns - phase_ns

    def _held(self, channel: int, volts: float) -> float:
        calibration = self._calibration()
        detector_v = calibration.detectors[channel].max_control_v if calibration else self.max_control_v
        return max(0.0, min(volts, detector_v, self.max_control_v))
