"""A transparent picture to lay over the video."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest

import cv2
import numpy as np
from cv2.typing import MatLike
from numpy.typing import NDArray

from flimcart.drawing.boxes import Box, box_round, outside, overlaps_any, within
from flimcart.drawing.sprites import Pasted, Pixels, Sign

BAND_PX = 64  # of rows; a band stays in the CPU's cache, and only its painted part is worked on
MAX_SIDE_PX = 8192
_MANY_BOXES = 24  # with more, it is quicker to treat them as the one box round them all


def blank_pixels(size: tuple[int, int]) -> Pixels:
    """A clear RGBA picture of this width and height. Raises ValueError for a size that no layer may have."""
    width, height = size
    if not (0 < width <= MAX_SIDE_PX and 0 < height <= MAX_SIDE_PX):
        raise ValueError(f"a layer's width and height are 1 to {MAX_SIDE_PX} pixels, not {size}")
    return np.zeros((height, width, 4), np.uint8)


class Traces:
    """Where one eye's part of a layer has been painted, in that part's pixels."""

    def __init__(self) -> None:
        self.boxes: list[Box] = []  # of all but the captions; they may overlap
        self.labels: list[Box] = []  # which lie within those
        self.captions: Sequence[Pasted] = ()


class Layer:
    """`pixels` is (height, width, 4) RGBA, with alpha that is not premultiplied.

    Whoever paints on it notes where with `touch`, so that only those parts are blended, or wiped for reuse.
    """

    def __init__(self, pixels: Pixels) -> None:
        self.pixels = pixels
        self.size = (pixels.shape[1], pixels.shape[0])
        self.traces = Traces()
        self._parts: list[Layer] = []
        self._whole = pixels
        self._left_px = 0  # within the whole

    @property
    def labels(self) -> list[Box]:
        """The boxes of the labels on the map, each within its own eye's part."""
        return [box for each in (self, *self._parts) for box in each.traces.labels]

    @property
    def captions(self) -> list[Pasted]:
        """The captions, each within its own eye's part."""
        return [caption for each in (self, *self._parts) for caption in each.traces.captions]

    def part(self, left_px: int, width_px: int) -> "Layer":
        """These columns as a layer of their own, such as one eye's."""
        part = Layer(self.pixels[:, left_px : left_px + width_px])
        part._whole = self._whole
        part._left_px = self._left_px + left_px
        self._parts.append(part)
        return part

    def touch(self, left: int, top: int, right: int, bottom: int) -> None:
        """Note that this box has been painted. It may run past the edges."""
        box = within((left, top, right, bottom), self.size)
        if box:
            self.traces.boxes.append(box)

    def wipe(self, old: Traces, captions: Sequence[Pasted], filled: Box | None) -> list[Box]:
        """Clear what an earlier frame left in this memory, and return the boxes that were cleared.

        What will be covered anyway is left: the box that is about to be `filled`, and the coming `captions`.
        """
        boxes = old.boxes if len(old.boxes) <= _MANY_BOXES else [box_round(old.boxes)]
        coming = {caption.box for caption in captions}
        gone = [within(caption.box, self.size) for caption in old.captions if caption.box not in coming]
        wiped: list[Box] = []
        for box in filter(None, [*boxes, *gone]):
            wiped += outside(box, filled)
        for left, top, right, bottom in wiped:
            self.pixels[top:bottom, left:right] = 0
        return wiped

    def paste_captions(self, captions: Sequence[Pasted], old: Traces, wiped: Sequence[Box]) -> None:
        """Put captions over all else. One that an earlier frame left whole in this memory stays as it is."""
        disturbed = list(wiped)
        if self.traces.boxes:
            disturbed.append(box_round(self.traces.boxes))
        for caption, before in zip_longest(captions, old.captions):
            if caption is not before and before is not None:
                disturbed.append(before.box)  # it may have lain over one that stays
        for caption, before in zip_longest(captions, old.captions[: len(captions)]):
            if caption is not before or overlaps_any(caption.box, disturbed):
                caption.copy_into(self.pixels)
                disturbed.append(caption.box)
        self.traces.captions = captions

    def paste_labels(self, pictures: Sequence[Pixels], boxes: Sequence[Box]) -> None:
        """Put each picture in its box, whose top left corner is on the layer."""
        width, height = self.size
        for picture, (left, top, right, bottom) in zip(pictures, boxes, strict=True):
            if right > width or bottom > height:
                picture = picture[: height - top, : width - left]
            self.pixels[top:bottom, left:right] = picture
        self.traces.labels += boxes
        self.traces.boxes += boxes if len(boxes) <= _MANY_BOXES else [box_round(boxes)]

    def fill_with_blocks(self, box: Box, small: MatLike, block_px: int) -> None:
        """Fill a box with a square of this side for each pixel of a small picture. Any excess is cut off."""
        left, top, right, bottom = box
        # As floats, a pixel's four channels are moved at once, bit for bit.
        wide = cv2.merge([small.view(np.float32)] * block_px).view(np.uint8).reshape(len(small), -1, 4)
        for row in range(block_px):
            target = self.pixels[top + row : bottom : block_px, left:right]
            target[:] = wide[: len(target), : right - left]
        self.touch(*box)

    def stamp(self, sign: Sign, centres_px: NDArray[np.float64]) -> None:
        """Put a sign at each of these (n, 2) pixels."""
        if not len(centres_px):
            return
        corners = np.rint(centres_px - sign.side_px / 2).astype(int)
        columns, rows = corners.T
        left, top, across, down = cv2.boundingRect(corners.astype(np.int32))
        right = left + across + sign.side_px
        bottom = top + down + sign.side_px
        stride = self._whole.shape[1]
        indices = (rows * stride + columns + self._left_px)[:, None] + (sign.rows * stride + sign.columns)
        whole = self._whole.reshape(-1).view(np.int32)
        width, height = self.size
        if left >= 0 and top >= 0 and right <= width and bottom <= height:
            whole[indices] = sign.colours
        else:
            x = columns[:, None] + sign.columns
            y = rows[:, None] + sign.rows
            inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
            whole[indices[inside]] = np.broadcast_to(sign.colours, inside.shape)[inside]
        self.touch(left, top, right, bottom)

    def painted_boxes(self) -> list[tuple[slice, slice]]:
        """Rows and columns that hold all that has been painted, and no pixel twice. Each is of one band."""
        spans_by_band: dict[int, list[tuple[int, int]]] = {}
        for left, top, right, bottom in sorted(self._painted()):
            for band in range(top // BAND_PX, (bottom - 1) // BAND_PX + 1):
                spans = spans_by_band.setdefault(band, [])
                if spans and left <= spans[-1][1] + BAND_PX:
                    spans[-1] = (spans[-1][0], max(spans[-1][1], right))
                else:
                    spans.append((left, right))
        height = self.size[1]
        return [
            (slice(band * BAND_PX, min((band + 1) * BAND_PX, height)), slice(left, right))
            for band, spans in spans_by_band.items()
            for left, right in spans
        ]

    def blend_into(self, frame: Pixels, *, rgb: bool = False) -> None:
        """Lay it, in place, over a BGR or BGRA frame of the same size, or with `rgb` an RGB or RGBA one."""
        for box in self.painted_boxes():
            blend(self.pixels[box], frame[box], rgb=rgb)

    def _painted(self) -> Iterator[Box]:
        """In the whole layer's pixels."""
        for box in [*self.traces.boxes, *(caption.box for caption in self.traces.captions)]:
            inside = within(box, self.size)
            if inside:
                left, top, right, bottom = inside
                yield left + self._left_px, top, right + self._left_px, bottom
        for part in self._parts:
            yield from part._painted()


def blend(rgba: Pixels, under: Pixels, *, rgb: bool) -> None:
    """Lay RGBA pixels, in place, over a picture of three or four channels. It is BGR unless `rgb`."""
    alpha = cv2.extractChannel(rgba, 3)
    left, top, width, height = cv2.boundingRect(alpha)
    if not width:
        return
    covered = np.s_[top : top + height, left : left + width]
    under = under[covered]
    channels = under.shape[2]
    over = cv2.cvtColor(rgba[covered], cv2.COLOR_RGBA2mRGBA)
    if channels == 3:
        over = cv2.cvtColor(over, cv2.COLOR_RGBA2RGB if rgb else cv2.COLOR_RGBA2BGR)
    elif not rgb:
        over = cv2.cvtColor(over, cv2.COLOR_RGBA2BGRA)
    showing_through = cv2.merge([cv2.bitwise_not(alpha[covered])] * channels)
    cv2.multiply(under, showing_through, under, scale=1 / 255)
    cv2.add(under, over, under)
