"""The UV dose on the spot under the probe. Pure: it is told of the light, the beam and the tissue's motion.

The probe is resting unless there is evidence that it moved, and all light is booked to its present *stay*.
Nothing lapses in the dark, so a stay goes on over scans and cases. Only the aiming beam gives evidence.
Lifetimes give none, since blood, bleaching and a tilt change them under a resting probe too.

Four times a second, the beam's place is weighed:

- A beam that slid over the tissue has *travelled*. So has one that was followed further than tissue can
  carry a probe. Its stay is over.
- Any other beam on fresh ground may have moved, or may be on heaving tissue, or be a reflection. It begins a
  new stay on trial. But tissue and reflections come back: if the beam soon returns, and has not travelled,
  all the stays on its way are joined, with their light.

A probe that has travelled may come back too. So light is also booked to the beam's place, where visits add
up. And a stay that lasted a whole breath is kept as a *rest*, whose light goes to any beam that lingers on
its ground. The dose is the larger of the stay's and the place's. Lengths are in frame widths.
"""

import math
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field

from flimcart_firmware.beam.sighting import TissueMotion
from flimcart_firmware.configuration.config import LimitsConfig
from flimcart_firmware.lasers.dose.beam_path import BeamPath, Fix, Place, is_out_of_reach
from flimcart_protocol.messages import Beam

_SPELL_NS = 250_000_000  # between two weighings
_LEAST_SPELLS = 8  # in the time to the limit, which a strong laser makes short
_HIDDEN_NS = 500_000_000  # with no fix, after which the beam is no longer being watched
_BREATH_NS = 5_000_000_000  # a beam watched for this long has shown where the tissue goes
_TRIAL_NS = 3 * _BREATH_NS  # of light, within which a beam that only seemed to leave has returned
_NEAR = 0.02  # a tremor, or about two spots
_FRESH_GROUND = 0.05  # from all of a stay's places
_RETURNED = 0.04  # to one of them: less, so that a slow sweep does not waver between two stays
_LINGER_NS = 2_500_000_000  # of light on a rest's ground; a sweep passes over it in less
_REMEMBERED_TRIALS = 16  # enough to go round the deepest breath
_REMEMBERED_RESTS = 4
_REMEMBERED_VISITS = 300  # some two minutes of sweeping, after which the tissue will have shifted


@dataclass(eq=False)
class _Stay:
    """A time in which the probe may have been on one spot."""

    places: list[Place] = field(default_factory=list)
    lit_ns: float = 0
    shared_ns: float = 0  # of that light, which earlier stays count too
    in_view_ns: float = 0  # of that light
    watched_ns: int = 0  # the longest that the beam was followed without a break
    away_ns: int = 0  # of light, since the beam left it
    back_ns: int = 0  # of light, since a beam that had travelled came back to its ground

    def distance(self, place: Place) -> float:
        return min(place.distance(each) for each in self.places)

    def join(self, later: "_Stay") -> None:
        self.places += later.places
        self.lit_ns += later.lit_ns - later.shared_ns
        self.in_view_ns += later.in_view_ns

    def take_over(self, rest: "_Stay") -> None:
        """Add a rest's light, and any that earlier stays gave on its ground since the beam came back."""
        earlier_ns = max(rest.back_ns - self.lit_ns, 0)
        self.shared_ns += earlier_ns
        self.lit_ns += earlier_ns + rest.in_view_ns
        self.in_view_ns += rest.in_view_ns


@dataclass
class _Visit:
    place: Place
    lit_ns: float = 0


class SpotDose:
    """`share` is the dose over its limit. It starts from `earlier_share`, at a place that is not known."""

    def __init__(self, limits: LimitsConfig, shot_rate_hz: float, earlier_share: float = 0.0) -> None:
        spot_cm2 = math.pi * (limits.spot_mm / 20) ** 2
        power_w = limits.pulse_energy_uj * 1e-6 * shot_rate_hz
        self._limit_ns = 1e9 * limits.dose_j_per_cm2 * spot_cm2 / power_w
        self._spell_ns = min(_SPELL_NS, self._limit_ns / _LEAST_SPELLS)
        self._lit_since_ns: int | None = None
        self._weighed_ns = 0
        self.probe_moved()
        self._stay.lit_ns = earlier_share * self._limit_ns

    @property
    def share(self) -> float:
        return max(self._stay.lit_ns, self._at_place_ns + self._unplaced_ns) / self._limit_ns

    def probe_moved(self) -> None:
        """Take the operator's word that the probe is on fresh tissue."""
        self._path = BeamPath()
        self._stay = _Stay()
        self._left: deque[_Stay] = deque(maxlen=_REMEMBERED_TRIALS)  # since the beam last travelled
        self._rests: deque[_Stay] = deque(maxlen=_REMEMBERED_RESTS)  # from before that
        self._visits: deque[_Visit] = deque(maxlen=_REMEMBERED_VISITS)
        self._at_place_ns = 0.0  # of all visits to the beam's latest place
        self._unplaced_ns = 0  # of light since the beam was last placed
        self._placed_ns = 0  # when that was
        self._watched_since_ns = 0

    def advance(self, device_ns: int, *, lit: bool) -> None:
        """Book the light up to now. `lit` says whether there is light from now on."""
        if self._lit_since_ns is not None:
            light_ns = device_ns - self._lit_since_ns
            self._stay.lit_ns += light_ns
            self._unplaced_ns += light_ns
        self._lit_since_ns = device_ns if lit else None
        if device_ns - self._weighed_ns >= self._spell_ns:
            self._weighed_ns = device_ns
            fix = self._path.take_fix(device_ns)
            if fix:
                self._weigh(device_ns, fix, lit=lit)

    def see_frame(self, beams: Iterable[Beam], tissue_motion: TissueMotion | None) -> None:
        """Take what the host was told of a frame, and the tissue's motion if that frame measured it."""
        for beam in beams:
            # Until the blinks have shown the beam, and so its delay, a sighting may be any blue spot.
            if beam.video_delay_ns is not None and beam.x is not None and beam.y is not None:
                self._path.see_beam(self._weighed_ns, beam.x, beam.y)
        if tissue_motion:
            self._path.see_tissue(tissue_motion.xy)

    def _weigh(self, device_ns: int, fix: Fix, *, lit: bool) -> None:
        place = fix.place
        self._end_old_trials()
        if not self._stay.places:
            self._stay.places.append(place)
        elif fix.travelled:
            self._rests += [stay for stay in (*self._left, self._stay) if stay.in_view_ns >= _BREATH_NS]
            self._left.clear()
            self._begin_stay(device_ns, place)
        elif any(stay.distance(place) < _RETURNED for stay in self._left):
            self._join_stays_back_to(place)
        elif self._stay.distance(place) > _FRESH_GROUND:
            if lit or self._is_beyond_breathing(place):
                self._stay.away_ns = 0
                self._left.append(self._stay)
                self._begin_stay(device_ns, place)
            else:
                self._stay.places.append(place)
        self._watch(device_ns)
        self._take_over_rests(place)
        self._book_visit(place)

    def _end_old_trials(self) -> None:
        for stay in self._left:
            stay.away_ns += self._unplaced_ns
        while self._left and self._left[0].away_ns > _TRIAL_NS:
            self._left.popleft()

    def _begin_stay(self, device_ns: int, place: Place) -> None:
        """Light that nobody saw may have fallen on either spot, so it counts for both."""
        self._stay = _Stay([place], lit_ns=self._unplaced_ns, shared_ns=self._unplaced_ns)
        self._watched_since_ns = device_ns

    def _join_stays_back_to(self, place: Place) -> None:
        while any(stay.distance(place) < _RETURNED for stay in self._left):
            earlier = self._left.pop()
            earlier.join(self._stay)
            self._stay = earlier

    def _is_beyond_breathing(self, place: Place) -> bool:
        """For a look in the dark, which could free a spot at its limit, fresh ground alone is too little."""
        return self._stay.watched_ns >= _BREATH_NS or is_out_of_reach(place, self._stay.places)

    def _watch(self, device_ns: int) -> None:
        """Count the time for which the stay's beam has been in view."""
        stay = self._stay
        if device_ns - self._placed_ns > _HIDDEN_NS:
            self._watched_since_ns = device_ns
        else:
            stay.in_view_ns += self._unplaced_ns
        self._placed_ns = device_ns
        stay.watched_ns = max(stay.watched_ns, device_ns - self._watched_since_ns)

    def _take_over_rests(self, place: Place) -> None:
        """A beam that lingers on the ground of an earlier rest may be on that rest's spot."""
        for rest in list(self._rests):
            if rest.distance(place) < _FRESH_GROUND:
                rest.back_ns += min(self._unplaced_ns, _HIDDEN_NS)
            else:
                rest.back_ns = 0
            if rest.back_ns >= _LINGER_NS:
                self._stay.take_over(rest)
                self._rests.remove(rest)
                self._path.forget_trail()

    def _book_visit(self, place: Place) -> None:
        """The light since the beam was last placed is taken to have fallen there."""
        visits = self._visits
        if visits:
            visits[-1].lit_ns += self._unplaced_ns
        self._unplaced_ns = 0
        if not visits or place.distance(visits[-1].place) >= _NEAR:
            visits.append(_Visit(place))
        self._at_place_ns = sum(visit.lit_ns for visit in visits if place.distance(visit.place) < _NEAR)
