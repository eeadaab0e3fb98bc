"""Colours one tile of the map: cancer, healthy, no call and not scanned."""

from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray

from flimcart.case.tissue_map import TILE
from flimcart.drawing.captions import BLACK, WHITE, Colour
from flimcart.drawing.disks.tiles import (
    CALLED,
    CANCER,
    CANCER_DOT,
    LIFETIME,
    MEASURED,
    SCALE,
    SCORE,
    VISITED,
    Tile,
)
from flimcart.drawing.style import LEVELS, MapType, Palette, Style

Pixels = NDArray[np.int32]  # each holds R, G, B and A, so that one look-up moves all four
Inks = NDArray[np.int16]  # 0 is nothing, 1 to LEVELS the colour scale, and then these:
GAP, STRIPE, BETWEEN_STRIPES, RIM, BORDER = range(LEVELS + 1, LEVELS + 6)
HEALTHY_INK = 1
CANCER_INK = LEVELS

# No call has stripes and no hue, so it cannot be taken for a call, whatever colours the viewer sees.
NO_CALL = np.where(np.indices((TILE, TILE)).sum(axis=0) % 8 < 4, STRIPE, BETWEEN_STRIPES).astype(np.int16)
_BY_INSIDE = np.select([np.arange(256) > 110, np.arange(256) > 55], [GAP, BORDER]).astype(np.int16)


@lru_cache(8)
def ink_table(style: Style) -> Pixels:
    def rgba(colour: Colour, cover: float) -> tuple[int, ...]:
        """As opaque as `cover` coats of the map."""
        return *colour[::-1], round(255 * (1 - (1 - style.opacity) ** cover))

    scale = np.column_stack([style.colours()[:, ::-1], np.full(LEVELS, round(255 * style.opacity))])
    if style.shown_map == MapType.POINTS:
        scale[:, 3] = 255
    elif style.shown_map == MapType.CALLS and style.palette != Palette.PAPER:
        # Enough that blue does not turn purple on red, nor yellow pass for fat.
        scale[0, 3], scale[-1, 3] = rgba(WHITE, 1.3)[3], rgba(WHITE, 2.6)[3]
    others = [((28, 24, 16), 1.9), (WHITE, 2.6), ((105, 105, 100), 2), (BLACK, 2.6), (WHITE, 3)]
    table = np.vstack([np.zeros(4), scale, [rgba(*each) for each in others]])
    return table.astype(np.uint8).view(np.int32)[:, 0]


def precedence(pixels: Pixels, style: Style) -> NDArray[np.int8]:
    """Where two sheets overlap, a call outranks no call, which outranks a gap, and then the border."""
    inks = ink_table(style)
    ranks = np.full(pixels.shape, 4, np.int8)
    for ink, rank in ((0, 0), (BORDER, 1), (GAP, 2), (STRIPE, 3), (BETWEEN_STRIPES, 3)):
        ranks[pixels == inks[ink]] = rank
    return ranks


def paint_tile(tile: Tile, style: Style) -> Pixels:
    if style.palette == Palette.PAPER:
        return ink_table(style).take(_levels(tile, style))
    inside = cv2.resize(tile.inside, None, fx=SCALE, fy=SCALE)[SCALE:-SCALE, SCALE:-SCALE]
    inks = _BY_INSIDE.take(np.asarray(inside, np.uint8))
    visited = (tile.traces & VISITED) > 0
    if style.shown_map == MapType.CALLS:
        # No blend of the two: that would be grey. A lone cancer call among healthy ones stays, as a dot.
        called = tile.disks[CALLED]
        cancer = tile.disks[CANCER]
        suspect = ((cancer > 0) & (2 * cancer >= called)) | (tile.traces >= CANCER_DOT)
        np.copyto(inks, NO_CALL, where=visited)
        inks[called > 0] = 1
        inks[cv2.dilate(suspect.view(np.uint8), np.ones((3, 3), np.uint8)) > 0] = RIM
        inks[suspect] = LEVELS
    else:
        levels = _levels(tile, style)
        if style.shown_map == MapType.POINTS:
            inks[visited] = 0
            visited &= tile.disks[CALLED] == 0
        np.copyto(inks, NO_CALL, where=visited)
        np.copyto(inks, levels, where=levels > 0)
    return ink_table(style).take(inks)


def _levels(tile: Tile, style: Style) -> Inks:
    """Each pixel's place on the colour scale, from 1, or 0 where there is nothing to show."""
    if style.shown_map == MapType.POINTS:
        return np.array([0, 1, LEVELS], np.int16).take(tile.dots)
    count, total, low, high = {
        MapType.CALLS: (CALLED, CANCER, 0.0, 1.0),
        MapType.SCORE: (CALLED, SCORE, -style.score_limit, style.score_limit),
        MapType.LIFETIME: (MEASURED, LIFETIME + style.channel - 1, *style.lifetime_range_ns),
    }[style.shown_map]
    mean = tile.disks[total] / np.maximum(tile.disks[count], 1)
    covered = tile.disks[total if style.shown_map == MapType.LIFETIME else count] > 0
    return np.asarray(
        np.clip((mean - low) * ((LEVELS - 1) / (high - low)) + 1.5, 1, LEVELS) * covered, np.int16
    )
