"""The reasons to doubt the picture, in words and in kinds that a program can test."""

from collections import Counter, deque
from enum import StrEnum
from itertools import pairwise
from typing import NamedTuple, Self

from flimcart.stream.placement import Point
from flimcart.tracking.history import MAX_FRAME_GAP_NS
from flimcart_protocol.codes import PointStatus

RECENT_POINTS = 240  # two seconds
RECENT_FRAMES = 30
MANY = 0.3  # of the recent points
LINGER_NS = 4_000_000_000  # after the last point, for which its warnings stay

_NEARLY_ALL = 0.9


class WarningKind(StrEnum):
    """What a warning is about, from the most serious kind to the least."""

    STALE = "stale"
    DISCONNECTED = "disconnected"
    FAULT = "fault"
    DOSE = "dose"
    PIXEL_FORMAT = "pixel_format"
    VIDEO_FROZEN = "video_frozen"
    TRACKING_LOST = "tracking_lost"
    CART_VIDEO_FROZEN = "cart_video_frozen"
    NO_CART_VIDEO = "no_cart_video"
    VIDEO_MISMATCH = "video_mismatch"
    BEAM_NOT_SEEN = "beam_not_seen"
    MAP_LOST = "map_lost"
    SCAN_ENDED = "scan_ended"
    NOT_IN_VIEW = "not_in_view"
    NO_CALLS = "no_calls"
    MANY_UNPLACED = "many_unplaced"
    CANCER_UNPLACED = "cancer_unplaced"
    MANY_UNCALLED = "many_uncalled"
    MAP_HIDDEN = "map_hidden"
    DELAY_ASSUMED = "delay_assumed"
    MAP_OFF = "map_off"


class Alert(str):
    """A warning's text, with its `kind`. With nothing to warn of, it is empty and the kind is None."""

    kind: WarningKind | None

    def __new__(cls, text: str = "", kind: WarningKind | None = None) -> Self:
        alert = super().__new__(cls, text)
        alert.kind = kind
        return alert


def most_serious_first(alerts: list[Alert]) -> list[Alert]:
    """The warnings in the order of `WarningKind`."""
    return sorted(alerts, key=lambda alert: _RANKS[alert.kind])


_RANKS: dict[WarningKind | None, int] = {kind: rank for rank, kind in enumerate(WarningKind)}
_REMEDIES = {
    "blood": "blood; rinse, and scan there again",
    "weak": "too little light; rinse, or hold the probe closer",
    "interference": "electrical interference; pause the cautery",
    "saturated": "too much light; hold the probe further off",
}


class _Outcome(NamedTuple):
    placed: bool
    why_uncalled: str | None


class RecentPoints:
    """What has become of the last few seconds' points."""

    def __init__(self) -> None:
        self._recent: deque[_Outcome] = deque()
        self._unplaced = 0  # of the recent points
        self._causes: Counter[str] = Counter()  # of the recent points' having no call
        self._scan_points = 0
        self._scan_uncalled = 0
        self._latest_ns = 0
        self._frames_ns: deque[int] = deque(maxlen=RECENT_FRAMES)

    def add_frame(self, host_ns: int) -> None:
        self._frames_ns.append(host_ns)

    def add(self, point: Point, now_ns: int, *, placed: bool) -> None:
        """Take a point that has joined the map on the frame of this time."""
        # A sound point has no call only if the whole scan has none, and that has a warning of its own.
        is_sound = point.label is not None or point.status == PointStatus.OK
        outcome = _Outcome(placed, None if is_sound else point.status)
        self._recent.append(outcome)
        self._count(outcome, 1)
        if len(self._recent) > RECENT_POINTS:
            self._count(self._recent.popleft(), -1)
        self._scan_points += 1
        if not is_sound:
            self._scan_uncalled += 1
        self._latest_ns = now_ns

    def alerts(self, now_ns: int) -> list[Alert]:
        """The warnings that the recent points call for, at the frame of this time."""
        if now_ns - self._latest_ns > LINGER_NS:
            return []
        many = MANY * max(len(self._recent), RECENT_POINTS / 2)
        alerts = []
        if self._unplaced > many:
            text = f"POINTS ARE NOT BEING PLACED: {self._placing_remedy()}"
            alerts.append(Alert(text, WarningKind.MANY_UNPLACED))
        if self._causes.total() > many and not self._is_passing_blood():
            cause = max(self._causes, key=lambda cause: self._causes[cause])
            remedy = _REMEDIES.get(cause, cause.replace("_", " "))
            alerts.append(Alert(f"MANY POINTS HAVE NO CALL: {remedy}", WarningKind.MANY_UNCALLED))
        return alerts

    def _count(self, outcome: _Outcome, change: int) -> None:
        if not outcome.placed:
            self._unplaced += change
        if outcome.why_uncalled is not None:
            self._causes[outcome.why_uncalled] += change

    def _placing_remedy(self) -> str:
        gaps_ns = [later - earlier for earlier, later in pairwise(self._frames_ns)]
        long_ns = sum(gap_ns for gap_ns in gaps_ns if gap_ns > MAX_FRAME_GAP_NS)
        if long_ns > MANY / 2 * sum(gaps_ns):
            return "too few frames; is this computer overloaded?"
        return "keep the beam in view, and on tissue"

    def _is_passing_blood(self) -> bool:
        """Whether the probe is only crossing a pool. Most cavities have one, and the picture outlines it."""
        uncalled = self._causes.total()
        is_blood = self._causes[PointStatus.BLOOD] > uncalled / 2
        is_brief = uncalled < _NEARLY_ALL * RECENT_POINTS
        return is_blood and is_brief and self._scan_uncalled < MANY * self._scan_points
