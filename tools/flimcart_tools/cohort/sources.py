"""The kinds of scan that a cohort may list, behind one interface."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from flimcart_kernel import Calibration, InputError, Settings
from flimcart_kernel.calibration import Floats
from flimcart_tools.analysis.scan_analysis import ScanAnalysis, matching_background
from flimcart_tools.lab_files.scan import open_scan


@dataclass(frozen=True, eq=False)
class Source:
    """A scan that has been checked, but not yet run through the kernel. It is sent to a worker process."""

    points: int  # as `flimcart analyze` numbers them
    channels: int
    simulated: bool
    features_ns: Callable[[Settings], Floats]  # a row for every point, NaN where it is not ok
    caveats: tuple[str, ...] = ()


def open_source(path: Path, background: Path | None, calibration: Calibration | None) -> Source:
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
