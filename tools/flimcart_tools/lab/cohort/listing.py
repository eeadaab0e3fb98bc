"""COHORT.csv: a row for each scan. Everything that can be checked quickly is checked here."""

import hashlib
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from flimcart_kernel import Calibration, InputError
from flimcart_tools.files.lab.detector import read_calibration
from flimcart_tools.files.names import person_key
from flimcart_tools.files.spreadsheet import Row, read_sheet
from flimcart_tools.lab.cohort.labels import HEALTHY, UNLABELLED, read_labels
from flimcart_tools.lab.cohort.sources import Source, open_source

MAX_SCANS = 2000
MAX_POINTS = 5_000_000

_PROBE_BYTES = 1 << 20


@dataclass(frozen=True, eq=False)
class Entry:
    row: Row
    patient: str
    source: Source
    labels: NDArray[np.int8]
    files: tuple[Path, ...]  # the scan, then its background, positions and detectors
    labels_file: Path | None


def read_cohort(path: Path, contexts: Collection[str] = ("cavity",)) -> list[Entry]:
    rows = read_sheet(path, ("patient", "scan", "labels")).rows
    if not 1 <= len(rows) <= MAX_SCANS:
        raise InputError(f"{path}: it lists {len(rows)} scans, not 1 to {MAX_SCANS}")
    calibrations = cache(read_calibration)
    names: dict[str, str] = {}
    seen: dict[bytes, Row] = {}
    entries: list[Entry] = []
    points = 0
    for row in rows:
        for column in ("patient", "scan", "labels"):
            if not row[column]:
                raise row.error(f"its {column} is empty")
        first = seen.setdefault(_fingerprint(_file(row, "scan")), row)
        if first is not row:
            raise row.error(f"{row['scan']} is listed twice: row {first.line} has the same scan")
        # Two spellings of one patient would put that patient on both sides of a fold.
        patient = names.setdefault(person_key(row["patient"]), row["patient"])
        entries.append(_entry(row, patient, calibrations, contexts))
        channels, expected = entries[-1].source.channels, entries[0].source.channels
        if channels != expected:
            raise row.error(
                f"its scan has {channels} channels, but that of row {rows[0].line} has {expected}"
            )
        points += entries[-1].source.points
        if points > MAX_POINTS:
            raise row.error(f"the cohort passes the limit of {MAX_POINTS} points")
    return entries


def inputs_of(entries: list[Entry]) -> list[Path | None]:
    return [entries[0].row.path, *(path for entry in entries for path in (*entry.files, entry.labels_file))]


def _entry(
    row: Row, patient: str, calibrations: Callable[[tuple[Path, ...]], Calibration], contexts: Collection[str]
) -> Entry:
    scan = _file(row, "scan")
    background = _file(row, "background") if row["background"] else None
    positions = _file(row, "positions") if row["positions"] else None
    given = [number for number in range(1, 5) if row[f"detector{number}"]]
    if given != [*range(1, len(given) + 1)]:
        raise row.error(f"it gives detector{given[-1]}, but not every one before it")
    detectors = tuple(_file(row, f"detector{number}") for number in given)
    labels_file = None if row["labels"].casefold() == "healthy" else _file(row, "labels")
    try:
        source = open_source(
            scan, background, positions, calibrations(detectors) if detectors else None, contexts
        )
        labels = np.full(source.points, HEALTHY, np.int8)
        if labels_file:
            labels = read_labels(labels_file, source.numbers)
    except InputError as error:
        raise row.error(str(error)) from error
    if (labels == UNLABELLED).all():
        raise row.error(f"{labels_file} labels no point")
    labels[source.scans == 0] = UNLABELLED
    if (labels == UNLABELLED).all():
        raise row.error(f"{labels_file} labels no point of a {' or '.join(contexts)} scan: see --contexts")
    if source.cases is not None and (cases := np.unique(source.cases[labels != UNLABELLED]).size) > 1:
        raise row.error(f"{scan} holds {cases} cases, and a row is one patient: label only one of them")
    return Entry(
        row, patient, source, labels, (scan, *filter(None, [background, positions]), *detectors), labels_file
    )


def _file(row: Row, column: str) -> Path:
    path = row.path.parent / row[column].replace("\\", "/")
    if not path.is_file():
        raise row.error(f"its {column}, {path}, is not a file that exists")
    return path


def _fingerprint(path: Path) -> bytes:
    """The same for a copy under another name. Two real scans differ in their noise everywhere."""
    size = path.stat().st_size
    digest = hashlib.sha256(str(size).encode())
    with path.open("rb") as file:
        for start in (0, size // 2):
            file.seek(start)
            digest.update(file.read(_PROBE_BYTES))
    return digest.digest()
