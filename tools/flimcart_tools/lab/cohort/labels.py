"""A scan's labels file: the columns point and label."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from flimcart_tools.files.spreadsheet import read_sheet

UNLABELLED, HEALTHY, CANCER = -1, 0, 1

_CODES = {"healthy": HEALTHY, "cancer": CANCER}


def read_labels(path: Path, points: int) -> NDArray[np.int8]:
    """A code for each of a scan's points. Those that the file leaves out are unlabelled."""
    sheet = read_sheet(path, ("point", "label"))
    sheet.rows[:] = [row for row in sheet.rows if row["label"]]
    labels = np.full(points, UNLABELLED, np.int8)
    for row, number in zip(sheet.rows, sheet.numbers("point", counts=True)[0].tolist(), strict=True):
        code = _CODES.get(row["label"].casefold())
        if code is None:
            raise row.error(f"the label {row['label']!r:.40} is not healthy, cancer or empty")
        if number % 1 or not 0 <= number < points:
            raise row.error(f"there is no point {row['point']:.40}; the scan has points 0 to {points - 1}")
        if labels[int(number)] not in (UNLABELLED, code):
            raise row.error(f"point {int(number)} is labelled both healthy and cancer")
        labels[int(number)] = code
    return labels
