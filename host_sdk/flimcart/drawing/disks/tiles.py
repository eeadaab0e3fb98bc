"""A map's points as hard disks, summed into square tiles of tissue, so that no point is visited twice."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from flimcart.case.point_rows import MAX_CHANNELS, Rows, is_placed
from flimcart.case.tissue_map import MAX_TILES, TILE
from flimcart.drawing.disks.border import MARGIN, SCALE, inside_border
from flimcart_protocol.calls import is_cancer

DOT_RADIUS = 2.5  # tissue units

# The planes of Tile.disks. Each pixel sums the disks that cover it. There is a LIFETIME for each channel.
CALLED, CANCER, SCORE, MEASURED, LIFETIME = range(5)

# The bits of Tile.traces.
VISITED = 1
CANCER_DOT = 2

# The values of Tile.dots, other than 0 for none.
_LATEST_HEALTHY = 1
_LATEST_CANCER = 2

_PIXELS_AT_ONCE = 100_000  # of the disks in a batch of points
_SURVEYED_SIDE = TILE // SCALE


class TileKey(NamedTuple):
    piece: int
    column: int
    row: int


def _plane(side: int = TILE) -> NDArray[np.uint8]:
    return np.zeros((side, side), np.uint8)


@dataclass
class Tile:
    """It has a pixel for each tissue unit. `revision` counts its changes."""

    disks: NDArray[np.float32] = field(
        default_factory=lambda: np.zeros((LIFETIME + MAX_CHANNELS, TILE, TILE), np.float32)
    )
    dots: NDArray[np.uint8] = field(default_factory=_plane)  # the latest call
    traces: NDArray[np.uint8] = field(default_factory=_plane)
    # From 0 outside the scan's border to 255 inside, at the border's scale, with a pixel more on each side.
    inside: NDArray[np.uint8] = field(default_factory=lambda: _plane(_SURVEYED_SIDE + 2))
    revision: int = 0


class DiskTiles:
    """One map's tiles. The time to draw them depends on the area scanned, not on the number of points."""

    def __init__(self, radius: float) -> None:
        self.radius = radius
        self.tiles: dict[TileKey, Tile] = {}
        self.rows_taken = 0
        self._rows_surveyed = 0
        self._reach = max(radius, DOT_RADIUS)
        self._steps = np.arange(int(2 * self._reach) + 1)  # across the square round a disk

    def catch_up(self, rows: Rows) -> None:
        """Add those of a map's rows that are new."""
        batch_size = max(_PIXELS_AT_ONCE // len(self._steps) ** 2, 1)
        for first in range(self.rows_taken, len(rows), batch_size):
            batch = rows[first : first + batch_size]
            for key, indices in self._by_tile(batch).items():
                self._add(key, batch if len(indices) == len(batch) else batch.take(indices))
        self.rows_taken = len(rows)

    def survey(self) -> None:
        """Bring the border of the scanned area up to date."""
        if self._rows_surveyed != self.rows_taken:
            self._rows_surveyed = self.rows_taken
            for cluster in _clusters(set(self.tiles)):
                self._survey(cluster)

    def _by_tile(self, rows: Rows) -> dict[TileKey, list[int]]:
        """For each tile, the indices of the rows whose disks reach it."""
        by_tile: dict[TileKey, list[int]] = {}
        places = rows["xy"].tolist()
        pieces = rows["piece"].tolist()
        for index in np.flatnonzero(is_placed(rows)).tolist():
            x, y = places[index]
            for column, row in product(self._tiles_reached(x), self._tiles_reached(y)):
                by_tile.setdefault(TileKey(pieces[index], column, row), []).append(index)
        return by_tile

    def _tiles_reached(self, middle: float) -> range:
        return range(math.ceil(middle - self._reach) // TILE, math.floor(middle + self._reach) // TILE + 1)

    def _add(self, key: TileKey, rows: Rows) -> None:
        tile = self._tile(key)
        tile.revision += 1
        # These are (points, x and y, steps), and then (points, down, across).
        xy = (rows["xy"] - (key.column * TILE, key.row * TILE))[..., None]
        pixels = np.ceil(xy - self._reach).astype(int) + self._steps
        squares = np.where((pixels >= 0) & (pixels < TILE), (pixels - xy) ** 2, np.inf)
        squared_distances = squares[:, 0, None] + squares[:, 1, :, None]
        indices = pixels[:, 0, None] + TILE * pixels[:, 1, :, None]

        in_disk = squared_distances <= self.radius**2
        covered = indices[in_disk]
        areas = in_disk.sum(axis=(1, 2))
        for plane, values in zip(tile.disks, _summed_values(rows), strict=False):
            np.add.at(plane.reshape(-1), covered, values.repeat(areas))
        tile.traces.reshape(-1)[covered] |= VISITED

        in_dot = (squared_distances <= DOT_RADIUS**2) & np.isfinite(rows["score"])[:, None, None]
        dotted = indices[in_dot]
        cancer = np.repeat(is_cancer(rows["score"]), in_dot.sum(axis=(1, 2)))
        tile.dots.reshape(-1)[dotted] = np.where(cancer, _LATEST_CANCER, _LATEST_HEALTHY)
        tile.traces.reshape(-1)[dotted[cancer]] |= CANCER_DOT

    def _tile(self, key: TileKey) -> Tile:
        if key not in self.tiles:
            self.tiles[key] = Tile()
        return self.tiles[key]

    def _survey(self, keys: list[TileKey]) -> None:
        """Find the border round a cluster of tiles, and give each tile its part."""
        side = _SURVEYED_SIDE
        sparse = np.s_[SCALE // 2 :: SCALE]
        piece, first_column, first_row = np.min(keys, axis=0).tolist()
        _, columns, rows = (np.ptp(keys, axis=0) + 1).tolist()
        visited = np.zeros((rows * side + 2 * MARGIN, columns * side + 2 * MARGIN), np.uint8)
        for key in keys:
            left = (key.column - first_column) * side + MARGIN
            top = (key.row - first_row) * side + MARGIN
            visited[top : top + side, left : left + side] = self.tiles[key].traces[sparse, sparse] & VISITED
        inside = inside_border(visited)
        for column, row in product(range(columns), range(rows)):
            key = TileKey(piece, first_column + column, first_row + row)
            left = column * side + MARGIN
            top = row * side + MARGIN
            part = inside[top - 1 : top + side + 1, left - 1 : left + side + 1]
            if key in self.tiles or (part.any() and len(self.tiles) < MAX_TILES):
                tile = self._tile(key)
                if not np.array_equal(tile.inside, part):
                    tile.inside = part.copy()
                    tile.revision += 1


def _summed_values(rows: Rows) -> NDArray[np.float32]:
    """What each point adds to the planes of `Tile.disks`: (planes, points)."""
    channels = int(rows["channels"].max())
    values = np.zeros((LIFETIME + channels, len(rows)), np.float32)
    called = np.isfinite(rows["score"])
    values[CALLED] = called
    values[CANCER] = is_cancer(rows["score"])
    values[SCORE] = np.where(called, rows["score"], 0)
    lifetimes_ns = rows["lifetimes_ns"].T[:channels]
    known = np.isfinite(lifetimes_ns)
    measured = (known.sum(axis=0) == rows["channels"]) & (rows["channels"] > 0)
    values[MEASURED] = measured
    values[LIFETIME:] = np.where(known & measured, lifetimes_ns, 0)
    return values


def _clusters(keys: set[TileKey]) -> Iterator[list[TileKey]]:
    """Groups of tiles that touch."""
    while keys:
        cluster = [keys.pop()]
        for piece, column, row in cluster:  # which grows as this goes
            around = product((column - 1, column, column + 1), (row - 1, row, row + 1))
            touching = keys & {TileKey(piece, *each) for each in around}
            keys -= touching
            cluster += touching
        yield cluster
