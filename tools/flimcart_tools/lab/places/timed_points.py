"""A scan's points with their times, and no lifetimes: all that placing them takes."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from flimcart_kernel.arrays import Floats
from flimcart_tools.files.lab.scan import open_scan
from flimcart_tools.files.scan_kinds import holds_lifetimes


class TimedPoints(NamedTuple):
    numbers: NDArray[np.int64]
    scans: NDArray[np.int64]
    times_s: Floats
    places_px: Floats | None  # a table's own
    simulated: bool
    caveats: tuple[str, ...] = ()


def read_timed_points(path: Path, rate_hz: float | None) -> TimedPoints:
    """Read a lab scan, the lab's results or a points table. `rate_hz` is for a file with no rate."""
    if holds_lifetimes(path):
        from flimcart_tools.files.lab.results import read_lifetimes  # it loads polars

        table = read_lifetimes(path, rate_hz=rate_hz)
        assert table
        table.require_pixels()
        return TimedPoints(table.numbers, table.scans, table.times_s, table.places_px, table.simulated)
    with open_scan(path, rate_hz) as scan:
        scans = np.ones(scan.points, np.int64)
        caveats = tuple(scan.caveats())
        return TimedPoints(np.arange(scan.points), scans, scan.times_s, None, scan.simulated, caveats)
