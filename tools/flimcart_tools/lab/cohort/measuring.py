"""A cohort's scans through the box's kernel, as arrays to train on and to judge."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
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
_NOT_GIVEN = "not given"


class Origin(NamedTuple):
    """What the lab knows of a judged scan's points."""

    numbers: NDArray[np.int64]
    classes: Indices


@dataclass(eq=False)
class Measured:
    """A patient with no usable point is judged, and does not train."""

    patients: list[Patient] = field(default_factory=list)
    judged: dict[str, list[JudgedScan]] = field(default_factory=dict)
    origins: dict[str, list[Origin]] = field(default_factory=dict)
    columns: list[str] = field(default_factory=list)  # by which the judged scans are grouped
    sha256: str = ""  # of the files' contents, the labels and the grouping into patients
    caveats: list[str] = field(default_factory=list)


class _Scan(NamedTuple):
    judged: JudgedScan
    origin: Origin
    training_only: bool


def by_patient(cohort: Sequence[Entry]) -> dict[str, list[Entry]]:
    """The order of the rows must not change the result."""
    found: dict[str, list[Entry]] = {}
    for entry in sorted(cohort, key=lambda entry: (entry.patient.casefold(), entry.listed.name)):
        found.setdefault(entry.patient, []).append(entry)
    return found


def measure(cohort: Cohort, settings: Settings, jobs: int, by: Sequence[str] = ()) -> Measured:
    entries = by_patient(cohort)
    digest = hashlib.sha256()
    groups = _groups(cohort, by)
    measured = Measured(columns=list(groups[cohort[0]]), caveats=_caveats(cohort))
    tasks = (partial(_measure, own, [groups[each] for each in own], settings) for own in entries.values())
    every: list[JudgedScan] = []
    with progress("Features", sum(entry.source.points for entry in cohort)) as advance:
        for name, (scans, sha256) in zip(entries, in_parallel(tasks, jobs), strict=True):
            digest.update(sha256)
            every += [each.judged for each in scans]
            training = [
                each.judged.measured for each in scans if (each.judged.measured.labels != UNLABELLED).any()
            ]
            if training:
                measured.patients.append(Patient(name, tuple(training)))
            if judged := [each for each in scans if not each.training_only]:
                measured.judged[name] = [each.judged for each in judged]
                measured.origins[name] = [each.origin for each in judged]
            labelled = sum(int((entry.labels != UNLABELLED).sum()) for entry in entries[name])
            usable = sum(int((scan.labels != UNLABELLED).sum()) for scan in training)
            if usable < max(labelled / 2, MIN_HEALTHY_POINTS):
                measured.caveats.append(f"{name}: only {usable} of {labelled} labelled points are usable")
            advance(sum(entry.source.points for entry in entries[name]))
    measured.sha256 = digest.hexdigest()
    measured.caveats += _shortcomings(every)
    return measured


def _groups(cohort: Cohort, by: Sequence[str]) -> dict[Entry, dict[str, str]]:
    """Each row's site, and its value in each named column, under one spelling."""
    sheet = cohort[0].row.sheet
    others = [name for name in dict.fromkeys(by) if plain(name) != SITE]
    for name in others:
        if not sheet.has(name):
            raise InputError(
                f"{sheet.path}: it has no column {name}, only {', '.join(filter(None, sheet.header))}"
            )
    has_sites = any(entry.site for entry in cohort)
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
    found = [
        f"{entry.patient}, {entry.listed.name}: {each}" for entry in cohort for each in entry.source.caveats
    ]
    if cohort.left_out:
        listed = len(cohort) + len(cohort.left_out)
        found.append(f"{len(cohort.left_out)} of {listed} rows are left out; `flimcart evaluate` lists them")
    if still := sum(entry.source.still_camera for entry in cohort):
        found.append(f"For {still} of {len(cohort)} scans, with no tracking, {STILL_CAMERA}")
    if len({entry.source.lifetimes_by for entry in cohort} - {TABLE}) > 1:
        found.append("The cohort mixes the lab tool's lifetimes with the kernel's, which differ")
    if len({plain(entry.row["Data Channels Used"]) for entry in cohort} & {"ch3", "ch4"}) > 1:
        found.append("Its runs differ in Data Channels Used, so their third channels may be different bands")
    return found


def _shortcomings(scans: list[JudgedScan]) -> list[str]:
    found = []
    if unplaced := sum(scan.places_px is None for scan in scans):
        found.append(
            f"{unplaced} of {len(scans)} scans have no usable positions, so their regions go by scan order"
        )
    if lost := sum(scan.places_px is not None and scan.measured.places_px is None for scan in scans):
        found.append(f"{lost} of {len(scans)} scans lack most of their positions, and train by scan order")
    if scans and (scans[0].measured.channels < 3 or all(scan.measured.light is None for scan in scans)):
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
    source = entry.source
    rows = np.flatnonzero(source.scans == number)
    usable = np.asarray(~np.isnan(readings.features_ns[rows]).any(axis=1))
    places = source.places_px if readings.places_px is None else readings.places_px
    places_px = None
    pieces = None
    trains_by_place = False
    if places is not None:
        own_px = np.asarray(places)[rows]
        mm_per_px = source.mm_per_px.get(number)
        # A scan that gave few lifetimes keeps its places: its lesions are as large, and as few, as they were.
        trains_by_place = _are_usable(own_px[usable], mm_per_px) or _are_usable(own_px, mm_per_px)
        # One that lost most of its places is judged as `analyze` would, and earns no verdict by scan order.
        if trains_by_place or 0 < _share_placed(own_px) <= _LEAST_PLACED:
            places_px = own_px
            pieces = places.piece[rows] if isinstance(places, Anchors) else None
    measured = LabelledScan(
        readings.features_ns[rows[usable]],
        entry.labels[rows[usable]],
        None if readings.light is None else readings.light[rows[usable]],
        places_px[usable] if places_px is not None and trains_by_place else None,
        source.has_shape,
        snr_db=None if readings.snr_db is None else readings.snr_db[rows[usable]],
        mm_per_px=source.mm_per_px.get(number),
        site=entry.site or None,
        pieces=pieces[usable] if pieces is not None and trains_by_place else None,
    )
    judged = JudgedScan(name, measured, usable, entry.labels[rows], places_px, pieces, groups)
    return _Scan(judged, Origin(source.numbers[rows], entry.classes[rows]), entry.listed.training_only)
