"""What the demo is scored against: the emulator's own truth, or the labels of a measured scan."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import flimcart
from flimcart_kernel.arrays import Floats
from flimcart_tools.bench.emulator.launcher import Emulator
from flimcart_tools.files.tables.points_table import PointsTable
from flimcart_tools.simulation.hand.measured_scan import playing_times_s, rows_at

_POINTS_A_CALL = 100


@dataclass(frozen=True, eq=False)
class MeasuredTruth:
    """The labels reach neither the box nor the finding."""

    table: PointsTable
    labels: list[str]  # for each row: "cancer", "healthy" or ""
    labels_path: Path | None

    @property
    def seconds(self) -> float:
        return float(playing_times_s(self.table)[-1])


@dataclass(frozen=True, eq=False)
class Truth:
    """The first five have a row for each point that the host received."""

    monotonic_ns: list[int]
    xy: list[list[float]]  # tissue coordinates
    clip_s: list[float]
    labels: list[str]
    table_points: list[int] | None  # the `point` of the measured table's row that it played
    # What the outlines are scored on: places in the last frame, and their labels.
    scored_px: Floats
    scored_labels: NDArray[np.str_]


def fetch_truth(
    emulator: Emulator, points: list[flimcart.Point], last_frame_ns: int, measured: MeasuredTruth | None
) -> Truth:
    """Ask the emulator, a little at a time: its lasers cannot answer the firmware meanwhile."""
    told: dict[str, list[Any]] = defaultdict(list)
    for first in range(0, len(points), _POINTS_A_CALL):
        stamps_ns = [point.device_ns for point in points[first : first + _POINTS_A_CALL]]
        answer = emulator.call("truth", device_ns=stamps_ns)
        answer["xy_px"] = emulator.call("truth_in_frame", xy=answer["xy"], moment_ns=last_frame_ns)["xy_px"]
        for name, values in answer.items():
            told[name] += values
    if measured is None:
        labels = ["cancer" if cancer else "healthy" for cancer in told["is_cancer"]]
        table_points = None
        scored_px = np.reshape(told["xy_px"], (-1, 2))
        scored_labels = labels
    else:
        table = measured.table
        assert table.places_px is not None
        rows = rows_at(playing_times_s(table), np.array(told["scan_s"]))
        labels = [measured.labels[row] for row in rows.tolist()]
        table_points = table.numbers[rows].tolist()
        # Every row that was reached counts, at the table's own place, whether or not it gave a call.
        reached = rows.max(initial=-1) + 1
        scored_px = (table.places_px[:reached] + 0.5) * emulator.call("source_zoom") - 0.5
        scored_labels = measured.labels[:reached]
    return Truth(
        monotonic_ns=told["monotonic_ns"],
        xy=told["xy"],
        clip_s=told["clip_s"],
        labels=labels,
        table_points=table_points,
        scored_px=scored_px,
        scored_labels=np.array(scored_labels, str),
    )
