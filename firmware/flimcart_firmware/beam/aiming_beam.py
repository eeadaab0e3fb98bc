"""Finds the blue aiming beam in a frame of the robot's video.

Tissue reflects about as much blue as green, or less, so blue minus green ("blueness") shows the beam on
dark and on bright pink tissue alike. Blobs of blueness are the candidates, and `beam_judge` picks one.
"""

from collections.abc import Iterator
from itertools import chain

import cv2
import numpy as np

from flimcart_firmware.beam.beam_judge import log_odds
from flimcart_firmware.beam.beam_shape import Blob, Image, describe, fit_ellipse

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

_RING = (np.abs(np.hypot(*np.indices((9, 9)) - 4) - 3.7) < 0.5).astype(np.uint8)


class BeamFinder:
    """Finds the beam in BGR frames of any size. Give it one video's frames, in order."""

    def __init__(self) -> None:
        self._last: Blob | None = None
        self._follow = 0

    def find(self, frame: Image) -> tuple[float, float] | None:
        """The beam's centre in pixels, or None if there is no beam."""
        height, width = frame.shape[:2]
        size = (min(max(round(width * WORK_HEIGHT / height / 2) * 2, 32), 8 * WORK_HEIGHT), WORK_HEIGHT)
        image = np.asarray(cv2.resize(frame, size), np.uint8)
        self._last = self._search(image, self._last if self._follow > 0 else None)
        self._follow -= 1
        if self._last is None:
            return None
        centre = fit_ellipse(image, self._last.centre, _reach(self._last)).centre
        x, y = (centre.real + 0.5) * width / size[0], (centre.imag + 0.5) * height / size[1]
        return (x - 0.5, y - 0.5) if 0 <= x <= width and 0 <= y <= height else None

    def _search(self, image: Image, last: Blob | None) -> Blob | None:
        def judged(start: complex, scale: float) -> tuple[float, Blob | None]:
            if (blob := describe(image, start, scale)) is None:
                return -np.inf, None
            odds = log_odds(blob.features) - max(GLINT_RADIUS - blob.radius, 0)
            if odds >= CERTAIN:
                self._follow = FOLLOW_FRAMES
            return odds + (FOLLOW_FAVOUR if last and _continues(blob, last) else 0), blob

        best_odds, best = DOUBTFUL, None
        for start in chain([_around(last)] if last else [], candidates(image)):
            odds, blob = judged(*start)
            if odds > best_odds:
                best_odds, best = odds, blob
            if odds >= CERTAIN:
                break
        if best and best_odds < FOUND:
            best_odds, best = judged(*_around(best))
        return best if best_odds >= FOUND else None


def _around(blob: Blob) -> tuple[complex, float]:
    return blob.centre, 1.4 * _reach(blob)


def _reach(blob: Blob) -> float:
    return max(0.65 * blob.radius + 1, 5)


def _continues(blob: Blob, last: Blob) -> bool:
    return abs(blob.centre - last.centre) < 2 * _reach(last) and 0.7 < _reach(blob) / _reach(last) < 1.5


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
