"""A points table: a CSV of lifetimes that stands wherever a scan does."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from flimcart_kernel import InputError
from flimcart_kernel.arrays import Floats
from flimcart_kernel.instrument.calibration import MAX_CHANNELS
from flimcart_protocol.calls import is_cancer
from flimcart_tools.files.spreadsheet import Sheet, read_sheet

MAX_TABLE_BYTES = 160 << 20  # over an hour of scanning, with all of analyze's columns
MAX_LIFETIME_NS = 100
NO_LIFETIME = "no_lifetime"

_TRUE, _FALSE = {"true", "yes", "1"}, {"false", "no", "0", ""}
_OWN_CALLS = 0.98  # the share of labels that follow the score; a few may have been edited


@dataclass(frozen=True, eq=False)
class PointsTable:
    """Arrays have a row for each point, in the order scanned."""

    path: Path
    numbers: NDArray[np.int64]  # the `point` column, by which a labels file names a row
    status: NDArray[np.str_]  # "ok" only where every lifetime is usable
    lifetimes_ns: Floats  # [point, channel]; NaN where there is none
    intensities: Floats | None
    places_px: Floats | None  # [point, xy] at 720p; NaN where it is unknown
    scans: NDArray[np.int64]  # from 1
    contexts: NDArray[np.str_]  # empty where the table does not say
    times_s: Floats  # NaN where the table does not say
    simulated: bool

    @property
    def points(self) -> int:
        return len(self.numbers)

    @property
    def channels(self) -> int:
        return int(self.lifetimes_ns.shape[1])


def is_points_table(path: Path) -> bool:
    """Whether to read it as one: by its name, or else by a header near its start."""
    if (named := path.suffix.lower() in (".csv", ".tsv", ".txt")) or not path.is_file():
        return named
    with path.open("rb") as file:
        head = file.read(1 << 14)
    return b"\0" not in head and b"lifetime" in head.lower()


def read_points_table(path: Path) -> PointsTable:
    sheet = read_sheet(path, ("point", "lifetime1_ns"), MAX_TABLE_BYTES)
    lifetimes = _channel_columns(sheet, path, "lifetime{}_ns")
    sheet.drop_units(lifetimes, ["point"])
    if not sheet.rows:
        raise InputError(f"{path}: it holds no points")
    intensities = _channel_columns(sheet, path, "intensity{}")
    if intensities and len(intensities) != len(lifetimes):
        raise InputError(
            f"{path}: it has {len(lifetimes)} lifetime columns, but {len(intensities)} of intensity"
        )
    if sheet.has("x_px") != sheet.has("y_px"):
        raise InputError(f"{path}: it needs both x_px and y_px, or neither")
    # Read together, so that they settle the decimal mark between them.
    values = np.column_stack(sheet.numbers(*lifetimes, "time_s", "x_px", "y_px", *intensities, gaps=True))
    lifetimes_ns, times_s, places_px, brightness = np.split(values, np.add(len(lifetimes), [0, 1, 3]), axis=1)
    places_px[np.isnan(places_px).any(axis=1)] = np.nan

    for name, column in zip(lifetimes, lifetimes_ns.T, strict=True):
        if (given := column[column > 0]).size and not 0.01 <= np.median(given) <= MAX_LIFETIME_NS:
            raise InputError(f"{path}: its {name} is typically {np.median(given):.4g}; give lifetimes in ns")
    # Other tools write 0 or a huge value for a fit that failed.
    lifetimes_ns[~((lifetimes_ns > 0) & (lifetimes_ns <= MAX_LIFETIME_NS))] = np.nan
    status = np.array([row["status"].lower()[:32] or "ok" for row in sheet.rows], "U32")
    status[(status == "ok") & np.isnan(lifetimes_ns).any(axis=1)] = NO_LIFETIME
    return PointsTable(
        path,
        _point_numbers(sheet),
        status,
        lifetimes_ns,
        brightness if np.isfinite(brightness).any() else None,
        places_px if np.isfinite(places_px).any() else None,
        _scans(sheet),
        np.array([row["context"].lower()[:32] for row in sheet.rows]),
        times_s[:, 0],
        _simulated(sheet),
    )


def refuse_own_calls(labels: Sheet) -> None:
    """A model that is judged on a model's calls looks perfect, so `analyze`'s output is no labels file."""
    scored = Sheet([row for row in labels.rows if row["label"] and row["score"]], labels.separator)
    try:
        (scores,) = scored.numbers("score", gaps=True)
    except InputError:
        return  # not our scores
    cancer = np.array([row["label"].lower() == "cancer" for row in scored.rows])
    if scored.rows and np.mean(cancer == is_cancer(scores)) >= _OWN_CALLS:
        raise InputError(
            f"{scored.rows[0].path}: its labels follow its scores, so they are a model's own calls, as "
            "`flimcart analyze` writes them; give labels from pathology, in a file with no score column"
        )


def _channel_columns(sheet: Sheet, path: Path, pattern: str) -> list[str]:
    given = [number for number in range(1, 2 * MAX_CHANNELS + 1) if sheet.has(pattern.format(number))]
    if given != [*range(1, len(given) + 1)]:
        raise InputError(f"{path}: it has {pattern.format(given[-1])}, but not every one before it")
    if len(given) > MAX_CHANNELS:
        raise InputError(f"{path}: it has {len(given)} channels, past the limit of {MAX_CHANNELS}")
    return [pattern.format(number) for number in given]


def _point_numbers(sheet: Sheet) -> NDArray[np.int64]:
    (numbers,) = sheet.numbers("point", counts=True)
    lines: dict[float, int] = {}
    for row, number in zip(sheet.rows, numbers.tolist(), strict=True):
        if number % 1 or not 0 <= number < 2**53:
            raise row.error(f"its point, {row['point']:.40}, is not a whole number of 0 or more")
        if lines.setdefault(number, row.line) != row.line:
            raise row.error(f"point {number:.0f} is in row {lines[number]} too; give each its own number")
    return numbers.astype(np.int64)


def _scans(sheet: Sheet) -> NDArray[np.int64]:
    """Whole numbers are kept, and any other names are numbered as they come."""
    names = [row["scan"] for row in sheet.rows]
    numbers = {name: number for number, name in enumerate(dict.fromkeys(names), 1)}
    if all(name.isdecimal() and len(name) < 10 for name in numbers):
        numbers = {name: int(name) for name in numbers}
    return np.array([numbers[name] for name in names], np.int64)


def _simulated(sheet: Sheet) -> bool:
    marks = {row["simulated"].lower(): row for row in sheet.rows}
    for mark, row in marks.items():
        if mark not in _TRUE | _FALSE:
            raise row.error(f"its simulated is {mark!r:.40}, not true or false")
    if marks.keys() & _TRUE and marks.keys() & (_FALSE - {""}):
        raise InputError(f"{sheet.rows[0].path}: it mixes simulated and measured points; keep them apart")
    return bool(marks.keys() & _TRUE)
