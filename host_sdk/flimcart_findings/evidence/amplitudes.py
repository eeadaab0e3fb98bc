"""Turns a whitened vector into one number, its amplitude.

For a directed rule that is a share of cancer's contrast, measured so that healthy variation sways it least.
For an undirected rule it is the root mean square over all directions, in units of healthy variation.
"""

import numpy as np

from flimcart_findings.points import Floats
from flimcart_findings.rule import Rule


class Gauge:
    """Measures amplitudes against healthy variation of one covariance.

    `variance` is the mean square of an amplitude in healthy tissue.
    """

    def __init__(self, covariance: Floats, rule: Rule) -> None:
        self._directed = rule.directed
        self._precision = np.linalg.inv(covariance)
        weights = self._precision @ rule.contrast
        self._weights = weights / (weights @ rule.contrast)
        self.variance = self.variance_from(covariance)

    def amplitudes(self, vectors: Floats) -> Floats:
        """The amplitude of each row."""
        if self._directed:
            return np.asarray(vectors @ self._weights)
        squares = np.einsum("ij,ij->i", vectors @ self._precision, vectors)
        return np.asarray(np.sqrt(squares / len(self._precision)))

    def variance_from(self, covariance: Floats) -> float:
        """What variation of this covariance adds to an amplitude's mean square."""
        if self._directed:
            return float(self._weights @ covariance @ self._weights)
        return float(np.trace(self._precision @ covariance) / len(covariance))


def amplitudes_of(residuals: Floats, covariance: Floats, rule: Rule) -> tuple[Floats, float]:
    """Each residual's amplitude, and the mean square of that in healthy tissue of this covariance."""
    gauge = Gauge(covariance, rule)
    return gauge.amplitudes(residuals), gauge.variance


def weights_along(contrast: Floats, covariance: Floats) -> Floats:
    """The projection that measures this contrast as 1, and is least swayed by such variation."""
    weights = np.linalg.solve(covariance, contrast)
    return np.asarray(weights / (weights @ contrast))
