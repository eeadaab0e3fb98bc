"""Switches a scenario's faults on and off as their times come."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from flimcart_tools.emulator.scenario import Fault, FaultKind

if TYPE_CHECKING:
    from flimcart_tools.emulator.cart import EmulatedCart

_GLARE = 300.0  # times the usual light: more than even the lowest gain can take


class FaultSchedule:
    """`on_change` gets the time, the fault's kind, and every fault of that kind that is then active."""

    def __init__(self, on_change: Callable[[int, FaultKind, list[Fault]], None]) -> None:
        self._on_change = on_change
        self._active: list[Fault] = []
        self._changes: deque[tuple[float, bool, Fault]] = deque()
        self._origin_ns: int | None = None

    def replace(self, faults: Sequence[Fault], now_ns: int) -> None:
        """Ends those in force. The new ones' times count from the next scan."""
        while self._active:
            self._switch(now_ns, False, self._active[-1])
        changes = []
        for fault in faults:
            if fault.at_s is None:
                self._switch(now_ns, True, fault)
            else:
                ends_s = fault.at_s + (math.inf if fault.for_s is None else fault.for_s)
                changes += [(fault.at_s, True, fault), (ends_s, False, fault)]
        self._changes, self._origin_ns = deque(sorted(changes, key=lambda change: change[0])), None

    def begin_scan(self, time_ns: int) -> None:
        self._origin_ns = self._origin_ns or time_ns

    def advance(self, now_ns: int) -> None:
        while self._origin_ns and self._changes and self._changes[0][0] <= (now_ns - self._origin_ns) / 1e9:
            self._switch(now_ns, *self._changes.popleft()[1:])

    def _switch(self, now_ns: int, on: bool, fault: Fault) -> None:
        (self._active.append if on else self._active.remove)(fault)
        self._on_change(now_ns, fault.kind, [each for each in self._active if each.kind == fault.kind])


def impose(cart: "EmulatedCart", now_ns: int, kind: FaultKind, active: list[Fault]) -> None:
    """Of several faults of one kind, the worst holds."""
    on, shots = bool(active), cart.shots
    cart.log(now_ns, "fault_on" if on else "fault_off", kind=kind)
    match kind:
        case "missed_triggers":
            shots.miss_fraction = max((each.fraction for each in active), default=0)
        case "saturation":
            shots.brightness = [(0.0, _GLARE if on else 1.0)]
        case "dead_channel":
            shots.dead_channels = {each.channel - 1 for each in active}
        case "broken_fibre":
            shots.fibre_broken = on
        case "slow_digitizer":
            shots.late_ns = round(1e9 * max((each.delay_s for each in active), default=0))
        case "open_interlock":
            cart.set_switch("interlock_closed", not on)
        case "laser_error" | "silent_laser":
            for laser, controller in cart.controllers.items():
                troubled, controller.trouble_shown_s = any(each.laser == laser for each in active), None
                if kind == "laser_error":
                    controller.error = int(troubled)
                else:
                    controller.silent = troubled
        case "stuck_gate":
            cart.gate.set_stuck_open(now_ns, on)
        case "lost_video" if cart.camera:
            cart.camera.connected = not on
        case "corrupted_bytes":
            cart.cable.bit_flips_per_byte = max((each.bit_flips_per_byte for each in active), default=0)
        case "unplug":
            cart.cable.plug(not on)
