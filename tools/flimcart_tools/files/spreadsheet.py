"""CSV files as people and spreadsheets save them."""

import csv
import io
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from flimcart_kernel import InputError
from flimcart_kernel.arrays import Floats
from flimcart_tools.files.names import plain

MAX_BYTES = 32 << 20

_HEADER_WITHIN_ROWS = 200
_AS_UTF8 = "save it as CSV UTF-8"
# Could be a whole number in groups of three digits, or have three decimals.
_EITHER_WAY = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = {mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+([.,]\d*)?") for mark in ".,"}
# What a spreadsheet would run. A leading apostrophe makes it text.
_FORMULA = re.compile(r"'*\s*(?![+-][\d.]+(e[+-]?\d+)?$)[=+@-]", re.IGNORECASE)
_NO_VALUE = re.compile(r"|nan|n/?a|null|none|[+-]?inf|[-–—]|#n/a|#[a-z/0]+!", re.IGNORECASE)
_LIKE_A_NUMBER = re.compile(r"[-−+\d.,'eE ]*\d[.,]?")
_OTHER_TIME_UNITS = re.compile(
    r"[\[(]?\s*([fpuµμm]?s(ec)?|(pico|micro|milli)?seconds?|ch(an(nel)?s?)?|bins?)\s*[\])]?"
)
_TIDY = str.maketrans("\N{MINUS SIGN}", "-", " '\N{RIGHT SINGLE QUOTATION MARK}\N{NO-BREAK SPACE}\u202f")


@dataclass(frozen=True, slots=True)
class Row:
    path: Path
    line: int
    columns: dict[str, int]
    cells: list[str]

    def __getitem__(self, column: str) -> str:
        """Empty if the file has no such column."""
        index = self.columns.get(plain(column), len(self.cells))
        cell = self.cells[index] if index < len(self.cells) else ""
        if "\N{REPLACEMENT CHARACTER}" in cell:
            raise self.error(f"its {column} is not UTF-8 text; {_AS_UTF8}")
        return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell

    def error(self, cause: str) -> InputError:
        return InputError(f"{self.path}, row {self.line}: {cause}")


@dataclass(frozen=True)
class Sheet:
    rows: list[Row]
    separator: str

    def has(self, column: str) -> bool:
        return bool(self.rows) and plain(column) in self.rows[0].columns

    def drop_units(self, in_ns: Sequence[str], others: Sequence[str]) -> None:
        """Origin and others put rows of units and comments under the header. Times must be in ns."""
        for _ in range(2):
            if not self.rows or any(
                _LIKE_A_NUMBER.fullmatch(self.rows[0][each]) for each in (*in_ns, *others)
            ):
                return
            row = self.rows.pop(0)
            for column in in_ns:
                if _OTHER_TIME_UNITS.fullmatch(row[column].lower()):
                    raise row.error(f"its {column} is in {row[column]}; give it in ns")

    def numbers(self, *columns: str, counts: bool = False, gaps: bool = False) -> list[Floats]:
        """The columns as finite numbers, under the one decimal mark that they show between them.

        `counts` says that they are whole numbers, so that 1,234 can only be in thousands.
        With `gaps`, a cell that is empty or says that it has no value is NaN.
        """
        texts = [[row[column].translate(_TIDY) for row in self.rows] for column in columns]
        decimal = self._decimal_mark(columns, texts, counts)
        return [
            np.array(
                [
                    math.nan if gaps and _NO_VALUE.fullmatch(text) else _number(row, column, text, decimal)
                    for row, text in zip(self.rows, own, strict=True)
                ]
            )
            for column, own in zip(columns, texts, strict=True)
        ]

    def _decimal_mark(self, columns: Sequence[str], texts: list[list[str]], counts: bool) -> str:
        doubtful = None
        for column, own in zip(columns, texts, strict=True):
            for row, text in zip(self.rows, own, strict=True):
                marks = [character for character in text if character in ".,"]
                if _EITHER_WAY.fullmatch(text):
                    if counts and not text.endswith("000"):
                        return ".,".replace(marks[0], "")
                    if marks != ["."] or self.separator == ";":
                        doubtful = doubtful or row.error(
                            f"its {column}, {text}, may have decimals or thousands; save it without grouping"
                        )
                elif marks:
                    repeated = marks.count(marks[-1]) > 1
                    return ".,".replace(marks[-1], "") if repeated else marks[-1]
        if doubtful:
            raise doubtful
        return "."


def as_text(cell: str) -> str:
    """The cell to write so that a spreadsheet shows `cell` and runs nothing. `Row` undoes it."""
    return "'" + cell if _FORMULA.match(cell) else cell


def read_sheet(path: Path, required: Sequence[str], max_bytes: int = MAX_BYTES) -> Sheet:
    """The rows under the first line that names the required columns, whatever its separator and case."""
    text = _text(path, max_bytes)
    missing = list(required)
    for separator in ",;\t|":
        lines = _lines(path, text, separator)
        for _, cells in islice(lines, _HEADER_WITHIN_ROWS):
            names = [plain(cell) for cell in cells]
            missing = min(missing, [name for name in required if plain(name) not in names], key=len)
            if not missing:
                return Sheet(_rows(path, names, lines), separator)
    raise InputError(
        f"{path}: no header names the columns {', '.join(required)} (missing: {', '.join(missing)})"
    )


def read_headless(path: Path, names: Sequence[str]) -> Sheet:
    """A file of numbers with no header, whose first columns are to be called `names`."""
    text, columns = _text(path, MAX_BYTES), {plain(name): index for index, name in enumerate(names)}
    for separator in "\t;, ":
        rows = [Row(path, line, columns, cells) for line, cells in _lines(path, text, separator)]
        for first, row in enumerate(rows[:_HEADER_WITHIN_ROWS]):
            if len(row.cells) >= len(names) and re.match(r"[+-]?[.,]?\d", row[names[-1]]):
                return Sheet(rows[first:], separator)
    raise InputError(f"{path}: no row holds {len(names)} columns of numbers")


def _text(path: Path, max_bytes: int) -> str:
    try:
        with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            text = "" if (too_long := path.stat().st_size > max_bytes) else file.read(max_bytes + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    if too_long or len(text) > max_bytes:
        raise InputError(f"{path}: larger than the limit of {max_bytes >> 20} MB")
    if "\0" in text:
        raise InputError(f"{path}: not UTF-8 text; {_AS_UTF8}")
    return text


def _lines(path: Path, text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            if any(stripped := [cell.strip() for cell in cells]):
                yield reader.line_num, stripped
    except csv.Error as error:
        raise InputError(f"{path}, row {reader.line_num}: {error}; is a quote left open?") from error


def _rows(path: Path, names: list[str], lines: Iterator[tuple[int, list[str]]]) -> list[Row]:
    if twice := sorted({name for name in names if name and names.count(name) > 1}):
        raise InputError(f"{path}: more than one column is called {twice[0]}")
    columns = {name: index for index, name in enumerate(names)}
    rows = []
    for line, cells in lines:
        row = Row(path, line, columns, cells)
        if any(cells[len(names) :]):
            raise row.error("it has more cells than the header; a value may hold an unquoted separator")
        # Files that were joined repeat their header.
        if plain(cells[0]) != names[0] or [plain(cell) for cell in cells] != names:
            rows.append(row)
    return rows


def _number(row: Row, column: str, text: str, decimal: str) -> float:
    grouping = ".,".replace(decimal, "")
    if _GROUPED[grouping].fullmatch(text):
        text = text.replace(grouping, "")
    try:
        if grouping not in text and math.isfinite(value := float(text.replace(decimal, "."))):
            return value
    except ValueError:
        pass
    raise row.error(
        f"its {column} is {row[column]!r:.40}, not a finite number" if text else f"its {column} is empty"
    )
