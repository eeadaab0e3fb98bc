"""Keeps a case's finding up with its latest scan, on a thread of its own, so that no frame waits for it.

A search costs as much as several frames, and most new points change next to nothing. So the new points are
looked over every PERIOD_NS, and the scan is searched then only if they are news: a run of high scores outside
any region, another pass over a doubtful place, a large share of the scan, or a pause. Otherwise it is
searched every QUIET_PERIOD_NS.

A search is started at one frame and taken up at the first frame LAG_NS later. That goes by the frames' own
times, so a replay gives the same findings at the same frames however fast it is played. The last search
of a scan, which the operator is waiting for, is taken up at the very next frame.
"""

import math
import threading
import time
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from flimcart.case.case import Case
from flimcart.case.earlier import EarlierRegion
from flimcart.case.judging import Judged, judge
from flimcart.case.point_rows import Rows
from flimcart.case.region import Region
from flimcart.case.tissue_map import TissueMap
from flimcart.errors import FlimcartError
from flimcart.threads import start_thread

LAG_NS = 200_000_000
PERIOD_NS = 400_000_000
QUIET_PERIOD_NS = 2_000_000_000

_LAST_WAIT_S = 0.05  # from the start of the last search, after which no frame waits for it
_FEW_POINTS = 240  # so short a scan is judged at its end with no thread
# A longer scan than these is searched less often, so that the thread's load stays the same.
_POINTS_A_PERIOD = 12_000
_POINTS_A_QUIET_PERIOD = 7_200
_LARGE_SHARE = 0.15  # of the points that have been searched
_RUN_POINTS = 8
_HIGH_SCORE = 0.5  # a run's median, at odds of four to one for cancer


class _Search:
    """One search of a case's latest scan. Its thread owns `judged`, `earlier` and `error` until `done`."""

    def __init__(self, case: Case, frame_ns: int, *, is_last: bool) -> None:
        self.tissue = case.scans[-1].tissue
        self.known_before = self.tissue.known
        self.ledger = case.ledger()
        self.began_ns = frame_ns
        self.is_last = is_last
        self.due_s = time.monotonic() + (_LAST_WAIT_S if is_last else LAG_NS / 1e9)
        self.done = threading.Event()
        self.judged = self.known_before
        self.earlier: Sequence[EarlierRegion] = ()
        self.error: FlimcartError | None = None
        self._scan = case.scans[-1].as_known()
        self._rows = self.tissue.rows
        self._terms = self.tissue.terms
        start_thread("finding", self._run, self._fail)

    def _run(self) -> None:
        self.judged = judge(self._rows, self._terms)
        self.earlier = self.ledger.regions_at(self._scan._replace(judged=self.judged))
        self.done.set()

    def _fail(self, error: FlimcartError) -> None:
        self.error = error
        self.done.set()


class RunningSearch:
    """Decides when to search, and takes up the results.

    With `patient`, as for a recording, a frame does wait for a search that is late.
    """

    def __init__(self, *, patient: bool) -> None:
        self._patient = patient
        self._search: _Search | None = None
        self._searched_ns: int | None = None
        self._looked_ns: int | None = None
        self._looked_rows = 0

    def step(self, case: Case, frame_ns: int, *, is_complete: bool) -> None:
        """Call once a frame. `is_complete` says that no more points will join the case's latest scan.

        Raises FlimcartError if a search has failed.
        """
        search = self._search
        if search and (search.is_last or _since(search.began_ns, frame_ns) >= LAG_NS):
            self._take_up(search, case)
        if case.current is None or case.current.tissue.is_judged:
            return
        if is_complete and len(case.current.tissue.rows) <= _FEW_POINTS:
            case.current.tissue.judged()
        elif is_complete:
            # A search from before the end is left to finish by itself.
            if self._search is None or not self._search.is_last:
                self._search = _Search(case, frame_ns, is_last=True)
        elif self._search is None and self._is_due(case.current.tissue, frame_ns):
            self._search = _Search(case, frame_ns, is_last=False)
            self._searched_ns = frame_ns

    def _is_due(self, tissue: TissueMap, frame_ns: int) -> bool:
        if tissue.terms.is_over:  # its last points are on their way, and the last search is for all of them
            return False
        rows = tissue.rows
        if _since(self._looked_ns, frame_ns) < PERIOD_NS * max(len(rows) / _POINTS_A_PERIOD, 1):
            return False
        has_paused = len(rows) == self._looked_rows
        self._looked_ns = frame_ns
        self._looked_rows = len(rows)
        quiet_ns = QUIET_PERIOD_NS * max(len(rows) / _POINTS_A_QUIET_PERIOD, 1)
        if has_paused or _since(self._searched_ns, frame_ns) >= quiet_ns:
            return True
        return tissue.known.terms != tissue.terms or _is_news(rows, tissue.known)

    def _take_up(self, search: _Search, case: Case) -> None:
        # Frames that come in real time have used the lag up already. Only quicker ones wait.
        left_s = max(search.due_s - time.monotonic(), 0)
        if not search.done.wait(None if self._patient else left_s):
            return
        self._search = None
        if search.error:
            raise search.error
        # The application may have asked for a later finding since, or the scan or the case may be another.
        is_latest = case.current is not None and case.current.tissue is search.tissue
        if is_latest and search.tissue.known is search.known_before:
            search.tissue.adopt(search.judged)
            case.take_earlier(search.earlier, search.ledger, search.tissue.known)


def _since(then_ns: int | None, frame_ns: int) -> float:
    return math.inf if then_ns is None else abs(frame_ns - then_ns)


def _is_news(rows: Rows, known: Judged) -> bool:
    """Whether the rows that a finding has not taken in might well change it."""
    if len(rows) - known.points >= _LARGE_SHARE * known.points:
        return True
    # A run may have begun just before the last search.
    recent = rows[max(known.points - _RUN_POINTS // 2, 0) :]
    calls = recent[np.isfinite(recent["score"])]
    if len(calls) < _RUN_POINTS:
        return False
    if np.count_nonzero(_lie_in(calls, known.doubtful)) >= _RUN_POINTS:
        return True
    is_high = calls["score"] > _HIGH_SCORE
    if is_high.any():
        is_high &= ~_lie_in(calls, known.regions)
    high_in_run = np.convolve(is_high, np.ones(_RUN_POINTS), "valid")
    return bool(high_in_run.max() > _RUN_POINTS / 2)


def _lie_in(rows: Rows, regions: Sequence[Region]) -> NDArray[np.bool_]:
    inside = np.zeros(len(rows), bool)
    for region in regions:
        inside |= (rows["piece"] == region.piece) & region.contains(rows["xy"])
    return inside
