"""Looks for hidden patches by way of one sighting: an earlier frame that showed them.

Dense flow from that frame guesses where each of its patches is now. The guesses that matter, for patches that
are hidden or that seem to be elsewhere, are tested with templates taken from that frame, and judged by their
neighbours as in any check.
"""

from typing import NamedTuple

import numpy as np

from flimcart.tracking.patches import neighbours, templates
from flimcart.tracking.patches.check import Scene
from flimcart.tracking.patches.grid import Rows, all_in_row, any_in_row, find, neighbours_of
from flimcart.tracking.patches.poses import CENTRE, Poses
from flimcart.tracking.patches.sightings import Sighting
from flimcart.tracking.patches.table import OFF_PX, TORN_PX, PatchTable
from flimcart.tracking.patches.templates import Floats, Templates
from flimcart.tracking.tissue_view import Flags

OVERRULING = 0.85  # the correlation at which an earlier sighting outweighs the last check


class Recovered(NamedTuple):
    """The patches that were found, each with what it takes on; and those whose place is now in doubt."""

    rows: Rows
    poses: Poses
    templates: Templates
    score: Floats
    shown: Flags  # (n, 4)
    disputed_rows: Rows


def recover_patches(table: PatchTable, sighting: Sighting, scene: Scene) -> Recovered | None:
    """Seek the sighting's patches in the scene. None if all of them are shown, and where it expects."""
    rows = find(table.key, sighting.keys)
    same_tissue = (rows >= 0) & (table.first_sighting[rows] <= sighting.number)
    guesses = sighting.guess(scene.texture, scene.mesh)
    doubtful = same_tissue & table.holds_anchor[rows] & _is_news(table, rows, guesses)
    if not doubtful.any():
        return None

    # Their neighbours are matched too, as witnesses.
    (wanted,) = np.nonzero(same_tissue & neighbours.grow(doubtful, neighbours_of(sighting.keys)))
    rows = rows[wanted]
    samples = templates.sample(sighting.matt, sighting.poses[wanted])
    matches = templates.align(scene.texture.matt, guesses[wanted], samples)
    around = neighbours_of(table.key[rows])
    none = np.zeros(len(rows), bool)
    verdict = neighbours.judge(matches, around, expected=none, guided=~none, under_beam=none)
    poses = neighbours.smooth(matches, around, verdict)

    # An edge matches anywhere along itself, so it cannot overrule a patch that is being followed.
    better = matches.score > np.minimum(table.score[rows], OVERRULING)
    overruled = better & (matches.roundness == 1) & _is_news(table, rows, poses)
    followed = table.confirmed[rows] & any_in_row(table.shown)[rows]
    found = verdict.confirmed & (overruled | ~followed)
    torn_apart = abs(poses[:, CENTRE] - table.pose[rows, CENTRE]) > TORN_PX
    disputed = ~found & (matches.score > OVERRULING) & torn_apart
    return Recovered(
        rows[found], poses[found], samples[found], matches.score[found], verdict.shown[found], rows[disputed]
    )


def _is_news(table: PatchTable, rows: Rows, poses: Poses) -> Flags:
    """Whether it would change anything to find each patch at this pose."""
    moved = abs(poses[:, CENTRE] - table.pose[rows, CENTRE]) > OFF_PX
    return np.asarray(moved | ~all_in_row(table.shown)[rows])
