"""Where something has come between the camera and the tissue, in one frame.

That is whatever is grey and unlike the pale tissue which the patches remember there, and whatever has not
moved with the view. `frame/colours.py` has the reasons.
"""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from cv2.typing import MatLike

from flimcart.tracking.frame.colours import Colours, instruments_of
from flimcart.tracking.frame.masks import cell_numbers, cell_shape, grow
from flimcart.tracking.frame.pallor import PaleTissue, is_pale
from flimcart.tracking.patches.patches import Placed
from flimcart.tracking.patches.poses import quadrant_places


@dataclass(frozen=True)
class Occlusion:
    """It is worked out on first use."""

    colours: Colours
    patches: Placed
    stray: MatLike | None = None  # a mask of what has not moved with the view since the frame before

    @cached_property
    def pale_tissue(self) -> PaleTissue | None:
        """The pale tissue that has been measured, as it lies in this frame. None if there is none."""
        pallor = self.patches.pallor.reshape(-1, 3)
        (pale,) = is_pale(pallor).nonzero()
        if not len(pale):
            return None
        places = quadrant_places(self.patches.poses).take(pale)
        return PaleTissue(pallor.take(pale, axis=0), places, self.colours.red.shape)

    def clear(self) -> MatLike:
        """A mask that is 0 where the tissue is covered."""
        covered = instruments_of(self.colours.foreign(self.pale_tissue))
        if self.stray is not None:
            stray = self._without_sliding_tissue(self.stray)
            enlarged = cv2.resize(stray, covered.shape[::-1], interpolation=cv2.INTER_NEAREST)
            covered = cv2.bitwise_or(covered, enlarged)
        return cv2.bitwise_not(covered)

    def _without_sliding_tissue(self, stray: MatLike) -> MatLike:
        """Patches that slide over the rest do not move with the view either, but they are tissue."""
        sliding = self.patches.poses.compress(self.patches.sliding, axis=0)
        if not len(sliding):
            return stray
        cells = np.zeros(cell_shape(self.colours.red.shape), np.uint8)
        cells.put(cell_numbers(quadrant_places(sliding), cells.shape), 255)
        return cv2.subtract(stray, cv2.resize(grow(cells, 3), stray.shape[::-1]))
