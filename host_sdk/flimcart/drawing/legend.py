"""The key to the map's colours."""

from functools import lru_cache

import cv2
import numpy as np

from flimcart.drawing.captions import AMBER, BLACK, WHITE, Picture, draw_label, label
from flimcart.drawing.layer import Layer
from flimcart.drawing.style import LEVELS, MapType, Palette, Style
from flimcart.drawing.tile_paint import GAP, NO_CALL, ink_table

_TISSUE = (170, 80, 75)  # RGB, under the swatches, so that they look as the map does


def draw_legend(layer: Layer, style: Style, notes: tuple[tuple[str, bool], ...], *, hidden: bool) -> None:
    """At the right edge. Each note is a line of text, and whether it is a warning."""
    width, height = layer.size
    margin = height / 72
    if style.palette != Palette.PAPER:
        layer.paste(_legend(style, notes, hidden, height), (width - margin, height - 5 * margin), (1, 1))
    if style.map_type == MapType.SCORE:
        _draw_colour_bar(
            layer, style, "score", f"{-style.score_limit:g} healthy", f"+{style.score_limit:g} cancer"
        )
    elif style.map_type == MapType.LIFETIME:
        low, high = (f"{value:g} ns" for value in style.lifetime_range_ns)
        _draw_colour_bar(layer, style, f"lifetime {style.channel}", low, high)


@lru_cache(8)
def hidden_sign(height: int) -> Picture:
    """A small cross, in RGBA, for a frame of this height."""
    arm, weight = max(round(height / 200), 2), max(round(height / 600), 1)
    side = 2 * (arm + weight) + 1
    sign = np.zeros((side, side, 4), np.uint8)
    strokes = np.array([[(-1, -1), (1, 1)], [(-1, 1), (1, -1)]], np.int32) * arm + side // 2
    cv2.polylines(sign, list(strokes), False, (0, 0, 0, 170), weight + 2)
    cv2.polylines(sign, list(strokes), False, (255, 255, 255, 255), weight)
    return sign


@lru_cache(8)
def _legend(style: Style, notes: tuple[tuple[str, bool], ...], hidden: bool, height: int) -> Picture:
    scale = 0.48 * height / 720
    keys = [("cancer", LEVELS), ("healthy", 1)] if style.map_type in (MapType.CALLS, MapType.POINTS) else []
    keys += [("no call", -1), ("not scanned", GAP)] + [("map hidden here", 0)] * hidden
    rows = [
        np.hstack([_swatch(style, ink, height), label(name, scale, WHITE, BLACK, height)])
        for name, ink in keys
    ]
    rows += [label(text, scale, AMBER if warns else WHITE, BLACK, height) for text, warns in notes]
    side, pad = len(rows[0]), max(height // 180, 1)
    legend = np.zeros((len(rows) * side + 2 * pad, max(row.shape[1] for row in rows) + pad, 4), np.uint8)
    for number, row in enumerate(rows):
        legend[pad + number * side :][:side, pad : pad + row.shape[1]] = row[:side]
    legend[..., 3] = 255
    return legend


@lru_cache(32)
def _swatch(style: Style, ink: int, height: int) -> Picture:
    side = len(label("", 0.48 * height / 720, WHITE, BLACK, height))
    inks = NO_CALL[:22, :22] if ink < 0 else np.full((22, 22), ink)
    coat = Layer((side, side))
    coat.paste(
        cv2.resize(ink_table(style).take(inks)[..., None].view(np.uint8), (side, side)).astype(np.uint8),
        (0, 0),
    )
    if ink == 0:
        coat.paste(hidden_sign(height), (side / 2, side / 2), (0.5, 0.5))
    swatch = np.full((side, side, 4), (*_TISSUE, 255), np.uint8)
    coat.blend_into(swatch, rgb=True)
    cv2.rectangle(swatch, (0, 0), (side - 1, side - 1), (0, 0, 0, 255), 2)
    return swatch


def _draw_colour_bar(layer: Layer, style: Style, title: str, low: str, high: str) -> None:
    width, height = layer.size
    right, top, bottom = width - height // 72, height // 4, 7 * height // 12
    colours = style.colours()[np.linspace(LEVELS - 1, 0, bottom - top).round().astype(int), None, ::-1]
    bar = np.full((bottom - top, height // 36 + 1, 4), 255, np.uint8)
    bar[..., :3] = colours
    layer.paste(bar, (right, top), (1, 0))
    draw_label(layer, title, (right, top - height / 24), (1, 1), size=0.8)
    draw_label(layer, high, (right, top - 2), (1, 1), size=0.8)
    draw_label(layer, low, (right, bottom + 2), (1, 0), size=0.8)
