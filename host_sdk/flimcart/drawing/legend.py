"""The key to the map's colours, and the scale bar."""

from functools import lru_cache
from typing import Literal, NamedTuple

import cv2
import numpy as np

from flimcart.case.snapshot import CaseSnapshot
from flimcart.drawing.captions import MARGIN, WHITE, Picture, small_label
from flimcart.drawing.disks.tile_paint import CANCER_INK, GAP, HEALTHY_INK, NO_CALL, ink_table
from flimcart.drawing.layer import blank_pixels, blend
from flimcart.drawing.outlines import pens
from flimcart.drawing.outlines.shapes import MANY_MARKS, MARK_RADIUS
from flimcart.drawing.outlines.strokes import ring_sign
from flimcart.drawing.sprites import Pasted, Sign
from flimcart.drawing.style import DISK_MAPS, LEVELS, MapType, Palette, Style
from flimcart.drawing.washes.flats import ASSESSED, MEASURED, MISSED, TINT

Swatch = Literal[
    "assessed", "missed", "measured", "cancer", "healthy", "no_call", "gap", "hidden", "mark", "hidden_mark"
]

_TISSUE = (170, 80, 75)  # RGB, under the swatches, so that they look as the map does
_OPAQUE_BLACK = (0, 0, 0, 255)
_TINTS = {"assessed": ASSESSED, "missed": MISSED, "measured": MEASURED}
_TINT_COATS = 3  # the map's own tints are too faint to tell apart in so small a square
_INKS = {"cancer": CANCER_INK, "healthy": HEALTHY_INK, "gap": GAP}
_STRIPED_SIDE = 22  # tissue units of the stripes that fill a swatch
_BAR_LENGTHS_MM = (0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500)
# These are shares of the frame's height.
_ABOVE_STATUS = 1 - 5 * MARGIN
_LONGEST_BAR = 0.3
_BAR_RIM = 1 / 360
_LEGEND_PADDING = 1 / 180
_CROSS_ARM = 1 / 200
_CROSS_WEIGHT = 1 / 600
_COLOUR_BAR_TOP = 1 / 4
_COLOUR_BAR_BOTTOM = 7 / 12
_COLOUR_BAR_WIDTH = 1 / 36
_COLOUR_BAR_TITLE_ABOVE = 1 / 24


class Key(NamedTuple):
    """A row of the legend."""

    text: str
    swatch: Swatch | None = None


def keys_of(case: CaseSnapshot, style: Style, *, hidden: bool) -> tuple[Key, ...]:
    """The legend of a case. `hidden` says that some of its map is."""
    finding = case.finding
    shown = style.shown_map
    keys = []
    if shown == MapType.FINDING and case.judged.has_a_say:
        keys.append(Key("assessed", "assessed"))
        if finding.unassessed:
            keys.append(Key("not assessed", "missed"))
    elif shown == MapType.FINDING:
        keys.append(Key("measured, not assessed", "measured"))
    if shown in (MapType.CALLS, MapType.POINTS):
        keys += [Key("cancer", "cancer"), Key("healthy", "healthy")]
    if shown in DISK_MAPS:
        keys += [Key("no call", "no_call"), Key("not scanned", "gap")]
    if hidden:
        keys.append(Key("map hidden here", "hidden"))
    if len(case.marks) > MANY_MARKS:
        keys += [Key("mark", "mark"), Key("mark, near here", "hidden_mark")]
    if style.margin_mm and any(region.diameter_mm is None for region in finding.regions):
        keys.append(Key("no scale, so no margin"))
    return tuple(keys)


@lru_cache(8)
def legend_captions(frame_size: tuple[int, int], style: Style, keys: tuple[Key, ...]) -> list[Pasted]:
    """The keys and any colour bar, at the right edge."""
    width, height = frame_size
    captions = []
    if keys and style.palette != Palette.PAPER:
        corner = (width - MARGIN * height, _ABOVE_STATUS * height)
        captions.append(Pasted.at(_legend(frame_size, style, keys), corner, align=(1, 1)))
    if style.map_type == MapType.SCORE:
        limit = style.score_limit
        captions += _colour_bar(frame_size, style, "score", f"{-limit:g} healthy", f"+{limit:g} cancer")
    elif style.map_type in (MapType.LIFETIME, MapType.SMOOTH_LIFETIME):
        low, high = style.lifetime_range_ns
        captions += _colour_bar(frame_size, style, f"lifetime {style.channel}", f"{low:g} ns", f"{high:g} ns")
    elif style.map_type == MapType.SMOOTH_SHARE:
        low, high = style.share_range
        title = f"share of light {style.channel}"
        captions += _colour_bar(frame_size, style, title, f"{low:.0%}", f"{high:.0%}")
    return captions


@lru_cache(8)
def scale_bar_captions(frame_size: tuple[int, int], mm_per_height: float) -> list[Pasted]:
    """The bar and its length, at the left edge above the status line."""
    height = frame_size[1]
    fitting = [mm for mm in _BAR_LENGTHS_MM if mm <= _LONGEST_BAR * mm_per_height]
    length_mm = fitting[-1] if fitting else _BAR_LENGTHS_MM[0]
    picture = _bar(round(length_mm / mm_per_height * height), max(int(_BAR_RIM * height), 1))
    bar = Pasted.at(picture, (MARGIN * height, _ABOVE_STATUS * height), align=(0, 1))
    words = small_label(frame_size, f"{length_mm:g} mm")
    return [bar, Pasted.at(words, bar.box[:2], align=(0, 1))]


@lru_cache(8)
def hidden_sign(frame_height_px: int) -> Sign:
    """A small cross, for a frame of this height."""
    arm = max(round(_CROSS_ARM * frame_height_px), 2)
    weight = max(round(_CROSS_WEIGHT * frame_height_px), 1)
    side = 2 * (arm + weight) + 1
    picture = blank_pixels((side, side))
    diagonals = np.array([[(-1, -1), (1, 1)], [(-1, 1), (1, -1)]], np.int32) * arm + side // 2
    cv2.polylines(picture, list(diagonals), False, (0, 0, 0, 170), weight + 2)
    cv2.polylines(picture, list(diagonals), False, (255, 255, 255, 255), weight)
    return Sign(picture)


def _bar(length_px: int, rim_px: int) -> Picture:
    """White, in a black rim."""
    bar = blank_pixels((length_px + 2 * rim_px, 4 * rim_px))
    bar[..., 3] = 255
    bar[rim_px:-rim_px, rim_px:-rim_px] = 255
    return bar


def _legend(frame_size: tuple[int, int], style: Style, keys: tuple[Key, ...]) -> Picture:
    height = frame_size[1]
    rows = []
    for text, swatch in keys:
        words = small_label(frame_size, text)
        rows.append(np.hstack([_swatch(style, swatch, len(words), height), words]) if swatch else words)
    pitch = len(rows[0])
    padding = max(int(_LEGEND_PADDING * height), 1)
    legend = blank_pixels((max(row.shape[1] for row in rows) + padding, len(rows) * pitch + 2 * padding))
    for number, row in enumerate(rows):
        Pasted.at(row, (padding, padding + number * pitch)).copy_into(legend)
    legend[..., 3] = 255
    return legend


@lru_cache(32)
def _swatch(style: Style, kind: Swatch, side: int, frame_height_px: int) -> Picture:
    swatch = np.full((side, side, 4), (*_TISSUE, 255), np.uint8)
    blend(_coat(style, kind, side, frame_height_px), swatch, rgb=True)
    if kind == "missed":  # outlined, as a hole is on the map
        cv2.circle(swatch, (side // 2, side // 2), side // 4, (*WHITE, 255), 1, cv2.LINE_AA)
    cv2.rectangle(swatch, (0, 0), (side - 1, side - 1), _OPAQUE_BLACK, 2)
    return swatch


def _coat(style: Style, kind: Swatch, side: int, frame_height_px: int) -> Picture:
    """What the map lays over the tissue, in RGBA."""
    if kind in _TINTS:
        alpha = 1 - (1 - TINT * style.opacity) ** _TINT_COATS
        return np.full((side, side, 4), (*_TINTS[kind][::-1], 255 * alpha), np.uint8)
    if kind in _INKS or kind == "no_call":
        inks = np.full((1, 1), _INKS[kind]) if kind in _INKS else NO_CALL[:_STRIPED_SIDE, :_STRIPED_SIDE]
        pixels = ink_table(style).take(inks)[..., None].view(np.uint8)
        return np.asarray(cv2.resize(pixels, (side, side)), np.uint8)
    if kind == "hidden":
        sign = hidden_sign(frame_height_px)
    else:
        sign = ring_sign(pens.MARK, MARK_RADIUS / 1.5, kind == "hidden_mark", frame_height_px)
    coat = blank_pixels((side, side))
    Pasted.at(sign.picture, (side / 2, side / 2), align=(0.5, 0.5)).copy_into(coat)
    return coat


@lru_cache(8)
def _colour_bar(frame_size: tuple[int, int], style: Style, title: str, low: str, high: str) -> list[Pasted]:
    width, height = frame_size
    right = width - int(MARGIN * height)
    top = int(_COLOUR_BAR_TOP * height)
    bottom = round(_COLOUR_BAR_BOTTOM * height)
    levels = np.linspace(LEVELS - 1, 0, bottom - top).round().astype(int)
    bar = np.full((bottom - top, int(_COLOUR_BAR_WIDTH * height) + 1, 4), 255, np.uint8)
    bar[..., :3] = style.colours()[levels, None, ::-1]

    def words(text: str, y_px: float, align_y: float) -> Pasted:
        return Pasted.at(small_label(frame_size, text), (right, y_px), align=(1, align_y))

    return [
        Pasted.at(bar, (right, top), align=(1, 0)),
        words(title, top - _COLOUR_BAR_TITLE_ABOVE * height, align_y=1),
        words(high, top - 2, align_y=1),
        words(low, bottom + 2, align_y=0),
    ]
