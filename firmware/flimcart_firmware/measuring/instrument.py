"""What the box knows of its cart, and whether that is enough to give calls."""

from dataclasses import dataclass

from flimcart_firmware.hardware import Hardware
from flimcart_firmware.service.store import Store
from flimcart_kernel import Calibration
from flimcart_protocol.messages import Context


@dataclass(frozen=True)
class Instrument:
    hardware: Hardware
    store: Store

    @property
    def simulated(self) -> bool:
        return self.hardware.simulated or bool(self.store.calibration and self.store.calibration.simulated)

    @property
    def calibration(self) -> Calibration | None:
        """The stored one, unless it is simulated and the input is real."""
        stored = self.store.calibration
        return None if stored and stored.simulated and not self.hardware.digitizer.simulated else stored

    def no_calls(self, context: Context | None = None) -> str | None:
        """Why a scan that began now would give lifetimes only. With no context, why any would."""
        model = self.store.model
        if model is None:
            return self.store.why_absent("model")
        if model.simulated and not self.hardware.digitizer.simulated:
            return "the model was trained on simulated tissue, and this input is real"
        return None
