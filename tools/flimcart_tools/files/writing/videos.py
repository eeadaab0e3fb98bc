"""Video results."""

import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from flimcart_kernel import InputError
from flimcart_tools.files.writing.outputs import Kind, Output, Outputs

_CODECS = {".mp4": "mp4v", ".mov": "mp4v", ".mkv": "mp4v", ".avi": "MJPG"}


def claim_video(outputs: Outputs, path: Path, kind: Kind) -> Output:
    """`Outputs.claim`, for a name whose suffix is of a video that can be written."""
    if path.suffix.lower() not in _CODECS:
        raise InputError(f"{path}: a video's name must end in {', '.join(_CODECS)}")
    return outputs.claim(path, kind)


@contextmanager
def video_writer(output: Output, fps: float) -> Iterator[Callable[[NDArray[np.uint8]], None]]:
    """Gives a function that adds a BGR frame. Later frames are scaled to the size of the first."""
    suffix = output.path.suffix.lower()
    writer = cv2.VideoWriter()
    written = 0
    size = (0, 0)
    with output.draft() as draft:

        def add(frame: NDArray[np.uint8]) -> None:
            nonlocal written, size
            height, width = frame.shape[:2]
            if not written:
                size = width // 2 * 2, height // 2 * 2  # the codecs need even sides
                if not writer.open(str(draft), cv2.VideoWriter.fourcc(*_CODECS[suffix]), fps, size):
                    raise InputError(f"{output.path}: cannot be written")
            writer.write(frame if (width, height) == size else cv2.resize(frame, size))
            written += 1

        try:
            yield add
        finally:
            writer.release()
        if not written:
            raise InputError(f"{output.path}: there was no frame to write")
        # OpenCV reports no failed write, so read the result back.
        if cv2.VideoCapture(str(draft)).get(cv2.CAP_PROP_FRAME_COUNT) < max(written - 1, 1):
            raise InputError(f"{output.path}: could not be written in full: check the disk's free space")
        if suffix in (".mp4", ".mov"):
            _append_stamp(draft, output.stamp.encode())


def _append_stamp(movie: Path, stamp: bytes) -> None:
    """In a `free` box of ISO/IEC 14496-12, which players skip."""
    header = struct.Struct(">I4s")
    with movie.open("ab") as file:
        file.write(header.pack(header.size + len(stamp), b"free") + stamp)
