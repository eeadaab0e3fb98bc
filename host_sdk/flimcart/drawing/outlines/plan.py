"""Carries a case's shapes from the tissue into a frame.

The shapes change only with the finding, and the view changes with every frame. So all that can be is worked
out once, in a `Plan`: the shapes' places are joined in one array, and each pen's lines, dashes, ticks and
rings are noted as indices into it. A frame then needs one look-up of that array in its view, however many
shapes there are. Places in a frame run from 0 to 1 between its edges.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from flimcart.case.ground.shapes import PATH_STEP, normals_of
from flimcart.drawing.outlines.labels import Label
from flimcart.drawing.outlines.pens import Dashes, Pen
from flimcart.drawing.outlines.shapes import Shape
from flimcart.drawing.outlines.strokes import Lines, Rings, ShortLines, Strokes, scaled
from flimcart.tracking.anchors import Anchors
from flimcart.tracking.tissue_view import Flags, Positions, TissueView

_TORN_STEPS = 6  # a step that is this many times as long as it should be crosses a tear
_TICK_LENGTH = 1 / 60  # of the frame's height
_THIN_WEIGHT = 2  # of an exact shape's dashes and ticks
_STRAIGHT_STEPS = 2  # a dash that is no longer than this is drawn straight
_RIM_PLACES = 16  # at most, to one of which a label's leader may go

Indices = NDArray[np.intp]


class Outlines(NamedTuple):
    """A case's shapes, as one view shows them."""

    strokes: tuple[Strokes, ...] = ()  # the most important first
    labels: tuple[Label, ...] = ()


class _Sight(NamedTuple):
    """A plan's places in one view. A step runs from a place to the next."""

    view: TissueView
    places: Positions
    shown: Flags  # its own tissue is seen there
    in_frame: Flags
    clear: Flags  # it is known, and not on an instrument
    whole_steps: Flags  # both ends are clear, and no tear lies between


class _Bundle:
    """The shapes that are drawn alike. `starts` has the index of each one's first place in the plan."""

    def __init__(self, shapes: Sequence[Shape], starts: Sequence[int]) -> None:
        self._pen = shapes[0].pen
        self._exact = shapes[0].is_exact

    def strokes(self, sight: _Sight) -> Iterator[Strokes]:
        raise NotImplementedError


class _RingBundle(_Bundle):
    def __init__(self, shapes: Sequence[Shape], starts: Sequence[int]) -> None:
        super().__init__(shapes, starts)
        self._radius = shapes[0].radius
        self._centres = np.array(starts)

    def strokes(self, sight: _Sight) -> Iterator[Strokes]:
        centres = self._centres[sight.in_frame[self._centres]]
        if self._exact:
            shown = sight.shown[centres]
            yield Rings(self._pen, sight.places[centres[~shown]], self._radius, dashed=True)
            centres = centres[shown]
        yield Rings(self._pen, sight.places[centres], self._radius)


class _DashedBundle(_Bundle):
    def __init__(self, shapes: Sequence[Shape], starts: Sequence[int]) -> None:
        super().__init__(shapes, starts)
        dashes = _dash_table(shapes, starts, self._pen.dashes or Dashes(1, 0))
        self._steps = dashes[:, :-1].T.copy()
        self._corners = dashes if len(self._steps) > _STRAIGHT_STEPS else dashes[:, [0, -1]]

    def strokes(self, sight: _Sight) -> Iterator[Strokes]:
        whole = np.flatnonzero(sight.whole_steps[self._steps].all(axis=0))
        if len(whole):
            yield ShortLines(self._pen, sight.places.take(self._corners.take(whole, axis=0), axis=0))


class _SolidBundle(_Bundle):
    """An exact shape is dashed on hidden tissue. A ticked one has ticks where it has no line."""

    def __init__(self, shapes: Sequence[Shape], starts: Sequence[int]) -> None:
        super().__init__(shapes, starts)
        self._thin_pen = self._pen._replace(weight=_THIN_WEIGHT)
        self._span = slice(starts[0], starts[-1] + len(shapes[-1].path))
        wanted = np.zeros(self._span.stop - self._span.start, bool)
        ticks = [np.zeros((0, 3), np.intp)]
        for shape, start in zip(shapes, starts, strict=True):
            own = wanted[start - starts[0] :][: len(shape.path)]
            own[:] = True if shape.left_out is None else ~shape.left_out
            if shape.ticked and not own.all():
                ticks.append(start + _tick_table(shape.path, ~own))
        self._wanted_steps = wanted | np.append(wanted[1:], False)
        self._ticks = np.concatenate(ticks)

    def strokes(self, sight: _Sight) -> Iterator[Strokes]:
        places = sight.places[self._span]
        steps = (sight.whole_steps[self._span] & self._wanted_steps)[:-1]
        shown = sight.shown[self._span]
        if self._exact and not shown.all():
            solid = shown[:-1] & shown[1:]
            dashes = 2 * np.flatnonzero((steps & ~solid)[::2])
            if len(dashes):
                yield ShortLines(self._thin_pen, places.take(dashes[:, None] + (0, 1), axis=0))
            steps &= solid
        if steps.any():
            yield Lines(self._pen, places, _runs(steps))
        if len(self._ticks):
            yield from self._tick_strokes(sight)

    def _tick_strokes(self, sight: _Sight) -> Iterator[Strokes]:
        ticks = self._ticks[sight.clear[self._ticks].all(axis=1)]
        if not len(ticks):
            return
        width, height = sight.view.size
        feet, behind, ahead = sight.places.take(ticks.T, axis=0)
        along_px = (ahead - behind) * (width, height)
        outward = along_px[:, ::-1] * (1, -1) / (np.hypot(*along_px.T)[:, None] + 1e-12)
        if np.linalg.det(sight.view.slope()) < 0:  # the view is mirrored
            outward = -outward
        tips = feet + outward * (_TICK_LENGTH * height / width, _TICK_LENGTH)
        yield ShortLines(self._thin_pen, np.stack([feet, tips], axis=1))


class Plan:
    """A case's shapes, ready to be shown in any view. It never changes."""

    def __init__(self, shapes: Sequence[Shape]) -> None:
        shapes = [shape for shape in shapes if len(shape.path)]
        self._bundles: list[_Bundle] = []
        if not shapes:
            return
        alike: dict[tuple[Pen, float], list[Shape]] = {}
        for shape in shapes:
            alike.setdefault((shape.pen, shape.radius), []).append(shape)
        shapes = [shape for bundle in alike.values() for shape in bundle]
        paths = [np.asarray(shape.path) for shape in shapes]
        stops = np.cumsum([len(path) for path in paths])
        starts = np.append(0, stops[:-1])
        self._anchors = Anchors(np.concatenate(paths), np.concatenate([each.path.piece for each in shapes]))

        # No step leads from one shape to the next.
        self._steps = np.append(np.hypot(*np.diff(np.asarray(self._anchors), axis=0).T), np.nan)
        self._steps[stops - 1] = np.nan
        self._measured_steps = np.flatnonzero(self._steps > 0)

        first = 0
        for (pen, radius), bundle in alike.items():
            self._bundles.append(_bundle_type(pen, radius)(bundle, starts[first:][: len(bundle)].tolist()))
            first += len(bundle)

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

    def _sight(self, view: TissueView) -> _Sight:
        pixels = view.pixels_of(self._anchors, hidden=True)
        shown = np.isfinite(view.pixels_of(self._anchors)[:, 0])
        places = scaled(pixels + 0.5, (1 / view.size[0], 1 / view.size[1]))
        x, y = places.T
        known = np.isfinite(x)
        in_frame = (x > 0) & (x < 1) & (y > 0) & (y < 1)
        places[~known] = 0
        clear = known & view.is_clear(places)
        return _Sight(view, places, shown, in_frame, clear, self._whole_steps(pixels, clear))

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


def _label_of_ring(shape: Shape, index: int, sight: _Sight) -> Label | None:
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


def _label_of_line(shape: Shape, span: slice, sight: _Sight) -> Label | None:
    """It stands beside the part of its shape that is in the frame."""
    places = sight.places[span].compress(sight.in_frame[span], axis=0)
    if not len(places):
        return None
    x, y = places.T.tolist()
    mostly_hidden = shape.is_exact and 2 * np.count_nonzero(sight.shown[span]) < len(shape.path)
    text = shape.text_if_hidden if mostly_hidden else shape.text
    rim = places[:: len(places) // _RIM_PLACES + 1]
    return Label(text, shape.pen, (min(x), min(y), max(x), max(y)), rim, shape.spared)


def _bundle_type(pen: Pen, radius: float) -> type[_Bundle]:
    if radius:
        return _RingBundle
    return _DashedBundle if pen.dashes else _SolidBundle


def _runs(steps: Flags) -> list[tuple[int, int]]:
    """The first and last place of each unbroken run of these steps."""
    bounded = np.zeros(len(steps) + 2, bool)
    bounded[1:-1] = steps
    ends = np.flatnonzero(bounded[1:] != bounded[:-1]).tolist()
    return list(zip(ends[::2], ends[1::2], strict=True))


def _dash_table(shapes: Sequence[Shape], starts: Sequence[int], dashes: Dashes) -> Indices:
    """A row for each dash, of the indices of its places."""
    firsts = [
        np.arange(start, start + len(shape.path) - dashes.drawn, dashes.drawn + dashes.left_out)
        for shape, start in zip(shapes, starts, strict=True)
    ]
    return np.asarray(np.concatenate(firsts)[:, None] + np.arange(dashes.drawn + 1))


def _tick_table(path: Anchors, ticked: Flags) -> Indices:
    """A row for every other ticked place of a closed path: its index, and those behind and ahead of it.

    "Ahead" is the way round for which `normals_of` points outwards.
    """
    xy = np.asarray(path)
    outward = (normals_of(xy) * (xy - xy.mean(axis=0))).sum() > 0
    reach = 2 if outward else -2
    feet = 2 * np.flatnonzero(ticked[::2])
    return np.asarray((feet[:, None] + (0, -reach, reach)) % (len(xy) - 1))
