"""What the box and the host both ask of a BGR frame of the robot's video, so that they agree."""

import numpy as np
from numpy.typing import NDArray

_COMPARED_ROWS = 60  # close enough together that the smallest beam lies on one


class RepeatWatch:
    """Tells a frame that is the last one again.

    Such a frame may be frozen, or doubled to raise the video's rate, or a still scene whose noise was
    lost in compression.
    """

    def __init__(self) -> None:
        self._rows = b""

    def repeats(self, bgr: NDArray[np.uint8]) -> bool:
        """Take the next frame, and say whether a sample of its rows equals the last frame's."""
        before = self._rows
        step = max(len(bgr) // _COMPARED_ROWS, 1)
        self._rows = bgr[::step].tobytes()
        return self._rows == before
