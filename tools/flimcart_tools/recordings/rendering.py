"""`flimcart render`: a recording's video with its overlay, at a steady frame rate."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from flimcart.drawing.captions import Picture, draw_status
from flimcart.drawing.overlay import Overlay, Style
from flimcart.live.live_overlay import LiveOverlay
from flimcart_kernel import InputError
from flimcart_tools.files.output import note, progress
from flimcart_tools.files.video_file import DEFAULT_FPS
from flimcart_tools.recordings.playback import Playback, play

CODECS = {".mp4": "mp4v", ".mov": "mp4v", ".mkv": "mp4v", ".avi": "MJPG"}

_STALE_NS = 500_000_000
_LONGEST_GAP_NS = 5_000_000_000  # a longer one is cut to this


def render_recording(path: Path, out: Path, style: Style) -> None:
    """`out` is replaced only by a whole video."""
    partial = out.with_name(f"{out.stem}.partial{out.suffix}").resolve()
    writer, written, size = cv2.VideoWriter(), 0, (0, 0)
    try:
        with play(path) as playback:
            if style.channel > (channels := playback.cart.info.channels):
                raise InputError(f"{path}: it has {channels} channels, and no channel {style.channel}")
            fps = _frame_rate(playback.recording.frames_host_ns)
            for picture in _steady(playback, style, fps):
                if not written:
                    size = picture.shape[1] // 2 * 2, picture.shape[0] // 2 * 2  # as the codecs need
                    if not writer.open(
                        str(partial), cv2.VideoWriter.fourcc(*CODECS[out.suffix.lower()]), fps, size
                    ):
                        raise InputError(f"{out}: cannot be written")
                writer.write(cv2.resize(picture, size))
                written += 1
            for flaw in playback.recording.flaws():
                note(f"{path}: {flaw}.")
        writer.release()
        # OpenCV reports no failed write, so read the result back.
        if not written or cv2.VideoCapture(str(partial)).get(cv2.CAP_PROP_FRAME_COUNT) < written - 1:
            raise InputError(f"{out}: could not be written in full: check the disk's free space")
        partial.replace(out)
    finally:
        writer.release()
        partial.unlink(missing_ok=True)
    print(f"Wrote {out}: {written / fps:.1f} s at {fps:g} frames a second.")


def _frame_rate(times_ns: list[int]) -> float:
    """Over runs of frames, since they arrive unevenly."""
    if not (run := min(len(times_ns) // 2, 10)):
        return DEFAULT_FPS
    period_ns = float(np.median(np.subtract(times_ns[run:], times_ns[:-run]))) / run
    return float(np.clip(round(1e9 / max(period_ns, 1)), 1, 120))


def _steady(playback: Playback, style: Style, fps: float) -> Iterator[Picture]:
    """Repeats or skips pictures to keep time, and shows a blank one where the video had stopped."""
    cart, video, recording = playback
    live = LiveOverlay(cart, Overlay(style), recording.crop)
    period_ns, picture = round(1e9 / fps), None
    due_ns = shown_ns = recording.frames_host_ns[0]
    with progress("Frames", len(recording.frames_host_ns)) as advance:
        for frame, host_ns in video:
            due_ns = max(due_ns, host_ns - _LONGEST_GAP_NS)
            while picture is not None and due_ns < host_ns - period_ns // 2:
                if due_ns - shown_ns > _STALE_NS:
                    picture = np.zeros_like(picture)
                    draw_status(picture, warning="NO VIDEO", simulated=cart.status.simulated)
                yield picture
                due_ns += period_ns
            picture, shown_ns = live.compose(frame, host_ns), host_ns
            advance(1)
    if picture is not None:
        yield picture
