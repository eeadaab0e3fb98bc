"""Calibrates a cart's APDs by sweeping their control voltages, first on a dye and then in the air.

The dye gives the impulse responses, and the gain until its pulse fills the amplifier's range. The sweep in
the air gives the background to subtract, and carries the gain curve on with the fibre's far fainter glow.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import count

import numpy as np
from numpy.typing import NDArray

from flimcart_kernel import Calibration, Detector, InputError, Sampling
from flimcart_kernel.arrays import Floats
from flimcart_kernel.instrument.calibration import MAX_IRFS
from flimcart_kernel.instrument.probe import ChannelProbe, Probe, probe_from_tissue
from flimcart_protocol.messages import Target
from flimcart_tools.bench.acceptance.dye_response import MeanRecord, impulse_responses, mean_record

_LINEAR_V = 1.4  # the amplifier's range
_HIGHEST_PEAK_V = 1.25  # that a step may be predicted to give
_GAIN_STEP = 1.35
_SMALLEST_STEP_V = 0.005
_LARGEST_STEP_V = 0.3
_FAINT_V = 0.4  # below this peak, a step is fired again to bring its noise down
_MOST_REPEATS = 5
_LEAST_SNR = 30  # of the mean record at 0 V
_LEAST_TOP_GAIN = 8.0  # below this, the fibre's glow is too faint to carry the curve on
_EDGE_NS = 4.0  # of each end of the plateau, where it rings
_CLEAR = 10  # standard errors
_LEAST_BASELINE_SAMPLES = 8
_LEAST_STEADY = 0.8  # of its highest signal so far, that a channel's may fall to
_MOST_LIGHT_IN_AIR = 0.2  # of the dye's peak
_PAST_THE_GLOW_SAMPLES = 3  # after the dye's peak, by which the fibre's own glow has ended

# Takes the target and each channel's voltage. Gives the voltages applied, and [channel, shot, sample] counts.
Fire = Callable[[Target, Sequence[float]], tuple[Sequence[float], NDArray[np.int16]]]


@dataclass
class _Channel:
    number: int
    control_v: list[float] = field(default_factory=list)
    signal: list[float] = field(default_factory=list)  # at each voltage, in proportion to the gain
    dye: list[MeanRecord] = field(default_factory=list)
    air: list[MeanRecord] = field(default_factory=list)

    def next_v(self, peak_v: float, max_v: float) -> float | None:
        """The voltage for the next step of gain, or None if the sweep should end.

        Inverse gain is close to linear in voltage, which keeps a step near breakdown from overshooting.
        """
        volts = self.control_v[-1]
        step_v = _LARGEST_STEP_V
        if len(self.signal) > 1 and min(self.signal[-2:]) > 0:
            rise = self.signal[-1] / self.signal[-2] - 1
            if rise > 0:
                step_v = (volts - self.control_v[-2]) / rise * (1 - 1 / _GAIN_STEP)
        if peak_v * _GAIN_STEP > _HIGHEST_PEAK_V or volts >= max_v - 1e-3 or len(self.signal) >= MAX_IRFS:
            return None
        return min(volts + float(np.clip(step_v, _SMALLEST_STEP_V, _LARGEST_STEP_V)), max_v)

    def can_use(self, volts: float, record: MeanRecord) -> bool:
        rising = not self.control_v or volts > self.control_v[-1]  # the DAC has a ceiling of its own
        return rising and not record.clipped and record.peak_v <= _LINEAR_V


def calibrate_on_dye(
    fire: Fire, sampling: Sampling, dye_ns: Sequence[float], max_v: float, serial: str, *, simulated: bool
) -> Calibration:
    """The calibration of a cart whose dye has these lifetimes, one for each channel.

    No voltage passes `max_v`. The detectors are named after `serial`. Raises InputError, with the fix,
    if the dye is too dim or too bright, or the probe moves.
    """
    sweeps = _Sweeps(fire, sampling, len(dye_ns), max_v)
    sweeps.run("standard", sweeps.take_dye)
    for channel in sweeps.channels:
        _require_working_light(channel)
    probe = probe_from_tissue(np.array([channel.dye[-1].volts for channel in sweeps.channels]), sampling)
    sweeps.run("air", partial(sweeps.take_air, probe))
    detectors = []
    for channel, seen, lifetime_ns in zip(sweeps.channels, probe.channels, dye_ns, strict=True):
        decays_v = np.array(
            [dye.volts - air.volts for dye, air in zip(channel.dye, channel.air, strict=False)]
        )
        echo_ns = seen.plateau_ns if probe.plateau_seen else None
        irf = impulse_responses(decays_v, lifetime_ns, seen.pulse_ns, echo_ns, sampling.sample_ns)
        volts = np.array(channel.control_v)
        gain = np.array(channel.signal) / channel.signal[0]
        name = f"{serial}-{channel.number}"
        detectors.append(Detector(name, irf, sampling.sample_ns, volts[: len(irf)], gain, volts))
    return Calibration(tuple(detectors), simulated)


class _Sweeps:
    """All channels are stepped together, each at its own voltages, until each has had enough."""

    def __init__(self, fire: Fire, sampling: Sampling, channels: int, max_v: float) -> None:
        self.channels = [_Channel(number) for number in range(1, channels + 1)]
        self._fire = fire
        self._sampling = sampling
        self._max_v = max_v
        self._repeats: Counter[int] = Counter()  # by step; the air is averaged for as long as the dye was

    def run(self, target: Target, take: Callable[[_Channel, float, MeanRecord], float | None]) -> None:
        """`take` gets each step's record, and gives that channel's next voltage, or None to rest at 0 V."""
        wanted_v: list[float | None] = [0.0 for _ in self.channels]
        for step in count():
            going = [index for index, volts in enumerate(wanted_v) if volts is not None]
            if not going:
                return
            control_v = [volts or 0.0 for volts in wanted_v]
            applied_v, counts = self._fire(target, control_v)
            if target == "standard":
                self._repeats[step] = self._repeats_for(counts[going])
            for _ in range(self._repeats[step]):
                _, more_counts = self._fire(target, control_v)
                counts = np.concatenate([counts, more_counts], axis=1)
            for index in going:
                record = mean_record(counts[index], self._sampling, align=target == "standard")
                wanted_v[index] = take(self.channels[index], applied_v[index], record)

    def take_dye(self, channel: _Channel, volts: float, record: MeanRecord) -> float | None:
        if not channel.can_use(volts, record):
            return None
        if not channel.dye and record.snr < _LEAST_SNR:
            fix = "move the probe closer to the dye, or check that APD"
            raise InputError(f"channel {channel.number} sees too little light at 0 V: {fix}")
        channel.control_v.append(volts)
        channel.signal.append(record.area)
        channel.dye.append(record)
        return channel.next_v(record.peak_v, self._max_v)

    def take_air(self, probe: Probe, channel: _Channel, volts: float, record: MeanRecord) -> float | None:
        """First the dye's voltages again, and then higher ones, whose gain the fibre's glow tells."""
        dye_steps = len(channel.dye)
        if len(channel.air) < dye_steps:
            _require_air(channel, record)
            channel.air.append(record)
            if len(channel.air) < dye_steps:
                return channel.control_v[len(channel.air)]
        elif channel.can_use(volts, record):
            channel.control_v.append(volts)
            channel.air.append(record)
        else:
            return None
        glow_v, error_v = _glow(channel.air, probe.channels[channel.number - 1], self._sampling)
        if not probe.plateau_seen or glow_v[dye_steps - 1] < _CLEAR * error_v:
            return None
        on_dye = np.array(channel.signal[:dye_steps])
        glow_v_per_signal = glow_v[:dye_steps] @ on_dye / (on_dye @ on_dye)
        channel.signal[dye_steps:] = (glow_v[dye_steps:] / glow_v_per_signal).tolist()
        return channel.next_v(record.peak_v, self._max_v)

    def _repeats_for(self, counts: NDArray[np.int16]) -> int:
        """How many more times to fire a step, by its faintest channel. Noise falls with the square root."""
        peaks_v = np.ptp(counts.mean(axis=1), axis=1) * self._sampling.volts_per_count
        faintest_v = max(peaks_v.min(), 1e-6)
        return min(int((_FAINT_V / faintest_v) ** 2), _MOST_REPEATS)


def _require_working_light(channel: _Channel) -> None:
    name = f"channel {channel.number}"
    if not channel.dye or channel.signal[-1] < _LEAST_TOP_GAIN * channel.signal[0]:
        if channel.dye and channel.dye[-1].peak_v < _HIGHEST_PEAK_V / 2:
            raise InputError(f"{name}'s gain hardly rises with its control voltage: check the DAC's wiring")
        raise InputError(f"{name} saturates at a low gain: move the probe further from the dye")
    signal = np.array(channel.signal)
    if (signal < _LEAST_STEADY * np.maximum.accumulate(signal)).any():
        raise InputError(f"{name}'s light fell during the sweep: clamp the probe, and run it again")


def _require_air(channel: _Channel, record: MeanRecord) -> None:
    dye = channel.dye[len(channel.air)]
    if record.volts[dye.volts.argmax() + _PAST_THE_GLOW_SAMPLES] > _MOST_LIGHT_IN_AIR * dye.peak_v:
        raise InputError(f"channel {channel.number} still sees the dye: hold the probe in the air")


def _glow(records: Sequence[MeanRecord], probe: ChannelProbe, sampling: Sampling) -> tuple[Floats, float]:
    """The plateau's level in each record, and its standard error."""
    first = round((probe.plateau_start_ns + _EDGE_NS) / sampling.sample_ns)
    last = max(round((probe.pulse_ns - _EDGE_NS) / sampling.sample_ns), first + 1)
    before = max(first - round(2 * _EDGE_NS / sampling.sample_ns), _LEAST_BASELINE_SAMPLES)
    levels_v = [each.volts[first:last].mean() - each.volts[:before].mean() for each in records]
    return np.array(levels_v), records[0].noise_v * np.sqrt(1 / (last - first) + 1 / before)
