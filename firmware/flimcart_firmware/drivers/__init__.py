"""The interfaces between the firmware and its hardware.

docs/integrator/drivers.md says how to add a driver.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from flimcart_kernel import Sampling

Now = Callable[[], int]  # returns device_ns

MAX_GAIN_CHANGE_S = 0.002  # to write every control voltage and let it settle, between two shots


class DriverError(OSError):
    """The hardware failed or is missing. The firmware treats any OSError from a driver the same way."""


class DamagedFrame(DriverError):
    """A camera's frame that cannot be decoded. It is counted, and the next is asked for at once."""


class Section(BaseModel):
    """A table of the config file. Unknown keys and values of the wrong type are refused."""

    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, allow_inf_nan=False)

    @property
    def channel_count(self) -> int | None:
        """A digitizer's or a DAC's channels, if its keys settle that. `flimcartd --check` compares them."""
        return None


class Driver:
    """The base of every driver. It is made with its table of the config file, as a `Config`, and with `now`,
    which gives `device_ns`. It raises DriverError when its hardware fails.

    One that stands in for hardware sets `simulated`, which marks the whole stream. `notice` is what
    the operator should know or do now, such as "turn the key". Unlike a DriverError, it stops nothing.
    """

    Config: ClassVar[type[Section]] = Section
    simulated: bool = False
    notice: str | None = None

    def __init__(self, config: Any, now: Now) -> None:
        pass

    def close(self) -> None:
        """Leave the hardware safe and release it."""


class Clock(Driver, ABC):
    """Defines `device_ns`. Without one, that is the system's monotonic clock."""

    @abstractmethod
    def now_ns(self) -> int:
        """Nanoseconds that never run backwards."""


class Shots(NamedTuple):
    """What a digitizer recorded of some laser pulses."""

    device_ns: NDArray[np.int64]  # of each trigger, rising
    counts: NDArray[np.int16]  # [channel, shot, sample]
    overruns: int = 0  # shots just before these that were digitised, but overwritten before being read
    control_v: tuple[float, ...] | None = None  # of all these shots, if it is not the DAC that set them


class Digitizer(Driver, ABC):
    """Records each laser pulse on every channel. It waits for triggers from the moment it is made."""

    sampling: Sampling
    channels: int
    shot_rate_hz: float

    @abstractmethod
    def read(self, timeout_s: float) -> Shots | None:
        """The shots since the last call, as soon as there are any. None after `timeout_s`, on time.

        Their arrays need last only until the next call.
        """

    def restart(self) -> None:
        """Recover after an error. Called when the host resets a fault."""


class GainDac(Driver, ABC):
    """Sets each APD's control voltage. It starts at 0 V, and closes at 0 V."""

    channels: int
    settle_s: float  # until the voltage is within 1% of a step

    @abstractmethod
    def set(self, control_v: Sequence[float]) -> tuple[float, ...]:
        """Set a voltage for each channel, in volts. Returns those that the converter really gives."""


class Switches(NamedTuple):
    """The gate's inputs."""

    interlock_closed: bool
    footswitch_down: bool  # True on a cart that has none


class Gate(Driver, ABC):
    """The lines to the gate circuit of docs/safety.md. All start low. No call may block."""

    @abstractmethod
    def toggle(self) -> None:
        """Invert the keep-alive line, once, now. Never from a timer or a thread."""

    @abstractmethod
    def enable(self, *, uv: bool, aiming: bool, lamp: bool) -> None:
        """Set the two enable lines, and the warning lamp."""

    @abstractmethod
    def switches(self) -> Switches:
        """Read the inputs, now."""

    def outputs(self) -> tuple[bool, bool] | None:
        """Whether the circuit now lets UV and aiming light pass, if that is wired back. For bring-up."""
        return None


class Laser(Driver, ABC):
    """A laser's controller. Calls may be slow, because each laser has its own thread."""

    poll_period_s: float  # the pause between calls, of at most 2 s

    @abstractmethod
    def switch(self, on: bool) -> None:
        """Turn it on or off. The gate is shut. Off may be any state that is dark with the gate open."""

    @abstractmethod
    def is_on(self) -> bool:
        """Whether it would give light through an open gate. Raises DriverError as soon as a fault shows."""

    def clear_fault(self) -> None:
        """Clear the controller's own fault. It is called, with the laser off, when the host resets one."""

    def power_down(self) -> None:
        """Turn it fully off, as the firmware stops."""
        self.switch(False)


class VideoFrame(NamedTuple):
    """One picture from the robot's camera."""

    device_ns: int  # of its arrival at the box
    bgr: NDArray[np.uint8]
    dropped: int = 0  # frames missed just before this one


class Camera(Driver, ABC):
    """The tap on the robot's video. It has its own thread."""

    @abstractmethod
    def read(self) -> VideoFrame:
        """Wait for the next frame. After a DriverError it is called again, so reopen the device then."""
