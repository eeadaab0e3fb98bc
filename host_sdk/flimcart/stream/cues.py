"""What a surgeon whose eyes are on the tissue needs to hear, worked out as each message arrives.

The points of the last tenth of a second are judged together: by their mean score, and by the share that has
no call. Each cue has a higher level to begin than to go on, so that it does not flutter.

A point waits for its video frame before the application gets it. Cues do not, so they follow the tissue by
about a tenth of a second. They are a prompt to look, and the finding is the answer.
"""

from collections import deque
from dataclasses import dataclass
from enum import StrEnum, auto

from flimcart_protocol.messages import Measurement, Status

_WINDOW_NS = 100_000_000  # of points that are judged together
_LEAST_POINTS = 3
# Healthy tissue draws single cancer calls all the time, so only a run of high scores counts.
_SUSPICIOUS_SCORE = 1.2
_STILL_SUSPICIOUS_SCORE = 0.6
_HIGHEST_SCORE = 2.5  # so that one wild point makes no cue
_NO_CALL_SHARE = 0.9
_STILL_NO_CALL_SHARE = 0.5
_MOST_UNCALLED_SHARE = 0.5  # of points that are to be judged by their scores
_SETTLING_NS = 300_000_000  # the gains take a moment to find the tissue as a scan begins


class CueKind(StrEnum):
    """What a cue is for. Each member equals its name in lower case."""

    SUSPICIOUS = auto()  # the tissue under the beam; it repeats every 0.3 s while that lasts
    NO_CALL = auto()  # blood, or too little light, under the beam; it repeats every 2 s
    LASERS_ON = auto()
    LASERS_OFF = auto()
    FAULT = auto()  # the cart has latched one, or the link to it is lost


_REPEATS_NS = {CueKind.SUSPICIOUS: 300_000_000, CueKind.NO_CALL: 2_000_000_000}


@dataclass(frozen=True)
class Cue:
    """A moment for a sound, a light or a buzz. `host_ns` is when its cause reached the SDK."""

    kind: CueKind
    host_ns: int


class CueWatch:
    """Each method returns the cues that its message calls for."""

    def __init__(self) -> None:
        self._status: Status | None = None
        self._recent: deque[Measurement] = deque()
        self._scan_began_ns = 0
        self._under_beam: CueKind | None = None
        self._last_cued_ns: dict[CueKind, int] = {}

    def follow_status(self, status: Status) -> list[CueKind]:
        was_emitting = bool(self._status and self._status.emitting)
        had_a_fault = bool(self._status and self._status.fault)
        self._status = status
        kinds = []
        if status.emitting != was_emitting:
            kinds.append(CueKind.LASERS_ON if status.emitting else CueKind.LASERS_OFF)
            self._recent.clear()
        if status.fault and not had_a_fault:
            kinds.append(CueKind.FAULT)
        return kinds

    def follow_point(self, point: Measurement) -> list[CueKind]:
        scan = self._status.scan if self._status else None
        if scan is None or scan.no_calls or scan.context == "standard":
            return []  # no call is expected
        recent = self._recent
        now_ns = point.device_ns
        if not recent or point.scan != recent[-1].scan:
            recent.clear()
            self._scan_began_ns = now_ns
            self._under_beam = None
            self._last_cued_ns = {}
        recent.append(point)
        while len(recent) > _LEAST_POINTS and now_ns - recent[0].device_ns >= _WINDOW_NS:
            recent.popleft()
        if now_ns - self._scan_began_ns < _WINDOW_NS:
            return []
        kind = self._judge()
        self._under_beam = kind
        if kind is None or (kind is CueKind.NO_CALL and now_ns - self._scan_began_ns < _SETTLING_NS):
            return []
        if kind in self._last_cued_ns and now_ns - self._last_cued_ns[kind] < _REPEATS_NS[kind]:
            return []
        self._last_cued_ns[kind] = now_ns
        return [kind]

    def _judge(self) -> CueKind | None:
        """The cue, if any, that the recent points call for."""
        scores = [min(point.score, _HIGHEST_SCORE) for point in self._recent if point.score is not None]
        uncalled_share = 1 - len(scores) / len(self._recent)
        needed_share = _STILL_NO_CALL_SHARE if self._under_beam is CueKind.NO_CALL else _NO_CALL_SHARE
        if uncalled_share >= needed_share:
            return CueKind.NO_CALL
        needed_score = (
            _STILL_SUSPICIOUS_SCORE if self._under_beam is CueKind.SUSPICIOUS else _SUSPICIOUS_SCORE
        )
        if uncalled_share <= _MOST_UNCALLED_SHARE and sum(scores) >= needed_score * len(scores):
            return CueKind.SUSPICIOUS
        return None
