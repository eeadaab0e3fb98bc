"""The word that a table gives for a model's call."""

import numpy as np
from numpy.typing import NDArray

from flimcart_kernel.arrays import Floats
from flimcart_protocol.calls import is_cancer


def labels_of(scores: Floats) -> NDArray[np.str_]:
    """The call for each score, `cancer` or `healthy`. It is empty for NaN."""
    labels = np.where(is_cancer(scores), "cancer", "healthy")
    labels[np.isnan(scores)] = ""
    return labels
