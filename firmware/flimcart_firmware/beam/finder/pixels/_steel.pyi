import numpy as np
from numpy.typing import NDArray

def lies_on_instrument(
    frame: NDArray[np.uint8],
    zoom: float,
    part: NDArray[np.uint8],
    corner: complex,
    centre: complex,
    radius: float,
) -> bool: ...
