"""What a model knows of tissue: its kinds, how patients differ, and its spectrum when dry."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from flimcart_kernel.arrays import Floats
from flimcart_kernel.calls._scorer import LIMITS, find_blood
from flimcart_kernel.calls.planes import Planes, q16
from flimcart_kernel.errors import InputError

MAX_DIMENSIONS = LIMITS["dimensions"]
MAX_KINDS = LIMITS["kinds"]
MAX_DISTANCE = 32.0  # in standard deviations
MAX_BITS = 1000.0
KIND_ARRAYS = ("centres", "depths", "cost_bits", "commonest_bits", "between")
KIND_NUMBERS = ("novel_bits", "foreign_bits", "odd_bits", "suspicion_bits")


class Shares(NamedTuple):
    """How the channels' shares of the light enter the space of the kinds."""

    of_light: Planes  # from each channel's log₂ intensity; this is added to the reduction of the features
    without_light: Planes  # the reduction of a point with no intensities: its shares are taken to be usual


@dataclass(frozen=True, eq=False)
class Kinds:
    """Kinds of tissue, the healthy ones first. A cost in bits is −log₂ of a probability or a density.

    They lie in a space whose unit is a standard deviation of the commonest kind within one patient.
    """

    reduction: Planes  # from the features into that space
    healthy: int
    centres: Floats  # [kind, dimension]
    depths: Floats  # from each kind's planes in to its centre
    cost_bits: Floats  # of a point at each kind's centre
    commonest_bits: Floats  # of each kind being a scan's commonest tissue
    between: Floats  # the variance between patients, in each dimension
    novel_bits: float  # of a point that is of no known kind
    foreign_bits: float  # of a scan whose commonest tissue is of no known kind
    odd_bits: float  # the evidence for cancer that only a tenth of healthy points reach
    suspicion_bits: float  # how far calls lean towards cancer when much of the scan seems not to be healthy
    shares: Shares | None = None

    def __post_init__(self) -> None:
        self._check_shapes()
        self._check_sizes()

    def _check_shapes(self) -> None:
        count = len(self.depths)
        dimensions = len(self.reduction.weights)
        shapes = [(count, dimensions), (count,), (count,), (count,), (dimensions,)]  # of KIND_ARRAYS
        within_limits = 1 <= self.healthy <= count <= MAX_KINDS and dimensions <= MAX_DIMENSIONS
        if not within_limits or shapes != [getattr(self, name).shape for name in KIND_ARRAYS]:
            raise InputError(
                f"a model has 1 to {MAX_KINDS} kinds of tissue, in 1 to {MAX_DIMENSIONS} dimensions"
            )
        if self.shares:
            fits_with_light = len(self.shares.of_light.weights) == dimensions
            fits_without = self.shares.without_light.weights.shape == self.reduction.weights.shape
            if not (fits_with_light and fits_without):
                raise InputError("the model's shares of the light do not fit its kinds of tissue")

    def _check_sizes(self) -> None:
        distances = np.concatenate([self.centres.ravel(), self.depths])
        numbers = [getattr(self, name) for name in KIND_NUMBERS]
        bits = np.concatenate([self.cost_bits, self.commonest_bits, numbers])
        within_limits = [
            np.abs(distances) <= MAX_DISTANCE,
            (self.between >= 0) & (self.between <= MAX_DISTANCE**2),
            np.abs(bits) <= MAX_BITS,
        ]
        if not np.concatenate(within_limits).all():
            raise InputError("the model's kinds of tissue are not finite, or too far apart for the kernel")


class DrySpectrum(NamedTuple):
    """The least that tissue with no blood on it gives in the first channel, as log₂."""

    least_ratio_bits: float  # over the geometric mean of the next two channels
    least_light_bits: float  # of its intensity

    def is_blood(self, light: Floats) -> NDArray[np.bool_]:
        """Whether each row of [point, channel] intensities is under blood, as the box judges it."""
        blood = np.zeros(len(light), bool)
        find_blood(np.ascontiguousarray(light, np.float64), q16(self), blood.view(np.uint8))
        return blood
