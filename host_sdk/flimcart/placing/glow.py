"""How much each part of a host's frame looks like the aiming beam.

The host need not tell the beam from its look-alikes, as the box must: it is told where to look. So it
keeps only a small map of each frame's *glow*, which is blue light over its surroundings, and that map's
few brightest spots. Places run from 0 to 1 between the frame's edges, and pixels are at 720p.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from flimcart.placing.beam_path import Floats
from flimcart.video.crop import Crop

SIZE = (160, 90)  # of the map, in cells
PIXELS = (1280, 720)
MIN_GLOW = 20  # that may be the beam
PLAIN_GLOW = 75  # more than glare and instruments give
MAX_SPOTS = 4
MIN_SHARE = 0.4  # of the brightest spot's glow, for another spot to count
MAX_SKEW = 0.42  # of a spot's second moments; a round beam in a 4:3 frame has 0.28
WRONG_PX = 16  # a spot this far from where the box saw the beam is not at that place
SAME_SPOT_PX = 100  # and one this far is something else

_NEAR = 6  # cells of the map, in which the beam's brightest point is sought
_NEAR_SHARE = 0.75  # of the glow at that point, and
_PEAK_SHARE = 0.5  # of the nearest spot's, that a place must have to be the beam's
_SPOT_SHARE = 0.55  # of its peak, at the edge of a spot
_SKIRT = 3  # cells round a spot, in which no other is sought

_BLUE_SHARE = 0.15  # of plain blue in the glow, which gives a white core its peak
_CORE = np.ones((11, 11), np.uint8)  # wider than the beam's white core
_BEAM = np.ones((27, 27), np.uint8)  # and than its whole glow
_SMOOTHING = cv2.getGaussianKernel(11, 1.6, cv2.CV_32F)


class GlowSpot(NamedTuple):
    """A bright patch of a frame's glow."""

    peak: float
    xy: tuple[float, float]
    crisp: bool  # it is round, and has not run together with an organ's edge

    def miss_px(self, x: float, y: float) -> float:
        """The distance from a place to this spot."""
        return math.hypot((x - self.xy[0]) * PIXELS[0], (y - self.xy[1]) * PIXELS[1])


@dataclass(eq=False)
class Glow:
    """What is kept of one frame: its glow, and the verdict on it."""

    host_ns: int
    levels: NDArray[np.uint8]
    spots: list[GlowSpot]  # the brightest first; there is always one
    crop: Crop  # that was in force
    agrees: bool | None = None  # it shows the beam where the box saw it; None until that is known
    belies: bool = False  # it plainly shows the beam somewhere else

    @classmethod
    def of(cls, frame: NDArray[np.uint8], host_ns: int, crop: Crop) -> "Glow":
        """The glow of a BGR frame of this time, which was shown with this crop."""
        blue, green, _ = cv2.split(cv2.resize(frame, SIZE))
        # Blue less green shows the ring round a white core, which closing fills. Glare has no such ring.
        blueness = cv2.blur(cv2.addWeighted(blue, 0.5, green, -0.5, 96), (3, 3))
        filled = cv2.morphologyEx(blueness, cv2.MORPH_CLOSE, _CORE)
        mixed = cv2.addWeighted(filled, 1 - _BLUE_SHARE, blue, _BLUE_SHARE, 0)
        smooth = cv2.sepFilter2D(mixed, -1, _SMOOTHING, _SMOOTHING)
        # This keeps what is as small as the beam, and not the edges of organs and instruments.
        small = cv2.morphologyEx(smooth, cv2.MORPH_TOPHAT, _BEAM)
        levels = np.asarray(cv2.add(small, small), np.uint8)
        return cls(host_ns, levels, _spots(levels), crop)

    @property
    def peak(self) -> float:
        """The highest glow in the frame."""
        return self.spots[0].peak

    def at(self, x: Floats, y: Floats) -> NDArray[np.float32]:
        """The glow at these places."""
        columns = (x * SIZE[0] - 0.5).astype(np.float32).reshape(1, -1)
        rows = (y * SIZE[1] - 0.5).astype(np.float32).reshape(1, -1)
        levels = self.levels.astype(np.float32)
        sampled = cv2.remap(levels, columns, rows, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
        return np.asarray(sampled[0], np.float32)

    def nearest(self, x: float, y: float) -> GlowSpot:
        """The spot nearest to a place."""
        return min(self.spots, key=lambda spot: spot.miss_px(x, y))

    def shows_beam_at(self, x: float, y: float) -> bool:
        """Whether a round spot is centred here; or, where the glow has no clear centre, it is strong here."""
        spot = self.nearest(x, y)
        if spot.crisp and spot.miss_px(x, y) < SAME_SPOT_PX:
            return spot.miss_px(x, y) < WRONG_PX
        column = int(x * SIZE[0])
        row = int(y * SIZE[1])
        top = max(row - _NEAR, 0)
        left = max(column - _NEAR, 0)
        around = self.levels[top : row + _NEAR + 1, left : column + _NEAR + 1]
        return self._level(x, y) >= max(MIN_GLOW, _NEAR_SHARE * float(around.max()), _PEAK_SHARE * spot.peak)

    def may_hide_beam_at(self, x: float, y: float) -> bool:
        """Whether the beam may be here unseen. On pale tissue it glows faintly, or more on one side."""
        return self.peak < PLAIN_GLOW or self._level(x, y) > MIN_SHARE * self.peak

    def _level(self, x: float, y: float) -> float:
        return float(self.at(np.array([x]), np.array([y]))[0])


def frames_between(frames: Sequence[Glow], after_ns: int, until_ns: int) -> list[Glow]:
    """Of frames in order of time, those after one time and up to another. They are sought from the end."""
    recent = takewhile(lambda frame: frame.host_ns > after_ns, reversed(frames))
    return [frame for frame in recent if frame.host_ns <= until_ns][::-1]


def _spots(levels: NDArray[np.uint8]) -> list[GlowSpot]:
    """The brightest spots of a map, brightest first."""
    spots: list[GlowSpot] = []
    left_over = levels.copy()
    for _ in range(MAX_SPOTS):
        _, peak, _, (column, row) = cv2.minMaxLoc(left_over)
        if spots and peak < max(MIN_GLOW, MIN_SHARE * spots[0].peak):
            break
        # The middle of all that glows round the peak: a bright beam is flat on top, or even a ring.
        _, bright = cv2.threshold(levels, math.ceil(_SPOT_SHARE * peak) - 1, 255, cv2.THRESH_BINARY)
        *_, (left, top, width, height) = cv2.floodFill(bright, None, (column, row), (1,), flags=8)
        window = np.s_[top : top + height, left : left + width]
        inside = bright[window] == 1
        is_skirt = bool(spots) and levels[window][inside].max() > peak  # of a brighter spot
        left_over[window][inside] = 0
        if not is_skirt:
            spots.append(_describe(inside, left, top, peak))
            # Its skirt is no spot of its own.
            middle = left + width // 2, top + height // 2
            cv2.circle(left_over, middle, min(width, height) // 2 + _SKIRT, (0,), cv2.FILLED)
    return spots


def _describe(inside: NDArray[np.bool_], left: int, top: int, peak: float) -> GlowSpot:
    """The spot that fills this mask, whose corner is at that cell of the map."""
    moments = cv2.moments(inside.view(np.uint8))
    x = (left + moments["m10"] / moments["m00"] + 0.5) / SIZE[0]
    y = (top + moments["m01"] / moments["m00"] + 0.5) / SIZE[1]
    xx = moments["mu20"]
    xy = moments["mu11"]
    yy = moments["mu02"]
    is_round = math.hypot(xx - yy, 2 * xy) <= MAX_SKEW * (xx + yy)
    return GlowSpot(peak, (x, y), crisp=peak >= MIN_GLOW and is_round)
