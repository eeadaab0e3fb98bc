"""The gate circuit of docs/safety.md, and the light that gets past it. Pure: it is told the time."""

from collections import deque
from collections.abc import Callable

HOLD_NS = 138_000_000  # the reference circuit's longest in ngspice; its other delays are under 1 ms
LASERS = ("uv", "aiming")

_KEPT_EDGES = 64


class LightHistory:
    """One laser's latest changes. One thread may add to it while another reads."""

    def __init__(self) -> None:
        self.is_lit = False
        self._edges: deque[tuple[int, bool]] = deque(maxlen=_KEPT_EDGES)

    def switch(self, time_ns: int, lit: bool) -> None:
        self.is_lit = lit
        self._edges.append((time_ns, lit))

    def was_lit(self, time_ns: int) -> bool:
        for edge_ns, lit in reversed(tuple(self._edges)):
            if edge_ns <= time_ns:
                return lit
        return False


class GateCircuit:
    """A laser's light leaves the probe while its head is on, its enable is high and the circuit is live.

    The circuit drops when toggles stop or the interlock opens. It then stays down until both enables
    have been low. Calls come in order of time, and `on_change` gets (time, laser, lit) for each change.
    """

    def __init__(self, on_change: Callable[[int, str, bool], None]) -> None:
        self.lamp = False
        self._on_change = on_change
        self._heads = dict.fromkeys(LASERS, False)
        self._heeding = dict.fromkeys(LASERS, True)
        self._enables = dict.fromkeys(LASERS, False)
        self._lights = {laser: LightHistory() for laser in LASERS}
        self._interlock_closed = True
        self._dropped = False
        self._stuck = False
        self._expires_ns = 0  # when the circuit drops, unless it is toggled again
        self._now_ns = 0

    def lit(self, laser: str, time_ns: int) -> bool:
        """Whether this laser's light left the probe, at any recent time up to the last call."""
        return self._lights[laser].was_lit(time_ns)

    def advance(self, time_ns: int) -> None:
        if self._now_ns < self._expires_ns <= time_ns:
            self._settle(self._expires_ns)
        self._now_ns = max(self._now_ns, time_ns)

    def drive(self, time_ns: int, toggled: bool, uv: bool, aiming: bool, lamp: bool) -> None:
        self.advance(time_ns)
        if toggled:
            self._expires_ns = time_ns + HOLD_NS
        self._enables = {"uv": uv, "aiming": aiming}
        self.lamp = lamp
        self._settle(time_ns)

    def set_head(self, time_ns: int, laser: str, on: bool, heeds_gate: bool = True) -> None:
        """The aiming laser has no shutter: it is blanked by an input, which some of its modes ignore."""
        self.advance(time_ns)
        self._heads[laser] = on
        self._heeding[laser] = heeds_gate
        self._settle(time_ns)

    def set_interlock(self, time_ns: int, closed: bool) -> None:
        self.advance(time_ns)
        self._interlock_closed = closed
        self._settle(time_ns)

    def set_stuck_open(self, time_ns: int, stuck: bool) -> None:
        self.advance(time_ns)
        self._stuck = stuck
        self._settle(time_ns)

    def _settle(self, time_ns: int) -> None:
        time_ns = max(self._now_ns, time_ns)
        self._now_ns = time_ns
        healthy = self._interlock_closed and time_ns < self._expires_ns
        self._dropped = any(self._enables.values()) and (self._dropped or not healthy)
        for laser, light in self._lights.items():
            passes = self._stuck or not self._heeding[laser] or (self._enables[laser] and not self._dropped)
            lit = self._heads[laser] and passes
            if lit != light.is_lit:
                light.switch(time_ns, lit)
                self._on_change(time_ns, laser, lit)
