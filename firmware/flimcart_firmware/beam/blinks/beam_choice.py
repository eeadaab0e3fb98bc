"""Chooses the beam from among the followed spots: it is the one that obeys the laser.

A spot that shows while the laser is dark is a look-alike. One that appears as the laser comes on, or
dims in a wink, is the beam or its reflection. Any other is unknown, and places no point until a wink
has settled it. Times are the moments at which the camera saw the scene.
"""

import math
from collections.abc import Iterable, Sequence

from flimcart_firmware.beam.sighting import FOUND, MIN_DIP, Candidate, Sighting

_LOYALTY = 4.0  # log-odds by which another spot that obeys must beat the beam, to take its place
_REST = 0.01  # of the frame: a beam that stays this close is at rest
_STOPPED_NS = 100_000_000
_LONG_REST_NS = 2_000_000_000
_REMEMBERED_NS = 2_500_000_000  # the place of a look-alike that is no longer followed
_SAME_PLACE = 0.05  # of the frame
_NEAR = 0.15
_LEAST_WINK_FRAMES = 3  # lit, dark and lit
_MINGLED = 0.1  # of the frame: the finder takes pieces this close for one spot

_LastSeen = dict[int, tuple[Candidate, int]]  # by track: the spot, and its moment


class BeamChoice:
    """Give `choose` every new frame, and `obeyed` and `disobeyed` what a pattern or a wink has shown."""

    def __init__(self) -> None:
        self.threshold = FOUND
        self.beam: int | None = None  # its track
        self.look_alikes: dict[int, tuple[float, float]] = {}  # where each track was when it disobeyed
        self.in_doubt = False  # a wink would settle something about the latest frame
        self._obedient: set[int] = set()
        self._seen: set[int] = set()  # in the frame before
        self._unlit: _LastSeen = {}  # each look-alike, when it was alone
        self._glints: _LastSeen = {}  # each look-alike that is broken into pieces
        self._rest_xy = (0.0, 0.0)
        self._rest_ns = 0
        self._proved_ns = 0

    def obeyed(self, tracks: Iterable[int], moment_ns: int) -> None:
        for track in tracks:
            self._obedient.add(track)
            self.look_alikes.pop(track, None)
            self._unlit.pop(track, None)
            self._glints.pop(track, None)
            self._proved_ns = moment_ns

    def disobeyed(self, spots: Iterable[Candidate]) -> None:
        for spot in spots:
            self._obedient.discard(spot.track)
            self.look_alikes[spot.track] = spot.xy

    def is_suspect(self, spot: Candidate) -> bool:
        """Whether it is a look-alike, or lies where one showed. A ragged one keeps getting new tracks."""
        return spot.track in self.look_alikes or self._in_its_place(spot) is not None

    def choose(self, frame: Sighting, moment_ns: int, *, dark: bool, just_lit: bool) -> Candidate | None:
        """The beam in this frame. `dark` and `just_lit` are what the laser is known to have been."""
        self._forget(frame)
        seen = [each for each in frame.candidates if each.odds is not None]
        if dark:
            self.disobeyed(seen)
        elif just_lit:
            self.obeyed(self._lit_up(seen), moment_ns)
        self._seen = {each.track for each in seen}

        spots = self._unrefuted(seen)
        obedient = []
        unknown = []
        for spot in spots:
            if spot.track in self._obedient:
                obedient.append(spot)
            else:
                unknown.append(spot)
        if self.look_alikes or self._unlit or self._glints:
            self._remember_look_alikes(seen, spots, moment_ns)
        self.in_doubt = bool(unknown)
        beam = self._best(obedient)
        if beam is None:
            return None
        unlit = self._in_its_place(beam)
        if unlit and beam.light < unlit.light + MIN_DIP:  # the track has been drawn off the beam
            self.in_doubt = True
            return None
        self.beam = beam.track
        if self._is_among_glints(beam, moment_ns):
            return None
        if math.dist(beam.xy, self._rest_xy) > _REST:
            self._rest_xy = beam.xy
            self._rest_ns = moment_ns
        # A track may stick to a look-alike that the beam crossed. It then rests, and the beam shows nearby.
        if moment_ns - max(self._rest_ns, self._proved_ns) > _LONG_REST_NS:
            self.in_doubt = True
        stopped = moment_ns - self._rest_ns >= _STOPPED_NS
        if stopped and any(math.dist(each.xy, beam.xy) < _NEAR for each in unknown):
            return None
        return beam

    def guess(self, frame: Sighting) -> Candidate | None:
        """The likeliest spot, for frames that cannot be dated yet. It places no point."""
        return self._best([each for each in self._unrefuted(frame.candidates) if not self.is_suspect(each)])

    def _in_its_place(self, spot: Candidate) -> Candidate | None:
        """The look-alike that lately showed where this spot is, if one did."""
        if not self._unlit:
            return None
        unlit = (each for each, _ in self._unlit.values())
        nearest = min(unlit, key=lambda each: math.dist(each.xy, spot.xy))
        return nearest if math.dist(nearest.xy, spot.xy) < _SAME_PLACE else None

    def _is_among_glints(self, beam: Candidate, moment_ns: int) -> bool:
        """Whether its pieces mingle with a look-alike's. It then obeys the laser, but its middle is wrong."""
        if not beam.broken:
            return False
        mingled = [spot for spot, _ in self._glints.values() if math.dist(spot.xy, beam.xy) < _MINGLED]
        for spot in mingled:  # it cannot be seen apart meanwhile, and must not be forgotten
            self._glints[spot.track] = spot, moment_ns
        return bool(mingled)

    def _remember_look_alikes(self, seen: list[Candidate], others: list[Candidate], moment_ns: int) -> None:
        """`others` may be the beam, whose light would add to that of a look-alike near it."""
        for spot in seen:
            if spot.track in self.look_alikes and all(math.dist(spot.xy, each.xy) > _NEAR for each in others):
                self._unlit[spot.track] = spot, moment_ns
            if spot.track in self.look_alikes and spot.broken:
                self._glints[spot.track] = spot, moment_ns
        self._unlit = _recent(self._unlit, moment_ns)
        self._glints = _recent(self._glints, moment_ns)

    def _lit_up(self, seen: list[Candidate]) -> set[int]:
        """The spots that came with the laser. Failing those, a look-alike on which the beam has fallen."""
        new = {each.track for each in seen if each.track not in self._seen and not self.is_suspect(each)}
        if any(each.track in new | self._obedient and each.passes(self.threshold) for each in seen):
            return new
        rises = {}
        for spot in seen:
            before = self._in_its_place(spot)
            if before:
                rises[spot.track] = spot.light - before.light
        return new | _most_changed(rises)

    def _unrefuted(self, spots: Iterable[Candidate]) -> list[Candidate]:
        """Those that look like the beam, and have not disobeyed."""
        return [each for each in spots if each.passes(self.threshold) and each.track not in self.look_alikes]

    def _best(self, spots: list[Candidate]) -> Candidate | None:
        if len(spots) == 1:
            return spots[0]

        def merit(spot: Candidate) -> tuple[bool, float]:
            loyalty = _LOYALTY if spot.track == self.beam else 0
            return not spot.on_instrument, (spot.odds or 0) + loyalty

        return max(spots, key=merit, default=None)

    def _forget(self, frame: Sighting) -> None:
        """Drop tracks that have ended, and look-alikes that have travelled: the beam may have taken those."""
        places = {each.track: each.xy for each in frame.candidates}
        self._obedient.intersection_update(places)
        for track, xy in tuple(self.look_alikes.items()):
            if track not in places or math.dist(xy, places[track]) >= 2 * _SAME_PLACE:
                del self.look_alikes[track]


def read_wink(frames: Sequence[Sighting]) -> tuple[set[int], list[Candidate]]:
    """The tracks that dimmed, and the spots that did not. The first and the last frame are lit."""
    dips = {}
    for last in frames[-1].candidates:
        spots = [frame.candidate(last.track) for frame in frames]
        lights = [spot.light for spot in spots if spot]
        if last.odds is not None and len(lights) >= max(len(frames), _LEAST_WINK_FRAMES):
            dips[last.track] = min(lights[0], lights[-1]) - min(lights[1:-1])
    dimmed = _most_changed(dips)
    steady = [each for each in frames[-1].candidates if each.track in dips and each.track not in dimmed]
    return dimmed, steady


def _recent(spots: _LastSeen, moment_ns: int) -> _LastSeen:
    return {
        track: (spot, seen_ns)
        for track, (spot, seen_ns) in spots.items()
        if moment_ns - seen_ns < _REMEMBERED_NS
    }


def _most_changed(changes: dict[int, float]) -> set[int]:
    """The tracks whose light changed with the laser. One that is merely near the beam changes far less."""
    least = max(MIN_DIP, max(changes.values(), default=0) / 2)
    return {track for track, change in changes.items() if change >= least}
