"""The paper's overlay: a disk for each point, averaged where disks overlap, and blended with the video."""

from dataclasses import dataclass
from enum import StrEnum

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from flimcart.drawing.captions import BLACK, WHITE, Colour, Picture, draw_colour_bar, draw_label
from flimcart.mapping.regions import Region, find_regions
from flimcart.mapping.tissue_map import (
    CALLED,
    CANCER,
    LIFETIME,
    MAX_CHANNELS,
    MEASURED,
    SCORE,
    TILE,
    Tile,
    TileKey,
    TissueMap,
)
from flimcart.tracking.tissue_view import NODE_STEP_PX, PixelMap, TissueView, resample_grid

LEVELS = 255
REGION_INTERVAL_FRAMES = 8
MAX_OUTLINES = 9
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
    outlines: bool = True

    def __post_init__(self) -> None:
        low, high = self.lifetime_range_ns
        if not (
            0 <= self.opacity <= 1
            and 1 <= self.channel <= MAX_CHANNELS
            and low < high
            and self.score_limit > 0
        ):
            raise ValueError(f"opacity is 0 to 1, channel 1 to {MAX_CHANNELS}, and ranges must rise: {self}")

    def colours(self) -> NDArray[np.uint8]:
        """The scale's BGR colours, from low to high."""
        if self.map_type == MapType.LIFETIME:
            scale = cv2.COLORMAP_TURBO if self.palette == Palette.STANDARD else cv2.COLORMAP_CIVIDIS
            column = np.arange(LEVELS, dtype=np.uint8)[:, None]
            return np.asarray(cv2.applyColorMap(column, scale), np.uint8)[:, 0]
        healthy, cancer = CALL_COLOURS[self.palette]
        if self.map_type == MapType.SCORE:  # white at the threshold
            ramp = np.vstack([np.linspace(healthy, 255, 128), np.linspace(255, cancer, 128)[1:]])
        else:
            ramp = np.linspace(healthy, cancer, LEVELS)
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
        self._table = _colour_table(self.style)
        self._regions: list[Region] = []
        self._regions_at = self._drawn_points = self._draws = 0

    def clear(self) -> None:
        """Start the map of a new scan."""
        self.map = TissueMap(self.map.radius)
        self._painted.clear()
        self._regions, self._regions_at = [], 0

    def add(self, xy: ArrayLike, score: float | None, lifetimes_ns: ArrayLike = ()) -> None:
        """Add one point. A score above 0 is cancer. With no score it has no call; at NaN it is not drawn."""
        x, y = np.asarray(xy, np.float64).ravel()
        if np.isfinite(x + y):
            self.map.add(float(x), float(y), score, lifetimes_ns)

    def draw(self, frame: Picture, view: TissueView | None) -> None:
        """Blend the map into a BGR frame, in place. With no view, as when tracking is lost, draw no map."""
        if self.style != self._painted_style:
            self._painted_style, self._table = self.style, _colour_table(self.style)
            self._painted.clear()
        if view is not None:
            view = TissueView(view.nodes, (frame.shape[1], frame.shape[0]))
            self._draw_map(frame, view)
            if self.style.outlines:
                self._draw_outlines(frame, view)
        style = self.style
        if style.map_type == MapType.SCORE:
            limit = style.score_limit
            draw_colour_bar(frame, style.colours(), "score", f"{-limit:g} healthy", f"+{limit:g} cancer")
        elif style.map_type == MapType.LIFETIME:
            low, high = (f"{value:g} ns" for value in style.lifetime_range_ns)
            draw_colour_bar(frame, style.colours(), f"lifetime {style.channel}", low, high)

    def regions(self) -> list[Region]:
        """The connected suspicious regions, largest first. They are in tissue coordinates."""
        if self._regions_at != self.map.points:
            self._regions, self._regions_at = find_regions(self.map), self.map.points
        return self._regions

    @property
    def shown_regions(self) -> list[Region]:
        """The regions as last outlined. While points arrive, they may be a few frames old."""
        return self._regions

    def _draw_map(self, frame: Picture, view: TissueView) -> None:
        if not (keys := self.map.tiles_in(view)):
            return
        first = np.min(keys, axis=0)
        columns, rows = np.max(keys, axis=0) - first + 1
        canvas = np.zeros((rows * TILE, columns * TILE), np.uint8)
        for key in keys:
            left, top = (key - first) * TILE
            canvas[top : top + TILE, left : left + TILE] = self._paint(key)

        # The map has about 720 rows, so in a taller frame neighbouring rows share one look-up.
        stride = max((frame.shape[0] + 360) // 720, 1)
        width, height = view.size
        size, nodes = (width, -(-height // stride)), view.nodes - first * TILE
        source = PixelMap(
            lambda x, y: resample_grid(nodes, (x + 0.5) / width, (y + 0.5) * stride / height), size
        )
        on_canvas = ((source.nodes > -1) & (source.nodes < canvas.shape[::-1])).all(axis=-1)
        opacity = 1.0 if self.style.map_type == MapType.POINTS else self.style.opacity
        for top in range(0, size[1], BAND_PX):
            used = np.flatnonzero(on_canvas[top // NODE_STEP_PX : (top + BAND_PX) // NODE_STEP_PX + 2].any(0))
            if not used.size:
                continue
            left = max(used[0] - 2, 0) * NODE_STEP_PX
            band = frame[top * stride : (top + BAND_PX) * stride, left : (used[-1] + 1) * NODE_STEP_PX]
            window = source.window(left, top, *band[::stride].shape[1::-1])
            levels = cv2.remap(canvas, window, None, cv2.INTER_NEAREST)
            colours = cv2.applyColorMap(levels, self._table)
            for phase in range(min(stride, len(band))):
                video = band[phase::stride]
                blend = cv2.addWeighted(video, 1 - opacity, colours[: len(video)], opacity, 0)
                cv2.copyTo(blend, levels[: len(video)], video)

    def _draw_outlines(self, frame: Picture, view: TissueView) -> None:
        if self._draws % REGION_INTERVAL_FRAMES == 0 or self._drawn_points == self.map.points:
            self.regions()
        self._draws, self._drawn_points = self._draws + 1, self.map.points
        weight = max(round(frame.shape[0] / 360), 1)
        for number, region in enumerate(self._regions[:MAX_OUTLINES], 1):
            outline = view.pixels_of(region.outline)
            known = np.isfinite(outline[:, 0])
            if known.any():
                line = [np.rint(outline[known] * 16).astype(np.int32)]
                cv2.polylines(frame, line, bool(known.all()), BLACK, 2 * weight, cv2.LINE_AA, 4)
                cv2.polylines(frame, line, bool(known.all()), WHITE, weight, cv2.LINE_AA, 4)
                x, y = outline[np.nanargmin(outline[:, 1])]
                draw_label(frame, str(number), (x, y - 2 * weight), (0.5, 1), BLACK, WHITE, 0.8)

    def _paint(self, key: TileKey) -> NDArray[np.uint8]:
        tile = self.map.tiles[key]
        if key not in self._painted or self._painted[key][0] != tile.revision:
            self._painted[key] = tile.revision, _levels(tile, self.style)
        return self._painted[key][1]


def _colour_table(style: Style) -> NDArray[np.uint8]:
    return np.insert(style.colours(), 0, 0, axis=0).reshape(LEVELS + 1, 1, 3)


def _levels(tile: Tile, style: Style) -> NDArray[np.uint8]:
    """Each pixel's place on the colour scale, from 1, or 0 where there is nothing to show."""
    if style.map_type == MapType.POINTS:
        return np.array([0, 1, LEVELS], np.uint8).take(tile.dots)
    count, total, low, high = {
        MapType.CALLS: (CALLED, CANCER, 0.0, 1.0),
        MapType.SCORE: (CALLED, SCORE, -style.score_limit, style.score_limit),
        MapType.LIFETIME: (MEASURED, LIFETIME + style.channel - 1, *style.lifetime_range_ns),
    }[style.map_type]
    mean = tile.disks[total] / np.maximum(tile.disks[count], 1)
    covered = tile.disks[total if style.map_type == MapType.LIFETIME else count] > 0
    return np.asarray(
        np.clip((mean - low) * ((LEVELS - 1) / (high - low)) + 1.5, 1, LEVELS) * covered, np.uint8
    )
