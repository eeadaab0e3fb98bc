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
        """Ask the device for this mode. Returns what it gives instead, if it refuses any stated part."""
        self._ask(capture, self.fourcc)
        is_too_slow = 0 < capture.get(cv2.CAP_PROP_FPS) < (self.fps or SMOOTH_FPS) - 1
        if is_too_slow and self.fourcc is None:
            self._ask(capture, "MJPG")
        width = round(capture.get(cv2.CAP_PROP_FRAME_WIDTH))
        height = round(capture.get(cv2.CAP_PROP_FRAME_HEIGHT))
        fps = capture.get(cv2.CAP_PROP_FPS)
        code = int(capture.get(cv2.CAP_PROP_FOURCC))
        has_size = self.size in (None, (width, height))
        has_rate = self.fps is None or fps <= 0 or abs(fps - self.fps) < 1  # some drivers state no rate
        has_format = self.fourcc is None or code == cv2.VideoWriter.fourcc(*self.fourcc.upper())
        if has_size and has_rate and has_format:
            return None
        fourcc = (code % 2**32).to_bytes(4, "little").decode("ascii", "replace")
        return f"{width}x{height} at {fps:g} frames a second, in {fourcc}"

    def _ask(self, capture: cv2.VideoCapture, fourcc: str | None) -> None:
        """Set the format, size and rate in that order: each format has its sizes, and each size its rates."""
        if fourcc:
            capture.set(cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*fourcc.upper()))
        width, height = self.size or LARGEST
        capture.set(cv2.CAP_PROP_FRAME_WIDTH, width)
        capture.set(cv2.CAP_PROP_FRAME_HEIGHT, height)
        if self.fps:
            capture.set(cv2.CAP_PROP_FPS, self.fps)
