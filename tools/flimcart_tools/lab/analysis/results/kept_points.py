"""What findings, maps and plots need of every point, kept while the blocks go by."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from flimcart.tracking.anchors import Anchors
from flimcart_findings import Points
from flimcart_kernel.arrays import Floats
from flimcart_protocol.codes import PointStatus
from flimcart_tools.lab.analysis.blocks import Analysis, AnalyzedBlock, rows_by_scan
from flimcart_tools.lab.analysis.columns import Columns


class KeptPoints:
    """Arrays with a row for each point. `add` is the sink that fills them."""

    def __init__(self, analysis: Analysis, places_px: Floats | None) -> None:
        count = analysis.points
        self.has_places = places_px is not None
        self.xy_px = np.broadcast_to(np.nan, (count, 2)) if places_px is None else np.asarray(places_px)
        self.status = np.empty(count, object)
        self.scores = np.empty(count)
        self._pieces = places_px.piece if isinstance(places_px, Anchors) else None
        self._scan_numbers = analysis.identities().scans
        self._channels = analysis.channels
        # A column that has had no value yet is absent, and takes no memory.
        self._columns: dict[str, Floats] = {}

    def add(self, block: AnalyzedBlock, columns: Columns) -> None:
        self.status[block.rows] = block.status
        self.scores[block.rows] = block.points.score
        for name in ("time_s", *self._names("lifetime{}_ns", "intensity{}", "snr{}_db")):
            if name not in self._columns and np.isfinite(columns[name]).any():
                self._columns[name] = np.full(len(self.scores), np.nan)
            if name in self._columns:
                self._columns[name][block.rows] = columns[name]

    @cached_property
    def scans(self) -> dict[int, NDArray[np.intp]]:
        """Each scan's rows, by its number."""
        return dict(rows_by_scan(self._scan_numbers))

    def column(self, name: str) -> Floats:
        """`time_s`, or a channel's lifetimes, intensities or signal-to-noise ratios, by the table's name."""
        return self._columns.get(name, np.broadcast_to(np.nan, len(self.scores)))

    def points(self, rows: NDArray[np.intp]) -> Points:
        """These rows as a finding takes them."""

        def by_channel(pattern: str) -> Floats:
            return np.column_stack([self.column(name)[rows] for name in self._names(pattern)])

        return Points(
            self.xy_px[rows],
            self.scores[rows],
            by_channel("lifetime{}_ns"),
            by_channel("intensity{}"),
            by_channel("snr{}_db"),
            self.status[rows] == PointStatus.BLOOD.value,
            None if self._pieces is None else self._pieces[rows],
        )

    def _names(self, *patterns: str) -> list[str]:
        return [pattern.format(number + 1) for pattern in patterns for number in range(self._channels)]
