"""How large the tissue is in a view, for the scale bar and for sizes that are stated in pixels."""

from typing import NamedTuple

import numpy as np

from flimcart.case.snapshot import CaseSnapshot
from flimcart.tracking.anchors import Anchors, as_anchors, site_of
from flimcart.tracking.patch_view import PatchView
from flimcart.tracking.tissue_view import TISSUE_UNITS_PER_HEIGHT, TissueView

_FRAMES_A_READING = 15
_ZOOMED = 0.01  # a view whose size has changed by this share is read again at once


class Reading(NamedTuple):
    """Of the tissue that matters most: the largest region if it is in view, or else the frame's middle."""

    zoom: float = 1.0  # the view's pixels to a tissue unit
    mm_per_height: float | None = None  # of the frame; None with no scale


def read_view(case: CaseSnapshot, view: TissueView | None) -> Reading:
    """How large the tissue is in this view."""
    if view is None:
        return Reading()
    place = _focus(case, view)
    zoom = float(view.zoom_at(place)[0])
    if not 0 < zoom < np.inf:
        zoom = view.size[1] / TISSUE_UNITS_PER_HEIGHT
    scale = case.scales.get(site_of(int(place.piece[0])))
    return Reading(zoom, float(scale.at(place)[0] / zoom * view.size[1]) if scale else None)


class Gauge:
    """Reads a run of frames. A reading is slow, so it stands while the camera keeps its distance."""

    def __init__(self) -> None:
        self._reading = Reading()
        self._subject: object = None
        self._view_area = 0.0
        self._age_frames = 0

    def read(self, case: CaseSnapshot, view: TissueView | None) -> Reading:
        """`read_view`, or the last reading if that still holds."""
        if view is None:
            self._subject = None
            return Reading()
        (across_x, across_y), (down_x, down_y) = view.slope().tolist()
        view_area = abs(across_x * down_y - across_y * down_x)
        zoomed = abs(view_area - self._view_area) > 2 * _ZOOMED * view_area
        site = view.site if isinstance(view, PatchView) else None
        subject = (case.finding, tuple(case.scales.items()), view.size, site)
        self._age_frames += 1
        if zoomed or subject != self._subject or self._age_frames >= _FRAMES_A_READING:
            self._reading = read_view(case, view)
            self._subject = subject
            self._view_area = view_area
            self._age_frames = 0
        return self._reading


def _focus(case: CaseSnapshot, view: TissueView) -> Anchors:
    if case.finding.regions:
        centre = as_anchors(case.finding.regions[0].centre)
        if np.isfinite(view.pixels_of(centre, hidden=True)).all():
            return centre
    return as_anchors(view.tissue_at(np.divide([view.size], 2)))
