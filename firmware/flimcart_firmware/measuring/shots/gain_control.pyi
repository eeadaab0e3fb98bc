from collections.abc import Callable, Sequence

from flimcart_firmware.drivers import GainDac, Now
from flimcart_kernel import Calibration, PointResult

class GainCurve:
    def __init__(self, control_v: list[float], gains: list[float]) -> None: ...
    def gain_at(self, control_v: float) -> float: ...
    def control_v_for(self, gain: float) -> float: ...

class GainControl:
    control_v: tuple[float, ...]
    max_control_v: float
    settle_ns: int
    def __init__(
        self,
        dac: GainDac,
        target_peak_v: float,
        max_control_v: float,
        calibration: Callable[[], Calibration | None],
        now: Now,
    ) -> None: ...
    def set(self, control_v: Sequence[float]) -> None: ...
    def rest(self) -> None: ...
    def observe(self, curves: list[GainCurve], control_v: Sequence[float], result: PointResult) -> None: ...
