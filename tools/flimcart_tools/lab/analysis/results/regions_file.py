"""Each scan's finding, and the JSON of `flimcart analyze --regions`."""

from dataclasses import replace
from typing import Any

import numpy as np

from flimcart_findings import Area, Finding, Region, Unassessed, find, is_cancer
from flimcart_tools.lab.analysis.blocks import LOST, Analysis
from flimcart_tools.lab.analysis.results.kept_points import KeptPoints
from flimcart_tools.lab.places.placing import STILL_CAMERA


def findings_of(analysis: Analysis, kept: KeptPoints) -> dict[int, Finding]:
    """By scan. Each is judged by itself, under the rule that the overlay uses."""
    findings = {}
    for scan, rows in kept.scans.items():
        lost = kept.status[rows] == LOST
        finding = analysis.recorded_finding(scan) or find(
            kept.points(rows[~lost]),
            analysis.rule(scan),
            mm_per_px=analysis.mm_per_px(scan),
            cavity=analysis.cavity(scan),
            cut_short=analysis.is_cut_short(scan),
            lost_points=int(lost.sum()),
        )
        if _assumes_still_camera(analysis):
            finding = replace(finding, reason=f"{finding.reason} With no tracking, {STILL_CAMERA}.")
        findings[scan] = finding
    return findings


def regions_of(analysis: Analysis, kept: KeptPoints, findings: dict[int, Finding]) -> dict[str, Any]:
    """The file's contents. An empty list of regions says nothing by itself: the verdicts do."""
    called = np.isfinite(kept.scores)
    placed = np.isfinite(kept.xy_px[:, 0])
    contents: dict[str, Any] = {
        "simulated": analysis.simulated,
        "points": analysis.points,
        "still_camera_assumed": _assumes_still_camera(analysis),
        "called_points": int(called.sum()),
        "placed_calls": int((called & placed).sum()),
        "unplaced_cancer_calls": int((is_cancer(kept.scores) & ~placed).sum()),
        "findings": [_finding(scan, finding) for scan, finding in findings.items()],
        "regions": [],
        "doubtful": [],
        "unassessed": [],
    }
    for scan, finding in findings.items():
        contents["regions"] += [_area(scan, finding, area) for area in finding.regions]
        contents["doubtful"] += [_area(scan, finding, area) for area in finding.doubtful]
        contents["unassessed"] += [_area(scan, finding, area) for area in finding.unassessed]
    return contents


def _assumes_still_camera(analysis: Analysis) -> bool:
    placed = analysis.placed()
    return placed is not None and placed.still_camera


def _finding(scan: int, finding: Finding) -> dict[str, Any]:
    return {
        "scan": scan,
        "verdict": finding.verdict.value,
        "reason": finding.reason,
        "limit_px": None if finding.limit_px is None else round(finding.limit_px, 1),
        "limit_mm": None if finding.limit_mm is None else round(finding.limit_mm, 2),
        "cause": finding.cause.value if finding.cause else None,
        "mm_per_px": finding.mm_per_px,
        "assessed_share": round(finding.coverage.called, 3),
        "area_px": round(finding.coverage.area_px),
        "unplaced_calls": finding.unplaced_points,
    }


def _area(scan: int, finding: Finding, area: Area) -> dict[str, Any]:
    described: dict[str, Any] = {
        "scan": scan,
        "piece": area.piece,
        "x_px": round(area.centre[0], 1),
        "y_px": round(area.centre[1], 1),
        "diameter_px": round(area.diameter, 1),
    }
    if isinstance(area, Unassessed):
        described["why"] = area.why
    if isinstance(area, Region):
        described |= {
            "points": area.points,
            "cancer_points": area.cancer_points,
            "mean_score": round(area.mean_score, 4),
            "lifetimes_ns": np.round(area.lifetimes_ns, 4).tolist(),
            "strength": round(area.strength, 2),
            "open": area.is_open,
            "open_edges": np.flatnonzero(area.open_edges).tolist(),
        }
    described["outline_px"] = np.round(area.outline, 1).tolist()
    if finding.mm_per_px is not None:
        described["diameter_mm"] = round(area.diameter * finding.mm_per_px, 2)
        described["outline_mm"] = np.round(area.outline * finding.mm_per_px, 2).tolist()
    return described
