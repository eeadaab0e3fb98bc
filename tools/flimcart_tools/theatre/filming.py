"""The host's video during `flimcart record`: each frame goes into the recording, and so does the map.

One thread hands every frame to the recorder. A second tracks the newest of them in a `LiveCase`, which
stores its map in the recording, so that no later command has to track the video again. They are apart so
that slow tracking costs the recording no frame.
"""

import math
import threading
import time
from collections import deque
from typing import Self

import flimcart
from flimcart.live.live_case import LiveCase
from flimcart.threads import start_thread
from flimcart.video.host_frame import HostFrame
from flimcart.video.source import VideoSource
from flimcart_protocol.codes import State
from flimcart_tools.files.output import note
from flimcart_tools.files.video_file import quieten_opencv
from flimcart_tools.priority import share_the_processor

_LAST_FRAMES_S = 0.6  # the video is late, by up to half a second
_LAST_POINTS_S = 2.0  # the longest wait for a scan's last points to reach the map
_NO_VIDEO_S = 2.0
_UNATTENDED_S = 0.5
_TICK_S = 0.05


def open_video(name: str, size: tuple[int, int] | None, fps: float | None, fourcc: str | None) -> VideoSource:
    quieten_opencv()
    share_the_processor()
    return VideoSource(name, size=size, fps=fps, fourcc=fourcc)


class Filming:
    """Films and maps for the length of a `with` block.

    While `is_mapping`, it takes the cart's events, and the caller must take none. That keeps the lasers on,
    so during a scan it does so only while the caller goes on calling `attend`.
    """

    def __init__(
        self,
        cart: flimcart.Cart,
        video: VideoSource,
        recorder: flimcart.Recorder,
        crop: tuple[float, float, float, float],
    ) -> None:
        self._cart = cart
        self._video = video
        self._recorder = recorder
        self._live = LiveCase(cart, crop)
        self._newest: deque[HostFrame] = deque(maxlen=1)
        self._frame_came = threading.Event()
        self._done = threading.Event()
        self._attended_s = -math.inf

    def __enter__(self) -> Self:
        self._filming = start_thread("filming", self._film, self._filming_failed)
        self._mapping = start_thread("mapping", self._map, self._mapping_failed)
        return self

    def __exit__(self, error_type: type | None, *_: object) -> None:
        try:
            if error_type is None:
                self._wait_for_the_last_frames()
        finally:
            self._done.set()
            self._filming.join()
            self._mapping.join()
        if self._video.damaged:
            note(f"{self._video.damaged} frames from {self._video.name} were damaged, and passed over.")

    @property
    def is_mapping(self) -> bool:
        return self._mapping.is_alive()

    def attend(self) -> None:
        """Say that the caller, which has to end the scan, is not hung, as on a paused terminal."""
        self._attended_s = time.monotonic()

    def _wait_for_the_last_frames(self) -> None:
        deadline_s = time.monotonic() + _LAST_POINTS_S
        time.sleep(_LAST_FRAMES_S)
        while self.is_mapping and self._live.waiting and time.monotonic() < deadline_s:
            time.sleep(_TICK_S)

    def _film(self) -> None:
        video = self._video
        last_frame_s = time.monotonic()
        dropped_before = video.dropped
        while not self._done.is_set():
            frame = video.read(_TICK_S)
            if frame:
                self._recorder.add_frame(frame.bgr, frame.host_ns, missed=video.dropped - dropped_before)
                self._newest.append(frame)
                self._frame_came.set()
                last_frame_s = time.monotonic()
                dropped_before = video.dropped
            elif time.monotonic() - last_frame_s > _NO_VIDEO_S:
                note(f"No video from {video.name}. Points are still recorded, but cannot be labelled.")
                last_frame_s = math.inf  # say it once

    def _map(self) -> None:
        while not self._done.is_set():
            self._frame_came.wait(_TICK_S)
            self._frame_came.clear()
            is_unattended = time.monotonic() - self._attended_s > _UNATTENDED_S
            if is_unattended and self._cart.status.state == State.SCANNING:
                continue
            if self._newest:
                frame = self._newest.pop()
                self._live.update(frame.bgr, frame.host_ns)
            else:
                self._live.take_events()

    @staticmethod
    def _filming_failed(error: flimcart.FlimcartError) -> None:
        note(f"The video is no longer recorded: {error}.")

    @staticmethod
    def _mapping_failed(error: flimcart.FlimcartError) -> None:
        note(f"The map is no longer stored, so later commands will track the video: {error}.")
