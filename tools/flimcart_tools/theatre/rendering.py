"""`flimcart render`: a recording's video with its overlay, at a steady frame rate."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from flimcart.drawing.captions import Picture, draw_status
from flimcart.drawing.overlay import Overlay
from flimcart.drawing.style import Style
from flimcart.live.live_overlay import LiveOverlay
from flimcart.playback.play import Playback, play
from flimcart_kernel import InputError
from flimcart_tools.files.output import note, progress
from flimcart_tools.files.video_file import DEFAULT_FPS, quieten_opencv
from flimcart_tools.files.writing.outputs import Output
from flimcart_tools.files.writing.videos import video_writer

_RUN_FRAMES = 10
_HIGHEST_FPS = 120
_STALE_NS = 500_000_000
_LONGEST_GAP_NS = 5_000_000_000  # a longer one is cut to this


def render_recording(path: Path, out: Output, style: Style) -> None:
    quieten_opencv()
    with play(path) as playback:
        channels = playback.cart.info.channels
        if style.channel > channels:
            raise InputError(f"{path}: it has {channels} channels, and no channel {style.channel}")
        fps = _frame_rate(playback.recording.frames_host_ns)
        written = 0
        with video_writer(out, fps) as add:
            for picture in _steady(playback, style, fps):
                add(picture)
                written += 1
        for flaw in playback.recording.flaws():
            note(f"{path}: {flaw}.")
    print(f"Wrote {out.path}: {written / fps:.1f} s at {fps:g} frames a second.")


def _frame_rate(times_ns: list[int]) -> float:
    """The video's usual frames a second. It is judged over runs of frames, since they arrive unevenly."""
    run = min(len(times_ns) // 2, _RUN_FRAMES)
    if not run:
        return DEFAULT_FPS
    period_ns = float(np.median(np.subtract(times_ns[run:], times_ns[:-run]))) / run
    return float(np.clip(round(1e9 / max(period_ns, 1)), 1, _HIGHEST_FPS))


def _steady(playback: Playback, style: Style, fps: float) -> Iterator[Picture]:
    """One picture for each period. It repeats or skips frames, and is blank where the video had stopped."""
    cart, video, recording = playback
    live = LiveOverlay(cart, Overlay(style), recording.crop)
    period_ns = round(1e9 / fps)
    picture = None
    due_ns = recording.frames_host_ns[0]  # the moment of the next picture to be written
    shown_ns = due_ns  # and of the frame that `picture` shows
    with progress("Frames", len(recording.frames_host_ns)) as advance:
        for frame, host_ns in video:
            due_ns = max(due_ns, host_ns - _LONGEST_GAP_NS)
            while picture is not None and due_ns < host_ns - period_ns // 2:
                if due_ns - shown_ns > _STALE_NS:
                    picture = np.zeros_like(picture)
                    draw_status(picture, warning="NO VIDEO", simulated=cart.status.simulated)
                yield picture
                due_ns += period_ns
            picture = live.compose(frame, host_ns)
            shown_ns = host_ns
            advance(1)
    if picture is not None:
        yield picture
