"""A picture of healthy tissue for each anatomical site.

Sites differ in their healthy level: their usual lifetimes and colour. A site gets a model of its own if that
level, learnt from its other patients, foretells a held-out patient's clearly better than the cohort's does.
Every patient trains it, moved to that site's level, so a small site with no cancer loses neither the
cohort's contrast nor its thresholds.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.stats import ttest_1samp

from flimcart_kernel import Model
from flimcart_kernel.arrays import Floats
from flimcart_kernel.calls.model import MAX_SITES
from flimcart_models.patients import HEALTHY, LabelledScan, Patient
from flimcart_models.training.deployed import train_deployed
from flimcart_models.training.thresholds import Recipe

MIN_SITE_PATIENTS = 3

_LEAST_GAIN = 0.1  # of the squared error
_BY_LUCK = 0.1  # a site that is kept by luck costs little: its model is nearly the general one

Levels = dict[str, Floats]  # for each site, [patient, each feature and then the log of each channel's light]


def train_by_site(patients: Sequence[Patient], recipe: Recipe) -> Model:
    """The general model, with one inside it for each site whose held-out patients gain by it."""
    model = train_deployed(patients, recipe)
    levels = _levels(patients)
    if len(levels) < 2:
        return model
    gains = {site: _gain(site, levels, model.channels) for site in levels if site}
    gaining = sorted((site for site in gains if gains[site]), key=lambda site: -gains[site])[:MAX_SITES]
    typical = {site: np.median(own, axis=0) for site, own in levels.items() if len(own) >= MIN_SITE_PATIENTS}
    sites = {}
    for site in sorted(gaining):
        moved = [
            replace(patient, scans=tuple(_moved(scan, typical, site) for scan in patient.scans))
            for patient in patients
        ]
        sites[site] = replace(train_deployed(moved, recipe), provenance={})
    return replace(model, sites=sites, provenance=model.provenance | {"sites": sorted(sites)})


def _levels(patients: Sequence[Patient]) -> Levels:
    found: dict[str, list[Floats]] = {}
    for patient in patients:
        for site in dict.fromkeys(scan.site or "" for scan in patient.scans):
            own = np.vstack([_healthy(scan) for scan in patient.scans if (scan.site or "") == site])
            if len(own):
                known = ~np.isnan(own).all(axis=0)
                found.setdefault(site, []).append(np.nanmedian(np.where(known, own, 0), axis=0))
    return {site: np.array(own) for site, own in found.items()}


def _healthy(scan: LabelledScan) -> Floats:
    """The light's overall strength goes with the probe's distance, so only its colour is kept."""
    rows = scan.labels == HEALTHY
    colour = np.full((rows.sum(), scan.channels), np.nan)
    if scan.light is not None:
        np.log(scan.light[rows], out=colour, where=scan.light[rows] > 0)
    return np.hstack([scan.features_ns[rows], colour - colour.mean(axis=1, keepdims=True)])


def _gain(site: str, levels: Levels, channels: int) -> float:
    """The share of held-out patients' squared error that the site's level takes away, or 0 if in doubt."""
    if len(levels[site]) < MIN_SITE_PATIENTS:
        return 0.0
    read = {name: own[:, -2 * channels :] for name, own in levels.items()}
    spread = np.vstack([own - own.mean(axis=0) for own in read.values()]).std(axis=0) + 1e-3
    own = read[site] / spread
    everyone = np.vstack(list(read.values())) / spread
    by_site, by_cohort = (
        np.sum((own - (group.sum(axis=0) - own) / (len(group) - 1)) ** 2, axis=1) for group in (own, everyone)
    )
    gain = float(1 - by_site.sum() / (by_cohort.sum() + 1e-12))
    if gain < _LEAST_GAIN or not ttest_1samp(by_cohort - by_site, 0, alternative="greater").pvalue < _BY_LUCK:
        return 0.0
    return gain


def _moved(scan: LabelledScan, typical: Levels, site: str) -> LabelledScan:
    """A scan of a site too small to have a level is moved from its own."""
    if scan.site == site:
        return scan
    if (scan.site or "") in typical:
        level = typical[scan.site or ""]
    elif (scan.labels == HEALTHY).any():
        level = next(iter(_levels([Patient("", (scan,))]).values()))[0]
    else:
        return scan
    shift_ns, log_colour = np.split(typical[site] - level, [-scan.channels])
    light = None if scan.light is None else scan.light * np.exp(log_colour)
    return replace(scan, features_ns=scan.features_ns + shift_ns, light=light)
