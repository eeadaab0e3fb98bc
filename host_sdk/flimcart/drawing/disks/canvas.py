"""Lays a map's painted tiles flat on canvases in tissue coordinates, and repaints only those that change."""

from dataclasses import dataclass, field

import cv2
import numpy as np
from cv2.typing import MatLike

from flimcart.case.snapshot import CaseSnapshot
from flimcart.case.tissue_map import TILE
from flimcart.drawing.boxes import part_of
from flimcart.drawing.disks.tile_paint import PackedPixels, paint_tile
from flimcart.drawing.disks.tiles import DiskTiles, TileKey
from flimcart.drawing.disks.warp import Warp
from flimcart.drawing.style import Style
from flimcart.tracking.patches.sheets import pieces_drawn
from flimcart.tracking.tissue_view import Sheet, TissueView

MAX_CANVASES = 8


@dataclass
class _Canvas:
    """A block of one piece's tiles."""

    first: TileKey  # at its top left
    pixels: PackedPixels
    revisions: dict[TileKey, int] = field(default_factory=dict)  # of the tiles, as they are on it


class Canvases:
    """Keeps one map of disks up with its points. `radius` is a disk's, in tissue units."""

    def __init__(self, radius: float) -> None:
        self._disks = DiskTiles(radius)
        self._map_key: object = None
        self._surveyed_with: object = None  # a finding
        self._style: Style | None = None
        self._painted: dict[TileKey, tuple[int, PackedPixels]] = {}  # each with its revision
        self._canvases: dict[tuple[TileKey, TileKey], _Canvas] = {}  # the one used last comes last

    def warps(self, case: CaseSnapshot, style: Style, view: TissueView) -> tuple[Warp, ...]:
        """The latest map in this view: a warp for each piece of tissue that shows."""
        self._catch_up(case, style)
        pieces = {key.piece for key in self._disks.tiles}
        warps = []
        for sheet in view.sheets():
            for piece in pieces_drawn(sheet):
                canvas = self._canvas_for(sheet, piece, style) if piece in pieces else None
                if canvas:
                    warps.append(_warp(canvas, sheet, view.clear))
        return tuple(warps)

    def _catch_up(self, case: CaseSnapshot, style: Style) -> None:
        is_new_map = self._map_key is not case.map_key or self._disks.rows_taken > len(case.rows)
        if is_new_map:
            self._disks = DiskTiles(self._disks.radius)
            self._map_key = case.map_key
        if is_new_map or style != self._style:
            self._style = style
            self._painted = {}
            self._canvases = {}
        self._disks.catch_up(case.rows)
        if is_new_map or self._surveyed_with is not case.judged:  # the border keeps pace with the finding
            self._surveyed_with = case.judged
            self._disks.survey()

    def _canvas_for(self, sheet: Sheet, piece: int, style: Style) -> _Canvas | None:
        """One with all of a piece's tiles that the sheet can show, up to date. None if there are none."""
        x, y = cv2.split(sheet.tissue)
        left, right = (end // TILE for end in cv2.minMaxLoc(x)[:2])
        top, bottom = (end // TILE for end in cv2.minMaxLoc(y)[:2])
        keys = [
            key
            for key in self._disks.tiles
            if key.piece == piece and left <= key.column <= right and top <= key.row <= bottom
        ]
        if not keys:
            return None
        _, columns, rows = zip(*keys, strict=True)
        first = TileKey(piece, min(columns), min(rows))
        canvas = self._canvas(first, TileKey(piece, max(columns), max(rows)))
        for key in keys:
            revision = self._disks.tiles[key].revision
            if canvas.revisions.get(key) != revision:
                canvas.revisions[key] = revision
                left_px = (key.column - first.column) * TILE
                top_px = (key.row - first.row) * TILE
                canvas.pixels[top_px : top_px + TILE, left_px : left_px + TILE] = self._picture(key, style)
        return canvas

    def _canvas(self, first: TileKey, last: TileKey) -> _Canvas:
        canvas = self._canvases.pop((first, last), None)
        if canvas is None:
            shape = ((last.row - first.row + 1) * TILE, (last.column - first.column + 1) * TILE)
            canvas = _Canvas(first, np.zeros(shape, np.int32))
        if len(self._canvases) >= MAX_CANVASES:
            del self._canvases[next(iter(self._canvases))]
        self._canvases[first, last] = canvas
        return canvas

    def _picture(self, key: TileKey, style: Style) -> PackedPixels:
        tile = self._disks.tiles[key]
        if key not in self._painted or self._painted[key][0] != tile.revision:
            self._painted[key] = tile.revision, paint_tile(tile, style)
        return self._painted[key][1]


def _warp(canvas: _Canvas, sheet: Sheet, clear: MatLike | None) -> Warp:
    """`clear` spans the frame, and is 0 on instruments."""
    shown: MatLike = sheet.shown.view(np.uint8) * np.uint8(255)
    if clear is not None:
        free = part_of(clear, sheet.box)
        if free.size:
            shown = cv2.min(cv2.resize(shown, free.shape[::-1]), free)
    corner = complex(canvas.first.column, canvas.first.row) * TILE
    source = (sheet.tissue.view(np.complex64) - corner).view(np.float32)
    # One node beyond each edge, because cv2.resize does not extrapolate.
    mirrored = cv2.copyMakeBorder(source, 1, 1, 1, 1, cv2.BORDER_REFLECT_101)
    held = cv2.copyMakeBorder(source, 1, 1, 1, 1, cv2.BORDER_REPLICATE)
    return Warp(canvas.pixels, sheet.box, np.asarray(2 * held - mirrored, np.float32), shown)
