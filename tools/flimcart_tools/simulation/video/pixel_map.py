"""A smooth warp of a whole picture, worked out at few places and enlarged for `cv2.remap`."""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.typing import NDArray

from flimcart.tracking.tissue_view import Positions

NODE_STEP_PX = 16


class PixelMap:
    """A smooth function of pixel position, over a picture of this `size`.

    The function takes the x and y of a coarse grid's nodes, and returns (len(y), len(x), 2).
    """

    def __init__(self, function: Callable[[Positions, Positions], Positions], size: tuple[int, int]) -> None:
        width, height = size
        self.nodes = function(_node_pixels(width), _node_pixels(height)).astype(np.float32)

    def window(self, left: int, top: int, width: int, height: int) -> NDArray[np.float32]:
        """The function at each pixel of a window whose corner is a multiple of NODE_STEP_PX."""
        step = NODE_STEP_PX
        rows = slice(top // step, (top + height - 1) // step + 3)
        columns = slice(left // step, (left + width - 1) // step + 3)
        dense = np.asarray(cv2.resize(self.nodes[rows, columns], None, fx=step, fy=step), np.float32)
        return dense[step : step + height, step : step + width]


def _node_pixels(extent_px: int) -> Positions:
    """The nodes along one side. There is one beyond each edge, because `cv2.resize` does not extrapolate."""
    return (np.arange(-1, extent_px // NODE_STEP_PX + 2) + 0.5) * NODE_STEP_PX - 0.5
