"""A points table's lifetimes through a model."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import polars as pl

from flimcart_findings import Rule
from flimcart_kernel import Caller, InputError, Model, why_no_calls
from flimcart_kernel.arrays import Floats
from flimcart_tools.files.tables.points_table import PointsTable
from flimcart_tools.lab.analysis.blocks import AnalyzedBlock, Identities, no_points, rule_in
from flimcart_tools.lab.places.placing import Placed, PlaceFiles
from flimcart_tools.lab.trained_with import other_lifetimes

_BLOCK_POINTS = 16_384


class TableAnalysis:
    """Any scores in the table are set aside. `context` stands where the table names none."""

    def __init__(
        self, table: PointsTable, model: Model | None, context: str, place_files: PlaceFiles
    ) -> None:
        if model and model.channels != table.channels:
            raise InputError(
                f"{table.path}: it has {table.channels} channel(s), but the model has {model.channels}"
            )
        self.points = table.points
        self.channels = table.channels
        self.simulated = table.simulated
        self._table = table
        self._model = model
        self._place_files = place_files
        self._contexts = np.where(table.contexts == "", context, table.contexts)
        self._named_contexts = pl.Series(self._contexts).unique().to_list()

    def identities(self) -> Identities:
        return Identities(self._table.numbers, self._table.scans, self._contexts)

    @cached_property
    def placed(self) -> Placed | None:
        return self._place_files.place(self._table.times_s, self._table.places_px)

    def has_places(self) -> bool:
        return self._table.places_px is not None or self._place_files.beam is not None

    def places_px(self) -> Floats | None:
        return self.placed.places_px if self.placed else None

    def mm_per_px(self, scan: int) -> float | None:
        return self._table.mm_per_px.get(scan)

    def rule(self, scan: int) -> Rule:
        return rule_in(self._model)

    def is_cut_short(self, scan: int) -> bool:
        return False

    def timed_blocks(self) -> Iterator[tuple[AnalyzedBlock, Floats]]:
        table = self._table
        callers = dict[int, Caller]()
        for first in range(0, self.points, _BLOCK_POINTS):
            rows = slice(first, first + _BLOCK_POINTS)
            status = table.status[rows].copy()
            block = AnalyzedBlock(first, status, no_points(len(status), self.channels))
            block.points.lifetimes_ns[:] = table.lifetimes_ns[rows]
            if table.intensities is not None:
                block.points.intensities[:] = table.intensities[rows]
            if table.snr_db is not None:
                block.points.snr_db[:] = table.snr_db[rows]
            if self._model:
                self._call(self._model, block, callers)
            yield block, table.times_s[rows]

    def caveats(self) -> Iterator[str]:
        yield from self._table.caveats
        if self.placed:
            yield from self.placed.notes
        if self._model:
            if other := other_lifetimes(self._model, self._table.lifetimes_by):
                yield other
            yield from sorted({why for each in self._named_contexts if (why := self._why_not(each))})
            light = self._table.intensities
            unknown = np.ones(self.points, bool) if light is None else np.isnan(light).any(axis=1)
            if self._model.spectrum and (count := (unknown & (self._table.status == "ok")).sum()):
                yield f"{count} points have no intensities, so they were not checked for blood"

    def _why_not(self, context: str) -> str | None:
        return why_no_calls(self._model, self.simulated, context)

    def _call(self, model: Model, block: AnalyzedBlock, callers: dict[int, Caller]) -> None:
        """Each scan has a caller of its own, which adapts to the patient afresh."""
        points, status = block.points, block.status
        scans = self._table.scans[block.rows]
        contexts = self._contexts[block.rows]
        has_light = self._table.intensities is not None
        if model.spectrum and has_light:
            # Blood was another model's verdict.
            whole = np.isfinite(points.lifetimes_ns + points.intensities).all(axis=1)
            status[(status == "blood") & whole] = "ok"
            status[(status == "ok") & self._table.unlit[block.rows]] = "weak"
        trusted = np.isin(contexts, [each for each in self._named_contexts if not self._why_not(each)])
        callable_rows = np.flatnonzero(trusted & (status == "ok"))
        in_scans = callable_rows[np.argsort(scans[callable_rows], kind="stable")]
        for rows in filter(len, np.split(in_scans, np.flatnonzero(np.diff(scans[in_scans])) + 1)):
            scan = int(scans[rows[0]])
            if scan not in callers:
                callers[scan] = Caller(model, self.simulated, contexts[rows[0]])
            try:
                intensities = points.intensities[rows] if has_light else None
                calls = callers[scan].call_lifetimes(points.lifetimes_ns[rows], intensities)
            except InputError as error:
                raise InputError(f"{self._table.path}: {error}") from error
            points.score[rows] = calls.score
            status[rows[calls.blood]] = "blood"
