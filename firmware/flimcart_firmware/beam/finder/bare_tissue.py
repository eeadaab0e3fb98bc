"""Centres a faint beam against the same tissue as it looked just before, with the beam elsewhere.

Pink tissue is bluer than fat by as much as a faint beam adds, so their border would draw the centre aside.
The earlier picture is matched to this one by its red, and taken from it, which leaves the beam's light alone.

Spots are in pixels of a frame 360 high, pictures are half of that size, and positions are x + iy.
"""

from collections import deque

import cv2
import numpy as np
from cv2.typing import MatLike

from flimcart_firmware.beam.finder.beam_shape import Image, fit_ellipse
from flimcart_firmware.beam.finder.spots import Size, Spot, shrunk

_KEPT_PICTURES = 10
_CLEAR_RADII = 3.0  # how far away the beam must have been
_SEARCH = 24  # how far the tissue may have moved since, in a picture's pixels
_SAME_TISSUE = 0.85  # the correlation of its red
_RED_IN_THE_BEAM = 0.08  # of its blue
# The difference of two pictures is scaled and raised, so that it fits a byte:
_DIFFERENCE_GAIN = 0.7
_NO_DIFFERENCE = 64


def halved(frame: Image, size: Size) -> Image:
    """The frame at half of the size at which it is searched."""
    return shrunk(frame, (size[0] // 2, size[1] // 2))


def in_halved(place: complex) -> complex:
    return (place - 0.5 - 0.5j) / 2


class BareTissue:
    def __init__(self) -> None:
        self._pictures: deque[tuple[Image, list[Spot]]] = deque(maxlen=_KEPT_PICTURES)

    def add(self, picture: Image, spots: list[Spot]) -> None:
        """Keep a halved frame, and the spots that showed in it."""
        self._pictures.appendleft((picture, spots))

    def centred(self, frame: Image, size: Size, spot: Spot) -> Spot:
        """The same spot, unless taking the tissue away leaves a rounder one."""
        for before, spots in self._pictures:
            if all(abs(each.centre - spot.centre) > _CLEAR_RADII * spot.radius for each in spots):
                return _less_its_tissue(halved(frame, size), before, spot)
        return spot


def _less_its_tissue(now: Image, before: Image, spot: Spot) -> Spot:
    middle = in_halved(spot.centre)
    pixel = (round(middle.real), round(middle.imag))
    reach = round(1.2 * spot.reach) + 2
    side = 2 * reach + 1
    lit = cv2.getRectSubPix(now, (side, side), pixel)
    searched = cv2.getRectSubPix(before, (side + 2 * _SEARCH, side + 2 * _SEARCH), pixel)
    scores = cv2.matchTemplate(_red_detail(searched), _red_detail(lit), cv2.TM_CCOEFF_NORMED)
    _, score, _, (left, top) = cv2.minMaxLoc(scores)
    if score < _SAME_TISSUE:
        return spot
    bare = searched[top : top + side, left : left + side]
    light = cv2.addWeighted(lit, _DIFFERENCE_GAIN, bare, -_DIFFERENCE_GAIN, _NO_DIFFERENCE)
    smooth_light = np.asarray(cv2.GaussianBlur(light, (0, 0), 1), np.uint8)
    corner = complex(pixel[0] - reach, pixel[1] - reach)
    ellipse = fit_ellipse(smooth_light, middle - corner, spot.reach / 2)
    if ellipse.symmetry < spot.symmetry:
        return spot
    return Spot(2 * (ellipse.centre + corner) + 0.5 + 0.5j, spot.radius, spot.symmetry)


def _red_detail(image: MatLike) -> MatLike:
    """The tissue's own red, without the little that the beam adds."""
    red = cv2.addWeighted(image[..., 2], 1, image[..., 0], -_RED_IN_THE_BEAM, 0)
    return cv2.GaussianBlur(red, (3, 3), 0)
