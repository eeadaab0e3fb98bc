"""One frame of the host's video."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class HostFrame(NamedTuple):
    bgr: NDArray[np.uint8]
    host_ns: int
