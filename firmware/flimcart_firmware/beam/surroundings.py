"""What lies round a spot: the violet rim of a beam that has run into glare, or the steel under a reflection.

Lengths are pixels of a frame 360 high, and positions are x + iy.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from flimcart_firmware.beam.beam_shape import Image

_RAYS = np.exp(2j * np.pi * np.arange(32) / 32)
_EACH = np.arange(len(_RAYS))
_NEARBY = (_EACH[:, None] + np.arange(-4, 5)) % len(_RAYS)
_OPPOSITE = np.roll(_EACH, len(_RAYS) // 2)

CLIPPED = 245  # blue, inside the rim
MIN_RIM = 7  # blueness at the rim. Tissue and its glare have none
MIN_RIM_RAYS = 6
RIM_TOLERANCE = 1.3

STEEL_REDNESS = 0.3  # of the tissue's
MIN_REDNESS = 0.12  # of the tissue round about; below this the video has no colour to go by


def _along_rays(image: Image, centre: complex, radii: NDArray[np.float64]) -> NDArray[np.float32]:
    """Blue, green and red, each by ray and radius."""
    places = (centre + _RAYS[:, None] * radii).astype(np.complex64)
    bgr = cv2.remap(image, places.real, places.imag, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
    return np.asarray(bgr, np.float32).transpose(2, 0, 1)


def centre_of_rim(image: Image, expected: complex, radius: float) -> complex | None:
    """The centre of a white spot of about this radius, from whatever part of its rim still shows."""
    radii = np.linspace(0.2 * radius, 1.5 * radius + 4, 24)
    blue, green, _ = _along_rays(image, expected, radii)
    blueness = cv2.blur(blue - green, (3, 1)) * (np.minimum.accumulate(blue, axis=1) > CLIPPED - 25)
    peak = blueness.argmax(axis=1)
    rim = (blueness[_EACH, peak] >= MIN_RIM) & (blue[:, 0] >= CLIPPED) & (peak > 0) & (peak < len(radii) - 1)
    if rim.sum() < MIN_RIM_RAYS:
        return None
    places, centre, weights = (expected + _RAYS * radii[peak])[rim], expected, np.ones(rim.sum())
    size = float(np.median(radii[peak][rim]))
    for _ in range(4):
        away = places - centre
        terms = np.array([away.real / abs(away), away.imag / abs(away), np.ones(len(away))])
        # A short arc leaves the centre free to slide along its axis, so the expected place holds it.
        pull = np.array([expected.real - centre.real, expected.imag - centre.imag, 0])
        step = np.linalg.solve(
            (terms * weights) @ terms.T + np.diag([0.5, 0.5, 1e-3]),
            terms @ (weights * (abs(away) - size)) + 0.5 * pull,
        )
        centre, size = centre + complex(*step[:2]), size + step[2]
        misses = abs(abs(places - centre) - size)
        weights = 1 / (1 + (misses / RIM_TOLERANCE) ** 2)
    fits = (misses < RIM_TOLERANCE).sum() >= max(MIN_RIM_RAYS, len(places) / 2)
    return (
        centre if fits and abs(centre - expected) < 0.4 * radius + 2 and 0.5 < size / radius < 1.4 else None
    )


def tissue_redness(frame: Image) -> float:
    """From a few of a whole frame's pixels."""
    sample = frame[:: len(frame) // 12 + 1, :: frame.shape[1] // 24 + 1].reshape(-1, 3).astype(np.float32)
    lit = sample[sample[:, 2] > 40]
    return float(np.sort(_redness(*lit.T))[len(lit) * 3 // 4]) if len(lit) else 0.0


def lies_on_instrument(image: Image, centre: complex, radius: float, tissue: float) -> bool:
    """Steel runs on from both sides of the spot, or fills most of its surroundings.

    The probe itself comes up to the beam from one side only. Blue light leaves red over green as it was.
    """
    if tissue < MIN_REDNESS:
        return False
    blue, green, red = _along_rays(image, centre, (1.3 * radius + 3) + np.linspace(0, radius + 12, 8))
    # The beam's halo on pale tissue is as short of red as steel is, but far brighter.
    grey = (_redness(blue, green, red) < STEEL_REDNESS * tissue) & (green > 25)
    steel = (grey & (red < 215)).mean(axis=1) > 0.7
    # One shaft is about as wide on both sides. The thin probe, opposite some other instrument, is not.
    widths = steel[_NEARBY].sum(axis=1)
    alike = 2 * np.minimum(widths, widths[_OPPOSITE]) >= np.maximum(widths, widths[_OPPOSITE])
    return bool((steel & steel[_NEARBY[_OPPOSITE, 3:6]].any(axis=1) & alike).any() or steel.mean() > 0.55)


def _redness(
    blue: NDArray[np.float32], green: NDArray[np.float32], red: NDArray[np.float32]
) -> NDArray[np.float32]:
    return np.asarray((red - np.minimum(blue, green)) / (red + 8), np.float32)
