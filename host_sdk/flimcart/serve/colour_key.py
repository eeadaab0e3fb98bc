"""A layer for a display that has no alpha, and takes one colour to mean clear.

Such a display cannot blend, and a solid map would hide the tissue. So each pixel is either shown or clear,
in a fine pattern that shows as large a share of them as the alpha asks for (ordered dithering).
"""

import functools

import cv2
import numpy as np

from flimcart.drawing.captions import Picture

_BAYER = np.array([[0, 8, 2, 10], [12, 4, 14, 6], [3, 11, 1, 9], [15, 7, 13, 5]])
_CELL_PX = 2  # a single pixel would not survive subsampled colour, or interlacing
_LEVELS_A_STEP = 256 // _BAYER.size


def apply_key(layer: Picture, key: tuple[int, ...], out: Picture) -> None:
    """Write the layer into `out`, which is then opaque, and has `key` where it is clear and nowhere else.

    The layer, the key and `out` all have the same order of channels.
    """
    height, width = layer.shape[:2]
    opaque = _opaque_pixel((0, 0, 0))
    clear = _opaque_pixel(key)
    nearly_clear = _opaque_pixel((key[0] ^ 1, key[1], key[2]))
    shown = np.flatnonzero(cv2.extractChannel(layer, 3) > _thresholds(width, height))
    colours = layer.reshape(-1).view(np.uint32)[shown] | opaque
    colours[colours == clear] = nearly_clear
    pixels = out.reshape(-1).view(np.uint32)
    pixels.fill(clear)
    pixels[shown] = colours


def _opaque_pixel(colour: tuple[int, ...]) -> np.uint32:
    """Its four bytes as one number, so that whole pixels are compared and copied at once."""
    return np.uint32(np.array([*colour, 255], np.uint8).view(np.uint32)[0])


@functools.lru_cache(maxsize=1)
def _thresholds(width: int, height: int) -> Picture:
    """The alpha above which each pixel is shown."""
    rows = np.arange(height) // _CELL_PX % len(_BAYER)
    columns = np.arange(width) // _CELL_PX % len(_BAYER)
    levels = (_LEVELS_A_STEP * _BAYER + _LEVELS_A_STEP // 2).astype(np.uint8)
    return np.asarray(levels[np.ix_(rows, columns)], np.uint8)
