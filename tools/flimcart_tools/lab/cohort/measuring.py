"""A cohort's scans through the box's kernel, as arrays to train on and to judge."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from flimcart.tracking.anchors import Anchors
from flimcart_findings.geometry.plots import can_be_searched
from flimcart_kernel import InputError, Settings
from flimcart_kernel.arrays import Floats
from flimcart_models.evaluation import MIN_HEALTHY_POINTS
from flimcart_models.judging.scans import JudgedScan
from flimcart_models.patients import UNLABELLED, LabelledScan, Patient
from flimcart_models.workers import in_parallel
from flimcart_tools.files.names import person_key, plain
from flimcart_tools.files.output import progress
from flimcart_tools.files.tables.points_table import TABLE
from flimcart_tools.lab.cohort.reading.listing import Cohort, Entry
from flimcart_tools.lab.cohort.reading.sources import Readings
from flimcart_tools.lab.labelling.classes import Indices
from flimcart_tools.lab.places.placing import STILL_CAMERA

SITE = "site"

_LEAST_PLACED = 0.25  # of a scan's points, for its positions to be used
_CHANNELS_FOR_BLOOD = 3
_NOT_GIVEN = "not given"


class Origin(NamedTuple):
    """What the lab knows of a judged scan's points."""

    numbers: NDArray[np.int64]
    classes: Indices


@dataclass(eq=False)
class Measured:
    """A cohort as arrays. A patient with no usable point is judged, and does not train."""

    patients: list[Patient] = field(default_factory=list)  # who train
    judged: dict[str, list[JudgedScan]] = field(default_factory=dict)  # by patient
    origins: dict[str, list[Origin]] = field(default_factory=dict)  # of each of those scans
    columns: list[str] = field(default_factory=list)  # by which the judged scans are grouped
    sha256: str = ""  # of the files' contents, the labels and the grouping into patients
    caveats: list[str] = field(default_factory=list)


class _Scan(NamedTuple):
    judged: JudgedScan
    origin: Origin
    training_only: bool


def by_patient(cohort: Sequence[Entry]) -> dict[str, list[Entry]]:
    """Each patient's entries, sorted so that the order of the rows does not change a result."""
    found: dict[str, list[Entry]] = {}
    for entry in sorted(cohort, key=lambda entry: (entry.patient.casefold(), entry.listed.name)):
        found.setdefault(entry.patient, []).append(entry)
    return found


def measure(cohort: Cohort, settings: Settings, jobs: int, by: Sequence[str] = ()) -> Measured:
    """Runs every scan through the kernel. `by` names columns of the list, by which scans are grouped."""
    entries = by_patient(cohort)
    groups = _groups(cohort, by)
    measured = Measured(columns=list(groups[cohort[0]]), caveats=_caveats(cohort))
    tasks = [partial(_measure, own, [groups[entry] for entry in own], settings) for own in entries.values()]
    if not any(entry.source.has_shape for entry in cohort):
        jobs = 1  # tables have been read already, and sending their features back would be all the work
    results = in_parallel(tasks, jobs, fork=not any(entry.source.is_tracked for entry in cohort))
    digest = hashlib.sha256()
    every_scan: list[JudgedScan] = []
    with progress("Features", sum(entry.source.points for entry in cohort)) as advance:
        for name, (scans, sha256) in zip(entries, results, strict=True):
            digest.update(sha256)
            every_scan += [scan.judged for scan in scans]
            _add_patient(measured, name, scans, entries[name])
            advance(sum(entry.source.points for entry in entries[name]))
    measured.sha256 = digest.hexdigest()
    measured.caveats += _shortcomings(every_scan)
    return measured


def _add_patient(measured: Measured, name: str, scans: Sequence[_Scan], entries: Sequence[Entry]) -> None:
    training = [scan.judged.measured for scan in scans if labelled_points(scan.judged.measured.labels)]
    if training:
        measured.patients.append(Patient(name, tuple(training)))
    judged = [scan for scan in scans if not scan.training_only]
    if judged:
        measured.judged[name] = [scan.judged for scan in judged]
        measured.origins[name] = [scan.origin for scan in judged]
    labelled = sum(labelled_points(entry.labels) for entry in entries)
    usable = sum(labelled_points(scan.labels) for scan in training)
    if usable < max(labelled / 2, MIN_HEALTHY_POINTS):
        measured.caveats.append(f"{name}: only {usable} of {labelled} labelled points are usable")


def labelled_points(labels: NDArray[np.int8]) -> int:
    return int(np.count_nonzero(labels != UNLABELLED))


def _groups(cohort: Cohort, by: Sequence[str]) -> dict[Entry, dict[str, str]]:
    """Each row's site, and its value in each named column, under one spelling."""
    sheet = cohort[0].row.sheet
    others = [name for name in dict.fromkeys(by) if plain(name) != SITE]
    for name in others:
        if not sheet.has(name):
            raise InputError(
                f"{sheet.path}: it has no column {name}, only {', '.join(filter(None, sheet.header))}"
            )
    has_sites = any(entry.site or entry.source.sites for entry in cohort)
    spellings: dict[tuple[str, str], str] = {}
    groups = {}
    for entry in cohort:
        values = {SITE: entry.site} if has_sites else {}
        values |= {name: entry.row[name] for name in others}
        groups[entry] = {
            name: spellings.setdefault((name, person_key(value)), value or _NOT_GIVEN)
            for name, value in values.items()
        }
    return groups


def _caveats(cohort: Cohort) -> list[str]:
    """What the user should know of the list and its files."""
    found = []
    for entry in cohort:
        found += [f"{entry.patient}, {entry.listed.name}: {caveat}" for caveat in entry.source.caveats]
    if cohort.left_out:
        listed = len(cohort) + len(cohort.left_out)
        found.append(f"{len(cohort.left_out)} of {listed} rows are left out; `flimcart evaluate` lists them")
    still = sum(entry.source.still_camera for entry in cohort)
    if still:
        found.append(f"For {still} of {len(cohort)} scans, with no tracking, {STILL_CAMERA}")
    if len({entry.source.lifetimes_by for entry in cohort} - {TABLE}) > 1:
        found.append("The cohort mixes the lab tool's lifetimes with the kernel's, which differ")
    if len({plain(entry.row["Data Channels Used"]) for entry in cohort} & {"ch3", "ch4"}) > 1:
        found.append("Its runs differ in Data Channels Used, so their third channels may be different bands")
    return found


def _shortcomings(scans: list[JudgedScan]) -> list[str]:
    """What the user should know of the scans' places and light."""
    found = []
    unplaced = sum(scan.places_px is None for scan in scans)
    if unplaced:
        found.append(
            f"{unplaced} of {len(scans)} scans have no usable positions, so their regions go by scan order"
        )
    lost = sum(scan.places_px is not None and scan.measured.places_px is None for scan in scans)
    if lost:
        found.append(f"{lost} of {len(scans)} scans lack most of their positions, and train by scan order")
    if scans and (
        scans[0].measured.channels < _CHANNELS_FOR_BLOOD or all(scan.measured.light is None for scan in scans)
    ):
        found.append("With no intensities in three channels, the model cannot tell tissue under blood")
    return found


def _measure(
    entries: Sequence[Entry], groups: Sequence[dict[str, str]], settings: Settings
) -> tuple[list[_Scan], bytes]:
    """One patient's scans that have labelled points, and a checksum."""
    scans = []
    digest = hashlib.sha256()
    for entry, own_groups in zip(entries, groups, strict=True):
        try:
            readings = entry.source.read(settings)
        except InputError as error:
            raise entry.row.error(str(error)) from error
        numbers = np.unique(entry.source.scans[entry.labels != UNLABELLED]).tolist()
        for number in numbers:
            name = f"{entry.listed.name} ({number})" if len(numbers) > 1 else entry.listed.name
            scans.append(_scan(entry, readings, number, name, own_groups))
        digest.update(entry.labels.tobytes())
        for path in entry.files:
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return scans, digest.digest()


def _share_placed(places_px: Floats) -> float:
    return int(np.isfinite(places_px[:, 0]).sum()) / max(len(places_px), 1)


def _are_usable(places_px: Floats, mm_per_px: float | None) -> bool:
    return _share_placed(places_px) > _LEAST_PLACED and can_be_searched(places_px, mm_per_px)


def _scan(entry: Entry, readings: Readings, number: int, name: str, groups: dict[str, str]) -> _Scan:
    """The scan of this number, among those of one file."""
    source = entry.source
    mm_per_px = source.mm_per_px.get(number)
    site = entry.site_of(number)
    if site:
        groups = groups | {SITE: site}
    rows = np.flatnonzero(source.scans == number)
    usable = np.asarray(~np.isnan(readings.features_ns).any(axis=1))[rows]
    usable_rows = rows[usable]
    measured = LabelledScan(
        features_ns=readings.features_ns[usable_rows],
        labels=entry.labels[usable_rows],
        light=None if readings.light is None else readings.light[usable_rows],
        has_shape=source.has_shape,
        snr_db=None if readings.snr_db is None else readings.snr_db[usable_rows],
        mm_per_px=mm_per_px,
        site=site or None,
    )
    judged = JudgedScan(name, measured, usable, entry.labels[rows], places_px=None, groups=groups)

    places = source.places_px if readings.places_px is None else readings.places_px
    if places is not None:
        places_px = np.asarray(places)[rows]
        pieces = places.piece[rows] if isinstance(places, Anchors) else None
        # A scan that gave few lifetimes keeps its places: its lesions are as large, and as few, as they were.
        if _are_usable(places_px[usable], mm_per_px) or _are_usable(places_px, mm_per_px):
            usable_pieces = None if pieces is None else pieces[usable]
            measured = replace(measured, places_px=places_px[usable], pieces=usable_pieces)
            judged = replace(judged, measured=measured, places_px=places_px, pieces=pieces)
        elif 0 < _share_placed(places_px) <= _LEAST_PLACED:
            # It trains by scan order, but is judged as `analyze` would, and earns no verdict by that order.
            judged = replace(judged, places_px=places_px, pieces=pieces)
    return _Scan(judged, Origin(source.numbers[rows], entry.classes[rows]), entry.listed.training_only)
