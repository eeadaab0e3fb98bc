"""A picture whose colours are classes: red and green paint, or the colours that a table of classes states."""

from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from flimcart_kernel import InputError
from flimcart_kernel.arrays import Floats
from flimcart_tools.lab.labelling.classes import NO_CLASS, Classes, Indices
from flimcart_tools.lab.labelling.painting import OTHER_COLOUR, Painting, is_same_shape, read_painting

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp")
UNKNOWN_COLOUR = OTHER_COLOUR

_NEAR_COLOUR = 32  # of 255, in red, green and blue together: what JPEG may do to a flat colour
_BLACK = np.array([0, 0, 0])
_WHITE = np.array([255, 255, 255])


@dataclass(frozen=True, eq=False)
class Mask:
    """Places are pixels of the file, which may be larger than `indices`."""

    path: Path
    indices: Indices  # the class at each pixel, or `UNKNOWN_COLOUR`
    size: tuple[int, int]  # the file's width and height

    def at(self, xy_px: Floats) -> Indices:
        """The class at each place. NaN, or a place outside the picture, has none."""
        return self._sample(self.indices, xy_px, outside=NO_CLASS).astype(np.int8)

    def require_shape_of(self, width_px: int, height_px: int) -> None:
        """Raise `InputError` unless it could be such a frame at some size, and not a part of one."""
        if not is_same_shape(self.size, (width_px, height_px)):
            raise InputError(
                f"{self.path}: it has another shape than the {width_px}×{height_px} frame: do not crop it. "
                "A picture of the specimen needs `flimcart label --landmarks`"
            )

    def share_outside(self, xy_px: Floats) -> float:
        """The share of the known places that lie outside the picture."""
        known_px = xy_px[np.isfinite(xy_px[:, 0])]
        return float(np.mean(~self._is_inside(known_px))) if len(known_px) else 0.0

    def from_frame(self, xy_px: Floats, height_px: int) -> Floats:
        """Pixels of the file, for those of the same frame at this height."""
        return np.asarray((xy_px + 0.5) * self.size[1] / height_px - 0.5)

    def depth_px(self, xy_px: Floats) -> Floats:
        """How far each place is from the border of its own class."""
        depths = np.zeros(self.indices.shape, np.float32)
        for index in np.unique(self.indices[self.indices >= 0]):
            inside = np.pad(self.indices == index, 1).astype(np.uint8)  # so the picture's edge is a border
            depths += cv2.distanceTransform(inside, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)[1:-1, 1:-1]
        return self._sample(depths, xy_px, outside=0) * (self.size[1] / len(self.indices))

    def _is_inside(self, xy_px: Floats) -> NDArray[np.bool_]:
        shares = (xy_px + 0.5) / self.size
        return np.asarray(((shares >= 0) & (shares < 1)).all(axis=1))

    def _sample(self, plane: np.ndarray, xy_px: Floats, outside: int) -> Floats:
        inside = self._is_inside(xy_px)
        columns, rows = ((xy_px[inside] + 0.5) / self.size * plane.shape[::-1]).astype(int).T
        values = np.full(len(xy_px), float(outside))
        values[inside] = plane[rows, columns]
        return values


def is_picture(path: Path) -> bool:
    return path.suffix.lower() in PICTURE_SUFFIXES


def read_mask(path: Path, classes: Classes) -> Mask:
    """Read it as `read_by_class` does. Raises `InputError` if red and green could as well be tissue."""
    painting = read_by_class(path, classes)
    if not (classes.have_colours or painting.has_flat_colours):
        raise InputError(
            f"{path}: it shows tissue in colour, which passes for paint: paint on a grey picture or on a "
            "layer of its own, or state the mask's colours with --classes"
        )
    return Mask(path, painting.codes, painting.size)


def read_by_class(path: Path, classes: Classes) -> Painting:
    """Read a picture by the classes' colours if any has one, and otherwise as red and green paint."""
    painting = read_painting(path)
    if not classes.have_colours:
        return painting
    indices = _by_stated_colours(painting, classes)
    return replace(painting, codes=indices, bare=painting.bare & (indices == NO_CLASS))  # a class may be grey


def _by_stated_colours(painting: Painting, classes: Classes) -> Indices:
    """A pixel is of a class if it is near that colour, and nearer than to another's, to black or to white."""
    stated = {index: np.array(each.rgb[::-1]) for index, each in enumerate(classes.members) if each.rgb}
    indices = np.where(painting.bare | ~painting.opaque, NO_CLASS, UNKNOWN_COLOUR).astype(np.int8)
    for index, bgr in stated.items():
        others = [other for other in (_BLACK, _WHITE, *stated.values()) if (other != bgr).any()]
        nearest_other = min(float(np.linalg.norm(bgr - other)) for other in others)
        reach = min(_NEAR_COLOUR, nearest_other / 2)
        indices[painting.opaque & (np.linalg.norm(painting.bgr - bgr, axis=2) < reach)] = index
    return indices
