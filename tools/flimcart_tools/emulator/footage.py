"""What the emulated robot's camera sees before the probe and the beam are drawn."""

from itertools import islice
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from flimcart_tools.emulator.cavity_picture import paint_cavity
from flimcart_tools.emulator.tissue_motion import TissueMotion
from flimcart_tools.video_file import VideoFile

HEIGHT_PX = 720
MAX_FPS = 31
MAX_CLIP_FRAMES = 600  # kept as JPEG, about 100 MB


class Footage:
    """A generated cavity, or the start of a clip played forward and back. Frames are 720 px high.

    `motion` scales the movement of the generated cavity; see `TissueMotion`.
    """

    def __init__(self, path: Path | None, seed: int = 0, motion: float = 0.0) -> None:
        self._clip: list[NDArray[np.uint8]] = []
        if path is None:
            self.size, self.fps = (1280, HEIGHT_PX), 30.0
            self._picture = np.asarray(
                cv2.cvtColor(paint_cavity((1440, 860), seed), cv2.COLOR_BGR2BGRA), np.uint8
            )
            self._motion = TissueMotion(self.size, seed, motion)
            return
        video = VideoFile(Path(path))
        stride = int(np.ceil(video.fps / MAX_FPS))
        self.fps = video.fps / stride
        for frame in islice(video, 0, MAX_CLIP_FRAMES * stride, stride):
            self.size = (2 * round(frame.shape[1] * HEIGHT_PX / frame.shape[0] / 2), HEIGHT_PX)
            scaled = cv2.resize(frame, self.size)
            self._clip.append(cv2.imencode(".jpg", scaled, [cv2.IMWRITE_JPEG_QUALITY, 92])[1])

    def frame(self, index: int) -> NDArray[np.uint8]:
        """A new BGR frame, which the caller may draw on."""
        if not self._clip:
            return self._motion.render(self._picture, index / self.fps)
        last = len(self._clip) - 1
        return np.asarray(
            cv2.imdecode(self._clip[last - abs(index % max(2 * last, 1) - last)], cv2.IMREAD_COLOR)
        )
