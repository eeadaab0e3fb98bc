"""A recording's video, in step with its replay."""

import time
from collections.abc import Iterator

from flimcart.errors import RecordingError
from flimcart.recording.replay import Replay, playing
from flimcart.video.host_frame import HostFrame

_WAIT_S = 0.1  # after which iteration looks again at whether it has been closed


class ReplayFeed:
    """Frames keep their recorded `host_ns`. Iteration ends with the last one."""

    def __init__(self, source: str) -> None:
        self.name = str(source)
        self.dropped = 0
        self.damaged = 0
        self._ended = False
        self._replay: Replay | None = None
        if playing(self.name):
            self._follow()

    def __iter__(self) -> Iterator[HostFrame]:
        while not self._ended:
            frame = self._next(_WAIT_S)
            if frame:
                yield frame

    def read(self, timeout_s: float) -> HostFrame | None:
        frame = self._next(timeout_s)
        if self._ended:
            time.sleep(timeout_s)  # as a camera that has gone quiet
        return frame

    def close(self) -> None:
        self._ended = True
        if self._replay:
            self._replay.hold_for_video(False)

    def _next(self, timeout_s: float) -> HostFrame | None:
        if self._ended:
            return None
        replay = self._replay or self._follow()
        try:
            number = replay.next_frame(timeout_s)
        except EOFError:
            self._ended = True
            number = None
        self.dropped = replay.frames_skipped
        if number is None:
            return None
        bgr = replay.recording.frame(number)
        if bgr is None:
            self.damaged += 1
            return None
        return HostFrame(bgr, replay.recording.frames_host_ns[number])

    def _follow(self) -> Replay:
        """Join the replay of the same file. Raises RecordingError if there is none, or it has no video."""
        replay = playing(self.name)
        if not replay:
            raise RecordingError(f"{self.name}: its video plays with its cart: connect to the same URL first")
        if not replay.recording.frames_host_ns:
            raise RecordingError(f"{replay.recording.path}: it was recorded with no video")
        replay.hold_for_video(True)
        self._replay = replay
        return replay
