"""Teem Photonics MLC-03, the controller of the 355 nm microchip laser.

It has not met its hardware. We have not seen the maker's manual: the commands and status bits are those of
others' public drivers, such as run_teem_laser.py, an EPICS service for the MLC-03A-DR1.
"""

from typing import Literal

from pydantic import Field

from flimcart_firmware.drivers import DriverError, Laser, Now, Section
from flimcart_firmware.drivers.serial_line import SerialLine

# By the manual's numbers, E1 to E24, which count the bits of the three error bytes.
_TROUBLES = {
    1: "the heat sink is too hot",
    2: "the supply voltage is low",
    3: "its own interlock is open",
    4: "the head is too hot",
    5: "the diode is too cold",
    6: "the diode is too hot",
    7: "the crystal is too cold",
    8: "the crystal is too hot",
    9: "a cooler is overloaded",
    10: "the head's memory cannot be read",
    11: "the diode is out of bounds",
    12: "the supply voltage is high",
    13: "the diode's cooler is an open circuit",
    14: "the diode's cooler is a short circuit",
    15: "the crystal's cooler is an open circuit",
    16: "the crystal's cooler is a short circuit",
    17: "the diode is an open circuit",
    18: "the diode is a short circuit",
    19: "its lamp has failed",
    20: "the head is not recognised",
    21: "its cables are crossed",
    22: "its configuration is wrong",
    23: "it had a communication error",
    24: "the crystal is out of bounds",
}
_WARNINGS = {2, 9, 10, 12, 19, 20, 21, 22, 23}  # the laser works on with these
_DIODE_ON = 1 << 0  # I9, in the second information byte
_READY_FOR_EMISSION = 1 << 2  # I11
_BAUD = 19200
_ERROR_BYTES = 3
_INFORMATION_BYTES = 3
_SPACE = r"[\s_]*"


class TeemConfig(Section):
    port: str
    separator: Literal[" ", "_"] = " "
    command_gap_s: float = Field(default=1.0, gt=0, le=2)
    emission_delay_s: float = Field(default=5.0, ge=0, le=60)


class TeemMlc(Laser):
    Config = TeemConfig

    def __init__(self, config: TeemConfig, now: Now) -> None:
        self.poll_period_s = config.command_gap_s
        self._separator = config.separator
        self._now = now
        self._delay_ns = round(1e9 * config.emission_delay_s)
        self._started_ns: int | None = None
        self._line = SerialLine(config.port, _BAUD, config.command_gap_s)

    def switch(self, on: bool) -> None:
        self._started_ns = None
        self._line.ask(f"SSSD{self._separator}{on:d}", f"SSSD{_SPACE}{on:d}")
        if on:
            self._started_ns = self._now()

    def is_on(self) -> bool:
        answer = "GSER" + (_SPACE + "([0-9A-Fa-f]{2})") * (_ERROR_BYTES + _INFORMATION_BYTES)
        registers = bytes.fromhex("".join(self._line.ask("GSER", answer).groups()))
        error_bits = int.from_bytes(registers[:_ERROR_BYTES], "little")
        information = registers[_ERROR_BYTES + 1]
        raised = {number for number in _TROUBLES if error_bits >> (number - 1) & 1}
        self.notice = _describe(raised & _WARNINGS) or None
        errors = raised - _WARNINGS
        if errors:
            raise DriverError(_describe(errors))
        if self._started_ns is None:  # it is not off while any current flows
            return bool(information & _DIODE_ON)
        delayed = self._now() - self._started_ns >= self._delay_ns
        return bool(delayed and information & _DIODE_ON and information & _READY_FOR_EMISSION)

    def close(self) -> None:
        self._line.close()


def _describe(numbers: set[int]) -> str:
    return ", and ".join(f"{_TROUBLES[number]} (E{number})" for number in sorted(numbers))
