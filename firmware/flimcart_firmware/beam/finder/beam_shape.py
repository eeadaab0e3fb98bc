"""Centres a blob of blueness and describes it, for `beam_judge` to say whether it is the aiming beam.

Blueness is blue minus green. Lengths are pixels of a frame 360 high, and positions are x + iy.
"""

from math import log
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from flimcart_firmware.beam.finder.pixels._contours import fit_contours
from flimcart_firmware.beam.finder.pixels._rings import fall_of_blueness, ring_features

Image = NDArray[np.uint8]

MIN_CONTRAST = 10  # of blueness, in grey levels

_REACH_SCALES = 4  # how far out a blob's edge is sought


class Ellipse(NamedTuple):
    centre: complex
    stretch: complex  # 0 for a circle
    symmetry: float  # the share of the gradients that fit, from 0 to 1


class Blob(NamedTuple):
    centre: complex
    radius: float  # where blueness has fallen by half
    features: NDArray[np.float32]  # the same however the frame is turned


def fit_ellipse(image: Image, start: complex, scale: float) -> Ellipse:
    """Fit concentric ellipses to the contours of blueness within about twice `scale` of `start`."""
    return Ellipse._make(fit_contours(image, start, scale))


def describe(image: Image, start: complex, scale: float) -> Blob | None:
    """The blob near `start`, of about this radius, or None if it has next to no contrast."""
    centre, stretch, symmetry = fit_contours(image, start, scale)
    contrast, inner_radius, radius, outer_radius = fall_of_blueness(
        image, centre, stretch, _REACH_SCALES * scale
    )
    if contrast < MIN_CONTRAST:
        return None
    # The small amounts that are added keep the logarithms finite. The network was trained with them.
    edge_width = outer_radius - inner_radius + 0.3
    sizes = (radius, scale, edge_width, contrast, symmetry + 0.05, abs(stretch) + 0.1)
    size_features = np.array([log(size) for size in sizes], np.float32)
    features = ring_features(image, centre, stretch, radius) + size_features.tobytes()
    return Blob(centre, radius, np.frombuffer(features, np.float32))
