"""A transparent picture to lay over the video."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from cv2.typing import MatLike
from numpy.typing import NDArray

BAND_PX = 64  # of rows; a band stays in the CPU's cache, and only its painted part is worked on
MAX_SIDE_PX = 8192
_WIPED_ONE_BY_ONE = 24  # boxes; with more, it is quicker to wipe the box round them all

Pixels = NDArray[np.uint8]
Box = tuple[int, int, int, int]  # left, top, right and bottom, in pixels
Shares = tuple[float, float, float, float]  # the same, from 0 to 1 between the frame's edges


class Pasted(NamedTuple):
    """An opaque RGBA picture, such as a label, and the pixel at which its top left corner goes."""

    picture: Pixels
    left: int
    top: int

    @classmethod
    def at(cls, picture: Pixels, xy_px: tuple[float, float], align: tuple[float, float]) -> "Pasted":
        """`align` is the point of the picture, from 0 to 1, that goes at `xy_px`."""
        height, width = picture.shape[:2]
        return cls(picture, round(xy_px[0] - width * align[0]), round(xy_px[1] - height * align[1]))

    @property
    def box(self) -> Box:
        height, width = self.picture.shape[:2]
        return self.left, self.top, self.left + width, self.top + height

    def copy_into(self, target: Pixels) -> None:
        """Copy as much of the picture as fits into one that has the same channels."""
        left, top, right, bottom = self.box
        part = target[max(top, 0) : max(bottom, 0), max(left, 0) : max(right, 0)]
        rows, columns = part.shape[:2]
        first_row = max(-top, 0)
        first_column = max(-left, 0)
        part[:] = self.picture[first_row : first_row + rows, first_column : first_column + columns]


class Sign:
    """A small square RGBA picture, mostly clear, that is stamped at many places."""

    def __init__(self, picture: Pixels) -> None:
        self.picture = picture
        self.side_px = len(picture)
        self.rows, self.columns = np.nonzero(picture[..., 3])
        self.colours = picture.view(np.int32)[self.rows, self.columns, 0]


def in_pixels(box: Shares, size: tuple[int, int]) -> Box:
    """A part of the frame, in the pixels of a picture of this width and height that spans it."""
    left, top, right, bottom = box
    width, height = size
    return round(left * width), round(top * height), round(right * width), round(bottom * height)


def part_of(picture: MatLike, box: Shares) -> MatLike:
    """That part of a picture that spans the frame."""
    left, top, right, bottom = in_pixels(box, (picture.shape[1], picture.shape[0]))
    return picture[top:bottom, left:right]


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
        self.labels: list[Box] = []  # which are among those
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
        box = _within((left, top, right, bottom), self.size)
        if box:
            self.traces.boxes.append(box)

    def wipe(self, old: Traces, captions: Sequence[Pasted], filled: Box | None) -> list[Box]:
        """Clear what an earlier frame left in this memory, and return the boxes that were cleared.

        What will be covered anyway is left: the box that is about to be `filled`, and the coming `captions`.
        """
        boxes = old.boxes if len(old.boxes) <= _WIPED_ONE_BY_ONE else [box_round(old.boxes)]
        coming = {caption.box for caption in captions}
        gone = [_within(caption.box, self.size) for caption in old.captions if caption.box not in coming]
        wiped = [part for box in [*boxes, *filter(None, gone)] for part in _outside(box, filled)]
        for left, top, right, bottom in wiped:
            self.pixels[top:bottom, left:right] = 0
        return wiped

    def paste_captions(self, captions: Sequence[Pasted], old: Traces, wiped: Sequence[Box]) -> None:
        """Put captions over all else. One that an earlier frame left whole in this memory stays as it is."""
        disturbed = [*wiped, box_round(self.traces.boxes)] if self.traces.boxes else [*wiped]
        same = [new is before for new, before in zip(captions, old.captions, strict=False)]
        if len(captions) != len(old.captions):
            same = [False] * len(captions)
        disturbed += [before.box for before, kept in zip(old.captions, same, strict=False) if not kept]
        for caption, kept in zip(captions, same, strict=True):
            box = caption.box
            if not kept or any(_overlap(box, other) for other in disturbed):
                caption.copy_into(self.pixels)
                disturbed.append(box)
        self.traces.captions = captions

    def paste_labels(self, pictures: Sequence[Pixels], boxes: Sequence[Box]) -> None:
        """Put each picture in its box, whose top left corner is on the layer."""
        width, height = self.size
        for picture, (left, top, right, bottom) in zip(pictures, boxes, strict=True):
            if right > width or bottom > height:
                picture = picture[: height - top, : width - left]
            self.pixels[top:bottom, left:right] = picture
        self.traces.labels += boxes
        self.traces.boxes += boxes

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
            inside = _within(box, self.size)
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


def _within(box: Box, size: tuple[int, int]) -> Box | None:
    """The part of a box that is in a frame of this size, if any."""
    left, top, right, bottom = max(box[0], 0), max(box[1], 0), min(box[2], size[0]), min(box[3], size[1])
    return (left, top, right, bottom) if left < right and top < bottom else None


def _overlap(one: Box, other: Box) -> bool:
    return one[0] < other[2] and other[0] < one[2] and one[1] < other[3] and other[1] < one[3]


def box_round(boxes: Sequence[Box]) -> Box:
    """The smallest box that holds them all."""
    lefts, tops, rights, bottoms = zip(*boxes, strict=True)
    return min(lefts), min(tops), max(rights), max(bottoms)


def _outside(box: Box, hole: Box | None) -> list[Box]:
    """Up to four boxes that cover what a hole leaves of a box."""
    if hole is None or not _overlap(box, hole):
        return [box]
    left, top, right, bottom = box
    hole_top = max(hole[1], top)
    hole_bottom = min(hole[3], bottom)
    above = (left, top, right, hole_top)
    below = (left, hole_bottom, right, bottom)
    before = (left, hole_top, hole[0], hole_bottom)
    after = (hole[2], hole_top, right, hole_bottom)
    return [part for part in (above, below, before, after) if part[0] < part[2] and part[1] < part[3]]
