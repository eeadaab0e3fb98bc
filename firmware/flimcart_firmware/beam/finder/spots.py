"""Spots that may be the aiming beam, and the parts of a frame in which they are sought.

Lengths are pixels of a frame 360 high, and positions are x + iy.
"""

from math import ceil
from typing import NamedTuple

import cv2
import numpy as np

from flimcart_firmware.beam.finder.beam_shape import Image
from flimcart_firmware.beam.finder.pixels._contours import fit_contours
from flimcart_firmware.beam.finder.pixels._rings import mean_blue
from flimcart_firmware.beam.finder.rim import FAINT_RIM, Rim, find_rim

Size = tuple[int, int]  # the width and height at which a frame is searched

LOPSIDED = 0.4  # a spot's symmetry
BROKEN_REACH = 44  # round one piece of a broken beam, that holds the rest

_LEAST_OVERLAP = 6  # spots nearer than this are one, however small
_LEAST_SIDE = 8  # of a part
# The sides of two squares, in a spot's reaches:
_MIDDLE = 1.5
_SURROUNDINGS = 4.4

_BROKEN_BLUENESS = 60  # beside a piece
_BROKEN_PIECES = 6
_WHOLE = 0.93  # of the lit area: a beam with more in one piece is not broken
_MEAN_SHIFTS = 4
_MEAN_SHIFT_WIDTH = BROKEN_REACH / 1.5


class Spot:
    """`reach` is the scale at which it is fitted. `symmetry` is the share of its gradients that fit."""

    __slots__ = ("centre", "radius", "reach", "symmetry")

    def __init__(self, centre: complex, radius: float, symmetry: float = 0.0) -> None:
        self.centre = centre
        self.radius = radius
        self.reach = max(0.65 * radius + 1, 5)
        self.symmetry = symmetry

    @classmethod
    def within(cls, rim: Rim) -> "Spot":
        return cls(rim.centre, 1.1 * rim.radius)  # blueness has halved a little beyond its peak

    def overlaps(self, other: "Spot") -> bool:
        return abs(self.centre - other.centre) < max(self.radius, other.radius, _LEAST_OVERLAP)

    def continues(self, expected: "Spot") -> bool:
        """Whether it is about where, and about as large as, a followed spot was expected."""
        is_near = abs(self.centre - expected.centre) < 2 * expected.reach
        return is_near and 0.6 < self.reach / expected.reach < 1.6


class Part(NamedTuple):
    """Some or all of a frame, at the size at which it is searched. Spots are given as in the whole."""

    image: Image
    corner: complex

    @classmethod
    def around(cls, frame: Image, size: Size, spot: Spot, reach: float) -> "Part":
        """The square that goes `reach` to each side of a spot, or as much of it as the frame has."""
        frame_height, frame_width, _ = frame.shape
        columns, width, left = _cut(spot.centre.real, reach, size[0], frame_width)
        rows, height, top = _cut(spot.centre.imag, reach, size[1], frame_height)
        return cls(shrunk(frame[rows, columns], (width, height)), complex(left, top))

    def centred(self, spot: Spot) -> Spot:
        """The same spot, with its exact centre and its symmetry."""
        centre, _, symmetry = fit_contours(self.image, spot.centre - self.corner, spot.reach)
        centre += self.corner
        if symmetry < LOPSIDED:  # glare beside a white spot draws that fit towards itself, but has no rim
            rim = self.rim(spot.centre)
            if rim and rim.blueness < FAINT_RIM:
                centre = rim.centre
        return Spot(centre, spot.radius, symmetry)

    def gathered(self, spot: Spot) -> Spot | None:
        """The middle of a beam that wet tissue has broken into pieces. None for any other spot."""
        blue, green, _ = cv2.split(self.image)
        near_blue = cv2.dilate(cv2.subtract(blue, green), np.ones((3, 3), np.uint8)) > _BROKEN_BLUENESS
        bright = blue > (int(np.median(blue[::3, ::3])) + int(blue.max())) // 2
        pieces = (near_blue & bright).view(np.uint8)
        areas = cv2.connectedComponentsWithStats(pieces)[2][1:, cv2.CC_STAT_AREA]
        if len(areas) < _BROKEN_PIECES or areas.max() > _WHOLE * areas.sum():
            return None
        rows, columns = np.nonzero(pieces)
        places = columns + 1j * rows + self.corner
        centre = spot.centre
        for _ in range(_MEAN_SHIFTS):  # so that light spilt further off has no pull
            weights = np.exp(-((np.abs(places - centre) / _MEAN_SHIFT_WIDTH) ** 2))
            centre = complex(np.average(places, weights=weights))
        lit_radius = float(np.sqrt(weights.sum() / np.pi))
        return Spot(centre, max(spot.radius, lit_radius), spot.symmetry)

    def rim(self, start: complex) -> Rim | None:
        rim = find_rim(self.image, start - self.corner)
        return rim._replace(centre=rim.centre + self.corner) if rim else None

    def blue(self, spot: Spot) -> float:
        """The mean of blue in a spot's middle."""
        return mean_blue(self.image, spot.centre - self.corner, round(_MIDDLE * spot.reach))

    def brightness(self, spot: Spot) -> float:
        """The blue of a spot's middle, less that of its surroundings."""
        surroundings = mean_blue(self.image, spot.centre - self.corner, round(_SURROUNDINGS * spot.reach))
        return self.blue(spot) - surroundings


def shrunk(frame: Image, size: Size) -> Image:
    return cv2.resize(frame, size)  # type: ignore[return-value]  # it keeps the frame's type


def _cut(middle: float, reach: float, extent: int, frame_extent: int) -> tuple[slice, int, float]:
    """Along one axis: the frame's pixels that a part takes, the part's length, and where it begins."""
    first = min(max(int(middle - reach), 0), extent - _LEAST_SIDE)
    end = max(min(int(middle + reach) + 2, extent), _LEAST_SIDE)
    zoom = frame_extent / extent
    first_in_frame = int(first * zoom)
    end_in_frame = ceil(end * zoom)
    # Where those edges fall between the frame's pixels, the middle is kept in its place.
    begins = ((first_in_frame + end_in_frame) / zoom - (end - first)) / 2
    return slice(first_in_frame, end_in_frame), end - first, begins
