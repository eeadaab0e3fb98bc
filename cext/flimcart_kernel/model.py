"""A trained novelty model, in the form that the kernel scores."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from flimcart_kernel.calibration import MAX_CHANNELS, Floats
from flimcart_kernel.container import Arrays, Stored
from flimcart_kernel.errors import InputError
from flimcart_kernel.settings import QUANTILES, Settings

MAX_PLANES = 128

_MAX_WEIGHT = 2.0**20
_MAX_OFFSET = 2.0**36


class Planes(NamedTuple):
    weights: NDArray[np.int32]  # × 2^exponent
    offsets_q16: NDArray[np.int64]
    exponent: int


@dataclass(frozen=True, eq=False)
class Model(Stored):
    """score = max(weights · features + offsets), with features in ns. A score above zero is cancer.

    Whitening, both GODS frames and the threshold all fold into these planes.
    """

    KIND = "model"
    VERSION = 1

    weights: Floats
    offsets: Floats
    settings: Settings  # only its feature settings are stored
    simulated: bool
    provenance: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if (
            self.weights.ndim != 2
            or self.offsets.shape != self.weights.shape[:1]
            or not 1 <= len(self.weights) <= MAX_PLANES
            or self.weights.shape[1] not in range(QUANTILES, MAX_CHANNELS * QUANTILES + 1, QUANTILES)
        ):
            raise InputError(f"a model has 1 to {MAX_PLANES} planes over {QUANTILES} features a channel")
        if not (0 < np.abs(self.weights).max() < _MAX_WEIGHT and np.abs(self.offsets).max() < _MAX_OFFSET):
            raise InputError("the model's planes are zero, not finite or too large for the kernel")

    @property
    def channels(self) -> int:
        return int(self.weights.shape[1]) // QUANTILES

    def require_compatible(self, settings: Settings, channels: int) -> None:
        """Refuse to score features that were not made the way that the training features were."""
        ours = {**self.settings.features(), "channels": self.channels}
        theirs = {**settings.features(), "channels": channels}
        differences = [
            f"{name} {ours[name]}, not {theirs[name]}" for name in ours if ours[name] != theirs[name]
        ]
        if differences:
            raise InputError(
                f"the model was trained with {'; '.join(differences)}; train one with the settings in use"
            )

    def quantized(self) -> Planes:
        exponent = min(30 - math.frexp(np.abs(self.weights).max())[1], 60)
        weights = np.ascontiguousarray(np.rint(np.ldexp(self.weights, exponent)), dtype=np.int32)
        return Planes(weights, np.rint(self.offsets * 2**16).astype(np.int64), exponent)

    def _parts(self) -> tuple[dict[str, Any], Arrays]:
        fields = {
            "features": self.settings.features(),
            "simulated": self.simulated,
            "provenance": self.provenance,
        }
        return fields, {
            "weights": self.weights.astype(np.float64),
            "offsets": self.offsets.astype(np.float64),
        }

    @classmethod
    def _from_parts(cls, fields: dict[str, Any], arrays: Arrays) -> Self:
        settings = Settings(**fields["features"])
        return cls(
            arrays["weights"], arrays["offsets"], settings, bool(fields["simulated"]), fields["provenance"]
        )
