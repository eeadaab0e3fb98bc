"""What is said of a scan. Lengths and places are in the units of its points: pixels at 720p."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from flimcart_findings import outlines
from flimcart_findings.points import Floats, Mask

Why = Literal["blood", "no_call", "not_scanned", "unplaced"]


class Verdict(StrEnum):
    """A scan's answer. None of them means "clear"."""

    SUSPICIOUS = "suspicious"  # it has a region
    DOUBTFUL = "doubtful"  # it has none, but some place needs scanning again
    NOTHING_FOUND = "nothing_found"  # neither; the finding's limit says what could have been missed
    NOT_ASSESSED = "not_assessed"  # no judgement is possible, for the finding's `cause`


class Cause(StrEnum):
    """Why a scan is not assessed."""

    NO_CALLS = "no_calls"
    UNLIKE_TRAINING = "unlike_training"
    UNPLACED = "unplaced"
    CUT_SHORT = "cut_short"
    BLOOD = "blood"
    TOO_SMALL = "too_small"
    TOO_SPARSE = "too_sparse"
    TOO_NOISY = "too_noisy"
    PART_OF_CAVITY = "part_of_cavity"  # nothing was found, but in too little of the outlined cavity
    PART_OF_CASE = "part_of_case"  # nothing was found, but the host missed scanning that may have found some


@dataclass(frozen=True)
class Coverage:
    """Shares of the cavity, or with no outline of the area scanned, which add up to 1.

    `called` was assessed, `no_call` was passed over but gave no calls, and `gaps` was not passed over.
    `area_px` is the whole area, at 720p.
    """

    called: float = 0.0
    no_call: float = 0.0
    gaps: float = 0.0
    area_px: float = 0.0


@dataclass(frozen=True, eq=False, kw_only=True)
class Area:
    """Part of one piece of tissue.

    Attributes:
        outline: a closed polygon, as [corner, xy].
        centre: its x and y.
        diameter: that of a circle of the same area.
        piece: the piece of tissue that it lies on.
    """

    outline: Floats
    centre: tuple[float, float]
    diameter: float
    piece: int = 0

    def contains(self, xy: ArrayLike) -> Mask:
        """Whether each of these places, [place, xy] on its own piece, is inside the outline."""
        return outlines.contains(self.outline, xy)


@dataclass(frozen=True, eq=False, kw_only=True)
class Unassessed(Area):
    """An area of which the finding says nothing. Its `centre` is a place inside it."""

    why: Why


@dataclass(frozen=True, eq=False, kw_only=True)
class Region(Area):
    """A suspicious or doubtful area.

    Attributes:
        points: how many called points lie inside it.
        cancer_points: how many of those were called cancer.
        mean_score: their mean score.
        lifetimes_ns: their mean lifetime in each channel.
        strength: its evidence, in about standard deviations. It would vanish at a higher threshold.
        open_edges: for the edge from each corner to the next, whether the tissue beyond was not assessed.
    """

    points: int
    cancer_points: int
    mean_score: float
    lifetimes_ns: tuple[float, ...]
    strength: float = 0.0
    open_edges: Mask = field(default_factory=lambda: np.zeros(0, bool))

    @property
    def is_open(self) -> bool:
        """Whether it runs off the scanned edge, or into blood or a hole, and so may be larger."""
        return bool(self.open_edges.any())


@dataclass(frozen=True, eq=False, kw_only=True)
class Finding:
    """A scan's verdict, with what was looked at and what could have been missed.

    Attributes:
        reason: the verdict as one sentence for the operator.
        cause: why the scan is not assessed, or None.
        limit_px: the width of a patch of assessed tissue that would have been flagged 9 times in 10.
        mm_per_px: the scale that the scan was judged at, or None.
        regions, doubtful, unassessed: largest first.
        assessed: the outer borders of what was scanned. They take in the unassessed holes.
        of_cavity: whether `coverage` is of an outlined cavity, and not of the area scanned.
        unplaced_points: how many calls have no place, or were lost.
        unplaced_suspect: whether some of those look like cancer, away from any region.
    """

    verdict: Verdict
    reason: str
    cause: Cause | None = None
    limit_px: float | None = None
    mm_per_px: float | None = None
    regions: tuple[Region, ...] = ()
    doubtful: tuple[Region, ...] = ()
    unassessed: tuple[Unassessed, ...] = ()
    assessed: tuple[Area, ...] = ()
    coverage: Coverage = Coverage()
    of_cavity: bool = False
    unplaced_points: int = 0
    unplaced_suspect: bool = False

    @property
    def limit_mm(self) -> float | None:
        """The limit in millimetres, or None with no limit or no scale."""
        if self.limit_px is None or self.mm_per_px is None:
            return None
        return self.limit_px * self.mm_per_px

    @property
    def largest_unassessed(self) -> Unassessed | None:
        """The largest area that was not assessed, which is where to scan next. None if there is none."""
        return self.unassessed[0] if self.unassessed else None

    def assesses(self, xy: ArrayLike, piece: int = 0) -> Mask:
        """Whether each of these places, [place, xy] on that piece, lies on tissue that was assessed."""
        places = np.reshape(np.asarray(xy, float), (-1, 2))
        inside = np.zeros(len(places), bool)
        for area in self.assessed:
            if area.piece == piece:
                inside |= area.contains(places)
        for area in self.unassessed:
            if area.piece == piece:
                inside &= ~area.contains(places)
        return inside
