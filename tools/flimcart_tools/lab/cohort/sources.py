"""The kinds of scan that a cohort may list, behind one interface."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from flimcart.errors import RecordingError
from flimcart.recording.reader import Recording, is_recording
from flimcart_kernel import Calibration, InputError, Settings
from flimcart_kernel.arrays import Floats
from flimcart_tools.files.lab.scan import open_scan
from flimcart_tools.lab.analysis.recording_analysis import RecordingAnalysis
from flimcart_tools.lab.analysis.scan_analysis import ScanAnalysis, matching_background


@dataclass(frozen=True, eq=False)
class Source:
    """A scan that has been checked, but not yet run through the kernel. It is sent to a worker process."""

    points: int  # as `flimcart analyze` numbers them
    channels: int
    simulated: bool
    features_ns: Callable[[Settings], Floats]  # a row for every point, NaN where it is not ok
    caveats: tuple[str, ...] = ()
    cases: NDArray[np.int32] | None = None  # of a recording's points, from 1; 0 where a scan is not in use


def open_source(
    path: Path, background: Path | None, calibration: Calibration | None, contexts: Collection[str]
) -> Source:
    """A recording brings its own background and calibration, and only scans of these contexts are in use."""
    if is_recording(path):
        if background or calibration:
            raise InputError(f"{path}: a recording has its own background and detectors: leave those empty")
        try:
            return _open_recording(path, contexts)
        except RecordingError as error:
            raise InputError(str(error)) from error
    with open_scan(path) as scan:
        if calibration is None:
            raise InputError(f"{path}: a lab scan needs detector1, detector2 and detector3")
        matching_background(scan, background, calibration)
        return Source(
            scan.points,
            scan.channels,
            scan.simulated or calibration.simulated,
            partial(_lab_features, path, background, calibration),
            (f"cut short; {scan.lost_points} points were lost",) if scan.cut_short else (),
        )


def _lab_features(
    path: Path, background: Path | None, calibration: Calibration, settings: Settings
) -> Floats:
    with open_scan(path) as scan:
        blocks = ScanAnalysis(scan, background, calibration, settings).blocks()
        return np.concatenate([block.points.features_ns for block in blocks])


def _open_recording(path: Path, contexts: Collection[str]) -> Source:
    with Recording(path) as recording:
        analysis = RecordingAnalysis(recording)
        scans, caveats = analysis.scans.values(), recording.flaws()
        if not (used := [scan for scan in scans if scan.context in contexts and scan.points]):
            held = ", ".join(map(str, scans))
            raise InputError(f"{path}: no {' or '.join(contexts)} scan, only {held}: see --contexts")
        numbers: dict[str, int] = {}
        cases = np.zeros(analysis.points, np.int32)
        for scan in used:
            if not (scan.status.background and recording.file(scan.status.background.tables_sha256)):
                raise InputError(
                    f"{path}: {scan} was saved without raw shots or tables, so it has no features"
                )
            cases[scan.rows] = numbers.setdefault(scan.status.case, len(numbers) + 1)
    caveats += [f"{scan} is left out" for scan in scans if scan.context not in contexts]
    features_ns = partial(_recorded_features, path)
    return Source(analysis.points, analysis.channels, analysis.simulated, features_ns, tuple(caveats), cases)


def _recorded_features(path: Path, settings: Settings) -> Floats:
    with Recording(path) as recording:
        analysis = RecordingAnalysis(recording, settings=lambda _: settings, calls=False)
        return np.concatenate([block.points.features_ns for block, _ in analysis.timed_blocks()])
