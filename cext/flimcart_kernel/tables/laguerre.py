"""The discrete Laguerre basis, and the constraints on a decay written in it."""

from functools import cache

import numpy as np

from flimcart_kernel.arrays import Floats
from flimcart_kernel.settings import DECAY_SAMPLES, DECAY_STEP_NS


@cache
def laguerre_basis(order: int, alpha: float, samples: int = DECAY_SAMPLES) -> Floats:
    """Columns b_0 .. b_(order-1), by b_j[k] = √α (b_j[k-1] + b_(j-1)[k]) − b_(j-1)[k-1]."""
    root = np.sqrt(alpha)
    decline = root ** np.arange(samples)
    columns = [np.sqrt(1 - alpha) * decline]
    for _ in range(order - 1):
        drive = root * columns[-1] - np.r_[0, columns[-1][:-1]]
        columns.append(np.convolve(drive, decline)[:samples])
    basis = np.array(columns).T
    basis.flags.writeable = False
    return basis


@cache
def decay_basis(order: int, alpha: float, fast_ns: float) -> Floats:
    """The Laguerre functions and, unless `fast_ns` is 0, that exponential made orthonormal to them."""
    basis = laguerre_basis(order, alpha)
    if not fast_ns:
        return basis
    fast = np.exp(-np.arange(DECAY_SAMPLES) * DECAY_STEP_NS / fast_ns)
    basis = np.column_stack([basis, np.linalg.qr(np.c_[basis, fast]).Q[:, -1]])
    basis.flags.writeable = False
    return basis


def third_differences(basis: Floats) -> Floats:
    """Rows A of the constraint A c ≤ 0 of Liu et al., Phys. Med. Biol. 57:843, 2012."""
    return np.diff(basis, 3, axis=0)


def end_conditions(basis: Floats) -> Floats:
    """Rows that hold the decay's end convex, falling and positive.

    Together with the third differences they make the whole decay so, which gives it a CDT.
    """
    return np.vstack([-np.diff(basis[-3:], 2, axis=0), np.diff(basis[-2:], axis=0), -basis[-1:]])
