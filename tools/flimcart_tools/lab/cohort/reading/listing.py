"""A cohort's list: a row for each scan. Every row is checked before any is tracked or measured."""

import hashlib
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from flimcart_kernel import Calibration, InputError
from flimcart_models.patients import CANCER, UNLABELLED
from flimcart_models.workers import in_parallel
from flimcart_tools.files.lab.detector import read_calibration
from flimcart_tools.files.lab.positions import HEIGHT_PX
from flimcart_tools.files.names import patient_key, person_key
from flimcart_tools.files.output import progress
from flimcart_tools.files.tables.spreadsheet import Row, read_sheet
from flimcart_tools.lab.cohort.reading.labels import read_labels
from flimcart_tools.lab.cohort.reading.listed import COHORT_COLUMNS, RUN_LIST_COLUMNS, Archive, Listed
from flimcart_tools.lab.cohort.reading.sources import Source, open_source
from flimcart_tools.lab.labelling.classes import NO_CLASS, Classes, Indices, read_classes
from flimcart_tools.lab.labelling.mask import UNKNOWN_COLOUR, read_mask

MAX_SCANS = 2000
MAX_POINTS = 5_000_000

_PROBE_BYTES = 1 << 20
_STRAY_SHARE = 0.02  # of a scan's places, which motion may carry out of the reference frame


@dataclass(frozen=True, eq=False)
class Entry:
    """One row, checked and labelled. `patient` and `site` have the cohort's first spelling of each."""

    listed: Listed
    patient: str
    site: str
    source: Source
    fingerprint: str  # of the scan's file
    classes: Indices  # of each point
    labels: NDArray[np.int8]

    @property
    def row(self) -> Row:
        return self.listed.row

    @property
    def files(self) -> list[Path]:
        return self.listed.paths

    def site_of(self, scan: int) -> str:
        """The row's anatomical site, or else the one that the file gives this scan. It may be empty."""
        return self.site or self.source.sites.get(scan, "")


class LeftOut(NamedTuple):
    row: Row
    why: str


class Cohort(list[Entry]):
    """The rows that can be used, with the classes of their labels, and the rows that were left out."""

    def __init__(self, entries: Iterable[Entry], classes: Classes, left_out: Iterable[LeftOut] = ()) -> None:
        super().__init__(entries)
        self.classes = classes
        self.left_out = list(left_out)


def read_cohort(
    path: Path,
    contexts: Collection[str] = ("cavity",),
    *,
    classes: Path | None = None,
    roots: Sequence[Path] = (),
    detectors: Sequence[Path] = (),
    track: bool = True,
    jobs: int = 1,
) -> Cohort:
    """Reads COHORT.csv or the lab's run list, checks each row's files, and places and labels its points.

    Args:
        path: the list.
        contexts: those of the scans to use.
        classes: a table of histology classes.
        roots: folders that the list's paths start from, besides its own.
        detectors: for lab scans that name none.
        track: whether to place a lab scan's points by tracking its video.
        jobs: worker processes for that, or -1 for one for each core.

    Raises:
        InputError: for a row of COHORT.csv that cannot be used. Such a row of a run list is left out.
    """
    sheet = read_sheet(path, COHORT_COLUMNS, or_else=RUN_LIST_COLUMNS)
    if not 1 <= len(sheet) <= MAX_SCANS:
        raise InputError(f"{path}: it lists {len(sheet)} scans, not 1 to {MAX_SCANS}")
    is_run_list = not all(map(sheet.has, COHORT_COLUMNS))
    cohort = Cohort([], read_classes(classes))
    archive = Archive([*roots, path.parent], tuple(detectors), track)
    opener = _Opener(cohort.classes, contexts)

    def give_up(row: Row, error: InputError) -> None:
        if not is_run_list:
            raise row.error(str(error)) from error
        cohort.left_out.append(LeftOut(row, str(error)))

    opened = []
    points = 0
    for row in sheet.rows:
        try:
            listed = archive.run(row, contexts) if is_run_list else archive.cohort_row(row, cohort.classes)
            opened.append(opener.open(listed))
        except InputError as error:
            give_up(row, error)
            continue
        points += opened[-1].source.points
        if points > MAX_POINTS:
            raise row.error(f"the cohort passes the limit of {MAX_POINTS} points")

    is_tracked = any(entry.listed.place_files.tracks for entry in opened)
    tasks = (partial(_placed_or_error, entry, cohort.classes, contexts) for entry in opened)
    with progress("Places and labels", len(opened), shown=is_tracked) as advance:
        for entry, found in zip(opened, in_parallel(tasks, jobs if is_tracked else 1), strict=True):
            if isinstance(found, InputError):
                give_up(entry.row, found)
            else:
                cohort.append(replace(found, listed=entry.listed))
            advance(1)
    if not cohort:
        row, why = max(cohort.left_out, key=_was_meant_to_be_used)
        raise InputError(f"{path}: none of its runs can be used; in row {row.line}, {why}. See --root")
    return cohort


def inputs_of(entries: Sequence[Entry]) -> list[Path | None]:
    """Every file that the cohort is read from, none of which an output may replace."""
    paths: list[Path | None] = [entries[0].row.path]
    for entry in entries:
        paths += entry.files
        if isinstance(entry.listed.labels, Path):
            paths.append(entry.listed.labels)
    return paths


def _was_meant_to_be_used(run: LeftOut) -> bool:
    """Such a run's reason, such as a missing file, says more than that of an excluded run does."""
    return "Scan Context" not in run.why and "Include" not in run.why


class _Opener:
    """Checks each row against its files, and against the rows before it."""

    def __init__(self, classes: Classes, contexts: Collection[str]) -> None:
        self._classes = classes
        self._contexts = contexts
        self._calibration: Callable[[tuple[Path, ...]], Calibration] = cache(read_calibration)
        self._patients: dict[str, str] = {}
        self._sites: dict[str, str] = {}
        self._entries: dict[str, Entry] = {}

    def open(self, listed: Listed) -> Entry:
        fingerprint = _fingerprint(listed.scan)
        twin = self._entries.get(fingerprint)
        if twin:
            raise InputError(f"{listed.name} is listed twice: row {twin.row.line} has the same scan")
        source = open_source(
            listed.scan,
            listed.background,
            listed.place_files,
            self._calibration(listed.detectors) if listed.detectors else None,
            [listed.context] if listed.context else self._contexts,
            masked=listed.mask is not None,
        )
        first = next(iter(self._entries.values()), None)
        if first and source.channels != first.source.channels:
            raise InputError(
                f"its scan has {source.channels} channels, "
                f"but that of row {first.row.line} has {first.source.channels}"
            )
        if isinstance(listed.labels, int):
            indices = np.full(source.points, listed.labels, np.int8)
        elif not listed.mask:
            indices = read_labels(listed.labels, source.numbers, self._classes)
        elif listed.place_files.beam or source.places_px is not None:
            indices = np.full(source.points, NO_CLASS, np.int8)  # until the points are placed
        else:
            raise InputError(
                f"{listed.labels}: a mask needs positions; for a recording, use `flimcart label`"
            )
        # Two spellings of one patient would put that patient on both sides of a fold.
        patient = self._patients.setdefault(patient_key(listed.row["patient"]), listed.row["patient"])
        site = self._spelling_of_site(listed.site)
        source = replace(
            source, sites={scan: self._spelling_of_site(own) for scan, own in source.sites.items()}
        )
        entry = Entry(listed, patient, site, source, fingerprint, indices, self._classes.labels(indices))
        self._entries[fingerprint] = entry
        return entry

    def _spelling_of_site(self, site: str) -> str:
        return self._sites.setdefault(person_key(site), site)


def _placed_or_error(entry: Entry, classes: Classes, contexts: Collection[str]) -> Entry | InputError:
    try:
        return _labelled(_placed(entry, classes), classes, contexts)
    except InputError as error:
        return error


def _placed(entry: Entry, classes: Classes) -> Entry:
    """The entry with its points' places, and the classes that its mask gives them."""
    source = entry.source
    files = entry.listed.place_files
    mask = read_mask(entry.listed.mask, classes) if entry.listed.mask else None
    if mask and files.frame_size:
        mask.require_shape_of(*files.frame_size)
    placed = None if source.times_s is None else files.place(source.times_s, source.places_px)
    if placed is None:
        return entry
    indices = entry.classes
    caveats = list(source.caveats)
    if mask:
        on_mask_px = mask.from_frame(placed.in_reference(), HEIGHT_PX)
        indices = mask.at(on_mask_px)
        caveats += placed.reference_notes()
        outside = mask.share_outside(on_mask_px)
        if outside > _STRAY_SHARE:
            caveats.append(
                f"{outside:.0%} of its points lie outside its mask: check that it is the whole frame"
            )
        unknown = int((indices == UNKNOWN_COLOUR).sum())
        if unknown:
            caveats.append(f"{unknown} points lie on colours of its mask that name no class: see --classes")
    caveats += placed.caveats
    source = replace(
        source, places_px=placed.places_px, still_camera=placed.still_camera, caveats=tuple(caveats)
    )
    return replace(entry, source=source, classes=np.maximum(indices, NO_CLASS))


def _labelled(entry: Entry, classes: Classes, contexts: Collection[str]) -> Entry:
    """The entry with labels only in the scans that are in use. It refuses one that is left with none."""
    source = entry.source
    labelled_by = entry.listed.labels if isinstance(entry.listed.labels, Path) else "its class"
    if (classes.labels(entry.classes) == UNLABELLED).all():
        raise InputError(f"{labelled_by} labels no point as healthy or cancer: see --classes")
    indices = np.where(source.scans == 0, NO_CLASS, entry.classes).astype(np.int8)
    labels = classes.labels(indices)
    if entry.listed.training_only:
        labels[labels == CANCER] = UNLABELLED
    if (labels == UNLABELLED).all():
        raise InputError(f"{labelled_by} labels no point of a {' or '.join(contexts)} scan: see --contexts")
    cases = 1 if source.cases is None else np.unique(source.cases[labels != UNLABELLED]).size
    if cases > 1:
        raise InputError(
            f"{entry.listed.scan} holds {cases} cases, and a row is one patient: label only one of them"
        )
    return replace(entry, classes=indices, labels=labels)


def _fingerprint(path: Path) -> str:
    """A checksum of the file's size and of two parts. Two real scans differ in their noise everywhere."""
    size = path.stat().st_size
    digest = hashlib.sha256(str(size).encode())
    with path.open("rb") as file:
        for start in (0, size // 2):
            file.seek(start)
            digest.update(file.read(_PROBE_BYTES))
    return digest.hexdigest()[:16]
