"""Random access to the arrays of a TDMS file, in bounded memory.

The layout is that of NI's "TDMS File Format Internal Structure": a file is a run of segments, each with its
metadata and then chunks of raw values. npTDMS parses the metadata. Its own reads load a whole chunk, and a
scan saved in one go is a single chunk of gigabytes, so the values are read here at the offsets it finds.
"""

import logging
import os
from bisect import bisect_right
from dataclasses import dataclass, field
from io import BufferedReader
from pathlib import Path
from typing import Any

import numpy as np
from nptdms.base_segment import RawChannelDataChunk
from nptdms.common import ObjectPath, toc_properties
from nptdms.log import log_manager
from nptdms.reader import TdmsReader
from nptdms.scaling import get_scaling
from numpy.typing import NDArray

from flimcart_kernel import InputError
from flimcart_tools.files.names import by_plain_name, plain

_MAGIC = b"TDSm"
_LEAD_IN_BYTES = 28
_UNWRITTEN_BYTES = 64  # fewer zeros may be true values
_SEARCH_BYTES = 1 << 16


@dataclass
class Series:
    """One TDMS channel: an array whose values lie in runs, here and there in the file."""

    file: BufferedReader
    step_ns: float | None = None  # if the file says
    scaling: Any = None  # NI's, from counts to volts
    declared: int = 0  # values, which are more than its length if the file was cut short
    _ends: list[int] = field(default_factory=lambda: [0])  # the values before each run, and then in all
    _runs: list[tuple[int, np.dtype[Any]]] = field(default_factory=list)  # each one's byte and type

    def __len__(self) -> int:
        return self._ends[-1]

    @property
    def is_bare_counts(self) -> bool:
        """Whether it holds integers with no scale to make volts of them."""
        return self.scaling is None and any(dtype.kind != "f" for _, dtype in self._runs)

    def add_run(self, position: int, count: int, dtype: np.dtype[Any], file_end: int) -> None:
        """Note `count` more values at this byte. Only those before `file_end` can be read."""
        present = min(count, max(file_end - position, 0) // dtype.itemsize)
        if present:
            self._ends.append(len(self) + present)
            self._runs.append((position, dtype))
        self.declared += count

    def read(self, start: int, count: int) -> NDArray[np.floating[Any]]:
        """A new array of these values, scaled. Floats that need no scaling keep the file's precision."""
        first_run = bisect_right(self._ends, start) - 1
        runs = range(first_run, bisect_right(self._ends, start + count - 1))
        all_single = all(self._runs[run][1] == np.float32 for run in runs)
        values: NDArray[Any] = np.empty(count, np.float32 if all_single and not self.scaling else np.float64)
        for run in runs:
            position, dtype = self._runs[run]
            first = max(start, self._ends[run])
            part = values[first - start : self._ends[run + 1] - start]
            self.file.seek(position + (first - self._ends[run]) * dtype.itemsize)
            stored = part if dtype == values.dtype else np.empty(len(part), dtype)
            if self.file.readinto(stored.view(np.uint8).data) < stored.nbytes:
                raise InputError(f"{self.file.name}: it became shorter while it was being read")
            if stored is not part:
                part[:] = stored
        if self.scaling:
            return np.asarray(self.scaling.scale(RawChannelDataChunk.channel_data(values)))
        return values


@dataclass
class Group:
    """A TDMS group, or the file's root. Its properties and series go by their plain names."""

    properties: dict[str, Any] = field(default_factory=dict)
    series: dict[str, Series] = field(default_factory=dict)

    def number(self, name: str) -> float | None:
        """A property, or None if it is absent. Raises `InputError` unless it is a positive number."""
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
    """The index of a file. Its series read from that file, so it must stay open."""

    root: Group
    groups: dict[str, Group]
    cut_short: bool

    def numbered_channels(self) -> list[Group]:
        """The groups Channel1, Channel2 and on, up to the first that is missing."""
        channels: list[Group] = []
        while (group := self.groups.get(f"channel{len(channels) + 1}")) is not None:
            channels.append(group)
        return channels

    def holds(self, series: str) -> bool:
        """Whether any group has a series of this name."""
        return any(plain(series) in group.series for group in self.groups.values())


def open_file(path: Path) -> BufferedReader:
    try:
        return path.open("rb")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error


def index_tdms(file: BufferedReader) -> Tdms:
    """Find a file's groups, and where their values lie. Raises `InputError`, which does not name the file."""
    if file.read(len(_MAGIC)) != _MAGIC:
        raise InputError("not a TDMS file" if file.tell() else "the file is empty")
    size = _written_bytes(file)
    reader = _read_metadata(file, size)
    segments = reader._segments
    ends_early = not segments or segments[-1].segment_incomplete or segments[-1].next_segment_pos < size
    tdms = Tdms(Group(), {}, ends_early)
    series = {}
    for path, metadata in reader.object_metadata.items():
        try:
            names = ObjectPath.from_string(path)
        except ValueError as error:
            raise InputError(f"damaged: it names an object {path!r:.60}") from error
        group = tdms.root if names.is_root else tdms.groups.setdefault(plain(names.group), Group())
        if names.is_channel:
            series[path] = _series(file, names, reader.object_metadata)
            group.series[plain(names.channel)] = series[path]
        else:
            group.properties = by_plain_name(metadata.properties.items())
    # After a short chunk the channels are no longer in step, so nothing later can be used.
    in_step = True
    for segment in segments:
        _add_runs(segment, series, _readable_to(segment) if in_step else 0)
        if segment.final_chunk_lengths_override is not None:
            in_step = False
            tdms.cut_short = True
    return tdms


def waveform_step_ns(waveforms: list[Series]) -> float | None:
    """The time step that these series of volts state, or None if they state none."""
    if any(each.is_bare_counts for each in waveforms):
        raise InputError("its waveforms are counts with no scale; save them in volts, or with NI's scaling")
    steps_ns = {each.step_ns for each in waveforms} - {None}
    if len(steps_ns) > 1:
        raise InputError("its channels have different time steps (wf_increment)")
    return steps_ns.pop() if steps_ns else None


def _read_metadata(file: BufferedReader, size: int) -> Any:
    """npTDMS's reader, once it has parsed the first `size` bytes. A broken last lead-in is passed over."""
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
    return reader


def _series(file: BufferedReader, names: Any, objects: dict[str, Any]) -> Series:
    """A series with no runs yet. It inherits what its group and the file say of its time step and scale."""
    paths = str(names), names.group_path(), "/"
    properties: list[dict[str, Any]] = [objects[path].properties if path in objects else {} for path in paths]
    stated_steps = [each["wf_increment"] for each in properties if "wf_increment" in each]
    try:
        step_s = float(stated_steps[0]) if stated_steps else 0
        scaling = get_scaling(*properties)
        if scaling:
            scaling.scale(RawChannelDataChunk.channel_data(np.zeros(1)))
    except Exception as error:  # npTDMS raises whatever it first trips on
        raise InputError(f"the scale or time step of {names!s:.60} cannot be used ({error!s:.80})") from error
    # LabVIEW writes a step of 1 for an array that has none.
    step_ns = None if step_s in (0, 1) else round(step_s * 1e9, 6)
    return Series(file, step_ns, scaling)


def _readable_to(segment: Any) -> int:
    """The byte at which a segment's sound values end.

    A short last chunk has lost its end, and its first channels are whole. But if it could as well hold an
    equal share of each channel, there is no telling which, and all of it is left out.
    """
    shares = segment.final_chunk_lengths_override
    if shares is None or segment.segment_incomplete:
        return int(segment.next_segment_pos)
    objects = [each for each in segment.ordered_objects if each.has_data]
    chunk_bytes = sum(each.data_size for each in objects)
    last_chunk = segment.data_position + (segment.num_chunks - 1) * chunk_bytes
    shared_bytes = sum(shares.get(each.path, 0) * (each.data_type.size or 0) for each in objects)
    may_be_shared = last_chunk + shared_bytes == segment.next_segment_pos
    return int(last_chunk if may_be_shared else segment.next_segment_pos)


def _written_bytes(file: BufferedReader) -> int:
    """The file's size, less any last blocks that a crash left allocated but unwritten, and so all zeros."""
    size = file.seek(0, os.SEEK_END)
    end = size
    while end:
        start = file.seek(max(end - _SEARCH_BYTES, 0))
        end = start + len(file.read(end - start).rstrip(b"\0"))
        if end > start:
            break
    return end if size - end >= _UNWRITTEN_BYTES else size


def _add_runs(segment: Any, series: dict[str, Series], end: int) -> None:
    """Tell each series of numbers where its values lie in this segment, which is sound up to byte `end`."""
    objects = [each for each in segment.ordered_objects if each.has_data]
    if len(objects) > 1 and segment.toc_mask & toc_properties["kTocInterleavedData"]:
        raise InputError("its data is interleaved, which the lab's carts do not write")
    byte_order = ">" if segment.toc_mask & toc_properties["kTocBigEndian"] else "<"
    position = segment.data_position
    for _ in range(segment.num_chunks):
        for each in objects:
            stored_type = each.data_type.nptype
            if each.path in series and stored_type is not None and np.dtype(stored_type).kind in "fiu":
                dtype = np.dtype(stored_type).newbyteorder(byte_order)
                series[each.path].add_run(position, each.number_values, dtype, end)
            position += each.data_size
