"""The playing time of an MP4 or QuickTime file, from its movie header (the `mvhd` box of ISO/IEC 14496-12).

OpenCV counts every frame that is stored. A file trimmed without encoding it again keeps frames that its
edit list never shows, and only this time leaves those out.
"""

import struct
from pathlib import Path
from typing import Any, BinaryIO

_MOST_BOXES = 64  # before the one that is sought
_BOX_HEADER = struct.Struct(">I4s")  # its size and type
_LARGE_SIZE = struct.Struct(">Q")  # which follows if that size is 1
_VERSION_AND_FLAGS = struct.Struct(">B3x")
# By the header's version: two dates that are skipped, the ticks in a second, and the duration in ticks.
_TIMES = {0: struct.Struct(">8xII"), 1: struct.Struct(">16xIQ")}


def playing_time_s(path: Path) -> float | None:
    """The time in seconds. None for any other kind of file, or one that states no time."""
    with path.open("rb") as file:
        try:
            if not (_enter(file, b"moov") and _enter(file, b"mvhd")):
                return None
            (version,) = _read(file, _VERSION_AND_FLAGS)
            ticks_per_s, ticks = _read(file, _TIMES[version])
        except (struct.error, KeyError, OverflowError, OSError, ValueError):
            return None
    return float(ticks / ticks_per_s) if ticks and ticks_per_s else None


def _enter(file: BinaryIO, wanted: bytes) -> bool:
    """Skip to the contents of the next box of this type. False if there is none."""
    for _ in range(_MOST_BOXES):
        start = file.tell()
        size, kind = _read(file, _BOX_HEADER)
        if size == 1:
            (size,) = _read(file, _LARGE_SIZE)
        if kind == wanted:
            return True
        if size < _BOX_HEADER.size:
            return False
        file.seek(start + size)
    return False


def _read(file: BinaryIO, layout: struct.Struct) -> tuple[Any, ...]:
    return layout.unpack(file.read(layout.size))
