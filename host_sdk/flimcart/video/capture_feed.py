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
from flimcart.video.capture_mode import CaptureMode
from flimcart.video.host_frame import HostFrame

TIMEOUT_MS = 5000
RETRY_S = 0.5


class CaptureFeed:
    """OpenCV queues frames and dates them badly, so a thread reads each at once and stamps it."""

    def __init__(self, source: int | str | os.PathLike[str], mode: CaptureMode) -> None:
        self.name = str(source)
        self.dropped = 0
        self._is_file = not self.name.isdecimal() and Path(self.name).is_file()
        self._newest: HostFrame | None = None
        self._changed = threading.Condition()
        self._closing = threading.Event()
        self._is_device = self.name.isdecimal() or Path(self.name).is_char_device()
        self._mode = mode
        self._instead: str | None = None
        if mode != CaptureMode() and not self._is_device:
            raise FlimcartError(f"{self.name}: only a camera or capture card takes a size, rate or format")
        capture = self._open()
        if self._instead:
            capture.release()
            raise FlimcartError(f"{self.name}: it has no such mode, and offers {self._instead}")
        if not capture.grab():
            raise FlimcartError(f"{self.name}: {self._cause()}")
        self._reader = threading.Thread(
            target=self._read, args=(capture,), name="flimcart video", daemon=True
        )
        self._reader.start()

    def __iter__(self) -> Iterator[HostFrame]:
        """Frames until the source is closed. Raises FlimcartError if they stop coming."""
        while not self._closing.is_set():
            if frame := self.read(TIMEOUT_MS / 1000):
                yield frame
            elif not self._closing.is_set():
                raise FlimcartError(f"{self.name}: the video has stopped: check its cable or its server")

    def read(self, timeout_s: float) -> HostFrame | None:
        """The newest frame not yet taken, or None if none comes in time."""
        with self._changed:
            self._changed.wait_for(lambda: self._newest or self._closing.is_set(), timeout_s)
            frame, self._newest = self._newest, None
        return frame

    def close(self) -> None:
        with self._changed:
            self._closing.set()
            self._changed.notify_all()
        self._reader.join(2 * TIMEOUT_MS / 1000)

    def _open(self) -> cv2.VideoCapture:
        if self._is_device:
            # By name, OpenCV would try FFmpeg first, which takes no size.
            capture = (
                cv2.VideoCapture(int(self.name))
                if self.name.isdecimal()
                else cv2.VideoCapture(self.name, cv2.CAP_V4L2)
            )
            self._instead = self._mode.apply(capture) if capture.isOpened() else None
            return capture
        if self._is_file or "://" in self.name:
            limits = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, TIMEOUT_MS, cv2.CAP_PROP_READ_TIMEOUT_MSEC, TIMEOUT_MS]
            return cv2.VideoCapture(self.name, cv2.CAP_FFMPEG, limits)
        return cv2.VideoCapture(self.name)

    def _cause(self) -> str:
        if self._is_file:
            return "not a video that OpenCV can decode, or it is damaged or not readable"
        if "://" in self.name:
            return "no video there: check the URL, and that its server is running"
        if self._is_device:
            return "no frames from this camera: check that it is plugged in, allowed and not in use"
        return "no such video file or camera"

    def _read(self, capture: cv2.VideoCapture) -> None:
        fps = capture.get(cv2.CAP_PROP_FPS)
        period_s = 1 / (fps if 1 <= fps <= 240 else 30) if self._is_file else 0.0
        due_s, grabbed = time.monotonic(), True
        while not self._closing.is_set():
            host_ns = now_ns()
            image = capture.retrieve()[1] if grabbed else None
            if image is None:
                capture.release()
                self._closing.wait(period_s if self._is_file else RETRY_S)
                capture = self._open()
            else:
                with self._changed:
                    self.dropped += self._newest is not None
                    self._newest = HostFrame(np.asarray(image, np.uint8), host_ns)
                    self._changed.notify_all()
            grabbed = capture.grab()
            due_s = max(due_s + period_s, time.monotonic())
            self._closing.wait(due_s - time.monotonic())
        capture.release()
