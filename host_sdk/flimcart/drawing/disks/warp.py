"""Carries a canvas of disks from the tissue into a frame.

A canvas has about 720 rows to the frame's height. So in a taller frame, a small block of pixels shares one
look-up in it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from cv2.typing import MatLike
from numpy.typing import NDArray

from flimcart.drawing.boxes import Box, Shares, box_round, in_pixels
from flimcart.drawing.disks.tile_paint import PackedPixels, precedence
from flimcart.drawing.layer import Layer
from flimcart.drawing.style import Style
from flimcart.tracking.tissue_view import TISSUE_UNITS_PER_HEIGHT


class Warp(NamedTuple):
    """A canvas, and where in it each node of a grid over part of the frame looks."""

    canvas: PackedPixels
    box: Shares
    source: NDArray[np.float32]  # with a node more beyond each edge of the box
    shown: MatLike  # 0 or 255, on any grid over the box


def box_of_warps(warps: Sequence[Warp], size: tuple[int, int]) -> Box:
    """The pixels that `draw_warps` fills, on a layer of this size."""
    block_px = _block_px(size)
    left, top, right, bottom = box_round([_in_blocks(warp, size) for warp in warps])
    return left * block_px, top * block_px, right * block_px, bottom * block_px


def draw_warps(layer: Layer, warps: Sequence[Warp], style: Style) -> None:
    """Fill the box round them, in place of whatever is there. Of two, the one that says more is shown."""
    boxes = [_in_blocks(warp, layer.size) for warp in warps]
    all_left, all_top, all_right, all_bottom = box_round(boxes)
    blocks = np.zeros((all_bottom - all_top, all_right - all_left), np.int32)
    for number, (warp, (left, top, right, bottom)) in enumerate(zip(warps, boxes, strict=True)):
        under = blocks[top - all_top : bottom - all_top, left - all_left : right - all_left]
        if not under.size:
            continue
        pixels, shown = _look_up(warp, right - left, bottom - top)
        if number:
            shown &= pixels != 0
            both = np.flatnonzero(shown & (under != 0))
            says_more = precedence(pixels.take(both), style) >= precedence(under.take(both), style)
            shown.put(both, says_more)
        cv2.copyTo(pixels, shown.view(np.uint8), under)
    if blocks.size:
        layer.fill_with_blocks(box_of_warps(warps, layer.size), blocks, _block_px(layer.size))


def _block_px(size: tuple[int, int]) -> int:
    return max(int(size[1] / TISSUE_UNITS_PER_HEIGHT + 0.7), 1)


def _in_blocks(warp: Warp, size: tuple[int, int]) -> Box:
    block_px = _block_px(size)
    left, top, right, bottom = in_pixels(warp.box, size)
    return left // block_px, top // block_px, right // block_px, bottom // block_px


def _look_up(warp: Warp, columns: int, rows: int) -> tuple[PackedPixels, NDArray[np.bool_]]:
    """The canvas's pixel at each block of the warp's box, and whether it is shown."""
    across = columns / (warp.source.shape[1] - 2)
    down = rows / (warp.source.shape[0] - 2)
    source = cv2.resize(warp.source, None, fx=across, fy=down)[round(down) :, round(across) :]
    # As floats, which every OpenCV can remap. The nearest pixel is copied bit for bit.
    pixels = cv2.remap(warp.canvas.view(np.float32), source[:rows, :columns], None, cv2.INTER_NEAREST)
    return pixels.view(np.int32), cv2.resize(warp.shown, (columns, rows)) > 127
