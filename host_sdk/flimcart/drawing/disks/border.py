"""Finds the border of the scanned area, on a coarse picture of where the probe has been."""

import cv2
import numpy as np
from numpy.typing import NDArray

SCALE = 4  # tissue units to a pixel of that picture
BRIDGED = 56  # passes of the probe that are closer than this, in tissue units, have one border
MARGIN = BRIDGED // SCALE // 2 + 3  # pixels that the picture needs round what was visited


def inside_border(visited: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """From 0 outside the border to 255 inside. `visited` is 0 or 1.

    Inside is what was visited, the narrow gaps in it, and any hole that it surrounds.
    """
    reach = BRIDGED / SCALE / 2
    grown = cv2.distanceTransform(1 - visited, cv2.DIST_L2, 5) <= reach
    shrunk_back = cv2.distanceTransform(grown.view(np.uint8), cv2.DIST_L2, 5) > reach
    inside = shrunk_back.view(np.uint8) | visited
    outlines, _ = cv2.findContours(inside, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    cv2.drawContours(inside, outlines, -1, (1,), cv2.FILLED)
    return np.asarray(cv2.GaussianBlur(inside * 255, (5, 5), 0), np.uint8)
