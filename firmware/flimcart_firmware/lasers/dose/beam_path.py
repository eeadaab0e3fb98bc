"""Where the aiming beam is, in the picture and on the tissue, and how it got there. Pure.

The video's thread measures how the tissue round the beam moves. Taking that motion from the beam's place in
the picture gives its place on the tissue, which breathing, a pulse and the camera do not change. Where the
motion cannot be measured, the two places move alike.

A beam has *travelled* if it was followed over the tissue, or further than tissue can carry a probe. A jump
is never travel: a probe passes through the places on its way, and a reflection does not.

Places are x + iy, and all lengths are in frame widths.
"""

from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

_TISSUE_REACH = 0.2  # breathing and a pulse carry a probe less far than this
_TRAIL_SPACING = 0.02  # between the places that are kept
_JUMP = 0.05  # between two sightings; a hand's steps are shorter
_ASPECT = 9 / 16
_EDGE = 0.02  # of the frame: a beam that the edge cuts has no sure place, and borders are taken for one
_LEAST_SIGHTINGS = 3  # for a fix, so that the middle one passes over a false one
_SIGHTING_LIFE_NS = 900_000_000
_SLIDE = 0.03  # over the tissue; a tremor goes less far
_MOTION_ERROR = 0.25  # of the tissue's measured motion
_REMEMBERED_LEGS = 25  # five seconds, at 30 frames a second


class Place(NamedTuple):
    in_picture: complex
    on_tissue: complex

    def distance(self, other: "Place") -> float:
        """Two places are only as far apart as both the picture and the tissue show them to be."""
        in_picture = self.in_picture - other.in_picture
        on_tissue = self.on_tissue - other.on_tissue
        error = _MOTION_ERROR * abs(in_picture - on_tissue)
        return min(abs(in_picture), abs(on_tissue) - error)


_NOWHERE = Place(0j, 0j)


class Fix(NamedTuple):
    """The beam's place, from several sightings."""

    place: Place
    travelled: bool  # since the fix before


class _Leg(NamedTuple):
    """The beam's way between two measurements of the tissue's motion."""

    in_picture: complex = 0j
    on_tissue: complex = 0j
    longest_step: float = 0.0  # between two sightings


def is_out_of_reach(place: Place, earlier: Iterable[Place]) -> bool:
    """Whether tissue could not have carried a probe here from one of those places."""
    return any(place.distance(each) > _TISSUE_REACH for each in earlier)


class BeamPath:
    """Give it the sightings and the measurements in the order of their frames. Take a fix now and then."""

    def __init__(self) -> None:
        self._carried = 0j  # all of the tissue's measured motion
        self._latest: Place | None = None
        self._trail: list[Place] = []  # the ground covered since the last jump, travel or rest
        # Since the last fix:
        self._sightings: list[tuple[int, Place]] = []  # each with its time
        self._longest_step = 0.0
        self._slid = False
        self._last_fix: Place | None = None
        self._longest_step_before = 0.0  # on the way to the last fix and just after it
        # Since the tissue was last measured:
        self._leg_start: Place | None = None
        self._leg_longest_step = 0.0
        self._legs: deque[_Leg] = deque(maxlen=_REMEMBERED_LEGS)

    def see_beam(self, device_ns: int, x: float, y: float) -> None:
        """`x` and `y` run from 0 to 1 between the frame's edges."""
        if min(x, y, 1 - x, 1 - y) <= _EDGE:
            return
        in_picture = complex(x, y * _ASPECT)
        if self._latest:
            step = abs(in_picture - self._latest.in_picture)
            self._longest_step = max(self._longest_step, step)
            self._leg_longest_step = max(self._leg_longest_step, step)
        self._latest = Place(in_picture, in_picture - self._carried)
        self._sightings.append((device_ns, self._latest))

    def see_tissue(self, motion: tuple[float, float] | None) -> None:
        """Take the tissue's motion since the last call, as shares of the frame's width and height.

        None says that it could not be measured.
        """
        if self._latest is None:
            return
        start = self._leg_start
        if motion:
            self._carried += complex(motion[0], motion[1] * _ASPECT)
        in_picture = self._latest.in_picture
        place = Place(in_picture, in_picture - self._carried)
        leg = _Leg()  # if the tissue may have gone with the beam, the way counts for nothing
        if motion and start:
            leg = _Leg(
                in_picture - start.in_picture, place.on_tissue - start.on_tissue, self._leg_longest_step
            )
        self._legs.append(leg)
        if self._has_slid():
            self._slid = True
            self._legs.clear()
        self._leg_start = place
        self._leg_longest_step = 0.0

    def take_fix(self, device_ns: int) -> Fix | None:
        """The fix from the sightings since the last one, or None if too few of them are fresh."""
        self._sightings = [each for each in self._sightings if device_ns - each[0] < _SIGHTING_LIFE_NS]
        if len(self._sightings) < _LEAST_SIGHTINGS:
            return None
        place = _middle([place for _, place in self._sightings])
        if self._has_jumped_to(place):
            self._trail = []
        travelled = self._slid or is_out_of_reach(place, self._trail)
        if travelled:
            self._trail = []
        if all(place.distance(each) >= _TRAIL_SPACING for each in self._trail):
            self._trail.append(place)
        self._last_fix = place
        self._longest_step_before = self._longest_step
        self._sightings = []
        self._longest_step = 0.0
        self._slid = False
        return Fix(place, travelled)

    def forget_trail(self) -> None:
        """The probe has come to rest. Its way there, with a breath added, must not pass for travel."""
        self._trail = []

    def _has_jumped_to(self, place: Place) -> bool:
        """Whether most of the way from the last fix was made in one step."""
        way = place.distance(self._last_fix) if self._last_fix else 0.0
        # A fix lies amid its sightings, so that step may have been among the last one's.
        longest_step = max(self._longest_step, self._longest_step_before)
        return min(way, longest_step) > _JUMP and longest_step > way / 2

    def _has_slid(self) -> bool:
        """Whether the latest legs lead further over the tissue than a tremor and one jump could."""
        way = _NOWHERE
        longest_step = 0.0
        for leg in reversed(self._legs):
            way = Place(way.in_picture + leg.in_picture, way.on_tissue + leg.on_tissue)
            longest_step = max(longest_step, leg.longest_step)
            if way.distance(_NOWHERE) > _SLIDE + longest_step:
                return True
        return False


def _middle(places: list[Place]) -> Place:
    """The place that is nearest to their mean. Unlike that mean, it is one where a beam was seen."""
    mean = sum(place.in_picture for place in places) / len(places)
    return min(places, key=lambda place: abs(place.in_picture - mean))
