"""The rows of the speed table, with their targets."""

from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple


class Target(NamedTuple):
    """Less is better. A row with no required value is only reported."""

    title: str
    required: float | None
    goal: float | None


class Row(Enum):
    """In the table's order. The names, in lower case, are the keys of the JSON."""

    FRAME_MEAN = Target("A 1080p frame at 30 Hz, in blends: mean", 6, 4)
    FRAME_P99 = Target("The same: 99th percentile", 12, 8)
    STEREO_LATE = Target("Stereo frames at 60 Hz that take over 16.7 ms, %: 1080p", 1, None)
    STEREO_4K_LATE = Target("The same: 4K", None, 1)
    CASE_MEMORY = Target("A case's 40th scan, over its first: memory", 1.5, 1.2)
    CASE_FRAME = Target("The same: a frame's time, with 64 marks", None, None)
    TABLE_TIME = Target("analyze on a table, over pandas reading and writing it: time", 2, 1)
    TABLE_MEMORY = Target("The same: memory", 3, 1.5)
    LAB_SCAN = Target("analyze on a lab scan, over npTDMS reading it", 3.5, 2)
    TRAIN = Target("train on a large cohort, over a small one", 2, 1.5)
    RECORDING_ANALYZE = Target("analyze on a recording with its map, over its length", 0.2, 0.1)
    RECORDING_LABEL = Target("label on the same: the slower of its two steps", 0.2, 0.1)
    FIRMWARE = Target("The firmware's time a point, with video, over three DAQP solves", 4.5, 3)
    DEMO_S = Target("make demo in a fresh clone, to its first picture, in seconds", 60, 40)


@dataclass(frozen=True)
class Figure:
    """One measured row. `basis` gives the measurements behind a ratio, in words."""

    row: Row
    value: float
    basis: str

    @property
    def outcome(self) -> str:
        """The best target that the value meets, "missed" if it fails the required one, or else nothing."""
        target = self.row.value
        if target.goal is not None and self.value <= target.goal:
            return "goal"
        if target.required is None:
            return ""
        if self.value <= target.required:
            return "required"
        return "missed"
