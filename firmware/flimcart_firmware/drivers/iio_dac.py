"""APD control voltages from a Linux IIO DAC. It has not met its hardware.

It follows Linux's Documentation/ABI/testing/sysfs-bus-iio, on the attributes `out_voltageY_*`.
"""

import fcntl
import math
import os
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from pydantic import Field, field_validator

from flimcart_firmware.drivers import MAX_GAIN_CHANGE_S, DriverError, GainDac, Now, Section
from flimcart_kernel import MAX_CHANNELS


class IioDacConfig(Section):
    device: str
    outputs: list[int] = Field(min_length=1, max_length=MAX_CHANNELS)
    amplification: float = Field(default=1.0, gt=0)
    max_control_v: float = Field(default=10.0, gt=0, le=10)  # the detectors' limit is limits.max_control_v
    settle_ms: float = Field(default=1.4, ge=0, le=20)

    @property
    def channel_count(self) -> int:
        return len(self.outputs)

    @field_validator("outputs")
    @classmethod
    def _each_once(cls, outputs: list[int]) -> list[int]:
        if len(set(outputs)) != len(outputs):
            raise ValueError("names one output twice")
        return outputs


class _Output:
    """The ABI gives millivolts as (raw + offset) × scale. Both may be shared between outputs."""

    def __init__(self, device: Path, number: int, amplification: float, closing: ExitStack) -> None:
        def attribute(name: str) -> Path | None:
            paths = (device / f"out_voltage{number}_{name}", device / f"out_voltage_{name}")
            return next((path for path in paths if path.exists()), None)

        raw = attribute("raw")
        scale = attribute("scale")
        offset = attribute("offset")
        if raw is None or scale is None:
            raise DriverError(f"{device} has no output {number} with a scale")
        self.volts_per_step = float(scale.read_text()) / 1000 * amplification
        self.offset = float(offset.read_text()) if offset else 0.0
        self.descriptor = os.open(raw, os.O_WRONLY)
        closing.callback(os.close, self.descriptor)
        try:
            fcntl.flock(self.descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:  # a second writer would change a running scan's gain unseen
            raise DriverError(f"output {number} of {device} is in use: stop the service first") from error
        self._step: int | None = None
        self.set(0.0)
        powerdown = attribute("powerdown")
        if powerdown:
            powerdown.write_text("0")

    def set(self, volts: float) -> float:
        # Rounded down: at the top of its range an APD is close to breakdown.
        step = max(0, math.floor(volts / self.volts_per_step - self.offset + 1e-6))
        if step != self._step:
            self._step = None
            os.pwrite(self.descriptor, b"%d\n" % step, 0)
            self._step = step
        return (step + self.offset) * self.volts_per_step


class IioDac(GainDac):
    Config = IioDacConfig

    def __init__(self, config: IioDacConfig, now: Now) -> None:
        self.channels = len(config.outputs)
        self.settle_s = config.settle_ms / 1000
        if self.settle_s > MAX_GAIN_CHANGE_S:
            self.notice = f"it settles in {config.settle_ms:g} ms, so each change of gain costs a point"
        self._max_v = config.max_control_v
        with ExitStack() as closing:  # a box that cannot start tries again and again, so nothing may leak
            device = Path(config.device)
            self._outputs = [_Output(device, each, config.amplification, closing) for each in config.outputs]
            self._closing = closing.pop_all()

    def set(self, control_v: Sequence[float]) -> tuple[float, ...]:
        try:
            return tuple(
                out.set(min(volts, self._max_v)) for out, volts in zip(self._outputs, control_v, strict=True)
            )
        except OSError as error:
            raise DriverError(f"the gain DAC refused a write ({error.strerror})") from error

    def close(self) -> None:
        for output in self._outputs:
            with suppress(OSError):
                output.set(0.0)
        self._closing.close()
