"""What the emulated surgeon does in the course of a case: cuts, and moves of the endoscope."""

from collections.abc import Sequence
from typing import Literal

from pydantic import Field

from flimcart_tools.bench.emulator.operation.toml_table import Seconds, Share, Table
from flimcart_tools.simulation.video.camera_pose import Pose

NEAREST_CAMERA = 0.4  # over the usual distance
FURTHEST_CAMERA = 2.5
_INTO_PORT_S = 0.4


# What the operator sweeps from then on. "both" is the cut, and then the cavity.
Rescan = Literal["cut", "cavity", "both", "elsewhere"]


class Cut(Table):
    before_scan: int = Field(default=2, ge=2)
    removes: Share = 1.0  # of the cancer that is left
    rescan: Rescan = "cut"


class Timed(Table):
    scan: int = Field(default=1, ge=1)
    at_s: Seconds = 0.0  # from that scan's first shot
    for_s: float = Field(default=2.0, gt=0, le=86_400)


class CameraMove(Timed):
    camera_distance: float = Field(default=1.0, ge=NEAREST_CAMERA, le=FURTHEST_CAMERA)
    x: Share = 0.5
    y: Share = 0.5


class Withdrawal(Timed):
    """The endoscope is out, to be wiped."""


class Endoscope:
    """`scan_starts_ns`, in each method, has the time of each scan so far."""

    def __init__(
        self, distance: float, moves: Sequence[CameraMove], withdrawals: Sequence[Withdrawal]
    ) -> None:
        self._first = Pose(distance)
        self._moves = sorted(moves, key=lambda move: (move.scan, move.at_s))
        self._withdrawals = withdrawals

    @property
    def poses(self) -> list[Pose]:
        """Each pose that it comes to rest at."""
        return [self._first, *(Pose(move.camera_distance, move.x, move.y) for move in self._moves)]

    def pose(self, time_ns: int, scan_starts_ns: Sequence[int]) -> Pose:
        pose = self._first
        for move in self._moves:
            share = _seconds_into(move, time_ns, scan_starts_ns) / move.for_s
            if share > 0:
                pose = pose.towards(Pose(move.camera_distance, move.x, move.y), min(share, 1))
        return pose

    def withdrawn(self, time_ns: int, scan_starts_ns: Sequence[int]) -> float:
        """How far out it is: from 0, in the throat, to 1, where it sees only its port."""
        furthest = 0.0
        for withdrawal in self._withdrawals:
            since_s = _seconds_into(withdrawal, time_ns, scan_starts_ns)
            furthest = max(furthest, min(since_s, withdrawal.for_s - since_s) / _INTO_PORT_S)
        return min(furthest, 1)


def _seconds_into(event: Timed, time_ns: int, scan_starts_ns: Sequence[int]) -> float:
    """Seconds since the event began, which are negative until then."""
    if event.scan > len(scan_starts_ns):
        return -1.0
    return (time_ns - scan_starts_ns[event.scan - 1]) / 1e9 - event.at_s
