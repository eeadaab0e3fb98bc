"""Which tissue each pixel of one frame shows."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from cv2.typing import MatLike
from numpy.typing import ArrayLike, NDArray

from flimcart.tracking.anchors import UNNAMED
from flimcart.tracking.node_grid import NodeGrid

Positions = NDArray[np.float64]
Places = NDArray[np.complex128]  # x + iy
Flags = NDArray[np.bool_]
Numbers = NDArray[np.float64]

TISSUE_UNITS_PER_HEIGHT = 720  # so a tissue unit is a pixel of the first frame, at 720p
KNOWN_MARGIN = 0.15  # how far outside the frame a position is still given, in frame heights
GRID_ROWS = 90  # of a `Sheet`
MAX_MISS = 3  # tissue units; a pixel whose tissue is further than this from what was sought is no answer

# The steps by which a pixel is sought for some tissue. Short ones settle where the map is much stretched.
QUICK_GAINS = (1.0, 1.0, 0.8)
EXACT_GAINS = (1.0,) * 4 + (0.6,) * 8 + (0.3,) * 8


class Sheet(NamedTuple):
    """Tissue coordinates at part of the grid that `grid_pixels` gives."""

    box: tuple[float, float, float, float]  # the part's left, top, right and bottom, from 0 to 1
    tissue: NDArray[np.float32]  # (rows, columns, 2)
    shown: NDArray[np.bool_]
    piece: int = UNNAMED
    main: bool = True  # bare coordinates are taken to lie on it


@dataclass(frozen=True)
class TissueView:
    """A smooth map between a frame's pixels and tissue coordinates, which stay with the tissue.

    `nodes` (rows, columns, 2) holds the tissue coordinates at a regular grid that spans the frame from edge
    to edge. `size` is the frame's width and height.
    """

    nodes: Positions
    size: tuple[int, int]

    @cached_property
    def grid(self) -> NodeGrid:
        """The same map, from places that are measured from the frame's corner."""
        return NodeGrid(self.nodes, self.size)

    @property
    def clear(self) -> MatLike | None:
        """A small picture that is 0 where something has come between the camera and the tissue."""
        return None

    @classmethod
    def still(cls, size: tuple[int, int]) -> "TissueView":
        """The view of tissue that does not move."""
        corners = np.array([[(0, 0), (1, 0)], [(0, 1), (1, 1)]]) * size
        return cls(corners * (TISSUE_UNITS_PER_HEIGHT / size[1]) - 0.5, size)

    def tissue_at(self, xy_px: ArrayLike) -> Positions:
        """Tissue coordinates of pixels, (..., 2)."""
        return self.grid.at(np.asarray(xy_px, np.float64) + 0.5)

    def pixels_of(self, tissue_xy: ArrayLike, *, hidden: bool = False) -> Positions:
        """Pixels of tissue coordinates, (n, 2). NaN for tissue that is far out of view."""
        return self._solve(tissue_xy, EXACT_GAINS, MAX_MISS)

    def sight(self, anchors: ArrayLike) -> tuple[Positions, Flags]:
        """The likeliest pixel of each anchor, as `pixels_of` gives with `hidden`, and whether it is shown."""
        pixels = self.pixels_of(anchors, hidden=True)
        return pixels, np.isfinite(pixels[:, 0])

    def zoom_at(self, anchors: ArrayLike) -> Positions:
        """Pixels for one tissue unit, at each of these places."""
        (across_x, across_y), (down_x, down_y) = self.grid.slope
        zoom = abs(across_x * down_y - across_y * down_x) ** -0.5
        return np.full(np.size(anchors) // 2, zoom)

    def hidden_pixels(self) -> Positions:
        """Where there is tissue of the map that cannot be shown."""
        return np.zeros((0, 2))

    def is_clear(self, places: Positions) -> NDArray[np.bool_]:
        """Whether each of these places, from 0 to 1, is free of instruments."""
        if self.clear is None:
            return np.ones(len(places), bool)
        extent = self.clear.shape[::-1]
        columns, rows = np.fmin(np.fmax(places * extent, 0), np.subtract(extent, 1)).astype(int).T
        return np.asarray(self.clear[rows, columns] > 0)

    def sheets(self) -> list[Sheet]:
        """The tissue at a fine grid over the frame, for drawing."""
        x, y = grid_pixels(self.size)
        tissue = self.grid.at(np.dstack(np.meshgrid(x, y)))
        return [Sheet((0, 0, 1, 1), tissue.astype(np.float32), np.ones(tissue.shape[:2], bool))]

    def slope(self) -> Positions:
        """(2, 2): the tissue's mean step for one pixel across, and for one down."""
        return self.grid.slope

    def _solve(self, tissue_xy: ArrayLike, gains: tuple[float, ...], max_miss: float) -> Positions:
        """The pixels of this tissue. NaN where it is far out of view, or no pixel shows it."""
        tissue = np.asarray(tissue_xy, np.float64).reshape(-1, 2)
        places = self.grid.solve(tissue, gains)
        miss_x, miss_y = (self.grid.at(places) - tissue).T
        middle = np.divide(self.size, 2)
        near_x, near_y = (abs(places - middle) < middle + KNOWN_MARGIN * self.size[1]).T
        known = near_x & near_y & (np.hypot(miss_x, miss_y) < max_miss)
        return np.where(known[:, None], places - 0.5, np.nan)


def grid_pixels(size: tuple[int, int]) -> tuple[Positions, Positions]:
    """The middles of a frame's columns and rows of small squares, in pixels from its corner."""
    columns = max(round(GRID_ROWS * size[0] / size[1]), 2)
    return (np.arange(columns) + 0.5) * size[0] / columns, (np.arange(GRID_ROWS) + 0.5) * size[1] / GRID_ROWS
