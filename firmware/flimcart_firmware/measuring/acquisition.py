"""Groups the digitizer's shots into points, and accounts for every shot."""

from collections import Counter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from flimcart_firmware.drivers import Digitizer, Shots
from flimcart_firmware.measuring.gain_control import GainControl
from flimcart_kernel import SHOTS_PER_POINT

_MAX_MISSED_WITHIN_POINT = 4  # beyond this the probe has moved on, and the shots are of different tissue


class RawPoint(NamedTuple):
    device_ns: int  # the middle of its shots
    counts: NDArray[np.int16]  # [channel, shot, sample]
    control_v: tuple[float, ...] | None  # None if the gain was not steady


class Acquisition:
    def __init__(self, digitizer: Digitizer, gain: GainControl, counters: Counter[str]) -> None:
        self.last_shot_ns: int | None = None
        self._digitizer, self._gain, self._counters = digitizer, gain, counters
        self._period_ns = 1e9 / digitizer.shot_rate_hz
        self._since_ns: int | None = None
        self._previous_ns: int | None = None
        self._first_control_v: tuple[float, ...] | None = None
        self._times_ns: list[int] = []
        self._shots: list[NDArray[np.int16]] = []

    def begin(self, device_ns: int) -> None:
        """Make points of the shots from this time on."""
        self._since_ns, self._previous_ns = device_ns, None

    def end(self) -> None:
        self._since_ns = None
        self._discard()

    def read(self, timeout_s: float) -> list[RawPoint]:
        """Wait for shots. It wakes early for a planned change of gain."""
        self._gain.apply_if_between_points()
        if (wait_ns := self._gain.wait_ns()) is not None:
            timeout_s = min(timeout_s, wait_ns / 1e9)
        shots = self._digitizer.read(timeout_s)
        self._gain.apply_if_between_points()
        return [] if shots is None else self._group(shots)

    def _group(self, shots: Shots) -> list[RawPoint]:
        self._counters["overruns"] += shots.overruns
        self._counters["shots"] += len(shots.device_ns)
        overruns, points = shots.overruns, []
        for index, shot_ns in enumerate(shots.device_ns.tolist()):
            self.last_shot_ns = shot_ns
            if self._since_ns is None or shot_ns < self._since_ns:
                self._counters["shots_unused"] += 1
                continue
            if self._previous_ns is not None:
                absent = round((shot_ns - self._previous_ns) / self._period_ns) - 1
                self._counters["missed_triggers"] += max(0, absent - overruns)
                if absent > _MAX_MISSED_WITHIN_POINT:
                    self._discard()
            self._previous_ns, overruns = shot_ns, 0
            if not self._shots:
                self._first_control_v = shots.control_v
            self._times_ns.append(shot_ns)
            self._shots.append(shots.counts[:, index])
            if len(self._shots) == SHOTS_PER_POINT:
                middle_ns = sum(self._times_ns) // SHOTS_PER_POINT
                control_v = self._gain.during(self._times_ns)
                if shots.control_v:
                    control_v = shots.control_v if self._first_control_v == shots.control_v else None
                points.append(RawPoint(middle_ns, np.stack(self._shots, 1), control_v))
                self._times_ns, self._shots = [], []
        return points

    def _discard(self) -> None:
        self._counters["shots_unused"] += len(self._shots)
        self._times_ns, self._shots = [], []
