"""Measures how the tissue at each node of a grid has moved, and how far each measurement can be trusted.

Lucas-Kanade flow gives each node's shift. A node is trusted if its window matches well, and if it moves as
its neighbours do: otherwise it is following an instrument, a glint or the beam. Places are x + iy.
"""

from typing import NamedTuple

import cv2
import numpy as np
from cv2.typing import MatLike

from flimcart.tracking.frame.texture import Texture
from flimcart.tracking.patches.grid import as_pixels
from flimcart.tracking.patches.poses import HALF_PIXEL
from flimcart.tracking.tissue_view import Numbers, Places

WINDOW = (16, 16)  # a multiple of 8, which OpenCV's Lucas-Kanade vectorises
MIN_CONTRAST = 7.0  # mean departure from FLAT in a node's window
STOP = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.05)
GOOD_MISMATCH = 0.4  # windows that differ by no more are trusted fully
BAD_MISMATCH = 0.8  # and those that differ by this much, not at all


class NodeFlow(NamedTuple):
    """A value for each node."""

    shift: Places
    mismatch: Numbers  # the windows' mean difference, over what unrelated ones would give; 1 if not tried
    quality: Numbers  # from 0 to 1, by the mismatch
    tried: int  # how many nodes had texture


def measure_flow(
    source: Texture,
    target: MatLike,
    target_contrast: MatLike,
    nodes: Places,
    levels: int,
    expected: Places | None = None,
) -> NodeFlow:
    """The shift from `source` to `target` at each node that has texture, in texture pixels.

    `target` and its contrast are as `Texture.half` and `Texture.contrast`.
    The search starts from any `expected` shifts. Each of its `levels` doubles its reach, of about 6 pixels.
    """
    pixels = as_pixels(nodes / 2 - HALF_PIXEL)
    contrast = _contrast_at(source.contrast, pixels)
    (rows,) = np.nonzero(contrast > MIN_CONTRAST)
    shift = np.zeros(nodes.shape, complex)
    mismatch = np.ones(nodes.shape)
    if len(rows):
        start = pixels.take(rows, axis=0)
        guess = start.copy() if expected is None else start + as_pixels(expected.take(rows) / 2)
        end, found, difference = cv2.calcOpticalFlowPyrLK(
            source.half,
            target,
            start,
            guess,
            winSize=WINDOW,
            maxLevel=levels,
            criteria=STOP,
            flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
        )
        unrelated = np.hypot(contrast[rows], _contrast_at(target_contrast, end), dtype=np.float32)
        (kept,) = np.nonzero(found.ravel())
        shift.put(rows[kept], 2 * (end - start).view(np.complex64).take(kept))
        mismatch.put(rows[kept], difference.take(kept) / unrelated[kept])
    quality = (BAD_MISMATCH - mismatch) / (BAD_MISMATCH - GOOD_MISMATCH)
    return NodeFlow(shift, mismatch, np.minimum(np.maximum(quality, 0), 1), len(rows))


def agreement(miss: Places, tolerance: float) -> Numbers:
    """1 for a node that is just where it should be, a quarter at `tolerance`, and soon 0 beyond."""
    return np.asarray(1 / (1 + (abs(miss) / tolerance) ** 2) ** 2)


class Consensus:
    """Gives each node of a grid of this shape the trusted mean of the shifts within about `reach` nodes."""

    def __init__(self, shape: tuple[int, ...], reach: float) -> None:
        # Blurring an identity matrix gives the matrix that blurs.
        self._down = cv2.GaussianBlur(np.eye(shape[0]), (1, 7), reach)
        self._across = cv2.GaussianBlur(np.eye(shape[1]), (7, 1), reach)

    def __call__(self, shifts: Places, trust: Numbers) -> Places:
        weighted = np.array([shifts.real * trust, shifts.imag * trust, trust])
        x, y, weight = self._down @ weighted @ self._across
        return np.asarray((x + 1j * y) / (weight + 0.01))


def _contrast_at(contrast: MatLike, pixels: MatLike) -> MatLike:
    """Read a `Texture.contrast` at (n, 2) pixels of `Texture.half`."""
    cells = (0.5 * pixels).reshape(1, -1, 2)
    return np.ravel(cv2.remap(contrast, cells, None, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE))
