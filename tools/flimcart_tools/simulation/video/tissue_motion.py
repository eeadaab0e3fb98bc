"""A known, smooth motion of camera and tissue. It is a formula, so it can judge a tracker."""

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from flimcart_tools.simulation.video.camera_pose import USUAL, Pose
from flimcart_tools.simulation.video.pixel_map import PixelMap

_CAMERA_HZ = (0.07, 0.16)  # the range for each of pan across, pan down, roll and zoom
_PAN_PX = (40, 26)
_ROLL_AND_ZOOM = 0.03
# Three waves of breathing, and the pulse.
_WAVE_HZ = np.array([0.23, 0.27, 0.31, 1.15])
_WAVE_PX = np.array([6.0, 5.0, 4.0, 1.5])
_WAVELENGTHS_PX = (550, 1000)
_INVERTING_STEPS = 7


class TissueMotion:
    """Camera pan, roll and zoom, with breathing and pulse waves that bend the tissue.

    Tissue coordinates are the pixels of the frame at time 0. At an `amount` of 1 the camera wanders by
    about 40 px and the tissue bends by about 10 px; 0 is a still scene.
    """

    def __init__(self, size: tuple[int, int], seed: int, amount: float = 1.0) -> None:
        rng = np.random.default_rng(seed)
        self._size = size
        self._amount = amount
        self._camera_hz = rng.uniform(*_CAMERA_HZ, 4) * rng.choice((-1, 1), 4)
        # Directions and places are x + iy.
        waves = len(_WAVE_HZ)
        self._wave_px = _WAVE_PX * np.exp(2j * np.pi * rng.random(waves))
        headings = np.exp(2j * np.pi * rng.random(waves))
        self._wave_vectors = headings * 2 * np.pi / rng.uniform(*_WAVELENGTHS_PX, waves)
        self._wave_phases = rng.uniform(0, 2 * np.pi, waves)

    def tissue_at(self, xy_px: ArrayLike, time_s: float) -> NDArray[np.float64]:
        """The tissue seen at these pixels, (..., 2)."""
        xy = np.asarray(xy_px, np.float64)
        from_middle = xy[..., 0] + 1j * xy[..., 1] - complex(*self._size) / 2
        pan_x, pan_y, roll, zoom = np.sin(2 * np.pi * self._camera_hz * time_s)
        bend = np.sin((from_middle[..., None] * self._wave_vectors).real + self._wave_phases)
        waves = (bend * self._wave_px * np.sin(2 * np.pi * _WAVE_HZ * time_s)).sum(axis=-1)
        pan = complex(_PAN_PX[0] * pan_x, _PAN_PX[1] * pan_y)
        turn = complex(_ROLL_AND_ZOOM * zoom, _ROLL_AND_ZOOM * roll)
        shift = self._amount * (pan + turn * from_middle + waves)
        return np.asarray(xy + np.stack([shift.real, shift.imag], axis=-1))

    def pixels_of(self, tissue_xy: ArrayLike, time_s: float) -> NDArray[np.float64]:
        """Where this tissue is seen, (..., 2)."""
        target = np.asarray(tissue_xy, np.float64)
        xy_px = target
        for _ in range(_INVERTING_STEPS):
            xy_px = xy_px + target - self.tissue_at(xy_px, time_s)
        return xy_px

    def render(self, picture_bgra: NDArray[np.uint8], time_s: float, pose: Pose = USUAL) -> NDArray[np.uint8]:
        """The BGR frame at `time_s`. A picture larger than the frame is centred on it.

        The picture has four channels because OpenCV warps those more than twice as fast as three.
        """
        margin = np.subtract(picture_bgra.shape[1::-1], self._size) / 2

        def in_picture(x: ArrayLike, y: ArrayLike) -> NDArray[np.float64]:
            usual_px = pose.looks_at(np.dstack(np.meshgrid(x, y)), self._size)
            return np.asarray(self.tissue_at(usual_px, time_s) + margin)

        source = PixelMap(in_picture, self._size)
        frame = cv2.remap(
            picture_bgra, source.window(0, 0, *self._size), None, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT
        )
        return np.asarray(cv2.cvtColor(frame, cv2.COLOR_BGRA2BGR), np.uint8)
