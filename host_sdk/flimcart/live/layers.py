"""Hands each frame's drawing from the thread that tracks to those that show."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from flimcart.clock import now_ns
from flimcart.drawing.easel import Easel
from flimcart.drawing.figure import Figure
from flimcart.drawing.layer import Layer
from flimcart.live.warnings import Alert, WarningKind

Eye = Literal["left", "right", "both"]
Request = tuple[tuple[int, int], Eye]

STALE_NS = 400_000_000
STALE = Alert("OVERLAY STOPPED: map hidden", WarningKind.STALE)
MAX_SIZES = 4  # that are drawn ahead, or kept
KEPT_NS = 5_000_000_000  # a size that has not been drawn for this long gives its memory back


@dataclass(frozen=True)
class _Drawing:
    """One frame's figures, and the layers that have been drawn of them. More layers make a new one."""

    left: Figure
    right: Figure
    at_ns: int
    layers: Mapping[Request, Layer] = field(default_factory=dict)

    def figures_for(self, eye: Eye) -> list[Figure]:
        if eye == "both":
            return [self.left, self.right]
        return [self.left if eye == "left" else self.right]


class Layers:
    """The latest frame's layers, at each size that is asked for.

    The lock guards the attributes alone. Nobody draws while holding it, so nobody waits for a drawing.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._latest = _Drawing(Figure(), Figure(), now_ns())
        self._stale: _Drawing | None = None  # what stands in for the latest, once that is old
        self._asked_ns: dict[Request, int] = {}
        self._easels: dict[Request, tuple[Easel, int]] = {}  # with when it was last used, oldest first

    def publish(self, left: Figure, right: Figure) -> None:
        """Take a new frame's figures. Sizes lately asked for are drawn now, so that nobody need wait."""
        with self._lock:
            since_ns = now_ns() - STALE_NS
            self._asked_ns = {request: at_ns for request, at_ns in self._asked_ns.items() if at_ns > since_ns}
            requests = list(self._asked_ns)
        drawing = _Drawing(left, right, 0)
        layers = {request: self._draw(drawing, request) for request in requests}
        with self._lock:
            self._latest = _Drawing(left, right, now_ns(), layers)
            self._stale = None

    def latest(self, request: Request) -> Layer:
        """The latest frame's layer, however old it is."""
        return self._layer(self._latest, request)

    def current(self, request: Request) -> Layer:
        """The latest frame's layer, or only a warning if that is old."""
        with self._lock:
            drawing = self._latest
            if now_ns() - drawing.at_ns > STALE_NS:
                bare = Figure(warnings=(STALE,), simulated=drawing.left.simulated)
                self._stale = self._stale or _Drawing(bare, bare, drawing.at_ns)
                drawing = self._stale
        layer = self._layer(drawing, request)
        with self._lock:  # only now, so that a size that cannot be drawn is never drawn ahead
            if request in self._asked_ns or len(self._asked_ns) < MAX_SIZES:
                self._asked_ns[request] = now_ns()
        return layer

    def _layer(self, drawing: _Drawing, request: Request) -> Layer:
        if request in drawing.layers:
            return drawing.layers[request]
        layer = self._draw(drawing, request)
        if len(drawing.layers) < MAX_SIZES:
            fuller = replace(drawing, layers={**drawing.layers, request: layer})
            with self._lock:
                if self._latest is drawing:
                    self._latest = fuller
                elif self._stale is drawing:
                    self._stale = fuller
        return layer

    def _draw(self, drawing: _Drawing, request: Request) -> Layer:
        size, eye = request
        figures = drawing.figures_for(eye)
        with self._lock:
            kept = self._easels.pop(request, None)
            easel = kept[0] if kept else Easel(size, eyes=len(figures))
            self._easels[request] = (easel, now_ns())
            oldest, (_, used_ns) = next(iter(self._easels.items()))
            if len(self._easels) > MAX_SIZES or now_ns() - used_ns > KEPT_NS:
                del self._easels[oldest]
        return easel.draw(figures)
