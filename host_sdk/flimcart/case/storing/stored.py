"""A case as plain data, for the notes in a recording, and back again.

Version 1 had no `version`, and kept only the placed points, as lists of x, y, score and lifetimes.
It had no `terms`.
"""

from typing import Any

import numpy as np

from flimcart.case.case import Case, state_terms
from flimcart.case.ground.cavity import Cavity
from flimcart.case.ground.scale import Scale
from flimcart.case.judging import Terms
from flimcart.case.numbering import Spot
from flimcart.case.point_rows import ROW, Rows, make_row
from flimcart.case.scan_map import HOST_LOST, Mark, ScanMap
from flimcart.case.tissue_map import TissueMap
from flimcart.errors import RecordingError
from flimcart.tracking.anchors import Anchor, Anchors, as_anchors, site_of
from flimcart.tracking.stored import old_maps

VERSION = 2

Note = dict[str, Any]

_SCAN_FIELDS = (
    *("case", "number", "context", "numbers", "end"),
    *("points", "uncalled", "unplaced", "unplaced_cancer", "lost"),
)


def summary_of(case: Case) -> Note:
    """What changes often, but for the points. Every note has it."""
    return {
        "version": VERSION,
        "case": case.identifier,
        "scans": [_scan_summary(scan) for scan in case.scans],
        "marks": [vars(mark) | {"anchor": [*mark.anchor, mark.anchor.piece]} for mark in case.marks],
    }


def terms_of(case: Case) -> Note:
    """What is large, and seldom changes: each scan's rule, outline and scales, and the case's own."""
    scans = [
        {
            "rule": scan.finding_rule,
            "ground": _pack_ground(scan.tissue.terms.cavity, scan.tissue.terms.scales),
        }
        for scan in case.scans
    ]
    return {"scans": scans, "ground": _pack_ground(case.cavity, case.scales)}


def points_of(case: Case, written: list[int]) -> list[bytes]:
    """For each scan, the rows after those that have been `written`."""
    starts = written + [0] * (len(case.scans) - len(written))
    return [scan.tissue.rows[start:].tobytes() for scan, start in zip(case.scans, starts, strict=True)]


def read_case(notes: list[Note], *, still_running: bool = False) -> Case:
    """From a case's notes, in order. The last has the summary, and each has some of the points.

    A scan that had not ended was lost with its host, unless it is `still_running`.
    """
    summary = notes[-1]
    is_old = "version" not in summary
    if not is_old and summary["version"] > VERSION:
        raise RecordingError("its map was stored by a later version of flimcart: update this one")
    terms: Note = next((note["terms"] for note in reversed(notes) if note.get("terms")), {"scans": []})
    case = Case(summary["case"])
    case.cavity, case.scales = _unpack_ground(terms.get("ground"))
    for mark in summary["marks"]:
        anchor = _old_anchor(mark["anchor"]) if is_old else Anchor(*mark["anchor"])
        case.marks.append(Mark(**mark | {"anchor": anchor}))
    for index, fields in enumerate(summary["scans"]):
        own_terms = terms["scans"][index] if index < len(terms["scans"]) else {}
        scan = _read_scan(fields, own_terms, is_old=is_old)
        for note in notes:
            if index < len(note["points"]):
                points = note["points"][index]
                scan.tissue.add(_old_rows(points) if is_old else np.frombuffer(points, ROW))
        if still_running and scan.end is None and fields is summary["scans"][-1]:
            scan.points = len(scan.tissue.rows)
        else:
            scan.end = scan.end or HOST_LOST
        # What was still waiting for its frame, or was in a note that is damaged, is not on the map.
        scan.unplaced = scan.points - scan.tissue.points
        state_terms(scan)
        case.scans.append(scan)
    return case


def _scan_summary(scan: ScanMap) -> Note:
    return {name: getattr(scan, name) for name in _SCAN_FIELDS} | {
        "numbers": list(scan.numbers),
        "measured": list(scan.measured),
        "no_calls": scan.no_calls,
        "threshold": scan.region_threshold,
        "cut_out": sorted(scan.cut_out),
        "regions": list(scan.tissue.numbering.known.items()),
    }


def _read_scan(fields: Note, terms: Note, *, is_old: bool) -> ScanMap:
    cavity, scales = _unpack_ground(terms.get("ground"))
    scan = ScanMap(
        **{name: fields[name] for name in _SCAN_FIELDS},
        tissue=TissueMap(Terms(cavity=cavity, scales=scales)),
        measured=[0] * len(fields["numbers"]) if is_old else fields["measured"],
        no_calls=fields.get("no_calls"),
        finding_rule=terms.get("rule"),
        region_threshold=fields["threshold"],
        cut_out=frozenset(fields.get("cut_out", ())),
    )
    for number, spot in fields["regions"]:
        scan.tissue.numbering.known[number] = _old_spot(*spot) if is_old else Spot(*spot)
    return scan


def _pack_ground(cavity: Cavity | None, scales: dict[int, Scale]) -> Note:
    return {
        "cavity": cavity and [int(cavity.outline.piece[0]), np.asarray(cavity.outline, "<f8").tobytes()],
        "scales": [
            [site, scale.source, np.column_stack([scale.places, scale.mm_per_unit]).astype("<f8").tobytes()]
            for site, scale in scales.items()
        ],
    }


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
    return Spot(site_of(centre.piece), *centre, diameter)


def _old_rows(points: list[list[float]]) -> Rows:
    rows = [make_row(as_anchors(_old_anchor([x, y])), score, rest) for x, y, score, *rest in points]
    return np.concatenate([np.zeros(0, ROW), *rows])
