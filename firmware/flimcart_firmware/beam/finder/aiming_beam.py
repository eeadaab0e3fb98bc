"""Finds the spots that look like the blue aiming beam in the robot's video, and follows each of them.

Tissue reflects about as much blue as green, or less, so blue minus green ("blueness") shows the beam on
dark and on bright pink tissue alike. Blobs of blueness are the candidates, and `beam_judge` rates each.
Looks alone cannot tell the beam from a good likeness, so several spots are followed at once, and
`beam_choice` picks the one that obeys the laser.

Lengths are pixels of a frame 360 high, and positions are x + iy.
"""

from itertools import count

from flimcart_firmware.beam.finder.bare_tissue import BareTissue, halved, in_halved
from flimcart_firmware.beam.finder.beam_shape import Image
from flimcart_firmware.beam.finder.candidates import MAX_CANDIDATES, Start, candidates
from flimcart_firmware.beam.finder.pixels._rings import mean_blue
from flimcart_firmware.beam.finder.pixels._steel import lies_on_instrument
from flimcart_firmware.beam.finder.spot_track import (
    CERTAIN,
    GLINT_RADIUS,
    Find,
    SpotTrack,
    judge,
    judge_as_broken,
    judge_at,
)
from flimcart_firmware.beam.finder.spots import BROKEN_REACH, LOPSIDED, Part, Size, Spot, shrunk
from flimcart_firmware.beam.finder.tissue_motion import TissueWatch
from flimcart_firmware.beam.sighting import FOUND, LENIENT, Advice, Candidate, TissueMotion

_WORK_HEIGHT = 360
_NARROWEST = 32
_WIDEST = 8 * _WORK_HEIGHT
_MAX_TRACKS = 6
_KEPT_FRAMES = 15  # a track outlasts the longest blink
_MAX_LEAP = 64  # from where a lost track leads, to a spot that may carry it on
# While the beam is surely followed, the whole frame is searched only this often. More often while it
# stands still, since its track may have stuck to a look-alike that it crossed.
_SEARCH_FRAMES_MOVING = 15
_SEARCH_FRAMES_STILL = 5
_TISSUE_FRAMES = 6  # between two looks at the tissue
_LIGHT_REACH = 12  # half the side of the square in which a candidate's `light` is measured
_FAINT = 80  # a spot's brightness
_ROUND = 0.75  # and its symmetry

_Finds = dict[SpotTrack, Find]


class BeamFinder:
    """Takes BGR frames of any size. Give it one video's frames, in order."""

    def __init__(self) -> None:
        self.on_instrument = False  # the spot that `find` just gave lies on steel
        self.tissue_motion: TissueMotion | None = None  # if `follow` measured it in the latest frame
        self._numbers = count()
        self._likeliest: int | None = None
        self._unsearched_frames = 0
        self.forget()

    def forget(self) -> None:
        """Start afresh, after a break in the video."""
        self._tracks: list[SpotTrack] = []
        self._bare = BareTissue()
        self._tissue = TissueWatch()
        self._frames = 0

    def find(self, frame: Image) -> tuple[float, float] | None:
        """The pixel of the spot that is most like the beam, or None: for video with no laser to blink."""
        seen = [each for each in self.follow(frame, Advice(beam=self._likeliest)) if each.passes(FOUND)]
        best = max(seen, key=lambda each: each.odds or 0, default=None)
        self.on_instrument = best is not None and best.on_instrument
        if best is None:
            return None
        self._likeliest = best.track
        height, width, _ = frame.shape
        return best.xy[0] * width - 0.5, best.xy[1] * height - 0.5

    def follow(self, frame: Image, advice: Advice) -> tuple[Candidate, ...]:
        """Every spot that is being followed, whether or not this frame shows it."""
        size = _work_size(frame)
        for track in self._tracks:
            track.advance()
        finds = self._look_along_tracks(frame, size, advice)
        beam = self._track_numbered(advice.beam)
        if self._needs_whole_search(finds, beam):
            self._search_whole(Part(shrunk(frame, size), 0j), finds, advice)
        finds = self._accept(finds, frame, size)
        self.tissue_motion = None
        if self._frames % _TISSUE_FRAMES == 0:
            self._look_at_tissue(halved(frame, size), finds, beam)
        self._frames += 1
        self._forget_tracks(advice)
        return tuple(
            [_candidate(each, frame, size) for each in self._tracks if _is_inside(each.expected, size)]
        )

    def _track_numbered(self, number: int | None) -> SpotTrack | None:
        for track in self._tracks:
            if track.number == number:
                return track
        return None

    def _look_along_tracks(self, frame: Image, size: Size, advice: Advice) -> _Finds:
        """Seek each spot where its travel leads, the beam's first. No two tracks keep the same spot."""
        finds: _Finds = {}
        for track in sorted(self._tracks, key=lambda track: track.number != advice.beam):
            find = track.by_glance(frame, size) or track.by_judge(frame, size)
            # A look-alike that flickered in and out of being followed would have to be refuted each time.
            threshold = LENIENT if track.number in advice.look_alikes else advice.threshold
            if find is None or find.odds < threshold:
                continue
            other = _track_on(find.spot, finds)
            if other is None:
                finds[track] = find
            elif not other.expected.overlaps(find.spot):  # the other has strayed onto this one's spot
                del finds[other]
                finds[track] = find
            elif track.expected.overlaps(find.spot):  # they have met, and cannot be told apart when they part
                self._tracks.remove(track)
        return finds

    def _needs_whole_search(self, finds: _Finds, beam: SpotTrack | None) -> bool:
        self._unsearched_frames += 1
        if beam is None or beam not in finds or finds[beam].odds < CERTAIN:
            return True
        return self._unsearched_frames >= (_SEARCH_FRAMES_MOVING if beam.moving else _SEARCH_FRAMES_STILL)

    def _search_whole(self, whole: Part, finds: _Finds, advice: Advice) -> None:
        """Add to `finds` the spots that no track led to."""
        self._unsearched_frames = 0
        sure = [find.spot for find in finds.values() if find.odds >= CERTAIN]
        fresh = [start for start in candidates(whole.image, 2 * MAX_CANDIDATES) if _is_clear(start, sure)]
        for find in self._judge_all(whole, fresh[:MAX_CANDIDATES], advice.threshold):
            self._assign(find, finds, advice)
        for track in self._tracks:
            if track not in finds or finds[track].odds < FOUND:
                by_rim = track.by_rim(whole)
                if by_rim:
                    self._assign(by_rim, finds, advice)

    def _judge_all(self, whole: Part, starts: list[Start], threshold: float) -> list[Find]:
        """The blobs that pass, best first. The best that is in doubt is judged again from its own centre."""
        judged = (judge(whole, start.centre, start.radius) for start in starts)
        finds = [self._favoured(find) for find in judged if find]
        doubtful = [find for find in finds if LENIENT < find.odds < FOUND]
        if doubtful:
            spot = max(doubtful, key=lambda find: find.odds).spot
            again = judge_at(whole, spot)
            if again:
                finds.append(self._favoured(again))
            if all(find.odds < FOUND for find in finds):
                finds += map(self._favoured, judge_as_broken(whole, spot))
        return sorted((find for find in finds if find.odds >= threshold), key=lambda find: -find.odds)

    def _favoured(self, find: Find) -> Find:
        return find.favoured_by(max((track.favour(find) for track in self._tracks), default=0))

    def _assign(self, find: Find, finds: _Finds, advice: Advice) -> None:
        """Give a find to the track that has its spot, or else to the nearest lost one, or else a new one."""
        holder = _track_on(find.spot, finds)
        if holder:
            if find.odds > finds[holder].odds:
                finds[holder] = find
            return

        def leap(track: SpotTrack) -> float:
            return abs(track.expected.centre - find.spot.centre)

        def may_continue(track: SpotTrack) -> bool:
            if track.number in advice.look_alikes:  # it must not pass its bad name on to the beam
                return track.expected.overlaps(find.spot)
            return leap(track) < _MAX_LEAP

        lost = [track for track in self._tracks if track not in finds and may_continue(track)]
        if lost:
            track = min(lost, key=leap)
        else:
            track = SpotTrack(next(self._numbers), find.spot)
            self._tracks.append(track)
        finds[track] = find

    def _accept(self, finds: _Finds, frame: Image, size: Size) -> _Finds:
        """Give each find to its track, and return those that were taken."""
        accepted: _Finds = {}
        for track, find in finds.items():
            if find.judged or track.faint or track.on_instrument or find.odds < CERTAIN:
                find = self._examined(track, find, frame, size)
            is_new = track.unseen_frames == 0
            if is_new and track.broken and _track_on(find.spot, accepted):  # another piece of the same beam
                self._tracks.remove(track)
            else:
                track.accept(find)
                accepted[track] = find
        return accepted

    def _examined(self, track: SpotTrack, find: Find, frame: Image, size: Size) -> Find:
        """Centre the find exactly, and note on its track what it is like and what it lies on."""
        part = find.part
        spot = find.spot
        if find.judged:
            spot = part.centred(spot)
            pieces = None
            if spot.symmetry < LOPSIDED:
                pieces = Part.around(frame, size, spot, BROKEN_REACH).gathered(spot)
            track.broken = pieces is not None
            spot = pieces or spot
            is_wide_and_uneven = spot.radius > GLINT_RADIUS and spot.symmetry < _ROUND
            track.faint = is_wide_and_uneven and part.brightness(spot) < _FAINT
        if track.faint:
            spot = self._bare.centred(frame, size, spot)
        if find.judged or find.odds < CERTAIN or track.on_instrument:
            zoom = len(frame) / _WORK_HEIGHT
            track.on_instrument = lies_on_instrument(
                frame, zoom, part.image, part.corner, spot.centre, spot.radius
            )
        return Find(spot, find.odds, part, find.judged)

    def _look_at_tissue(self, picture: Image, finds: _Finds, beam: SpotTrack | None) -> None:
        self._bare.add(picture, [track.spot for track in finds])
        self.tissue_motion = self._tissue.measure(picture, in_halved(beam.expected.centre) if beam else None)

    def _forget_tracks(self, advice: Advice) -> None:
        kept = [track for track in self._tracks if track.unseen_frames <= _KEPT_FRAMES]
        kept.sort(key=lambda track: (track.number != advice.beam, -track.odds))
        self._tracks = kept[:_MAX_TRACKS]


def _work_size(frame: Image) -> Size:
    """The size at which a frame is searched. Its width is even, so that it can be halved."""
    height, width, _ = frame.shape
    work_width = 2 * round(width * _WORK_HEIGHT / height / 2)
    return min(max(work_width, _NARROWEST), _WIDEST), _WORK_HEIGHT


def _track_on(spot: Spot, finds: _Finds) -> SpotTrack | None:
    """The track that has already found this spot."""
    for track, find in finds.items():
        if find.spot.overlaps(spot):
            return track
    return None


def _is_clear(start: Start, spots: list[Spot]) -> bool:
    return all(abs(start.centre - spot.centre) > spot.radius for spot in spots)


def _is_inside(spot: Spot, size: Size) -> bool:
    return 0 <= spot.centre.real + 0.5 <= size[0] and 0 <= spot.centre.imag + 0.5 <= size[1]


def _candidate(track: SpotTrack, frame: Image, size: Size) -> Candidate:
    centre = track.expected.centre
    x = float(centre.real + 0.5) / size[0]
    y = float(centre.imag + 0.5) / size[1]
    height, width, _ = frame.shape
    light_side = 2 * (_LIGHT_REACH * height // _WORK_HEIGHT + 1)
    light = mean_blue(frame, complex(x * width - 0.5, y * height - 0.5), light_side)
    odds = None if track.unseen_frames else track.odds
    return Candidate(track.number, (x, y), odds, light, track.on_instrument, track.broken)
