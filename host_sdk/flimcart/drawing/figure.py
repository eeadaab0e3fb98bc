"""All that is drawn on one frame, fixed so that any thread can draw it at any size."""

from typing import NamedTuple

import numpy as np

from flimcart.drawing.boxes import Box, in_pixels
from flimcart.drawing.captions import answer_captions, notice_captions, status_captions
from flimcart.drawing.disks.warp import Warp, box_of_warps, draw_warps
from flimcart.drawing.layer import Layer, Traces, blank_pixels
from flimcart.drawing.legend import Key, hidden_sign, legend_captions, scale_bar_captions
from flimcart.drawing.outlines.labels import LabelBoard
from flimcart.drawing.outlines.plan import Outlines
from flimcart.drawing.sprites import Pasted
from flimcart.drawing.style import Style
from flimcart.drawing.washes.wash import Wash
from flimcart.tracking.tissue_view import Positions
from flimcart_findings import Verdict

_BARE_ALPHA = 16  # with less, no map is shown at a pixel


class Figure(NamedTuple):
    """A map, its outlines and the captions. Places run from 0 to 1 between the frame's edges."""

    style: Style = Style()
    warps: tuple[Warp, ...] = ()  # of a map of disks
    wash: Wash | None = None  # or a smooth map
    hidden: Positions | None = None  # where the map cannot be shown
    outlines: Outlines = Outlines()
    legend: tuple[Key, ...] | None = None
    mm_per_height: float | None = None  # of the frame, for the scale bar
    answers: tuple[tuple[Verdict, str], ...] = ()  # a row each
    status: str = ""
    warnings: tuple[str, ...] = ()
    simulated: bool = False
    emitting: bool = False

    def draw(self, size: tuple[int, int]) -> Layer:
        """A read-only layer of this width and height. For a run of frames, an `Easel` is quicker."""
        layer = Layer(blank_pixels(size))
        self.draw_on(layer, LabelBoard(), Traces())
        layer.pixels.flags.writeable = False
        return layer

    def draw_on(self, layer: Layer, board: LabelBoard, old: Traces) -> None:
        """Draw on a layer that is clear but for the `old` traces. The board has the last frame's labels."""
        captions = self._captions(layer.size)
        wiped = layer.wipe(old, captions, filled=self._map_box(layer.size))
        if self.wash:
            self.wash.draw(layer)
        elif self.warps:
            draw_warps(layer, self.warps, self.style)
        if self.hidden is not None:
            _draw_hidden_signs(layer, self.hidden)
        for strokes in reversed(self.outlines.strokes):
            strokes.draw(layer)
        if self.outlines.labels:
            board.draw(layer, self.outlines.labels, [caption.box for caption in captions])
        layer.paste_captions(captions, old, wiped)

    def _map_box(self, size: tuple[int, int]) -> Box | None:
        if self.wash:
            return in_pixels(self.wash.box, size)
        return box_of_warps(self.warps, size) if self.warps else None

    def _captions(self, size: tuple[int, int]) -> list[Pasted]:
        captions: list[Pasted] = []
        if self.legend is not None:
            captions += legend_captions(size, self.style, self.legend)
        if self.mm_per_height:
            captions += scale_bar_captions(size, self.mm_per_height)
        captions += answer_captions(size, self.answers)
        captions += status_captions(size, self.status)
        rows_above = max(len(self.answers), 1)
        captions += notice_captions(size, self.warnings, rows_above, self.simulated, self.emitting)
        return captions


def _draw_hidden_signs(layer: Layer, places: Positions) -> None:
    """Only where no other piece of the map is shown."""
    centres_px = places * layer.size
    columns, rows = centres_px.astype(int).T
    width, height = layer.size
    alpha = layer.pixels[np.minimum(rows, height - 1), np.minimum(columns, width - 1), 3]
    layer.stamp(hidden_sign(height), centres_px[alpha < _BARE_ALPHA])
