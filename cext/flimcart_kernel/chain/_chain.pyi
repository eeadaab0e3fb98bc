import numpy as np
from numpy.typing import NDArray

from flimcart_kernel.calls.model import Planes
from flimcart_kernel.tables.tables import Tables

SIMD: str
SIZES: dict[str, int]

class Chain:
    def __init__(self, tables: Tables, planes: Planes | None, vectorized: bool) -> None: ...

def score_features(
    planes: Planes, features_ns_q16: NDArray[np.int32], scores_q16: NDArray[np.int64]
) -> None: ...
