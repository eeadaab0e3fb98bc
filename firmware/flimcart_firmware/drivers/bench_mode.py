"""Bench mode: a waveform generator feeds the real digitizer, and no laser, gate line or APD is touched."""

from collections.abc import Sequence

from flimcart_firmware.drivers import Digitizer, GainDac, Gate, Laser, Now, Shots, Switches


class NoLaser(Laser):
    simulated = True
    poll_period_s = 0.05
    _on = False

    def __init__(self) -> None:
        pass

    def switch(self, on: bool) -> None:
        self._on = on

    def is_on(self) -> bool:
        return self._on


class FixedGain(GainDac):
    """The voltages that the generator's waveforms were made for."""

    simulated = True
    settle_s = 0.0

    def __init__(self, control_v: Sequence[float]) -> None:
        self.channels = len(control_v)
        self._control_v = tuple(control_v)

    def set(self, control_v: Sequence[float]) -> tuple[float, ...]:
        return self._control_v


class SoftGate(Gate):
    """Remembers since when a real one would have been open."""

    simulated = True

    def __init__(self, now: Now) -> None:
        self.opened_ns: int | None = None
        self._now = now

    def toggle(self) -> None:
        pass

    def enable(self, *, uv: bool, aiming: bool, lamp: bool) -> None:
        if not uv:
            self.opened_ns = None
        elif self.opened_ns is None:
            self.opened_ns = self._now()

    def switches(self) -> Switches:
        return Switches(interlock_closed=True, footswitch_down=True)


class GatedDigitizer(Digitizer):
    """A generator never stops, so its shots count only while the gate is open."""

    simulated = True

    def __init__(self, digitizer: Digitizer, gate: SoftGate) -> None:
        self.sampling = digitizer.sampling
        self.channels = digitizer.channels
        self.shot_rate_hz = digitizer.shot_rate_hz
        self._digitizer = digitizer
        self._gate = gate

    def read(self, timeout_s: float) -> Shots | None:
        shots = self._digitizer.read(timeout_s)
        opened_ns = self._gate.opened_ns
        if shots is None or opened_ns is None or shots.device_ns[-1] < opened_ns:
            return None
        lit = shots.device_ns >= opened_ns
        return Shots(shots.device_ns[lit], shots.counts[:, lit], shots.overruns)

    def restart(self) -> None:
        self._digitizer.restart()
