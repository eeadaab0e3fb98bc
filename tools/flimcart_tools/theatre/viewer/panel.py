"""The viewer's side panel: each channel's waveform, gain and SNR, the regions, and the keys."""

import math
import textwrap
from collections.abc import Iterable, Sequence

import cv2
import numpy as np

from flimcart.case.case_finding import CaseFinding
from flimcart.client.cart import Cart
from flimcart.drawing.captions import AMBER, FONT, WHITE, Colour, Picture
from flimcart.stream.events import Event
from flimcart.stream.placement import Point
from flimcart_protocol.codes import State
from flimcart_protocol.messages import Waveforms

# In pixels
WIDTH = 320
HEIGHT = 720
MARGIN = 12
LINE = 19
KEY_LINE = 15
PLOTS_HEIGHT = 240

TEXT_SIZE = 0.45
KEY_SIZE = 0.4
LINE_CHARACTERS = 40
MOST_REGIONS = 3

PAPER = (34, 30, 28)
PLOT_PAPER = (18, 16, 15)
GREY = (170, 165, 160)
TRACES = ((255, 140, 190), (255, 200, 90), (110, 230, 130), (90, 170, 255))  # each channel's colour
FULL_SCALE_V = 1.5
BASELINE_SHARE = 0.12  # of a plot's height, from its foot

_SUBPIXEL_BITS = 4


class Panel:
    def __init__(self, cart: Cart, keys: Sequence[tuple[str, str]]) -> None:
        self._cart = cart
        self._key_rows = math.ceil(len(keys) / 2)
        self._blank = np.full((HEIGHT, WIDTH, 3), PAPER, np.uint8)  # with the keys, which never change
        self._draw_keys(keys)
        self._waveforms: Waveforms | None = None
        self._point: Point | None = None

    def follow(self, events: Iterable[Event]) -> None:
        for event in events:
            if isinstance(event, Waveforms):
                self._waveforms = event
            elif isinstance(event, Point):
                self._point = event
        if not (self._cart.connected and self._cart.status.state == State.SCANNING):
            # An old trace would pass for a live one.
            self._waveforms = None
            self._point = None

    def draw(self, finding: CaseFinding, facts: Sequence[str], notice: str, cart_notice: str) -> Picture:
        """`notice` answers the operator's last key. `cart_notice` is what the cart needs done."""
        panel = self._blank.copy()
        height = PLOTS_HEIGHT // self._cart.info.channels
        for channel in range(self._cart.info.channels):
            self._draw_channel(panel[channel * height : (channel + 1) * height], channel)
        lines = [(f"point: {self._point_in_words()}", WHITE)]
        lines += [(fact, GREY) for fact in facts]
        lines += [(line, WHITE) for line in _region_lines(finding)[:MOST_REGIONS]]
        text_height = HEIGHT - MARGIN - self._key_rows * KEY_LINE - PLOTS_HEIGHT
        spare_lines = max(text_height // LINE - len(lines), 1)
        wrapped = textwrap.wrap(notice or cart_notice, LINE_CHARACTERS, max_lines=spare_lines)
        lines += [(line, WHITE if notice else AMBER) for line in wrapped]
        for row, (text, ink) in enumerate(lines, 1):
            _write(panel, text, MARGIN, PLOTS_HEIGHT + 4 + row * LINE, ink)
        return panel

    def _point_in_words(self) -> str:
        if self._point is None:
            return "none"
        return self._point.label or f"no call, {self._point.status}"

    def _draw_keys(self, keys: Sequence[tuple[str, str]]) -> None:
        """In two columns at the foot, each key with its action."""
        for index, (key, action) in enumerate(keys):
            column, row = divmod(index, self._key_rows)
            x = MARGIN + column * WIDTH // 2
            y = HEIGHT - MARGIN - (self._key_rows - 1 - row) * KEY_LINE
            key_width = max(40, 7 * len(key) + 5)
            _write(self._blank, key, x, y, WHITE, KEY_SIZE)
            _write(self._blank, action, x + key_width, y, GREY, KEY_SIZE)

    def _draw_channel(self, strip: Picture, channel: int) -> None:
        colour = TRACES[channel % len(TRACES)]
        _write(strip, self._channel_in_words(channel), MARGIN, LINE + 2, colour)
        plot = strip[LINE + 9 :, MARGIN:-MARGIN]
        height, width = plot.shape[:2]
        cv2.rectangle(plot, (0, 0), (width, height), PLOT_PAPER, cv2.FILLED)
        if self._waveforms:
            volts = self._waveforms.shots[channel].mean(axis=0) * self._cart.info.volts_per_count
            share = BASELINE_SHARE + (1 - BASELINE_SHARE) * (volts - np.median(volts)) / FULL_SCALE_V
            trace_px = np.column_stack([np.linspace(0, width, len(volts)), (1 - share) * height])
            trace = np.rint(trace_px * 2**_SUBPIXEL_BITS).astype(np.int32)
            cv2.polylines(plot, [trace], False, colour, 1, cv2.LINE_AA, _SUBPIXEL_BITS)

    def _channel_in_words(self, channel: int) -> str:
        words = [f"{channel + 1}"]
        gains = self._cart.status.gains
        if channel < len(gains):
            words.append(f"gain {gains[channel]:.0f}")
        if self._point:
            words.append(f"SNR {self._point.snr_db[channel]:.0f} dB")
            lifetime_ns = self._point.lifetimes_ns[channel]
            if np.isfinite(lifetime_ns):
                words.append(f"{lifetime_ns:.2f} ns")
        return "   ".join(words)


def _region_lines(finding: CaseFinding) -> list[str]:
    """A line for each of the latest scan's regions, and then for each earlier one that is still open."""
    lines = []
    for region in finding.regions:
        size = f"{region.diameter_mm:.1f} mm across" if region.diameter_mm else "no scale"
        lines.append(f"region {region.number}: {size}")
    for earlier in finding.earlier:
        if earlier.is_open and not earlier.continued:
            lines.append(f"{earlier.name}: {earlier.words}")
    return lines


def _write(image: Picture, text: str, x: int, y: int, ink: Colour, size: float = TEXT_SIZE) -> None:
    cv2.putText(image, text, (x, y), FONT, size, ink, 1, cv2.LINE_AA)
