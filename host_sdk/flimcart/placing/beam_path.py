"""Where the box saw the aiming beam, over the last few seconds.

A *moment* is the `host_ns` at which light left the tissue. Places run from 0 to 1 between the edges of
the box's frame.
"""

from bisect import bisect_left, bisect_right
from collections import deque

import numpy as np
from numpy.typing import ArrayLike, NDArray

from flimcart.stream.placement import MAX_GAP_NS

Floats = NDArray[np.float64]

MAX_SIGHTINGS = 512
NEAR_NS = 20_000_000  # a sighting stands for moments this close to it
MOVED = 0.006  # of the frame: more than a resting beam's centre wavers


class BeamPath:
    """The box's latest sightings, in order of their moments. It is false until there is one."""

    def __init__(self) -> None:
        self.moments_ns: list[int] = []
        self._table: Floats = np.zeros((3, 0))  # the moment, x and y of each
        self._misses_ns: deque[int] = deque(maxlen=MAX_SIGHTINGS)  # frames in which the box saw no beam
        self._undated = 0  # how many of the latest sightings came before the box knew its own delay

    def __bool__(self) -> bool:
        return bool(self.moments_ns)

    @property
    def is_dated(self) -> bool:
        """Whether every moment allows for the box's own delay."""
        return self._undated == 0

    @property
    def latest_ns(self) -> int:
        """The moment of the latest sighting."""
        return self.moments_ns[-1]

    @property
    def latest_place(self) -> tuple[float, float]:
        """The x and y of the latest sighting."""
        _, x, y = self._table[:, -1].tolist()
        return x, y

    def add(self, host_ns: int, x: float, y: float, box_delay_ns: int | None) -> None:
        """Add a sighting. Until the box knows its delay, `host_ns` is late by that. It is mended later."""
        if box_delay_ns is None:
            self._undated += 1
        elif self._undated:
            self._date(box_delay_ns)
        self._append(host_ns, x, y)

    def add_miss(self, moment_ns: int) -> None:
        """Note a frame in which the box saw no beam."""
        self._misses_ns.append(moment_ns)

    def at(self, moments_ns: ArrayLike) -> tuple[Floats, Floats]:
        """The beam's x and y, interpolated, in the shape of `moments_ns`."""
        times_ns, across, down = self._table
        moments = np.asarray(moments_ns, np.float64)
        return np.interp(moments, times_ns, across), np.interp(moments, times_ns, down)

    def covers(self, moment_ns: int) -> bool:
        """Whether the box saw the beam shortly before and shortly after, so that its place is known."""
        after = bisect_left(self.moments_ns, moment_ns)
        if not 0 < after < len(self.moments_ns):
            return False
        return self.moments_ns[after] - self.moments_ns[after - 1] <= MAX_GAP_NS

    def touches(self, moment_ns: int) -> bool:
        """Whether the box saw the beam at very nearly this moment."""
        return self._places_between(moment_ns - NEAR_NS, moment_ns + NEAR_NS).size > 0

    def surely_lit(self, moment_ns: int) -> bool:
        """Whether the path covers this moment, and the box did not miss the beam round it, as in a wink."""
        if not self.covers(moment_ns):
            return False
        after = bisect_left(self.moments_ns, moment_ns)
        return not self._missed(self.moments_ns[after - 1] - NEAR_NS, self.moments_ns[after] + NEAR_NS)

    def changed(self, since_ns: int, until_ns: int) -> bool:
        """Whether the beam moved or blinked in this time, so that a live picture must have changed."""
        places = self._places_between(since_ns, until_ns)
        if not places.size:
            return False
        return self._missed(since_ns, until_ns) or bool(np.ptp(places, axis=1).max() > MOVED)

    def _date(self, box_delay_ns: int) -> None:
        """Move the sightings that came before the box knew its delay back by that much."""
        first = max(len(self.moments_ns) - self._undated, 0)
        late_moments_ns = self.moments_ns[first:]
        places = self._table[1:, first:].T.tolist()
        del self.moments_ns[first:]
        for late_ns, (x, y) in zip(late_moments_ns, places, strict=True):
            self._append(late_ns - box_delay_ns, x, y)
        self._undated = 0

    def _places_between(self, first_ns: int, last_ns: int) -> Floats:
        """(2, n): x and y."""
        return self._table[
            1:, bisect_left(self.moments_ns, first_ns) : bisect_right(self.moments_ns, last_ns)
        ]

    def _missed(self, first_ns: int, last_ns: int) -> bool:
        return bisect_left(self._misses_ns, first_ns) < bisect_right(self._misses_ns, last_ns)

    def _append(self, moment_ns: int, x: float, y: float) -> None:
        kept = bisect_left(self.moments_ns, moment_ns)  # fewer than all, if a delay or a clock has changed
        first = max(kept + 1 - MAX_SIGHTINGS, 0)
        self.moments_ns = [*self.moments_ns[first:kept], moment_ns]
        self._table = np.concatenate([self._table[:, first:kept], [[moment_ns], [x], [y]]], axis=1)
