"""One open driver for each part of the cart."""

import time
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from flimcart_firmware.config import Config
from flimcart_firmware.drivers import Camera, Digitizer, GainDac, Gate, Laser, Now
from flimcart_kernel import InputError


@dataclass(frozen=True)
class Hardware:
    now: Now
    gate: Gate
    uv_laser: Laser
    aiming_laser: Laser
    gain: GainDac
    digitizer: Digitizer
    camera: Camera | None = None

    def __post_init__(self) -> None:
        if self.gain.channels != self.digitizer.channels:
            raise InputError(
                f"[gain] has {self.gain.channels} channels and [digitizer] has {self.digitizer.channels}"
            )

    @property
    def simulated(self) -> bool:
        return any(getattr(part, "simulated", False) for part in vars(self).values())


def open_hardware(config: Config, closing: ExitStack) -> Hardware:
    """The gate comes first, so that its lines are held low before a laser is spoken to."""
    now: Now = time.monotonic_ns
    opened: dict[str, Any] = {}
    for table in ("clock", "gate", "uv_laser", "aiming_laser", "gain", "digitizer", "camera"):
        if table in config.drivers:
            opened[table] = config.drivers[table].open(now)
            closing.callback(opened[table].close)
            if table == "clock":
                now = opened.pop(table).now_ns
    return Hardware(now, **opened)
