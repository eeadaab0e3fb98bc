"""A scan: each point to the host as it comes, until something stops the light."""

import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from flimcart_firmware.beam.beam_timing import BeamTiming
from flimcart_firmware.link.host_session import NEVER_NS, HostSession, Refusal
from flimcart_firmware.measuring.case import Case
from flimcart_firmware.measuring.point_reader import PointReader
from flimcart_firmware.measuring.shots.acquisition import RawPoint
from flimcart_firmware.measuring.shots.peak_curve import FIRST_GAIN, control_v_for
from flimcart_firmware.procedures.emission import Emission
from flimcart_firmware.procedures.steps import Steps
from flimcart_protocol.codes import Ending, PointStatus, State
from flimcart_protocol.messages import Scan, StartScan, Waveforms

_DRAIN_NS = 150_000_000  # after the gate shuts, for the last shots and frames to arrive
_MAX_SCANS = 1_000_000
_ON_TISSUE = (PointStatus.OK, PointStatus.BLOOD)


def next_scan(case: Case, command: StartScan) -> Scan:
    """The scan after the case's last, which the box or else its host knows. If resumed, in that context."""
    last = case.scan
    if last is None or last.number < command.last_number:
        last_number = command.last_number
        last_resumes = command.last_resumes
        last_context = command.context
    else:
        last_number = last.number
        last_resumes = last.resumes
        last_context = last.context
    if not 0 <= last_number < _MAX_SCANS or not 0 <= (last_resumes or 0) <= last_number:
        raise Refusal("bad_command", f"a case's scans are numbered from 1 to {_MAX_SCANS}")
    context = command.context
    resumes = None
    site = command.site
    if command.resume:
        if not last_number or last_context == "standard":
            raise Refusal("no_scan", "this case has no scan to resume: start a new one")
        context = last_context
        resumes = last_resumes or last_number
        if last and last.number == last_number:
            site = last.site
    if not last_number and case.taken_up and command.last_unknown:
        # Number 1 is left for any scans that both ends have forgotten. The gap tells every host,
        # watcher and reader of a recording that it has only part of the case.
        last_number = 1
    return Scan(
        case=case.identifier,
        number=last_number + 1,
        context=context,
        started_device_ns=0,
        points=0,
        end=None,
        resumes=resumes,
        site=site,
    )


def _waveforms(measurement: dict[str, Any], point: RawPoint) -> Waveforms:
    return Waveforms(
        scan=measurement["scan"],
        index=measurement["index"],
        control_v=measurement["control_v"],
        counts=point.to_bytes(),
    )


class Scanner:
    def __init__(
        self,
        emission: Emission,
        host: HostSession,
        timing: BeamTiming,
        counters: defaultdict[str, int],
    ) -> None:
        self.tissue_ns = NEVER_NS  # of the latest point that showed tissue
        self._emission = emission
        self._host = host
        self._timing = timing
        self._counters = counters
        self._reader: PointReader | None = None
        self._processing_ns: list[int] = []

    def progress(self, scan: Scan | None) -> Scan | None:
        """The same scan, with the points made so far if it is the one under way."""
        if scan and self._reader and not scan.end:
            return replace(scan, points=self._reader.points)
        return scan

    def take_processing_us(self) -> tuple[float, float]:
        """The mean and the longest time for a point, since the last call."""
        times_ns = self._processing_ns or [0]
        self._processing_ns = []
        return sum(times_ns) / len(times_ns) / 1000, max(times_ns) / 1000

    def run(self, case: Case, scan: Scan, reader: PointReader, began: Callable[[], None]) -> Steps[None]:
        """Scan until the light goes out. `began` is called once the light is on."""
        assert case.background is not None
        emission = self._emission
        with emission.acquiring(State.SCANNING, on_standard=scan.context == "standard"):
            opened_ns = yield from emission.open(control_v_for(case.background.calibration, FIRST_GAIN))
            case.scan = replace(scan, started_device_ns=opened_ns)
            self._reader = reader
            began()
            try:
                while emission.gate_open:
                    self._send_points(reader)
                    if reader.watch.change:
                        emission.stop(Ending.PROBE_CHANGED)
                    yield
                drained_ns = emission.now() + _DRAIN_NS + (self._timing.delay_ns or 0)
                while emission.now() < drained_ns:
                    self._send_points(reader)
                    yield
                self._send_points(reader)
            finally:
                if reader.watch.change:
                    case.drop_background(reader.watch.change)
                end = Ending.FAULT if emission.gate_open else emission.stop_reason
                case.scan = replace(case.scan, points=reader.points, end=end)
                self._reader = None

    def _send_points(self, reader: PointReader) -> None:
        points = self._emission.points
        host = self._host
        while points:
            began_ns = time.perf_counter_ns()
            point = points.popleft()
            measurement = reader.read(point)
            host.send_map(measurement)
            if host.waveforms_every and measurement["index"] % host.waveforms_every == 0:
                host.send(_waveforms(measurement, point))
            if measurement["status"] in _ON_TISSUE:
                self.tissue_ns = point.device_ns
            self._counters["points"] += 1
            self._processing_ns.append(time.perf_counter_ns() - began_ns)
