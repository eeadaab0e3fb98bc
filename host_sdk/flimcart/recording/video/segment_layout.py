"""The bytes of a video segment: an index of its frames, and then an AVI file of its pictures."""

import struct
import zlib
from typing import NamedTuple

MAX_FRAMES = 64
MAX_FRAME_PIXELS = 4096 * 4096

_HEAD = struct.Struct("<HII")  # frames, and their width and height as they were given
_FRAME = struct.Struct("<qH")  # host_ns, and the picture's number in the AVI file
_CRC = struct.Struct("<I")
MAX_INDEX_BYTES = _HEAD.size + MAX_FRAMES * _FRAME.size + _CRC.size


class SegmentIndex(NamedTuple):
    """A segment's frames. Those that repeat bit for bit share a picture, so that a freeze stays one."""

    size: tuple[int, int]
    frames: list[tuple[int, int]]  # host_ns and picture

    @property
    def length(self) -> int:
        return _HEAD.size + len(self.frames) * _FRAME.size + _CRC.size

    def encode(self) -> bytes:
        index = _HEAD.pack(len(self.frames), *self.size)
        index += b"".join(_FRAME.pack(*frame) for frame in self.frames)
        return index + _CRC.pack(zlib.crc32(index))


def decode_index(start: bytes) -> SegmentIndex | None:
    """The index that a segment begins with, or None if it is damaged.

    It has its own checksum, so that opening a file reads no pictures.
    """
    if len(start) < _HEAD.size:
        return None
    count, width, height = _HEAD.unpack_from(start)
    end = _HEAD.size + count * _FRAME.size
    if start[end : end + _CRC.size] != _CRC.pack(zlib.crc32(start[:end])):
        return None
    if not 0 < width * height <= MAX_FRAME_PIXELS:
        return None
    return SegmentIndex((width, height), list(_FRAME.iter_unpack(start[_HEAD.size : end])))
