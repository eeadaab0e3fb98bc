"""Blood and steel between the probe and the tissue. Every value here is an assumption."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from flimcart_kernel.arrays import Floats
from flimcart_tools.bench.emulator.operation.scenario import Blood, Steel
from flimcart_tools.simulation.blood import under_blood

# Steel does not fluoresce. It throws the laser's pulse back, and some of that passes the filters.
_STEEL_GLINT = 0.3
_STEEL_NS = 0.05

_BLOOD_BGR = (18, 10, 96)
_STEEL_STRIPES = ((0.5, 60), (0.38, 110), (0.1, 185))  # each one's half width, over the tool's, and its grey
_BELOW_THE_FRAME = 1.2
_SUBPIXEL_BITS = 4
_ANGLES = 2 * np.pi * np.arange(24) / 24
_CIRCLE = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])


class Obstacles:
    """Positions are tissue coordinates, and `aspect` is the frame's width over its height."""

    def __init__(self, blood: Sequence[Blood], steel: Sequence[Steel], aspect: float) -> None:
        self._blood = blood
        self._steel = steel
        self._stretch = np.array([1, aspect])

    def cover(self, xy: Floats, lifetimes_ns: Floats, brightness: Floats) -> tuple[Floats, Floats]:
        """What the probe sees of tissue with these [point, channel] values."""
        for pool in self._blood:
            inside = np.linalg.norm((xy - (pool.x, pool.y)) / self._stretch, axis=1) <= pool.radius
            lifetimes_ns, brightness = under_blood(
                lifetimes_ns, brightness, np.where(inside, pool.depth_mm, 0.0)
            )
        for tool in self._steel:
            inside = (np.abs(xy[:, :1] - tool.x) <= tool.width / 2) & (xy[:, 1:] >= tool.y)
            lifetimes_ns = np.where(inside, _STEEL_NS, lifetimes_ns)
            brightness = np.where(inside, _STEEL_GLINT, brightness)
        return lifetimes_ns, brightness

    def draw(self, frame: NDArray[np.uint8], pixels_of: Callable[[Floats], Floats]) -> None:
        def fill(outline: Floats, bgr: tuple[int, int, int]) -> None:
            corners = np.rint(pixels_of(outline) * 2**_SUBPIXEL_BITS).astype(np.int32)
            cv2.fillPoly(frame, [corners], bgr, cv2.LINE_AA, _SUBPIXEL_BITS)

        for pool in self._blood:
            fill(np.array([pool.x, pool.y]) + pool.radius * self._stretch * _CIRCLE, _BLOOD_BGR)
        for tool in self._steel:
            for share, grey in _STEEL_STRIPES:
                left = tool.x - share * tool.width
                right = tool.x + share * tool.width
                corners = np.array(
                    [(left, tool.y), (right, tool.y), (right, _BELOW_THE_FRAME), (left, _BELOW_THE_FRAME)]
                )
                fill(corners, (grey + 4, grey, grey))
