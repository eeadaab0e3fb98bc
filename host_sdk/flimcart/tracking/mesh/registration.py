"""Non-rigid registration of a frame's texture to a keyframe's, on the mesh's grid of nodes.

A *warp* gives, for each node of the newer frame, the place of the same tissue in the older one, as x + iy in
texture pixels from its corner. `refine` makes a rough warp exact: it bends the keyframe by that guess, so
that turns and stretches are gone, measures the flow that is left, and fits a thin plate through it.
`search` gives a rough warp from no guess at all.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from flimcart.tracking.frame.texture import FLAT, Texture, contrast_of
from flimcart.tracking.mesh.node_flow import Consensus, agreement, measure_flow
from flimcart.tracking.mesh.thin_plate import ThinPlate
from flimcart.tracking.node_grid import NodeGrid, Resampler, grid_positions
from flimcart.tracking.patches.grid import as_places, as_xy
from flimcart.tracking.tissue_view import Numbers, Places

ROWS = 16  # of nodes
MIN_COVER = 0.05  # the share of all the nodes that must agree, for any match to hold
RECOGNISE_SUPPORT = 0.3  # and of the textured ones, to take a view for a keyframe's
AGREED = 0.3  # the trust at which a node counts
AGREED_PX = 2.0  # the tolerance within which it must lie on the fitted plate

STIFFNESS = 0.6
TOLERANCES_PX = (5.0, 2.5, 1.2)  # round by round, by which a node may differ from its neighbours
PRECISE_MISMATCH = 0.33  # windows that match more closely than this gain weight
SLACK = 1e-4  # the pull of the guess, which settles nodes that nothing else does
TRUSTED_PULL = 0.1  # and that of a guess which the step from the last frame bears out
KEPT_BENDING = 0.4  # the share of the guess's bending that is free; the rest relaxes unless measured again

# For a search by features.
DISTINCT = 0.85  # a feature's best match must be nearer than this share of the distance to its second
SEARCH_TRIALS = 500
MIN_INLIERS = 7
INLIER_PX = 6
MAX_AREA_RATIO = 4


@dataclass(frozen=True)
class Match:
    """A warp, and how well the frame bears it out."""

    warp: Places
    trust: Numbers  # of each node, from 0 to 1
    support: float  # the share of the frame's textured nodes that agree
    cover: float  # and of all its nodes

    @classmethod
    def of(cls, warp: Places, trust: Numbers, textured_nodes: int) -> "Match":
        """The match of a warp whose nodes have this trust."""
        agreed = np.count_nonzero(trust > AGREED)
        return cls(warp, trust, agreed / max(textured_nodes, 1), agreed / trust.size)

    def holds(self, support: float) -> bool:
        """Whether it has at least this support, from more than a corner of the frame."""
        return self.cover >= MIN_COVER and self.support >= support


class Registration:
    """Registers textures of this width and height."""

    def __init__(self, size: tuple[int, int]) -> None:
        self.size = size
        width, height = size
        shape = ROWS, 2 * round(ROWS * width / height / 2)
        self.identity = as_places(grid_positions(*shape) * size).reshape(shape)
        self._plate = ThinPlate(*shape, STIFFNESS)
        self._consensus = Consensus(shape, reach=1.2)
        self._to_half_pixels = Resampler.to_pixels(shape, (width // 2, height // 2))

    def compose(self, first: Places, second: Places) -> Places:
        """The warp that goes back by `second`, and from there by `first`."""
        return as_places(NodeGrid(as_xy(first), self.size).at(as_xy(second))).reshape(second.shape)

    def refine(
        self, texture: Texture, keyframe: Texture, guess: Places, guess_trust: Numbers | float, *, near: bool
    ) -> Match:
        """Register to a keyframe exactly.

        `guess` must be right to about 12 pixels, or if it is `near`, 6. `guess_trust` is from 0 to 1.
        """
        source = self._to_half_pixels(as_xy(guess) / 2 - 0.5)
        bent = cv2.remap(keyframe.half, source, None, cv2.INTER_LINEAR, borderValue=(FLAT,))
        flow = measure_flow(texture, bent, contrast_of(bent), self.identity, levels=0 if near else 1)
        measured = self.compose(guess, self.identity + flow.shift)

        # A node must agree with its neighbours, or it is following something other than the tissue.
        correction = measured - guess
        trust = flow.quality
        for tolerance_px in TOLERANCES_PX:
            local = self._consensus(correction, trust)
            trust = flow.quality * agreement(correction - local, tolerance_px)

        # Windows that match closely are measured precisely, and may bend the plate further.
        precision = np.clip(PRECISE_MISMATCH / (flow.mismatch + 1e-3), 1, 2) ** 4
        target, weight = blend(measured, trust * precision, guess + local, SLACK + guess_trust * TRUSTED_PULL)
        kept = KEPT_BENDING * guess
        warp = kept + self._plate.fit(target - kept, weight)
        return Match.of(warp, flow.quality * agreement(measured - warp, AGREED_PX), flow.tried)

    def settle(self, texture: Texture, keyframe: Texture, guess: Places) -> Match | None:
        """Refine a rough guess twice. None if the keyframe is not in view."""
        rough = self.refine(texture, keyframe, guess, 0.0, near=False)
        if not rough.holds(RECOGNISE_SUPPORT / 2):
            return None
        match = self.refine(texture, keyframe, rough.warp, 0.0, near=False)
        return match if match.holds(RECOGNISE_SUPPORT) else None

    def search(self, texture: Texture, keyframe: Texture) -> Places | None:
        """A rough warp to a keyframe from no guess at all, or None if they share too few features."""
        here, descriptors = texture.features
        there, known = keyframe.features
        if descriptors is None or known is None or len(known) < 2:
            return None
        pairs = [
            (best.queryIdx, best.trainIdx)
            for best, second in cv2.BFMatcher(cv2.NORM_HAMMING).knnMatch(descriptors, known, 2)
            if best.distance < DISTINCT * second.distance
        ]
        if len(pairs) <= MIN_INLIERS:
            return None
        ours, theirs = np.transpose(pairs)
        affine, inliers = cv2.estimateAffinePartial2D(
            here[ours], there[theirs], ransacReprojThreshold=INLIER_PX, maxIters=SEARCH_TRIALS
        )
        if affine is None or inliers.sum() < MIN_INLIERS:
            return None
        (cosine, _, x), (sine, _, y) = affine.tolist()
        turn_and_zoom = complex(cosine, sine)
        if not 1 / MAX_AREA_RATIO < abs(turn_and_zoom) ** 2 < MAX_AREA_RATIO:
            return None
        return np.asarray(self.identity * turn_and_zoom + complex(x, y))


def blend(
    first: Places, first_weight: Numbers, second: Places, second_weight: Numbers | float
) -> tuple[Places, Numbers]:
    """The weighted mean of two estimates, and its weight."""
    weight = first_weight + second_weight
    return second + (first - second) * (first_weight / weight), weight
