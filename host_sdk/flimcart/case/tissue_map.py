"""One map's points, and its finding."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from flimcart.case.judging import Judged, Terms, judge
from flimcart.case.numbering import Numbering
from flimcart.case.point_rows import PointRows, Rows

TILE = 128  # tissue units
MAX_TILES = 1024  # 18 full views


class TissueMap:
    """Points at their places on the tissue, over a bounded area, and the latest finding of them.

    Attributes:
        points: how many have a place.
        points_refused: how many lost their place, for lack of room.
        terms: all else that the finding depends on.
        known: the finding as last worked out. It may lag behind the points and the terms.
    """

    def __init__(self, terms: Terms | None = None) -> None:
        self.points = 0
        self.points_refused = 0
        self.terms = terms or Terms()
        self.numbering = Numbering()
        self._rows = PointRows()
        self._tiles: set[tuple[int, float, float]] = set()  # that hold a point: the piece, column and row
        self.known = judge(self.rows, self.terms)

    @property
    def rows(self) -> Rows:
        """Every point so far, in order, with a place or without."""
        return self._rows.all()

    @property
    def is_judged(self) -> bool:
        """Whether `known` is up to date."""
        if self.known.points != len(self._rows):
            return False
        return self.known.terms is self.terms or self.known.terms == self.terms

    @property
    def is_final(self) -> bool:
        """Whether the scan is over, and `known` is of the whole of it."""
        return self.terms.is_over and self.known.terms.is_over and self.known.points == len(self._rows)

    def add(self, rows: Rows) -> NDArray[np.bool_]:
        """Add points, and return which of them have a place. One that there is no room for loses it."""
        places = zip(rows["piece"].tolist(), rows["xy"].tolist(), strict=True)
        placed = np.array([self._find_room(piece, x, y) for piece, (x, y) in places], bool)
        if not placed.all():
            rows = rows.copy()
            rows["xy"][~placed] = np.nan
        self._rows.append(rows)
        return placed

    def judged(self) -> Judged:
        """The finding of all the points so far. It is worked out now, unless it is known."""
        if not self.is_judged:
            self.adopt(judge(self.rows, self.terms))
        return self.known

    def adopt(self, judged: Judged) -> None:
        """Take a finding of this map's as the known one, and number its regions."""
        regions = self.numbering.apply(judged.regions, is_over=judged.terms.is_over)
        self.known = replace(judged, finding=replace(judged.finding, regions=regions))

    def _find_room(self, piece: int, x: float, y: float) -> bool:
        """Count a point at this place. Returns False if it has none, or the map is full."""
        if not (math.isfinite(x) and math.isfinite(y)):
            return False
        tile = piece, x // TILE, y // TILE
        if tile not in self._tiles and len(self._tiles) >= MAX_TILES:
            self.points_refused += 1
            return False
        self._tiles.add(tile)
        self.points += 1
        return True
