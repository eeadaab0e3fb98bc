"""Things that may pass for the aiming beam: pins, gloves and lilac nodules. Each is drawn in place."""

import cv2
import numpy as np
from numpy.typing import NDArray

Picture = NDArray[np.uint8]
Colour = tuple[float, float, float]

PIN_BLUE = (150.0, 60.0, 15.0)
GLOVE_BLUE = (120.0, 55.0, 35.0)
LILAC = (220.0, 150.0, 205.0)


def draw_pin(
    frame: Picture, xy_px: tuple[float, float], radius_px: float = 45.0, colour: Colour = PIN_BLUE
) -> None:
    """A glossy push pin seen from above: a collar in shadow, and a domed head with a highlight."""

    def draw_dome(radii_below: float, brightness: float, gloss: float) -> None:
        patch, x, y = _around(frame, (xy_px[0], xy_px[1] + radii_below * radius_px), radius_px, 1.2)
        dome = 0.45 + 0.6 * np.sqrt(np.clip(1 - x**2 - y**2, 0, 1))
        highlight = gloss / (1 + (np.hypot(x + 0.1, y + 0.25) / 0.17) ** 2) ** 2
        paint = brightness * dome[..., None] * colour + highlight[..., None] * (1.3, 1, 0.8)
        _cover(patch, paint, (1 - np.hypot(x, y)) * radius_px / 2)

    draw_dome(radii_below=0.7, brightness=0.6, gloss=0)
    draw_dome(radii_below=0, brightness=1, gloss=320)


def draw_glove(
    frame: Picture,
    tip_px: tuple[float, float],
    width_px: float = 130.0,
    towards: float = 0.9,
    colour: Colour = GLOVE_BLUE,
) -> None:
    """A gloved finger, a little out of focus, that runs from its tip at `towards` radians from the right."""
    patch, x, y = _around(frame, tip_px, width_px / 2, 12)
    along = x * np.float32(np.cos(towards)) + y * np.float32(np.sin(towards))
    across = y * np.float32(np.cos(towards)) - x * np.float32(np.sin(towards))
    off_axis = np.hypot(np.minimum(along, 0), across) / (1 + 0.06 * np.maximum(along, 0))
    shade = 0.5 + 0.55 * np.sqrt(np.clip(1 - off_axis**2, 0, 1))
    _cover(patch, shade[..., None] * np.array(colour, np.float32), (1 - off_axis) * width_px / 16)


def draw_nodule(
    frame: Picture, xy_px: tuple[float, float], radius_px: float = 22.0, colour: Colour = LILAC
) -> None:
    """A round lump of pale violet tissue, with a soft edge."""
    patch, x, y = _around(frame, xy_px, radius_px, 2)
    _cover(patch, np.array(colour), np.exp(-(np.hypot(x, y) ** 3) * np.log(2)))


def _around(
    frame: Picture, xy_px: tuple[float, float], radius_px: float, radii: float
) -> tuple[Picture, NDArray[np.float32], NDArray[np.float32]]:
    """The frame within so many radii of a place, and its pixels' offsets from there, in radii."""
    left, top = np.clip(np.subtract(xy_px, radii * radius_px), 0, None).astype(int)
    right, bottom = np.clip(np.add(xy_px, radii * radius_px + 2), 0, None).astype(int)
    patch = frame[top:bottom, left:right]
    y, x = np.indices(patch.shape[:2], np.float32)
    x = (x + np.float32(left - xy_px[0])) / np.float32(radius_px)
    y = (y + np.float32(top - xy_px[1])) / np.float32(radius_px)
    return patch, np.asarray(x), np.asarray(y)


def _cover(patch: Picture, paint: NDArray[np.floating], opacity: NDArray[np.floating]) -> None:
    """Paints over part of a frame. The opacity is clipped to between 0 and 1."""
    if patch.size:
        share = np.clip(opacity, 0, 1)[..., None]
        patch[:] = cv2.convertScaleAbs(patch + (paint - patch) * share)
