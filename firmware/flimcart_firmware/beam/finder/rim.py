"""On tissue that is nearly white, a beam is a white spot like any glare, but for its thin violet rim.

Lengths are pixels of a frame 360 high, and positions are x + iy.
"""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from flimcart_firmware.beam.finder.beam_shape import Image
from flimcart_firmware.beam.finder.surroundings import RAYS, along_rays

CLIPPED, NEARLY_CLIPPED = 245, 215  # blue, in the spot's middle and all the way out to its rim
MIN_BLUENESS = 7  # at the rim. Tissue and its glare have none
FAINT_RIM = 50  # more is not on pale tissue
MIN_RAYS = 6
_RADII = np.arange(1.0, 48)
_TOLERANCES = (4.0, 2.5, 1.5, 1.2)  # each round of the fit forgives less
_HOLDS = np.array([0.5, 0.5, 1e-3, 1, 1])  # in rays: on the ellipse's x, y, radius and stretch


class Rim(NamedTuple):
    centre: complex
    radius: float
    stretch: complex  # 0 for a circle
    share: float  # of the way round, that shows
    blueness: float = 0


def find_rim(image: Image, start: complex) -> Rim | None:
    """Fit an ellipse to whatever shows of the rim of the white spot at `start`."""
    rim = Rim(start, 0, 0j, 0)
    for _ in range(2):  # rays from off the centre crowd on the near side
        if cv2.getRectSubPix(image, (1, 1), (rim.centre.real, rim.centre.imag))[0, 0, 0] < CLIPPED:
            return None
        blue, green, _red = along_rays(image, rim.centre, _RADII)
        blueness = cv2.blur(blue - green, (3, 1)) * (np.minimum.accumulate(blue, axis=1) > NEARLY_CLIPPED)
        peak = blueness.argmax(axis=1)
        strength = blueness.max(axis=1)
        shows = (strength >= MIN_BLUENESS) & (peak > 0) & (peak < len(_RADII) - 1)
        if shows.sum() < MIN_RAYS:
            return None
        places = (rim.centre + RAYS * _RADII[peak])[shows]
        rim = _fit(places, rim._replace(radius=float(np.median(_RADII[peak][shows]))), start)
    if rim.share < max(MIN_RAYS, len(places) / 2) / len(RAYS):
        return None
    return rim._replace(blueness=float(np.median(strength[shows])))


def _fit(places: NDArray[np.complex128], rim: Rim, start: complex) -> Rim:
    """A short arc leaves the ellipse free to slide and stretch, so it is held to a circle at `start`."""
    centre, radius, stretch = rim[:3]
    for tolerance in _TOLERANCES:
        away = places - centre
        ray = away / (abs(away) + 1e-6)
        twice = ray * ray
        misses = abs(away) - radius * (1 + (stretch * twice.conj()).real)
        weights = 1 / (1 + (misses / tolerance) ** 2) ** 2
        terms = np.array([ray.real, ray.imag, np.ones(len(ray)), twice.real, twice.imag])
        shift = start - centre
        bend = -stretch * radius
        step = np.linalg.solve(
            (terms * weights) @ terms.T + np.diag(_HOLDS),
            terms @ (weights * misses) + _HOLDS * (shift.real, shift.imag, 0, bend.real, bend.imag),
        )
        centre, radius = centre + complex(*step[:2]), max(radius + step[2], 1)
        stretch += complex(*step[3:]) / radius
    return Rim(centre, radius, stretch, float((abs(misses) < 1.5).sum() / len(RAYS)))
