"""Remembers pale tissue, such as char and fascia, so that it is not taken for a grey instrument.

Each quadrant of a patch keeps the range of colour of any pale tissue that it had when it was measured: its
*pallor*. For each frame, these are laid out where the patches then lie. A grey pixel whose colour falls
within the range that is laid out there is *familiar*.
"""

import cv2
import numpy as np
from cv2.typing import MatLike
from numpy.typing import NDArray

from flimcart.tracking.frame.masks import CELL, cell_numbers, cell_shape, cells_of, grow, shrink
from flimcart.tracking.tissue_view import Flags, Places

# (..., 3): of some pale tissue, 255 less its lowest redness, 255 less its darkest red, and its brightest red.
# Each grows with what the tissue may look like, so two are merged by their maximum. All 0 is no pale tissue.
Pallor = NDArray[np.uint8]

CAST = 50  # the redness that a colour cast may take away
EXPOSURE = 1.4  # the factor by which tissue may brighten or darken between checks


def is_pale(pallor: Pallor) -> Flags:
    """Whether each pallor holds any pale tissue."""
    return pallor[..., 2] > 0


def measure_pallor(red: MatLike, redness: MatLike, pale: MatLike) -> list[MatLike]:
    """The three values of the pallor of each cell, from the pixels within the mask `pale`."""
    solid = grow(shrink(pale, 2), 2)
    planes = (cv2.bitwise_not(redness), cv2.bitwise_not(red), cv2.max(red, 1))  # black must not be none
    return [cells_of(cv2.bitwise_and(plane, solid)) for plane in planes]


class PaleTissue:
    """The pallor, (n, 3), of tissue that lies at these places of the texture, laid out over a mask."""

    def __init__(self, pallor: Pallor, places: Places, mask_shape: tuple[int, ...]) -> None:
        rows, columns = cell_shape(mask_shape)
        cells = np.zeros((rows, columns, 3), np.uint8)
        cells.reshape(-1, 3)[cell_numbers(places, cells.shape)] = pallor
        limits = cv2.LUT(grow(cells, 3), _LIMITS)
        # One row of pixels for each row of cells, which is then compared with all of that cell's rows.
        planes = np.concatenate(cv2.split(limits))
        widened = cv2.resize(planes, None, fx=CELL, fy=1, interpolation=cv2.INTER_NEAREST)
        self._least_redness, self._darkest, self._brightest = widened.reshape(3, rows, 1, -1)

    def familiar(self, red: MatLike, redness: MatLike) -> MatLike:
        """The mask of the pixels whose colour is like that of the pale tissue there."""
        by_cell_row = (len(self._darkest), CELL, -1)
        shade = red.reshape(by_cell_row)
        same_shade = (shade >= self._darkest) & (shade <= self._brightest)
        alike = same_shade & (redness.reshape(by_cell_row) >= self._least_redness)
        return alike.reshape(red.shape).view(np.uint8) * np.uint8(255)


def _limits() -> NDArray[np.uint8]:
    """The table from a pallor to the least redness, darkest red and brightest red that are still familiar."""
    stored = np.arange(256)
    limits = np.column_stack([255 - stored - CAST, (255 - stored) / EXPOSURE, stored * EXPOSURE])
    return limits.clip(0, 255).astype(np.uint8)[None]


_LIMITS = _limits()
