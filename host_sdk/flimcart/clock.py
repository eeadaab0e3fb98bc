"""The host's clock, on which every `host_ns` is."""

import time
from collections.abc import Callable

_FINE_RESOLUTION_S = 1e-4


def _fine_clock() -> Callable[[], int]:
    """`time.monotonic_ns`, or where that is coarse, a finer clock that starts level with it.

    On Windows before Python 3.13, `time.monotonic` ticks every 15.6 ms: two points, or half a frame.
    """
    if time.get_clock_info("monotonic").resolution <= _FINE_RESOLUTION_S:
        return time.monotonic_ns
    offset_ns = time.monotonic_ns() - time.perf_counter_ns()
    return lambda: time.perf_counter_ns() + offset_ns


_now_ns = _fine_clock()


def now_ns() -> int:
    """The present `host_ns`, with which to stamp video frames.

    It is `time.monotonic_ns()`, made finer on systems where that is coarse.
    """
    return _now_ns()
