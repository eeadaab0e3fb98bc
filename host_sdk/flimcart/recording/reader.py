"""Reads a recording, or as much of one as is intact."""

import hashlib
import os
import threading
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from flimcart.errors import RecordingError
from flimcart.recording import identity, layout
from flimcart.recording.identity import Identity
from flimcart.recording.layout import HEADER_BYTES, MAGIC, MARKER, PREFIX, Chunk, Entry, Kind, Opening
from flimcart.recording.video.segment_layout import MAX_INDEX_BYTES, SegmentIndex, decode_index
from flimcart_protocol.messages import Message, Welcome

if TYPE_CHECKING:
    from flimcart.recording.video.decoder import SegmentDecoder

SAMPLE_PATH = Path(__file__).with_name("sample.flimrec")

_SEARCH_BYTES = 1 << 20


class _StoredFrame(NamedTuple):
    host_ns: int
    chunk: Chunk
    segment: SegmentIndex | None = None  # None for a lone picture
    picture: int = 0


def is_recording(path: str | os.PathLike[str]) -> bool:
    """Whether the file is a recording, by its first bytes and whatever its name."""
    if not Path(path).is_file():
        return False
    with Path(path).open("rb") as file:
        return file.read(len(MAGIC)) == MAGIC


def is_meant_as_recording(path: Path) -> bool:
    """Whether it is a recording or is named as one, so that a damaged one is refused as what it is."""
    return is_recording(path) or path.suffix.lower() == ".flimrec"


class Recording:
    """Reads a recording's file. Use it in a `with` block. Threads may share one.

    `info` describes the cart as recording began, and `frames_host_ns` has the time of each frame of video.
    `complete` is False if the recorder never closed the file. Damaged parts are passed over, and the rest is
    read. Raises RecordingError if the file cannot be opened, is no recording, or is of a later format.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self._lock = threading.Lock()
        self._damaged: set[int] = set()
        self._decoding = threading.Lock()
        self._decoder: SegmentDecoder | None = None
        self._decoded_chunk: Chunk | None = None
        try:
            self._file = self.path.open("rb", buffering=0)
        except OSError as error:
            raise RecordingError(f"{path}: cannot read the recording: {error.strerror}") from error
        try:
            self.version = self._read_version()
            self._chunks: dict[int, list[Chunk]] = {kind: [] for kind in Kind}
            for chunk in self._walk():
                if chunk.kind in self._chunks:  # a later release may add kinds
                    self._chunks[chunk.kind].append(chunk)
            self.opening, self.info, self.started_host_ns = self._read_opening()
            self._frames = list(self._index_frames())
        except BaseException:
            self.close()
            raise
        self.complete = bool(self._chunks[Kind.END])
        self.frames_host_ns = [frame.host_ns for frame in self._frames]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the file. Reading it afterwards raises RecordingError."""
        self._file.close()
        with self._decoding:
            self._close_decoder()

    @property
    def identity(self) -> Identity:
        """Who the case is of, as the host last said. Its fields are empty if it never did."""
        contents = [content for content, _ in self.notes(identity.TOPIC)]
        return Identity.from_bytes(contents[-1]) if contents else Identity()

    @property
    def damaged(self) -> int:
        """How many parts have been found unreadable so far."""
        return len(self._damaged)

    @property
    def crop(self) -> tuple[float, float, float, float]:
        """The left, top, right and bottom edges of the recorded video within the box's, from 0 to 1."""
        left, top, right, bottom = self.opening.crop
        return left, top, right, bottom

    def flaws(self) -> list[str]:
        """What is wrong with the file, in words for a user. Ask once it has been read."""
        flaws = []
        if not self.complete:
            flaws.append("cut short, so its last moments are missing")
        if self.damaged:
            flaws.append(f"{self.damaged} damaged part(s) were passed over")
        return flaws

    def messages(self, *kinds: type[Message]) -> Iterator[Entry]:
        """The messages of these kinds, or all, in order, each with the `host_ns` at which it came or went."""
        for chunk in self._chunks[Kind.MESSAGES]:
            yield from self._entries(chunk, kinds or tuple(layout.KINDS.values()))

    def notes(self, topic: str) -> Iterator[tuple[bytes, int]]:
        """What `Recorder.add_note` saved under this topic, in order, each with its `host_ns`."""
        prefix = topic.encode() + b"\0"
        for chunk in self._chunks[Kind.NOTE]:
            if self._read(chunk.offset, len(prefix)) != prefix:
                continue
            payload = self._payload(chunk)
            if payload:
                yield payload[len(prefix) :], chunk.host_ns

    def file(self, sha256: str | None) -> bytes | None:
        """The model, calibration, tables or background shots that a status names, if they were saved."""
        for chunk in self._chunks[Kind.FILE]:
            if layout.file_name_in(self._read(chunk.offset, layout.FILE_NAME_BYTES)) != sha256:
                continue
            with suppress(ValueError):
                content = layout.inflate(self._payload(chunk)[layout.FILE_NAME_BYTES :])
                if hashlib.sha256(content).hexdigest() == sha256:
                    return content
            self._damaged.add(chunk.offset)
        return None

    def frame(self, number: int) -> NDArray[np.uint8] | None:
        """The BGR frame that came at `frames_host_ns[number]`, or None if it is damaged."""
        from flimcart.recording.video.decoder import decode_picture  # only video needs OpenCV

        stored = self._frames[number]
        if stored.segment:
            picture = self._picture_in(stored.chunk, stored.segment, stored.picture)
        else:
            picture = decode_picture(self._payload(stored.chunk))
        if picture is None:
            self._damaged.add(stored.chunk.offset)
        return picture

    def chunks(self) -> Iterator[tuple[Chunk, bytes]]:
        """Each intact chunk of a known kind with its payload, in the file's order."""
        for chunk in sorted(chunk for chunks in self._chunks.values() for chunk in chunks):
            payload = self._payload(chunk)
            if len(payload) == chunk.length:
                yield chunk, payload

    def _picture_in(self, chunk: Chunk, index: SegmentIndex, picture: int) -> NDArray[np.uint8] | None:
        """The segment's decoder is kept open, and serves for any later picture of the same segment."""
        from flimcart.recording.video.decoder import SegmentDecoder

        with self._decoding:
            if self._decoder is None or self._decoded_chunk != chunk or self._decoder.position > picture:
                self._close_decoder()
                payload = self._payload(chunk)
                if not payload:
                    return None
                self._decoder = SegmentDecoder(index, payload)
                self._decoded_chunk = chunk
            return self._decoder.picture(picture)

    def _close_decoder(self) -> None:
        if self._decoder:
            self._decoder.close()
            self._decoder = None

    def _index_frames(self) -> Iterator[_StoredFrame]:
        for chunk in sorted(self._chunks[Kind.FRAME] + self._chunks[Kind.SEGMENT]):
            if chunk.kind == Kind.FRAME:
                yield _StoredFrame(chunk.host_ns, chunk)
                continue
            index = decode_index(self._read(chunk.offset, MAX_INDEX_BYTES))
            if index:
                for host_ns, picture in index.frames:
                    yield _StoredFrame(host_ns, chunk, index, picture)
            else:
                self._damaged.add(chunk.offset)

    def _read_version(self) -> int:
        prefix = self._read(0, len(PREFIX))
        if len(prefix) < len(PREFIX) or not prefix.startswith(MAGIC):
            raise RecordingError(f"{self.path}: not a flimcart recording")
        version = int.from_bytes(prefix[len(MAGIC) :], "little")
        if not 1 <= version <= layout.VERSION:
            raise RecordingError(
                f"{self.path}: recording format {version}, but this SDK reads {layout.VERSION}; upgrade it"
            )
        return version

    def _walk(self) -> Iterator[Chunk]:
        """Every whole chunk, by its header alone. After a damaged header it searches for the next."""
        offset = len(PREFIX)
        size = os.fstat(self._file.fileno()).st_size
        while offset + HEADER_BYTES <= size:
            chunk = layout.decode_header(self._read(offset, HEADER_BYTES), offset)
            if chunk:
                offset = chunk.offset + chunk.length
                if offset <= size:
                    yield chunk
            else:
                self._damaged.add(offset)
                offset = self._next_header(offset, size)

    def _next_header(self, offset: int, size: int) -> int:
        """The offset of the first intact header after `offset`, or the file's `size` if there is none."""
        for start in range(offset, size, _SEARCH_BYTES):
            block = self._read(start, _SEARCH_BYTES + HEADER_BYTES)
            at = 0
            while (at := block.find(MARKER, at + 1)) > 0:
                if layout.decode_header(block[at : at + HEADER_BYTES], 0):
                    return start + at
        return size

    def _read_opening(self) -> tuple[Opening, Welcome, int]:
        for chunk in self._chunks[Kind.OPENING]:
            match self._entries(chunk, (Opening, Welcome)):
                case [(Opening(crop=[_, _, _, _]) as opening, _), (Welcome() as welcome, host_ns)]:
                    return opening, welcome, host_ns
        raise RecordingError(f"{self.path}: its start is damaged or cut short; copy the file again")

    def _entries(self, chunk: Chunk, kinds: tuple[type[Message], ...]) -> list[Entry]:
        try:
            return list(layout.decode_messages(self._payload(chunk), kinds))
        except (ValueError, TypeError):
            self._damaged.add(chunk.offset)
            return []

    def _payload(self, chunk: Chunk) -> bytes:
        """The chunk's payload, or no bytes if it is damaged."""
        payload = self._read(chunk.offset, chunk.length)
        if zlib.crc32(payload) == chunk.crc:
            return payload
        self._damaged.add(chunk.offset)
        return b""

    def _read(self, offset: int, length: int) -> bytes:
        with self._lock:
            if self._file.closed:
                raise RecordingError(f"{self.path} has been closed: open it again")
            self._file.seek(offset)
            return self._file.read(length)
