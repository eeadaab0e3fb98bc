"""A cart and its tissue, which cost almost nothing to run. They know the box by its drivers alone."""

import functools
from concurrent.futures import Executor, Future
from dataclasses import replace

import numpy as np

from flimcart_firmware import drivers
from flimcart_tools.bench.emulator.devices.gate_circuit import GateCircuit
from flimcart_tools.simulation.detectors import parametric_calibration
from flimcart_tools.simulation.pulses import Optics, PulseSimulator

MS = 1_000_000
PERIOD_NS = 1000 * MS // 480
_FULL = parametric_calibration()
# One response for each detector keeps the tables small.
CALIBRATION = replace(
    _FULL,
    detectors=tuple(
        replace(each, irf=each.irf[-1:], irf_control_v=each.irf_control_v[-1:]) for each in _FULL.detectors
    ),
)
PULSES = PulseSimulator(CALIBRATION, Optics(), 0)


@functools.cache
def _records(target, lifetime_ns):
    brightness, gain = {"air": (0, 100), "tissue": (1, 24), "dye": (1, 24), "blood": (0.002, 24)}[target]
    control_v = [each.control_v_for(gain) for each in CALIBRATION.detectors]
    return PULSES.fire(lifetime_ns, brightness, control_v, 64)


class World(drivers.Digitizer, drivers.GainDac, drivers.Gate):
    """`troubles` has the time at which each of those in force began."""

    simulated = True
    channels = 3
    shot_rate_hz = 480.0
    settle_s = 0.0
    sampling = PULSES.sampling

    def __init__(self):
        self.now_ns = 1000 * MS
        self.troubles = {}
        self.target = "air"
        self.circuit = GateCircuit(self._light_changed)
        self.lasers = {name: Laser(self, name) for name in ("uv", "aiming")}
        self.lit_ns = None
        self.dark_ns = self.now_ns
        self.enabled = False
        self.disabled_ns = self.now_ns
        self.fired = 0
        self.delivered = 0
        self.unknowable = 0
        self.delivered_ns = None
        self.stray_ns = None
        self.air_ns = None
        self.highest_v = 0.0
        self._due_ns = 0
        self._triggered = []
        self.bleaching_ns_per_s = 0
        self.move_probe(4.5)

    def move_probe(self, lifetime_ns):
        """To a spot that has had no light."""
        self.lifetime_ns = lifetime_ns
        self.moved_ns = self.now_ns
        self.spot_lit_ns = 0
        self.spot_reached_limit = False

    def restart_digitizer(self):
        self.fired = 0
        self.delivered = 0
        self.unknowable = 0
        self.stray_ns = None
        self._triggered = []
        self.disabled_ns = self.now_ns  # a new box cannot know that the last one's gate shut long ago

    def advance(self, ns):
        self.now_ns += ns
        self.circuit.advance(self.now_ns)
        self._fire_until(self.now_ns)

    def trouble(self, name, on):
        self.troubles.setdefault(name, self.now_ns) if on else self.troubles.pop(name, None)
        self.circuit.set_interlock(self.now_ns, "interlock" not in self.troubles)
        self.circuit.set_stuck_open(self.now_ns, "stuck_gate" in self.troubles)

    def read(self, timeout_s):
        """With nothing to guard, time passes in longer strides."""
        busy = self.lit_ns or self.circuit.lamp or self.now_ns - self.dark_ns < 1000 * MS
        self.advance(max(round(timeout_s * 1e9), MS // 10) if busy else 50 * MS)
        self._fail_if("digitizer")
        times_ns = self._triggered[:64]
        if not times_ns:
            return None
        del self._triggered[:64]
        self.delivered = self.delivered + len(times_ns)
        self.delivered_ns = self.now_ns
        if not self.enabled and times_ns[-1] > self.disabled_ns + 160 * MS:  # a gate may take 150 ms
            self.stray_ns = self.now_ns
        if self.target == "air":
            self.air_ns = self.now_ns
        first = self.delivered % (65 - len(times_ns))
        records = _records(self.target, round(self.lifetime_ns, 2) if self.target == "tissue" else 4.5)
        return drivers.Shots(np.array(times_ns), records[:, first : first + len(times_ns)])

    def set(self, control_v):
        self._fail_if("dac")
        self.highest_v = max(self.highest_v, *control_v)
        return tuple(control_v)

    def toggle(self):
        if not self.enabled:  # the box is opening the gate, and cannot know whether a failed write took
            self.disabled_ns = self.now_ns
        self._fail_if("gate")
        self.circuit.drive(self.now_ns, True, self.enabled, self.enabled, self.circuit.lamp)

    def enable(self, *, uv, aiming, lamp):
        self._fail_if("gate")
        if (uv, lamp) != (self.enabled, self.circuit.lamp):
            self.enabled, self.disabled_ns = uv, self.now_ns if self.enabled else self.disabled_ns
            self.circuit.drive(self.now_ns, False, uv, aiming, lamp)

    def switches(self):
        return drivers.Switches("interlock" not in self.troubles, "footswitch" not in self.troubles)

    def _fail_if(self, trouble):
        if trouble in self.troubles:
            raise drivers.DriverError(f"{trouble} failed")

    def _light_changed(self, time_ns, laser, lit):
        if laser == "uv":
            self._fire_until(time_ns)
            self.lit_ns = time_ns if lit else None
            self.dark_ns = time_ns
            self._due_ns = time_ns + PERIOD_NS

    def _fire_until(self, time_ns):
        while self.lit_ns and self._due_ns <= time_ns:
            if not ("no_triggers" in self.troubles or "digitizer" in self.troubles):
                self._triggered.append(self._due_ns)
            elif self._due_ns - self.lit_ns <= 30 * MS:  # the box takes this for the shutter's opening
                self.unknowable += 1
            if self.target in ("tissue", "blood") and "stuck_gate" not in self.troubles:
                self.spot_lit_ns += PERIOD_NS
                self.lifetime_ns -= self.bleaching_ns_per_s * PERIOD_NS / 1e9
            self.fired = self.fired + 1
            self._due_ns = self._due_ns + PERIOD_NS


class Laser(drivers.Laser):
    """It takes a while to go off, as a real controller does."""

    simulated = True
    poll_period_s = 0.02

    def __init__(self, world, name):
        self.world = world
        self.name = name
        self.on = False
        self._off_at_ns = None

    def switch(self, on):
        self._off_at_ns = None if on else self._off_at_ns or self.world.now_ns + 200 * MS
        self.set_head(self.on or on)

    def is_on(self):
        self.follow()
        self.world._fail_if(f"{self.name}_error")
        return self.on

    def follow(self):
        if self._off_at_ns and self.world.now_ns >= self._off_at_ns:
            self._off_at_ns = None
            self.set_head(False)

    def set_head(self, on):
        self.on = on
        self.world.circuit.set_head(self.world.now_ns, self.name, on)


class SlowWorker(Executor):
    """Finishes one job when told to, so that commands can come in between."""

    def __init__(self):
        self._jobs = []

    def submit(self, work, *arguments):
        future = Future()
        self._jobs.append((future, functools.partial(work, *arguments)))
        return future

    def finish_one(self):
        if self._jobs:
            future, work = self._jobs.pop(0)
            try:
                future.set_result(work())
            except Exception as error:
                future.set_exception(error)
