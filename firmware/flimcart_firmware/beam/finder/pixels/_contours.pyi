import numpy as np
from numpy.typing import NDArray

def fit_contours(
    image: NDArray[np.uint8], start: complex, scale: float
) -> tuple[complex, complex, float]: ...
