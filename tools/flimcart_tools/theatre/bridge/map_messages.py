"""The live map as OpenIGTLink messages that suit 3D Slicer. docs/bridge.md lists them.

By its source, Slicer skips a message with no body, gives a whole list the colour of its first point, and
makes a widget of every point. So no list is empty, each has one colour, and all are short.
"""

import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import flimcart
from flimcart.case.case_finding import size_words
from flimcart.case.point_rows import Rows, is_placed
from flimcart.drawing.figure import Figure
from flimcart.drawing.style import CALL_COLOURS
from flimcart.live.layers import STALE, STALE_NS
from flimcart.tracking.anchors import Anchors, as_anchors
from flimcart_tools.theatre.bridge import igtl

# The devices' names
LAYER = "FLImLayer"
FINDING = "FLImFinding"
STATUS = "FLImStatus"
CANCER = "FLImCancer"
HEALTHY = "FLImHealthy"
NO_CALL = "FLImNoCall"
REGIONS = "FLImRegions"
DOUBTFUL = "FLImDoubtful"
MARKS = "FLImMarks"

MAX_LISTED = 200

_GREY = (128, 128, 128)
_WHITE = (255, 255, 255)
_AMBER = (255, 170, 0)
_SIZE_BEFORE_VIDEO = (1280, 720)
# A long list keeps one point in each cell of a grid, and the cells grow until it is short.
_FINEST_CELL = 8.0  # in tissue units
_CELL_GROWTH = 1.25


class _Places(NamedTuple):
    anchors: Anchors
    names: Sequence[str]
    diameters_px: Sequence[float] | float = 0.0


class MapMessages:
    """A place is sent only while the layer shows its tissue, so that nothing stale stays with a client."""

    def __init__(self, cart: flimcart.Cart, live: flimcart.LiveOverlay) -> None:
        self._cart = cart
        self._live = live
        healthy_bgr, cancer_bgr = CALL_COLOURS[live.overlay.style.palette]
        healthy = healthy_bgr[::-1]
        cancer = cancer_bgr[::-1]
        # Each list's group and RGB colour, by its device.
        self._lists = {
            CANCER: ("cancer", cancer),
            HEALTHY: ("healthy", healthy),
            NO_CALL: ("no_call", _GREY),
            REGIONS: ("region", cancer),
            DOUBTFUL: ("doubtful", _AMBER),
            MARKS: ("mark", _WHITE),
        }
        self._size = _SIZE_BEFORE_VIDEO
        self._updated_ns = -STALE_NS

    def update(self, frame: NDArray[np.uint8], host_ns: int) -> None:
        self._live.update(frame, host_ns)
        self._size = (frame.shape[1], frame.shape[0])
        self._updated_ns = flimcart.now_ns()

    def pack(self) -> bytes:
        """All the messages for the map as it is now."""
        live = self._live
        layer = live.layer(self._size)
        if flimcart.now_ns() - self._updated_ns > STALE_NS:
            return self._pack(layer, [STALE], {})
        places = {}
        if live.shown_view:
            marks = _Places(
                as_anchors([each.anchor for each in live.marks]), [each.text for each in live.marks]
            )
            places = _calls(live.snapshot.rows) | self._regions() | {MARKS: marks}
        return self._pack(layer, [*live.warnings(), live.status_line()], places)

    def pack_stopped(self) -> bytes:
        """The messages that take the map away, for the bridge's end: a client keeps what it last got."""
        figure = Figure(warnings=(STALE,), simulated=self._cart.status.simulated)
        return self._pack(figure.draw(self._size).pixels, [STALE], {})

    def _regions(self) -> dict[str, _Places]:
        finding = self._live.snapshot.finding.seen_in(self._live.tracker.view)
        named = {
            REGIONS: [(f"region {each.number}", each) for each in finding.regions],
            DOUBTFUL: [("scan again", each) for each in finding.doubtful],
        }
        for each in finding.earlier:
            if each.is_open and not each.continued:
                named[DOUBTFUL if each.doubtful else REGIONS].append((each.name, each.region))
        places = {}
        for device, regions in named.items():
            seen = [(name, region, region.on_screen) for name, region in regions if region.on_screen]
            places[device] = _Places(
                as_anchors([region.centre for _, region, _ in seen]),
                # Slicer drops a point's size, so its name carries it.
                [f"{name}, {size_words(region.diameter_mm, on.diameter_px)}" for name, region, on in seen],
                [on.diameter_px for _, _, on in seen],
            )
        return places

    def _pack(self, layer: NDArray[np.uint8], lines: Sequence[str], places: dict[str, _Places]) -> bytes:
        unix_s = time.time()
        finding = self._live.snapshot.finding
        stamp = "SIMULATED\n" if self._cart.status.simulated else ""
        messages = [igtl.image_message(LAYER, layer, unix_s)]
        for device in self._lists:
            messages.append(igtl.point_message(device, self._located(device, places.get(device)), unix_s))
        messages.append(igtl.string_message(FINDING, f"{stamp}{finding.verdict}\n{finding.line}", unix_s))
        messages.append(igtl.string_message(STATUS, stamp + "\n".join(lines), unix_s))
        return b"".join(messages)

    def _located(self, device: str, places: _Places | None) -> NDArray[Any]:
        """A device's list of points: those in the frame, or else one that Slicer hides."""
        group, rgb = self._lists[device]
        points = np.zeros(len(places.names) if places else 0, igtl.POINT)
        if places and len(points):
            xy_px = self._live.tracker.locate(places.anchors)
            points["position"] = igtl.to_world(xy_px)
            points["name"] = [self._name(each) for each in places.names]
            points["diameter"] = places.diameters_px
            in_frame = ((xy_px >= -0.5) & (xy_px < np.subtract(self._size, 0.5))).all(axis=1)
            points = points[in_frame]
        alpha = 255
        if not len(points):
            points = np.zeros(1, igtl.POINT)
            group = "none"
            alpha = 0
        points["group"] = group
        points["rgba"] = (*rgb, alpha)
        points["owner"] = LAYER
        return points[:MAX_LISTED]

    def _name(self, text: str) -> bytes:
        marked = f"SIMULATED {text}".strip() if self._cart.status.simulated else text
        return igtl.fitted(marked, igtl.POINT["name"].itemsize)


def _calls(rows: Rows) -> dict[str, _Places]:
    """The placed points, by call. Their names are empty, since Slicer writes each beside its point."""
    placed = rows[is_placed(rows)]
    scores = placed["score"]
    places = {}
    for device, chosen in ((CANCER, scores > 0), (HEALTHY, scores <= 0), (NO_CALL, np.isnan(scores))):
        few = _thinned(placed[chosen])
        places[device] = _Places(Anchors(few["xy"], few["piece"]), [""] * len(few))
    return places


def _thinned(rows: Rows) -> Rows:
    """At most MAX_LISTED rows, spread evenly over the tissue, so that a lone point stays."""
    cell = _FINEST_CELL
    while len(rows) > MAX_LISTED:
        column, row = np.floor(rows["xy"] / cell).T
        cells = column + 1j * row  # one number for each, which sorts far faster than a pair
        _, first_in_each = np.unique(cells, return_index=True)
        rows = rows[np.sort(first_in_each)]
        cell *= _CELL_GROWTH
    return rows
