"""Live video from a camera, a stream or a looping file."""

import os
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from flimcart.clock import now_ns
from flimcart.errors import FlimcartError
from flimcart.threads import start_thread
from flimcart.video.capture_mode import CaptureMode
from flimcart.video.host_frame import HostFrame

TIMEOUT_MS = 5000
RETRY_S = 0.5
REOPEN_AFTER_DAMAGED = 30  # frames in a row

_USUAL_FPS = 30  # for a file that states none that can be believed
_HIGHEST_FPS = 240


class CaptureFeed:
    """OpenCV queues frames and dates them badly, so a thread reads each at once and stamps it."""

    def __init__(self, source: int | str | os.PathLike[str], mode: CaptureMode) -> None:
        self.name = str(source)
        self.dropped = 0
        self.damaged = 0
        self._damaged_run = 0
        self._failure: FlimcartError | None = None
        self._is_file = not self.name.isdecimal() and Path(self.name).is_file()
        self._newest: HostFrame | None = None
        self._changed = threading.Condition()
        self._closing = threading.Event()
        self._is_device = self.name.isdecimal() or Path(self.name).is_char_device()
        self._mode = mode
        self._mode_instead: str | None = None  # what the device gives, if it refuses the mode
        if mode != CaptureMode() and not self._is_device:
            raise FlimcartError(f"{self.name}: only a camera or capture card takes a size, rate or format")
        self._capture = self._open()
        if self._mode_instead:
            self._capture.release()
            raise FlimcartError(f"{self.name}: it has no such mode, and offers {self._mode_instead}")
        if not self._grab():
            raise FlimcartError(f"{self.name}: {self._why_no_frames()}")
        self._reader = start_thread("video", self._read, self._fail)

    def __iter__(self) -> Iterator[HostFrame]:
        """Frames until the source is closed. Raises FlimcartError if they stop coming."""
        while not self._closing.is_set():
            frame = self.read(TIMEOUT_MS / 1000)
            if frame:
                yield frame
            elif not self._closing.is_set():
                raise FlimcartError(f"{self.name}: the video has stopped: check its cable or its server")

    def read(self, timeout_s: float) -> HostFrame | None:
        """The newest frame not yet taken, or None if none comes in time."""
        with self._changed:
            self._changed.wait_for(lambda: self._newest or self._failure or self._closing.is_set(), timeout_s)
            frame = self._newest
            self._newest = None
        if frame is None and self._failure:
            cause = f"reading the video failed: {self._failure}; open it again"
            raise FlimcartError(f"{self.name}: {cause}") from self._failure
        return frame

    def close(self) -> None:
        with self._changed:
            self._closing.set()
            self._changed.notify_all()
        self._reader.join(2 * TIMEOUT_MS / 1000)

    def _open(self) -> cv2.VideoCapture:
        if self._is_device:
            if self.name.isdecimal():
                capture = cv2.VideoCapture(int(self.name))
            else:  # left to choose, OpenCV would try FFmpeg first, which takes no size
                capture = cv2.VideoCapture(self.name, cv2.CAP_V4L2)
            self._mode_instead = self._mode.apply(capture) if capture.isOpened() else None
            return capture
        if self._is_file or "://" in self.name:
            limits = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, TIMEOUT_MS, cv2.CAP_PROP_READ_TIMEOUT_MSEC, TIMEOUT_MS]
            return cv2.VideoCapture(self.name, cv2.CAP_FFMPEG, limits)
        return cv2.VideoCapture(self.name)

    def _why_no_frames(self) -> str:
        if self._is_file:
            return "not a video that OpenCV can decode, or it is damaged or not readable"
        if "://" in self.name:
            return "no video there: check the URL, and that its server is running"
        if self._is_device:
            return "no frames from this camera: check that it is plugged in, allowed and not in use"
        return "no such video file or camera"

    def _read(self) -> None:
        try:
            self._read_until_closed()
        finally:
            self._capture.release()

    def _fail(self, error: FlimcartError) -> None:
        with self._changed:
            self._failure = error
            self._changed.notify_all()

    def _read_until_closed(self) -> None:
        period_s = self._frame_period_s()
        due_s = time.monotonic()
        grabbed = True
        while not self._closing.is_set():
            if grabbed:
                self._decode(now_ns())
            if not grabbed or self._damaged_run >= REOPEN_AFTER_DAMAGED:
                self._capture.release()
                self._closing.wait(period_s if self._is_file else RETRY_S)
                self._capture = self._open()
                self._damaged_run = 0
            grabbed = self._grab()
            due_s = max(due_s + period_s, time.monotonic())
            self._closing.wait(due_s - time.monotonic())

    def _frame_period_s(self) -> float:
        """A file has to be paced. Any other source paces itself."""
        if not self._is_file:
            return 0.0
        fps = self._capture.get(cv2.CAP_PROP_FPS)
        return 1 / fps if 1 <= fps <= _HIGHEST_FPS else 1 / _USUAL_FPS

    def _grab(self) -> bool:
        try:
            return self._capture.grab()
        except cv2.error:  # some back ends decode here
            self.damaged += 1
            return False

    def _decode(self, host_ns: int) -> None:
        try:
            _, image = self._capture.retrieve()
        except cv2.error:  # an empty Motion JPEG buffer raises, where a garbled one gives None
            image = None
        if image is None:
            self.damaged += 1
            self._damaged_run += 1
            return
        self._damaged_run = 0
        with self._changed:
            if self._newest is not None:
                self.dropped += 1
            self._newest = HostFrame(np.asarray(image, np.uint8), host_ns)
            self._changed.notify_all()
