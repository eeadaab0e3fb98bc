"""Pins each point in the host's frame of its own moment, once that frame has come and has been checked."""

from collections import deque

import numpy as np

from flimcart.placing.beam_check import BeamCheck
from flimcart.stream.placement import Point, Position
from flimcart.tracking.tissue_view import Positions
from flimcart.tracking.tracker import TissueTracker

DELAY_WAIT_NS = 3_000_000_000  # points wait this long for the video's delay and crop to be worked out
VERDICT_WAIT_NS = 150_000_000  # and this long for the frame after theirs to be checked
MAX_WAITING = 4096
MAX_AT_ONCE = 64  # so that a backlog does not hold up one frame
# Anchoring takes as long for one point as for ten, so while the beam sweeps they are anchored in batches:
# this often in a frame with time to spare, and this often in any frame.
BATCH_NS = 50_000_000
LATEST_BATCH_NS = 90_000_000
_NOWHERE = (np.nan, np.nan)


class Placer:
    """Holds the points that are `waiting` for their frames, oldest first."""

    def __init__(self, tracker: TissueTracker, check: BeamCheck) -> None:
        self.waiting: deque[Point] = deque()
        self._tracker = tracker
        self._check = check
        self._placed_ns = 0  # the frame of the last batch
        self._left_waiting = 0  # at the last frame

    def overflow(self) -> list[Point]:
        """The points for which there is no more room to wait."""
        return [self.waiting.popleft() for _ in range(len(self.waiting) - MAX_WAITING)]

    def place(
        self, frame_ns: int, size: tuple[int, int], box_delay_ns: int | None
    ) -> list[tuple[Point, Positions]]:
        """As `place_now`, unless this frame's points can wait for the next batch."""
        if self._can_wait(frame_ns):
            self._left_waiting = len(self.waiting)
            return []
        return self.place_now(frame_ns, size, box_delay_ns)

    def place_now(
        self, frame_ns: int, size: tuple[int, int], box_delay_ns: int | None
    ) -> list[tuple[Point, Positions]]:
        """The points that need wait no longer, each with its anchor, or NaN if it cannot be placed."""
        points = []
        places = []
        times_ns = []
        for _ in range(min(len(self.waiting), MAX_AT_ONCE)):
            seen = self._seen_at(self.waiting[0], frame_ns, box_delay_ns)
            if seen is None:
                break
            (x, y), shows_ns = seen
            points.append(self.waiting.popleft())
            places.append((x, y) if 0 <= x <= 1 and 0 <= y <= 1 else _NOWHERE)
            times_ns.append(shows_ns)
        self._left_waiting = len(self.waiting)
        if not points:
            return []
        self._placed_ns = frame_ns
        anchors = self._tracker.anchor(np.multiply(places, size) - 0.5, times_ns)
        return list(zip(points, anchors, strict=True))

    def _can_wait(self, frame_ns: int) -> bool:
        """Whether to leave this frame's points for the next batch. A scan's last points never wait."""
        more_have_come = self._left_waiting < len(self.waiting) < MAX_AT_ONCE
        period_ns = BATCH_NS if self._tracker.had_time_to_spare else LATEST_BATCH_NS
        return self._check.watching and more_have_come and 0 < frame_ns - self._placed_ns < period_ns

    def _seen_at(self, point: Point, frame_ns: int, box_delay_ns: int | None) -> tuple[Position, int] | None:
        """Where and when the host's video shows a point, or None if it must wait."""
        if point.position is None or point.host_ns is None or point.host_ns - frame_ns > DELAY_WAIT_NS:
            return _NOWHERE, frame_ns  # the last is from before a jump of the clock
        check = self._check
        patient = frame_ns - point.host_ns < DELAY_WAIT_NS
        delay_ns = check.working_delay_ns
        if delay_ns is None:
            if not patient:  # both usually tap the same robot, so the box's delay is the best guess
                check.assumed_delay_ns = box_delay_ns or 0
            return None
        shows_ns = point.host_ns + delay_ns
        if shows_ns > frame_ns:
            return None
        if not check.watching:
            return check.crop.to_host(*point.position), shows_ns
        if not check.has_judged(shows_ns) and frame_ns - shows_ns < VERDICT_WAIT_NS:
            return None
        crop = check.vouch(shows_ns)
        if crop:
            return crop.to_host(*point.position), shows_ns
        if patient and not check.agreed:
            return None  # a new crop or delay may yet explain its frames
        return _NOWHERE, shows_ns
