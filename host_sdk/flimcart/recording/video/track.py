"""Takes the application's frames without holding it up, and stores them on the recorder's thread."""

import queue
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from flimcart.recording.layout import LinkDown, status_in
from flimcart.recording.video.beam_watch import BeamWatch
from flimcart_protocol.codes import State
from flimcart_protocol.messages import Message

if TYPE_CHECKING:
    from flimcart.recording.video.encoder import Segment

MAX_WAITING_FRAMES = 16

_POLL_S = 0.05
_SEGMENT_S = 0.5  # a segment is written by then, even if no frame comes to end it
_JUDGEMENT_WAIT_S = 0.2  # a frame may be recorded before the overlay has seen it
_MAX_JUDGEMENTS = 256


class _Offered(NamedTuple):
    frame: NDArray[np.uint8]
    host_ns: int
    state: State | None  # the cart's as the frame came; None while the link is down
    beam_is_missing: bool
    offered_s: float


class VideoTrack:
    """A recording's video. `stored` and `left_out` count its frames.

    The application calls `offer` and `judge`, the cart's reading thread `add_message`, and the recorder's own
    thread `run`.
    """

    def __init__(self, write: Callable[[bytes], None], state: State, *, all_frames: bool) -> None:
        self.stored = 0
        self.left_out = 0
        self.waiting: queue.Queue[_Offered] = queue.Queue(MAX_WAITING_FRAMES)
        self._write = write
        self._all_frames = all_frames
        self._state: State | None = state
        self._beam = BeamWatch()
        self._stored_s = 0.0
        self._judgements: deque[tuple[int, bool]] = deque(maxlen=_MAX_JUDGEMENTS)
        self._judged = threading.Condition()

    def add_message(self, message: Message) -> None:
        """Follow the cart's state, and whether it sees the beam."""
        self._beam.add_message(message)
        status = status_in(message)
        if status:
            self._state = status.state
        elif isinstance(message, LinkDown):
            self._state = None

    def offer(self, frame: NDArray[np.uint8], host_ns: int) -> bool:
        """Queue a copy of the frame. Returns False if there is no room for it."""
        offered = _Offered(frame.copy(), host_ns, self._state, self._beam.is_missing, time.monotonic())
        try:
            self.waiting.put_nowait(offered)
        except queue.Full:
            return False
        return True

    def judge(self, host_ns: int, shows_tissue: bool) -> None:
        """Note an overlay's word on whether the frame of this moment shows the case's tissue."""
        with self._judged:
            self._judgements.append((host_ns, shows_tissue))
            self._judged.notify()

    def run(self, closing: threading.Event) -> None:
        """Store frames until `closing` is set and none waits."""
        offered = self._next()
        while not (offered or closing.is_set()):
            offered = self._next()
        if offered is None and self.waiting.empty():
            return
        from flimcart.recording.video.keeper import FrameKeeper  # only a program with video loads OpenCV

        keeper = FrameKeeper(self._store)
        self._stored_s = time.monotonic()
        while offered or not (closing.is_set() and self.waiting.empty()):
            if offered:
                vouched_for = self._is_vouched_for(offered)
                keeper.add(offered.frame, offered.host_ns, offered.state, vouched_for=vouched_for)
                self.left_out = keeper.left_out
            if time.monotonic() - self._stored_s > _SEGMENT_S + _POLL_S:
                keeper.end_segment()
                self._stored_s = time.monotonic()
            offered = self._next()
        keeper.close()
        self.left_out = keeper.left_out

    def _next(self) -> _Offered | None:
        try:
            return self.waiting.get(timeout=_POLL_S)
        except queue.Empty:
            return None

    def _store(self, segment: "Segment") -> None:
        self._write(segment.chunk)
        self.stored += segment.frames
        self._stored_s = time.monotonic()

    def _is_vouched_for(self, offered: _Offered) -> bool:
        if self._all_frames:
            return True
        if offered.state == State.SCANNING and not offered.beam_is_missing:
            return True
        return self._shows_tissue(offered)

    def _shows_tissue(self, offered: _Offered) -> bool:
        """Whether an overlay found the case's tissue in this frame. It waits a moment for its word.

        An overlay may skip frames. Such a frame counts if those on both sides of it show the tissue.
        """

        def settled() -> bool:
            if not self._judgements:
                return True
            latest_ns, shows_tissue = self._judgements[-1]
            return latest_ns >= offered.host_ns or not shows_tissue

        with self._judged:
            self._judged.wait_for(settled, offered.offered_s + _JUDGEMENT_WAIT_S - time.monotonic())
            before = [shows for host_ns, shows in self._judgements if host_ns <= offered.host_ns]
            after = [shows for host_ns, shows in self._judgements if host_ns >= offered.host_ns]
        return bool(before and after and before[-1] and after[0])
