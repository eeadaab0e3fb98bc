"""How a patch of tissue looked, and how well a frame still shows it.

A pose is three complex numbers, in texture pixels from the frame's corner: the patch's centre, and the
steps for one tissue unit across and down.
"""

from typing import NamedTuple

import cv2
import numpy as np
from cv2.typing import MatLike
from numpy.typing import NDArray

from flimcart.tracking.texture import FLAT

Poses = NDArray[np.complex128]  # (n, 3)
Samples = NDArray[np.float32]  # (n, 4, 64): a patch's quarters, and 0 where there is no tissue to see

SIDE, STEP = 16, 3.5  # samples across a patch, and the tissue units between them
SHAPE = (4, SIDE * SIDE // 4)
MAX_SHIFT = 1.2 * STEP  # that one comparison can measure
SEARCH_SIDE = 48


class Comparison(NamedTuple):
    poses: Poses  # moved to fit better
    score: NDArray[np.float32]  # the correlation, from -1 to 1
    quarters: NDArray[np.float32]  # and that of each quarter; 1 where there is too little to compare
    overlap: NDArray[np.float32]  # the share of the patch that both show
    moved: NDArray[np.float64]  # in tissue units

    def improve(self, rows: NDArray[np.int64], other: "Comparison", better: NDArray[np.bool_]) -> None:
        """Where it is `better`, take another comparison of these rows in their place."""
        for name in self._fields:
            getattr(self, name)[rows[better]] = getattr(other, name)[better]


def _to_quarters(squares: NDArray[np.float32]) -> Samples:
    half = SIDE // 2
    return squares.reshape(-1, 2, half, 2, half).transpose(0, 1, 3, 2, 4).reshape(-1, *SHAPE)


def _to_squares(samples: Samples) -> NDArray[np.float32]:
    half = SIDE // 2
    return samples.reshape(-1, 2, 2, half, half).transpose(0, 1, 3, 2, 4).reshape(-1, SIDE, SIDE)


def _spreader(offsets: NDArray[np.float32]) -> NDArray[np.float32]:
    """The matrix from a pose's six numbers to the x and y of each sample."""
    down, across = offsets.reshape(2, -1)
    return np.kron([np.ones_like(down), across, down], np.eye(2)).astype(np.float32)


_PATCH = _spreader(_to_quarters((np.indices((SIDE, SIDE), np.float32) - (SIDE - 1) / 2) * STEP))
_SEARCH = _spreader((np.indices((SEARCH_SIDE, SEARCH_SIDE), np.float32) - (SEARCH_SIDE - 1) / 2) * STEP)


def _read(image: MatLike, poses: Poses, spreader: NDArray[np.float32]) -> NDArray[np.float32]:
    numbers = (poses - np.array([0.5 + 0.5j, 0, 0])).astype(np.complex64).view(np.float32)
    # A row at a time, as one large product would wake the threads of the BLAS library.
    places = (numbers[:, None] @ spreader).reshape(len(poses), -1, 2)
    levels = cv2.remap(image, places, None, cv2.INTER_LINEAR, borderValue=(FLAT,))
    return np.subtract(levels, FLAT, dtype=np.float32)


def sample(image: MatLike, poses: Poses) -> Samples:
    return _read(image, poses, _PATCH).reshape(-1, *SHAPE)


def with_slopes(samples: Samples) -> NDArray[np.float32]:
    """Looks: (n, 3, 4, 64), the samples and their slopes across and down."""
    down, across = np.array(np.gradient(_to_squares(samples), STEP, axis=(1, 2)))
    known = samples != 0
    return np.stack([samples, _to_quarters(across) * known, _to_quarters(down) * known], axis=1)


def compare(image: MatLike, poses: Poses, looks: NDArray[np.float32]) -> Comparison:
    """Correlate each look with the frame, where both show tissue, and take one Gauss-Newton step."""
    now, then, slopes = sample(image, poses), looks[:, 0], looks[:, 1:].reshape(len(poses), 2, -1)
    both = ((now != 0) & (then != 0)).astype(np.float32)
    now *= both
    then = then * both
    product, power_now, power_then, count = (
        np.einsum("nqs,nqs->nq", *pair) for pair in ((now, then), (now, now), (then, then), (both, both))
    )
    quarters = np.where(count > SHAPE[1] / 3, product / np.sqrt(power_now * power_then + 1), 1)
    product, power_now, power_then, count = (
        each.sum(axis=1) for each in (product, power_now, power_then, count)
    )
    power_now, power_then = power_now + 1, power_then + 1
    score = product / np.sqrt(power_now * power_then)

    now *= np.sqrt(power_then / power_now)[:, None, None]
    now -= then * score[:, None, None]
    pull_x, pull_y = np.einsum("nks,ns->kn", slopes, now.reshape(len(poses), -1))
    seen = slopes * both.reshape(len(poses), 1, -1)
    (xx, yy), xy = np.einsum("nks,nks->kn", seen, seen), np.einsum("ns,ns->n", seen[:, 0], seen[:, 1])
    damping = 0.05 * (xx + yy) + 1  # along an edge, nothing says how far the patch has moved
    xx, yy = xx + damping, yy + damping
    shift = (yy * pull_x - xy * pull_y + 1j * (xx * pull_y - xy * pull_x)) / (xy * xy - xx * yy)
    moved = np.abs(shift)
    overlap = count / (SIDE * SIDE)
    shift *= MAX_SHIFT / np.maximum(moved, MAX_SHIFT) * np.minimum(overlap / 0.8, 1) ** 2
    better = poses.copy()
    better[:, 0] += shift.real * poses[:, 1] + shift.imag * poses[:, 2]
    return Comparison(better, score, quarters.astype(np.float32), overlap, moved)


def search(image: MatLike, poses: Poses, looks: NDArray[np.float32]) -> Poses:
    """Each look's best place within about a patch's width of its pose."""
    areas = _read(image, poses, _SEARCH).reshape(-1, SEARCH_SIDE, SEARCH_SIDE)
    found = poses.copy()
    for pose, area, look in zip(found, areas, _to_squares(looks[:, 0]), strict=True):
        best = cv2.minMaxLoc(cv2.matchTemplate(area, look, cv2.TM_CCORR_NORMED))[3]
        pose[0] += (np.subtract(best, (SEARCH_SIDE - SIDE) / 2) * STEP) @ pose[1:]
    return found
