"""Finds the spots that look like the blue aiming beam in the robot's video, and follows each of them.

Tissue reflects about as much blue as green, or less, so blue minus green ("blueness") shows the beam on
dark and on bright pink tissue alike. Blobs of blueness are the candidates, and `beam_judge` rates each.
Looks alone cannot tell the beam from a good likeness, so several spots are followed at once, and
`beam_choice` picks the one that obeys the laser.

Lengths are pixels of a frame 360 high, and positions are x + iy.
"""

from collections.abc import Iterable
from itertools import count, islice

import cv2
import numpy as np

from flimcart_firmware.beam.finder.bare_tissue import BareTissue
from flimcart_firmware.beam.finder.beam_shape import Image
from flimcart_firmware.beam.finder.spot_track import (
    CERTAIN,
    GLINT_RADIUS,
    Find,
    SpotTrack,
    judge,
    judge_as_broken,
    judge_at,
)
from flimcart_firmware.beam.finder.spots import BROKEN_REACH, LOPSIDED, MAX_CANDIDATES, Part, Spot, candidates
from flimcart_firmware.beam.finder.surroundings import lies_on_instrument
from flimcart_firmware.beam.sighting import FOUND, LENIENT, Advice, Candidate

WORK_HEIGHT = 360
MAX_TRACKS = 6
KEPT_FRAMES = 15  # a track outlasts the longest blink
MAX_LEAP = 64  # from where a lost track leads, to a spot that may carry it on
# While the beam is surely followed, the whole frame is searched only this often. More often while it
# stands still, since its track may have stuck to a look-alike that it crossed.
SEARCH_FRAMES_MOVING, SEARCH_FRAMES_STILL = 15, 5
LIGHT_REACH = 12  # half the side of the square in which a candidate's `light` is measured
FAINT, ROUND = 80, 0.75  # a spot's brightness and symmetry


class BeamFinder:
    """Takes BGR frames of any size. Give it one video's frames, in order."""

    def __init__(self) -> None:
        self.on_instrument = False  # the spot that `find` just gave lies on steel
        self._tracks: list[SpotTrack] = []
        self._numbers = count()
        self._likeliest: int | None = None
        self._bare = BareTissue()
        self._unsearched_frames = 0

    def forget(self) -> None:
        """For a break in the video."""
        self._tracks = []
        self._bare = BareTissue()

    def find(self, frame: Image) -> tuple[float, float] | None:
        """The pixel of the spot that is most like the beam, or None: for video with no laser to blink."""
        seen = [each for each in self.follow(frame, Advice(beam=self._likeliest)) if each.passes(FOUND)]
        best = max(seen, key=lambda each: each.odds or 0, default=None)
        self.on_instrument = best is not None and best.on_instrument
        if best is None:
            return None
        self._likeliest = best.track
        return best.xy[0] * frame.shape[1] - 0.5, best.xy[1] * frame.shape[0] - 0.5

    def follow(self, frame: Image, advice: Advice) -> tuple[Candidate, ...]:
        """Every spot that is being followed, whether or not this frame shows it."""
        height, width = frame.shape[:2]
        size = (min(max(round(width * WORK_HEIGHT / height / 2) * 2, 32), 8 * WORK_HEIGHT), WORK_HEIGHT)
        for track in self._tracks:
            track.advance()
        finds = self._look_along_tracks(frame, size, advice)
        if self._needs_whole_search(finds, advice):
            self._search_whole(Part(np.asarray(cv2.resize(frame, size), np.uint8), 0j), finds, advice)
        for track, find in finds.items():
            self._accept(track, find, frame, size)
        self._bare.add(frame, size, [track.spot for track in finds])
        self._forget_tracks(advice)
        in_view = (track for track in self._tracks if _is_inside(track.expected, size))
        return tuple(_candidate(track, frame, size) for track in in_view)

    def _look_along_tracks(
        self, frame: Image, size: tuple[int, int], advice: Advice
    ) -> dict[SpotTrack, Find]:
        """Seek each spot where its travel leads. No two tracks keep the same spot."""
        finds: dict[SpotTrack, Find] = {}
        for track in sorted(self._tracks, key=lambda track: track.number != advice.beam):
            find = track.by_glance(frame, size) or track.by_judge(frame, size)
            # A look-alike that flickered in and out of being followed would have to be refuted each time.
            threshold = LENIENT if track.number in advice.look_alikes else advice.threshold
            if find is None or find.odds < threshold:
                continue
            other = next((other for other in finds if finds[other].spot.overlaps(find.spot)), None)
            if other is None:
                finds[track] = find
            elif not other.expected.overlaps(find.spot):  # the other has strayed onto this one's spot
                del finds[other]
                finds[track] = find
            elif track.expected.overlaps(find.spot):  # they have met, and cannot be told apart when they part
                self._tracks.remove(track)
        return finds

    def _needs_whole_search(self, finds: dict[SpotTrack, Find], advice: Advice) -> bool:
        self._unsearched_frames += 1
        beam = next((track for track in finds if track.number == advice.beam), None)
        if beam is None or finds[beam].odds < CERTAIN:
            return True
        return self._unsearched_frames >= (SEARCH_FRAMES_MOVING if beam.moving else SEARCH_FRAMES_STILL)

    def _search_whole(self, whole: Part, finds: dict[SpotTrack, Find], advice: Advice) -> None:
        """Add to `finds` the spots that no track led to."""
        self._unsearched_frames = 0
        sure = [find.spot for find in finds.values() if find.odds >= CERTAIN]
        starts = (start for start in candidates(whole.image, 2 * MAX_CANDIDATES) if _is_clear(start[0], sure))
        fresh = list(islice(starts, MAX_CANDIDATES))
        for find in self._judge_all(whole, fresh, advice.threshold):
            self._assign(find, finds, advice)
        for track in self._tracks:
            is_found = track in finds and finds[track].odds >= FOUND
            if not is_found and (by_rim := track.by_rim(whole)):
                self._assign(by_rim, finds, advice)

    def _judge_all(self, whole: Part, starts: list[tuple[complex, float]], threshold: float) -> list[Find]:
        """The blobs that pass, best first. The best that is in doubt is judged again from its own centre."""
        finds = [self._favoured(find) for start in starts if (find := judge(whole, *start))]
        doubtful = [find for find in finds if LENIENT < find.odds < FOUND]
        if doubtful:
            spot = max(doubtful, key=lambda find: find.odds).spot
            if again := judge_at(whole, spot):
                finds.append(self._favoured(again))
            if all(find.odds < FOUND for find in finds):
                finds += map(self._favoured, judge_as_broken(whole, spot))
        return sorted((find for find in finds if find.odds >= threshold), key=lambda find: -find.odds)

    def _favoured(self, find: Find) -> Find:
        return find._replace(odds=find.odds + max((each.favour(find) for each in self._tracks), default=0))

    def _assign(self, find: Find, finds: dict[SpotTrack, Find], advice: Advice) -> None:
        """Give a find to the track that has its spot, or else to the nearest lost one, or else a new one."""
        for track, other in finds.items():
            if other.spot.overlaps(find.spot):
                finds[track] = find if find.odds > other.odds else other
                return

        def leap(track: SpotTrack) -> float:
            return abs(track.expected.centre - find.spot.centre)

        def may_continue(track: SpotTrack) -> bool:
            if track.number in advice.look_alikes:  # it must not pass its bad name on to the beam
                return track.expected.overlaps(find.spot)
            return leap(track) < MAX_LEAP

        lost = [track for track in self._tracks if track not in finds and may_continue(track)]
        if not lost:
            lost = [SpotTrack(next(self._numbers), find.spot)]
            self._tracks += lost
        finds[min(lost, key=leap)] = find

    def _accept(self, track: SpotTrack, find: Find, frame: Image, size: tuple[int, int]) -> None:
        """Centre the find exactly, and see what it lies on."""
        part, spot = find.part, find.spot
        if find.judged:
            spot = part.centred(spot)
            pieces = None
            if spot.symmetry < LOPSIDED:
                pieces = Part.around(frame, size, spot, BROKEN_REACH).gathered(spot)
            track.broken = pieces is not None
            spot = pieces or spot
            track.faint = (
                part.brightness(spot) < FAINT and spot.radius > GLINT_RADIUS and spot.symmetry < ROUND
            )
        if track.faint:
            spot = self._bare.centred(frame, size, spot)
        if find.judged or find.odds < CERTAIN or track.on_instrument:
            track.on_instrument = lies_on_instrument(frame, part.image, part.corner, spot.centre, spot.radius)
        track.accept(find._replace(spot=spot))

    def _forget_tracks(self, advice: Advice) -> None:
        kept = [track for track in self._tracks if track.unseen <= KEPT_FRAMES]
        kept.sort(key=lambda track: (track.number != advice.beam, -track.odds))
        self._tracks = kept[:MAX_TRACKS]


def _is_clear(place: complex, spots: Iterable[Spot]) -> bool:
    return all(abs(place - spot.centre) > spot.radius for spot in spots)


def _is_inside(spot: Spot, size: tuple[int, int]) -> bool:
    return 0 <= spot.centre.real + 0.5 <= size[0] and 0 <= spot.centre.imag + 0.5 <= size[1]


def _candidate(track: SpotTrack, frame: Image, size: tuple[int, int]) -> Candidate:
    centre = track.expected.centre
    x = float(centre.real + 0.5) / size[0]
    y = float(centre.imag + 0.5) / size[1]
    height, width = frame.shape[:2]
    reach = LIGHT_REACH * height // WORK_HEIGHT + 1
    row = int(y * height)
    column = int(x * width)
    around = frame[max(row - reach, 0) : row + reach, max(column - reach, 0) : column + reach]
    odds = None if track.unseen else track.odds
    return Candidate(track.number, (x, y), odds, cv2.mean(around)[0], track.on_instrument, track.broken)
