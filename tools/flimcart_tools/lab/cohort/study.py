"""A cohort's held-out results: of models fitted without each patient, or of frozen ones."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from flimcart_kernel import InputError, Model, why_no_calls
from flimcart_models.evaluation import (
    DEPLOYED,
    GENERAL,
    Fold,
    evaluate,
    fewest_groups,
    judge_model,
    require_enough,
    summarize,
)
from flimcart_models.judging.scans import ScanResult
from flimcart_models.paper.methods import Method
from flimcart_models.patients import HEALTHY, Patient
from flimcart_models.training.sites import train_by_site
from flimcart_models.training.thresholds import Recipe
from flimcart_models.workers import in_parallel
from flimcart_tools.files.output import note, progress
from flimcart_tools.lab.cohort.measuring import Measured, by_patient, labelled_points, measure
from flimcart_tools.lab.cohort.reading.listing import Cohort, LeftOut
from flimcart_tools.lab.cohort.training_record import namesakes, trained_on, training_record
from flimcart_tools.lab.trained_with import other_calibration, other_lifetimes

OTHER = "other"  # the key of a second frozen model

_TITLES = {DEPLOYED: "Deployed", GENERAL: "Deployed, with no sites"}


@dataclass(frozen=True, eq=False)
class Study:
    """What each model made of each patient. `folds` are by the model's key."""

    entries: Cohort
    measured: Measured
    recipe: Recipe
    folds: dict[str, list[Fold]]
    titles: dict[str, str]  # of the models that were judged, by key
    methods: Sequence[Method] = ()
    frozen: dict[str, Model] = field(default_factory=dict)

    @property
    def patients(self) -> list[Patient]:
        return self.measured.patients

    @property
    def simulated(self) -> bool:
        return any(entry.source.simulated for entry in self.entries)

    def results(self, key: str) -> list[list[ScanResult]]:
        """One model's results: the scans of each patient."""
        return [fold.scans for fold in self.folds[key]]


def run_study(
    entries: Cohort,
    methods: Sequence[Method],
    recipe: Recipe,
    jobs: int,
    *,
    deployed: bool = True,
    by: Sequence[str] = (),
    most_groups: int | None = None,
    in_full: bool = False,
) -> Study:
    """Measures the cohort, and judges models that are fitted without each group of patients.

    `by` names the list's columns to report by. With no `most_groups`, there are as few as will do. The other
    arguments are those of `evaluate`.
    """
    path = entries[0].row.path
    channels = entries[0].source.channels
    if recipe.channels and max(recipe.channels) >= channels:
        raise InputError(
            f"{path}: --channels names {max(recipe.channels) + 1}, but its scans have {channels}"
        )
    labels = [np.concatenate([entry.labels for entry in own]) for own in by_patient(entries).values()]
    _require_enough(path, labels, methods)
    measured = measure(entries, recipe.settings, jobs, by)
    _require_enough(path, [patient.labels for patient in measured.patients], methods)
    if not measured.judged:
        raise InputError(f"{path}: every run is for training only, so nothing can be judged")
    with progress("Patients left out", len(measured.judged)) as advance:
        folds = evaluate(
            measured.patients,
            methods,
            recipe,
            jobs,
            advance,
            deployed=deployed,
            judged=measured.judged,
            most_groups=most_groups or fewest_groups(measured.patients),
            in_full=in_full,
        )
    titles = {key: title for key, title in _TITLES.items() if key in folds}
    titles |= {method.key: method.title for method in methods}
    study = Study(entries, measured, recipe, folds, titles, methods)
    _announce_caveats(study)
    return study


def judge_frozen(entries: Cohort, models: dict[Path, Model], jobs: int, by: Sequence[str] = ()) -> Study:
    """Judges one or two models as they are. A patient that either was trained on is left out."""
    settings = next(iter(models.values())).settings
    for path, model in models.items():
        _require_usable(path, model, entries)
        if model.settings.features() != settings.features():
            raise InputError(
                f"{path}: the two models were trained with different settings, so they cannot be paired"
            )
    measured = measure(entries, settings, jobs, by)
    for path, model in models.items():
        _leave_out_known(path, model, entries, measured)
    if not measured.judged:
        raise InputError(
            f"{entries[0].row.path}: none of its patients is new to the model. "
            "Leave out --model to judge by leaving patients out"
        )
    frozen = dict(zip((DEPLOYED, OTHER), models.values(), strict=False))
    folds = {}
    for key, model in frozen.items():
        tasks = [
            partial(judge_model, model, name, own, in_full=True) for name, own in measured.judged.items()
        ]
        folds[key] = list(in_parallel(tasks, jobs, fork=True))
    names = [path.name for path in models]
    if len(set(names)) < len(names):
        names = [str(path) for path in models]
    titles = dict(zip(frozen, names, strict=True))
    study = Study(entries, measured, Recipe(settings), folds, titles, frozen=frozen)
    _announce_caveats(study)
    return study


def final_model(study: Study, simulated: bool) -> Model:
    """The model trained on every patient, with a record of what it was trained on."""
    model = train_by_site(study.patients, study.recipe)
    sources = [entry.source for entry in study.entries]
    scans = [scan for patient in study.patients for scan in patient.scans]
    regions_by = {"scan order" if scan.places_px is None else "position" for scan in scans}
    provenance = {
        "cohort_sha256": study.measured.sha256,
        "patients": len(study.patients),
        "healthy_points": sum(int((patient.labels == HEALTHY).sum()) for patient in study.patients),
        "specificity_asked": study.recipe.specificity,
        "patient_specificity_asked": study.recipe.patient_specificity,
        "regions_by": " and ".join(sorted(regions_by)),
        "eta": study.recipe.eta,
        **model.provenance,
        "leave_one_patient_out": summarize(study.folds[DEPLOYED]),
        **training_record(study.entries, study.measured),
    }
    return replace(
        model,
        simulated=simulated or study.simulated,
        provenance=provenance,
        contexts=tuple(sorted({context for source in sources for context in source.contexts})),
        calibrations=tuple(sorted({sha256 for source in sources for sha256 in source.calibrations})),
    )


def _announce_caveats(study: Study) -> None:
    """Adds those that only the calls show, and prints them all."""
    caveats = study.measured.caveats
    for fold in study.folds.get(DEPLOYED, ()):
        called = sum(int(scan.called.sum()) for scan in fold.scans)
        usable = sum(labelled_points(scan.measured.labels) for scan in study.measured.judged[fold.patient])
        if called < usable / 2:
            caveats.append(f"{fold.patient}: only {called} labelled points got a call; check its intensities")
    for caveat in caveats:
        note(f"{caveat}.")


def _require_enough(cohort: Path, labels: Sequence[NDArray[np.int8]], methods: Sequence[Method]) -> None:
    try:
        require_enough(labels, methods)
    except InputError as error:
        raise InputError(f"{cohort}: {error}") from error


def _require_usable(path: Path, model: Model, entries: Cohort) -> None:
    """Refuses a model that the box would not let call one of the scans."""
    for entry in entries:
        source = entry.source
        reasons = [why_no_calls(model, source.simulated, context) for context in sorted(source.contexts)]
        reasons.append(source.why_untrusted)
        if model.channels != source.channels:
            reasons.append(f"the model has {model.channels} channels, and this scan has {source.channels}")
        if model.needs_shape and not source.has_shape:
            reasons.append("the model reads the decays' shape, and this scan holds only their lifetimes")
        for why in filter(None, reasons):
            raise entry.row.error(f"{path} cannot call it: {why}")


def _leave_out_known(path: Path, model: Model, entries: Cohort, measured: Measured) -> None:
    """Takes out the patients that the model was trained on, and notes what else may flatter or wrong it."""
    caveats = measured.caveats
    known = trained_on(model, entries, measured) & measured.judged.keys()
    for name in known:
        del measured.judged[name], measured.origins[name]
    entries.left_out += [
        LeftOut(entry.row, "the model was trained on this patient")
        for entry in entries
        if entry.patient in known
    ]
    if known:
        caveats.append(f"{path.name} was trained on {', '.join(sorted(known))}: left out of this test")
    alike = namesakes(model, measured.judged)
    if alike:
        caveats.append(
            f"{path.name} was trained on patients named like {', '.join(alike)}, with other scans. "
            "They are counted: take out any who is the same person"
        )
    if "training_scans" not in model.provenance:
        caveats.append(
            f"{path.name} keeps no record of its training scans: make sure that these patients are new"
        )
    differences = [other_lifetimes(model, entry.source.lifetimes_by) for entry in entries]
    for entry in entries:
        differences += [other_calibration(model, sha256) for sha256 in entry.source.calibrations]
    caveats += [f"{path.name}: {difference}" for difference in dict.fromkeys(differences) if difference]
