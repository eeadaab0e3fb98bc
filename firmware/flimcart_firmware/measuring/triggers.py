"""Counts the pulses that were due while the gate was open, and never reached the digitizer."""

from collections import defaultdict

_SHUTTER_NS = 30_000_000  # the longest that a shutter may take to open


class MissedTriggers:
    """Those between two shots show by the gap. Those at either end of an emission show by the gate's times.

    Without `gated`, shots do not follow the gate, so only gaps count.
    """

    def __init__(self, shot_rate_hz: float, counters: defaultdict[str, int], *, gated: bool) -> None:
        self._period_ns, self._counters, self._gated = 1e9 / shot_rate_hz, counters, gated
        self._opened_ns: int | None = None
        self._shut_ns: int | None = None
        self._previous_ns: int | None = None
        self._settled = False
        self._tail = 0  # counted by `settle`, though a slow digitizer may yet deliver them

    def gate_opened(self, device_ns: int) -> None:
        self._opened_ns, self._shut_ns, self._previous_ns, self._tail = device_ns, None, None, 0
        self._settled = False

    def gate_shut(self, device_ns: int) -> None:
        self._shut_ns = device_ns
        if self._settled:  # a fault can end a procedure before the loop has shut the gate
            self.settle()

    def saw(self, times_ns: list[int], overruns: int) -> None:
        if self._opened_ns is None:
            return
        previous_ns, missed = self._previous_ns, 0
        if (
            previous_ns
            and not self._shut_ns
            and times_ns[-1] - previous_ns < (len(times_ns) + 0.5) * self._period_ns
        ):
            self._previous_ns = times_ns[-1]  # the usual case: they leave no room for another
            return
        for shot_ns in times_ns:
            if shot_ns < self._opened_ns or (self._shut_ns is not None and shot_ns > self._shut_ns):
                continue
            if previous_ns is None:
                late = self._gated and shot_ns - self._opened_ns > _SHUTTER_NS
                previous_ns = self._opened_ns if late else shot_ns
            missed += max(0, round((shot_ns - previous_ns) / self._period_ns) - 1 - overruns)
            previous_ns, overruns = shot_ns, 0
        self._previous_ns = previous_ns
        self._counters["missed_triggers"] += missed
        if self._settled:
            self.settle()

    def settle(self) -> None:
        """Call once the shut gate's last shots have had time to arrive."""
        self._settled = True
        if self._gated and self._opened_ns is not None and self._shut_ns is not None:
            silence_ns = self._shut_ns - (self._previous_ns or self._opened_ns)
            tail = int(silence_ns / self._period_ns) if self._previous_ns or silence_ns > _SHUTTER_NS else 0
            self._counters["missed_triggers"] += tail - self._tail
            self._tail = tail
