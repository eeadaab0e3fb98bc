"""Small tools for masks, which are pictures of 0 and 255 at half the texture's size, and for their cells."""

from functools import cache

import cv2
import numpy as np
from cv2.typing import MatLike
from numpy.typing import NDArray

from flimcart.tracking.tissue_view import Places

CELL = 4  # pixels across the squares in which what is known of the patches is laid out
_TEXTURE_PX_PER_CELL = 2 * CELL


def above(picture: MatLike, level: float) -> MatLike:
    """The mask of the pixels above this level."""
    return cv2.threshold(picture, level, 255, cv2.THRESH_BINARY)[1]


def below(picture: MatLike, level: int) -> MatLike:
    """The mask of the pixels below this level."""
    return cv2.threshold(picture, level - 1, 255, cv2.THRESH_BINARY_INV)[1]


def grow(picture: MatLike, side: int) -> MatLike:
    """The highest value in the square of this side round each pixel."""
    return cv2.dilate(picture, _square(side))


def shrink(picture: MatLike, side: int) -> MatLike:
    """The lowest value in the square of this side round each pixel."""
    return cv2.erode(picture, _square(side))


def cell_shape(mask_shape: tuple[int, ...]) -> tuple[int, int]:
    """The rows and columns of cells that cover a mask."""
    return mask_shape[0] // CELL, mask_shape[1] // CELL


def cells_of(picture: MatLike) -> MatLike:
    """The highest value in and just round each cell."""
    return grow(picture, CELL + 1)[CELL // 2 :: CELL, CELL // 2 :: CELL]


def cell_numbers(places: Places, shape: tuple[int, ...]) -> NDArray[np.intp]:
    """The cell nearest to each of these places of the texture, counted row by row in a grid of this shape."""
    rows = (places.imag / _TEXTURE_PX_PER_CELL).astype(np.intp)
    columns = (places.real / _TEXTURE_PX_PER_CELL).astype(np.intp)
    return np.ravel_multi_index((rows, columns), shape[:2], mode="clip")


def read_cells(cells: MatLike, places: Places) -> NDArray[np.uint8]:
    """The values of a picture of cells at these places of the texture."""
    flat = np.asarray(cells, np.uint8).reshape(-1, *cells.shape[2:])
    return flat.take(cell_numbers(places, cells.shape), axis=0)


@cache
def _square(side: int) -> NDArray[np.uint8]:
    return np.ones((side, side), np.uint8)
