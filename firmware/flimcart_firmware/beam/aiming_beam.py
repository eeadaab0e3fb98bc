"""Finds the blue aiming beam in a frame of the robot's video.

Tissue reflects about as much blue as green, or less, so blue minus green ("blueness") shows the beam on
dark and on bright pink tissue alike. Blobs of blueness are the candidates, and `beam_judge` picks one.
"""

from collections.abc import Iterable

import cv2
import numpy as np

from flimcart_firmware.beam.bare_tissue import BareTissue
from flimcart_firmware.beam.beam_judge import log_odds
from flimcart_firmware.beam.beam_shape import MIN_CONTRAST, Image, describe
from flimcart_firmware.beam.rim import is_unmistakable
from flimcart_firmware.beam.spots import LOPSIDED, Part, Spot, candidates
from flimcart_firmware.beam.surroundings import lies_on_instrument, tissue_redness

WORK_HEIGHT = 360
FOUND = 3.8  # the judge's log-odds that make a find
CERTAIN = 10.0  # and that end the search
DOUBTFUL = -5.0  # and that earn the best blob a second look, from its own centre
GLINT_RADIUS = 6.5  # glare is common below this size and beams are rare, so each pixel less costs 1
FOLLOW_FRAMES = 45  # for this long after a certain find, a blob like the last one and near it is favoured
FOLLOW_FAVOUR = 4.5
COAST_FRAMES = 4  # the track is carried on over gaps this long
RIM_FRAMES = 20  # and for this long by the beam's rim alone
PLAIN_RIM = 0.3  # of the way round
FAINT, ROUND = 80, 0.75  # a spot's brightness and symmetry
GLANCE_FRAMES = 5  # between two judgements of a sure beam
REDNESS_FRAMES = 60
MIN_STEP, MAX_STEP = 1.5, 30  # a frame; a spot that travels is followed even if it is not certain


class BeamFinder:
    """Finds the beam in BGR frames of any size. Give it one video's frames, in order.

    It looks first where the beam's track leads, and in the whole frame only when that fails.
    `on_instrument` is whether the spot just found lies on steel: a reflection, or a beam off the tissue.
    """

    def __init__(self) -> None:
        self.on_instrument = False
        self._last: Spot | None = None
        self._judged: tuple[float, float] | None = None  # the symmetry and brightness of a sure beam
        self._step = 0j  # a frame
        self._bare, self._faint = BareTissue(), False
        self._tissue_redness = 0.0
        self._unseen = self._follow = self._unjudged = self._frames = 0

    def find(self, frame: Image) -> tuple[float, float] | None:
        """The centre of the beam's spot in pixels, or None if there is none."""
        height, width = frame.shape[:2]
        size = (min(max(round(width * WORK_HEIGHT / height / 2) * 2, 32), 8 * WORK_HEIGHT), WORK_HEIGHT)
        last = self._last if self._unseen < COAST_FRAMES else None
        self._unseen, self._follow, self._frames = self._unseen + 1, self._follow - 1, self._frames + 1
        expected = (
            Spot(last.centre + self._step * self._unseen, last.radius) if last and self._follow > 0 else None
        )
        spot = self._glance(frame, size, expected) or self._look(frame, size, expected)
        if spot and self._faint:
            spot = self._bare.centred(frame, size, spot)
        self._bare.add(frame, size, spot)
        if spot is None:
            self.on_instrument, self._judged = False, None
            return None
        near = last and abs(spot.centre - last.centre) < MAX_STEP * self._unseen
        step = (spot.centre - last.centre) / self._unseen if last and near else 0j
        # A lopsided spot's centre is unsure, and one bad step would lead the search astray.
        self._step = (step + self._step) / 2 if step and self._step and spot.symmetry < LOPSIDED else step
        if last and not self._unjudged and spot.continues(last) and abs(self._step) > MIN_STEP:
            self._follow = max(self._follow, RIM_FRAMES)
        self._last, self._unseen = spot, 0
        x, y = (spot.centre.real + 0.5) * width / size[0], (spot.centre.imag + 0.5) * height / size[1]
        return (x - 0.5, y - 0.5) if 0 <= x <= width and 0 <= y <= height else None

    def _glance(self, frame: Image, size: tuple[int, int], expected: Spot | None) -> Spot | None:
        """For a few frames after a sure find, a spot that is in its place and looks the same is the beam."""
        if not (expected and self._judged and self._unjudged < GLANCE_FRAMES):
            return None
        part, (symmetry, brightness) = Part.around(frame, size, expected, 2.8 * expected.reach), self._judged
        spot = part.centred(expected)
        in_place = abs(spot.centre - expected.centre) < 0.4 * expected.reach
        if not (
            in_place and spot.symmetry > 0.8 * symmetry and 0.75 < part.brightness(spot) / brightness < 1.3
        ):
            return None
        self._unjudged += 1
        return spot

    def _look(self, frame: Image, size: tuple[int, int], expected: Spot | None) -> Spot | None:
        odds, spot, starts, self._judged, self._faint = -np.inf, None, [], None, False
        if expected:
            part = Part.around(frame, size, expected, max(4 * expected.radius, 5.6 * expected.reach) + 8)
            odds, spot = self._judge(part, [_around(expected)], expected)
        if odds < CERTAIN:
            part = Part(np.asarray(cv2.resize(frame, size), np.uint8), 0j)
            starts = list(candidates(part.image))
            rival = self._judge(part, starts, expected)
            odds, spot = rival if rival[0] > odds else (odds, spot)
            if spot and odds < FOUND:
                odds, spot = self._judge(part, [_around(spot)], expected)
        if spot and odds >= FOUND:
            spot, self._unjudged = part.centred(spot), 0
            brightness = part.brightness(spot)
            self._faint = brightness < FAINT and spot.radius > GLINT_RADIUS and spot.symmetry < ROUND
            if odds >= CERTAIN and brightness > MIN_CONTRAST:
                self._judged = spot.symmetry, brightness
        elif expected and self._unjudged < RIM_FRAMES and (spot := _by_its_rim(part, expected)):
            self._unjudged += 1
        elif spot := _on_pale_tissue(part, starts):
            self._unjudged, self._follow = 0, max(self._follow, COAST_FRAMES)
        else:
            return None
        if not self._tissue_redness or self._frames > REDNESS_FRAMES:
            self._tissue_redness, self._frames = tissue_redness(frame), 0
        self.on_instrument = lies_on_instrument(
            part.image, spot.centre - part.corner, spot.radius, self._tissue_redness
        )
        if self.on_instrument:
            self._judged = None
        return spot

    def _judge(
        self, part: Part, starts: Iterable[tuple[complex, float]], expected: Spot | None
    ) -> tuple[float, Spot | None]:
        best: tuple[float, Spot | None] = DOUBTFUL, None
        for start, scale in starts:
            if (blob := describe(part.image, start - part.corner, scale)) is None:
                continue
            odds = log_odds(blob.features) - max(GLINT_RADIUS - blob.radius, 0)
            if odds >= CERTAIN:
                self._follow = FOLLOW_FRAMES
            spot = Spot(blob.centre + part.corner, blob.radius)
            odds += FOLLOW_FAVOUR if expected and spot.continues(expected) else 0
            best = (odds, spot) if odds > best[0] else best
            if odds >= CERTAIN:
                break
        return best


def _around(spot: Spot) -> tuple[complex, float]:
    return spot.centre, 1.4 * spot.reach


def _by_its_rim(part: Part, expected: Spot) -> Spot | None:
    """Much of a rim round the expected place is the beam's. So is a little, if it is of the beam's size."""
    rim = part.rim(expected.centre)
    if rim is None or abs(rim.centre - expected.centre) > 0.4 * rim.radius + 2 + 4 * rim.share:
        return None
    if rim.share > PLAIN_RIM and rim.radius > GLINT_RADIUS:
        return Spot.within(rim)
    return Spot(rim.centre, expected.radius) if 0.5 < rim.radius / expected.radius < 1.4 else None


def _on_pale_tissue(whole: Part, starts: Iterable[tuple[complex, float]]) -> Spot | None:
    rims = (whole.rim(start) for start, _ in starts)
    rim = next((rim for rim in rims if rim and is_unmistakable(whole.image, rim)), None)
    return rim and Spot.within(rim)
