"""Centres a faint beam against the same tissue as it looked just before, with the beam elsewhere.

Pink tissue is bluer than fat by as much as a faint beam adds, so their border would draw the centre aside.
Lengths are pixels of a frame 360 high, and positions are x + iy.
"""

from collections import deque

import cv2
import numpy as np

from flimcart_firmware.beam.finder.beam_shape import Image, fit_ellipse
from flimcart_firmware.beam.finder.spots import Spot

EVERY_FRAMES, KEPT = 6, 10
CLEAR_RADII = 3.0  # how far away the beam must have been
SEARCH = 24  # how far the tissue may have moved since, at half size
SAME_TISSUE = 0.85  # the correlation of its red, to which the beam adds little


class BareTissue:
    def __init__(self) -> None:
        self._pictures: deque[tuple[Image, list[Spot]]] = deque(maxlen=KEPT)
        self._frames = 0

    def add(self, frame: Image, size: tuple[int, int], spots: list[Spot]) -> None:
        if self._frames % EVERY_FRAMES == 0:
            self._pictures.appendleft((_halved(frame, size), spots))
        self._frames += 1

    def centred(self, frame: Image, size: tuple[int, int], spot: Spot) -> Spot:
        """The same spot, unless taking the tissue away leaves a rounder one."""
        for before, spots in self._pictures:
            if all(abs(each.centre - spot.centre) > CLEAR_RADII * spot.radius for each in spots):
                return _less_its_tissue(_halved(frame, size), before, spot)
        return spot


def _halved(frame: Image, size: tuple[int, int]) -> Image:
    return np.asarray(cv2.resize(frame, (size[0] // 2, size[1] // 2)), np.uint8)


def _less_its_tissue(now: Image, before: Image, spot: Spot) -> Spot:
    middle = (spot.centre - 0.5 - 0.5j) / 2
    reach = round(1.2 * spot.reach) + 2
    lit, around = (
        cv2.getRectSubPix(image, (2 * each + 1, 2 * each + 1), (round(middle.real), round(middle.imag)))
        for image, each in ((now, reach), (before, reach + SEARCH))
    )
    scores = cv2.matchTemplate(_red_detail(around), _red_detail(lit), cv2.TM_CCOEFF_NORMED)
    _, score, _, (left, top) = cv2.minMaxLoc(scores)
    if score < SAME_TISSUE:
        return spot
    light = cv2.addWeighted(lit, 0.7, around[top:, left:][: len(lit), : len(lit)], -0.7, 64)
    corner = complex(round(middle.real), round(middle.imag)) - reach * (1 + 1j)
    ellipse = fit_ellipse(
        np.asarray(cv2.GaussianBlur(light, (0, 0), 1), np.uint8), middle - corner, spot.reach / 2
    )
    if ellipse.symmetry < spot.symmetry:
        return spot
    return Spot(2 * (ellipse.centre + corner) + 0.5 + 0.5j, spot.radius, spot.symmetry)


def _red_detail(image: cv2.typing.MatLike) -> cv2.typing.MatLike:
    return cv2.GaussianBlur(cv2.addWeighted(image[..., 2], 1, image[..., 0], -0.08, 0), (3, 3), 0)
