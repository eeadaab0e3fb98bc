"""What a recording says of its cart, in the form that decides whether that may give calls."""

from flimcart_kernel import Calibration, Standing
from flimcart_protocol.messages import Status, Welcome

_FIRST_REVISION_WITH_CHECKS = 2  # of the chain


def recorded_standing(status: Status, cart: Welcome, given: Calibration | None = None) -> Standing:
    """Whether the cart could be trusted with calls, by its `status` as a scan began.

    If another calibration is `given`, the cart's dye check says nothing of it, and is set aside.
    """
    if given and given.fingerprint != status.calibration_sha256:
        return Standing(simulated_input=status.simulated_input, simulated_calibration=given.simulated)
    predates_checks = cart.chain_revision < _FIRST_REVISION_WITH_CHECKS
    exempt = predates_checks or _is_in_bench_mode(status, cart)
    return Standing(
        simulated_input=status.simulated_input,
        check=status.check,
        needs_check=status.check is not None or not exempt,
    )


def _is_in_bench_mode(status: Status, cart: Welcome) -> bool:
    """Ask only of a box with no dye check. Only in bench mode does it call, or take pulses with no laser."""
    return status.no_calls is None or not (cart.real_laser or status.simulated_input)
