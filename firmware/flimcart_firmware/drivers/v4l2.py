"""The video tap, from a V4L2 capture device. It has met the kernel's test camera, and no frame grabber."""

import time

import cv2
import numpy as np
from pydantic import Field

from flimcart_firmware.drivers import Camera, DriverError, Now, Section, VideoFrame

_PLAUSIBLE_AGE_NS = 1_000_000_000


class V4l2Config(Section):
    device: str
    width: int = Field(default=1280, ge=160, le=1920)
    height: int = Field(default=720, ge=120, le=1200)
    fps: float = Field(default=30.0, ge=1, le=60)


class V4l2Camera(Camera):
    """The device opens on the first read, so the box starts whether or not the robot is plugged in."""

    Config = V4l2Config

    def __init__(self, config: V4l2Config, now: Now) -> None:
        cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
        self._config, self._now = config, now
        self._capture = cv2.VideoCapture()
        self._period_ns = 1e9 / config.fps
        self._previous_ns: int | None = None

    def read(self) -> VideoFrame:
        if not self._capture.isOpened():
            self._open()
        grabbed, device_ns = self._capture.grab(), self._now()
        # The kernel's stamp does not depend on when the frame was read. Some drivers leave it at zero.
        age_ns = time.monotonic_ns() - round(self._capture.get(cv2.CAP_PROP_POS_MSEC) * 1e6)
        if not grabbed or (frame := self._capture.retrieve()[1]) is None:
            self._capture.release()
            raise DriverError(f"{self._config.device} gives no frames")
        if 0 <= age_ns < _PLAUSIBLE_AGE_NS:
            device_ns -= age_ns
        periods = 1 if self._previous_ns is None else round((device_ns - self._previous_ns) / self._period_ns)
        self._previous_ns = device_ns
        return VideoFrame(device_ns, np.asarray(frame, np.uint8), max(0, periods - 1))

    def close(self) -> None:
        self._capture.release()

    def _open(self) -> None:
        config, capture = self._config, self._capture
        if not capture.open(config.device, cv2.CAP_V4L2):
            raise DriverError(f"{config.device} cannot be opened as a V4L2 camera")
        capture.set(cv2.CAP_PROP_FRAME_WIDTH, config.width)
        capture.set(cv2.CAP_PROP_FRAME_HEIGHT, config.height)
        capture.set(cv2.CAP_PROP_FPS, config.fps)
        fps = capture.get(cv2.CAP_PROP_FPS)
        self._period_ns, self._previous_ns = 1e9 / (fps if fps > 0 else config.fps), None
