"""The paper's "robust covariance": the minimum covariance determinant, reweighted.

scikit-learn's `MinCovDet` tries hundreds of random starts, which took two thirds of an evaluation. Whitened
tissue has one main cluster, and the same concentration steps reach it from the median.
"""

from typing import Self

import numpy as np
from scipy.stats import chi2

from flimcart_kernel.arrays import Floats

_MAX_STEPS = 100
_KEPT = 0.975  # of a Gaussian, in the reweighting


class RobustCovariance:
    """An ellipsoid round the `support_fraction` of the points that lie closest together."""

    def __init__(self, support_fraction: float) -> None:
        self._support_fraction = support_fraction

    def fit(self, points: Floats) -> Self:
        count, dimensions = points.shape
        support = max(int(self._support_fraction * count), 1)
        self._centre = np.median(points, axis=0)
        self._precision = np.eye(dimensions)
        nearest = np.zeros(0, int)
        for _ in range(_MAX_STEPS):
            before = nearest
            nearest = np.sort(np.argpartition(self.distances(points), support - 1)[:support])
            if np.array_equal(before, nearest):
                break
            self._fit_gaussian(points[nearest])
        # The support is the middle of a Gaussian, which is narrower than the whole by a known factor.
        share = support / count
        narrowing = chi2.cdf(chi2.ppf(share, dimensions), dimensions + 2) / share
        self._fit_gaussian(points[self.distances(points) ** 2 * narrowing < chi2.ppf(_KEPT, dimensions)])
        return self

    def distances(self, points: Floats) -> Floats:
        """Each point's Mahalanobis distance from the centre."""
        apart = points - self._centre
        return np.asarray(np.sqrt(np.maximum((apart @ self._precision * apart).sum(axis=1), 0)))

    def _fit_gaussian(self, points: Floats) -> None:
        self._centre = points.mean(axis=0)
        apart = points - self._centre
        self._precision = np.linalg.pinv(apart.T @ apart / len(points), hermitian=True)
