"""A frame reduced to what can be tracked: the tissue's texture, with the lighting taken out."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import cv2
import numpy as np
from cv2.typing import MatLike

HEIGHT = 360
FLAT = 128  # the value of a pixel with no texture, or no tissue
DARK = 24
GLARE = 215
BEAM_BLUENESS, HALO = 50, 11  # blue less green; and pixels across, at half size
INSTRUMENT_REDNESS = 0.18  # of the tissue's
MIN_REDNESS = 30  # of 255; below this the video has no colour to go by
CONTRAST = 36
NOISE = 1.2  # grey levels; fainter texture is not amplified to full contrast


@dataclass(frozen=True)
class Texture:
    make_fine: Callable[[], MatLike]  # most frames never need it
    coarse: MatLike  # half of HEIGHT, with wider detail
    make_thumbnail: Callable[[], MatLike]
    redness: float
    clear: MatLike  # as `coarse`: 0 on instruments, and 255 elsewhere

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
    def features(self) -> tuple[MatLike, MatLike | None]:
        """ORB positions and descriptors, for finding a view again."""
        points, descriptors = cv2.ORB.create(500, 1.3, 3, edgeThreshold=19).detectAndCompute(self.fine, None)
        return np.array([point.pt for point in points], np.float32), descriptors


def extract_texture(image: MatLike, tissue_redness: float) -> Texture:
    """Blank out whatever does not move with the tissue: instruments, glare, the beam, borders and menus.

    All but the dark ones are much less red than `tissue_redness`, the redness of recent frames.
    `image` is BGR, HEIGHT high and a multiple of 8 wide.
    """
    blue, green, red = cv2.split(_halve(image))
    # The bright rim of an endoscope's picture stands still, so keep well clear of the dark around it.
    lit = cv2.erode(cv2.max(cv2.max(red, green), blue), np.ones((7, 7), np.uint8)) > DARK
    redness = cv2.divide(cv2.subtract(red, blue), red, scale=255)
    sample = np.sort(redness[::6, ::6][lit[::6, ::6]])
    typical = float(sample[len(sample) * 3 // 4]) if sample.size else 0.0
    reference = max(typical, tissue_redness)
    tissue = lit & (cv2.min(blue, green) < GLARE)
    if reference > MIN_REDNESS:
        tissue &= redness > int(INSTRUMENT_REDNESS * reference)
        # The beam's halo reaches well beyond the part that is plainly blue.
        beam = (cv2.subtract(blue, red) > 0) & (blue > GLARE) & (cv2.subtract(blue, green) > BEAM_BLUENESS)
        tissue &= cv2.dilate(beam.view(np.uint8), np.ones((HALO, HALO), np.uint8)) == 0
    clear = _clear_of_instruments(blue, green, red, reference)
    mask = cv2.erode(tissue.view(np.uint8), np.ones((3, 3), np.uint8))

    grey = cv2.GaussianBlur(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), (3, 3), 0)
    half = _halve(grey)
    quarter = _halve(half)
    # The lighting varies slowly, so it is measured at a quarter size, on the tissue alone.
    weight = (_halve(mask * 4) == 4).astype(np.float32)
    fine = partial(_even_out, grey, mask, quarter, weight, 5)
    coarse = _even_out(half, mask, quarter, weight, 11)
    return Texture(fine, coarse, partial(_thumbnail, quarter), typical, clear)


def _thumbnail(grey: MatLike) -> MatLike:
    levels = cv2.resize(grey[::2, ::2], (16, 9), interpolation=cv2.INTER_AREA).ravel().astype(np.float32)
    levels -= levels.mean()
    return np.asarray(levels / (np.linalg.norm(levels) + 1))


def _clear_of_instruments(blue: MatLike, green: MatLike, red: MatLike, tissue_redness: float) -> MatLike:
    """Steel and plastic are grey or blue. Even pale or purple tissue has much more red than green or blue."""
    if tissue_redness <= MIN_REDNESS:
        return np.full_like(red, 255)
    least = cv2.min(blue, green)
    colour = cv2.divide(cv2.subtract(red, least), red, scale=255)
    grey = (colour <= int(INSTRUMENT_REDNESS * tissue_redness)) & (least < GLARE)
    # Closing takes in the highlight along a shaft, and opening lets go of the rims of glints.
    solid = cv2.morphologyEx(grey.view(np.uint8), cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
    solid = cv2.dilate(cv2.erode(solid, np.ones((2, 2), np.uint8)), np.ones((4, 4), np.uint8), anchor=(1, 1))
    return cv2.compare(solid, np.zeros_like(solid), cv2.CMP_EQ)


def _even_out(image: MatLike, mask: MatLike, small: MatLike, weight: MatLike, window: int) -> MatLike:
    """Take the local mean from `image` and give it even contrast, around FLAT."""
    box, size = (window, window), image.shape[::-1]
    share = cv2.blur(weight, box) + 1e-4
    mean = cv2.blur(small * weight, box) / share
    spread = cv2.blur(np.abs(small - mean) * weight, box) / share
    gain = cv2.convertScaleAbs(8 * CONTRAST / (spread + NOISE) * (share > 0.1))  # in eighths
    gain = cv2.resize(gain, mask.shape[::-1]) * mask
    gain = gain if gain.shape == image.shape else cv2.resize(gain, size)
    level = cv2.resize(cv2.convertScaleAbs(mean), size)
    above = cv2.multiply(cv2.subtract(image, level), gain, scale=1 / 8)
    below = cv2.multiply(cv2.subtract(level, image), gain, scale=1 / 8)
    return cv2.addWeighted(above, 1, below, -1, FLAT)


def _halve(image: MatLike) -> MatLike:
    return cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
