"""All that a report says, as plain data: report.json, of which the page and the DICOM files are made."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from flimcart.case.case import Case
from flimcart.case.case_finding import CaseFinding
from flimcart.case.region import Region
from flimcart.case.scan_map import Mark, ScanMap
from flimcart.drawing.captions import Picture
from flimcart.drawing.gauge import read_view
from flimcart.recording.reader import Recording
from flimcart.recording.timeline import shown_in
from flimcart_tools.theatre.report.history import read_history
from flimcart_tools.theatre.report.instruments import instruments
from flimcart_tools.theatre.report.pictures import draw_scan, replay_for_pictures
from flimcart_tools.theatre.report.timeline import Event, read_timeline

FORMAT = 1

_LEAST_SHARE = 0.9  # of a map in its picture, or of its points placed; less is worth a warning

_RESTORED_BEFORE_S = -1  # anything dated this long before the recording's start came from an earlier one

Fields = dict[str, Any]


@dataclass(frozen=True)
class Report:
    """docs/report.md describes `contents`. `pictures` has one entry for each of its `scans`."""

    contents: Fields
    pictures: list[Picture | None]


def read_report(path: Path, *, afresh: bool = False) -> Report:
    with Recording(path) as recording:
        return _Reporter(recording, afresh=afresh).report()


class _Reporter:
    def __init__(self, recording: Recording, *, afresh: bool) -> None:
        self._recording = recording
        self._afresh = afresh
        self._history = read_history(recording)
        self._recorded, self._best_frames = replay_for_pictures(recording, afresh=afresh)
        self._last_shown = {shown.scan: shown for shown, _ in shown_in(recording)}

    def report(self) -> Report:
        recording = self._recording
        history = self._history
        cases = self._recorded.cases
        scans = [(case, scan) for case in cases for scan in case.scans]
        pictures = [self._picture(case, scan) for case, scan in scans]
        marks = [mark for case in cases for mark in case.marks]
        events = read_timeline(recording)
        events += [Event(mark.host_ns, "mark", f"Mark {mark.number}: {mark.text}") for mark in marks]
        contents = {
            "format": FORMAT,
            "software": f"flimcart {metadata.version('flimcart')}",
            "research_only": True,
            "simulated": history.simulated,
            "recording": recording.path.name,
            "recorded_utc": recording.opening.created_utc or None,
            "identity": asdict(recording.identity),
            "cart": {"serial": recording.info.serial, "firmware": recording.info.firmware_version},
            "wavelengths_nm": list(recording.info.wavelengths_nm),
            "verdict": cases[0].finding().verdict if len(cases) == 1 else None,
            "cases": [self._case(case) for case in cases],
            "scans": [self._scan(case, scan) for case, scan in scans],
            "marks": [self._mark(mark) for mark in marks],
            "timeline": [
                {"time_s": self._time_s(event.host_ns), "kind": event.kind, "text": event.text}
                for event in sorted(events, key=lambda event: event.host_ns)
            ],
            "losses": history.losses,
            "instruments": instruments(recording, self._recorded.scans.values()),
            "flaws": list(self._flaws()),
        }
        return Report(contents, pictures)

    def _time_s(self, host_ns: int) -> float | None:
        """Seconds from the recording's start. None for what was restored from an earlier recording."""
        seconds = (host_ns - self._recording.started_host_ns) / 1e9
        return round(max(seconds, 0), 2) if seconds > _RESTORED_BEFORE_S else None

    def _picture(self, case: Case, scan: ScanMap) -> Picture | None:
        best = self._best_frames.get(scan)
        if best is None:
            return None
        return draw_scan(self._recording, case, scan, best, simulated=self._history.simulated)

    def _zoom(self, case: Case, scan: ScanMap) -> float:
        """The pixels of the scan's picture in one unit of the map, in which sizes are then stated."""
        best = self._best_frames.get(scan)
        return read_view(case.snapshot(up_to=scan), best.view if best else None).zoom

    def _flaws(self) -> Iterator[str]:
        for flaw in self._recording.flaws():
            yield f"The recording is flawed: {flaw}."
        if len(self._recorded.cases) > 1:
            yield f"This file holds {len(self._recorded.cases)} cases, which may be different patients."

    def _case(self, case: Case) -> Fields:
        finding = case.finding()
        return {
            "case": case.identifier or self._recording.info.status.case,
            "verdict": finding.verdict,
            "reason": finding.reason,
            "line": finding.line_at(self._zoom(case, case.current)) if case.current else finding.line,
            "earlier_regions": [
                {
                    "scan": each.scan,
                    "region": None if each.doubtful else each.region.number,
                    "diameter_mm": _rounded(each.region.diameter_mm),
                    "state": each.state,
                    "words": each.words,
                    "rescanned_share": round(each.rescanned_share, 3),
                    "by_scan": each.by_scan,
                }
                for each in finding.earlier
            ],
        }

    def _mark(self, mark: Mark) -> Fields:
        return {
            "mark": mark.number,
            "scan": mark.scan,
            "time_s": self._time_s(mark.host_ns),
            "text": mark.text,
        }

    def _scan(self, case: Case, scan: ScanMap) -> Fields:
        """One map: a scan, and those that resumed it."""
        best = self._best_frames.get(scan)
        finding = CaseFinding.of(scan.finding(), scan.number).seen_in(best.view if best else None)
        zoom = self._zoom(case, scan)
        keys = [(scan.case, number) for number in scan.numbers if (scan.case, number) in self._recorded.scans]
        sweeps = [
            {
                "time_s": self._time_s(self._recorded.scans[key].host_ns),
                "seconds": round(self._history.of_scan[key].seconds, 2),
                "end": self._history.of_scan[key].end,
            }
            for key in keys
        ]
        outcomes: Counter[str] = Counter()
        for key in keys:
            outcomes += self._history.of_scan[key].outcomes  # which leaves out counts of 0
        return {
            "case": scan.case,
            "scan": scan.number,
            "context": scan.context,
            "verdict": finding.verdict,
            "cause": finding.cause,
            "reason": finding.reason,
            "line": finding.line_at(zoom),
            "limit_px": _scaled(finding.limit_px, zoom),
            "limit_mm": _rounded(finding.limit_mm),
            "regions": [
                _region(each, zoom) for each in sorted(finding.regions, key=lambda each: each.number)
            ],
            "doubtful": [_region(each, zoom) for each in finding.doubtful],
            "unassessed": [
                {
                    "why": each.why,
                    "diameter_px": _rounded(each.diameter * zoom),
                    "diameter_mm": _scaled(each.diameter, finding.mm_per_px),
                }
                for each in finding.unassessed
            ],
            "coverage": {
                "of": "cavity" if finding.of_cavity else "area_scanned",
                "called": finding.coverage.called,
                "no_call": finding.coverage.no_call,
                "gaps": finding.coverage.gaps,
            },
            "points": {
                "measured": max(outcomes.total(), scan.points),
                "placed": scan.tissue.points,
                "unplaced_cancer": scan.unplaced_cancer,
                "outcomes": dict(outcomes),
            },
            "sweeps": sweeps,
            "picture_time_s": self._time_s(best.host_ns) if best else None,
            "caveats": list(self._caveats(case, scan, finding, outcomes)),
        }

    def _caveats(
        self, case: Case, scan: ScanMap, finding: CaseFinding, outcomes: Counter[str]
    ) -> Iterator[str]:
        """Each reason to read the scan's finding with care, as a sentence."""
        first = self._recorded.scans.get((scan.case, scan.number))
        if self._afresh:
            yield "This finding was worked out afresh, and may differ from what was shown during the case."
        if first is None or first.first_index:
            yield "This scan began before the recording did."
        calls = outcomes["healthy"] + outcomes["cancer"]
        if first and calls == 0:
            why = first.status.no_calls
            if first.status.scan and first.status.scan.no_calls:
                why = first.status.scan.no_calls
            if why:
                yield f"The cart gave no calls: {why.rstrip('.')}."
        elif first and first.status.finding_rule is None:
            yield "The model is of an earlier format, so the finding rests on scores alone: see the picture."
        if not (self._recording.frames_host_ns or scan.tissue.points):
            yield "There is no video to place its points on."
        elif scan.tissue.points < _LEAST_SHARE * outcomes.total():
            placed = scan.tissue.points / outcomes.total()
            yield f"Only {placed:.0%} of the points could be placed on the tissue."
        if finding.unplaced_suspect:
            yield "Some points that could not be placed look like cancer."
        best = self._best_frames.get(scan)
        if best and best.shown_points < _LEAST_SHARE * scan.tissue.points:
            yield (
                f"No frame shows the whole map, and this one shows about "
                f"{best.shown_points / scan.tissue.points:.0%}. The table lists every region."
            )
        shown = self._last_shown.get(scan.number)
        if shown and shown.verdict != case.snapshot(up_to=scan).finding.verdict:
            yield f"During the case, the screen last said: {shown.finding}."


def _region(region: Region, zoom: float) -> Fields:
    seen = region.on_screen
    outline_px = seen.outline_px[np.isfinite(seen.outline_px).all(axis=1)] if seen else None
    return {
        "region": region.number or None,
        "diameter_mm": _rounded(region.diameter_mm),
        "diameter_px": _rounded(region.diameter * zoom),
        "open": region.is_open,
        "points": region.points,
        "cancer_points": region.cancer_points,
        "lifetimes_ns": [_rounded(each) for each in region.lifetimes_ns],
        "outline_px": None if outline_px is None else np.asarray(outline_px).round(1).tolist(),
    }


def _rounded(value: float | None) -> float | None:
    return None if value is None or not np.isfinite(value) else round(float(value), 2)


def _scaled(value: float | None, factor: float | None) -> float | None:
    return None if value is None or factor is None else _rounded(value * factor)
