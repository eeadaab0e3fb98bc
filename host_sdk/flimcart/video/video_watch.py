"""Notices a host's video that cannot be right: one that is frozen, or has the wrong colours."""

from collections.abc import Callable

import numpy as np

from flimcart.video.pixel_format import Frame
from flimcart_protocol.blinks import DOUBLED_NS, FROZEN_NS
from flimcart_protocol.picture import RepeatWatch

_TINT = 20  # grey levels by which a pixel's colour is plain
_DARKEST_LIT = 40  # grey levels
_LEAST_LIT_SHARE = 0.1  # shares are of at least this much of the frame, so that a glint decides nothing
_SAMPLED_EVERY_PX = 9
_MISCOLOURED_COLD_SHARE = 0.25
_TISSUE_WARM_SHARE = 0.3
_SURE_FRAMES = 15  # of tissue's colour, after which the format is taken to be right
_TRUSTED_NS = 250_000_000  # a picture that has repeated for longer may be frozen, for all that is known


class VideoWatch:
    """A still scene can repeat exactly once it is compressed, so it is frozen only if it should have changed.

    Tissue is red or yellow. A stream that has never shown any, and is mostly blue or green, is in another
    pixel format than was stated.
    """

    def __init__(self) -> None:
        self.stale = False  # the latest frame is no evidence of its own moment
        self.frozen = False
        self.miscoloured = False
        self._repeats = RepeatWatch()
        self._changed_ns = 0
        self._red_frames = 0

    def add(self, bgr: Frame, host_ns: int, should_differ: Callable[[int, int], bool]) -> None:
        """Take the next frame. `should_differ` says whether live frames of two `host_ns` would have to."""
        repeated = self._repeats.repeats(bgr)
        if not repeated:
            self._changed_ns = host_ns
            self.frozen = False
        still_ns = host_ns - self._changed_ns
        if still_ns > FROZEN_NS and not self.frozen:
            self.frozen = should_differ(self._changed_ns, host_ns)
        self.stale = repeated and (self.frozen or not DOUBLED_NS < still_ns < _TRUSTED_NS)
        if self._red_frames < _SURE_FRAMES:
            self._judge_colours(bgr)

    def _judge_colours(self, bgr: Frame) -> None:
        blue, green, red = bgr[::_SAMPLED_EVERY_PX, ::_SAMPLED_EVERY_PX].reshape(-1, 3).T.astype(int)
        blue_or_green = np.maximum(blue, green)
        lit = float(np.count_nonzero(np.maximum(blue_or_green, red) > _DARKEST_LIT))
        lit = max(lit, _LEAST_LIT_SHARE * len(red))
        warm_share = np.count_nonzero((red > blue + _TINT) & (red > green)) / lit
        cold_share = np.count_nonzero(blue_or_green > red + _TINT) / lit
        self.miscoloured = bool(cold_share > _MISCOLOURED_COLD_SHARE and warm_share < cold_share / 2)
        if warm_share > _TISSUE_WARM_SHARE and not self.miscoloured:
            self._red_frames += 1
