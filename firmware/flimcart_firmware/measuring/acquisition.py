"""Groups the digitizer's shots into points, and accounts for every shot."""

from collections import defaultdict, deque
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from flimcart_firmware.drivers import Digitizer, Now, Shots
from flimcart_firmware.measuring.gain_control import GainControl
from flimcart_firmware.measuring.triggers import MissedTriggers
from flimcart_kernel import SHOTS_PER_POINT

_MAX_MISSED_WITHIN_POINT = 4  # beyond this the probe has moved on, and the shots are of different tissue
_QUIET_POINTS = 4  # with no shot for this long, the light is taken to be out


@dataclass(slots=True)
class RawPoint:
    """Its counts may be in the digitizer's buffer, so `keep` one that must outlast the next read."""

    device_ns: int  # the middle of its shots
    counts: NDArray[np.int16]  # [channel, shot, sample]
    control_v: tuple[float, ...] | None  # None if the gain was not steady

    def keep(self) -> "RawPoint":
        self.counts = self.counts.copy()
        return self

    def to_bytes(self) -> bytes:
        return self.counts.astype("<i2", copy=False).tobytes()


class Acquisition:
    """Between `begin` and `end`, `read` adds to `points`. Whoever takes one from there counts it."""

    def __init__(
        self,
        digitizer: Digitizer,
        gain: GainControl,
        missed: MissedTriggers,
        counters: defaultdict[str, int],
        now: Now,
    ) -> None:
        self.last_shot_ns: int | None = None
        self.points: deque[RawPoint] = deque()
        self._digitizer, self._gain, self._missed, self._counters = digitizer, gain, missed, counters
        self._now = now
        self.arrived_ns: int | None = None  # when the latest shots were read
        period_ns = 1e9 / digitizer.shot_rate_hz
        self._longest_gap_ns = round((_MAX_MISSED_WITHIN_POINT + 1.5) * period_ns)
        self._quiet_ns = _QUIET_POINTS * SHOTS_PER_POINT * period_ns
        self._since_ns: int | None = None
        self._first_control_v: tuple[float, ...] | None = None
        self._times_ns: list[int] = []
        self._shots: list[NDArray[np.int16]] = []

    @property
    def shots_arriving(self) -> bool:
        return self.arrived_ns is not None and self._now() - self.arrived_ns < self._quiet_ns

    def begin(self, device_ns: int) -> None:
        """Make points of the shots from this time on."""
        self._since_ns = device_ns

    def end(self) -> None:
        self._since_ns = None
        self._missed.settle()
        self._discard()
        self._counters["shots_unused"] += SHOTS_PER_POINT * len(self.points)
        self.points.clear()

    def take_sample(self) -> RawPoint:
        self._counters["shots_sampled"] += SHOTS_PER_POINT
        return self.points.popleft().keep()

    def read(self, timeout_s: float) -> None:
        """Wait for shots. A planned change of gain is made as they arrive, or before if they come late."""
        if self.points:
            self.points[-1].keep()
        gain, shots = self._gain, None
        if gain.wanted_v is not None:
            wait_ns = gain.until_pause_ns(self._now())
            in_time = self.arrived_ns is not None and not gain.until_pause_ns(self.arrived_ns)
            if wait_ns <= (0 if in_time and not gain.urgent else timeout_s * 1e9):
                shots = self._digitizer.read(wait_ns / 1e9) if wait_ns else None
                if not shots:
                    gain.apply_if_between_points()
                timeout_s -= wait_ns / 1e9
        if shots := shots or self._digitizer.read(timeout_s):
            self._group(shots)
            if gain.wanted_v is not None:
                gain.apply_if_between_points()

    def _group(self, shots: Shots) -> None:
        times_ns: list[int] = shots.device_ns.tolist()
        self.last_shot_ns, self.arrived_ns = times_ns[-1], self._now()
        if shots.overruns:
            self._counters["overruns"] += shots.overruns
        self._counters["shots"] += len(times_ns)
        self._missed.saw(times_ns, shots.overruns)
        if (
            len(times_ns) == SHOTS_PER_POINT
            and not self._shots
            and self._since_ns is not None
            and self._since_ns <= times_ns[0] > times_ns[-1] - self._longest_gap_ns
        ):  # the usual case: one whole point
            control_v = self._gain.during(times_ns)
            middle_ns = sum(times_ns) // SHOTS_PER_POINT
            self.points.append(RawPoint(middle_ns, shots.counts, shots.control_v or control_v))
        else:
            self._group_one_by_one(shots, times_ns)

    def _group_one_by_one(self, shots: Shots, times_ns: list[int]) -> None:
        for index, shot_ns in enumerate(times_ns):
            if self._since_ns is None or shot_ns < self._since_ns:
                self._counters["shots_unused"] += 1
                continue
            if self._times_ns and shot_ns - self._times_ns[-1] > self._longest_gap_ns:
                self._discard()
            if not self._shots:
                self._first_control_v = shots.control_v
            self._times_ns.append(shot_ns)
            self._shots.append(shots.counts[:, index].copy())
            if len(self._shots) == SHOTS_PER_POINT:
                middle_ns = sum(self._times_ns) // SHOTS_PER_POINT
                control_v = self._gain.during(self._times_ns)
                if shots.control_v:
                    control_v = shots.control_v if self._first_control_v == shots.control_v else None
                self.points.append(RawPoint(middle_ns, np.stack(self._shots, 1), control_v))
                self._times_ns, self._shots = [], []

    def _discard(self) -> None:
        self._counters["shots_unused"] += len(self._shots)
        self._times_ns, self._shots = [], []
