"""Cobolt 06-MLD, the aiming laser. Written from the maker's own driver. It has not met its hardware."""

from pydantic import Field

from flimcart_firmware.drivers import DriverError, Laser, Now, Section
from flimcart_firmware.drivers.serial_line import SerialLine

_FAULTS = {1: "a temperature error", 3: "an interlock error", 4: "a constant-power time-out"}
_OVERPOWER = 1.5


class CoboltConfig(Section):
    port: str
    power_mw: float = Field(default=1.0, gt=0, le=5)
    command_gap_s: float = Field(default=0.1, gt=0, le=1)


class Cobolt06Mld(Laser):
    Config = CoboltConfig

    def __init__(self, config: CoboltConfig, now: Now) -> None:
        self.poll_period_s = config.command_gap_s
        self._power_mw = config.power_mw
        self._line = SerialLine(config.port, 115200, config.command_gap_s)

    def switch(self, on: bool) -> None:
        # The power comes first: the controller remembers whatever it was last used at.
        for command in (f"p {self._power_mw / 1000:.6f}", "cp", "@cob1") if on else ("l0",):
            self._line.ask(command, r"\bOK\r")

    def is_on(self) -> bool:
        if fault := int(self._number("f?")):
            raise DriverError(f"it reports {_FAULTS.get(fault, f'fault {fault}')}")
        if self._number("ilk?"):
            raise DriverError("its own interlock is open")
        if (power_mw := 1000 * self._number("pa?")) > _OVERPOWER * self._power_mw:
            raise DriverError(f"it gives {power_mw:.2f} mW, and was set to {self._power_mw:g} mW")
        return self._number("l?") == 1

    def clear_fault(self) -> None:
        self._line.ask("cf", r"\bOK\r")

    def close(self) -> None:
        self._line.close()

    def _number(self, query: str) -> float:
        return float(self._line.ask(query, r"^\s*(-?\d+(?:\.\d*)?(?:[eE][-+]?\d)?)\r")[1])
