"""What a frame's colours say about what has come between the camera and the tissue.

Instruments are grey or blue, and most tissue is red. But char and fascia are grey too, and a camera's colour
cast can turn any pale tissue grey. So being grey is not enough. Each quadrant of a patch remembers any pale
tissue that it had when it was measured, and a grey pixel is an instrument only if the tissue there was not
like that. Steel that mirrors the tissue is not grey at all: it gives itself away by moving on its own.

Pictures here are half the texture's size, and masks are 0 or 255. Redness is the share of red that is not
matched by both blue and green, from 0 to 255.
"""

from dataclasses import dataclass
from functools import cache, cached_property

import cv2
import numpy as np
from cv2.typing import MatLike
from numpy.typing import NDArray

from flimcart.tracking.tissue_view import Flags, Places

# (..., 3): of some pale tissue, 255 less its lowest redness, 255 less its darkest red, and its brightest red.
# Each grows with what the tissue may look like, so two are merged by their maximum. All 0 is no pale tissue.
Pallor = NDArray[np.uint8]

DARK = 24
GLARE = 215
BEAM_BLUENESS = 50  # blue less green
GREY_SHARE = 0.18  # of the tissue's redness
MIN_REDNESS = 30  # below this the video has no colour to go by
CAST = 50  # the redness that a colour cast may take away
EXPOSURE = 1.4  # the factor by which tissue may brighten or darken between checks
HALO = 11  # pixels across
STRAY_LEVELS = (1, 10)  # the least change that counts, and the most
CELL = 4  # pixels across the squares in which pallor is sampled and laid out


@dataclass(frozen=True)
class Colours:
    red: MatLike
    redness: MatLike
    typical_redness: float  # of the tissue in this frame
    grey_below: int  # a redness
    usable: MatLike  # not dark, glare or the beam
    glare: MatLike
    halo: MatLike  # of the beam

    @cached_property
    def grey(self) -> MatLike:
        return cv2.subtract(_below(self.redness, self.grey_below), self.glare)

    def foreign(self, remembered: Pallor | None) -> MatLike:
        """The pixels that are grey, and unlike the pale tissue that is remembered in their cell."""
        if remembered is None:
            return self.grey
        least_redness, darkest, brightest = (
            cv2.resize(plane, self.red.shape[::-1], interpolation=cv2.INTER_NEAREST)
            for plane in cv2.split(cv2.LUT(remembered, _LIMITS))
        )
        same_shade = cv2.inRange(self.red, darkest, brightest)
        familiar = cv2.bitwise_and(same_shade, cv2.compare(self.redness, least_redness, cv2.CMP_GE))
        foreign = cv2.subtract(self.grey, familiar)
        # Over char or fascia, the part of a shaft that has the same shade goes with the rest.
        near_shaft = cv2.dilate(cv2.erode(foreign, square(3)), square(19))
        return cv2.bitwise_or(foreign, cv2.bitwise_and(near_shaft, self.grey))

    def trackable(self, remembered: Pallor | None) -> MatLike:
        """The pixels that move with the tissue."""
        return cv2.erode(cv2.subtract(self.usable, self.foreign(remembered)), square(3))

    def instruments(self, remembered: Pallor | None) -> MatLike:
        # Closing takes in the highlight along a shaft, and opening lets go of the rims of glints.
        solid = cv2.morphologyEx(self.foreign(remembered), cv2.MORPH_CLOSE, square(3))
        return cv2.dilate(cv2.erode(solid, square(2)), square(4), anchor=(1, 1))

    def stray(self, before: "Colours", source: MatLike) -> MatLike | None:
        """What has changed since the frame before, once the view's motion is taken out. None if nothing has.

        `source` is the place in that frame of each pixel of this one. It and the mask are of half this size.
        """
        moved = cv2.remap(before._small_red, source, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        least, most = STRAY_LEVELS
        change = cv2.blur(cv2.min(cv2.absdiff(self._small_red, moved), most), (3, 3))
        changed = _above(change, least + 2 * cv2.mean(change)[0])
        # Where a grey instrument has just been, the change is the tissue coming back. Highlights wander.
        explained = cv2.bitwise_or(cv2.dilate(before.grey, square(5)), cv2.dilate(self.glare, square(HALO)))
        changed = cv2.subtract(changed, explained[::2, ::2])
        solid = cv2.morphologyEx(
            cv2.morphologyEx(changed, cv2.MORPH_CLOSE, square(3)), cv2.MORPH_OPEN, square(4)
        )
        return solid if cv2.countNonZero(solid) else None

    @cached_property
    def _small_red(self) -> MatLike:
        """The blue beam adds least to red."""
        return cv2.resize(self.red, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)

    def pallor_at(self, places: Places) -> tuple[Pallor, Flags]:
        """The pale tissue round these places of the texture, and whether the beam has left them alone."""
        return read_cells(self._pallor, places), read_cells(cells_of(self.halo), places) == 0

    @cached_property
    def _pallor(self) -> Pallor:
        pale = cv2.subtract(_below(self.redness, self.grey_below + CAST), self.glare)
        pale = cv2.morphologyEx(pale, cv2.MORPH_OPEN, square(2))
        planes = (cv2.bitwise_not(self.redness), cv2.bitwise_not(self.red), cv2.max(self.red, 1))
        return np.asarray(cv2.merge([cells_of(cv2.bitwise_and(plane, pale)) for plane in planes]), np.uint8)


def read_colours(image: MatLike, tissue_redness: float) -> Colours:
    """`image` is BGR, and `tissue_redness` is that of recent frames."""
    blue, green, red = cv2.split(cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
    least = cv2.min(blue, green)
    redness = cv2.divide(cv2.subtract(red, least), red, scale=255)
    # The bright rim of an endoscope's picture stands still, so keep well clear of the dark around it.
    lit = _above(cv2.erode(cv2.max(cv2.max(red, green), blue), square(7)), DARK)
    sample = redness[::6, ::6][lit[::6, ::6] > 0]
    typical = float(np.sort(sample, kind="stable")[len(sample) * 3 // 4]) if sample.size else 0.0
    reference = max(typical, tissue_redness)
    grey_below = int(GREY_SHARE * reference) + 1 if reference > MIN_REDNESS else 0

    # The beam's halo reaches well beyond the part that is plainly blue.
    beam = cv2.bitwise_and(_above(blue, GLARE), cv2.compare(blue, red, cv2.CMP_GT))
    beam = cv2.bitwise_and(beam, _above(cv2.subtract(blue, green), BEAM_BLUENESS))
    halo = cv2.dilate(beam, square(HALO))
    glare = _above(least, GLARE - 1)
    # A wide highlight has a skirt, which moves with it.
    skirt = cv2.dilate(cv2.erode(glare, square(3)), square(9))
    usable = cv2.subtract(lit, cv2.bitwise_or(cv2.bitwise_or(glare, skirt), halo))
    return Colours(red, redness, typical, grey_below, usable, glare, halo)


def is_pale(pallor: Pallor) -> Flags:
    return pallor[..., 2] > 0


def lay_out(pallor: Pallor, places: Places, shape: tuple[int, ...]) -> Pallor | None:
    """The remembered pallor at these places, as a picture of cells for frames of this shape. None if none."""
    pale = is_pale(pallor)
    if not pale.any():
        return None
    cells = np.zeros((shape[0] // CELL, shape[1] // CELL, 3), np.uint8)
    cells[cell_index(places[pale], cells.shape)] = pallor[pale]
    return np.asarray(cv2.dilate(cells, square(3)), np.uint8)


def except_near(mask: MatLike, places: Places, shape: tuple[int, ...]) -> MatLike:
    """The mask, at this shape, without the cells in and beside which these places lie."""
    cells = np.zeros((shape[0] // CELL, shape[1] // CELL), np.uint8)
    cells[cell_index(places, cells.shape)] = 255
    near = cv2.resize(cv2.dilate(cells, square(3)), mask.shape[::-1])
    return cv2.resize(cv2.subtract(mask, near), shape[::-1], interpolation=cv2.INTER_NEAREST)


def cells_of(picture: MatLike) -> MatLike:
    """The highest value in and just round each cell."""
    return cv2.dilate(picture, square(CELL + 1))[CELL // 2 :: CELL, CELL // 2 :: CELL]


def read_cells(cells: MatLike, places: Places) -> NDArray[np.uint8]:
    return np.asarray(cells[cell_index(places, cells.shape)], np.uint8)


def cell_index(places: Places, shape: tuple[int, ...]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    rows = (places.imag / (2 * CELL)).astype(np.intp).clip(0, shape[0] - 1)
    columns = (places.real / (2 * CELL)).astype(np.intp).clip(0, shape[1] - 1)
    return rows, columns


@cache
def square(side: int) -> NDArray[np.uint8]:
    return np.ones((side, side), np.uint8)


def _above(picture: MatLike, level: float) -> MatLike:
    return cv2.threshold(picture, level, 255, cv2.THRESH_BINARY)[1]


def _below(picture: MatLike, level: int) -> MatLike:
    return cv2.threshold(picture, level - 1, 255, cv2.THRESH_BINARY_INV)[1]


def _limits() -> NDArray[np.uint8]:
    """The table from a pallor to the least redness, darkest red and brightest red that are still familiar."""
    stored = np.arange(256)
    limits = np.column_stack([255 - stored - CAST, (255 - stored) / EXPOSURE, stored * EXPOSURE])
    return limits.clip(0, 255).astype(np.uint8)[None]


_LIMITS = _limits()
