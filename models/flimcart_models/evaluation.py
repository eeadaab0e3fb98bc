"""Judges models on patients that they never saw: by leaving patients out, or as they are on new ones."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from flimcart_kernel import InputError, Model
from flimcart_models.judging.figures import BY_PATIENT, FALSE_REGIONS, LESIONS_FOUND, TABLE_2
from flimcart_models.judging.scans import JudgedScan, ScanResult, judge
from flimcart_models.paper.baselines import Baseline, Candidate, train_baselines
from flimcart_models.paper.methods import Method
from flimcart_models.patients import CANCER, HEALTHY, Patient
from flimcart_models.training.deployed import rule_of, scan_scores
from flimcart_models.training.sites import train_by_site
from flimcart_models.training.thresholds import Recipe
from flimcart_models.workers import in_parallel

MIN_PATIENTS = 3
MIN_HEALTHY_POINTS = 10
DEPLOYED = "deployed"  # the key of the model that `flimcart train` makes
GENERAL = "deployed_without_sites"

_MOST_QUICK_GROUPS = 5
# A model gains little from more patients than the paper had, or from more of them with cancer.
_ENOUGH_PATIENTS = 22
_ENOUGH_WITH_CANCER = 3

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
    """Raises InputError for too few patients. It takes each one's labels, so it needs no features."""
    with_healthy = sum(int((own == HEALTHY).sum()) >= MIN_HEALTHY_POINTS for own in labels)
    if with_healthy < MIN_PATIENTS:
        raise InputError(
            f"too few patients: {with_healthy} have {MIN_HEALTHY_POINTS} or more usable healthy points, "
            f"and {MIN_PATIENTS} are needed"
        )
    with_cancer = sum(CANCER in own for own in labels)
    if with_cancer < MIN_PATIENTS and any(method.supervised for method in methods):
        raise InputError(f"the supervised SVM needs cancer in {MIN_PATIENTS} patients, not {with_cancer}")


def fewest_groups(patients: Sequence[Patient]) -> int:
    """How few groups to leave patients out in, for figures that hold for the model trained on them all.

    It is five, or down to two if each model then still has enough patients, and enough of them with cancer.
    """

    def left_to_train(count: int, groups: int) -> int:
        return count - math.ceil(count / groups)

    with_cancer = sum(patient.has_cancer for patient in patients)
    enough_with_cancer = min(_ENOUGH_WITH_CANCER, left_to_train(with_cancer, _MOST_QUICK_GROUPS))
    for groups in range(2, _MOST_QUICK_GROUPS):
        enough_patients = left_to_train(len(patients), groups) >= _ENOUGH_PATIENTS
        if enough_patients and left_to_train(with_cancer, groups) >= enough_with_cancer:
            return groups
    return _MOST_QUICK_GROUPS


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
    in_full: bool = False,
) -> dict[str, list[Fold]]:
    """Each model's results for each patient, by the model's key.

    Nothing that is fitted or chosen sees a patient under test.

    Args:
        patients: those to train on.
        methods: the paper's models to judge.
        recipe: how every model is trained.
        jobs: worker processes, or -1 for one for each core.
        on_patients: called with the size of each group that is done.
        deployed: whether to judge the model that `flimcart train` makes too.
        judged: the scans to judge, where they are not just those that train.
        most_groups: patients are left out one at a time, or in this many groups if there are more.
        in_full: whether to add what only a report shows: the curve over thresholds, the paper's overlay,
            and the deployed model without its sites.

    Raises:
        InputError: for too few patients.
    """
    require_enough([patient.labels for patient in patients], methods)
    if judged is None:
        judged = {patient.name: [JudgedScan.whole(scan) for scan in patient.scans] for patient in patients}
    groups = _groups(patients, judged, most_groups)
    tasks = []
    for names in groups:
        others = [patient for patient in patients if patient.name not in names]
        left_out = {name: judged[name] for name in names}
        tasks.append(partial(_train_and_judge, others, left_out, methods, recipe, deployed, in_full))

    found: dict[str, dict[str, Fold]] = {}
    for group, by_key in enumerate(in_parallel(tasks, jobs, fork=True)):
        for key, folds in by_key.items():
            for fold in folds:
                found.setdefault(key, {})[fold.patient] = replace(fold, group=group)
        on_patients(len(groups[group]))
    if GENERAL in found:  # where a fold kept no site, its deployed model is the general one
        found[GENERAL] = found[DEPLOYED] | found[GENERAL]
    return {key: [folds[name] for name in judged] for key, folds in found.items()}


def judge_model(model: Model, patient: str, scans: Sequence[JudgedScan], *, in_full: bool = False) -> Fold:
    """Calls each scan as the box would, with the model of its site, and sets that against its labels."""
    results = []
    for scan in scans:
        own = model.for_site(scan.measured.site)
        results.append(judge(patient, scan, scan_scores(own, scan.measured), rule_of(own), in_full=in_full))
    return Fold(patient, results, rule_of(model).suspicious, model.provenance)


def summarize(folds: Sequence[Fold]) -> dict[str, float | int | None]:
    """The paper's figures as a mean, sd and count over patients, and the figures by patient and lesion."""
    patients = [fold.scans for fold in folds]
    summary: dict[str, float | int | None] = {}
    for figure in TABLE_2:
        values = figure.patient_values(patients)
        summary[figure.key] = float(np.mean(values)) if values else None
        summary[f"{figure.key}_sd"] = float(np.std(values, ddof=1)) if len(values) > 1 else None
        summary[f"{figure.key}_patients"] = len(values)
    for figure in (*BY_PATIENT, LESIONS_FOUND, FALSE_REGIONS):
        found = figure.of(patients)
        summary[figure.key] = found.value if found else None
    return summary


def _groups(patients: Sequence[Patient], judged: Judged, most: int | None) -> list[list[str]]:
    """Deals the patients' names into groups, so that cancers, healthy points and sites are spread."""
    trained = {patient.name: patient for patient in patients}

    def dealing_order(name: str) -> tuple[bool, bool, str]:
        labels = trained[name].labels if name in trained else np.zeros(0)
        site = judged[name][0].measured.site or ""
        return CANCER not in labels, HEALTHY not in labels, site

    names = sorted(judged, key=dealing_order)
    count = min(most or len(names), len(names))
    return [names[group::count] for group in range(count)]


def _train_and_judge(
    patients: Sequence[Patient],
    judged: Judged,
    methods: Sequence[Method],
    recipe: Recipe,
    deployed: bool,
    in_full: bool,
) -> dict[str, list[Fold]]:
    folds: dict[str, list[Fold]] = {}
    # The matrices are small, and BLAS's threads only fight over them.
    with threadpool_limits(1):
        for baseline in train_baselines(patients, methods, recipe):
            folds[baseline.method.key] = [
                _judge_baseline(baseline, name, scans, in_full) for name, scans in judged.items()
            ]
        if deployed:
            models = {DEPLOYED: train_by_site(patients, recipe, limit=False)}
            if in_full and models[DEPLOYED].sites:
                models[GENERAL] = replace(models[DEPLOYED], sites={})
            for key, model in models.items():
                folds[key] = [
                    judge_model(model, name, scans, in_full=in_full) for name, scans in judged.items()
                ]
    return folds


def _judge_baseline(baseline: Baseline, patient: str, scans: Sequence[JudgedScan], in_full: bool) -> Fold:
    results = [
        judge(patient, scan, baseline.scores_of(scan.measured), baseline.rule, in_full=in_full)
        for scan in scans
    ]
    return Fold(patient, results, baseline.rule.suspicious, baseline.choices, baseline.grid)
