"""Measures stalls of the machine itself, in processes that do nothing but sleep.

A pause of 120 ms rightly trips the box's time-outs. A real-time test is run again only if one was measured.
"""

import os
import subprocess
import sys
import time

STALL_MS = 40  # the tightest deadline leaves about this much to spare
_PERIOD_S = 0.005


class StallMeter:
    """True if any core has stalled since `restart`."""

    def __init__(self):
        self._sleepers, self._stalls, self._since_s = [], [], None

    def restart(self):
        self._since_s = time.monotonic()
        for core in () if self._sleepers else os.sched_getaffinity(0):
            sleeper = subprocess.Popen([sys.executable, "-S", __file__, str(core)], stdout=subprocess.PIPE)
            os.set_blocking(sleeper.stdout.fileno(), False)
            self._sleepers.append(sleeper)

    @property
    def longest_ms(self):
        for sleeper in self._sleepers:
            self._stalls += [
                tuple(map(float, line.split())) for line in (sleeper.stdout.read() or b"").splitlines()
            ]
        return max((ms for ended_s, ms in self._stalls if ended_s > self._since_s), default=0.0)

    def __bool__(self):
        return self.longest_ms >= STALL_MS

    def close(self):
        while self._sleepers:
            with self._sleepers.pop() as sleeper:
                sleeper.kill()


MACHINE = StallMeter()


def _sleep_and_report(core):
    os.sched_setaffinity(0, {core})
    parent, woke_s = os.getppid(), time.monotonic()
    while os.getppid() == parent:
        time.sleep(_PERIOD_S)
        slept_s, woke_s = woke_s, time.monotonic()
        if (late_ms := 1000 * (woke_s - slept_s - _PERIOD_S)) >= STALL_MS:
            os.write(1, f"{woke_s} {late_ms}\n".encode())


if __name__ == "__main__":
    _sleep_and_report(int(sys.argv[1]))
