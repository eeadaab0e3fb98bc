"""Frames from a video file or a still picture."""

import os
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from flimcart_kernel.errors import InputError
from flimcart_tools.files.movie_header import playing_time_s

DEFAULT_FPS = 30.0

_MAX_FPS = 240  # a file that states more has no true rate
_LATE_FRAMES = 1.5  # by which a whole video's last frame may come before its stated end
_FFMPEG_QUIET = "-8"


class VideoFile:
    """Iterates once over a file's BGR frames. A picture is a video of one frame.

    Raises `InputError` for a file that cannot be decoded.
    """

    def __init__(self, path: Path) -> None:
        try:
            path.open("rb").close()
        except OSError as error:
            raise InputError(f"{path}: cannot read the video: {error.strerror}") from None
        quieten_opencv()
        self._path = path
        self._capture = cv2.VideoCapture()
        if cv2.haveImageReader(str(path)) and cv2.imcount(str(path)) == 1:
            first = cv2.imread(str(path))
        else:
            self._capture.open(str(path.resolve()), cv2.CAP_FFMPEG)
            _, first = self._capture.read()
        if first is None:
            raise InputError(f"{path}: not a video or picture that OpenCV can decode, or it is damaged")
        self._first = np.asarray(first, np.uint8)
        fps = self._capture.get(cv2.CAP_PROP_FPS)
        self.fps = fps if 1 <= fps <= _MAX_FPS else DEFAULT_FPS
        frames = int(self._capture.get(cv2.CAP_PROP_FRAME_COUNT))
        playing_s = playing_time_s(path)
        if playing_s is not None:
            frames = min(frames, round(playing_s * self.fps))
        self.stated_frames = max(frames, 1)
        self.times_s: list[float] = []  # of each frame given so far

    def __iter__(self) -> Iterator[NDArray[np.uint8]]:
        frame: cv2.typing.MatLike | None = self._first
        while frame is not None:
            time_s = max(self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000, 0)
            if self.times_s and time_s <= self.times_s[-1]:  # a bare stream has no times
                time_s = self.times_s[-1] + 1 / self.fps
            self.times_s.append(time_s)
            yield np.asarray(frame, np.uint8)
            _, frame = self._capture.read()
        self._capture.release()

    def frame(self, wanted: int | None = None) -> NDArray[np.uint8]:
        """In place of iterating: one frame, counted from 1, or else the last."""
        for number, frame in enumerate(self, 1):
            if number == wanted:
                return frame
        if wanted:
            raise InputError(f"{self._path}: it has {number} frames, and so no frame {wanted}")
        return frame

    def seems_cut_short(self) -> bool:
        """Ask once it has been read. Some formats state only a duration, from which the count is a guess."""
        if len(self.times_s) >= self.stated_frames - 1:
            return False
        longest_gap_s = np.diff(self.times_s, prepend=self.times_s[0]).max()
        missing_s = self.stated_frames / self.fps - self.times_s[-1]
        return bool(missing_s > longest_gap_s + _LATE_FRAMES / self.fps)


def at_720p(frame: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """A copy 720 px high, with an even width."""
    height, width = frame.shape[:2]
    half_width = max(round(width * 720 / height / 2), 1)
    return np.asarray(cv2.resize(frame, (2 * half_width, 720)), np.uint8)


def quieten_opencv() -> None:
    """Silence OpenCV and FFmpeg. Our own errors say in one line what they would say in many."""
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", _FFMPEG_QUIET)
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
