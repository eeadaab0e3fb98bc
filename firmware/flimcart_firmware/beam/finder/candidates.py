"""Searches a whole frame for blobs of blueness (blue minus green), as the places where the beam may be.

The blueness is shrunk to three sizes. At each, a blob's response is its blueness over that of the ring
round it, and the strongest few are kept. Lengths are pixels of a frame 360 high, and positions are x + iy.
"""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np
from cv2.typing import MatLike

from flimcart_firmware.beam.finder.beam_shape import Image

MAX_CANDIDATES = 4

_MIN_RESPONSES = {4: 22.0, 8: 12.0, 16: 9.0}  # by the step of the search grid
_BLOBS_PER_SIZE = 4
_RADIUS_STEPS = 1.8  # a blob's radius, in steps of the grid on which it shows
_LARGE_FAVOUR = 0.3  # the power of that step, in a blob's merit
# Levels of blue:
_DIM = 90
_BRIGHT = 175
_CLIPPED = 235
_MOST_FOR_CLIPPING = 40  # added to the blueness
_WIDEST_CORE = np.ones((21, 21), np.uint8)
_SURROUNDINGS = (9, 9)
_RING = (np.abs(np.hypot(*np.indices(_SURROUNDINGS) - 4) - 3.7) < 0.5).astype(np.uint8)
_RING_WEIGHT = 0.45  # of the ring's highest value, beside the mean of the surroundings


class Start(NamedTuple):
    """Roughly where a blob is, and how large."""

    centre: complex
    radius: float


def candidates(image: Image, limit: int = MAX_CANDIDATES) -> Iterator[Start]:
    """Where to look, best first."""
    blue, green, _ = cv2.split(cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
    blueness = _blueness(blue, green)
    blobs: list[tuple[float, Start]] = []
    for step, min_response in _MIN_RESPONSES.items():
        blueness = cv2.pyrDown(blueness)
        for response, x, y in _peaks(blueness, min_response):
            brightest = int(_square(blue, x * step // 2, y * step // 2, 2).max())
            if brightest > _DIM:
                merit = response * brightest * step**_LARGE_FAVOUR
                blobs.append((merit, Start(complex(x * step + 0.5, y * step + 0.5), _RADIUS_STEPS * step)))
    given: list[Start] = []
    for _, start in sorted(blobs, key=lambda blob: -blob[0]):
        is_new = all(abs(start.centre - other.centre) > min(start.radius, other.radius) for other in given)
        if is_new and len(given) < limit:
            given.append(start)
            yield start


def _blueness(blue: MatLike, green: MatLike) -> MatLike:
    excess = cv2.subtract(blue, green)
    # A white core has no blueness of its own, so it takes that of the ring around it.
    filled = cv2.morphologyEx(excess, cv2.MORPH_CLOSE, _WIDEST_CORE)
    cv2.copyTo(filled, (blue >= _BRIGHT).view(np.uint8), excess)
    # Clipped blue understates the light, so it counts double.
    doubled = cv2.add(filled, cv2.min(filled, np.full_like(filled, _MOST_FOR_CLIPPING)))
    cv2.copyTo(doubled, (blue >= _CLIPPED).view(np.uint8), excess)
    # Yellow counts for half: pink tissue amid fat is bluer than its surroundings too.
    yellowness = cv2.subtract(green, blue)
    return cv2.addWeighted(excess, 1, yellowness, -0.5, 0, dtype=cv2.CV_32F)


def _peaks(blueness: MatLike, min_response: float) -> Iterator[tuple[float, int, int]]:
    """The strongest blobs of one size, each as its response, x and y."""
    # Taking the ring's highest value as well as the mean holds down sutures and instruments.
    mean = cv2.blur(blueness, _SURROUNDINGS)
    highest = cv2.dilate(blueness, _RING)
    responses = blueness - cv2.addWeighted(mean, 1 - _RING_WEIGHT, highest, _RING_WEIGHT, 0)
    for _ in range(_BLOBS_PER_SIZE):
        _, response, _, (x, y) = cv2.minMaxLoc(responses)
        if response < min_response:
            return
        yield response, x, y
        _square(responses, x, y, 3)[:] = 0


def _square(plane: MatLike, x: int, y: int, reach: int) -> MatLike:
    return plane[max(y - reach, 0) : y + reach + 1, max(x - reach, 0) : x + reach + 1]
