"""Columns that hold only a few different words, such as a status."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from flimcart_tools.files.names import person_key
from flimcart_tools.files.tables.spreadsheet import Sheet

Words = NDArray[Any]
"""A `str` for each row. As objects they take 8 bytes a row, however long the longest is."""

_MAX_WORD_CHARACTERS = 32


def coded(sheet: Sheet, column: str) -> tuple[list[str], NDArray[Any]]:
    """A column's different texts in the order that they come, and each row's place among them."""
    all_alike = np.zeros(len(sheet), np.uint8)
    if not (sheet and sheet.has(column)):
        return [""], all_alike
    cells = sheet.text(column)
    if (cells == cells[0]).all():
        return [cells[0]], all_alike
    names = cells.unique(maintain_order=True).to_list()
    return names, cells.cast(pl.Enum(names)).to_physical().to_numpy()


def words_in(sheet: Sheet, column: str, empty: str = "") -> Words:
    """Each cell in lower case and with single spaces, or `empty` if it has nothing. It may be read-only."""
    names, codes = coded(sheet, column)
    words = np.array([person_key(name)[:_MAX_WORD_CHARACTERS] or empty for name in names], object)
    return np.broadcast_to(words, len(sheet)) if len(words) == 1 else words[codes]
