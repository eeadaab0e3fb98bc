"""What the daemon tells systemd, if that is what started it."""

import os
import socket
from contextlib import suppress

_PATIENT_US = 120_000_000


def notify(state: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as line, suppress(OSError):
            address = address.replace("@", "\0", address.startswith("@"))
            line.sendto(state.encode(errors="replace"), socket.MSG_DONTWAIT, address)


def set_watchdog(*, strict: bool) -> None:
    """The unit's own limit holds while the loop runs. Opening a digitizer takes far longer, in the dark."""
    if unit_us := os.environ.get("WATCHDOG_USEC"):
        notify(f"WATCHDOG=1\nWATCHDOG_USEC={unit_us if strict else _PATIENT_US}")
