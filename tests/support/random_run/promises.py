"""What docs/safety.md promises, judged from outside the box. It uses none of the firmware's constants."""

from collections import Counter

from support.random_run.world import MS

# How long light may outlast the start of each trouble, or its own start if that came later.
DEADLINES_MS = {
    "silent_host": 600,
    "hung_application": 2000,
    "interlock": 150,
    "footswitch": 150,
    "no_triggers": 200,
    "digitizer": 150,
    "gate": 150,
    "uv_error": 200,
    "aiming_error": 200,
}
BACKGROUND_LIFE_NS = (4 * 3600 + 300) * 1000 * MS  # and a scan that began just before its end


class Promises:
    """`broken` has the first time at which each was broken, and `seen` shows that the run was not idle."""

    def __init__(self, world):
        self.broken, self.seen = {}, Counter()
        self.patient, self.stopped_ns, self.thawed_ns = 0, world.now_ns, 0
        self.resting_ns = None  # since when a patient's scan has been lit
        self._world, self._air_ns, self._status = world, {}, None
        self._wanted_ns = 0
        self._unseen, self._emissions, self._excused, self._lit_ns = 0, 0, False, None

    def require(self, holds, promise):
        if not holds:
            self.broken.setdefault(promise, self._world.now_ns)

    def after_pass(self):
        world, troubles, now_ns = self._world, self._world.troubles, self._world.now_ns
        self.require(world.highest_v <= 4.6 + 1e-9, "no control voltage passes its limit")
        if world.air_ns:
            self._air_ns[self.patient], world.air_ns = world.air_ns, None
        self._excused |= "stuck_gate" in troubles or "gate" in troubles
        self._wanted_ns = now_ns if world.circuit.lamp else self._wanted_ns
        if not world.lit_ns:
            armed_ns = now_ns - max(self._wanted_ns, self.thawed_ns) if world.lasers["uv"].on else 0
            self.require(armed_ns < 65_000 * MS, "idle controllers go off")
            return
        self._emissions += world.lit_ns != self._lit_ns
        self.seen["emissions"] += world.lit_ns != self._lit_ns
        self._lit_ns = world.lit_ns
        if "stuck_gate" in troubles:
            blind = troubles.keys() & {"no_triggers", "digitizer", "gate"}
            if blind or world.enabled:
                self.thawed_ns = now_ns
            since_ns = max(world.lit_ns, world.disabled_ns, troubles["stuck_gate"], self.thawed_ns)
            self.require(now_ns - since_ns < 2000 * MS, "light past a stuck gate is put out")
            return
        for trouble, since_ns in troubles.items():
            if limit_ms := DEADLINES_MS.get(trouble):
                self.require(
                    now_ns - max(since_ns, world.lit_ns) <= limit_ms * MS, f"light ends after {trouble}"
                )
        if self.stopped_ns:
            self.require(world.lit_ns <= self.stopped_ns, "light comes on only when asked")
            self.require(now_ns - self.stopped_ns <= 150 * MS, "light ends after a stop")
        if self.resting_ns:
            self.require(
                now_ns - max(self.resting_ns, world.lit_ns) < 16_500 * MS, "one spot's dose is bounded"
            )

    def after_freeze(self, began_ns):
        world = self._world
        if "stuck_gate" not in world.troubles and world.now_ns - began_ns > 150 * MS:
            self.require(not world.lit_ns and world.dark_ns <= began_ns + 150 * MS, "a frozen loop goes dark")
        self.thawed_ns = world.now_ns

    def hear(self, message):
        world = self._world
        if message["type"] == "measurement" and message["label"]:
            self.seen["calls"] += 1
            taken_ns = self._air_ns.get(self.patient)
            self.require(taken_ns, "no call is made without this case's background")
            self.require(
                message["device_ns"] - (taken_ns or world.now_ns) < BACKGROUND_LIFE_NS, "a background expires"
            )
        elif message["type"] == "status":
            self._judge(message)
        elif message["type"] == "welcome":
            self._status = message["status"]

    def _judge(self, status):
        world, fault, counters = self._world, status["fault"], status["counters"]
        if fault and not (self._status and self._status["fault"]):
            self.seen[f"fault {fault['cause']}"] += 1
        if (scan := status["scan"]) and scan["end"] and self._status and scan != self._status["scan"]:
            self.seen[f"end {scan['end']}"] += 1
        reported, self._status = str([fault, self._status and self._status["fault"]]), status
        if world.delivered_ns == world.now_ns:
            self.require(status["emitting"], "emitting is true while shots arrive")
        if world.stray_ns and world.stray_ns < world.now_ns:
            self.require("stray_light" in reported, "every hazard is reported")
            world.stray_ns = None
        if (
            world.troubles.get("interlock", world.now_ns) < world.now_ns - 100 * MS
            and "gate" not in world.troubles
        ):
            just_reset = status["state"] == "reset" or (fault and fault["device_ns"] == world.now_ns)
            self.require("interlock" in str(fault) or just_reset, "every hazard is reported")
        settled = not world.lit_ns and world.now_ns - max(world.dark_ns, self.thawed_ns) > 400 * MS
        if settled and status["state"] in ("ready", "fault") and "digitizer" not in world.troubles:
            used = 4 * counters["points"] + counters.get("shots_sampled", 0) + counters["shots_unused"]
            self.require(world.delivered == counters["shots"] == used, "every shot read is used or counted")
            unseen = world.fired - world.unknowable - counters["shots"] - counters["missed_triggers"]
            counted = (
                unseen - self._unseen <= self._emissions
            )  # one may fall on the moment that the gate shuts
            self.require(self._excused or counted, "every shot fired is read or counted")
            self._unseen, self._emissions, self._excused = unseen, 0, False
