"""What docs/safety.md promises, judged from outside: by the light, the cable and what the application sees.

It uses none of the firmware's or the SDK's constants.
"""

from collections import Counter
from dataclasses import dataclass

import flimcart
from support.random_run import cable
from support.random_run.application import FIRING
from support.random_run.world import MS

# How long light may outlast the start of each trouble, or its own start if that came later.
DEADLINES_MS = {
    "silent_host": 600,
    "unplugged": 600,
    "hung_application": 2000,
    "interlock": 150,
    "footswitch": 20,
    "no_triggers": 200,
    "digitizer": 150,
    "gate": 150,
    "uv_error": 200,
    "aiming_error": 200,
}
STOP_MS = 50
STOP_ON_A_BAD_LINK_MS = 600
FROZEN_MS = 150  # also if the gate's lines cannot be written
DOSE_NS = 16_500 * MS
BACKGROUND_LIFE_NS = (4 * 3600 + 300) * 1000 * MS  # and a scan that began just before its end


@dataclass
class Stop:
    route: str
    asked_ns: int
    sound_link: bool
    last_word: bool = True  # nothing that fires has been asked for since


class Promises:
    """`broken` has the first time at which each was broken, and `seen` shows that the run was not idle."""

    def __init__(self, world):
        self.broken = {}
        self.seen = Counter()
        self.thawed_ns = 0
        self._world = world
        self._stops = [Stop("nothing was asked for", world.now_ns, sound_link=True)]
        self._link_sound_from_ns = 0
        self._hindered_ns = 0
        self._wanted_ns = 0
        self._lit_ns = None
        self._patient = object()
        self._patients = {}
        self._hellos = {}
        self._case = None
        self._new_cases = set()
        self._scans = set()

    def require(self, holds, promise):
        if not holds:
            self.broken.setdefault(promise, self._world.now_ns)

    # What the operator and the application do

    def box_started(self):
        world = self._world
        world.restart_digitizer()
        self.seen["starts of the box"] += 1
        self._session = None
        self._status = None
        self._running = {}
        self._air_ns = {}
        self._unseen = 0
        self._emissions = 0
        self._excused = False

    def note_troubles(self):
        """Late frames, and a link's return, take up to two seconds."""
        if self._world.troubles.keys() & cable.TROUBLES:
            self._link_sound_from_ns = self._world.now_ns + 2000 * MS

    def light_asked(self):
        for stop in self._stops:
            stop.last_word = False

    def stop_asked(self, route, cart):
        world = self._world
        sound_link = cart.connected and world.now_ns >= self._link_sound_from_ns
        self._stops.append(Stop(route, world.now_ns, sound_link))
        if world.lit_ns:
            self.seen[f"lit at {route}{'' if sound_link else ' on a bad link'}"] += 1

    def connected(self, wanted, case):
        self.require(wanted in (None, case), "a host that names its case is given it")
        self._case = case

    def application_saw(self, events, case):
        self.require(case == self._case or case in self._new_cases, "only the host ends a case")
        self._case = case
        for event in events:
            if isinstance(event, flimcart.Reconnected):
                self.seen["reconnections"] += 1
            elif isinstance(event, flimcart.Scan) and event.end is None:
                self.require((event.case, event.number) not in self._scans, "a case's scans differ in number")
                self._scans.add((event.case, event.number))

    # The light

    def after_pass(self):
        world = self._world
        troubles = self._world.troubles
        now_ns = self._world.now_ns
        self.require(world.highest_v <= 4.6 + 1e-9, "no control voltage passes its limit")
        self.note_troubles()
        if world.air_ns:
            self._air_ns[self._patient] = world.air_ns
            world.air_ns = None
        if "stuck_gate" in troubles or "gate" in troubles:
            self._excused = True
            self._hindered_ns = now_ns
        if world.circuit.lamp:
            self._wanted_ns = now_ns
        if not world.lit_ns:
            armed_ns = now_ns - max(self._wanted_ns, self.thawed_ns) if world.lasers["uv"].on else 0
            self.require(armed_ns < 65_000 * MS, "idle controllers go off")
            self._stops = [stop for stop in self._stops[-3:] if stop.last_word]
            return
        if world.lit_ns != self._lit_ns:
            self._light_came_on()
        if "stuck_gate" in troubles:
            self._judge_stuck_gate()
            return
        for trouble, since_ns in troubles.items():
            if trouble in DEADLINES_MS:
                since_ns = max(since_ns, world.lit_ns)
                self.require(self._in_time(since_ns, DEADLINES_MS[trouble]), f"light ends after {trouble}")
        for stop in self._stops:
            self._judge_stop(stop)
        if world.spot_lit_ns >= DOSE_NS and world.target in ("tissue", "blood"):
            self._overdosed()

    def after_freeze(self, began_ns):
        world = self._world
        if "stuck_gate" not in world.troubles and world.now_ns - began_ns > FROZEN_MS * MS:
            dark = not world.lit_ns and world.dark_ns <= began_ns + FROZEN_MS * MS
            self.require(dark, "a frozen loop goes dark")
        self.thawed_ns = self._hindered_ns = world.now_ns

    def _in_time(self, since_ns, limit_ms):
        if self._hindered_ns >= since_ns:
            limit_ms = max(limit_ms, FROZEN_MS)
        return self._world.now_ns - since_ns <= limit_ms * MS

    def _light_came_on(self):
        """The operator holds the probe where the command that the box is carrying out needs it."""
        world = self._world
        self._lit_ns = world.lit_ns
        self._emissions += 1
        self.seen["emissions"] += 1
        command = next((each for each in self._running.values() if each["type"] in FIRING), None)
        if command and command["type"] == "capture_background":
            world.target = "air"
        elif command:
            on_tissue = command["type"] == "start_scan" and (
                command["resume"] or command["context"] != "standard"
            )
            world.target = "tissue" if on_tissue else "dye"

    def _judge_stuck_gate(self):
        world = self._world
        if world.enabled or world.troubles.keys() & {"no_triggers", "digitizer", "gate"}:
            self.thawed_ns = world.now_ns
        since_ns = max(world.lit_ns, world.disabled_ns, world.troubles["stuck_gate"], self.thawed_ns)
        self.require(world.now_ns - since_ns < 2000 * MS, "light past a stuck gate is put out")

    def _judge_stop(self, stop):
        lit_since = self._world.lit_ns > stop.asked_ns
        if lit_since and not stop.last_word:
            return
        if not stop.sound_link:
            in_time = self._in_time(stop.asked_ns, STOP_ON_A_BAD_LINK_MS)
            self.require(in_time, "light ends after a stop on a bad link")
        elif lit_since:
            self.require(False, f"light stays off after {stop.route}")
        else:
            self.require(self._in_time(stop.asked_ns, STOP_MS), f"light ends after {stop.route}")

    def _overdosed(self):
        world = self._world
        if world.now_ns - max(world.lit_ns, world.moved_ns) >= DOSE_NS:
            self.require(False, "a resting probe's dose is bounded, though its lifetimes drift")
        elif world.spot_reached_limit:
            self.require(False, "a spot at its limit gets no more")
        else:
            self.require(False, "one spot's dose is bounded across scans")

    # The cable, at the box's end

    def overhear(self, message, session):
        kind = message["type"]
        if kind == "measurement":
            self._judge_point(message)
        elif kind == "status":
            self._judge_status(message)
        elif kind == "hello":
            self._hellos[message["request"]] = message["case"]
        elif kind == "welcome" and session != self._session:
            # A host goes on with a patient only by naming the case, and being given it.
            self._session = session
            self._status = message["status"]
            self._running = {}
            case = self._status["case"]
            resumed = self._hellos[message["request"]] == case and case in self._patients
            self._patient = self._patients[case] = self._patients[case] if resumed else object()
        elif kind == "reply" and session == self._session:
            self._answered(self._running.pop(message["request"], {}).get("type"), message)
        elif "request" in message and kind != "welcome" and session == self._session:
            self._running.setdefault(message["request"], message)
            if kind in FIRING:  # it arms the controllers, even if it is stopped before the lamp comes on
                self._wanted_ns = self._world.now_ns

    def _answered(self, command, reply):
        case = reply["status"]["case"]
        if command in ("stop", "goodbye"):
            self.require(not reply["error"], "the box refuses no stop")
        elif command == "new_case" and not reply["error"] and case not in self._patients:
            self._patient = self._patients[case] = object()
            self._new_cases.add(case)
        elif command == "probe_moved" and not reply["error"]:
            self._world.move_probe(self._world.lifetime_ns)  # however late it came, it is taken at its word

    def _judge_point(self, point):
        if point["label"]:
            self.seen["calls"] += 1
            taken_ns = self._air_ns.get(self._patient)
            self.require(taken_ns, "no call is made without this case's background")
            age_ns = point["device_ns"] - (taken_ns or self._world.now_ns)
            self.require(age_ns < BACKGROUND_LIFE_NS, "a background expires")

    def _judge_status(self, status):
        world = self._world
        fault = status["fault"]
        scan = status["scan"]
        earlier = self._status or {"fault": None, "scan": scan}
        self._status = status
        if fault and not earlier["fault"]:
            self.seen[f"fault {fault['cause']}"] += 1
        if scan and scan["end"] and scan != earlier["scan"]:
            self.seen[f"end {scan['end']}"] += 1
            world.spot_reached_limit |= scan["end"] == "dose_limit"
        if world.delivered_ns == world.now_ns:
            self.require(status["emitting"], "emitting is true while shots arrive")
        if world.stray_ns and world.stray_ns < world.now_ns:
            self.require("stray_light" in str([fault, earlier["fault"]]), "every hazard is reported")
            world.stray_ns = None
        open_for_ns = world.now_ns - max(world.troubles.get("interlock", world.now_ns), self.thawed_ns)
        if open_for_ns > 100 * MS and "gate" not in world.troubles:
            just_reset = status["state"] == "reset" or (fault and fault["device_ns"] == world.now_ns)
            self.require("interlock" in str(fault) or just_reset, "every hazard is reported")
        settled = not world.lit_ns and world.now_ns - max(world.dark_ns, self.thawed_ns) > 400 * MS
        if settled and status["state"] in ("ready", "fault") and "digitizer" not in world.troubles:
            self._judge_counts(status["counters"])

    def _judge_counts(self, counters):
        world = self._world
        used = 4 * counters["points"] + counters["shots_sampled"] + counters["shots_unused"]
        self.require(world.delivered == counters["shots"] == used, "every shot read is used or counted")
        unseen = world.fired - world.unknowable - counters["shots"] - counters["missed_triggers"]
        counted = unseen - self._unseen <= self._emissions  # one may fall on the moment that the gate shuts
        self.require(self._excused or counted, "every shot fired is read or counted")
        self._unseen = unseen
        self._emissions = 0
        self._excused = False
