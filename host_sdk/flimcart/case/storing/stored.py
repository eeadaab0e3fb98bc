"""A case as plain data, for the notes in a recording, and back again.

Version 1 had no `version`, and kept only the placed points, as lists of x, y, score and lifetimes.
It had no `terms`. The `findings` came later still, in version 2: a scan that has none is judged when it is
read.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from flimcart.case.case import Case
from flimcart.case.ground.cavity import Cavity
from flimcart.case.ground.scale import Scale
from flimcart.case.judging import Judged, Terms
from flimcart.case.numbering import Spot
from flimcart.case.point_rows import ROW, Rows, make_row
from flimcart.case.scan_map import HOST_LOST, Mark, ScanMap
from flimcart.case.storing.stored_finding import pack_finding, unpack_finding
from flimcart.case.tissue_map import TissueMap
from flimcart.errors import RecordingError
from flimcart.tracking.anchors import Anchor, Anchors, as_anchors, site_of
from flimcart.tracking.stored import old_maps

VERSION = 2

Note = dict[str, Any]

# Of `ScanMap`, in every version.
_SCAN_FIELDS = (
    "case",
    "number",
    "context",
    "numbers",
    "end",
    "points",
    "uncalled",
    "unplaced",
    "unplaced_cancer",
    "lost",
)


def summary_of(case: Case) -> Note:
    """The part of a case that is small and changes often. Every note has it."""
    return {
        "version": VERSION,
        "case": case.identifier,
        "scans": [_scan_summary(scan) for scan in case.scans],
        "marks": [_pack_mark(mark) for mark in case.marks],
    }


def terms_of(case: Case) -> Note:
    """The part that is large and seldom changes: each scan's rule, outline and scales, and the case's own."""
    scans = [
        {
            "rule": scan.finding_rule,
            "ground": _pack_ground(scan.tissue.terms.cavity, scan.tissue.terms.scales),
        }
        for scan in case.scans
    ]
    return {"scans": scans, "ground": _pack_ground(case.cavity, case.scales)}


def points_of(case: Case, written: Sequence[int]) -> list[bytes]:
    """For each scan, its rows after the number that have been `written`. Later scans have had none."""
    starts = dict(enumerate(written))
    return [scan.tissue.rows[starts.get(index, 0) :].tobytes() for index, scan in enumerate(case.scans)]


def final_findings(case: Case) -> list[Judged | None]:
    """For each scan, its finding if that is of all its points and will not change by itself."""
    maps = [scan.tissue for scan in case.scans]
    return [tissue.known if tissue.terms.is_over and tissue.is_judged else None for tissue in maps]


def findings_of(finals: Sequence[Judged | None], written: Sequence[Judged | None]) -> list[list[Any]]:
    """Those `final_findings` that differ from the `written` ones, each after its scan's index.

    None withdraws a finding, as when its scan is resumed.
    """
    before = dict(enumerate(written))
    return [
        [index, None if final is None else pack_finding(final.finding) | {"rows": final.points}]
        for index, final in enumerate(finals)
        if final is not before.get(index)
    ]


def read_case(notes: list[Note], *, still_running: bool = False) -> Case:
    """A case from its notes, in order. The last has the summary, and each has some of the points.

    A scan that had not ended was lost with its host, unless it is `still_running`.
    """
    summary = notes[-1]
    is_old = "version" not in summary
    if not is_old and summary["version"] > VERSION:
        raise RecordingError("its map was stored by a later version of flimcart: update this one")
    terms: Note = next((note["terms"] for note in reversed(notes) if note.get("terms")), {"scans": []})
    terms_of_scan = dict(enumerate(terms["scans"]))
    findings = {index: finding for note in notes for index, finding in note.get("findings", ())}

    case = Case(summary["case"])
    case.cavity, case.scales = _unpack_ground(terms.get("ground"))
    case.marks += [_unpack_mark(mark, is_old=is_old) for mark in summary["marks"]]
    for index, fields in enumerate(summary["scans"]):
        is_latest = index == len(summary["scans"]) - 1
        scan = _read_scan(fields, terms_of_scan.get(index, {}), is_old=is_old)
        case.scans.append(scan)
        for points in (note["points"][index] for note in notes if index < len(note["points"])):
            scan.tissue.add(_old_rows(points) if is_old else np.frombuffer(points, ROW))
        if still_running and is_latest and scan.end is None:
            scan.points = len(scan.tissue.rows)
        else:
            scan.end = scan.end or HOST_LOST
        # What was still waiting for its frame, or was in a note that is damaged, is not on the map.
        scan.unplaced = scan.points - scan.tissue.points
        if is_latest:
            case.restate()
        else:
            scan.state_terms()
        _take_finding(scan.tissue, findings.get(index))
    return case


def _take_finding(tissue: TissueMap, packed: Note | None) -> None:
    """Give a map its recorded finding, unless a lost note has left the two out of step."""
    if packed and packed["rows"] == len(tissue.rows):
        tissue.known = Judged.of(unpack_finding(packed), tissue.rows, tissue.terms)


def _pack_mark(mark: Mark) -> Note:
    x, y = mark.anchor
    return vars(mark) | {"anchor": [x, y, mark.anchor.piece]}


def _unpack_mark(fields: Note, *, is_old: bool) -> Mark:
    anchor = _old_anchor(fields["anchor"]) if is_old else Anchor(*fields["anchor"])
    return Mark(fields["number"], fields["text"], anchor, fields["host_ns"], fields["scan"])


def _scan_summary(scan: ScanMap) -> Note:
    return {name: getattr(scan, name) for name in _SCAN_FIELDS} | {
        "numbers": list(scan.numbers),
        "measured": list(scan.measured),
        "no_calls": scan.no_calls,
        "threshold": scan.region_threshold,
        "cut_out": sorted(scan.cut_out),
        "regions": list(scan.tissue.numbering.known.items()),
        "fixed_regions": scan.tissue.numbering.fixed,
    }


def _read_scan(fields: Note, terms: Note, *, is_old: bool) -> ScanMap:
    cavity, scales = _unpack_ground(terms.get("ground"))
    scan = ScanMap(
        **{name: fields[name] for name in _SCAN_FIELDS},
        tissue=TissueMap(Terms(cavity=cavity, scales=scales)),
        measured=[0 for _ in fields["numbers"]] if is_old else fields["measured"],
        no_calls=fields.get("no_calls"),
        finding_rule=terms.get("rule"),
        region_threshold=fields["threshold"],
        cut_out=frozenset(fields.get("cut_out", ())),
    )
    numbering = scan.tissue.numbering
    for number, spot in fields["regions"]:
        numbering.known[number] = _old_spot(*spot) if is_old else Spot(*spot)
    numbering.fixed = fields.get("fixed_regions", len(numbering.known))
    return scan


def _pack_ground(cavity: Cavity | None, scales: dict[int, Scale]) -> Note:
    packed: Note = {"cavity": None, "scales": []}
    if cavity:
        packed["cavity"] = [int(cavity.outline.piece[0]), np.asarray(cavity.outline, "<f8").tobytes()]
    for site, scale in scales.items():
        samples = np.column_stack([scale.places, scale.mm_per_unit])
        packed["scales"].append([site, scale.source, samples.astype("<f8").tobytes()])
    return packed


def _unpack_ground(packed: Note | None) -> tuple[Cavity | None, dict[int, Scale]]:
    if packed is None:
        return None, {}
    cavity = None
    if packed["cavity"]:
        piece, corners = packed["cavity"]
        cavity = Cavity(Anchors(np.frombuffer(corners, "<f8").reshape(-1, 2), piece))
    scales = {}
    for site, source, samples in packed["scales"]:
        values = np.frombuffer(samples, "<f8").reshape(-1, 3)
        scales[site] = Scale(values[:, :2], values[:, 2], source)
    return cavity, scales


def _old_anchor(xy: list[float]) -> Anchor:
    anchors = old_maps.anchors(xy)
    x, y = np.ravel(anchors).tolist()
    return Anchor(x, y, anchors.piece[0])


def _old_spot(x: float, y: float, diameter: float) -> Spot:
    centre = _old_anchor([x, y])
    return Spot(site_of(centre.piece), centre[0], centre[1], diameter)


def _old_rows(points: list[list[float]]) -> Rows:
    rows = [np.zeros(0, ROW)]
    for x, y, score, *lifetimes_ns in points:
        rows.append(make_row(as_anchors(_old_anchor([x, y])), score, lifetimes_ns))
    return np.concatenate(rows)
