"""What is kept from frame to frame for layers of one size: their memory, and where their labels stand.

Fresh memory for every layer would cost more than all the drawing. So a layer's memory is wiped and used
again, but only once nobody holds the layer or any view of it. A layer that is kept never changes.
"""

import weakref
from collections import deque
from collections.abc import Sequence

import numpy as np

from flimcart.drawing.figure import Figure
from flimcart.drawing.layer import Layer, Traces, blank_pixels
from flimcart.drawing.outlines.labels import LabelBoard
from flimcart.drawing.sprites import Pixels

_SPARES = 2


class Easel:
    """Draws one frame after another, at one size. Any thread may use it."""

    def __init__(self, size: tuple[int, int], eyes: int = 1) -> None:
        self.size = size
        self._boards = [LabelBoard() for _ in range(eyes)]
        self._spares: deque[tuple[Pixels, list[Traces]]] = deque(maxlen=_SPARES)  # each with what is on it

    def draw(self, figures: Sequence[Figure]) -> Layer:
        """A read-only layer, with a figure for each eye side by side. Raises ValueError for a bad size."""
        try:
            memory, old_traces = self._spares.pop()
        except IndexError:
            memory = blank_pixels(self.size)
            old_traces = [Traces() for _ in figures]
        layer = Layer(memory)
        width_px = self.size[0] // len(figures)
        parts = [layer.part(eye * width_px, width_px) for eye in range(len(figures))]
        if width_px:
            for figure, part, board, old in zip(figures, parts, self._boards, old_traces, strict=True):
                figure.draw_on(part, board, old)
        # Every view of the layer's pixels keeps this array alive, so its end says that all are gone.
        lent = np.frombuffer(memory.data.toreadonly(), np.uint8)
        weakref.finalize(lent, self._spares.append, (memory, [part.traces for part in parts]))
        layer.pixels = lent.reshape(memory.shape)
        return layer
