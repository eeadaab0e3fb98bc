"""A frame reduced to what can be tracked: the tissue's texture, with the lighting taken out."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import cv2
import numpy as np
from cv2.typing import MatLike

HEIGHT = 360
FLAT = 128  # the value of a pixel with no texture, or no tissue
CONTRAST = 36
NOISE = 1.2  # grey levels; fainter texture is not amplified to full contrast


@dataclass(frozen=True)
class Texture:
    make_fine: Callable[[], MatLike]  # not every frame needs it
    coarse: MatLike  # half of HEIGHT, with wider detail
    make_thumbnail: Callable[[], MatLike]

    @property
    def size(self) -> tuple[int, int]:
        return 2 * self.coarse.shape[1], 2 * self.coarse.shape[0]

    @cached_property
    def fine(self) -> MatLike:
        """HEIGHT rows."""
        return self.make_fine()

    @cached_property
    def thumbnail(self) -> MatLike:
        """With zero mean and unit length, to rank keyframes by."""
        return self.make_thumbnail()

    @cached_property
    def soft(self) -> MatLike:
        """`fine`, smooth enough to be read at every second pixel. Glints come and go, so they are dimmed."""
        return cv2.GaussianBlur(cv2.threshold(self.fine, FLAT + CONTRAST, 0, cv2.THRESH_TRUNC)[1], (3, 3), 0)

    @cached_property
    def small(self) -> MatLike:
        """A quarter of HEIGHT, for dense flow."""
        return _halve(self.coarse)

    @cached_property
    def features(self) -> tuple[MatLike, MatLike | None]:
        """ORB positions and descriptors, for finding a view again."""
        points, descriptors = cv2.ORB.create(500, 1.3, 3, edgeThreshold=19).detectAndCompute(self.fine, None)
        return np.array([point.pt for point in points], np.float32), descriptors


def extract_texture(image: MatLike, trackable: MatLike) -> Texture:
    """`image` is BGR, HEIGHT high and a multiple of 8 wide. `trackable` is a mask at half that size."""
    grey = cv2.GaussianBlur(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), (3, 3), 0)
    half = _halve(grey)
    quarter = _halve(half)
    # The lighting varies slowly, so it is measured at a quarter size, on the tissue alone.
    weight = (_halve(trackable) == 255).astype(np.float32)
    fine = partial(_even_out, grey, trackable, quarter, weight, 5)
    coarse = _even_out(half, trackable, quarter, weight, 11)
    return Texture(fine, coarse, partial(_thumbnail, quarter))


def _thumbnail(grey: MatLike) -> MatLike:
    levels = cv2.resize(grey[::2, ::2], (16, 9), interpolation=cv2.INTER_AREA).ravel().astype(np.float32)
    levels -= levels.mean()
    return np.asarray(levels / (np.linalg.norm(levels) + 1))


def _even_out(image: MatLike, mask: MatLike, small: MatLike, weight: MatLike, window: int) -> MatLike:
    """Take the local mean from `image` and give it even contrast, around FLAT."""
    box = (window, window)
    size = image.shape[::-1]
    share = cv2.blur(weight, box) + 1e-4
    mean = cv2.blur(small * weight, box) / share
    spread = cv2.blur(np.abs(small - mean) * weight, box) / share
    gain = cv2.convertScaleAbs(8 * CONTRAST / (spread + NOISE) * (share > 0.1))  # in eighths
    gain = cv2.bitwise_and(cv2.resize(gain, mask.shape[::-1]), mask)
    if gain.shape != image.shape:
        gain = cv2.resize(gain, size)
    level = cv2.resize(cv2.convertScaleAbs(mean), size)
    above = cv2.multiply(cv2.subtract(image, level), gain, scale=1 / 8)
    below = cv2.multiply(cv2.subtract(level, image), gain, scale=1 / 8)
    return cv2.addWeighted(above, 1, below, -1, FLAT)


def _halve(image: MatLike) -> MatLike:
    return cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
