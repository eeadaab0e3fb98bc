"""Tables as people and spreadsheets save them.

The header is looked for near the top, under each separator in turn. The rows below it are gathered a piece
at a time into columns of text, which become numbers only when they are asked for.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from flimcart_kernel import InputError
from flimcart_kernel.arrays import Floats
from flimcart_tools.files.names import plain
from flimcart_tools.files.tables.cells import Reading, as_columns, readings
from flimcart_tools.files.tables.formulas import without_guards
from flimcart_tools.files.tables.numbers import first_in_doubt, parse_numbers, shown_decimal_mark
from flimcart_tools.files.text import MAX_BYTES

MAX_COLUMNS = 1024

_HEADER_WITHIN_ROWS = 200
_MOST_ROWS_OF_UNITS = 2
_SLICE_ROWS = 1 << 16  # that are turned into numbers at once, which bounds the memory that it takes
_FIRST_LOOK_ROWS = 256  # the decimal mark nearly always shows in these
_LIKE_A_NUMBER = re.compile(r"[-−+\d.,'eE ]*\d[.,]?")
_STARTS_AS_A_NUMBER = re.compile(r"[+-]?[.,]?\d")
_OTHER_TIME_UNITS = re.compile(
    r"[\[(]?\s*([fpuµμm]?s(ec)?|(pico|micro|milli)?seconds?|ch(an(nel)?s?)?|bins?)\s*[\])]?"
)


class MissingColumns(InputError):
    """No line of the file names the columns that were asked for."""


@dataclass(frozen=True, slots=True)
class Row:
    """One row of a sheet. `line` is its number in the file, from 1."""

    sheet: "Sheet"
    line: int
    cells: Sequence[str]

    @property
    def path(self) -> Path:
        return self.sheet.path

    def __getitem__(self, column: str) -> str:
        """The cell's text, which is empty if the file has no such column."""
        index = self.sheet.index(column)
        return "" if index is None else self.cells[index]

    def error(self, cause: str) -> InputError:
        """An error to raise, which names the file and this row."""
        return InputError(f"{self.path}, row {self.line}: {cause}")


@dataclass(eq=False)
class Sheet:
    """A table's cells. Columns are asked for by name, without regard to case, spaces or punctuation."""

    path: Path
    header: list[str]  # as the file spells it
    separator: str  # empty for a workbook
    _cells: pl.DataFrame  # a column of text for each of the header's, and last the rows' numbers

    def __len__(self) -> int:
        return self._cells.height

    @property
    def rows(self) -> list[Row]:
        """Every row, for a short table. Read a long one by its columns."""
        return [Row(self, line, cells) for *cells, line in self._cells.iter_rows()]

    def row(self, index: int) -> Row:
        *cells, line = self._cells.row(int(index))
        return Row(self, line, cells)

    def index(self, column: str) -> int | None:
        """The column's place, or None. Raises `InputError` if two have that name."""
        found = self._indices.get(plain(column), [])
        if len(found) > 1:
            raise InputError(f"{self.path}: more than one column is called {plain(column)}")
        return found[0] if found else None

    def has(self, column: str) -> bool:
        return plain(column) in self._indices

    def text(self, column: str | int) -> pl.Series:
        """A column's cells, by its name or place. All are empty if the file has no such column."""
        index = column if isinstance(column, int) else self.index(column)
        return pl.repeat("", len(self), eager=True) if index is None else self._cells.to_series(index)

    def only(self, rows: pl.Series | NDArray[np.bool_]) -> "Sheet":
        """A sheet of the rows that this mask picks."""
        return Sheet(self.path, self.header, self.separator, self._cells.filter(rows))

    def forget(self, columns: Iterable[str]) -> None:
        """Let go of these columns, to free their memory. The sheet then no longer has them."""
        forgotten = {self.index(column) for column in columns}
        kept = [index for index in range(len(self.header)) if index not in forgotten]
        self._cells = self._cells[:, [*kept, len(self.header)]]
        self.header = [self.header[index] for index in kept]
        del self._indices

    def drop_units(self, in_ns: Sequence[str], others: Sequence[str]) -> None:
        """Drop the rows of units and comments that Origin and others put under the header.

        Such a row has no number in any of these columns. Raises `InputError` if it gives another unit of time
        for one of `in_ns`.
        """
        for _ in range(_MOST_ROWS_OF_UNITS):
            if not self:
                return
            row = self.row(0)
            if any(_LIKE_A_NUMBER.fullmatch(row[column]) for column in (*in_ns, *others)):
                return
            for column in in_ns:
                if _OTHER_TIME_UNITS.fullmatch(row[column].lower()):
                    raise row.error(f"its {column} is in {row[column]}; give it in ns")
            self._cells = self._cells.slice(1)

    def numbers(self, *columns: str, counts: bool = False, gaps: bool = False) -> list[Floats]:
        """The columns as finite numbers, under the one decimal mark that they show between them.

        `counts` says that they are whole numbers, so that 1,234 can only be in thousands.
        With `gaps`, a cell that is empty or says that it has no value is NaN.
        Raises `InputError`, with the row, for any other cell that is not a number.
        """
        return list(self.matrix(columns, counts=counts, gaps=gaps).T)

    def matrix(self, columns: Sequence[str], *, counts: bool = False, gaps: bool = False) -> Floats:
        """The same as `numbers`, as one array of [row, column]."""
        decimal = self._decimal_mark(columns, counts) if self.separator else "."
        values = np.empty((len(self), len(columns)), order="F")
        for place, column in enumerate(columns):
            for first, texts in self._slices(column):
                numbers, bad = parse_numbers(texts, decimal, gaps=gaps)
                if bad.size:
                    row = self.row(first + bad[0])
                    what = f"{row[column]!r:.40}, not a finite number" if row[column] else "empty"
                    raise row.error(f"its {column} is {what}")
                values[first : first + len(texts), place] = numbers
        return values

    @cached_property
    def _indices(self) -> dict[str, list[int]]:
        indices: dict[str, list[int]] = {}
        for index, name in enumerate(self.header):
            indices.setdefault(plain(name), []).append(index)
        return indices

    def _slices(self, column: str) -> Iterator[tuple[int, pl.Series]]:
        """A column in parts, each with the index of its first row. The first is short."""
        texts = self.text(column)
        yield 0, texts.head(_FIRST_LOOK_ROWS)
        for first in range(_FIRST_LOOK_ROWS, len(self), _SLICE_ROWS):
            yield first, texts.slice(first, _SLICE_ROWS)

    def _decimal_mark(self, columns: Sequence[str], counts: bool) -> str:
        present = [column for column in columns if self.has(column)]
        for column in present:
            for _, texts in self._slices(column):
                mark = shown_decimal_mark(texts, counts=counts)
                if mark:
                    return mark
        for column in present:
            index = first_in_doubt(self.text(column), self.separator)
            if index is not None:
                row = self.row(index)
                raise row.error(
                    f"its {column}, {row[column]}, may have decimals or thousands; save it without grouping"
                )
        return "."


def read_sheet(
    path: Path, required: Sequence[str], max_bytes: int = MAX_BYTES, *, or_else: Sequence[str] = ()
) -> Sheet:
    """The rows under the first line that names all of the `required` columns, or all of `or_else`.

    Raises `MissingColumns` if no line does, and `InputError` for a file that is unreadable or past a limit.
    """
    choices = [each for each in (required, or_else) if each]
    nearest = required
    missing = list(required)
    for reading in readings(path, ",;\t|", max_bytes):
        for _, cells in islice(reading.rows, _HEADER_WITHIN_ROWS):
            names = set(map(plain, cells))
            for wanted in choices:
                lacking = [name for name in wanted if plain(name) not in names]
                if len(lacking) < len(missing):
                    nearest = wanted
                    missing = lacking
            if not missing:
                return _sheet_under(_header(path, cells), reading)
    raise MissingColumns(
        f"{path}: no header names the columns {', '.join(nearest)} (missing: {', '.join(missing)})"
    )


def read_headless(path: Path, names: Sequence[str]) -> Sheet:
    """A file of numbers with no header, whose first columns are to be called `names`.

    A last row with fewer cells than the first was cut short by a crash, and is left out.
    """
    width = len(names)
    for reading in readings(path, "\t;, "):
        for line, cells in islice(reading.rows, _HEADER_WITHIN_ROWS):
            if len(cells) >= width and _STARTS_AS_A_NUMBER.match(cells[width - 1]):
                rows = [(line, cells), *reading.rows]
                _, last_cells = rows[-1]
                if len(last_cells) < len(cells):
                    rows.pop()
                named = as_columns(path, width, [(number, row[:width]) for number, row in rows])
                return Sheet(path, list(names), reading.separator, named)
    raise InputError(f"{path}: no row holds {width} columns of numbers")


def _header(path: Path, cells: list[str]) -> list[str]:
    """The columns' names. Spreadsheets may pad every row with thousands of empty cells, which are let go."""
    if any(cells[MAX_COLUMNS:]):
        raise InputError(f"{path}: it is past the limit of {MAX_COLUMNS} columns")
    return without_guards(pl.Series(cells[:MAX_COLUMNS]).str.strip_chars()).to_list()


def _sheet_under(header: list[str], reading: Reading) -> Sheet:
    no_rows = as_columns(reading.path, len(header), [])
    pieces = (_without_repeats(piece, header) for piece in reading.remaining_cells(len(header)))
    return Sheet(reading.path, header, reading.separator, pl.concat([no_rows, *pieces]))


def _without_repeats(cells: pl.DataFrame, header: list[str]) -> pl.DataFrame:
    """Files that were joined repeat their header, perhaps after a byte-order mark."""

    def holds_its_name(index: int) -> pl.Expr:
        name = pl.nth(index).str.strip_chars("\ufeff\"' \t")
        return name.str.to_lowercase() == header[index].lower().strip("\"'")

    first_named = next(index for index, name in enumerate(header) if name)
    # This search is far quicker than the comparison, and nearly always finds nothing.
    if not cells.to_series(first_named).str.contains(f"(?i){pl.escape_regex(header[first_named])}").any():
        return cells
    return cells.filter(~pl.all_horizontal(map(holds_its_name, range(len(header)))))
