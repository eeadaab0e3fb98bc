"""Template matching: how a patch of tissue looked, and how well a frame still shows it.

A template is 12 × 12 samples of the frame's texture, read through the patch's pose, so that it does not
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
Floats = NDArray[np.floating]

SIDE = 12
SAMPLES = SIDE * SIDE
WIDTH = 56  # tissue units
STEP = WIDTH / SIDE  # between samples
ROUND = 0.6  # a template whose slopes are this even in direction fixes its place both ways
MAX_SHIFT = 4.2  # tissue units, that one comparison can measure
DAMPING = 0.05  # of a shift: along an edge, nothing says how far the patch has moved

# Shares of a template's samples.
MIN_OVERLAP = 0.3  # with less in sight, a patch can be neither confirmed nor contradicted
FULL_OVERLAP = 0.8  # with less, it measures its shift less surely
MIN_QUADRANT_OVERLAP = 1 / 12

UNSEEN = 1.0  # the score of a quadrant that has less, since nothing speaks against it

_BATCH = 128  # patches at once: they then stay in the processor's cache, and BLAS wakes no threads


class Matches(NamedTuple):
    """A row for each patch."""

    poses: Poses  # shifted to fit better
    score: Floats  # the correlation, from -1 to 1
    quadrants: Floats  # (n, 4): that of each quadrant, or UNSEEN where there is too little to compare
    overlap: Floats  # the share of the samples that both the template and the frame have
    shift: Floats  # how far off the pose was, in tissue units
    roundness: Floats  # 1 if the template fixes its place both ways, and near 0 if it is one straight edge

    @property
    def in_sight(self) -> Flags:
        """Whether enough of each patch can be seen to judge it."""
        return self.overlap >= MIN_OVERLAP

    def replace(self, rows: Rows, other: "Matches", better: Flags) -> None:
        """`other` has a second try for these rows. Take those that are `better`."""
        (chosen,) = better.nonzero()
        replaced = rows[chosen]
        for mine, theirs in zip(self, other, strict=True):
            np.asarray(mine)[replaced] = np.asarray(theirs).take(chosen, axis=0)


def sample(image: MatLike, poses: Poses) -> Templates:
    """The templates that a texture shows at these poses."""
    terms = _pose_terms(poses)
    samples = np.empty((len(poses), SAMPLES), np.int8)
    for batch in _batches(len(poses)):
        samples[batch] = _read(image, terms[batch])
    return samples.reshape(-1, SIDE, SIDE)


def resample(templates: Templates, side: int) -> Templates:
    """The same templates with this many samples each way. What was not known stays so."""
    resampled = np.empty((len(templates), side, side), np.int8)
    for batch in _batches(len(templates)):
        planes = templates[batch].transpose(1, 2, 0).astype(np.float32)  # a channel for each template
        levels = cv2.resize(planes, (side, side), interpolation=cv2.INTER_CUBIC)
        nearest = cv2.resize(planes, (side, side), interpolation=cv2.INTER_NEAREST_EXACT)
        known = np.where(nearest != 0, np.rint(levels).clip(-127, 127), 0)
        resampled[batch] = np.atleast_3d(known).transpose(2, 0, 1)
    return resampled


def known_share(templates: Templates) -> NDArray[np.float64]:
    """The share of each template that shows tissue."""
    return np.asarray(np.count_nonzero(templates, axis=(1, 2)) / SAMPLES)


def compare(image: MatLike, poses: Poses, templates: Templates) -> Matches:
    """Correlate each template with the frame at its pose, and take one Gauss-Newton step to a better fit."""
    count = len(poses)
    terms = _pose_terms(poses)
    flat = templates.reshape(count, SAMPLES)
    by_quadrant = np.empty((4, count, 4), np.float32)
    by_slope = np.empty((2, 4, count), np.float32)
    for batch in _batches(count):
        by_quadrant[:, batch], by_slope[:, :, batch] = _sums(_read(image, terms[batch]), flat[batch])

    # The 1 keeps a blank patch from dividing by zero.
    product, power_now, power_then, shared = by_quadrant
    quadrants = product / np.sqrt(power_now * power_then + 1)
    quadrants[shared <= MIN_QUADRANT_OVERLAP * SAMPLES] = UNSEEN
    product, power_now, power_then, shared = by_quadrant @ np.ones(4, np.float32)
    power_now += 1
    power_then += 1
    score = product / np.sqrt(power_now * power_then)
    overlap = shared / SAMPLES

    # The residual is the frame, at the template's contrast, less the part that the template explains.
    with_now, with_then, with_across, with_down = by_slope.transpose(1, 0, 2)
    pull_x, pull_y = with_now * np.sqrt(power_then / power_now) - with_then * score
    shift, roundness = _best_shift(with_across[0], with_across[1], with_down[1], pull_x, pull_y)
    distance = np.abs(shift)
    shift *= MAX_SHIFT / np.maximum(distance, MAX_SHIFT) * np.minimum(overlap / FULL_OVERLAP, 1) ** 2
    shifted = poses.copy()
    shifted[:, CENTRE] = project(poses, shift)
    return Matches(shifted, score, quadrants, overlap, distance, roundness)


def align(image: MatLike, poses: Poses, templates: Templates) -> Matches:
    """`compare` twice, for poses that are only rough."""
    return compare(image, compare(image, poses, templates).poses, templates)


def _sums(now: NDArray[np.int8], then: NDArray[np.int8]) -> tuple[Floats, Floats]:
    """What a comparison needs to know of the samples that both have. Each is (n, SAMPLES).

    The first array, (4, n, 4), sums now × then, now², then² and 1 over each quadrant. The second, (2, 4, n),
    sums the template's slope across, and its slope down, times each of now, then and those two slopes.
    Slopes are from one sample to the next, and 0 along the template's border.
    """
    both = ((now != 0) & (then != 0)).view(np.int8)
    # Bytes are quicker to mask than floats, and half of a difference of bytes fits in one.
    halved = then.ravel() >> 1
    planes = np.zeros((4, *then.shape), np.int8)
    planes[0] = now
    planes[1] = then
    np.subtract(halved[2:], halved[:-2], out=planes[2].ravel()[1:-1])
    np.subtract(halved[2 * SIDE :], halved[: -2 * SIDE], out=planes[3].ravel()[SIDE:-SIDE])
    planes[2:] *= _INNER
    planes *= both
    values = planes.astype(np.float32)

    products = np.empty_like(values)
    np.multiply(values[0], values[1], out=products[0])
    np.square(values[:2], out=products[1:3])
    products[3] = both
    return products @ _QUADRANTS, np.vecdot(values[2:, None], values)


def _best_shift(xx: Floats, xy: Floats, yy: Floats, pull_x: Floats, pull_y: Floats) -> tuple[Places, Floats]:
    """The least-squares shift in tissue units, and the template's roundness.

    The arguments are sums over the samples: of the slopes' products, and of each slope times the residual.
    """
    total = xx + yy
    roundness = np.minimum((xx * yy - xy * xy) / (total + STEP**2) ** 2 * (4 / ROUND), 1)
    damping = DAMPING * total + STEP**2
    xx = xx + damping
    yy = yy + damping
    shift = (yy * pull_x - xy * pull_y + 1j * (xx * pull_y - xy * pull_x)) * (STEP / (xy * xy - xx * yy))
    return np.asarray(shift), roundness


def _batches(count: int) -> list[slice]:
    return [slice(first, first + _BATCH) for first in range(0, count, _BATCH)]


def _pose_terms(poses: Poses) -> Floats:
    """(n, 6): each pose's numbers in the pixels of `Texture.matt`, from the middle of its first."""
    terms = (poses / 2).astype(np.complex64)
    terms[:, CENTRE] -= HALF_PIXEL
    return terms.view(np.float32)


def _read(image: MatLike, terms: Floats) -> NDArray[np.int8]:
    """(n, SAMPLES): the texture at each pose's samples, less FLAT."""
    places = (terms @ _TO_SAMPLES).reshape(len(terms), SAMPLES, 2)
    levels = cv2.remap(image, places, None, cv2.INTER_LINEAR, borderValue=(FLAT,))
    return (np.asarray(levels, np.uint8) - np.uint8(FLAT)).view(np.int8)  # it wraps round below zero


def _to_samples() -> Floats:
    """The matrix from a pose's six numbers to the x and y of each sample."""
    down, across = (np.indices((SIDE, SIDE)).reshape(2, -1) - (SIDE - 1) / 2) * STEP
    return np.kron([np.ones(SAMPLES), across, down], np.eye(2)).astype(np.float32)


def _inner_samples() -> NDArray[np.int8]:
    """(2, 1, SAMPLES): 1 where a sample has a neighbour on each side, across and then down."""
    across = np.ones((SIDE, SIDE), np.int8)
    across[:, [0, -1]] = 0
    return np.array([across, across.T]).reshape(2, 1, SAMPLES)


def _quadrants() -> Floats:
    """(SAMPLES, 4): 1 where a sample lies in a quadrant."""
    lower, right = np.indices((SIDE, SIDE)).reshape(2, -1) // (SIDE // 2)
    return np.eye(4, dtype=np.float32).take(2 * lower + right, axis=0)


_TO_SAMPLES = _to_samples()
_INNER = _inner_samples()
_QUADRANTS = _quadrants()
