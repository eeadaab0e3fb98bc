"""The case's answer: the latest scan's finding, made no better than the worst earlier region that is open.

A specimen says nothing of what is left in the patient. So once the cavity has been scanned, the patient and
the specimens are answered for apart, and the case's verdict is the worse of the two.

A host that missed some of the scanning cannot know what that found, so it never answers "nothing found".
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

from flimcart.case.earlier import EarlierRegion, JudgedScan, Ledger, RegionState, is_in_patient
from flimcart.case.judging import as_sentence
from flimcart.case.region import Region
from flimcart.tracking.tissue_view import TissueView
from flimcart_findings import Cause, Finding, Verdict
from flimcart_findings.verdict import AMBIGUOUS_LEVEL
from flimcart_protocol.messages import Context

_BEST_FIRST = (Verdict.NOTHING_FOUND, Verdict.NOT_ASSESSED, Verdict.DOUBTFUL, Verdict.SUSPICIOUS)
_MENDED_BY_SCANNING = (Cause.TOO_SMALL, Cause.TOO_SPARSE, Cause.TOO_NOISY, Cause.PART_OF_CAVITY)
_FINE_SIZES_BELOW_MM = 9.95  # a smaller size is given to a tenth of a millimetre
_FINE_LIMITS_BELOW_MM = 5  # a smaller limit is given to a half


@dataclass(frozen=True, eq=False, kw_only=True)
class CaseFinding(Finding):
    """The case's answer, with the latest scan's regions and what has become of those before it.

    `verdict` and `reason` are the case's. `cause`, `limit_px`, `limit_mm`, `coverage` and `of_cavity` go with
    them: they are the patient's whenever `in_patient` is given. All other fields of `Finding` are the latest
    scan's.

    Attributes:
        scan, context: the latest scan's number and context.
        of_scan: that scan's finding by itself.
        running: whether that scan has not been judged as a whole, so that this may still change.
        earlier: the regions and doubtful places of the scans before it.
        in_patient: the answer for the patient alone, as of the last scan of the cavity. It is given if the
            latest scan was not of the patient, or if a specimen still counts against the case.
    """

    regions: tuple[Region, ...]
    doubtful: tuple[Region, ...]
    scan: int | None
    of_scan: Finding
    running: bool
    earlier: tuple[EarlierRegion, ...]
    context: Context = "cavity"
    in_patient: "CaseFinding | None" = None

    @classmethod
    def of(
        cls,
        finding: Finding,
        scan: int | None,
        earlier: Sequence[EarlierRegion] = (),
        *,
        running: bool = False,
    ) -> Self:
        """One scan's finding, made no better than the earlier regions that are open."""
        values: dict[str, Any] = {field.name: getattr(finding, field.name) for field in fields(finding)}
        own = cls(**values, scan=scan, of_scan=finding, running=running, earlier=tuple(earlier))
        verdict, worst = _worst_open(earlier)
        if _is_worse(verdict, finding.verdict):
            return replace(own, verdict=verdict, cause=None, reason=as_sentence(_open_words(worst)))
        return own

    @classmethod
    def of_case(
        cls, ledger: Ledger, latest: JudgedScan, earlier: Sequence[EarlierRegion], *, running: bool = False
    ) -> Self:
        """The answer after a scan. `ledger` has those before it, and `earlier` is their `regions_at` it."""
        own = cls.of(latest.judged.finding, latest.number, earlier, running=running)
        own = replace(own, context=latest.context)
        outside = [region for region in earlier if not is_in_patient(region.context)]
        verdict, worst = _worst_open(outside)
        last = next((scan for scan in (latest, *reversed(ledger.scans)) if scan.in_patient), None)
        if last is None or last.context != "cavity" or (last is latest and not worst):
            return own

        before = [each for each in earlier if is_in_patient(each.context) and each.scan < last.number]
        patient = cls.of(last.judged.finding, last.number, before, running=running and last is latest)
        own = replace(
            own,
            in_patient=patient,
            limit_px=patient.limit_px,
            coverage=patient.coverage,
            of_cavity=patient.of_cavity,
        )
        # The first of the worst answers is the case's.
        answers = [(patient.verdict, patient.reason)]
        if latest.context == "specimen" and _counts_against(latest, ledger.last_assessed_cavity(latest)):
            answers.append((own.scan_verdict, f"On the specimen: {_as_clause(own.scan_reason)}."))
        if worst:
            answers.append((verdict, as_sentence(_open_words(worst))))
        verdict, reason = max(answers, key=lambda answer: _BEST_FIRST.index(answer[0]))
        cause = patient.cause if verdict == patient.verdict else None
        return replace(own, verdict=verdict, reason=reason, cause=cause)

    def of_part_of_case(self) -> Self:
        """This answer, from a host that missed some of the case. Bad news stands, and good news does not."""
        patient = self.in_patient.of_part_of_case() if self.in_patient else None
        if self.verdict != Verdict.NOTHING_FOUND:
            return replace(self, in_patient=patient)
        return replace(
            self,
            in_patient=patient,
            verdict=Verdict.NOT_ASSESSED,
            cause=Cause.PART_OF_CASE,
            reason="Nothing was found, but this host missed part of the case, which may have shown cancer.",
        )

    @property
    def scan_verdict(self) -> Verdict:
        """The verdict on the latest scan alone."""
        return self.of_scan.verdict

    @property
    def scan_reason(self) -> str:
        """The reason for `scan_verdict`."""
        return self.of_scan.reason

    @property
    def limit_mm(self) -> float | None:
        """The limit in millimetres, or None with no limit or no scale."""
        return (self.in_patient or self.of_scan).limit_mm

    @cached_property
    def line(self) -> str:
        """The verdict in a surgeon's words, such as "Nothing found over 3 mm, in 85% of the cavity"."""
        return self.line_at(1.0)

    def line_at(self, zoom: float) -> str:
        """`line`, for a picture that has this many pixels to a tissue unit. It matters only with no scale."""
        return "  |  ".join(words for _, words in self.answers_at(zoom))

    def answers_at(self, zoom: float) -> tuple[tuple[Verdict, str], ...]:
        """The parts of `line_at`, each with its verdict: any specimen's, and then the patient's."""
        patient = self.in_patient
        if patient is not None:
            # The zoom is of the latest scan's tissue.
            words = patient._case_words(zoom if patient.scan == self.scan else 1.0) + self._cut_out_words()
            specimen = self._specimen_answer(zoom)
            if specimen is None:
                return ((patient.verdict, words),)
            return specimen, (patient.verdict, f"Patient - {words}")
        words = self._case_words(zoom)
        if self.context != "specimen":
            return ((self.verdict, words + self._cut_out_words()),)
        if self.verdict != self.scan_verdict:
            return (self.scan_verdict, f"Specimen - {self._scan_words(zoom)}"), (self.verdict, words)
        return ((self.verdict, f"Specimen - {words}"),)

    def seen_in(self, view: TissueView | None) -> Self:
        """The same finding, with each region's place in this view."""
        return replace(
            self,
            regions=tuple(region.seen_in(view) for region in self.regions),
            doubtful=tuple(place.seen_in(view) for place in self.doubtful),
            earlier=tuple(replace(earlier, region=earlier.region.seen_in(view)) for earlier in self.earlier),
        )

    def _specimen_answer(self, zoom: float) -> tuple[Verdict, str] | None:
        """The latest scan if it is of a specimen, or an earlier specimen's region if that is worse."""
        verdict, worst = _worst_open([each for each in self.earlier if not is_in_patient(each.context)])
        if self.context == "specimen" and not _is_worse(verdict, self.scan_verdict):
            return self.scan_verdict, f"Specimen - {self._scan_words(zoom)}"
        if worst:
            return verdict, f"Specimen - {verdict.capitalize()}: {_open_words(worst)}"
        return None

    def _cut_out_words(self) -> str:
        """What good news must not leave out: the regions that no rescan has settled."""
        gone = [each for each in self.earlier if each.state == RegionState.CUT_OUT and not each.doubtful]
        if not gone or self.verdict != Verdict.NOTHING_FOUND:
            return ""
        if any(each.context == "specimen" for each in gone):
            return "; the specimen was suspicious"
        return f"; {_count(len(gone), 'earlier region')} cut out"

    def _case_words(self, zoom: float) -> str:
        """The latest scan and the earlier regions together."""
        if self.cause == Cause.PART_OF_CASE:
            own = _as_clause(self._scan_words(zoom))
            return f"Not assessed: this host missed part of the case; in scan {self.scan}, {own}"
        if self.verdict != self.scan_verdict:
            _, worst = _worst_open(self.earlier)
            return f"{self.verdict.capitalize()}: {_open_words(worst)}"
        line = self._scan_words(zoom)
        regions = [each for each in self.earlier if not each.doubtful]
        still_open = [each for each in regions if each.is_open and not each.continued]
        if still_open:
            return f"{line}; {_open_words(still_open)}"
        rescanned_now = [each for each in regions if each.by_scan == self.scan]
        settled = [each for each in rescanned_now if each.state == RegionState.NOTHING_FOUND]
        if settled and self.cause == Cause.PART_OF_CAVITY:
            what = settled[0].name if len(settled) == 1 else _count(len(settled), "earlier region")
            extent = f"this scan took in only {self._extent}"
            return f"{what.capitalize()}: {settled[0].words}{self._over_limit(zoom)}; {extent}"
        if settled and self.verdict == Verdict.NOTHING_FOUND:
            return f"{line}; {_count(len(settled), 'earlier region')} rescanned"
        return line

    def _scan_words(self, zoom: float) -> str:
        """The latest scan by itself."""
        scan = self.of_scan
        if scan.verdict == Verdict.SUSPICIOUS:
            largest = self.regions[0]
            size = size_words(largest.diameter_mm, largest.diameter * zoom)
            count = "1 region of" if len(self.regions) == 1 else f"{len(self.regions)} regions, the largest"
            return f"Suspicious: {count} {size}; assessed {self._extent}"
        if scan.reason == AMBIGUOUS_LEVEL:
            return "Doubtful all over: outline the cavity, and scan healthy tissue outside it too"
        if scan.verdict == Verdict.DOUBTFUL:
            places = "1 place needs" if len(self.doubtful) == 1 else f"{len(self.doubtful)} places need"
            return f"Doubtful: {places} another pass"
        if scan.verdict == Verdict.NOTHING_FOUND:
            found = "So far, nothing found" if self.running else "Nothing found"
            return f"{found}{self._over_limit(zoom)}, in {self._extent}"
        if self.running and (scan.cause in _MENDED_BY_SCANNING or not scan.coverage.area_px):
            return "Scanning: too little so far to judge"
        return f"Not assessed: {_as_clause(scan.reason)}"

    @property
    def _extent(self) -> str:
        """How much the latest scan assessed. It is rounded down, so that 100% leaves nothing out."""
        whole = "the cavity" if self.of_scan.of_cavity else "the area scanned"
        return f"{int(100 * self.of_scan.coverage.called)}% of {whole}"

    def _over_limit(self, zoom: float) -> str:
        scan = self.of_scan
        return "" if scan.limit_px is None else f" over {_limit_words(scan.limit_mm, scan.limit_px * zoom)}"


def size_words(mm: float | None, px: float) -> str:
    """A region's size, no finer than it is known: in millimetres, or with no scale to the nearest 5 px."""
    if mm is None:
        return f"{max(5 * round(px / 5), 5)} px (no scale)"
    return f"{mm:.1f} mm" if mm < _FINE_SIZES_BELOW_MM else f"{mm:.0f} mm"


def _limit_words(mm: float | None, px: float) -> str:
    """A limit, rounded up, since a smaller one would claim more than the scan showed."""
    if mm is None:
        return f"{10 * math.ceil(px / 10)} px (no scale)"
    step_mm = 0.5 if mm < _FINE_LIMITS_BELOW_MM else 1
    return f"{step_mm * math.ceil(mm / step_mm):g} mm"


def _is_worse(verdict: Verdict, other: Verdict) -> bool:
    return _BEST_FIRST.index(verdict) > _BEST_FIRST.index(other)


def _worst_open(earlier: Sequence[EarlierRegion]) -> tuple[Verdict, list[EarlierRegion]]:
    """The verdict that the open ones among these hold the case to, and those that do so."""
    still_open = [each for each in earlier if each.is_open]
    regions = [each for each in still_open if not each.doubtful]
    if regions:
        return Verdict.SUSPICIOUS, regions
    if still_open:
        return Verdict.DOUBTFUL, still_open
    return Verdict.NOTHING_FOUND, []


def _counts_against(specimen: JudgedScan, cavity: JudgedScan | None) -> bool:
    """Whether the latest scan, of a specimen, has a finding that is not yet answered for."""
    judged = specimen.judged
    if judged.finding.verdict not in (Verdict.SUSPICIOUS, Verdict.DOUBTFUL):
        return False
    numbers = {region.number for region in judged.regions + judged.doubtful}
    return cavity is None or not numbers <= specimen.cut_out


def _open_words(still_open: Sequence[EarlierRegion]) -> str:
    """Some open regions in a clause. One that a later region continues is not counted beside that."""
    counted = [each for each in still_open if not each.continued] or still_open
    first = counted[0]
    if len(counted) == 1:
        return f"{first.name} is {first.words}"
    what = _count(len(counted), "earlier doubtful place" if first.doubtful else "earlier region")
    if all(each.context == "specimen" or each.site_lost for each in counted):
        return f"{what} cannot be rescanned, and are not noted as cut out"
    if any(each.state == RegionState.STILL_SUSPICIOUS or each.too_thinly for each in counted):
        return f"{what} are not settled"
    return f"{what} are not rescanned"


def _as_clause(sentence: str) -> str:
    return f"{sentence[0].lower()}{sentence[1:].rstrip('.')}"


def _count(count: int, thing: str) -> str:
    return f"{count} {thing}" if count == 1 else f"{count} {thing}s"
