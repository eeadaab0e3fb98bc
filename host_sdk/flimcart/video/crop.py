"""The part of the box's video that the host's video shows."""

from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from flimcart.errors import FlimcartError

Place = TypeVar("Place", float, NDArray[np.float64])

_LEAST_ZOOM = 0.03  # either way from 1, that is worth a mention
_FURTHEST_OUTSIDE = 2  # in frames: it allows wide borders, and catches edges that are given in pixels
_SHORTEST_SIDE = 0.01


class Crop(NamedTuple):
    """The edges of the host's frame within the box's, from 0 to 1.

    Borders put them outside that range. In a mirrored picture, left is greater than right.
    """

    left: float = 0.0
    top: float = 0.0
    right: float = 1.0
    bottom: float = 1.0

    def to_host(self, x: Place, y: Place) -> tuple[Place, Place]:
        """A place in the box's frame as a place in the host's, each from 0 to 1."""
        return (x - self.left) / (self.right - self.left), (y - self.top) / (self.bottom - self.top)

    @property
    def extent(self) -> tuple[float, float]:
        """Its width and height, which are negative if it is mirrored."""
        return self.right - self.left, self.bottom - self.top

    def describe(self) -> str:
        """How the host's picture differs from the box's, in words for the operator."""
        across, down = self.extent
        words = []
        if across < 0:
            words.append("mirrored")
        if down < 0:
            words.append("upside down")
        zoom = 1 / min(abs(across), abs(down))
        if abs(zoom - 1) > _LEAST_ZOOM:
            words.append(f"zoomed {zoom:.2f}x")
        return ", ".join(words) or "shifted"


def checked_crop(edges: tuple[float, float, float, float]) -> Crop:
    """Left, top, right and bottom as a `Crop`. Raises FlimcartError if they cannot be one."""
    crop = Crop(*map(float, edges))
    is_near = all(-_FURTHEST_OUTSIDE <= edge <= 1 + _FURTHEST_OUTSIDE for edge in crop)
    has_area = all(abs(side) > _SHORTEST_SIDE for side in crop.extent)
    if not (is_near and has_area):
        raise FlimcartError(f"a crop is left, top, right and bottom, from 0 to 1, not {edges}")
    return crop
