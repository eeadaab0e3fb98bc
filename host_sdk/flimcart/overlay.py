"""The paper's overlay: a disk for each point, averaged where disks overlap, and blended with the video."""

from dataclasses import dataclass
from enum import StrEnum

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from flimcart.captions import Colour, Frame, draw_colour_bar
from flimcart.tissue_map import CALLED, CANCER, LIFETIME, MEASURED, SCORE, TILE, Tile, TileKey, TissueMap
from flimcart.tissue_view import NODE_STEP_PX, PixelMap, TissueView

BAND_PX = 6 * NODE_STEP_PX  # bands stay in the CPU's cache, and skip the parts with no map


class MapType(StrEnum):
    CALLS = "calls"
    POINTS = "points"
    SCORE = "score"
    LIFETIME = "lifetime"


class Palette(StrEnum):
    STANDARD = "standard"
    COLOUR_BLIND = "colour-blind"


# Healthy, then cancer, in BGR. Blue and yellow differ in lightness too, and both stand out on red tissue.
CALL_COLOURS: dict[Palette, tuple[Colour, Colour]] = {
    Palette.STANDARD: ((40, 230, 0), (0, 0, 255)),
    Palette.COLOUR_BLIND: ((255, 110, 0), (0, 240, 255)),
}


@dataclass(frozen=True)
class Style:
    """How the map is drawn. Change it at any time with `dataclasses.replace`."""

    map_type: MapType = MapType.CALLS
    palette: Palette = Palette.STANDARD
    opacity: float = 0.5
    channel: int = 1  # of the lifetime map, from 1
    lifetime_range_ns: tuple[float, float] = (2.0, 6.0)
    score_limit: float = 1.0  # the score map runs from minus this to plus this

    def colours(self) -> NDArray[np.uint8]:
        """The scale's 256 BGR colours, from low to high."""
        if self.map_type == MapType.LIFETIME:
            scale = cv2.COLORMAP_TURBO if self.palette == Palette.STANDARD else cv2.COLORMAP_CIVIDIS
            return np.asarray(cv2.applyColorMap(np.arange(256, dtype=np.uint8), scale), np.uint8).reshape(
                256, 3
            )
        healthy, cancer = CALL_COLOURS[self.palette]
        if self.map_type == MapType.SCORE:  # white at the threshold
            ramp = np.vstack([np.linspace(healthy, 255, 128), np.linspace(255, cancer, 128)])
        else:
            ramp = np.linspace(healthy, cancer, 256)
        return np.rint(ramp).astype(np.uint8)


class Overlay:
    """One scan's map. Its positions are tissue coordinates: `TissueTracker.anchor` gives them.

    With no tracker, they are the pixels of a still picture scaled to a height of 720.
    """

    def __init__(self, style: Style | None = None, radius_px: float = 7.0) -> None:
        if not 1 <= radius_px <= 64:
            raise ValueError(f"radius_px is {radius_px}: use 1 to 64")
        self.style = style or Style()
        self.map = TissueMap(radius_px)
        self._painted: dict[TileKey, tuple[int, NDArray[np.uint8]]] = {}
        self._painted_style = self.style
        self._table = _blend_table(self.style)

    def clear(self) -> None:
        """Start the map of a new scan."""
        self.map = TissueMap(self.map.radius)
        self._painted.clear()

    def add(self, xy: ArrayLike, score: float | None, lifetimes_ns: ArrayLike = ()) -> None:
        """Add one point. A score above 0 is cancer. With no score it has no call; at NaN it is not drawn."""
        x, y = np.asarray(xy, np.float64).ravel()
        if np.isfinite(x + y):
            self.map.add(float(x), float(y), score, lifetimes_ns)

    def draw(self, frame: Frame, view: TissueView | None) -> None:
        """Blend the map into a BGR frame, in place. With no view, as when tracking is lost, draw no map."""
        if self.style != self._painted_style:
            self._painted_style, self._table = self.style, _blend_table(self.style)
            self._painted.clear()
        if view is not None:
            self._draw_map(frame, TissueView(view.nodes, (frame.shape[1], frame.shape[0])))
        style = self.style
        if style.map_type == MapType.SCORE:
            limit = style.score_limit
            draw_colour_bar(frame, style.colours(), "score", f"{-limit:g} healthy", f"+{limit:g} cancer")
        elif style.map_type == MapType.LIFETIME:
            low, high = (f"{value:g} ns" for value in style.lifetime_range_ns)
            draw_colour_bar(frame, style.colours(), f"lifetime {style.channel}", low, high)

    def _draw_map(self, frame: Frame, view: TissueView) -> None:
        low, high = view.nodes.min(axis=(0, 1)) // TILE, view.nodes.max(axis=(0, 1)) // TILE
        keys = [(i, j) for i, j in self.map.tiles if low[0] <= i <= high[0] and low[1] <= j <= high[1]]
        if not keys:
            return
        first = np.min(keys, axis=0)
        columns, rows = np.max(keys, axis=0) - first + 1
        canvas = np.zeros((rows * TILE, columns * TILE, 4), np.uint8)
        for key in keys:
            left, top = (key - first) * TILE
            canvas[top : top + TILE, left : left + TILE] = self._paint(key)

        source = PixelMap(lambda xy_px: view.tissue_at(xy_px) - first * TILE, view.size)
        on_canvas = ((source.nodes > -1) & (source.nodes < canvas.shape[1::-1])).all(axis=-1)
        for top in range(0, frame.shape[0], BAND_PX):
            used = np.flatnonzero(on_canvas[top // NODE_STEP_PX : (top + BAND_PX) // NODE_STEP_PX + 2].any(0))
            if not used.size:
                continue
            left = max(used[0] - 2, 0) * NODE_STEP_PX
            band = frame[top : top + BAND_PX, left : (used[-1] + 1) * NODE_STEP_PX]
            if band.size:
                paint = cv2.remap(
                    canvas, source.window(left, top, *band.shape[1::-1]), None, cv2.INTER_LINEAR
                )
                alpha = cv2.extractChannel(paint, 3)
                covered = cv2.multiply(band, cv2.cvtColor(alpha, cv2.COLOR_GRAY2BGR), scale=1 / 255)
                band[:] = cv2.add(cv2.subtract(band, covered), cv2.cvtColor(paint, cv2.COLOR_BGRA2BGR))

    def _paint(self, key: TileKey) -> NDArray[np.uint8]:
        tile = self.map.tiles[key]
        if key not in self._painted or self._painted[key][0] != tile.revision:
            self._painted[key] = tile.revision, self._table.take(_levels(tile, self.style), axis=0)
        return self._painted[key][1]


def _blend_table(style: Style) -> NDArray[np.uint8]:
    """BGRA for each level, with the colour already multiplied by the opacity. Level 256 is clear."""
    opacity = 1.0 if style.map_type == MapType.POINTS else min(max(style.opacity, 0), 1)
    table = np.zeros((257, 4), np.uint8)
    table[:256] = np.rint(np.column_stack([style.colours(), np.full(256, 255)]) * opacity)
    return table


def _levels(tile: Tile, style: Style) -> NDArray[np.intp]:
    if style.map_type == MapType.POINTS:
        return np.array([256, 0, 255]).take(tile.dots)
    count, total, low, high = {
        MapType.CALLS: (CALLED, CANCER, 0.0, 1.0),
        MapType.SCORE: (CALLED, SCORE, -style.score_limit, style.score_limit),
        MapType.LIFETIME: (MEASURED, LIFETIME + style.channel - 1, *style.lifetime_range_ns),
    }[style.map_type]
    mean = tile.disks[total] / np.maximum(tile.disks[count], 1)
    covered = tile.disks[total if style.map_type == MapType.LIFETIME else count] > 0
    return np.where(covered, np.clip((mean - low) * (255 / (high - low)) + 0.5, 0, 255), 256).astype(np.intp)
