"""Where the surgeon holds the endoscope: nearer or further, aimed elsewhere, or drawn back into its port."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike

from flimcart.drawing.captions import Picture
from flimcart.tracking.tissue_view import Positions

_PORT_BGR = (26, 24, 30)
_PORT_EDGE = 0.12  # of the frame's width: the port is far out of focus
_PORT_RADIUS = 0.6  # of the frame's width, at which it just clears the corners
_PORT_GRID = (64, 36)


class Pose(NamedTuple):
    """`x` and `y` are the place in the middle of the picture, from 0 to 1 across and down the usual one."""

    distance: float = 1.0  # over the usual distance
    x: float = 0.5
    y: float = 0.5

    def shows(self, usual_px: ArrayLike, size: tuple[int, int]) -> Positions:
        """Where these pixels of the usual picture are in this one."""
        middle = (np.array(size) - 1) / 2
        return np.asarray((np.asarray(usual_px) - self._aim_px(size)) / self.distance + middle)

    def looks_at(self, xy_px: ArrayLike, size: tuple[int, int]) -> Positions:
        """The inverse of `shows`."""
        middle = (np.array(size) - 1) / 2
        return np.asarray((np.asarray(xy_px) - middle) * self.distance + self._aim_px(size))

    def view_of(self, usual: Picture) -> Picture:
        """The usual picture as seen from this pose. It is black beyond that picture's edges."""
        size = (usual.shape[1], usual.shape[0])
        to_view = np.column_stack([np.eye(2) / self.distance, self.shows(np.zeros(2), size)])
        return np.asarray(cv2.warpAffine(usual, to_view, size), np.uint8)

    def towards(self, other: "Pose", share: float) -> "Pose":
        """Part of the way there, starting and ending gently."""
        eased = share * share * (3 - 2 * share)
        return Pose(*(mine + eased * (theirs - mine) for mine, theirs in zip(self, other, strict=True)))

    def _aim_px(self, size: tuple[int, int]) -> Positions:
        return np.asarray(np.array([self.x, self.y]) * size - 0.5)


USUAL = Pose()


def inside_port(frame: Picture, withdrawn: float) -> Picture:
    """The dark wall of the port closes in on the picture as `withdrawn` goes from 0 to 1."""
    columns, rows = _PORT_GRID
    y, x = np.indices((rows, columns), np.float32)
    from_middle = np.hypot(x - (columns - 1) / 2, y - (rows - 1) / 2) / columns
    open_to = (_PORT_RADIUS + _PORT_EDGE) * (1 - withdrawn)
    seen = np.clip((open_to - from_middle) / _PORT_EDGE, 0, 1).astype(np.float32)
    seen = cv2.resize(seen, frame.shape[1::-1])
    return np.asarray(cv2.blendLinear(frame, np.full_like(frame, _PORT_BGR), seen, 1 - seen), np.uint8)
