"""One open driver for each part of the cart."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from flimcart_firmware.configuration.config import OPTICS, BenchConfig, Config
from flimcart_firmware.drivers import Camera, Digitizer, GainDac, Gate, Laser, Now, bench_mode
from flimcart_kernel import SHOTS_PER_POINT, InputError
from flimcart_protocol.framing import MAX_PAYLOAD_BYTES

_WAVEFORMS_HEADER_BYTES = 200
_SAMPLE_BYTES = 2
_NAMES = {
    "gate": "gate",
    "uv_laser": "UV laser",
    "aiming_laser": "aiming laser",
    "gain": "gain DAC",
    "digitizer": "digitizer",
    "camera": "camera",
}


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
        channels = self.digitizer.channels
        if self.gain.channels != channels:
            raise InputError(
                f"[gain] or [bench] has {self.gain.channels} channels and [digitizer] has {channels}"
            )
        most = (MAX_PAYLOAD_BYTES - _WAVEFORMS_HEADER_BYTES) // (_SAMPLE_BYTES * SHOTS_PER_POINT * channels)
        if self.digitizer.sampling.record_samples > most:
            raise InputError(f"[digitizer] records over {most} samples, so a point's shots fit no frame")

    @property
    def simulated(self) -> bool:
        return any(getattr(part, "simulated", False) for part in vars(self).values())

    @property
    def notices(self) -> tuple[str, ...]:
        """What the drivers want the operator to know or do now."""
        notices = []
        for part, name in _NAMES.items():
            driver = getattr(self, part)
            if driver is not None and driver.notice:
                notices.append(f"{name}: {driver.notice}")
        return tuple(notices)

    @property
    def real_laser(self) -> bool:
        return not (self.uv_laser.simulated and self.aiming_laser.simulated)


def open_hardware(
    config: Config, closing: ExitStack, on_opening: Callable[[str], None] = lambda table: None
) -> Hardware:
    """Open every driver, and leave `closing` to close them. `on_opening` is told each table's name first.

    The gate comes before the lasers, so that its lines are held low before one is spoken to.
    """
    bench = config.box.bench
    optics = () if bench else OPTICS
    now: Now = time.monotonic_ns
    opened: dict[str, Any] = {}
    for table in ("clock", *optics, "digitizer", "camera"):
        if table in config.drivers:
            on_opening(table)
            opened[table] = config.drivers[table].open(now)
            closing.callback(opened[table].close)
            if table == "clock":
                now = opened.pop(table).now_ns
    if bench:
        return bench_hardware(bench, now, **opened)
    return Hardware(now, **opened)


def bench_hardware(
    config: BenchConfig, now: Now, digitizer: Digitizer, camera: Camera | None = None
) -> Hardware:
    gate = bench_mode.SoftGate(now)
    gain = bench_mode.FixedGain(config.control_v)
    return Hardware(
        now,
        gate,
        bench_mode.NoLaser(),
        bench_mode.NoLaser(),
        gain,
        bench_mode.GatedDigitizer(digitizer, gate),
        camera,
    )
