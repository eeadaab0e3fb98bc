"""Upright rectangles in a frame. Each is its left, top, right and bottom."""

from collections.abc import Sequence

from cv2.typing import MatLike

Box = tuple[int, int, int, int]  # in pixels; the right column and bottom row are not part of it
Shares = tuple[float, float, float, float]  # from 0 to 1 between the frame's edges


def in_pixels(box: Shares, size: tuple[int, int]) -> Box:
    """A part of the frame, in the pixels of a picture of this width and height that spans it."""
    left, top, right, bottom = box
    width, height = size
    return round(left * width), round(top * height), round(right * width), round(bottom * height)


def part_of(picture: MatLike, box: Shares) -> MatLike:
    """That part of a picture that spans the frame."""
    left, top, right, bottom = in_pixels(box, (picture.shape[1], picture.shape[0]))
    return picture[top:bottom, left:right]


def within(box: Box, size: tuple[int, int]) -> Box | None:
    """The part of a box that is in a frame of this width and height, if any."""
    left = max(box[0], 0)
    top = max(box[1], 0)
    right = min(box[2], size[0])
    bottom = min(box[3], size[1])
    return (left, top, right, bottom) if left < right and top < bottom else None


def overlaps_any(box: Box, others: Sequence[Box] | Sequence[Shares]) -> bool:
    """Whether a box shares any area with one of the others."""
    left, top, right, bottom = box
    for other_left, other_top, other_right, other_bottom in others:  # far quicker than `any`
        if top < other_bottom and bottom > other_top and left < other_right and right > other_left:
            return True
    return False


def box_round(boxes: Sequence[Box]) -> Box:
    """The smallest box that holds them all."""
    lefts, tops, rights, bottoms = zip(*boxes, strict=True)
    return min(lefts), min(tops), max(rights), max(bottoms)


def outside(box: Box, hole: Box | None) -> list[Box]:
    """Up to four boxes that cover what a hole leaves of a box."""
    if hole is None or not overlaps_any(box, [hole]):
        return [box]
    left, top, right, bottom = box
    hole_top = max(hole[1], top)
    hole_bottom = min(hole[3], bottom)
    above = (left, top, right, hole_top)
    below = (left, hole_bottom, right, bottom)
    before = (left, hole_top, hole[0], hole_bottom)
    after = (hole[2], hole_top, right, hole_bottom)
    return [part for part in (above, below, before, after) if part[0] < part[2] and part[1] < part[3]]
