"""One patient's scans, marks, cavity and scale, kept in step with what the cart reports."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from flimcart.case.case_finding import CaseFinding
from flimcart.case.earlier import EarlierRegion, JudgedScan, Ledger
from flimcart.case.ground.cavity import Cavity
from flimcart.case.ground.scale import Scale
from flimcart.case.judging import Judged, judge
from flimcart.case.point_rows import Row, as_rows
from flimcart.case.scan_map import (
    MAX_MARK_CHARACTERS,
    MAX_MARKS,
    Mark,
    ScanMap,
    is_mark_text,
    misses_earlier_scans,
)
from flimcart.case.snapshot import CaseSnapshot
from flimcart.case.tissue_map import TissueMap
from flimcart.stream.placement import Point
from flimcart.tracking.anchors import Anchor, Anchors, as_anchors
from flimcart_protocol.messages import Scan, Status

MISSED_POINTS = 60  # a map that lacks more of its scan's start than this is said to be lost

_CUT_WHOLE = ("surface", "specimen")  # the contexts whose regions leave the patient, and cannot be rescanned


class _Question(NamedTuple):
    """All that the case's finding is made from."""

    ledger: Ledger
    latest: JudgedScan
    running: bool
    is_partial: bool  # this host missed some of the case's scanning


class Case:
    """One patient. One thread changes it, and every other reader takes a `snapshot`.

    `scans` and `marks` are oldest first. `cavity` is the operator's outline, if there is one, and `scales`
    is by site. A scan keeps the outline and scale that it had when the next began.
    """

    def __init__(self, identifier: str | None = None) -> None:
        self.identifier = identifier
        self.scans: list[ScanMap] = []
        self.marks: list[Mark] = []
        self.cavity: Cavity | None = None
        self.scales: dict[int, Scale] = {}
        self._no_map = TissueMap()
        nothing = replace(self._no_map.known.finding, reason="Nothing has been scanned.")
        # These are kept, so that a frame costs the same however long the case has been.
        self._ledger = Ledger()
        self._question: _Question | None = None
        self._finding = CaseFinding.of(nothing, None)
        self._marks: tuple[Mark, ...] = ()
        self._lasting: tuple[Ledger, int, Anchors] | None = None  # with the count of marks

    @property
    def current(self) -> ScanMap | None:
        """The latest scan's map."""
        return self.scans[-1] if self.scans else None

    @property
    def is_empty(self) -> bool:
        """Whether it has no scan, mark, outline or scale, so that nothing would be lost with it."""
        return not (self.scans or self.marks or self.cavity or self.scales)

    def finding(self) -> CaseFinding:
        """The latest scan's finding, never better than the worst earlier region that is still open."""
        return self.snapshot().finding

    def snapshot(self, up_to: ScanMap | None = None, *, as_known: bool = False) -> CaseSnapshot:
        """The case in a form that never changes: as it stands, or as it stood at the end of one scan.

        With `as_known` nothing is worked out afresh for the latest scan, so it costs next to nothing.
        """
        if up_to is not None and up_to is not self.current:
            return self._earlier_snapshot(up_to)
        tissue = self.scans[-1].tissue if self.scans else self._no_map
        judged = tissue.known if as_known else tissue.judged()
        if len(self._marks) != len(self.marks):
            self._marks = tuple(self.marks)
        if self.scans and self._question != self._present_question():
            ledger = self.ledger()
            self.take_earlier(ledger.regions_at(self.scans[-1].as_known()), ledger, judged)
        return CaseSnapshot(self._finding, tissue.rows, judged, tissue, self._marks, self.cavity, self.scales)

    def ledger(self) -> Ledger:
        """The scans before the latest, and what has become of their regions."""
        for scan in self.scans[len(self._ledger.scans) : -1]:
            scan.tissue.judged()
            self._ledger = self._ledger.after(scan.as_known())
        return self._ledger

    def take_earlier(self, earlier: Sequence[EarlierRegion], ledger: Ledger, judged: Judged) -> None:
        """Make the case's finding from `ledger.regions_at` a finding, which any thread may have worked out.

        It is ignored unless the two are still the case's ledger and the latest scan's known finding.
        """
        question = self._present_question()
        if question.ledger is ledger and question.latest.judged is judged:
            finding = CaseFinding.of_case(ledger, question.latest, earlier, running=question.running)
            self._finding = finding.of_part_of_case() if question.is_partial else finding
            self._question = question

    def judge_afresh(self) -> None:
        """Work out every scan's finding again, in place of any that was recorded."""
        for scan in self.scans:
            scan.tissue.adopt(judge(scan.tissue.rows, scan.tissue.terms))
        self._ledger = Ledger()

    def begins_map(self, scan: Scan) -> bool:
        """Whether a scan gets a map of its own. Unless it resumes the last, tissue may have been cut."""
        current = self.current
        if current is None or current.case != scan.case:
            return True
        # A cart that is back, after another has stood in, still reports its own last scan.
        return (scan.resumes or scan.number) > current.number

    def follow_scan(self, scan: Scan, status: Status) -> None:
        """Take the cart's report of a scan. `status` says which model is calling its points."""
        begins_map = self.begins_map(scan)
        if begins_map:
            self.restate(interrupted=True)
            number = scan.resumes or scan.number
            lacks_its_start = scan.resumes is not None
            self.scans.append(ScanMap(scan.case, number, scan.context, TissueMap(), lost=lacks_its_start))
        current = self.scans[-1]
        if scan.number > max(current.numbers, default=0):
            if scan.end is not None and scan.points > MISSED_POINTS:
                current.lost = True
            if current.numbers and scan.number > current.numbers[-1] + 1:  # it was resumed unseen between
                current.lost = True
            current.numbers.append(scan.number)
            current.measured.append(0)
        if scan.number == current.numbers[-1]:
            current.end = scan.end
            current.no_calls = scan.no_calls
            if scan.end is not None:  # until then, the cart's count runs ahead of the points on their way
                current.measured[-1] = max(current.measured[-1], scan.points)
        if begins_map or current.end is None:
            current.finding_rule = status.finding_rule
            current.region_threshold = status.region_threshold

    def count(self, point: Point) -> None:
        """Count a point that has arrived. It joins its map later, once it is known where it lies."""
        scan = self.current
        if scan is None:
            return
        index = point.index or 0
        if not scan.points and index > MISSED_POINTS:
            scan.lost = True
        scan.points += 1
        if point.label is None:
            scan.uncalled += 1
        if point.scan == scan.numbers[-1]:
            scan.measured[-1] = max(scan.measured[-1], index + 1)

    def add(self, points: Sequence[tuple[Point, Anchor | None]]) -> list[bool]:
        """Put points on the latest map, each at any anchor that it has. Returns which have a place there."""
        scan = self.current
        if scan is None:
            return [False for _ in points]
        rows = as_rows([Row.of(point, anchor) for point, anchor in points])
        placed: list[bool] = scan.tissue.add(rows).tolist()
        for (point, _), is_placed in zip(points, placed, strict=True):
            if not is_placed:
                scan.unplaced += 1
                if point.label == "cancer":
                    scan.unplaced_cancer += 1
        return placed

    def restate(self, *, interrupted: bool = False) -> None:
        """Give the latest map its present terms. `interrupted` says that it will not hear its own end."""
        scan = self.current
        if scan is None:
            return
        scan.state_terms(interrupted=interrupted)
        terms = scan.tissue.terms
        if terms.cavity is not self.cavity or terms.scales is not self.scales:
            scan.tissue.terms = replace(terms, cavity=self.cavity, scales=self.scales)

    def set_scale(self, site: int, scale: Scale) -> bool:
        """Give a site its scale, in the earlier scans too if it had none.

        Returns False if it says no more than the scale that the site has, which then stays.
        """
        if site in self.scales and self.scales[site].says_the_same_as(scale):
            return False
        self.scales = self.scales | {site: scale}  # a new dict, since snapshots hold the old one
        for scan in self.scans[:-1]:
            terms = scan.tissue.terms
            if site not in terms.scales and scan.tissue.judged().pieces_on(site):
                scan.tissue.terms = replace(terms, scales=terms.scales | {site: scale})
                self._ledger = Ledger()
        return True

    def check_mark(self, text: str) -> None:
        """Raises ValueError if a mark with this text cannot be added."""
        if len(self.marks) >= MAX_MARKS or not is_mark_text(text):
            raise ValueError(
                f"a case has up to {MAX_MARKS} marks, each a line of up to {MAX_MARK_CHARACTERS} characters"
            )

    def add_mark(self, text: str, anchor: Anchor, host_ns: int) -> Mark:
        """Add a mark at an anchor that the tracker has made."""
        self.check_mark(text)
        number = len(self.marks) + 1
        scan = self.current.number if self.current else None
        mark = Mark(number, text.strip() or f"mark {number}", anchor, host_ns, scan)
        self.marks.append(mark)
        return mark

    def awaiting_word(self) -> list[tuple[int, int]]:
        """The open regions that no rescan can settle, and that the operator has not said were cut out.

        Each is its scan's number and its own, as `declare_cut_out` takes them.
        """
        earlier = self.finding().earlier
        awaiting = {
            (each.scan, each.region.number)
            for each in earlier
            if each.is_open and not each.cut_out and (each.context in _CUT_WHOLE or each.site_lost)
        }
        latest = self.current
        if latest and latest.context in _CUT_WHOLE and latest.end is not None:
            awaiting |= {(latest.number, number) for number in _numbers_in(latest) - latest.cut_out}
        # A scan's doubtful places, which are its number 0, come after its regions.
        return sorted(awaiting, key=lambda numbers: (numbers[0], numbers[1] == 0, numbers[1]))

    def declare_cut_out(self, scan: int, region: int) -> None:
        """Note that all of a region was cut out. A `region` of 0 is all of the scan's doubtful places.

        Raises ValueError if there is no such region, or if it is one of a cavity that can still be rescanned.
        """
        scan_map = next((each for each in self.scans if each.number == scan), None)
        if scan_map and scan_map.context not in _CUT_WHOLE:
            sites_lost = {
                (each.scan, each.region.number) for each in self.finding().earlier if each.site_lost
            }
            if (scan, region) not in sites_lost:
                raise ValueError(
                    f"scan {scan} is not of the surface or a specimen, and its tissue is not lost: "
                    "only a rescan settles its regions"
                )
        if scan_map is None or region not in _numbers_in(scan_map):
            raise ValueError(f"scan {scan} has no region {region}")
        if scan_map is self.current and scan_map.end is None:
            raise ValueError(f"scan {scan} is still running, and its regions may change: stop it first")
        scan_map.cut_out |= {region}
        self._ledger = Ledger()

    def lasting_anchors(self) -> Anchors:
        """What the tracker must still follow of the scans before the latest: regions, and marks."""
        ledger = self.ledger()
        if self._lasting is None or self._lasting[:2] != (ledger, len(self.marks)):
            places = [as_anchors(mark.anchor) for mark in self.marks]
            for scan in ledger.scans:
                for region in scan.judged.regions + scan.judged.doubtful:
                    places += [as_anchors(region.centre), region.path]
            self._lasting = ledger, len(self.marks), as_anchors(places)
        return self._lasting[-1]

    def _present_question(self) -> _Question:
        latest = self.scans[-1]
        return _Question(
            self.ledger(),
            latest.as_known(),
            running=not latest.tissue.is_final,
            is_partial=_is_partial(self.scans),
        )

    def _earlier_snapshot(self, scan: ScanMap) -> CaseSnapshot:
        scans = self.ledger().scans
        index = self.scans.index(scan)
        ledger = Ledger()
        for before in scans[:index]:
            ledger = ledger.after(before)
        latest = scans[index]
        tissue = scan.tissue
        finding = CaseFinding.of_case(ledger, latest, ledger.regions_at(latest))
        return CaseSnapshot(
            finding=finding.of_part_of_case() if _is_partial(self.scans[: index + 1]) else finding,
            rows=tissue.rows,
            judged=latest.judged,
            map_key=tissue,
            marks=tuple(mark for mark in self.marks if (mark.scan or 0) <= scan.number),
            cavity=tissue.terms.cavity,
            scales=tissue.terms.scales,
        )


def _is_partial(scans: Sequence[ScanMap]) -> bool:
    """Whether this host missed any scanning of tissue, up to the end of the last of these maps."""
    return scans[-1].lacks_tissue or misses_earlier_scans(scans)


def _numbers_in(scan: ScanMap) -> set[int]:
    """The numbers of a scan's regions, with 0 if it has any doubtful place."""
    judged = scan.tissue.judged()
    return {region.number for region in judged.regions + judged.doubtful}
