"""Columns that hold only a few different words, such as a status."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from flimcart_tools.files.names import person_key

Words = NDArray[Any]
"""A `str` for each row. As objects they take 8 bytes a row, however long the longest is."""

_MAX_WORD_CHARACTERS = 32


def coded(cells: pl.Series) -> tuple[list[str], NDArray[Any]]:
    """The different texts in the order that they come, and each cell's place among them."""
    first = cells[0] if len(cells) else ""
    if (cells == first).all():
        return [first], np.zeros(len(cells), np.uint8)
    names = cells.unique(maintain_order=True).to_list()
    return names, cells.cast(pl.Enum(names)).to_physical().to_numpy()


def words_in(cells: pl.Series, empty: str = "") -> Words:
    """Each cell in lower case and with single spaces, or `empty` if it has nothing. It may be read-only."""
    names, codes = coded(cells)
    words = np.array([person_key(name)[:_MAX_WORD_CHARACTERS] or empty for name in names], object)
    return np.broadcast_to(words, len(cells)) if len(words) == 1 else words[codes]
