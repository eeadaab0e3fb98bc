"""The rows of cells in a text file or a workbook, before any header has been found.

A file has several readings: a workbook has one for each sheet, and a text one for each separator. The caller
takes rows from a reading until it meets its header, and then asks for the rest as columns of text.

The rows of a text go through Python's `csv` module, which copes with quotes as people save them. If the rest
holds no quote, then every line is a row and every separator ends a cell, and polars reads it far faster.
Its CSV reader takes a piece of ordinary rows. Any other piece is split into lines first, so that a row that
is too long or too wide can be named, and a spreadsheet's padding of empty rows takes no memory.
"""

import csv
import math
import zipfile
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TextIO

import polars as pl

from flimcart_kernel import InputError
from flimcart_tools.files.scan_kinds import WORKBOOK_SUFFIXES
from flimcart_tools.files.tables.formulas import without_guards
from flimcart_tools.files.text import MAX_BYTES, open_text

MAX_LINE_CHARACTERS = 32_768
MAX_CELLS = 40_000_000
LINE = "line"  # the last column of a table of cells: each row's number in its file

_MAX_UNPACKED_BYTES = 512 << 20  # of a workbook, which is a zip file
_UNTIDY_ASCII = "' \t\v\f"  # a formula's guard, and the spaces that may stand round a cell
_PIECE_ROWS = 2048
_PIECE_CHARACTERS = 1 << 19
_MOST_PIECE_CELLS = 1 << 20  # for the CSV reader, which gives an empty row all of its cells
_USUAL_COLUMNS = 32  # each piece costs some time a column, so wider tables get longer pieces

NumberedRow = tuple[int, list[str]]
"""A row's number in its file, from 1, and its cells."""


class _Piece(NamedTuple):
    """Some whole lines of a text, with Unix's line ends."""

    text: str
    first_line: int  # its number in the file
    lines: int


class Reading:
    """One way to read a file. `rows` gives those that are not empty, and `separator` is "" for a workbook."""

    def __init__(self, path: Path, separator: str, rows: Iterator[NumberedRow]) -> None:
        self.path = path
        self.separator = separator
        self.rows = rows

    def remaining_cells(self, width: int) -> Iterator[pl.DataFrame]:
        """The rows that have not been taken yet, in pieces of `width` columns of text and then `LINE`."""
        cells = 0
        while rows := list(islice(self.rows, _PIECE_ROWS)):
            cells += len(rows) * width
            self._require_few(cells)
            yield as_columns(self.path, width, rows)

    def _require_few(self, cells: int) -> None:
        if cells > MAX_CELLS:
            raise InputError(f"{self.path}: it is past the limit of {MAX_CELLS} cells; split it by scan")


class _TextReading(Reading):
    def __init__(self, path: Path, separator: str, text: TextIO) -> None:
        super().__init__(path, separator, self._parse_rows())
        self._text = text
        self._lines_taken = 0
        self._piece_characters = _PIECE_CHARACTERS

    def remaining_cells(self, width: int) -> Iterator[pl.DataFrame]:
        self._piece_characters = _PIECE_CHARACTERS * math.ceil(width / _USUAL_COLUMNS)
        # A first look refuses a table that is too large before it has taken any memory.
        start = self._text.tell()
        lines = 0
        has_quotes = False
        for piece in self._remaining_pieces():
            lines += piece.lines
            has_quotes = has_quotes or '"' in piece.text
        self._text.seek(start)
        is_padded = lines * width > MAX_CELLS
        if is_padded:  # unless it really has so many cells
            rows = 0
            for piece in self._remaining_pieces():
                rows += len(self._lines(piece))
                self._require_few(rows * width)
            self._text.seek(start)
        if has_quotes:
            return super().remaining_cells(width)
        read = self._split if is_padded else self._read
        return (read(piece, width) for piece in self._remaining_pieces())

    def _parse_rows(self) -> Iterator[NumberedRow]:
        reader = csv.reader(iter(self._next_line, ""), delimiter=self.separator, skipinitialspace=True)
        try:
            for cells in reader:
                self._lines_taken = reader.line_num
                if any(cells):
                    yield reader.line_num, cells
        except csv.Error as error:
            raise InputError(f"{self.path}, row {reader.line_num}: {error}; is a quote left open?") from error

    def _next_line(self) -> str:
        line = self._text.readline(MAX_LINE_CHARACTERS + 1)
        if len(line) > MAX_LINE_CHARACTERS:
            raise self._too_long()
        return line

    def _remaining_pieces(self) -> Iterator[_Piece]:
        first_line = self._lines_taken + 1
        while text := self._text.read(self._piece_characters):
            text += self._next_line()
            if "\r" in text:
                text = text.replace("\r\n", "\n").replace("\r", "\n")
            line_ends = text.count("\n")
            yield _Piece(text, first_line, line_ends + 1)
            first_line += line_ends

    def _read(self, piece: _Piece, width: int) -> pl.DataFrame:
        """A piece's cells, by the CSV reader if its rows are ordinary."""
        if piece.lines * width > _MOST_PIECE_CELLS or _may_have_long_line(piece.text):
            return self._split(piece, width)
        header = self.separator.join(map(str, range(width)))
        try:
            lines, *columns = pl.read_csv(
                f"{header}\n{piece.text}".encode(),
                separator=self.separator,
                quote_char=None,
                infer_schema=False,
                row_index_name=LINE,
                row_index_offset=piece.first_line,
            )
        except pl.exceptions.ComputeError:  # a row is wider than the header
            return self._split(piece, width)
        return self._as_cells(piece, columns, lines)

    def _split(self, piece: _Piece, width: int) -> pl.DataFrame:
        """Any piece's cells."""
        lines = self._lines(piece)
        names = [str(index) for index in range(width + 1)]
        parts = lines["text"].str.splitn(self.separator, width + 1)
        *columns, beyond = parts.struct.rename_fields(names).struct.unnest()
        too_wide = beyond.str.strip_chars(f"{self.separator} \t") != ""
        if too_wide.any():
            raise _too_wide(self.path, lines[LINE].filter(too_wide)[0])
        return self._as_cells(piece, columns, lines[LINE])

    def _lines(self, piece: _Piece) -> pl.DataFrame:
        """The columns `text` and `LINE`, less the lines that hold only separators."""
        texts = pl.Series("text", piece.text.split("\n"))
        if (texts.str.len_chars() > MAX_LINE_CHARACTERS).any():
            raise self._too_long()
        lines = texts.to_frame().with_row_index(LINE, piece.first_line)
        return lines.filter(texts.str.strip_chars_start(self.separator) != "")

    def _as_cells(self, piece: _Piece, columns: list[pl.Series], lines: pl.Series) -> pl.DataFrame:
        columns = [column.fill_null("") if column.has_nulls() else column for column in columns]
        untidy = _UNTIDY_ASCII.replace(self.separator, "")
        if piece.text.isascii() and not any(character in piece.text for character in untidy):
            return _without_blank_rows(columns, lines)
        return _tidied(columns, lines)

    def _too_long(self) -> InputError:
        return InputError(f"{self.path}: a row is past the limit of {MAX_LINE_CHARACTERS} characters")


def readings(path: Path, separators: str, max_bytes: int = MAX_BYTES) -> Iterator[Reading]:
    """The ways to read a file: a workbook's sheets in turn, or a text under each of the separators."""
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        yield from _sheets(path)
        return
    text = open_text(path, max_bytes)
    for separator in separators:
        text.seek(0)
        yield _TextReading(path, separator, text)


def as_columns(path: Path, width: int, rows: Sequence[NumberedRow]) -> pl.DataFrame:
    """`width` columns of text, and then `LINE`. A short row gets empty cells, and a long one is refused."""
    for line, cells in rows:
        if len(cells) == width:
            continue
        if "".join(cells[width:]).strip():
            raise _too_wide(path, line)
        del cells[width:]
        cells.extend("" for _ in range(width - len(cells)))
    columns = [
        pl.Series(str(index), [cells[index] for _, cells in rows], pl.String) for index in range(width)
    ]
    return _tidied(columns, pl.Series(LINE, [line for line, _ in rows], pl.UInt32))


def _tidied(columns: list[pl.Series], lines: pl.Series) -> pl.DataFrame:
    """With no spaces round a cell, no guards against formulas, and no blank rows."""
    return _without_blank_rows([without_guards(column.str.strip_chars()) for column in columns], lines)


def _without_blank_rows(columns: list[pl.Series], lines: pl.Series) -> pl.DataFrame:
    cells = pl.DataFrame([*columns, lines])
    may_have_blanks = (columns[0] == "").any()
    return cells.filter(pl.any_horizontal(pl.exclude(LINE) != "")) if may_have_blanks else cells


def _may_have_long_line(text: str) -> bool:
    """A line that is past the limit fills one whole stretch of half that length."""
    half = MAX_LINE_CHARACTERS // 2
    return any(text.find("\n", start, start + half) < 0 for start in range(0, len(text) - half + 1, half))


def _too_wide(path: Path, line: int) -> InputError:
    return InputError(
        f"{path}, row {line}: it has more cells than the header; a value may hold an unquoted separator"
    )


def _sheets(path: Path) -> Iterator[Reading]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        _require_small_workbook(path)
        with CalamineWorkbook.from_path(path) as workbook:
            for name in workbook.sheet_names:
                sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
                if sheet.height:
                    yield Reading(path, "", _sheet_rows(sheet.iter_rows()))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from error
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"{path}: damaged, locked, or not a workbook ({error})") from error


def _require_small_workbook(path: Path) -> None:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path}: past a workbook's limit of {MAX_BYTES >> 20} MB; save it as CSV")
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as parts:
            unpacked_bytes = sum(part.file_size for part in parts.infolist())
        if unpacked_bytes > _MAX_UNPACKED_BYTES:
            raise InputError(
                f"{path}: past a workbook's limit of {_MAX_UNPACKED_BYTES >> 20} MB unpacked; save it as CSV"
            )


def _sheet_rows(rows: Iterator[Sequence[object]]) -> Iterator[NumberedRow]:
    for line, row in enumerate(rows, 1):
        cells = [_as_shown(cell) for cell in row]
        if any(cells):
            yield line, cells


def _as_shown(cell: object) -> str:
    """A cell's text. A workbook holds every number as a float, and shows a whole one with no point."""
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)
