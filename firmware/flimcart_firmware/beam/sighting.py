"""What the video's thread tells the processing loop about each frame, and what the loop tells it back."""

from typing import NamedTuple

FOUND = 2.8  # the judge's log-odds that make a find, until the blinks have shown this camera's beam
LENIENT = -5.0  # and those that make a blob worth following while the blinks are awaited
MIN_DIP = 12  # grey levels by which a spot's `light` falls when the beam leaves it


class Candidate(NamedTuple):
    """One followed spot in one frame. It may be the beam, or only look like it."""

    track: int  # the same from frame to frame
    xy: tuple[float, float]  # 0 to 1 between the frame's edges
    odds: float | None  # the judge's log-odds; None if the spot is not seen, and `xy` is where it should be
    light: float  # the mean of blue round `xy`, seen or not
    on_instrument: bool = False
    broken: bool = False  # `xy` is the middle of several pieces

    def passes(self, threshold: float) -> bool:
        """Whether it is seen, with at least these log-odds."""
        return self.odds is not None and self.odds >= threshold


class TissueMotion(NamedTuple):
    """How the tissue round the beam has moved since the last frame that had one of these."""

    xy: tuple[float, float] | None  # as shares of the frame's width and height; None if it is not known


class Sighting(NamedTuple):
    """One frame."""

    arrival_ns: int
    searched: bool
    candidates: tuple[Candidate, ...] = ()
    repeated: bool = False  # the frame is the last one again
    tissue_motion: TissueMotion | None = None  # in one frame of every few

    def candidate(self, track: int) -> Candidate | None:
        return next((each for each in self.candidates if each.track == track), None)


class Advice(NamedTuple):
    """What the blinks have shown, for the finder to spend its time by."""

    threshold: float = FOUND
    beam: int | None = None  # its track
    look_alikes: frozenset[int] = frozenset()
