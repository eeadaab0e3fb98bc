"""Turns the video's sightings into dated places of the beam, blinking the laser to settle what is unsure.

| While                                           | The laser        | Which shows                         |
|-------------------------------------------------|------------------|-------------------------------------|
| The delay is unknown, or only look-alikes show  | Blinks a pattern | The delay, and this camera's beam   |
| A spot is unknown, or the beam has long rested  | Winks            | Which spots obey                    |
| The picture repeats                             | Winks            | Whether the video is frozen         |

A frame's *arrival* is its time stamp, and its *moment* is that less the video's delay.
"""

import math
from collections import deque
from collections.abc import Iterator

from flimcart_firmware.beam.blinks.beam_choice import BeamChoice, read_wink
from flimcart_firmware.beam.blinks.blinker import PATTERN_NS, Blinker
from flimcart_firmware.beam.blinks.pattern_reading import read_pattern
from flimcart_firmware.beam.sighting import FOUND, LENIENT, Advice, Candidate, Sighting
from flimcart_protocol.blinks import DOUBLED_NS, FROZEN_NS, MAX_DELAY_NS
from flimcart_protocol.messages import Beam, Blinks

_LAST_SPELL_NS = 150_000_000  # of light, to end a pattern
_USUAL_PERIOD_NS = 33_333_333
_VIDEO_LOST_NS = 1_000_000_000
_ONLY_LOOK_ALIKES_NS = 3_000_000_000
_WINK_PAUSE_NS = 1_000_000_000  # between winks, while the beam is being reported
# In frame periods. The short wink costs no point, but a camera with a long exposure may not show it.
_SHORT_WINK = 1.3
_LONG_WINK = 3.0
_SAME_PLACE = 0.003  # of the frame

Experiment = Iterator[Blinks | None]  # advanced once in each pass of the loop


class BeamTiming:
    """On each pass the loop calls `lit`, `see` for each new frame, and `advance`. It hands `advice` on."""

    def __init__(self) -> None:
        self.delay_ns: int | None = None
        self.has_video = False
        self.frozen = False
        self.obeyed_ns: int | None = None  # when the beam was last seen to obey the gate
        self.unseen_ns: int | None = None  # when a pattern last went unseen
        self._blinker = Blinker()
        self._choice = BeamChoice()
        self._experiment: Experiment | None = None
        self._emitting = False
        self._period_ns = _USUAL_PERIOD_NS  # the median of the latest frames'
        self._repeated = False  # the latest frame
        self._now_ns = 0
        self._frame_ns = 0  # when a frame last came
        self._changed_ns = 0  # the arrival of the last frame that differed
        self._beam_ns = 0  # when the beam was last seen, or sought afresh
        self._winked_ns = 0
        self._frames: deque[Sighting] = deque(maxlen=256)
        self._periods_ns: deque[int] = deque([_USUAL_PERIOD_NS], maxlen=9)
        self._last_xy: tuple[float, float] | None = None  # as last reported
        self._held_ns: deque[int] = deque(maxlen=32)  # the arrivals of repeated frames

    @property
    def measuring(self) -> bool:
        """Whether a pattern is under way, or its frames are awaited."""
        return self._blinker.pattern_began_ns is not None

    @property
    def threshold(self) -> float:
        """The judge's log-odds that this camera's beam passes."""
        return self._choice.threshold

    @property
    def advice(self) -> Advice:
        threshold = LENIENT if self.delay_ns is None or self.measuring else self.threshold
        return Advice(threshold, self._choice.beam, frozenset(self._choice.look_alikes))

    def blinking(self, now_ns: int) -> bool:
        """Whether a pattern still needs the gate to stay open."""
        began_ns = self._blinker.pattern_began_ns
        return began_ns is not None and now_ns - began_ns < PATTERN_NS + _LAST_SPELL_NS

    def forget(self) -> None:
        """Drop what the blinks have shown, since the video may now come through other equipment."""
        self.delay_ns = None
        self._blinker.pattern_began_ns = None
        self._experiment = None
        self._choice.threshold = FOUND

    def lit(self, now_ns: int, emitting: bool) -> bool:
        """What the aiming laser should do now. The caller switches it at once."""
        self._now_ns = now_ns
        if emitting and not self._emitting:
            self._beam_ns = now_ns
        self._emitting = emitting
        if emitting and self.has_video and not self.frozen and self._experiment is None:
            self._begin_experiment(now_ns)
        return self._blinker.switch(now_ns, emitting)

    def may_be_in_view(self, now_ns: int) -> bool:
        """Whether a frame that arrives now could show the beam, however late the video is."""
        return self.measuring or not self._blinker.was_dark(now_ns - MAX_DELAY_NS, now_ns)

    def see(self, now_ns: int, frame: Sighting) -> list[Beam]:
        """Take the next frame. Returns the messages for the host, which may be of earlier frames too."""
        self._now_ns = now_ns
        self._frame_ns = now_ns
        self.has_video = True
        self._watch_for_freeze(frame)
        is_doubled = frame.repeated and frame.arrival_ns - self._changed_ns <= DOUBLED_NS
        if is_doubled or not frame.searched:
            return []
        self._frames.append(frame)
        beams = self._report(frame)
        return beams if self.may_be_in_view(now_ns) else []

    def advance(self, now_ns: int) -> Blinks | None:
        """Carry on with any pattern or wink. Returns the message for the host as a pattern ends."""
        self._now_ns = now_ns
        if self.has_video and now_ns - self._frame_ns > _VIDEO_LOST_NS:
            self.has_video = False
            self.frozen = False
            self.forget()
        if self._experiment:
            try:
                return next(self._experiment)
            except StopIteration:
                self._experiment = None
        return None

    def _moments_ns(self, arrival_ns: int) -> tuple[int, int]:
        """The earliest and the latest light that a frame can show."""
        if self.delay_ns is None:
            return arrival_ns - MAX_DELAY_NS - self._period_ns, arrival_ns
        return arrival_ns - self.delay_ns - self._period_ns, arrival_ns - self.delay_ns + self._period_ns // 2

    def _watch_for_freeze(self, frame: Sighting) -> None:
        """A still scene can repeat exactly, once it is compressed. It is frozen if it misses a switch."""
        still_ns = frame.arrival_ns - self._changed_ns
        if not frame.repeated:
            longest_period_ns = DOUBLED_NS if self._repeated else FROZEN_NS
            if 0 < still_ns <= longest_period_ns:
                self._periods_ns.append(still_ns)
                self._period_ns = sorted(self._periods_ns)[(len(self._periods_ns) - 1) // 2]
            self._changed_ns = frame.arrival_ns
            self.frozen = False
        elif still_ns > FROZEN_NS:
            _, since_ns = self._moments_ns(self._changed_ns)
            until_ns, _ = self._moments_ns(frame.arrival_ns)
            if self._blinker.edges_between(since_ns, until_ns - self._period_ns):
                self.frozen = True
        self._repeated = frame.repeated

    def _report(self, frame: Sighting) -> list[Beam]:
        """Repeated frames are held back, and count only if the beam proves to have stayed where it was."""
        if self.frozen:
            self._last_xy = None
            return [self._message(frame.arrival_ns, None)]
        if frame.repeated:
            self._held_ns.append(frame.arrival_ns)
            return []
        beam = self._choose(frame)
        xy = beam.xy if beam and not beam.on_instrument else None
        is_winking = self._experiment is not None and not self.measuring
        if xy is None and is_winking and self._held_ns and self._last_xy:
            self._held_ns.append(frame.arrival_ns)  # the wink that proves it
            return []
        beams = []
        if self._held_ns and xy and self._last_xy and math.dist(xy, self._last_xy) < _SAME_PLACE:
            beams = [self._message(arrival_ns, xy) for arrival_ns in self._held_ns]
        beams.append(self._message(frame.arrival_ns, xy))
        self._held_ns.clear()
        self._last_xy = xy
        return beams

    def _choose(self, frame: Sighting) -> Candidate | None:
        earliest_ns, latest_ns = self._moments_ns(frame.arrival_ns)
        dark = self._blinker.was_dark(earliest_ns, latest_ns)
        switches = self._blinker.edges_between(earliest_ns - self._period_ns, latest_ns)
        just_lit = self.delay_ns is not None and len(switches) == 1 and switches[0].lit
        beam = self._choice.choose(frame, latest_ns, dark=dark, just_lit=just_lit)
        if beam:
            self._beam_ns = self._now_ns
            if just_lit:
                self.obeyed_ns = self._now_ns
        return self._choice.guess(frame) if self.delay_ns is None else beam

    def _message(self, arrival_ns: int, xy: tuple[float, float] | None) -> Beam:
        x, y = xy or (None, None)
        return Beam(device_ns=arrival_ns - (self.delay_ns or 0), video_delay_ns=self.delay_ns, x=x, y=y)

    def _begin_experiment(self, now_ns: int) -> None:
        if self.delay_ns is None or self._only_look_alikes_show(now_ns):
            self._blinker.pattern_began_ns = now_ns
            self._experiment = self._pattern(now_ns)
        elif self._wink_is_due(now_ns):
            self._experiment = self._winks()

    def _only_look_alikes_show(self, now_ns: int) -> bool:
        """One of them may be the beam after all: if the delay has changed, it seemed to disobey."""
        if now_ns - self._beam_ns < _ONLY_LOOK_ALIKES_NS or not self._frames:
            return False
        return any(each.passes(self.threshold) for each in self._frames[-1].candidates)

    def _wink_is_due(self, now_ns: int) -> bool:
        if not (self._frames and self._blinker.is_lit):
            return False
        latest_ns = self._frames[-1].arrival_ns
        may_be_frozen = latest_ns - self._changed_ns > FROZEN_NS
        if not (may_be_frozen or self._choice.in_doubt):
            return False
        shown_ns, _ = self._moments_ns(latest_ns)
        if self._blinker.edges[-1].device_ns > shown_ns:  # the last switch has yet to show
            return False
        return may_be_frozen or self._last_xy is None or now_ns - self._winked_ns > _WINK_PAUSE_NS

    def _pattern(self, began_ns: int) -> Experiment:
        """Waits for the pattern to show, learns from it, and ends with its `Blinks` for the host."""
        while self._now_ns - began_ns <= PATTERN_NS + MAX_DELAY_NS:
            yield None
        until_ns = self._now_ns
        edges = self._blinker.edges_between(began_ns, until_ns)
        frames = [frame for frame in self._frames if frame.arrival_ns >= began_ns]
        was_whole = any(edge_ns - began_ns >= PATTERN_NS for edge_ns, _ in edges)
        for reading in read_pattern(edges, frames, self._choice.is_suspect):
            if reading:
                self.delay_ns = reading.delay_ns
                self._choice.threshold = reading.threshold
                self._choice.obeyed(reading.obeyed, until_ns)
                self.obeyed_ns = until_ns
                break
            yield None
        else:
            if was_whole:
                self.unseen_ns = until_ns
        self._blinker.pattern_began_ns = None
        self._beam_ns = self._now_ns
        times_ns = tuple(edge.device_ns for edge in edges)
        lit = tuple(edge.lit for edge in edges)
        yield Blinks(edges_device_ns=times_ns, lit=lit, until_device_ns=until_ns)

    def _winks(self) -> Experiment:
        """A short wink, and a long one too if that dimmed nothing."""
        for periods in (_SHORT_WINK, _LONG_WINK):
            asked_ns = self._now_ns
            self._blinker.wink(round(periods * self._period_ns))
            while not (frames := self._frames_round_wink(asked_ns)):
                if not self._emitting:
                    return
                yield None
            self._winked_ns = self._now_ns
            if all(frame.repeated for frame in frames[1:]):
                return
            dimmed, steady = read_wink(frames)
            if dimmed or periods == _LONG_WINK:
                self._choice.obeyed(dimmed, frames[-1].arrival_ns)
                self._choice.disobeyed(steady)
                self._choice.in_doubt = False
                return

    def _frames_round_wink(self, asked_ns: int) -> list[Sighting]:
        """From the last frame before the wink to the first after it, or none until that has come."""
        edges = self._blinker.edges_between(asked_ns, self._now_ns)
        if len(edges) < 2:
            return []
        dark_ns = edges[0].device_ns
        lit_ns = edges[1].device_ns
        margin_ns = self._period_ns // 2
        frames: list[Sighting] = []
        for frame in reversed(self._frames):
            moment_ns = frame.arrival_ns - (self.delay_ns or 0)
            if moment_ns > lit_ns + margin_ns:
                frames = [frame]
            elif not frames:
                break
            else:
                frames.insert(0, frame)
                if moment_ns < dark_ns - margin_ns:
                    break
        return frames
