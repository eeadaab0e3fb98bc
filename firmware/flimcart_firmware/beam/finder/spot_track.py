"""Follows one spot from frame to frame, as cheaply as its looks allow.

There are three ways to see it again where its travel leads. A *glance* only checks that a sure spot is
as round and as bright as it was. The *judge* is the neural network. The *rim* serves on pale tissue,
where the judge cannot tell the beam from glare.

Lengths are pixels of a frame 360 high, and positions are x + iy.
"""

from typing import NamedTuple

from flimcart_firmware.beam.finder.beam_judge import log_odds
from flimcart_firmware.beam.finder.beam_shape import MIN_CONTRAST, Image, describe
from flimcart_firmware.beam.finder.spots import BROKEN_REACH, Part, Spot
from flimcart_firmware.beam.sighting import FOUND

CERTAIN = 8.0  # the judge's log-odds that need no second opinion
GLINT_RADIUS = 6.5  # glare is common below this size and beams are rare, so each pixel less costs 1
FOLLOW_FRAMES = 45  # for this long after a certain find, a blob like the last one and near it is favoured
FOLLOW_FAVOUR = 6.5
BROKEN_FAVOUR = 1.0  # for lying among glints of vivid blue, which the judge's rings may miss
MAX_FADE = 40  # grey levels of blue, from one frame to the next
COAST_FRAMES = 4  # a spot's travel is carried on over gaps this long
RIM_FRAMES = 20  # and for this long by the rim alone
PLAIN_RIM = 0.3  # of the way round
GLANCE_FRAMES = 5  # between two judgements of a sure spot
MIN_STEP, MAX_STEP = 1.5, 30  # of a moving spot, in a frame


class Find(NamedTuple):
    spot: Spot
    odds: float
    part: Part  # in which it was found
    judged: bool = True


def judge(part: Part, start: complex, scale: float) -> Find | None:
    """The blob near `start`, of about this radius, with the odds that it is a beam."""
    blob = describe(part.image, start - part.corner, scale)
    if blob is None:
        return None
    odds = log_odds(blob.features) - max(GLINT_RADIUS - blob.radius, 0)
    return Find(Spot(blob.centre + part.corner, blob.radius), odds, part)


def judge_at(part: Part, spot: Spot) -> Find | None:
    return judge(part, spot.centre, 1.4 * spot.reach)


def judge_as_broken(whole: Part, piece: Spot) -> list[Find]:
    """If this is one piece of a broken beam, the whole of it, judged at each size that it may have."""
    size = whole.image.shape[1], whole.image.shape[0]
    spot = Part.around(whole.image, size, piece, BROKEN_REACH).gathered(piece)
    if spot is None:
        return []
    finds = (judge(whole, spot.centre, reaches * spot.reach) for reaches in (1, 1.4, 2))
    return [find._replace(odds=find.odds + BROKEN_FAVOUR) for find in finds if find]


class SpotTrack:
    """Each frame, call `advance`, then the ways of seeing the spot, then `accept` if one did."""

    def __init__(self, number: int, spot: Spot) -> None:
        self.number = number
        self.spot = spot
        self.odds = FOUND
        self.unseen = 0  # frames since it was last seen
        self.on_instrument = self.faint = self.broken = False
        self._blue = 0.0
        self._step = 0j  # its travel in a frame
        self._sure_looks: tuple[float, float] | None = None  # its symmetry and brightness, if it was certain
        self._favoured_frames = self._unjudged_frames = 0

    @property
    def expected(self) -> Spot:
        return Spot(self.spot.centre + self._step * min(self.unseen, COAST_FRAMES), self.spot.radius)

    @property
    def moving(self) -> bool:
        return abs(self._step) > MIN_STEP

    @property
    def favoured(self) -> bool:
        return self._favoured_frames > 0 and self.unseen <= COAST_FRAMES

    def advance(self) -> None:
        self.unseen += 1
        self._favoured_frames -= 1

    def favour(self, find: Find) -> float:
        """The log-odds that a spot gains by carrying this track on, unless its light has gone."""
        carries_on = self.favoured and find.spot.continues(self.expected)
        return FOLLOW_FAVOUR if carries_on and find.part.blue(find.spot) > self._blue - MAX_FADE else 0

    def by_glance(self, frame: Image, size: tuple[int, int]) -> Find | None:
        if self._sure_looks is None or self.unseen > 1 or self._unjudged_frames >= GLANCE_FRAMES:
            return None
        symmetry, brightness = self._sure_looks
        expected = self.expected
        part = Part.around(frame, size, expected, 2.8 * expected.reach)
        spot = part.centred(expected)
        in_place = abs(spot.centre - expected.centre) < 0.4 * expected.reach
        if in_place and spot.symmetry > 0.8 * symmetry and 0.75 < part.brightness(spot) / brightness < 1.3:
            return Find(spot, self.odds, part, judged=False)
        return None

    def by_judge(self, frame: Image, size: tuple[int, int]) -> Find | None:
        if self.unseen > COAST_FRAMES:
            return None
        expected = self.expected
        part = Part.around(frame, size, expected, max(4 * expected.radius, 5.6 * expected.reach) + 8)
        find = judge_at(part, expected)
        return find and find._replace(odds=find.odds + self.favour(find))

    def by_rim(self, whole: Part) -> Find | None:
        """Much of a rim round the expected place is the spot's. So is a little, if it is of its size."""
        if not self.favoured or self._unjudged_frames >= RIM_FRAMES:
            return None
        expected = self.expected
        rim = whole.rim(expected.centre)
        if rim is None or abs(rim.centre - expected.centre) > 0.4 * rim.radius + 2 + 4 * rim.share:
            return None
        if rim.share > PLAIN_RIM and rim.radius > GLINT_RADIUS:
            return Find(Spot.within(rim), FOUND, whole, judged=False)
        if 0.5 < rim.radius / expected.radius < 1.4:
            return Find(Spot(rim.centre, expected.radius), FOUND, whole, judged=False)
        return None

    def accept(self, find: Find) -> None:
        """Take a find, already centred, as this frame's sight of the spot."""
        spot = find.spot
        certain = find.odds >= CERTAIN
        unfavoured_odds = find.odds - self.favour(find)
        self._blue = find.part.blue(spot)
        step = (spot.centre - self.spot.centre) / max(self.unseen, 1)
        self._step = step if 0 < self.unseen <= COAST_FRAMES and abs(step) < MAX_STEP else 0j
        if find.judged:
            brightness = find.part.brightness(spot)
            self._sure_looks = (spot.symmetry, brightness) if certain and brightness > MIN_CONTRAST else None
            self._unjudged_frames = 0
            if unfavoured_odds >= CERTAIN:
                self._favoured_frames = FOLLOW_FRAMES
        else:
            self._unjudged_frames += 1
            self._favoured_frames = max(self._favoured_frames, COAST_FRAMES)
        if not certain:
            self._sure_looks = None
        self.spot = spot
        self.odds = find.odds
        self.unseen = 0
