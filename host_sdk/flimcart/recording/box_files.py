"""Copies the model, tables, calibration and background that a box has in use, piece by piece."""

import hashlib
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from flimcart.recording.layout import MAX_CHUNK_BYTES
from flimcart_protocol.messages import CHUNK_BYTES, Fetch, Piece, Status

_ASK_AGAIN_S = 0.25
_SMALLEST_PIECE_BYTES = 1024
_PIECE_GROWTH = 1.25  # after each piece that arrives; one that is lost halves the size


@dataclass
class _Copy:
    content: bytearray = field(default_factory=bytearray)
    asked_s: float | None = None


class BoxFiles:
    """The reading thread calls `requests` and `take`. `save` gets each file's content once it is whole."""

    def __init__(self, save: Callable[[bytes], None], *, enabled: bool) -> None:
        self.enabled = enabled
        self._save = save
        self._saved: set[str] = set()
        self._copies: dict[str, _Copy] = {}
        self._piece_bytes = CHUNK_BYTES

    def missing(self, status: Status) -> list[str]:
        """The SHA-256 of each file in use that is not yet saved. Those that scores depend on come first."""
        names = [status.model_sha256, status.calibration_sha256]
        if status.background:
            names = [status.background.tables_sha256, *names, status.background.shots_sha256]
        return [name for name in names if self.enabled and name and name not in self._saved]

    def requests(self, status: Status) -> list[Fetch]:
        """The requests to send now: for each missing file its next piece, or the last one again."""
        missing = self.missing(status)
        self._copies = {name: self._copies.get(name) or _Copy() for name in missing}
        if status.emitting:
            missing = missing[:1]  # tokens must not queue behind pieces
        now_s = time.monotonic()
        fetches = []
        for name in missing:
            copy = self._copies[name]
            if copy.asked_s is not None:
                if now_s - copy.asked_s < _ASK_AGAIN_S:
                    continue
                # On a noisy line, only small frames get through.
                self._piece_bytes = max(self._piece_bytes // 2, _SMALLEST_PIECE_BYTES)
            copy.asked_s = now_s
            fetches.append(Fetch(sha256=name, offset=len(copy.content), length=self._piece_bytes))
        return fetches

    def take(self, piece: Piece) -> None:
        """Add a piece to its file, unless it is a repeat or out of order."""
        copy = self._copies.get(piece.sha256)
        if not (copy and piece.data and piece.offset == len(copy.content)):
            return
        copy.content += piece.data
        copy.asked_s = None
        self._piece_bytes = min(int(self._piece_bytes * _PIECE_GROWTH), CHUNK_BYTES)
        if len(copy.content) >= min(piece.total_bytes, MAX_CHUNK_BYTES):
            del self._copies[piece.sha256]
            if hashlib.sha256(copy.content).hexdigest() == piece.sha256:
                self._save(bytes(copy.content))
                self._saved.add(piece.sha256)
