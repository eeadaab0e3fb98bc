"""Learns what the finding's rule knows of tissue: all of it but the thresholds.

The healthy kinds are found as the model's are (`../mixture.py`), but among cells, which are less noisy than
points. Cancer's contrast is each labelled cancer less its own patient's healthy level, or else is assumed.
`texture.py` then measures how healthy tissue varies.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from flimcart_findings import Rule
from flimcart_findings.evidence.level import Sample, level_of
from flimcart_findings.rule import ASSUMED_SCORE, HEALTHY_SCORE, WINDOW_HALVES, Features
from flimcart_kernel.arrays import Floats
from flimcart_models.patients import spread_sample
from flimcart_models.training.contamination import assumed_log_light, assumed_shortening, is_contamination
from flimcart_models.training.mixture import common_kinds, commonest_tissue
from flimcart_models.training.rule.texture import with_texture
from flimcart_models.training.rule.tissue import Tissue

# More than these hardly change the kinds and the texture, and every patient still sets the thresholds.
_MOST_PATIENTS = 32
_MOST_TEXTURE_SCANS = 12
_SMALL_PATCH_CELLS = 400  # in a patch that gets half of a large one's weight in the contrast
_UNSET_THRESHOLD = 1e3
# How patients are taken to differ until the cohort says otherwise, as standard deviations.
_PRIOR_SHARED = 0.045  # a share of the lifetimes, for all channels together
_PRIOR_OWN = 0.03  # a share of each channel's lifetime alone
_PRIOR_LIGHT = 0.1  # of the log of each channel's light
_PRIOR_PATIENTS = 6  # that the prior is worth


class Fitted(NamedTuple):
    rule: Rule  # its thresholds are not set
    contrasts: dict[int, Floats]  # of each patient with cancer, by index, whitened
    contaminated: bool  # whether a healthy kind was dropped for being like cancer


def fit_rule(
    patients: Sequence[Tissue], features: Features, *, directed: bool, contrast: Floats | None = None
) -> Fitted:
    """Learns the healthy kinds, cancer's contrast and the texture from these patients.

    A `contrast` that is given, in the features' own units, is used in place of their cancers'.
    """
    with_healthy = np.flatnonzero([patient.shows_healthy for patient in patients])
    sampled = [patients[index] for index in spread_sample(with_healthy, _MOST_PATIENTS)]
    rule = _healthy_rule(sampled, features)
    contrasts = {}
    if contrast is None:
        contrasts = _contrasts(patients, rule)
        rule = _with_learnt_contrast(rule, contrasts, patients)
    else:
        rule = replace(rule, contrast=contrast @ rule.whitening, assumed=None)
    # A score has its direction already.
    rule = replace(rule, directed=not features.channels or (directed and rule.assumed is None))

    kept = ~is_contamination(rule.kinds, rule.kind_shares, rule.contrast, directed=rule.directed)
    shares = rule.kind_shares[kept]
    rule = replace(rule, kinds=rule.kinds[kept], kind_shares=shares / shares.sum())

    scans = [scan for patient in sampled for scan in patient.scans]
    chosen = spread_sample(np.arange(len(scans)), _MOST_TEXTURE_SCANS)
    return Fitted(with_texture(rule, [scans[index] for index in chosen]), contrasts, not kept.all())


def _healthy_rule(patients: Sequence[Tissue], features: Features) -> Rule:
    """The kinds of healthy tissue, with the assumed contrast and no texture yet."""
    healthy = [patient.healthy for patient in patients]
    whitening, modes, centred = commonest_tissue(healthy)
    kinds = common_kinds(centred, [len(cells) for cells in healthy])
    centre = modes.mean(axis=0) @ np.linalg.inv(whitening)
    assumed_contrast, assumed_words = _assumed_contrast(features, centre)
    sizes = len(WINDOW_HALVES)
    return Rule(
        features=features,
        centre=centre,
        whitening=whitening,
        between=_between_patients(modes, features, centre, whitening),
        kinds=kinds.centres,
        kind_shares=kinds.shares,
        contrast=assumed_contrast @ whitening,
        directed=False,
        assumed=assumed_words,
        spectrum=_usual_spectrum(patients),
        noise=0.0,
        carry=np.zeros(sizes),
        textures=np.tile(np.eye(features.dimensions), (sizes, 1, 1)),
        variance_terms=np.tile([1.0, 0, 0, 0], (sizes, 1)),
        usual_spread=np.zeros(sizes),
        suspicious=_UNSET_THRESHOLD,
        doubtful=_UNSET_THRESHOLD,
    )


def _contrasts(patients: Sequence[Tissue], rule: Rule) -> dict[int, Floats]:
    """Each cancer less its patient's healthy level. A patient with no healthy tissue is taken as typical."""
    contrasts = {}
    for index, patient in enumerate(patients):
        if patient.shows_cancer:
            contrasts[index] = rule.whitened(patient.cancer).mean(axis=0)
            plots = [cells for scan in patient.scans for cells in scan.plots]
            if plots:
                contrasts[index] -= level_of(Sample.of(plots), rule).commonest
    return contrasts


def _with_learnt_contrast(rule: Rule, contrasts: dict[int, Floats], patients: Sequence[Tissue]) -> Rule:
    """The rule with the patients' mean contrast, or as it was if they give none that it can use."""
    if not contrasts:
        return rule
    # A small patch has few independent points, and more of them lie on its blurred edge.
    cells = np.array([len(patients[index].cancer) for index in contrasts])
    learnt = np.average(list(contrasts.values()), axis=0, weights=cells / (cells + _SMALL_PATCH_CELLS))
    # Cancer scores higher than healthy tissue, whatever a few labels say.
    lowers_the_score = not rule.features.channels and rule.in_features(learnt)[0] <= 0
    if lowers_the_score or not learnt.any():
        return rule
    return replace(rule, contrast=learnt, assumed=None)


def _usual_spectrum(patients: Sequence[Tissue]) -> Floats:
    """The typical patient's spectrum. It is empty if no light was measured."""
    spectra = [patient.scans[0].spectrum for patient in patients]
    known = [spectrum for spectrum in spectra if len(spectrum)]
    return np.asarray(np.median(known, axis=0)) if known else np.zeros(0)


def _assumed_contrast(features: Features, centre: Floats) -> tuple[Floats, str]:
    """The contrast of a cancer that nobody labelled: in the features' units, and in words."""
    if not features.channels:
        return np.array([ASSUMED_SCORE - HEALTHY_SCORE]), f"cancer scores {ASSUMED_SCORE}"
    shortening = assumed_shortening(features.channels)
    contrast = -shortening * centre[: len(features.channels)]
    if features.shares:
        log_light = assumed_log_light(features.channels)
        contrast = np.concatenate([contrast, np.delete(log_light, 1) - log_light[1]])
    percentages = ", ".join(f"{share:.0%}" for share in shortening)
    return contrast, f"cancer shortens lifetimes by {percentages}"


def _between_patients(modes: Floats, features: Features, centre: Floats, whitening: Floats) -> Floats:
    """The covariance of a new patient's level. A few patients give a poor one, so it leans on a prior."""
    if not features.channels:
        return np.zeros((1, 1))  # a score has been adapted to its patient already
    lifetimes = len(features.channels)
    lifetimes_ns = centre[:lifetimes]
    prior = np.zeros((features.dimensions, features.dimensions))
    prior[:lifetimes, :lifetimes] = _PRIOR_SHARED**2 * np.outer(lifetimes_ns, lifetimes_ns)
    prior[:lifetimes, :lifetimes] += np.diag((_PRIOR_OWN * lifetimes_ns) ** 2)
    prior[lifetimes:, lifetimes:] = _PRIOR_LIGHT**2 * (1 + np.eye(features.dimensions - lifetimes))
    patients = len(modes)
    apart = modes - modes.mean(axis=0)
    scatter = apart.T @ apart + _PRIOR_PATIENTS * whitening.T @ prior @ whitening
    return np.asarray(scatter / (patients - 1 + _PRIOR_PATIENTS) * (1 + 1 / patients))
