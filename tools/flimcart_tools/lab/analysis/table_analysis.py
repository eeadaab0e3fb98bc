"""A points table's lifetimes through a model."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from flimcart_findings import Rule
from flimcart_kernel import Caller, InputError, Model, why_no_calls
from flimcart_kernel.arrays import Floats
from flimcart_tools.files.tables.points_table import PointsTable
from flimcart_tools.lab.analysis.blocks import (
    Analysis,
    AnalyzedBlock,
    Identities,
    no_points,
    rows_by_scan,
    rule_in,
)
from flimcart_tools.lab.places.placing import Placed, PlaceFiles
from flimcart_tools.lab.trained_with import no_site, other_lifetimes, other_site

_BLOCK_POINTS = 6000  # not a power of two, at which a matrix's rows fight over the cache


class TableAnalysis(Analysis):
    """Scores a table's points afresh, whatever scores it holds. `context` is for rows that name none."""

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
        unnamed = table.contexts == ""
        if unnamed.all():
            self._contexts = np.broadcast_to(context, table.points)
            named = {context}
        else:
            self._contexts = np.where(unnamed, context, table.contexts)
            named = set(self._contexts)
        # By context: why the model gives no calls there.
        reasons = {each: why_no_calls(model, table.simulated, each) for each in named}
        self._no_calls = {each: why for each, why in reasons.items() if why}
        self._scan_models = self._models_by_site(model) if model and model.sites else {}

    def identities(self) -> Identities:
        return Identities(self._table.numbers, self._table.scans, self._contexts)

    def placed(self) -> Placed | None:
        return self._placed

    def has_places(self) -> bool:
        return self._table.places_px is not None or self._place_files.gives_places()

    def mm_per_px(self, scan: int) -> float | None:
        return self._table.mm_per_px.get(scan)

    def rule(self, scan: int) -> Rule:
        return rule_in(self._scan_models.get(scan, self._model))

    def timed_blocks(self) -> Iterator[tuple[AnalyzedBlock, Floats]]:
        table = self._table
        callers: dict[int, Caller] = {}
        for first in range(0, self.points, _BLOCK_POINTS):
            rows = slice(first, first + _BLOCK_POINTS)
            status = table.status[rows].copy()
            points = no_points(len(status), self.channels, with_raw=False)
            points.lifetimes_ns[:] = table.lifetimes_ns[rows]
            if table.intensities is not None:
                points.intensities[:] = table.intensities[rows]
            if table.snr_db is not None:
                points.snr_db[:] = table.snr_db[rows]
            block = AnalyzedBlock(first, status, points)
            if self._model:
                self._call(self._model, block, callers)
            yield block, table.times_s[rows]

    def caveats(self) -> Iterator[str]:
        yield from self._table.caveats
        if self._placed:
            yield from self._placed.notes
        if self._model:
            yield from filter(None, self._model_caveats(self._model))

    @cached_property
    def _placed(self) -> Placed | None:
        return self._place_files.place(self._table.times_s, self._table.places_px)

    def _models_by_site(self, model: Model) -> dict[int, Model]:
        """The model of each scan that names its site. A scan adapts as a whole, so it can have only one."""
        models = {}
        for scan, names in self._table.sites.items():
            if len({model.site_named(name) for name in names}) > 1:
                raise InputError(
                    f"{self._table.path}: scan {scan} is of several sites ({', '.join(names):.80}): "
                    "give each its own number in a scan column, or choose one with --site"
                )
            models[scan] = model.for_site(names[0])
        return models

    def _model_caveats(self, model: Model) -> Iterator[str | None]:
        table = self._table
        yield other_lifetimes(model, table.lifetimes_by)
        yield from sorted(set(self._no_calls.values()))
        if model.sites:
            for name in dict.fromkeys(names[0] for names in table.sites.values()):
                yield other_site(model, name)
            if not np.isin(table.scans, list(table.sites)).all():
                yield no_site(model)
        if model.spectrum:
            unchecked = table.status == "ok"
            if table.intensities is not None:
                unchecked &= np.isnan(table.intensities).any(axis=1)
            if unchecked.any():
                yield f"{unchecked.sum()} points have no intensities, so they were not checked for blood"

    def _call(self, model: Model, block: AnalyzedBlock, callers: dict[int, Caller]) -> None:
        """Score a block's points. Each scan has a caller of its own, which adapts to the patient afresh."""
        points = block.points
        status = block.status
        contexts = self._contexts[block.rows]
        has_light = self._table.intensities is not None
        if model.spectrum and has_light:
            # Blood was another model's verdict, and this one judges afresh.
            whole = np.isfinite(points.lifetimes_ns + points.intensities).all(axis=1)
            status[(status == "blood") & whole] = "ok"
            status[(status == "ok") & self._table.unlit[block.rows]] = "weak"
        may_call = (status == "ok") & ~np.isin(contexts, list(self._no_calls))
        to_call = np.flatnonzero(may_call)
        for scan, places in rows_by_scan(self._table.scans[block.rows][to_call]):
            rows = to_call[places]
            if scan not in callers:
                callers[scan] = Caller(self._scan_models.get(scan, model), self.simulated, contexts[rows[0]])
            intensities = points.intensities[rows] if has_light else None
            try:
                calls = callers[scan].call_lifetimes(points.lifetimes_ns[rows], intensities)
            except InputError as error:
                raise InputError(f"{self._table.path}: {error}") from error
            points.score[rows] = calls.score
            status[rows[calls.blood]] = "blood"
