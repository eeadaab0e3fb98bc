"""Reads YUV frames, and paints on them without a round trip through RGB."""

from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np
from cv2.typing import MatLike
from numpy.typing import NDArray

from flimcart.video.colour_space import ColourSpace

Plane = NDArray[np.uint8]


class Planes(NamedTuple):
    """Views into a frame. A sample of `u` and `v` spans two pixels across, and `chroma_rows` down."""

    y: Plane
    u: Plane
    v: Plane

    @property
    def chroma_rows(self) -> int:
        return len(self.y) // len(self.u)

    def blend(self, rgba: Plane, box: tuple[slice, slice], colour_space: ColourSpace) -> None:
        """Lay one box of a layer over the frame, in place. Its first and last rows must be even.

        A pixel that the layer does not cover keeps its colour, so a chroma sample that it shares is left.
        """
        rows, columns = box
        columns = slice(columns.start // 2 * 2, (columns.stop + 1) // 2 * 2)  # widened to whole samples
        part = rgba[rows, columns]
        alpha = cv2.extractChannel(part, 3)
        if not cv2.countNonZero(alpha):
            return
        yuv = cv2.transform(cv2.cvtColor(part, cv2.COLOR_RGBA2RGB), _from_rgb(colour_space, len(self.y)))
        y, u, v = (_times(plane, alpha) for plane in cv2.split(yuv))
        luma = self.y[rows, columns]
        luma[:] = cv2.add(_times(np.ascontiguousarray(luma), cv2.bitwise_not(alpha)), y)

        down = self.chroma_rows
        size = (part.shape[1] // 2, part.shape[0] // down)
        # The least alpha of the pixels that each chroma sample spans.
        least = cv2.erode(alpha, np.ones((down, 2), np.uint8), anchor=(0, 0))[::down, ::2]
        bare = (least == 0).view(np.uint8)
        showing_through = cv2.bitwise_not(cv2.resize(alpha, size))
        chroma_box = np.s_[rows.start // down : rows.stop // down, columns.start // 2 : columns.stop // 2]
        for paint, plane in ((u, self.u), (v, self.v)):
            under = np.ascontiguousarray(plane[chroma_box])
            painted = cv2.add(_times(under, showing_through), cv2.resize(paint, size))
            plane[chroma_box] = cv2.copyTo(under, bare, painted)


@lru_cache(4)
def _from_rgb(colour_space: ColourSpace, lines: int) -> NDArray[np.float64]:
    return colour_space.from_bgr(lines)[:, [2, 1, 0, 3]]


def _times(plane: MatLike, alpha: MatLike) -> MatLike:
    return cv2.multiply(plane, alpha, scale=1 / 255)


def nv12_planes(frame: Plane) -> Planes:
    height = len(frame) * 2 // 3
    return Planes(frame[:height], frame[height:, 0::2], frame[height:, 1::2])


def i420_planes(frame: Plane) -> Planes:
    height = len(frame) * 2 // 3
    width = frame.shape[1]
    u, v = frame[height:].reshape(2, height // 2, width // 2)
    return Planes(frame[:height], u, v)


def uyvy_planes(frame: Plane) -> Planes:
    rows = frame.reshape(len(frame), -1)
    return Planes(rows[:, 1::2], rows[:, 0::4], rows[:, 2::4])


# Each of these gives a frame of this width and height as three channels: Y, U and V. Interleaved planes are
# scaled together, since OpenCV would copy the whole of each to part them. Chroma is not smoothed, which
# would hide the stripes by which planes in the wrong layout are noticed.


def scale_nv12(frame: Plane, size: tuple[int, int]) -> MatLike:
    y = nv12_planes(frame).y
    uv = frame[len(y) :].reshape(len(y) // 2, -1, 2)
    return cv2.merge([scale(y, size), _pick(uv, size)])


def scale_i420(frame: Plane, size: tuple[int, int]) -> MatLike:
    y, u, v = i420_planes(frame)
    return cv2.merge([scale(y, size), _pick(u, size), _pick(v, size)])


def scale_uyvy(frame: Plane, size: tuple[int, int]) -> MatLike:
    pairs = frame.reshape(len(frame), -1, 2)
    if len(frame) >= 3 * size[1]:  # most of its rows are then never read
        pairs = scale(pairs, size)
    y = scale(np.asarray(cv2.extractChannel(pairs, 1), np.uint8), size)
    u, _, v, _ = cv2.split(_pick(frame.reshape(len(frame), -1, 4), size))
    return cv2.merge([y, u, v])


def scale(picture: Plane, size: tuple[int, int]) -> Plane:
    """A picture of any channels at this width and height, by bilinear sampling."""
    height, width = picture.shape[:2]
    if (width, height) == size:
        return picture
    if (width, height) == (3 * size[0], 3 * size[1]):
        return _third(picture)
    return np.asarray(cv2.resize(picture, size), np.uint8)


def _third(picture: Plane) -> Plane:
    """The middle pixel of each 3 × 3, on which bilinear sampling would land. 1080p is tracked at a third."""
    rows = picture[1::3]
    if picture.shape[2:] != (3,):
        picked = cv2.resize(rows[:, 1:], None, fx=1 / 3, fy=1, interpolation=cv2.INTER_NEAREST)
        return np.asarray(picked, np.uint8)
    # A pixel is copied twice as fast as one word of four bytes. The fourth, its neighbour's, is then dropped.
    if rows.strides[1:] != (3, 1):
        rows = np.ascontiguousarray(rows)
    threes = rows.reshape(len(rows), -1, 9)
    words = threes[..., 3:7].view(np.uint32).copy()
    return np.asarray(cv2.cvtColor(words.view(np.uint8), cv2.COLOR_BGRA2BGR), np.uint8)


def _pick(picture: Plane, size: tuple[int, int]) -> MatLike:
    return cv2.resize(picture, size, interpolation=cv2.INTER_NEAREST_EXACT)
