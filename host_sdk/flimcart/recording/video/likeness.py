"""Whether two frames show the same scene, judged by correlating thumbnails of their detail."""

import cv2
import numpy as np
from numpy.typing import NDArray

_THUMBNAIL_SIZE = (64, 36)
_OVERSAMPLING = 4  # the frame is sampled at this many times the thumbnail's size, and then averaged
_SHADING_PX = 3  # in a thumbnail; any two pictures of one scope share what is broader
_REACH_PX = (8, 5)  # in a thumbnail: how far the camera may have moved, across and down
_LEAST_CORRELATION = 0.45  # frames of different operations reach 0.3

Thumbnail = NDArray[np.float32]


def thumbnail_of(frame: NDArray[np.uint8]) -> Thumbnail:
    """The detail of a BGR frame's green, which the blue beam changes least."""
    width, height = _THUMBNAIL_SIZE
    sampled = cv2.resize(frame, (_OVERSAMPLING * width, _OVERSAMPLING * height))
    green = cv2.resize(sampled[..., 1], _THUMBNAIL_SIZE, interpolation=cv2.INTER_AREA).astype(np.float32)
    detail = green - cv2.GaussianBlur(green, (0, 0), _SHADING_PX)
    # The black border of a scope's picture, or a glint, would otherwise outweigh the tissue.
    limit = 2 * np.median(np.abs(detail))
    return np.asarray(detail.clip(-limit, limit), np.float32)


def look_alike(thumbnail: Thumbnail, other: Thumbnail) -> bool:
    """Whether the middle of one is found in the other, for the camera may have moved a little."""
    across, down = _REACH_PX
    middle = thumbnail[down:-down, across:-across]
    if not middle.any():
        return False
    return bool(cv2.matchTemplate(other, middle, cv2.TM_CCORR_NORMED).max() > _LEAST_CORRELATION)
