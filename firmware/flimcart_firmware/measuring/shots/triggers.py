"""Counts the pulses that were due while the gate was open, and never reached the digitizer."""

from collections import defaultdict

_SHUTTER_NS = 30_000_000  # the longest that a shutter may take to open


class MissedTriggers:
    """Those between two shots show by the gap. Those at either end of an emission show by the gate's times.

    Without `gated`, shots do not follow the gate, so only gaps count.
    """

    def __init__(self, shot_rate_hz: float, counters: defaultdict[str, int], *, gated: bool) -> None:
        self._period_ns = 1e9 / shot_rate_hz
        self._counters = counters
        self._gated = gated
        self._opened_ns: int | None = None
        self._shut_ns: int | None = None
        self._previous_ns: int | None = None  # of the emission's latest shot
        self._settled = False
        self._tail = 0  # counted by `settle`, though a slow digitizer may yet deliver them

    def gate_opened(self, device_ns: int) -> None:
        self._opened_ns = device_ns
        self._shut_ns = None
        self._previous_ns = None
        self._settled = False
        self._tail = 0

    def gate_shut(self, device_ns: int) -> None:
        self._shut_ns = device_ns
        if self._settled:  # a fault can end a procedure before the loop has shut the gate
            self.settle()

    def saw(self, times_ns: list[int], overruns: int) -> None:
        """Take the shots of one read. `overruns` came just before them, and were counted as such."""
        previous_ns = self._previous_ns
        if previous_ns and not self._shut_ns:
            last_ns = times_ns[-1]
            if last_ns - previous_ns < (len(times_ns) + 0.5) * self._period_ns:
                self._previous_ns = last_ns  # the usual case: they leave no room for another
                return
        if self._opened_ns is not None:
            self._count_gaps(self._opened_ns, times_ns, overruns)

    def settle(self) -> None:
        """Count the pulses after the last shot. Call it once the shut gate's shots have had time to come."""
        self._settled = True
        if not self._gated or self._opened_ns is None or self._shut_ns is None:
            return
        silence_ns = self._shut_ns - (self._previous_ns or self._opened_ns)
        was_open = self._previous_ns is not None or silence_ns > _SHUTTER_NS
        tail = int(silence_ns / self._period_ns) if was_open else 0
        self._counters["missed_triggers"] += tail - self._tail
        self._tail = tail

    def _count_gaps(self, opened_ns: int, times_ns: list[int], overruns: int) -> None:
        for shot_ns in times_ns:
            if shot_ns < opened_ns or (self._shut_ns is not None and shot_ns > self._shut_ns):
                continue
            if self._previous_ns is None:
                is_late = self._gated and shot_ns - opened_ns > _SHUTTER_NS
                self._previous_ns = opened_ns if is_late else shot_ns
            periods = round((shot_ns - self._previous_ns) / self._period_ns)
            self._counters["missed_triggers"] += max(0, periods - 1 - overruns)
            self._previous_ns = shot_ns
            overruns = 0
        if self._settled:
            self.settle()
