"""One scan's calls: whether a model may give any, and each point's score in turn."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from flimcart_kernel.arrays import Floats
from flimcart_kernel.calls._scorer import Scorer
from flimcart_kernel.calls.model import Model
from flimcart_kernel.calls.planes import q16
from flimcart_kernel.calls.tissues import KIND_ARRAYS, KIND_NUMBERS
from flimcart_kernel.errors import InputError
from flimcart_kernel.settings import FEATURES_A_CHANNEL, QUANTILES

MAX_FEATURE_NS = 2**9


class Calls(NamedTuple):
    """Some points' calls, with a row for each."""

    score: NDArray[np.float64]  # NaN is no call
    blood: NDArray[np.bool_]
    adaptation: NDArray[np.int32]  # all that the score took from earlier points


def why_no_calls(model: Model | None, simulated_input: bool, context: str | None = None) -> str | None:
    """Why a model may not call this input, in words, or None if it may.

    With no `context`, one that it was trained on is assumed.
    """
    if model is None:
        return "there is no model: upload one"
    if model.simulated and not simulated_input:
        return "the model was trained on simulated data, and this input is real: use one trained on patients"
    if context is not None and model.contexts is not None and context not in model.contexts:
        return f"the model was trained on {' and '.join(model.contexts)} scans, and this is a {context} scan"
    return None


class Caller:
    """Scores one scan's points, in the order scanned, and adapts to the patient as it goes.

    Use it from one thread at a time. `no_calls` is why it gives no scores, or None.
    """

    def __init__(self, model: Model, simulated_input: bool, context: str | None = None) -> None:
        self.model = model
        self.no_calls = why_no_calls(model, simulated_input, context)
        features = model.channels * FEATURES_A_CHANNEL
        self.scorer = Scorer(model.channels, features, model.planes.quantized(), int(q16(model.threshold)))
        kinds = model.kinds
        if kinds:
            values = {name: q16(getattr(kinds, name)) for name in (*KIND_ARRAYS, *KIND_NUMBERS)}
            self.scorer.use_kinds(kinds.reduction.quantized(), kinds.healthy, **values)
            if kinds.shares:
                shares = kinds.shares
                self.scorer.use_shares(shares.of_light.quantized(), shares.without_light.quantized())
        if model.spectrum:
            self.scorer.use_spectrum(q16(model.spectrum).tolist())

    def call_lifetimes(self, lifetimes_ns: Floats, intensities: Floats | None = None) -> Calls:
        """Call a table of points, given as [point, channel]. A row with a NaN lifetime gets no call.

        Raises InputError if the model needs more than lifetimes, or has other channels.
        """
        if self.model.needs_shape:
            raise InputError(
                "the model reads the decays' shape, and a table holds only their lifetimes: "
                "give the scan itself, or train a model on tables"
            )
        if lifetimes_ns.shape[1] != self.model.channels:
            raise InputError(
                f"the model was trained with {self.model.channels} channels, not {lifetimes_ns.shape[1]}"
            )
        return self._call(lifetimes_ns, intensities, None, left_out=self.model.channels * QUANTILES)

    def call(
        self,
        features_ns: Floats,
        light: Floats | None = None,
        adaptation: Sequence[Sequence[int]] | None = None,
    ) -> Calls:
        """The box's scores, bit for bit, for rows of `PointResults.features_ns` and `PointResults.light`.

        Given each row's recorded `adaptation`, it uses those and learns nothing. Raises InputError for a
        lifetime of MAX_FEATURE_NS or more.
        """
        return self._call(features_ns, light, adaptation, left_out=0)

    def _call(
        self,
        features_ns: Floats,
        light: Floats | None,
        adaptation: Sequence[Sequence[int]] | None,
        left_out: int,
    ) -> Calls:
        """`left_out` features come before these, and are taken as 0."""
        count = len(features_ns)
        size = self.scorer.adaptation_size
        calls = Calls(np.full(count, np.nan), np.zeros(count, bool), np.zeros((count, size), np.int32))
        if self.no_calls:
            return calls
        usable = np.asarray(~np.isnan(features_ns).any(axis=1))
        if (np.abs(features_ns[usable]) >= MAX_FEATURE_NS).any():
            raise InputError(f"lifetimes must be below {MAX_FEATURE_NS} ns: are these in ps?")
        if adaptation is not None:
            known = np.array([len(row) == size for row in adaptation], bool)
            if size and known.any():
                given = [row for row in adaptation if len(row) == size]
                limits = np.iinfo(np.int32)
                calls.adaptation[known] = np.clip(given, limits.min, limits.max)
            usable &= known
        if light is None:
            light = np.zeros((count, self.model.channels))  # which the scorer takes as not measured
        features_q16 = np.zeros((count, left_out + features_ns.shape[1]), np.int32)
        features_q16[:, left_out:] = q16(np.where(usable[:, None], features_ns, 0))
        self.scorer.many(
            features_q16,
            np.ascontiguousarray(light, np.float64),
            usable.view(np.uint8),
            calls.blood.view(np.uint8),
            calls.score,
            calls.adaptation,
            adaptation is not None,
        )
        return calls
