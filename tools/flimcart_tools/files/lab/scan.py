"""The lab's scan `.tdms` files, laid out as docs/lab-files.md describes.

Each channel has a series of waveforms, shot after shot, and one of control voltages. A waveform is stored a
few shots after its voltage, so the two are brought back into step here, and the last point lacks some shots.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from nptdms import ChannelObject, GroupObject, RootObject, TdmsWriter
from numpy.typing import NDArray

from flimcart_kernel import SHOTS_PER_POINT, InputError
from flimcart_kernel.arrays import Floats
from flimcart_kernel.instrument.calibration import MAX_CHANNELS
from flimcart_tools.files.lab.cadence import DEFAULT_RATE_HZ
from flimcart_tools.files.lab.tdms import Group, Tdms, index_tdms, open_file, waveform_step_ns
from flimcart_tools.files.lab.volts import CLIPPED, Volts, file_sampling, mark_clipping, to_counts

MAX_RATE_HZ = 10_000
MAX_POINTS = 2_000_000  # over four hours
MAX_SHOTS_PER_POINT = 64

# Each channel's waveform is stored this long after the voltage that it was taken at.
_WAVEFORM_LAGS_MS = (4.28, 4.9563, 5.0427, 5.0427)
_BLOCK_SAMPLES = 1 << 20  # of each channel
_PIECE_SAMPLES = 1 << 17  # that are turned into counts at once, so that they stay in the processor's cache
_MAX_CONTROL_V = 100  # beyond this it is no voltage
_VOLTAGES_LOOKED_AT = 100_000  # to see how often the gain changes


@dataclass(frozen=True, eq=False)
class ScanBlock:
    """Points as `Kernel.process_many` takes them. Those that cannot be used are all zeros."""

    first_point: int
    shots: NDArray[np.int16]
    control_v: Floats
    incomplete: NDArray[np.bool_]  # the file lacks some of the point's shots
    not_finite: NDArray[np.bool_]  # a sample or a voltage is not a number


class LabScan:
    """An open scan file, from `open_scan`.

    `rate_assumed` and `shots_assumed` say that the file did not state those. If it is `cut_short`, then
    `lost_points` more than its `points` were declared.
    """

    def __init__(self, path: Path, tdms: Tdms, rate_hz: float | None) -> None:
        groups = _channel_groups(tdms)
        self.path = path
        self.channels = len(groups)
        self.simulated = bool(tdms.root.properties.get("simulated", False))
        self._waveforms = [group.series["waveform"] for group in groups]
        self._voltages = [group.series["voltage"] for group in groups]

        known_rate_hz = tdms.root.number("LaserRepRate") if rate_hz is None else rate_hz
        self.rate_assumed = known_rate_hz is None
        self.rate_hz = DEFAULT_RATE_HZ if known_rate_hz is None else known_rate_hz
        if not 1 <= self.rate_hz <= MAX_RATE_HZ:
            raise InputError(f"a laser rate of {self.rate_hz:g} Hz is not 1 to {MAX_RATE_HZ} Hz")
        self._lags = _lags(self.rate_hz)[: self.channels]

        lengths = {_record_samples(group) for group in groups}
        if len(lengths) > 1:
            raise InputError(f"its channels have different record lengths: {sorted(lengths)}")
        samples = lengths.pop()
        self.sampling = file_sampling(samples, waveform_step_ns(self._waveforms))
        self._shots = min(len(series) for series in self._waveforms) // samples

        stated_shots = tdms.root.number("WFAverage")
        self.shots_assumed = stated_shots is None and self._shots_per_voltage() == 1
        self.shots_per_point = round(stated_shots or self._older_shots_per_point())
        if not 1 <= self.shots_per_point <= MAX_SHOTS_PER_POINT:
            raise InputError(f"it has {self.shots_per_point} shots a point, not 1 to {MAX_SHOTS_PER_POINT}")
        self._voltages_per_point = [self._count_voltages_per_point(group) for group in groups]

        declared_points = self._declared_points(groups)
        self.points = self._stored_points()
        self.cut_short = tdms.cut_short or self.points < declared_points
        if self.cut_short:  # there, a last point without all its shots is one of those lost
            self.points = min(self._whole_points(), self.points)
        self.lost_points = declared_points - self.points
        if not self.points:
            cause = f"cut short, and all {self.lost_points} points lack a waveform or a voltage"
            raise InputError(cause if self.cut_short else "it holds no points")
        if self.points > MAX_POINTS:
            raise InputError(f"it has {self.points} points, past the limit of {MAX_POINTS}")

    @property
    def times_s(self) -> Floats:
        """Each point's time since the first."""
        return np.arange(self.points) * (self.shots_per_point / self.rate_hz)

    def caveats(self) -> Iterator[str]:
        """What the user should know of the file."""
        if self.cut_short:
            yield (
                f"cut short: {self.points} whole points were read, and {self.lost_points} that it "
                "declares were lost, with any that it never recorded"
            )
        if self.rate_assumed:
            yield f"it gives no laser rate, so times assume {self.rate_hz:g} Hz; --rate sets another"
        if self.shots_assumed:
            yield f"it gives no WFAverage; by its voltages, a point has {self.shots_per_point} shot(s)"

    def blocks(self) -> Iterator[ScanBlock]:
        """Every point in order, a few megabytes at a time."""
        point_samples = self.sampling.record_samples * max(self.shots_per_point, SHOTS_PER_POINT)
        size = max(_BLOCK_SAMPLES // point_samples, 1)
        for first in range(0, self.points, size):
            yield self.read(first, min(size, self.points - first))

    def read(self, first_point: int, points: int) -> ScanBlock:
        """So many points, from this one on."""
        whole = min(points, max(self._whole_points() - first_point, 0))
        block = ScanBlock(
            first_point,
            shots=np.empty((points, self.channels, SHOTS_PER_POINT, self.sampling.record_samples), np.int16),
            control_v=np.zeros((points, self.channels)),
            incomplete=np.arange(points) >= whole,
            not_finite=np.zeros(points, bool),
        )
        if whole:
            for channel in range(self.channels):
                self._read_channel(block, channel, whole)
        block.shots[block.incomplete | block.not_finite] = 0
        return block

    def _read_channel(self, block: ScanBlock, channel: int, points: int) -> None:
        """Fill in one channel of a block's first points, and note those that it spoils."""
        stride = self._voltages_per_point[channel]
        voltages = self._voltages[channel].read(block.first_point * stride, points * stride)
        voltages = voltages.astype(float).reshape(points, stride)
        spoilt = ~(np.abs(voltages) < _MAX_CONTROL_V).all(axis=1)

        counts = np.empty((points, self.shots_per_point, self.sampling.record_samples), np.int16)
        piece_points = max(_PIECE_SAMPLES // counts[0].size, 1)
        for first in range(0, points, piece_points):
            rows = slice(first, min(first + piece_points, points))
            volts = self._read_volts(channel, block.first_point + first, rows.stop - first)
            block.incomplete[rows] |= _has_unwritten_record(volts)
            finite = np.isfinite(volts)
            if not finite.all():
                spoilt[rows] |= ~finite.all(axis=(1, 2))
            volts[spoilt[rows]] = 0
            counts[rows] = to_counts(volts)
        mark_clipping(counts)

        voltages[spoilt] = 0
        block.not_finite[:points] |= spoilt
        block.shots[:points, channel] = _as_four_shots(counts)
        is_steady = (voltages == voltages[:, :1]).all()
        block.control_v[:points, channel] = voltages[:, 0] if is_steady else np.median(voltages, axis=1)

    def _read_volts(self, channel: int, first_point: int, points: int) -> Volts:
        """[point, shot, sample]."""
        samples = self.sampling.record_samples
        first_shot = first_point * self.shots_per_point + self._lags[channel]
        volts = self._waveforms[channel].read(first_shot * samples, points * self.shots_per_point * samples)
        return volts.reshape(points, self.shots_per_point, samples)

    def _declared_points(self, groups: list[Group]) -> int:
        in_segments = [series.declared // self.sampling.record_samples for series in self._waveforms]
        in_properties = [group.number("Num of points") or 0 for group in groups]  # which counts shots
        return int(max(*in_segments, *in_properties)) // self.shots_per_point

    def _stored_points(self) -> int:
        """How many points have voltages and shots in every channel, before the lag is allowed for."""
        strides = zip(self._voltages, self._voltages_per_point, strict=True)
        with_voltage = min(len(series) // stride for series, stride in strides)
        return min(self._shots // self.shots_per_point, with_voltage)

    def _whole_points(self) -> int:
        """How many points have all of their shots, once the lag is allowed for."""
        return max(self._shots - max(self._lags), 0) // self.shots_per_point

    def _shots_per_voltage(self) -> int:
        shots = self._waveforms[0].declared / self.sampling.record_samples
        return max(round(shots / max(self._voltages[0].declared, 1)), 1)

    def _older_shots_per_point(self) -> int:
        """The shots in a point, for a file that does not say.

        With a voltage for each point, the counts give it. With one for each shot, it is the largest divisor
        of four that no change of gain falls inside, since the gain changes only between points.
        """
        shots = self._shots_per_voltage()
        if shots > 1:
            return shots
        multiples = [SHOTS_PER_POINT]
        for series in self._voltages:
            voltages = series.read(0, min(len(series), _VOLTAGES_LOOKED_AT))
            first_shots_at_a_gain = np.flatnonzero(np.diff(voltages)) + 1
            multiples += first_shots_at_a_gain.tolist()
        return int(np.gcd.reduce(multiples))

    def _count_voltages_per_point(self, group: Group) -> int:
        """Older files have a voltage for each point, and newer ones a voltage for each shot."""
        shots = group.series["waveform"].declared / self.sampling.record_samples
        voltages = group.series["voltage"].declared
        one_a_shot = abs(voltages - shots) <= abs(voltages * self.shots_per_point - shots)
        return self.shots_per_point if one_a_shot else 1


@contextmanager
def open_scan(path: Path, rate_hz: float | None = None) -> Iterator[LabScan]:
    """Open a scan. `rate_hz` replaces the file's laser rate. Raises `InputError` for any other file."""
    with open_file(path) as file:
        try:
            scan = LabScan(path, index_tdms(file), rate_hz)
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
        yield scan


def write_simulated_scan(path: Path, points: int, blocks: Iterable[tuple[Floats, Floats]]) -> None:
    """Write blocks of [point, channel, shot, sample] volts and [point, channel] control voltages.

    As in the lab's files the waveforms trail the voltages, so the last point is incomplete.
    """
    root = RootObject({"WFAverage": SHOTS_PER_POINT, "LaserRepRate": DEFAULT_RATE_HZ, "Simulated": True})
    (lag,) = set(_lags(DEFAULT_RATE_HZ))
    held_back: Floats | None = None
    with TdmsWriter(path) as writer:
        for volts, control_v in blocks:
            _, channels, _, samples = volts.shape
            records = volts.swapaxes(0, 1).reshape(channels, -1, samples).astype(np.float32)
            leading = records[:, :lag] if held_back is None else held_back
            records = np.concatenate([leading, records], axis=1)
            held_back = records[:, -lag:]
            objects = [root]
            for channel, own in enumerate(records[:, :-lag]):
                name = f"Channel{channel + 1}"
                objects += [
                    GroupObject(name, {"Num of points": points * SHOTS_PER_POINT, "Data Length": samples}),
                    ChannelObject(name, "Waveform", own.ravel()),
                    ChannelObject(name, "Voltage", np.repeat(control_v[:, channel], SHOTS_PER_POINT)),
                ]
            writer.write_segment(objects)


def _lags(rate_hz: float) -> list[int]:
    """The shots by which each channel's waveforms trail its voltages, rounded as MATLAB does."""
    return [int(lag_ms / 1000 * rate_hz + 0.5) for lag_ms in _WAVEFORM_LAGS_MS]


def _channel_groups(tdms: Tdms) -> list[Group]:
    if tdms.holds("RawBgData") or ("background" in tdms.groups and not tdms.holds("Waveform")):
        raise InputError("a background file, where a scan is needed; are the scan and background swapped?")
    groups = tdms.numbered_channels()
    # A three-channel cart may still write an empty fourth group.
    while groups and not any(series.declared for series in groups[-1].series.values()):
        groups.pop()
    if not groups or not all({"waveform", "voltage"} <= group.series.keys() for group in groups):
        if tdms.cut_short:
            raise InputError("cut short before its first whole point")
        raise InputError("not a scan: it has no groups Channel1.. that each hold a Waveform and a Voltage")
    if len(groups) > MAX_CHANNELS:
        raise InputError(f"it has {len(groups)} channels, past the limit of {MAX_CHANNELS}")
    return groups


def _record_samples(group: Group) -> int:
    shots = group.number("Num of points")
    samples = group.number("Data Length")
    if samples is None and shots:
        samples = group.series["waveform"].declared / shots
    if not samples or samples % 1:
        raise InputError("its channels give no Data Length")
    return int(samples)


def _has_unwritten_record(volts: Volts) -> NDArray[np.bool_]:
    """Whether each point has a record of zeros. A digitizer has noise, so that one was never written."""
    unwritten = np.asarray(volts[:, :, 0] == 0)
    if unwritten.any():
        unwritten[unwritten] = ~volts[unwritten].any(axis=1)
    return np.asarray(unwritten.any(axis=1))


def _as_four_shots(counts: NDArray[np.int16]) -> NDArray[np.int16]:
    """The kernel takes four shots a point: fewer are repeated, and more are first averaged in groups."""
    shots = counts.shape[1]
    if shots == SHOTS_PER_POINT:
        return counts
    if shots > SHOTS_PER_POINT:
        groups = np.array_split(counts, SHOTS_PER_POINT, axis=1)
    elif SHOTS_PER_POINT % shots == 0:
        groups = [counts[:, [place % shots]] for place in range(SHOTS_PER_POINT)]
    else:  # three shots, and then their mean
        groups = [*np.split(counts, shots, axis=1), counts]
    means = [np.where(each.max(axis=1) == CLIPPED, CLIPPED, each.mean(axis=1).round()) for each in groups]
    return np.stack(means, axis=1).astype(np.int16)
