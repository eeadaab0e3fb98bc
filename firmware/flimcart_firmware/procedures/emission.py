"""The part that every procedure with light shares: may it start, opening the gate, and tidying up."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from flimcart_firmware.configuration.hardware import Hardware
from flimcart_firmware.lasers.safety import GATE_HOLD_NS, HOST_TIMEOUT_NS, Activity, Safety
from flimcart_firmware.link.host_session import Refusal
from flimcart_firmware.measuring.shots.acquisition import Acquisition, RawPoint
from flimcart_firmware.measuring.shots.gain_control import GainControl
from flimcart_firmware.procedures.steps import Steps
from flimcart_protocol.codes import Ending, State, Step


class Emission:
    """Between `open` and the end of the `acquiring` block, the digitizer's points gather in `points`."""

    def __init__(
        self,
        hardware: Hardware,
        safety: Safety,
        gain: GainControl,
        acquisition: Acquisition,
        host_alive_ns: Callable[[], int],
    ) -> None:
        self.gain = gain
        self.now = hardware.now
        self.sampling = hardware.digitizer.sampling
        self.points: deque[RawPoint] = acquisition.points
        self._hardware = hardware
        self._safety = safety
        self._acquisition = acquisition
        self._host_alive_ns = host_alive_ns
        self.on_standard = False  # the host says that the light falls on a dye, which has no UV limit
        self._activity: Activity | None = None  # outlasts the light, until its data is dealt with

    @property
    def state(self) -> State:
        state = self._safety.state
        return self._activity if self._activity and state == State.READY else state

    @property
    def gate_open(self) -> bool:
        return self._safety.emitting

    @property
    def stop_reason(self) -> Ending:
        return self._safety.stop_reason

    def require_ready(self) -> None:
        """Raise a Refusal unless an emission may start now."""
        if self._safety.fault:
            raise self.interruption()
        if self._safety.state != State.READY:
            raise Refusal("busy", f"the cart is busy ({self.state}): wait until it is ready")
        if self.now() - self._host_alive_ns() > HOST_TIMEOUT_NS:
            raise Refusal("no_heartbeat", "the host has not echoed a recent token: send heartbeats")
        if not self._hardware.gate.switches().footswitch_down:
            raise Refusal("footswitch", "the footswitch is up: hold it down, then start")

    @contextmanager
    def acquiring(self, activity: Activity, *, on_standard: bool = False) -> Iterator[None]:
        """The block of a procedure with light. However it ends, the light is out and the gain at rest."""
        self._activity = activity
        self.on_standard = on_standard
        try:
            yield
        finally:
            self.stop(Ending.FINISHED)  # whatever ended the procedure, the light does not outlive it
            self._activity = None
            self._acquisition.end()
            self.gain.rest()

    def open(self, control_v: Sequence[float]) -> Steps[int]:
        """Warms the lasers up, and returns when the gate opened."""
        assert self._activity is not None
        self.gain.set(control_v)
        self._acquisition.begin(self.now() + self.gain.settle_ns)
        time.sleep(self._hardware.gain.settle_s)
        self._safety.start(self._activity, self.now())
        while self._safety.state == State.WARM_UP:
            yield
        if not self.gate_open:
            raise self.interruption()
        return self._safety.entered_ns

    def sample(self) -> Steps[RawPoint]:
        """The next point, for any use but a scan's. Its `control_v` is None while the gain settles."""
        while self.gate_open and not self.points:
            yield
        if not self.gate_open:
            raise self.interruption()
        return self._acquisition.take_sample()

    def stop(self, reason: Ending) -> None:
        self._safety.stop(reason, self.now())

    def finish(self) -> Steps[None]:
        """Shuts the gate, and waits until the digitizer agrees."""
        self.stop(Ending.FINISHED)
        patience_ns = self.now() + 2 * GATE_HOLD_NS  # after which `stray_light` has latched
        yield
        while self._acquisition.shots_arriving and self.now() < patience_ns:
            yield

    def interruption(self) -> Refusal:
        """The refusal that tells the host why the light is out."""
        fault = self._safety.fault
        if fault:
            return Refusal("fault", f"{fault.cause}: {fault.detail}", Step.RESET_FAULT)
        if self.stop_reason == Ending.DOSE_LIMIT:
            return Refusal(
                "dose_limit", "this spot has had its UV limit, so move the probe", Step.PROBE_MOVED
            )
        return Refusal("interrupted", f"it was cut short ({self.stop_reason}): start it again")
