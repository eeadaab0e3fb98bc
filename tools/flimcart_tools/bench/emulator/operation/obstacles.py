"""Blood and steel between the probe and the tissue. Every value here is an assumption."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from flimcart_kernel.arrays import Floats
from flimcart_tools.bench.emulator.operation.scenario import Blood, Steel
from flimcart_tools.simulation.blood import under_blood

# Steel does not fluoresce. It throws the laser's pulse back, and some of that passes the filters.
_STEEL_GLINT, _STEEL_NS = 0.3, 0.05
_CIRCLE = np.exp(2j * np.pi * np.arange(24) / 24).view(float).reshape(-1, 2)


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
            lifetimes_ns, brightness = under_blood(lifetimes_ns, brightness, pool.depth_mm * inside)
        for tool in self._steel:
            inside = (np.abs(xy[:, :1] - tool.x) <= tool.width / 2) & (xy[:, 1:] >= tool.y)
            lifetimes_ns = np.where(inside, _STEEL_NS, lifetimes_ns)
            brightness = np.where(inside, _STEEL_GLINT, brightness)
        return lifetimes_ns, brightness

    def draw(self, frame: NDArray[np.uint8], pixels_of: Callable[[Floats], Floats]) -> None:
        def fill(outline: Floats, bgr: tuple[int, int, int]) -> None:
            cv2.fillPoly(frame, [np.rint(pixels_of(outline) * 16).astype(np.int32)], bgr, cv2.LINE_AA, 4)

        for pool in self._blood:
            fill(np.array([pool.x, pool.y]) + pool.radius * self._stretch * _CIRCLE, (18, 10, 96))
        for tool in self._steel:
            for share, grey in ((0.5, 60), (0.38, 110), (0.1, 185)):
                left = tool.x - share * tool.width
                right = tool.x + share * tool.width
                corners = np.array([(left, tool.y), (right, tool.y), (right, 1.2), (left, 1.2)])
                fill(corners, (grey + 4, grey, grey))
