"""What lies round a spot: tissue, or the steel under a reflection.

Lengths are pixels of a frame 360 high, and positions are x + iy.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from flimcart_firmware.beam.finder.beam_shape import Image

RAYS = np.exp(2j * np.pi * np.arange(32) / 32)
_EACH = np.arange(len(RAYS))
_NEARBY = (_EACH[:, None] + np.arange(-4, 5)) % len(RAYS)
_OPPOSITE = np.roll(_EACH, len(RAYS) // 2)

_TO_THE_EDGE = np.arange(20, 720, 8.0)

WIDE = 10  # half the width of a shaft that can fill a spot's surroundings; the probe is thinner
STEEL_REDNESS = 0.3  # of the tissue's
MIN_REDNESS = 0.12  # of the tissue round about; below this the video has no colour to go by


def along_rays(image: Image, centre: complex, radii: NDArray[np.float64]) -> NDArray[np.float32]:
    """Blue, green and red, each by ray and radius."""
    places = (centre + RAYS[:, None] * radii).astype(np.complex64)
    bgr = cv2.remap(image, places.real, places.imag, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
    return np.asarray(bgr, np.float32).transpose(2, 0, 1)


def tissue_redness(frame: Image) -> float:
    """From a few of a whole frame's pixels."""
    sample = frame[:: len(frame) // 12 + 1, :: frame.shape[1] // 24 + 1].reshape(-1, 3).astype(np.float32)
    lit = sample[sample[:, 2] > 40]
    return float(np.sort(_redness(*lit.T))[len(lit) * 3 // 4]) if len(lit) else 0.0


def lies_on_instrument(frame: Image, part: Image, corner: complex, centre: complex, radius: float) -> bool:
    """Grey runs on from both sides of the spot, or fills its surroundings, and leads out of the picture.

    The probe itself comes up to the beam from one side only. Char and fascia are as grey as steel, but are
    islands. `part` is the frame round the spot, with its top left at `corner`.
    """
    tissue = tissue_redness(frame)
    if tissue < MIN_REDNESS:
        return False
    radii = (1.3 * radius + 3) + np.linspace(0, radius + 12, 8)
    blue, green, red = along_rays(part, centre - corner, radii)
    # The beam's halo on pale tissue is as short of red as steel is, but far brighter.
    grey = (_redness(blue, green, red) < STEEL_REDNESS * tissue) & (green > 25) & (red < 215)
    steel = grey.mean(axis=1) > 0.7
    # One shaft is about as wide on both sides. The thin probe, opposite some other instrument, is not.
    widths = steel[_NEARBY].sum(axis=1)
    alike = 2 * np.minimum(widths, widths[_OPPOSITE]) >= np.maximum(widths, widths[_OPPOSITE])
    through = steel & steel[_NEARBY[_OPPOSITE, 3:6]].any(axis=1) & alike
    if not through.any() and steel.mean() <= 0.55:
        return False
    if steel.mean() > 0.4:  # the probe leads out from an island too, but is thin
        return _leads_out(frame, centre, RAYS[steel], (-WIDE, WIDE), tissue)
    return _leads_out(frame, centre, RAYS[through], (0,), tissue)


def _leads_out(
    frame: Image, centre: complex, directions: NDArray[np.complex128], offsets: tuple[int, ...], tissue: float
) -> bool:
    """In about one of these directions, lines so far to its sides stay grey to the frame's edge."""
    directions = np.outer(directions, np.exp(1j * np.linspace(-0.08, 0.08, 5))).ravel()
    lines = _TO_THE_EDGE + 1j * np.array(offsets)[:, None]
    places = ((centre + directions[:, None] * lines.ravel()) * len(frame) / 360).astype(np.complex64)
    inside = (
        (places.real >= 0) & (places.real < frame.shape[1]) & (places.imag >= 0) & (places.imag < len(frame))
    )
    bgr = cv2.remap(frame, places.real, places.imag, cv2.INTER_NEAREST, None, cv2.BORDER_REPLICATE)
    red = _redness(*np.asarray(bgr, np.float32).transpose(2, 0, 1)) >= STEEL_REDNESS * tissue
    return bool(((red & inside).sum(axis=1) <= 0.15 * inside.sum(axis=1)).any())


def _redness(
    blue: NDArray[np.float32], green: NDArray[np.float32], red: NDArray[np.float32]
) -> NDArray[np.float32]:
    return np.asarray((red - np.minimum(blue, green)) / (red + 8), np.float32)
