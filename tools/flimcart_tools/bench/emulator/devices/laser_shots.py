"""The UV laser's pulse train, as the APDs and the digitizer record it."""

from collections import deque
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from flimcart_kernel import SHOTS_PER_POINT
from flimcart_tools.bench.emulator.devices.detection import Detection
from flimcart_tools.bench.emulator.devices.lab_replay import LabReplay
from flimcart_tools.bench.emulator.operation.scene import Scene

_SETTLING_NS = 300_000  # time constant of a control voltage: 99.9% in 2 ms
_SETTLED_NS = 2_000_000
_LOOKAHEAD_NS = 45_000_000
_BREAK_AT = 0.6  # of the fibre's length
_KEPT_STEPS = 32


class _GainStep(NamedTuple):
    time_ns: int
    from_v: NDArray[np.float64]
    to_v: NDArray[np.float64]


class _Prepared(NamedTuple):
    times_ns: list[int]
    counts: NDArray[np.int16]


class LaserShots:
    """Shots fall on a fixed schedule, however late the emulator is in working them out."""

    def __init__(self, detection: Detection, scene: Scene, channels: int, rate_hz: float, seed: int) -> None:
        self.on_tissue = False
        self.replay: LabReplay | None = None
        self.replayed_v: tuple[float, ...] | None = None  # of the shots last taken
        self.fired_in_all = 0
        self.fired = 0  # since the light last came on
        self.miss_fraction = 0.0  # of triggers
        self.brightness = [(0.0, 1.0)]  # (monotonic s, factor), joined on a log scale
        self.dead_channels: set[int] = set()
        self.fibre_broken = False
        self.late_ns = 0  # how long the digitizer holds shots back
        self.detection = detection
        self._scene = scene
        self._channels = channels
        self._period_ns = 1e9 / rate_hz
        self._rng = np.random.default_rng(seed)
        self._first_ns: int | None = None  # of the first shot since the light came on; None in the dark
        self._began_ns = 0  # the same, but it outlasts the light
        self._triggered_ns: list[int] = []  # shots that are digitised, and not yet taken
        self._prepared: _Prepared | None = None
        self._tissue: dict[int, NDArray[np.float64]] = {}  # by microsecond
        self._steps = deque([_GainStep(0, np.zeros(channels), np.zeros(channels))], _KEPT_STEPS)

    def set_control_v(self, time_ns: int, control_v: tuple[float, ...]) -> None:
        self._steps.append(_GainStep(time_ns, np.array(self._control_v(time_ns)), np.array(control_v)))
        if self._prepared and time_ns <= self._prepared.times_ns[-1]:
            self._prepared = None

    def switch(self, time_ns: int, lit: bool) -> None:
        self._fire_until(time_ns)
        self._first_ns = None
        if lit:
            self._began_ns = time_ns + round(self._period_ns)
            self._first_ns = self._began_ns
            self.fired = 0

    def next_due_ns(self) -> int | None:
        """When the digitizer will have four shots to hand over."""
        return None if self._first_ns is None else self._coming_ns()[-1] + self.late_ns

    def prepare(self, now_ns: int) -> int | None:
        """Work the next four shots out ahead of time, as a digitizer has no such work to wait for.

        Returns when to call again. They are worked out anew if the gain or a trigger turns out otherwise.
        """
        if self._first_ns is None:
            return None
        times_ns = self._coming_ns()
        if now_ns < times_ns[1]:
            return times_ns[1]
        self._records(times_ns)
        return times_ns[-1] + self.late_ns

    def take(self, now_ns: int) -> tuple[list[int], NDArray[np.int16]] | None:
        """Times and counts of the next four shots, or of the last few after the light went off."""
        self._fire_until(now_ns)
        needed = 1 if self._first_ns is None else SHOTS_PER_POINT
        if len(self._triggered_ns) < needed:
            return None
        times_ns = self._triggered_ns[:SHOTS_PER_POINT]
        if times_ns[-1] + self.late_ns > now_ns:
            return None
        del self._triggered_ns[:SHOTS_PER_POINT]
        return times_ns, self._records(times_ns)

    def _coming_ns(self) -> list[int]:
        unfired_ns = (self._shot_ns(self.fired + ahead) for ahead in range(SHOTS_PER_POINT))
        return [*self._triggered_ns, *unfired_ns][:SHOTS_PER_POINT]

    def _shot_ns(self, index: int) -> int:
        return (self._first_ns or 0) + round(index * self._period_ns)

    def _records(self, times_ns: list[int]) -> NDArray[np.int16]:
        if self.replay:
            index = round((times_ns[0] - self._began_ns) / self._period_ns) // SHOTS_PER_POINT
            recorded, self.replayed_v = self.replay.point(max(index, 0), self.on_tissue)
            return recorded[:, : len(times_ns)]
        if self._prepared is None or self._prepared.times_ns != times_ns:
            self._prepared = _Prepared(times_ns, self._simulate(times_ns))
        return self._prepared.counts

    def _simulate(self, times_ns: list[int]) -> NDArray[np.int16]:
        """The counts of these shots, [channel, shot, sample]. Each has the gain of its own moment."""
        middle_ns = sum(times_ns) // len(times_ns)
        lifetimes_ns, brightness, fast_fraction = self._tissue_at(middle_ns)
        factor = 0.0
        if self.on_tissue and not self.fibre_broken:
            knots_s, factors = zip(*self.brightness, strict=True)
            factor = np.exp(np.interp(middle_ns / 1e9, knots_s, np.log(factors)))
        counts = [
            self.detection.pulses.fire(
                lifetimes_ns,
                brightness * factor,
                control_v,
                len(list(shots)),
                fast_fraction,
                dead_channels=self.dead_channels,
                fibre_share=_BREAK_AT if self.fibre_broken else 1.0,
            )
            for control_v, shots in groupby(times_ns, self._control_v)
        ]
        return self.detection.amplified(np.concatenate(counts, axis=1))

    def _tissue_at(self, time_ns: int) -> NDArray[np.float64]:
        """The light under the probe. The next few points' is worked out too, as that costs little more."""
        if time_ns // 1000 not in self._tissue:
            ahead_ns = np.rint(np.arange(0, _LOOKAHEAD_NS, SHOTS_PER_POINT * self._period_ns))
            times_ns = time_ns + ahead_ns.astype(np.int64)
            values = self._scene.light(times_ns, self._channels)
            self._tissue = dict(zip((times_ns // 1000).tolist(), values, strict=True))
        return self._tissue[time_ns // 1000]

    def _fire_until(self, time_ns: int) -> None:
        while self._first_ns is not None:
            shot_ns = self._shot_ns(self.fired)
            if shot_ns > time_ns:
                break
            self.fired += 1
            self.fired_in_all += 1
            if self._rng.random() >= self.miss_fraction:
                self._triggered_ns.append(shot_ns)

    def _control_v(self, time_ns: int) -> tuple[float, ...]:
        """Each detector's voltage at that moment, as it settles after the latest step."""
        earlier_steps = (step for step in reversed(self._steps) if step.time_ns <= time_ns)
        step = next(earlier_steps, self._steps[0])
        since_ns = time_ns - step.time_ns
        if 0 <= since_ns < _SETTLED_NS:
            return tuple(step.to_v + (step.from_v - step.to_v) * np.exp(-since_ns / _SETTLING_NS))
        return tuple(step.to_v)
