"""`flimcart analyze`: from either kind of scan to the table, the plot and the notes."""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from flimcart.recording.reader import Recording
from flimcart_kernel import Calibration, InputError, Model, Settings
from flimcart_tools.files.lab.scan import open_scan
from flimcart_tools.files.output import note, prepare_output, progress, replacing
from flimcart_tools.lab.analysis.point_table import PointTable
from flimcart_tools.lab.analysis.recording_analysis import RecordingAnalysis
from flimcart_tools.lab.analysis.scan_analysis import NAN_SAMPLES, ScanAnalysis


@dataclass(frozen=True)
class Request:
    scan: Path
    csv: Path
    inputs: tuple[Path | None, ...]
    calibration: Calibration | None
    model: Model | None
    lab_settings: bool
    min_snr_db: float | None
    plot: Path | None
    plot_point: int | None

    def settings(self, usual: Settings) -> Settings:
        if self.lab_settings:
            usual = Settings.lab()
        elif self.model:
            usual = replace(usual, **self.model.settings.features())
        return usual if self.min_snr_db is None else replace(usual, min_snr_db=self.min_snr_db)


def analyze_lab_scan(request: Request, background: Path | None, rate_hz: float | None) -> None:
    path, model = request.scan, request.model
    with open_scan(path, rate_hz) as scan:
        if request.calibration is None:
            raise InputError(f"{path}: give either its {scan.channels} detector files or --calibration")
        analysis = ScanAnalysis(scan, background, request.calibration, request.settings(Settings()), model)
        simulated = scan.simulated or request.calibration.simulated
        statuses = _write(request, analysis, scan.points, scan.channels, simulated)
    if model and not analysis.kernel.gives_calls:
        note("The model was trained on simulated data, so it gives calls only on a scan marked simulated.")
    if statuses[NAN_SAMPLES]:
        raise InputError(
            f"{path}: {statuses[NAN_SAMPLES]} point(s) hold NaN or infinite samples; "
            f"they have the status {NAN_SAMPLES} in {request.csv}, and the other rows are good"
        )


def analyze_recording(request: Request) -> None:
    changed = request.model or request.lab_settings or request.min_snr_db is not None
    with Recording(request.scan) as recording:
        settings = request.settings if changed else None
        analysis = RecordingAnalysis(recording, request.model, settings, request.calibration)
        _write(request, analysis, analysis.points, analysis.channels, analysis.simulated)
    if analysis.differing:
        raise InputError(
            f"{request.scan}: {analysis.differing} points differ from what the box gave: "
            f"analyze it with that box's flimcart, {recording.info.firmware_version}"
        )


def _write(
    request: Request, analysis: ScanAnalysis | RecordingAnalysis, points: int, channels: int, simulated: bool
) -> Counter[str]:
    if request.plot_point is not None and not 0 <= request.plot_point < points:
        raise InputError(
            f"{request.scan}: it has points 0 to {points - 1}, and no point {request.plot_point}"
        )
    for path in filter(None, (request.csv, request.plot)):
        prepare_output(path, request.inputs)
    statuses: Counter[str] = Counter()
    traces = []
    with replacing(request.csv) as file, progress("Points", points) as advance:
        table = PointTable(file, channels, simulated)
        for block, times_s in analysis.timed_blocks():
            table.add(block, times_s)
            statuses.update(block.status.tolist())
            if request.plot:
                traces.append(np.column_stack([times_s, block.points.lifetimes_ns]))
            advance(len(block.status))
    counts = ", ".join(f"{count} {status}" for status, count in statuses.most_common())
    note(f"Wrote {points} {'simulated ' * simulated}points to {request.csv}: {counts}.")
    for caveat in analysis.caveats():
        note(f"{request.scan}: {caveat}.")
    if request.plot:
        from flimcart_tools.lab.analysis.scan_plot import plot_scan

        trace, point = np.concatenate(traces), request.plot_point
        if point is None:
            usable = np.flatnonzero(np.isfinite(trace).all(axis=1))
            point = int(usable[len(usable) // 2]) if usable.size else 0
        title = f"{'SIMULATED: ' * simulated}{request.scan.name}, point {point}"
        plot_scan(request.plot, title, analysis.one_point(point), trace[point, 0], trace[:, 0], trace[:, 1:])
    return statuses
