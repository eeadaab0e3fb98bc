"""Reads red and green paint from a grey picture, as paint programs save it.

Over grey, a brush's opacity changes the strength of its colour but not its hue, so hue alone names the paint.
"""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from flimcart.drawing.captions import Picture
from flimcart.tracking.tissue_view import Positions
from flimcart_kernel import InputError
from flimcart_models.patients import CANCER, HEALTHY
from flimcart_tools.files.text import read_bytes
from flimcart_tools.lab.labelling.classes import NO_CLASS, Indices

OTHER_COLOUR = -2  # paint that names no class
MAX_BYTES = 256 << 20
MAX_PIXELS = 160_000_000

_WORKING_HEIGHT = 1080  # a picture of twice this height or more is reduced to about it
_THUMBNAIL_SIZE = (320, 180)
_SHAPE_TOLERANCE = 0.01
_BLUR_PX = 1.0  # evens out dithering, spray and JPEG's ringing
_MIN_CHROMA = 16  # of 255; a stock green at 12% opacity, and above what JPEG makes of grey
_RED_DEGREES = (-28, 18)  # from crimson to orange-red
_GREEN_DEGREES = (70, 170)  # from lime to emerald
# Thin red over green is still greenish, but this much yellower and duller than the green around it.
_MIXED_DEGREES = 15
_MIXED_CHROMA = 0.8
_EDGE = np.ones((7, 7))  # the widest soft edge of a stroke
# JPEG leaves specks of any hue within a block of strong paint, with up to this share of its chroma.
_RINGING = 0.25
_JPEG_REACH = np.ones((33, 33))
_SPECK = np.ones((5, 5))
# Paint's colours are few: this many, to this step of chroma, cover this share of a picture.
_FEW_COLOURS = 8
_CHROMA_STEP = 4
_FLAT_SHARE = 0.75


@dataclass(frozen=True, eq=False)
class Painting:
    path: Path
    bgr: Picture  # with anything transparent laid over grey
    bare: NDArray[np.bool_]  # where the picture shows with no paint on it
    codes: Indices  # each pixel's class, NO_CLASS or OTHER_COLOUR
    opaque: NDArray[np.bool_]
    size: tuple[int, int]  # the file's width and height, which may be larger than these arrays

    @property
    def has_flat_colours(self) -> bool:
        """Whether a few colours fill most of it, as paint's do and tissue's do not."""
        _, red, blue = cv2.split(cv2.cvtColor(thumbnail(self.bgr), cv2.COLOR_BGR2YCrCb) // _CHROMA_STEP)
        counts = np.bincount((red.astype(int) * 256 + blue).ravel())
        return bool(np.sort(counts)[-_FEW_COLOURS:].sum() >= _FLAT_SHARE * red.size)

    def codes_at(self, xy_px: Positions, size: tuple[int, int]) -> Indices:
        """The paint at pixels of the frame, whose width and height are `size`. NaN has no class."""
        known = np.isfinite(xy_px[:, 0])
        own_size = np.array(self.codes.shape[::-1])
        own_px = ((xy_px[known] + 0.5) / size * own_size).astype(int)
        columns, rows = own_px.clip(0, own_size - 1).T
        codes = np.full(len(xy_px), NO_CLASS, np.int8)
        codes[known] = self.codes[rows, columns]
        return codes


def read_painting(path: Path) -> Painting:
    """Raises `InputError` for a file that is not a picture, or is too large."""
    image = _decoded(path)
    size = image.shape[1], image.shape[0]
    bgr, opaque = _over_grey(_reduced(image))
    smooth = cv2.GaussianBlur(bgr.astype(np.float32), (0, 0), _BLUR_PX)
    hue, saturation, value = cv2.split(cv2.cvtColor(smooth, cv2.COLOR_BGR2HSV))
    hue[hue >= 270] -= 360  # so that red's range is unbroken
    chroma = saturation * value
    coloured = chroma >= _MIN_CHROMA
    red = coloured & _within(hue, _RED_DEGREES)
    green = coloured & _within(hue, _GREEN_DEGREES)
    if green.any():
        not_yellower = hue > np.median(hue[green]) - _MIXED_DEGREES
        not_duller = chroma > _MIXED_CHROMA * np.median(chroma[green])
        green &= not_yellower | not_duller
    codes = np.full(chroma.shape, NO_CLASS, np.int8)
    faint = chroma < _RINGING * cv2.dilate(chroma, _JPEG_REACH)
    for code, painted in ((OTHER_COLOUR, coloured & ~red & ~green), (HEALTHY, green), (CANCER, red)):
        # A stroke ends at half its strength, however soft its edge.
        strength = np.where(painted, chroma, 0)
        stroke = painted & (2 * strength >= cv2.dilate(strength, _EDGE))
        broad = cv2.morphologyEx(stroke.astype(np.uint8), cv2.MORPH_OPEN, _SPECK) > 0
        codes[stroke & (broad | ~faint)] = code
    return Painting(path, bgr, ~coloured & opaque, codes, opaque, size)


def agreed_classes(by_picture: Indices) -> tuple[Indices, int]:
    """Each point's class, from what each picture gives it as [picture, point].

    A point has none if two pictures disagree, or one has another colour there. Those points are counted too.
    """
    indices = by_picture.max(axis=0)
    disputed = ((by_picture != NO_CLASS) & (by_picture != indices)).any(axis=0)
    unclear = disputed | (indices == OTHER_COLOUR)
    indices[unclear] = NO_CLASS
    return indices, int(unclear.sum())


def thumbnail(image: NDArray[Any]) -> NDArray[Any]:
    """A small copy, of the same size for every picture."""
    return np.asarray(cv2.resize(image, _THUMBNAIL_SIZE, interpolation=cv2.INTER_AREA))


def is_same_shape(size: tuple[int, int], other: tuple[int, int]) -> bool:
    """Whether pictures of these widths and heights could be one picture, scaled."""
    return abs(size[0] / size[1] * other[1] / other[0] - 1) <= _SHAPE_TOLERANCE


def _within(hue: NDArray[Any], degrees: tuple[int, int]) -> NDArray[np.bool_]:
    low, high = degrees
    return (low <= hue) & (hue <= high)


def _decoded(path: Path) -> NDArray[Any]:
    """BGR, or BGRA if it uses transparency, in unsigned integers."""
    data = np.frombuffer(read_bytes(path, MAX_BYTES), np.uint8)
    _require_few_pixels(path)
    try:
        image = cv2.imdecode(data, cv2.IMREAD_UNCHANGED)
        if image is not None and not _has_alpha(image):
            image = cv2.imdecode(data, cv2.IMREAD_COLOR)  # which turns it as its EXIF data says
    except cv2.error:
        image = None
    if image is None or image.dtype.kind != "u":
        raise InputError(f"{path}: not a picture that can be read: export it as PNG or JPEG")
    return image


def _require_few_pixels(path: Path) -> None:
    """A small file can unpack to gigabytes. Pillow reads its size without unpacking it."""
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path) as header:
            too_many = header.width * header.height > MAX_PIXELS
    except Image.DecompressionBombError:
        too_many = True
    except OSError:
        return  # OpenCV has the last word on what is a picture
    if too_many:
        raise InputError(f"{path}: it is past the limit of {MAX_PIXELS // 10**6} megapixels: scale it down")


def _has_alpha(image: NDArray[Any]) -> bool:
    """Some programs write a fourth channel of zeros, which means nothing."""
    return image.ndim == 3 and image.shape[2] == 4 and bool(image[..., 3].any())


def _reduced(image: NDArray[Any]) -> NDArray[Any]:
    """Small enough to work on as floats, which take far more memory."""
    height, width = image.shape[:2]
    if height <= 2 * _WORKING_HEIGHT:
        return image
    step = height // _WORKING_HEIGHT
    return np.asarray(
        cv2.resize(image, (max(width // step, 1), height // step), interpolation=cv2.INTER_AREA)
    )


def _over_grey(image: NDArray[Any]) -> tuple[Picture, NDArray[np.bool_]]:
    """The picture as it would look laid over grey, and where it is mostly opaque."""
    if image.shape[2] == 3:
        return image, np.ones(image.shape[:2], bool)
    values = image.astype(np.float32) / np.iinfo(image.dtype.str).max
    opacity = values[..., 3]
    blended = 0.5 + opacity[..., None] * (values[..., :3] - 0.5)
    return np.rint(255 * blended).astype(np.uint8), opacity > 0.5
