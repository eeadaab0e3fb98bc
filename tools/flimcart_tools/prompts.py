"""What the person at the bench is asked before a laser fires."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import flimcart
from flimcart_kernel import InputError
from flimcart_protocol.messages import Target
from flimcart_tools.simulation.standard import STANDARD_NS

_LONGEST_DYE_NS = 15
_GENERATOR_FILES = {"air": "background.csv", "standard": "scan.csv"}
_PLACES = {"air": "Hold the probe in the air", "standard": "Hold the probe still, just above the dye"}


@contextmanager
def naming_the_reset(verb: str) -> Iterator[None]:
    """Word a fault or lost link in this block with `--reset-fault`, in place of the SDK's own calls."""
    try:
        yield
    except (flimcart.CartFault, flimcart.LinkLost) as error:
        cause = error.problem.rstrip(".")
        raise InputError(f"{cause}. Then {verb} again with --reset-fault.") from error


def require_no_fault(cart: flimcart.Cart, *, reset: bool) -> None:
    if reset:
        cart.reset_fault()
    fault = cart.status.fault
    if fault:
        raise flimcart.CartFault(fault.cause, fault.detail)


def confirm_laser(cart: flimcart.Cart) -> None:
    """Ask for a typed yes if the laser is real. Raises InputError without it."""
    if cart.recording or cart.info.read_only:
        raise InputError(f"{cart.url} can only be watched: give the URL of a cart")
    if cart.info.real_laser:
        question = f"This fires the UV laser of cart {cart.info.serial}. With everyone protected, type yes: "
        if _ask(question).lower() != "yes":
            raise InputError("not confirmed, so no laser was fired")


def place_probe(cart: flimcart.Cart, target: Target) -> None:
    """Wait for the probe, or a generator's waveforms, to be in place. The emulator has its own operator."""
    if cart.info.real_laser:
        _ask(f"{_PLACES[target]}, then press Enter: ")
    elif cart.info.serial != "EMULATOR":
        _ask(f"Play {_GENERATOR_FILES[target]}, then press Enter: ")
    if cart.status.dose_share:
        cart.probe_moved()


def dye_lifetimes(cart: flimcart.Cart, given_ns: list[float] | None) -> list[float]:
    """The dye's lifetime in each channel. A real dye's is never assumed: every result rests on it."""
    channels = cart.info.channels
    if not given_ns and cart.info.real_laser:
        raise InputError("give the dye's known lifetime with --dye-ns")
    lifetimes_ns = given_ns or [STANDARD_NS]
    in_range = all(0 <= each <= _LONGEST_DYE_NS for each in lifetimes_ns)
    if len(lifetimes_ns) not in (1, channels) or not in_range:
        raise InputError(f"--dye-ns takes one lifetime or {channels}, each of 0 to {_LONGEST_DYE_NS} ns")
    if len(lifetimes_ns) == 1:
        return [lifetimes_ns[0] for _ in range(channels)]
    return lifetimes_ns


def _ask(question: str) -> str:
    print(question, end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline()
    if not answer:
        raise InputError("nobody answered: run this in a terminal")
    return answer.strip()
