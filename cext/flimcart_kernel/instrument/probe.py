"""Finding a probe's fibre plateau and pulse position in its records.

The laser's pulse makes the fibre glow for as long as it travels along it, so a record in the air is a
baseline with one level *plateau*. That is found as the box that stands highest above the rest. It ends where
the tissue's light begins, and its length gives the fibre's. On tissue, the same two edges show as a small
step and the pulse's steep rise, by which a changed probe is noticed.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from flimcart_kernel.arrays import Floats
from flimcart_kernel.errors import ProbeError
from flimcart_kernel.instrument.calibration import Calibration
from flimcart_kernel.instrument.sampling import Sampling

# What the lab's probes show. reflection.py measures it, once there is tissue under the probe.
NOMINAL_REFLECTION = 0.01

MIN_PLATEAU_NS = 5.0

_ROUND_TRIP_NS_PER_M = 9.85  # in fused silica, group index 1.476
_CLEAR = 10  # standard errors that make a plateau certain
_FIRST_SAMPLES = 12
_SAME_PROBE_NS = 1.5  # one probe's pulse edge moves by 0.6 ns with gain and lifetime
_SAME_PULSE_NS = 2.8  # and by 2 ns at the lowest gains, where the plateau is too faint to matter
_STEP_NS = 3.0  # on each side of an edge
_BEFORE_PLATEAU_NS = 4.0  # where the baseline ends
_LEAST_NOISE_V = 1e-7
_MEDIAN_STEP = 0.954  # between two samples of white noise, in its standard deviations
_RINGING = 0.15  # of a pulse's steepest rise; ringing and the reflection are far gentler
# In the air, the top and the tail are at most these shares of the plateau's level, plus these volts.
_MOST_TOP = 1.3
_TOP_NOISE_V = 0.03
_MOST_TAIL = 0.15
_TAIL_NOISE_V = 0.004


@dataclass(frozen=True, eq=False)
class ChannelProbe:
    """The probe as one channel sees it. Times are from the start of the record."""

    plateau_start_ns: float  # when the laser pulse enters the fibre
    pulse_ns: float  # when it leaves, and the tissue's light begins
    background_v: Floats | None = None  # mean record in the air, less its offset; None to model it
    background_control_v: float = 0.0
    reflection: float = NOMINAL_REFLECTION

    @property
    def plateau_ns(self) -> float:
        """Light's round trip along the fibre, which is also how late the pulse's reflection comes."""
        return self.pulse_ns - self.plateau_start_ns


@dataclass(frozen=True, eq=False)
class Probe:
    """A fibre probe, as each channel sees it. Without `plateau_seen`, its length is only a guess."""

    channels: tuple[ChannelProbe, ...]
    plateau_seen: bool = True

    @property
    def pulse_ns(self) -> float:
        """When the tissue's light begins, from the start of the record: the median over the channels."""
        return float(np.median([channel.pulse_ns for channel in self.channels]))

    @property
    def fibre_length_m(self) -> float:
        """From the length of the plateau."""
        return self.channels[0].plateau_ns / _ROUND_TRIP_NS_PER_M


def measure_probe(
    shots: NDArray[np.int16],
    control_v: Sequence[float] | Floats,
    sampling: Sampling,
    calibration: Calibration,
    on_tissue_v: Floats | None = None,
) -> Probe:
    """Measure a probe from [channel, shot, sample] counts taken in the air, each channel at one gain.

    A channel with too faint a plateau takes its timing from `on_tissue_v`, mean records on tissue, if
    those are given, and otherwise from the clearest channel. Raises ProbeError if the shots are clipped,
    dark or on tissue.
    """
    channels = len(calibration.detectors)
    if shots.ndim != 3 or shots.shape[::2] != (channels, sampling.record_samples) or not shots.shape[1]:
        raise ProbeError(
            f"a background needs shots of {sampling.record_samples} samples on {channels} channels"
        )
    for channel, records in enumerate(shots, 1):
        if records.max() >= sampling.clip_high_count or records.min() <= sampling.clip_low_count:
            raise ProbeError(f"channel {channel}'s background is clipped; lift the probe or lower the gain")
    means_v = shots.mean(axis=1) * sampling.volts_per_count
    means_v -= np.median(means_v[:, :_FIRST_SAMPLES], axis=1, keepdims=True)
    noise_v = np.maximum([_noise(mean) for mean in means_v], sampling.volts_per_count / 100)
    shortest = round(MIN_PLATEAU_NS / sampling.sample_ns)

    boxes = [_best_box(mean, range(shortest, len(mean) - _FIRST_SAMPLES)) for mean in means_v]
    clearest = int(np.argmax([box.contrast / noise for box, noise in zip(boxes, noise_v, strict=True)]))
    start, end, contrast = boxes[clearest]
    if contrast < _CLEAR * noise_v[clearest]:
        raise ProbeError("the background is dark: no fibre plateau shows; check the laser, probe and gain")
    _refuse_tissue(means_v[clearest], start, end, sampling, clearest)
    start_ns, end_ns = _edges_ns(means_v[clearest], start, end, sampling)

    probes = []
    for channel, mean_v in enumerate(means_v):
        own_start, own_end, contrast = _best_box(mean_v, [end - start])
        delay_ns = 0.0
        if contrast >= _CLEAR * noise_v[channel]:
            _refuse_tissue(mean_v, own_start, own_end, sampling, channel)
            delay_ns = (own_start - start) * sampling.sample_ns
        elif on_tissue_v is not None:
            delay_ns = (_pulse_ns(on_tissue_v[channel], sampling) or end_ns) - end_ns
        baseline = mean_v[: max(round((start_ns + delay_ns - _BEFORE_PLATEAU_NS) / sampling.sample_ns), 1)]
        probes.append(
            ChannelProbe(start_ns + delay_ns, end_ns + delay_ns, mean_v - baseline.mean(), control_v[channel])
        )
    return Probe(tuple(probes))


def probe_from_tissue(on_tissue_v: Floats, sampling: Sampling) -> Probe:
    """Measure a probe that has no background, from each channel's mean record on tissue, in volts.

    Raises ProbeError if no channel shows a pulse.
    """
    found = [_pulse_ns(mean_v, sampling) for mean_v in on_tissue_v]
    if not any(found):
        raise ProbeError("no pulse shows in any channel")
    first_found_ns = next(pulse_ns for pulse_ns in found if pulse_ns)
    pulses_ns = [pulse_ns or first_found_ns for pulse_ns in found]
    best_contrast = float(_CLEAR)
    plateau_ns = 0.0
    for mean_v, pulse_ns in zip(on_tissue_v, pulses_ns, strict=True):
        before = mean_v[: max(round((pulse_ns - MIN_PLATEAU_NS) / sampling.sample_ns), 0)]
        if len(before) < 2 * _FIRST_SAMPLES:
            continue
        first = np.arange(_FIRST_SAMPLES, len(before) - 1)
        # The step that best splits the record into a baseline and a plateau.
        sums = np.cumsum(before - before.mean())[first - 1]
        contrast = (
            -sums * np.sqrt(1 / first + 1 / (len(before) - first)) / max(_noise(before), _LEAST_NOISE_V)
        )
        if contrast.max() > best_contrast:
            best_contrast = contrast.max()
            plateau_ns = pulse_ns - (first[contrast.argmax()] - 0.5) * sampling.sample_ns
    probes = (ChannelProbe(pulse_ns - (plateau_ns or 2 * MIN_PLATEAU_NS), pulse_ns) for pulse_ns in pulses_ns)
    return Probe(tuple(probes), plateau_seen=plateau_ns > 0)


class ProbeEdges:
    """Compares where records have the fibre's two ends with where a probe's background had them."""

    def __init__(self, probe: Probe, sampling: Sampling) -> None:
        self._probe = probe
        self._sampling = sampling
        # The plateau's start is found in the same way in both, so that the method's bias cancels.
        self._starts_ns = [
            None if each.background_v is None else self._start_ns(each.background_v, each.pulse_ns)
            for each in probe.channels
        ]

    def change_ns(self, means_v: Floats) -> float | None:
        """How much longer the round trip is in these mean records, if it is clearly another probe's."""
        ends_ns = []  # how far each channel's edges have shifted
        starts_ns = []
        for channel, start_ns, mean_v in zip(self._probe.channels, self._starts_ns, means_v, strict=True):
            edge_ns = _pulse_ns(mean_v, self._sampling)
            if edge_ns is not None and self._is_tissue(mean_v, edge_ns, channel):
                ends_ns.append(edge_ns - channel.pulse_ns)
                found_ns = None if start_ns is None else self._start_ns(mean_v, edge_ns)
                if start_ns is not None and found_ns is not None:
                    starts_ns.append(found_ns - start_ns)
        # One channel alone may be fooled, so the least of the channels' shifts counts.
        end_ns = min(ends_ns, key=abs, default=0.0)
        start_ns = min(starts_ns, key=abs, default=0.0)
        limit_ns = _SAME_PROBE_NS if starts_ns else _SAME_PULSE_NS
        for shift_ns in (end_ns - start_ns, end_ns, start_ns):
            if abs(shift_ns) > limit_ns:
                return shift_ns
        return None

    def _is_tissue(self, mean_v: Floats, edge_ns: float, channel: ChannelProbe) -> bool:
        """In the air there are two other rising edges: the plateau's start, and the ringing after its end."""
        edge = round(edge_ns / self._sampling.sample_ns)
        width = round(_STEP_NS / self._sampling.sample_ns)
        if abs(edge_ns - channel.plateau_start_ns) < MIN_PLATEAU_NS or edge < 2 * width:
            return False
        return bool(mean_v[edge : edge + width].max() > mean_v[edge - 2 * width : edge - width].max())

    def _start_ns(self, mean_v: Floats, pulse_ns: float) -> float | None:
        """The step up to the plateau, if it stands clear of everything before it."""
        width = round(_STEP_NS / self._sampling.sample_ns)
        sums = np.cumsum(mean_v[: max(round((pulse_ns - _STEP_NS) / self._sampling.sample_ns), 0)])
        if len(sums) <= 2 * width:
            return None
        steps_v = (sums[2 * width :] - 2 * sums[width:-width] + sums[: -2 * width]) / width
        best = int(steps_v.argmax())
        if best < _FIRST_SAMPLES or steps_v[best] <= _CLEAR * mean_v[:best].std():
            return None
        return (best + width) * self._sampling.sample_ns


def describe_change(change_ns: float) -> str:
    length = f"{abs(change_ns) / _ROUND_TRIP_NS_PER_M:.2f} m {'longer' if change_ns > 0 else 'shorter'}"
    return f"the probe was changed: its fibre seems {length} than the background's"


def require_same_probe(probe: Probe, on_tissue_v: Floats, sampling: Sampling) -> None:
    """Refuse a background that was taken with another probe than these mean records."""
    change_ns = ProbeEdges(probe, sampling).change_ns(on_tissue_v)
    if change_ns is not None:
        raise ProbeError(f"{describe_change(change_ns)}; give the background of the same probe")


def _noise(record: Floats) -> float:
    """The standard deviation of white noise on a record that is mostly smooth."""
    steps = np.sort(np.abs(record[1:] - record[:-1]))  # a tenth of np.median's time
    return float((steps[len(steps) // 2] + steps[(len(steps) - 1) // 2]) / 2 / _MEDIAN_STEP)


class _Box(NamedTuple):
    start: int
    end: int
    contrast: float


def _best_box(record: Floats, lengths: Sequence[int]) -> _Box:
    """The start and end of the stretch that stands highest above the rest, and its contrast.

    White noise gives any one stretch a contrast of its own standard deviation.
    """
    sums = np.r_[0, np.cumsum(record - record.mean())]
    best = _Box(0, 0, -np.inf)
    for length in lengths:
        responses = (sums[length:] - sums[:-length]) / np.sqrt(length * (1 - length / len(record)))
        start = int(responses.argmax())
        if responses[start] > best.contrast:
            best = _Box(start, start + length, responses[start])
    return best


def _refuse_tissue(mean_v: Floats, start: int, end: int, sampling: Sampling, channel: int) -> None:
    """In the air the fibre's glow is level and then stops. Tissue adds a pulse with a tail."""
    level_v = np.median(mean_v[start:end])
    per_ns = 1 / sampling.sample_ns
    tail = mean_v[end + round(2 * per_ns) : end + round(8 * per_ns)]
    # The fibre's near end may glint, so the first moments of the plateau do not count.
    top_v = mean_v[min(start + round(3 * per_ns), end - 1) : end + round(2 * per_ns)].max()
    shortest = end - start <= round(MIN_PLATEAU_NS * per_ns)
    has_a_peak = top_v > _MOST_TOP * level_v + _TOP_NOISE_V
    has_a_tail = tail.size > 0 and tail.mean() > _MOST_TAIL * level_v + _TAIL_NOISE_V
    if shortest or has_a_peak or has_a_tail:
        raise ProbeError(
            f"channel {channel + 1}'s background shows a pulse, so the probe is on tissue; hold it in the air"
        )


def _edges_ns(mean_v: Floats, start: int, end: int, sampling: Sampling) -> tuple[float, float]:
    """The plateau's two edges, each placed where a sharp step would enclose the same area."""
    heights = mean_v / np.median(mean_v[start:end])
    rise = heights[max(start - 2, 0) : start + 2]
    fall = heights[end - 2 : end + 2]
    start_at = start + 1.5 - rise.clip(0, 1).sum()
    end_at = end - 2.5 + fall.clip(0, 1).sum()
    return float(start_at * sampling.sample_ns), float(end_at * sampling.sample_ns)


def _pulse_ns(mean_v: Floats, sampling: Sampling) -> float | None:
    """The steepest point of the tissue's rising edge. A strong plateau has an edge of its own, earlier."""
    rises = mean_v[2:] - mean_v[:-2]
    if rises.max() < 2 * _CLEAR * max(_noise(mean_v), _LEAST_NOISE_V):
        return None
    steepest = int(rises.argmax())
    later = steepest + round(2 * MIN_PLATEAU_NS / sampling.sample_ns)
    if later < len(rises) and rises[later:].max() > _RINGING * rises[steepest]:
        steepest = later + int(rises[later:].argmax())
    return (steepest + 1) * sampling.sample_ns
