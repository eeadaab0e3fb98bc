"""How a cavity's burns, fat and films of blood look to the camera. Cancer looks like any other tissue."""

import cv2
import numpy as np
from numpy.typing import NDArray

from flimcart_kernel.arrays import Floats
from flimcart_tools.simulation.tissue import Cavity

# Factors on blue, green and red, so that the tissue's own texture shows through.
_CHARRED = (0.5, 0.56, 0.52)
_FAT = (1.3, 1.5, 1.12)
_BLOODY = (0.3, 0.2, 0.72)
_RAW = (0.85, 0.8, 0.92)
_OPAQUE_MM = 0.02  # of blood
_UNCHANGED = 128  # the level of a tint that stands for a factor of 1


def tissue_tint(cavity: Cavity, xy: Floats, strength: Floats | float = 1.0) -> NDArray[np.uint8]:
    """For a grid of tissue coordinates, [row, column, 2], the small picture that `apply_tint` takes."""
    makeup = cavity.healthy().makeup(xy)
    shares = np.stack([makeup.cautery, makeup.fat, 1 - np.exp(-makeup.film_mm / _OPAQUE_MM)], axis=-1)
    return _tint_of(strength * shares, [_CHARRED, _FAT, _BLOODY])


def cut_tint(cavity: Cavity, xy: Floats) -> NDArray[np.uint8]:
    """As `tissue_tint`, for the beds of its cuts alone: raw in the middle, and scorched at the edge."""
    bed = cavity.cut_bed(xy)
    edge = np.minimum(8 * cv2.GaussianBlur(bed * (1 - bed), (0, 0), 0.8), 1)
    return _tint_of(np.stack([bed, edge], axis=-1), [_RAW, _CHARRED])


def apply_tint(picture: NDArray[np.uint8], tint: NDArray[np.uint8]) -> None:
    """Tints a BGR picture in place. The tint's grid covers it evenly."""
    cv2.multiply(picture, cv2.resize(tint, picture.shape[1::-1]), picture, 1 / _UNCHANGED)


def _tint_of(shares: Floats, colours: list[tuple[float, float, float]]) -> NDArray[np.uint8]:
    """The tint that mixes these colours in the shares along the last axis."""
    factors = np.exp(shares @ np.log(colours))
    return np.asarray(np.rint(_UNCHANGED * factors).clip(0, 255), np.uint8)
