"""A scan's map over a picture of its tissue."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from flimcart.drawing.captions import BLACK, WHITE, Picture, draw_label, draw_status
from flimcart.drawing.overlay import Overlay
from flimcart.drawing.style import MapType, Style
from flimcart.tracking.anchors import Anchors
from flimcart.tracking.tissue_view import TissueView
from flimcart_findings import Area, Finding, Points
from flimcart_kernel.arrays import Floats
from flimcart_models.patients import spread_sample

_BLANK_SIZE = np.array([1280, 720])
_BLANK_GREY = 60
_MARGIN_PX = 70
_MOST_ZOOM = 2
_MOST_STRETCH = 4  # of an outline's edge; a longer one spans a tear in the tissue
_MOST_DISKS = 30_000
_SCALE_PERCENTILES = (3, 97)  # of the lifetimes, that the colours span
_LEAST_SCALE_NS = 0.1
_GREY = (170, 170, 170)


@dataclass(frozen=True, eq=False)
class Backdrop:
    """A picture, and where a scan's tissue lies in it."""

    picture: Picture
    points_px: Floats  # of the scan's points; NaN where the picture does not show one
    pixels_of: Callable[[Floats], Floats]  # of other places on the tissue


def blank_backdrop(places_px: Floats) -> Backdrop:
    """A plain picture, which a scan with these places fills."""
    low = np.nanmin(places_px, axis=0)
    high = np.nanmax(places_px, axis=0)
    fitting_zooms = (_BLANK_SIZE - 2 * _MARGIN_PX) / np.maximum(high - low, 1)
    zoom = min(fitting_zooms.min(), _MOST_ZOOM)

    def pixels_of(xy_px: Floats) -> Floats:
        return np.asarray((np.asarray(xy_px) - (low + high) / 2) * zoom + _BLANK_SIZE / 2)

    width, height = _BLANK_SIZE
    return Backdrop(np.full((height, width, 3), _BLANK_GREY, np.uint8), pixels_of(places_px), pixels_of)


def draw_maps(backdrop: Backdrop, points: Points, finding: Finding, simulated: bool) -> dict[str, Picture]:
    """The calls, if there are any, and the first channel's lifetime: each with the finding's outlines."""
    overlay = Overlay()
    rows = spread_sample(np.flatnonzero(np.isfinite(backdrop.points_px[:, 0])), _MOST_DISKS)
    for row in rows.tolist():
        score = float(points.scores[row])
        overlay.add(backdrop.points_px[row], None if np.isnan(score) else score, points.lifetimes_ns[row])
    styles = {}
    if np.isfinite(points.scores).any():
        styles["calls"] = Style(MapType.CALLS, outlines=False)
    lifetimes_ns = points.lifetimes_ns[rows, 0]
    if np.isfinite(lifetimes_ns).any():
        low, high = np.nanpercentile(lifetimes_ns, _SCALE_PERCENTILES).round(1).tolist()
        range_ns = low, max(high, low + _LEAST_SCALE_NS)
        styles["lifetime"] = Style(MapType.LIFETIME, outlines=False, lifetime_range_ns=range_ns)

    height, width = backdrop.picture.shape[:2]
    maps = {}
    for name, style in styles.items():
        picture = backdrop.picture.copy()
        overlay.style = style
        overlay.draw(picture, TissueView.still((width, height)))
        for area in finding.unassessed:
            _outline(picture, backdrop, area, _GREY, 1, "blood" if area.why == "blood" else "")
        for region in finding.doubtful:
            _outline(picture, backdrop, region, WHITE, 1, "doubtful")
        for number, region in enumerate(finding.regions, 1):
            _outline(picture, backdrop, region, WHITE, 3, f"region {number}")
        draw_status(picture, simulated=simulated)
        maps[name] = picture
    return maps


def _outline(
    picture: Picture, backdrop: Backdrop, area: Area, colour: tuple[int, int, int], weight_px: int, text: str
) -> None:
    """Draw those edges of an area whose tissue the picture shows, with the text above them."""
    pixels = backdrop.pixels_of(Anchors(area.outline, area.piece))
    edges = np.stack([pixels, np.roll(pixels, -1, axis=0)], axis=1)
    lengths_px = np.linalg.norm(edges[:, 1] - edges[:, 0], axis=1)
    on_tissue = np.linalg.norm(np.roll(area.outline, -1, axis=0) - area.outline, axis=1)
    shown = np.rint(edges[lengths_px <= _MOST_STRETCH * on_tissue]).astype(np.int32)
    if not len(shown):
        return
    cv2.polylines(picture, list(shown), False, BLACK, weight_px + 2, cv2.LINE_AA)
    cv2.polylines(picture, list(shown), False, colour, weight_px, cv2.LINE_AA)
    if text:
        corners = shown.reshape(-1, 2)
        x, y = corners[corners[:, 1].argmin()].tolist()
        draw_label(picture, text, (x, y - 4), (0.5, 1), size=0.8)
