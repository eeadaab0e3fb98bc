"""Optical flow between two frames, on `Texture.small`. It is rough, but reaches further than a template.

`chase` follows a few places. `Flow` is dense and slower: it needs no guess, and follows large bends.
"""

import cv2
import numpy as np
from cv2.typing import MatLike

from flimcart.tracking.node_grid import interpolate
from flimcart.tracking.patches.grid import PITCH, as_pixels, as_places, as_xy
from flimcart.tracking.patches.poses import HALF_PIXEL, Poses, projector
from flimcart.tracking.tissue_view import Places

SCALE = 4  # texture pixels to one of the flow's
CHASE_WINDOW = (8, 8)  # about a template's size
CHASE_LEVELS = 1
CHASE_STOP = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.05)
DENSE_LEVEL = 1  # it is measured on the pictures halved once more, since a template then makes it exact
DENSE_STRIDE = 5  # in those pixels, from one of its windows to the next
DENSE_ITERATIONS = 8

_TO_CROSS = projector(PITCH * np.array([0, 1, -1, 1j, -1j]))


def chase(before: MatLike, after: MatLike, places: Places, expected: Places) -> Places:
    """How far the tissue at these places has moved, by Lucas-Kanade from the `expected` motions."""
    start = as_pixels(places / SCALE - HALF_PIXEL)
    end, found, _ = cv2.calcOpticalFlowPyrLK(
        before,
        after,
        start,
        start + as_pixels(expected / SCALE),
        winSize=CHASE_WINDOW,
        maxLevel=CHASE_LEVELS,
        criteria=CHASE_STOP,
        flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
    )
    return np.where(found.ravel(), SCALE * as_places(end - start), expected)


class Flow:
    """The motion of every place from one frame to another, by dense inverse search."""

    def __init__(self, before: MatLike, after: MatLike) -> None:
        search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
        search.setFinestScale(DENSE_LEVEL)
        search.setPatchStride(DENSE_STRIDE)
        search.setGradientDescentIterations(DENSE_ITERATIONS)
        self._field = search.calc(before, after, None)  # type: ignore[call-overload]

    def motion(self, places: Places) -> Places:
        """How far the tissue at these places of the first frame has moved, in texture pixels."""
        moved = interpolate(self._field, as_xy(places / SCALE - HALF_PIXEL))
        return SCALE * as_places(moved).reshape(places.shape)

    def carry(self, poses: Poses) -> Poses:
        """Poses in the first frame, moved, turned and stretched into the second."""
        cross = poses @ _TO_CROSS
        middle, right, left, below, above = (cross + self.motion(cross)).T
        return np.column_stack([middle, (right - left) / (2 * PITCH), (below - above) / (2 * PITCH)])
