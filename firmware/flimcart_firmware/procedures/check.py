"""The dye check: finds the gain that suits the dye, then steps up and down from it."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np

from flimcart_firmware.configuration.config import CheckConfig
from flimcart_firmware.link.host_session import Refusal
from flimcart_firmware.measuring.case import Case, CaseBackground
from flimcart_firmware.measuring.dye_check import POINTS_PER_STEP, STEP_HEIGHTS, Step, judge
from flimcart_firmware.measuring.instrument import Instrument
from flimcart_firmware.measuring.probe_watch import ProbeWatch
from flimcart_firmware.measuring.shots.acquisition import RawPoint
from flimcart_firmware.measuring.shots.peak_curve import FIRST_GAIN, control_v_for
from flimcart_firmware.procedures.emission import Emission
from flimcart_firmware.procedures.steps import Steps, on_worker
from flimcart_kernel import SHOTS_PER_POINT, Kernel, PointStatus
from flimcart_protocol.codes import State

_SEARCH_POINTS = 24
CHECK_SHOTS = SHOTS_PER_POINT * (_SEARCH_POINTS + len(STEP_HEIGHTS) * (POINTS_PER_STEP + 2))

_SHORTEST_DYE_NS = 0.5
_LONGEST_DYE_NS = 15.0
_LOWEST_GAIN = 1.5  # below this an APD is hardly biased, and slow
_LEAST_GAIN_RANGE = 4.0
_REMEDIES = {
    PointStatus.WEAK: "hold the probe closer to it",
    PointStatus.SATURATED: "lift the probe a little",
}


@dataclass(frozen=True)
class DyeCheckRun:
    emission: Emission
    instrument: Instrument
    worker: Executor
    config: CheckConfig

    def run(self, case: Case, given_ns: Sequence[float]) -> Steps[None]:
        """Make a check. A refusal leaves the last one as it was. A result, good or bad, replaces it."""
        emission = self.emission
        checks = self.instrument.checks
        dye_ns = self._lifetimes_ns(given_ns)
        background = case.require_background()
        with emission.acquiring(State.BACKGROUND):
            yield from emission.open(control_v_for(background.calibration, FIRST_GAIN))
            gains_per_v = yield from self._find_dye(case, background)
            steps = []
            for control_v in self._plan(background, gains_per_v):
                emission.gain.set(control_v)
                steps.append((yield from self._take_step()))
            yield from emission.finish()
            sha256 = self.instrument.store.sha256["calibration"]
            yield from on_worker(
                self.worker,
                "no_dye",
                lambda: checks.keep(judge(steps, dye_ns, background, self.config, checks.utc_s), sha256),
            )

    def _lifetimes_ns(self, given_ns: Sequence[float]) -> list[float]:
        dye_ns = list(given_ns or self.config.dye_ns)
        channels = len(self.emission.gain.control_v)
        if not dye_ns:
            raise Refusal("bad_command", "give the dye's lifetime, or set check.dye_ns in the box's config")
        in_range = all(_SHORTEST_DYE_NS <= each <= _LONGEST_DYE_NS for each in dye_ns)
        if len(dye_ns) not in (1, channels) or not in_range:
            limits = f"{_SHORTEST_DYE_NS:g} to {_LONGEST_DYE_NS:g} ns"
            raise Refusal("bad_command", f"a dye has one lifetime or {channels}, each of {limits}")
        return dye_ns * channels if len(dye_ns) == 1 else dye_ns

    def _find_dye(self, case: Case, background: CaseBackground) -> Steps[list[float]]:
        """Lets gain control settle. Returns, for each channel, the gain that would give a pulse of 1 V."""
        kernel = Kernel(background.tables)
        gain = self.emission.gain
        watch = ProbeWatch(background.probe, self.emission.sampling)
        disturbed = 0
        for _ in range(_SEARCH_POINTS):
            point = yield from self._steady_point()
            control_v = point.control_v or ()
            result = kernel.process(point.counts, control_v)
            gain.observe(background.peak_curves, control_v, result)
            watch.doubts(point, result.status)
            if result.status == PointStatus.INTERFERENCE:
                disturbed += 1
        if disturbed > _SEARCH_POINTS // 4:
            raise Refusal("no_dye", "interference hides the dye: switch off the electrosurgical unit")
        if watch.change:
            case.drop_background(watch.change)
            case.require_background()  # which now refuses, with that reason
        for channel, status in enumerate(result.channel_status, 1):
            if status in _REMEDIES:
                problem = f"channel {channel} is {status.name.lower()} on the dye"
                raise Refusal("no_dye", f"{problem}: {_REMEDIES[status]}")
        steady = zip(background.peak_curves, control_v, result.peaks_v, strict=True)
        return [curve.gain_at(volts) / peak_v for curve, volts, peak_v in steady]

    def _plan(self, background: CaseBackground, gains_per_v: Sequence[float]) -> list[list[float]]:
        """The control voltages of each step."""
        curves = background.peak_curves
        linear_v = background.tables.settings.max_peak_v
        lowest_v = control_v_for(background.calibration, _LOWEST_GAIN)
        plan = [
            [
                max(curve.control_v_for(gain_per_v * height * linear_v), least_v)
                for curve, gain_per_v, least_v in zip(curves, gains_per_v, lowest_v, strict=True)
            ]
            for height in STEP_HEIGHTS
        ]
        for channel, detector in enumerate(background.calibration.detectors, 1):
            gains = [detector.gain_at(step[channel - 1]) for step in plan]
            if max(gains) < _LEAST_GAIN_RANGE * min(gains):
                problem = f"channel {channel}'s gain cannot be stepped on this much light"
                raise Refusal("no_dye", f"{problem}: hold the probe at its working distance from the dye")
        return plan

    def _take_step(self) -> Steps[Step]:
        points: list[RawPoint] = []
        changed_ns = self.emission.now()
        while len(points) < POINTS_PER_STEP:
            point = yield from self._steady_point()
            if point.device_ns <= changed_ns:
                continue
            if points and points[0].control_v != point.control_v:
                points.clear()
            points.append(point)
        return Step(np.stack([point.counts for point in points]), points[0].control_v or ())

    def _steady_point(self) -> Steps[RawPoint]:
        while True:
            point = yield from self.emission.sample()
            if point.control_v is not None:
                return point
