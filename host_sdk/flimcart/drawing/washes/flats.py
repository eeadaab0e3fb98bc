"""A smooth map of one piece of tissue, painted flat on a grid in tissue coordinates.

New points repaint only the cells round them. Colours go on beyond where the alpha ends, so that nothing
darkens where they are interpolated.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable

import cv2
import numpy as np
from cv2.typing import MatLike
from numpy.typing import NDArray

from flimcart.case.judging import Judged
from flimcart.case.point_rows import Rows
from flimcart.drawing.captions import YELLOW, Colour, Picture
from flimcart.drawing.style import LEVELS, MapType, Style
from flimcart.drawing.washes.grid import Extent, Grid, Window
from flimcart.tracking.tissue_view import Positions
from flimcart_findings import Area

ASSESSED: Colour = (255, 200, 90)
MEASURED: Colour = (225, 225, 225)  # for a scan that cannot be judged
MISSED: Colour = (75, 70, 30)  # a hole left bare would glow red in the tint, and pass for a lesion
TINT = 0.38  # of the style's opacity
REGION_TINT = 0.16
SMOOTHING = 10.0  # tissue units: the standard deviation over which a smooth map averages

_BRIDGED_RADIUS = 11.0  # tissue units; a gap between passes of the probe that is narrower is closed
_SMOOTH_COATS = 1.6  # a smooth map is as opaque as this many coats of the style's opacity
_WILDEST_SHARES = (-0.5, 1.5)  # of the colour scale, so that no wild point makes a blot
_EDGE_CELLS = 2  # over which the alpha fades
_EDGE_SIGMA_CELLS = 0.8


class Flat(ABC):
    """`pixels` is RGBA, with one for each cell of `grid`."""

    def __init__(self, grid: Grid, style: Style, radius: float) -> None:
        self.grid = grid
        self.pixels = np.zeros((*grid.shape, 4), np.uint8)
        self._style = style
        self._radius = radius

    def add(self, rows: Rows) -> None:
        """Paint more of the piece's placed points."""
        if not len(rows):
            return
        extent = Extent.of(rows["xy"])
        changed = self.grid.window(extent.widened(self._reach))
        if not self.pixels[changed].size:
            return
        self._note(rows, changed)
        # What is painted near a window's edge is wrong, so a wider one is painted and cut down.
        wider = self.grid.window(extent.widened(2 * self._reach))
        inner = tuple(
            slice(own.start - outer.start, own.stop - outer.start)
            for own, outer in zip(changed, wider, strict=True)
        )
        self.pixels[changed] = self._paint(wider)[inner]

    @property
    @abstractmethod
    def _reach(self) -> float:
        """How far from a point it changes the picture, in tissue units."""

    @abstractmethod
    def _note(self, rows: Rows, window: Window) -> None:
        """Take in points, which change nothing outside the window."""

    @abstractmethod
    def _paint(self, window: Window) -> Picture:
        """The RGBA of these cells."""


class Tint(Flat):
    """Blue where assessed, dark in holes, and faintly yellow in regions. No single call shows.

    It starts from a finding. That lags a little, so the points since are added, to keep up with the beam.
    A scan that cannot be judged is grey wherever it has a point.
    """

    def __init__(self, grid: Grid, style: Style, radius: float, judged: Judged, piece: int) -> None:
        super().__init__(grid, style, radius)
        finding = judged.finding
        self._has_a_say = judged.has_a_say

        def inside(areas: Iterable[Area]) -> Picture:
            return grid.inside(area for area in areas if area.piece == piece)

        self._in_region = inside(finding.regions)
        self._untinted = self._in_region | inside(finding.doubtful)
        self._tinted = inside(finding.assessed if self._has_a_say else ())
        self._missed = inside(finding.unassessed if self._has_a_say else ())
        usual = ASSESSED if self._has_a_say else MEASURED
        colours = np.array([(*each[::-1], 0) for each in (usual, MISSED, YELLOW, YELLOW)], np.uint8)
        self._colours = np.resize(colours.view(np.int32), 256)
        self.pixels = self._paint(np.s_[:, :])

    @property
    def _reach(self) -> float:
        return self._radius + (_EDGE_CELLS + 2) * self.grid.cell

    def _note(self, rows: Rows, window: Window) -> None:
        xy = rows["xy"][np.isfinite(rows["score"])] if self._has_a_say else rows["xy"]
        part = self.grid.part(window)
        fresh = part.near(part.sums(xy), self._radius)
        self._tinted[window] |= fresh
        self._missed[window] &= ~fresh

    def _paint(self, window: Window) -> Picture:
        in_region = self._in_region[window]
        tinted = cv2.subtract(self._tinted[window], self._untinted[window])
        opacity = self._style.opacity
        alpha = cv2.addWeighted(tinted, TINT * opacity, in_region, REGION_TINT * opacity, 0)
        kinds = (self._missed[window] & 1) | (in_region & 2)
        pixels = np.asarray(cv2.LUT(kinds, self._colours))[..., None].view(np.uint8)
        pixels[..., 3] = _faded(alpha)
        return pixels


class SmoothMap(Flat):
    """One channel's lifetime, or its share of the light, averaged over the tissue round each cell.

    Each visited cell counts once, so a probe that rests does not outweigh the tissue round it.
    """

    def __init__(self, grid: Grid, style: Style, radius: float) -> None:
        super().__init__(grid, style, radius)
        self._counts = np.zeros(grid.shape, np.float32)
        self._totals = np.zeros(grid.shape, np.float32)
        self._colours = np.zeros((LEVELS, 4), np.uint8)
        self._colours[:, :3] = style.colours()[:, ::-1]

    @property
    def _reach(self) -> float:
        bridged = self._radius + 2 * _BRIDGED_RADIUS + (_EDGE_CELLS + 2) * self.grid.cell
        return max(bridged, 4 * SMOOTHING + self.grid.cell)

    def _note(self, rows: Rows, window: Window) -> None:
        xy, shares = self._shares_of_scale(rows)
        part = self.grid.part(window)
        self._counts[window] += part.sums(xy)
        self._totals[window] += part.sums(xy, shares)

    def _paint(self, window: Window) -> Picture:
        grid = self.grid
        counts = self._counts[window]
        means = self._totals[window] / np.maximum(counts, 1)
        total = cv2.GaussianBlur(means, (0, 0), SMOOTHING / grid.cell)
        weight = cv2.GaussianBlur(np.sign(counts), (0, 0), SMOOTHING / grid.cell)
        shares = (total / np.maximum(weight, 1e-12)).clip(0, 1)
        pixels: Picture = self._colours.take(np.rint(shares * (LEVELS - 1)).astype(int), axis=0)
        covered = cv2.morphologyEx(
            grid.near(counts, self._radius), cv2.MORPH_CLOSE, grid.disk(_BRIDGED_RADIUS)
        )
        pixels[..., 3] = _faded(covered) * np.float32(1 - (1 - self._style.opacity) ** _SMOOTH_COATS)
        return pixels

    def _shares_of_scale(self, rows: Rows) -> tuple[Positions, NDArray[np.floating]]:
        """The places of the points that have a value, and how far up the colour scale each is."""
        channel = self._style.channel - 1
        if self._style.map_type == MapType.SMOOTH_SHARE:
            low, high = self._style.share_range
            light = rows["intensities"]
            measured = np.arange(light.shape[1]) < rows["channels"][:, None]
            with np.errstate(all="ignore"):
                values = light[:, channel] / np.where(measured, light, 0).sum(axis=1)
        else:
            low, high = self._style.lifetime_range_ns
            values = rows["lifetimes_ns"][:, channel]
        usable = np.isfinite(values) & ~rows["blood"]
        return rows["xy"][usable], ((values[usable] - low) / (high - low)).clip(*_WILDEST_SHARES)


def _faded(alpha: MatLike) -> Picture:
    side = 2 * _EDGE_CELLS + 1
    return np.asarray(cv2.GaussianBlur(alpha, (side, side), _EDGE_SIGMA_CELLS), np.uint8)
