"""What the box knows of its cart, and whether that is enough to give calls."""

from dataclasses import dataclass

from flimcart_firmware.configuration.hardware import Hardware
from flimcart_firmware.measuring.check_record import CheckRecord
from flimcart_firmware.service.store import Store
from flimcart_kernel import Calibration, Model, Standing, why_no_calls
from flimcart_protocol.messages import Context, DyeCheck, Scan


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
        """The stored calibration, unless it is simulated and the input is real."""
        stored = self.store.calibration
        if stored and stored.simulated and not self.hardware.digitizer.simulated:
            return None
        return stored

    def why_uncalibrated(self) -> str:
        if "calibration" in self.store.problems:
            return self.store.why_absent("calibration")
        if self.store.calibration is None:
            return "the box has no calibration: upload one, or run `flimcart calibrate`"
        return "the box has a simulated calibration: upload this cart's own"

    @property
    def check(self) -> DyeCheck | None:
        return self.checks.latest(self.store.sha256.get("calibration"))

    def model_for(self, scan: Scan | None) -> Model | None:
        """The model for the scan's anatomical site."""
        model = self.store.model
        return model.for_site(scan.site) if model and scan else model

    def no_calls(self, context: Context | None = None) -> str | None:
        """Why a scan that began now would give lifetimes only. With no context, why any would."""
        model = self.store.model
        if model is None:
            return self.store.why_absent("model")
        reason = why_no_calls(model, self.hardware.digitizer.simulated, context)
        if reason:
            return reason
        calibration = self.store.calibration
        if calibration is None:
            return self.why_uncalibrated()
        standing = Standing(
            simulated_input=self.hardware.digitizer.simulated,
            simulated_calibration=calibration.simulated,
            check=self.check,
            needs_check=self.needs_check,
        )
        why = standing.why_untrusted
        check = standing.check
        if why is None or self.calibration is None or (check and not check.passed):
            return why
        age = f"it is over {self.checks.valid_h:g} h old, by the host's date: " if check else ""
        return f"{why}; {age}run one"
