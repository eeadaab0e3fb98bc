"""Frames on the byte stream: 0x00, COBS(version, session, sequence, payload, CRC-32), 0x00.

This envelope is the same in every protocol version, so that either side can name the other's version.
"""

import struct
import zlib
from typing import NamedTuple

from cobs import cobs

VERSION = 1
MAX_PAYLOAD_BYTES = 60_000
SEQUENCE_MODULUS = 1 << 32

_HEADER = struct.Struct("<BII")
_CRC = struct.Struct("<I")
_MAX_ENCODED_BYTES = (_HEADER.size + MAX_PAYLOAD_BYTES + _CRC.size) * 255 // 254 + 1
_CRC_PIECE_BYTES = 5120
_SMALLEST_USB_PACKET_BYTES = 64


class Frame(NamedTuple):
    """A frame's contents. `sequence` counts one side's frames in a session."""

    session: int
    sequence: int
    payload: bytes
    version: int = VERSION

    def encode(self) -> bytes:
        return encode_frame(*self)


def encode_frame(session: int, sequence: int, payload: bytes, version: int = VERSION) -> bytes:
    """A frame's bytes on the wire. Raises ValueError for a payload that is too long."""
    if len(payload) > MAX_PAYLOAD_BYTES:
        raise ValueError(f"a payload of {len(payload)} bytes exceeds {MAX_PAYLOAD_BYTES}")
    body = _HEADER.pack(version, session, sequence % SEQUENCE_MODULUS) + payload
    # The leading zero ends whatever junk came before, so that junk never costs a good frame.
    encoded: bytes = cobs.encode(body + _CRC.pack(_crc32(body)))
    return b"\0" + encoded + b"\0"


def end_usb_transfer(data: bytes) -> bytes:
    """Make `data` end in a short packet, which is what completes the reader's transfer.

    A zero between frames means nothing, so one does the job of a zero-length packet at any bus speed.
    """
    return data if len(data) % _SMALLEST_USB_PACKET_BYTES else data + b"\0"


class Deframer:
    """Finds the whole, intact frames in a byte stream, and counts the rest in `damaged`."""

    def __init__(self) -> None:
        self.damaged = 0
        self._partial = bytearray()

    def feed(self, data: bytes) -> list[Frame]:
        """Take the stream's next bytes, and return the frames that they complete."""
        *ended, rest = data.split(b"\0")
        frames = []
        for piece in ended:
            self._extend(piece)
            if self._partial:
                frame = _decode(self._partial)
                if frame is None:
                    self.damaged += 1
                else:
                    frames.append(frame)
                self._partial.clear()
        self._extend(rest)
        return frames

    def _extend(self, piece: bytes) -> None:
        # One byte past the cap is enough to know that the frame is too long.
        self._partial += piece[: _MAX_ENCODED_BYTES + 1 - len(self._partial)]


def _crc32(body: bytes) -> int:
    """zlib's CRC-32, in pieces.

    For a longer piece zlib lets go of the interpreter's lock, and may wait long to get it back.
    """
    if len(body) <= _CRC_PIECE_BYTES:
        return zlib.crc32(body)
    crc = 0
    for start in range(0, len(body), _CRC_PIECE_BYTES):
        crc = zlib.crc32(body[start : start + _CRC_PIECE_BYTES], crc)
    return crc


def _decode(encoded: bytearray) -> Frame | None:
    """The frame between two zeros, or None if it is too long or damaged."""
    if len(encoded) > _MAX_ENCODED_BYTES:
        return None
    try:
        checked = cobs.decode(encoded)
    except cobs.DecodeError:
        return None
    body = checked[: -_CRC.size]
    crc = checked[-_CRC.size :]
    if len(body) < _HEADER.size or _CRC.pack(_crc32(body)) != crc:
        return None
    version, session, sequence = _HEADER.unpack_from(body)
    return Frame(session, sequence, body[_HEADER.size :], version)
