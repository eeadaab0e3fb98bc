"""Template matching: how a patch of tissue looked, and how well a frame still shows it.

A template is 16 × 16 samples of the frame's texture, read through the patch's pose, so that it does not
depend on how the tissue is turned or stretched. A sample is 0 where there was no tissue to see. A match is
the normalised correlation of the samples that both the template and the frame have.
"""

from typing import NamedTuple

import cv2
import numpy as np
from cv2.typing import MatLike
from numpy.typing import NDArray

from flimcart.tracking.frame.texture import FLAT
from flimcart.tracking.patches.grid import Rows
from flimcart.tracking.patches.poses import CENTRE, HALF_PIXEL, Poses, project
from flimcart.tracking.tissue_view import Flags, Places

Templates = NDArray[np.int8]  # (n, SIDE, SIDE)
Floats = NDArray[np.float32]

SIDE = 16
STEP = 3.5  # tissue units between samples
ROUND = 0.6  # a template whose slopes are this even in direction fixes its place both ways
MAX_SHIFT = 1.2 * STEP  # that one comparison can measure
MIN_OVERLAP = 0.3  # with less in sight, a patch can be neither confirmed nor contradicted


class Matches(NamedTuple):
    """A row for each patch."""

    poses: Poses  # shifted to fit better
    score: Floats  # the correlation, from -1 to 1
    quadrants: Floats  # (n, 4): that of each quadrant, or 1 where there is too little to compare
    overlap: Floats  # the share of the samples that both the template and the frame have
    shift: NDArray[np.float64]  # how far off the pose was, in tissue units
    roundness: Floats  # 1 if the template fixes its place both ways, and near 0 if it is one straight edge

    @property
    def in_sight(self) -> Flags:
        return self.overlap >= MIN_OVERLAP

    def replace(self, rows: Rows, other: "Matches", better: Flags) -> None:
        """`other` has a second try for these rows. Take those that are `better`."""
        for mine, theirs in zip(self, other, strict=True):
            np.asarray(mine)[rows[better]] = np.asarray(theirs)[better]


def sample(image: MatLike, poses: Poses) -> Templates:
    return _read(image, poses, _TEMPLATE_GRID).astype(np.int8).reshape(-1, SIDE, SIDE)


def known_share(templates: Templates) -> NDArray[np.float64]:
    """The share of each template that shows tissue."""
    return np.asarray(np.count_nonzero(templates, axis=(1, 2)) / SIDE**2)


def compare(image: MatLike, poses: Poses, templates: Templates) -> Matches:
    """Correlate each template with the frame at its pose, and take one Gauss-Newton step to a better fit."""
    now = _read(image, poses, _TEMPLATE_GRID)
    then = templates.reshape(len(poses), -1).astype(np.float32)
    slope_across, slope_down = _slopes(then)
    known = then != 0
    both = ((now != 0) & known).astype(np.float32)
    now *= both
    then *= both

    # Sums by quadrant first. The 1 keeps a blank patch from dividing by zero.
    product = (now * then) @ _QUADRANTS
    power_now = (now * now) @ _QUADRANTS
    power_then = (then * then) @ _QUADRANTS
    count = both @ _QUADRANTS
    quadrants = np.where(count > SIDE**2 / 12, product / np.sqrt(power_now * power_then + 1), np.float32(1))
    power_now = power_now.sum(axis=1) + 1
    power_then = power_then.sum(axis=1) + 1
    score = product.sum(axis=1) / np.sqrt(power_now * power_then)
    overlap = count.sum(axis=1) / SIDE**2

    residual = now * np.sqrt(power_then / power_now)[:, None] - then * score[:, None]
    shift, roundness = _best_shift(slope_across * both, slope_down * both, residual)
    distance = np.abs(shift)
    shift *= MAX_SHIFT / np.maximum(distance, MAX_SHIFT)
    shift *= np.minimum(overlap / 0.8, 1) ** 2  # a patch that is partly covered measures less surely
    shifted = poses.copy()
    shifted[:, CENTRE] = project(poses, shift)
    return Matches(shifted, score, quadrants, overlap, distance, roundness)


def align(image: MatLike, poses: Poses, templates: Templates) -> Matches:
    """`compare` twice, for poses that are only rough."""
    return compare(image, compare(image, poses, templates).poses, templates)


def _slopes(samples: Floats) -> tuple[Floats, Floats]:
    """Across and down, for each tissue unit. They are 0 along a template's border."""
    across = cv2.Sobel(samples, cv2.CV_32F, 1, 0, ksize=1)
    down = np.zeros_like(samples)
    np.subtract(samples[:, 2 * SIDE :], samples[:, : -2 * SIDE], out=down[:, SIDE:-SIDE])
    return across * _INNER_COLUMNS, down * np.float32(0.5 / STEP)


def _best_shift(across: Floats, down: Floats, residual: Floats) -> tuple[Places, Floats]:
    """The least-squares shift, in tissue units, by which the template's slopes explain the residual."""
    xx = _dot(across, across)
    xy = _dot(across, down)
    yy = _dot(down, down)
    pull_x = _dot(across, residual)
    pull_y = _dot(down, residual)
    roundness = np.minimum(4 * (xx * yy - xy * xy) / (xx + yy + 1) ** 2 / ROUND, 1)
    damping = 0.05 * (xx + yy) + 1  # along an edge, nothing says how far the patch has moved
    xx += damping
    yy += damping
    return np.asarray(
        (yy * pull_x - xy * pull_y + 1j * (xx * pull_y - xy * pull_x)) / (xy * xy - xx * yy)
    ), roundness


def _dot(first: Floats, second: Floats) -> Floats:
    return np.asarray((first[:, None] @ second[..., None])[:, 0, 0])


def _read(image: MatLike, poses: Poses, grid: Floats) -> Floats:
    """(n, samples): the texture at each pose's grid, less FLAT."""
    numbers = (poses - np.array([HALF_PIXEL, 0, 0])).astype(np.complex64).view(np.float32)
    # A row at a time, as one large product would wake the threads of the BLAS library.
    places = (numbers[:, None] @ grid).reshape(len(poses), -1, 2)
    levels = cv2.remap(image, places, None, cv2.INTER_LINEAR, borderValue=(FLAT,))
    return np.subtract(levels, FLAT, dtype=np.float32)


def _grid(side: int) -> Floats:
    """The matrix from a pose's six numbers to the x and y of each sample."""
    down, across = (np.indices((side, side)).reshape(2, -1) - (side - 1) / 2) * STEP
    return np.kron([np.ones_like(down), across, down], np.eye(2)).astype(np.float32)


_TEMPLATE_GRID = _grid(SIDE)
_INNER_COLUMNS = np.tile(np.pad(np.full(SIDE - 2, 0.5 / STEP, np.float32), 1), SIDE)
# (samples, 4): 1 where a sample lies in a quadrant.
_QUADRANTS = np.kron(np.eye(4).reshape(4, 2, 2), np.ones((SIDE // 2, SIDE // 2))).reshape(4, -1).T.astype("f")
