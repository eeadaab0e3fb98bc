"""How two measurements of one place differ, beyond the digitizer's own noise.

The sizes are the measured specimen's. Part of the noise is new at each point, with heavy tails. The rest
wanders as the probe tilts, so that lingering does not average it away as passing again does.
"""

import numpy as np

from flimcart_kernel.arrays import Floats
from flimcart_tools.simulation.random_fields import wander
from flimcart_tools.simulation.tissue import SHORTEST_NS

POINTS_PER_S = 120
KERNEL_NOISE_NS = 0.055  # what the simulated digitizer's noise leaves in a lifetime

# Columns are the three lifetimes in ns, then ln(I1/I2) and ln(I3/I2).
SPECIMEN_NOISE = np.array([0.30, 0.22, 0.31, 0.14, 0.05])
_LIFETIMES = slice(0, 3)
_LOG_RATIOS = slice(3, 5)
_NEW_AT_EACH_POINT = np.array([0.6, 0.8, 0.85, 0.2, 0.6])  # share of the variance
_SHARED_BY_LIFETIMES = 0.3  # the correlation of their noise
_TAIL_FREEDOM = 6  # of Student's t
_WANDER_S = 0.3
_POINTS = 2**14  # and then it repeats


class PointNoise:
    """`scale` is the share of the specimen's noise that a point has, with the digitizer's included."""

    def __init__(self, rng: np.random.Generator, scale: float) -> None:
        fresh = rng.normal(size=(_POINTS, len(SPECIMEN_NOISE)))
        fresh[:, _LIFETIMES] *= np.sqrt(1 - _SHARED_BY_LIFETIMES)
        fresh[:, _LIFETIMES] += np.sqrt(_SHARED_BY_LIFETIMES) * rng.normal(size=(_POINTS, 1))
        fresh *= np.sqrt((_TAIL_FREEDOM - 2) / rng.chisquare(_TAIL_FREEDOM, (_POINTS, 1)))
        variance = (scale * SPECIMEN_NOISE) ** 2
        fresh_variance = variance * _NEW_AT_EACH_POINT
        fresh_variance[_LIFETIMES] = np.maximum(fresh_variance[_LIFETIMES] - KERNEL_NOISE_NS**2, 0)
        slow = wander(rng, _POINTS, _WANDER_S * POINTS_PER_S, len(SPECIMEN_NOISE))
        self._noise = fresh * np.sqrt(fresh_variance) + slow * np.sqrt(variance * (1 - _NEW_AT_EACH_POINT))

    def added(self, times_s: Floats, lifetimes_ns: Floats, brightness: Floats) -> tuple[Floats, Floats]:
        """The lifetimes and brightness, each [point, channel], as they are measured at those times."""
        noise = self._noise[np.rint(times_s * POINTS_PER_S).astype(int) % _POINTS]
        tint = np.exp(np.insert(noise[:, _LOG_RATIOS], 1, 0, axis=1))
        return np.maximum(lifetimes_ns + noise[:, _LIFETIMES], SHORTEST_NS), brightness * tint
