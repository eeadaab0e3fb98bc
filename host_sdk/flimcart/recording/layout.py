"""The bytes of a recording: a prefix, and then chunks that each stand alone."""

import hashlib
import struct
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from enum import IntEnum
from typing import Any, NamedTuple

import msgpack

from flimcart_protocol import codec
from flimcart_protocol.messages import Message, Reply, Status, Waveforms, Welcome

VERSION = 2  # version 1 has no segments, and is otherwise the same
MAGIC = b"FLIMCART" + b"recording".ljust(12, b"\0")
PREFIX = MAGIC + struct.pack("<I", VERSION)
MARKER = b"\xf1CHK"
MAX_CHUNK_BYTES = 64 << 20  # before or after inflation
FILE_NAME_BYTES = hashlib.sha256().digest_size
QUICK_DEFLATE = 1  # zlib's fastest level

_FIELDS = struct.Struct("<4sBqII")  # marker, kind, host_ns, the payload's length and CRC-32
_U32 = struct.Struct("<I")
HEADER_BYTES = _FIELDS.size + _U32.size


class Kind(IntEnum):
    OPENING = 1
    MESSAGES = 2
    FILE = 3
    FRAME = 4
    END = 5
    NOTE = 6
    SEGMENT = 7


class Opening(Message):
    """`crop` is the edges of the recorded video within the box's, as `LiveOverlay` takes them."""

    created_utc: str
    crop: tuple[float, ...]
    all_frames: bool = True  # idle ones too, as version 1 always kept


class LinkDown(Message):
    reason: str


class Tally(Message):
    """Totals since the recording began. What was dropped was lost to a slow disk or host."""

    messages_missing: int = 0
    frames_damaged: int = 0
    messages_dropped: int = 0
    video_frames_dropped: int = 0
    video_frames_left_out: int = 0  # on purpose, since they show no scanned tissue


KINDS = codec.KINDS | {codec.type_name(kind): kind for kind in (Opening, LinkDown, Tally)}

Entry = tuple[Message, int]  # with its host_ns


class Chunk(NamedTuple):
    """A chunk's header, and where its payload lies in the file."""

    offset: int  # of the payload
    kind: int
    host_ns: int
    length: int
    crc: int


def encode_chunk(kind: Kind, host_ns: int, payload: bytes = b"") -> bytes:
    fields = _FIELDS.pack(MARKER, kind, host_ns, len(payload), zlib.crc32(payload))
    return b"".join((fields, _U32.pack(zlib.crc32(fields)), payload))


def decode_header(header: bytes, offset: int) -> Chunk | None:
    """The chunk whose header these bytes are, found at `offset`. None if they are not an intact header."""
    fields = header[: _FIELDS.size]
    crc = header[_FIELDS.size :]
    if not fields.startswith(MARKER) or crc != _U32.pack(zlib.crc32(fields)):
        return None
    _, kind, host_ns, length, payload_crc = _FIELDS.unpack(fields)
    if length > MAX_CHUNK_BYTES:
        return None
    return Chunk(offset + HEADER_BYTES, kind, host_ns, length, payload_crc)


def encode_file(content: bytes) -> bytes:
    """The payload of a file's chunk: its SHA-256, which is its name, and then its content deflated."""
    return hashlib.sha256(content).digest() + zlib.compress(content, QUICK_DEFLATE)


def file_name_in(payload: bytes) -> str:
    """The SHA-256, in hexadecimal, that a file's payload begins with."""
    return payload[:FILE_NAME_BYTES].hex()


def encode_messages(entries: Iterable[Entry]) -> bytes:
    """The payload of a chunk of messages.

    Raw shots are deflated apart from the rest, so that a reader with no use for them pays nothing.
    """
    without_shots = []
    shots = []
    for message, host_ns in entries:
        if isinstance(message, Waveforms):
            shots.append(message.counts)
            message = replace(message, counts=b"")
        without_shots.append((message, host_ns))
    return _join_streams(without_shots, zlib.compress(msgpack.packb(shots), QUICK_DEFLATE))


def decode_messages(payload: bytes, kinds: Iterable[type[Message]]) -> Iterator[Entry]:
    """The messages of these kinds. Raises ValueError if the payload is malformed."""
    names = set(map(codec.type_name, kinds))
    deflated_messages, deflated_shots = _split_streams(payload)
    shots = iter(msgpack.unpackb(inflate(deflated_shots)) if "waveforms" in names else ())
    for fields, host_ns in _maps_in(deflated_messages):
        if fields.get("type") in names:
            if fields["type"] == "waveforms":
                fields["counts"] = next(shots, None)
            yield codec.from_map(fields, KINDS), host_ns


def rewrite_messages(payload: bytes, change: Callable[[Message], Message]) -> bytes:
    """The payload with each message changed. Raises ValueError if it is malformed.

    Fields and types that this version does not know are left out. The raw shots are copied as they are.
    """
    deflated_messages, deflated_shots = _split_streams(payload)
    entries = [
        (change(codec.from_map(fields, KINDS)), host_ns)
        for fields, host_ns in _maps_in(deflated_messages)
        if fields.get("type") in KINDS
    ]
    return _join_streams(entries, deflated_shots)


def _join_streams(entries: list[Entry], deflated_shots: bytes) -> bytes:
    packed = b"".join(msgpack.packb(host_ns) + codec.pack(message) for message, host_ns in entries)
    deflated_messages = zlib.compress(packed)
    return _U32.pack(len(deflated_messages)) + deflated_messages + deflated_shots


def _split_streams(payload: bytes) -> tuple[bytes, bytes]:
    """The two zlib streams of a chunk of messages: the messages, and their raw shots."""
    split = _U32.size + int.from_bytes(payload[: _U32.size], "little")
    return payload[_U32.size : split], payload[split:]


def _maps_in(deflated_messages: bytes) -> Iterator[tuple[dict[str, Any], int]]:
    """Each message's msgpack map, with its `host_ns`."""
    values = msgpack.Unpacker(use_list=False)
    values.feed(inflate(deflated_messages))
    for host_ns, fields in zip(values, values, strict=True):  # they alternate
        if not (isinstance(host_ns, int) and isinstance(fields, dict)):
            raise ValueError("not a time and a message")
        yield fields, host_ns


def status_in(message: Message) -> Status | None:
    """The cart's status, from any message that carries it."""
    if isinstance(message, Reply | Welcome):
        return message.status
    return message if isinstance(message, Status) else None


def inflate(data: bytes) -> bytes:
    """A zlib stream's content. Raises ValueError if it is malformed, or inflates past MAX_CHUNK_BYTES."""
    inflater = zlib.decompressobj()
    try:
        content = inflater.decompress(data, MAX_CHUNK_BYTES)
    except zlib.error as error:
        raise ValueError("not a zlib stream") from error
    if not inflater.eof:
        raise ValueError("a zlib stream is cut short or too long")
    return content
