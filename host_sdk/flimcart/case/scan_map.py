"""What a case keeps: each scan's map, and the operator's marks."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from flimcart.case.earlier import JudgedScan
from flimcart.case.region import Region
from flimcart.case.tissue_map import TissueMap
from flimcart.tracking.anchors import Anchor
from flimcart_findings import Coverage, Finding, Rule
from flimcart_protocol.codes import cuts_short
from flimcart_protocol.messages import Context

MAX_MARKS = 64
MAX_MARK_CHARACTERS = 60
HOST_LOST = "host_lost"  # the end of a scan that was running when its map was last stored

_NOT_IN_A_LINE = ("Cc", "Cs", "Zl", "Zp")  # Unicode's controls, surrogates, and line and paragraph breaks


@dataclass(eq=False)
class ScanMap:
    """The map of one scan, and of those that resumed it.

    Attributes:
        case, number, context: those of the first of its scans.
        numbers: of all its scans.
        measured: how many points the cart made in each of them.
        end: why the last of them ended, or None while it runs.
        points, uncalled, unplaced: how many points have come, and how many have no call or no place.
        unplaced_cancer: the cancer calls among the unplaced.
        lost: whether it began before this host was watching, so that the map lacks points.
        no_calls: why the cart gave it lifetimes only.
        finding_rule, region_threshold: the model's, as `Status` gave them.
        cut_out: the numbers of its regions that the operator says were cut out. 0 is its doubtful places.
    """

    case: str
    number: int
    context: Context
    tissue: TissueMap
    numbers: list[int] = field(default_factory=list)
    end: str | None = None
    points: int = 0
    uncalled: int = 0
    unplaced: int = 0
    unplaced_cancer: int = 0
    lost: bool = False
    measured: list[int] = field(default_factory=list)
    no_calls: str | None = None
    finding_rule: str | None = None
    region_threshold: float | None = None
    cut_out: frozenset[int] = frozenset()

    @property
    def cut_short(self) -> bool:
        """Whether it was broken off, as by a fault."""
        return self.end is not None and cuts_short(self.end)

    @property
    def lacks_tissue(self) -> bool:
        """Whether it was of tissue, and not of a dye, and this host missed its start."""
        return self.lost and self.context != "standard"

    def finding(self) -> Finding:
        """The verdict on this scan alone, with its regions, its limit and what it did not assess."""
        return self.tissue.judged().finding

    def regions(self) -> list[Region]:
        """The suspicious regions, largest first. A region that is hidden stays listed."""
        return list(self.tissue.judged().regions)

    def coverage(self) -> Coverage:
        """How much of the cavity has a call, or with no outline, of the area scanned."""
        return self.finding().coverage

    def as_known(self) -> JudgedScan:
        """The scan with its finding as last worked out, in a form that never changes."""
        return JudgedScan(self.number, self.tissue.known, self.context, self.cut_out)

    def state_terms(self, *, interrupted: bool = False) -> None:
        """Tell the map what the scan's own record means for its finding.

        `interrupted` says that the scan's end will not be heard of.
        """
        is_over = self.end is not None or interrupted
        # Once it is over, the points that still wait for their frames are missing too.
        taken = len(self.tissue.rows) if is_over else self.points
        lacks_its_first_scan = self.numbers[:1] != [self.number]
        stated: dict[str, Any] = {
            "rule": Rule.of_model(self.finding_rule, self.region_threshold),
            "is_over": is_over,
            "cut_short": self.cut_short or lacks_its_first_scan or (interrupted and self.end is None),
            "no_calls": self.no_calls,
            "lost_points": max(sum(self.measured) - taken, self.points - taken, 0),
        }
        terms = self.tissue.terms
        if any(
            getattr(terms, name) != value for name, value in stated.items()
        ):  # on most frames, none is new
            self.tissue.terms = replace(terms, **stated)


@dataclass(frozen=True)
class Mark:
    """A place that the operator marked. `TissueTracker.locate` takes its `anchor`."""

    number: int
    text: str
    anchor: Anchor
    host_ns: int  # of the frame on which it was made
    scan: int | None  # the number of the map that was showing


def misses_earlier_scans(scans: Sequence[ScanMap]) -> bool:
    """Whether a scan before the last of these maps is absent from them, wholly or in part."""
    if not scans:
        return False
    *earlier, last = scans
    known = sum(len(scan.numbers) for scan in earlier)  # a case's scans are numbered from 1, with no gap
    return known < last.number - 1 or any(scan.lacks_tissue for scan in earlier)


def is_mark_text(text: str) -> bool:
    """Whether a mark may have this text: one short line, in any script, with any kind of space or joiner."""
    breaks_line = any(unicodedata.category(character) in _NOT_IN_A_LINE for character in text)
    return len(text) <= MAX_MARK_CHARACTERS and not breaks_line
