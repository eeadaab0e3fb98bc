"""What a point's features are reduced to before any model sees them."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from flimcart_kernel import Settings
from flimcart_kernel.arrays import Floats
from flimcart_kernel.settings import QUANTILES
from flimcart_models.patients import Patient
from flimcart_models.training.held_out import auc_between, inner_folds
from flimcart_models.whitening import fit_whitening

# The mean of each channel's CDT, which is its lifetime, or so many principal components of the CDT.
Reduction = Literal["channel_means"] | int

_COMPONENTS = (3, 6)
# With cancer in a handful of patients, a smaller gain in AUC is luck more often than not.
SEARCH_MARGIN = 0.02


def possible_reductions(patients: Sequence[Patient], settings: Settings) -> tuple[Reduction, ...]:
    """The reductions that these scans allow. The first is the default."""
    if not all(scan.has_shape for patient in patients for scan in patient.scans):
        return ("channel_means",)
    if settings.cdt == "concatenated":  # the paper's single CDT has no mean for each channel
        return _COMPONENTS
    return ("channel_means", *_COMPONENTS)


def reduction_matrix(
    reduction: Reduction, patients: Sequence[Patient], chosen: Sequence[int] | None = None
) -> Floats:
    """The reduction as [feature, component]. It reads only the `chosen` channels, or with None all."""
    first_scan = patients[0].scans[0]
    channels = first_scan.channels
    if chosen is None:
        chosen = range(channels)
    selectors = np.eye(first_scan.features_ns.shape[1])
    if not isinstance(reduction, int):
        return selectors[:, [channels * QUANTILES + channel for channel in chosen]]
    columns = [channel * QUANTILES + quantile for channel in chosen for quantile in range(QUANTILES)]
    healthy = _healthy_features(patients).take(columns, axis=1)
    return selectors[:, columns] @ fit_whitening(healthy, reduction).matrix


def choose_reduction(
    patients: Sequence[Patient], settings: Settings, chosen: Sequence[int] | None = None
) -> Reduction:
    """The one with the best held-out AUC by plain distance from healthy tissue, which favours no model."""
    reductions = possible_reductions(patients, settings)
    if len(reductions) == 1:
        return reductions[0]
    folds = list(zip(patients, inner_folds(patients), strict=True))
    aucs = []
    for fold in sorted({fold for _, fold in folds}):
        tested = [patient for patient, own in folds if own == fold and _has_both_labels(patient)]
        if tested:
            others = [patient for patient, own in folds if own != fold]
            aucs.append(_distance_aucs(reductions, others, tested, chosen))
    if not aucs:
        return reductions[0]
    merits = np.hstack(aucs).mean(axis=1)
    merits[0] += SEARCH_MARGIN
    return reductions[int(merits.argmax())]


def _distance_aucs(
    reductions: Sequence[Reduction],
    training: Sequence[Patient],
    tested: Sequence[Patient],
    chosen: Sequence[int] | None,
) -> Floats:
    """The AUC of distance from the training patients' healthy tissue, as [reduction, tested patient]."""
    healthy = _healthy_features(training)
    aucs = np.zeros((len(reductions), len(tested)))
    for row, reduction in enumerate(reductions):
        matrix = reduction_matrix(reduction, training, chosen)
        whiten = fit_whitening(healthy @ matrix)
        for column, patient in enumerate(tested):
            samples = (patient.healthy_sample, patient.cancer_sample)
            distances = [np.linalg.norm(whiten(sample.features_ns @ matrix), axis=1) for sample in samples]
            aucs[row, column] = auc_between(*distances)
    return aucs


def _has_both_labels(patient: Patient) -> bool:
    return patient.has_cancer and len(patient.healthy_sample.labels) > 0


def _healthy_features(patients: Sequence[Patient]) -> Floats:
    return np.vstack([patient.healthy_sample.features_ns for patient in patients])
