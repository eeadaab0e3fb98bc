"""Finds the blue aiming beam in a frame of the robot's video.

Tissue reflects about as much blue as green, or less, so blue minus green ("blueness") shows the beam on
dark and on bright pink tissue alike. Blobs of blueness are the candidates, and `beam_shape` judges them.
"""

from collections.abc import Iterator

import cv2
import numpy as np

from flimcart_firmware.beam_shape import Image, fit_ellipse, measure_profile

WORK_HEIGHT = 360
MAX_CANDIDATES = 4
MIN_BLOB = {4: 22.0, 8: 12.0, 16: 9.0}  # blueness over the surroundings, by the step of the search grid
CLIPPED = 235
FOUND = 0.65  # likeness that makes a find
CERTAIN = 1.8  # and that ends the search
FOLLOW_FRAMES = 45  # for this long after a clear find, a blob like the last one and near it is favoured
FOLLOW_FAVOUR = 2.5

_RING = (np.abs(np.hypot(*np.indices((9, 9)) - 4) - 3.7) < 0.5).astype(np.uint8)


class BeamFinder:
    """Finds the beam in BGR frames of any size. Give it one video's frames, in order."""

    def __init__(self) -> None:
        self._last: tuple[complex, float] | None = None
        self._follow = 0

    def find(self, frame: Image) -> tuple[float, float] | None:
        """The beam's centre in pixels, or None if there is no beam."""
        height, width = frame.shape[:2]
        size = (min(max(round(width * WORK_HEIGHT / height / 2) * 2, 32), 8 * WORK_HEIGHT), WORK_HEIGHT)
        image = np.asarray(cv2.resize(frame, size), np.uint8)
        last, self._last = self._last if self._follow > 0 else None, None
        self._follow -= 1
        best = FOUND
        for start, scale in _candidates(image, last):
            ellipse = fit_ellipse(image, start, scale)
            profile = measure_profile(image, ellipse, scale)
            if profile is None:
                continue
            likeness = profile.likeness()
            if likeness >= 2 * FOUND:
                self._follow = FOLLOW_FRAMES
            size_now = max(0.65 * profile.radius + 1, 5)
            if last and abs(ellipse.centre - last[0]) < 2 * last[1] and 0.7 < size_now / last[1] < 1.5:
                likeness *= FOLLOW_FAVOUR
            if likeness >= best:
                best, self._last = likeness, (ellipse.centre, size_now)
            if profile.likeness() >= CERTAIN:
                break
        if self._last is None:
            return None
        centre = fit_ellipse(image, *self._last).centre
        x, y = (centre.real + 0.5) * width / size[0], (centre.imag + 0.5) * height / size[1]
        return (x - 0.5, y - 0.5) if 0 <= x <= width and 0 <= y <= height else None


def _candidates(image: Image, last: tuple[complex, float] | None) -> Iterator[tuple[complex, float]]:
    """Where to look, best first, as (x + iy, rough radius)."""
    if last is not None:
        yield last[0], 1.4 * last[1]
    blue, green, _ = cv2.split(cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
    excess = cv2.subtract(blue, green)
    # A white core has no blueness of its own, so it takes that of the ring around it.
    filled = cv2.morphologyEx(excess, cv2.MORPH_CLOSE, np.ones((21, 21), np.uint8))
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
            if brightest > 120:
                blobs.append(
                    (peak * brightest * step**0.3, complex(x * step + 0.5, y * step + 0.5), 1.8 * step)
                )
            response[max(y - 3, 0) : y + 4, max(x - 3, 0) : x + 4] = 0
    tried: list[tuple[complex, float]] = []
    for _, centre, scale in sorted(blobs, key=lambda blob: -blob[0]):
        if len(tried) < MAX_CANDIDATES and all(
            abs(centre - other) > min(scale, reach) for other, reach in tried
        ):
            tried.append((centre, scale))
            yield centre, scale
