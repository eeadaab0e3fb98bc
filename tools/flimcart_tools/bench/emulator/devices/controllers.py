"""The two laser controllers, on pseudo-terminals, as slow as the real ones.

They follow the same public sources as the drivers, so they cannot show a mistake in those sources.
"""

import os
import time
import tty
from abc import ABC, abstractmethod
from contextlib import suppress

from flimcart_tools.bench.emulator.operation.scenario import CoboltUnit

_READ_BYTES = 1 << 16


class Pty:
    """The emulator's end of a serial line, with the other end at `path`."""

    def __init__(self) -> None:
        # The far end stays open here too, so that the line keeps its settings between its users.
        self._near, self._far = os.openpty()
        tty.setraw(self._far)
        os.set_blocking(self._near, False)
        self.path = os.ttyname(self._far)

    def fileno(self) -> int:
        return self._near

    def read(self) -> bytes:
        try:
            return os.read(self._near, _READ_BYTES)
        except BlockingIOError:
            return b""

    def write(self, data: bytes | bytearray) -> int:
        with suppress(BlockingIOError):
            return os.write(self._near, data)
        return 0

    def close(self) -> None:
        os.close(self._near)
        os.close(self._far)


class Controller(Pty, ABC):
    """A command that comes too soon after the last is ignored, and counted in `rushed`."""

    COMMAND_GAP_S: float
    EMISSION_DELAY_S: float

    def __init__(self, speed: float = 1.0) -> None:
        super().__init__()
        self.gap_s = self.COMMAND_GAP_S / speed
        self.silent = False
        self.error = 0
        self.interlock_closed = True
        self.rushed = 0
        self.trouble_shown_s: float | None = None  # when a poll first met the error or the silence
        self._delay_s = self.EMISSION_DELAY_S / speed
        self._on_at_s: float | None = None
        self._heard_s = -self.gap_s
        self._partial = b""

    @property
    def driver_settings(self) -> dict[str, object]:
        """The keys of the box's config that reach this controller, at its speed."""
        return {"port": self.path, "command_gap_s": self.gap_s}

    @property
    def head_on(self) -> bool:
        """Whether it gives light when the gate lets it. An error leaves it on, which is the worse case."""
        return self._running

    @property
    def heeds_gate(self) -> bool:
        return True

    @property
    def _running(self) -> bool:
        if not self.interlock_closed:
            self._on_at_s = None
        return self._on_at_s is not None and time.monotonic() >= self._on_at_s

    def serve(self) -> None:
        *lines, self._partial = (self._partial + self.read()).split(b"\r")
        for line in lines:
            now_s = time.monotonic()
            if self.silent:
                self.trouble_shown_s = self.trouble_shown_s or now_s
            elif now_s - self._heard_s < self.gap_s:
                self.rushed += 1
            else:
                self._heard_s = now_s
                self.write(self._answer(line.decode("ascii", "replace").strip()).encode("ascii", "replace"))

    def _switch(self, on: bool) -> None:
        if not on:
            self._on_at_s = None
        elif self._on_at_s is None:
            self._on_at_s = time.monotonic() + self._delay_s

    def _shown_error(self) -> int:
        if self.error:
            self.trouble_shown_s = self.trouble_shown_s or time.monotonic()
        return self.error

    @abstractmethod
    def _answer(self, command: str) -> str: ...


class TeemController(Controller):
    """`error` is the number of an error bit, from 1 to 24.

    The diode's current flows from the start command on. Light needs the emission delay to have passed,
    and the head to be ready. The sources do not say which comes first, so `warm_up_s` sets that.
    """

    COMMAND_GAP_S = 1.0
    EMISSION_DELAY_S = 5.0
    # In the answer to GSER: three bytes of errors, and three of information
    _INTERLOCK_ERROR = 3
    _DIODE_CURRENT_FLAG = 0b001  # in the second byte of information
    _READY_FLAG = 0b100

    def __init__(self, speed: float = 1.0) -> None:
        super().__init__(speed)
        self.warm_up_s = 0.6 * self._delay_s

    @property
    def driver_settings(self) -> dict[str, object]:
        return {**super().driver_settings, "emission_delay_s": self._delay_s}

    @property
    def head_on(self) -> bool:
        return self._running and self._ready

    @property
    def _ready(self) -> bool:
        if self._on_at_s is None:
            return False
        started_s = self._on_at_s - self._delay_s
        return time.monotonic() >= started_s + self.warm_up_s

    def _answer(self, command: str) -> str:
        match command.replace("_", " ").split():
            case ["SSSD", "0" | "1" as on]:
                self._switch(on == "1" and self.interlock_closed)
                return f"SSSD_{on}\n>"
            case ["GSER"]:
                return f"GSER_{self._status_bytes().hex('_').upper()}\n>"
        return "\n>"

    def _status_bytes(self) -> bytes:
        errors = 0
        error = self._shown_error()
        if error:
            errors |= 1 << (error - 1)
        if not self.interlock_closed:
            errors |= 1 << (self._INTERLOCK_ERROR - 1)
        flags = 0
        if self._on_at_s is not None:
            flags |= self._DIODE_CURRENT_FLAG
        if self._ready:
            flags |= self._READY_FLAG
        return errors.to_bytes(3, "little") + bytes((0, flags, 0))


_ILLEGAL = "Syntax error: illegal command"
# The newer units' names for the older ones' commands. A unit refuses the other kind's.
_SCPI = {
    "laser:power?": "output?",
    "laser:powermodulation:power:setpoint": "slmp",
    "laser:powermodulation:power:setpoint?": "glmp?",
    "las:pm:dig:ena": "sdmes",
    "las:powermodulation:dig:ena?": "gdmes?",
    "las:pm:ana:ena": "sames",
    "las:runm": "runmode",
    "laser:runmode?": "runmode?",
    "laser:pm:dig:modulator": "modulator",
    "las:paus": "pause",
    "state?": "state?",
}
_SHORT_ONLY = ("slmp", "glmp?", "sdmes", "gdmes?", "sames", "em", "cp", "gam?", "gom?", "pa?")


class CoboltController(Controller):
    """It starts as a last user may have left it: in constant power, where it ignores its digital input."""

    COMMAND_GAP_S = 0.1
    EMISSION_DELAY_S = 1.0
    _INTERLOCK_FAULT = 3

    def __init__(self, speed: float = 1.0, unit: CoboltUnit | None = None) -> None:
        super().__init__(speed)
        self.unit = unit or CoboltUnit()
        self.constant_mw = 80.0
        self.modulation_mw = 80.0
        self.modulating = False
        self.digital = False
        self.paused = False
        self.analog = True  # its input is not wired, so it holds the power at zero
        self.external = self.unit.commands == "short"  # a newer unit can take its modulation from commands
        self.input_wired = True  # False is an input that is stuck high
        self.key_turns = 0
        self._key_at_s = 0.0

    @property
    def power_mw(self) -> float:
        if self.paused or not self._running:
            return 0.0
        if not self.modulating:
            return self.constant_mw
        return 0.0 if self.analog else self.modulation_mw

    @property
    def head_on(self) -> bool:
        return self.power_mw > 0

    @property
    def heeds_gate(self) -> bool:
        return self.modulating and self.digital and self.external and self.input_wired

    def _answer(self, command: str) -> str:
        if not self.interlock_closed:
            self.error = self._INTERLOCK_FAULT
        name, *values = command.lower().split() or [""]
        if self.unit.commands == "scpi":
            name = "" if name in _SHORT_ONLY else _SCPI.get(name, name)
        try:
            answer = self._query(name) if name.endswith("?") else self._set(name, *values)
        except (TypeError, ValueError):
            answer = _ILLEGAL
        return f"{answer}\r\n"

    def _set(self, name: str, value: str = "") -> str:
        match name:
            case "@cob1":  # starts the sequence anew, even on a laser that is on
                self._key_at_s = time.monotonic()
                if self.unit.key_switch:
                    self._key_at_s += self.unit.key_delay_s
                    self.key_turns += 1
                self._on_at_s = self._key_at_s + self._delay_s
            case "l0":
                self._switch(False)
            case "cf":
                if self.interlock_closed and self.error == self._INTERLOCK_FAULT:
                    self.error = 0
            case "p":
                self.constant_mw = 1000 * float(value)
            case "slmp":
                self.modulation_mw = float(value)
            case "cp" | "em" | "runmode":
                self.modulating = name == "em" or value == "powermodulation"
            case "sdmes":
                self.digital = bool(int(value))
            case "sames":
                self.analog = bool(int(value))
            case "modulator":
                self.external = value == "external"
            case "pause":
                self.paused = bool(int(value))
            case _:
                return _ILLEGAL
        return "OK"

    def _query(self, name: str) -> object:
        if name == "f?":
            return self._shown_error()
        running = self._running
        state, operating_mode = self._state()
        answers = {
            "l?": int(running),
            "ilk?": int(not self.interlock_closed),
            "pa?": f"{self.power_mw / 1000:.4f}",
            "output?": f"{self.power_mw:.2f}" if self.unit.commands == "scpi" else _ILLEGAL,
            "glmp?": f"{self.modulation_mw:.2f}",
            "gdmes?": int(self.digital),
            "gam?": 2 if self.modulating else 1,
            "runmode?": "PowerModulation" if self.modulating else "ConstantPower",
            "gom?": operating_mode,
            "state?": f"Autostart{state}" if self.unit.commands == "scpi" else _ILLEGAL,
        }
        return answers.get(name, _ILLEGAL)

    def _state(self) -> tuple[str, int]:
        """Its state as a newer unit names it, and as an older one numbers it."""
        if self._on_at_s is None:
            return "Standby", 0
        if time.monotonic() < self._key_at_s:
            return "WaitingForKeyOn", 1
        return "LaserOn", 4 if self.modulating else 2
