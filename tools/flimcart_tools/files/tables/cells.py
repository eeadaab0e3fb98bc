"""The rows of cells in a text file or a workbook, before any header has been found."""

import csv
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple, TextIO

from python_calamine import CalamineError, CalamineWorkbook

from flimcart_kernel import InputError
from flimcart_tools.files.text import MAX_BYTES, open_text

MAX_LINE_CHARACTERS = 32_768
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")

Lines = Iterator[tuple[int, list[str]]]
"""Each row's number in its file, from 1, and its cells."""


class Reading(NamedTuple):
    separator: str  # empty for a workbook
    lines: Lines


def readings(path: Path, separators: str, max_bytes: int = MAX_BYTES) -> Iterator[Reading]:
    """The ways to read a file: a workbook's sheets in turn, or a text under each of the separators."""
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        yield from _sheets(path)
        return
    text = open_text(path, max_bytes)
    for separator in separators:
        text.seek(0)
        yield Reading(separator, _text_lines(path, text, separator))


def _text_lines(path: Path, text: TextIO, separator: str) -> Lines:
    lines = chain.from_iterable(_pieces(path, text))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            if any(cells):
                yield reader.line_num, cells
    except csv.Error as error:
        raise InputError(f"{path}, row {reader.line_num}: {error}; is a quote left open?") from error


def _pieces(path: Path, text: TextIO) -> Iterator[list[str]]:
    while lines := text.readlines(MAX_LINE_CHARACTERS):
        if max(map(len, lines)) > MAX_LINE_CHARACTERS:
            raise InputError(f"{path}: a row is past the limit of {MAX_LINE_CHARACTERS} characters")
        yield lines


def _sheets(path: Path) -> Iterator[Reading]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: past a workbook's limit of {MAX_BYTES >> 20} MB; save it as CSV")
        with CalamineWorkbook.from_path(path) as workbook:
            for name in workbook.sheet_names:
                sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
                if sheet.height:
                    rows = ([_as_shown(cell) for cell in row] for row in sheet.iter_rows())
                    yield Reading("", ((line, cells) for line, cells in enumerate(rows, 1) if any(cells)))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from error
    except CalamineError as error:
        raise InputError(f"{path}: damaged, locked, or not a workbook ({error})") from error


def _as_shown(cell: object) -> str:
    """A workbook holds every number as a float."""
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)
