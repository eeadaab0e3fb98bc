"""Measures how the tissue round the beam moves, so that the UV dose can tell a sweep from a heaving rest.

Optical flow follows points on a ring round the beam, from one small picture to the next. Some lie on the
probe, on glare or on an instrument, so the motion is their median, and counts only if most agree with it.

Lengths are pixels of those pictures, which are 180 high, and positions are x + iy.
"""

from statistics import median

import cv2
import numpy as np

from flimcart_firmware.beam.finder.beam_shape import Image
from flimcart_firmware.beam.sighting import TissueMotion

_RING_RADIUS = 22  # beyond the beam's halo
_RING = _RING_RADIUS * np.exp(2j * np.pi * np.arange(8) / 8).astype(np.complex64)
_CROP_REACH = 56  # half the side of the square that is searched
_WINDOW = (13, 13)
_PYRAMID_LEVELS = 2  # above the picture itself, which lets the tissue move by some 20 pixels
_UNTIL = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.05)
_LEAST_TEXTURE = 3e-4  # in OpenCV's units; sensor noise alone gives less
_MOST_RESIDUAL = 20.0  # mean grey levels between a window and its match
_LEAST_AGREEING = 5
_TOLERANCE = 1.5  # between a point's motion and the median,
_DEFORMATION = 0.4  # and this share of that median besides
_RED = 2  # the colour to which the beam adds least


class TissueWatch:
    def __init__(self) -> None:
        self._before: Image | None = None
        self._beam_before: complex | None = None

    def measure(self, picture: Image, beam: complex | None) -> TissueMotion:
        """The motion since the last picture. `beam` is where the beam is in this one, if it is followed."""
        before = self._before
        motion = None
        if before is not None and before.shape == picture.shape and self._beam_before is not None:
            motion = _motion(before, picture, self._beam_before)
        self._before = picture
        self._beam_before = beam
        if motion is None:
            return TissueMotion(None)
        height, width, _ = picture.shape
        return TissueMotion((motion.real / width, motion.imag / height))


def _motion(before: Image, now: Image, beam: complex) -> complex | None:
    """How far the tissue moved that lay round `beam` in the picture `before`. None if that is unsure."""
    height, width, _ = before.shape
    top = max(min(round(beam.imag), height) - _CROP_REACH, 0)
    left = max(min(round(beam.real), width) - _CROP_REACH, 0)
    crop = np.s_[top : top + 2 * _CROP_REACH, left : left + 2 * _CROP_REACH, _RED]
    starts = (_RING + (beam - complex(left, top))).view(np.float32).reshape(-1, 2)
    ends, found, residuals = cv2.calcOpticalFlowPyrLK(
        before[crop],
        now[crop],
        starts,
        starts.copy(),
        winSize=_WINDOW,
        maxLevel=_PYRAMID_LEVELS,
        criteria=_UNTIL,
        minEigThreshold=_LEAST_TEXTURE,
    )
    flows = zip((ends - starts).tolist(), found.flat, residuals.flat, strict=True)
    steps = [complex(*step) for step, is_found, residual in flows if is_found and residual < _MOST_RESIDUAL]
    if len(steps) < _LEAST_AGREEING:
        return None
    middle = complex(median(step.real for step in steps), median(step.imag for step in steps))
    tolerance = _TOLERANCE + _DEFORMATION * abs(middle)
    agreeing = [step for step in steps if abs(step - middle) < tolerance]
    return middle if len(agreeing) >= _LEAST_AGREEING else None
