"""Carries the smooth maps from the tissue into a frame.

Each piece of tissue has a flat picture. That is read at the view's coarse grid over the frame, and only the
small result is enlarged, so a wash costs little at any frame size.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np
from cv2.typing import MatLike

from flimcart.case.judging import Judged
from flimcart.case.point_rows import Rows, is_placed
from flimcart.case.snapshot import CaseSnapshot
from flimcart.drawing.boxes import Shares, in_pixels, part_of
from flimcart.drawing.captions import Picture
from flimcart.drawing.layer import Layer
from flimcart.drawing.style import MapType, Style
from flimcart.drawing.washes.carrying import LaidWash
from flimcart.drawing.washes.flats import SMOOTHING, Flat, SmoothMap, Tint
from flimcart.drawing.washes.grid import CELL, MAX_CELLS, Extent, Grid
from flimcart.tracking.patch_view import PatchView
from flimcart.tracking.patches.sheets import pieces_drawn
from flimcart.tracking.tissue_view import Sheet, TissueView, grid_pixels

_POINTS_BEHIND = 16  # an eighth of a second
_SHARE_BEHIND = 0.02  # of a short scan's points
_TINT_ROWS = 360  # at least; a faint tint needs no more, however tall the frame
_SMOOTH_MAP_ROWS = 540
_NEIGHBOURS = np.ones((3, 3), np.uint8)


class Wash(NamedTuple):
    """A small RGBA picture, and the part of the frame that it is stretched over."""

    pixels: Picture
    box: Shares
    frame_rows: int  # the detail that it is drawn with

    def draw(self, layer: Layer) -> None:
        """Fill its box of a layer, in place of whatever is there."""
        left, top, right, bottom = in_pixels(self.box, layer.size)
        if left >= right or top >= bottom:
            return
        block_px = max(layer.size[1] // self.frame_rows, 1)
        blocks = (math.ceil((right - left) / block_px), math.ceil((bottom - top) / block_px))
        layer.fill_with_blocks((left, top, right, bottom), cv2.resize(self.pixels, blocks), block_px)


class Washes:
    """Keeps one map's flat pictures up with its points and its finding."""

    def __init__(self, radius: float) -> None:
        self._radius = radius
        self._of: tuple[object, Style] | None = None  # the map's key, and the style
        self._judged: Judged | None = None
        self._rows_taken = 0
        self._extents: dict[int, Extent] = {}  # of each piece's points
        self._flats: dict[int, Flat] = {}
        self._laid: dict[str, LaidWash] = {}  # by eye

    def wash(self, case: CaseSnapshot, style: Style, view: TissueView, eye: str) -> Wash | None:
        """The latest map in this view, or None if none of it shows. `eye` names the view's run of frames."""
        self._follow(case, style)
        # A long scan is painted every few points. The last of them come with a new finding.
        behind = len(case.rows) - self._rows_taken
        most_behind = min(_POINTS_BEHIND, int(_SHARE_BEHIND * len(case.rows)))
        cells = None
        if behind <= most_behind and eye in self._laid and isinstance(view, PatchView):
            cells = self._laid[eye].carried_to(view)
        if cells is None:
            if 2 * behind > most_behind:
                self._take_rows(case)
            cells = self._lay_afresh(case, style, view)
            if isinstance(view, PatchView):
                self._laid[eye] = LaidWash(cells, view)
        frame_rows = _TINT_ROWS if style.map_type == MapType.FINDING else _SMOOTH_MAP_ROWS
        return _trimmed(cells, view.clear, frame_rows)

    def _lay_afresh(self, case: CaseSnapshot, style: Style, view: TissueView) -> Picture:
        """An RGBA grid over the frame."""
        x, y = grid_pixels(view.size)
        cells = np.zeros((len(y), len(x), 4), np.uint8)
        for sheet in view.sheets():
            for piece in pieces_drawn(sheet):
                flat = self._flat(piece, sheet, case, style)
                if flat:
                    _lay(cells, flat, sheet)
        return cells

    def _follow(self, case: CaseSnapshot, style: Style) -> None:
        """Drop whatever a new map, style or finding has outdated."""
        is_new_map = self._of != (case.map_key, style) or len(case.rows) < self._rows_taken
        if is_new_map:
            self._of = (case.map_key, style)
            self._rows_taken = 0
            self._extents = {}
        if is_new_map or case.judged is not self._judged:
            self._judged = case.judged
            if is_new_map or style.map_type == MapType.FINDING:
                self._flats = {}
            self._take_rows(case)

    def _take_rows(self, case: CaseSnapshot) -> None:
        self._laid = {}
        new = case.rows[self._rows_taken :]
        self._rows_taken = len(case.rows)
        for piece in set(new["piece"].tolist()):
            own = _placed_on(new, piece)
            if len(own):
                extent = Extent.of(own["xy"])
                self._extents[piece] = extent.joined(self._extents.get(piece, extent))
                if piece in self._flats:
                    self._flats[piece].add(own)

    def _flat(self, piece: int, sheet: Sheet, case: CaseSnapshot, style: Style) -> Flat | None:
        """A piece's flat picture. That of a very large piece covers only what the sheet can show."""
        if piece not in self._extents:
            return None
        margin = self._radius + 3 * SMOOTHING
        extent = self._extents[piece].widened(margin)
        if extent.longer_side > CELL * MAX_CELLS / 2:
            extent = extent.within(Extent.of(sheet.tissue.reshape(-1, 2)).widened(margin))
        if extent.is_empty:
            return None
        grid = Grid.over(extent)
        if piece not in self._flats or not self._flats[piece].grid.serves_for(grid):
            self._flats[piece] = self._paint_afresh(grid, piece, case, style)
        return self._flats[piece]

    def _paint_afresh(self, grid: Grid, piece: int, case: CaseSnapshot, style: Style) -> Flat:
        rows = case.rows[: self._rows_taken]
        flat: Flat
        if style.map_type == MapType.FINDING:
            flat = Tint(grid, style, self._radius, case.judged, piece)
            if case.judged.has_a_say:
                rows = rows[case.judged.points :]
        else:
            flat = SmoothMap(grid, style, self._radius)
        flat.add(_placed_on(rows, piece))
        return flat


def _placed_on(rows: Rows, piece: int) -> Rows:
    own = (rows["piece"] == piece) & is_placed(rows)
    return rows if own.all() else rows.take(np.flatnonzero(own))


def _lay(cells: Picture, flat: Flat, sheet: Sheet) -> None:
    """Add a flat picture to the grid over the frame. Where pieces overlap, the more opaque is shown."""
    grid = flat.grid
    source = (sheet.tissue.view(np.complex64) - complex(grid.left, grid.top)).view(np.float32)
    source *= 1 / grid.cell
    part = cv2.remap(flat.pixels, source, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
    part[..., 3] *= sheet.shown
    left = round(sheet.box[0] * cells.shape[1])
    top = round(sheet.box[1] * cells.shape[0])
    under = cells[top : top + part.shape[0], left : left + part.shape[1]]
    cv2.copyTo(part, (part[..., 3] >= under[..., 3]).view(np.uint8), under)


def _trimmed(cells: Picture, clear: MatLike | None, frame_rows: int) -> Wash | None:
    """The painted part, with nothing on instruments. `clear` spans the frame, and is 0 on those."""
    coloured = cv2.dilate(cv2.extractChannel(cells, 3), _NEIGHBOURS)  # colours go on for one cell only
    left, top, width, height = cv2.boundingRect(coloured)
    if not width:
        return None
    window = np.s_[top : top + height, left : left + width]
    pixels = cv2.copyTo(cells[window], coloured[window])
    rows, columns = cells.shape[:2]
    box = (left / columns, top / rows, (left + width) / columns, (top + height) / rows)
    if clear is not None:
        free = part_of(clear, box)
        if free.size and cv2.countNonZero(free) < free.size:
            pixels = cv2.resize(pixels, free.shape[::-1])
            pixels[..., 3] *= free > 0
    return Wash(np.asarray(pixels, np.uint8), box, frame_rows)
