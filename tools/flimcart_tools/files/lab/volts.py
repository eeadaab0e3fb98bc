"""The lab's files hold volts and no digitizer range; the kernel takes counts and clip levels."""

import numpy as np
from numpy.typing import NDArray

from flimcart_kernel import Sampling
from flimcart_kernel.arrays import Floats

SAMPLE_NS = 0.4
VOLTS_PER_COUNT = 2.0**-13  # ±4 V, sixteen times finer than the digitizer's own step
CLIPPED = 32767


def file_sampling(record_samples: int, sample_ns: float | None) -> Sampling:
    return Sampling(sample_ns or SAMPLE_NS, record_samples, VOLTS_PER_COUNT, -CLIPPED, CLIPPED)


def to_counts(volts: Floats) -> NDArray[np.int16]:
    """For finite volts."""
    return np.asarray(np.rint(volts.clip(-4, 4) / VOLTS_PER_COUNT).clip(-CLIPPED, CLIPPED), dtype=np.int16)


def mark_clipping(records: NDArray[np.int16]) -> None:
    """Raise to CLIPPED the samples at the digitizer's ceiling: a level that flat tops pile up on."""
    at_top = records == records.max()
    if (at_top[..., 1:] & at_top[..., :-1]).sum() < 3 or at_top.all():
        return
    if at_top.sum() > 3 * (records == records[~at_top].max()).sum():
        records[at_top] = CLIPPED
