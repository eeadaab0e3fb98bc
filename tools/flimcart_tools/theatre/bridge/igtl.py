"""The three OpenIGTLink messages that the bridge sends, after the protocol's specification.

Their headers are of version 1, which every client reads. They are packed here, since pyigtl packs a point at
a time and is no dependency of the product.
"""

import struct
from typing import Any

import numpy as np
from fastcrc import crc64
from numpy.typing import ArrayLike, NDArray

POINT = np.dtype(
    [
        ("name", "S64"),
        ("group", "S32"),
        ("rgba", np.uint8, 4),
        ("position", ">f4", 3),
        ("diameter", ">f4"),
        ("owner", "S20"),  # the image that the point lies on
    ]
)

_HEADER = struct.Struct(">H12s20sQQQ")  # version, type, device, time in 2^-32 s, body's size, body's CRC
_HEADER_VERSION = 1
_TICKS_PER_S = 2**32
# Version, components, scalar type, byte order, coordinates, size, axes and centre, and the part that is sent
_IMAGE = struct.Struct(">HBBBB3H12f6H")
_IMAGE_VERSION = 1
_UINT8 = 3
_LITTLE_ENDIAN = 2
_RAS = 1  # right, anterior, superior
_AXES = np.diag([-1.0, -1.0, 1.0])
_STRING = struct.Struct(">HH")  # the character set, by its number at IANA, and the length
_US_ASCII = 3
_UTF_8 = 106
_STRING_BYTES = 1 << 16


def to_world(xy_px: ArrayLike) -> NDArray[np.float64]:
    """Pixel (x, y) lies at (-x, -y, 0), since Slicer's axial view has right as -R and down as -A."""
    return np.asarray(np.asarray(xy_px) @ _AXES[:2])


def image_message(device: str, rgba: NDArray[np.uint8], unix_s: float) -> bytes:
    height, width, components = rgba.shape
    size = (width, height, 1)
    centre = to_world(((width - 1) / 2, (height - 1) / 2))
    pixel_layout = (components, _UINT8, _LITTLE_ENDIAN)
    placement = (_RAS, *size, *_AXES.ravel(), *centre)
    whole_image = (0, 0, 0, *size)
    header = _IMAGE.pack(_IMAGE_VERSION, *pixel_layout, *placement, *whole_image)
    return _message("IMAGE", device, header + rgba.tobytes(), unix_s)


def point_message(device: str, points: NDArray[Any], unix_s: float) -> bytes:
    """`points` has the type POINT."""
    return _message("POINT", device, points.tobytes(), unix_s)


def string_message(device: str, text: str, unix_s: float) -> bytes:
    data = fitted(text, _STRING_BYTES)
    character_set = _US_ASCII if text.isascii() else _UTF_8
    return _message("STRING", device, _STRING.pack(character_set, len(data)) + data, unix_s)


def fitted(text: str, field_bytes: int) -> bytes:
    """The text as UTF-8, cut between characters to fit a field with the zero that C clients look for."""
    cut = text.encode(errors="replace")[: field_bytes - 1]
    return cut.decode(errors="ignore").encode()


def _message(kind: str, device: str, body: bytes, unix_s: float) -> bytes:
    ticks = round(unix_s * _TICKS_PER_S)
    header = _HEADER.pack(
        _HEADER_VERSION, kind.encode(), device.encode(), ticks, len(body), crc64.ecma_182(body)
    )
    return header + body
