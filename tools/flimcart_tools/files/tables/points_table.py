"""A points table: a spreadsheet of lifetimes that stands wherever a scan does.

docs/lab-files.md describes its columns.
"""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from flimcart_kernel import InputError
from flimcart_kernel.arrays import Floats
from flimcart_kernel.instrument.calibration import MAX_CHANNELS
from flimcart_tools.files.names import plain, whole_number
from flimcart_tools.files.tables.call_labels import labels_of
from flimcart_tools.files.tables.spreadsheet import Sheet, read_sheet
from flimcart_tools.files.tables.table_places import place_columns, table_places
from flimcart_tools.files.tables.words import Words, coded, words_in

MAX_TABLE_BYTES = 256 << 20  # over two hours of scanning, with all of analyze's columns
MAX_LIFETIME_NS = 100
MIN_SNR_DB = 30.0  # below it, a lifetime's noise is more than cancer's contrast
NO_LIFETIME = "no_lifetime"
UNTRUSTED = "untrusted"
TABLE = "table"  # for `lifetimes_by`

_LEAST_TYPICAL_NS = 0.01  # shorter lifetimes are in some other unit
_MAX_EXACT_FLOAT = 2**53
_MAX_SCAN = 10**9
_TRUE = {"true", "yes", "1"}
_FALSE = {"false", "no", "0"}
_PLAIN_NUMBER = r"^[+-]?(0|[1-9][0-9]{0,14})(\.[0-9]+)?([eE][+-]?[0-9]+)?$"  # which a float holds
_OWN_CALLS = 0.98  # the share of labels that follow the score; a few may have been edited
_ALWAYS_WRITTEN = ("point", "status", "scan", "context", "simulated")  # by `analyze`
_ONLY_FROM_ANALYZE = ("status", "residual1", "phasor_g1", "simulated")  # no lab's table has all of these


class OwnColumn(NamedTuple):
    """A column that the lab added, as its file spells it."""

    name: str
    cells: pl.Series

    def values(self) -> NDArray[Any]:
        """As numbers if each cell is one or is empty, and otherwise as text. A code such as 007 is text."""
        given = self.cells.filter(self.cells != "")
        if given.str.contains(_PLAIN_NUMBER).all():
            return np.array(self.cells.cast(pl.Float64, strict=False).to_numpy())
        return self.cells.to_numpy()


@dataclass(frozen=True, eq=False)
class PointsTable:
    """Arrays have a row for each point, in the order scanned. Treat them as read-only."""

    path: Path
    numbers: NDArray[np.int64]  # the `point` column, by which a labels file names a row
    status: Words  # "ok" only where every lifetime is usable
    lifetimes_ns: Floats  # [point, channel]; NaN where there is none
    intensities: Floats | None
    snr_db: Floats | None  # NaN where it is unknown
    places_px: Floats | None  # [point, xy] at 720p; NaN where it is unknown. `Anchors` if it has pieces
    scans: NDArray[np.int64]  # from 1
    contexts: Words  # empty where the table does not say
    times_s: Floats  # NaN where the table does not say
    simulated: bool
    mm_per_px: dict[int, float] = field(default_factory=dict)  # of each scan that has a scale
    own_columns: tuple[OwnColumn, ...] = ()
    caveats: tuple[str, ...] = ()
    lifetimes_by: str = TABLE  # the tool that fitted them, if it is known
    only_mm: bool = False  # so its pixels are those of no picture

    def require_pixels(self) -> None:
        """Raise `InputError` if its places cannot be looked up in a picture or a video."""
        if self.only_mm:
            raise InputError(f"{self.path}: its places are only in mm, and a picture needs x_px and y_px")

    @cached_property
    def unlit(self) -> NDArray[np.bool_]:
        """The points with a channel that has no light, and so no lifetime to trust."""
        if self.intensities is None:
            return np.zeros(self.points, bool)
        return np.asarray((self.intensities <= 0).any(axis=1))

    @cached_property
    def sites(self) -> dict[int, list[str]]:
        """By scan, the anatomical sites that its rows name in a `site` column, in their order."""
        sites: dict[int, list[str]] = {}
        for column in self.own_columns:
            if plain(column.name) == "site":
                pairs = pl.DataFrame({"scan": np.array(self.scans), "site": column.cells})
                for scan, site in pairs.filter(column.cells != "").unique(maintain_order=True).iter_rows():
                    sites.setdefault(scan, []).append(site)
        return sites

    @property
    def points(self) -> int:
        return len(self.numbers)

    @property
    def channels(self) -> int:
        return int(self.lifetimes_ns.shape[1])


def read_points_table(path: Path, min_snr_db: float | None = None) -> PointsTable:
    """Read a CSV, other text or a workbook. A point under `min_snr_db`, or else `MIN_SNR_DB`, is weak.

    Raises `InputError`, which names the row and the cause.
    """
    sheet = read_sheet(path, ("lifetime1_ns",), MAX_TABLE_BYTES)
    lifetime_names = _channel_columns(sheet, "lifetime{}_ns")
    sheet.drop_units(lifetime_names, ["point", "time_s", "x_px", "x_mm"])
    if not sheet:
        raise InputError(f"{path}: it holds no points")
    groups = {
        "lifetime": lifetime_names,
        "intensity": _channel_columns(sheet, "intensity{}", len(lifetime_names)),
        "snr": _channel_columns(sheet, "snr{}_db", len(lifetime_names)),
        "time": ["time_s"] if sheet.has("time_s") else [],
        "px": place_columns(sheet, "px"),
        "mm": place_columns(sheet, "mm"),
    }
    values = _read_groups(sheet, groups)
    # `analyze` writes these again. It does not write places in mm, so those pass through as the lab's own.
    sheet.forget(name for group, names in groups.items() if group != "mm" for name in names)
    lifetimes_ns = values["lifetime"]
    _require_ns(path, lifetime_names, lifetimes_ns)
    snr_db = values.get("snr")
    status = point_status(lifetimes_ns, snr_db, min_snr_db, words_in(sheet, "status", "ok"))
    if sheet.has("untrusted"):
        status[np.isin(words_in(sheet, "untrusted"), list(_TRUE))] = UNTRUSTED
    scans, scan_names = _scans(sheet)
    lit = np.asarray(np.isfinite(lifetimes_ns).any(axis=1))
    places = table_places(sheet, _if_any(values.get("px")), _if_any(values.get("mm")), scans, lit)
    caveats = []
    if places.set_aside:
        caveats.append(f"{places.set_aside} places lie off the probe's path and have no lifetimes: set aside")
    return PointsTable(
        path=path,
        numbers=_point_numbers(sheet),
        status=status,
        lifetimes_ns=lifetimes_ns,
        intensities=_if_any(values.get("intensity")),
        snr_db=_if_any(snr_db),
        places_px=places.xy_px,
        scans=scans,
        contexts=words_in(sheet, "context"),
        times_s=values["time"][:, 0] if "time" in values else np.broadcast_to(np.nan, len(sheet)),
        simulated=_simulated(sheet),
        mm_per_px=places.mm_per_px,
        own_columns=(*_own_columns(sheet, values.get("mm")), *scan_names),
        caveats=tuple(caveats),
        only_mm=places.only_mm,
    )


def point_status(
    lifetimes_ns: Floats, snr_db: Floats | None, min_snr_db: float | None = None, stated: Words | None = None
) -> Words:
    """The statuses of points that another tool fitted, from any that it `stated`.

    Such tools write 0 or a huge value for a failure. Those become NaN here, in both arrays.
    """
    lifetimes_ns[~((lifetimes_ns > 0) & (lifetimes_ns <= MAX_LIFETIME_NS))] = np.nan
    status = np.array(["ok"], object).repeat(len(lifetimes_ns)) if stated is None else stated.copy()
    status[(status == "ok") & np.isnan(lifetimes_ns).any(axis=1)] = NO_LIFETIME
    if snr_db is not None:
        snr_db[snr_db == 0] = np.nan
        least_db = MIN_SNR_DB if min_snr_db is None else min_snr_db
        status[(status == "ok") & (snr_db < least_db).any(axis=1)] = "weak"
    return status


def refuse_own_calls(labels: Sheet) -> None:
    """Raise `InputError` for labels that `analyze` wrote. A model judged on a model's calls looks perfect."""
    if labels.has("model_label"):  # so `label` is the lab's, which `analyze` kept
        return
    scored = labels.only((labels.text("label") != "") & (labels.text("score") != ""))
    try:
        (scores,) = scored.numbers("score", gaps=True)
    except InputError:
        return  # not our scores
    if scored and np.mean(words_in(scored, "label") == labels_of(scores)) >= _OWN_CALLS:
        raise InputError(
            f"{labels.path}: its labels follow its scores, so they are a model's own calls, as "
            "`flimcart analyze` writes them; give labels from pathology, in a file with no score column"
        )


def _read_groups(sheet: Sheet, groups: dict[str, list[str]]) -> dict[str, Floats]:
    """[row, column] for each group that has columns. All are read together, to settle the decimal mark."""
    matrix = sheet.matrix([name for names in groups.values() for name in names], gaps=True)
    values = {}
    first = 0
    for group, names in groups.items():
        if names:
            values[group] = matrix[:, first : first + len(names)]
        first += len(names)
    return values


def _require_ns(path: Path, names: list[str], lifetimes_ns: Floats) -> None:
    for name, column in zip(names, lifetimes_ns.T, strict=True):
        given = column[column > 0]
        typical = np.median(given, overwrite_input=True) if given.size else 1
        if not _LEAST_TYPICAL_NS <= typical <= MAX_LIFETIME_NS:
            raise InputError(f"{path}: its {name} is typically {typical:.4g}; give lifetimes in ns")


def _own_columns(sheet: Sheet, places_mm: Floats | None) -> list[OwnColumn]:
    """The columns that are neither ours nor the results of an earlier `analyze`."""
    left_out = {plain(name) for name in (*_ALWAYS_WRITTEN, *_earlier_results(sheet))}
    in_mm = {} if places_mm is None else {plain("x_mm"): places_mm[:, 0], plain("y_mm"): places_mm[:, 1]}
    own = []
    for index, name in enumerate(sheet.header):
        cells = sheet.text(index)
        # These are read again beside our own numbers, so they too must have a decimal point.
        if plain(name) in in_mm and cells.str.contains(",", literal=True).any():
            cells = pl.Series(in_mm[plain(name)], nan_to_null=True).cast(pl.String).fill_null("")
        if plain(name) not in left_out and (name or (cells != "").any()):
            own.append(OwnColumn(name, cells))
    return own


def _earlier_results(sheet: Sheet) -> list[str]:
    """The columns that `analyze` will work out anew, if it wrote this table. Edited labels are the lab's."""
    if not all(sheet.has(name) for name in _ONLY_FROM_ANALYZE):
        return []
    score = "model_score" if sheet.has("model_score") else "score"
    label = "model_label" if sheet.has("model_label") else "label"
    names = [score, *(f"intensity_ratio{number + 1}" for number in range(MAX_CHANNELS))]
    scores = sheet.text(score).str.replace(",", ".").cast(pl.Float64, strict=False).to_numpy()
    if np.array_equal(labels_of(scores), words_in(sheet, label)):
        names.append(label)
    return names


def _channel_columns(sheet: Sheet, pattern: str, channels: int | None = None) -> list[str]:
    """The columns that `pattern` names for channel 1 and on. If there are any, there must be `channels`."""
    path = sheet.path
    given = [number for number in range(1, 2 * MAX_CHANNELS + 1) if sheet.has(pattern.format(number))]
    if given != list(range(1, len(given) + 1)):
        raise InputError(f"{path}: it has {pattern.format(given[-1])}, but not every one before it")
    if len(given) > MAX_CHANNELS:
        raise InputError(f"{path}: it has {len(given)} channels, past the limit of {MAX_CHANNELS}")
    if given and channels and len(given) != channels:
        kind = pattern.split("{")[0]
        raise InputError(f"{path}: it has {channels} lifetime columns, but {len(given)} of {kind}")
    return [pattern.format(number) for number in given]


def _if_any(values: Floats | None) -> Floats | None:
    """None for columns that hold no number at all."""
    return values if values is not None and np.isfinite(values).any() else None


def _point_numbers(sheet: Sheet) -> NDArray[np.int64]:
    """The `point` column. With no such column, the rows count from 0."""
    if not sheet.has("point"):
        return np.arange(len(sheet))
    (given,) = sheet.numbers("point", counts=True)
    bad = (given != np.floor(given)) | (given < 0) | (given >= _MAX_EXACT_FLOAT)
    if bad.any():
        row = sheet.row(int(bad.argmax()))
        raise row.error(f"its point, {row['point']:.40}, is not a whole number of 0 or more")
    numbers = given.astype(np.int64)
    if (numbers[1:] <= numbers[:-1]).any():
        repeats = (~pl.Series(numbers).is_first_distinct()).arg_true()
        if len(repeats):
            number = numbers[repeats[0]]
            first = sheet.row(int(np.argmax(numbers == number)))
            raise sheet.row(repeats[0]).error(
                f"point {number} is in row {first.line} too; give each its own number"
            )
    return numbers


def _scans(sheet: Sheet) -> tuple[NDArray[np.int64], list[OwnColumn]]:
    """Each row's scan. Whole numbers are kept. Names are numbered as they come, and kept in a column."""
    names, codes = coded(sheet, "scan")
    if names == [""]:
        return np.broadcast_to(np.int64(1), len(sheet)), []
    numbers = [whole_number(name) for name in names]
    if all(number is not None and number < _MAX_SCAN for number in numbers):
        return np.array(numbers, np.int64)[codes], []
    return codes.astype(np.int64) + 1, [OwnColumn("scan_name", sheet.text("scan"))]


def _simulated(sheet: Sheet) -> bool:
    names, _ = coded(sheet, "simulated")
    marks = set()
    for name in filter(None, names):
        mark = name.lower()
        if mark not in _TRUE | _FALSE:
            row = sheet.only(sheet.text("simulated") == name).row(0)
            raise row.error(f"its simulated is {mark!r:.40}, not true or false")
        marks.add(mark in _TRUE)
    if len(marks) > 1:
        raise InputError(f"{sheet.path}: it mixes simulated and measured points; keep them apart")
    return True in marks
