"""A points table: a spreadsheet of lifetimes that stands wherever a scan does."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from flimcart.tracking.anchors import Anchors
from flimcart_kernel import InputError
from flimcart_kernel.arrays import Floats
from flimcart_kernel.instrument.calibration import MAX_CHANNELS
from flimcart_protocol.calls import is_cancer
from flimcart_tools.files.names import person_key, plain
from flimcart_tools.files.tables.cells import WORKBOOK_SUFFIXES
from flimcart_tools.files.tables.spreadsheet import Sheet, read_sheet

MAX_TABLE_BYTES = 256 << 20  # over two hours of scanning, with all of analyze's columns
MAX_LIFETIME_NS = 100
MIN_SNR_DB = 30.0  # below it, a lifetime's noise is more than cancer's contrast
USUAL_MM_PER_PX = 0.05  # gives pixels to a table that has only mm
NO_LIFETIME = "no_lifetime"
UNTRUSTED = "untrusted"
TABLE = "table"  # for `lifetimes_by`

_TRUE, _FALSE = {"true", "yes", "1"}, {"false", "no", "0", ""}
_OWN_CALLS = 0.98  # the share of labels that follow the score; a few may have been edited
_JUMP_PX = 100  # from one row to the next: further than a hand moves


class OwnColumn(NamedTuple):
    """One of the lab's, as its file spells it."""

    name: str
    cells: pl.Series


@dataclass(frozen=True, eq=False)
class PointsTable:
    """Arrays have a row for each point, in the order scanned."""

    path: Path
    numbers: NDArray[np.int64]  # the `point` column, by which a labels file names a row
    status: NDArray[np.str_]  # "ok" only where every lifetime is usable
    lifetimes_ns: Floats  # [point, channel]; NaN where there is none
    intensities: Floats | None
    snr_db: Floats | None  # NaN where it is unknown
    places_px: Floats | None  # [point, xy] at 720p; NaN where it is unknown. `Anchors` if it has pieces
    scans: NDArray[np.int64]  # from 1
    contexts: NDArray[np.str_]  # empty where the table does not say
    times_s: Floats  # NaN where the table does not say
    simulated: bool
    mm_per_px: dict[int, float] = field(default_factory=dict)  # of each scan that has a scale
    own_columns: tuple[OwnColumn, ...] = ()
    caveats: tuple[str, ...] = ()
    lifetimes_by: str = TABLE  # the tool that fitted them, if it is known
    only_mm: bool = False  # so its pixels are those of no picture

    def require_pixels(self) -> None:
        """Before its places are looked up in a picture or a video."""
        if self.only_mm:
            raise InputError(f"{self.path}: its places are only in mm, and a picture needs x_px and y_px")

    @cached_property
    def unlit(self) -> NDArray[np.bool_]:
        """The points with a channel that has no light, and so no lifetime to trust."""
        if self.intensities is None:
            return np.zeros(self.points, bool)
        return np.asarray((self.intensities <= 0).any(axis=1))

    @property
    def points(self) -> int:
        return len(self.numbers)

    @property
    def channels(self) -> int:
        return int(self.lifetimes_ns.shape[1])


def is_points_table(path: Path) -> bool:
    """Whether to read it as one: by its name, or else by a header near its start."""
    named = path.suffix.lower() in (".csv", ".tsv", ".txt", *WORKBOOK_SUFFIXES)
    if named or not path.is_file():
        return named
    with path.open("rb") as file:
        head = file.read(1 << 14)
    return b"lifetime1" in head.lower().translate(None, b"\0 _")


def read_points_table(path: Path, min_snr_db: float | None = None) -> PointsTable:
    sheet = read_sheet(path, ("lifetime1_ns",), MAX_TABLE_BYTES)
    lifetimes = _channel_columns(sheet, "lifetime{}_ns")
    sheet.drop_units(lifetimes, ["point", "time_s", "x_px", "x_mm"])
    if not sheet:
        raise InputError(f"{path}: it holds no points")
    groups = {
        "lifetime": lifetimes,
        "intensity": _channel_columns(sheet, "intensity{}", len(lifetimes)),
        "snr": _channel_columns(sheet, "snr{}_db", len(lifetimes)),
        "time": ["time_s"],
        "px": _place_columns(sheet, "px"),
        "mm": _place_columns(sheet, "mm"),
    }
    # Read together, so that they settle the decimal mark between them.
    numbers = sheet.numbers(*(name for names in groups.values() for name in names), gaps=True)
    values = {key: np.column_stack([numbers.pop(0) for _ in names]) for key, names in groups.items() if names}

    lifetimes_ns = values["lifetime"]
    for name, column in zip(lifetimes, lifetimes_ns.T, strict=True):
        given = column[column > 0]
        if given.size and not 0.01 <= np.median(given) <= MAX_LIFETIME_NS:
            raise InputError(f"{path}: its {name} is typically {np.median(given):.4g}; give lifetimes in ns")
    snr_db = values.get("snr")
    status = point_status(lifetimes_ns, snr_db, min_snr_db, _words(sheet.text("status"), "ok"))
    if sheet.has("untrusted"):
        status[np.isin(_words(sheet.text("untrusted"), ""), list(_TRUE))] = UNTRUSTED
    scans, scan_names = _scans(sheet)
    places_px, mm_per_px = _places(_known(values.get("px")), _known(values.get("mm")), scans)
    false_places = 0 if places_px is None else _drop_false_places(places_px, lifetimes_ns)
    if places_px is not None and sheet.has("piece") and sheet.text("piece").str.contains(r"^\d{0,9}$").all():
        places_px = Anchors(places_px, np.nan_to_num(sheet.numbers("piece", gaps=True)[0]))
    read = {"point", "status", "scan", "context", "simulated"}
    read.update(name for key, names in groups.items() if key != "mm" for name in names)
    caveats = []
    if false_places:
        caveats.append(f"{false_places} places lie off the probe's path and have no lifetimes: set aside")
    return PointsTable(
        path,
        _point_numbers(sheet),
        status,
        lifetimes_ns,
        _known(values.get("intensity")),
        _known(snr_db),
        places_px,
        scans,
        _words(sheet.text("context"), ""),
        values["time"][:, 0],
        _simulated(sheet),
        mm_per_px,
        (*_own_columns(sheet, read), *scan_names),
        tuple(caveats),
        only_mm=_known(values.get("px")) is None and places_px is not None,
    )


def point_status(
    lifetimes_ns: Floats,
    snr_db: Floats | None,
    min_snr_db: float | None = None,
    stated: NDArray[np.str_] | str = "ok",
) -> NDArray[np.str_]:
    """Of points that another tool fitted. The 0 or the huge value that it wrote for a failure becomes NaN."""
    lifetimes_ns[~((lifetimes_ns > 0) & (lifetimes_ns <= MAX_LIFETIME_NS))] = np.nan
    status = np.where((stated == "ok") & np.isnan(lifetimes_ns).any(axis=1), NO_LIFETIME, stated)
    if snr_db is not None:
        snr_db[snr_db == 0] = np.nan
        faint = (snr_db < (MIN_SNR_DB if min_snr_db is None else min_snr_db)).any(axis=1)
        status[(status == "ok") & faint] = "weak"
    return status


def refuse_own_calls(labels: Sheet) -> None:
    """A model that is judged on a model's calls looks perfect, so `analyze`'s output is no labels file."""
    if labels.has("model_label"):  # so `label` is the lab's, which `analyze` kept
        return
    scored = labels.only((labels.text("label") != "") & (labels.text("score") != ""))
    try:
        (scores,) = scored.numbers("score", gaps=True)
    except InputError:
        return  # not our scores
    words = _words(scored.text("label"), "")
    if scored and np.mean(words == np.where(is_cancer(scores), "cancer", "healthy")) >= _OWN_CALLS:
        raise InputError(
            f"{labels.path}: its labels follow its scores, so they are a model's own calls, as "
            "`flimcart analyze` writes them; give labels from pathology, in a file with no score column"
        )


def _own_columns(sheet: Sheet, read: set[str]) -> list[OwnColumn]:
    """Those that were not read, less the scores and calls that an earlier `analyze` wrote."""
    ours = set(map(plain, read))
    if all(map(sheet.has, ("status", "residual1", "phasor_g1", "simulated"))):
        score, label = (
            "model_" + name if sheet.has("model_" + name) else name for name in ("score", "label")
        )
        ours |= {plain(score), *(f"intensityratio{number + 1}" for number in range(MAX_CHANNELS))}
        scores = sheet.text(score).str.replace(",", ".").cast(pl.Float64, strict=False).to_numpy()
        calls = np.where(np.isnan(scores), "", np.where(is_cancer(scores), "cancer", "healthy"))
        if np.array_equal(calls, _words(sheet.text(label), "")):
            ours.add(plain(label))
    columns = [OwnColumn(name, sheet.text(index)) for index, name in enumerate(sheet.header)]
    return [
        each for each in columns if plain(each.name) not in ours and (each.name or (each.cells != "").any())
    ]


def _channel_columns(sheet: Sheet, pattern: str, channels: int | None = None) -> list[str]:
    path = sheet.path
    given = [number for number in range(1, 2 * MAX_CHANNELS + 1) if sheet.has(pattern.format(number))]
    if given != [*range(1, len(given) + 1)]:
        raise InputError(f"{path}: it has {pattern.format(given[-1])}, but not every one before it")
    if len(given) > MAX_CHANNELS:
        raise InputError(f"{path}: it has {len(given)} channels, past the limit of {MAX_CHANNELS}")
    if given and channels and len(given) != channels:
        kind = pattern.split("{")[0]
        raise InputError(f"{path}: it has {channels} lifetime columns, but {len(given)} of {kind}")
    return [pattern.format(number) for number in given]


def _place_columns(sheet: Sheet, unit: str) -> list[str]:
    names = [name for name in (f"x_{unit}", f"y_{unit}") if sheet.has(name)]
    if len(names) == 1:
        raise InputError(f"{sheet.path}: it needs both x_{unit} and y_{unit}, or neither")
    return names


def _known(values: Floats | None) -> Floats | None:
    return values if values is not None and np.isfinite(values).any() else None


def _places(
    places_px: Floats | None, places_mm: Floats | None, scans: NDArray[np.int64]
) -> tuple[Floats | None, dict[int, float]]:
    """With both kinds of place, a scan's scale is the ratio of their spreads."""
    if places_mm is not None and places_px is None:
        places_px = places_mm / USUAL_MM_PER_PX
    if places_px is None:
        return None, {}
    places_px[np.isnan(places_px).any(axis=1)] = np.nan
    if places_mm is None:
        return places_px, {}
    both = np.isfinite(places_px + places_mm).all(axis=1)
    frame = pl.DataFrame(np.hstack([places_px, places_mm])[both], ["x", "y", "x_mm", "y_mm"], orient="row")
    ratio = (pl.col("x_mm").var() + pl.col("y_mm").var()) / (pl.col("x").var() + pl.col("y").var())
    scales = frame.group_by(pl.Series("scan", scans[both])).agg(ratio.sqrt())
    return places_px, {scan: scale for scan, scale in scales.iter_rows() if scale and np.isfinite(scale)}


def _drop_false_places(places_px: Floats, lifetimes_ns: Floats) -> int:
    """With the probe off the tissue, a beam finder settles on something else, often a corner.

    So the path is cut at each jump, and a stretch that holds no lifetime at all loses its places.
    """
    placed = np.flatnonzero(np.isfinite(places_px[:, 0]))
    jumps = np.hypot(*np.diff(places_px[placed], axis=0).T) > _JUMP_PX
    if not jumps.any():
        return 0
    stretches = np.concatenate([[0], np.cumsum(jumps)])
    lit = np.bincount(stretches, np.isfinite(lifetimes_ns[placed]).any(axis=1)) > 0
    false = placed[~lit[stretches]]
    places_px[false] = np.nan
    return len(false)


def _point_numbers(sheet: Sheet) -> NDArray[np.int64]:
    """With no such column, they count from 0."""
    if not sheet.has("point"):
        return np.arange(len(sheet))
    (numbers,) = sheet.numbers("point", counts=True)
    bad = (numbers % 1 != 0) | (numbers < 0) | (numbers >= 2**53)
    if bad.any():
        row = sheet.row(int(bad.argmax()))
        raise row.error(f"its point, {row['point']:.40}, is not a whole number of 0 or more")
    if (np.diff(numbers) <= 0).any():
        repeats = (~pl.Series(numbers).is_first_distinct()).arg_true()
        if len(repeats):
            number = numbers[repeats[0]]
            first = sheet.row(int(np.argmax(numbers == number)))
            raise sheet.row(repeats[0]).error(
                f"point {number:.0f} is in row {first.line} too; give each its own number"
            )
    return numbers.astype(np.int64)


def _coded(cells: pl.Series) -> tuple[list[str], NDArray[Any]]:
    """The different texts as they come, and each cell's place among them."""
    names = cells.unique(maintain_order=True).to_list()
    return names, cells.cast(pl.Enum(names)).to_physical().to_numpy()


def _words(cells: pl.Series, empty: str) -> NDArray[np.str_]:
    names, codes = _coded(cells)
    return np.array([person_key(name)[:32] or empty for name in names], str)[codes]  # type: ignore[no-any-return]


def _scans(sheet: Sheet) -> tuple[NDArray[np.int64], list[OwnColumn]]:
    """Whole numbers are kept. Any other names are numbered as they come, and kept in a column."""
    cells = sheet.text("scan")
    names, codes = _coded(cells)
    if all(name.isdecimal() and len(name) < 10 for name in names):
        return np.array(list(map(int, names)), np.int64)[codes], []
    return codes.astype(np.int64) + 1, [OwnColumn("scan_name", cells)] if any(names) else []


def _simulated(sheet: Sheet) -> bool:
    cells = sheet.text("simulated")
    marks = {name.lower(): name for name in cells.unique(maintain_order=True)}
    for mark, name in marks.items():
        if mark not in _TRUE | _FALSE:
            raise sheet.only(cells == name).row(0).error(f"its simulated is {mark!r:.40}, not true or false")
    if marks.keys() & _TRUE and marks.keys() & (_FALSE - {""}):
        raise InputError(f"{sheet.path}: it mixes simulated and measured points; keep them apart")
    return bool(marks.keys() & _TRUE)
