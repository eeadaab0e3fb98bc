"""How a host shares its computer with the SDK's reading thread, which must answer the cart in time."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from flimcart_firmware.drivers.scheduling import set_priority

HOST_PRIORITY = 15  # below the box's points, and above its video

_SWITCH_INTERVAL_S = 0.0005  # a tenth of Python's own


def share_the_processor() -> None:
    """For a command that works on video: keep that work from starving the link on a small computer."""
    import cv2

    cv2.setNumThreads(1)  # its idle threads spin
    sys.setswitchinterval(_SWITCH_INTERVAL_S)


@contextmanager
def prompt_threads() -> Iterator[None]:
    """Threads that start in here keep HOST_PRIORITY. Connect in it, and the SDK's reading thread does."""
    # Or a program that was started in real time would lose that, and starve while it holds the GIL.
    usual = os.sched_getparam(0).sched_priority if hasattr(os, "sched_getparam") else 0
    set_priority(HOST_PRIORITY)
    try:
        yield
    finally:
        set_priority(usual)
