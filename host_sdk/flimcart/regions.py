"""Connected suspicious regions: where cancer calls gather more than chance would gather them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from flimcart.tissue_map import TissueMap
from flimcart.tissue_view import Points

Plane = NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class Region:
    """Lengths are tissue units, which are pixels at 720p. `TissueTracker.locate` takes the positions."""

    centre: tuple[float, float]
    diameter: float  # of a circle of the same area
    points: int  # called points inside it
    cancer_points: int
    mean_score: float
    outline: Points


def find_regions(tissue_map: TissueMap) -> list[Region]:
    return []
