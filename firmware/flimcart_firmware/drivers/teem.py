"""Teem Photonics MLC-03, the controller of the 355 nm microchip laser.

Written from public drivers. It has not met its hardware.
"""

from typing import Literal

from pydantic import Field

from flimcart_firmware.drivers import DriverError, Laser, Now, Section
from flimcart_firmware.drivers.serial_line import SerialLine

_INTERLOCK = 1 << 2  # in the first error byte
_EMITTING = 1 << 0  # in the second information byte
_SPACE = r"[\s_]*"


class TeemConfig(Section):
    port: str
    separator: Literal[" ", "_"] = " "
    command_gap_s: float = Field(default=1.0, gt=0, le=2)


class TeemMlc(Laser):
    Config = TeemConfig

    def __init__(self, config: TeemConfig, now: Now) -> None:
        self.poll_period_s = config.command_gap_s
        self._separator = config.separator
        self._line = SerialLine(config.port, 19200, config.command_gap_s)

    def switch(self, on: bool) -> None:
        self._line.ask(f"SSSD{self._separator}{on:d}", f"SSSD{_SPACE}{on:d}")

    def is_on(self) -> bool:
        registers = self._line.ask("GSER", "GSER" + (_SPACE + "([0-9A-Fa-f]{2})") * 6)
        values = bytes.fromhex("".join(registers.groups()))
        errors, information = values[:3], values[3:]
        if errors[0] & _INTERLOCK:
            raise DriverError("its own interlock is open")
        if any(errors):
            raise DriverError(f"its error registers read {errors.hex(' ').upper()}")
        return bool(information[1] & _EMITTING)

    def close(self) -> None:
        self._line.close()
