"""Reads a decay and its impulse response (IRF): one table with both, or an instrument's export of each."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from flimcart_kernel import InputError
from flimcart_kernel.arrays import Floats
from flimcart_tools.files.tables.spreadsheet import MissingColumns, read_sheet
from flimcart_tools.files.text import read_text
from flimcart_tools.lab.dyes.curves import Record
from flimcart_tools.lab.dyes.reading.exports import Curve, Export, TimeAxis, parse_export

_COLUMNS = ("time_ns", "decay", "irf")
_AS_STATED = TimeAxis()
_SAME_STEP = 0.5  # two curves share a step if, over the whole IRF, they drift apart by less of a sample


def read_record(
    path: Path,
    irf_path: Path | None = None,
    column: int | None = None,
    irf_column: int | None = None,
    axis: TimeAxis = _AS_STATED,
) -> Record:
    """Read the decay, and the IRF from `irf_path` or else from the same file. Columns count from 1.

    Raises `InputError` if a file holds no such curve, or several, or does not say what its times are in.
    """
    if not (irf_path or column or irf_column or any(axis)):
        try:
            return _read_table(path)
        except MissingColumns:
            pass
    export = _read_export(path)
    irf_export = _read_export(irf_path) if irf_path else export
    with naming(irf_path or path):
        irf_column = irf_column or irf_export.irf_column
        if not (irf_column or irf_path):
            raise InputError(
                "no column is named irf or prompt; give the IRF's file with --irf, "
                "or its column with --irf-column"
            )
        irf = irf_export.curve(irf_column or _only_curve(irf_export, None, "--irf-column"), axis)
    with naming(path):
        own_irf = export.irf_column if irf_path else irf_column
        decay = export.curve(column or _only_curve(export, own_irf, "--column"), axis)
        return _on_the_decays_times(decay, irf)


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Puts the file's name before the cause of an error."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _read_export(path: Path) -> Export:
    text = read_text(path)
    with naming(path):
        return parse_export(text)


def _only_curve(export: Export, besides: int | None, option: str) -> int:
    """The column of an export's one curve, not counting `besides`. If there are more, `option` chooses."""
    columns = [each for each in export.curve_columns if each != besides]
    if len(columns) != 1:
        raise InputError(f"{export.list_curves()}; choose one with {option}")
    return columns[0]


def _on_the_decays_times(decay: Curve, irf: Curve) -> Record:
    """With the same step, the IRF is only moved by whole samples. With another, its light is binned anew."""
    times_ns = decay.times_ns
    step_ns = np.ptp(times_ns) / (len(times_ns) - 1)
    if not times_ns[0] <= irf.times_ns[irf.values.argmax()] <= times_ns[-1]:
        raise InputError("the IRF's pulse lies outside the decay's times; are their units the same?")
    samples = (irf.times_ns - times_ns[0]) / step_ns
    even = np.ptp(np.diff(times_ns)) < _SAME_STEP * step_ns
    if even and np.ptp(samples - np.arange(len(samples))) < _SAME_STEP:
        # Counts stay whole numbers. The fit finds the rest of the shift.
        rows = np.arange(len(samples)) + round(samples[0])
        values = np.interp(np.arange(len(times_ns)), rows, irf.values, left=np.nan, right=np.nan)
    else:
        irf_edges_ns = _bin_edges(irf)
        edges_ns = _bin_edges(decay)
        light = np.r_[0, np.cumsum(irf.values * np.diff(irf_edges_ns))]
        light_at_edges = np.interp(edges_ns, irf_edges_ns, light, left=np.nan, right=np.nan)
        values = np.diff(light_at_edges) / np.diff(edges_ns)
    return Record(times_ns, decay.values, values)


def _bin_edges(curve: Curve) -> Floats:
    halves_ns = np.diff(curve.times_ns) / 2
    inner_ns = curve.times_ns[:-1] + halves_ns
    return np.asarray(np.r_[curve.times_ns[0] - halves_ns[0], inner_ns, curve.times_ns[-1] + halves_ns[-1]])


def _read_table(path: Path) -> Record:
    sheet = read_sheet(path, _COLUMNS)
    sheet.drop_units(["time_ns"], ["decay", "irf"])
    times_ns, decay, irf = sheet.numbers(*_COLUMNS, gaps=True)
    for name, values in zip(_COLUMNS, (times_ns, decay, irf), strict=True):
        holes = np.flatnonzero(np.isnan(values))
        given = np.flatnonzero(np.isfinite(values))
        if name != "time_ns" and given.size:  # one curve may begin later than the other, or end sooner
            holes = holes[(holes > given[0]) & (holes < given[-1])]
        if holes.size:
            row = sheet.row(holes[0])
            what = repr(row[name]) if row[name] else "empty"
            raise row.error(f"its {name} is {what}, not a finite number")
    order = np.argsort(times_ns, kind="stable")
    repeats = np.flatnonzero(np.diff(times_ns[order]) == 0)
    if repeats.size:
        raise sheet.row(order[repeats[0] + 1]).error("its time_ns is the same as an earlier row's")
    return Record(times_ns[order], decay[order], irf[order])
