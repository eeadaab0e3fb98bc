"""Which features and channels tell cancer, by two plain classifiers that favour no set."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from flimcart_kernel import Settings
from flimcart_kernel.arrays import Floats
from flimcart_models.patients import LabelledScan, Patient
from flimcart_models.training.held_out import auc_between
from flimcart_models.training.inputs import Inputs
from flimcart_models.whitening import fit_whitening

_COMPONENTS = 6  # of the CDT


class FeatureSet(NamedTuple):
    """Each classifier's tallies have a row for each patient: the held-out AUC, and 1 if there is one."""

    title: str
    distance: Floats  # from the others' healthy tissue
    discriminant: Floats  # along the way in which the others' cancer differs from their healthy tissue


class _Choice(NamedTuple):
    title: str
    inputs: Inputs
    components: int | None = None  # the principal ones that are kept; None is all


def compare_feature_sets(patients: Sequence[Patient], settings: Settings) -> list[FeatureSet]:
    """Each patient with both labels is left out in turn. The first set is every channel's lifetime."""
    if not any(patient.has_cancer for patient in patients):
        return []
    return [_judged(choice, patients) for choice in _choices(patients, settings)]


def _choices(patients: Sequence[Patient], settings: Settings) -> Iterator[_Choice]:
    scans = [scan for patient in patients for scan in patient.scans]
    channels = scans[0].channels
    selectors = np.eye(scans[0].features_ns.shape[1])
    lifetimes = Inputs(selectors[:, -channels:])
    has_lifetimes = settings.cdt == "per_channel"
    if has_lifetimes:
        yield _Choice("Lifetimes", lifetimes)
    if all(scan.has_shape for scan in scans):
        title = f"The decays' shape: {_COMPONENTS} components of the CDT"
        yield _Choice(title, Inputs(selectors[:, :-channels]), _COMPONENTS)
    if channels > 1 and all(scan.light is not None for scan in scans):
        no_features = Inputs(selectors[:, :0])
        yield _Choice("Shares of the light", no_features.with_shares(channels, range(channels)))
        yield _Choice("Lifetimes and shares", lifetimes.with_shares(channels, range(channels)))
    if has_lifetimes:
        for count in range(1, channels):
            for chosen in combinations(range(channels), count):
                names = " and ".join(str(channel + 1) for channel in chosen)
                yield _Choice(f"Lifetime of channel {names}", Inputs(lifetimes.reduction[:, chosen]))


def _judged(choice: _Choice, patients: Sequence[Patient]) -> FeatureSet:
    healthy = [_read(choice.inputs, patient.healthy_sample) for patient in patients]
    cancer = [_read(choice.inputs, patient.cancer_sample) for patient in patients]
    contrasts = {
        index: cancer[index].mean(axis=0) - healthy[index].mean(axis=0)
        for index in range(len(patients))
        if len(healthy[index]) and len(cancer[index])
    }
    distance = np.zeros((len(patients), 2))
    discriminant = np.zeros((len(patients), 2))
    for index in contrasts:
        whiten = fit_whitening(np.vstack(healthy[:index] + healthy[index + 1 :]), choice.components)
        own_healthy = whiten(healthy[index])
        own_cancer = whiten(cancer[index])
        by_distance = auc_between(np.linalg.norm(own_healthy, axis=1), np.linalg.norm(own_cancer, axis=1))
        distance[index] = by_distance, 1
        others = [contrast for other, contrast in contrasts.items() if other != index]
        if others:
            direction = np.mean(others, axis=0) @ whiten.matrix
            discriminant[index] = auc_between(own_healthy @ direction, own_cancer @ direction), 1
    return FeatureSet(choice.title, distance, discriminant)


def _read(inputs: Inputs, sample: LabelledScan) -> Floats:
    """The points that have every input."""
    points = inputs.of(sample)
    return np.asarray(points[np.isfinite(points).all(axis=1)])
