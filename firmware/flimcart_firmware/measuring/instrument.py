"""What the box knows of its cart, and whether that is enough to give calls."""

from dataclasses import dataclass

from flimcart_firmware.hardware import Hardware
from flimcart_firmware.measuring.check_record import CheckRecord
from flimcart_firmware.service.store import Store
from flimcart_kernel import Calibration, why_no_calls
from flimcart_protocol.messages import Context, DyeCheck


@dataclass(frozen=True)
class Instrument:
    hardware: Hardware
    store: Store
    checks: CheckRecord
    needs_check: bool  # False in bench mode, which has no detectors

    @property
    def simulated(self) -> bool:
        return self.hardware.simulated or bool(self.store.calibration and self.store.calibration.simulated)

    @property
    def calibration(self) -> Calibration | None:
        """The stored one, unless it is simulated and the input is real."""
        stored = self.store.calibration
        return None if stored and stored.simulated and not self.hardware.digitizer.simulated else stored

    def why_uncalibrated(self) -> str:
        if "calibration" in self.store.problems:
            return self.store.why_absent("calibration")
        if self.store.calibration is None:
            return "the box has no calibration: upload one, or run `flimcart calibrate`"
        return "the box has a simulated calibration: upload this cart's own"

    @property
    def check(self) -> DyeCheck | None:
        return self.checks.latest(self.store.sha256.get("calibration"))

    def no_calls(self, context: Context | None = None) -> str | None:
        """Why a scan that began now would give lifetimes only. With no context, why any would."""
        model = self.store.model
        if model is None:
            return self.store.why_absent("model")
        if reason := why_no_calls(model, self.hardware.digitizer.simulated, context):
            return reason
        if self.calibration is None:
            return self.why_uncalibrated()
        return self._unchecked() if self.needs_check else None

    def _unchecked(self) -> str | None:
        if (check := self.check) is None:
            return "the cart has had no dye check with this calibration: run one"
        if not check.passed:
            return f"the cart failed its dye check: {check.summary}"
        if check.expired:
            return f"the cart's dye check is over {self.checks.valid_h:g} h old, by the host's date: run one"
        return None
