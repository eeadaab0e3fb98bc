"""Gives each region a number that it keeps while it grows, shrinks, or goes and comes back.

While a scan runs, some regions join others or prove to be nothing, and leave gaps in the numbers. A report of
"regions 2 and 5" would seem to have lost three, so the gaps are closed when the scan is over. From then on
those numbers are fixed, even if the scan is resumed.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from flimcart.case.region import Region


class Spot(NamedTuple):
    """Roughly where a region is, in tissue units."""

    site: int
    x: float
    y: float
    diameter: float


class Numbering:
    """The numbers of one map's regions."""

    def __init__(self) -> None:
        self.known: dict[int, Spot] = {}  # where each number was last seen
        self.fixed = 0  # the numbers up to this one never change

    def apply(self, found: Sequence[Region], *, is_over: bool = False) -> tuple[Region, ...]:
        """The regions with their numbers. `found` is largest first.

        Regions that join take the lower number, and when one splits its larger half keeps the number.
        """
        numbered: list[Region] = []
        unclaimed = dict(sorted(self.known.items()))
        for region in found:
            spot = Spot(region.site, *region.centre, region.diameter)
            # Tissue whose look changed while it was scanned is on two pieces, but it is one finding.
            if any(larger.piece != region.piece and _touches(larger, spot) for larger in numbered):
                continue
            earlier = [number for number, old in unclaimed.items() if _touches(region, old)]
            number = earlier[0] if earlier else len(self.known) + 1
            unclaimed.pop(number, None)
            self.known[number] = spot
            numbered.append(replace(region, number=number))
        return self._without_gaps(numbered) if is_over else tuple(numbered)

    def _without_gaps(self, regions: Sequence[Region]) -> tuple[Region, ...]:
        in_use = {region.number for region in regions}
        kept = [number for number in sorted(self.known) if number <= self.fixed or number in in_use]
        new_numbers = {old: new for new, old in enumerate(kept, 1)}
        self.known = {new: self.known[old] for old, new in new_numbers.items()}
        self.fixed = len(kept)
        return tuple(replace(region, number=new_numbers[region.number]) for region in regions)


def _touches(region: Region, spot: Spot) -> bool:
    outline = np.asarray(region.outline, np.float32)
    inside_by = cv2.pointPolygonTest(outline, (spot.x, spot.y), measureDist=True)
    return region.site == spot.site and inside_by > -spot.diameter / 2
