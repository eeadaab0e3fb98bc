"""Tells the aiming beam from glare, instruments, sutures and menus, with a small neural network.

`make beam-judge` makes its weights, from generated pictures alone.
"""

from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

WEIGHTS_PATH = Path(__file__).with_suffix(".npz")


def log_odds(features: NDArray[np.float32]) -> float:
    """The log-odds that a blob with these `beam_shape` features is the beam."""
    *hidden, last = _layers()
    for layer in hidden:
        features = np.maximum(features @ layer[:-1] + layer[-1], 0)
    return float(features @ last[:-1, 0] + last[-1, 0])


@cache
def _layers() -> list[NDArray[np.float32]]:
    """Each layer's weights, with its biases as the last row."""
    with np.load(WEIGHTS_PATH) as file:
        return list(file.values())
