"""Follows one spot from frame to frame, as cheaply as its looks allow.

There are three ways to see it again where its travel leads. A *glance* only checks that a sure spot is
as round and as bright as it was. The *judge* is the neural network. The *rim* serves on pale tissue,
where the judge cannot tell the beam from glare.

Lengths are pixels of a frame 360 high, and positions are x + iy. Odds are the judge's log-odds.
"""

from typing import NamedTuple

from flimcart_firmware.beam.finder.beam_judge import log_odds
from flimcart_firmware.beam.finder.beam_shape import MIN_CONTRAST, Image, describe
from flimcart_firmware.beam.finder.spots import BROKEN_REACH, Part, Size, Spot
from flimcart_firmware.beam.sighting import FOUND

CERTAIN = 8.0  # odds that need no second opinion
GLINT_RADIUS = 6.5  # glare is common below this size and beams are rare, so each pixel less costs 1 in odds

_JUDGED_SCALE = 1.4  # of a spot's reach
_BROKEN_SCALES = (1, _JUDGED_SCALE, 2)
_BROKEN_FAVOUR = 1.0  # odds, for lying among glints of vivid blue, which the judge's rings may miss

_FOLLOW_FRAMES = 45  # for this long after a certain find, a blob like the last one and near it is favoured
_FOLLOW_FAVOUR = 6.5
_MAX_FADE = 40  # grey levels of blue, from one frame to the next
_COAST_FRAMES = 4  # a spot's travel is carried on over gaps this long
_MIN_STEP = 1.5  # of a moving spot, in a frame
_MAX_STEP = 30

_GLANCE_FRAMES = 5  # between two judgements of a sure spot
_GLANCE_REACHES = 2.8  # to each side, that a glance takes in
_GLANCE_MISS = 0.4  # reaches, from the expected place
# Over its last judged values:
_GLANCE_SYMMETRY = 0.8
_GLANCE_DIMMEST = 0.75
_GLANCE_BRIGHTEST = 1.3

_RIM_FRAMES = 20  # for which the rim alone may carry a track
_PLAIN_RIM = 0.3  # of the way round


class Find(NamedTuple):
    spot: Spot
    odds: float
    part: Part  # in which it was found
    judged: bool = True

    def favoured_by(self, odds: float) -> "Find":
        return Find(self.spot, self.odds + odds, self.part, self.judged)


class _Looks(NamedTuple):
    symmetry: float
    brightness: float


def judge(part: Part, start: complex, scale: float) -> Find | None:
    """The blob near `start`, of about this radius, with the odds that it is a beam."""
    blob = describe(part.image, start - part.corner, scale)
    if blob is None:
        return None
    odds = log_odds(blob.features) - max(GLINT_RADIUS - blob.radius, 0)
    return Find(Spot(blob.centre + part.corner, blob.radius), odds, part)


def judge_at(part: Part, spot: Spot) -> Find | None:
    return judge(part, spot.centre, _JUDGED_SCALE * spot.reach)


def judge_as_broken(whole: Part, piece: Spot) -> list[Find]:
    """If this is one piece of a broken beam, the whole of it, judged at each size that it may have."""
    height, width, _ = whole.image.shape
    spot = Part.around(whole.image, (width, height), piece, BROKEN_REACH).gathered(piece)
    if spot is None:
        return []
    finds = (judge(whole, spot.centre, scale * spot.reach) for scale in _BROKEN_SCALES)
    return [find.favoured_by(_BROKEN_FAVOUR) for find in finds if find]


class SpotTrack:
    """Each frame, call `advance`, then the ways of seeing the spot, then `accept` if one did."""

    def __init__(self, number: int, spot: Spot) -> None:
        self.number = number
        self.spot = spot  # as it was last seen
        self.expected = spot  # where its travel leads in this frame
        self.odds = FOUND
        self.unseen_frames = 0
        self.on_instrument = False
        self.faint = False
        self.broken = False
        self._blue = 0.0
        self._step = 0j  # its travel in a frame
        self._sure_looks: _Looks | None = None  # if it was last judged to be certain
        self._favoured_frames = 0
        self._unjudged_frames = 0

    @property
    def moving(self) -> bool:
        return abs(self._step) > _MIN_STEP

    @property
    def favoured(self) -> bool:
        return self._favoured_frames > 0 and self.unseen_frames <= _COAST_FRAMES

    def advance(self) -> None:
        self.unseen_frames += 1
        self._favoured_frames -= 1
        travel = self._step * min(self.unseen_frames, _COAST_FRAMES)
        self.expected = Spot(self.spot.centre + travel, self.spot.radius)

    def favour(self, find: Find) -> float:
        """The odds that a spot gains by carrying this track on, unless its light has gone."""
        carries_on = self.favoured and find.spot.continues(self.expected)
        if carries_on and find.part.blue(find.spot) > self._blue - _MAX_FADE:
            return _FOLLOW_FAVOUR
        return 0

    def by_glance(self, frame: Image, size: Size) -> Find | None:
        looks = self._sure_looks
        if looks is None or self.unseen_frames > 1 or self._unjudged_frames >= _GLANCE_FRAMES:
            return None
        if self.broken:  # a glance would stay with one glint, which the beam leaves behind
            return None
        expected = self.expected
        part = Part.around(frame, size, expected, _GLANCE_REACHES * expected.reach)
        spot = part.centred(expected)
        is_in_place = abs(spot.centre - expected.centre) < _GLANCE_MISS * expected.reach
        is_as_round = spot.symmetry > _GLANCE_SYMMETRY * looks.symmetry
        is_as_bright = _GLANCE_DIMMEST < part.brightness(spot) / looks.brightness < _GLANCE_BRIGHTEST
        if is_in_place and is_as_round and is_as_bright:
            return Find(spot, self.odds, part, judged=False)
        return None

    def by_judge(self, frame: Image, size: Size) -> Find | None:
        if self.unseen_frames > _COAST_FRAMES:
            return None
        expected = self.expected
        outermost_ring = max(4 * expected.radius, 5.6 * expected.reach)
        part = Part.around(frame, size, expected, outermost_ring + 8)
        find = judge_at(part, expected)
        return find.favoured_by(self.favour(find)) if find else None

    def by_rim(self, whole: Part) -> Find | None:
        """Much of a rim round the expected place is the spot's. So is a little, if it is of its size."""
        if not self.favoured or self._unjudged_frames >= _RIM_FRAMES:
            return None
        expected = self.expected
        rim = whole.rim(expected.centre)
        if rim is None:
            return None
        allowed_miss = 0.4 * rim.radius + 2 + 4 * rim.share  # the more of it shows, the more it is believed
        if abs(rim.centre - expected.centre) > allowed_miss:
            return None
        if rim.share > _PLAIN_RIM and rim.radius > GLINT_RADIUS:
            return Find(Spot.within(rim), FOUND, whole, judged=False)
        if 0.5 < rim.radius / expected.radius < 1.4:
            return Find(Spot(rim.centre, expected.radius), FOUND, whole, judged=False)
        return None

    def accept(self, find: Find) -> None:
        """Take a find, already centred, as this frame's sight of the spot."""
        spot = find.spot
        if find.judged:
            self._take_judgement(find)
        else:
            self._unjudged_frames += 1
            self._favoured_frames = max(self._favoured_frames, _COAST_FRAMES)
        if find.odds < CERTAIN:
            self._sure_looks = None
        step = (spot.centre - self.spot.centre) / max(self.unseen_frames, 1)
        is_travel = 0 < self.unseen_frames <= _COAST_FRAMES and abs(step) < _MAX_STEP
        self._step = step if is_travel else 0j
        self._blue = find.part.blue(spot)
        self.spot = spot
        self.expected = spot
        self.odds = find.odds
        self.unseen_frames = 0

    def _take_judgement(self, find: Find) -> None:
        brightness = find.part.brightness(find.spot)
        self._sure_looks = _Looks(find.spot.symmetry, brightness) if brightness > MIN_CONTRAST else None
        self._unjudged_frames = 0
        if find.odds - self.favour(find) >= CERTAIN:
            self._favoured_frames = _FOLLOW_FRAMES
