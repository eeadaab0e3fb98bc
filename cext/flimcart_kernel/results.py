"""What the kernel says of a point."""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from flimcart_kernel.arrays import Floats
from flimcart_kernel.instrument.calibration import MAX_CHANNELS
from flimcart_kernel.settings import FEATURES_A_CHANNEL


class PointStatus(IntEnum):
    """Why a point has no call, if it has none. A point takes the highest status among its channels."""

    OK = 0
    ITERATION_LIMIT = 1  # the solver reached its bound
    BAD_FIT = 2  # no falling decay of 0.3 ns or more, at the expected time, explains the pulse
    UNSTABLE = 3  # the shots disagree in height or timing
    WEAK = 4
    INTERFERENCE = 5  # something besides light and noise is on the wires
    SATURATED = 6
    BLOOD = 7  # the spectrum is that of tissue under blood; only a model can tell


class PointResult(NamedTuple):
    """One point's results. Tuples have a value for each channel, NaN where that channel has none."""

    status: PointStatus
    score: float | None  # above zero is cancer; None is no call
    adaptation: tuple[int, ...]  # all that the score took from earlier points
    channel_status: tuple[PointStatus, ...]
    lifetimes_ns: tuple[float, ...]
    snr_db: tuple[float, ...]
    peaks_v: tuple[float, ...]  # the highest raw sample, above the offset
    intensities: tuple[float, ...]  # the decay's area in V·ns, over the APD's gain
    residuals: tuple[float, ...]  # the fit's RMS residual, over the peak
    phasors_g: tuple[float, ...]  # at the first harmonic of the decay window
    phasors_s: tuple[float, ...]
    light: tuple[float, ...]  # the intensities, with a rough one for a first channel too faint to fit


# The structs of _layout.pxd.
MEASUREMENT_FIELDS = (
    "status",
    "irf",
    "shots",
    "steps",
    "raw_peak_q8",
    "peak_q8",
    "noise_variance_q16",
    "residual_variance_q16",
    "area_q8",
    "window_q8",
    "onset_ns_q16",
    "lifetime_ns_q16",
    "cos_q30",
    "sin_q30",
    "pickup_ratio_q8",
    "pickup_freedom",
)
RAW_POINT = np.dtype(
    [
        ("status", np.int64),
        ("channels", [(name, np.int64) for name in MEASUREMENT_FIELDS], MAX_CHANNELS),
        ("features_ns_q16", np.int32, MAX_CHANNELS * FEATURES_A_CHANNEL),
    ]
)


@dataclass(frozen=True, eq=False)
class PointResults:
    """PointResult's fields as arrays, a row for each point. `score` is NaN where there is no call."""

    raw: NDArray[np.void]  # the kernel's integers, which are the same on every CPU
    score: Floats
    lifetimes_ns: Floats
    snr_db: Floats
    peaks_v: Floats
    intensities: Floats
    residuals: Floats
    phasors_g: Floats
    phasors_s: Floats
    light: Floats

    @property
    def status(self) -> NDArray[np.int64]:
        """Each point's `PointStatus`, as its number."""
        return self.raw["status"]

    @property
    def measurements(self) -> NDArray[np.void]:
        """The kernel's integers for each [point, channel], as records."""
        return self.raw["channels"][:, : self.snr_db.shape[1]]

    @property
    def features_ns(self) -> Floats:
        """Each channel's CDT, and then their means, which are the lifetimes. NaN unless the point is OK."""
        features = self.raw["features_ns_q16"][:, : self.snr_db.shape[1] * FEATURES_A_CHANNEL] / 2**16
        return np.where(self.status[:, None] == PointStatus.OK, features, np.nan)


class Trace(NamedTuple):
    """One channel's fit, for plots. Samples that the fit left out are NaN."""

    times_ns: Floats  # from the start of the record
    waveform_v: Floats  # averaged, less offset, background and reflection
    fit_v: Floats
    coefficients_v: Floats  # on the decay basis, and last the impulse that takes up timing
