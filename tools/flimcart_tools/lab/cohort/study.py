"""A cohort's features, from the box's kernel, and its leave-one-patient-out results."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed
from numpy.typing import NDArray

from flimcart_kernel import InputError, Settings
from flimcart_kernel.arrays import Floats
from flimcart_models.evaluation import MIN_HEALTHY_POINTS, Fold, evaluate, require_enough
from flimcart_models.methods import Method
from flimcart_models.training import Patient
from flimcart_tools.files.output import note, progress
from flimcart_tools.lab.cohort.labels import CANCER, UNLABELLED
from flimcart_tools.lab.cohort.listing import Entry


@dataclass(frozen=True, eq=False)
class Study:
    settings: Settings
    specificity: float
    methods: Sequence[Method]
    patients: list[Patient]
    no_call: dict[str, int]  # each patient's labelled points that the kernel would not call
    simulated: bool
    sha256: str  # of the files' contents, the labels and the grouping into patients
    caveats: list[str]
    folds: dict[str, list[Fold]]


def run_study(
    entries: Sequence[Entry], settings: Settings, methods: Sequence[Method], specificity: float, jobs: int
) -> Study:
    by_patient: dict[str, list[Entry]] = {}
    for entry in entries:
        by_patient.setdefault(entry.patient, []).append(entry)
    # The order of the rows must not change the result.
    by_patient = dict(sorted(by_patient.items(), key=lambda item: item[0].casefold()))
    labels = {name: np.concatenate([each.labels for each in own]) for name, own in by_patient.items()}
    cohort = entries[0].row.path
    _require_enough(cohort, [each[each != UNLABELLED] == CANCER for each in labels.values()], methods)

    patients, no_call, digest = [], {}, hashlib.sha256()
    caveats = [f"{entry.row['scan']}: {caveat}" for entry in entries for caveat in entry.source.caveats]
    with progress("Features", sum(map(len, labels.values()))) as advance:
        tasks = (delayed(_measure)(own, settings) for own in by_patient.values())
        for name, (features_ns, sha256) in zip(
            by_patient, Parallel(jobs, return_as="generator")(tasks), strict=True
        ):
            digest.update(sha256)
            labelled = labels[name] != UNLABELLED
            usable = labelled & np.isfinite(features_ns[:, 0])
            no_call[name] = int(labelled.sum() - usable.sum())
            if usable.any():
                patients.append(Patient(name, features_ns[usable], labels[name][usable] == CANCER))
            if usable.sum() < max(labelled.sum() / 2, MIN_HEALTHY_POINTS):
                caveats.append(f"{name}: only {usable.sum()} of {labelled.sum()} labelled points are usable")
            advance(len(usable))
    for caveat in caveats:
        note(f"{caveat}.")
    _require_enough(cohort, [patient.is_cancer for patient in patients], methods)

    with progress("Patients left out", len(patients)) as advance:
        folds = evaluate(patients, methods, specificity, jobs, lambda: advance(1))
    simulated = any(entry.source.simulated for entry in entries)
    return Study(
        settings, specificity, methods, patients, no_call, simulated, digest.hexdigest(), caveats, folds
    )


def _require_enough(cohort: Path, is_cancer: Sequence[NDArray[np.bool_]], methods: Sequence[Method]) -> None:
    try:
        require_enough(is_cancer, methods)
    except InputError as error:
        raise InputError(f"{cohort}: {error}") from error


def _measure(entries: Sequence[Entry], settings: Settings) -> tuple[Floats, bytes]:
    """One patient's features and checksum."""
    features_ns, digest = [], hashlib.sha256()
    for entry in entries:
        try:
            features_ns.append(entry.source.features_ns(settings))
        except InputError as error:
            raise entry.row.error(str(error)) from error
        digest.update(entry.labels.tobytes())
        for path in entry.files:
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return np.concatenate(features_ns), digest.digest()
