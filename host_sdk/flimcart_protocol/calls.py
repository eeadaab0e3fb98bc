"""What a score means. The box, the overlay and the lab's commands all ask here."""

import math
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from flimcart_protocol.messages import Label


@overload
def is_cancer(score: float) -> bool: ...
@overload
def is_cancer(score: NDArray[np.floating[Any]]) -> NDArray[np.bool_]: ...
def is_cancer(score: float | NDArray[np.floating[Any]]) -> bool | NDArray[np.bool_]:
    """Whether a score, or each of an array, is a call of cancer. NaN, which is no call, is not.

    The model's threshold has already been taken off its scores.
    """
    return score > 0


def label_of(score: float | None) -> Label | None:
    """The call that a score stands for, or None for no score or NaN."""
    if score is None or math.isnan(score):
        return None
    return "cancer" if is_cancer(score) else "healthy"
