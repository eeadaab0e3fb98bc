"""Random aiming beams, wider in kind than any one cart and camera would give."""

import cv2
import numpy as np
from numpy.typing import NDArray

from flimcart_tools.simulation.video.beam_spot import draw_beam, draw_broken_beam, draw_probe
from flimcart_tools.simulation.video.look_alikes import draw_pin
from training.beam_judge.backdrops import Picture, noise, sharpen

GAMMA = 2.2


def shine(tile: NDArray[np.uint8], centre: complex, rng: np.random.Generator) -> NDArray[np.uint8]:
    """A copy of a square 720p tile with a beam at `centre`, x + iy."""
    y, x = np.indices(tile.shape[:2], np.float32)
    turn = np.complex64(np.exp(1j * rng.uniform(0, np.pi)))
    offsets = (x - centre.real + 1j * (y - centre.imag)) * turn
    radius = np.hypot(offsets.real, offsets.imag / min(rng.uniform(0.55, 1.5), 1))
    light = _light(radius, rng)
    if rng.random() < 0.4:  # speckle, and tissue that reflects unevenly
        light *= np.exp(rng.uniform(0, 0.3) * noise(rng, rng.uniform(3, 12), len(tile)))[..., None]
    if rng.random() < 0.2:  # the hand moves during the exposure
        light = np.abs(cv2.blur(light, (int(2 * rng.integers(2, 12) + 1), 1)), dtype=np.float32)
    lit = cv2.convertScaleAbs(_expose(tile / np.float32(255), light, rng), alpha=255)
    frame = np.asarray(lit, np.uint8)
    if rng.random() < 0.15:
        frame = sharpen(frame, rng)
    if rng.random() < 0.25:  # the probe covers some of it
        port = centre + 1500 * np.exp(2j * np.pi * rng.random())
        aim = centre + complex(*rng.normal(0, 4, 2))
        gap_px = rng.uniform(0, 30)
        width_px = rng.uniform(20, 90)
        draw_probe(frame, (aim.real, aim.imag), gap_px, width_px, (port.real, port.imag))
    return frame


def shine_broken(
    tile: NDArray[np.uint8], centre: complex, length_px: float, rng: np.random.Generator
) -> NDArray[np.uint8]:
    """A copy of the tile, with a beam that wet tissue has broken into glints."""
    frame = tile.copy()
    green = rng.uniform(0.05, 0.25)
    draw_broken_beam(
        frame,
        (centre.real, centre.imag),
        length_px,
        squash=rng.uniform(0.35, 1),
        angle=rng.uniform(0, np.pi),
        peak=10 ** rng.uniform(2.25, 2.8),
        edge=rng.uniform(1, 4),
        colour_bgr=(1, green, green * rng.uniform(0.3, 1.1)),
        relief_px=(rng.uniform(0, 1024), rng.uniform(0, 1024)),
    )
    if rng.random() < 0.4:
        _spill_onto_pin(frame, centre, length_px, rng)
    return sharpen(frame, rng) if rng.random() < 0.3 else frame


def _spill_onto_pin(
    frame: NDArray[np.uint8], centre: complex, length_px: float, rng: np.random.Generator
) -> None:
    """A bright pin beside the beam catches its stray light, and must not pass for it."""
    radius_px = rng.uniform(0.3, 0.65) * length_px
    away = np.exp(2j * np.pi * rng.random())
    pin = centre + away * (radius_px + rng.uniform(0.55, 0.9) * length_px)
    near_side = pin - away * radius_px * rng.uniform(0.4, 0.9)
    before = frame.copy()
    draw_pin(frame, (pin.real, pin.imag), radius_px, tuple(rng.uniform((30, 40, 120), (130, 120, 230))))
    lit = frame.copy()
    draw_beam(lit, (near_side.real, near_side.imag), radius_px * rng.uniform(0.8, 1.6), rng.uniform(120, 320))
    np.copyto(frame, lit, where=(frame != before).any(axis=2, keepdims=True))


def _light(radius: Picture, rng: np.random.Generator) -> Picture:
    """A beam of a random profile, at each pixel's radius. It is BGR, and 1 is the camera's full scale."""

    def log_uniform(low: float, high: float) -> float:
        return float(np.exp(rng.uniform(np.log(low), np.log(high))))

    def bell(width_px: float, power: float = 2) -> Picture:
        return np.asarray(np.exp(-((radius / width_px) ** power))[..., None], np.float32)

    green = rng.uniform(0.05, 0.5)
    colour = np.array([1, green, rng.uniform(0, 0.6 * green + 0.1)], np.float32)
    match rng.integers(5):
        case 0:  # long tails
            tails = (1 + (radius / log_uniform(5, 20)) ** 2) ** -rng.uniform(1.5, 3)
            light = tails[..., None] * colour ** rng.uniform(1, 1.5) * log_uniform(1.5, 100)
        case 1:  # a plain spot
            light = bell(log_uniform(9, 40), rng.uniform(1.3, 4)) * colour * log_uniform(0.8, 12)
        case 2:  # far from the tissue
            light = bell(log_uniform(16, 70), rng.uniform(1.6, 4)) * colour * log_uniform(0.35, 1)
        case 3:  # a white core in a halo
            core_px = log_uniform(6, 26)
            light = bell(core_px, rng.uniform(2, 5)) * log_uniform(0.6, 3)
            halo = bell(core_px * rng.uniform(1.8, 3.5), rng.uniform(1.5, 3))
            light = light + halo * colour * log_uniform(0.65, 2)
        case _:  # each colour clips out to a radius of its own
            widths_px = log_uniform(8, 32) * np.cumprod([1, rng.uniform(1, 1.5), rng.uniform(1.4, 2.4)])[::-1]
            colours = np.dstack([bell(float(width), rng.uniform(2, 6)) for width in widths_px])
            light = colours * log_uniform(0.55, 1.3)
    return np.asarray(light, np.float32)


def _expose(under: Picture, light: Picture, rng: np.random.Generator) -> Picture:
    """Cameras differ in how they treat light near full scale, so mix it in in several ways."""
    result: Picture
    match rng.integers(7):
        case 0:  # added before the camera's gamma
            result = (under**GAMMA + light ** rng.uniform(1, GAMMA)) ** (1 / GAMMA)
        case 1:  # easing into full scale
            result = 1 - (1 - under) * (1 - np.minimum(light, 1))
        case 2 | 3:  # the camera keeps the hue of a strong colour, so the beam replaces the tissue's red
            share = np.minimum(light[..., :1], min(rng.uniform(0.6, 1.4), 1))
            hue = np.minimum(light / (np.minimum(light[..., :1], 1) + 1e-6) + rng.uniform(0, 0.2), 1)
            result = under + (hue - under) * share
        case _:
            result = under + light
    return np.asarray(result, np.float32)
