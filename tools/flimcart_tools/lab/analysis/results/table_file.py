"""The CSV of `flimcart analyze`: our columns, and then any that a points table had of its own."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import polars as pl
from numpy.typing import NDArray

from flimcart_tools.files.names import plain
from flimcart_tools.files.tables.formulas import as_text, with_guards
from flimcart_tools.files.tables.points_table import OwnColumn
from flimcart_tools.files.writing.outputs import Output
from flimcart_tools.lab.analysis.blocks import AnalyzedBlock
from flimcart_tools.lab.analysis.columns import Columns, Sink, labels_of

_DECIMALS = {
    "time_s": 5,
    "lifetime{}_ns": 4,
    "snr{}_db": 2,
    "intensity_ratio{}": 4,
    "residual{}": 5,
    "phasor_g{}": 5,
    "phasor_s{}": 5,
    "score": 6,
    "x_px": 2,
    "y_px": 2,
    "ch{}_tau{}_ns": 4,
    "ch{}_fraction{}": 4,
    "ch{}_reduced_chi{}": 3,
}
_OTHERS = ("point", "status", "intensity{}", "label", "simulated", "scan", "context", "piece", "untrusted")
_INTENSITY_DIGITS = 6
_CALLS = ("score", "label")


class TableFile:
    """A lab's column keeps its name and its cells. Our score or label then gives way, as `model_label`."""

    def __init__(self, own_columns: Sequence[OwnColumn] = ()) -> None:
        self._own = own_columns
        self._taken = {plain(each.name) for each in own_columns}

    def name_of(self, ours: str) -> str | None:
        """None for a measure that the lab's table has itself."""
        if ours not in _CALLS:
            return None if plain(ours) in self._taken else ours
        while plain(ours) in self._taken:
            ours = "model_" + ours
        return ours

    def with_own_columns(self, columns: Columns) -> list[tuple[str, NDArray[Any]]]:
        """A whole table's columns as the file names them. The lab's stay text."""
        ours = [(name, values) for key, values in columns.items() if (name := self.name_of(key))]
        return ours + [(each.name, each.cells.to_numpy()) for each in self._own]

    @contextmanager
    def writer(self, output: Output) -> Iterator[Sink]:
        """Gives a function that adds the next block's rows."""
        with output.draft() as draft, draft.open("wb") as file:

            def add(block: AnalyzedBlock, columns: Columns) -> None:
                names = {ours: name for ours in columns if (name := self.name_of(ours))}
                if block.first_point == 0:
                    header = [*names.values(), *(each.name for each in self._own)]
                    file.write(_as_csv([_text(pl.Series([name])) for name in header]))
                cells = [_cells(ours, pl.Series(columns[ours], nan_to_null=True)) for ours in names]
                cells += [_text(each.cells[block.rows]) for each in self._own]
                file.write(_as_csv(cells))

            yield add

    def is_earlier_result(self, output: Output) -> bool:
        """Unless someone has since added a column, or put labels or notes of their own in it."""
        try:
            with output.path.open(encoding="utf-8", newline="") as file:
                header = next(csv.reader([file.readline(1 << 16)]))
            ours = header[: len(header) - len(self._own)]
            if header[len(ours) :] != [as_text(each.name) for each in self._own] or not _are_ours(ours):
                return False
            calls = [ours.index(self.name_of(name) or name) for name in _CALLS]
            wanted = [*calls, *range(len(ours), len(header))]
            table = pl.scan_csv(output.path, has_header=False, skip_rows=1, infer_schema=False, glob=False)
            score, label, *own = table.select(pl.nth(wanted)).collect(engine="streaming")
            scores = score.cast(pl.Float64).to_numpy()
        except (ValueError, csv.Error, pl.exceptions.PolarsError):
            return False
        same_own = all(found.equals(_text(each.cells)) for found, each in zip(own, self._own, strict=True))
        return same_own and label.fill_null("").equals(pl.Series(labels_of(scores)))


def _form(name: str) -> str:
    return re.sub(r"\d", "{}", name)


def _are_ours(header: list[str]) -> bool:
    forms = {_form(re.sub("^(model_)+", "", name)) for name in header}
    return header[:3] == ["point", "time_s", "status"] and forms <= {*_DECIMALS, *_OTHERS}


def _cells(name: str, values: pl.Series) -> pl.Series:
    if values.dtype == pl.String:
        return _text(values)
    if not values.dtype.is_float() or values.null_count() == len(values):
        return values
    if _form(name) in _DECIMALS:
        return values.cast(pl.Decimal(38, _DECIMALS[_form(name)]), strict=False)
    return values.round_sig_figs(_INTENSITY_DIGITS)


def _text(cells: pl.Series) -> pl.Series:
    return with_guards(cells).replace("", None)


def _as_csv(cells: list[pl.Series]) -> bytes:
    frame = pl.DataFrame({str(index): each for index, each in enumerate(cells)})
    return frame.write_csv(include_header=False).encode()
