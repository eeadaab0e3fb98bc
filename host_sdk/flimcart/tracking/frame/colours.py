"""What a frame's colours say about what has come between the camera and the tissue.

Instruments are grey or blue, and most tissue is red. But char and fascia are grey too, and a camera's colour
cast can turn any pale tissue grey. So being grey is not enough: a grey pixel is an instrument only if the
tissue there was not like that when it was measured, which `pallor.py` remembers. Steel that mirrors the
tissue is not grey at all. It gives itself away by moving on its own, which `stray` looks for.

Pictures here are half the texture's size. Redness is the share of red that is not matched by both blue and
green, from 0 to 255.
"""

from functools import cached_property

import cv2
import numpy as np
from cv2.typing import MatLike

from flimcart.tracking.frame.masks import above, below, cells_of, grow, read_cells, shrink
from flimcart.tracking.frame.pallor import CAST, PaleTissue, Pallor, measure_pallor
from flimcart.tracking.frame.texture import halve
from flimcart.tracking.tissue_view import Flags, Places

# Levels, from 0 to 255.
DARK = 24
GLARE = 215
BEAM_BLUENESS = 50  # blue less green
MIN_REDNESS = 30  # below this the video has no colour to go by
STRAY_LEVELS = (1, 10)  # the least change that counts, and the most

GREY_SHARE = 0.18  # of the tissue's redness

# Pixels across.
HALO = 11  # round the beam
RIM = 7  # inside the dark border of an endoscope's picture
SKIRT = 9  # round a wide highlight
SHAFT = 19  # round what is plainly an instrument, within which all that is grey goes with it


class Colours:
    """The colours of a BGR `image` of the texture's size. `tissue_redness` is that of recent frames."""

    def __init__(self, image: MatLike, tissue_redness: float) -> None:
        blue, green, self.red = cv2.split(halve(image))
        least = cv2.min(blue, green)
        self.redness = cv2.divide(cv2.subtract(self.red, least), self.red, scale=255)
        self.glare = above(least, GLARE - 1)

        # The bright rim of an endoscope's picture stands still, so keep well clear of the dark around it.
        lit = above(shrink(cv2.max(cv2.max(self.red, green), blue), RIM), DARK)
        self.typical_redness = _upper_quartile(self.redness, lit)  # of the tissue in this frame
        reference = max(self.typical_redness, tissue_redness)
        self._grey_below = int(GREY_SHARE * reference) + 1 if reference > MIN_REDNESS else 0
        self.grey = cv2.subtract(below(self.redness, self._grey_below), self.glare)

        self._halo = _beam_halo(blue, green, self.red)
        skirt = grow(shrink(self.glare, 3), SKIRT)  # it moves with its highlight
        self._usable = cv2.subtract(lit, cv2.bitwise_or(cv2.bitwise_or(self.glare, skirt), self._halo))

    def foreign(self, pale_tissue: PaleTissue | None) -> MatLike:
        """The pixels that are grey, and unlike any pale tissue that is remembered there."""
        if pale_tissue is None:
            return self.grey
        unfamiliar = cv2.subtract(self.grey, pale_tissue.familiar(self.red, self.redness))
        # Over char or fascia, the part of a shaft that has the same shade goes with the rest.
        near_shaft = grow(shrink(unfamiliar, 3), SHAFT)
        return cv2.bitwise_or(unfamiliar, cv2.bitwise_and(near_shaft, self.grey))

    def trackable(self, foreign: MatLike) -> MatLike:
        """The pixels that move with the tissue: not dark, glare, the beam or `foreign`."""
        return shrink(cv2.subtract(self._usable, foreign), 3)

    def stray(self, before: "Colours", source: MatLike) -> MatLike | None:
        """What has changed since the frame before, once the view's motion is taken out. None if nothing has.

        `source` is the place in that frame of each pixel of this one. It and the mask are of half this size.
        """
        moved = cv2.remap(before._small_red, source, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        least, most = STRAY_LEVELS
        _, change = cv2.threshold(cv2.absdiff(self._small_red, moved), most, 0, cv2.THRESH_TRUNC)
        change = cv2.blur(change, (3, 3))
        changed = above(change, least + 2 * cv2.mean(change)[0])
        # Where a grey instrument has just been, the change is the tissue coming back. Highlights wander.
        explained = cv2.bitwise_or(grow(before.grey, 5), grow(self.glare, HALO))
        changed = cv2.subtract(changed, halve(explained))
        # Close the gaps of 3 pixels, and then drop what is narrower than 4.
        cores = shrink(grow(changed, 3), 6)
        return grow(cores, 4) if cv2.countNonZero(cores) else None

    def pallor_at(self, places: Places) -> tuple[Pallor, Flags]:
        """The pale tissue round these places of the texture, and whether the beam has left them alone."""
        cells = read_cells(self._pallor_and_halo, places)
        return cells[..., :3], cells[..., 3] == 0

    @cached_property
    def _small_red(self) -> MatLike:
        """Change is sought in red, to which the blue beam adds least."""
        return halve(self.red)

    @cached_property
    def _pallor_and_halo(self) -> MatLike:
        pale = cv2.subtract(below(self.redness, self._grey_below + CAST), self.glare)
        return cv2.merge([*measure_pallor(self.red, self.redness, pale), cells_of(self._halo)])


def instruments_of(foreign: MatLike) -> MatLike:
    """The solid parts of a mask that `Colours.foreign` gave, with a pixel to spare round them."""
    # Closing takes in the highlight along a shaft, and opening lets go of the rims of glints.
    cores = shrink(grow(foreign, 3), 4)
    return cv2.dilate(cores, np.ones((4, 4), np.uint8), anchor=(1, 1))


def _beam_halo(blue: MatLike, green: MatLike, red: MatLike) -> MatLike:
    """The beam's light, which reaches well beyond the part that is plainly blue."""
    bright = cv2.bitwise_and(above(blue, GLARE), cv2.compare(blue, red, cv2.CMP_GT))
    return grow(cv2.bitwise_and(bright, above(cv2.subtract(blue, green), BEAM_BLUENESS)), HALO)


def _upper_quartile(picture: MatLike, mask: MatLike) -> float:
    """From a sparse sample of the pixels within the mask. 0 if it has none."""
    sample = picture[::6, ::6][mask[::6, ::6] > 0]
    if not sample.size:
        return 0.0
    sample.sort(kind="stable")  # of bytes, this is a counting sort
    return float(sample[len(sample) * 3 // 4])
