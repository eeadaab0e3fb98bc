"""The recent frames. A point reaches the host late, and is anchored in the frame of its own moment."""

from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from flimcart.tracking.frame.colours import Colours
from flimcart.tracking.frame.texture import Texture
from flimcart.tracking.mesh.step import Step
from flimcart.tracking.patch_view import PatchView
from flimcart.tracking.patches.grid import Rows
from flimcart.tracking.patches.patches import OwnMotion
from flimcart.tracking.tissue_view import Places, TissueView

HISTORY_FRAMES = 200  # about 70 MB
WHOLE_FRAMES = 10  # the latest keep their own pictures
PICTURES_EVERY = 4  # of older frames, one in this many does, and lends them to those that follow it
MAX_FRAME_GAP_NS = 250_000_000  # frames further apart are not interpolated between
CARRY_NS = 75_000_000  # a frame anchors the places of frames this much older together with its own
NEAR_FRAME_NS = 40_000_000  # with no pair to interpolate between, a frame this close stands in
MIN_FRAME_GAP_NS = 1_000_000  # no camera is so quick: the caller's clock is standing still,
USUAL_FRAME_GAP_NS = 33_333_333  # and the tissue is taken to have had this long to move


class Pictures(NamedTuple):
    """What new patches take their templates from, and where the tissue lies in it."""

    texture: Texture
    colours: Colours
    mesh: TissueView


class Frame(NamedTuple):
    """A frame whose tissue was tracked."""

    view: PatchView
    step: Step
    own_motion: OwnMotion
    pictures: Pictures  # once it is old, they may be those of a frame just before it

    def motion(self, places: Places) -> Places:
        """How far the tissue at these places has moved since the frame before."""
        return self.step.motion(places) + self.own_motion.at(places)


class Group(NamedTuple):
    """Some places that are anchored in one frame."""

    frame: Frame
    rows: Rows  # among those that were given
    places: Places  # where their tissue is in this frame


class History:
    """The frames and their times, oldest first. A frame is None if its tissue was lost."""

    def __init__(self) -> None:
        self._times_ns: deque[int] = deque(maxlen=HISTORY_FRAMES)
        self._frames: deque[Frame | None] = deque(maxlen=HISTORY_FRAMES)
        self._count = 0

    @property
    def latest(self) -> Frame | None:
        """None if there is no frame yet, or its tissue was lost."""
        return self._frames[-1] if self._frames else None

    def begin_frame(self, host_ns: int) -> float:
        """Add a frame, as yet lost. Returns the seconds since the one before."""
        while self._times_ns and self._times_ns[-1] >= host_ns:  # the caller's clock stepped back
            self._times_ns.pop()
            self._frames.pop()
        step_ns = min(host_ns - self._times_ns[-1], MAX_FRAME_GAP_NS) if self._times_ns else 0
        if step_ns < MIN_FRAME_GAP_NS:
            step_ns = USUAL_FRAME_GAP_NS
        self._times_ns.append(host_ns)
        self._frames.append(None)
        self._count += 1
        self._lighten(len(self._frames) - 1 - WHOLE_FRAMES)
        return step_ns / 1e9

    def set_latest(self, frame: Frame) -> None:
        """Say what the frame that was begun last shows."""
        self._frames[-1] = frame

    def group(self, xy_px: NDArray[np.float64], times_ns: list[int]) -> Iterator[Group]:
        """Share pixels that were seen at these times among few frames, newest first.

        A frame takes those of its own period and of a few before, and carries them on as their tissue has
        moved. Those that no frame shows are left out.
        """
        index_at = {time_ns: self._index_at(time_ns) for time_ns in set(times_ns)}
        rows_by_index: defaultdict[int, list[int]] = defaultdict(list)
        for row, time_ns in enumerate(times_ns):
            rows_by_index[index_at[time_ns]].append(row)
        rows_by_index.pop(-1, None)
        while rows_by_index:
            index = max(rows_by_index)
            rows = rows_by_index.pop(index)
            first = index
            while first - 1 in rows_by_index and self._can_carry(first - 1, index):
                first -= 1
                rows = sorted(rows + rows_by_index.pop(first))
            frame = self._frames[index]
            assert frame
            places = frame.view.to_places(xy_px[rows])
            times = [times_ns[row] for row in rows]
            for each in range(first, index + 1):
                places = self._carry(places, times, each)
            yield Group(frame, np.array(rows), places)

    def _can_carry(self, first: int, last: int) -> bool:
        """Whether the places of one frame may be anchored in a later one, with those of the next."""
        return self._follows_on(first + 1) and self._times_ns[last] - self._times_ns[first] < CARRY_NS

    def _carry(self, places: Places, times_ns: list[int], index: int) -> Places:
        """Move each place on by as much of this frame's motion as came after its time."""
        frame = self._frames[index]
        frame_ns = self._times_ns[index]
        if frame is None or min(times_ns) >= frame_ns or not self._follows_on(index):
            return places
        period_ns = self._period_ns(index)
        shares = [min(max(frame_ns - time_ns, 0) / period_ns, 1.0) for time_ns in times_ns]
        return np.asarray(places + frame.motion(places) * shares)

    def _follows_on(self, index: int) -> bool:
        """Whether the tissue's place is known for every moment from the frame before this one."""
        return index > 0 and self._is_continuous(index) and self._period_ns(index) <= MAX_FRAME_GAP_NS

    def _lighten(self, index: int) -> None:
        """Let go of what a frame no longer needs, once it is only for points that come very late."""
        frame = self._frames[index] if index > 0 else None
        if frame is None:
            return
        before = self._frames[index - 1]
        pictures = frame.pictures
        if before and self._count % PICTURES_EVERY and self._is_continuous(index):
            pictures = before.pictures
        # Nothing is anchored on an earlier scan's patches, of which a long case has many.
        patches = frame.view.patches.from_piece(frame.view.main_piece)
        view = replace(frame.view, patches=patches, make_clear=None)
        self._frames[index] = Frame(view, frame.step, frame.own_motion, pictures)

    def _period_ns(self, index: int) -> int:
        return self._times_ns[index] - self._times_ns[index - 1]

    def _is_continuous(self, index: int) -> bool:
        """Whether this frame and the one before show the same tissue."""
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
