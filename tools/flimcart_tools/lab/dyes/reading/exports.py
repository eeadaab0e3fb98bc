"""A photon counter's own text export: a preamble, and then counts by channel or by time.

Makers lay these out in many ways, so nothing here knows a maker. The curve is the long run of rows that hold
only numbers, and the lines above it are searched for a channel's width or a unit of time.
"""

import re
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np

from flimcart_kernel import InputError
from flimcart_kernel.arrays import Floats
from flimcart_tools.lab.dyes.reading.time_units import TimeUnit

MAX_COLUMNS = 64
MAX_ROWS = 300_000  # photon counters have up to 2^16 channels, and a few 2^18

_FEWEST_ROWS = 8
_NUMBER = r"[+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[+-]?\d+)?"
_IS_NUMBER = re.compile(_NUMBER, re.IGNORECASE)
_MAY_BE_THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_SEPARATORS = (re.compile(r"\s*,\s*"), re.compile(r"[\s;|]+"))
_UNIT = r"(?<![a-z])(?P<unit>ps|ns|us|µs|μs|ms|s)(?:ec)?(?![a-z])"
_CHANNEL = r"\s*(?:/|per)\s*(?:ch|chan|channel|bin|pt|point)\b"
_WIDTH = r"(?:resolution|bin[ _]?(?:width|size)|channel[ _]?width|time[ _]?calibration|time[ _]?step)"
_STATED_WIDTHS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"(?P<value>{_NUMBER})[ \t]*{_UNIT}{_CHANNEL}",  # 5.5E-02ns/ch
        rf"{_UNIT}{_CHANNEL}[\s:=,;\])]*(?P<value>{_NUMBER})",  # ns/channel, then 0.008
        rf"{_WIDTH}[ \t:=,;]*(?P<value>{_NUMBER})[ \t]*{_UNIT}",  # Resolution: 8 ps
        rf"{_WIDTH}[ _\[(/]*{_UNIT}[ \t:=,;\])]*(?P<value>{_NUMBER})",  # Resolution (ps): 8
    )
]
_NO_VALUE = r"(?![\s:=,;\])]*[+-]?[.,]?\d)"  # Delay (ns): 12 is a setting
_AXIS_UNIT = re.compile(rf"(?<![a-z])(?:time|delay|t)[ _\[(/,]*(?:in )?{_UNIT}{_NO_VALUE}", re.IGNORECASE)
_OTHER_TIMES = re.compile(r"acqui|dwell|real|live|elapsed|measure|collect|integrat|dead", re.IGNORECASE)
_ROW_OF_UNITS = re.compile(rf"\W*{_UNIT}(?:$|[\s,;|\])])")  # in lower case, as PS beads is a sample
_IRF_NAME = re.compile(r"irf|prompt|response", re.IGNORECASE)


class Curve(NamedTuple):
    times_ns: Floats
    values: Floats


class _Run(NamedTuple):
    first_line: int
    rows: list[list[str]]


class TimeAxis(NamedTuple):
    """What the user says of a file's times. It overrides what the file says."""

    unit: TimeUnit | None = None
    channel_ns: float | None = None


@dataclass(frozen=True, eq=False)
class Export:
    """The lines above the numbers, and the numbers by column."""

    preamble: list[str]
    columns: list[Floats]

    @property
    def curve_columns(self) -> list[int]:
        """The columns that are not times or channel numbers, counted from 1."""
        return [number for number, values in enumerate(self.columns, 1) if not _rises(values)]

    @property
    def irf_column(self) -> int | None:
        """The one that the header names as an impulse response."""
        header = self.preamble[-1] if self.preamble else ""
        for separator in (r"[\t;,|]", r"\s+"):
            names = re.split(separator, header.strip("#\t;,| "))
            if len(names) == len(self.columns):
                named = [number for number in self.curve_columns if _IRF_NAME.search(names[number - 1])]
                return named[0] if len(named) == 1 else None
        return None

    def curve(self, column: int, given: TimeAxis) -> Curve:
        """A column's counts, with the times of the nearest axis to its left, or else to its right."""
        if column not in self.curve_columns:
            raise InputError(f"column {column} holds no counts; {self.list_curves()}")
        values = self.columns[column - 1]
        leftwards = self.columns[: column - 1][::-1]
        axes = [each for each in leftwards + self.columns[column:] if _rises(each)]
        axis = axes[0] if axes else np.arange(len(values), dtype=float)
        ns_per_unit = self._ns_per_unit(axis, given, self._stated_width_ns(column), has_axis=bool(axes))
        return Curve(axis * ns_per_unit, values)

    def list_curves(self) -> str:
        return f"its curves are in column(s) {', '.join(map(str, self.curve_columns)) or 'none'}"

    def _ns_per_unit(
        self, axis: Floats, given: TimeAxis, stated_ns: float | None, *, has_axis: bool
    ) -> float:
        """The ns in one unit of this axis. What the user gave comes before what the file states."""
        counts_channels = bool((np.diff(axis) == 1).all())
        if given.channel_ns and counts_channels:
            return given.channel_ns
        unit = given.unit or self._stated_unit()
        # An axis of 0, 1, 2... in a file that states a width is of channels, whatever else the file names.
        width_prevails = counts_channels and stated_ns and not given.unit
        if unit and has_axis and not width_prevails:
            return unit.ns
        width_ns = given.channel_ns or stated_ns
        if width_ns:
            return width_ns / float(np.ptp(axis) / (len(axis) - 1))
        if counts_channels:
            raise InputError("it does not say how wide a channel is; give --channel-ns")
        raise InputError("it does not say what unit its times are in; give --time-unit")

    def _stated_width_ns(self, column: int) -> float | None:
        """A channel's width as the preamble gives it, for all columns or for each."""
        preamble = "\n".join(self.preamble)
        for pattern in _STATED_WIDTHS:
            found = pattern.search(preamble)
            if found:
                row = preamble[found.start("value") :].splitlines()[0].split()
                one_for_each = _numbers_in(row) == len(self.columns)
                width = row[column - 1] if one_for_each else found["value"]
                return _as_float(width) * TimeUnit(found["unit"]).ns
        return None

    def _stated_unit(self) -> TimeUnit | None:
        """The unit of the time axis, from the nearest line above the numbers that names one."""
        for line in reversed(self.preamble):
            found = _AXIS_UNIT.search(line) or _ROW_OF_UNITS.match(line)
            if found and not _OTHER_TIMES.search(line) and not re.search(_CHANNEL, line, re.IGNORECASE):
                return TimeUnit(found["unit"])
        return None


def parse_export(text: str) -> Export:
    """Raises `InputError` unless the text has exactly one long run of numbers."""
    if max(text.count("\n"), text.count("\r")) > MAX_ROWS:
        raise InputError(f"it is past the limit of {MAX_ROWS} rows; bin its channels")
    lines = [line.strip().replace('"', "") for line in text.splitlines()]
    lines = [line for line in lines if line.strip(",;|")]
    # In 1,5 the comma may part two columns or mark decimals. Two columns begin with one that rises.
    readings = [_numeric_runs(lines, separator) for separator in _SEPARATORS]
    runs = max(readings, key=_plausibility)
    if not runs:
        raise InputError(
            f"it holds no curve: no {_FEWEST_ROWS} rows in a row have only numbers; remove any column of text"
        )
    first, rows = runs[0]
    if len(runs) > 1:
        interruption = lines[first + len(rows)]
        raise InputError(f"its numbers are interrupted by {interruption!r:.40}; save one curve to a file")
    return Export(lines[:first], [_column(cells) for cells in zip(*rows, strict=True)])


def _numeric_runs(lines: list[str], separator: re.Pattern[str]) -> list[_Run]:
    """Each long run of rows with the same number of numbers."""
    runs = []
    first = 0
    rows = (separator.split(line.rstrip(",;|"), MAX_COLUMNS) for line in lines)
    for width, group in groupby(rows, _numbers_in):
        run = list(group)
        if width and len(run) >= _FEWEST_ROWS:
            runs.append(_Run(first, run))
        first += len(run)
    return runs


def _numbers_in(cells: list[str]) -> int:
    """How many cells there are, or 0 unless all are numbers."""
    return len(cells) if all(map(_IS_NUMBER.fullmatch, cells)) else 0


def _plausibility(runs: list[_Run]) -> tuple[int, bool, int]:
    """Ranks a way of splitting the lines: by its longest run, then having an axis, then fewer columns."""
    if not runs:
        return 0, False, 0
    rows = max((run.rows for run in runs), key=len)
    has_axis = _rises(np.array([_as_float(row[0]) for row in rows]))
    width = len(rows[0])
    return len(rows), has_axis and width > 1, -width


def _column(cells: tuple[str, ...]) -> Floats:
    values = np.array([_as_float(cell) for cell in cells])
    marked = [cell for cell in cells if not cell.isdigit()]
    if 0 < len(marked) < len(cells) and all(map(_MAY_BE_THOUSANDS.fullmatch, marked)):
        raise InputError(f"{marked[0]} may have decimals or thousands; save it without grouping")
    if not np.isfinite(values).all():
        raise InputError("it holds a number that is too large")
    return values


def _as_float(cell: str) -> float:
    return float(cell.replace(",", "."))


def _rises(values: Floats) -> bool:
    return bool((np.diff(values) > 0).all())
