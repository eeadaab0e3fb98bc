"""The viewer's snapshots and recordings."""

import threading
from datetime import datetime
from pathlib import Path

from flimcart.client.cart import Cart
from flimcart.drawing.captions import Picture
from flimcart.recording.identity import Identity
from flimcart.recording.recorder import Recorder
from flimcart.video.crop import Crop
from flimcart.video.host_frame import HostFrame
from flimcart_tools.files.writing.kinds import irreplaceable
from flimcart_tools.files.writing.outputs import Outputs
from flimcart_tools.files.writing.pictures import write_png


class CaseFiles:
    """Files are named by the time, and never replace one. Methods that return text say what they did."""

    def __init__(
        self,
        cart: Cart,
        crop: Crop,
        folder: Path,
        identity: Identity | None = None,
        *,
        all_frames: bool = False,
    ) -> None:
        self.recorder: Recorder | None = None
        self._cart = cart
        self._crop = crop
        self._folder = folder
        self._identity = identity
        self._all_frames = all_frames
        self._skipped = 0
        self._changing = threading.RLock()

    def snapshot(self, picture: Picture) -> str:
        path = self._new_path("png")
        write_png(Outputs("view", private=True).claim(path, irreplaceable), picture)
        return f"Saved {path}"

    def add_frame(self, frame: HostFrame, skipped: int) -> None:
        """`skipped` counts all the frames so far that the viewer was too slow to take."""
        missed = skipped - self._skipped
        self._skipped = skipped
        recorder = self.recorder
        if recorder:
            recorder.add_frame(*frame, missed=missed)

    def start_recording(self, path: Path | None = None) -> str:
        with self._changing:
            self.recorder = self._cart.record(
                path or self._new_path("flimrec"),
                crop=self._crop,
                identity=self._identity,
                all_frames=self._all_frames,
            )
            return f"Recording to {self.recorder.path}"

    def stop_recording(self) -> str:
        with self._changing:
            recorder = self.recorder
            self.recorder = None
            if recorder is None:
                return ""
            recorder.close()
            dropped = f", without {recorder.frames_dropped} video frames that this computer was too slow for"
            return f"Saved {recorder.path}{dropped if recorder.frames_dropped else ''}"

    def toggle_recording(self) -> str:
        with self._changing:
            return self.stop_recording() or self.start_recording()

    @property
    def site(self) -> str | None:
        """The anatomical site of this patient's scans, if it was given."""
        if self._identity and self._identity.site:
            return self._identity.site
        return None

    def begin_case(self, *, had_a_scan: bool) -> str:
        """If the new case has ended the recording, the next patient gets a file of their own."""
        with self._changing:
            if had_a_scan:
                self._identity = None  # it was the last patient's
            if self.recorder and not self._cart.recorder:
                return f"{self.stop_recording()}. {self.start_recording()}"
            return ""

    def _new_path(self, suffix: str) -> Path:
        self._folder.mkdir(parents=True, exist_ok=True)
        return self._folder / f"flimcart-{datetime.now():%Y%m%d-%H%M%S-%f}.{suffix}"
