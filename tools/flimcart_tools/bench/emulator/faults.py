"""Switches a scenario's faults on and off as their times come."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

from flimcart_tools.bench.emulator.operation.scenario import Fault, FaultKind


class _Change(NamedTuple):
    at_s: float
    on: bool
    fault: Fault


class FaultSchedule:
    """`on_change` gets the time, the fault's kind, and every fault of that kind that is then active."""

    def __init__(self, on_change: Callable[[int, FaultKind, list[Fault]], None]) -> None:
        self._on_change = on_change
        self._active: list[Fault] = []
        self._changes: deque[_Change] = deque()
        self._origin_ns: int | None = None

    def replace(self, faults: Sequence[Fault], now_ns: int) -> None:
        """End the faults in force, and schedule these. Their times count from the next scan."""
        while self._active:
            self._switch(now_ns, False, self._active[-1])
        changes = []
        for fault in faults:
            if fault.at_s is None:
                self._switch(now_ns, True, fault)
            else:
                ends_s = fault.at_s + (math.inf if fault.for_s is None else fault.for_s)
                changes += [_Change(fault.at_s, True, fault), _Change(ends_s, False, fault)]
        self._changes = deque(sorted(changes, key=lambda change: change.at_s))
        self._origin_ns = None

    def begin_scan(self, time_ns: int) -> None:
        self._origin_ns = self._origin_ns or time_ns

    def advance(self, now_ns: int) -> None:
        if self._origin_ns is None:
            return
        elapsed_s = (now_ns - self._origin_ns) / 1e9
        while self._changes and self._changes[0].at_s <= elapsed_s:
            change = self._changes.popleft()
            self._switch(now_ns, change.on, change.fault)

    def _switch(self, now_ns: int, on: bool, fault: Fault) -> None:
        if on:
            self._active.append(fault)
        else:
            self._active.remove(fault)
        self._on_change(now_ns, fault.kind, [each for each in self._active if each.kind == fault.kind])
