"""Measures the scale from a stereo host's two eyes, about once a second."""

import numpy as np

from flimcart.errors import FlimcartError
from flimcart.placing.placing import Frame, Placing
from flimcart.video.crop import Crop
from flimcart.video.pixel_format import to_bgr
from flimcart.video.stereo_scale import Floats, StereoCalibration, StereoScale

_EVERY_NS = 1_000_000_000
_EYE_HEIGHT_PX = 480  # twice what is matched
_MOST_READINGS = 200


class StereoRuler:
    """Decides when to measure, and keeps the readings that are on tissue.

    A calibration is of one picture, so nothing is measured while the host zooms or pans within that.
    """

    def __init__(self, calibration: StereoCalibration) -> None:
        self.calibration = calibration
        self._scale: StereoScale | None = None
        self._crop: Crop | None = None
        self._measured_ns: int | None = None

    def measure(self, frame: Frame, right: Frame | None, placing: Placing) -> tuple[Floats, Floats] | None:
        """The millimetres in a pixel at some pixels, and those pixels. None if there is no new reading.

        `placing` has just taken this frame. Raises FlimcartError if there is only one eye.
        """
        if right is None and not placing.side_by_side:
            raise FlimcartError("a stereo calibration needs both eyes: give `right`, or set `side_by_side`")
        if self._scale is None or self._scale.size != placing.size:
            self._scale = StereoScale(self.calibration, placing.size)
        self._crop = self._crop or placing.declared_crop
        view = placing.tracker.view
        too_soon = self._measured_ns is not None and 0 <= placing.frame_ns - self._measured_ns < _EVERY_NS
        if too_soon or view is None or placing.declared_crop != self._crop:
            return None
        self._measured_ns = placing.frame_ns
        left_eye, right_eye = _eyes(frame, right, placing)
        readings = self._scale.measure(left_eye, right_eye)
        # An instrument is nearer than the tissue.
        on_tissue = np.flatnonzero(view.is_clear(readings.xy_px / placing.size))
        kept = on_tissue[:: len(on_tissue) // _MOST_READINGS + 1]
        if not len(kept):
            return None
        return readings.mm_per_px[kept], readings.xy_px[kept]


def _eyes(frame: Frame, right: Frame | None, placing: Placing) -> tuple[Frame, Frame]:
    """The left eye and the right, reduced and in BGR."""
    full_width, full_height = placing.size
    width = 2 * round(full_width * _EYE_HEIGHT_PX / full_height / 2)  # even, as YUV needs

    def reduced(picture: Frame, eyes: int) -> Frame:
        return to_bgr(picture, placing.pixel_format, (eyes * width, _EYE_HEIGHT_PX), placing.colour_space)

    if right is not None:
        return reduced(frame, 1), reduced(right, 1)
    both = reduced(frame, 2)
    return both[:, :width], both[:, width:]
