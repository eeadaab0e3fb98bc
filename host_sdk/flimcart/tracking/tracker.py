"""Pins points to tissue that moves and deforms."""

from bisect import bisect_left
from collections import deque
from itertools import count

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from flimcart.tracking.follower import Follower, site_of
from flimcart.tracking.texture import HEIGHT, extract_texture
from flimcart.tracking.tissue_view import Positions, TissueView

HISTORY_FRAMES = 600
MAX_FRAME_GAP_NS = 250_000_000  # frames further apart are not interpolated between
NEAR_FRAME_NS = 40_000_000  # with no pair to interpolate between, a frame this close stands in
REDNESS_DECAY = 0.997  # a frame; slow, so that an instrument that fills the view is not taken for tissue


class TissueTracker:
    """Follows the tissue in a video, through camera motion, deformation and crossing instruments.

    Anchors are tissue coordinates: an (n, 2) array that can be sliced, joined and given to an `Overlay`.
    """

    def __init__(self) -> None:
        self._site_numbers = count()
        self.reset()

    def reset(self) -> None:
        """Forget all tissue, as for a new scan. Earlier anchors are never located again."""
        self._follower: Follower | None = None
        self._times_ns: deque[int] = deque(maxlen=HISTORY_FRAMES)
        self._views: deque[TissueView | None] = deque(maxlen=HISTORY_FRAMES)
        self._redness = 0.0

    @property
    def view(self) -> TissueView | None:
        """The latest frame's map between pixels and tissue, or None while the tissue is lost."""
        return self._views[-1] if self._views else None

    @property
    def lost(self) -> bool:
        return self.view is None

    def update(self, frame: NDArray[np.uint8], host_ns: int) -> None:
        """Take the next BGR frame, before anything is drawn on it, and the time that it shows."""
        if np.ndim(frame) != 3 or frame.shape[2] != 3 or frame.dtype != np.uint8 or not frame.size:
            raise ValueError(f"a frame is a uint8 BGR array, (height, width, 3), not {np.shape(frame)}")
        height, width = frame.shape[:2]
        size = (min(max(round(width * HEIGHT / height / 8), 16), 160) * 8, HEIGHT)
        texture = extract_texture(cv2.resize(frame, size), self._redness)
        self._redness = max(texture.redness, REDNESS_DECAY * self._redness)
        if self._follower is None or self._follower.size != size:
            self._follower = Follower(texture, width / height, self._site_numbers)
        tissue = self._follower.advance(texture)
        while self._times_ns and self._times_ns[-1] >= host_ns:  # the caller's clock stepped back
            self._times_ns.pop()
            self._views.pop()
        self._times_ns.append(int(host_ns))
        self._views.append(None if tissue is None else TissueView(tissue, (width, height)))

    def anchor(self, xy_px: ArrayLike, host_ns: int) -> Positions:
        """Pin (n, 2) pixels, as seen at a recent time, to the tissue. NaN if it was not tracked then."""
        xy = np.asarray(xy_px, np.float64).reshape(-1, 2)
        view = self.view_at(host_ns)
        if view is None or self._follower is None:
            return np.full_like(xy, np.nan)
        self._follower.anchors_by_site[site_of(view.nodes)] += len(xy)
        return view.tissue_at(np.where(np.isfinite(xy), xy, np.nan))

    def locate(self, anchors: ArrayLike) -> Positions:
        """(n, 2) pixels in the latest frame. NaN while lost, and for tissue far out of view."""
        if self.view is None:
            return np.full(np.reshape(anchors, (-1, 2)).shape, np.nan)
        return self.view.pixels_of(anchors)

    def view_at(self, host_ns: int) -> TissueView | None:
        """The view at a recent time, interpolated between frames, or None if it is not known."""
        times_ns, host_ns = self._times_ns, int(host_ns)
        after = bisect_left(times_ns, host_ns)
        if after < len(times_ns) and times_ns[after] == host_ns:
            return self._views[after]
        if 0 < after < len(times_ns):
            first, second = self._views[after - 1], self._views[after]
            if first is None or second is None or first.size != second.size:
                return None
            if site_of(first.nodes) != site_of(second.nodes):
                return None
            gap_ns = times_ns[after] - times_ns[after - 1]
            if gap_ns <= MAX_FRAME_GAP_NS:
                share = (host_ns - times_ns[after - 1]) / gap_ns
                return TissueView(first.nodes + share * (second.nodes - first.nodes), first.size)
        for index in (after - 1, after):
            if 0 <= index < len(times_ns) and abs(times_ns[index] - host_ns) <= NEAR_FRAME_NS:
                return self._views[index]
        return None
