"""How well a model that was trained on one simulated cohort judges new cavities.

Every figure is a share of cavities, unless its name gives a unit. No scan is given a scale.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from flimcart_findings import Area, Cause, Finding, Points, Verdict, find, is_cancer
from flimcart_kernel import Caller, Model, Settings
from flimcart_kernel.arrays import Floats
from flimcart_models.patients import Patient, features_of
from flimcart_models.training.deployed import rule_of, train_deployed
from flimcart_models.training.held_out import auc
from flimcart_models.training.thresholds import Recipe
from flimcart_tools.simulation.cohorts.cavity_scans import CavityScan, simulate_scan, training_scans

FIRST_SEED = 50_000  # the rule's constants were chosen on seeds under 10,000
PATIENTS, WITH_CANCER = 22, 3
THICK_FILM_MM = 0.03

_MEDIUM_PX = (60, 90)
_PATCHES = {  # widths in px, and the camera's distance over the usual one
    "patch_25_to_45_px": ((25, 45), 1.0),
    "patch_60_to_90_px": (_MEDIUM_PX, 1.0),
    "the_same_from_twice_as_far": (_MEDIUM_PX, 2.0),
    "patch_200_to_350_px": ((200, 350), 1.0),
}
_CLEAR_DISTANCES = {"clear": 1.0, "clear_from_half_as_far": 0.5, "clear_from_1.6_times_as_far": 1.6}
_MISSED_PX = (90, 160)  # the cancers of the two mislabelled patients
_RESCAN_S, _LEAST_RESCAN_PX = 4.0, 40.0
_JUST_OVER = 1.1
_ALL_CANCER_PX = 5000

Figures = Iterator[tuple[str, float | None]]


class Judged(NamedTuple):
    scan: CavityScan
    scores: Floats
    finding: Finding


def measure_regions(cavities: int, first_seed: int = FIRST_SEED) -> dict[str, float]:
    """Trains three models on one cohort, and tries each on this many new patients a row."""
    cohort = training_scans(first_seed, PATIENTS, WITH_CANCER)
    missed = [simulate_scan(first_seed + PATIENTS - 1 - index, each) for index, each in enumerate(_MISSED_PX)]
    mislabelled = [*cohort[:-2], *(replace(each, is_cancer=np.zeros_like(each.is_cancer)) for each in missed)]
    models = {
        "": trained(cohort),
        "healthy_only.": trained(cohort, cancer_labelled=False),
        "two_mislabelled.": trained(mislabelled),
    }
    outcomes: dict[str, list[float]] = {}
    for seed in range(first_seed + PATIENTS, first_seed + PATIENTS + cavities):
        for trial in (_patches, _clear, _faults, _mostly_cancer):
            for name, value in trial(models, seed):
                outcomes.setdefault(name, []).extend([] if value is None else [value])
    figures = {
        name: float(np.median(values) if name.endswith("limit_px") else np.mean(values))
        for name, values in outcomes.items()
        if values
    }
    figures["two_mislabelled.patients_named"] = len(models["two_mislabelled."].provenance["missed_cancer"])
    return dict(sorted(figures.items(), key=lambda item: item[0].startswith(tuple(models)[1:])))


def trained(scans: Sequence[CavityScan], *, cancer_labelled: bool = True) -> Model:
    patients: list[Patient] = [scan.patient("", cancer_labelled=cancer_labelled) for scan in scans]
    return train_deployed(patients, Recipe(Settings()))


def judged(model: Model, scan: CavityScan) -> Judged:
    """As the box and the overlay would."""
    calls = Caller(model, True).call(scan.features_ns, scan.light)
    points = Points(scan.places_px, calls.score, scan.lifetimes_ns, scan.light, scan.snr_db, calls.blood)
    return Judged(scan, calls.score, find(points, rule_of(model)))


def is_outlined(result: Judged, areas: Sequence[Area]) -> bool:
    """An outline counts only if it takes in a third of the patch, and not most of the cavity."""
    cancer_px = result.scan.cancer_px
    inside = np.zeros(len(cancer_px), bool)
    for area in areas:
        if np.pi / 4 * area.diameter**2 < result.finding.coverage.area_px / 2:
            inside |= area.contains(cancer_px)
    return bool(inside.mean() >= 1 / 3)


def _patches(models: dict[str, Model], seed: int) -> Figures:
    rng = np.random.default_rng([seed, 7])
    for row, (widths_px, distance) in _PATCHES.items():
        scan = simulate_scan(seed, rng.uniform(*widths_px), camera_distance=distance)
        for name, model in models.items() if row == "patch_60_to_90_px" else [("", models[""])]:
            result = judged(model, scan)
            finding = result.finding
            yield f"{name}{row}.suspicious", is_outlined(result, finding.regions)
            yield f"{name}{row}.or_doubtful", is_outlined(result, finding.regions + finding.doubtful)
            if row == "patch_60_to_90_px":
                yield f"{name}auc_by_point", auc(scan.is_cancer.astype(np.int8), result.scores)
    in_hole = judged(models[""], simulate_scan(seed, rng.uniform(25, 45), where="hole"))
    if not in_hole.scan.is_cancer.any():
        middle_px = in_hole.scan.cancer_px.mean(axis=0)
        yield (
            "patch_in_a_hole.unassessed",
            any(each.contains(middle_px)[0] for each in in_hole.finding.unassessed),
        )


def _clear(models: dict[str, Model], seed: int) -> Figures:
    for row, distance in _CLEAR_DISTANCES.items():
        scan = simulate_scan(seed, camera_distance=distance)
        for name, model in models.items() if row == "clear" else [("", models[""])]:
            result = judged(model, scan)
            verdict = result.finding.verdict
            yield f"{name}{row}.suspicious", verdict == Verdict.SUSPICIOUS
            yield f"{name}{row}.or_doubtful", verdict in (Verdict.SUSPICIOUS, Verdict.DOUBTFUL)
            yield f"{name}{row}.not_assessed", verdict == Verdict.NOT_ASSESSED
            if row == "clear" and name != "two_mislabelled.":
                yield from ((name + figure, value) for figure, value in _after_clear(model, result, seed))


def _after_clear(model: Model, result: Judged, seed: int) -> Figures:
    scan, scores, finding = result
    called = ~np.isnan(scores)
    filmed = scan.film_mm >= THICK_FILM_MM
    yield "specificity_by_point", 1 - is_cancer(scores[called]).mean()
    yield "dry_points_with_a_call", called[scan.film_mm == 0].mean()
    yield "points_under_film_called_cancer", is_cancer(scores[filmed]).mean() if filmed.any() else None
    yield "median_limit_px", finding.limit_px
    if finding.verdict == Verdict.NOTHING_FOUND and finding.limit_px:
        planted = judged(model, simulate_scan(seed, _JUST_OVER * finding.limit_px))
        yield "patch_just_over_limit.nothing_found", planted.finding.verdict == Verdict.NOTHING_FOUND
    if finding.verdict == Verdict.DOUBTFUL:
        place = finding.doubtful[0]
        again = judged(
            model, scan.rescanned(place.centre, max(place.diameter / 2, _LEAST_RESCAN_PX), _RESCAN_S)
        )
        yield (
            "doubt_settled_by_4_s_more",
            not any(each.contains(place.centre)[0] for each in again.finding.doubtful),
        )


def _faults(models: dict[str, Model], seed: int) -> Figures:
    scan = simulate_scan(seed)
    order = [(1, 0, 2), (0, 2, 1), (2, 1, 0)][seed % 3]
    faults: dict[str, Callable[[], dict[str, Any]]] = {
        "swapped": lambda: {
            "features_ns": features_of(scan.lifetimes_ns[:, order]),
            "light": scan.light[:, order],
        },
        "halved": lambda: {"features_ns": scan.features_ns / 2},
        "doubled": lambda: {"features_ns": scan.features_ns * 2},
    }
    for name, changes in faults.items():
        finding = judged(models[""], replace(scan, **changes())).finding
        yield f"{name}.not_assessed", finding.cause == Cause.UNLIKE_TRAINING


def _mostly_cancer(models: dict[str, Model], seed: int) -> Figures:
    rng = np.random.default_rng([seed, 8])
    scans = {
        "starts_on_cancer": simulate_scan(seed, rng.uniform(120, 360), where="start"),
        "mostly_cancer": simulate_scan(seed, rng.uniform(550, 750)),
        "all_cancer": simulate_scan(seed, _ALL_CANCER_PX),
    }
    for row, scan in scans.items():
        for name in ("", "healthy_only."):
            _, scores, finding = judged(models[name], scan)
            yield f"{name}{row}.suspicious", finding.verdict == Verdict.SUSPICIOUS
            yield f"{name}{row}.points_called_healthy", float(np.mean(scores[scan.is_cancer] <= 0))
