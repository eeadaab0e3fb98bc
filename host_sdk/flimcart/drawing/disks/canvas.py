"""The painted map, laid flat in tissue coordinates, and its warp into a frame."""

from typing import NamedTuple

import cv2
import numpy as np
from cv2.typing import MatLike
from numpy.typing import NDArray

from flimcart.case.snapshot import CaseSnapshot
from flimcart.case.tissue_map import TILE
from flimcart.drawing.disks.tile_paint import Pixels, paint_tile, precedence
from flimcart.drawing.disks.tiles import DiskTiles, TileKey
from flimcart.drawing.layer import Layer
from flimcart.drawing.style import Style
from flimcart.tracking.patches.sheets import pieces_drawn
from flimcart.tracking.tissue_view import Sheet, TissueView

MAX_CANVASES = 8


class Warp(NamedTuple):
    """A canvas, and where in it each node of a grid over the frame looks."""

    canvas: Pixels
    box: tuple[float, float, float, float]  # the grid's left, top, right and bottom, from 0 to 1
    source: NDArray[np.float32]
    shown: MatLike  # 0 or 255, on any grid over the same box


class Canvases:
    """Repaints only the tiles that have changed."""

    def __init__(self, radius: float) -> None:
        self._disks = DiskTiles(radius)
        self._disks_of: object = None
        self._surveyed_with: object = None
        self._of: tuple[DiskTiles, Style] | None = None
        self._tiles: dict[TileKey, tuple[int, Pixels]] = {}
        self._canvases: dict[tuple[int, ...], tuple[Pixels, dict[TileKey, int]]] = {}

    def warps(self, case: CaseSnapshot, style: Style, view: TissueView) -> tuple[Warp, ...]:
        if self._disks_of is not case.map_key or self._disks.rows_taken > len(case.rows):
            self._disks = DiskTiles(self._disks.radius)
            self._disks_of = case.map_key
            self._surveyed_with = None
        self._disks.catch_up(case.rows)
        if self._surveyed_with is not case.judged:  # the border keeps pace with the finding
            self._surveyed_with = case.judged
            self._disks.survey()
        warps = [
            self.warp(self._disks, style, sheet, view.clear, piece)
            for sheet in view.sheets()
            for piece in pieces_drawn(sheet)
        ]
        return tuple(warp for warp in warps if warp)

    def warp(
        self, disks: DiskTiles, style: Style, sheet: Sheet, clear: MatLike | None, piece: int
    ) -> Warp | None:
        """One piece's tiles, as the sheet shows them. `clear` spans the frame, and is 0 on instruments."""
        if self._of != (disks, style):
            self._of = (disks, style)
            self._tiles = {}
            self._canvases = {}
        planes = cv2.split(sheet.tissue)
        (left, right), (top, bottom) = ([end // TILE for end in cv2.minMaxLoc(plane)[:2]] for plane in planes)
        keys = [
            key
            for key in disks.tiles
            if key[0] == piece and left <= key[1] <= right and top <= key[2] <= bottom
        ]
        if not keys:
            return None
        first = np.min(keys, axis=0)[1:]
        last = np.max(keys, axis=0)[1:]
        canvas, painted = self._canvas(piece, *first.tolist(), *last.tolist())
        for key in keys:
            tile = disks.tiles[key]
            if painted.get(key) != tile.revision:
                if self._tiles.get(key, (None,))[0] != tile.revision:
                    self._tiles[key] = tile.revision, paint_tile(tile, style)
                column, row = (key[1:] - first) * TILE
                canvas[row : row + TILE, column : column + TILE] = self._tiles[key][1]
                painted[key] = tile.revision
        shown: MatLike = sheet.shown.view(np.uint8) * np.uint8(255)
        if clear is not None:
            box = np.rint(np.multiply(sheet.box, clear.shape[::-1] * 2)).astype(int)
            part = clear[box[1] : box[3], box[0] : box[2]]
            if part.size:
                shown = cv2.min(cv2.resize(shown, part.shape[::-1]), part)
        source = cv2.add(sheet.tissue, np.append(-first * float(TILE), (0, 0)))
        # One node beyond each edge, because cv2.resize does not extrapolate.
        mirrored, held = (
            cv2.copyMakeBorder(source, 1, 1, 1, 1, kind)
            for kind in (cv2.BORDER_REFLECT_101, cv2.BORDER_REPLICATE)
        )
        return Warp(canvas, sheet.box, np.asarray(2 * held - mirrored, np.float32), shown)

    def _canvas(
        self, piece: int, left: int, top: int, right: int, bottom: int
    ) -> tuple[Pixels, dict[TileKey, int]]:
        key = piece, left, top, right, bottom
        entry = self._canvases.pop(key, None)
        if entry is None:
            entry = np.zeros(((bottom - top + 1) * TILE, (right - left + 1) * TILE), np.int32), {}
        if len(self._canvases) >= MAX_CANVASES:
            del self._canvases[next(iter(self._canvases))]
        self._canvases[key] = entry
        return entry


def draw_warp(layer: Layer, warp: Warp, style: Style, *, first: bool) -> None:
    """Unless it is the `first`, it leaves what is there wherever that says more."""
    # The map has about 720 rows, so in a taller frame a square of four pixels shares one look-up.
    stride = 2 if layer.size[1] > 900 and layer.size[0] % 2 == 0 else 1
    left, top, right, bottom = (np.rint(np.multiply(warp.box, layer.size * 2)).astype(int) // stride).tolist()
    width, rows = right - left, bottom - top
    if not (width and rows):
        return
    across = width / (warp.source.shape[1] - 2)
    down = rows / (len(warp.source) - 2)
    source = cv2.resize(warp.source, None, fx=across, fy=down)[round(down) :, round(across) :][:rows, :width]
    shown = cv2.threshold(cv2.resize(warp.shown, (width, rows)), 127, 255, cv2.THRESH_BINARY)[1]
    # As floats, which every OpenCV can remap. The nearest pixel is copied bit for bit.
    pixels = cv2.remap(warp.canvas.view(np.float32), source, None, cv2.INTER_NEAREST)
    target = layer.pixels.view(np.float32)[top * stride : bottom * stride, left * stride : right * stride, 0]
    if first:
        under = np.zeros_like(pixels)
    else:
        under = target[::stride, ::stride].copy()
        painted = pixels.view(np.int32) != 0
        new, old = (precedence(each.view(np.int32)[painted], style) for each in (pixels, under))
        painted[painted] = new >= old
        shown = shown & painted
    cv2.copyTo(pixels, shown, under)
    if stride == 2:  # each pair of pixels as one number, written to both its rows
        pairs = cv2.merge([under, under]).view(np.int64)[..., 0]
        target[::2].view(np.int64)[:] = target[1::2].view(np.int64)[:] = pairs
    else:
        target[:] = under
    layer.touch(left * stride, top * stride, right * stride, bottom * stride)


def draw_warps(layer: Layer, warps: tuple[Warp, ...], style: Style) -> None:
    for number, warp in enumerate(warps):
        draw_warp(layer, warp, style, first=not number)
