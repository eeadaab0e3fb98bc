"""The viewer's window and main loop."""

import os
import signal
import sys
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

import flimcart
from flimcart.drawing.captions import Picture
from flimcart.drawing.overlay import Overlay
from flimcart.drawing.style import Style
from flimcart.live.live_overlay import LiveOverlay
from flimcart.video.capture_mode import CaptureMode
from flimcart.video.crop import Crop
from flimcart.video.source import VideoSource
from flimcart_kernel.errors import InputError
from flimcart_tools.files.video_file import quieten_opencv
from flimcart_tools.viewer.case_files import CaseFiles
from flimcart_tools.viewer.console import Console

_X11_KEYS = {0xFF08: "\b", 0xFF0D: "\r", 0xFF8D: "\r"}  # Backspace, and both Enter keys


def has_display() -> bool:
    return sys.platform != "linux" or bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


class Window:
    def __init__(self, title: str) -> None:
        self._title = title
        self._full_screen: bool | None = None
        self.clicks: list[tuple[float, float]] = []  # in the picture's pixels
        self._bars = (0, 0)
        cv2.namedWindow(title, cv2.WINDOW_GUI_NORMAL | cv2.WINDOW_NORMAL | cv2.WINDOW_FREERATIO)
        cv2.setMouseCallback(title, self._on_mouse)

    def _on_mouse(self, event: int, x: int, y: int, *_: object) -> None:
        # Not the left button: a click that only gives the window its focus must not begin a mark.
        if event == cv2.EVENT_RBUTTONDOWN:
            self.clicks.append((x - self._bars[0], y - self._bars[1]))

    def show(self, picture: Picture, *, full_screen: bool = False) -> str:
        """Returns the key pressed, if any. Closing the window counts as q."""
        cv2.imshow(self._title, picture if self._full_screen is None else self._letterbox(picture))
        if full_screen != self._full_screen:
            self._full_screen = full_screen
            mode = cv2.WINDOW_FULLSCREEN if full_screen else cv2.WINDOW_NORMAL
            cv2.setWindowProperty(self._title, cv2.WND_PROP_FULLSCREEN, mode)
            if not full_screen:
                cv2.resizeWindow(self._title, picture.shape[1], picture.shape[0])
        key = cv2.waitKeyEx(1)
        with suppress(cv2.error):  # which some back ends raise once the window has gone
            if cv2.getWindowProperty(self._title, cv2.WND_PROP_VISIBLE) >= 1:
                # Arrows and the like must not pass for letters.
                return chr(key) if 0 < key < 128 else _X11_KEYS.get(key, "")
        return "q"

    def _letterbox(self, picture: Picture) -> Picture:
        """OpenCV stretches a picture to its window, so give the picture the window's shape."""
        height, width = picture.shape[:2]
        window_width, window_height = cv2.getWindowImageRect(self._title)[2:]
        aspect = min(max(window_width / max(window_height, 1), 0.5), 5)
        across, down = (
            max(round(height * aspect) - width, 0) // 2,
            max(round(width / aspect) - height, 0) // 2,
        )
        self._bars = (across, down) if max(across, down) >= 3 else (0, 0)
        if not any(self._bars):
            return picture
        return np.asarray(
            cv2.copyMakeBorder(picture, down, down, across, across, cv2.BORDER_CONSTANT), np.uint8
        )

    def close(self) -> None:
        cv2.destroyAllWindows()


@dataclass(frozen=True)
class Options:
    source: str
    mode: CaptureMode
    crop: Crop | None
    side_by_side: bool
    style: Style
    folder: Path
    record: Path | None
    restore: Path | None
    share_port: int | None
    full_screen: bool


def run_viewer(url: str | None, options: Options) -> None:
    if not has_display():
        raise InputError("there is no display for the window: set DISPLAY, or use ssh -X")
    quieten_opencv()
    cv2.setNumThreads(1)  # its idle threads spin, which starves the link on a small host
    sys.setswitchinterval(0.0005)  # so that the SDK's thread answers the cart while this one draws
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        case = flimcart.recorded_case(options.restore) if options.restore else None
        cart = stack.enter_context(flimcart.connect(url, case=case))
        video = stack.enter_context(VideoSource(options.source, **vars(options.mode)))
        crop = options.crop or (cart.recording.crop if cart.recording else Crop())
        live = LiveOverlay(cart, Overlay(options.style), crop, side_by_side=options.side_by_side)
        if options.restore:
            live.restore(options.restore)
            advice = "Press u to resume." if cart.status.case == case else "The cart no longer has that case."
            print(f"Restored the map from {options.restore}. {advice}", flush=True)
        if options.share_port is not None:
            print(f"Shared at {cart.share(options.share_port).url}", flush=True)
        files = CaseFiles(cart, live.crop, options.folder)
        if options.record:
            print(files.start_recording(options.record), flush=True)
        window = stack.enter_context(closing(Window("flimcart")))
        # Last in, so the lasers go off first.
        console = stack.enter_context(closing(Console(cart, video, live, files)))
        console.full_screen = options.full_screen
        while not console.finished:
            key = window.show(console.next_picture(), full_screen=console.full_screen)
            while window.clicks:
                console.click(window.clicks.pop())
            console.press(key)
