"""The rim of the cavity, as the operator gave it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import cv2
import numpy as np

from flimcart.case.ground.shapes import area_of, even_path, rim_of
from flimcart.errors import FlimcartError
from flimcart.tracking.anchors import Anchors, site_of

MAX_CORNERS = 20_000  # nearly three minutes of tracing
MIN_AREA = 30.0**2  # tissue units; less is a slip of the hand
_MIN_FULLNESS = 0.02  # of the square on its longest side; less is a line


@dataclass(frozen=True, eq=False)
class Cavity:
    """The cavity's `outline`, in the tissue coordinates of one site, so that it follows the tissue."""

    outline: Anchors

    @classmethod
    def inside(cls, path: Anchors) -> Self:
        """All that a path encloses, once its ends are joined. It may overshoot, or cross itself.

        Raises FlimcartError if that is next to nothing.
        """
        outline = rim_of(np.asarray(path))
        _, sides, _ = cv2.minAreaRect(outline.astype(np.float32))
        longest = max(sides)
        if area_of(outline) < max(MIN_AREA, _MIN_FULLNESS * longest**2):
            raise FlimcartError("that outline encloses next to nothing: go once round the whole cavity")
        return cls(Anchors(outline, path.piece[-1]))

    @property
    def site(self) -> int:
        """The site that it was drawn on. It applies only to scans of that site."""
        return site_of(int(self.outline.piece[0]))

    @cached_property
    def path(self) -> Anchors:
        """The outline in even steps, back to its start."""
        path, _ = even_path(self.outline)
        return Anchors(path, self.outline.piece[0])
