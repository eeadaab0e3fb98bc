"""The host's video: always the newest frame, stamped on arrival."""

import os
from collections.abc import Iterator
from typing import Self

from flimcart.recording.replay import SCHEME
from flimcart.video.capture_feed import CaptureFeed
from flimcart.video.capture_mode import CaptureMode
from flimcart.video.host_frame import HostFrame
from flimcart.video.replay_feed import ReplayFeed


class VideoSource:
    """The host's video: always the newest frame, stamped on arrival. Use it in a `with` block.

    - `source`: a camera's number or device, a stream's URL, or a file, which plays in a loop at its own
      rate. `replay:FILE` is the video of the recording that `connect` is playing.
    - `size`, `fps`, `fourcc`: the width and height in pixels, frames a second and format, such as `MJPG`,
      to ask of a camera or capture card. By default it is asked for its largest picture.

    Raises FlimcartError if the source gives no frame, or has no such mode. One that fails later is reopened.
    """

    def __init__(
        self,
        source: int | str | os.PathLike[str],
        *,
        size: tuple[int, int] | None = None,
        fps: float | None = None,
        fourcc: str | None = None,
    ) -> None:
        self.name = str(source)
        mode = CaptureMode(None if size is None else (size[0], size[1]), fps, fourcc)
        self._feed = ReplayFeed(self.name) if self.name.startswith(SCHEME) else CaptureFeed(source, mode)

    @property
    def dropped(self) -> int:
        """How many frames the application was too slow to take."""
        return self._feed.dropped

    @property
    def damaged(self) -> int:
        """How many frames could not be decoded, and were passed over."""
        return self._feed.damaged

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> Iterator[HostFrame]:
        """Frames until the source is closed or a replay ends. Raises FlimcartError if they stop coming."""
        return iter(self._feed)

    def read(self, timeout_s: float) -> HostFrame | None:
        """The newest frame not yet taken, or None if none comes in time.

        Raises FlimcartError if the thread that reads the video has failed.
        """
        return self._feed.read(timeout_s)

    def close(self) -> None:
        """Let go of the device, and end any iteration."""
        self._feed.close()
