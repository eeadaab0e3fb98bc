"""Colours one tile of the map: cancer, healthy, no call and not scanned.

Each pixel first gets an ink, which is a row of the style's table of colours.
"""

import math
from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray

from flimcart.case.tissue_map import TILE
from flimcart.drawing.captions import BLACK, WHITE
from flimcart.drawing.disks.border import SCALE
from flimcart.drawing.disks.tiles import CALLED, CANCER, CANCER_DOT, LIFETIME, MEASURED, SCORE, VISITED, Tile
from flimcart.drawing.style import LEVELS, MapType, Palette, Style

PackedPixels = NDArray[np.int32]  # each holds R, G, B and A, so that one look-up moves all four
Inks = NDArray[np.int16]

# The inks from 1 to LEVELS are the colour scale.
NO_INK = 0
HEALTHY_INK = 1
CANCER_INK = LEVELS
GAP, STRIPE, BETWEEN_STRIPES, RIM, BORDER = range(LEVELS + 1, LEVELS + 6)

# Each one's colour, and how many coats of the map it is as opaque as.
_OTHER_INKS = {
    GAP: ((28, 24, 16), 1.9),
    STRIPE: (WHITE, 2.6),
    BETWEEN_STRIPES: ((105, 105, 100), 2.0),
    RIM: (BLACK, 2.6),
    BORDER: (WHITE, 3.0),
}
# Enough that blue does not turn purple on red, nor yellow pass for fat.
_HEALTHY_COATS = 1.3
_CANCER_COATS = 2.6
# Where two sheets overlap, the one that says more is shown. A call outranks all of these.
_RANKS = {NO_INK: 0, BORDER: 1, GAP: 2, STRIPE: 3, BETWEEN_STRIPES: 3}
_CALL_RANK = 4

# No call has stripes and no hue, so it cannot be taken for a call, whatever colours the viewer sees.
_STRIPE_WIDTH = 4  # tissue units, along a row
_ON_STRIPE = np.indices((TILE, TILE)).sum(axis=0) // _STRIPE_WIDTH % 2 == 0
NO_CALL = np.where(_ON_STRIPE, STRIPE, BETWEEN_STRIPES).astype(np.int16)

_INK_BY_INSIDE = np.zeros(256, np.int16)  # for each value of `Tile.inside`
_INK_BY_INSIDE[56:111] = BORDER
_INK_BY_INSIDE[111:] = GAP
_INK_BY_DOT = np.array([NO_INK, HEALTHY_INK, CANCER_INK], np.int16)


@lru_cache(8)
def ink_table(style: Style) -> PackedPixels:
    """Each ink's colour in this style."""

    def alpha(coats: float) -> int:
        return round(255 * (1 - math.pow(1 - style.opacity, coats)))

    table = np.zeros((1 + LEVELS + len(_OTHER_INKS), 4), np.uint8)
    scale = table[HEALTHY_INK : CANCER_INK + 1]
    scale[:, :3] = style.colours()[:, ::-1]
    scale[:, 3] = 255 if style.shown_map == MapType.POINTS else alpha(1)
    if style.shown_map == MapType.CALLS and style.palette != Palette.PAPER:
        table[HEALTHY_INK, 3] = alpha(_HEALTHY_COATS)
        table[CANCER_INK, 3] = alpha(_CANCER_COATS)
    for ink, (colour, coats) in _OTHER_INKS.items():
        table[ink] = (*colour[::-1], alpha(coats))
    return table.view(np.int32)[:, 0]


def precedence(pixels: PackedPixels, style: Style) -> NDArray[np.int8]:
    """How much each pixel says: a call outranks no call, which outranks a gap, and then the border."""
    colours = ink_table(style)
    ranks = np.full(pixels.shape, _CALL_RANK, np.int8)
    for ink, rank in _RANKS.items():
        ranks[pixels == colours[ink]] = rank
    return ranks


def paint_tile(tile: Tile, style: Style) -> PackedPixels:
    """The tile's picture in this style."""
    if style.palette == Palette.PAPER:
        return ink_table(style).take(_levels(tile, style))
    inside = cv2.resize(tile.inside, None, fx=SCALE, fy=SCALE)[SCALE:-SCALE, SCALE:-SCALE]
    inks = np.asarray(cv2.LUT(inside, _INK_BY_INSIDE), np.int16)
    if style.shown_map == MapType.CALLS:
        _ink_calls(inks, tile)
    else:
        _ink_levels(inks, tile, style)
    return ink_table(style).take(inks)


def _ink_calls(inks: Inks, tile: Tile) -> None:
    """The two calls are never blended: that would be grey. A lone cancer call stays, as a dot."""
    called = tile.disks[CALLED]
    cancer = tile.disks[CANCER]
    suspect = ((cancer > 0) & (2 * cancer >= called)) | ((tile.traces & CANCER_DOT) > 0)
    np.copyto(inks, NO_CALL, where=(tile.traces & VISITED) > 0)
    inks[called > 0] = HEALTHY_INK
    inks[cv2.dilate(suspect.view(np.uint8), np.ones((3, 3), np.uint8)) > 0] = RIM
    inks[suspect] = CANCER_INK


def _ink_levels(inks: Inks, tile: Tile, style: Style) -> None:
    visited = (tile.traces & VISITED) > 0
    if style.shown_map == MapType.POINTS:  # the tissue between dots is left bare
        inks[visited] = NO_INK
        visited &= tile.disks[CALLED] == 0
    np.copyto(inks, NO_CALL, where=visited)
    levels = _levels(tile, style)
    np.copyto(inks, levels, where=levels != NO_INK)


def _levels(tile: Tile, style: Style) -> Inks:
    """Each pixel's ink on the colour scale, or none where there is nothing to show."""
    if style.shown_map == MapType.POINTS:
        return _INK_BY_DOT.take(tile.dots)
    count, total, low, high = {
        MapType.CALLS: (CALLED, CANCER, 0.0, 1.0),
        MapType.SCORE: (CALLED, SCORE, -style.score_limit, style.score_limit),
        MapType.LIFETIME: (MEASURED, LIFETIME + style.channel - 1, *style.lifetime_range_ns),
    }[style.shown_map]
    mean = tile.disks[total] / np.maximum(tile.disks[count], 1)
    levels = HEALTHY_INK + np.rint(((mean - low) / (high - low)).clip(0, 1) * (LEVELS - 1))
    covered = tile.disks[total if style.shown_map == MapType.LIFETIME else count] > 0
    return np.where(covered, levels, NO_INK).astype(np.int16)
