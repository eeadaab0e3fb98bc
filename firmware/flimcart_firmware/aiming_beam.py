"""Finds the blue aiming beam in a frame of the robot's video.

Tissue reflects about as much blue as green, or less, so blue minus green ("blueness") shows the beam on
dark and on bright pink tissue alike. Blobs of blueness are candidates. Each is centred on its own radial
symmetry, then judged by its radial profile: a beam is round, fades outwards, and only adds light.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

Image = NDArray[np.uint8]
Plane = NDArray[np.float32]

WORK_HEIGHT = 360  # lengths below are pixels at this height
MAX_CANDIDATES = 3
MIN_BLOB = 7.0  # grey levels of blueness over the surroundings
SATURATED = 235

_WINDOW = 40  # samples across the patch in which a candidate is centred
_WINDOW_Y, _WINDOW_X = np.indices((_WINDOW, _WINDOW), np.float32).reshape(2, -1) - (_WINDOW - 1) / 2
_RADII = np.geomspace(1, 90, 28)
_RAYS = (np.exp(2j * np.pi * np.arange(24) / 24) * _RADII[:, None]).astype(np.complex64)


@dataclass(frozen=True)
class _Spot:
    """A candidate's radial profile. Contrasts are in grey levels, the rest in shares of `contrast`."""

    contrast: float  # of blueness, from its peak to the surroundings
    blueness: float  # at the peak
    radius: float  # where blueness has fallen by half
    all_round: float  # contrast that three rays in four reach
    lopsided: float  # spread between rays at `radius`
    softness: float  # width of the fall, in radii
    added_blue: float
    added_green: float
    added_red: float

    def strength(self) -> float:
        """At least 1 for a beam."""
        if self.radius < 6 or self.softness < 0.15 or self.added_red < -0.5:
            return 0.0
        return (self.contrast + self.blueness) * self.all_round / 70


class BeamFinder:
    """Finds the beam in BGR frames of any size."""

    def find(self, frame: Image) -> tuple[float, float] | None:
        """The beam's centre in pixels, or None if there is no beam."""
        height, width = frame.shape[:2]
        size = (max(round(width * WORK_HEIGHT / height / 2) * 2, 32), WORK_HEIGHT)
        image = np.asarray(cv2.resize(frame, size), np.uint8)
        best, best_strength = None, 1.0
        for centre, scale in _candidates(image):
            centre = _centre(image, centre, scale)
            spot = _profile(image, centre, scale)
            if spot is not None and spot.strength() >= best_strength:
                best, best_strength = centre, spot.strength()
                if best_strength > 2:
                    break
        if best is None:
            return None
        return (best.real + 0.5) * width / size[0] - 0.5, (best.imag + 0.5) * height / size[1] - 0.5


def _candidates(image: Image) -> list[tuple[complex, float]]:
    """The strongest blobs of blueness, as (x + iy, rough radius)."""
    blue, green, _ = cv2.split(cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
    excess = cv2.subtract(blue, green)
    # A white core has no blueness of its own, so it takes that of the ring around it.
    filled = cv2.morphologyEx(excess, cv2.MORPH_CLOSE, np.ones((17, 17), np.uint8))
    cv2.copyTo(filled, (blue >= SATURATED).view(np.uint8), excess)
    # Yellow counts for half: pink tissue amid fat is bluer than its surroundings too.
    levels = [cv2.addWeighted(excess, 1, cv2.subtract(green, blue), -0.5, 0, dtype=cv2.CV_32F)]
    blobs = []
    for step in (4, 8, 16):
        level = cv2.pyrDown(levels[-1])
        levels.append(level)
        response = level - cv2.blur(level, (7, 7))
        for _ in range(2):
            _, peak, _, (x, y) = cv2.minMaxLoc(response)
            blobs.append((peak, complex(x * step + 0.5, y * step + 0.5), 1.6 * step))
            response[max(y - 3, 0) : y + 4, max(x - 3, 0) : x + 4] = 0
    chosen: list[tuple[complex, float]] = []
    for peak, centre, scale in sorted(blobs, key=lambda blob: -blob[0]):
        if peak >= MIN_BLOB and all(abs(centre - other) > max(scale, reach) for other, reach in chosen):
            chosen.append((centre, scale))
    return chosen[:MAX_CANDIDATES]


def _centre(image: Image, start: complex, scale: float) -> complex:
    """The point that the gradients of blueness around `start` aim at.

    Gradients that miss it lose their weight, so the edge of a probe across the beam does not pull.
    """
    span = round(4.4 * scale)
    patch = cv2.resize(cv2.getRectSubPix(image, (span, span), (start.real, start.imag)), (_WINDOW, _WINDOW))
    blueness = cv2.GaussianBlur(patch[..., 0].astype(np.float32) - patch[..., 1], (5, 5), 1.0)
    gx, gy = (cv2.Scharr(blueness, cv2.CV_32F, *order).ravel() for order in ((1, 0), (0, 1)))
    length = np.sqrt(gx * gx + gy * gy) + 1e-3
    nx, ny = gy / length, -gx / length  # the normal of each gradient's line
    offset = nx * _WINDOW_X + ny * _WINDOW_Y
    terms = np.stack([nx * nx, nx * ny, ny * ny, nx * offset, ny * offset]) * length
    terms *= np.maximum(1 - ((_WINDOW_X**2 + _WINDOW_Y**2) / (_WINDOW / 2) ** 2) ** 2, 0)
    x = y = 0.0
    for tolerance in (6.0, 4.0, 2.5, 2.0, 1.5, 1.5):
        miss = (nx * x + ny * y - offset) / tolerance
        xx, xy, yy, bx, by = (terms @ (1 / (1 + miss * miss) ** 2)).tolist()
        determinant = xx * yy - xy * xy
        if determinant <= 1e-3 * (xx + yy) ** 2:
            break
        x, y = (yy * bx - xy * by) / determinant, (xx * by - xy * bx) / determinant
    return start + complex(x, y) * span / _WINDOW


def _profile(image: Image, centre: complex, scale: float) -> _Spot | None:
    count = int(np.searchsorted(_RADII, 4 * scale))
    rays = _RAYS[:count] + np.complex64(centre)
    samples = cv2.remap(image, rays.real, rays.imag, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
    blueness = samples[..., 0].astype(np.float32) - samples[..., 1]
    ranked = np.sort(blueness, axis=1)
    profile = ranked[:, 12]
    peak = int(profile[: count - 4].argmax())
    outer = peak + int(profile[peak:].argmin())
    contrast = float(profile[peak] - profile[outer])
    if contrast < 10:
        return None
    fall = np.maximum.accumulate((profile[peak] - profile[peak : outer + 1]) / contrast)
    near, radius, far = np.interp((0.25, 0.5, 0.75), fall, _RADII[peak : outer + 1])
    half = min(int(np.searchsorted(_RADII, radius)), outer)
    around = min(half + 4, outer)
    colours = np.sort(samples[[peak, around]], axis=1)[:, 12].astype(float)
    added = (colours[0] - colours[1]) / contrast
    return _Spot(
        contrast,
        float(profile[peak]),
        float(radius),
        float(np.sort(blueness[peak] - blueness[around])[6]) / contrast,
        float((ranked[half, 8:] - ranked[half, :-8]).min()) / contrast,
        float((far - near) / radius),
        *added,
    )
