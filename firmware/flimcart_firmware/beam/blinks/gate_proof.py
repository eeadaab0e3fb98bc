"""Proves on the video that the shut gate keeps the aiming beam dark.

With the gate shut, the camera takes one look with the laser off, and one with it on. If nothing new
shows, the gate holds. If something does, it may be a leak, or a look-alike that has drifted into view.
So the laser is turned off and on again, for uneven times. The gate is accused only once a spot has come
and gone with the laser several times running. Whatever shows with the laser off is ignored from then on,
though a faint blob excuses nothing that is far more like the beam than it was.
"""

import math
from collections.abc import Sequence
from enum import Enum, auto

from flimcart_firmware.beam.sighting import Candidate, Sighting

# Off, on, off and so on. A long look in each state, so that nothing on a regular beat keeps step.
_LOOKS_MS = (130, 130, 130, 130, 1400, 1400, 130, 130)
_LEAST_FRAMES = 5
_MOSTLY = 0.8  # of a look's frames, as the beam finder sometimes errs
_CYCLES_TO_ACCUSE = 4
_MOST_CYCLES = 10
_SAME_PLACE = 0.03  # of the frame
_NEARBY = 0.1
_WAVERING = 6.0  # log-odds by which the judge's view of one thing changes from look to look
_FLICKER = 40  # and grey levels by which its light does


class Verdict(Enum):
    HOLDS = auto()
    LEAKS = auto()
    UNSURE = auto()  # things kept coming and going, but not with the laser


class GateProof:
    """Switch the laser as `laser_on` says, and `add` only frames that were taken after it had switched."""

    def __init__(self) -> None:
        self.laser_on = False
        self.verdict: Verdict | None = None
        self._looks = 0
        self._cycles_obeyed = 0
        self._frames: list[Sighting] = []
        self._came: list[Candidate] = []  # with the laser, in the latest lit look
        self._went: list[Candidate] = []  # with the laser, in the latest dark look
        self._look_alikes: list[Candidate] = []

    def add(self, frame: Sighting, threshold: float) -> None:
        frames = self._frames
        frames.append(frame)
        look_ns = 1_000_000 * _LOOKS_MS[self._looks % len(_LOOKS_MS)]
        if len(frames) < _LEAST_FRAMES or frame.arrival_ns - frames[0].arrival_ns < look_ns:
            return
        new_spots = []  # of each frame
        for each in frames:
            passing = [spot for spot in each.candidates if spot.passes(threshold)]
            new_spots.append(self._unexcused(passing, threshold))
        if self.laser_on:
            self._end_lit_look(new_spots)
        else:
            self._end_dark_look(new_spots, threshold)
        self._frames = []
        self._looks += 1
        if self.verdict is None:
            self.laser_on = not self.laser_on

    def _end_lit_look(self, new_spots: list[list[Candidate]]) -> None:
        latest = {spot.track: spot for spots in new_spots for spot in spots}
        self._came = list(latest.values()) if _mostly([bool(spots) for spots in new_spots]) else []
        if _mostly([not spots for spots in new_spots]) and not self._cycles_obeyed:
            self.verdict = Verdict.HOLDS
        elif self._looks > 2 * _MOST_CYCLES:
            self.verdict = Verdict.UNSURE

    def _end_dark_look(self, new_spots: list[list[Candidate]], threshold: float) -> None:
        seen = (spot for frame in self._frames for spot in frame.candidates if spot.odds is not None)
        likest_last = sorted(seen, key=lambda spot: spot.odds or 0)
        likest_of_each_track = {spot.track: spot for spot in likest_last}
        self._look_alikes += likest_of_each_track.values()
        went = self._unexcused(self._came, threshold)
        # Where other things come and go too, only a spot that returned to its place is the same one.
        was_quiet = _mostly([not spots for spots in new_spots])
        if self._cycles_obeyed and not was_quiet:
            went = [
                spot for spot in went if any(math.dist(spot.xy, each.xy) < _NEARBY for each in self._went)
            ]
        self._went = went
        self._cycles_obeyed = self._cycles_obeyed + 1 if went else 0
        if self._cycles_obeyed == _CYCLES_TO_ACCUSE:
            self.verdict = Verdict.LEAKS

    def _unexcused(self, spots: list[Candidate], threshold: float) -> list[Candidate]:
        """The spots that did not show with the laser off."""
        return [
            spot for spot in spots if not any(_excuses(each, spot, threshold) for each in self._look_alikes)
        ]


def _excuses(look_alike: Candidate, spot: Candidate, threshold: float) -> bool:
    """When the beam goes out, its track often strays to a faint blob nearby, which must not hide a leak."""
    if look_alike.track != spot.track and math.dist(look_alike.xy, spot.xy) >= _SAME_PLACE:
        return False
    is_as_like = look_alike.passes((spot.odds or 0) - _WAVERING)
    is_as_bright = look_alike.light > spot.light - _FLICKER
    return is_as_like or (is_as_bright and look_alike.passes(threshold))


def _mostly(frames: Sequence[bool]) -> bool:
    return sum(frames) >= _MOSTLY * len(frames)
