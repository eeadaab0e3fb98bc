"""The border round a scan, and how much of what lies inside it has a call."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

SCALE = 4  # tissue units to a pixel of the survey
BRIDGED = 56  # passes of the probe that are closer than this, in tissue units, have one border
MARGIN = BRIDGED // SCALE // 2 + 3  # that `enclose` needs round what was visited


@dataclass(frozen=True)
class Coverage:
    """Shares of the area inside the scan's border, which add up to 1. `area_px` is that area, at 720p."""

    called: float = 0.0
    no_call: float = 0.0
    gaps: float = 0.0
    area_px: float = 0.0


def enclose(visited: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """1 inside the border: what was visited, the narrow gaps in it, and any hole that it surrounds."""
    reach = BRIDGED / SCALE / 2
    grown = cv2.distanceTransform(1 - visited, cv2.DIST_L2, 5) <= reach
    inside = (cv2.distanceTransform(grown.view(np.uint8), cv2.DIST_L2, 5) > reach).view(np.uint8) | visited
    outlines = cv2.findContours(inside, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    return np.asarray(cv2.drawContours(inside, outlines, -1, (1,), cv2.FILLED), np.uint8)
