"""A frame reduced to what can be tracked: the tissue's texture, with the lighting taken out.

The scope's light falls off with distance and changes as it moves. So each pixel has the mean of its
surroundings taken from it, and is then divided by their spread. Both are measured on tissue alone, and
whatever is not tissue is left FLAT.

Lengths in the tracker are *texture pixels*, of a picture HEIGHT rows high. Following the tissue needs only
half of that, since it measures to a small fraction of a pixel. The other sizes are made on first use.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import cv2
import numpy as np
from cv2.typing import MatLike

HEIGHT = 360
FLAT = 128  # the value of a pixel with no texture, or no tissue
CONTRAST = 36  # the usual departure from FLAT
NOISE = 1.2  # grey levels; fainter texture is not amplified to full contrast

LIGHTING_WINDOW = (5, 5)  # in pixels of a picture that is a quarter of HEIGHT
MIN_TISSUE_SHARE = 0.1  # of that window, for its lighting to be known
GAIN_STEPS = 8  # a gain is held as a byte, in eighths
CONTRAST_WINDOW = (8, 8)  # in the same pixels
THUMBNAIL_SIZE = (16, 9)
FEATURES = 500
CORNER_LEVELS = 40  # by which a feature must stand out


@dataclass(frozen=True)
class Texture:
    """One frame's texture, at each of the sizes that some search needs."""

    half: MatLike  # at half of HEIGHT
    make_fine: Callable[[], MatLike]
    make_thumbnail: Callable[[], MatLike]

    @classmethod
    def from_stored(cls, fine: MatLike, thumbnail: MatLike) -> "Texture":
        """From the two pictures that are stored of a keyframe."""
        return cls(halve(fine), lambda: fine, lambda: thumbnail)

    @property
    def size(self) -> tuple[int, int]:
        """The width and height in texture pixels."""
        return 2 * self.half.shape[1], 2 * self.half.shape[0]

    @cached_property
    def fine(self) -> MatLike:
        """The texture at HEIGHT rows, in which a keyframe is stored and its features are found."""
        return self.make_fine()

    @cached_property
    def thumbnail(self) -> MatLike:
        """The frame's light and shade, as a vector with zero mean and unit length. It ranks keyframes."""
        return self.make_thumbnail()

    @cached_property
    def matt(self) -> MatLike:
        """`half` with its glints dimmed, since they come and go. Templates are read from it."""
        return cv2.threshold(self.half, FLAT + CONTRAST, 0, cv2.THRESH_TRUNC)[1]

    @cached_property
    def small(self) -> MatLike:
        """The texture at a quarter of HEIGHT, for following large motions."""
        return halve(self.half)

    @cached_property
    def contrast(self) -> MatLike:
        """`contrast_of` this texture."""
        return contrast_of(self.half)

    @cached_property
    def features(self) -> tuple[MatLike, MatLike | None]:
        """ORB positions and descriptors, for finding a view again."""
        detector = cv2.ORB.create(
            FEATURES, scaleFactor=1.3, nlevels=3, edgeThreshold=19, fastThreshold=CORNER_LEVELS
        )
        points, descriptors = detector.detectAndCompute(self.fine, None)
        return np.array([point.pt for point in points], np.float32), descriptors

    def find_features(self) -> bool:
        """Find `features` now, which is slow. Returns False if they were known already."""
        is_new = "features" not in vars(self)
        _ = self.features
        return is_new


def extract_texture(image: MatLike, trackable: MatLike) -> Texture:
    """`image` is BGR, HEIGHT high and a multiple of 8 wide. `trackable` is a mask at half that size."""
    grey = cv2.GaussianBlur(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), (3, 3), 0)
    half = halve(grey)
    quarter = halve(half)
    level, gain = _lighting(quarter, halve(trackable) == 255)
    gain = cv2.bitwise_and(cv2.resize(gain, half.shape[::-1]), trackable)
    return Texture(
        half=_even_out(half, level, gain),
        make_fine=lambda: _even_out(grey, level, cv2.resize(gain, grey.shape[::-1])),
        make_thumbnail=partial(_thumbnail, quarter),
    )


def contrast_of(half: MatLike) -> MatLike:
    """At a quarter of HEIGHT: the mean departure from FLAT round each place of a texture at half of it."""
    return cv2.blur(halve(cv2.convertScaleAbs(half, beta=-FLAT)), CONTRAST_WINDOW)


def halve(image: MatLike) -> MatLike:
    """The mean of each square of four pixels."""
    return cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def _lighting(grey: MatLike, is_tissue: MatLike) -> tuple[MatLike, MatLike]:
    """The tissue's mean level round each pixel, and the gain that gives it the usual contrast."""
    weight = is_tissue.astype(np.float32)
    levels = grey.astype(np.float32)
    share = cv2.blur(weight, LIGHTING_WINDOW) + 1e-4
    mean = cv2.blur(levels * weight, LIGHTING_WINDOW) / share
    spread = cv2.blur(abs(levels - mean) * weight, LIGHTING_WINDOW) / share
    gain = (share > MIN_TISSUE_SHARE) / (spread + NOISE)
    return cv2.convertScaleAbs(mean), cv2.convertScaleAbs(gain, alpha=GAIN_STEPS * CONTRAST)


def _even_out(grey: MatLike, level: MatLike, gain: MatLike) -> MatLike:
    """FLAT + (grey − level) × gain. Bytes have no sign, so what is above and below the level go apart."""
    level = cv2.resize(level, grey.shape[::-1])
    above = cv2.multiply(cv2.subtract(grey, level), gain, scale=1 / GAIN_STEPS)
    below = cv2.multiply(cv2.subtract(level, grey), gain, scale=1 / GAIN_STEPS)
    return cv2.addWeighted(above, 1, below, -1, FLAT)


def _thumbnail(grey: MatLike) -> MatLike:
    tiny = cv2.resize(grey[::2, ::2], THUMBNAIL_SIZE, interpolation=cv2.INTER_AREA)
    levels = tiny.ravel().astype(np.float32)
    levels -= levels.mean()
    return np.asarray(levels / (np.linalg.norm(levels) + 1))
