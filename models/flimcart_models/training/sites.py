"""A picture of healthy tissue for each anatomical site.

Sites differ in their healthy level: their usual lifetimes and colour. A site gets a model of its own if that
level, learnt from its other patients, foretells a held-out patient's clearly better than the cohort's does.

Every patient is moved to one level, and trains one model, which is then moved to each such site's level. So
a small site with no cancer loses neither the cohort's contrast nor its thresholds.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.stats import ttest_1samp

from flimcart_kernel import Model
from flimcart_kernel.arrays import Floats
from flimcart_kernel.calls.model import MAX_SITES
from flimcart_kernel.calls.planes import Planes
from flimcart_kernel.calls.tissues import DrySpectrum, Kinds
from flimcart_models.patients import HEALTHY, SAMPLE_POINTS, LabelledScan, Patient, spread_sample
from flimcart_models.training.deployed import rule_of, train_deployed
from flimcart_models.training.dry_tissue import spectrum_bits
from flimcart_models.training.thresholds import Recipe

MIN_SITE_PATIENTS = 3

_LEAST_GAIN = 0.1  # of the squared error
_BY_LUCK = 0.1  # a site that is kept by luck costs little: its model is nearly the general one
_NO_SITE = ""

# A level is each feature, and then the colour: the log of each channel's light, less their mean.
Levels = dict[str, Floats]  # for each site, a row for each of its patients


def train_by_site(patients: Sequence[Patient], recipe: Recipe, *, limit: bool = True) -> Model:
    """The general model, with one inside it for each site whose held-out patients gain by it.

    The arguments are those of `train_deployed`.
    """
    model = train_deployed(patients, recipe, limit=limit)
    if len({_site_of(scan) for patient in patients for scan in patient.scans}) < 2:
        return model
    levels = _levels(patients)
    gains = {site: _gain(site, levels, model.channels) for site in levels if site != _NO_SITE}
    ranked = sorted(gains, key=lambda site: -gains[site])
    gaining = sorted(site for site in ranked[:MAX_SITES] if gains[site])
    if not gaining:
        return model

    typical = {site: np.median(own, axis=0) for site, own in levels.items() if len(own) >= MIN_SITE_PATIENTS}
    common = np.mean([typical[site] for site in gaining], axis=0)
    moved = [
        replace(patient, scans=tuple(_moved_scan(scan, typical, common) for scan in patient.scans))
        for patient in patients
    ]
    at_common_level = replace(train_deployed(moved, recipe, limit=False), provenance={})
    sites = {site: _moved_model(at_common_level, typical[site] - common) for site in gaining}
    return replace(model, sites=sites, provenance=model.provenance | {"sites": gaining})


def _site_of(scan: LabelledScan) -> str:
    return scan.site or _NO_SITE


def _levels(patients: Sequence[Patient]) -> Levels:
    found: dict[str, list[Floats]] = {}
    for patient in patients:
        for site in dict.fromkeys(map(_site_of, patient.scans)):
            level = _healthy_level([scan for scan in patient.scans if _site_of(scan) == site])
            if level is not None:
                found.setdefault(site, []).append(level)
    return {site: np.array(own) for site, own in found.items()}


def _healthy_level(scans: Sequence[LabelledScan]) -> Floats | None:
    """None if they have no healthy point. The colour is zero where no light was measured."""
    features_ns = []
    log_light = [np.zeros((0, scans[0].channels))]
    for scan in scans:
        rows = spread_sample(np.flatnonzero(scan.labels == HEALTHY), SAMPLE_POINTS)
        features_ns.append(scan.features_ns[rows])
        if scan.light is not None:
            light = scan.light[rows]
            log_light.append(np.log(light[(light > 0).all(axis=1)]))
    healthy = np.vstack(features_ns)
    if not len(healthy):
        return None
    # The light's overall strength goes with the probe's distance, so only its colour is kept.
    lit = np.vstack(log_light)
    colour = np.zeros(scans[0].channels)
    if len(lit):
        colour = np.median(lit - lit.mean(axis=1, keepdims=True), axis=0)
    return np.concatenate([np.median(healthy, axis=0), colour])


def _gain(site: str, levels: Levels, channels: int) -> float:
    """The share of held-out patients' squared error that the site's level takes away, or 0 if in doubt."""
    if len(levels[site]) < MIN_SITE_PATIENTS:
        return 0.0
    lifetimes_and_colour = {name: own[:, -2 * channels :] for name, own in levels.items()}
    within_sites = np.vstack([own - own.mean(axis=0) for own in lifetimes_and_colour.values()])
    spread = within_sites.std(axis=0) + 1e-3
    own = lifetimes_and_colour[site] / spread
    everyone = np.vstack(list(lifetimes_and_colour.values())) / spread

    def squared_errors(group: Floats) -> Floats:
        """The error in foretelling each of the site's patients by the mean of the rest of this group."""
        foretold = (group.sum(axis=0) - own) / (len(group) - 1)
        return np.asarray(np.sum((own - foretold) ** 2, axis=1))

    by_site = squared_errors(own)
    by_cohort = squared_errors(everyone)
    gain = float(1 - by_site.sum() / (by_cohort.sum() + 1e-12))
    if gain < _LEAST_GAIN:
        return 0.0
    p_value = ttest_1samp(by_cohort - by_site, 0, alternative="greater").pvalue
    return gain if p_value < _BY_LUCK else 0.0


def _moved_scan(scan: LabelledScan, typical: Levels, wanted: Floats) -> LabelledScan:
    """Moves a scan from its site's typical level, or from its own if the site is too small to have one."""
    level = typical[_site_of(scan)] if _site_of(scan) in typical else _healthy_level([scan])
    if level is None:
        return scan
    shift_ns, colour = np.split(wanted - level, [-scan.channels])
    light = None if scan.light is None else scan.light * np.exp(colour)
    return replace(scan, features_ns=scan.features_ns + shift_ns, light=light)


def _moved_model(model: Model, shift: Floats) -> Model:
    """The model that makes of scans moved by this much what `model` makes of them unmoved."""
    shift_ns, colour = np.split(shift, [-model.channels])
    colour_bits = colour / np.log(2)
    spectrum = model.spectrum
    if spectrum:
        spectrum = DrySpectrum(*(spectrum + spectrum_bits(colour_bits)).tolist())

    rule = rule_of(model)
    readings = np.concatenate([shift_ns[-model.channels :], colour, [0]])  # the score does not move
    rule = replace(rule, centre=rule.centre + rule.features.of(readings))
    if len(rule.spectrum):
        rule = replace(rule, spectrum=rule.spectrum + colour - colour.mean())

    kinds = _moved_kinds(model.kinds, shift_ns, colour_bits) if model.kinds else None
    return replace(model, kinds=kinds, spectrum=spectrum, finding_rule=rule.to_json())


def _moved_kinds(kinds: Kinds, shift_ns: Floats, colour_bits: Floats) -> Kinds:
    """The kinds stay where they are in their own space, and the maps into it take the shift off."""
    offsets = kinds.reduction.offsets - kinds.reduction.weights @ shift_ns
    shares = kinds.shares
    if shares:
        offsets -= shares.of_light.weights @ colour_bits
        unlit = shares.without_light
        shares = shares._replace(
            without_light=Planes(unlit.weights, unlit.offsets - unlit.weights @ shift_ns)
        )
    return replace(kinds, reduction=Planes(kinds.reduction.weights, offsets), shares=shares)
