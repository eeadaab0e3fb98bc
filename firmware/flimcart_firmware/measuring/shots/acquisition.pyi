from collections import defaultdict, deque

import numpy as np
from numpy.typing import NDArray

from flimcart_firmware.drivers import Digitizer, Now
from flimcart_firmware.measuring.shots.gain_control import GainControl
from flimcart_firmware.measuring.shots.triggers import MissedTriggers

class RawPoint:
    device_ns: int
    counts: NDArray[np.int16]
    control_v: tuple[float, ...] | None
    def keep(self) -> RawPoint: ...
    def to_bytes(self) -> bytes: ...

class Acquisition:
    points: deque[RawPoint]
    last_shot_ns: int | None
    shots_arriving: bool
    def __init__(
        self,
        digitizer: Digitizer,
        gain: GainControl,
        missed: MissedTriggers,
        counters: defaultdict[str, int],
        now: Now,
    ) -> None: ...
    def begin(self, device_ns: int) -> None: ...
    def end(self) -> None: ...
    def take_sample(self) -> RawPoint: ...
    def read(self, timeout_s: float) -> None: ...
