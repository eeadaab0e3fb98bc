"""A scan's labels file: the columns point and label."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from flimcart_tools.files.tables.points_table import MAX_TABLE_BYTES, refuse_own_calls
from flimcart_tools.files.tables.spreadsheet import read_sheet
from flimcart_tools.lab.labelling.classes import NO_CLASS, Classes, Indices


def read_labels(path: Path, numbers: NDArray[np.int64], classes: Classes | None = None) -> Indices:
    """The class of each of a scan's points, which have these numbers. Those left out have none."""
    classes = classes or Classes()
    sheet = read_sheet(path, ("point", "label"), MAX_TABLE_BYTES, or_else=("lifetime1_ns", "label"))
    refuse_own_calls(sheet)
    labelled = (sheet.text("label") != "").to_numpy()
    sheet = sheet.only(labelled)
    points = sheet.numbers("point", counts=True)[0] if sheet.has("point") else np.flatnonzero(labelled)
    words = sheet.text("label")
    known = {word: classes.index(word) for word in words.unique(maintain_order=True)}
    for word, index in known.items():
        if index is None:
            row = sheet.only(words == word).row(0)
            raise row.error(f"the label {word!r:.40} is not healthy, cancer or empty: map it with --classes")
    order = np.argsort(numbers)
    indices = order[np.searchsorted(numbers, points, sorter=order).clip(max=len(numbers) - 1)]
    absent = np.flatnonzero(numbers[indices] != points)
    if absent.size:
        span = f"{numbers.min()} to {numbers.max()}"
        raise sheet.row(absent[0]).error(
            f"there is no point {points[absent[0]]:.15g}; the scan has points {span}"
        )
    codes = words.replace_strict(known).to_numpy() if known else np.zeros(0, np.int8)
    labels = np.full(len(numbers), NO_CLASS, np.int8)
    labels[indices[::-1]] = codes[::-1]
    both = np.flatnonzero(labels[indices] != codes)
    if both.size:
        first, second = classes.names(np.array([labels[indices[both[0]]], codes[both[0]]]))
        raise sheet.row(both[0]).error(f"point {points[both[0]]:.0f} is labelled both {first} and {second}")
    return labels
