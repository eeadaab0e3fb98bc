"""The UV dose on the spot under the beam. Pure: it is told of points and sightings, with their times.

The video says whether the beam moves, but not whether tissue or camera moves with it. The signal says
whether the tissue is still the same. So time is cut into spells, and each is booked to a spot on both.
"""

import math
from dataclasses import dataclass

from flimcart_firmware.config import LimitsConfig

Place = tuple[float, float]  # in frame widths
Signal = tuple[float, ...]  # each channel's mean lifetime, in ns

_ASPECT = 9 / 16
_SPELL_NS = 250_000_000
_NEAR = 0.02  # frame widths: a tremor, or about two spots
_BREATHING_PER_S = 0.12  # frame widths; tissue and camera are slower than this, and a sweep is faster
_STEADY_NS = (
    0.06  # several times the noise of a spell's mean, and less than tissue varies from place to place
)
_REST_SPELLS = 3  # a sweep crosses a spot in fewer
_MEMORY_NS = 60_000_000_000  # after which a place in the picture says little of which tissue is there


@dataclass(eq=False)
class _Spot:
    place: Place | None
    signal: Signal | None
    lit_ns: int = 0
    spells: int = 0
    left_ns: int = 0

    def signal_differs(self, signal: Signal | None) -> bool:
        return bool(signal and self.signal) and any(
            abs(now - then) > _STEADY_NS for now, then in zip(signal or (), self.signal or (), strict=True)
        )

    def is_at(self, place: Place | None, signal: Signal | None) -> bool:
        """Only evidence that the probe has moved takes it off a spot."""
        if place and self.place:
            return math.dist(place, self.place) < _NEAR
        return not self.signal_differs(signal)


class SpotDose:
    """`share` is the dose over its limit. A probe that comes back to rest on a spot adds to its dose."""

    def __init__(self, limits: LimitsConfig, shot_rate_hz: float) -> None:
        spot_cm2 = math.pi * (limits.spot_mm / 20) ** 2
        power_w = limits.pulse_energy_uj * 1e-6 * shot_rate_hz
        self._limit_ns = 1e9 * limits.dose_j_per_cm2 * spot_cm2 / power_w if power_w else math.inf
        self._spell_ns = min(_SPELL_NS, self._limit_ns / 8)
        self._earlier: list[_Spot] = []
        self._spot: _Spot | None = None
        self._began_ns = 0
        self._places: list[Place] = []
        self._lifetimes_ns: list[Signal] = []

    def begin(self, device_ns: int) -> None:
        self._spot, self._began_ns = _Spot(None, None), device_ns
        self._places, self._lifetimes_ns = [], []

    def end(self, device_ns: int) -> None:
        if self._spot:
            self._spot.lit_ns += device_ns - self._began_ns
            self._leave(self._spot, device_ns)
            self._spot = None

    def share(self, device_ns: int) -> float:
        """The spell under way counts in full, so that the limit is never passed."""
        return (self._spot.lit_ns + device_ns - self._began_ns) / self._limit_ns if self._spot else 0.0

    def see_beam(self, x: float, y: float) -> None:
        """From 0 to 1 between the frame's edges."""
        if self._spot:
            self._places.append((x, y * _ASPECT))

    def see_point(self, device_ns: int, lifetimes_ns: Signal | None) -> None:
        """With None for a point that has no good lifetimes."""
        if lifetimes_ns:
            self._lifetimes_ns.append(lifetimes_ns)
        if self._spot and device_ns - self._began_ns >= self._spell_ns:
            self._book(self._spot, device_ns)
            self._began_ns, self._places, self._lifetimes_ns = device_ns, [], []

    def _book(self, spot: _Spot, device_ns: int) -> None:
        places, rows, spell_ns = self._places, self._lifetimes_ns, device_ns - self._began_ns
        place = places[-1] if places else None
        signal = tuple(sum(each) / len(each) for each in zip(*rows, strict=True)) if len(rows) > 3 else None
        slow = bool(places) and math.dist(places[0], places[-1]) < _BREATHING_PER_S * spell_ns / 1e9
        if spot.is_at(place, signal):
            # Where the place vouches for the spot, the signal may change slowly, as tissue bleaches.
            spot.signal = (signal or spot.signal) if place and spot.place else (spot.signal or signal)
            spot.place = spot.place or place
        elif slow and signal and spot.signal and not spot.signal_differs(signal):
            spot.place = place  # the tissue has carried the probe along
        else:
            self._leave(spot, device_ns)
            self._spot = spot = _Spot(place, signal)
        spot.lit_ns, spot.spells = spot.lit_ns + spell_ns, spot.spells + 1
        if spot.spells == _REST_SPELLS:
            self._recall(spot, device_ns)

    def _leave(self, spot: _Spot, device_ns: int) -> None:
        if spot.spells >= _REST_SPELLS:
            spot.left_ns = device_ns
            self._earlier.append(spot)

    def _recall(self, spot: _Spot, device_ns: int) -> None:
        self._earlier = [each for each in self._earlier if device_ns - each.left_ns < _MEMORY_NS]
        for each in reversed(self._earlier):
            known = (spot.place and each.place) or (spot.signal and each.signal)
            if known and each.is_at(spot.place, spot.signal):
                spot.lit_ns += each.lit_ns
                self._earlier.remove(each)
                return
