"""Finds a beam by its rim. On nearly white tissue it is a white spot like any glare, but for that violet rim.

Rays go out from the spot for as long as blue stays nearly clipped, and the bluest place on each is a point
of the rim. An ellipse is then fitted to those points, by least squares that weigh outliers down.

Lengths are pixels of a frame 360 high, and positions are x + iy.
"""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from flimcart_firmware.beam.finder.beam_shape import Image
from flimcart_firmware.beam.finder.pixels._rings import mean_blue

FAINT_RIM = 50  # of blueness; more is not on pale tissue

_CLIPPED = 245  # blue, in the spot's middle
_NEARLY_CLIPPED = 215  # blue, all the way out to its rim
_MIN_BLUENESS = 7  # at the rim. Tissue and its glare have none
_MIN_RAYS = 6
_RAYS = np.exp(2j * np.pi * np.arange(32) / 32)
_RADII = np.arange(1.0, 48)
_PASSES = 2  # rays from off the centre crowd on the near side
_TOLERANCES = (4.0, 2.5, 1.5, 1.2)  # each round of the fit forgives less
_ON_THE_ELLIPSE = 1.5
_HOLDS = np.array([0.5, 0.5, 1e-3, 1, 1])  # in rays: on the ellipse's x, y, radius and stretch


class Rim(NamedTuple):
    centre: complex
    radius: float
    stretch: complex  # 0 for a circle
    share: float  # of the way round, that shows
    blueness: float = 0


def find_rim(image: Image, start: complex) -> Rim | None:
    """Fit an ellipse to whatever shows of the rim of the white spot at `start`. None if too little does."""
    rim = Rim(start, 0, 0j, 0)
    for _ in range(_PASSES):
        if round(mean_blue(image, rim.centre, 1)) < _CLIPPED:
            return None
        blueness = _blueness_along_rays(image, rim.centre)
        peaks = blueness.argmax(axis=1)
        strengths = blueness.max(axis=1)
        shows = (strengths >= _MIN_BLUENESS) & (peaks > 0) & (peaks < len(_RADII) - 1)
        if shows.sum() < _MIN_RAYS:
            return None
        radii = _RADII[peaks[shows]]
        places = rim.centre + _RAYS[shows] * radii
        rim = _fit(places, rim._replace(radius=float(np.median(radii))), start)
    if rim.share < max(_MIN_RAYS, len(places) / 2) / len(_RAYS):
        return None
    return rim._replace(blueness=float(np.median(strengths[shows])))


def _blueness_along_rays(image: Image, centre: complex) -> NDArray[np.float32]:
    """By ray and radius. It is 0 from where a ray leaves the bright spot."""
    places = (centre + _RAYS[:, None] * _RADII).astype(np.complex64)
    bgr = cv2.remap(image, places.real, places.imag, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
    blue, green, _red = np.asarray(bgr, np.float32).transpose(2, 0, 1)
    in_the_spot = np.minimum.accumulate(blue, axis=1) > _NEARLY_CLIPPED
    return np.where(in_the_spot, cv2.blur(blue - green, (3, 1)), 0)


def _fit(places: NDArray[np.complex128], rim: Rim, start: complex) -> Rim:
    """A short arc leaves the ellipse free to slide and stretch, so it is held to a circle at `start`."""
    centre = rim.centre
    radius = rim.radius
    stretch = rim.stretch
    for tolerance in _TOLERANCES:
        away = places - centre
        direction = away / (abs(away) + 1e-6)
        twice_round = direction * direction
        misses = abs(away) - radius * (1 + (stretch * twice_round.conj()).real)
        weights = 1 / (1 + (misses / tolerance) ** 2) ** 2
        terms = np.array(
            [direction.real, direction.imag, np.ones(len(places)), twice_round.real, twice_round.imag]
        )
        to_start = start - centre
        to_circle = -stretch * radius
        pulls = _HOLDS * (to_start.real, to_start.imag, 0, to_circle.real, to_circle.imag)
        shift_x, shift_y, growth, bend_x, bend_y = np.linalg.solve(
            (terms * weights) @ terms.T + np.diag(_HOLDS), terms @ (weights * misses) + pulls
        )
        centre += complex(shift_x, shift_y)
        radius = max(radius + growth, 1)
        stretch += complex(bend_x, bend_y) / radius
    share = (abs(misses) < _ON_THE_ELLIPSE).sum() / len(_RAYS)
    return Rim(centre, radius, stretch, float(share))
