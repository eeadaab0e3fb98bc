"""Switches the aiming laser within an emission, and remembers when.

A *pattern* is 1.3 s of uneven blinks, from which the video's delay can be worked out. A *wink* is one
short spell of dark, which shows what obeys the laser once that delay is known.
"""

from collections import deque
from itertools import accumulate
from typing import NamedTuple

# Lit, dark, lit and so on. Uneven, so that one delay alone fits. The edges fall evenly over the
# frame period at 10, 15, 25, 30, 50 and 60 frames a second, which is what makes that delay exact.
_SPELLS_MS = (223, 125, 136, 175, 111, 142, 219, 146)
_PATTERN_EDGES_NS = tuple(1_000_000 * ms for ms in accumulate(_SPELLS_MS))
PATTERN_NS = _PATTERN_EDGES_NS[-1]


class Edge(NamedTuple):
    """One switch of the laser."""

    device_ns: int
    lit: bool  # afterwards


class Blinker:
    """`edges` are the latest switches. Set `pattern_began_ns` to start a pattern, and clear it afterwards."""

    def __init__(self) -> None:
        self.edges: deque[Edge] = deque(maxlen=64)
        self.pattern_began_ns: int | None = None
        self._wink_ns = 0  # the length of a wink that is yet to begin
        self._dark_until_ns = 0

    @property
    def is_lit(self) -> bool:
        return bool(self.edges) and self.edges[-1].lit

    def wink(self, length_ns: int) -> None:
        """Ask for a spell of dark from the next `switch`. It may be longer by one pass of the loop."""
        self._wink_ns = length_ns

    def switch(self, now_ns: int, emitting: bool) -> bool:
        """What the aiming laser should do now. The caller switches it at once."""
        if self._wink_ns:
            self._dark_until_ns = now_ns + self._wink_ns
            self._wink_ns = 0
        lit = emitting and now_ns >= self._dark_until_ns
        if self.pattern_began_ns is not None:
            edges_passed = sum(now_ns - self.pattern_began_ns >= edge_ns for edge_ns in _PATTERN_EDGES_NS)
            lit = lit and edges_passed % 2 == 0
        if lit != self.is_lit:
            self.edges.append(Edge(now_ns, lit))
        return lit

    def edges_between(self, first_ns: int, last_ns: int) -> list[Edge]:
        if self.edges and self.edges[-1].device_ns < first_ns:  # the usual case, with the laser long lit
            return []
        return [edge for edge in self.edges if first_ns <= edge.device_ns <= last_ns]

    def was_dark(self, first_ns: int, last_ns: int) -> bool:
        """Whether the laser was off for all of this time."""
        for edge_ns, lit in reversed(self.edges):
            if edge_ns <= last_ns:
                return not lit and edge_ns <= first_ns
        return True
