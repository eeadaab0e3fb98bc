"""A points table's lifetimes through a model."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from flimcart_kernel import Caller, InputError, Model, why_no_calls
from flimcart_kernel.arrays import Floats
from flimcart_tools.files.points_table import PointsTable
from flimcart_tools.lab.analysis.blocks import AnalyzedBlock, Identities, no_points


class TableAnalysis:
    """Any scores in the table are set aside. `context` stands where the table names none."""

    def __init__(self, table: PointsTable, model: Model | None, context: str) -> None:
        if model and model.channels != table.channels:
            raise InputError(
                f"{table.path}: it has {table.channels} channel(s), but the model has {model.channels}"
            )
        self.points, self.channels, self.simulated = table.points, table.channels, table.simulated
        self._table, self._model = table, model
        self._contexts = np.where(table.contexts == "", context, table.contexts)

    def identities(self) -> Identities:
        return Identities(self._table.numbers, self._table.scans, self._contexts)

    def has_places(self) -> bool:
        return self._table.places_px is not None

    def places_px(self) -> Floats | None:
        return self._table.places_px

    def region_threshold(self, scan: int) -> float | None:
        return self._model.region_threshold if self._model else None

    def timed_blocks(self) -> Iterator[tuple[AnalyzedBlock, Floats]]:
        table, model = self._table, self._model
        points, status = no_points(self.points, self.channels), table.status.copy()
        points.lifetimes_ns[:] = table.lifetimes_ns
        if table.intensities is not None:
            points.intensities[:] = table.intensities
        if model:
            if model.spectrum and table.intensities is not None:
                # Blood was another model's verdict. A channel with no light has no lifetime to trust.
                status[
                    (status == "blood") & np.isfinite(table.lifetimes_ns + table.intensities).all(axis=1)
                ] = "ok"
                status[(status == "ok") & (table.intensities <= 0).any(axis=1)] = "weak"
            trusted = np.isin(
                self._contexts, [each for each in set(self._contexts) if not self._why_not(each)]
            )
            callable_rows = np.flatnonzero(trusted & (status == "ok"))
            in_scans = callable_rows[np.argsort(table.scans[callable_rows], kind="stable")]
            for rows in np.split(in_scans, np.flatnonzero(np.diff(table.scans[in_scans])) + 1):
                if rows.size:
                    self._call(model, rows, points.score, status)
        yield AnalyzedBlock(0, status, points), table.times_s

    def caveats(self) -> Iterator[str]:
        if self._model:
            yield from sorted({why for each in set(self._contexts.tolist()) if (why := self._why_not(each))})
            light = self._table.intensities
            unknown = np.ones(self.points, bool) if light is None else np.isnan(light).any(axis=1)
            if self._model.spectrum and (count := (unknown & (self._table.status == "ok")).sum()):
                yield f"{count} points have no intensities, so they were not checked for blood"

    def _why_not(self, context: str) -> str | None:
        return why_no_calls(self._model, self.simulated, context)

    def _call(self, model: Model, rows: NDArray[np.int64], scores: Floats, status: NDArray[np.str_]) -> None:
        """Each scan adapts to its patient afresh."""
        table = self._table
        intensities = None if table.intensities is None else table.intensities[rows]
        try:
            caller = Caller(model, self.simulated, self._contexts[rows[0]])
            calls = caller.call_lifetimes(table.lifetimes_ns[rows], intensities)
        except InputError as error:
            raise InputError(f"{table.path}: {error}") from error
        scores[rows], status[rows[calls.blood]] = calls.score, "blood"
