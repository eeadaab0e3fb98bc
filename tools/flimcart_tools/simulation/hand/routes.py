"""The ways that a simulated operator moves the probe.

A hand steers for one place after another, preferring those that it has not been near, and cannot turn
sharply: so its path loops, crosses itself and leaves holes. Its speeds, its pauses and its changes of
distance follow those of the measured specimen's scans.
"""

import cmath
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr

from flimcart_kernel.arrays import Floats
from flimcart_tools.simulation.random_fields import wander

WORKING_DISTANCE_MM = 2.0
_APEX_MM = 1.0  # the cone of light has its apex this far inside the fibre

CAVITY_RADII_PX = np.array([345.0, 220.0])  # of the ellipse that is swept: about the specimen's size
_UNHURRIED_S = 60.0  # a hand with less time for the cavity moves faster
WHOLE_CAVITY_S = 30.0  # with less than this, it also covers less
_SMALLEST_SWEEP = 0.62  # of the cavity's width; it still takes in the default patch
_LONGEST_S = 300.0  # a longer sweep retraces its path

_KNOTS_PER_S = 60
# The specimen's speeds, at these quantiles.
_SPEED_RANKS = (0, 0.06, 0.12, 0.25, 0.5, 0.75, 0.95, 1)
_SPEEDS_PX_PER_S = (0, 3, 25, 60, 114, 205, 431, 600)
_SPEED_MEMORY_S = 0.5
_MOST_HURRY = 2.0
_TREMOR_PX = 1.2
_TREMOR_S = 0.12
_SPREAD_SD = 0.36  # of the logarithm of the spot's width
_SPREAD_MEMORY_S = 0.9
_STEP_PX = 6.0
_TIGHTEST_TURN_PX = 22.0  # a radius
_VEER = 0.55  # radians off the bearing of the place steered for
_VEER_MEMORY_PX = 50.0
_PLACES_CONSIDERED = 12
_ARRIVED_TURNS = 1.2  # within this many turning radii, a place has been reached
_COST_OF_TRAVEL = 0.06  # of a pixel on the way to a place, against one between that place and the path
_START_WITHIN = 0.6  # of the ellipse's radii
_CROSSING_S = 1.0
_SPIRAL_PX_PER_S = 320.0


@dataclass(frozen=True, eq=False)
class Route:
    """Where the probe points, from the start of a scan. At its end it rests, or `retraces` its way."""

    times_s: Floats
    x: Floats  # from 0 to 1 across the frame
    y: Floats
    distance_mm: Floats
    retraces: bool = False

    @classmethod
    def resting(cls, distance_mm: float, x: float = 0.5, y: float = 0.5) -> "Route":
        return cls(np.zeros(1), np.full(1, x), np.full(1, y), np.full(1, distance_mm))

    def xy(self, times_s: ArrayLike) -> Floats:
        """The place at each time, as (..., 2)."""
        along_s = self._along(times_s)
        x = np.interp(along_s, self.times_s, self.x)
        y = np.interp(along_s, self.times_s, self.y)
        return np.stack([x, y], axis=-1)

    def spread(self, times_s: ArrayLike) -> Floats:
        """The spot's width, over that at the working distance. Light falls with its square."""
        distance_mm = np.interp(self._along(times_s), self.times_s, self.distance_mm)
        return np.asarray((distance_mm + _APEX_MM) / (WORKING_DISTANCE_MM + _APEX_MM))

    def then(self, other: "Route") -> "Route":
        """This route, a moment to cross over, and then the other."""
        later_s = other.times_s + self.times_s[-1] + _CROSSING_S
        return Route(
            times_s=np.concatenate([self.times_s, later_s]),
            x=np.concatenate([self.x, other.x]),
            y=np.concatenate([self.y, other.y]),
            distance_mm=np.concatenate([self.distance_mm, other.distance_mm]),
            retraces=other.retraces,
        )

    def _along(self, times_s: ArrayLike) -> Floats:
        """How far along the route each time is. One that retraces goes forward and back without end."""
        if not self.retraces:
            return np.asarray(times_s)
        end_s = self.times_s[-1]
        return np.asarray(end_s - abs(np.mod(times_s, 2 * end_s) - end_s))


@dataclass(frozen=True, eq=False)
class Area:
    """An ellipse in a frame. All three are in pixels, across and down."""

    middle: Floats
    radii: Floats
    frame: Floats

    def route(self, times_s: Floats, offsets_px: np.ndarray, distance_mm: Floats) -> Route:
        """The route through these offsets from the middle, which are x + iy."""
        x = (self.middle[0] + offsets_px.real) / self.frame[0]
        y = (self.middle[1] + offsets_px.imag) / self.frame[1]
        return Route(times_s, x, y, distance_mm, retraces=True)


def swept_radii_px(seconds: float) -> Floats:
    """The radii of the part of the cavity that a sweep of this length covers."""
    return np.asarray(CAVITY_RADII_PX * np.clip(np.sqrt(seconds / WHOLE_CAVITY_S), _SMALLEST_SWEEP, 1))


def by_hand(
    rng: np.random.Generator, area: Area, seconds: float, distance_mm: float = WORKING_DISTANCE_MM
) -> Route:
    """A hand's route, which covers the area in about that time, from a median of that distance."""
    seconds = min(seconds, _LONGEST_S)
    times_s = np.arange(int(seconds * _KNOTS_PER_S) + 2) / _KNOTS_PER_S

    def wandering(memory_s: float, columns: int = 1) -> Floats:
        return wander(rng, len(times_s), memory_s * _KNOTS_PER_S, columns)

    hurry = np.clip(_UNHURRIED_S / seconds * area.radii.prod() / CAVITY_RADII_PX.prod(), 1, _MOST_HURRY)
    speeds = hurry * np.interp(ndtr(wandering(_SPEED_MEMORY_S)[:, 0]), _SPEED_RANKS, _SPEEDS_PX_PER_S)
    travelled_px = np.cumsum(np.minimum(speeds, _SPEEDS_PX_PER_S[-1])) / _KNOTS_PER_S
    path = _loops(rng, area.radii, int(travelled_px[-1] / _STEP_PX) + 2)
    offsets_px = np.interp(travelled_px, np.arange(len(path)) * _STEP_PX, path)
    offsets_px += _TREMOR_PX * wandering(_TREMOR_S, 2) @ np.array([1, 1j])
    from_apex_mm = (distance_mm + _APEX_MM) * np.exp(_SPREAD_SD * wandering(_SPREAD_MEMORY_S)[:, 0])
    return area.route(times_s, offsets_px, np.maximum(from_apex_mm - _APEX_MM, 0))


def spiral(area: Area, seconds: float, distance_mm: float = WORKING_DISTANCE_MM) -> Route:
    """A route from the middle to the rim at an even speed and distance, which no hand can keep."""
    seconds = min(seconds, _LONGEST_S)
    times_s = np.linspace(0, seconds, int(seconds * 4 * _KNOTS_PER_S) + 2)
    # The square root keeps the speed, and so the density of points, even.
    radius = np.sqrt(0.002 + 0.998 * times_s / seconds)
    angle = 2 * _SPIRAL_PX_PER_S * seconds / area.radii.mean() * radius
    offsets_px = radius * (area.radii[0] * np.cos(angle) + 1j * area.radii[1] * np.sin(angle))
    return area.route(times_s, offsets_px, np.full(len(times_s), distance_mm))


def _loops(rng: np.random.Generator, radii_px: Floats, steps: int) -> np.ndarray:
    """A path of even steps, as complex offsets from the middle of an ellipse."""

    def anywhere(count: int) -> np.ndarray:
        places = np.sqrt(rng.random(count)) * np.exp(2j * np.pi * rng.random(count))
        return np.asarray(places.real * radii_px[0] + 1j * places.imag * radii_px[1])

    turn_px = min(_TIGHTEST_TURN_PX, radii_px.min() / 4)
    sharpest = _STEP_PX / turn_px
    veers = (_VEER * wander(rng, steps, _VEER_MEMORY_PX / _STEP_PX)[:, 0]).tolist()
    path = np.empty(steps, complex)
    place = complex(_START_WITHIN * anywhere(1)[0])
    goal = place
    heading = rng.uniform(0, 2 * np.pi)
    for step, veer in enumerate(veers):
        path[step] = place
        if abs(goal - place) < _ARRIVED_TURNS * turn_px:
            goals = anywhere(_PLACES_CONSIDERED)
            unvisited_px = np.abs(goals[:, None] - path[: step + 1 : 3]).min(axis=1)
            goal = complex(goals[(unvisited_px - _COST_OF_TRAVEL * np.abs(goals - place)).argmax()])
        turn = (cmath.phase(goal - place) + veer - heading + np.pi) % (2 * np.pi) - np.pi
        heading += max(-sharpest, min(turn, sharpest))
        place += cmath.rect(_STEP_PX, heading)
    return path
