"""When the lasers may be on. Pure: it is told the time and the inputs, and touches no hardware."""

from dataclasses import dataclass
from typing import Literal

from flimcart_protocol.messages import Fault, State

Activity = Literal["background", "scanning"]

MS = 1_000_000
GATE_HOLD_NS = 120 * MS  # the gate's hardware shuts this long after the last toggle
TRIGGER_TIMEOUT_NS = 160 * MS
HOST_TIMEOUT_NS = 500 * MS
APPLICATION_TIMEOUT_NS = 1600 * MS
DISARM_NS = 2000 * MS  # of host silence while idle
SELF_CHECK_NS = 15_000 * MS

# What the operator does about each cause.
REMEDIES = {
    "interlock": "The interlock is open: close it.",
    "host_lost": "The host stopped answering: check the cable and the host program.",
    "application_stalled": "The host program stopped taking points: call points() or poll() without pause.",
    "triggers_lost": "No laser pulse reached the digitizer: check the trigger cable and the shutter.",
    "stray_light": "The digitizer saw pulses with the gate shut: turn the laser's key off and test the gate.",
    "loop_stalled": "The processing loop was held up and the gate shut: take other load off the box.",
    "laser_off": "A laser went off by itself: check its key switch and its supply.",
    "laser_error": "Check that laser's controller and its serial cable.",
    "warm_up_timeout": "The lasers did not come on in time: check their key switches.",
    "self_check_timeout": "A laser did not confirm that it is off: check its controller.",
    "hardware": "Check that device and its cable.",
}


@dataclass(frozen=True)
class EmissionLimits:
    """Bounds on waiting and on UV exposure."""

    warm_up_ns: int
    background_ns: int
    scan_ns: int
    no_tissue_ns: int


@dataclass(frozen=True)
class Inputs:
    """Each time is the `device_ns` of the latest proof of that thing."""

    interlock_closed: bool
    footswitch_down: bool
    lasers: Literal["off", "on", "changing"]  # as both controllers last confirmed
    laser_error: str | None
    host_ns: int
    application_ns: int
    shot_ns: int
    tissue_ns: int


class Safety:
    """`armed` turns the controllers on behind the shut gate. `emitting` opens the gate.

    Only `start` leads to either, and only `step`, having checked every input, sets `emitting`.
    """

    def __init__(self, limits: EmissionLimits, now_ns: int) -> None:
        self.state: State = "self_check"
        self.armed = False
        self.fault: Fault | None = None
        self.stop_reason = "stopped"  # why the latest warm-up or emission ended
        self._limits = limits
        self._activity: Activity = "background"
        self.entered_ns = self._stepped_ns = now_ns

    @property
    def emitting(self) -> bool:
        return self.state in ("background", "scanning")

    @property
    def active(self) -> bool:
        return self.emitting or self.state == "warm_up"

    def start(self, activity: Activity, now_ns: int) -> None:
        if self.state == "ready":
            self._activity, self.armed = activity, True
            self._enter("warm_up", now_ns)

    def stop(self, reason: str, now_ns: int) -> None:
        if self.active:
            self.stop_reason = reason
            self._enter("ready", now_ns)

    def trip(self, cause: str, now_ns: int, finding: str = "") -> None:
        """Latch a fault. Later ones are most often its effects, so the first is kept."""
        if self.state not in ("fault", "shutdown"):
            self.stop("fault", now_ns)
            detail = f"{finding}. {REMEDIES[cause]}" if finding else REMEDIES[cause]
            self.fault, self.armed = Fault(cause=cause, detail=detail, device_ns=now_ns), False
            self._enter("fault", now_ns)

    def reset(self, now_ns: int) -> None:
        if self.state == "fault":
            self.fault = None
            self._enter("reset", now_ns)

    def shut_down(self, now_ns: int) -> None:
        self.stop("shutdown", now_ns)
        self.armed = False
        self._enter("shutdown", now_ns)

    def step(self, now_ns: int, inputs: Inputs) -> None:
        if cause := self._hazard(now_ns, inputs):
            self.trip(cause, now_ns, (inputs.laser_error or "") if cause == "laser_error" else "")
        elif reason := self._reason_to_stop(now_ns, inputs):
            self.stop(reason, now_ns)
        elif self.state == "warm_up" and inputs.lasers == "on":
            self._enter(self._activity, now_ns)
        elif self.state in ("self_check", "reset") and inputs.lasers == "off":
            self._enter("ready", now_ns)
        elif now_ns - inputs.host_ns > DISARM_NS:
            self.armed = False
        self._stepped_ns = now_ns

    def _hazard(self, now_ns: int, inputs: Inputs) -> str | None:
        """The first that applies. Causes come before their effects."""
        in_state_ns = now_ns - self.entered_ns

        def quiet_for(limit_ns: int, proof_ns: int) -> bool:
            return min(now_ns - proof_ns, in_state_ns) > limit_ns

        hazards = {
            "interlock": not inputs.interlock_closed,
            "loop_stalled": self.emitting and now_ns - self._stepped_ns > GATE_HOLD_NS,
            "laser_error": inputs.laser_error is not None,
            "laser_off": self.emitting and inputs.lasers != "on",
            "host_lost": self.active and now_ns - inputs.host_ns > HOST_TIMEOUT_NS,
            "application_stalled": self.active and quiet_for(APPLICATION_TIMEOUT_NS, inputs.application_ns),
            "triggers_lost": self.emitting and quiet_for(TRIGGER_TIMEOUT_NS, inputs.shot_ns),
            "stray_light": not self.emitting and inputs.shot_ns - self.entered_ns > GATE_HOLD_NS,
            "warm_up_timeout": self.state == "warm_up" and in_state_ns > self._limits.warm_up_ns,
            "self_check_timeout": self.state in ("self_check", "reset") and in_state_ns > SELF_CHECK_NS,
        }
        return next((cause for cause, present in hazards.items() if present), None)

    def _reason_to_stop(self, now_ns: int, inputs: Inputs) -> str | None:
        in_state_ns, limits, scanning = now_ns - self.entered_ns, self._limits, self.state == "scanning"
        reasons = {
            "footswitch": self.active and not inputs.footswitch_down,
            "time_limit": self.emitting
            and in_state_ns >= (limits.scan_ns if scanning else limits.background_ns),
            "no_tissue": scanning and min(now_ns - inputs.tissue_ns, in_state_ns) >= limits.no_tissue_ns,
        }
        return next((reason for reason, present in reasons.items() if present), None)

    def _enter(self, state: State, now_ns: int) -> None:
        self.state, self.entered_ns = state, now_ns
