"""Notices a host's video that cannot be right: one that is frozen, or has the wrong colours."""

import numpy as np

from flimcart.video.pixel_format import Frame
from flimcart_protocol.blinks import FROZEN_NS

_TINT = 20  # grey levels by which a pixel's colour is plain
_SURE_FRAMES = 15


class VideoWatch:
    """A live camera's noise makes every frame differ, however still the scene.

    Tissue is red or yellow. A stream that has never shown any, and is mostly blue or green, is in another
    pixel format than was stated.
    """

    def __init__(self) -> None:
        self.repeated = self.frozen = self.miscoloured = False
        self._previous: Frame | None = None
        self._changed_ns = self._red_frames = 0

    def add(self, bgr: Frame, host_ns: int) -> None:
        rows = bgr[::4]
        self.repeated = self._previous is not None and np.array_equal(rows, self._previous)
        if not self.repeated:
            self._previous, self._changed_ns = rows.copy(), host_ns
        self.frozen = host_ns - self._changed_ns > FROZEN_NS
        if self._red_frames < _SURE_FRAMES:
            blue, green, red = bgr[::9, ::9].reshape(-1, 3).T.astype(int)
            lit = max(float(np.count_nonzero(np.maximum(np.maximum(blue, green), red) > 40)), len(red) / 10)
            warm = np.count_nonzero((red > blue + _TINT) & (red > green)) / lit
            cold = np.count_nonzero(np.maximum(blue, green) > red + _TINT) / lit
            self.miscoloured = bool(cold > 0.25 and warm < cold / 2)
            self._red_frames += bool(warm > 0.3) and not self.miscoloured
