"""Principal components of unit variance, as an affine map that can fold into a model's planes."""

from dataclasses import dataclass

import numpy as np

from flimcart_kernel.arrays import Floats

# As shares of the largest variance.
_RANK_TOLERANCE = 1e-10
_LEAST_KEPT_VARIANCE = 1e-4


@dataclass(frozen=True, eq=False)
class Whitening:
    mean: Floats
    matrix: Floats  # [feature, component]

    def __call__(self, features: Floats) -> Floats:
        return np.asarray(features @ self.matrix - self.mean @ self.matrix)


def fit_whitening(features: Floats, components: int | None = None, *, full: bool = False) -> Whitening:
    """Keeps the leading `components`, or all in which the data varies. With `full`, it keeps every one.

    Features are first divided by the root of their spread (Pareto scaling). A CDT's late quantiles vary
    most and would otherwise lead; this way the leading components weigh a channel's quantiles evenly.
    """
    mean = features.mean(axis=0, dtype=np.float64)
    centred = features - mean
    covariance = centred.T @ centred / len(features)
    scale = np.diag(covariance) ** 0.25
    scale[scale == 0] = 1
    variances, axes = np.linalg.eigh(covariance / scale / scale[:, None])
    variances = variances[::-1]
    axes = axes[:, ::-1]
    rank = int((variances > _RANK_TOLERANCE * variances[0]).sum())
    if not rank:
        return Whitening(mean, np.eye(len(mean))[:, :components])
    if full:
        variances = np.maximum(variances, _LEAST_KEPT_VARIANCE * variances[0])
        rank = len(variances)
    kept = min(rank, components or rank)
    # An eigenvector's sign is arbitrary; fixing it makes the model the same everywhere.
    largest = axes[np.abs(axes).argmax(axis=0), np.arange(len(axes))]
    directions = axes * np.sign(largest) / scale[:, None]
    return Whitening(mean, directions[:, :kept] / np.sqrt(variances[:kept]))
