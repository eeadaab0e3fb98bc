"""The CSV that `flimcart analyze` writes: a row for every point."""

import csv
from typing import TextIO

import numpy as np

from flimcart_kernel.arrays import Floats
from flimcart_tools.lab.analysis.scan_analysis import AnalyzedBlock

_COLUMNS = (
    ("lifetime{}_ns", "{:.4f}"),
    ("snr{}_db", "{:.2f}"),
    ("intensity{}", "{:.6g}"),
    ("intensity_ratio{}", "{:.4f}"),
    ("residual{}", "{:.5f}"),
    ("phasor_g{}", "{:.5f}"),
    ("phasor_s{}", "{:.5f}"),
)


class PointTable:
    def __init__(self, file: TextIO, channels: int, simulated: bool) -> None:
        self._writer = csv.writer(file, lineterminator="\n")
        self._simulated = str(simulated).lower()
        names = [name.format(channel + 1) for name, _ in _COLUMNS for channel in range(channels)]
        self._writer.writerow(["point", "time_s", "status", *names, "score", "label", "simulated"])

    def add(self, block: AnalyzedBlock, times_s: Floats) -> None:
        points = block.points
        ratios = points.intensities / points.intensities.sum(axis=1, keepdims=True)
        quantities = (
            *(points.lifetimes_ns, points.snr_db, points.intensities, ratios),
            *(points.residuals, points.phasors_g, points.phasors_s),
        )
        numbers = block.first_point + np.arange(len(block.status))
        columns = [
            numbers.tolist(),
            _cells(times_s, "{:.5f}"),
            block.status.tolist(),
            *(
                _cells(each, form)
                for (_, form), values in zip(_COLUMNS, quantities, strict=True)
                for each in values.T
            ),
            _cells(points.score, "{:.6f}"),
            np.select([points.score > 0, points.score <= 0], ["cancer", "healthy"], "").tolist(),
            [self._simulated] * len(numbers),
        ]
        self._writer.writerows(zip(*columns, strict=True))


def _cells(values: Floats, form: str) -> list[str]:
    return [form.format(value) if value == value else "" for value in values.tolist()]
