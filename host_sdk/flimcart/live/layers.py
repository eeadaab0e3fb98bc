"""Hands each frame's drawing from the thread that tracks to the one that shows."""

from dataclasses import dataclass, field
from typing import Literal

from flimcart.clock import now_ns
from flimcart.drawing.figure import Figure
from flimcart.drawing.layer import Layer
from flimcart.live.warnings import Alert, WarningKind

Eye = Literal["left", "right", "both"]
Request = tuple[tuple[int, int], Eye]

STALE_NS = 400_000_000
STALE = Alert("OVERLAY STOPPED: map hidden", WarningKind.STALE)
MAX_SIZES = 4  # that are drawn ahead


@dataclass(frozen=True)
class _Published:
    figures: tuple[Figure, Figure]  # left and right
    at_ns: int
    layers: dict[Request, Layer] = field(default_factory=dict)

    def layer(self, request: Request) -> Layer:
        if (layer := self.layers.get(request)) is None:
            size, eye = request
            if eye == "both":
                layer = Layer.side_by_side(
                    [each.draw((max(size[0] // 2, 1), size[1])) for each in self.figures], size
                )
            else:
                layer = self.figures[eye == "right"].draw(size)
            if len(self.layers) < MAX_SIZES:
                self.layers[request] = layer
        return layer


class Layers:
    """Nothing here waits on a lock: what is published is never changed, only replaced."""

    def __init__(self) -> None:
        self._latest = _Published((Figure(), Figure()), now_ns())
        self._stale = self._latest
        self._asked: dict[Request, int] = {}

    @property
    def stale(self) -> bool:
        return now_ns() - self._latest.at_ns > STALE_NS

    def publish(self, left: Figure, right: Figure) -> None:
        """Sizes that a render thread has been asking for are drawn now, so that it need not wait."""
        published = _Published((left, right), 0)
        for request, asked_ns in self._asked.copy().items():
            if now_ns() - asked_ns < STALE_NS:
                published.layer(request)
            else:
                self._asked.pop(request, None)
        self._latest = _Published(published.figures, now_ns(), published.layers)

    def latest(self, request: Request) -> Layer:
        """However old it is."""
        return self._latest.layer(request)

    def current(self, request: Request) -> Layer:
        latest = self._latest
        if now_ns() - latest.at_ns > STALE_NS:
            if self._stale is latest or self._stale.at_ns != latest.at_ns:
                bare = Figure(warnings=(STALE,), simulated=latest.figures[0].simulated)
                self._stale = _Published((bare, bare), latest.at_ns)
            latest = self._stale
        layer = latest.layer(request)
        if len(self._asked) < MAX_SIZES or request in self._asked:
            self._asked[request] = now_ns()
        return layer
