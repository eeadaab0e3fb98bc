"""A scan's labels file: the columns point and label."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from flimcart_models.patients import CANCER as CANCER
from flimcart_models.patients import HEALTHY as HEALTHY
from flimcart_models.patients import UNLABELLED as UNLABELLED
from flimcart_tools.files.points_table import MAX_TABLE_BYTES, refuse_own_calls
from flimcart_tools.files.spreadsheet import read_sheet

_CODES = {"healthy": HEALTHY, "cancer": CANCER}


def read_labels(path: Path, numbers: NDArray[np.int64]) -> NDArray[np.int8]:
    """A code for each of a scan's points, which have these numbers. Those left out are unlabelled."""
    sheet = read_sheet(path, ("point", "label"), MAX_TABLE_BYTES)
    refuse_own_calls(sheet)
    sheet.rows[:] = [row for row in sheet.rows if row["label"]]
    labels = np.full(len(numbers), UNLABELLED, np.int8)
    span = f"{numbers.min()} to {numbers.max()}"
    index_of = {number: index for index, number in enumerate(numbers.tolist())}
    for row, number in zip(sheet.rows, sheet.numbers("point", counts=True)[0].tolist(), strict=True):
        code = _CODES.get(row["label"].casefold())
        if code is None:
            raise row.error(f"the label {row['label']!r:.40} is not healthy, cancer or empty")
        if (index := index_of.get(number)) is None:
            raise row.error(f"there is no point {row['point']:.40}; the scan has points {span}")
        if labels[index] not in (UNLABELLED, code):
            raise row.error(f"point {int(number)} is labelled both healthy and cancer")
        labels[index] = code
    return labels
