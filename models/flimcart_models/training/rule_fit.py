"""Learns what the finding's rule knows of tissue: all of it but the thresholds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls
from scipy.spatial import KDTree

from flimcart_findings import Points, Rule
from flimcart_findings.evidence.amplitudes import amplitudes_of
from flimcart_findings.evidence.cells import Calls, Cells
from flimcart_findings.evidence.level import Sample, level_of, spectrum_of
from flimcart_findings.evidence.strengths import noise_of, strengths_of
from flimcart_findings.evidence.windows import Departures, Windows
from flimcart_findings.geometry.plots import cell_size_px, plots_of
from flimcart_findings.rule import ASSUMED_SCORE, HEALTHY_SCORE, WINDOW_HALVES, Features
from flimcart_kernel.arrays import Floats
from flimcart_models.patients import CANCER, HEALTHY, LabelledScan, Patient, spread_sample
from flimcart_models.training.mixture import common_kinds, commonest_tissue
from flimcart_models.training.thresholds import usual_strength

MIN_CELLS = 5  # of a class, for a patient to say anything of it

_PATIENT_CELLS = 300
_MOST_PATIENTS, _MOST_TEXTURE_SCANS = 32, 12  # so that a large cohort takes no longer
_SCAN_WINDOWS = 400  # of each size
_LEAST_WINDOWS = 30
_MARGIN_CELLS = 3  # beside cancer, healthy labels are unsure
_WILD_SQUARE = 6.0  # times the median: a window beyond this does not shape the texture
_LIKE_CANCER_COSINE, _MOST_LIKE_CANCER = 0.7, 0.2
_WIDENING, _MOST_WIDENINGS = 1.15, 20
_SMALL_PATCH_CELLS = 400  # in a patch that gets half of a large one's weight in the contrast
# How patients are taken to differ until the cohort says otherwise: as shares of each lifetime, for all
# channels together and for each alone, and as the log of each channel's light.
_PRIOR_SHARED, _PRIOR_OWN, _PRIOR_LIGHT, _PRIOR_PATIENTS = 0.045, 0.03, 0.1, 6
# The measured specimen's mass, against its mucosa, in each channel.
_ASSUMED_SHORTER, _ASSUMED_LOG_LIGHT = np.array([0.2, 0.1, 0.03, 0.0]), np.array([-0.24, 0.0, 0.11, 0.0])


class HealthyScan(NamedTuple):
    """A scan with only its healthy points called."""

    points: Points
    mm_per_px: float | None
    calls: Calls
    plots: list[Cells]


@dataclass(frozen=True, eq=False)
class Tissue:
    """One patient, as the rule sees it."""

    scans: list[HealthyScan]
    healthy: Floats  # the features of a sample of cells
    cancer: Floats

    @classmethod
    def of(cls, patient: Patient, scores: Sequence[Floats], features: Features) -> "Tissue":
        scans, cancers = [], []
        for scan, own in zip(patient.scans, scores, strict=True):
            points = scan.points(own)
            healthy = _only(points, _surely_healthy(scan, points), scan.mm_per_px, features)
            if healthy.plots:
                scans.append(healthy)
            if CANCER in scan.labels:
                cancers.append(_only(points, scan.labels == CANCER, scan.mm_per_px, features))
        healthy_cells = spread_sample(_features_of(scans, features), _PATIENT_CELLS)
        return cls(scans, healthy_cells, _features_of(cancers, features))


class Fitted(NamedTuple):
    rule: Rule  # its thresholds are not set
    contrasts: dict[int, Floats]  # of each patient with cancer, by index, whitened


def fit_rule(
    patients: Sequence[Tissue], features: Features, *, directed: bool, contrast: Floats | None = None
) -> Fitted:
    """A `contrast` in the features' own units is used in place of that of these patients' cancers."""
    known = [index for index, each in enumerate(patients) if len(each.healthy) >= MIN_CELLS]
    known = spread_sample(np.array(known), _MOST_PATIENTS).tolist()
    healthy = [patients[index].healthy for index in known]
    whitening, modes, centred = commonest_tissue(healthy)
    kinds = common_kinds(centred, [len(each) for each in healthy])
    centre = modes.mean(axis=0) @ np.linalg.inv(whitening)
    count = features.dimensions
    sizes = len(WINDOW_HALVES)
    assumed, words = _assumed_contrast(features, centre)
    rule = Rule(
        features,
        centre,
        whitening,
        _between_patients(modes, features, centre, whitening),
        kinds.centres,
        kinds.shares,
        assumed @ whitening,
        directed=False,
        assumed=words,
        spectrum=_usual_spectrum([patients[index] for index in known]),
        noise=0.0,
        carry=np.zeros(sizes),
        textures=np.tile(np.eye(count), (sizes, 1, 1)),
        variance_terms=np.tile([1.0, 0, 0, 0], (sizes, 1)),
        usual_spread=np.zeros(sizes),
        suspicious=1e3,
        doubtful=1e3,
    )
    contrasts = {
        index: rule.whitened(each.cancer).mean(axis=0) - _healthy_level(each, rule)
        for index, each in enumerate(patients)
        if len(each.cancer) >= MIN_CELLS
    }
    if contrast is not None:
        rule = replace(rule, contrast=contrast @ whitening, assumed=None)
    elif contrasts:
        # A small patch has few independent points, and more of them lie on its blurred edge.
        cells = np.array([len(patients[index].cancer) for index in contrasts])
        learnt = np.average(list(contrasts.values()), axis=0, weights=cells / (cells + _SMALL_PATCH_CELLS))
        # A score has its direction already, whatever a few labels say.
        if learnt.any() and (features.channels or learnt[0] * whitening[0, 0] > 0):
            rule = replace(rule, contrast=learnt, assumed=None)
    rule = replace(rule, directed=not features.channels or (directed and rule.assumed is None))
    if rule.directed:
        rule = _without_kinds_like_cancer(rule)
    scans = [scan for index in known for scan in patients[index].scans]
    chosen = spread_sample(np.arange(len(scans)), _MOST_TEXTURE_SCANS)
    return Fitted(_with_texture(rule, [scans[index] for index in chosen]), contrasts)


def _without_kinds_like_cancer(rule: Rule) -> Rule:
    """A little such tissue among the healthy must not explain every cancer away. Much of it has to."""
    lengths = np.linalg.norm(rule.kinds, axis=1) * np.linalg.norm(rule.contrast)
    alike = rule.kinds @ rule.contrast > _LIKE_CANCER_COSINE * lengths
    if rule.kind_shares[alike].sum() > _MOST_LIKE_CANCER:
        return rule
    shares = rule.kind_shares[~alike]
    return replace(rule, kinds=rule.kinds[~alike], kind_shares=shares / shares.sum())


def _surely_healthy(scan: LabelledScan, points: Points) -> np.ndarray:
    healthy = scan.filled_labels == HEALTHY
    cancer_px = points.xy_px[(scan.labels == CANCER) & points.placed]
    if not len(cancer_px):
        return np.asarray(healthy)
    rows = np.flatnonzero(healthy & points.placed)
    margin_px = _MARGIN_CELLS * cell_size_px(scan.mm_per_px)
    distances_px = KDTree(cancer_px).query(points.xy_px[rows], distance_upper_bound=margin_px)[0]
    beside = rows[np.isfinite(distances_px)]
    if len(beside) < len(rows) / 2:
        healthy[beside] = False
    return np.asarray(healthy)


def _only(points: Points, chosen: np.ndarray, mm_per_px: float | None, features: Features) -> HealthyScan:
    points = replace(points, scores=np.where(chosen, points.scores, np.nan))
    calls = Calls.of(points, features)
    plots = plots_of(points, calls.called, cell_size_px(mm_per_px), {})
    return HealthyScan(points, mm_per_px, calls, calls.cells_on(plots, points.under_blood))


def _features_of(scans: Sequence[HealthyScan], features: Features) -> Floats:
    """Of the cells that have them all."""
    rows = [features.of(cells.readings) for scan in scans for cells in scan.plots]
    every = np.vstack([np.zeros((0, features.dimensions)), *rows])
    return np.asarray(every[np.isfinite(every).all(axis=1)])


def _usual_spectrum(patients: Sequence[Tissue]) -> Floats:
    spectra = [spectrum_of(patient.scans[0].plots[0].readings) for patient in patients]
    known = [each for each in spectra if len(each)]
    return np.asarray(np.median(known, axis=0)) if known else np.zeros(0)


def _healthy_level(patient: Tissue, rule: Rule) -> Floats:
    """A patient with no healthy tissue to go by is taken to be typical."""
    plots = [cells for scan in patient.scans for cells in scan.plots]
    return level_of(Sample.of(plots), rule).commonest if plots else np.zeros(rule.features.dimensions)


def _assumed_contrast(features: Features, centre: Floats) -> tuple[Floats, str]:
    """In the features' units, and in words."""
    if not features.channels:
        return np.array([ASSUMED_SCORE - HEALTHY_SCORE]), f"cancer scores {ASSUMED_SCORE}"
    channels = list(features.channels)
    shorter = np.maximum(_ASSUMED_SHORTER[channels], 0.01)
    contrast = -shorter * centre[: len(channels)]
    percentages = ", ".join(f"{each:.0%}" for each in shorter)
    words = f"cancer shortens lifetimes by {percentages}, and is unlike burns and fat"
    if features.shares:
        log_light = _ASSUMED_LOG_LIGHT[channels]
        contrast = np.r_[contrast, np.delete(log_light, 1) - log_light[1]]
    return contrast, words


def _between_patients(modes: Floats, features: Features, centre: Floats, whitening: Floats) -> Floats:
    """A few patients give a poor covariance, so it leans on a prior. A score has been adapted already."""
    if not features.channels:
        return np.zeros((1, 1))
    lifetimes = len(features.channels)
    count = len(modes)
    lifetimes_ns = centre[:lifetimes]
    prior = np.zeros((features.dimensions, features.dimensions))
    prior[:lifetimes, :lifetimes] = _PRIOR_SHARED**2 * np.outer(lifetimes_ns, lifetimes_ns)
    prior[:lifetimes, :lifetimes] += np.diag((_PRIOR_OWN * lifetimes_ns) ** 2)
    prior[lifetimes:, lifetimes:] = _PRIOR_LIGHT**2 * (1 + np.eye(features.dimensions - lifetimes))
    apart = modes - modes.mean(axis=0)
    scatter = apart.T @ apart + _PRIOR_PATIENTS * whitening.T @ prior @ whitening
    return np.asarray(scatter / (count - 1 + _PRIOR_PATIENTS) * (1 + 1 / count))


def _with_texture(rule: Rule, scans: Sequence[HealthyScan]) -> Rule:
    """Measures, at each window size, how healthy tissue varies about what its surround foretells."""
    plots: list[Departures] = []
    scan_of_plot: list[int] = []
    for number, scan in enumerate(scans):
        level = level_of(Sample.of(scan.plots), rule).offset
        plots += [Departures(cells, level, rule) for cells in scan.plots]
        scan_of_plot += [number] * len(scan.plots)
    sizes: list[tuple[float, Floats, Floats, float]] = []
    for size in range(len(WINDOW_HALVES)):
        parts = [each.windows(size, spread_sample(each.search_places(size), _SCAN_WINDOWS)) for each in plots]
        windows = Windows(*map(np.concatenate, zip(*parts, strict=True)))
        scan_numbers = np.repeat(scan_of_plot, [len(each.at) for each in parts])
        # Scans too small to fill a size say nothing of it, so it takes the last size's texture.
        too_few = len(windows.at) < _LEAST_WINDOWS
        sizes.append(sizes[-1] if too_few and sizes else _texture_of(windows, scan_numbers, size, rule))
    carry, textures, terms, usual_spread = map(np.array, zip(*sizes, strict=True))
    noise = float(np.median([noise_of(scan.calls, rule) for scan in scans]))
    return replace(
        rule, noise=noise, carry=carry, textures=textures, variance_terms=terms, usual_spread=usual_spread
    )


def _texture_of(
    windows: Windows, scan_numbers: np.ndarray, size: int, rule: Rule
) -> tuple[float, Floats, Floats, float]:
    """One size's values of the rule's `carry`, `textures`, `variance_terms` and `usual_spread`."""
    squares = (windows.middle**2).sum(axis=1)
    # Cancer that pathology missed must not pass for texture.
    tame = squares <= max(_WILD_SQUARE * np.median(squares), np.quantile(squares, 0.9))
    middle = windows.middle[tame]
    surround = windows.surround[tame]
    terms = windows.terms[tame]
    carry = float(np.clip((middle * surround).sum() / ((surround**2).sum() + 1), 0, 0.95))
    residuals = middle - carry * surround
    texture = residuals.T @ residuals / len(residuals)
    texture += (0.1 * np.trace(texture) / len(texture) + 1e-3) * np.eye(len(texture))
    amplitudes, variance = amplitudes_of(residuals, texture, rule)
    spreads = amplitudes**2 / variance
    coefficients = nnls(terms, spreads)[0]
    coefficients[0] = max(coefficients[0], 0.2 * spreads.mean(), 0.01)
    # Real tissue has heavier tails at some sizes than at others. One such size must not blind the rest.
    amplitudes, _ = amplitudes_of(windows.middle - carry * windows.surround, texture, rule)
    scan_starts = np.flatnonzero(np.diff(scan_numbers, prepend=-1))
    for _ in range(_MOST_WIDENINGS):
        strengths = strengths_of(amplitudes, variance * windows.terms @ coefficients, size, rule)
        if np.median(np.maximum.reduceat(strengths, scan_starts)) <= usual_strength(rule):
            break
        coefficients *= _WIDENING
    return carry, texture, coefficients, float(np.median(spreads / (terms @ coefficients)))
