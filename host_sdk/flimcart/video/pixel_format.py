"""The layouts in which a host's frames may come."""

from enum import StrEnum

import cv2
import numpy as np
from numpy.typing import NDArray

from flimcart.video.colour_space import ColourSpace
from flimcart.video.yuv import (
    Planes,
    i420_planes,
    nv12_planes,
    scale,
    scale_i420,
    scale_nv12,
    scale_uyvy,
    uyvy_planes,
)

Frame = NDArray[np.uint8]


class PixelFormat(StrEnum):
    """All are uint8 arrays. A frame of `width` × `height` pixels has the shape given here.

    BGR and RGB: (height, width, 3). BGRA and RGBA: (height, width, 4).
    NV12 and I420: (height × 3 / 2, width). UYVY: (height, width, 2) or (height, width × 2).
    """

    BGR = "bgr"
    RGB = "rgb"
    BGRA = "bgra"
    RGBA = "rgba"
    NV12 = "nv12"
    I420 = "i420"
    UYVY = "uyvy"

    @classmethod
    def _missing_(cls, value: object) -> "PixelFormat | None":
        return cls.__members__.get(str(value).upper())


_CHANNELS = {PixelFormat.BGR: 3, PixelFormat.RGB: 3, PixelFormat.BGRA: 4, PixelFormat.RGBA: 4}
_TO_BGR = {
    PixelFormat.RGB: cv2.COLOR_RGB2BGR,
    PixelFormat.BGRA: cv2.COLOR_BGRA2BGR,
    PixelFormat.RGBA: cv2.COLOR_RGBA2BGR,
}
_PLANES = {PixelFormat.NV12: nv12_planes, PixelFormat.I420: i420_planes, PixelFormat.UYVY: uyvy_planes}
_SCALE_YUV = {PixelFormat.NV12: scale_nv12, PixelFormat.I420: scale_i420, PixelFormat.UYVY: scale_uyvy}


def yuv_planes(frame: Frame, pixel_format: PixelFormat) -> Planes | None:
    """Views into a YUV frame that is contiguous. None for the other formats."""
    return _PLANES[pixel_format](frame) if pixel_format in _PLANES else None


def frame_size(frame: Frame, pixel_format: PixelFormat) -> tuple[int, int]:
    """A frame's width and height. Raises ValueError for an array that cannot be in this format."""
    shape = np.shape(frame)
    if getattr(frame, "dtype", None) == np.uint8 and frame.size:
        match pixel_format, shape:
            case _, (height, width, channels) if _CHANNELS.get(pixel_format) == channels:
                return width, height
            case PixelFormat.NV12 | PixelFormat.I420, (rows, width) if rows % 3 == width % 2 == 0:
                return width, rows * 2 // 3
            case PixelFormat.UYVY, (height, width, 2) if width % 2 == 0:
                return width, height
            case PixelFormat.UYVY, (height, row_bytes) if row_bytes % 4 == 0:
                return row_bytes // 2, height
    raise ValueError(
        f"an array of {getattr(frame, 'dtype', type(frame).__name__)} and shape {shape} is not a "
        f"{pixel_format.name} frame: give `pixel_format`, one of {', '.join(PixelFormat)}"
    )


def to_bgr(
    frame: Frame,
    pixel_format: PixelFormat | str,
    size: tuple[int, int] | None = None,
    colour_space: ColourSpace | None = None,
) -> Frame:
    """The frame in BGR, as a `Recorder` takes it. It may be the same array.

    `size` is a width and height in pixels to scale it to. `colour_space` is the matrix and range of a YUV
    frame. Raises ValueError for an array that cannot be in `pixel_format`.
    """
    pixel_format = PixelFormat(pixel_format)
    own_size = frame_size(frame, pixel_format)
    size = size or own_size
    if pixel_format in _SCALE_YUV:
        matrix = (colour_space or ColourSpace()).to_bgr(own_size[1])
        return np.asarray(cv2.transform(_SCALE_YUV[pixel_format](frame, size), matrix), np.uint8)
    frame = scale(frame, size)  # first, so that far less is left to convert
    if pixel_format != PixelFormat.BGR:
        frame = np.asarray(cv2.cvtColor(frame, _TO_BGR[pixel_format]), np.uint8)
    return frame
