"""The CSV of `flimcart analyze`: our columns, and then any that a points table had of its own."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from flimcart_tools.files.names import plain
from flimcart_tools.files.tables.call_labels import labels_of
from flimcart_tools.files.tables.formulas import as_text, with_guards
from flimcart_tools.files.writing import csv_cells
from flimcart_tools.files.writing.outputs import Output
from flimcart_tools.lab.analysis.blocks import AnalyzedBlock
from flimcart_tools.lab.analysis.columns import Columns, Sink

if TYPE_CHECKING:
    from flimcart_tools.files.tables.points_table import OwnColumn

# Our columns, with {} for each digit in a name.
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
_SIGNIFICANT_DIGITS = {"intensity{}": 6}
_WHOLE_NUMBERS = ("point", "scan", "piece")
_WORDS = ("status", "label", "simulated", "context", "untrusted", "site")

_CALLS = ("score", "label")
_MAX_HEADER_CHARACTERS = 1 << 16


class TableFile:
    """Names and writes the table's columns.

    A lab's own column keeps its name and its cells. If it is called `label` or `score`, ours becomes
    `model_label` or `model_score`.
    """

    def __init__(self, own_columns: Sequence["OwnColumn"] = ()) -> None:
        self._own = own_columns
        self._taken = {plain(each.name) for each in own_columns}
        self._known_result: tuple[int, int, int] | None = None  # the inode, size and time of a file of ours

    def name_of(self, ours: str) -> str | None:
        """What the file calls one of our columns. None for a measure that the lab's table has itself."""
        if ours not in _CALLS:
            return None if plain(ours) in self._taken else ours
        while plain(ours) in self._taken:
            ours = "model_" + ours
        return ours

    def with_own_columns(self, columns: Columns) -> Columns:
        """A whole table as the file names it, with the lab's columns last. A repeated name gets a number."""
        table = {name: columns[ours] for ours, name in self._names(columns).items()}
        for column in self._own:
            table[unused_name(column.name, table)] = column.values()
        return table

    @contextmanager
    def writer(self, output: Output) -> Iterator[Sink]:
        """Gives a function that adds the next block's rows."""
        with output.draft() as draft, draft.open("wb") as file:

            def add(block: AnalyzedBlock, columns: Columns) -> None:
                names = self._names(columns)
                if block.first_point == 0:
                    file.write(self._header(list(names.values())))
                lines = csv_cells.csv_lines([_cells(ours, columns[ours]) for ours in names])
                file.write(self._with_own_cells(lines, block.rows) if self._own else lines)

            yield add

    def is_earlier_result(self, output: Output) -> bool:
        """Whether `analyze` wrote this file, and nobody has since added a column, labels or notes to it."""
        facts = output.path.stat()
        version = facts.st_ino, facts.st_size, facts.st_ctime_ns
        if version != self._known_result and self._is_as_written(output.path):
            self._known_result = version
        return version == self._known_result

    def _names(self, columns: Columns) -> dict[str, str]:
        """What the file calls each of our columns that it holds."""
        names = {ours: self.name_of(ours) for ours in columns}
        return {ours: name for ours, name in names.items() if name}

    def _header(self, names: list[str]) -> bytes:
        (ending,) = csv_cells.line_endings([[as_text(each.name) for each in self._own]])
        return (",".join(names) + (ending if self._own else "") + "\n").encode()

    def _with_own_cells(self, lines: bytes, rows: slice) -> bytes:
        own_cells = [with_guards(each.cells[rows]).to_list() for each in self._own]
        endings = csv_cells.line_endings(zip(*own_cells, strict=True))
        ours = lines.decode().removesuffix("\n").split("\n")
        return "".join([f"{line}{ending}\n" for line, ending in zip(ours, endings, strict=True)]).encode()

    def _is_as_written(self, path: Path) -> bool:
        import polars as pl  # only here, since loading it takes longer than writing a scan's table

        try:
            with path.open(encoding="utf-8", newline="") as file:
                header = next(csv.reader([file.readline(_MAX_HEADER_CHARACTERS)]))
            ours = header[: len(header) - len(self._own)]
            if header[len(ours) :] != [as_text(each.name) for each in self._own] or not _are_ours(ours):
                return False
            wanted = [ours.index(self.name_of(name) or name) for name in _CALLS]
            wanted += range(len(ours), len(header))
            table = pl.scan_csv(path, has_header=False, skip_rows=1, infer_schema=False, glob=False)
            score, label, *own = table.select(pl.nth(wanted)).collect(engine="streaming")
            scores = score.cast(pl.Float64).to_numpy()
        except (ValueError, csv.Error, pl.exceptions.PolarsError):
            return False
        for found, column in zip(own, self._own, strict=True):
            if not found.fill_null("").equals(with_guards(column.cells)):
                return False
        return label.fill_null("").equals(pl.Series(labels_of(scores)))


def unused_name(name: str, taken: Columns) -> str:
    """The name itself, or else with the lowest number from 2 that makes it new."""
    unused = name
    number = 1
    while unused in taken:
        number += 1
        unused = f"{name}_{number}"
    return unused


def _form(name: str) -> str:
    """A column's name with {} for each digit, as the tables of formats above have it."""
    return re.sub(r"\d", "{}", name)


def _are_ours(header: list[str]) -> bool:
    forms = {_form(re.sub("^(model_)+", "", name)) for name in header}
    known = {*_DECIMALS, *_SIGNIFICANT_DIGITS, *_WHOLE_NUMBERS, *_WORDS}
    return header[:3] == ["point", "time_s", "status"] and forms <= known


def _cells(name: str, values: NDArray[Any]) -> csv_cells.Cells:
    form = _form(name)
    if form in _DECIMALS:
        return csv_cells.fixed_cells(values, _DECIMALS[form])
    if form in _SIGNIFICANT_DIGITS:
        return csv_cells.significant_cells(values, _SIGNIFICANT_DIGITS[form])
    if form in _WHOLE_NUMBERS:
        return csv_cells.whole_cells(values)
    return csv_cells.word_cells(values)
