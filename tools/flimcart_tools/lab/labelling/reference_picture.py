"""The picture to paint, and the one that shows what was read from the paint."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from flimcart.drawing.captions import BLACK, WHITE, Picture, draw_status
from flimcart.drawing.style import CALL_COLOURS, Palette
from flimcart_kernel.arrays import Floats
from flimcart_models.patients import CANCER, HEALTHY, UNLABELLED

_GREY_RANGE = (30, 225)  # short of black and white, on which a tinting brush leaves no colour
# An endoscope's picture may be dim, so this percentile is made the brightest grey, if it has this level.
_BRIGHTEST_PERCENTILE = 99.5
_DIMMEST_LEVEL = 64
# In heights of the frame.
_OUTLINE_MARGIN = 1 / 40
_OUTLINE_WIDTH = 1 / 720
_DOT_RADIUS = 1 / 300


class Shown(NamedTuple):
    """A scan in one frame."""

    pixels: Floats  # of each point; NaN where the frame does not show it
    title: str
    simulated: bool


def picture_to_paint(frame: Picture, shown: Shown) -> Picture:
    """The frame in grey, with the scanned area outlined.

    Tissue is red itself, so only on grey is all colour paint. Calls would sway the painter, so none show.
    """
    height, width = frame.shape[:2]
    known_px = shown.pixels[np.isfinite(shown.pixels[:, 0])]
    columns, rows = np.rint(known_px).astype(int).clip(0, (width - 1, height - 1)).T
    unscanned = np.ones((height, width), np.uint8)
    unscanned[rows, columns] = 0
    distances_px = cv2.distanceTransform(unscanned, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    scanned = distances_px < max(round(height * _OUTLINE_MARGIN), 2)
    outlines, _ = cv2.findContours(scanned.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    picture = in_grey(frame)
    cv2.polylines(picture, outlines, True, WHITE, max(int(height * _OUTLINE_WIDTH), 1), cv2.LINE_AA)
    _caption(picture, shown, "paint cancer red and healthy tissue green")
    return picture


def picture_of_labels(frame: Picture, shown: Shown, labels: NDArray[np.int8]) -> Picture:
    """The frame in grey, with a dot for each point in its label's colour."""
    picture = in_grey(frame)
    known = np.isfinite(shown.pixels[:, 0])
    radius = max(round(frame.shape[0] * _DOT_RADIUS), 1)
    healthy, cancer = CALL_COLOURS[Palette.PAPER]
    for label, colour in ((UNLABELLED, BLACK), (HEALTHY, healthy), (CANCER, cancer)):
        for x, y in np.rint(shown.pixels[known & (labels == label)]).astype(int).tolist():
            cv2.circle(picture, (x, y), radius, colour, cv2.FILLED, cv2.LINE_AA)
    _caption(picture, shown, "labels as read; black points have none")
    return picture


def in_grey(frame: Picture) -> Picture:
    """A grey copy. It has three channels, or a paint program would offer only grey."""
    low, high = _GREY_RANGE
    grey = cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY)
    brightest = max(float(np.percentile(grey[::4, ::4], _BRIGHTEST_PERCENTILE)), _DIMMEST_LEVEL)
    levels = np.rint(low + (high - low) * np.minimum(np.arange(256) / brightest, 1)).astype(np.uint8)
    return np.asarray(cv2.cvtColor(cv2.LUT(grey, levels), cv2.COLOR_GRAY2BGR), np.uint8)


def _caption(picture: Picture, shown: Shown, text: str) -> None:
    draw_status(picture, f"{shown.title}: {text}", simulated=shown.simulated)
