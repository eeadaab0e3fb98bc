"""Random access to the arrays of a TDMS file, in bounded memory.

npTDMS parses the metadata. Its own reads load a whole chunk, and a scan saved in one go is a single chunk
of gigabytes, so the values are read here from the offsets that it finds.
"""

import logging
from bisect import bisect_right
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from nptdms.common import ObjectPath, toc_properties
from nptdms.log import log_manager
from nptdms.reader import TdmsReader

from flimcart_kernel import InputError
from flimcart_kernel.arrays import Floats
from flimcart_tools.files.names import by_plain_name, plain

_LEAD_IN_BYTES = 28
_UNWRITTEN_BYTES = 64  # fewer zeros may be true values


@dataclass
class Series:
    """One TDMS channel. `declared` exceeds its length if the file was cut short."""

    file: BinaryIO
    declared: int = 0
    _ends: list[int] = field(default_factory=lambda: [0])
    _runs: list[tuple[int, np.dtype[Any]]] = field(default_factory=list)

    def __len__(self) -> int:
        return self._ends[-1]

    def add_run(self, position: int, count: int, dtype: np.dtype[Any], file_end: int) -> None:
        present = min(count, max(file_end - position, 0) // dtype.itemsize)
        if present:
            self._ends.append(len(self) + present)
            self._runs.append((position, dtype))
        self.declared += count

    def read(self, start: int, count: int) -> Floats:
        values = np.empty(count)
        done, run = 0, bisect_right(self._ends, start) - 1
        while done < count:
            position, dtype = self._runs[run]
            taken = min(count - done, self._ends[run + 1] - start - done)
            self.file.seek(position + (start + done - self._ends[run]) * dtype.itemsize)
            values[done : done + taken] = np.frombuffer(self.file.read(taken * dtype.itemsize), dtype)
            done, run = done + taken, run + 1
        return values


@dataclass
class Group:
    """Properties and series, by their plain names."""

    properties: dict[str, Any] = field(default_factory=dict)
    series: dict[str, Series] = field(default_factory=dict)

    def number(self, name: str) -> float | None:
        """A property that must be positive if it is there."""
        if plain(name) not in self.properties:
            return None
        value = self.properties[plain(name)]
        try:
            if 0 < float(value) < np.inf:
                return float(value)
        except (TypeError, ValueError):
            pass
        raise InputError(f"its {name} is {value!s:.40}, not a positive number")


@dataclass
class Tdms:
    root: Group
    groups: dict[str, Group]
    cut_short: bool

    def numbered_channels(self) -> list[Group]:
        """Groups Channel1, Channel2 .. for as long as they run."""
        channels: list[Group] = []
        while (group := self.groups.get(f"channel{len(channels) + 1}")) is not None:
            channels.append(group)
        return channels

    def holds(self, series: str) -> bool:
        return any(plain(series) in group.series for group in self.groups.values())


def open_file(path: Path) -> BinaryIO:
    try:
        return path.open("rb")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error


def index_tdms(file: BinaryIO) -> Tdms:
    if file.read(4) != b"TDSm":
        raise InputError("not a TDMS file" if file.tell() else "the file is empty")
    size = _written_bytes(file)
    file.seek(0)
    log_manager.set_level(logging.ERROR)  # a short file is reported by the caller, in points
    reader = TdmsReader(file)
    reader._data_file_size = size
    try:
        reader.read_metadata()
    except Exception as error:  # npTDMS raises whatever its parser first trips on
        good_to = reader._segments[-1].next_segment_pos if reader._segments else 0
        if good_to + _LEAD_IN_BYTES < size:
            raise InputError(f"damaged at byte {good_to} ({error!s:.80})") from error
    segments = reader._segments
    tdms = Tdms(
        Group(), {}, not segments or segments[-1].segment_incomplete or segments[-1].next_segment_pos < size
    )
    series = {}
    for path, metadata in reader.object_metadata.items():
        try:
            names = ObjectPath.from_string(path)
        except ValueError as error:
            raise InputError(f"damaged: it names an object {path!r:.60}") from error
        group = tdms.root if names.is_root else tdms.groups.setdefault(plain(names.group), Group())
        if names.is_channel:
            series[path] = group.series[plain(names.channel)] = Series(file)
        else:
            group.properties = by_plain_name(metadata.properties.items())
    for segment in segments:
        _add_runs(segment, series)
    return tdms


def _written_bytes(file: BinaryIO) -> int:
    """A crash can leave a file's last blocks allocated but never written, so that they read as zeros."""
    size = end = file.seek(0, 2)
    while end:
        start = file.seek(max(end - (1 << 20), 0))
        end = start + len(file.read(end - start).rstrip(b"\0"))
        if end > start:
            break
    return end if size - end >= _UNWRITTEN_BYTES else size


def _add_runs(segment: Any, series: dict[str, Series]) -> None:
    objects = [each for each in segment.ordered_objects if each.has_data]
    if len(objects) > 1 and segment.toc_mask & toc_properties["kTocInterleavedData"]:
        raise InputError("its data is interleaved, which the lab's carts do not write")
    if segment.final_chunk_lengths_override is not None and not segment.segment_incomplete:
        raise InputError(f"damaged at byte {segment.position}: a segment's size does not match its contents")
    order = ">" if segment.toc_mask & toc_properties["kTocBigEndian"] else "<"
    position = segment.data_position
    for _ in range(segment.num_chunks):
        for each in objects:
            dtype = each.data_type.nptype
            if each.path in series and dtype is not None and np.dtype(dtype).kind in "fiu":
                dtype = np.dtype(dtype).newbyteorder(order)
                series[each.path].add_run(position, each.number_values, dtype, segment.next_segment_pos)
            position += each.data_size
