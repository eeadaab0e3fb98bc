"""Small RGBA pictures that are made once, and copied onto many frames."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from flimcart.drawing.boxes import Box

Pixels = NDArray[np.uint8]


class Pasted(NamedTuple):
    """A picture, such as a caption, and the box of the frame that it fills."""

    picture: Pixels
    box: Box

    @classmethod
    def at(cls, picture: Pixels, xy_px: tuple[float, float], align: tuple[float, float] = (0, 0)) -> "Pasted":
        """`align` is the point of the picture, from 0 to 1, that goes at `xy_px`."""
        height, width = picture.shape[:2]
        left = round(xy_px[0] - width * align[0])
        top = round(xy_px[1] - height * align[1])
        return cls(picture, (left, top, left + width, top + height))

    def copy_into(self, target: Pixels) -> None:
        """Copy as much of the picture as fits into one that has the same channels."""
        left, top, right, bottom = self.box
        part = target[max(top, 0) : max(bottom, 0), max(left, 0) : max(right, 0)]
        rows, columns = part.shape[:2]
        first_row = max(-top, 0)
        first_column = max(-left, 0)
        part[:] = self.picture[first_row : first_row + rows, first_column : first_column + columns]


class Sign:
    """A square picture that is mostly clear, such as a ring. Only its other pixels are stamped."""

    def __init__(self, picture: Pixels) -> None:
        self.picture = picture
        self.side_px = len(picture)
        self.rows, self.columns = np.nonzero(picture[..., 3])
        self.colours = picture.view(np.int32)[self.rows, self.columns, 0]  # each holds all four channels
