"""Centres a blob of blueness and judges whether it is the aiming beam.

Blueness is blue minus green. Lengths are pixels of a frame 360 high, and positions are x + iy.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

Image = NDArray[np.uint8]

_WINDOW = 32  # samples across the patch in which a blob is centred
_Y, _X = np.indices((_WINDOW, _WINDOW), np.float32).reshape(2, -1) - (_WINDOW - 1) / 2
_TAPER = np.maximum(1 - ((_X**2 + _Y**2) / (_WINDOW / 2) ** 2) ** 2, 0)
# Each round of the fit forgives less (in samples) and lets the ellipse stretch more.
_ROUNDS = [
    (tolerance, np.diag(np.array([1e-3, 1e-3, stiffness, stiffness], np.float32)))
    for tolerance, stiffness in ((4.5, 150), (2.8, 25), (1.8, 5), (1.2, 2), (1.2, 1.3))
]
_RADII = np.geomspace(1, 90, 28)
_RAYS = (np.exp(2j * np.pi * np.arange(24) / 24) * _RADII[:, None]).astype(np.complex64)
_TYPICAL_RAY = 13  # by rank: just over the median, since a probe across the beam only takes blue away


@dataclass(frozen=True)
class Ellipse:
    centre: complex
    stretch: complex  # 0 for a circle
    symmetry: float  # the share of the gradients that fit, from 0 to 1


@dataclass(frozen=True)
class Profile:
    """A blob from its centre outwards, along the typical ray. Colours are in grey levels."""

    radius: float  # where blueness has fallen by half
    fall: float  # the distance in which it falls from three quarters to one
    contrast: float  # of blueness, from its peak to the surroundings
    blueness: float  # at that peak
    blue: float  # at that peak
    added_red: float  # at that peak, over the surroundings
    core_red: float  # at the centre, over the surroundings
    climb: float  # how much brighter it gets just inside its edge
    lopsided: float  # the spread of the closest rays at `radius`, as a share of `contrast`
    symmetry: float

    def likeness(self) -> float:
        """How like the beam this is. A clear beam scores 2 to 4, and the best glare about 0.5."""
        score = (self.contrast + self.blueness) / 90
        # Once blue clips, blueness cannot pass the room that green leaves, which is little on pale tissue.
        room = 255 - (self.blue - self.blueness)
        score *= 1 + _ramp(self.blue, 232, 248) * (0.7 + 2 * _ramp(room, 80, 30) * _ramp(self.radius, 11, 17))
        score *= _ramp(self.radius * (0.5 + self.symmetry), 2.5, 7) * _ramp(self.blue, 70, 160)
        score *= _ramp(self.lopsided, 0.45, 0.05) * _ramp(self.symmetry, 0.06, 0.4)
        # Glare is small and has a white core with a faint fringe. A beam whitens only after blue clips.
        fringe = 1 - _ramp(self.blue, 170, 245) * _ramp(self.radius * (0.5 + self.symmetry), 5, 13)
        score *= 1 - 0.7 * fringe * _ramp(self.core_red, 30, 80) * _ramp(self.symmetry, 0.75, 0.5)
        # Paint has a hard edge, is flat inside, and hides the tissue's red. Light does none of these.
        fall = self.fall + 0.5 * _ramp(self.climb, 50, 100)
        soft = max(_ramp(fall, 1.4, 2.4), _ramp(fall / self.radius, 0.2, 0.35))
        domed = max(_ramp(self.climb, 0, 14), _ramp(self.fall, 3.5, 6) * _ramp(self.symmetry, 0.2, 0.45))
        return score * soft * domed * _ramp(self.added_red, -100, -40)


def fit_ellipse(image: Image, start: complex, scale: float) -> Ellipse:
    """Fit concentric ellipses to the gradients of blueness within about twice `scale` of `start`.

    Gradients that disagree lose their weight, so the edge of a probe across the beam does not pull.
    """
    span = round(4.4 * scale)
    patch = cv2.resize(cv2.getRectSubPix(image, (span, span), (start.real, start.imag)), (_WINDOW, _WINDOW))
    blueness = cv2.GaussianBlur(patch[..., 0].astype(np.float32) - patch[..., 1], (3, 3), 0.8)
    gx, gy = (cv2.Scharr(blueness, cv2.CV_32F, *order).ravel() for order in ((1, 0), (0, 1)))
    length = np.sqrt(gx * gx + gy * gy) + 1e-3
    tx, ty = gy / length, -gx / length
    # A contour's tangent t at p is normal to p + stretch·conj(p) - shift, which is linear in both unknowns.
    xx, xy, yx, yy = tx * _X, tx * _Y, ty * _X, ty * _Y
    terms = np.array([tx, ty, yy - xx, -xy - yx, xx + yy])
    weight = length * _TAPER
    weight /= weight.sum()
    fit = np.array([0, 0, 0, 0, -1], np.float32)
    for tolerance, stiffness in _ROUNDS:
        miss = (fit / tolerance) @ terms
        agreed = weight / (1 + miss * miss) ** 2
        normal = (terms[:4] * agreed) @ terms.T
        fit[:4] = cv2.solve(normal[:, :4] + stiffness, normal[:, 4:])[1][:, 0]
    shift, stretch = complex(*fit[:2]), complex(*fit[2:4])
    shift = (shift - stretch * shift.conjugate()) / max(1 - abs(stretch) ** 2, 0.5)
    return Ellipse(start + shift * span / _WINDOW, stretch, float(agreed.sum()))


def measure_profile(image: Image, ellipse: Ellipse, scale: float) -> Profile | None:
    """The blob's profile out to four times `scale`, or None if it has next to no contrast."""
    count = int(np.searchsorted(_RADII, 4 * scale))
    rays = _RAYS[:count] - ellipse.stretch / 2 * _RAYS[:count].conj() + ellipse.centre
    samples = cv2.remap(image, rays.real, rays.imag, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
    samples = samples.astype(np.float32)
    ranked = np.sort(samples[..., 0] - samples[..., 1], axis=1)
    blueness = ranked[:, _TYPICAL_RAY]
    peak = int(blueness[:-3].argmax())
    floor = peak + int(blueness[peak:].argmin())
    contrast = float(blueness[peak] - blueness[floor])
    if contrast < 10:
        return None
    fallen = np.maximum.accumulate((blueness[peak] - blueness[peak : floor + 1]) / contrast)
    near, radius, far = np.interp((0.25, 0.5, 0.75), fallen, _RADII[peak : floor + 1]).tolist()
    edge = min(int(np.searchsorted(_RADII, radius)), floor)
    colours = np.sort(samples, axis=1)[:, _TYPICAL_RAY]
    red = colours[:, 2] - colours[min(edge + 4, count - 1), 2]
    inner, outer = np.interp((0.55 * radius, 0.75 * radius), _RADII[:count], colours.sum(axis=1))
    return Profile(
        radius=radius,
        fall=far - near,
        contrast=contrast,
        blueness=float(blueness[peak]),
        blue=float(colours[peak, 0]),
        added_red=float(red[peak]),
        core_red=float(red[0]),
        climb=float(inner - outer),
        lopsided=float((ranked[edge, 10:] - ranked[edge, :-10]).min()) / contrast,
        symmetry=ellipse.symmetry,
    )


def _ramp(value: float, zero_at: float, one_at: float) -> float:
    return min(max((value - zero_at) / (one_at - zero_at), 0), 1)
