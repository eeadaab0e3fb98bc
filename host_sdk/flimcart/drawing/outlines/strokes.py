"""Puts lines and rings on a layer. Places run from 0 to 1 between the frame's edges."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from flimcart.drawing.captions import REFERENCE_HEIGHT_PX, Picture
from flimcart.drawing.layer import Layer, blank_pixels
from flimcart.drawing.outlines.pens import Pen
from flimcart.drawing.sprites import Sign
from flimcart.tracking.tissue_view import Positions

_RING_STEPS = 16
_RING = np.exp(2j * np.pi * np.arange(_RING_STEPS) / _RING_STEPS).view(float).reshape(-1, 2)

_FRACTION_BITS = 4  # OpenCV takes corners as whole numbers, in sixteenths of a pixel
_CASING_PX = 2  # wider than the line
_CASING = (0, 0, 0, 255)
_FAINT_ALPHA = 130
_STRONGER_ALPHA = 220
_FINE_HEIGHT_PX = 1080  # from this height, smoothing a wide line's edges does not show, and it is slow
_THINNED_FROM = 48  # places; a longer line is smooth enough with half of them, and each is slow to draw

Corners = NDArray[np.int32]


class Lines(NamedTuple):
    """Lines of any length, which are runs of one array of places."""

    pen: Pen
    places: Positions
    runs: Sequence[tuple[int, int]]  # the first and last place of each line

    def draw(self, layer: Layer) -> None:
        corners = _corners(self.places, layer.size)
        lines = [_thinned(corners[first : last + 1]) for first, last in self.runs]
        _stroke(layer.pixels, lines, self.pen, layer.size[1])
        _touch(layer, np.concatenate(lines), self.pen)


class ShortLines(NamedTuple):
    """Dashes or ticks."""

    pen: Pen
    places: Positions  # (lines, places in each, 2)

    def draw(self, layer: Layer) -> None:
        corners = _corners(self.places, layer.size)
        _stroke(layer.pixels, list(corners), self.pen, layer.size[1])
        _touch(layer, corners.reshape(-1, 2), self.pen)


class Rings(NamedTuple):
    """Circles of one size, each round a place."""

    pen: Pen
    places: Positions
    radius: float  # of the frame's height
    dashed: bool = False

    def draw(self, layer: Layer) -> None:
        layer.stamp(ring_sign(self.pen, self.radius, self.dashed, layer.size[1]), self.places * layer.size)


Strokes = Lines | ShortLines | Rings


@lru_cache(16)
def ring_sign(pen: Pen, radius: float, dashed: bool, frame_height_px: int) -> Sign:
    """A ring for a frame of this height. `radius` is a share of that height."""
    radius_px = radius * frame_height_px
    side_px = 2 * (round(radius_px) + _weight_px(pen, frame_height_px) + _CASING_PX)
    picture = blank_pixels((side_px, side_px))
    corners = _corners(0.5 + np.vstack([_RING, _RING[:1]]) * radius_px / side_px, (side_px, side_px))
    lines = [corners[first : first + 3] for first in range(0, _RING_STEPS, 4)] if dashed else [corners]
    _stroke(picture, lines, pen, frame_height_px, smooth=True)
    return Sign(picture)


def scaled(xy: Positions, factors: tuple[float, float]) -> Positions:
    """`xy * factors`, a column at a time, since numpy is slow over rows of two."""
    result = xy * factors[0]
    np.multiply(xy[..., 1], factors[1], out=result[..., 1])
    return result


def _corners(places: Positions, size: tuple[int, int]) -> Corners:
    """Places as OpenCV takes them. Its whole numbers are the middles of pixels."""
    unit = 2**_FRACTION_BITS
    return np.asarray(scaled(places, (size[0] * unit, size[1] * unit)) - unit // 2, np.int32)


def _thinned(line: Corners) -> Corners:
    return line if len(line) < _THINNED_FROM else np.concatenate([line[:-1:2], line[-1:]])


def _weight_px(pen: Pen, frame_height_px: int) -> int:
    return max(round(pen.weight * frame_height_px / REFERENCE_HEIGHT_PX), 1)


def _stroke(
    pixels: Picture,
    lines: Sequence[cv2.typing.MatLike],
    pen: Pen,
    frame_height_px: int,
    *,
    smooth: bool = False,
) -> None:
    """All but faint lines lie on a dark casing, so that they show on tissue of any colour."""
    weight = _weight_px(pen, frame_height_px)
    alpha = 255
    if pen.faint:
        alpha = _FAINT_ALPHA
        if weight == 2:  # a stronger line of one pixel looks the same, and is ten times as quick
            weight = 1
            alpha = _STRONGER_ALPHA
    else:
        cv2.polylines(pixels, lines, False, _CASING, weight + _CASING_PX, cv2.LINE_8, _FRACTION_BITS)
    edges = cv2.LINE_AA if smooth or weight == 1 or frame_height_px < _FINE_HEIGHT_PX else cv2.LINE_8
    cv2.polylines(pixels, lines, False, (*pen.colour[::-1], alpha), weight, edges, _FRACTION_BITS)


def _touch(layer: Layer, corners: cv2.typing.MatLike, pen: Pen) -> None:
    left, top, width, height = (each >> _FRACTION_BITS for each in cv2.boundingRect(corners))
    reach = _weight_px(pen, layer.size[1]) + _CASING_PX + 2
    layer.touch(left - reach, top - reach, left + width + reach, top + height + reach)
