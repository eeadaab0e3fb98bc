"""Cobolt 06-MLD, the aiming laser. It has not met its hardware.

It follows pycobolt.py in the maker's cobolt-lasers/pycobolt: `Cobolt06MLD` for the short commands, and
`Cobolt06` for the SCPI ones.

Only in modulation does it heed its digital input, which the gate circuit drives. A unit with a key switch
waits for the key after every off command. So between emissions it rests at zero power, and is turned off
only when it will not rest, or when the firmware stops.
"""

import re
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from pydantic import Field

from flimcart_firmware.drivers import DriverError, Laser, Now, Section
from flimcart_firmware.drivers.serial_line import SerialLine

_FAULTS = {"1": "a temperature error", "3": "an interlock error", "4": "a constant-power time-out"}
_BAUD = 115200
_OVERPOWER = 1.5  # of the power that was set
_DARK_MW = 0.05


class _Commands(NamedTuple):
    power: str
    modulate: tuple[str, ...]
    power_query: str
    mode_query: str
    digital_query: str
    state_query: str
    output_query: str
    output_unit_mw: float


_SHORT = _Commands(
    power="slmp",
    modulate=("em", "sdmes 1", "sames 0"),
    power_query="glmp?",
    mode_query="gam?",
    digital_query="gdmes?",
    state_query="gom?",
    output_query="pa?",
    output_unit_mw=1000,
)
_SCPI = _Commands(
    power="LASer:PowerModulation:POWer:SETPoint",
    modulate=("LAS:RUNM PowerModulation", "las:pm:dig:ena 1", "las:pm:ana:ena 0"),
    power_query="LASer:PowerModulation:POWer:SETPoint?",
    mode_query="LASer:RUNMode?",
    digital_query="las:PowerModulation:dig:ena?",
    state_query="state?",
    output_query="LASer:POWer?",
    output_unit_mw=1,
)
# Older units answer with a number, and newer ones with a name.
_MODULATING = re.compile("2$|PowerModulation", re.IGNORECASE)
_WAITING_FOR_KEY = re.compile("1$|.*WaitingForKey", re.IGNORECASE)
_STARTED = re.compile("[1-4]$|.*(Waiting|Warm|LaserOn)", re.IGNORECASE)


class CoboltConfig(Section):
    port: str
    power_mw: float = Field(default=1.0, gt=0, le=5)
    command_gap_s: float = Field(default=0.1, gt=0, le=1)


class Cobolt06Mld(Laser):
    Config = CoboltConfig

    def __init__(self, config: CoboltConfig, now: Now) -> None:
        self.poll_period_s = config.command_gap_s
        self._power_mw = config.power_mw
        self._wanted = False
        self._line = SerialLine(config.port, _BAUD, config.command_gap_s)

    def switch(self, on: bool) -> None:
        self._wanted = on
        self.notice = None
        if on:
            self._modulate(self._power_mw)
            self._require_gated()
            # A start command would send a laser that is on back to waiting for its key.
            if not _STARTED.match(self._ask(self._commands.state_query)):
                self._order("@cob1")
            return
        try:
            self._modulate(0.0)
        except DriverError:
            self.power_down()

    def is_on(self) -> bool:
        fault = self._ask("f?")
        if fault != "0":
            meaning = _FAULTS.get(fault, f"the fault {fault!r}")
            raise DriverError(f"it reports {meaning}")
        if self._number("ilk?"):
            raise DriverError("its own interlock is open")
        power_mw = self._number(self._commands.output_query) * self._commands.output_unit_mw
        running = self._number("l?") == 1
        if not self._wanted:
            if running and (power_mw > _DARK_MW or self._number(self._commands.power_query) > 0):
                self.power_down()
                return True
            return False
        if power_mw > _OVERPOWER * self._power_mw:
            raise DriverError(f"it gives {power_mw:.2f} mW, and was set to {self._power_mw:g} mW")
        waiting = not running and _WAITING_FOR_KEY.match(self._ask(self._commands.state_query))
        self.notice = "turn the key off and on again" if waiting else None
        if running:
            self._require_gated()
        return running

    def clear_fault(self) -> None:
        self._order("cf")

    def power_down(self) -> None:
        self._order("l0")

    def close(self) -> None:
        self._line.close()

    @cached_property
    def _commands(self) -> _Commands:
        """The set that this unit understands."""
        if not re.search("Constant|Modulation", self._ask(_SCPI.mode_query)):
            return _SHORT
        if re.match(r"-?\d", self._ask(_SCPI.output_query)):
            return _SCPI
        # Some versions of the maker's driver ask these units for their power in the older way.
        return _SCPI._replace(output_query=_SHORT.output_query, output_unit_mw=_SHORT.output_unit_mw)

    def _modulate(self, power_mw: float) -> None:
        """The power comes first: the controller remembers whatever it was last used at."""
        for command in (f"{self._commands.power} {power_mw:g}", *self._commands.modulate):
            self._order(command)
        if self._commands is not _SHORT:  # not every such unit knows these two
            for command in (f"las:paus {power_mw == 0:d}", "laser:pm:dig:modulator external"):
                self._ask(command)

    def _require_gated(self) -> None:
        commands = self._commands
        if not _MODULATING.match(self._ask(commands.mode_query)) or self._ask(commands.digital_query) != "1":
            with suppress(DriverError):
                self.power_down()
            raise DriverError("it is not in digital modulation, so the gate could not darken it")

    def _ask(self, command: str) -> str:
        return self._line.ask(command, r"^\s*(\S[^\r]*)\r")[1].strip()

    def _order(self, command: str) -> None:
        answer = self._ask(command)
        if answer != "OK":
            raise DriverError(f"it answered {answer[:40]!r} to {command}")

    def _number(self, query: str) -> float:
        return float(self._line.ask(query, r"^\s*(-?\d+(?:\.\d*)?(?:[eE][-+]?\d+)?)\r")[1])
