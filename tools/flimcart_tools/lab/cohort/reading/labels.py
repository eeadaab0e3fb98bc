"""A scan's labels file: the columns point and label."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from flimcart_tools.files.tables.points_table import MAX_TABLE_BYTES, refuse_own_calls
from flimcart_tools.files.tables.spreadsheet import Sheet, read_sheet
from flimcart_tools.lab.labelling.classes import NO_CLASS, Classes, Indices


def read_labels(path: Path, numbers: NDArray[np.int64], classes: Classes | None = None) -> Indices:
    """The class of each of a scan's points, which have these numbers. Those left out have `NO_CLASS`.

    Raises:
        InputError: for an unknown label, a point that the scan lacks, or a point with two labels.
    """
    classes = classes or Classes()
    sheet = read_sheet(path, ("point", "label"), MAX_TABLE_BYTES, or_else=("lifetime1_ns", "label"))
    refuse_own_calls(sheet)
    labelled = (sheet.text("label") != "").to_numpy()
    sheet = sheet.only(labelled)
    points = sheet.numbers("point", counts=True)[0] if sheet.has("point") else np.flatnonzero(labelled)
    class_of_row = _class_of_each_row(sheet, classes)
    point_of_row = _indices_in_scan(sheet, points, numbers)

    labels = np.full(len(numbers), NO_CLASS, np.int8)
    labels[point_of_row[::-1]] = class_of_row[::-1]  # backwards, so that a point's first label stays
    contradicting = np.flatnonzero(labels[point_of_row] != class_of_row)
    if contradicting.size:
        row = contradicting[0]
        first, second = classes.names(np.array([labels[point_of_row[row]], class_of_row[row]]))
        raise sheet.row(row).error(f"point {points[row]:.0f} is labelled both {first} and {second}")
    return labels


def _class_of_each_row(sheet: Sheet, classes: Classes) -> np.ndarray:
    words = sheet.text("label")
    index_of_word = {word: classes.index(word) for word in words.unique(maintain_order=True)}
    for word, index in index_of_word.items():
        if index is None:
            row = sheet.only(words == word).row(0)
            raise row.error(f"the label {word!r:.40} is not healthy, cancer or empty: map it with --classes")
    if not index_of_word:
        return np.zeros(0, np.int8)
    return words.replace_strict(index_of_word).to_numpy()


def _indices_in_scan(sheet: Sheet, points: np.ndarray, numbers: NDArray[np.int64]) -> np.ndarray:
    """Where each of the sheet's `points` is among the scan's `numbers`."""
    order = np.argsort(numbers)
    indices = order[np.searchsorted(numbers, points, sorter=order).clip(max=len(numbers) - 1)]
    absent = np.flatnonzero(numbers[indices] != points)
    if absent.size:
        row = absent[0]
        span = f"{numbers.min()} to {numbers.max()}"
        raise sheet.row(row).error(f"there is no point {points[row]:.15g}; the scan has points {span}")
    return np.asarray(indices)
