"""Finds the blue aiming beam in a frame of the robot's video.

Tissue reflects about as much blue as green, or less, so blue minus green ("blueness") shows the beam on
dark and on bright pink tissue alike. Blobs of blueness are the candidates, and `beam_judge` picks one.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import cv2
import numpy as np

from flimcart_firmware.beam.beam_judge import log_odds
from flimcart_firmware.beam.beam_shape import Image, describe, fit_ellipse
from flimcart_firmware.beam.surroundings import centre_of_rim, lies_on_instrument

WORK_HEIGHT = 360
MAX_CANDIDATES = 4
MIN_BLOB = {4: 22.0, 8: 12.0, 16: 9.0}  # blueness over the surroundings, by the step of the search grid
BRIGHT, CLIPPED = 175, 235  # levels of blue
FOUND = 3.8  # the judge's log-odds that make a find
CERTAIN = 10.0  # and that end the search
DOUBTFUL = -5.0  # and that earn the best blob a second look, from its own centre
GLINT_RADIUS = 6.5  # glare is common below this size and beams are rare, so each pixel less costs 1
FOLLOW_FRAMES = 45  # for this long after a certain find, a blob like the last one and near it is favoured
FOLLOW_FAVOUR = 4.5
COAST_FRAMES = 4  # the track is carried on over gaps this long
RIM_FRAMES = 20  # and for this long by the beam's rim alone
MAX_STEP = 30  # a frame

_RING = (np.abs(np.hypot(*np.indices((9, 9)) - 4) - 3.7) < 0.5).astype(np.uint8)


@dataclass(frozen=True)
class Spot:
    centre: complex
    radius: float

    @property
    def reach(self) -> float:
        return max(0.65 * self.radius + 1, 5)

    def continues(self, expected: "Spot") -> bool:
        return (
            abs(self.centre - expected.centre) < 2 * expected.reach
            and 0.7 < self.reach / expected.reach < 1.5
        )


class BeamFinder:
    """Finds the beam in BGR frames of any size. Give it one video's frames, in order.

    It looks first where the beam's track leads, and in the whole frame only when that fails.
    """

    def __init__(self) -> None:
        self._image: Image | None = None
        self._last: Spot | None = None
        self._step = 0j  # a frame
        self._unseen = self._follow = self._by_rim = 0

    def find(self, frame: Image) -> tuple[float, float] | None:
        """The centre of the beam's spot in pixels, or None if there is none."""
        height, width = frame.shape[:2]
        size = (min(max(round(width * WORK_HEIGHT / height / 2) * 2, 32), 8 * WORK_HEIGHT), WORK_HEIGHT)
        image = self._image = np.asarray(cv2.resize(frame, size), np.uint8)
        last, expected = self._last, None
        self._unseen, self._follow = self._unseen + 1, self._follow - 1
        if last and self._follow > 0 and self._unseen <= COAST_FRAMES:
            expected = Spot(last.centre + self._step * self._unseen, last.radius)
        if (spot := self._search(image, expected)) is None:
            return None
        near = (
            last and self._unseen <= COAST_FRAMES and abs(spot.centre - last.centre) < MAX_STEP * self._unseen
        )
        self._step = (spot.centre - last.centre) / self._unseen if last and near else 0j
        self._last, self._unseen = spot, 0
        x, y = (spot.centre.real + 0.5) * width / size[0], (spot.centre.imag + 0.5) * height / size[1]
        return (x - 0.5, y - 0.5) if 0 <= x <= width and 0 <= y <= height else None

    def on_instrument(self) -> bool:
        """Whether the spot just found lies on steel. It is then a reflection, or off the tissue."""
        if self._image is None or self._last is None or self._unseen:
            return False
        if lies_on_instrument(self._image, self._last.centre, self._last.radius):
            self._follow = 0  # the beam itself may be elsewhere
            return True
        return False

    def _search(self, image: Image, expected: Spot | None) -> Spot | None:
        def judged(start: complex, scale: float) -> tuple[float, Spot | None]:
            if (blob := describe(image, start, scale)) is None:
                return -np.inf, None
            odds, spot = (
                log_odds(blob.features) - max(GLINT_RADIUS - blob.radius, 0),
                Spot(blob.centre, blob.radius),
            )
            if odds >= CERTAIN:
                self._follow = FOLLOW_FRAMES
            return odds + (FOLLOW_FAVOUR if expected and spot.continues(expected) else 0), spot

        best_odds, best = DOUBTFUL, None
        for start in chain([_around(expected)] if expected else [], candidates(image)):
            odds, spot = judged(*start)
            if odds > best_odds:
                best_odds, best = odds, spot
            if odds >= CERTAIN:
                break
        if best and best_odds < FOUND:
            best_odds, best = judged(*_around(best))
        if best and best_odds >= FOUND:
            self._by_rim = 0
            return Spot(fit_ellipse(image, best.centre, best.reach).centre, best.radius)
        if (
            expected
            and self._by_rim < RIM_FRAMES
            and (centre := centre_of_rim(image, expected.centre, expected.radius))
        ):
            self._by_rim += 1
            return Spot(centre, expected.radius)
        return None


def _around(spot: Spot) -> tuple[complex, float]:
    return spot.centre, 1.4 * spot.reach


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
