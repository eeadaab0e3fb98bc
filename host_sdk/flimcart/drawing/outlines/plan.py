"""Carries a case's shapes from the tissue into a frame.

The shapes change only with the finding, and the view changes with every frame. So all that can be is worked
out once, in a `Plan`: the shapes' places are joined in one array, and each pen's lines, dashes, ticks and
rings are noted as indices into it. A frame then needs one look-up of that array in its view, however many
shapes there are. Places in a frame run from 0 to 1 between its edges.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from flimcart.case.ground.shapes import PATH_STEP
from flimcart.drawing.outlines.bundles import Bundle, Sight, bundle_of
from flimcart.drawing.outlines.labels import Label
from flimcart.drawing.outlines.pens import Pen
from flimcart.drawing.outlines.shapes import Shape
from flimcart.drawing.outlines.strokes import Strokes, scaled
from flimcart.tracking.anchors import Anchors
from flimcart.tracking.tissue_view import Flags, Positions, TissueView

_TORN_STEPS = 6  # a step that is this many times as long as it should be crosses a tear
_RIM_PLACES = 16  # at most, to one of which a label's leader may go


class Outlines(NamedTuple):
    """A case's shapes, as one view shows them."""

    strokes: tuple[Strokes, ...] = ()  # the most important first
    labels: tuple[Label, ...] = ()


class Plan:
    """A case's shapes, ready to be shown in any view. It never changes."""

    def __init__(self, shapes: Sequence[Shape]) -> None:
        shapes = [shape for shape in shapes if len(shape.path)]
        self._bundles: list[Bundle] = []
        if not shapes:
            return
        alike: dict[tuple[Pen, float], list[Shape]] = {}
        for shape in shapes:
            alike.setdefault((shape.pen, shape.radius), []).append(shape)
        shapes = [shape for group in alike.values() for shape in group]
        paths = [np.asarray(shape.path) for shape in shapes]
        stops = np.cumsum([len(path) for path in paths])
        starts = np.append(0, stops[:-1])
        self._anchors = Anchors(np.concatenate(paths), np.concatenate([each.path.piece for each in shapes]))

        # No step leads from one shape to the next.
        self._steps = np.append(np.hypot(*np.diff(np.asarray(self._anchors), axis=0).T), np.nan)
        self._steps[stops - 1] = np.nan
        self._measured_steps = np.flatnonzero(self._steps > 0)

        first = 0
        for group in alike.values():
            self._bundles.append(bundle_of(group, starts[first : first + len(group)].tolist()))
            first += len(group)

        self._labelled = [
            (shape, slice(start, stop))
            for shape, start, stop in zip(shapes, starts.tolist(), stops.tolist(), strict=True)
            if shape.text
        ]

    def outlines(self, view: TissueView) -> Outlines:
        """The strokes and labels in this view."""
        if not self._bundles:
            return Outlines()
        sight = self._sight(view)
        strokes = tuple(stroke for bundle in self._bundles for stroke in bundle.strokes(sight))
        labels = [
            _label_of_ring(shape, span.start, sight) if shape.radius else _label_of_line(shape, span, sight)
            for shape, span in self._labelled
        ]
        return Outlines(strokes, tuple(filter(None, labels)))

    def _sight(self, view: TissueView) -> Sight:
        pixels, shown = view.sight(self._anchors)
        places = scaled(pixels + 0.5, (1 / view.size[0], 1 / view.size[1]))
        x, y = places.T
        known = np.isfinite(x)
        in_frame = (x > 0) & (x < 1) & (y > 0) & (y < 1)
        places[~known] = 0
        clear = known & view.is_clear(places)
        return Sight(view, places, shown, in_frame, clear, self._whole_steps(pixels, clear))

    def _whole_steps(self, pixels: Positions, clear: Flags) -> Flags:
        whole = np.zeros(len(clear), bool)
        as_complex = np.ascontiguousarray(pixels).view(np.complex128)[:, 0]
        steps_px = abs(as_complex[1:] - as_complex[:-1])
        zooms = steps_px[self._measured_steps] / self._steps[self._measured_steps]
        zooms = np.sort(zooms[zooms > 0])
        if len(zooms):
            longest_px = _TORN_STEPS * PATH_STEP * zooms[len(zooms) // 2]
            whole[:-1] = (steps_px < longest_px) & clear[:-1] & clear[1:] & (self._steps[:-1] >= 0)
        return whole


def _label_of_ring(shape: Shape, index: int, sight: Sight) -> Label | None:
    x = sight.places.item(index, 0)
    y = sight.places.item(index, 1)
    if not (0 < x < 1 and 0 < y < 1):
        return None
    width, height = sight.view.size
    across = shape.radius * height / width
    text = shape.text if sight.shown[index] else shape.text_if_hidden or shape.text
    return Label(
        text, shape.pen, (x - across, y - shape.radius, x + across, y + shape.radius), None, shape.spared
    )


def _label_of_line(shape: Shape, span: slice, sight: Sight) -> Label | None:
    """It stands beside the part of its shape that is in the frame."""
    places = sight.places[span].compress(sight.in_frame[span], axis=0)
    if not len(places):
        return None
    x, y = places.T.tolist()
    mostly_hidden = shape.is_exact and 2 * np.count_nonzero(sight.shown[span]) < len(shape.path)
    text = shape.text_if_hidden if mostly_hidden else shape.text
    rim = places[:: len(places) // _RIM_PLACES + 1]
    return Label(text, shape.pen, (min(x), min(y), max(x), max(y)), rim, shape.spared)
