"""The part of the box's video that the host's video shows."""

from typing import NamedTuple

from flimcart.errors import FlimcartError


class Crop(NamedTuple):
    """The edges of the host's frame within the box's, from 0 to 1. Borders put them outside that range."""

    left: float = 0.0
    top: float = 0.0
    right: float = 1.0
    bottom: float = 1.0

    def to_host(self, x: float, y: float) -> tuple[float, float]:
        return (x - self.left) / (self.right - self.left), (y - self.top) / (self.bottom - self.top)


def checked_crop(edges: tuple[float, float, float, float]) -> Crop:
    crop = Crop(*edges)
    # The bounds allow wide borders, and catch edges given in pixels.
    if not (-2 <= crop.left < crop.right <= 3 and -2 <= crop.top < crop.bottom <= 3):
        raise FlimcartError(f"a crop is left, top, right and bottom, from 0 to 1, not {edges}")
    return crop
