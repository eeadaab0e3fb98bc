"""The JSON of `flimcart analyze --regions`: each scan's finding."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flimcart_findings import Area, Finding, Points, Region, Unassessed, find
from flimcart_protocol.codes import PointStatus
from flimcart_tools.lab.analysis.blocks import Analysis
from flimcart_tools.lab.analysis.columns import Columns
from flimcart_tools.lab.analysis.recorded.recording_analysis import LOST, RecordingAnalysis
from flimcart_tools.lab.places.placing import STILL_CAMERA


def findings_of(analysis: Analysis, table: Columns) -> dict[int, Finding]:
    """By the overlay's rule, each scan by itself."""
    order = np.argsort(table["scan"], kind="stable")
    findings = {}
    for rows in np.split(order, np.flatnonzero(np.diff(table["scan"][order])) + 1):
        scan = int(table["scan"][rows[0]])
        lost = table["status"][rows] == LOST
        recorded = analysis.recorded_finding(scan) if isinstance(analysis, RecordingAnalysis) else None
        findings[scan] = recorded or find(
            points_of(table, rows[~lost], analysis.channels),
            analysis.rule(scan),
            mm_per_px=analysis.mm_per_px(scan),
            cavity=analysis.cavity(scan) if isinstance(analysis, RecordingAnalysis) else None,
            cut_short=analysis.is_cut_short(scan),
            lost_points=int(lost.sum()),
        )
        if analysis.placed and analysis.placed.still_camera:
            reason = f"{findings[scan].reason} With no tracking, {STILL_CAMERA}."
            findings[scan] = replace(findings[scan], reason=reason)
    return findings


def regions_of(analysis: Analysis, table: Columns, findings: dict[int, Finding]) -> dict[str, Any]:
    """An empty list of regions says nothing by itself: the verdicts do."""
    called = np.isfinite(table["score"])
    placed = np.isfinite(table["x_px"]) if "x_px" in table else np.zeros(len(called), bool)
    areas = {
        kind: [
            _area(scan, finding, area)
            for scan, finding in findings.items()
            for area in getattr(finding, kind)
        ]
        for kind in ("regions", "doubtful", "unassessed")
    }
    return {
        "simulated": analysis.simulated,
        "points": analysis.points,
        "still_camera_assumed": bool(analysis.placed and analysis.placed.still_camera),
        "called_points": int(called.sum()),
        "placed_calls": int((called & placed).sum()),
        "unplaced_cancer_calls": int((~placed & (table["label"] == "cancer")).sum()),
        "findings": [_finding(scan, finding) for scan, finding in findings.items()],
        **areas,
    }


def points_of(table: Columns, rows: NDArray[np.int64], channels: int) -> Points:
    def gathered(*names: str) -> NDArray[np.float64]:
        missing = np.full(len(rows), np.nan)
        return np.column_stack([table[name][rows] if name in table else missing for name in names])

    def by_channel(pattern: str) -> NDArray[np.float64]:
        return gathered(*(pattern.format(number) for number in range(1, channels + 1)))

    return Points(
        gathered("x_px", "y_px"),
        table["score"][rows],
        by_channel("lifetime{}_ns"),
        by_channel("intensity{}"),
        by_channel("snr{}_db"),
        table["status"][rows] == PointStatus.BLOOD.value,
        table["piece"][rows] if "piece" in table else None,
    )


def _finding(scan: int, finding: Finding) -> dict[str, Any]:
    return {
        "scan": scan,
        "verdict": finding.verdict.value,
        "reason": finding.reason,
        "limit_px": finding.limit_px and round(finding.limit_px, 1),
        "limit_mm": finding.limit_mm and round(finding.limit_mm, 2),
        "cause": finding.cause and finding.cause.value,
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
