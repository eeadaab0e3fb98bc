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
from nptdms.base_segment import RawChannelDataChunk
from nptdms.common import ObjectPath, toc_properties
from nptdms.log import log_manager
from nptdms.reader import TdmsReader
from nptdms.scaling import get_scaling

from flimcart_kernel import InputError
from flimcart_kernel.arrays import Floats
from flimcart_tools.files.names import by_plain_name, plain

_LEAD_IN_BYTES = 28
_UNWRITTEN_BYTES = 64  # fewer zeros may be true values


@dataclass
class Series:
    """One TDMS channel. `declared` exceeds its length if the file was cut short."""

    file: BinaryIO
    step_ns: float | None = None  # if the file says
    scaling: Any = None  # NI's, from counts to volts
    declared: int = 0
    _ends: list[int] = field(default_factory=lambda: [0])
    _runs: list[tuple[int, np.dtype[Any]]] = field(default_factory=list)

    def __len__(self) -> int:
        return self._ends[-1]

    @property
    def is_bare_counts(self) -> bool:
        return self.scaling is None and any(dtype.kind != "f" for _, dtype in self._runs)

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
        return (
            np.asarray(self.scaling.scale(RawChannelDataChunk.channel_data(values)))
            if self.scaling
            else values
        )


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
            series[path] = group.series[plain(names.channel)] = _series(file, names, reader.object_metadata)
        else:
            group.properties = by_plain_name(metadata.properties.items())
    whole = True
    for segment in segments:
        # After a hole, the channels are no longer in step.
        _add_runs(segment, series, _readable_to(segment) if whole else 0)
        whole &= segment.final_chunk_lengths_override is None
    tdms.cut_short |= not whole
    return tdms


def _series(file: BinaryIO, names: Any, objects: dict[str, Any]) -> Series:
    """A channel inherits what its group and the file say of its time step and its scale."""
    paths = str(names), names.group_path(), "/"
    properties: list[dict[str, Any]] = [objects[path].properties if path in objects else {} for path in paths]
    try:
        step_s = float(next((each["wf_increment"] for each in properties if "wf_increment" in each), 1))
        if scaling := get_scaling(*properties):
            scaling.scale(RawChannelDataChunk.channel_data(np.zeros(1)))
    except Exception as error:  # as above
        raise InputError(f"the scale or time step of {names!s:.60} cannot be used ({error!s:.80})") from error
    # LabVIEW writes a step of 1 for an array that has none.
    return Series(file, None if step_s in (0, 1) else round(step_s * 1e9, 6), scaling)


def _readable_to(segment: Any) -> int:
    """A short last chunk has lost its end, unless it could as well hold an equal share of each channel."""
    shares = segment.final_chunk_lengths_override
    if shares is None or segment.segment_incomplete:
        return int(segment.next_segment_pos)
    objects = [each for each in segment.ordered_objects if each.has_data]
    last = segment.data_position + (segment.num_chunks - 1) * sum(each.data_size for each in objects)
    shared = sum(shares.get(each.path, 0) * (each.data_type.size or 0) for each in objects)
    return int(last if last + shared == segment.next_segment_pos else segment.next_segment_pos)


def waveform_step_ns(waveforms: list[Series]) -> float | None:
    """The time step that some channels of volts state, if they do."""
    if any(each.is_bare_counts for each in waveforms):
        raise InputError("its waveforms are counts with no scale; save them in volts, or with NI's scaling")
    if len(steps := {each.step_ns for each in waveforms} - {None}) > 1:
        raise InputError("its channels have different time steps (wf_increment)")
    return steps.pop() if steps else None


def _written_bytes(file: BinaryIO) -> int:
    """A crash can leave a file's last blocks allocated but never written, so that they read as zeros."""
    size = end = file.seek(0, 2)
    while end:
        start = file.seek(max(end - (1 << 20), 0))
        end = start + len(file.read(end - start).rstrip(b"\0"))
        if end > start:
            break
    return end if size - end >= _UNWRITTEN_BYTES else size


def _add_runs(segment: Any, series: dict[str, Series], end: int) -> None:
    objects = [each for each in segment.ordered_objects if each.has_data]
    if len(objects) > 1 and segment.toc_mask & toc_properties["kTocInterleavedData"]:
        raise InputError("its data is interleaved, which the lab's carts do not write")
    order = ">" if segment.toc_mask & toc_properties["kTocBigEndian"] else "<"
    position = segment.data_position
    for _ in range(segment.num_chunks):
        for each in objects:
            dtype = each.data_type.nptype
            if each.path in series and dtype is not None and np.dtype(dtype).kind in "fiu":
                dtype = np.dtype(dtype).newbyteorder(order)
                series[each.path].add_run(position, each.number_values, dtype, end)
            position += each.data_size
