"""Decides which frames a recording keeps, so that a withdrawn scope stores no face or name band.

A frame is *vouched for* if it is known to show the case's tissue: the box sees the aiming beam in a scan, or
an overlay recognises the map. Those are always kept. A replay also needs some others: the background's, whose
blinks time the video; a scan's while its beam is hidden; and those just after a scan, since video lags. Each
of these is kept only if it looks like a frame that was vouched for: an earlier one, or the next, for which it
waits in memory.
"""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from flimcart.recording.video.encoder import Encoder, Frame, Segment
from flimcart.recording.video.likeness import Thumbnail, look_alike, thumbnail_of
from flimcart_protocol.blinks import MAX_DELAY_NS
from flimcart_protocol.codes import State

_LAG_NS = MAX_DELAY_NS + 200_000_000  # after a state has ended, its frames may go on coming for this long
_FLICKER_NS = 250_000_000  # a blink or a passing instrument hides the beam for less than this
_MAX_HELD_SEGMENTS = 32


class FrameKeeper:
    """One thread uses it. `write` gets each segment that is kept, in order. `left_out` counts the rest."""

    def __init__(self, write: Callable[[Segment], None]) -> None:
        self.left_out = 0
        self._write = write
        self._kept = Encoder()
        self._held = _HeldFrames()
        self._background_ns: int | None = None  # of the latest frame in a background
        self._scan_ns: int | None = None  # and in a scan
        self._tissue = _KnownTissue()

    def add(self, frame: Frame, host_ns: int, state: State | None, *, vouched_for: bool) -> None:
        """Keep the frame, hold it or leave it out. `state` is the cart's as the frame came."""
        if state == State.SCANNING:
            self._scan_ns = host_ns
        elif state == State.BACKGROUND:
            self._background_ns = host_ns
        if vouched_for:
            self._tissue.add(frame, host_ns)
            self._keep(frame, host_ns)
        elif _is_soon_after(host_ns, self._scan_ns) and self._tissue.is_in(frame, host_ns):
            self._keep(frame, host_ns)
        elif state == State.SCANNING or _is_soon_after(host_ns, self._background_ns):
            self.left_out += self._held.hold(frame, host_ns)
        else:
            self.left_out += 1

    def end_segment(self) -> None:
        segment = self._kept.finish()
        if segment:
            self._write(segment)

    def close(self) -> None:
        self.end_segment()
        self.left_out += sum(segment.frames for segment, _ in self._held.release())

    def _keep(self, frame: Frame, host_ns: int) -> None:
        """Keep this frame, and before it each held segment whose frames all look like it."""
        held = self._held.release()
        if held or self._kept.ends_before(frame, host_ns):
            self.end_segment()
        for segment, thumbnails in held:
            kept = thumbnail_of(frame)
            if all(look_alike(each, kept) for each in thumbnails):
                self._write(segment)
            else:
                self.left_out += segment.frames
        self._kept.add(frame, host_ns)


class _Dated(NamedTuple):
    frame: Frame
    host_ns: int


class _KnownTissue:
    """The vouched frames that others are compared with.

    The box's video may lag the host's, so the last frames to be vouched for may already show a withdrawal.
    The latest therefore serves only to bridge a flicker of the beam. Beyond that, the comparison is with a
    *settled* frame: one after which the vouching went on for longer than any video lags.
    """

    def __init__(self) -> None:
        self._latest: _Dated | None = None
        self._settling: _Dated | None = None
        self._settled: Frame | None = None

    def add(self, frame: Frame, host_ns: int) -> None:
        follows_a_gap = self._latest is None or host_ns - self._latest.host_ns > _FLICKER_NS
        self._latest = _Dated(frame, host_ns)
        if follows_a_gap or self._settling is None:
            self._settling = self._latest
            self._settled = frame  # the beam has come into view, so the scope is on its way in
        elif host_ns - self._settling.host_ns > MAX_DELAY_NS:
            self._settled = self._settling.frame
            self._settling = self._latest

    def is_in(self, frame: Frame, host_ns: int) -> bool:
        if self._latest is None or self._settled is None:
            return False
        is_a_flicker = host_ns - self._latest.host_ns <= _FLICKER_NS
        known = self._latest.frame if is_a_flicker else self._settled
        return look_alike(thumbnail_of(frame), thumbnail_of(known))


class _HeldFrames:
    """Frames that wait, compressed, to be compared with the next one that is kept."""

    def __init__(self) -> None:
        self._encoder = Encoder()
        self._thumbnails: list[Thumbnail] = []
        self._segments: deque[tuple[Segment, list[Thumbnail]]] = deque()

    def hold(self, frame: Frame, host_ns: int) -> int:
        """Returns how many old frames were dropped to make room."""
        if self._encoder.ends_before(frame, host_ns):
            self._end_segment()
        self._encoder.add(frame, host_ns)
        self._thumbnails.append(thumbnail_of(frame))
        if len(self._segments) <= _MAX_HELD_SEGMENTS:
            return 0
        oldest, _ = self._segments.popleft()
        return oldest.frames

    def release(self) -> list[tuple[Segment, list[Thumbnail]]]:
        """Give up all that is held: each segment, with its frames' thumbnails."""
        self._end_segment()
        segments = list(self._segments)
        self._segments.clear()
        return segments

    def _end_segment(self) -> None:
        segment = self._encoder.finish()
        if segment:
            self._segments.append((segment, self._thumbnails))
            self._thumbnails = []


def _is_soon_after(host_ns: int, since_ns: int | None) -> bool:
    return since_ns is not None and 0 <= host_ns - since_ns < _LAG_NS
