"""An affine map, and the integers that stand for it on the box."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from flimcart_kernel.arrays import Floats
from flimcart_kernel.errors import InputError

_MAX_WEIGHT = 2.0**20
MAX_OFFSET = 2.0**36
_WEIGHT_BITS = 30  # that the largest weight is scaled to fill
_MAX_EXPONENT = 60


class IntegerPlanes(NamedTuple):
    """`Planes` as the kernel takes them."""

    weights: NDArray[np.int32]  # × 2^exponent
    offsets_q16: NDArray[np.int64]
    exponent: int


@dataclass(frozen=True, eq=False)
class Planes:
    """A point's heights are weights · point + offsets. Around tissue, a positive height is outside."""

    weights: Floats
    offsets: Floats

    def __post_init__(self) -> None:
        if self.weights.ndim != 2 or self.offsets.shape != self.weights.shape[:1] or not self.weights.size:
            raise InputError("the model's planes need a row of weights and an offset each")
        if not (0 < np.abs(self.weights).max() < _MAX_WEIGHT and np.abs(self.offsets).max() < MAX_OFFSET):
            raise InputError("the model's planes are zero, not finite or too large for the kernel")

    def __call__(self, points: Floats) -> Floats:
        """The heights of [point, feature], as [point, plane]."""
        return np.asarray(points @ self.weights.T + self.offsets)

    def quantized(self) -> IntegerPlanes:
        """The planes in integers, with one exponent for all the weights."""
        _, largest_bits = math.frexp(np.abs(self.weights).max())
        exponent = min(_WEIGHT_BITS - largest_bits, _MAX_EXPONENT)
        weights = np.ascontiguousarray(np.rint(np.ldexp(self.weights, exponent)), dtype=np.int32)
        return IntegerPlanes(weights, q16(self.offsets), exponent)


def q16(values: ArrayLike) -> NDArray[np.int64]:
    """The values in fixed point, with 16 bits of fraction."""
    return np.asarray(np.rint(np.multiply(values, 2**16)), np.int64)
