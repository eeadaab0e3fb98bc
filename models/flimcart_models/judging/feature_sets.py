"""Which features and channels tell cancer, by two plain classifiers that favour no set."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import combinations
from typing import NamedTuple

import numpy as np
from sklearn.metrics import roc_auc_score

from flimcart_kernel import Settings
from flimcart_kernel.arrays import Floats
from flimcart_models.patients import CANCER, HEALTHY, Patient, spread_sample
from flimcart_models.training.inputs import Inputs
from flimcart_models.training.reduction import SEARCH_POINTS
from flimcart_models.whitening import fit_whitening

_COMPONENTS = 6  # of the CDT


class FeatureSet(NamedTuple):
    """Its tallies are [patient, the held-out AUC or whether there is one]."""

    title: str
    distance: Floats  # from the others' healthy tissue
    discriminant: Floats  # along the way in which the others' cancer differs from their healthy tissue


def compare_feature_sets(patients: Sequence[Patient], settings: Settings) -> list[FeatureSet]:
    """Each patient with both labels is left out in turn. The first set is every channel's lifetime."""
    if not any(patient.has_cancer for patient in patients):
        return []
    return [
        _judged(title, [_samples(patient, read) for patient in patients], components)
        for title, read, components in _sets(patients, settings)
    ]


def _sets(
    patients: Sequence[Patient], settings: Settings
) -> Iterator[tuple[str, Callable[[Patient], Floats], int | None]]:
    scans = [scan for patient in patients for scan in patient.scans]
    channels = scans[0].channels
    every = np.eye(scans[0].features_ns.shape[1])
    lifetimes = Inputs(every[:, -channels:])
    if settings.cdt == "per_channel":
        yield "Lifetimes", partial(_read, lifetimes), None
    if all(scan.has_shape for scan in scans):
        yield (
            f"The decays' shape: {_COMPONENTS} components of the CDT",
            partial(_read, Inputs(every[:, :-channels])),
            _COMPONENTS,
        )
    if channels > 1 and all(scan.light is not None for scan in scans):
        yield (
            "Shares of the light",
            partial(_read, Inputs(every[:, :0]).with_shares(channels, range(channels))),
            None,
        )
        yield "Lifetimes and shares", partial(_read, lifetimes.with_shares(channels, range(channels))), None
    for count in range(1, channels if settings.cdt == "per_channel" else 0):
        for chosen in combinations(range(channels), count):
            names = " and ".join(str(channel + 1) for channel in chosen)
            yield f"Lifetime of channel {names}", partial(_read, Inputs(lifetimes.reduction[:, chosen])), None


def _read(inputs: Inputs, patient: Patient) -> Floats:
    return np.vstack([inputs.of(scan) for scan in patient.scans])


def _samples(patient: Patient, read: Callable[[Patient], Floats]) -> tuple[Floats, Floats]:
    points = read(patient)
    known = np.isfinite(points).all(axis=1)
    healthy, cancer = (points[known & (patient.labels == label)] for label in (HEALTHY, CANCER))
    return spread_sample(healthy, SEARCH_POINTS), spread_sample(cancer, SEARCH_POINTS)


def _judged(title: str, samples: list[tuple[Floats, Floats]], components: int | None) -> FeatureSet:
    distance, discriminant = np.zeros((2, len(samples), 2))
    ill = [index for index, (healthy, cancer) in enumerate(samples) if len(healthy) and len(cancer)]
    for index in ill:
        others = np.vstack([own[0] for other, own in enumerate(samples) if other != index])
        whiten = fit_whitening(others, components)
        points = whiten(np.vstack(samples[index]))
        truth = np.arange(len(points)) >= len(samples[index][0])
        distance[index] = roc_auc_score(truth, np.linalg.norm(points, axis=1)), 1
        contrasts = [
            samples[other][1].mean(axis=0) - samples[other][0].mean(axis=0) for other in ill if other != index
        ]
        if contrasts:
            discriminant[index] = (
                roc_auc_score(truth, points @ (np.mean(contrasts, axis=0) @ whiten.matrix)),
                1,
            )
    return FeatureSet(title, distance, discriminant)
