"""A live cart's side of a recording: it asks for the raw shots, and waits for the box's files."""

import contextlib
import logging
import time
from collections.abc import Callable
from pathlib import Path

from flimcart.client.connection import Connection
from flimcart.clock import now_ns
from flimcart.errors import FlimcartError
from flimcart.recording.recorder import Recorder
from flimcart_protocol.messages import Command, StreamWaveforms

_COPY_S = 10.0  # for a recorder to copy the box's files, which usually takes under a second
_POLL_S = 0.01

log = logging.getLogger(__name__)


class CaseRecording:
    """Begins and ends a connection's recordings. `command` sends one to the cart, and waits for its reply."""

    def __init__(self, connection: Connection, command: Callable[[Command], object]) -> None:
        self._connection = connection
        self._stream = connection.stream
        self._command = command

    @property
    def recorder(self) -> Recorder | None:
        return self._connection.recorder

    @property
    def raw(self) -> bool:
        """Whether raw shots are being recorded now."""
        recorder = self.recorder
        return bool(recorder and recorder.active and recorder.raw)

    def begin(
        self,
        path: Path,
        crop: tuple[float, float, float, float],
        *,
        overwrite: bool,
        raw: bool,
        all_frames: bool,
    ) -> Recorder:
        """Make a recorder, and attach it to the connection.

        The file is opened here, and not on the reading thread, which a slow disk must not hold up.
        """
        welcome = self._connection.claim_recording(path)
        raw = raw and not welcome.read_only
        try:
            self._ask_for_waveforms(all_of_them=raw)
            recorder = Recorder(
                path,
                welcome,
                now_ns(),
                self._stream.lost,
                overwrite=overwrite,
                raw=raw,
                all_frames=all_frames,
                crop=crop,
                before_closing=self._end,
            )
        except BaseException:
            self._end()
            raise
        self._connection.attach_recorder(recorder)
        return recorder

    def prepare_for_scan(self) -> None:
        if self.raw:
            self._ask_for_waveforms(all_of_them=True)  # again, as the box forgets when a link is lost
            self._wait_for_copies()  # so that whatever a crash leaves of the scan can be scored again

    def _ask_for_waveforms(self, *, all_of_them: bool) -> None:
        self._command(StreamWaveforms(every=1 if all_of_them else self._stream.waveforms_every))

    def _files_missing(self) -> bool:
        recorder = self.recorder
        return bool(recorder and recorder.files.missing(self._stream.status))

    def _wait_for_copies(self) -> None:
        deadline_s = time.monotonic() + _COPY_S
        while self._connection.connected.is_set() and self._files_missing() and time.monotonic() < deadline_s:
            time.sleep(_POLL_S)

    def _end(self) -> None:
        self._wait_for_copies()
        if self.recorder and self._files_missing():
            log.warning(
                "%s: the box's files could not all be copied, which may rule out rescoring",
                self.recorder.path,
            )
        self._connection.release_recording()
        with contextlib.suppress(FlimcartError):
            self._ask_for_waveforms(all_of_them=False)
