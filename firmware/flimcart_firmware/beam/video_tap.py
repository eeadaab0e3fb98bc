"""Runs the beam finder on the robot's video, on a thread of its own."""

import logging
import threading
from collections import defaultdict, deque

import cv2
import numpy as np

from flimcart_firmware.beam.finder.aiming_beam import BeamFinder
from flimcart_firmware.beam.finder.beam_shape import Image
from flimcart_firmware.beam.sighting import Advice, Candidate, Sighting
from flimcart_firmware.drivers import Camera, DamagedFrame, VideoFrame
from flimcart_firmware.drivers.scheduling import VIDEO_PRIORITY, set_priority
from flimcart_protocol.picture import RepeatWatch

_RETRY_S = 0.5
_MOST_WAITING = 64

log = logging.getLogger(__name__)


class VideoTap:
    """The loop sets `searching` and `advice`, and takes a sighting for each frame."""

    def __init__(self, camera: Camera, counters: defaultdict[str, int]) -> None:
        self.searching = False
        self.advice = Advice()
        self.size: tuple[int, int] | None = None  # the latest frame's width and height
        self._camera = camera
        self._counters = counters
        self._finder = BeamFinder()
        self._repeats = RepeatWatch()
        self._candidates: tuple[Candidate, ...] | None = None  # of the last frame, if it was searched
        self._sightings: deque[Sighting] = deque()

    def take(self) -> list[Sighting]:
        return [self._sightings.popleft() for _ in range(len(self._sightings))]

    def run(self, stop: threading.Event) -> None:
        set_priority(VIDEO_PRIORITY)
        failing = False
        while not stop.is_set():
            try:
                self.read_frame()
                failing = False
            except OSError as error:
                if not failing:
                    log.warning("no video, so points stay unplaced: %s", error)
                failing = True
                stop.wait(_RETRY_S)

    def read_frame(self) -> None:
        """Wait for the next frame, and search it. A damaged one is counted and passed over."""
        try:
            frame = self._camera.read()
            self._counters["frames_dropped"] += frame.dropped
            _require_picture(frame.bgr)
            self._search(frame)
        except (DamagedFrame, cv2.error) as error:
            self._counters["frames_damaged"] += 1
            count = self._counters["frames_damaged"]
            if count.bit_count() == 1:  # ever more rarely, so that a bad cable cannot fill the log
                log.warning("%d damaged video frames so far: %s", count, error)
        else:
            self._counters["frames"] += 1

    def _search(self, frame: VideoFrame) -> None:
        height, width, _ = frame.bgr.shape
        self.size = (width, height)
        searching = self.searching
        repeated = self._repeats.repeats(frame.bgr)
        tissue_motion = None
        if not searching:
            self._candidates = None
        elif self._candidates is None or not repeated:
            if self._candidates is None:  # the finder's tracks have gone stale meanwhile
                self._finder.forget()
            self._candidates = self._finder.follow(frame.bgr, self.advice)
            tissue_motion = self._finder.tissue_motion
        if len(self._sightings) < _MOST_WAITING:
            candidates = self._candidates or ()
            self._sightings.append(Sighting(frame.device_ns, searching, candidates, repeated, tissue_motion))
        else:
            self._counters["frames_dropped"] += 1


def _require_picture(bgr: Image) -> None:
    is_bytes = isinstance(bgr, np.ndarray) and bgr.dtype == np.uint8
    if not (is_bytes and bgr.shape[2:] == (3,) and bgr.size):
        raise DamagedFrame("the camera's driver gave something other than a BGR picture")
