"""What the daemon tells systemd, if that is what started it."""

import os
import socket
from contextlib import suppress

_PATIENT_US = 120_000_000


def notify(state: str) -> None:
    """Send lines such as READY=1, as sd_notify(3) does."""
    address = os.environ.get("NOTIFY_SOCKET")
    if not address:
        return
    if address.startswith("@"):  # an abstract socket
        address = "\0" + address[1:]
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as line, suppress(OSError):
        line.sendto(state.encode(errors="replace"), socket.MSG_DONTWAIT, address)


def set_watchdog(*, strict: bool) -> None:
    """The unit's own limit holds while the loop runs. Opening a digitizer takes far longer, in the dark."""
    unit_us = os.environ.get("WATCHDOG_USEC")
    if unit_us:
        notify(f"WATCHDOG=1\nWATCHDOG_USEC={unit_us if strict else _PATIENT_US}")
