"""The choices of how a map looks."""

from dataclasses import dataclass
from enum import StrEnum

import cv2
import numpy as np
from numpy.typing import NDArray

from flimcart.case.point_rows import MAX_CHANNELS
from flimcart.drawing.captions import WHITE, YELLOW, Colour

LEVELS = 255  # of a colour scale


class MapType(StrEnum):
    """What is drawn on the scanned tissue.

    `FINDING` tints what has been assessed, and outlines regions. `OUTLINES` is that with no tint. The smooth
    maps average one channel's lifetime, or its share of the light. The rest have a disk for each point.
    """

    FINDING = "finding"
    OUTLINES = "outlines"
    CALLS = "calls"
    POINTS = "points"
    SCORE = "score"
    LIFETIME = "lifetime"
    SMOOTH_LIFETIME = "smooth_lifetime"
    SMOOTH_SHARE = "smooth_share"


DISK_MAPS = (MapType.CALLS, MapType.POINTS, MapType.SCORE, MapType.LIFETIME)
CHANNEL_MAPS = (MapType.LIFETIME, MapType.SMOOTH_LIFETIME, MapType.SMOOTH_SHARE)
MAX_MARGIN_MM = 50


class Palette(StrEnum):
    """`STANDARD` suits colour-blind viewers too. `PAPER` is plain green and red, with nothing else marked."""

    STANDARD = "standard"
    PAPER = "paper"


# Healthy, then cancer, in BGR. Blue and yellow differ in lightness too, and both stand out on red tissue.
CALL_COLOURS: dict[Palette, tuple[Colour, Colour]] = {
    Palette.STANDARD: ((255, 135, 0), YELLOW),
    Palette.PAPER: ((40, 230, 0), (0, 0, 255)),
}


@dataclass(frozen=True)
class Style:
    """How the map is drawn. Change it at any time with `dataclasses.replace`.

    Raises ValueError for a value out of range.
    """

    map_type: MapType = MapType.FINDING
    palette: Palette = Palette.STANDARD
    opacity: float = 0.5  # from 0 to 1
    channel: int = 1  # of a map of a lifetime or a share, from 1
    lifetime_range_ns: tuple[float, float] = (2.0, 6.0)  # the ends of a lifetime map's scale
    score_limit: float = 1.0  # the score map runs from minus this to plus this
    outlines: bool = True  # of regions, doubtful places and what was not assessed
    visible: bool = True  # False leaves the tissue bare
    earlier: bool = False  # also outline the earlier regions that have been settled
    margin_mm: float = 0.0  # a ring this far outside each region; it needs a scale
    share_range: tuple[float, float] = (0.1, 0.6)  # those of a map of a share of the light

    def __post_init__(self) -> None:
        ranges = (self.lifetime_range_ns, self.share_range, (0, self.score_limit))
        rising = all(low < high for low, high in ranges)
        if not (rising and 0 <= self.opacity <= 1 and 1 <= self.channel <= MAX_CHANNELS):
            raise ValueError(f"opacity is 0 to 1, channel 1 to {MAX_CHANNELS}, and ranges must rise: {self}")
        if not 0 <= self.margin_mm <= MAX_MARGIN_MM:
            raise ValueError(f"a margin is 0 to {MAX_MARGIN_MM} mm, not {self.margin_mm}")

    @property
    def shown_map(self) -> MapType:
        """`map_type`, except that the paper's picture of a finding is its averaged disks."""
        if self.map_type == MapType.FINDING and self.palette == Palette.PAPER:
            return MapType.CALLS
        return MapType(self.map_type)

    def colours(self) -> NDArray[np.uint8]:
        """The colour scale from low to high, as (255, 3) BGR."""
        if self.map_type in CHANNEL_MAPS:
            scale = cv2.COLORMAP_TURBO if self.palette == Palette.PAPER else cv2.COLORMAP_VIRIDIS
            column = np.arange(LEVELS, dtype=np.uint8)[:, None]
            return np.asarray(cv2.applyColorMap(column, scale), np.uint8)[:, 0]
        healthy, cancer = CALL_COLOURS[self.palette]
        if self.map_type == MapType.SCORE:  # white at the threshold
            half = LEVELS // 2 + 1
            ramp = np.vstack([np.linspace(healthy, WHITE, half), np.linspace(WHITE, cancer, half)[1:]])
        else:
            ramp = np.linspace(healthy, cancer, LEVELS)
        return np.rint(ramp).astype(np.uint8)
