"""The viewer's choices of what the picture shows. Each method returns what it did."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeVar

from flimcart.drawing.style import CHANNEL_MAPS, MapType, Palette, Style
from flimcart.live.live_overlay import LiveOverlay

MARGINS_MM = (0.0, 5.0, 2.0, 10.0)
FAINTEST = 0.1

T = TypeVar("T")


class MapControls:
    def __init__(self, live: LiveOverlay, channels: int) -> None:
        self._live = live
        self._maps: list[tuple[MapType, int]] = []  # each with its channel, in the order of the key's presses
        for kind in MapType:
            if kind in CHANNEL_MAPS:
                self._maps += [(kind, channel) for channel in range(1, channels + 1)]
            elif kind is not MapType.OUTLINES:
                self._maps.append((kind, 1))
        self._under_outlines = MapType.FINDING

    @property
    def map_name(self) -> str:
        style = self._style
        name = style.map_type.replace("_", " ")
        return f"{name} {style.channel}" if style.map_type in CHANNEL_MAPS else name

    def next_map(self) -> str:
        shown = (self._style.map_type, self._style.channel)
        kind, channel = _next_after(shown, self._maps)
        self._restyle(map_type=kind, channel=channel, visible=True)
        return f"Map: {self.map_name}."

    def toggle_outlines(self) -> str:
        if self._style.map_type is MapType.OUTLINES:
            self._restyle(map_type=self._under_outlines, visible=True)
        else:
            self._under_outlines = self._style.map_type
            self._restyle(map_type=MapType.OUTLINES, visible=True)
        return f"Map: {self.map_name}."

    def next_margin(self, how_to_scale: str) -> str:
        margin_mm = _next_after(self._style.margin_mm, MARGINS_MM)
        self._restyle(margin_mm=margin_mm)
        if not margin_mm:
            return "No margin."
        unscaled = f" It needs a scale: {how_to_scale}." if self._live.mm_per_px() is None else ""
        return f"Margin: {margin_mm:g} mm.{unscaled}"

    def next_palette(self) -> str:
        self._restyle(palette=_next_after(self._style.palette, list(Palette)))
        return f"Colours: {self._style.palette}."

    def toggle_map(self, how_to_show: str) -> str:
        self._restyle(visible=not self._style.visible)
        return "Map shown." if self._style.visible else f"Map hidden. To show it, {how_to_show}."

    def toggle_earlier(self) -> str:
        self._restyle(earlier=not self._style.earlier)
        return f"Earlier scans' regions: {'all' if self._style.earlier else 'those not yet settled'}."

    def change_opacity(self, step: float) -> str:
        opacity = round(self._style.opacity + step, 1)
        self._restyle(opacity=min(max(opacity, FAINTEST), 1.0))
        return f"Opacity: {self._style.opacity:.0%}."

    @property
    def _style(self) -> Style:
        return self._live.overlay.style

    def _restyle(self, **changes: Any) -> None:
        self._live.overlay.style = replace(self._style, **changes)


def _next_after(present: T, choices: Sequence[T]) -> T:
    """The next choice round. The first, if the present one is not among them."""
    if present not in choices:
        return choices[0]
    return choices[(choices.index(present) + 1) % len(choices)]
