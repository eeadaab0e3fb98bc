"""The recent frames. A point reaches the host late, and is anchored in the frame of its own moment."""

from bisect import bisect_left
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from flimcart.tracking.frame.texture import Texture
from flimcart.tracking.patch_view import PatchView
from flimcart.tracking.patches.grid import Rows, as_places, as_xy
from flimcart.tracking.tissue_view import Places, Positions, resample_grid, sample_grid

HISTORY_FRAMES = 200  # about 150 MB
MAX_FRAME_GAP_NS = 250_000_000  # frames further apart are not interpolated between
NEAR_FRAME_NS = 40_000_000  # with no pair to interpolate between, a frame this close stands in
MAX_FRAMES_AGO = 1.8  # a point up to this much older than a frame is taken to it, at the tissue's speed


class Step(NamedTuple):
    """The view's motion from one frame to the next."""

    warp: Positions  # at the mesh's nodes, where their tissue was in the frame before
    size: tuple[int, int]  # of the texture

    def motion(self, places: Places) -> Places:
        """How far the tissue at these places has moved."""
        return np.asarray(places - as_places(sample_grid(self.warp, as_xy(places) / self.size)))

    def source(self, size: tuple[int, int]) -> NDArray[np.float32]:
        """For `cv2.remap`: where each pixel of a picture of this size was in the frame before."""
        x, y = ((np.arange(extent) + 0.5) / extent for extent in size)
        return resample_grid(self.warp * (size[1] / self.size[1]) - 0.5, x, y).astype(np.float32)


class Frame(NamedTuple):
    view: PatchView
    texture: Texture
    step: Step


class History:
    """Oldest first. A frame is None if its tissue was lost."""

    def __init__(self) -> None:
        self._times_ns: deque[int] = deque(maxlen=HISTORY_FRAMES)
        self._frames: deque[Frame | None] = deque(maxlen=HISTORY_FRAMES)

    @property
    def latest(self) -> Frame | None:
        return self._frames[-1] if self._frames else None

    def begin_frame(self, host_ns: int) -> float:
        """Add a frame, as yet lost. Returns the seconds since the one before."""
        while self._times_ns and self._times_ns[-1] >= host_ns:  # the caller's clock stepped back
            self._times_ns.pop()
            self._frames.pop()
        step_ns = min(host_ns - self._times_ns[-1], MAX_FRAME_GAP_NS) if self._times_ns else 0
        self._times_ns.append(host_ns)
        self._frames.append(None)
        return step_ns / 1e9

    def set_latest(self, frame: Frame) -> None:
        self._frames[-1] = frame

    def group(self, times_ns: NDArray[np.int64]) -> Iterator[tuple[Frame, Rows, Positions]]:
        """Share these moments among few frames, newest first. Those that no frame shows are left out.

        With each frame come the rows of its moments, and how many frame periods before it each was.
        """
        index_at = {time_ns: self._index_at(time_ns) for time_ns in set(times_ns.tolist())}
        indices = np.array([index_at[time_ns] for time_ns in times_ns.tolist()], int)
        while indices.max(initial=-1) >= 0:
            index = int(indices.max())
            together = indices == index
            frames_ago = np.zeros(len(times_ns))
            if index and self._is_continuous(index) and self._period_ns(index) <= MAX_FRAME_GAP_NS:
                frames_ago = (self._times_ns[index] - times_ns) / self._period_ns(index)
                together |= (indices == index - 1) & (frames_ago < MAX_FRAMES_AGO)
            indices[together] = -1
            frame = self._frames[index]
            assert frame
            yield frame, np.flatnonzero(together), frames_ago[together]

    def _period_ns(self, index: int) -> int:
        return self._times_ns[index] - self._times_ns[index - 1]

    def _is_continuous(self, index: int) -> bool:
        """This frame and the one before show the same tissue."""
        before = self._frames[index - 1]
        frame = self._frames[index]
        if not (before and frame):
            return False
        return before.view.size == frame.view.size and before.view.site == frame.view.site

    def _index_at(self, host_ns: int) -> int:
        """The tracked frame at a moment or just after it, or -1."""
        times_ns = self._times_ns
        after = bisect_left(times_ns, host_ns)
        if 0 < after < len(times_ns) and times_ns[after] != host_ns:
            if not self._is_continuous(after):
                return -1
            if self._period_ns(after) <= MAX_FRAME_GAP_NS:
                return after
        for index in (after, after - 1):
            if 0 <= index < len(times_ns) and abs(times_ns[index] - host_ns) <= NEAR_FRAME_NS:
                return index if self._frames[index] else -1
        return -1
