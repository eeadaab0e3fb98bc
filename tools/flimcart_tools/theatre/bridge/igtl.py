"""The three OpenIGTLink messages that the bridge sends, with version 1 headers, which every client reads.

They are packed here, since pyigtl packs a point at a time and is no dependency of the product.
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
_IMAGE = struct.Struct(">HBBBB3H12f6H")
_UINT8, _LITTLE_ENDIAN, _RAS = 3, 2, 1
_AXES = np.diag([-1.0, -1.0, 1.0])
_US_ASCII, _UTF_8 = 3, 106


def to_world(xy_px: ArrayLike) -> NDArray[np.float64]:
    """Pixel (x, y) lies at (-x, -y, 0), since Slicer's axial view has right as -R and down as -A."""
    return np.asarray(np.asarray(xy_px) @ _AXES[:2])


def image_message(device: str, rgba: NDArray[np.uint8], unix_s: float) -> bytes:
    height, width, components = rgba.shape
    size = width, height, 1
    axes = _AXES.ravel()
    centre = to_world(((width - 1) / 2, (height - 1) / 2))
    header = _IMAGE.pack(1, components, _UINT8, _LITTLE_ENDIAN, _RAS, *size, *axes, *centre, 0, 0, 0, *size)
    return _message("IMAGE", device, header + rgba.tobytes(), unix_s)


def point_message(device: str, points: NDArray[Any], unix_s: float) -> bytes:
    """`points` has the type POINT."""
    return _message("POINT", device, points.tobytes(), unix_s)


def string_message(device: str, text: str, unix_s: float) -> bytes:
    data = fitted(text, 1 << 16)
    return _message(
        "STRING",
        device,
        struct.pack(">HH", _US_ASCII if text.isascii() else _UTF_8, len(data)) + data,
        unix_s,
    )


def fitted(text: str, field_bytes: int) -> bytes:
    """Cut between characters, with room for the zero that C clients look for."""
    return text.encode(errors="replace")[: field_bytes - 1].decode(errors="ignore").encode()


def _message(kind: str, device: str, body: bytes, unix_s: float) -> bytes:
    return (
        _HEADER.pack(
            1, kind.encode(), device.encode(), round(unix_s * 2**32), len(body), crc64.ecma_182(body)
        )
        + body
    )
