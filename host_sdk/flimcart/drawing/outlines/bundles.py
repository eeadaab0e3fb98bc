"""Shapes that are drawn alike, as indices into a plan's places, and the strokes that they make in a view."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from flimcart.case.ground.shapes import normals_of
from flimcart.drawing.outlines.pens import Dashes
from flimcart.drawing.outlines.shapes import Shape, runs_of
from flimcart.drawing.outlines.strokes import Lines, Rings, ShortLines, Strokes
from flimcart.tracking.anchors import Anchors
from flimcart.tracking.tissue_view import Flags, Positions, TissueView

_TICK_LENGTH = 1 / 60  # of the frame's height
_THIN_WEIGHT = 2  # of an exact shape's dashes and ticks
_STRAIGHT_STEPS = 2  # a dash that is no longer than this is drawn straight
_LEAST_HIDDEN_STEPS = 8  # a shorter piece of a line, with none of its tissue shown, is a scrap from a tear

Indices = NDArray[np.intp]


class Sight(NamedTuple):
    """A plan's places in one view. A step runs from a place to the next."""

    view: TissueView
    places: Positions
    shown: Flags  # its own tissue is seen there
    in_frame: Flags
    clear: Flags  # it is known, and not on an instrument
    whole_steps: Flags  # both ends are clear, and no tear lies between


class _RingBundle:
    """Rings that are drawn alike. `starts` has the index of each one's place in the plan."""

    def __init__(self, shapes: Sequence[Shape], starts: Sequence[int]) -> None:
        self._pen = shapes[0].pen
        self._exact = shapes[0].is_exact
        self._radius = shapes[0].radius
        self._centres = np.array(starts)

    def strokes(self, sight: Sight) -> Iterator[Strokes]:
        centres = self._centres[sight.in_frame[self._centres]]
        if self._exact:
            shown = sight.shown[centres]
            yield Rings(self._pen, sight.places[centres[~shown]], self._radius, dashed=True)
            centres = centres[shown]
        yield Rings(self._pen, sight.places[centres], self._radius)


class _DashedBundle:
    """Dashed lines of one pen. `starts` has the index of each one's first place in the plan."""

    def __init__(self, shapes: Sequence[Shape], starts: Sequence[int], pattern: Dashes) -> None:
        self._pen = shapes[0].pen
        dashes = _dash_table(shapes, starts, pattern)
        self._steps = dashes[:, :-1].T.copy()
        self._corners = dashes if len(self._steps) > _STRAIGHT_STEPS else dashes[:, [0, -1]]

    def strokes(self, sight: Sight) -> Iterator[Strokes]:
        whole = np.flatnonzero(sight.whole_steps[self._steps].all(axis=0))
        if len(whole):
            yield ShortLines(self._pen, sight.places.take(self._corners.take(whole, axis=0), axis=0))


class _SolidBundle:
    """Solid lines of one pen. An exact shape is dashed where hidden, and an open side has ticks."""

    def __init__(self, shapes: Sequence[Shape], starts: Sequence[int]) -> None:
        self._pen = shapes[0].pen
        self._exact = shapes[0].is_exact
        self._thin_pen = self._pen._replace(weight=_THIN_WEIGHT)
        self._span = slice(starts[0], starts[-1] + len(shapes[-1].path))
        wanted = np.ones(self._span.stop - self._span.start, bool)
        ticks = [np.zeros((0, 3), np.intp)]
        for shape, start in zip(shapes, starts, strict=True):
            if shape.is_open is not None and shape.is_open.any():
                first = start - self._span.start
                wanted[first : first + len(shape.path)] = ~shape.is_open
                ticks.append(start + _tick_table(shape.path, shape.is_open))
        self._wanted_steps = wanted | np.append(wanted[1:], False)
        self._ticks = np.concatenate(ticks)

    def strokes(self, sight: Sight) -> Iterator[Strokes]:
        places = sight.places[self._span]
        steps = (sight.whole_steps[self._span] & self._wanted_steps)[:-1]
        shown = sight.shown[self._span]
        if self._exact and not shown.all():
            solid = shown[:-1] & shown[1:]
            dashes = 2 * np.flatnonzero((steps & ~solid)[::2])
            if len(dashes):
                yield ShortLines(self._thin_pen, places.take(dashes[:, None] + (0, 1), axis=0))
            steps &= solid
        runs = [
            (first, last)
            for first, last in runs_of(steps)
            if last - first >= _LEAST_HIDDEN_STEPS or shown[first : last + 1].any()
        ]
        if runs:
            yield Lines(self._pen, places, runs)
        if len(self._ticks):
            yield from self._tick_strokes(sight)

    def _tick_strokes(self, sight: Sight) -> Iterator[Strokes]:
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


Bundle = _RingBundle | _DashedBundle | _SolidBundle


def bundle_of(shapes: Sequence[Shape], starts: Sequence[int]) -> Bundle:
    """The bundle of some shapes that have one pen, and whose places follow each other in the plan."""
    first = shapes[0]
    if first.radius:
        return _RingBundle(shapes, starts)
    if first.pen.dashes:
        return _DashedBundle(shapes, starts, first.pen.dashes)
    return _SolidBundle(shapes, starts)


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
