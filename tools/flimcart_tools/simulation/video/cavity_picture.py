"""A generated picture of a surgical cavity: cut muscle and fat, a cauterised rim, and mucosa around it.

Layers of smooth noise say where each tissue lies. The same layers give the surface a relief, whose slopes
shade it and make it glint. The numbers in those recipes were chosen by eye.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

Plane = NDArray[np.float32]

# Colours, in BGR.
MUCOSA = (104, 102, 200)
MUCOSA_PALE = (146, 150, 226)
MUSCLE = (42, 44, 142)
MUSCLE_PALE = (92, 100, 200)
FAT = (104, 168, 228)
BLOOD = (24, 16, 112)
VESSEL = (56, 40, 156)
BLANCHED = (140, 168, 212)
CHAR = (30, 44, 78)
GLINT = (250, 246, 252)

_VESSELS = 60
_THICKEST_VESSEL_PX = 3


def paint_cavity(
    size: tuple[int, int], seed: int, *, bare: bool = False, radii_px: tuple[float, float] | None = None
) -> NDArray[np.uint8]:
    """Return a BGR picture of `size` (width, height), lit from the camera as an endoscope lights it.

    A `bare` cavity has no fat or blood, so that a simulated patient's own can be painted in.
    """
    width, height = size
    across_px, down_px = radii_px or (0.34 * width, 0.36 * height)
    rng = np.random.default_rng(seed)

    def noise(*scales_px: float, stretch: float = 1.0) -> Plane:
        """Noise of unit variance, with features of these sizes that are stretched along x."""
        total = np.zeros((height, width), np.float32)
        for scale in scales_px:
            cells = (int(height / scale) + 3, int(width / scale / stretch) + 3)
            total += cv2.resize(rng.standard_normal(cells, np.float32), size, interpolation=cv2.INTER_CUBIC)
        return total / np.float32(np.sqrt(len(scales_px)))

    y, x = np.indices((height, width), np.float32)
    grain = noise(2.5, 5)
    mottle = noise(9, 18, 40)
    swell = noise(130, 260)
    radius = np.hypot((x - width / 2) / across_px, (y - height / 2) / down_px) + 0.06 * swell + 0.008 * mottle
    inside = _step(1 - radius, 0.02)
    rim = np.exp(-(((radius - 0.985) / 0.035) ** 2))

    bent = y + 0.3 * x + 22 * swell + 1.2 * mottle
    fibres = np.asarray(
        cv2.remap(noise(3.5, 8, 22, stretch=9), x, bent, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT),
        np.float32,
    )
    lobules = np.abs(noise(13))
    fat = _step(noise(70, 150) + 0.35 * mottle - 1.05, 0.45) * inside
    blood = _step(noise(30, 90) + 0.25 * mottle - 1.7, 0.6) * inside
    if bare:
        fat[:] = 0
        blood[:] = 0

    picture = _tint(np.array(MUCOSA, np.float32), MUCOSA_PALE, _step(noise(45, 110) + 0.4 * mottle, 3))
    picture = _tint(picture, VESSEL, _vessels(size, rng) * 0.7)
    muscle = _tint(np.array(MUSCLE, np.float32), MUSCLE_PALE, _step(fibres + 0.7 * noise(80), 3.2))
    picture = _tint(picture, muscle, inside)
    picture = _tint(picture, FAT, fat * (0.45 + 0.4 * _step(lobules - 0.2, 0.5)))
    picture = _tint(picture, BLOOD, 0.8 * blood)
    picture = _tint(picture, BLANCHED, 0.7 * rim * _step(mottle + 0.6, 2))
    picture = _tint(picture, CHAR, 0.8 * rim * _step(noise(6, 14, 50) - 0.9, 0.9))

    relief = (
        70 * _step(radius - 0.8, 0.5)
        + 13 * swell
        + 3.2 * noise(48)
        + (0.45 + 0.5 * inside) * mottle
        + 0.55 * fibres * inside * (1 - fat) * (1 - blood)
        + 1.3 * fat * np.sqrt(lobules + 0.05)
        + 0.07 * grain
    )
    slope_y, slope_x = np.gradient(relief)
    # A surface glints at the one slope that mirrors the lamp into the camera.
    tilt = (slope_x - 0.22) ** 2 + (slope_y - 0.34) ** 2
    light = (0.42 + 0.66 / np.sqrt(1 + 1.6 * tilt)) * (1 + 0.02 * grain)
    # The lamp is brightest in the middle.
    light *= 1.08 - 1.25 * ((x / width - 0.5) ** 2 + (y / height - 0.5) ** 2)
    wet = _step(noise(60, 140) - 0.5, 1.2)
    glint = np.exp(-tilt / 0.004) * wet + 0.1 * np.exp(-tilt / 0.05)
    picture = _tint(picture * light[..., None], GLINT, np.minimum(1.1 * glint, 1))
    return np.asarray(cv2.GaussianBlur(cv2.convertScaleAbs(picture), (0, 0), 0.7), np.uint8)


def _step(value: NDArray[np.floating], width: float) -> Plane:
    """Rise smoothly from 0 to 1 as `value` goes from -width to width."""
    return np.asarray(0.5 + 0.5 * np.tanh(value * (2 / width)), np.float32)


def _tint(
    under: NDArray[np.floating], over: Plane | tuple[int, int, int], share: NDArray[np.floating]
) -> Plane:
    """Lays this share of a colour, or of a picture, over another."""
    return np.asarray(under + (np.asarray(over, np.float32) - under) * share[..., None], np.float32)


def _vessels(size: tuple[int, int], rng: np.random.Generator) -> Plane:
    """Branching random walks, from 0 (none) to 1."""
    canvas = np.zeros(size[::-1], np.uint8)
    growing = [
        (rng.uniform((0, 0), size), rng.uniform(0, 2 * np.pi), _THICKEST_VESSEL_PX) for _ in range(_VESSELS)
    ]
    while growing:
        start, heading, calibre = growing.pop()
        headings = heading + np.cumsum(rng.normal(0, 0.3, 10 + 7 * calibre))
        path = start + np.cumsum(5 * np.column_stack([np.cos(headings), np.sin(headings)]), axis=0)
        cv2.polylines(canvas, [path.astype(np.int32)], False, 70 + 50 * calibre, calibre, cv2.LINE_AA)
        if calibre > 1:
            for fork in rng.integers(len(path), size=3):
                growing.append((path[fork], headings[fork] + rng.choice((-0.8, 0.8)), calibre - 1))
    return np.asarray(cv2.GaussianBlur(canvas, (0, 0), 1.1), np.float32) / np.float32(255)
