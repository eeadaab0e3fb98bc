"""The lab's files hold volts and no digitizer range; the kernel takes counts and clip levels."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from flimcart_kernel import Sampling

SAMPLE_NS = 0.4
VOLTS_PER_COUNT = 2.0**-13  # ±4 V, sixteen times finer than the digitizer's own step
CLIPPED = 32767

_FULL_SCALE_V = CLIPPED * VOLTS_PER_COUNT
_FEWEST_FLAT_TOPS = 3  # pairs of neighbouring samples at the highest level
_PILED_UP = 3  # the samples at a ceiling, over those at the level below it

Volts = NDArray[np.floating[Any]]


def file_sampling(record_samples: int, sample_ns: float | None) -> Sampling:
    """How the counts of `to_counts` are sampled. With no `sample_ns`, the lab's usual step is assumed."""
    return Sampling(sample_ns or SAMPLE_NS, record_samples, VOLTS_PER_COUNT, -CLIPPED, CLIPPED)


def to_counts(volts: Volts) -> NDArray[np.int16]:
    """Counts for finite volts. A scan has a great many, so `volts` is overwritten on the way."""
    np.clip(volts, -_FULL_SCALE_V, _FULL_SCALE_V, out=volts)
    volts *= 1 / VOLTS_PER_COUNT
    return np.asarray(np.rint(volts, out=volts).astype(np.int16))


def mark_clipping(records: NDArray[np.int16]) -> None:
    """Raise to `CLIPPED` the samples at the digitizer's ceiling: a level that flat tops pile up on."""
    at_top = records == records.max()
    count = np.count_nonzero(at_top)
    if count <= _FEWEST_FLAT_TOPS or count == at_top.size:
        return
    if np.count_nonzero(at_top[..., 1:] & at_top[..., :-1]) < _FEWEST_FLAT_TOPS:
        return
    next_level = records[~at_top].max()
    if count > _PILED_UP * np.count_nonzero(records == next_level):
        records[at_top] = CLIPPED
