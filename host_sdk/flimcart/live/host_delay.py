"""Measures how late the host's own video is, by looking for the aiming beam where the box saw it."""

from collections import deque
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from flimcart_protocol.blinks import MAX_DELAY_NS, estimate_delay_ns

Glow = NDArray[np.uint8]

THUMBNAIL = (160, 90)
KEEP_NS = 4_000_000_000
MAX_FRAMES = 512
MIN_GLOW = 16  # that shows the beam, in the units of `_glow`
DELAYS_NS = np.arange(-150_000_000, MAX_DELAY_NS + 150_000_000, 2_000_000)  # wider, so a peak has both sides
MAX_PASSING_NS = 350_000_000  # a beam that takes longer to pass a spot is too slow to time
MIN_PASSES, MAX_PASSES = 15, 300
PASS_SCATTER_NS = 40_000_000


class HostDelay:
    """All times are `host_ns`, and positions run from 0 to 1 between the edges of the host's frame.

    The box's blinks give the delay. A host that was not watching then gets it from the beam's travel.
    """

    def __init__(self) -> None:
        self.delay_ns: int | None = None
        self._frames: deque[tuple[int, Glow]] = deque(maxlen=MAX_FRAMES)
        self._beams: deque[tuple[int, float, float]] = deque(maxlen=MAX_FRAMES)
        self._blinks: Sequence[tuple[int, bool]] = ()
        self._blinked = False
        self._passes_ns: deque[int] = deque(maxlen=MAX_PASSES)
        self._timed_ns = 0

    def add_beam(self, host_ns: int, x: float, y: float) -> None:
        self._beams.append((host_ns, x, y))

    def add_blinks(self, edges: Sequence[tuple[int, bool]]) -> None:
        """(time, lit afterwards) for each switch of the aiming laser in one pattern."""
        self._blinks = edges

    def add_frame(self, frame: NDArray[np.uint8], host_ns: int) -> None:
        self._frames.append((host_ns, _glow(frame)))
        while self._frames[0][0] < host_ns - KEEP_NS:
            self._frames.popleft()
        if self._blinks and host_ns > self._blinks[-1][0] + MAX_DELAY_NS:
            measured_ns, self._blinks = self._from_blinks(), ()
            self._blinked = measured_ns is not None
        else:
            measured_ns = None if self._blinked else self._from_travel()
        if measured_ns is not None:
            self.delay_ns = measured_ns

    def _from_blinks(self) -> int | None:
        began_ns = self._blinks[0][0]
        frames = [frame for frame in self._frames if frame[0] >= began_ns]
        beams = np.array([beam for beam in self._beams if beam[0] >= began_ns])
        if len(frames) < 8 or not len(beams):
            return None
        levels = np.array([_along_path(*frame, beams).max() for frame in frames])
        dark, lit = np.percentile(levels, (10, 80))
        if lit - dark < MIN_GLOW / 2:
            return None
        # Tissue under the path glows too, and the beam less on pale tissue, so no one threshold is sure.
        found_ns = [
            estimate_delay_ns(self._blinks, [(t, bool(s)) for (t, _), s in zip(frames, seen, strict=True)])
            for seen in levels > np.linspace(dark, lit, 9)[2:-2, None]
        ]
        fits_ns = [delay_ns for delay_ns in found_ns if delay_ns is not None]
        return round(np.median(fits_ns)) if fits_ns else None

    def _from_travel(self) -> int | None:
        """Each frame shows the beam at one place on its path, and the box says when it was there."""
        until_ns = self._beams[-1][0] + DELAYS_NS[0] if self._beams else 0
        frames = [frame for frame in self._frames if self._timed_ns < frame[0] <= until_ns]
        if not frames:
            return None
        self._timed_ns, beams = frames[-1][0], np.array(self._beams)
        for time_ns, glow in frames:
            levels = _along_path(time_ns, glow, beams)
            above = np.maximum(levels - 0.7 * levels.max() - 0.3 * levels.min(), 0)
            passing_ns = DELAYS_NS[above > 0]
            clear = np.ptp(levels) > MIN_GLOW and not (above[0] or above[-1])
            if clear and np.ptp(passing_ns) < MAX_PASSING_NS:
                self._passes_ns.append(round(np.average(DELAYS_NS, weights=above)))
        if len(self._passes_ns) < MIN_PASSES:
            return None
        low, middle, high = np.percentile(self._passes_ns, (25, 50, 75))
        return max(round(middle), 0) if high - low < PASS_SCATTER_NS else None


def _glow(frame: NDArray[np.uint8]) -> Glow:
    """Blue light over its surroundings. Little green is taken off, so that a white core counts too."""
    blue, green, _ = cv2.split(cv2.resize(frame, (2 * THUMBNAIL[0], 2 * THUMBNAIL[1])))
    level = cv2.pyrDown(cv2.addWeighted(blue, 1, green, -0.25, 0, dtype=cv2.CV_32F))
    spot = cv2.GaussianBlur(level, (0, 0), 2)
    # This keeps what is as small as the beam, and not the edges of organs and instruments.
    small = cv2.morphologyEx(spot, cv2.MORPH_TOPHAT, np.ones((17, 17)))
    return np.asarray(cv2.convertScaleAbs(small), np.uint8)


def _along_path(frame_ns: int, glow: Glow, beams: NDArray[np.float64]) -> NDArray[np.float32]:
    """A frame's glow at the place where the beam would be, for each of DELAYS_NS."""
    x, y = (  # pyrDown keeps the even pixels, hence 0.25 and not 0.5
        (np.interp(frame_ns - DELAYS_NS, beams[:, 0], beams[:, axis]) * extent - 0.25).astype(np.float32)
        for axis, extent in enumerate(THUMBNAIL, 1)
    )
    levels = cv2.remap(
        glow.astype(np.float32), x[None], y[None], cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE
    )
    return np.asarray(levels[0], np.float32)
