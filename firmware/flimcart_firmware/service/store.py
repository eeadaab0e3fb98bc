"""The calibration and model that the box keeps in its state folder."""

import hashlib
import logging
from pathlib import Path

from flimcart_firmware.service.durable import write_whole
from flimcart_kernel import Calibration, InputError, Model, Settings
from flimcart_protocol.messages import MAX_UPLOAD_BYTES, FileKind, Upload

FILE_NAMES: dict[FileKind, str] = {"calibration": "calibration.flimcal", "model": "model.flimmodel"}

log = logging.getLogger(__name__)


class Store:
    """Either file may be absent, as on a new box. So is a bad one, and `problems` then says why."""

    def __init__(self, folder: Path, channels: int, settings: Settings) -> None:
        self.calibration: Calibration | None = None
        self.model: Model | None = None
        self.sha256: dict[FileKind, str] = {}
        self.contents: dict[FileKind, bytes] = {}
        self.problems: dict[FileKind, str] = {}
        self._folder = folder
        self._channels = channels
        self._settings = settings
        self._receiving: tuple[FileKind, int] | None = None
        self._received = bytearray()
        if not folder.is_dir():
            raise InputError(f"state_dir = {str(folder)!r} is not a folder: create it")
        for kind, name in FILE_NAMES.items():
            path = folder / name
            if path.exists():
                try:
                    content = path.read_bytes()
                    self._use(kind, content, self._verified(kind, content))
                except (InputError, OSError) as error:
                    self.problems[kind] = f"the box cannot use its {kind} ({error}): upload another"
                    log.error("%s", self.problems[kind])

    def why_absent(self, kind: FileKind) -> str:
        return self.problems.get(kind, f"the box has no {kind}")

    def receive(self, piece: Upload) -> bytes | None:
        """Take a piece of a file. Returns the file once it is whole. Raises InputError for a wrong piece."""
        if not 0 < piece.total_bytes <= MAX_UPLOAD_BYTES:
            raise InputError(f"a file holds 1 byte to {MAX_UPLOAD_BYTES >> 20} MiB")
        if piece.offset == 0:
            self._receiving = (piece.kind, piece.total_bytes)
            self._received = bytearray()
        if self._receiving != (piece.kind, piece.total_bytes) or piece.offset != len(self._received):
            raise InputError("the pieces are out of order: upload it again from offset 0")
        if piece.offset + len(piece.data) > piece.total_bytes:
            raise InputError("the pieces are longer than total_bytes")
        self._received += piece.data
        if len(self._received) < piece.total_bytes:
            return None
        content = bytes(self._received)
        self._receiving = None
        self._received = bytearray()
        return content

    def install(self, kind: FileKind, content: bytes) -> None:
        """Check a file, store it and put it to use, which is too slow for the loop. Raises InputError.

        A kill or a power cut at any moment leaves the old file or the new one, whole.
        """
        loaded = self._verified(kind, content, new=True)
        write_whole(self._folder / FILE_NAMES[kind], content)
        self._use(kind, content, loaded)

    def _verified(self, kind: FileKind, content: bytes, *, new: bool = False) -> Calibration | Model:
        if kind == "model":
            model = Model.from_bytes(content)
            model.require_compatible(self._settings, self._channels)
            return model
        calibration = Calibration.from_bytes(content)
        if new:  # one that an earlier release took must still open
            calibration.require_usable()
        detectors = len(calibration.detectors)
        if detectors != self._channels:
            raise InputError(f"it has {detectors} detectors, for a box with {self._channels} channels")
        return calibration

    def _use(self, kind: FileKind, content: bytes, loaded: Calibration | Model) -> None:
        if isinstance(loaded, Model):
            self.model = loaded
        else:
            self.calibration = loaded
        self.problems.pop(kind, None)
        self.contents[kind] = content
        self.sha256[kind] = hashlib.sha256(content).hexdigest()
