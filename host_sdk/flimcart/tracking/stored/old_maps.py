"""Reads the maps that release 0.2.0 stored.

It named no pieces. Each site lay 2²⁰ further across, and each "sheet" 2²⁰ further down, where a sheet's
number was 8 × scan + layer. A patch's key was 2³² × row + column, and its template was stored by quadrants.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from flimcart.tracking.anchors import Anchors, piece_number
from flimcart.tracking.patches.grid import PITCH, as_places, keys_of
from flimcart.tracking.stored.snapshot import Snapshot

_SPACING = 2**20
_SHEETS_PER_SCAN = 8
_KEYS_PER_ROW = 2**32
_QUADRANT_SIDE = 8  # samples


def anchors(old_xy: ArrayLike) -> Anchors:
    """(n, 2) anchors, from the coordinates of points, marks or regions."""
    xy = np.asarray(old_xy, np.float64).reshape(-1, 2)
    steps = np.rint(xy / _SPACING).astype(np.int64)
    pieces = []
    for site, sheet in steps.tolist():
        scan, layer = divmod(sheet, _SHEETS_PER_SCAN)
        pieces.append(piece_number(site, scan, layer))
    return Anchors(xy - steps * _SPACING, pieces)


def upgrade(note: dict[str, Any]) -> Snapshot:
    """The tracker's snapshot, from one `map` note."""
    keys = np.array(note["keys"], np.int64)
    rows = (keys + _KEYS_PER_ROW // 2) // _KEYS_PER_ROW  # to the nearest, as a column may be below zero
    columns = keys - rows * _KEYS_PER_ROW
    centres = anchors((np.column_stack([columns, rows]) + 0.5) * PITCH)
    by_quadrant = np.frombuffer(note["looks"], np.int8).reshape(-1, 2, 2, _QUADRANT_SIDE, _QUADRANT_SIDE)
    return {
        "version": 2,
        "scan": note["first_sheet"] // _SHEETS_PER_SCAN,
        "anchors_by_site": note["anchors_by_site"],
        "patches": {
            "keys": keys_of(centres.piece, as_places(centres)).tolist(),
            "holds_anchor": note["used"],
            "residuals": note["slips"],
            "templates": by_quadrant.transpose(0, 1, 3, 2, 4).tobytes(),
        },
        "keyframes": [_upgrade_keyframe(keyframe) for keyframe in note["keyframes"]],
    }


def _upgrade_keyframe(keyframe: dict[str, Any]) -> dict[str, Any]:
    tissue = np.subtract(keyframe["tissue"], (keyframe["site"] * _SPACING, 0))
    return keyframe | {"tissue": tissue.tolist()}
