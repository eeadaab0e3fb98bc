"""How a host's picture may differ from the box's: a second eye, or a zoom, shift or mirror."""

from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

from flimcart.drawing.captions import Picture
from flimcart.tracking.tissue_view import Positions
from flimcart.video.crop import Crop

_RISE_PX = 3.0  # a real endoscope's eyes are not quite level


def _disparity_px(xy: Positions, size: tuple[int, int]) -> Positions:
    """At the right eye's pixels. The cavity is a tilted bowl, so its middle is furthest off."""
    x, y = np.moveaxis(xy / size - 0.5, -1, 0)
    across = size[1] / 720 * (48 - 30 * np.exp(-(x**2 + y**2) / 0.06) + 20 * y)
    return np.stack([across, np.full_like(across, _RISE_PX)], axis=-1)


@cache
def _left_pixels(size: tuple[int, int]) -> NDArray[np.float32]:
    xy = np.dstack(np.meshgrid(*map(np.arange, size))).astype(float)
    return np.asarray(xy + _disparity_px(xy, size), np.float32)


def right_eye(left: Picture) -> Picture:
    source = _left_pixels((left.shape[1], left.shape[0]))
    return np.asarray(cv2.remap(left, source, None, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT), np.uint8)


def in_right_eye(left_px: Positions, size: tuple[int, int]) -> Positions:
    """Where `right_eye` shows these pixels of the left."""
    right_px = left_px
    for _ in range(6):
        right_px = left_px - _disparity_px(right_px, size)
    return right_px


def cropped(frame: Picture, crop: Crop) -> Picture:
    """Of the same size as the frame, and black beyond its edges."""
    (height, width), (across, down) = frame.shape[:2], crop.extent
    source = np.array(
        [[across, 0, crop.left * width + (across - 1) / 2], [0, down, crop.top * height + (down - 1) / 2]]
    )
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return np.asarray(cv2.warpAffine(frame, source, (width, height), flags=flags), np.uint8)
