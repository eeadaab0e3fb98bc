"""How well a model that was trained on one simulated cohort judges new cavities.

Every figure is a share of cavities, unless its name says that it is a median. No scan is given a scale.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from flimcart_findings import Area, Cause, Finding, Points, Verdict, find, is_cancer
from flimcart_kernel import Caller, Model, Settings
from flimcart_kernel.arrays import Floats
from flimcart_models.patients import features_of
from flimcart_models.training.deployed import rule_of, train_deployed
from flimcart_models.training.held_out import auc
from flimcart_models.training.thresholds import Recipe
from flimcart_tools.simulation.cohorts.cavity_scans import CavityScan, simulate_scan, training_scans

FIRST_SEED = 70_000  # the rule's constants were chosen on seeds under 10,000
PATIENTS = 22
WITH_CANCER = 3
THICK_FILM_MM = 0.03

_SMALL_PX = (25, 45)
_MEDIUM_PX = (60, 90)
_MEDIUM_ROW = "patch_60_to_90_px"  # every model is tried on it
_PATCHES = {  # widths in px, and the camera's distance over the usual one
    "patch_25_to_45_px": (_SMALL_PX, 1.0),
    _MEDIUM_ROW: (_MEDIUM_PX, 1.0),
    "the_same_from_twice_as_far": (_MEDIUM_PX, 2.0),
    "patch_200_to_350_px": ((200, 350), 1.0),
}
_CLEAR_DISTANCES = {"clear": 1.0, "clear_from_half_as_far": 0.5, "clear_from_1.6_times_as_far": 1.6}
_MISSED_PX = (90, 160)  # the cancers of the two mislabelled patients
_RESCAN_S = 4.0
_LEAST_RESCAN_PX = 40.0  # its radius
_JUST_OVER = 1.1  # of a scan's limit
_SPARSE_STEP = 6  # a sparse scan has one point in so many: 20 a second, as the measured specimen has
_UNPLACED_PX = 60  # the width of a patch whose points have no places
_UNPLACED_RADIUS_PX = 38
_SWAPS = ((1, 0, 2), (0, 2, 1), (2, 1, 0))
_STARTING_PX = (120, 360)
_MOSTLY_CANCER_PX = (550, 750)
_ALL_CANCER_PX = 5000

Figures = Iterator[tuple[str, float | None]]  # each figure's name, and one cavity's value if it has any


class Models(NamedTuple):
    """Three models of one cohort. The figures of the last two begin with their names here."""

    labelled: Model
    healthy_only: Model
    two_mislabelled: Model


class Judged(NamedTuple):
    scan: CavityScan
    scores: Floats
    finding: Finding


def measure_regions(cavities: int, first_seed: int = FIRST_SEED) -> dict[str, float]:
    """Trains three models on one cohort, and tries each on this many new patients a row."""
    models = _train_three(first_seed)
    outcomes: dict[str, list[float]] = defaultdict(list)
    first_new = first_seed + PATIENTS
    for seed in range(first_new, first_new + cavities):
        for name, value in _trials(models, seed):
            if value is not None:
                outcomes[name].append(value)
    figures = {
        name: float(np.median(values) if "median" in name else np.mean(values))
        for name, values in outcomes.items()
    }
    figures["two_mislabelled.patients_named"] = len(models.two_mislabelled.provenance["missed_cancer"])
    return figures


def trained(scans: Sequence[CavityScan], *, cancer_labelled: bool = True) -> Model:
    """A model of these scans, each as one patient."""
    patients = [scan.patient("", cancer_labelled=cancer_labelled) for scan in scans]
    return train_deployed(patients, Recipe(Settings()))


def judged(model: Model, scan: CavityScan, step: int = 1) -> Judged:
    """A scan called and judged as the box and the overlay would, with one point of every `step`."""
    features_ns = scan.features_ns[::step]
    light = scan.light[::step]
    calls = Caller(model, simulated_input=True).call(features_ns, light)
    points = Points(
        scan.places_px[::step],
        calls.score,
        scan.lifetimes_ns[::step],
        light,
        scan.snr_db[::step],
        calls.blood,
    )
    return Judged(scan, calls.score, find(points, rule_of(model)))


def is_outlined(result: Judged, areas: Sequence[Area]) -> bool:
    """Whether these areas take in a third of the patch. One that is most of the cavity does not count."""
    cancer_px = result.scan.cancer_px
    inside = np.zeros(len(cancer_px), bool)
    for area in areas:
        if np.pi / 4 * area.diameter**2 < result.finding.coverage.area_px / 2:
            inside |= area.contains(cancer_px)
    return bool(inside.mean() >= 1 / 3)


def _train_three(first_seed: int) -> Models:
    cohort = training_scans(first_seed, PATIENTS, WITH_CANCER)
    mislabelled = cohort[: -len(_MISSED_PX)]
    for from_last, width_px in enumerate(_MISSED_PX, 1):
        scan = simulate_scan(first_seed + PATIENTS - from_last, width_px)
        mislabelled.append(replace(scan, is_cancer=np.zeros_like(scan.is_cancer)))
    return Models(trained(cohort), trained(cohort, cancer_labelled=False), trained(mislabelled))


def _trials(models: Models, seed: int) -> Figures:
    """Every figure for one new patient. Each scan is simulated once, for all the models that judge it."""
    rng = np.random.default_rng([seed, 7])
    widths_px = {row: rng.uniform(*range_px) for row, (range_px, _) in _PATCHES.items()}
    patches = {
        row: simulate_scan(seed, widths_px[row], camera_distance=distance)
        for row, (_, distance) in _PATCHES.items()
    }
    clears = {
        row: simulate_scan(seed, camera_distance=distance) for row, distance in _CLEAR_DISTANCES.items()
    }
    in_hole = simulate_scan(seed, rng.uniform(*_SMALL_PX), where="hole")
    unplaced = _with_unplaced_patch(seed)
    mostly_cancer = {
        "starts_on_cancer": simulate_scan(seed, rng.uniform(*_STARTING_PX), where="start"),
        "mostly_cancer": simulate_scan(seed, rng.uniform(*_MOSTLY_CANCER_PX)),
        "all_cancer": simulate_scan(seed, _ALL_CANCER_PX),
    }

    def of_any_model(model: Model) -> Figures:
        medium = judged(model, patches[_MEDIUM_ROW])
        yield from _patch(_MEDIUM_ROW, medium, widths_px[_MEDIUM_ROW])
        yield "auc_by_point", auc(medium.scan.is_cancer.astype(np.int8), medium.scores)
        clear = judged(model, clears["clear"])
        yield from _clear("clear", clear.finding)
        if model is models.two_mislabelled:
            return
        yield from _calls_of_clear(clear)
        yield from _limit("", model, clear.finding, seed, step=1)
        yield from _limit(
            "sparse.", model, judged(model, clear.scan, _SPARSE_STEP).finding, seed, _SPARSE_STEP
        )
        yield from _settling(model, clear)
        yield "unplaced_patch.nothing_found", judged(model, unplaced).finding.verdict == Verdict.NOTHING_FOUND
        for row, scan in mostly_cancer.items():
            _, scores, finding = judged(model, scan)
            yield f"{row}.suspicious", finding.verdict == Verdict.SUSPICIOUS
            yield f"{row}.nothing_found", finding.verdict == Verdict.NOTHING_FOUND
            yield f"{row}.points_called_healthy", float(np.mean(scores[scan.is_cancer] <= 0))

    for row, scan in patches.items():
        if row != _MEDIUM_ROW:
            yield from _patch(row, judged(models.labelled, scan), widths_px[row])
    for row, scan in clears.items():
        if row != "clear":
            yield from _clear(row, judged(models.labelled, scan).finding)
    yield from _hole(judged(models.labelled, in_hole))
    yield from _faults(models.labelled, clears["clear"], _SWAPS[seed % len(_SWAPS)])
    yield from of_any_model(models.labelled)
    for prefix, model in (("healthy_only", models.healthy_only), ("two_mislabelled", models.two_mislabelled)):
        for name, value in of_any_model(model):
            yield f"{prefix}.{name}", value


def _with_unplaced_patch(seed: int) -> CavityScan:
    scan = simulate_scan(seed, _UNPLACED_PX)
    from_patch_px = np.linalg.norm(scan.places_px - scan.cancer_px.mean(axis=0), axis=1)
    is_lost = from_patch_px < _UNPLACED_RADIUS_PX
    return replace(scan, places_px=np.where(is_lost[:, None], np.nan, scan.places_px))


def _patch(row: str, result: Judged, width_px: float) -> Figures:
    finding = result.finding
    is_found = is_outlined(result, finding.regions)
    yield f"{row}.suspicious", is_found
    yield f"{row}.or_doubtful", is_outlined(result, finding.regions + finding.doubtful)
    if is_found:
        region = max(finding.regions, key=lambda region: region.contains(result.scan.cancer_px).sum())
        yield f"{row}.median_size_over_true", region.diameter * result.scan.visit.camera_distance / width_px


def _hole(result: Judged) -> Figures:
    if not result.scan.is_cancer.any():
        middle_px = result.scan.cancer_px.mean(axis=0)
        is_unassessed = any(area.contains(middle_px)[0] for area in result.finding.unassessed)
        yield "patch_in_a_hole.unassessed", is_unassessed


def _clear(row: str, finding: Finding) -> Figures:
    yield f"{row}.suspicious", finding.verdict == Verdict.SUSPICIOUS
    yield f"{row}.or_doubtful", finding.verdict in (Verdict.SUSPICIOUS, Verdict.DOUBTFUL)
    yield f"{row}.not_assessed", finding.verdict == Verdict.NOT_ASSESSED


def _calls_of_clear(result: Judged) -> Figures:
    scan, scores, _ = result
    called = ~np.isnan(scores)
    filmed = scan.film_mm >= THICK_FILM_MM
    yield "specificity_by_point", 1 - is_cancer(scores[called]).mean()
    yield "dry_points_with_a_call", called[scan.film_mm == 0].mean()
    yield "points_under_film_called_cancer", is_cancer(scores[filmed]).mean() if filmed.any() else None


def _limit(prefix: str, model: Model, clear: Finding, seed: int, step: int) -> Figures:
    """A clear scan's limit, and whether the same scan passes with a patch just over that."""
    yield f"{prefix}median_limit_px", clear.limit_px
    if clear.verdict == Verdict.NOTHING_FOUND and clear.limit_px:
        planted = judged(model, simulate_scan(seed, _JUST_OVER * clear.limit_px), step)
        yield f"{prefix}patch_just_over_limit.nothing_found", planted.finding.verdict == Verdict.NOTHING_FOUND


def _settling(model: Model, clear: Judged) -> Figures:
    if clear.finding.verdict == Verdict.DOUBTFUL:
        place = clear.finding.doubtful[0]
        radius_px = max(place.diameter / 2, _LEAST_RESCAN_PX)
        again = judged(model, clear.scan.rescanned(place.centre, radius_px, _RESCAN_S))
        is_still_doubtful = any(other.contains(place.centre)[0] for other in again.finding.doubtful)
        yield "doubt_settled_by_4_s_more", not is_still_doubtful


def _faults(model: Model, clear: CavityScan, order: tuple[int, ...]) -> Figures:
    swapped_features_ns = features_of(clear.lifetimes_ns[:, order])
    faulty = {
        "swapped": replace(clear, features_ns=swapped_features_ns, light=clear.light[:, order]),
        "halved": replace(clear, features_ns=clear.features_ns / 2),
        "doubled": replace(clear, features_ns=clear.features_ns * 2),
    }
    for name, scan in faulty.items():
        yield f"{name}.not_assessed", judged(model, scan).finding.cause == Cause.UNLIKE_TRAINING
