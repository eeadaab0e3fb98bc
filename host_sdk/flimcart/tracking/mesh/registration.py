"""Non-rigid registration of one frame's texture to another's, on a grid of nodes.

A `warp` gives, for each node of the newer frame, the place of the same tissue in the older one, in
texture pixels from its corner.
"""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from cv2.typing import MatLike

from flimcart.tracking.frame.texture import FLAT, Texture
from flimcart.tracking.mesh.thin_plate import ThinPlate
from flimcart.tracking.tissue_view import PixelMap, Positions, grid_positions, resample_grid, sample_grid

ROWS, STEP_ROWS = 16, 8  # of nodes, for a keyframe and for the previous frame
WINDOW = 16  # a multiple of 8, which OpenCV's Lucas-Kanade vectorises
MIN_CONTRAST = 7.0  # mean departure from FLAT in a node's window
MIN_COVER = 0.05
AGREED = 0.3  # the trust at which a node counts
STOP = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.05)

SLACK = 1e-4  # the pull of the guess, which settles nodes that nothing else does
TRUSTED_PULL = 0.1  # and that of a guess which the step from the last frame bears out
KEPT_BENDING = 0.4  # the share of the guess's bending that is free; the rest relaxes unless measured again


@dataclass(frozen=True)
class Match:
    warp: Positions
    trust: Positions  # of each node, from 0 to 1
    support: float  # the share of the frame's textured nodes that agree
    cover: float  # and of all its nodes

    def holds(self, support: float) -> bool:
        return self.cover >= MIN_COVER and self.support >= support


class Registration:
    def __init__(self, size: tuple[int, int]) -> None:
        self.size = size
        fine, coarse = ((rows, 2 * round(rows * size[0] / size[1] / 2)) for rows in (ROWS, STEP_ROWS))
        self.identity = grid_positions(*fine) * size
        self._plate = ThinPlate(*fine)
        self._step_nodes = grid_positions(*coarse) * size
        self._step_plate = ThinPlate(*coarse)

    def compose(self, values: Positions, warp: Positions) -> Positions:
        """`values`, known at the nodes of the older frame, at the nodes of the newer."""
        return sample_grid(values, warp / self.size)

    def step(self, texture: Texture, previous: Texture) -> Match:
        """Register to the previous frame, roughly and from no guess."""
        nodes = self._step_nodes
        flow = _flow(texture.coarse, previous.coarse, nodes / 2, 3)
        quality = flow.quality
        measured = nodes + 2 * flow.shift
        fit = nodes
        good = quality > AGREED
        if good.sum() >= 6:
            affine = cv2.estimateAffinePartial2D(
                nodes[good], measured[good], None, cv2.RANSAC, 3, 60, 0.99, 0
            )[0]
            if affine is not None:
                fit = nodes @ affine[:, :2].T + affine[:, 2]
        fit = fit + _consensus(measured - fit, quality * _agreement(measured - fit, 5.0), 1.0)
        # In calm tissue, a node that is off by half a pixel is following the probe or the beam's halo.
        usual = np.sort(np.hypot(*(measured - fit)[good].T))[good.sum() // 2] if good.any() else np.inf
        trust = quality * _agreement(measured - fit, min(max(2 * usual, 0.2), 2.5))
        fit = self._step_plate.fit(*_blend(measured, trust, fit, SLACK), stiffness=0.25)
        trust = quality * _agreement(measured - fit, 2.0)
        x = self.identity[0, :, 0] / self.size[0]
        y = self.identity[:, 0, 1] / self.size[1]
        dense_trust = resample_grid(np.dstack([trust, trust]), x, y)[..., 0]
        return Match(resample_grid(fit, x, y), dense_trust, *_support(trust, flow.tried))

    def refine(
        self,
        texture: Texture,
        keyframe: Texture,
        guess: Positions,
        guess_trust: Positions,
        *,
        near: bool = False,
    ) -> Match:
        """Register to a keyframe exactly, from a guess right to within several pixels, or if `near` two."""
        width, height = self.size
        nodes = PixelMap(
            lambda x, y: resample_grid(guess - 0.5, (x + 0.5) / width, (y + 0.5) / height), self.size
        )
        source = nodes.window(0, 0, width, height)
        warped = cv2.remap(keyframe.fine, source, None, cv2.INTER_LINEAR, borderValue=(FLAT,))
        flow = _flow(texture.fine, warped, self.identity, 0 if near else 1 if guess_trust.any() else 2)
        quality = flow.quality
        measured = self.compose(guess, self.identity + flow.shift)
        # A node must agree with its neighbours, or it is following something other than the tissue.
        correction = measured - guess
        trust = quality
        for tolerance in (5.0, 2.5, 1.2):
            local = _consensus(correction, trust, 1.2)
            trust = quality * _agreement(correction - local, tolerance)
        held = SLACK + guess_trust * TRUSTED_PULL
        # Windows that match closely are measured precisely, and may bend the plate further.
        precision = np.clip(0.33 / (flow.unlike + 1e-3), 1, 2) ** 4
        target, weight = _blend(measured, trust * precision, guess + local, held)
        kept = KEPT_BENDING * guess
        fit = kept + self._plate.fit(target - kept, weight, stiffness=0.6)
        trust = quality * _agreement(measured - fit, 2.0)
        return Match(fit, trust, *_support(trust, flow.tried))

    def search(self, texture: Texture, keyframe: Texture) -> Positions | None:
        """A rough warp to a keyframe from no guess at all, or None if they share too few features."""
        (here, descriptors), (there, known) = texture.features, keyframe.features
        if descriptors is None or known is None or len(known) < 2:
            return None
        pairs = [
            (best.queryIdx, best.trainIdx)
            for best, second in cv2.BFMatcher(cv2.NORM_HAMMING).knnMatch(descriptors, known, 2)
            if best.distance < 0.85 * second.distance
        ]
        if len(pairs) < 8:
            return None
        ours, theirs = np.transpose(pairs)
        affine, inliers = cv2.estimateAffinePartial2D(here[ours], there[theirs], None, cv2.RANSAC, 6, 500)
        if affine is None or inliers.sum() < 7 or not 0.25 < np.linalg.det(affine[:, :2]) < 4:
            return None
        return np.asarray(self.identity @ affine[:, :2].T + affine[:, 2])


class _Flow(NamedTuple):
    shift: Positions
    unlike: Positions  # the windows' mean difference, over what unrelated ones would give; 1 if not tried
    tried: int

    @property
    def quality(self) -> Positions:
        return np.clip((0.8 - self.unlike) / 0.4, 0, 1)


def _flow(image: MatLike, target: MatLike, nodes: Positions, levels: int) -> _Flow:
    """Lucas-Kanade at each node that has texture."""
    contrast = _contrast(_contrast_map(image), nodes)
    target_contrast = _contrast_map(target)
    textured = contrast > MIN_CONTRAST
    shift = np.zeros_like(nodes)
    unlike = np.ones(nodes.shape[:2])
    if textured.any():
        start = (nodes[textured] - 0.5).astype(np.float32)
        end, status, error = cv2.calcOpticalFlowPyrLK(
            image, target, start, start.copy(), winSize=(WINDOW, WINDOW), maxLevel=levels, criteria=STOP
        )
        found = status.ravel() > 0
        end = np.where(found[:, None], end.reshape(-1, 2), start)
        shift[textured] = end - start
        unrelated = np.hypot(contrast[textured], _contrast(target_contrast, end))
        unlike[textured] = np.where(found, error.ravel(), unrelated) / unrelated
    return _Flow(shift, unlike, int(textured.sum()))


def _contrast_map(image: MatLike) -> MatLike:
    """The mean departure from FLAT in the window around every second pixel."""
    sparse = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_NEAREST)
    return cv2.blur(cv2.convertScaleAbs(sparse, beta=-FLAT), (WINDOW // 2, WINDOW // 2))


def _contrast(contrast_map: MatLike, xy: MatLike) -> Positions:
    cells = (xy / 2).astype(np.int16).reshape(1, -1, 2)
    levels = cv2.remap(contrast_map, cells, None, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)
    return np.asarray(levels, np.float64).reshape(xy.shape[:-1])


def _consensus(shifts: Positions, trust: Positions, reach: float) -> Positions:
    """The trusted mean of the shifts within about `reach` nodes."""
    weighted = cv2.GaussianBlur(np.dstack([shifts * trust[..., None], trust]), (7, 7), reach)
    return np.asarray(weighted[..., :2] / (weighted[..., 2:] + 0.01))


def _agreement(miss: Positions, tolerance: float) -> Positions:
    return 1 / (1 + (miss[..., 0] ** 2 + miss[..., 1] ** 2) / tolerance**2) ** 2


def _blend(
    first: Positions, first_weight: Positions, second: Positions, second_weight: Positions | float
) -> tuple[Positions, Positions]:
    weight = first_weight + second_weight
    return second + (first - second) * (first_weight / weight)[..., None], weight


def _support(trust: Positions, textured: int) -> tuple[float, float]:
    agreed = int((trust > AGREED).sum())
    return agreed / max(textured, 1), agreed / trust.size
