"""A scan's finding as plain data, and back again.

A finding is stored with its points, so that a later revision of the rule still gives what the surgeon was
shown.
"""

from dataclasses import asdict
from typing import Any

import numpy as np

import flimcart_findings
from flimcart.case.region import Region
from flimcart.tracking.anchors import Anchor, Anchors
from flimcart_findings import Area, Cause, Coverage, Finding, Unassessed, Verdict

Packed = dict[str, Any]

# These names are the stored format's, so they do not follow the classes'.
_PLAIN_OF_FINDING = ("reason", "limit_px", "mm_per_px", "of_cavity", "unplaced_points", "unplaced_suspect")
_PLAIN_OF_REGION = ("points", "cancer_points", "mean_score", "strength", "number", "diameter_mm")


def pack_finding(finding: Finding) -> Packed:
    """For a finding whose regions are the case's kind."""
    return {name: getattr(finding, name) for name in _PLAIN_OF_FINDING} | {
        "verdict": finding.verdict.value,
        "cause": finding.cause.value if finding.cause else None,
        "coverage": asdict(finding.coverage),
        "regions": [_pack_region(region) for region in finding.regions],
        "doubtful": [_pack_region(place) for place in finding.doubtful],
        "unassessed": [_pack_area(area) | {"why": area.why} for area in finding.unassessed],
        "assessed": [_pack_area(area) for area in finding.assessed],
    }


def unpack_finding(packed: Packed) -> Finding:
    """Raises ValueError, TypeError or KeyError if it is not as `pack_finding` wrote it."""
    return Finding(
        **{name: packed[name] for name in _PLAIN_OF_FINDING},
        verdict=Verdict(packed["verdict"]),
        cause=Cause(packed["cause"]) if packed["cause"] else None,
        coverage=Coverage(**packed["coverage"]),
        regions=tuple(_unpack_region(region) for region in packed["regions"]),
        doubtful=tuple(_unpack_region(place) for place in packed["doubtful"]),
        unassessed=tuple(Unassessed(**_unpack_area(area), why=area["why"]) for area in packed["unassessed"]),
        assessed=tuple(Area(**_unpack_area(area)) for area in packed["assessed"]),
    )


def _pack_area(area: Area) -> Packed:
    return {
        "outline": np.asarray(area.outline, "<f8").tobytes(),
        "centre": list(area.centre),
        "diameter": area.diameter,
        "piece": area.piece,
    }


def _unpack_area(packed: Packed) -> dict[str, Any]:
    x, y = packed["centre"]
    return {
        "outline": np.frombuffer(packed["outline"], "<f8").reshape(-1, 2),
        "centre": (x, y),
        "diameter": packed["diameter"],
        "piece": packed["piece"],
    }


def _pack_region(region: flimcart_findings.Region) -> Packed:
    plain = {name: getattr(region, name) for name in _PLAIN_OF_REGION}
    arrays = {"lifetimes_ns": list(region.lifetimes_ns), "open_edges": region.open_edges.tobytes()}
    return _pack_area(region) | plain | arrays


def _unpack_region(packed: Packed) -> Region:
    area = _unpack_area(packed)
    x, y = area["centre"]
    return Region(
        **{name: packed[name] for name in _PLAIN_OF_REGION},
        outline=Anchors(area["outline"], area["piece"]),
        centre=Anchor(x, y, area["piece"]),
        diameter=area["diameter"],
        piece=area["piece"],
        lifetimes_ns=tuple(packed["lifetimes_ns"]),
        open_edges=np.frombuffer(packed["open_edges"], bool),
    )
