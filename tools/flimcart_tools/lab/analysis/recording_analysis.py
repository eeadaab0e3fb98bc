"""A recording's raw shots through the kernel, with the tables and the model that the box had."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace
from functools import lru_cache
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from flimcart.recording.reader import Recording
from flimcart_kernel import (
    REFLECTION_POINTS,
    Calibration,
    InputError,
    Kernel,
    Model,
    PointResults,
    PointStatus,
    Settings,
    Tables,
    build_tables,
    fit_reflection,
    measure_probe,
)
from flimcart_kernel.arrays import Floats
from flimcart_kernel.results import RAW_POINT
from flimcart_protocol.messages import SHOTS_PER_POINT, Measurement, Waveforms
from flimcart_tools.lab.analysis.scan_analysis import AnalyzedBlock, OnePoint
from flimcart_tools.recordings.recorded_scans import (
    STATUS_KINDS,
    RecordedScan,
    recorded_scans,
    status_in,
    total_points,
)

LOST = "lost"
NO_SHOTS = "no_raw_shots"

_BLOCK_POINTS = 512
_STATUS_NAMES = np.array([each.name.lower() for each in PointStatus])
_GAIN_SETTLING = "gain_settling"  # the box ran no kernel on it


@dataclass
class _Recorded:
    measurement: Measurement
    counts: bytes = b""


class RecordingAnalysis:
    """With no other arguments it repeats the box's work, and counts any point that differs in `differing`.

    `settings` gives the settings to use, from those that the box had. Other settings, or another
    calibration, need tables of their own, which are built from the recorded background.
    """

    def __init__(
        self,
        recording: Recording,
        model: Model | None = None,
        settings: Callable[[Settings], Settings] | None = None,
        calibration: Calibration | None = None,
        *,
        calls: bool = True,
    ) -> None:
        self.recording = recording
        self.scans = recorded_scans(recording)
        self.points, self.channels = total_points(self.scans), recording.info.channels
        if not self.points:
            raise InputError(f"{recording.path}: no scan was recorded, so it has no points")
        self.simulated = any(scan.status.simulated for scan in self.scans.values())
        self.simulated |= bool(calibration and calibration.simulated)
        self.differing = 0
        self._model, self._settings, self._calibration, self._calls = model, settings, calibration, calls
        self._as_the_box = not (model or settings or calibration) and calls
        self._counts: Counter[str] = Counter()
        self._file = lru_cache(8)(recording.file)
        self._scan: RecordedScan | None = None
        self._kernels: dict[bool, Kernel | None] = {}

    def timed_blocks(self) -> Iterator[tuple[AnalyzedBlock, Floats]]:
        """Every row in order, with its seconds since the first point."""
        arrivals = self._arrivals()
        arrival = next(arrivals, None)
        origin_ns = next(scan.host_ns for scan in self.scans.values() if scan.points)
        for scan in self.scans.values():
            for first in range(scan.rows.start, scan.rows.stop, _BLOCK_POINTS):
                rows: list[_Recorded | None] = [None] * min(_BLOCK_POINTS, scan.rows.stop - first)
                while arrival and arrival[0] < first + len(rows):
                    if arrival[0] >= first:
                        rows[arrival[0] - first] = arrival[1]
                    arrival = next(arrivals, None)
                since_ns = [
                    each.measurement.device_ns - (scan.device_ns or 0) if each else np.nan for each in rows
                ]
                yield (
                    self._analyze(scan, first, rows),
                    (np.array(since_ns) + (scan.host_ns - origin_ns)) / 1e9,
                )

    def caveats(self) -> Iterator[str]:
        """Complete once the blocks have been read."""
        yield from self.recording.flaws()
        if len(self.scans) > 1:
            yield "it holds " + ", ".join(map(str, self.scans.values()))
        if self._counts[NO_SHOTS]:
            outcome = "hold what the box reported" if self._as_the_box else "could not be scored again"
            yield f"{self._counts[NO_SHOTS]} points lack raw shots or tables, so their rows {outcome}"
        if self._counts["other_features"]:
            yield "the box's model was trained with other settings, so there are no calls; see --model"
        if self._counts["uncalled"]:
            yield "the model was trained on simulated data, so it gives no calls on these real pulses"

    def one_point(self, row: int) -> OnePoint:
        scan = next(scan for scan in self.scans.values() if row < scan.rows.stop)
        point = next((point for found, point in self._arrivals() if found == row and point.counts), None)
        kernel = point and self._kernel(scan, point.measurement.reflection_measured)
        if not (point and kernel):
            raise InputError(
                f"{self.recording.path}: point {row} lacks raw shots or tables, so it has no fit"
            )
        return OnePoint(kernel, self._calibration_of(scan), *self._shots([point]))

    def _arrivals(self) -> Iterator[tuple[int, _Recorded]]:
        """Raw shots follow their measurement, unless one of the two was lost."""
        case, held = self.recording.info.status.case, None
        for message, host_ns in self.recording.messages(Measurement, Waveforms, *STATUS_KINDS):
            if isinstance(message, Measurement):
                if held:
                    yield held
                scan = self.scans.get((case, message.scan))
                known = scan is not None and host_ns <= scan.ended_host_ns
                held = (scan.row(message.index), _Recorded(message)) if scan and known else None
            elif isinstance(message, Waveforms):
                if held and (message.scan, message.index) == (
                    held[1].measurement.scan,
                    held[1].measurement.index,
                ):
                    held[1].counts = message.counts
            elif status := status_in(message):
                case = status.case
        if held:
            yield held

    def _analyze(self, scan: RecordedScan, first_row: int, rows: list[_Recorded | None]) -> AnalyzedBlock:
        points, status = _no_points(len(rows), self.channels), np.full(len(rows), LOST, "U32")
        arrived = {at: point for at, point in enumerate(rows) if point}
        for at, point in list(arrived.items()):
            if point.measurement.status == _GAIN_SETTLING:
                status[at] = arrived.pop(at).measurement.status
        for measured in (False, True):
            some = {
                at: point
                for at, point in arrived.items()
                if point.counts and point.measurement.reflection_measured == measured
            }
            if some and (kernel := self._kernel(scan, measured)):
                found, places = kernel.process_many(*self._shots(list(some.values()))), list(some)
                for field in fields(PointResults):
                    getattr(points, field.name)[places] = getattr(found, field.name)
                status[places] = _STATUS_NAMES[found.status]
        for at, point in arrived.items():
            box = point.measurement
            score = np.nan if box.score is None else box.score
            if status[at] == LOST:
                self._counts[NO_SHOTS] += 1
                status[at] = box.status if self._as_the_box else NO_SHOTS
                if self._as_the_box:
                    points.score[at], points.lifetimes_ns[at] = score, box.lifetimes_ns
                    points.snr_db[at], points.intensities[at] = box.snr_db, box.intensities
            elif self._as_the_box:
                ours = [points.score[at], *points.lifetimes_ns[at]]
                same = np.array_equal(ours, [score, *box.lifetimes_ns], equal_nan=True)
                self.differing += not same or status[at] != box.status
        return AnalyzedBlock(first_row, status, points)

    def _shots(self, points: list[_Recorded]) -> tuple[NDArray[np.int16], Floats]:
        shape = len(points), self.channels, SHOTS_PER_POINT, self.recording.info.record_samples
        counts = np.frombuffer(b"".join(point.counts for point in points), "<i2")
        if counts.size != np.prod(shape):
            raise InputError(f"{self.recording.path}: the cart's channels or record length changed part way")
        return counts.reshape(shape).copy(), np.array([point.measurement.control_v for point in points])

    def _kernel(self, scan: RecordedScan, measured: bool) -> Kernel | None:
        """None if the recording lacks what it takes."""
        if scan is not self._scan:
            self._scan, self._kernels = scan, {}
        if measured not in self._kernels:
            self._kernels[measured] = None
            try:
                tables, model = self._tables(scan, measured), self._model
                if self._calls and not model and scan.status.model_sha256:
                    if not (content := self._file(scan.status.model_sha256)):
                        return None
                    model = Model.from_bytes(content)
                    if tables and model.settings.features() != tables.settings.features():
                        model = None
                        self._counts["other_features"] += 1
                if tables:
                    self._kernels[measured] = kernel = Kernel(tables, model, scan.status.simulated_input)
                    self._counts["uncalled"] += bool(model and not kernel.gives_calls)
            except InputError as error:
                raise InputError(f"{self.recording.path}: {error}") from error
        return self._kernels[measured]

    def _tables(self, scan: RecordedScan, measured: bool) -> Tables | None:
        background = scan.status.background
        if not (background and (content := self._file(background.tables_sha256))):
            return None
        tables = Tables.from_bytes(content)
        settings = self._settings(tables.settings) if self._settings else tables.settings
        if settings != tables.settings or self._calibration:
            if not (shots := self._file(background.shots_sha256)):
                raise InputError(
                    "its background's shots were not saved, so only the box's settings can be used"
                )
            calibration, sampling = self._calibration_of(scan), tables.sampling
            counts = np.frombuffer(shots, "<i2").reshape(self.channels, -1, sampling.record_samples)
            probe = measure_probe(counts, background.control_v, sampling, calibration)
            tables = build_tables(calibration, sampling, probe, settings)
            good = list(islice(self._usable_points(scan), REFLECTION_POINTS))
            return fit_reflection(tables, *self._shots(good)) if good else tables
        if not measured:
            return tables
        if scan.reflection is None:
            return None
        channels = zip(tables.channels, scan.reflection.delay_q8, scan.reflection.gain_q30, strict=True)
        return replace(
            tables,
            channels=tuple(
                replace(each, echo_delay_q8=delay, echo_gain_q30=gain) for each, delay, gain in channels
            ),
        )

    def _usable_points(self, scan: RecordedScan) -> Iterator[_Recorded]:
        for row, point in self._arrivals():
            if row >= scan.rows.stop:
                return
            if row >= scan.rows.start and point.counts and point.measurement.status == "ok":
                yield point

    def _calibration_of(self, scan: RecordedScan) -> Calibration:
        if self._calibration:
            if len(self._calibration.detectors) != self.channels:
                given = len(self._calibration.detectors)
                raise InputError(f"it has {self.channels} channels, but {given} detectors were given")
            return self._calibration
        if not (content := self._file(scan.status.calibration_sha256)):
            raise InputError("the box's calibration was not saved: give it with --calibration")
        return Calibration.from_bytes(content)


def _no_points(count: int, channels: int) -> PointResults:
    raw = np.zeros(count, RAW_POINT)
    raw["status"] = PointStatus.WEAK  # any but OK, so that a row that stays empty has no features
    by_channel = (np.full((count, channels), np.nan) for _ in fields(PointResults)[2:])
    return PointResults(raw, np.full(count, np.nan), *by_channel)
