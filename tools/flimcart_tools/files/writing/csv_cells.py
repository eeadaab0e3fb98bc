"""Whole columns of numbers as CSV text, at NumPy's speed.

A column's cells are a matrix of bytes, [character, row], in which 0 is no character. So each digit is worked
out for all rows at once. The columns are then stacked, turned into rows, and the zeros are squeezed out.
Python's own formatting takes eight times as long, and loading polars longer than all of a lab scan's cells.
"""

import csv
from collections.abc import Iterable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flimcart_kernel.arrays import Floats
from flimcart_tools.files.tables.formulas import as_text

Cells = NDArray[np.uint8]

_MOST_DIGITS = 18  # that a 64-bit integer holds


def fixed_cells(values: Floats, decimals: int) -> Cells:
    """Each number to so many decimals. NaN and infinity are empty cells."""
    known = np.isfinite(values)
    if not known.any():
        return _no_cells(len(values))
    sizes = np.where(known, np.abs(values), 0)
    if sizes.max() >= 10.0 ** (_MOST_DIGITS - decimals):
        return _formatted_cells(values, f"z.{decimals}f")
    scaled = np.rint(sizes * 10**decimals).astype(np.int64)
    return _decimal_cells(scaled, decimals, values < 0) * known


def significant_cells(values: Floats, digits: int) -> Cells:
    """Each number to so many significant digits, with no exponent and no needless zeros at its end."""
    known = np.isfinite(values)
    if not known.any():
        return _no_cells(len(values))
    sizes = np.where(known, np.abs(values), 0)
    exponents = np.floor(np.log10(np.where(sizes > 0, sizes, 1))).astype(np.int64)
    own_decimals = np.maximum(digits - 1 - exponents, 1)
    decimals = int(own_decimals.max())
    if decimals + max(exponents.max(), 0) + 1 >= _MOST_DIGITS:
        return _formatted_cells(values, f".{digits}g")
    powers = 10 ** np.arange(decimals + 1)
    scaled = np.rint(sizes * powers[own_decimals]).astype(np.int64) * powers[decimals - own_decimals]
    cells = _decimal_cells(scaled, decimals, values < 0) * known
    only_zeros_follow = np.ones(len(values), bool)
    for characters in cells[:-decimals:-1]:  # from the last decimal back to the second
        only_zeros_follow &= characters == ord("0")
        characters *= ~only_zeros_follow
    return cells


def whole_cells(values: NDArray[np.int64]) -> Cells:
    return _decimal_cells(np.abs(values), 0, values < 0)


def word_cells(words: NDArray[Any]) -> Cells:
    """Text or truth values, of which there are few different ones. No text becomes a formula."""
    names, codes = distinct(words)
    texts = [str(name).lower() if isinstance(name, bool) else as_text(name) for name in names]
    quoted = [ending.removeprefix(",") for ending in line_endings([text] for text in texts)]
    return _text_cells(quoted).take(codes, axis=1)


def csv_lines(columns: Sequence[Cells]) -> bytes:
    """The rows of these columns, each ended by a newline."""
    comma = np.full((1, columns[0].shape[1]), ord(","), np.uint8)
    characters = np.concatenate([part for cells in columns for part in (cells, comma)])
    characters[-1] = ord("\n")
    return characters.T.tobytes().translate(None, b"\0")


def line_endings(rows: Iterable[Iterable[str]]) -> list[str]:
    """Each row's cells of any text as they would end a line: each after a comma, and quoted if need be."""
    lines: list[str] = []
    csv.writer(SimpleNamespace(write=lines.append)).writerows(("", *row) for row in rows)
    return [line.removesuffix("\r\n") for line in lines]


def distinct(words: NDArray[Any]) -> tuple[list[Any], NDArray[np.intp]]:
    """The different values in the order that they come, and each row's place among them.

    Neighbouring rows mostly agree, so only the first of each run is looked up.
    """
    starts = np.concatenate([[0], np.flatnonzero(words[1:] != words[:-1]) + 1])
    places: dict[Any, int] = {}
    codes = [places.setdefault(word, len(places)) for word in words[starts].tolist()]
    return list(places), np.repeat(codes, np.diff(starts, append=len(words)))


def _decimal_cells(scaled: NDArray[np.int64], decimals: int, negative: NDArray[np.bool_]) -> Cells:
    """Cells for numbers whose sizes are given as integers, in units of their last decimal."""
    largest = int(scaled.max())
    rest = scaled.astype(np.min_scalar_type(largest))  # narrow integers divide faster
    last_first = []
    for place in range(max(len(str(largest)), decimals + 1)):
        if decimals and place == decimals:
            last_first.append(np.full(len(scaled), ord("."), np.uint8))
        tens = rest // 10
        digits = (rest - 10 * tens).astype(np.uint8) + ord("0")
        if place > decimals:
            digits *= rest > 0  # no zeros lead
        last_first.append(digits)
        rest = tens
    signed = negative & (scaled > 0)
    if signed.any():
        last_first.append(np.where(signed, ord("-"), 0).astype(np.uint8))
    return np.array(last_first[::-1])


def _formatted_cells(values: Floats, form: str) -> Cells:
    """Cells by Python's own formatting, for numbers that need more digits than an integer holds."""
    return _text_cells([format(value, form) if np.isfinite(value) else "" for value in values.tolist()])


def _text_cells(texts: list[str]) -> Cells:
    padded = np.array([text.encode() for text in texts])
    return padded.view(np.uint8).reshape(len(texts), -1).T


def _no_cells(rows: int) -> Cells:
    return np.zeros((0, rows), np.uint8)
