"""What a real camera and a real operation do to a picture: noise, smoke, changing light, sliding tissue."""

from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

from flimcart.drawing.captions import Picture
from flimcart.tracking.tissue_view import Positions
from flimcart_tools.simulation.video.pixel_map import NODE_STEP_PX, PixelMap

_NOISE_ROWS = 64  # each frame takes its noise from another row of one sheet
_NOISE_ROWS_A_FRAME = 27  # it shares no factor with that, so every row has its turn
_SMOKE_PERIOD_S = 4
_SMOKE_GREY = 200
_INVERTING_STEPS = 25


@cache
def _noise(shape: tuple[int, ...], levels: float) -> tuple[Picture, Picture]:
    """A sheet of noise a little taller than a frame: what it adds, and what it takes away."""
    taller = (shape[0] + _NOISE_ROWS, *shape[1:])
    sheet = np.random.default_rng(0).standard_normal(taller, np.float32) * levels
    return np.rint(sheet.clip(0)).astype(np.uint8), np.rint((-sheet).clip(0)).astype(np.uint8)


def add_sensor_noise(frame: Picture, index: int, levels: float = 1.0) -> None:
    """Adds noise in place, since no two frames of a live camera are the same, however still the scene."""
    first = index * _NOISE_ROWS_A_FRAME % _NOISE_ROWS
    rows = slice(first, first + len(frame))
    up, down = _noise(frame.shape, levels)
    cv2.add(frame, up[rows], frame)
    cv2.subtract(frame, down[rows], frame)


def _cloud(size: tuple[int, int], time_s: float, seed: int) -> NDArray[np.float32]:
    """A smooth field from 0 to 1 that drifts and changes."""
    first, second = np.random.default_rng(seed).standard_normal((2, 5, 8), np.float32)
    field = cv2.resize(
        first * np.cos(time_s) + second * np.sin(time_s), (64, 36), interpolation=cv2.INTER_CUBIC
    )
    return np.asarray(cv2.resize(0.5 + 0.5 * np.tanh(field), size), np.float32)


def add_smoke(frame: Picture, time_s: float, density: float = 0.55) -> Picture:
    """A pale veil that comes and goes every 4 s, and at its thickest hides `density` of the light."""
    thickness = np.float32(density * np.sin(np.pi * time_s / _SMOKE_PERIOD_S) ** 2)
    veil = _cloud(frame.shape[1::-1], 2 * time_s, seed=1) * thickness
    return np.asarray(cv2.blendLinear(frame, np.full_like(frame, _SMOKE_GREY), 1 - veil, veil), np.uint8)


def change_light(frame: Picture, time_s: float) -> Picture:
    """The exposure swings by a third, and the light is uneven."""
    gain = (1 + 0.33 * np.sin(1.7 * time_s)) * (0.7 + 0.4 * _cloud(frame.shape[1::-1], time_s, seed=2))
    return np.asarray(
        cv2.multiply(frame, cv2.merge([gain.astype(np.float32)] * 3), dtype=cv2.CV_8U), np.uint8
    )


class Slide:
    """One piece of a picture that slides over the rest, and lays bare other tissue."""

    def __init__(self, picture: Picture, piece: NDArray[np.bool_]) -> None:
        self._picture = picture
        self._piece = piece.astype(np.uint8)
        self._under = np.where(piece[..., None], picture[::-1, ::-1], picture)

    def render(self, shift_px: Positions) -> Picture:
        """The picture, with the piece moved this far."""
        move = np.column_stack([np.eye(2), shift_px])
        size = self._piece.shape[::-1]
        frame = self._under.copy()
        cv2.copyTo(cv2.warpAffine(self._picture, move, size), cv2.warpAffine(self._piece, move, size), frame)
        return frame

    def pixels_of(self, xy: Positions, shift_px: Positions) -> tuple[Positions, NDArray[np.bool_]]:
        """Where these places of the picture are, and whether they can be seen."""
        moves = self._holds(xy)
        return xy + moves[:, None] * shift_px, moves | ~self._holds(xy - shift_px)

    def _holds(self, xy: Positions) -> NDArray[np.bool_]:
        """Whether each place is on the piece, before it moves. The padding stands for all outside."""
        columns, rows = np.rint(xy).astype(int).clip(-1, self._piece.shape[::-1]).T + 1
        return np.asarray(np.pad(self._piece, 1)[rows, columns] > 0)


class Pull:
    """Tissue that is grasped and dragged, so that it stretches, shears and turns to the light."""

    def __init__(self, picture: Picture, grasp_px: Positions, reach_px: float) -> None:
        self._picture = cv2.cvtColor(picture, cv2.COLOR_BGR2BGRA)
        self._grasp_px = grasp_px
        self._reach_px = reach_px

    def render(self, drag_px: Positions) -> Picture:
        """The picture, with the grasped place dragged this far."""
        size = self._picture.shape[1], self._picture.shape[0]
        source = PixelMap(lambda x, y: self._tissue_at(np.dstack(np.meshgrid(x, y)), drag_px), size)
        frame = cv2.remap(
            self._picture, source.window(0, 0, *size), None, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT
        )
        # The stretched side darkens, and the bunched side brightens.
        (_, across), (down, _) = (np.gradient(plane, NODE_STEP_PX) for plane in cv2.split(source.nodes))
        gain = cv2.resize((across * down)[1:-1, 1:-1].clip(0.2, 2) ** 0.4, size)
        lit = cv2.multiply(cv2.cvtColor(frame, cv2.COLOR_BGRA2BGR), cv2.merge([gain] * 3), dtype=cv2.CV_8U)
        return np.asarray(lit, np.uint8)

    def pixels_of(self, xy: Positions, drag_px: Positions) -> Positions:
        """Where these places of the picture are."""
        distance = np.linalg.norm(xy - self._grasp_px, axis=-1, keepdims=True) / self._reach_px
        return np.asarray(xy + drag_px * np.exp(-(distance**2) / 2))

    def _tissue_at(self, xy_px: Positions, drag_px: Positions) -> Positions:
        tissue = xy_px
        for _ in range(_INVERTING_STEPS):
            tissue = tissue + 0.8 * (xy_px - self.pixels_of(tissue, drag_px))
        return tissue
