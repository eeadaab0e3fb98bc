"""The edges of what a scan did not assess. They take too long to work out on the frame's own thread."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from flimcart.case.ground.footprint import Footprint
from flimcart.case.ground.shapes import even_path, normals_of
from flimcart.tracking.anchors import Anchors
from flimcart.tracking.tissue_view import Positions
from flimcart_findings import Finding

_BESIDE = 6.0  # tissue units to each side of an edge
_WIDE = 100.0  # tissue units across an area
_MAX_UNASSESSED = 40
_BREAK = np.full((1, 2), np.nan)


class Edges(NamedTuple):
    path: Anchors  # of every area, parted by NaN
    shown: NDArray[np.bool_]  # which places of it are worth drawing


def unassessed_edges(finding: Finding) -> Edges:
    """The outlines of a finding's unassessed areas, as one path.

    Where a wide unscanned area meets the cavity's rim, or another like it, there is no edge to show.
    Nor is one shown inside a region, all of which is suspect.
    """
    areas = finding.unassessed[:_MAX_UNASSESSED]
    if not areas:
        return Edges(Anchors(np.zeros((0, 2))), np.zeros(0, bool))
    footprints = {piece: Footprint(finding, [piece]) for piece in {area.piece for area in areas}}
    paths = []
    shown = []
    for area in areas:
        path = _even_path_of(np.asarray(area.outline, float).tobytes())
        is_edge = np.ones(len(path), bool)
        if area.why == "not_scanned" and area.diameter > _WIDE:
            across = _BESIDE * normals_of(path)
            footprint = footprints[area.piece]
            is_edge = footprint.assesses(path + across) != footprint.assesses(path - across)
        paths.append(np.concatenate([path, _BREAK]))
        shown.append(np.append(is_edge, False))

    xy = np.concatenate(paths)
    pieces = np.repeat([area.piece for area in areas], [len(path) for path in paths])
    is_shown = np.concatenate(shown)
    for piece, footprint in footprints.items():
        rows = np.flatnonzero(is_shown & (pieces == piece))
        numbers = footprint.flagged_at(xy[rows])
        regions = sum(region.piece == piece for region in finding.regions)  # they have the lowest numbers
        is_shown[rows] = (numbers == 0) | (numbers > regions)
    return Edges(Anchors(xy, pieces), is_shown)


@lru_cache(maxsize=2 * _MAX_UNASSESSED)  # as a scan runs, most of its holes stay as they were
def _even_path_of(corners: bytes) -> Positions:
    path, _ = even_path(np.frombuffer(corners).reshape(-1, 2))
    return path
