"""The choices that shape a point's result."""

from dataclasses import dataclass
from typing import Any, Literal

from flimcart_kernel.chain._chain import SIZES
from flimcart_kernel.errors import InputError

# The lab's grid for a decay. Every lifetime is a mean over this window.
DECAY_STEP_NS = 0.08
DECAY_SAMPLES = 680
DECAY_WINDOW_NS = DECAY_STEP_NS * DECAY_SAMPLES

MAX_ORDER = SIZES["unknowns"] - 1
QUANTILES = SIZES["quantiles"]
FEATURES_A_CHANNEL = QUANTILES + 1  # a point's features are every channel's CDT, and then their means

Cdt = Literal["per_channel", "concatenated"]

_FEATURE_SETTINGS = (
    "order",
    "alpha",
    "fourth_alpha",
    "fast_ns",
    "reflection",
    "irf_frozen_above_gain",
    "cdt",
)


@dataclass(frozen=True)
class Settings:
    """How the kernel fits a decay, and which pulses it trusts. docs/method.md explains each field.

    Raises InputError for a value that is out of range.
    """

    order: int = 14
    alpha: float = 0.93
    fourth_alpha: float = 0.93
    fast_ns: float = 0.2  # an exponential that joins the basis, for decays too fast for it; 0 for none
    reflection: Literal["subtract", "leave_out"] = "subtract"
    irf_frozen_above_gain: float | None = None
    cdt: Cdt = "per_channel"
    min_snr_db: float = 50.0
    min_peak_v: float = 0.03
    max_peak_v: float = 1.4  # above the offset; the APD's amplifier is not linear past this
    max_residual: float = 0.015  # RMS over the peak, beyond the noise
    max_steps: int = 250  # of the solver, for one channel

    def __post_init__(self) -> None:
        most_order = MAX_ORDER - 1 if self.fast_ns else MAX_ORDER  # the exponential takes one place
        ranges = {
            "order": (4, most_order),
            "fast_ns": (0.1 if self.fast_ns else 0, 0.4),
            "alpha": (0.85, 0.98),
            "fourth_alpha": (0.85, 0.98),
            "irf_frozen_above_gain": (1, 10_000),
            "min_snr_db": (0, 90),
            "min_peak_v": (0, 100),
            "max_peak_v": (self.min_peak_v, 100),
            "max_residual": (0, 1),
            "max_steps": (1, 10_000),
        }
        for name, (low, high) in ranges.items():
            value = getattr(self, name)
            if value is not None and not low <= value <= high:
                raise InputError(f"{name} is {value}, not {low} to {high}")
        choices = {"reflection": ("subtract", "leave_out"), "cdt": ("per_channel", "concatenated")}
        for name, allowed in choices.items():
            if getattr(self, name) not in allowed:
                raise InputError(f"{name} is {getattr(self, name)!r}, not {' or '.join(allowed)}")

    @classmethod
    def lab(cls) -> "Settings":
        """The settings of the Marcu lab's MATLAB tool, for comparison with its results."""
        return cls(
            order=12,
            alpha=0.916,
            fourth_alpha=0.965,
            fast_ns=0,
            reflection="leave_out",
            irf_frozen_above_gain=10,
            max_residual=0.03,
        )

    def features(self) -> dict[str, Any]:
        """The settings that change a point's features, and so must match a model's."""
        return {name: getattr(self, name) for name in _FEATURE_SETTINGS}
