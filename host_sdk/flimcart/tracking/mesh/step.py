"""The view's motion from one frame to the next. This is the one search that every frame makes.

Flow is measured at about a hundred nodes of the texture, starting from the motion of the frame before.
RANSAC finds the shift, turn and zoom that most nodes share. Nodes that stray from it and from their
neighbours lose their trust, and a thin plate is fitted through the rest.
Places are x + iy, in texture pixels.
"""

import math
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

from flimcart.tracking.frame.texture import Texture
from flimcart.tracking.mesh.node_flow import Consensus, agreement, measure_flow
from flimcart.tracking.mesh.registration import AGREED, AGREED_PX, SLACK, Match, blend
from flimcart.tracking.mesh.thin_plate import MAX_BLOCK_NODES, ThinPlate
from flimcart.tracking.node_grid import Resampler, grid_positions, interpolate
from flimcart.tracking.patches.grid import as_places, as_xy
from flimcart.tracking.tissue_view import Numbers, Places

STIFFNESS = 0.25
KEPT_BENDING = 0.4  # the share of the last step's bending that is free, since tissue goes on as it was going
STEADY_SUPPORT = 0.5  # the share of the textured nodes that bear out a steady step
NEAR_LEVELS = 0  # of the flow's search, from the last frame's motion
FAR_LEVELS = 3  # and from rest, if that fails
SUSTAINED = 0.8  # it has failed if it has less than this share of the last frame's support
MIN_RIGID_NODES = 6
RIGID_TRIALS = 60
RIGID_PX = 3  # how far a node may be from the rigid motion, and still count towards it
LOOSE_PX = 5.0  # and how far, to have a say in its neighbourhood's
TOLERANCE_PX = (0.2, 2.5)  # the least and most by which a node may differ from its neighbourhood


@dataclass(frozen=True)
class Step:
    """One frame's motion since the frame before."""

    match: Match  # to that frame, on the step's own nodes
    back: NDArray[np.float32]  # (rows, columns, 2): from each node to where its tissue was
    size: tuple[int, int]  # of the texture

    def motion(self, places: Places) -> Places:
        """How far the tissue at these places has moved."""
        rows, columns = self.back.shape[:2]
        nodes_per_px = np.array([(columns - 1) / self.size[0], (rows - 1) / self.size[1]])
        return -as_places(interpolate(self.back, as_xy(places) * nodes_per_px))

    def source(self, size: tuple[int, int]) -> NDArray[np.float32]:
        """For `cv2.remap`: where each pixel of a picture of this size was in the frame before."""
        enlarge, nodes = _enlarger(self.back.shape, size)
        return enlarge(nodes + self.back * (size[1] / self.size[1]))


class Stepper:
    """Measures the steps of one video, whose first frame has this texture, for a mesh of this shape."""

    def __init__(self, first: Texture, mesh_shape: tuple[int, ...]) -> None:
        self._size = first.size
        width, height = first.size
        rows = round(math.sqrt(MAX_BLOCK_NODES * height / width))
        shape = rows, MAX_BLOCK_NODES // rows
        self._nodes = as_places(grid_positions(*shape) * first.size).reshape(shape)
        self._to_mesh = Resampler(shape, np.linspace(0, 1, mesh_shape[1]), np.linspace(0, 1, mesh_shape[0]))
        self._plate = ThinPlate(*shape, STIFFNESS)
        self._consensus = Consensus(shape, reach=1.0)
        self._previous = first
        self._last: Match | None = None

    def step(self, texture: Texture, *, from_rest: bool = False) -> Step:
        """The step to this frame from the last one given, or with `from_rest`, from this frame itself."""
        previous = texture if from_rest else self._previous
        match = self._go_on(texture, previous)
        if match is None:
            match = self._measure(texture, previous, np.zeros_like(self._nodes), FAR_LEVELS)
        self._previous = texture
        self._last = match
        return Step(match, self._to_mesh(as_xy(match.warp - self._nodes)), self._size)

    def mesh_trust(self, step: Step) -> Numbers:
        """A step's trust, at the mesh's nodes."""
        pairs = self._to_mesh(np.dstack([step.match.trust, step.match.trust]))
        return pairs[..., 0].astype(np.float64).clip(0, 1)

    def _go_on(self, texture: Texture, previous: Texture) -> Match | None:
        """The step, by a short search from the last one. None if that was unsure, or no longer fits."""
        last = self._last
        if last is None or not last.holds(STEADY_SUPPORT):
            return None
        match = self._measure(texture, previous, last.warp - self._nodes, NEAR_LEVELS)
        return match if match.support > SUSTAINED * last.support else None

    def _measure(self, texture: Texture, previous: Texture, expected: Places, levels: int) -> Match:
        flow = measure_flow(texture, previous.half, previous.contrast, self._nodes, levels, expected)
        measured = self._nodes + flow.shift
        good = flow.quality > AGREED
        kept = KEPT_BENDING * expected
        rigid = _rigid_motion(self._nodes + kept, measured, good)
        miss = measured - rigid
        local = rigid + self._consensus(miss, flow.quality * agreement(miss, LOOSE_PX))

        # In calm tissue, a node that is off by half a pixel is following the probe or the beam's halo.
        miss = measured - local
        misses_px = np.sort(abs(miss[good]))
        usual_px = misses_px[len(misses_px) // 2] if len(misses_px) else np.inf
        least_px, most_px = TOLERANCE_PX
        trust = flow.quality * agreement(miss, min(max(2 * usual_px, least_px), most_px))
        target, weight = blend(measured, trust, local, SLACK)
        warp = kept + self._plate.fit(target - kept, weight)
        return Match.of(warp, flow.quality * agreement(measured - warp, AGREED_PX), flow.tried)


def _rigid_motion(nodes: Places, measured: Places, good: NDArray[np.bool_]) -> Places:
    """The nodes, moved by the shift, turn and zoom that most of the good ones share."""
    source = as_xy(nodes[good])
    if len(source) < MIN_RIGID_NODES:
        return nodes
    affine, _ = cv2.estimateAffinePartial2D(
        source, as_xy(measured[good]), ransacReprojThreshold=RIGID_PX, maxIters=RIGID_TRIALS, refineIters=0
    )
    if affine is None:
        return nodes
    (cosine, _, x), (sine, _, y) = affine.tolist()
    return np.asarray(nodes * complex(cosine, sine) + complex(x, y))


@cache
def _enlarger(shape: tuple[int, ...], size: tuple[int, int]) -> tuple[Resampler, NDArray[np.float32]]:
    """From a grid of nodes to the middles of a picture's pixels; and each node's column and row in it."""
    resampler = Resampler.to_pixels(shape, size)
    return resampler, (grid_positions(*shape[:2]) * size - 0.5).astype(np.float32)
