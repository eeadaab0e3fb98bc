"""Remembered views of the tissue. Registering to them, not just to the last frame, is what stops drift."""

from dataclasses import dataclass

import numpy as np

from flimcart.tracking.frame.texture import Texture
from flimcart.tracking.tissue_view import Positions

MAX_KEYFRAMES = 128  # about 40 MB


@dataclass(eq=False)
class Keyframe:
    texture: Texture
    tissue: Positions  # at the registration's nodes
    site: int  # keyframes of one site are joined by unbroken tracking
    born: int  # frame numbers
    used: int
    shows_anchors: bool = False  # if not, it may be anything that a withdrawn scope saw, such as a face

    def distance(self, tissue: Positions) -> float:
        """How far this view is from one that shows `tissue`."""
        return float(np.abs(self.tissue - tissue).mean())


class Keyframes:
    def __init__(self) -> None:
        self.all: list[Keyframe] = []

    def add(self, keyframe: Keyframe) -> None:
        """Past the limit, forget the one unused for longest, but never the first: the map began there."""
        if len(self.all) >= MAX_KEYFRAMES:
            self.all.remove(min(self.all[1:], key=lambda old: old.used))
        self.all.append(keyframe)

    def neighbours(self, current: Keyframe, tissue: Positions) -> list[Keyframe]:
        """The site's other keyframes that are closest to showing `tissue`."""
        others = [other for other in self.all if other.site == current.site and other is not current]
        return sorted(others, key=lambda other: other.distance(tissue))[:3]


def lookalikes(texture: Texture, keyframes: list[Keyframe], turn: int) -> list[Keyframe]:
    """The two keyframes that look most like `texture`, and one of the rest in turn."""
    ranked = sorted(keyframes, key=lambda keyframe: -float(keyframe.texture.thumbnail @ texture.thumbnail))
    rest = [keyframe for keyframe in keyframes if keyframe not in ranked[:2]]
    return ranked[:2] + ([rest[turn % len(rest)]] if rest else [])
