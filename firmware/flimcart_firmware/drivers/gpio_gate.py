"""The gate circuit's lines on a GPIO chip, through gpiod. It has not met its hardware.

It follows the docstrings of libgpiod's own Python package, `gpiod` 2.2.
docs/integrator/gate.md has the circuit.
"""

from contextlib import suppress
from itertools import combinations
from typing import Self

import gpiod
from gpiod.line import Bias, Direction, Value
from pydantic import model_validator

from flimcart_firmware.drivers import DriverError, Gate, Now, Section, Switches


class GpioGateConfig(Section):
    """Each line is its offset on the chip, or its name."""

    chip: str
    keep_alive: int | str
    uv_enable: int | str
    aiming_enable: int | str
    interlock: int | str
    footswitch: int | str | None = None
    lamp: int | str | None = None
    uv_sense: int | str | None = None
    aiming_sense: int | str | None = None

    @model_validator(mode="after")
    def _one_job_a_line(self) -> Self:
        # gpiod takes the digits of an offset in quotes too.
        lines = [(job, str(line)) for job, line in self if job != "chip" and line is not None]
        for (job, line), (other_job, same) in combinations(lines, 2):
            if line == same:
                raise ValueError(f"gives line {line} two jobs, {job} and {other_job}")
        return self


def _wired(*lines: int | str | None) -> list[int | str]:
    return [line for line in lines if line is not None]


class GpioGate(Gate):
    """A switch that is closed drives its input high. So a broken wire reads as open, which is safe."""

    Config = GpioGateConfig

    def __init__(self, config: GpioGateConfig, now: Now) -> None:
        self._config = config
        self._high = False
        self._inputs = _wired(config.interlock, config.footswitch)
        self._senses = _wired(config.uv_sense, config.aiming_sense)
        outputs = _wired(config.keep_alive, config.uv_enable, config.aiming_enable, config.lamp)
        settings = {
            tuple(outputs): gpiod.LineSettings(direction=Direction.OUTPUT, output_value=Value.INACTIVE),
            (*self._inputs, *self._senses): gpiod.LineSettings(
                direction=Direction.INPUT, bias=Bias.PULL_DOWN
            ),
        }
        try:
            self._lines = gpiod.request_lines(config.chip, dict(settings.items()), consumer="flimcartd")
        except (OSError, ValueError, OverflowError) as error:
            raise DriverError(f"{config.chip} would not give these lines ({error})") from error

    def toggle(self) -> None:
        self._high = not self._high
        self._lines.set_value(self._config.keep_alive, Value(self._high))

    def enable(self, *, uv: bool, aiming: bool, lamp: bool) -> None:
        levels = (
            (self._config.uv_enable, uv),
            (self._config.aiming_enable, aiming),
            (self._config.lamp, lamp),
        )
        self._lines.set_values({line: Value(high) for line, high in levels if line is not None})

    def switches(self) -> Switches:
        closed = [value == Value.ACTIVE for value in self._lines.get_values(self._inputs)]
        footswitch_down = self._config.footswitch is None or closed[1]
        return Switches(closed[0], footswitch_down)

    def outputs(self) -> tuple[bool, bool] | None:
        if len(self._senses) < 2:
            return None
        uv, aiming = self._lines.get_values(self._senses)
        return uv == Value.ACTIVE, aiming == Value.ACTIVE

    def close(self) -> None:
        with suppress(OSError):
            self.enable(uv=False, aiming=False, lamp=False)
        self._lines.release()
