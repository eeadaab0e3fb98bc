"""A scan's points, summed into tiles in tissue coordinates, so that drawing never visits a point twice."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike, NDArray

from flimcart.tracking.tissue_view import TissueView

TILE = 128
CELL = 8  # the region search counts points in cells of this size
DOT_RADIUS = 2.5
MAX_CHANNELS = 4
MAX_TILES = 1024  # 18 full views, and 0.7 GB if all were painted

# The planes of Tile.disks. Each pixel sums the disks that cover it.
CALLED, CANCER, SCORE, MEASURED, LIFETIME = range(5)

TileKey = tuple[int, int]


@dataclass
class Tile:
    disks: NDArray[np.float32] = field(
        default_factory=lambda: np.zeros((LIFETIME + MAX_CHANNELS, TILE, TILE), np.float32)
    )
    # The latest call at each pixel: 0 none, 1 healthy, 2 cancer.
    dots: NDArray[np.uint8] = field(default_factory=lambda: np.zeros((TILE, TILE), np.uint8))
    # The same planes again, of the called points whose centre is in each cell.
    cells: NDArray[np.float32] = field(
        default_factory=lambda: np.zeros((LIFETIME + MAX_CHANNELS, TILE // CELL, TILE // CELL), np.float32)
    )
    revision: int = 0


class TissueMap:
    """Sums of hard disks. Time and memory depend on the area scanned, not on the number of points."""

    def __init__(self, radius: float) -> None:
        self.radius = radius
        self.tiles: dict[TileKey, Tile] = {}
        self.points = 0
        self.points_refused = 0  # for lack of room

    def add(self, x: float, y: float, score: float | None, lifetimes_ns: ArrayLike) -> None:
        """Add a point. It adds a call if it has a score, and lifetimes if it has all of them."""
        values = np.zeros(LIFETIME + MAX_CHANNELS, np.float32)
        called = score is not None and np.isfinite(score)
        if score is not None and called:
            values[:MEASURED] = 1, score > 0, score
        lifetimes = np.asarray(lifetimes_ns, np.float32)[:MAX_CHANNELS]
        if lifetimes.size and np.isfinite(lifetimes).all():
            values[MEASURED] = 1
            values[LIFETIME : LIFETIME + lifetimes.size] = lifetimes
        if not values.any():
            return
        reach = max(self.radius, DOT_RADIUS)
        spans = [
            (across, down) for across in _spans(x - reach, x + reach) for down in _spans(y - reach, y + reach)
        ]
        if len(self.tiles) + sum((i, j) not in self.tiles for (i, _), (j, _) in spans) > MAX_TILES:
            self.points_refused += 1
            return
        self.points += 1
        for (i, columns), (j, rows) in spans:
            tile = self.tiles.get((i, j)) or self.tiles.setdefault((i, j), Tile())
            dx = np.arange(columns.start, columns.stop) + (i * TILE - x)
            dy = np.arange(rows.start, rows.stop) + (j * TILE - y)
            squared = dx**2 + dy[:, None] ** 2
            tile.disks[:, rows, columns] += values[:, None, None] * (squared <= self.radius**2)
            if called:
                tile.dots[rows, columns][squared <= DOT_RADIUS**2] = 1 + values[CANCER]
            tile.revision = self.points
        (i, column), (j, row) = divmod(round(x), TILE), divmod(round(y), TILE)
        self.tiles[i, j].cells[:, row // CELL, column // CELL] += values * called

    def tiles_in(self, view: TissueView) -> list[TileKey]:
        low, high = view.nodes.min(axis=(0, 1)) // TILE, view.nodes.max(axis=(0, 1)) // TILE
        return [(i, j) for i, j in self.tiles if low[0] <= i <= high[0] and low[1] <= j <= high[1]]


def _spans(low: float, high: float) -> Iterator[tuple[int, slice]]:
    """Split the whole numbers from `low` to `high` among tiles."""
    first, last = int(np.ceil(low)), int(np.floor(high))
    for index in range(first // TILE, last // TILE + 1):
        yield index, slice(max(first - index * TILE, 0), min(last + 1 - index * TILE, TILE))
