"""Real-time priority, so that other work on the machine does not come between a shot and its point."""

import os
from contextlib import suppress

POINTS_PRIORITY = 20
VIDEO_PRIORITY = 10
WORKER_PRIORITY = 5  # not 0: other load would pause it while it holds the GIL, and the loop with it


def set_priority(priority: int) -> None:
    """Set it for the calling thread and those that it starts; 0 is ordinary. It needs root or LimitRTPRIO.

    Without that right nothing changes. Safety does not depend on it: a loop that runs late shuts the gate.
    """
    with suppress(PermissionError, AttributeError):  # only Linux has it
        os.sched_setscheduler(0, os.SCHED_FIFO if priority else os.SCHED_OTHER, os.sched_param(priority))
