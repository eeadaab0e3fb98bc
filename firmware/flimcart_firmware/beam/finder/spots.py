"""Spots that may be the aiming beam, and the parts of a frame in which they are sought.

Lengths are pixels of a frame 360 high, and positions are x + iy.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil
from typing import NamedTuple

import cv2
import numpy as np

from flimcart_firmware.beam.finder.beam_shape import Image, fit_ellipse
from flimcart_firmware.beam.finder.rim import FAINT_RIM, Rim, find_rim

MAX_CANDIDATES = 4
MIN_BLOB = {4: 22.0, 8: 12.0, 16: 9.0}  # blueness over the surroundings, by the step of the search grid
BRIGHT, CLIPPED = 175, 235  # levels of blue
LOPSIDED = 0.4  # a spot's symmetry
BROKEN_REACH = 44  # round one piece of a broken beam, that holds the rest
BROKEN_BLUENESS, BROKEN_PIECES = 60, 6
WHOLE = 0.93  # of the lit area: a beam with more in one piece is not broken
_RING = (np.abs(np.hypot(*np.indices((9, 9)) - 4) - 3.7) < 0.5).astype(np.uint8)


@dataclass(frozen=True)
class Spot:
    centre: complex
    radius: float
    symmetry: float = 0.0

    @classmethod
    def within(cls, rim: Rim) -> "Spot":
        return cls(rim.centre, 1.1 * rim.radius)  # blueness has halved a little beyond its peak

    @property
    def reach(self) -> float:
        return max(0.65 * self.radius + 1, 5)

    def overlaps(self, other: "Spot") -> bool:
        return abs(self.centre - other.centre) < max(self.radius, other.radius, 6)

    def continues(self, expected: "Spot") -> bool:
        return (
            abs(self.centre - expected.centre) < 2 * expected.reach
            and 0.6 < self.reach / expected.reach < 1.6
        )


class Part(NamedTuple):
    """Some or all of a frame, at the size at which it is searched. Spots are given as in the whole."""

    image: Image
    corner: complex

    @classmethod
    def around(cls, frame: Image, size: tuple[int, int], spot: Spot, reach: float) -> "Part":
        zoom_x = frame.shape[1] / size[0]
        zoom_y = frame.shape[0] / size[1]
        (left, right), (top, bottom) = (
            (min(max(int(middle - reach), 0), extent - 8), max(min(int(middle + reach) + 2, extent), 8))
            for middle, extent in zip((spot.centre.real, spot.centre.imag), size, strict=True)
        )
        rows = slice(int(top * zoom_y), ceil(bottom * zoom_y))
        columns = slice(int(left * zoom_x), ceil(right * zoom_x))
        image = np.asarray(cv2.resize(frame[rows, columns], (right - left, bottom - top)), np.uint8)
        # Where those edges fall between the frame's pixels, the middle is kept in its place.
        x = (columns.start + columns.stop) / zoom_x - (right - left)
        y = (rows.start + rows.stop) / zoom_y - (bottom - top)
        return cls(image, complex(x, y) / 2)

    def centred(self, spot: Spot) -> Spot:
        ellipse = fit_ellipse(self.image, spot.centre - self.corner, spot.reach)
        centre = ellipse.centre + self.corner
        # Glare beside a white spot draws that fit towards itself, but has no rim.
        if ellipse.symmetry < LOPSIDED and (rim := self.rim(spot.centre)) and rim.blueness < FAINT_RIM:
            centre = rim.centre
        return Spot(centre, spot.radius, ellipse.symmetry)

    def gathered(self, spot: Spot) -> Spot | None:
        """The middle of a beam that wet tissue has broken into pieces. None for any other spot."""
        blue, green, _ = cv2.split(self.image)
        near_blue = cv2.dilate(cv2.subtract(blue, green), np.ones((3, 3), np.uint8)) > BROKEN_BLUENESS
        bright = blue > (int(np.median(blue[::3, ::3])) + int(blue.max())) // 2
        pieces = (near_blue & bright).view(np.uint8)
        areas = cv2.connectedComponentsWithStats(pieces)[2][1:, cv2.CC_STAT_AREA]
        if len(areas) < BROKEN_PIECES or areas.max() > WHOLE * areas.sum():
            return None
        rows, columns = np.nonzero(pieces)
        places = columns + 1j * rows + self.corner
        centre = spot.centre
        for _ in range(4):  # a mean shift, so that light spilt further off has no pull
            weights = np.exp(-((np.abs(places - centre) / (BROKEN_REACH / 1.5)) ** 2))
            centre = complex(np.average(places, weights=weights))
        return Spot(centre, max(spot.radius, float(np.sqrt(weights.sum() / np.pi))), spot.symmetry)

    def rim(self, start: complex) -> Rim | None:
        rim = find_rim(self.image, start - self.corner)
        return rim and rim._replace(centre=rim.centre + self.corner)

    def blue(self, spot: Spot, reaches: float = 1.5) -> float:
        """The mean of blue in a square round a spot, by default its middle."""
        centre = spot.centre - self.corner
        side = round(reaches * spot.reach)
        return cv2.mean(cv2.getRectSubPix(self.image, (side, side), (centre.real, centre.imag)))[0]

    def brightness(self, spot: Spot) -> float:
        """The blue of a spot's middle, over that of its surroundings."""
        return self.blue(spot) - self.blue(spot, 4.4)


def candidates(image: Image, limit: int = MAX_CANDIDATES) -> Iterator[tuple[complex, float]]:
    """Where to look, best first, as (x + iy, rough radius)."""
    blue, green, _ = cv2.split(cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
    excess = cv2.subtract(blue, green)
    # A white core has no blueness of its own, so it takes that of the ring around it.
    filled = cv2.morphologyEx(excess, cv2.MORPH_CLOSE, np.ones((21, 21), np.uint8))
    cv2.copyTo(filled, (blue >= BRIGHT).view(np.uint8), excess)
    # Clipped blue understates the light, so it counts double.
    cv2.copyTo(
        cv2.add(filled, cv2.min(filled, np.full_like(filled, 40))), (blue >= CLIPPED).view(np.uint8), excess
    )
    # Yellow counts for half: pink tissue amid fat is bluer than its surroundings too.
    level = cv2.addWeighted(excess, 1, cv2.subtract(green, blue), -0.5, 0, dtype=cv2.CV_32F)
    blobs = []
    for step, least in MIN_BLOB.items():
        level = cv2.pyrDown(level)
        # Taking the ring's highest value as well as the mean holds down sutures and instruments.
        response = level - cv2.addWeighted(cv2.blur(level, (9, 9)), 0.55, cv2.dilate(level, _RING), 0.45, 0)
        for _ in range(4):
            _, peak, _, (x, y) = cv2.minMaxLoc(response)
            if peak < least:
                break
            row, column = y * step // 2, x * step // 2
            brightest = int(blue[max(row - 2, 0) : row + 3, max(column - 2, 0) : column + 3].max())
            if brightest > 90:
                blobs.append(
                    (peak * brightest * step**0.3, complex(x * step + 0.5, y * step + 0.5), 1.8 * step)
                )
            response[max(y - 3, 0) : y + 4, max(x - 3, 0) : x + 4] = 0
    tried: list[tuple[complex, float]] = []
    for _, centre, scale in sorted(blobs, key=lambda blob: -blob[0]):
        if len(tried) < limit and all(abs(centre - other) > min(scale, reach) for other, reach in tried):
            tried.append((centre, scale))
            yield centre, scale
