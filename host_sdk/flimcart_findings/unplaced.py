"""Looks for cancer among calls that have no place, and says where to scan again.

Such calls cannot make a region, but must not be passed over. They are weighed in two ways:

- A brief stretch cannot have gone far. Its points are put on the straight way from the last placed point to
  the next, and weighed there against the tissue round them, as any others are.
- Any stretch is also laid along a line of its own, in the order scanned. Whatever stands out there makes the
  stretch's two ends doubtful, since they are all that is known of where it was.
"""

from dataclasses import replace

import numpy as np

from flimcart_findings.evidence.cells import Calls
from flimcart_findings.evidence.strengths import Evidence
from flimcart_findings.evidence.windows import Departures
from flimcart_findings.geometry.plots import CELL_PX, Plot
from flimcart_findings.geometry.survey import LEAST_STRETCH, unplaced_stretches
from flimcart_findings.points import Integers, Mask, Points, scan_order_px
from flimcart_findings.regions import Seed

_MOST_BRIEF_POINTS = 360  # three seconds
_BRIEF_SIZES = (1, 2, 3, 4)  # of the windows that are run over a brief stretch
_LINE_SIZES = (2, 3, 4)  # and along a line
_SETTLING_SIZE = 2
_DOUBT_HALF = 3  # cells from a doubtful seed's middle to its edge


class Unplaced:
    """The calls of one scan that are on no plot. `unplaced` has a row for each of its points."""

    def __init__(self, points: Points, calls: Calls, unplaced: Mask, evidence: Evidence) -> None:
        self._points = points
        self._calls = calls
        self._unplaced = unplaced
        self._evidence = evidence
        self._suspect_ends = self._ends_of(self._suspects_on_a_line())

    def doubts_on(self, departures: Departures) -> list[Seed]:
        """Doubtful seeds on one plot, but for those whose tissue has been scanned again since."""
        if not self._unplaced.any():
            return []
        plot = departures.cells.plot
        rule = self._evidence.rule
        ends = plot.cells[np.isin(plot.rows, self._suspect_ends)]
        at = np.vstack([self._suspects_between_ends(departures), ends])
        is_unsettled = self._evidence.doubt_thresholds(departures, _SETTLING_SIZE, at) < rule.suspicious
        return [
            Seed(rule.doubtful, row, column, _DOUBT_HALF, rule.contrast)
            for row, column in at[is_unsettled].tolist()
        ]

    def _suspects_between_ends(self, departures: Departures) -> Integers:
        """The cells that would be flagged, had each brief stretch gone straight from its start to its end."""
        evidence = self._evidence
        plot = departures.cells.plot
        rows = self._brief_rows(plot)
        if not len(rows):
            return np.zeros((0, 2), np.int64)
        guessed = np.column_stack([np.interp(rows, plot.rows, axis) for axis in plot.cells.T])
        guessed = guessed.round().astype(np.int64)
        fuller = replace(plot, rows=np.append(plot.rows, rows), cells=np.vstack([plot.cells, guessed]))
        cells = self._calls.cells_of(fuller, self._points.under_blood)
        with_guesses = Departures(cells, evidence.level.offset, evidence.rule)

        at = np.unique(guessed, axis=0)
        flagged_with = np.zeros(len(at), bool)
        flagged_without = np.zeros(len(at), bool)
        for size in _BRIEF_SIZES:
            flagged_with |= evidence.strengths(size, with_guesses.windows(size, at)) >= evidence.rule.doubtful
            flagged_without |= (
                evidence.strengths(size, departures.windows(size, at)) >= evidence.rule.doubtful
            )
        return np.asarray(at[flagged_with & ~flagged_without])

    def _brief_rows(self, plot: Plot) -> Integers:
        """The rows of the unplaced calls in those brief stretches that begin and end on this plot."""
        in_brief_stretch = np.zeros(len(self._points), bool)
        for before in unplaced_stretches(plot, self._points):
            start, end = plot.rows[before : before + 2]
            in_brief_stretch[start:end] = end - start <= _MOST_BRIEF_POINTS
        return np.flatnonzero(in_brief_stretch & self._unplaced)

    def _suspects_on_a_line(self) -> Integers:
        """The rows of the unplaced calls that would be flagged, were the scan one straight line."""
        evidence = self._evidence
        rows = np.flatnonzero(self._unplaced)
        # A stretch may have some placed or uncalled points in it, up to half.
        stretch_starts = np.flatnonzero(rows[LEAST_STRETCH:] - rows[:-LEAST_STRETCH] <= 2 * LEAST_STRETCH)
        if not len(stretch_starts):
            return rows[:0]
        line = Plot.around(0, rows, scan_order_px(len(self._points))[rows], CELL_PX)
        cells = self._calls.cells_of(line, blood=np.zeros(0, bool))
        departures = Departures(cells, evidence.level.offset, evidence.rule)
        middles = stretch_starts + LEAST_STRETCH // 2
        is_suspect = np.zeros(len(middles), bool)
        for size in _LINE_SIZES:
            windows = departures.windows(size, line.cells[middles])
            is_suspect |= evidence.strengths(size, windows) >= evidence.rule.doubtful
            # A stretch that is all cancer is its own surround, so it is also held against the healthy level.
            alone = windows._replace(surround=np.zeros_like(windows.surround))
            is_suspect |= evidence.strengths(size, alone) >= evidence.rule.suspicious
        return np.asarray(rows[middles[is_suspect]])

    def _ends_of(self, rows: Integers) -> Integers:
        """The rows of the placed points just before and after each of these."""
        if not len(rows):
            return rows
        placed = np.sort(np.concatenate([plot.cells.plot.rows for plot in self._evidence.departures]))
        after = np.searchsorted(placed, rows)
        beside = np.concatenate([after - 1, after]).clip(0, len(placed) - 1)
        return np.asarray(placed[np.unique(beside)])
