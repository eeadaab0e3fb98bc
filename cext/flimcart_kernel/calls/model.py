"""A trained novelty model, in the form that the kernel scores."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from flimcart_kernel.arrays import Floats
from flimcart_kernel.chain._chain import score_features
from flimcart_kernel.errors import InputError
from flimcart_kernel.files.container import Arrays, Stored
from flimcart_kernel.instrument.calibration import MAX_CHANNELS
from flimcart_kernel.settings import QUANTILES, Settings

MAX_PLANES = 64

_MAX_WEIGHT = 2.0**20
_MAX_OFFSET = 2.0**36


class Planes(NamedTuple):
    weights: NDArray[np.int32]  # × 2^exponent
    offsets_q16: NDArray[np.int64]
    exponent: int
    threshold_q16: int


@dataclass(frozen=True, eq=False)
class Model(Stored):
    """Planes around healthy tissue; whitening and both GODS frames fold into them.

    With v = weights · features + offsets, a point's distance is |max(v, 0)|, or max(v) if that is negative.
    Its score is that distance less the threshold, and above zero is cancer.
    """

    KIND = "model"
    VERSION = 1

    weights: Floats
    offsets: Floats
    threshold: float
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
        largest_offset = np.abs(np.r_[self.offsets, self.threshold]).max()
        if not (0 < np.abs(self.weights).max() < _MAX_WEIGHT and largest_offset < _MAX_OFFSET):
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
        offsets = np.rint(self.offsets * 2**16).astype(np.int64)
        return Planes(weights, offsets, exponent, round(self.threshold * 2**16))

    def score(self, features_ns: Floats) -> Floats:
        """The scores that the kernel gives for these rows of features, bit for bit."""
        if not (np.abs(features_ns) < 2**9).all():
            raise InputError("features must be finite, and below 512 ns")
        scores_q16 = np.empty(len(features_ns), np.int64)
        features_q16 = np.ascontiguousarray(np.rint(features_ns * 2**16), dtype=np.int32)
        score_features(self.quantized(), features_q16, scores_q16)
        return scores_q16 / 2**16

    def _parts(self) -> tuple[dict[str, Any], Arrays]:
        fields = {
            "features": self.settings.features(),
            "threshold": self.threshold,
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
            arrays["weights"],
            arrays["offsets"],
            float(fields["threshold"]),
            settings,
            bool(fields["simulated"]),
            fields["provenance"],
        )
