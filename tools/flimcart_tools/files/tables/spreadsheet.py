"""Tables as people and spreadsheets save them.

The header is looked for near the top, under each separator in turn. The rows below it are gathered a piece
at a time into columns of text, which become numbers only when they are asked for.
"""

import gc
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice, zip_longest
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from flimcart_kernel import InputError
from flimcart_kernel.arrays import Floats
from flimcart_tools.files.names import plain
from flimcart_tools.files.tables.cells import Lines, readings
from flimcart_tools.files.tables.formulas import without_guards
from flimcart_tools.files.text import MAX_BYTES

MAX_COLUMNS = 1024
MAX_CELLS = 40_000_000

_HEADER_WITHIN_ROWS = 200
_PIECE_ROWS = 2048
_LINE = "line"
# Could be a whole number in groups of three digits, or have three decimals.
_EITHER_WAY = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"
_NO_VALUE = r"(?i)^(|nan|n/?a|null|none|[+-]?inf|[-–—]|#n/a|#[a-z/0]+!)$"
_SPACING = "[ '\N{RIGHT SINGLE QUOTATION MARK}\N{NO-BREAK SPACE}\u202f]"
_LIKE_A_NUMBER = re.compile(r"[-−+\d.,'eE ]*\d[.,]?")
_OTHER_TIME_UNITS = re.compile(
    r"[\[(]?\s*([fpuµμm]?s(ec)?|(pico|micro|milli)?seconds?|ch(an(nel)?s?)?|bins?)\s*[\])]?"
)


class MissingColumns(InputError):
    """No line of the file names the columns that were asked for."""


@dataclass(frozen=True, slots=True)
class Row:
    sheet: "Sheet"
    line: int
    cells: Sequence[str]

    @property
    def path(self) -> Path:
        return self.sheet.path

    def __getitem__(self, column: str) -> str:
        """Empty if the file has no such column."""
        index = self.sheet.index(column)
        return "" if index is None else self.cells[index]

    def error(self, cause: str) -> InputError:
        return InputError(f"{self.path}, row {self.line}: {cause}")


@dataclass(eq=False)
class Sheet:
    """Columns are asked for by name, without regard to case, spaces or punctuation."""

    path: Path
    header: list[str]  # as the file spells it
    separator: str
    _cells: pl.DataFrame  # a column of text for each of the header's, and last the rows' numbers

    def __len__(self) -> int:
        return self._cells.height

    @property
    def rows(self) -> list[Row]:
        """For a short table. Read a long one by its columns."""
        return [Row(self, line, cells) for *cells, line in self._cells.iter_rows()]

    def row(self, index: int) -> Row:
        *cells, line = self._cells.row(int(index))
        return Row(self, line, cells)

    def index(self, column: str) -> int | None:
        found = self._indices.get(plain(column), [])
        if len(found) > 1:
            raise InputError(f"{self.path}: more than one column is called {plain(column)}")
        return found[0] if found else None

    def has(self, column: str) -> bool:
        return plain(column) in self._indices

    def text(self, column: str | int) -> pl.Series:
        """By name or by place. Every cell is empty if the file has no such column."""
        index = column if isinstance(column, int) else self.index(column)
        return pl.repeat("", len(self), eager=True) if index is None else self._cells.to_series(index)

    def only(self, rows: pl.Series | NDArray[np.bool_]) -> "Sheet":
        return Sheet(self.path, self.header, self.separator, self._cells.filter(rows))

    def drop_units(self, in_ns: Sequence[str], others: Sequence[str]) -> None:
        """Origin and others put rows of units and comments under the header. Times must be in ns."""
        for _ in range(2):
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
        """
        decimal = self._decimal_mark(columns, counts) if self.separator else "."
        return [self._numbers(column, decimal, gaps) for column in columns]

    @cached_property
    def _indices(self) -> dict[str, list[int]]:
        indices: dict[str, list[int]] = {}
        for index, name in enumerate(self.header):
            indices.setdefault(plain(name), []).append(index)
        return indices

    def _numbers(self, column: str, decimal: str, gaps: bool) -> Floats:
        if gaps and not self.has(column):
            return np.full(len(self), np.nan)
        texts = self.text(column)
        values = _floats(texts) if decimal == "." else np.full(len(texts), np.nan)
        others = np.flatnonzero(~np.isfinite(values))
        tidied = _tidy(texts.gather(others))
        values[others] = _floats(_with_a_point(tidied, decimal))
        bad = ~np.isfinite(values[others])
        values[others[bad]] = np.nan
        if gaps:
            bad &= ~tidied.str.contains(_NO_VALUE).to_numpy()
        if bad.any():
            row = self.row(others[bad.argmax()])
            what = f"{row[column]!r:.40}, not a finite number" if row[column] else "empty"
            raise row.error(f"its {column} is {what}")
        return values

    def _decimal_mark(self, columns: Sequence[str], counts: bool) -> str:
        """The first cell that can be read only one way decides."""
        doubt = None
        for column in filter(self.has, columns):
            for first in range(0, len(self), 8 * _PIECE_ROWS):
                texts = _tidy(self.text(column).slice(first, 8 * _PIECE_ROWS))
                either_way = texts.str.contains(_EITHER_WAY)
                if counts:
                    grouped = texts.filter(either_way & ~texts.str.ends_with("000"))
                    if len(grouped):
                        return _other_mark(grouped[0][-4])
                plainly = texts.filter(texts.str.contains("[.,]") & ~either_way)
                if len(plainly):
                    marks = re.findall("[.,]", plainly[0])
                    return _other_mark(marks[-1]) if marks.count(marks[-1]) > 1 else str(marks[-1])
                doubtful = either_way if self.separator == ";" else either_way & texts.str.contains(",")
                if doubt is None and doubtful.any():
                    row = self.row(first + doubtful.arg_true()[0])
                    doubt = row.error(
                        f"its {column}, {row[column]}, may have decimals or thousands; "
                        "save it without grouping"
                    )
        if doubt:
            raise doubt
        return "."


def read_sheet(
    path: Path, required: Sequence[str], max_bytes: int = MAX_BYTES, *, or_else: Sequence[str] = ()
) -> Sheet:
    """The rows under the first line that names the required columns, or else all of that other set."""
    sets = [each for each in (required, or_else) if each]
    nearest = required
    missing = list(required)
    for separator, lines in readings(path, ",;\t|", max_bytes):
        for _, cells in islice(lines, _HEADER_WITHIN_ROWS):
            names = set(map(plain, cells))
            for wanted in sets:
                lacking = [name for name in wanted if plain(name) not in names]
                if len(lacking) < len(missing):
                    nearest, missing = wanted, lacking
            if not missing:
                header = _header(path, cells)
                return Sheet(path, header, separator, _without_repeats(_gather(path, header, lines), header))
    raise MissingColumns(
        f"{path}: no header names the columns {', '.join(nearest)} (missing: {', '.join(missing)})"
    )


def read_headless(path: Path, names: Sequence[str]) -> Sheet:
    """A file of numbers with no header, whose first columns are to be called `names`.

    A last row with fewer cells than the first was cut short by a crash, and is left out.
    """
    for separator, lines in readings(path, "\t;, "):
        for line, cells in islice(lines, _HEADER_WITHIN_ROWS):
            if len(cells) >= len(names) and re.match(r"[+-]?[.,]?\d", cells[len(names) - 1]):
                rows = [(line, cells), *lines]
                if len(rows[-1][1]) < len(cells):
                    rows.pop()
                named = ((number, row[: len(names)]) for number, row in rows)
                return Sheet(path, list(names), separator, _gather(path, names, named))
    raise InputError(f"{path}: no row holds {len(names)} columns of numbers")


def _header(path: Path, cells: list[str]) -> list[str]:
    """Spreadsheets may pad every row with thousands of empty cells."""
    if any(cells[MAX_COLUMNS:]):
        raise InputError(f"{path}: it is past the limit of {MAX_COLUMNS} columns")
    return without_guards(pl.Series(cells[:MAX_COLUMNS]).str.strip_chars()).to_list()


@contextmanager
def _no_collecting() -> Iterator[None]:
    """Rows hold no cycles, and looking for some among them takes a third of the reading."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@_no_collecting()
def _gather(path: Path, header: Sequence[str], lines: Lines) -> pl.DataFrame:
    pieces = [_piece(path, len(header), [])]
    count = 0
    while rows := list(islice(lines, _PIECE_ROWS)):
        count += len(rows) * len(header)
        if count > MAX_CELLS:
            raise InputError(f"{path}: it is past the limit of {MAX_CELLS} cells; split it by scan")
        pieces.append(_piece(path, len(header), rows))
    cells = pl.concat(pieces)
    pieces.clear()
    for index in range(len(header)):  # one at a time, so that the table is never held twice
        cells.replace_column(index, without_guards(cells.to_series(index).rechunk().str.strip_chars()))
    blank = cells.select(pl.all_horizontal(pl.exclude(_LINE) == "")).to_series()
    return cells.filter(~blank) if blank.any() else cells


def _piece(path: Path, width: int, rows: list[tuple[int, list[str]]]) -> pl.DataFrame:
    lines, cells = zip(*rows, strict=True) if rows else ((), ())
    if max(map(len, cells), default=0) > width:
        for line, row in rows:
            if "".join(row[width:]).strip():
                raise InputError(
                    f"{path}, row {line}: it has more cells than the header; "
                    "a value may hold an unquoted separator"
                )
    columns: Iterator[Sequence[str]] = zip_longest(*cells, fillvalue="")
    columns = islice(chain(columns, [("",) * len(rows)] * width), width)
    texts = [pl.Series(str(index), column, pl.String) for index, column in enumerate(columns)]
    return pl.DataFrame([*texts, pl.Series(_LINE, lines, pl.UInt32)])


def _without_repeats(cells: pl.DataFrame, header: list[str]) -> pl.DataFrame:
    """Files that were joined repeat their header, perhaps after a byte-order mark."""
    same = [
        pl.nth(index).str.to_lowercase().str.strip_chars('\ufeff"') == name.lower()
        for index, name in enumerate(header)
    ]
    repeats = cells.select(same[header.index(next(filter(None, header)))]).to_series()
    return cells.filter(~pl.all_horizontal(same)) if repeats.any() else cells


def _other_mark(mark: str) -> str:
    return "," if mark == "." else "."


def _tidy(texts: pl.Series) -> pl.Series:
    return (
        texts.str.normalize("NFKC")
        .str.replace_all(_SPACING, "")
        .str.replace("\N{MINUS SIGN}", "-", literal=True)
    )


def _with_a_point(texts: pl.Series, decimal: str) -> pl.Series:
    """Without thousands' marks. A cell with one out of place becomes empty."""
    grouping = _other_mark(decimal)
    text = pl.first()
    grouped = text.str.contains(rf"^[+-]?[1-9]\d{{0,2}}([{grouping}]\d{{3}})+([{decimal}]\d*)?$")
    bare = text.str.replace_all(grouping, "", literal=True).str.replace(decimal, ".", literal=True)
    sound = grouped | ~text.str.contains(grouping, literal=True)
    return texts.to_frame().select(pl.when(sound).then(bare)).to_series()


def _floats(texts: pl.Series) -> Floats:
    return np.array(texts.cast(pl.Float64, strict=False).to_numpy())
