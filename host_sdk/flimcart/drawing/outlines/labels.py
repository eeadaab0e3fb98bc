"""Finds each label a place in the frame that nothing else has, and keeps it there.

A new label takes the first free side of its shape: above, below, right or left. Failing those it takes the
nearest free place, and a line joins it to its shape. From then on it moves with the shape, except that it
stands still rather than run into other text. So labels never overlap, and do not hop about. Each frame, one
label that is not well placed looks for a better place, which keeps a crowd of them cheap.
"""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from flimcart.drawing.boxes import Box, Shares, overlaps_any
from flimcart.drawing.captions import Picture, small_label
from flimcart.drawing.layer import Layer
from flimcart.drawing.outlines.pens import Pen
from flimcart.tracking.tissue_view import Flags, Positions

Side = tuple[int, int]  # across and down, from a shape's middle to its label
Name = tuple[str, Pen, int]  # a label's text and pen, and how many twins come before it

_ABOVE = (0, -1)
_SIDES = (_ABOVE, (0, 1), (1, 0), (-1, 0))
_APART = (0, 0)
_NOWHERE = (-9, -9, -9, -9)  # the box of a label that has found no room
# These are in a label's heights.
_GAP = 0.25  # between it and its shape
_JOINED_BEYOND = 0.75
_LAG = 0.5  # by which it may fall behind its shape before it looks for another place
_SEARCH_STEP = (2.0, 0.55)  # across and down
_TRIED_AT_ONCE = 96  # places
_NEARBY_BATCHES = 8  # of those, which reach about half the frame's height from the shape
_ROWS_TO_A_LEADERS_PIXEL = 540


class Label(NamedTuple):
    """Words, and the shape that they are about. Places run from 0 to 1 between the frame's edges."""

    text: str
    pen: Pen
    shape: Shares  # the box round it
    rim: Positions | None  # places along it; None for a ring, which fills its box
    spared: bool  # no label should cover it


class _Stand(NamedTuple):
    """Where a label stands, in pixels."""

    picture: Picture
    box: Box = _NOWHERE
    side: Side = _APART
    offset: tuple[float, float] = (0, 0)  # from the middle of that side of its shape to its top left corner


class LabelBoard:
    """Remembers the labels of one run of frames, all of one size.

    What it remembers is swapped whole and never changed, so threads may share a board.
    """

    def __init__(self) -> None:
        self._stands: dict[Name, _Stand] = {}
        self._turn = 0

    def draw(self, layer: Layer, labels: Sequence[Label], captions: Sequence[Box]) -> None:
        """Draw these labels, the most important first, and keep them off the boxes where captions will go."""
        before = self._stands
        names = _names(labels)
        stands = [before.get(name) for name in names]
        arranger = _Arranger(labels, stands, layer.size, captions)
        arranger.follow_shapes()
        arranger.place_newcomers()
        self._turn += 1
        arranger.improve_one(self._turn)
        self._stands = dict(zip(names, arranger.stands, strict=True))

        placed = [index for index, stand in enumerate(arranger.stands) if stand.box != _NOWHERE]
        for index in placed:
            arranger.draw_leader(layer, index)
        shown = [arranger.stands[index] for index in placed]
        layer.paste_labels([stand.picture for stand in shown], [stand.box for stand in shown])


class _Arranger:
    """Moves labels to their places in one frame. Each is known by its index."""

    def __init__(
        self,
        labels: Sequence[Label],
        stands: Sequence[_Stand | None],
        frame_size: tuple[int, int],
        captions: Sequence[Box],
    ) -> None:
        width, height = frame_size
        self._labels = labels
        self._frame_size = frame_size
        self._captions = captions
        self._shapes = [
            (left * width, top * height, right * width, bottom * height)
            for left, top, right, bottom in (label.shape for label in labels)
        ]
        self._spared = [shape for shape, label in zip(self._shapes, labels, strict=True) if label.spared]
        self._newcomers = [index for index, stand in enumerate(stands) if stand is None]
        self._lagging: list[int] = []
        self._held: set[int] = set()  # that could not follow their shapes all the way
        self.stands = [
            stand or _Stand(small_label(frame_size, label.text, label.pen.ink, label.pen.paper))
            for stand, label in zip(stands, labels, strict=True)
        ]
        self._taken = [*(stand.box for stand in self.stands), *captions]

    def follow_shapes(self) -> None:
        """Move each label with its shape, if it can. One that a caption has come to cover starts afresh."""
        for index, stand in enumerate(self.stands):
            if stand.box == _NOWHERE:
                continue
            x, y = self._middle_of_side(index, stand.side)
            wanted = self._box_at(index, x + stand.offset[0], y + stand.offset[1])
            if wanted == stand.box and not overlaps_any(wanted, self._captions):
                continue
            self._taken[index] = _NOWHERE
            if not overlaps_any(wanted, self._taken):
                self._move(index, wanted, stand.side, stand.offset)
            elif overlaps_any(stand.box, self._captions):
                self._newcomers.append(index)
            else:
                self._taken[index] = stand.box
                self._held.add(index)
                lag_px = max(abs(wanted[0] - stand.box[0]), abs(wanted[1] - stand.box[1]))
                if lag_px > _LAG * len(stand.picture):
                    self._lagging.append(index)

    def place_newcomers(self) -> None:
        for index in sorted(self._newcomers):
            self._place(index)

    def improve_one(self, turn: int) -> None:
        """Let one label look for a better place. Those that have fallen behind their shapes go first."""
        if self._lagging:
            self._place(self._lagging[turn % len(self._lagging)])
            return
        index = turn % len(self.stands)
        stand = self.stands[index]
        covers_a_shape = overlaps_any(stand.box, self._spared)
        if stand.box == _NOWHERE or (stand.side == _APART and covers_a_shape):
            self._place(index)
        elif stand.side != _ABOVE or covers_a_shape:
            self._taken[index] = _NOWHERE
            if not self._take_a_side(index, self._spared):
                self._taken[index] = stand.box

    def draw_leader(self, layer: Layer, index: int) -> None:
        """If a label is not close to its shape, join it to the nearest place of that."""
        label = self._labels[index]
        stand = self.stands[index]
        if label.rim is None and stand.side != _APART and index not in self._held:
            return
        left, top, right, bottom = stand.box
        leaders = []
        for x, y in self._rim(index):
            on_label = (min(max(x, left), right), min(max(y, top), bottom))
            length_px = math.dist((x, y), on_label)
            if length_px <= _JOINED_BEYOND * (bottom - top):
                return
            leaders.append((length_px, (x, y), on_label))
        _, on_shape, on_label = min(leaders)
        ends = np.rint([on_shape, on_label]).astype(np.int32)
        weight = max(layer.size[1] // _ROWS_TO_A_LEADERS_PIXEL, 1)
        cv2.polylines(layer.pixels, [ends], False, (*label.pen.paper[::-1], 255), weight)
        left, top, width, height = cv2.boundingRect(ends)
        layer.touch(left - weight, top - weight, left + width + weight, top + height + weight)

    def _place(self, index: int) -> None:
        """Give a label the best free place. If the frame is full of labels, it has none."""
        self._move(index, _NOWHERE, _APART, (0, 0))
        if not (self._take_a_side(index, self._spared) or self._take_a_side(index, ())):
            self._stand_apart(index)

    def _take_a_side(self, index: int, spared: Sequence[Shares]) -> bool:
        """Put a label at the first side of its shape that is free, and off the `spared`. False if none is."""
        height, width = self.stands[index].picture.shape[:2]
        gap = _GAP * height
        for side in _SIDES:
            x, y = self._middle_of_side(index, side)
            offset = (side[0] * (width / 2 + gap) - width / 2, side[1] * (height / 2 + gap) - height / 2)
            box = self._box_at(index, x + offset[0], y + offset[1])
            if not (overlaps_any(box, self._taken) or overlaps_any(box, spared)):
                self._move(index, box, side, offset)
                return True
        return False

    def _stand_apart(self, index: int) -> None:
        """Put a label at the nearest free place. It keeps off the spared shapes if there is room nearby."""
        height, width = self.stands[index].picture.shape[:2]
        x, y = self._middle_of_side(index, _APART)
        chosen = None
        batches = _boxes_nearest_first((x - width / 2, y - height / 2), (width, height), self._frame_size)
        for number, boxes in enumerate(batches, start=1):
            free = boxes[~_each_overlaps(boxes, self._taken)]
            off_shapes = free[~_each_overlaps(free, self._spared)]
            if len(off_shapes):
                chosen = off_shapes[0]
                break
            if chosen is None and len(free):
                chosen = free[0]
            if chosen is not None and number >= _NEARBY_BATCHES:
                break
        if chosen is not None:
            left, top, right, bottom = chosen.tolist()
            self._move(index, (left, top, right, bottom), _APART, (left - x, top - y))

    def _move(self, index: int, box: Box, side: Side, offset: tuple[float, float]) -> None:
        self.stands[index] = _Stand(self.stands[index].picture, box, side, offset)
        self._taken[index] = box

    def _middle_of_side(self, index: int, side: Side) -> tuple[float, float]:
        left, top, right, bottom = self._shapes[index]
        return (left + right + side[0] * (right - left)) / 2, (top + bottom + side[1] * (bottom - top)) / 2

    def _box_at(self, index: int, x: float, y: float) -> Box:
        """A label's box with its top left corner here, or as near as keeps it in the frame."""
        height, width, _ = self.stands[index].picture.shape
        left = max(min(round(x), self._frame_size[0] - width), 0)
        top = max(min(round(y), self._frame_size[1] - height), 0)
        return left, top, left + width, top + height

    def _rim(self, index: int) -> list[tuple[float, float]]:
        rim = self._labels[index].rim
        if rim is None:
            return [self._middle_of_side(index, side) for side in _SIDES]
        width, height = self._frame_size
        return [(x * width, y * height) for x, y in rim.tolist()]


def _names(labels: Sequence[Label]) -> list[Name]:
    """What each label is known by from frame to frame."""
    names = []
    seen: dict[str, int] = {}
    for label in labels:
        twins_before = seen.get(label.text, 0)
        names.append((label.text, label.pen, twins_before))
        seen[label.text] = twins_before + 1
    return names


def _each_overlaps(boxes: NDArray[np.int64], others: Sequence[Shares]) -> Flags:
    """`overlaps_any` for each row of an (n, 4) array."""
    left, top, right, bottom = boxes.T
    other_left, other_top, other_right, other_bottom = np.reshape(others, (-1, 4)).T[..., None]
    across = (left < other_right) & (right > other_left)
    down = (top < other_bottom) & (bottom > other_top)
    return np.asarray((across & down).any(axis=0))


def _boxes_nearest_first(
    corner: tuple[float, float], size: tuple[int, int], frame_size: tuple[int, int]
) -> Iterator[NDArray[np.int64]]:
    """Boxes of this size on a grid all over the frame, some at a time, starting from this top left corner."""
    across, down = _steps_shortest_first(frame_size, size[1])
    left = round(corner[0]) + across
    top = round(corner[1]) + down
    boxes = np.array([left, top, left + size[0], top + size[1]])
    in_frame = (left >= 0) & (top >= 0) & (boxes[2] <= frame_size[0]) & (boxes[3] <= frame_size[1])
    usable = np.flatnonzero(in_frame)
    for first in range(0, len(usable), _TRIED_AT_ONCE):
        yield boxes[:, usable[first : first + _TRIED_AT_ONCE]].T


@lru_cache(8)
def _steps_shortest_first(frame_size: tuple[int, int], label_height_px: int) -> NDArray[np.int64]:
    """(2, n): across and down, from anywhere in a frame to a grid over all of it."""
    axes = []
    for extent_px, step in zip(frame_size, _SEARCH_STEP, strict=True):
        step_px = max(round(step * label_height_px), 1)
        axes.append(step_px * np.arange(-(extent_px // step_px), extent_px // step_px + 1))
    steps = np.reshape(np.meshgrid(*axes), (2, -1))
    return steps.take(np.argsort(np.hypot(*steps), kind="stable"), axis=1)
