"""Writes a recording as the case goes on. No disk ever holds up the link or the application."""

import contextlib
import logging
import os
import threading
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import BinaryIO, Self

import numpy as np
from numpy.typing import NDArray

from flimcart.clock import now_ns
from flimcart.errors import RecordingError
from flimcart.recording import identity
from flimcart.recording.box_files import BoxFiles
from flimcart.recording.identity import Identity
from flimcart.recording.layout import (
    MAX_CHUNK_BYTES,
    PREFIX,
    Entry,
    Kind,
    Opening,
    Tally,
    encode_chunk,
    encode_file,
    encode_messages,
)
from flimcart.recording.video.segment_layout import MAX_FRAME_PIXELS
from flimcart.recording.video.track import VideoTrack
from flimcart_protocol.messages import Measurement, Message, Piece, Upload, Welcome

PRIVATE_MODE = 0o600

_WRITE_PERIOD_S = 0.2
_SYNC_PERIOD_S = 0.5
_MAX_WAITING_MESSAGES = 16_384  # about 50 s of a scan
_MESSAGES_PER_CHUNK = 512

log = logging.getLogger(__name__)


class Recorder:
    """`Cart.record` makes one. Close it, or use it in a `with` block; closing the cart closes it too.

    If writing fails, as on a full disk, the scan goes on and the file keeps all that came before.
    `error` is then set, and `close` raises it.

    Only its owner may read the file. `points` and `bytes_written` count what it holds so far. Of the frames
    that it is given, `frames` are saved. `frames_left_out` did not show the case's tissue, and
    `frames_dropped` came too fast for the disk or the host, as did `messages_dropped`.
    """

    def __init__(
        self,
        path: Path,
        welcome: Welcome,
        host_ns: int,
        link_losses: Counter[str],
        *,
        overwrite: bool = False,
        raw: bool = True,
        all_frames: bool = False,
        crop: tuple[float, float, float, float] = (0, 0, 1, 1),
        before_closing: Callable[[], None] = lambda: None,
    ) -> None:
        self.path = path
        self.raw = raw
        self.error: RecordingError | None = None
        self.points = 0
        self.bytes_written = 0
        self.frames_dropped = 0
        self.messages_dropped = 0
        self._whole_files: deque[bytes] = deque()
        self.files = BoxFiles(self._whole_files.append, enabled=raw)
        self._link_losses = link_losses
        self._earlier_losses = link_losses.copy()
        self._before_closing = before_closing
        self._tally = Tally()
        self._messages: deque[Entry] = deque()
        self._notes: deque[tuple[bytes, int]] = deque()
        self._video = VideoTrack(self._write, welcome.status.state, all_frames=all_frames)
        self._write_lock = threading.Lock()
        self._close_lock = threading.Lock()
        self._closing = threading.Event()
        try:
            self._file = _create_private(path, overwrite=overwrite)
        except FileExistsError:
            raise RecordingError(
                f"{path} already exists: choose another name, or ask to overwrite it"
            ) from None
        except OSError as error:
            raise RecordingError(f"{path}: cannot record there: {error.strerror}") from error
        created_utc = datetime.now(UTC).isoformat(timespec="seconds")
        opening = Opening(created_utc=created_utc, crop=crop, all_frames=all_frames)
        self._write_opening(opening, welcome, host_ns)
        write_video = partial(self._video.run, self._closing)
        self._threads = [
            threading.Thread(target=self._run, args=(work,), name="flimcart recorder", daemon=True)
            for work in (self._write_messages, write_video, self._sync)
        ]
        for thread in self._threads:
            thread.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def active(self) -> bool:
        """False once it has been closed, or has failed."""
        return not (self.error or self._closing.is_set())

    @property
    def frames(self) -> int:
        """How many frames of video have been saved."""
        return self._video.stored

    @property
    def frames_left_out(self) -> int:
        """How many frames were left out on purpose, as they do not show the case's tissue."""
        return self._video.left_out

    @property
    def has_room(self) -> bool:
        """False while a frame would be dropped. A source that can wait, such as a file, should."""
        return not self._video.waiting.full()

    def identify(self, who: Identity) -> None:
        """Say who the case is of. A later call corrects an earlier one."""
        self.add_note(identity.TOPIC, who.to_bytes(), now_ns())

    def add_frame(self, frame: NDArray[np.uint8], host_ns: int | None = None, *, missed: int = 0) -> None:
        """Offer a BGR frame of the host's video, with nothing drawn on it, and its time of arrival.

        It is saved if it shows the tissue of a running scan, or a `LiveOverlay` finds the case's map in it.
        `missed` frames never reached the caller, and are added to `frames_dropped`. The frame is copied.
        Raises ValueError for an array that is no such frame.
        """
        if np.ndim(frame) != 3 or frame.shape[2] != 3 or frame.dtype != np.uint8:
            raise ValueError(f"a frame is a uint8 BGR array, (height, width, 3), not {np.shape(frame)}")
        if not 0 < frame.shape[0] * frame.shape[1] <= MAX_FRAME_PIXELS:
            raise ValueError(f"a frame has 1 to {MAX_FRAME_PIXELS:,} pixels, not {frame.shape[1::-1]}")
        if self.active:
            self.frames_dropped += missed
            host_ns = now_ns() if host_ns is None else int(host_ns)
            if not self._video.offer(frame, host_ns):
                self.frames_dropped += 1

    def judge_frame(self, host_ns: int, *, shows_tissue: bool) -> None:
        """Say whether a frame shows the case's tissue, and so is worth saving. `LiveOverlay` calls this."""
        self._video.judge(host_ns, shows_tissue)

    def add_note(self, topic: str, content: bytes, host_ns: int) -> None:
        """Save something of the host's own, such as a mark, for `Recording.notes`. It never blocks."""
        payload = topic.encode() + b"\0" + content
        if "\0" in topic or len(payload) > MAX_CHUNK_BYTES:
            raise ValueError(f"a note has up to {MAX_CHUNK_BYTES >> 20} MiB, and no NUL in its topic")
        if len(self._notes) >= _MAX_WAITING_MESSAGES:
            self.messages_dropped += 1
        elif self.active:
            self._notes.append((payload, int(host_ns)))

    def add_message(self, message: Message, host_ns: int) -> None:
        """Save a message that came from the cart, or went to it, at `host_ns`. Only the SDK calls this."""
        self._video.add_message(message)
        if isinstance(message, Upload):
            message = replace(message, data=b"")  # the file is saved whole, once it is in use
        if isinstance(message, Piece):
            self.files.take(message)
        elif len(self._messages) >= _MAX_WAITING_MESSAGES:
            self.messages_dropped += 1
        elif self.active:
            self._messages.append((message, host_ns))

    def close(self) -> None:
        """Write what still waits, and end the file. Raises `error` if there is one."""
        with self._close_lock:
            if self._closing.is_set():
                return
            try:
                self._before_closing()
            finally:
                self._closing.set()
                for thread in self._threads:
                    thread.join()
                self._run(self._finish)
                with contextlib.suppress(OSError):
                    self._file.close()
        if self.error:
            raise self.error

    def _write_opening(self, opening: Opening, welcome: Welcome, host_ns: int) -> None:
        chunk = encode_chunk(Kind.OPENING, host_ns, encode_messages([(opening, host_ns), (welcome, host_ns)]))
        try:
            self._write(PREFIX + 2 * chunk)  # twice, because nothing else can be read without it
        except OSError as error:
            self._file.close()
            if self.path.is_file():
                self.path.unlink()
            raise RecordingError(f"{self.path}: cannot record there: {error.strerror}") from error

    def _run(self, work: Callable[[], None]) -> None:
        try:
            work()
        except Exception as error:  # whatever stops a writer must reach the application
            if self.error is None:
                cause = getattr(error, "strerror", None) or repr(error)
                self.error = RecordingError(
                    f"{self.path}: recording stopped ({cause}); all but its last second is saved"
                )
                self.files.enabled = False
                log.error("%s", self.error)

    def _write_messages(self) -> None:
        while not self._closing.wait(_WRITE_PERIOD_S):
            self._flush()

    def _flush(self) -> None:
        """Write the messages, notes and files that have gathered."""
        entries = [self._messages.popleft() for _ in range(len(self._messages))]
        tally = self._present_tally()
        if tally != self._tally:
            self._tally = tally
            latest_ns = entries[-1][1] if entries else now_ns()
            entries.append((tally, latest_ns))
        for first in range(0, len(entries), _MESSAGES_PER_CHUNK):
            batch = entries[first : first + _MESSAGES_PER_CHUNK]
            _, latest_ns = batch[-1]
            self._write(encode_chunk(Kind.MESSAGES, latest_ns, encode_messages(batch)))
            self.points += sum(isinstance(message, Measurement) for message, _ in batch)
        for _ in range(len(self._notes)):
            payload, host_ns = self._notes.popleft()
            self._write(encode_chunk(Kind.NOTE, host_ns, payload))
        while self._whole_files:
            self._write(encode_chunk(Kind.FILE, now_ns(), encode_file(self._whole_files.popleft())))

    def _present_tally(self) -> Tally:
        return Tally(
            messages_missing=self._link_losses["missing"] - self._earlier_losses["missing"],
            frames_damaged=self._link_losses["damaged"] - self._earlier_losses["damaged"],
            messages_dropped=self.messages_dropped,
            video_frames_dropped=self.frames_dropped,
            video_frames_left_out=self.frames_left_out,
        )

    def _sync(self) -> None:
        """Sync the file to the disk, against a power cut. That can take seconds, so it has its own thread."""
        while not self._closing.wait(_SYNC_PERIOD_S):
            os.fsync(self._file.fileno())

    def _finish(self) -> None:
        self._flush()
        self._write(encode_chunk(Kind.END, now_ns()))
        os.fsync(self._file.fileno())

    def _write(self, data: bytes) -> None:
        with self._write_lock:
            rest = memoryview(data)
            while rest and not self.error:
                written = self._file.write(rest)
                self.bytes_written += written
                rest = rest[written:]


def _create_private(path: Path, *, overwrite: bool) -> BinaryIO:
    """Open a new file that only its owner may read."""

    def opener(name: str, flags: int) -> int:
        return os.open(name, flags, PRIVATE_MODE)

    if overwrite and path.is_file():
        path.resolve().unlink()  # others may hold the old file open, or be allowed to read it
    return open(path, "wb" if overwrite else "xb", buffering=0, opener=opener)
