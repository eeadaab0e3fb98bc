"""Gives back a recording's frames. Reading them in order costs one picture each."""

import io

import cv2
import numpy as np
from numpy.typing import NDArray

from flimcart.recording.video.segment_layout import SegmentIndex

Frame = NDArray[np.uint8]


def decode_picture(payload: bytes) -> Frame | None:
    """A lone JPEG or WebP frame, or None if it is damaged."""
    if not payload:
        return None
    picture = cv2.imdecode(np.frombuffer(payload, np.uint8), cv2.IMREAD_COLOR)
    return None if picture is None else np.asarray(picture, np.uint8)


class SegmentDecoder:
    """Decodes one segment's pictures, forwards only."""

    def __init__(self, index: SegmentIndex, payload: bytes) -> None:
        self.position = -1  # the number of the picture last read
        self._size = index.size
        self._stream = io.BytesIO(payload[index.length :])  # OpenCV does not keep it alive
        self._capture = cv2.VideoCapture(self._stream, cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])  # type: ignore[call-overload]

    def picture(self, number: int) -> Frame | None:
        """The picture at the size that the recorder was given, or None if it cannot be decoded."""
        while self.position < number:
            if not self._capture.grab():
                return None
            self.position += 1
        decoded, picture = self._capture.retrieve()
        if not decoded:
            return None
        height, width = picture.shape[:2]
        if (width, height) != self._size:
            picture = cv2.resize(picture, self._size)
        return np.asarray(picture, np.uint8)

    def close(self) -> None:
        self._capture.release()
