"""Whether the host's frames show the beam where the box saw it, frame by frame and by a vote.

One frame may disagree by chance, as where the beam crosses pale tissue. So the two ends *agree* while
five of the latest eight frames do, and a point is vouched for by the eight frames round its own.
"""

from bisect import bisect_right
from collections.abc import Sequence
from enum import Enum, auto
from itertools import islice, pairwise

import numpy as np

from flimcart.placing.beam_path import BeamPath
from flimcart.placing.glow import PLAIN_GLOW, WRONG_PX, Glow, frames_between
from flimcart.tracking.history import MAX_FRAME_GAP_NS
from flimcart.video.crop import Crop

MAX_FRAMES = 512
VOTES = 8
MAJORITY = 5
SURE_NS = 400_000_000  # of disagreement, before it is announced
STALE_NS = 1_000_000_000  # a disagreement is no longer announced once no frame has been judged for this long
EVEN_NS = 15_000_000  # frames come evenly if the gaps between them differ by less
JITTERS_NS = np.linspace(-120e6, 120e6, 49)  # by which a frame's delay may differ, if they do not
ON_PATH_PX = WRONG_PX / 3


class Disagreement(Enum):
    """How the host's video differs from the box's."""

    ELSEWHERE = auto()  # the host's video has a beam, but not there
    UNSEEN = auto()  # it has none


class Agreement:
    """The verdicts for one delay and crop. Make a new one when either changes."""

    def __init__(self, delay_ns: int = 0) -> None:
        self.delay_ns = delay_ns
        self.judged_until_ns = 0
        self.disagreed_since_ns: int | None = None
        self._voters: list[Glow] = []  # the frames that have a verdict

    @property
    def agreed(self) -> bool:
        """Whether most of the latest frames showed the beam in its place."""
        return bool(self._voters) and self.disagreed_since_ns is None

    def disagreement(self, now_ns: int) -> Disagreement | None:
        """How the two ends disagree, once that has lasted. None while they agree, or if it is old news."""
        if self.disagreed_since_ns is None:
            return None
        latest = self._voters[-VOTES:]
        if latest[-1].host_ns - self.disagreed_since_ns < SURE_NS or now_ns - latest[-1].host_ns > STALE_NS:
            return None
        has_beam = np.median([frame.peak for frame in latest]) > PLAIN_GLOW
        return Disagreement.ELSEWHERE if has_beam else Disagreement.UNSEEN

    def judge(self, frames: Sequence[Glow], path: BeamPath, delay_ns: int) -> None:
        """Give a verdict on each new frame whose moment the box has reported."""
        for frame in frames_between(frames, self.judged_until_ns, path.latest_ns + delay_ns):
            self.judged_until_ns = frame.host_ns
            if _give_verdict(frame, frames, path, frame.host_ns - delay_ns):
                self._count_vote(frame)

    def vouch(self, host_ns: int, reach_ns: int) -> Crop | None:
        """The crop for a point that shows at this time, if the frames then had the beam in its place.

        The point must lie between two judged frames, or else within `reach_ns` of one.
        """
        after = bisect_right(self._voters, host_ns, key=lambda frame: frame.host_ns)
        beside = self._voters[max(after - 1, 0) : after + 1]
        is_between = len(beside) == 2 and beside[1].host_ns - beside[0].host_ns <= MAX_FRAME_GAP_NS
        if not is_between:
            beside = [frame for frame in beside if abs(frame.host_ns - host_ns) < reach_ns]
        if not beside or beside[0].crop != beside[-1].crop or any(frame.belies for frame in beside):
            return None
        first = max(min(after - VOTES // 2, len(self._voters) - VOTES), 0)
        return beside[0].crop if _mostly_agree(self._voters[first : first + VOTES]) else None

    def _count_vote(self, frame: Glow) -> None:
        self._voters.append(frame)
        del self._voters[:-MAX_FRAMES]
        latest = self._voters[-VOTES:]
        if _mostly_agree(latest):
            self.disagreed_since_ns = None
        elif self.disagreed_since_ns is None:
            self.disagreed_since_ns = next(each.host_ns for each in latest if not each.agrees)


def _mostly_agree(voters: Sequence[Glow]) -> bool:
    ayes = sum(1 for frame in voters if frame.agrees)
    return ayes >= MAJORITY * len(voters) / VOTES


def _give_verdict(frame: Glow, frames: Sequence[Glow], path: BeamPath, moment_ns: int) -> bool:
    """Set the frame's `agrees` and `belies`. Returns False if the frame says nothing either way."""
    if not (path.covers(moment_ns) or path.touches(moment_ns)):
        return False
    box_x, box_y = path.at(moment_ns)
    x, y = frame.crop.to_host(float(box_x), float(box_y))
    inside = 0 <= x < 1 and 0 <= y < 1
    if not inside and frame.peak < PLAIN_GLOW:
        return False  # the beam is beyond this picture's edge, as it should be
    agrees = inside and (frame.shows_beam_at(x, y) or _is_misdated(frame, frames, path, moment_ns))
    if not agrees and not path.surely_lit(moment_ns):
        return False  # the laser may have been dark
    frame.agrees = agrees
    frame.belies = not (agrees or (inside and frame.may_hide_beam_at(x, y)))
    return True


def _is_misdated(frame: Glow, frames: Sequence[Glow], path: BeamPath, moment_ns: int) -> bool:
    """Whether frames come unevenly, and this one has the beam exactly on its path, but early or late."""
    latest = islice(reversed(frames), 2 * VOTES + 1)
    gaps_ns = [later.host_ns - earlier.host_ns for later, earlier in pairwise(latest)]
    if not gaps_ns or max(gaps_ns) - min(gaps_ns) < EVEN_NS:
        return False
    across, down = frame.crop.to_host(*path.at(moment_ns + JITTERS_NS))
    return any(spot.crisp and min(map(spot.miss_px, across, down)) < ON_PATH_PX for spot in frame.spots)
