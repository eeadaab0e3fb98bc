"""Millimetres for tissue units.

Tissue coordinates stay with the tissue, so a scale that is pinned to them stays right as the camera moves.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from flimcart.tracking.tissue_view import Positions

MAX_SAMPLES = 1024
MM_PER_HEIGHT = (1.0, 2000.0)  # of a frame; no endoscope's view is outside this
_NEAR = 20.0  # tissue units; samples that are closer than this count alike
_SAME_WITHIN = 0.03  # of a scale, at...
_SAME_PERCENTILE = 75  # ...this many in a hundred of its places


@dataclass(frozen=True, eq=False)
class Scale:
    """The millimetres in a tissue unit at some places of one site, since far tissue has more than near."""

    places: Positions
    mm_per_unit: Positions
    source: str  # what it was taken from, such as "host", "two points" or "stereo"

    def at(self, xy: ArrayLike) -> Positions:
        """The millimetres in a tissue unit at each of these places, from the samples nearest to it."""
        offsets = np.asarray(xy, float).reshape(-1, 1, 2) - self.places
        weights = ((offsets**2).sum(axis=2) + _NEAR**2) ** -2
        return np.asarray(np.exp(weights @ np.log(self.mm_per_unit) / weights.sum(axis=1)))

    def says_the_same_as(self, other: "Scale") -> bool:
        """Whether another scale adds nothing. A host may measure often, and sizes should not flicker."""
        ratios = other.mm_per_unit / self.at(other.places)
        difference = np.percentile(np.abs(np.log(ratios)), _SAME_PERCENTILE)
        return self.source == other.source and bool(difference < _SAME_WITHIN)
