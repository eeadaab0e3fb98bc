"""A recording's raw shots through the kernel, with the tables and the model that the box had."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from flimcart.recording.layout import status_in
from flimcart.recording.reader import Recording
from flimcart.recording.scans import (
    STATUS_KINDS,
    RecordedScan,
    recorded_scans,
    total_points,
)
from flimcart_findings import Finding, Rule
from flimcart_kernel import (
    CHAIN_REVISION,
    Calibration,
    InputError,
    Model,
    PointResults,
    Settings,
    reflection_points,
)
from flimcart_kernel.arrays import Floats
from flimcart_protocol.codes import cuts_short
from flimcart_protocol.messages import SHOTS_PER_POINT, Measurement, Waveforms
from flimcart_tools.lab.analysis.blocks import (
    STATUS_NAMES,
    AnalyzedBlock,
    Identities,
    Shots,
    no_points,
    rule_in,
)
from flimcart_tools.lab.analysis.recorded.kernels import RecordedKernels
from flimcart_tools.lab.analysis.recorded.standing import recorded_standing

if TYPE_CHECKING:
    from flimcart.case.scan_map import ScanMap
    from flimcart.playback.recorded_case import RecordedCase

LOST = "lost"
NO_SHOTS = "no_raw_shots"

_BLOCK_POINTS = 512


@dataclass
class _Recorded:
    measurement: Measurement
    counts: bytes = b""


class RecordingAnalysis:
    """With no other arguments it repeats the box's work, and counts any point that differs in `differing`.

    `settings` gives the settings to use, from those that the box had. Other settings, or another
    calibration, need tables of their own, which are built from the recorded background.

    A recording from another revision of the chain gives what it recorded, unless one of those, or
    `rescore`, asks for it to be worked out afresh.
    """

    placed = None

    def __init__(
        self,
        recording: Recording,
        model: Model | None = None,
        settings: Callable[[Settings], Settings] | None = None,
        calibration: Calibration | None = None,
        *,
        calls: bool = True,
        rescore: bool = False,
    ) -> None:
        self.recording = recording
        self.scans = recorded_scans(recording)
        self.points, self.channels = total_points(self.scans), recording.info.channels
        if not self.points:
            raise InputError(f"{recording.path}: no scan was recorded, so it has no points")
        self.simulated = any(scan.status.simulated for scan in self.scans.values())
        self.simulated |= bool(calibration and calibration.simulated)
        self.differing = 0
        self._calibration = calibration
        self._case: RecordedCase | None = None  # once its points have been placed
        self._other_chain = recording.info.chain_revision != CHAIN_REVISION
        self._as_recorded = calls and not (
            model or settings or calibration or (rescore and self._other_chain)
        )
        self._without_shots = 0
        self._kernels = RecordedKernels(recording, model, settings, calibration, calls, self._first_shots)

    def identities(self) -> Identities:
        scans = self.scans.values()
        counts = [scan.points for scan in scans]
        maps = [scan.map for scan in scans]
        contexts = [scan.context for scan in scans]
        revision = self.recording.info.chain_revision
        doubts = [
            bool(recorded_standing(scan.status, revision, self._calibration).why_untrusted) for scan in scans
        ]
        untrusted = np.repeat(doubts, counts) if any(doubts) else None
        return Identities(
            np.arange(self.points), np.repeat(maps, counts), np.repeat(contexts, counts), untrusted
        )

    def has_places(self) -> bool:
        return bool(self.recording.frames_host_ns)

    def places_px(self) -> Floats | None:
        from flimcart_tools.files.replaying import replayed  # it loads OpenCV

        self._case = self._case or replayed(self.recording.path)
        return self._case.anchors

    def mm_per_px(self, scan: int) -> float | None:
        scan_map = self._map(scan)
        return scan_map.finding().mm_per_px if scan_map else None

    def cavity(self, scan: int) -> dict[int, NDArray[np.float64]] | None:
        """The operator's outline, by piece, as a finding takes it."""
        scan_map = self._map(scan)
        return scan_map.tissue.judged().cavity if scan_map else None

    def recorded_finding(self, scan: int) -> Finding | None:
        """The case's own, unless the points have been scored again or were not placed."""
        scan_map = self._map(scan) if self._as_recorded else None
        return scan_map.finding() if scan_map else None

    def _map(self, scan: int) -> "ScanMap | None":
        if self._case is None:
            return None
        return self._case.map_of(next(each for each in self._case.scans.values() if each.map == scan))

    def rule(self, scan: int) -> Rule:
        if self._as_recorded:
            status = self._last_of(scan).status
            return Rule.of_model(status.finding_rule, status.region_threshold)
        return rule_in(self._kernels.models.get(scan))

    def is_cut_short(self, scan: int) -> bool:
        end = self._last_of(scan).end
        return not self.recording.complete if end is None else cuts_short(end)

    def _last_of(self, map_ordinal: int) -> RecordedScan:
        return [each for each in self.scans.values() if each.map == map_ordinal][-1]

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
        if self._other_chain:
            outcome = "are those recorded; see --rescore" if self._as_recorded else "were worked out afresh"
            theirs = self.recording.info.chain_revision
            yield f"revision {theirs} of the chain made it, and this is {CHAIN_REVISION}. Results {outcome}"
        if self._without_shots:
            outcome = "hold what the box reported" if self._as_recorded else "could not be scored again"
            yield f"{self._without_shots} points lack raw shots or tables, so their rows {outcome}"
        yield from self._kernels.caveats

    def one_point(self, row: int) -> Shots:
        scan = next(scan for scan in self.scans.values() if row < scan.rows.stop)
        point = next((point for found, point in self._arrivals() if found == row and point.counts), None)
        kernel = point and self._kernels.of(scan).by_reflection.get(point.measurement.reflection_measured)
        if not (point and kernel and (calibration := self._kernels.calibration(scan))):
            raise InputError(
                f"{self.recording.path}: point {row} lacks raw shots or tables, so it has no fit"
            )
        return Shots(kernel, calibration, *self._shots([point]))

    def _arrivals(self) -> Iterator[tuple[int, _Recorded]]:
        """Raw shots follow their measurement, unless one of the two was lost."""
        case = self.recording.info.status.case
        held = None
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
        points = no_points(len(rows), self.channels)
        status = np.full(len(rows), LOST, "U32")
        arrived = {at: point for at, point in enumerate(rows) if point}
        for at, point in list(arrived.items()):
            if point.measurement.status not in STATUS_NAMES:  # the box ran no kernel on it
                status[at] = arrived.pop(at).measurement.status
        kernels = self._kernels.of(scan)
        calibration = self._kernels.calibration(scan)
        runs = []
        for measured, kernel in kernels.by_reflection.items():
            some = {
                at: point
                for at, point in arrived.items()
                if point.counts and point.measurement.reflection_measured == measured
            }
            if some:
                shots = self._shots(list(some.values()))
                places = list(some)
                # What each score took from earlier points is recorded, so that a lost point changes no other.
                adaptation = [each.measurement.adaptation for each in some.values()]
                disturbed = [_was_disturbed(each.measurement) for each in some.values()]
                if kernels.as_the_box:
                    found = kernel.process_many(*shots, adaptation, disturbed)
                else:
                    found = kernel.process_many(*shots)
                for field in fields(PointResults):
                    getattr(points, field.name)[places] = getattr(found, field.name)
                status[places] = STATUS_NAMES[found.status]
                runs += [(places, Shots(kernel, calibration, *shots))] if calibration else []
        for at, point in arrived.items():
            box = point.measurement
            worked_out = status[at] != LOST
            self._without_shots += not worked_out
            if not self._as_recorded:
                status[at] = status[at] if worked_out else NO_SHOTS
            elif worked_out and not self._other_chain:
                self.differing += status[at] != box.status or not _same(points, at, box)
            else:
                status[at] = box.status
                _take_recorded(points, at, box)
        return AnalyzedBlock(first_row, status, points, tuple(runs))

    def _shots(self, points: list[_Recorded]) -> tuple[NDArray[np.int16], Floats]:
        shape = len(points), self.channels, SHOTS_PER_POINT, self.recording.info.record_samples
        counts = np.frombuffer(b"".join(point.counts for point in points), "<i2")
        if counts.size != np.prod(shape):
            raise InputError(f"{self.recording.path}: the cart's channels or record length changed part way")
        return counts.reshape(shape).copy(), np.array([point.measurement.control_v for point in points])

    def _first_shots(self, scan: RecordedScan) -> tuple[NDArray[np.int16], Floats] | None:
        good = list(islice(self._usable_points(scan), reflection_points(self.recording.info.sample_ns)))
        return self._shots(good) if good else None

    def _usable_points(self, scan: RecordedScan) -> Iterator[_Recorded]:
        for row, point in self._arrivals():
            if row >= scan.rows.stop:
                return
            if row >= scan.rows.start and point.counts and point.measurement.status == "ok":
                yield point


def _was_disturbed(box: Measurement) -> bool:
    """A saturated point's status hides its pickup, which still took every channel's lifetime."""
    return box.status in ("interference", "saturated") and bool(np.isnan(box.lifetimes_ns).all())


def _same(points: PointResults, row: int, box: Measurement) -> bool:
    ours = [points.score[row], *points.lifetimes_ns[row]]
    theirs = [box.score, *box.lifetimes_ns]
    return np.array_equal(ours, np.array(theirs, float), equal_nan=True)


def _take_recorded(points: PointResults, row: int, box: Measurement) -> None:
    """A residual or phasor is not recorded, so ours stands only where our lifetime is the box's."""
    for values in (points.residuals, points.phasors_g, points.phasors_s):
        values[row, points.lifetimes_ns[row] != box.lifetimes_ns] = np.nan
    points.score[row], points.lifetimes_ns[row] = np.nan if box.score is None else box.score, box.lifetimes_ns
    points.snr_db[row], points.intensities[row] = box.snr_db, box.intensities
