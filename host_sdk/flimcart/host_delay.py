"""Measures how late the host's own video is, by looking for the aiming beam where the box saw it."""

from collections import deque
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from flimcart.video_delay import MAX_DELAY_NS, estimate_delay_ns

THUMBNAIL = (160, 90)
KEEP_NS = 4_000_000_000
MAX_FRAMES = 512
MIN_CONTRAST = 6  # grey levels of blueness between lit and dark
SWEEP_NS = 1_200_000_000  # of video, to time the beam's travel by
SWEEP_STEP_NS = 4_000_000


class HostDelay:
    """All times are `host_ns`, and positions run from 0 to 1 between the edges of the host's frame.

    The box's blinks give the delay. A host that was not watching then gets it from the beam's travel.
    """

    def __init__(self) -> None:
        self.delay_ns: int | None = None
        self._frames: deque[tuple[int, NDArray[np.uint8]]] = deque(maxlen=MAX_FRAMES)
        self._beams: deque[tuple[int, float, float]] = deque(maxlen=MAX_FRAMES)
        self._blinks: Sequence[tuple[int, bool]] = ()
        self._tried_ns = 0

    def add_beam(self, host_ns: int, x: float, y: float) -> None:
        self._beams.append((host_ns, x, y))

    def add_blinks(self, edges: Sequence[tuple[int, bool]]) -> None:
        """(time, lit afterwards) for each switch of the aiming laser in one pattern."""
        self._blinks = edges

    def add_frame(self, frame: NDArray[np.uint8], host_ns: int) -> None:
        blue, green, _ = cv2.split(cv2.resize(frame, (2 * THUMBNAIL[0], 2 * THUMBNAIL[1])))
        # The blur is wide enough to merge the beam's blue ring into one peak.
        blueness = cv2.GaussianBlur(cv2.pyrDown(cv2.addWeighted(blue, 0.5, green, -0.5, 128)), (0, 0), 2.5)
        self._frames.append((host_ns, np.asarray(blueness, np.uint8)))
        while self._frames[0][0] < host_ns - KEEP_NS:
            self._frames.popleft()
        measured_ns = None
        if self._blinks and host_ns > self._blinks[-1][0] + MAX_DELAY_NS:
            measured_ns, self._blinks = self._from_blinks(), ()
        elif self.delay_ns is None and not self._blinks and host_ns - self._tried_ns > SWEEP_NS // 4:
            measured_ns, self._tried_ns = self._from_travel(host_ns), host_ns
        if measured_ns is not None:
            self.delay_ns = measured_ns

    def _from_blinks(self) -> int | None:
        began_ns = self._blinks[0][0]
        frames = [frame for frame in self._frames if frame[0] >= began_ns]
        beams = np.array([beam for beam in self._beams if beam[0] >= began_ns])
        if len(frames) < 8 or not len(beams):
            return None
        # Follow the cells that the beam visited, each against its own dark level.
        levels = _read(np.array([image for _, image in frames]), beams[None, :, 1:])
        levels = (levels - np.percentile(levels, 10, axis=0)).max(axis=1)
        dark, lit = np.percentile(levels, (10, 80))
        if lit - dark < MIN_CONTRAST / 2:
            return None
        seen = levels > dark + 0.4 * (lit - dark)
        return estimate_delay_ns(self._blinks, [(t, bool(s)) for (t, _), s in zip(frames, seen, strict=True)])

    def _from_travel(self, now_ns: int) -> int | None:
        beams = np.array([(time_ns - now_ns, x, y) for time_ns, x, y in self._beams]).reshape(-1, 3)
        beams = beams[beams[:, 0] > -KEEP_NS]
        if len(beams) < 8:
            return None
        delays_ns = np.arange(-MAX_DELAY_NS // 2, MAX_DELAY_NS * 3 // 2, SWEEP_STEP_NS)
        first_ns, last_ns = beams[0, 0] + delays_ns[-1], beams[-1, 0] + delays_ns[0]
        frames = [(t - now_ns, image) for t, image in self._frames if first_ns <= t - now_ns <= last_ns]
        if len(frames) < 8 or frames[-1][0] - frames[0][0] < SWEEP_NS // 2:
            return None
        moments_ns = np.array([time_ns for time_ns, _ in frames])[:, None] - delays_ns
        path = np.stack([np.interp(moments_ns, beams[:, 0], beams[:, axis]) for axis in (1, 2)], axis=-1)
        images = np.array([image for _, image in frames], np.float32)
        fit = _read(images - images.mean(axis=0), path).mean(axis=0)
        if fit.max() - np.median(fit) < MIN_CONTRAST / 2:
            return None  # the beam stood still, or this video does not show it
        # The middle of the peak, not its top: a beam with a white core makes a flat or split one.
        height = np.maximum(fit - (fit.max() + np.median(fit)) / 2, 0)
        if height[0] or height[-1] or np.count_nonzero(np.diff(height > 0)) > 2:
            return None
        return max(round(float(np.average(delays_ns, weights=height))), 0)


def _read(images: NDArray[np.generic], xy: NDArray[np.float64]) -> NDArray[np.float64]:
    """Each image's value at its own row of positions, or at the one row that all share."""
    column, row = np.moveaxis(np.clip(xy * THUMBNAIL, 0, np.subtract(THUMBNAIL, 1)).astype(int), -1, 0)
    return np.asarray(images[np.arange(len(images))[:, None], row, column], np.float64)
