"""A recording's case, with a progress bar."""

from contextlib import ExitStack
from pathlib import Path

from flimcart.playback.recorded_case import RecordedCase, replay_case
from flimcart.recording.reader import Recording
from flimcart.tracking.anchors import Anchors
from flimcart_tools.files.output import progress
from flimcart_tools.files.video_file import quieten_opencv


def replayed(path: Path, *, afresh: bool = False) -> RecordedCase:
    """A recording's case, as `replay_case` gives it. A bar is drawn if the video has to be tracked for it."""
    quieten_opencv()
    with Recording(path) as recording:
        frames = len(recording.frames_host_ns)
    with ExitStack() as bars:
        advance = None

        def on_frame(*_: object) -> None:
            nonlocal advance
            if advance is None:
                advance = bars.enter_context(progress("Tracking", frames))
            advance(1)

        return replay_case(path, on_frame, afresh=afresh)


def recorded_places(path: Path) -> Anchors | None:
    """[point, xy] in pixels at 720p, with each one's `piece`, as the overlay has them. None with no video.

    Rows are those of `flimcart analyze`, and NaN where a point could not be placed.
    """
    with Recording(path) as recording:
        if not recording.frames_host_ns:
            return None
    return replayed(path).anchors
