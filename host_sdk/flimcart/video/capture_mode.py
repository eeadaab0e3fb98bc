"""The size, rate and format to ask of a camera or capture card."""

from dataclasses import dataclass

import cv2

from flimcart.errors import FlimcartError

LARGEST = (4096, 4096)  # a driver answers with the nearest size that it has
SMOOTH_FPS = 24


@dataclass(frozen=True)
class CaptureMode:
    """Left alone, OpenCV asks for 640 × 480, and for YUYV, which USB 2 carries slowly at larger sizes."""

    size: tuple[int, int] | None = None
    fps: float | None = None
    fourcc: str | None = None

    def __post_init__(self) -> None:
        if self.fourcc is not None and not (len(self.fourcc) == 4 and self.fourcc.isascii()):
            raise FlimcartError(f"a video format has four characters, such as MJPG, not {self.fourcc!r}")
        if self.size is not None and not all(0 < side <= LARGEST[0] for side in self.size):
            raise FlimcartError(f"a video's width and height are 1 to {LARGEST[0]}, not {self.size}")

    def apply(self, capture: cv2.VideoCapture) -> str | None:
        """Returns what the device gives instead, if it refuses something that was asked for by name."""
        self._ask(capture, self.fourcc)
        if self.fourcc is None and 0 < capture.get(cv2.CAP_PROP_FPS) < (self.fps or SMOOTH_FPS) - 1:
            self._ask(capture, "MJPG")
        size = round(capture.get(cv2.CAP_PROP_FRAME_WIDTH)), round(capture.get(cv2.CAP_PROP_FRAME_HEIGHT))
        fps, code = capture.get(cv2.CAP_PROP_FPS), int(capture.get(cv2.CAP_PROP_FOURCC))
        granted = (
            self.size in (None, size)
            and (self.fps is None or fps <= 0 or abs(fps - self.fps) < 1)
            and (self.fourcc is None or code == cv2.VideoWriter.fourcc(*self.fourcc.upper()))
        )
        fourcc = (code % 2**32).to_bytes(4, "little").decode("ascii", "replace")
        return None if granted else f"{size[0]}x{size[1]} at {fps:g} frames a second, in {fourcc}"

    def _ask(self, capture: cv2.VideoCapture, fourcc: str | None) -> None:
        """In this order, since each format has its own sizes, and each size its own rates."""
        if fourcc:
            capture.set(cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*fourcc.upper()))
        width, height = self.size or LARGEST
        capture.set(cv2.CAP_PROP_FRAME_WIDTH, width)
        capture.set(cv2.CAP_PROP_FRAME_HEIGHT, height)
        if self.fps:
            capture.set(cv2.CAP_PROP_FPS, self.fps)
