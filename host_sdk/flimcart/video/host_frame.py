"""One frame of the host's video."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class HostFrame(NamedTuple):
    """A frame of (height, width, 3) pixels, and the time of its arrival."""

    bgr: NDArray[np.uint8]
    host_ns: int
