"""Seeks keyframes in a frame from no guess, a little in each of the frames that follow it.

Such a search takes as long as three whole frames. While the view is still being followed it is not urgent, so
it is done in parts. Meanwhile the view moves on, and the search keeps count of that, so that what it finds in
its own frame can be taken to the latest.
"""

from collections.abc import Iterator
from typing import NamedTuple

from flimcart.tracking.frame.texture import Texture
from flimcart.tracking.mesh.keyframes import Keyframe
from flimcart.tracking.mesh.registration import Match, Registration
from flimcart.tracking.tissue_view import Places


class Found(NamedTuple):
    """A keyframe that the search's frame shows."""

    keyframe: Keyframe
    match: Match  # from that frame


class SlowSearch:
    """Seeks each of `candidates` in turn in the frame with this `texture`, until one is found."""

    def __init__(self, registration: Registration, texture: Texture, candidates: list[Keyframe]) -> None:
        self.is_done = False
        self.found: Found | None = None
        self.since: Places = registration.identity  # the warp from the latest frame back to the search's own
        self._parts = self._search(registration, texture, candidates)

    def work(self) -> None:
        """Do the next part."""
        self.is_done = next(self._parts, True)

    def _search(
        self, registration: Registration, texture: Texture, candidates: list[Keyframe]
    ) -> Iterator[bool]:
        """It yields False after each part but the last."""
        for keyframe in candidates:
            for each in (texture, keyframe.texture):
                if each.find_features():
                    yield False
            guess = registration.search(texture, keyframe.texture)
            if guess is None:
                continue
            yield False
            match = registration.settle(texture, keyframe.texture, guess)
            if match:
                self.found = Found(keyframe, match)
                return
