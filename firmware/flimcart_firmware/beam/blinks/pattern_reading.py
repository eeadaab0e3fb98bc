"""Reads a pattern of blinks back from the video: how late the video is, and which spots obeyed."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from flimcart_firmware.beam.blinks.blinker import Edge
from flimcart_firmware.beam.sighting import FOUND, LENIENT, MIN_DIP, Candidate, Sighting
from flimcart_protocol.blinks import estimate_delay_ns

_MOST_TRACKS = 5
_STRAY_FRAMES = 2  # a track that passed for the beam in no more than these has not obeyed
# Percentiles, over a pattern's frames:
_POORER_FRAMES = 25
_DARK_AND_LIT = (10, 80)
_TRIED_THRESHOLDS = (30, 40, 50)
_THRESHOLD_MARGIN = 2.0  # log-odds, below the beam's poorer frames


class PatternReading(NamedTuple):
    delay_ns: int
    obeyed: set[int]  # tracks
    threshold: float  # the judge's log-odds that this camera's beam passes


def read_pattern(
    edges: Sequence[Edge], frames: Sequence[Sighting], is_suspect: Callable[[Candidate], bool]
) -> Iterator[PatternReading | None]:
    """One result for each guess at the beam, so that the loop can spread the work over its passes."""
    for guess in _guesses(frames, is_suspect):
        seen = [(frame.arrival_ns, beam is not None) for frame, beam in zip(frames, guess, strict=True)]
        delay_ns = estimate_delay_ns(edges, seen)
        if delay_ns is None:
            yield None
            continue
        beams = [beam for beam in guess if beam]
        odds = [LENIENT if beam.odds is None else beam.odds for beam in beams]
        poorer_odds = np.percentile(odds, _POORER_FRAMES)
        threshold = float(np.clip(poorer_odds - _THRESHOLD_MARGIN, LENIENT, FOUND))
        frames_lit = Counter(beam.track for beam in beams)
        obeyed = {track for track, count in frames_lit.items() if count > _STRAY_FRAMES}
        yield PatternReading(delay_ns, obeyed, threshold)


def _guesses(
    frames: Sequence[Sighting], is_suspect: Callable[[Candidate], bool]
) -> Iterator[list[Candidate | None]]:
    """Each guess has the beam of every frame, or None where that frame seems dark."""
    # Usually the judge is right, but for what was in view in the dark.
    passing = [[each for each in frame.candidates if each.passes(FOUND)] for frame in frames]
    yield [_likeliest(each for each in spots if not is_suspect(each)) for spots in passing]

    # Or one spot's light blinks: a beam that the judge doubts, or that rests on a look-alike.
    merit: Counter[int] = Counter()
    for frame in frames:
        merit.update({each.track: round(each.odds - LENIENT) for each in frame.candidates if each.odds})
    for track, _ in merit.most_common(_MOST_TRACKS):
        spots = [frame.candidate(track) for frame in frames]
        dark, lit = np.percentile([spot.light for spot in spots if spot], _DARK_AND_LIT)
        if lit - dark >= MIN_DIP:
            yield [spot if spot and spot.light > (dark + lit) / 2 else None for spot in spots]

    # Or the beam crosses look-alikes, and loses its track there, but is a better likeness than they are.
    likeliest = [_likeliest(spots) for spots in passing]
    odds = [spot.odds for spot in likeliest if spot and spot.odds]
    if not odds:
        return
    for threshold in np.percentile(odds, _TRIED_THRESHOLDS):
        yield [spot if spot and spot.passes(threshold) else None for spot in likeliest]


def _likeliest(spots: Iterable[Candidate]) -> Candidate | None:
    return max(spots, key=lambda each: each.odds or 0, default=None)
