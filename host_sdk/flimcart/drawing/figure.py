"""All that is drawn on one frame, fixed so that any thread can draw it at any size."""

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

import cv2
import numpy as np

from flimcart.drawing.canvas import Warp, draw_warp
from flimcart.drawing.captions import BLACK, WHITE, Colour, draw_label, draw_status
from flimcart.drawing.layer import Layer
from flimcart.drawing.legend import draw_legend, hidden_sign
from flimcart.drawing.style import Style
from flimcart.tracking.tissue_view import Positions

_LILAC, _MINT = (255, 190, 235), (200, 255, 150)


class Pen(Enum):
    REGION = auto()
    EARLIER = auto()
    MARK = auto()


_COLOURS: dict[Pen, Colour] = {Pen.REGION: WHITE, Pen.EARLIER: _LILAC, Pen.MARK: _MINT}


class Outline(NamedTuple):
    """Places run from 0 to 1 between the frame's edges."""

    pen: Pen
    strokes: list[Positions]
    text: str
    text_at: tuple[float, float]


@dataclass(frozen=True)
class Figure:
    style: Style = field(default_factory=Style)
    warps: tuple[Warp, ...] = ()
    hidden: Positions = field(default_factory=lambda: np.zeros((0, 2)))  # from 0 to 1
    outlines: tuple[Outline, ...] = ()
    legend: bool = False
    notes: tuple[tuple[str, bool], ...] = ()
    status: str = ""
    warnings: tuple[str, ...] = ()
    simulated: bool = False
    emitting: bool = False

    def draw(self, size: tuple[int, int]) -> Layer:
        layer = Layer(size)
        for number, warp in enumerate(self.warps):
            draw_warp(layer, warp, self.style, first=not number)
        if len(self.hidden):
            _draw_signs(layer, self.hidden * size)
        for outline in self.outlines:
            _draw_outline(layer, outline)
        if self.legend:
            draw_legend(layer, self.style, self.notes, hidden=bool(len(self.hidden)))
        draw_status(
            layer, self.status, warning=self.warnings, simulated=self.simulated, emitting=self.emitting
        )
        layer.pixels.flags.writeable = False
        return layer


def _draw_signs(layer: Layer, places: Positions) -> None:
    sign = hidden_sign(layer.size[1]).view(np.int32)[..., 0]
    corners = (places - len(sign) / 2).astype(int)
    corners = corners[((corners >= 0) & (corners + len(sign) <= layer.size)).all(axis=1)]
    corners = corners[layer.pixels[corners[:, 1] + len(sign) // 2, corners[:, 0] + len(sign) // 2, 3] == 0]
    if len(corners):
        rows, columns = np.nonzero(sign)
        layer.pixels.view(np.int32)[corners[:, 1:] + rows, corners[:, :1] + columns, 0] = sign[rows, columns]
        layer.touch(*corners.min(axis=0), *(corners.max(axis=0) + len(sign)))


def _draw_outline(layer: Layer, outline: Outline) -> None:
    weight, colour = max(round(layer.size[1] / 360), 2), _COLOURS[outline.pen]
    if lines := [np.rint((stroke * layer.size - 0.5) * 16).astype(np.int32) for stroke in outline.strokes]:
        cv2.polylines(layer.pixels, lines, False, (0, 0, 0, 255), weight + 2, cv2.LINE_8, 4)
        cv2.polylines(layer.pixels, lines, False, (*colour[::-1], 255), weight, cv2.LINE_8, 4)
        corners = np.concatenate(lines) / 16
        layer.touch(*(corners.min(axis=0) - 2 * weight), *(corners.max(axis=0) + 2 * weight + 1))
    x, y = np.multiply(outline.text_at, layer.size)
    draw_label(layer, outline.text, (x, max(y - 2 * weight, 12 * weight)), (0.5, 1), BLACK, colour, 0.8)
