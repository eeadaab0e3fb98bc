"""Remembered views of the tissue. Registering to them, not just to the last frame, is what stops drift."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from flimcart.tracking.frame.texture import Texture
from flimcart.tracking.node_grid import NodeGrid
from flimcart.tracking.tissue_view import Positions

MAX_KEYFRAMES = 128  # about 60 MB
NEIGHBOURS = 3


@dataclass(eq=False)
class Keyframe:
    """A frame whose tissue coordinates are known."""

    texture: Texture
    tissue: Positions  # at the registration's nodes
    site: int  # keyframes of one site are joined by unbroken tracking
    born: int  # the number of its frame
    used: int  # and of the last frame that was matched to it
    shows_anchors: bool = False  # if not, it may be anything that a withdrawn scope saw, such as a face

    @cached_property
    def grid(self) -> NodeGrid:
        """The tissue at any place of this view."""
        return NodeGrid(self.tissue, self.texture.size)

    def distance(self, tissue: Positions) -> float:
        """How far this view is from one that shows `tissue`."""
        return float(np.abs(self.tissue - tissue).mean())


class Keyframes:
    """`all` holds them, oldest first."""

    def __init__(self) -> None:
        self.all: list[Keyframe] = []

    def add(self, keyframe: Keyframe) -> None:
        """Past the limit, forget the one unused for longest, but never the first: the map began there."""
        if len(self.all) >= MAX_KEYFRAMES:
            self.all.remove(min(self.all[1:], key=lambda old: old.used))
        self.all.append(keyframe)

    def others_of_site(self, keyframe: Keyframe) -> list[Keyframe]:
        """The other keyframes of this one's site, oldest first."""
        return [other for other in self.all if other.site == keyframe.site and other is not keyframe]

    def neighbours(self, current: Keyframe, tissue: Positions) -> list[Keyframe]:
        """The site's other keyframes that are closest to showing `tissue`."""
        return sorted(self.others_of_site(current), key=lambda other: other.distance(tissue))[:NEIGHBOURS]


def lookalikes(texture: Texture, keyframes: list[Keyframe], turn: int) -> list[Keyframe]:
    """The two keyframes that look most like `texture`, and one of the rest in turn."""
    ranked = sorted(keyframes, key=lambda keyframe: -float(keyframe.texture.thumbnail @ texture.thumbnail))
    chosen = ranked[:2]
    rest = [keyframe for keyframe in keyframes if keyframe not in chosen]
    if rest:
        chosen.append(rest[turn % len(rest)])
    return chosen
