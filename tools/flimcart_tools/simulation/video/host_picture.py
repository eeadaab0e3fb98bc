"""How a host's picture may differ from the box's: a second eye, or a zoom, shift or mirror."""

from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from flimcart.drawing.captions import Picture
from flimcart.tracking.tissue_view import Positions
from flimcart.video.crop import Crop
from flimcart_tools.simulation.video.pixel_map import PixelMap

_RISE_PX = 3.0  # a real endoscope's eyes are not quite level
_FOCAL_PX = 1000.0  # at 720p, as is the next
_CONVERGENCE_PX = 66.0  # the right eye's principal point is this far right of the left's
_BASELINE_MM = 5.4  # which puts the cavity's floor at the depth where the frame spans FRAME_WIDTH_MM
_INVERTING_STEPS = 6


def stereo_calibration(size: tuple[int, int]) -> str:
    """The two eyes' calibration, in OpenCV's YAML. `size` is one eye's."""
    scale = size[1] / 720
    left = np.array(
        [[_FOCAL_PX * scale, 0, (size[0] - 1) / 2], [0, _FOCAL_PX * scale, (size[1] - 1) / 2], [0, 0, 1]]
    )
    right = left.copy()
    right[:2, 2] += (_CONVERGENCE_PX * scale, -_RISE_PX)
    storage = cv2.FileStorage(".yaml", cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY)
    storage.write("simulated", 1)
    storage.write("image_width", size[0])
    storage.write("image_height", size[1])
    no_distortion = np.zeros((1, 5))
    storage.write("M1", left)
    storage.write("D1", no_distortion)
    storage.write("M2", right)
    storage.write("D2", no_distortion)
    storage.write("R", np.eye(3))
    storage.write("T", np.array([[-_BASELINE_MM], [0], [0]]))
    return storage.releaseAndGetString()


def _disparity_px(
    xy: Positions, size: tuple[int, int], distance: float = 1.0, relief: float = 1.0
) -> Positions:
    """The shift from these pixels of the right eye to the left's, for a cavity that is a tilted bowl."""
    x, y = np.moveaxis(xy / size - 0.5, -1, 0) * distance
    usual = 18 + relief * (30 - 30 * np.exp(-(x**2 + y**2) / 0.06) + 20 * y)
    across = size[1] / 720 * ((usual + _CONVERGENCE_PX) / distance - _CONVERGENCE_PX)
    return np.stack([across, np.full_like(across, _RISE_PX)], axis=-1)


@lru_cache(maxsize=2)
def _left_pixels(size: tuple[int, int], distance: float, relief: float) -> NDArray[np.float32]:
    def in_left_eye(x: ArrayLike, y: ArrayLike) -> Positions:
        xy = np.dstack(np.meshgrid(x, y)).astype(float)
        return np.asarray(xy + _disparity_px(xy, size, distance, relief))

    return PixelMap(in_left_eye, size).window(0, 0, *size).copy()


def right_eye(left: Picture, distance: float = 1.0, relief: float = 1.0) -> Picture:
    """The other eye's picture. `distance` is over the usual one, and `relief` scales the bowl's depth."""
    source = _left_pixels((left.shape[1], left.shape[0]), distance, relief)
    return np.asarray(cv2.remap(left, source, None, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT), np.uint8)


def in_right_eye(left_px: Positions, size: tuple[int, int]) -> Positions:
    """Where `right_eye` shows these pixels of the left."""
    right_px = left_px
    for _ in range(_INVERTING_STEPS):
        right_px = left_px - _disparity_px(right_px, size)
    return right_px


def cropped(frame: Picture, crop: Crop) -> Picture:
    """A crop of the frame, scaled to the frame's own size. It is black beyond the frame's edges."""
    height, width = frame.shape[:2]
    across, down = crop.extent
    source = np.array(
        [[across, 0, crop.left * width + (across - 1) / 2], [0, down, crop.top * height + (down - 1) / 2]]
    )
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return np.asarray(cv2.warpAffine(frame, source, (width, height), flags=flags), np.uint8)
