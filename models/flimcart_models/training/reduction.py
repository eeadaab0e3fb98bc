"""What a point's features are reduced to before any model sees them."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from flimcart_kernel import Settings
from flimcart_kernel.arrays import Floats
from flimcart_kernel.settings import QUANTILES
from flimcart_models.patients import CANCER, HEALTHY, Patient, spread_sample
from flimcart_models.training.thresholds import auc, inner_folds
from flimcart_models.whitening import fit_whitening

# The mean of each channel's CDT, which is its lifetime, or so many principal components of the CDT.
Reduction = Literal["channel_means"] | int

REDUCTIONS: tuple[Reduction, ...] = ("channel_means", 3, 6)
SEARCH_POINTS = 500  # of each class from each patient
# With cancer in a handful of patients, a smaller gain in AUC is luck more often than not.
SEARCH_MARGIN = 0.02


def reduction_matrix(
    reduction: Reduction, patients: Sequence[Patient], chosen: Sequence[int] | None = None
) -> Floats:
    """[feature, component]. It reads only the `chosen` channels, or with None all."""
    healthy = np.vstack([sample_of(patient, HEALTHY) for patient in patients])
    return _matrix_of(reduction, healthy, patients[0].scans[0].channels, chosen)


def choose_reduction(
    patients: Sequence[Patient], settings: Settings, chosen: Sequence[int] | None = None
) -> Reduction:
    """By the held-out AUC of a plain distance, which favours no one model."""
    if not all(scan.has_shape for patient in patients for scan in patient.scans):
        return REDUCTIONS[0]
    # The paper's single CDT has no mean for each channel.
    reductions = REDUCTIONS[settings.cdt == "concatenated" :]
    folds = inner_folds(patients)
    healthy = [sample_of(patient, HEALTHY) for patient in patients]
    merits = np.zeros(len(reductions))
    tested = [at for at, patient in enumerate(patients) if patient.has_cancer and len(healthy[at])]
    for at in tested:
        others = np.vstack([each for each, fold in zip(healthy, folds, strict=True) if fold != folds[at]])
        cancer = sample_of(patients[at], CANCER)
        labels = np.repeat([HEALTHY, CANCER], [len(healthy[at]), len(cancer)]).astype(np.int8)
        for index, reduction in enumerate(reductions):
            matrix = _matrix_of(reduction, others, patients[0].scans[0].channels, chosen)
            whitened = fit_whitening(others @ matrix)(np.vstack([healthy[at], cancer]) @ matrix)
            merits[index] += (auc(labels, np.linalg.norm(whitened, axis=1)) or 0) / len(tested)
    merits[0] += SEARCH_MARGIN
    return reductions[int(merits.argmax())]


def sample_of(patient: Patient, label: int) -> Floats:
    return patient.features_ns.take(
        spread_sample(np.flatnonzero(patient.labels == label), SEARCH_POINTS), axis=0
    )


def _matrix_of(reduction: Reduction, healthy: Floats, channels: int, chosen: Sequence[int] | None) -> Floats:
    chosen = range(channels) if chosen is None else chosen
    every = np.eye(healthy.shape[1])
    if not isinstance(reduction, int):
        return every[:, [channels * QUANTILES + channel for channel in chosen]]
    columns = [channel * QUANTILES + quantile for channel in chosen for quantile in range(QUANTILES)]
    return every[:, columns] @ fit_whitening(healthy[:, columns], reduction).matrix
