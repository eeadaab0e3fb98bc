"""Reads YUV frames, and paints on them without a round trip through RGB."""

from typing import NamedTuple

import cv2
import numpy as np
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

    def to_bgr(self, size: tuple[int, int], colour_space: ColourSpace) -> Plane:
        """The frame in BGR, at this width and height. It is scaled first, so that little is converted."""
        # Smoothed chroma would hide the stripes by which planes in the wrong layout are noticed.
        u = cv2.resize(self.u, size, interpolation=cv2.INTER_NEAREST_EXACT)
        v = cv2.resize(self.v, size, interpolation=cv2.INTER_NEAREST_EXACT)
        yuv = cv2.merge([cv2.resize(self.y, size), u, v])
        return np.asarray(cv2.transform(yuv, colour_space.to_bgr(len(self.y))), np.uint8)

    def blend(self, rgba: Plane, box: tuple[slice, slice], colour_space: ColourSpace) -> None:
        """Lay one box of a layer over the frame, in place. Its first and last rows must be even.

        A pixel that the layer does not cover keeps its colour, so a chroma sample that it shares is left.
        """
        rows, columns = box
        columns = slice(columns.start // 2 * 2, (columns.stop + 1) // 2 * 2)  # widened to whole samples
        part = rgba[rows, columns]
        to_yuv = colour_space.from_bgr(len(self.y))[:, [2, 1, 0, 3]]  # reordered for red, green and blue
        y, u, v = cv2.split(cv2.transform(cv2.cvtColor(part, cv2.COLOR_RGBA2RGB), to_yuv))
        alpha = part[..., 3] * np.float32(1 / 255)
        luma = self.y[rows, columns]
        luma[:] = cv2.blendLinear(y, luma, alpha, 1 - alpha)

        down = self.chroma_rows
        size = (part.shape[1] // 2, part.shape[0] // down)
        # Whether the layer covers every pixel that a chroma sample spans.
        covered = cv2.erode(alpha, np.ones((down, 2), np.uint8), anchor=(0, 0))[::down, ::2] > 0
        weight = cv2.resize(alpha, size, interpolation=cv2.INTER_AREA) * covered
        chroma_box = np.s_[rows.start // down : rows.stop // down, columns.start // 2 : columns.stop // 2]
        for paint, plane in ((u, self.u), (v, self.v)):
            laid = cv2.resize(paint * alpha, size, interpolation=cv2.INTER_AREA) * covered
            plane[chroma_box] = np.rint(plane[chroma_box] * (1 - weight) + laid)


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
