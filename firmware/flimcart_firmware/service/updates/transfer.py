"""The daemon's part of an update: it takes the file from the host, checks it, and leaves it for root."""

import hashlib
import os
import shutil
import time

from flimcart_firmware.configuration.config import load_config
from flimcart_firmware.service.updates.installation import Installation, Offer
from flimcart_kernel import InputError
from flimcart_protocol.service import UNKNOWN_SERIAL, BeginUpdate, UpdatePiece

_ROOM = 6  # times a bundle's size: itself, root's copy, and the release unpacked
_ABANDONED_S = 10.0


class Transfer:
    """Each step raises InputError to refuse, and may be repeated."""

    def __init__(self, installation: Installation | None, serial: str) -> None:
        self._installation = installation
        self._serial = serial
        self._offer: Offer | None = None
        self._received = 0
        self._heard_s = 0.0

    @property
    def under_way(self) -> bool:
        return self._offer is not None and time.monotonic() - self._heard_s < _ABANDONED_S

    def begin(self, message: BeginUpdate) -> None:
        # Loaded only now, as its library takes memory that a scan has no use for.
        from flimcart_firmware.service.updates.signature import require_signed

        offer = Offer(
            attempt=message.request,
            kind=message.kind,
            total_bytes=message.total_bytes,
            sha256=message.sha256,
            signature_hex=message.signature.hex(),
        )
        if offer == self._offer:
            return
        require_signed(offer, self._installation)
        assert self._installation is not None
        if self._installation.trial_is_due():
            raise InputError("the last update has not finished its trial: wait for it, or restart the box")
        self._offer = None
        self._installation.remove(Offer)
        self._installation.offered_file.write_bytes(b"")
        needed = _ROOM * offer.total_bytes
        if shutil.disk_usage(self._installation.inbox).free < needed:
            raise InputError(f"the box needs {needed / 1e6:.0f} MB of free disk for it")
        self._offer = offer
        self._received = 0
        self._heard_s = time.monotonic()

    def add(self, piece: UpdatePiece) -> None:
        offer, installation = self._begun()
        if not 0 <= piece.offset <= self._received or piece.offset + len(piece.data) > offer.total_bytes:
            raise InputError("the pieces are out of order, or longer than total_bytes: begin again")
        if piece.offset == self._received:
            with installation.offered_file.open("r+b") as file:
                file.seek(piece.offset)
                self._received += file.write(piece.data)

    def finish(self) -> None:
        offer, installation = self._begun()
        path = installation.offered_file
        try:
            with path.open("rb") as file:
                if hashlib.file_digest(file, "sha256").hexdigest() != offer.sha256:
                    raise InputError("what arrived is not what was signed")
                os.fsync(file.fileno())
            if offer.kind == "config":
                self._check_config(installation)
        except InputError:
            self._offer = None
            path.unlink()
            raise
        installation.write(offer)

    def _check_config(self, installation: Installation) -> None:
        path = installation.offered_file
        try:
            serial = load_config(path).box.serial
        except InputError as error:
            raise InputError(str(error).removeprefix(f"{path}: ")) from error
        if self._serial not in (serial, UNKNOWN_SERIAL):
            raise InputError(f"it is the config of cart {serial}, and this is {self._serial}")

    def _begun(self) -> tuple[Offer, Installation]:
        if self._offer is None or self._installation is None:
            raise InputError("no update has begun: begin again")
        self._heard_s = time.monotonic()
        return self._offer, self._installation
