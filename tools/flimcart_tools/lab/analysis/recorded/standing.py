"""What a recording says of its cart, in the form that decides whether that may give calls."""

from flimcart_kernel import Calibration, Standing
from flimcart_protocol.messages import Status

_FIRST_REVISION_WITH_CHECKS = 2  # of the chain


def recorded_standing(status: Status, chain_revision: int, given: Calibration | None = None) -> Standing:
    """`status` is the box's as a scan began. A dye check says nothing of another calibration."""
    if given and given.fingerprint != status.calibration_sha256:
        return Standing(simulated_input=status.simulated_input, simulated_calibration=given.simulated)
    # Only a box in bench mode gives calls with no check, or one from before there were checks.
    exempt = status.no_calls is None or chain_revision < _FIRST_REVISION_WITH_CHECKS
    return Standing(
        simulated_input=status.simulated_input,
        check=status.check,
        needs_check=status.check is not None or not exempt,
    )
