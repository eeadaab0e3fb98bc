"""A recording's raw shots through the kernel, with the tables and the model that the box had."""

from collections.abc import Callable, Iterator
from dataclasses import fields
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from flimcart.recording.reader import Recording
from flimcart.recording.scans import RecordedScan, recorded_scans, total_points
from flimcart_findings import Finding, Rule
from flimcart_kernel import CHAIN_REVISION, Calibration, InputError, Model, PointResults, Settings
from flimcart_kernel.arrays import Floats
from flimcart_protocol.codes import cuts_short
from flimcart_protocol.messages import Measurement
from flimcart_tools.lab.analysis.blocks import (
    LOST,
    NO_SHOTS,
    STATUS_NAMES,
    AnalyzedBlock,
    Identities,
    Shots,
    WaveformAnalysis,
    no_points,
    rule_in,
)
from flimcart_tools.lab.analysis.recorded.arrivals import Arrival, Arrivals
from flimcart_tools.lab.analysis.recorded.kernels import RecordedKernels
from flimcart_tools.lab.analysis.recorded.standing import recorded_standing

if TYPE_CHECKING:
    from flimcart.case.scan_map import ScanMap
    from flimcart.playback.recorded_case import RecordedCase

_BLOCK_POINTS = 512
_KERNEL_STATUSES = frozenset(STATUS_NAMES)

_Arrived = dict[int, Arrival]  # by row in a block


class RecordingAnalysis(WaveformAnalysis):
    """With no other arguments it repeats the box's work, and counts any point that differs in `differing`.

    `settings` gives the settings to use, from those that the box had. Other settings, or another
    calibration, need tables of their own, which are built from the recorded background.
    Without `calls`, points get lifetimes only.

    A recording from another revision of the chain gives what it recorded, unless a model, settings, a
    calibration or `rescore` asks for it to be worked out afresh.
    """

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
        self.points = total_points(self.scans)
        self.channels = recording.info.channels
        if not self.points:
            raise InputError(f"{recording.path}: no scan was recorded, so it has no points")
        self.simulated = any(scan.status.simulated for scan in self.scans.values())
        if calibration and calibration.simulated:
            self.simulated = True
        self.differing = 0
        self._without_shots = 0
        self._calibration = calibration
        self._case: RecordedCase | None = None  # once its points have been placed
        self._other_chain = recording.info.chain_revision != CHAIN_REVISION
        afresh = model or settings or calibration or (rescore and self._other_chain)
        self._as_recorded = calls and not afresh
        self._rescore = rescore
        self._arrivals = Arrivals(recording, self.scans)
        self._kernels = RecordedKernels(recording, self._arrivals, model, settings, calibration, calls=calls)

    def identities(self) -> Identities:
        scans = self.scans.values()

        def for_each_point(values: list[Any]) -> NDArray[Any]:
            return np.repeat(values, [scan.points for scan in scans])

        standings = [recorded_standing(scan.status, self.recording.info, self._calibration) for scan in scans]
        untrusted = [standing.why_untrusted is not None for standing in standings]
        sites = [_site_of(scan) for scan in scans]
        return Identities(
            numbers=np.arange(self.points),
            scans=for_each_point([scan.map for scan in scans]),
            contexts=for_each_point([scan.context for scan in scans]),
            untrusted=for_each_point(untrusted) if any(untrusted) else None,
            sites=for_each_point(sites) if any(sites) else None,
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
        scan_map = self._map(scan)
        return scan_map.tissue.judged().cavity if scan_map else None

    def recorded_finding(self, scan: int) -> Finding | None:
        scan_map = self._map(scan) if self._as_recorded and not self._rescore else None
        return scan_map.finding() if scan_map else None

    def rule(self, scan: int) -> Rule:
        if self._as_recorded:
            status = self._last_part(scan).status
            return Rule.of_model(status.finding_rule, status.region_threshold)
        return rule_in(self._kernels.models.get(scan))

    def is_cut_short(self, scan: int) -> bool:
        end = self._last_part(scan).end
        return not self.recording.complete if end is None else cuts_short(end)

    def timed_blocks(self) -> Iterator[tuple[AnalyzedBlock, Floats]]:
        arrivals = iter(self._arrivals)
        arrival = next(arrivals, None)
        origin_ns = next(scan.host_ns for scan in self.scans.values() if scan.points)
        for scan in self.scans.values():
            for first in range(scan.rows.start, scan.rows.stop, _BLOCK_POINTS):
                count = min(_BLOCK_POINTS, scan.rows.stop - first)
                arrived: _Arrived = {}
                while arrival and arrival.row < first + count:
                    if arrival.row >= first:
                        arrived[arrival.row - first] = arrival
                    arrival = next(arrivals, None)
                # Within a scan the box's clock gives the times, and between scans the host's.
                in_scan_ns = np.full(count, np.nan)
                for row, point in arrived.items():
                    in_scan_ns[row] = point.measurement.device_ns - (scan.device_ns or 0)
                times_s = (in_scan_ns + (scan.host_ns - origin_ns)) / 1e9
                yield self._analyze(scan, first, count, dict(sorted(arrived.items()))), times_s

    def caveats(self) -> Iterator[str]:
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

    def disagreement(self) -> str | None:
        if not self.differing:
            return None
        return (
            f"{self.differing} points differ from what the box gave: "
            f"analyze it with that box's flimcart, {self.recording.info.firmware_version}"
        )

    def one_point(self, point: int) -> Shots:
        scan = next(scan for scan in self.scans.values() if point < scan.rows.stop)
        arrival = next((each for each in self._arrivals if each.row == point and each.counts), None)
        if arrival:
            kernel = self._kernels.of(scan).by_reflection.get(arrival.measurement.reflection_measured)
            calibration = self._kernels.calibration(scan)
            if kernel and calibration:
                return Shots(kernel, calibration, *self._arrivals.shots([arrival]))
        raise InputError(f"{self.recording.path}: point {point} lacks raw shots or tables, so it has no fit")

    def _map(self, scan: int) -> "ScanMap | None":
        if self._case is None:
            return None
        return self._case.map_of(next(each for each in self._case.scans.values() if each.map == scan))

    def _last_part(self, scan: int) -> RecordedScan:
        """The scan itself, or the last that resumed it."""
        return [each for each in self.scans.values() if each.map == scan][-1]

    def _analyze(self, scan: RecordedScan, first_row: int, count: int, arrived: _Arrived) -> AnalyzedBlock:
        points = no_points(count, self.channels)
        status = np.full(count, LOST, object)
        measured: _Arrived = {}
        for row, point in arrived.items():
            if point.measurement.status in _KERNEL_STATUSES:
                measured[row] = point
            else:  # the box ran no kernel on it
                status[row] = str(point.measurement.status)
        shots = self._run_kernels(scan, measured, points, status)

        worked_out = [row for row in measured if status[row] != LOST]
        without_shots = [row for row in measured if status[row] == LOST]
        self._without_shots += len(without_shots)
        if not self._as_recorded:
            status[without_shots] = NO_SHOTS
        else:
            for row in measured if self._other_chain else without_shots:
                status[row] = str(measured[row].measurement.status)
                _take_recorded(points, row, measured[row].measurement)
            if not self._other_chain:
                from_box = [measured[row].measurement for row in worked_out]
                self.differing += _count_differing(points, status, worked_out, from_box)
        return AnalyzedBlock(first_row, status, points, tuple(shots))

    def _run_kernels(
        self, scan: RecordedScan, arrived: _Arrived, points: PointResults, status: NDArray[Any]
    ) -> list[tuple[list[int], Shots]]:
        """Fill in the rows that have raw shots and a kernel. Returns their shots, for `AnalyzedBlock`."""
        kernels = self._kernels.of(scan)
        calibration = self._kernels.calibration(scan)
        shots = []
        for reflection_measured, kernel in kernels.by_reflection.items():
            rows = [
                row
                for row, point in arrived.items()
                if point.counts and point.measurement.reflection_measured == reflection_measured
            ]
            if not rows:
                continue
            counts, control_v = self._arrivals.shots([arrived[row] for row in rows])
            if kernels.as_the_box:
                # What each score took from earlier points is recorded, so that a lost point changes no other.
                adaptation = [arrived[row].measurement.adaptation for row in rows]
                disturbed = [_was_disturbed(arrived[row].measurement) for row in rows]
                found = kernel.process_many(counts, control_v, adaptation, disturbed)
            else:
                found = kernel.process_many(counts, control_v)
            for field in fields(PointResults):
                getattr(points, field.name)[rows] = getattr(found, field.name)
            status[rows] = STATUS_NAMES[found.status]
            if calibration:
                shots.append((rows, Shots(kernel, calibration, counts, control_v)))
        return shots


def _site_of(scan: RecordedScan) -> str:
    return (scan.status.scan.site or "") if scan.status.scan else ""


def _was_disturbed(box: Measurement) -> bool:
    """Whether the box found pickup. A saturated point's status hides it, but it took every lifetime."""
    return box.status in ("interference", "saturated") and bool(np.isnan(box.lifetimes_ns).all())


def _count_differing(
    points: PointResults, status: NDArray[Any], rows: list[int], from_box: list[Measurement]
) -> int:
    """How many of these rows have another status, score or lifetime than the box gave."""
    if not rows:
        return 0
    ours = np.column_stack([points.score[rows], points.lifetimes_ns[rows]])
    theirs = np.array([(box.score, *box.lifetimes_ns) for box in from_box], float)
    same = ((ours == theirs) | (np.isnan(ours) & np.isnan(theirs))).all(axis=1)
    same &= status[rows] == np.array([box.status for box in from_box], object)
    return int(np.count_nonzero(~same))


def _take_recorded(points: PointResults, row: int, box: Measurement) -> None:
    """Give a row the box's results. It sends no residual or phasor, so ours stay where lifetimes agree."""
    other_lifetime = points.lifetimes_ns[row] != box.lifetimes_ns
    for values in (points.residuals, points.phasors_g, points.phasors_s):
        values[row, other_lifetime] = np.nan
    points.score[row] = np.nan if box.score is None else box.score
    points.lifetimes_ns[row] = box.lifetimes_ns
    points.snr_db[row] = box.snr_db
    points.intensities[row] = box.intensities
