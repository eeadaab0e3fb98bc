"""Compresses frames into segments of half a second, each of which stands alone.

The codec is MPEG-4 part 2, which every build of OpenCV can write, so the SDK needs no further library.
OpenCV fixes its quality, so the rate is held by the pictures' size instead.
"""

import math
import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from flimcart.recording.layout import Kind, encode_chunk
from flimcart.recording.video.segment_layout import MAX_FRAMES, SegmentIndex

SEGMENT_NS = 500_000_000  # a crash loses the segment that is open
MAX_BYTES_PER_S = 1_250_000  # 4.5 GB an hour
MAX_LINES = 720  # at which sizes are stated
MIN_LINES = 360  # at which tissue is tracked
JPEG_QUALITY = 85

_SMALLEST_PX = 16
_AIMED_SHARE = 0.9  # of the greatest rate
_GROWTH = 1.05  # of the pictures' height, from one segment to the next
_NOMINAL_FPS = 30  # the index has the true times
_AVI_INDEX_BYTES = 32  # for each picture, with room to spare

Frame = NDArray[np.uint8]


class Segment(NamedTuple):
    chunk: bytes
    frames: int


class Encoder:
    """One thread uses it. A frame that is alone in its segment is stored as a JPEG picture."""

    def __init__(self) -> None:
        self._lines = float(MAX_LINES)
        self._frames: list[tuple[int, int]] = []  # of the open segment: each one's host_ns and picture
        self._latest: Frame | None = None
        self._movie: _Movie | None = None

    def ends_before(self, frame: Frame, host_ns: int) -> bool:
        """Whether to call `finish` before this frame is added."""
        if self._latest is None:
            return False
        in_time = 0 <= host_ns - self._frames[0][0] < SEGMENT_NS
        return not in_time or len(self._frames) == MAX_FRAMES or frame.shape != self._latest.shape

    def add(self, frame: Frame, host_ns: int) -> None:
        """Add a frame to the open segment. It is not copied, so the caller must not change it."""
        picture = 0
        if self._latest is not None:
            if self._movie is None:
                self._movie = _Movie(self._stored_size(frame))
                self._movie.add(self._latest)
            if not _same(frame, self._latest):
                self._movie.add(frame)
            picture = self._movie.pictures - 1
        self._frames.append((host_ns, picture))
        self._latest = frame

    def finish(self) -> Segment | None:
        """Close the open segment and return it, or None if it has no frame."""
        frames = self._frames
        latest = self._latest
        movie = self._movie
        self._frames = []
        self._latest = None
        self._movie = None
        if latest is None:
            return None
        first_ns, _ = frames[0]
        last_ns, _ = frames[-1]
        if movie is None:
            _, jpeg = cv2.imencode(".jpg", latest, (cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY))
            return Segment(encode_chunk(Kind.FRAME, first_ns, jpeg.tobytes()), 1)
        height, width = latest.shape[:2]
        payload = SegmentIndex((width, height), frames).encode() + movie.close()
        if last_ns - first_ns > SEGMENT_NS / 2:  # a shorter one says little of the rate
            frame_s = (last_ns - first_ns) / 1e9 / (len(frames) - 1)
            self._hold_rate(len(payload) / (frame_s * len(frames)))
        return Segment(encode_chunk(Kind.SEGMENT, first_ns, payload), len(frames))

    def _hold_rate(self, bytes_per_s: float) -> None:
        """Choose the next segment's height. The rate goes with the area, and so with the height squared."""
        change = math.sqrt(_AIMED_SHARE * MAX_BYTES_PER_S / bytes_per_s)
        self._lines = min(max(self._lines * min(change, _GROWTH), MIN_LINES), MAX_LINES)

    def _stored_size(self, frame: Frame) -> tuple[int, int]:
        height, width = frame.shape[:2]
        scale = min(self._lines / height, 1)
        return _even(width * scale), _even(height * scale)


class _Movie:
    """The AVI file of one segment.

    OpenCV writes only to a named file, so it is made in a folder that only this user can read. The name is
    removed at once, so that a crash leaves no video behind. Windows refuses until it is closed.
    """

    def __init__(self, size: tuple[int, int]) -> None:
        self.pictures = 0
        self._size = size
        self._folder = tempfile.TemporaryDirectory(prefix="flimcart-")
        self._path = Path(self._folder.name, "segment.avi")
        codec = cv2.VideoWriter.fourcc(*"mp4v")
        self._writer = cv2.VideoWriter(str(self._path), cv2.CAP_FFMPEG, codec, _NOMINAL_FPS, size)
        if not self._writer.isOpened():
            raise OSError(
                0, f"OpenCV cannot write MPEG-4 video of {size[0]} × {size[1]} in {self._path.parent}"
            )
        self._file = self._path.open("rb")
        shutil.rmtree(self._folder.name, ignore_errors=True)

    def add(self, frame: Frame) -> None:
        # Below half size, bilinear sampling passes pixels over. Halving first averages them all, and quickly.
        while len(frame) > 2 * self._size[1]:
            frame = np.asarray(cv2.resize(frame, (max(frame.shape[1] // 2, 1), len(frame) // 2)), np.uint8)
        self._writer.write(cv2.resize(frame, self._size))
        self.pictures += 1

    def close(self) -> bytes:
        self._writer.release()
        with self._folder, self._file:
            content = self._file.read()
        # OpenCV does not report a write that fails, but the file then lacks the index that ends it.
        if b"idx1" not in content[-_AVI_INDEX_BYTES * (self.pictures + 1) :]:
            raise OSError(0, f"no room for video in {self._path.parents[1]}")
        return content


def _same(frame: Frame, other: Frame) -> bool:
    """Whether two frames are equal. One row settles it for nearly all that are not."""
    middle = len(frame) // 2
    return np.array_equal(frame[middle], other[middle]) and np.array_equal(frame, other)


def _even(length_px: float) -> int:
    return max(2 * round(length_px / 2), _SMALLEST_PX)
