"""Centres a blob of blueness and describes it, for `beam_judge` to say whether it is the aiming beam.

Blueness is blue minus green. Lengths are pixels of a frame 360 high, and positions are x + iy.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from flimcart_firmware.beam.finder._contours import WINDOW, fit_contours

Image = NDArray[np.uint8]

MIN_CONTRAST = 10  # of blueness, in grey levels

_RADII = np.geomspace(1, 90, 28)
_RINGS = np.array([0.12, 0.3, 0.45, 0.6, 0.75, 0.88, 1, 1.12, 1.28, 1.5, 1.9, 2.6])  # in blob radii
_RAYS = np.exp(2j * np.pi * np.arange(24) / 24).astype(np.complex64)
_WITH_BLUENESS = np.vstack([np.eye(3), (1, -1, 0)])
_TYPICAL_RAY = 13  # by rank: just over the median, since a probe across the beam only takes blue away


@dataclass(frozen=True)
class Ellipse:
    centre: complex
    stretch: complex  # 0 for a circle
    symmetry: float  # the share of the gradients that fit, from 0 to 1


@dataclass(frozen=True)
class Blob:
    centre: complex
    radius: float  # where blueness has fallen by half
    features: NDArray[np.float32]  # the same however the frame is turned


def fit_ellipse(image: Image, start: complex, scale: float) -> Ellipse:
    """Fit concentric ellipses to the gradients of blueness within about twice `scale` of `start`.

    Gradients that disagree lose their weight, so the edge of a probe across the beam does not pull.
    """
    span = round(4.4 * scale)
    patch = cv2.resize(cv2.getRectSubPix(image, (span, span), (start.real, start.imag)), (WINDOW, WINDOW))
    step = span / WINDOW
    first, last = -start / step, (complex(image.shape[1], image.shape[0]) - start) / step
    shift, stretch, symmetry = fit_contours(patch, first.real, first.imag, last.real, last.imag)
    shift = (shift - stretch * shift.conjugate()) / max(1 - abs(stretch) ** 2, 0.5)
    return Ellipse(start + shift * step, stretch, symmetry)


def describe(image: Image, start: complex, scale: float) -> Blob | None:
    """The blob near `start`, of about this radius, or None if it has next to no contrast."""
    ellipse = fit_ellipse(image, start, scale)
    count = int(np.searchsorted(_RADII, 4 * scale))
    blueness = np.sort(_sample(image, ellipse, _RADII[:count])[..., 3], axis=1)[:, _TYPICAL_RAY]
    peak = int(blueness[:-3].argmax())
    floor = peak + int(blueness[peak:].argmin())
    contrast = float(blueness[peak] - blueness[floor])
    if contrast < MIN_CONTRAST:
        return None
    fallen = np.maximum.accumulate((blueness[peak] - blueness[peak : floor + 1]) / contrast)
    near, radius, far = np.interp((0.25, 0.5, 0.75), fallen, _RADII[peak : floor + 1]).tolist()

    rings = _sample(image, ellipse, radius * _RINGS)
    ranked = np.sort(rings, axis=1)
    typical = ranked[:, _TYPICAL_RAY]
    # Around a ring: how alike its most alike rays are, how far all of them spread, and how rough it is.
    closest = (ranked[:, 10:] - ranked[:, :-10]).min(axis=1)[:, 1::2]
    spread = (ranked[:, -3] - ranked[:, 2])[:, 1::2]
    rough = np.abs(np.diff(rings[..., 1::2], 2, axis=1)).mean(axis=1)
    # Outwards along each ray: paint and glare end in one steep step, and light fades.
    steepest = np.sort(np.abs(np.diff(rings[1:-3], axis=0)).max(axis=0), axis=0)[[4, 12, 20]]
    sizes = (radius, scale, far - near + 0.3, contrast, ellipse.symmetry + 0.05, abs(ellipse.stretch) + 0.1)
    features = [
        typical / 64,
        np.arcsinh(np.diff(typical, axis=0) / 8),
        np.log(np.hstack([closest, spread, rough]) + 2),
        np.log(steepest + 2),
        np.log(sizes),
    ]
    return Blob(ellipse.centre, radius, np.concatenate(features, axis=None, dtype=np.float32))


def _sample(image: Image, ellipse: Ellipse, radii: NDArray[np.float64]) -> NDArray[np.float32]:
    """Blue, green, red and blueness, by radius and ray."""
    rays = (_RAYS - ellipse.stretch / 2 * _RAYS.conj()) * radii[:, None].astype(np.float32) + ellipse.centre
    bgr = cv2.remap(image, rays.real, rays.imag, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
    return np.asarray(cv2.transform(bgr.astype(np.float32), _WITH_BLUENESS), np.float32)
