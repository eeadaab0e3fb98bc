"""Turns what the operator does on the picture into places on the tissue: marks, the cavity, and the scale.

Each deed is a `Note`, whether it is being done now or replayed, so both take the same path.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from flimcart.case.case import Case
from flimcart.case.ground.cavity import MAX_CORNERS, Cavity
from flimcart.case.ground.scale import MAX_SAMPLES, MM_PER_HEIGHT, Scale
from flimcart.case.ground.shapes import even_path
from flimcart.errors import FlimcartError
from flimcart.live.notes import Note
from flimcart.tracking.anchors import Anchor, Anchors, as_anchors, site_of
from flimcart.tracking.patch_view import PatchView
from flimcart.tracking.tissue_view import Positions
from flimcart.tracking.tracker import TissueTracker

_LATE_NS = 500_000_000  # if a note's own frame was not recorded, one this much later stands in
_BEYOND_FRAME = 0.15  # of the frame, by which an outline may overrun it
_LEAST_APART = 0.01  # of the frame's height, between two points that give a scale
_TRACE_STEP = 4.0  # tissue units; a resting beam adds no corners


def scale_as_seen(scale: Scale, view: PatchView, frame_ns: int) -> Note:
    """The note that would give this scale, were it made on this frame."""
    anchors = Anchors(scale.places, view.main_piece)
    places = _as_places(view.pixels_of(anchors, hidden=True), view)
    in_frame = ((places >= 0) & (places <= 1)).all(axis=1)
    if in_frame.any():
        anchors = anchors[in_frame]
        places = places[in_frame]
    else:
        places = np.array([(0.5, 0.5)])
        anchors = view.tissue_at(_as_pixels(places, view))
    mm_per_height = scale.at(anchors) / view.zoom_at(anchors) * view.size[1]
    fields = {"places": places.tolist(), "mm_per_height": mm_per_height.tolist(), "source": scale.source}
    return Note("scale", fields, frame_ns)


class Operator:
    """Makes the notes of the operator's deeds, and carries them out on a case.

    A note is checked as it is made, and FlimcartError says what is wrong with it.
    """

    def __init__(self, tracker: TissueTracker) -> None:
        self._tracker = tracker
        self._traced: list[Anchor] | None = None

    @property
    def trace(self) -> Anchors | None:
        """The beam's path since tracing began, on the site that it is on now. None if it is not tracing."""
        if self._traced is None:
            return None
        path = Anchors(np.reshape(self._traced, (-1, 2)), [anchor.piece for anchor in self._traced])
        if not self._traced:
            return path
        return as_anchors(path[site_of(path.piece) == site_of(self._traced[-1].piece)])

    def view(self, what: str) -> PatchView:
        """The latest frame's view. With none it raises FlimcartError, saying `what` cannot be done."""
        view = self._tracker.view
        if view is None:
            raise FlimcartError(f"the tissue is not being tracked, so {what}: wait until it is")
        return view

    def mark_note(self, text: str, xy_px: ArrayLike, frame_ns: int) -> Note:
        """The note for a mark at a pixel."""
        x, y = self._places(xy_px, "nothing can be marked")[0].tolist()
        return Note("mark", {"text": text, "x": x, "y": y}, frame_ns)

    def cavity_note(self, xy_px: ArrayLike | None, frame_ns: int) -> Note:
        """The note for the cavity's outline through these pixels, or with None for clearing it."""
        if xy_px is None:
            return Note("cavity", {"places": []}, frame_ns)
        places = self._places(xy_px, "the cavity cannot be outlined", _BEYOND_FRAME)
        if not 3 <= len(places) <= MAX_CORNERS:
            raise FlimcartError(f"an outline has 3 to {MAX_CORNERS:,} corners, not {len(places):,}")
        return Note("cavity", {"places": places.tolist()}, frame_ns)

    def scale_note(self, mm_per_px: ArrayLike, xy_px: ArrayLike | None, source: str, frame_ns: int) -> Note:
        """The note for a scale at each of these pixels, or with None at the frame's middle."""
        size = self.view("no scale can be set").size
        places = self._places(np.divide(size, 2) if xy_px is None else xy_px, "no scale can be set")
        mm_per_height = np.ravel(np.asarray(mm_per_px, float)) * size[1]
        if len(mm_per_height) != len(places) or not 1 <= len(places) <= MAX_SAMPLES:
            raise FlimcartError(f"a scale is one figure, or one for each of up to {MAX_SAMPLES} pixels")
        fields = {"places": places.tolist(), "mm_per_height": mm_per_height.tolist(), "source": str(source)}
        return Note("scale", fields, frame_ns)

    def ruler_note(self, a_px: ArrayLike, b_px: ArrayLike, mm: float, frame_ns: int) -> Note:
        """The note for the scale that two pixels give, which are `mm` apart."""
        view = self.view("no scale can be set")
        size = view.size
        first = _as_pixels(self._places(a_px, "no scale can be set")[0], view)
        second = _as_pixels(self._places(b_px, "no scale can be set")[0], view)
        apart_px = math.dist(first, second)
        if apart_px < _LEAST_APART * size[1]:
            raise FlimcartError("those two points are too close to give a scale: choose something wider")
        return self.scale_note(mm / apart_px, (first + second) / 2, "two points", frame_ns)

    def carry_out(self, note: Note, case: Case, frame_ns: int) -> bool:
        """Do what a note says, on the latest frame. Returns whether it changed anything.

        Raises FlimcartError or ValueError if it cannot be done.
        """
        fields = note.fields
        if note.topic == "tracing":
            self._switch_tracing(case, on=fields["on"], kept=fields["kept"])
        elif note.topic == "cavity" and not fields["places"]:
            case.cavity = None
        elif note.topic == "cut_out":
            case.declare_cut_out(fields["scan"], fields["region"])
        elif note.topic == "mark":
            self._mark(case, note, frame_ns)
        elif frame_ns - note.host_ns > _LATE_NS:
            raise FlimcartError("the frame that it was made on is not in the recording")
        elif note.topic == "cavity":
            self._outline(case, fields["places"])
        else:
            return self._set_scale(case, fields["places"], fields["mm_per_height"], fields["source"])
        return True

    def follow_beam(self, anchor: Anchor) -> None:
        """Add a placed point to the rim, if that is being traced."""
        traced = self._traced
        if traced is None or len(traced) >= MAX_CORNERS:
            return
        if not traced or math.dist(anchor, traced[-1]) >= _TRACE_STEP:
            traced.append(anchor)

    def _places(self, xy_px: ArrayLike, what: str, margin: float = 0.0) -> Positions:
        """Pixels of the latest frame, as places from 0 to 1. They may overrun it by `margin`."""
        view = self.view(what)
        size = view.size
        pixels = np.asarray(xy_px, float)
        if pixels.shape[-1:] != (2,):
            raise FlimcartError(f"pixels are given as x and y, not as an array of shape {pixels.shape}")
        places = _as_places(pixels.reshape(-1, 2), view)
        outside = ~((places >= -margin) & (places <= 1 + margin)).all(axis=1)
        if outside.any():
            x, y = pixels.reshape(-1, 2)[outside][0]
            raise FlimcartError(
                f"({x:g}, {y:g}) is outside the picture, which is {size[0]} by {size[1]} pixels"
            )
        return np.asarray(places)

    def _mark(self, case: Case, note: Note, frame_ns: int) -> None:
        case.check_mark(note.fields["text"])
        xy_px = _as_pixels((note.fields["x"], note.fields["y"]), self.view("nothing can be marked"))
        anchors = self._tracker.anchor(xy_px, note.host_ns)
        if np.isnan(anchors).any() and frame_ns - note.host_ns <= _LATE_NS:
            anchors = self._tracker.anchor(xy_px, frame_ns)
        if np.isnan(anchors).any():
            raise FlimcartError("the tissue there cannot be tracked: mark another place")
        x, y = np.ravel(anchors).tolist()
        case.add_mark(note.fields["text"], Anchor(x, y, anchors.piece[0]), note.host_ns)

    def _outline(self, case: Case, places: ArrayLike) -> None:
        view = self.view("the cavity cannot be outlined")
        # A straight side on the screen is not straight on tissue that has stretched.
        path_px, _ = even_path(_as_pixels(places, view))
        case.cavity = Cavity.inside(view.tissue_at(path_px))

    def _switch_tracing(self, case: Case, *, on: bool, kept: bool) -> None:
        if kept:
            path = self.trace
            if path is None or len(path) < 3:
                raise FlimcartError(
                    "no rim has been traced: begin tracing in a scan, and lead the beam round it"
                )
            case.cavity = Cavity.inside(path)
        self._traced = [] if on else None

    def _set_scale(self, case: Case, places: ArrayLike, mm_per_height: ArrayLike, source: str) -> bool:
        view = self.view("no scale can be set")
        heights_mm = np.asarray(mm_per_height, float)
        least, most = MM_PER_HEIGHT
        wrong = heights_mm[~((heights_mm >= least) & (heights_mm <= most))]
        if len(wrong):
            raise FlimcartError(
                f"that scale makes the picture {wrong[0]:g} mm high, not {least:g} to {most:g}: "
                "check its units"
            )
        anchors = view.tissue_at(_as_pixels(places, view))
        mm_per_unit = heights_mm / view.size[1] * view.zoom_at(anchors)
        known = np.isfinite(mm_per_unit)
        if not known.any():
            raise FlimcartError("the tissue there cannot be tracked: take the scale at another place")
        scale = Scale(np.asarray(anchors)[known], mm_per_unit[known], source)
        return case.set_scale(site_of(view.main_piece), scale)


def _as_places(xy_px: ArrayLike, view: PatchView) -> Positions:
    """From a frame's pixels to places that run from 0 to 1 between its edges."""
    return np.asarray(np.add(xy_px, 0.5) / view.size)


def _as_pixels(places: ArrayLike, view: PatchView) -> Positions:
    """The reverse of `_as_places`."""
    return np.asarray(np.multiply(places, view.size) - 0.5)
