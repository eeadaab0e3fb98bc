"""The video tap, from a V4L2 capture device. It has met the kernel's test camera, and no frame grabber.

It follows OpenCV's V4L2 back end, modules/videoio/src/cap_v4l.cpp, through which it reads.
"""

import os
import time
from collections import deque
from typing import Literal

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from flimcart_firmware.drivers import Camera, DamagedFrame, DriverError, Now, Section, VideoFrame

_PLAUSIBLE_AGE_NS = 1_000_000_000
_ENOUGH = 0.8  # of the configured frame rate, so that 25 frames/s pass for 30
_RATE_FRAMES = 16
_REOPEN_AFTER_DAMAGED = 30  # frames in a row
# Those of the television standards.
_INTERLACED_SIZES = ((1920, 1080), (1440, 1080), (720, 576), (720, 486), (720, 480))
_MOST_ROWS = 720  # of an interlaced frame that keeps its size


class V4l2Config(Section):
    device: str
    width: int = Field(default=1280, ge=160, le=1920)
    height: int = Field(default=720, ge=120, le=1200)
    fps: float = Field(default=30.0, ge=1, le=60)
    pixel_format: Literal["auto", "YUYV", "MJPG"] = "auto"


class V4l2Camera(Camera):
    """The device opens on the first read, so the box starts whether or not the robot is plugged in."""

    Config = V4l2Config

    def __init__(self, config: V4l2Config, now: Now) -> None:
        self._config = config
        self._now = now
        self._capture = cv2.VideoCapture()
        self._period_ns = 1e9 / config.fps
        self._stamps_ns: deque[int] = deque(maxlen=_RATE_FRAMES)
        self._damaged_run = 0  # frames in a row
        self._dropped = 0  # since the last frame that was given

    def read(self) -> VideoFrame:
        if not self._capture.isOpened():
            self._open()
        grabbed = self._capture.grab()
        device_ns = self._now()
        # The kernel's stamp does not depend on when the frame was read. Some drivers leave it at zero.
        age_ns = time.monotonic_ns() - round(self._capture.get(cv2.CAP_PROP_POS_MSEC) * 1e6)
        if not grabbed:
            self._capture.release()
            self.notice = None
            raise DriverError(f"{self._config.device} gives no frames")
        if 0 <= age_ns < _PLAUSIBLE_AGE_NS:
            device_ns -= age_ns
        self._note_arrival(device_ns)
        frame = VideoFrame(device_ns, one_field(self._decode()), self._dropped)
        self._dropped = 0
        return frame

    def close(self) -> None:
        self._capture.release()

    def _note_arrival(self, device_ns: int) -> None:
        """Count the frames that were missed before this one, and now and then measure their rate."""
        if self._stamps_ns:
            periods = round((device_ns - self._stamps_ns[-1]) / self._period_ns)
            self._dropped += max(0, periods - 1)
        self._stamps_ns.append(device_ns)
        if len(self._stamps_ns) == _RATE_FRAMES:  # a device may promise more than its cable carries
            self._judge_rate(1e9 * (_RATE_FRAMES - 1) / max(device_ns - self._stamps_ns[0], 1))
            self._stamps_ns = deque([device_ns], _RATE_FRAMES)

    def _decode(self) -> NDArray[np.uint8]:
        try:
            picture = self._capture.retrieve()[1]
        except cv2.error:  # an empty Motion JPEG buffer raises, where a garbled one gives None
            picture = None
        if picture is not None:
            self._damaged_run = 0
            return np.asarray(picture, np.uint8)
        self._damaged_run += 1
        if self._damaged_run % _REOPEN_AFTER_DAMAGED == 0:
            self._capture.release()
        raise DamagedFrame(f"{self._config.device} gave a frame that cannot be decoded")

    def _open(self) -> None:
        config = self._config
        capture = self._capture
        # Asked first, because OpenCV prints a warning for each failure, and this is tried twice a second.
        if not os.access(config.device, os.R_OK) or not capture.open(config.device, cv2.CAP_V4L2):
            raise DriverError(f"{config.device} cannot be opened as a V4L2 camera")
        # Plain pixels cost the least CPU, but USB 2 carries only about 9 such frames a second at 720p.
        fps = self._choose(None if config.pixel_format == "auto" else config.pixel_format)
        if config.pixel_format == "auto" and not self._as_asked(fps):
            fps = self._choose("MJPG")
        self._period_ns = 1e9 / fps
        self._stamps_ns.clear()
        self._judge_rate(fps)

    def _choose(self, pixel_format: str | None) -> float:
        """A device that lacks the format keeps the one it has. Returns the frame rate that it promises."""
        config = self._config
        capture = self._capture
        if pixel_format:
            capture.set(cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*pixel_format))
        capture.set(cv2.CAP_PROP_FRAME_WIDTH, config.width)
        capture.set(cv2.CAP_PROP_FRAME_HEIGHT, config.height)
        capture.set(cv2.CAP_PROP_FPS, config.fps)
        fps = capture.get(cv2.CAP_PROP_FPS)
        return fps if fps > 0 else config.fps

    def _as_asked(self, fps: float) -> bool:
        height = self._capture.get(cv2.CAP_PROP_FRAME_HEIGHT)
        return fps >= _ENOUGH * self._config.fps and height >= self._config.height

    def _judge_rate(self, fps: float) -> None:
        if fps >= _ENOUGH * self._config.fps:
            self.notice = None
        elif self.notice is None:
            self.notice = (
                f"only {fps:.0f} of {self._config.fps:g} frames/s arrive, so points are placed less well: "
                'set camera.pixel_format = "MJPG", or a smaller width and height'
            )


def one_field(frame: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """An interlaced frame weaves two moments together, so a moving beam shows twice, as a comb.

    Many grabbers do not say that a frame is interlaced. So every frame of a size that could be gives
    only its odd rows, at the frame's own shape. At 1080 rows, that is still more than the beam finder uses.
    """
    height, width = frame.shape[:2]
    if (width, height) not in _INTERLACED_SIZES:
        return frame
    shrink = 2 if height > _MOST_ROWS else 1
    return np.asarray(cv2.resize(frame[1::2], (width // shrink, height // shrink)), np.uint8)
