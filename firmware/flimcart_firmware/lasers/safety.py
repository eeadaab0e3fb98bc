"""When the lasers may be on. Pure: it is told the time and the inputs, and touches no hardware."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from flimcart_protocol.codes import Ending, State
from flimcart_protocol.messages import Fault

Activity = Literal[State.BACKGROUND, State.SCANNING]

MS = 1_000_000
GATE_HOLD_NS = 120 * MS  # the gate's hardware stays open at least this long after the last toggle
GATE_SHUT_NS = 150 * MS  # and is shut by this long after it
TRIGGER_TIMEOUT_NS = 160 * MS
HOST_TIMEOUT_NS = 500 * MS
APPLICATION_TIMEOUT_NS = 1600 * MS
DISARM_NS = 2000 * MS  # of host silence while idle
LOOK_NS = 1200 * MS  # with the aiming beam alone, to see whether the probe has left a spot at its limit
SELF_CHECK_NS = 15_000 * MS

# What the operator does about each cause.
REMEDIES = {
    "interlock": "The interlock is open: close it.",
    "host_lost": "The host stopped answering: check the cable and the host program.",
    "application_stalled": "The host program stopped taking points: check that it has not hung.",
    "triggers_lost": "No laser pulse reached the digitizer: check the trigger cable and the shutter.",
    "stray_light": "The digitizer saw pulses with the gate shut: turn the laser's key off and test the gate.",
    "loop_stalled": "The processing loop was held up and the gate shut: take other load off the box.",
    "laser_off": "A laser went off by itself: check its key switch and its supply.",
    "laser_error": "Check that laser's controller and its serial cable.",
    "warm_up_timeout": "The lasers did not come on in time: check their key switches.",
    "self_check_timeout": "A laser did not confirm that it is off: check its controller.",
    "hardware": "Check that device and its cable.",
    "thread_died": "Restart the box, and send its log to the integrator.",
}


@dataclass(frozen=True)
class EmissionLimits:
    """Bounds on waiting and on UV exposure."""

    warm_up_ns: int
    background_ns: int
    scan_ns: int
    no_tissue_ns: int
    idle_ns: int  # for which the controllers stay on behind the shut gate


class Inputs(NamedTuple):
    """Each time is the `device_ns` of the latest proof of that thing."""

    interlock_closed: bool
    footswitch_down: bool
    lasers: Literal["off", "on", "changing"]  # as both controllers last confirmed
    laser_error: str | None
    host_ns: int
    application_ns: int
    shot_ns: int
    tissue_ns: int
    dose_share: float  # of the limit, on the spot under the beam
    notices: tuple[str, ...] = ()  # from the drivers, which may say why a warm-up does not end
    dead_thread: str | None = None
    video: bool = False  # the box can see the beam


class Safety:
    """`armed` turns the controllers on behind the shut gate. `emitting` opens the gate.

    Only `start` leads to either, and only `step`, having checked every input, sets `emitting`.
    A warm-up on a spot at its UV limit ends with `looking`, which opens the gate to the aiming laser alone.
    """

    def __init__(self, limits: EmissionLimits, now_ns: int) -> None:
        self.state = State.SELF_CHECK
        self.emitting = False
        self.active = False  # emitting, or warming up
        self.armed = False
        self._looking_since_ns: int | None = None
        self.fault: Fault | None = None
        self.stop_reason = Ending.STOPPED  # why the latest warm-up or emission ended
        self._limits = limits
        self._activity: Activity = State.BACKGROUND
        self.entered_ns = now_ns
        self._stepped_ns = now_ns
        self._shut_ns = now_ns
        self._shot_ns = now_ns

    @property
    def looking(self) -> bool:
        return self._looking_since_ns is not None

    def start(self, activity: Activity, now_ns: int) -> None:
        """Begin the warm-up for an emission. It does nothing unless the state is `ready`."""
        if self.state == State.READY:
            self._activity = activity
            self.armed = True
            self._enter(State.WARM_UP, now_ns)

    def stop(self, reason: Ending, now_ns: int) -> None:
        """End any warm-up or emission. The controllers stay armed."""
        if self.active:
            self.stop_reason = reason
            self._enter(State.READY, now_ns)

    def trip(self, cause: str, now_ns: int, finding: str = "") -> None:
        """Latch a fault. Later ones are most often its effects, so the first stays as the cause."""
        detail = f"{finding}. {REMEDIES[cause]}" if finding else REMEDIES[cause]
        fault = self.fault
        if fault:
            if cause != fault.cause and cause not in fault.also:
                detail = f"{fault.detail} Also {cause}: {detail}"
                self.fault = replace(fault, detail=detail, also=(*fault.also, cause))
        elif self.state != State.SHUTDOWN:
            self.stop(Ending.FAULT, now_ns)
            self.fault = Fault(cause=cause, detail=detail, device_ns=now_ns)
            self.armed = False
            self._enter(State.FAULT, now_ns)

    def reset(self, now_ns: int) -> None:
        """Clear a fault, and begin a self-check that looks for every hazard again.

        With the lasers off, that cannot see a stuck gate.
        So stray light is cleared only by a reset of its own, once it has been named as the cause.
        """
        if self.fault and self.state == State.FAULT:
            hidden = "stray_light" in self.fault.also
            self.fault = None
            self._enter(State.RESET, now_ns)
            if hidden:
                self.trip("stray_light", now_ns)

    def shut_down(self, now_ns: int) -> None:
        self.stop(Ending.SHUTDOWN, now_ns)
        self.armed = False
        self._enter(State.SHUTDOWN, now_ns)

    def step(self, now_ns: int, inputs: Inputs) -> None:
        """Take the inputs. Hazards come first, then reasons to stop, and only then any step towards light."""
        causes = self._hazards(now_ns, inputs)
        reason_to_stop = self._reason_to_stop(now_ns, inputs)
        if causes:
            findings = {
                "laser_error": inputs.laser_error,
                "warm_up_timeout": "; ".join(inputs.notices),
                "thread_died": inputs.dead_thread,
            }
            for cause in causes:
                self.trip(cause, now_ns, findings.get(cause) or "")
        elif reason_to_stop:
            self.stop(reason_to_stop, now_ns)
        elif self.state == State.WARM_UP and inputs.lasers == "on":
            if inputs.dose_share < 1:
                self._enter(self._activity, now_ns)
            elif not self.looking:
                self._looking_since_ns = now_ns
        elif self.state in (State.SELF_CHECK, State.RESET) and inputs.lasers == "off":
            self._enter(State.READY, now_ns)
        elif self.state == State.READY and (
            now_ns - inputs.host_ns > DISARM_NS or now_ns - self.entered_ns > self._limits.idle_ns
        ):
            self.armed = False
        self._stepped_ns = now_ns
        self._shot_ns = inputs.shot_ns

    def _hazards(self, now_ns: int, inputs: Inputs) -> list[str]:
        """The hazards that are present. Causes come before their effects."""
        state = self.state
        emitting = self.emitting
        active = self.active
        in_state_ns = now_ns - self.entered_ns
        stalled = (emitting or self.looking) and now_ns - self._stepped_ns > GATE_HOLD_NS
        watched = active and not stalled  # a loop that was held up has not yet read its other inputs
        hazards = {
            "interlock": not inputs.interlock_closed,
            "thread_died": inputs.dead_thread is not None,
            "loop_stalled": stalled,
            "laser_error": inputs.laser_error is not None,
            "laser_off": emitting and inputs.lasers != "on" and inputs.laser_error is None,
            "host_lost": watched and now_ns - inputs.host_ns > HOST_TIMEOUT_NS,
            "application_stalled": watched
            and min(now_ns - inputs.application_ns, in_state_ns) > APPLICATION_TIMEOUT_NS,
            "triggers_lost": watched
            and emitting
            and min(now_ns - inputs.shot_ns, in_state_ns) > TRIGGER_TIMEOUT_NS,
            "stray_light": not emitting and inputs.shot_ns > max(self._shot_ns, self._shut_ns + GATE_SHUT_NS),
            "warm_up_timeout": state == State.WARM_UP and in_state_ns > self._limits.warm_up_ns,
            "self_check_timeout": state in (State.SELF_CHECK, State.RESET) and in_state_ns > SELF_CHECK_NS,
        }
        return [cause for cause, present in hazards.items() if present]

    def _reason_to_stop(self, now_ns: int, inputs: Inputs) -> Ending | None:
        in_state_ns = now_ns - self.entered_ns
        limits = self._limits
        scanning = self.state == State.SCANNING
        if self.active and not inputs.footswitch_down:
            return Ending.FOOTSWITCH
        if self.emitting and in_state_ns >= (limits.scan_ns if scanning else limits.background_ns):
            return Ending.TIME_LIMIT
        if scanning and min(now_ns - inputs.tissue_ns, in_state_ns) >= limits.no_tissue_ns:
            return Ending.NO_TISSUE
        if self.active and inputs.dose_share >= 1 and not self._may_look(now_ns, inputs):
            return Ending.DOSE_LIMIT
        return None

    def _may_look(self, now_ns: int, inputs: Inputs) -> bool:
        if self.emitting or not inputs.video:
            return False
        return self._looking_since_ns is None or now_ns - self._looking_since_ns < LOOK_NS

    def _enter(self, state: State, now_ns: int) -> None:
        if self.emitting:
            self._shut_ns = now_ns
        self.state = state
        self.entered_ns = now_ns
        self._looking_since_ns = None
        self.emitting = state in (State.BACKGROUND, State.SCANNING)
        self.active = self.emitting or state == State.WARM_UP
