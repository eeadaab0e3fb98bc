"""What is known of a cart before a case: each APD's impulse responses and gain curve."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from flimcart_kernel.arrays import Floats
from flimcart_kernel.chain._chain import SIZES
from flimcart_kernel.errors import InputError
from flimcart_kernel.files.container import Arrays, Stored

MAX_CHANNELS: int = SIZES["max_channels"]
MAX_IRFS = 128
MAX_IRF_SAMPLES = 20_000

_SHORTEST_RECORD_NS = 24.0  # after the pulse; the kernel fits no shorter one
_WINDOW_NS = 54.0
_SPARE_NS = 4.0  # of the window or record, which lie before the peak or are too late to matter
_DIED_AWAY = 1e-4  # of the peak; what follows cannot move a lifetime by more than about 0.02 ns

_CURVES = ("irf", "irf_control_v", "gain", "gain_control_v")


@dataclass(frozen=True, eq=False)
class Detector:
    """One avalanche photodiode (APD). Raises InputError for curves that cannot be used.

    `irf` is its impulse response, with a row for each of `irf_control_v` and a sample every `irf_step_ns`, in
    any amplitude unit and at any delay. `gain` has a value for each of `gain_control_v`.
    """

    serial: str
    irf: Floats
    irf_step_ns: float
    irf_control_v: Floats
    gain: Floats
    gain_control_v: Floats

    def __post_init__(self) -> None:
        if not all(np.isfinite(getattr(self, name)).all() for name in _CURVES):
            raise InputError("the detector's curves hold NaN or infinite values")
        if self.irf.ndim != 2 or self.irf_control_v.shape != self.irf.shape[:1]:
            raise InputError("the detector needs one impulse response for each control voltage")
        if not (1 <= len(self.irf) <= MAX_IRFS and 8 <= self.irf.shape[1] <= MAX_IRF_SAMPLES):
            raise InputError(f"a detector has 1 to {MAX_IRFS} responses of 8 to {MAX_IRF_SAMPLES} samples")
        if not 0.001 <= self.irf_step_ns <= 1:
            raise InputError(f"the impulse response's step is {self.irf_step_ns} ns, not 0.001 to 1 ns")
        if (self.irf.max(axis=1) <= -self.irf.min(axis=1)).any():
            raise InputError("an impulse response has no positive pulse")
        if self.gain.ndim != 1 or self.gain.shape != self.gain_control_v.shape or not self.gain.size:
            raise InputError("the detector needs one gain for each control voltage")
        if (self.gain <= 0).any():
            raise InputError("the detector's gains must be above zero")
        for volts in (self.irf_control_v, self.gain_control_v):
            if (np.diff(volts) <= 0).any() or volts[0] < 0 or volts[-1] > 10:
                raise InputError("the detector's control voltages must rise, within 0 to 10 V")

    @cached_property
    def max_control_v(self) -> float:
        """The highest voltage at which its gain is known."""
        return float(self.gain_control_v[-1])

    def gain_at(self, control_v: float) -> float:
        """Its gain at a voltage, or at the nearest end of the curve."""
        return float(self.gains_at(np.asarray(control_v)))

    def gains_at(self, control_v: Floats) -> Floats:
        """As `gain_at`, for an array of voltages."""
        # Inverse gain is close to linear in voltage, even where the gain runs away near breakdown.
        return np.asarray(1 / np.interp(control_v, self.gain_control_v, 1 / self.gain))

    def control_v_for(self, gain: float) -> float:
        """The voltage that gives `gain`, or the nearest end of the curve."""
        # Measured curves wobble where they are flat, and the inverse needs a rising one.
        rising = np.maximum.accumulate(self.gain)
        return float(np.interp(-1 / gain, -1 / rising, self.gain_control_v))

    def cut_off_after_ns(self) -> float:
        """How soon after its peak a response ends while it still has a tail. Padding does not count."""
        soonest_ns = np.inf
        for irf in self.irf:
            end = np.flatnonzero(irf)[-1] + 1
            last_nanosecond = irf[max(end - round(1 / self.irf_step_ns), 0) : end]
            if np.abs(last_nanosecond).mean() > _DIED_AWAY * irf.max():
                soonest_ns = min(soonest_ns, float(end - irf.argmax()) * self.irf_step_ns)
        return soonest_ns

    def irf_at(self, control_v: float) -> Floats:
        """The unit-area response at a voltage: interpolated between those measured, held past the ends."""
        position = float(np.interp(control_v, self.irf_control_v, np.arange(len(self.irf))))
        below = self.irf[int(np.floor(position))]
        above = self.irf[int(np.ceil(position))]
        weight = position % 1
        return np.asarray((1 - weight) * below / below.sum() + weight * above / above.sum())


@dataclass(frozen=True, eq=False)
class Calibration(Stored):
    """The detectors of one cart, in channel order."""

    KIND = "calibration"
    VERSION = 1

    detectors: tuple[Detector, ...]
    simulated: bool

    def __post_init__(self) -> None:
        if not 1 <= len(self.detectors) <= MAX_CHANNELS:
            raise InputError(f"a cart has at most {MAX_CHANNELS} detectors, not {len(self.detectors)}")

    @property
    def fingerprint(self) -> str:
        """The SHA-256 of its file, as a box's status and a model name it."""
        return hashlib.sha256(self.to_bytes()).hexdigest()

    def require_usable(self, recorded_ns: float = _SHORTEST_RECORD_NS) -> None:
        """Refuse one detector twice, or a response too short for records of this length after the pulse.

        Opening a file does not check this, so that a stored one always opens.
        """
        serials = [each.serial for each in self.detectors]
        needed_ns = min(recorded_ns, _WINDOW_NS) - _SPARE_NS
        for channel, detector in enumerate(self.detectors, 1):
            first = serials.index(detector.serial) + 1
            if first != channel:
                raise InputError(
                    f"channels {first} and {channel} have the same serial number, {detector.serial}; "
                    "give each channel its own detector's file"
                )
            ends_ns = detector.cut_off_after_ns()
            if ends_ns < needed_ns:
                raise InputError(
                    f"channel {channel}'s impulse response (IRF) is too short for the decay window: it ends "
                    f"{ends_ns:.0f} ns after its peak; measure at least {_WINDOW_NS - _SPARE_NS:.0f} ns"
                )

    def _parts(self) -> tuple[dict[str, Any], Arrays]:
        detectors = [{"serial": each.serial, "irf_step_ns": each.irf_step_ns} for each in self.detectors]
        arrays = {
            f"{name}{channel}": getattr(detector, name).astype(np.float64)
            for channel, detector in enumerate(self.detectors, 1)
            for name in _CURVES
        }
        return {"simulated": self.simulated, "detectors": detectors}, arrays

    @classmethod
    def _from_parts(cls, fields: dict[str, Any], arrays: Arrays) -> Self:
        detectors = []
        for channel, stored in enumerate(fields["detectors"], 1):
            curves = {name: arrays[f"{name}{channel}"] for name in _CURVES}
            detectors.append(Detector(**(stored | curves)))
        return cls(tuple(detectors), bool(fields["simulated"]))
