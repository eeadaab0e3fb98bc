"""A scan's points, and the readings that the rule takes from them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating]
Integers = NDArray[np.int64]
Mask = NDArray[np.bool_]

SCORE = -1  # its column in `Points.readings`
SCORE_RANGE = (-1.0, 2.5)  # so that a few wild scores neither make a region nor hide one
_STEP_PX = 3.0  # from one point to the next, where only their order is known
FARTHEST_PX = 1e9  # a place beyond this is no place


def is_cancer(scores: NDArray[np.floating]) -> Mask:
    """Whether each score is a call of cancer. NaN, which is no call, is not.

    A model's threshold is already taken off its scores.
    """
    return scores > 0


def scan_order_px(count: int) -> Floats:
    """Places along a line, for points whose true places are unknown."""
    return np.column_stack([_STEP_PX * np.arange(count), np.zeros(count)])


@dataclass(frozen=True, eq=False)
class Points:
    """Every point of one scan, in the order scanned, with or without a place or a call.

    Each array has a row for each point, and NaN is a missing value.

    Attributes:
        xy_px: [point, xy] on the tissue, in pixels at 720p.
        scores: the model's; NaN is no call.
        lifetimes_ns, intensities, snr_db: [point, channel].
        blood: whether blood is why the point has no call.
        pieces: the piece of tissue that each place is on. Each piece is a plane of its own.

    Raises:
        ValueError: if the arrays differ in length, or have other shapes than these.
    """

    xy_px: Floats
    scores: Floats
    lifetimes_ns: Floats
    intensities: Floats | None = None
    snr_db: Floats | None = None
    blood: Mask | None = None
    pieces: Integers | None = None

    def __post_init__(self) -> None:
        given = (self.xy_px, self.lifetimes_ns, self.intensities, self.snr_db, self.blood, self.pieces)
        if any(len(each) != len(self) for each in given if each is not None):
            raise ValueError("each of a scan's arrays needs a row for every point")
        if self.xy_px.shape != (len(self), 2) or self.lifetimes_ns.ndim != 2:
            raise ValueError("places are [point, xy], and lifetimes [point, channel]")

    def __len__(self) -> int:
        return len(self.scores)

    @property
    def channels(self) -> int:
        """How many channels each point has."""
        return int(self.lifetimes_ns.shape[1])

    @cached_property
    def placed(self) -> Mask:
        """Whether each point has a place."""
        x, y = np.asarray(self.xy_px).T
        return np.asarray((np.abs(x) < FARTHEST_PX) & (np.abs(y) < FARTHEST_PX))

    @cached_property
    def piece_numbers(self) -> Integers:
        """`pieces`, or zeros where none were given."""
        return np.zeros(len(self), np.int64) if self.pieces is None else np.asarray(self.pieces, np.int64)

    @cached_property
    def under_blood(self) -> Mask:
        """`blood`, or all False where it was not given."""
        return np.zeros(len(self), bool) if self.blood is None else np.asarray(self.blood, bool)

    @cached_property
    def readings(self) -> Floats:
        """A row for each point: each channel's lifetime, then the log of each one's light, then the score."""
        # Each column is kept in one stretch of memory, as the search works on one at a time.
        readings = np.full((len(self), 2 * self.channels + 1), np.nan, order="F")
        readings[:, : self.channels] = self.lifetimes_ns
        if self.intensities is not None:
            np.log(self.intensities, out=log_light_of(readings), where=self.intensities > 0)
        readings[:, SCORE] = np.clip(self.scores, *SCORE_RANGE)
        readings[np.isinf(readings)] = np.nan
        return readings


def channels_of(readings: Floats) -> int:
    """How many channels some rows of `Points.readings` have."""
    return int(readings.shape[-1] // 2)


def log_light_of(readings: Floats) -> Floats:
    """A view of the columns of `Points.readings` that hold the log of each channel's light."""
    return readings[..., channels_of(readings) : SCORE]
