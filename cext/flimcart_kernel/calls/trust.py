"""Whether an instrument may give calls. The box, `analyze`, `train` and `evaluate` all ask here."""

from dataclasses import dataclass
from typing import Protocol


class Check(Protocol):
    """The result of a dye check."""

    @property
    def passed(self) -> bool: ...

    @property
    def expired(self) -> bool: ...

    @property
    def summary(self) -> str: ...


@dataclass(frozen=True, kw_only=True)
class Standing:
    """What is known of an instrument at the start of a scan."""

    simulated_input: bool
    simulated_calibration: bool = False
    check: Check | None = None  # the latest, with the calibration in use
    needs_check: bool = False  # False for what cannot take one: bench mode, or a lab's own cart

    @property
    def why_untrusted(self) -> str | None:
        """The reason in words, or None if its points may be called and a model may learn from them."""
        if self.simulated_calibration and not self.simulated_input:
            return "the calibration is simulated, and this input is real: use this cart's own"
        if not self.needs_check:
            return None
        if self.check is None:
            return "the cart has had no dye check with this calibration"
        if not self.check.passed:
            return f"the cart failed its dye check: {self.check.summary}"
        if self.check.expired:
            return "the cart's dye check has expired"
        return None
