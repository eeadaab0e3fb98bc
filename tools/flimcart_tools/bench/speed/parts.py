"""The parts of the speed table, which can be measured one at a time."""

from enum import StrEnum


class Part(StrEnum):
    """In the table's order."""

    FRAMES = "frames"
    TABLE = "table"
    SCAN = "scan"
    TRAIN = "train"
    RECORDING = "recording"
    FIRMWARE = "firmware"
    DEMO = "demo"
