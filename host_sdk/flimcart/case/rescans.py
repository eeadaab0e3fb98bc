"""Follows one region through the scans that come after it.

The region is sampled on a grid. Each later scan has its say on the samples that it assessed: they are
suspicious again, doubtful, or nothing was found there. A scan's "nothing" counts only if it could have found
this region again: its limit is no wider than the region, or it went over the place as closely as the scan
that found it.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from flimcart.case.ground.footprint import Footprint
from flimcart.case.ground.shapes import samples_in
from flimcart.case.judging import Judged
from flimcart.case.region import Region
from flimcart.tracking.anchors import site_of
from flimcart.tracking.tissue_view import Positions

Flags = NDArray[np.bool_]

SETTLED_SHARE = 0.9  # of a region; an outline is not exact to more than this

_OVERLAP_SHARE = 0.03  # less than this is two outlines that merely touch
_LEAST_RADIUS = 20.0  # tissue units round a region's centre, in which calls are counted
_LEAST_CALLS = 8  # there; it is all that a doubtful place asks for
_AREA_A_CALL = 32.0  # square tissue units: about the usual density, and no rescan need be closer
_MOST_LIMIT_RATIO = 1.5  # a rescan whose limit is further over the first scan's is too noisy to count


class Say(NamedTuple):
    """Which of a region's samples a later scan found suspicious, found doubtful, and assessed at all."""

    suspicious: Flags
    doubtful: Flags
    assessed: Flags


@dataclass(frozen=True, eq=False)
class Followed:
    """A region or a doubtful place, and what later scans have said of each of its samples."""

    region: Region
    samples: Positions
    calls_needed: int  # near it, of a rescan whose limit is wider than it
    found_limit: float  # that of the scan that found it, in tissue units
    rescanned: Flags
    suspicious: Flags
    doubtful: Flags
    by_scan: int | None = None  # the last scan that had a say
    too_thinly: bool = False  # a scan went over it, but could have missed it

    @classmethod
    def of(cls, region: Region, found_by: Judged, *, doubtful: bool) -> Self:
        """As it is before any later scan."""
        samples = samples_in(region.outline)
        at_usual_density = round(math.pi * _radius_of(region) ** 2 / _AREA_A_CALL)
        calls = 0 if doubtful else min(_calls_near(region, found_by), at_usual_density)
        nowhere = np.zeros(len(samples), bool)
        limit = found_by.finding.limit_px or math.inf
        return cls(region, samples, max(calls, _LEAST_CALLS), limit, nowhere, nowhere, nowhere)

    def after(self, number: int, judged: Judged, footprint: Footprint) -> Self:
        """With the say of one more scan. `footprint` is that scan's, on this region's site."""
        say = self._say_of(judged, footprint)
        if not say.assessed.any():
            return self
        flagged = say.suspicious | say.doubtful
        is_close_enough = self._could_be_found_by(judged, float(say.assessed.mean()))
        rescanned = say.assessed if is_close_enough else flagged
        return replace(
            self,
            rescanned=self.rescanned | rescanned,
            # A doubtful pass is no ground for dropping what an earlier scan found there.
            suspicious=say.suspicious | _unsettled(self.suspicious, rescanned & ~say.doubtful),
            doubtful=say.doubtful | _unsettled(self.doubtful, rescanned),
            by_scan=number,
            too_thinly=not is_close_enough,
        )

    def _say_of(self, judged: Judged, footprint: Footprint) -> Say:
        numbers = footprint.flagged_at(self.samples)
        suspicious = np.zeros(len(numbers), bool)
        doubtful = np.zeros(len(numbers), bool)
        for number in set(numbers.tolist()) - {0}:
            other = footprint.flagged[number - 1]
            inside = numbers == number
            if inside.mean() >= _OVERLAP_SHARE or self.region.contains(np.array(other.centre)).all():
                flags = suspicious if other in judged.regions else doubtful
                flags |= inside
        return Say(suspicious, doubtful, footprint.assesses(self.samples) | suspicious | doubtful)

    def _could_be_found_by(self, judged: Judged, assessed_share: float) -> bool:
        """Whether a scan that assessed this share of the region would have flagged it, were it there."""
        limit = judged.finding.limit_px
        if limit is None:
            return False
        if limit <= self.region.diameter:
            return True
        is_as_close = _calls_near(self.region, judged) >= assessed_share * self.calls_needed
        return is_as_close and limit <= _MOST_LIMIT_RATIO * self.found_limit


def _unsettled(flagged: Flags, rescanned: Flags) -> Flags:
    """The flagged samples that were not rescanned, unless they are only a sliver of those flagged."""
    left = flagged & ~rescanned
    is_sliver = np.count_nonzero(left) <= (1 - SETTLED_SHARE) * np.count_nonzero(flagged)
    return np.zeros_like(left) if is_sliver else left


def _radius_of(region: Region) -> float:
    return max(region.diameter / 2, _LEAST_RADIUS)


def _calls_near(region: Region, judged: Judged) -> int:
    """How many of a scan's calls lie round the region's centre."""
    rows = judged.rows
    x, y = region.centre
    squares = (rows["xy"][:, 0] - x) ** 2 + (rows["xy"][:, 1] - y) ** 2
    near = rows[squares < _radius_of(region) ** 2]
    return int(np.count_nonzero(np.isfinite(near["score"]) & (site_of(near["piece"]) == region.site)))
