"""Judges models on patients that they never saw: by leaving patients out, or as they are on new ones."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from joblib import delayed
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from flimcart_kernel import Caller, InputError, Model
from flimcart_models.judging.figures import BY_PATIENT, FALSE_REGIONS, LESIONS_FOUND, TABLE_2
from flimcart_models.judging.scans import JudgedScan, ScanResult, judge
from flimcart_models.paper.baselines import Candidate, train_baselines
from flimcart_models.paper.methods import Method
from flimcart_models.patients import CANCER, HEALTHY, Patient
from flimcart_models.training.deployed import rule_of
from flimcart_models.training.sites import train_by_site
from flimcart_models.training.thresholds import Recipe
from flimcart_models.workers import in_parallel

MIN_PATIENTS = 3
MIN_HEALTHY_POINTS = 10
DEPLOYED = "deployed"  # the key of the model that `flimcart train` makes
GENERAL = "deployed_without_sites"

Judged = Mapping[str, Sequence[JudgedScan]]  # by patient


@dataclass(frozen=True, eq=False)
class Fold:
    """One model on one patient that it never saw."""

    patient: str
    scans: list[ScanResult]
    threshold: float  # on a region's strength
    choices: dict[str, Any] = field(default_factory=dict)
    grid: Sequence[Candidate] = ()
    group: int = 0  # of the patients who were left out together


def require_enough(labels: Sequence[NDArray[np.int8]], methods: Sequence[Method]) -> None:
    """Takes each patient's labels, so that it can refuse before there are features."""
    healthy = sum(int((own == HEALTHY).sum()) >= MIN_HEALTHY_POINTS for own in labels)
    if healthy < MIN_PATIENTS:
        raise InputError(
            f"too few patients: {healthy} have {MIN_HEALTHY_POINTS} or more usable healthy points, "
            f"and {MIN_PATIENTS} are needed"
        )
    with_cancer = sum(CANCER in own for own in labels)
    if with_cancer < MIN_PATIENTS and any(method.supervised for method in methods):
        raise InputError(f"the supervised SVM needs cancer in {MIN_PATIENTS} patients, not {with_cancer}")


def evaluate(
    patients: Sequence[Patient],
    methods: Sequence[Method],
    recipe: Recipe,
    jobs: int = -1,
    on_patients: Callable[[int], None] = lambda _: None,
    *,
    deployed: bool = True,
    judged: Judged | None = None,
    most_groups: int | None = None,
    curve: bool = False,
) -> dict[str, list[Fold]]:
    """Each model's folds, by its key. Nothing that is fitted or chosen sees a patient under test.

    Patients are left out one at a time, or in `most_groups` groups if there are more. `judged` has the scans
    to judge, where they are not just those that train.
    """
    require_enough([patient.labels for patient in patients], methods)
    if judged is None:
        judged = {patient.name: [JudgedScan.whole(scan) for scan in patient.scans] for patient in patients}
    groups = _groups(patients, judged, most_groups)
    tasks = (
        delayed(_leave_out)(
            patients, {name: judged[name] for name in names}, methods, recipe, deployed, curve
        )
        for names in groups
    )
    found: dict[str, dict[str, Fold]] = {}
    for group, by_key in enumerate(in_parallel(tasks, jobs)):
        for key, folds in by_key.items():
            found.setdefault(key, {}).update({fold.patient: replace(fold, group=group) for fold in folds})
        on_patients(len(groups[group]))
    if GENERAL in found:  # where a fold kept no site, its deployed model is the general one
        found[GENERAL] = found[DEPLOYED] | found[GENERAL]
    return {key: [folds[name] for name in judged] for key, folds in found.items()}


def judge_model(model: Model, patient: str, scans: Sequence[JudgedScan], *, curve: bool = False) -> Fold:
    """As the box would call each scan, with the model of its site."""
    results = []
    for scan in scans:
        own = model.for_site(scan.measured.site)
        measured = scan.measured
        scores = Caller(own, True).call(measured.features_ns, measured.light).score
        results.append(judge(patient, scan, scores, rule_of(own), curve=curve))
    return Fold(patient, results, rule_of(model).suspicious)


def summarize(folds: Sequence[Fold]) -> dict[str, float | int | None]:
    """The paper's figures as a mean, sd and count over patients, and the figures by patient and lesion."""
    patients = [fold.scans for fold in folds]
    summary: dict[str, float | int | None] = {}
    for figure in TABLE_2:
        values = [value for value, counts in figure.tallies(patients) if counts]
        summary[figure.key] = float(np.mean(values)) if values else None
        summary[f"{figure.key}_sd"] = float(np.std(values, ddof=1)) if len(values) > 1 else None
        summary[f"{figure.key}_patients"] = len(values)
    for figure in (*BY_PATIENT, LESIONS_FOUND, FALSE_REGIONS):
        found = figure.of(patients)
        summary[figure.key] = found.value if found else None
    return summary


def _groups(patients: Sequence[Patient], judged: Judged, most: int | None) -> list[list[str]]:
    """Dealing patients out in this order spreads their cancers, their healthy points and their sites."""
    trained = {patient.name: patient for patient in patients}

    def order(name: str) -> tuple[bool, bool, str]:
        labels = trained[name].labels if name in trained else np.zeros(0)
        return CANCER not in labels, HEALTHY not in labels, judged[name][0].measured.site or ""

    names = sorted(judged, key=order)
    count = min(most or len(names), len(names))
    return [names[group::count] for group in range(count)]


def _leave_out(
    patients: Sequence[Patient],
    judged: Judged,
    methods: Sequence[Method],
    recipe: Recipe,
    deployed: bool,
    curve: bool,
) -> dict[str, list[Fold]]:
    others = [patient for patient in patients if patient.name not in judged]
    folds: dict[str, list[Fold]] = {}
    with threadpool_limits(1):
        for baseline in train_baselines(others, methods, recipe) if methods else ():
            rule, folds[baseline.method.key] = baseline.rule, []
            for name, scans in judged.items():
                results = [
                    judge(name, scan, baseline.scores_of(scan.measured), rule, curve=curve) for scan in scans
                ]
                folds[baseline.method.key].append(
                    Fold(name, results, rule.suspicious, baseline.choices, baseline.grid)
                )
        if deployed:
            model = train_by_site(others, recipe)
            models = {DEPLOYED: model}
            if model.sites:
                models[GENERAL] = replace(model, sites={})
            for key, own in models.items():
                folds[key] = [
                    replace(judge_model(own, name, scans, curve=curve), choices=model.provenance)
                    for name, scans in judged.items()
                ]
    return folds
