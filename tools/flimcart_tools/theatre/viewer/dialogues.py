"""What the operator does in several steps: a mark, the cavity's outline, a scale, and what was cut out.

While one is open it takes every key, since as commands some letters would fire the lasers.
"""

from abc import ABC, abstractmethod

import cv2
import numpy as np

from flimcart.case.scan_map import MAX_MARK_CHARACTERS
from flimcart.drawing.captions import BLACK, WHITE, Picture
from flimcart.errors import FlimcartError
from flimcart.live.live_overlay import LiveOverlay
from flimcart.tracking.anchors import Anchors, as_anchors
from flimcart.tracking.tissue_view import Positions
from flimcart_tools.window import BACKSPACE, ENTER

Pixel = tuple[float, float]

MAX_CORNERS = 200
_MAX_WIDTH_CHARACTERS = 8
_CROSS_PX = 14  # at 720p
_NOT_TRACKED = "The tissue is not being tracked"
_HIDDEN = "Its tissue is hidden: press Enter when it is back in view."


class Dialogue(ABC):
    """`click` and `type` return what they did, for the operator."""

    takes_text = False

    def __init__(self, live: LiveOverlay) -> None:
        self.done = False
        self._live = live

    @property
    @abstractmethod
    def prompt(self) -> str: ...

    @abstractmethod
    def type(self, key: str) -> str: ...

    @abstractmethod
    def click(self, xy_px: Pixel) -> str: ...

    @abstractmethod
    def draw(self, picture: Picture) -> None:
        """Draw what has been clicked so far."""


class Marking(Dialogue):
    """The place is pinned to its tissue while the text is typed. A refused mark still takes its text."""

    takes_text = True

    def __init__(self, live: LiveOverlay, xy_px: Pixel | None, frame_ns: int) -> None:
        super().__init__(live)
        self._text = ""
        self._anchor: Anchors | None = None
        self.refusal = ""
        xy_px = xy_px or live.beam_px
        if xy_px is None:
            self.refusal = "The beam is not in view: right-click on the place to mark."
            return
        anchor = live.tracker.anchor(xy_px, frame_ns)
        if np.isnan(anchor).any():
            self.refusal = f"{_NOT_TRACKED}, so it cannot be marked."
        else:
            self._anchor = anchor

    @property
    def prompt(self) -> str:
        if self.refusal:
            return f"{self.refusal}   (Press Enter)"
        return f"Mark: {self._text}_   (Enter keeps it, Esc drops it)"

    def type(self, key: str) -> str:
        if key != ENTER:
            self._text = _edited(self._text, key)[:MAX_MARK_CHARACTERS]
            return ""
        if self._anchor is None:
            self.done = True
            return ""
        x, y = self._live.tracker.locate(self._anchor)[0].tolist()
        if np.isnan(x):
            return _HIDDEN
        self.done = True
        try:
            return f"Marked: {self._live.mark(self._text, (x, y)).text}."
        except (FlimcartError, ValueError) as error:
            return f"Not marked: {error}."

    def click(self, xy_px: Pixel) -> str:
        return ""

    def draw(self, picture: Picture) -> None:
        if self._anchor is not None:
            _draw_clicks(picture, self._live.tracker.locate(self._anchor))


class Outlining(Dialogue):
    """Each corner follows its tissue until the last is clicked."""

    def __init__(self, live: LiveOverlay) -> None:
        super().__init__(live)
        self._corners: list[Anchors] = []

    @property
    def prompt(self) -> str:
        if not self._corners:
            return "Click round the cavity's rim.   (Enter alone removes the outline, Esc leaves it)"
        return f"Cavity: {len(self._corners)} clicked.   (Enter keeps it, Backspace undoes, Esc drops it)"

    def click(self, xy_px: Pixel) -> str:
        view = self._live.tracker.view
        if view is None:
            return f"{_NOT_TRACKED}: wait until it is."
        if len(self._corners) >= MAX_CORNERS:
            return f"An outline has at most {MAX_CORNERS} corners."
        self._corners.append(view.tissue_at([xy_px]))
        return ""

    def type(self, key: str) -> str:
        if key == BACKSPACE and self._corners:
            self._corners.pop()
        if key != ENTER:
            return ""
        corners_px = self._corners_px()
        if np.isnan(corners_px).any():
            return _HIDDEN
        try:
            self._live.outline_cavity(corners_px if self._corners else None)
        except FlimcartError as error:
            return f"Not outlined: {error}."
        self.done = True
        return "Cavity outlined." if self._corners else "The cavity has no outline."

    def draw(self, picture: Picture) -> None:
        _draw_clicks(picture, self._corners_px())

    def _corners_px(self) -> Positions:
        view = self._live.tracker.view
        if view is None or not self._corners:
            return np.full((len(self._corners), 2), np.nan)
        return view.pixels_of(as_anchors(np.vstack(self._corners)), hidden=True)


class Measuring(Dialogue):
    """Two clicks across something, and then its width. It may be an instrument, which is not tracked.

    So the clicks follow the tissue behind them, and a camera that moves meanwhile does no harm.
    """

    def __init__(self, live: LiveOverlay) -> None:
        super().__init__(live)
        self._ends_px: list[Pixel] = []
        self._ends: Anchors | None = None  # the tissue behind them
        self._text = ""

    @property
    def prompt(self) -> str:
        if len(self._ends_px) < 2:
            return "Click on each side of something of known width, near the tissue.   (Esc drops it)"
        return f"Its width in mm: {self._text}_   (Enter keeps it, Esc drops it)"

    def click(self, xy_px: Pixel) -> str:
        view = self._live.tracker.view
        if view is None:
            return f"{_NOT_TRACKED}: wait until it is."
        self._ends_px = [self._ends_px[0], xy_px] if len(self._ends_px) == 1 else [xy_px]
        self._ends = view.tissue_at(self._ends_px)
        return ""

    def type(self, key: str) -> str:
        if len(self._ends_px) < 2:
            return ""
        if key != ENTER:
            self._text = _edited(self._text, key)[:_MAX_WIDTH_CHARACTERS]
            return ""
        try:
            width_mm = float(self._text.lower().replace(",", ".").removesuffix("mm"))
        except ValueError:
            return "Type the width as a number of millimetres, such as 8 or 5.5."
        ends_px = self._ends_now_px()
        if np.isnan(ends_px).any():
            return _HIDDEN
        try:
            self._live.measure_scale(ends_px[0], ends_px[1], width_mm)
        except FlimcartError as error:
            return f"No scale: {error}."
        self.done = True
        return f"Scale set: {np.linalg.norm(ends_px[1] - ends_px[0]) / width_mm:.1f} px to the mm."

    def draw(self, picture: Picture) -> None:
        _draw_clicks(picture, self._ends_now_px())

    def _ends_now_px(self) -> Positions:
        view = self._live.tracker.view
        if view is None or self._ends is None:
            return np.full((len(self._ends_px), 2), np.nan)
        return view.pixels_of(self._ends, hidden=True)


class CuttingOut(Dialogue):
    """Asks in turn about each region that cannot be rescanned, since one may have been left behind."""

    def __init__(self, live: LiveOverlay) -> None:
        super().__init__(live)
        self._to_ask = live.case.awaiting_word()
        self.done = not self._to_ask

    @property
    def prompt(self) -> str:
        scan, region = self._to_ask[0]
        what = f"region {region}" if region else "every doubtful place"
        return f"Was {what} of scan {scan} cut out, all of it?   (y if so, Enter if not, Esc stops asking)"

    def type(self, key: str) -> str:
        if key.lower() not in ("y", ENTER):  # not n, since one too many would end the case
            return ""
        scan, region = self._to_ask.pop(0)
        self.done = not self._to_ask
        if key == ENTER:
            return "It still counts against the case."
        try:
            self._live.declare_cut_out(scan, region)
        except ValueError as error:
            return f"Not noted: {error}."
        return "Noted as cut out. The cavity's scan answers for it."

    def click(self, xy_px: Pixel) -> str:
        return ""

    def draw(self, picture: Picture) -> None:
        """The regions are on the picture already."""


def _edited(text: str, key: str) -> str:
    """The text after this key. A key with a name, such as f1, types nothing."""
    if key == BACKSPACE:
        return text[:-1]
    return text + key if len(key) == 1 else text


def _draw_clicks(picture: Picture, places_px: Positions) -> None:
    shown = np.rint(places_px[~np.isnan(places_px).any(axis=1)]).astype(np.int32)
    width = max(round(len(picture) / 720), 1)
    for ink, extra in ((BLACK, 2), (WHITE, 0)):
        cv2.polylines(picture, [shown.reshape(-1, 1, 2)], False, ink, width + extra, cv2.LINE_AA)
        for x, y in shown.tolist():
            cv2.drawMarker(picture, (x, y), ink, cv2.MARKER_CROSS, _CROSS_PX * width, width + extra)
