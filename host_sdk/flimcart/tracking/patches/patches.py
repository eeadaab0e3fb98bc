"""The patches of anchored tissue, and every change to what is known of them.

The mesh is smooth, so it cannot follow tissue that slides, tears or is covered. Patches can. Each keeps a
template of its own tissue, and a residual: how far it lies from where the mesh puts it. A patch's life is:

    add       A point is anchored on it or near it, and its template is taken from that frame.
    carry     Each frame moves it with the view as a whole, and at its own velocity or by flow.
    check     Every 0.13 s, its template is matched to the frame. If its neighbours bear the match out,
              it is confirmed, moved there and shown. If the frame shows something else, it is contradicted
              and hidden. If it is out of sight, it goes with its neighbours.
    recover   While it is hidden, it is sought by way of a *sighting*: an earlier frame that showed it.
    lose      The whole view is lost, so it is hidden until a check confirms it again.
    keep      A new scan begins, and it is dropped unless a region or a mark needs it.

`table.py` explains each field of a patch, and `anchors.py` what a site, a scan and a piece are.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from flimcart.tracking.anchors import scan_of, site_of
from flimcart.tracking.frame.pallor import Pallor
from flimcart.tracking.frame.texture import Texture
from flimcart.tracking.patches import neighbours, templates
from flimcart.tracking.patches.check import COVERED_S, UNDER_BEAM_S, Scene, check_patches
from flimcart.tracking.patches.flow import chase
from flimcart.tracking.patches.grid import (
    Keys,
    Rows,
    any_in_row,
    find,
    first_key_of,
    nearest_of,
    neighbours_of,
    pieces_of,
)
from flimcart.tracking.patches.poses import CENTRE, Poses, lie_within, mesh_places
from flimcart.tracking.patches.recovery import recover_patches
from flimcart.tracking.patches.sightings import Sightings
from flimcart.tracking.patches.table import OFF_PX, PatchTable
from flimcart.tracking.patches.templates import Templates
from flimcart.tracking.tissue_view import KNOWN_MARGIN, Flags, Places, TissueView

MAX_PATCHES = 16_384  # 18 full views, in 8 MB
MOMENTUM = 0.7  # the share of a patch's velocity that is expected to go on
DORMANT_S = 0.5  # contradicted for this long, with no confirmed neighbour, a patch must wait for its turn
OWN_MOTION_REACH_PX = 16  # tissue this near to a patch's centre moves as it does
PASSING_BEAM_S = 0.3  # a patch that is hidden so soon after an anchor is hidden only by the beam

# How many of those that take turns one check has.
MAX_DORMANT = 96
MAX_EARLIER = 160
MAX_MARGIN = 48


class Placed(NamedTuple):
    """The patches that are in or near a frame, as they are to be drawn, in order of their keys."""

    keys: Keys
    poses: Poses
    shown: Flags  # (n, 4): by quadrant
    holds_anchor: Flags
    sliding: Flags
    pallor: Pallor  # (n, 4, 3); none until the patch has been measured

    def from_piece(self, piece: int) -> "Placed":
        """A copy of the patches of this piece and of later ones. It is this one, if there are no others."""
        first = self.keys.searchsorted(first_key_of(piece))
        return Placed._make(column[first:].copy() for column in self) if first else self


class OwnMotion(NamedTuple):
    """How far the patches at these places have moved in one frame, beyond the view as a whole."""

    places: Places
    motion: Places

    def at(self, places: Places) -> Places:
        """That of the nearest patch to each of these places, or 0 where there is none."""
        if not len(self.places):
            return np.zeros_like(places)
        nearest = nearest_of(places, self.places)
        return np.where(abs(self.places[nearest] - places) < OWN_MOTION_REACH_PX, self.motion[nearest], 0)


class Stored(NamedTuple):
    """What a patch starts from, in this run or another."""

    keys: Keys
    holds_anchor: Flags
    residuals: Places
    templates: Templates
    pallor: Pallor
    pallor_known: Flags


class Patches:
    """Every patch of the case, with a method for each step in the life of one."""

    def __init__(self) -> None:
        self._table = PatchTable.blank(np.zeros(0, np.int64))
        self._sightings = Sightings()
        self._checked: Texture | None = None  # the frame of the last check
        self._previous: Texture | None = None
        self._unchecked_s = 0.0
        self._turn = 0
        self._unstored: set[int] = set()  # keys
        self._chance = np.random.default_rng(0)

    def __len__(self) -> int:
        return len(self._table)

    @property
    def keys(self) -> Keys:
        """The keys of all the patches, in order."""
        return self._table.key

    def anchored_keys(self) -> Keys:
        """The keys of the patches that hold an anchor."""
        return self._table.key[self._table.holds_anchor]

    def placed(self) -> Placed:
        """A copy of the patches that are in or near the latest frame, as they are to be drawn."""
        table = self._table
        (near,) = table.near_frame.nonzero()
        poses = table.pose.take(near, axis=0)
        # A small residual is mostly noise, so such a patch is drawn where the mesh puts it.
        poses[:, CENTRE] -= (table.mesh_weight * table.residual)[near]
        pallor = table.pallor.take(near, axis=0)
        pallor[~table.measured[near]] = 0
        shown = table.shown.take(near, axis=0)
        return Placed(table.key[near], poses, shown, table.holds_anchor[near], table.sliding[near], pallor)

    def are_taken(self, keys: Keys, hidden: Flags, elsewhere: Flags) -> Flags:
        """Whether a new anchor must keep off each of these patches, where it is hidden or lies elsewhere.

        It must if the patch holds anchors on other tissue. A patch that is hidden only by the passing beam,
        or because its blood has been rinsed away, is still the same tissue.
        """
        if not len(self._table):
            return np.zeros(len(keys), bool)
        table = self._table
        rows = find(self._table.key, keys)
        by_beam = (table.since_measured_s[rows] < PASSING_BEAM_S) & (table.contradicted_s[rows] <= COVERED_S)
        unseen = (table.contradicted_s[rows] == 0) & ~any_in_row(table.shown[rows])
        covered = hidden & ~(by_beam | unseen | table.may_be_rinsed[rows])
        return np.asarray(
            (rows >= 0) & table.holds_anchor[rows] & (covered | elsewhere | ~table.near_frame[rows])
        )

    def need_adding(self, keys: Keys, misfits: Keys) -> Flags:
        """Whether each of these patches is missing, or must start afresh.

        One with no anchor starts afresh once it has been contradicted, or is among the `misfits`: those that
        do not lie where a new anchor has their tissue. One with anchors does so only after a rinse.
        """
        if not len(self._table):
            return np.ones(len(keys), bool)
        table = self._table
        rows = find(self._table.key, keys)
        rinsed = table.may_be_rinsed[rows] & (table.contradicted_s[rows] > COVERED_S)
        changed = (table.contradicted_s[rows] > 0) | (find(np.sort(misfits), keys) >= 0)
        return np.asarray((rows < 0) | np.where(table.holds_anchor[rows], rinsed, changed))

    def add(self, new: Stored, poses: Poses, *, in_view: bool, just_seen: bool) -> None:
        """Start patches at these poses, or start them afresh.

        `in_view` says that their site is in the latest frame, and `just_seen` that their templates are of it.
        """
        rows = self._insert(new)
        self._place(rows, poses, new.residuals)
        table = self._table
        table.since_measured_s[rows] = 0
        table.score[rows] = 1
        table.first_sighting[rows] = self._sightings.next_number
        table.confirmed[rows] = just_seen
        table.shown[rows] = in_view
        table.near_frame[rows] = in_view

    def note_anchors(self, keys: Keys, beside: Keys) -> bool:
        """Note new anchors on these patches, and `beside` those. Returns whether any is a patch's first."""
        table = self._table
        neighbourhood = find(table.key, beside)
        table.measured[neighbourhood] = True
        table.since_measured_s[neighbourhood] = 0
        rows = find(table.key, keys)
        first = rows[~table.holds_anchor[rows]]
        table.holds_anchor[first] = True
        self._unstored.update(table.key[first].tolist())
        return bool(len(first))

    def note_sighting(self, texture: Texture, mesh: TissueView, placed: Placed) -> None:
        """Keep this frame, in which the patches were so placed, to find them again by."""
        seen = any_in_row(placed.shown)
        self._sightings.add(texture, mesh, placed.keys[seen], placed.poses[seen])

    def expect_rinse(self, keys: Keys) -> None:
        """Blood may lie on these patches, so a change in their look is not other tissue."""
        rows = find(self._table.key, keys)
        self._table.may_be_rinsed[rows[rows >= 0]] = True

    def keep(self, wanted: Flags) -> None:
        """Drop every patch that is not `wanted`, which has a flag for each of `keys`."""
        self._unstored.difference_update(self._table.key[~wanted].tolist())
        self._table = self._table.take(np.flatnonzero(wanted))

    def forget_sightings(self) -> None:
        """The tissue may have been cut, so earlier frames are no guide to it."""
        self._sightings.clear()

    def lose(self) -> None:
        """The whole view is lost, so every patch is hidden until a check confirms it again."""
        table = self._table
        table.confirmed[:] = False
        table.sliding[:] = False
        table.shown[:] = False
        table.velocity[:] = 0
        table.since_measured_s[:] = np.inf
        self._checked = None
        self._previous = None

    def carry(self, view_motion: Callable[[Places], Places], texture: Texture, step_s: float) -> OwnMotion:
        """Move on by one frame. `view_motion` gives the view's step at any places."""
        table = self._table
        table.since_measured_s += step_s
        self._unchecked_s += step_s
        (near,) = table.near_frame.nonzero()
        places = table.pose[:, CENTRE][near]
        with_view = view_motion(places)
        own = MOMENTUM * step_s * table.velocity[near]
        (fast,) = (table.fast & table.confirmed)[near].nonzero()
        if self._previous and len(fast):
            expected = with_view[fast] + own[fast]
            own[fast] = chase(self._previous.small, texture.small, places[fast], expected) - with_view[fast]
        self._previous = texture
        places += with_view + own
        table.pose[:, CENTRE][near] = places
        table.view_travel[near] += with_view
        table.residual[near] += own
        (moving,) = own.nonzero()
        return OwnMotion(places[moving], own[moving])

    def follow_mesh(self, mesh: TissueView) -> None:
        """The mesh has been corrected. Patches that lie on it follow, and those off it stay put."""
        table = self._table
        (near,) = table.near_frame.nonzero()
        places = table.pose[:, CENTRE]
        on_mesh = mesh_places(mesh, table.centre[near])
        correction = on_mesh + table.residual[near] - places[near]
        correction *= np.where(table.confirmed[near], table.mesh_weight[near], 1)
        places[near] += correction
        table.view_travel[near] += correction
        table.residual[near] = places[near] - on_mesh

    def check(self, scene: Scene, scan: int) -> None:
        """Look in this frame for each patch that should be in it or near it. `scan` is the present one."""
        near, on_mesh = self._find_near_frame(scene)
        chosen = self._choose_for_check(near, scan)
        if chosen.any():
            rows = near[chosen]
            part = self._table.take(rows)
            retaken = check_patches(
                part, on_mesh[chosen], scene, self._checked, self._unchecked_s, self._chance
            )
            self._table.put(rows, part)
            self._unstored.update(retaken.tolist())
        self._checked = scene.texture
        self._unchecked_s = 0.0

    def recover(self, scene: Scene) -> None:
        """Look for hidden patches by way of one earlier sighting, and correct any that it finds elsewhere."""
        table = self._table
        lost = table.holds_anchor & table.near_frame & (table.contradicted_s > 0)
        if not lost.any():
            return
        sighting = self._sightings.choose(scene.texture, table.key[lost], table.first_sighting[lost])
        found = recover_patches(table, sighting, scene) if sighting else None
        if found is None:
            return
        table.confirmed[found.disputed_rows] = False
        table.shown[found.disputed_rows] = False
        rows = found.rows
        if not len(rows):
            return
        residuals = found.poses[:, CENTRE] - mesh_places(scene.mesh, table.centre[rows])
        self._place(rows, found.poses, residuals)
        self._set_templates(rows, found.templates)
        table.near_frame[rows] = True
        table.confirmed[rows] = True
        table.fast[rows] = abs(residuals) > OFF_PX  # for all that is known
        table.score[rows] = found.score
        table.shown[rows] = found.shown

    def store(self, *, whole: bool) -> Stored:
        """Every patch, or those that have changed since the last call."""
        table = self._table
        if not whole:
            table = table.take(np.flatnonzero(np.isin(table.key, list(self._unstored))))
        self._unstored.clear()
        return Stored(
            table.key, table.holds_anchor, table.residual, table.template, table.pallor, table.pallor_known
        )

    def restore(self, stored: Stored) -> None:
        """Take on stored patches. They stay hidden until a check confirms them."""
        self._insert(stored)

    def _insert(self, new: Stored) -> Rows:
        """Add these patches, or write over those that exist. Returns their rows."""
        missing = find(self._table.key, new.keys) < 0
        if missing.any():
            self._table = self._table.joined(PatchTable.blank(new.keys[missing]))
        table = self._table
        rows = find(self._table.key, new.keys)
        table.holds_anchor[rows] |= new.holds_anchor
        table.measured[rows] |= new.holds_anchor
        table.residual[rows] = new.residuals
        table.pallor[rows] = new.pallor
        table.pallor_known[rows] = new.pallor_known
        self._set_templates(rows, new.templates)
        return rows

    def _set_templates(self, rows: Rows, samples: Templates) -> None:
        self._table.template[rows] = samples
        self._table.known_share[rows] = templates.known_share(samples)
        self._unstored.update(self._table.key[rows].tolist())

    def _place(self, rows: Rows, poses: Poses, residuals: Places) -> None:
        """Put patches at rest at these poses, where they are drawn."""
        table = self._table
        table.pose[rows] = poses
        table.residual[rows] = residuals
        table.mesh_weight[rows] = neighbours.fade(np.abs(residuals), OFF_PX)
        table.checked_at[rows] = poses[:, CENTRE]
        table.last_seen_at[rows] = poses[:, CENTRE]
        table.velocity[rows] = 0
        table.view_travel[rows] = 0
        table.fast[rows] = False
        table.contradicted_s[rows] = 0

    def _find_near_frame(self, scene: Scene) -> tuple[Rows, Places]:
        """Note which patches are in or near the frame. Returns their rows, and where the mesh puts each."""
        table = self._table
        (rows,) = np.nonzero(site_of(pieces_of(table.key)) == scene.site)
        on_mesh = mesh_places(scene.mesh, table.centre[rows])
        places = table.pose[:, CENTRE]
        expected = np.where(table.confirmed[rows], places[rows], on_mesh + table.residual[rows])
        places[rows] = expected
        near = lie_within(expected, scene.mesh.size, KNOWN_MARGIN * scene.mesh.size[1])
        rows = rows[near]
        table.near_frame[:] = False
        table.near_frame[rows] = True
        table.confirmed &= table.near_frame
        table.shown[~table.near_frame] = False
        return rows, on_mesh[near]

    def _choose_for_check(self, near: Rows, scan: int) -> Flags:
        """Which of these rows to check now. The time of a check must not grow with the case.

        So three kinds take turns: patches of earlier scans, those of the margin that the beam has left, and
        dormant ones, which have long been contradicted and have no confirmed neighbour.
        """
        table = self._table
        keys = table.key[near]
        measured = table.measured[near]
        active = measured | (table.since_measured_s[near] < UNDER_BEAM_S)
        dormant = table.contradicted_s[near] > DORMANT_S
        if dormant.any():
            dormant &= ~neighbours.grow(table.confirmed[near], neighbours_of(keys))
        earlier = scan_of(pieces_of(keys)) != scan
        is_first_check = self._checked is None
        chosen = ~dormant if is_first_check else ~dormant & active & ~earlier
        self._turn += 1
        chosen[self._whose_turn(measured & dormant, MAX_DORMANT)] = True
        chosen[self._whose_turn(measured & ~dormant & earlier, MAX_EARLIER)] = True
        chosen[self._whose_turn(~active & ~dormant, MAX_MARGIN)] = True

        # Those that wait go with the mesh until then.
        waiting = near[~chosen]
        table.velocity[waiting] = 0
        table.view_travel[waiting] = 0
        table.fast[waiting] = False
        table.checked_at[waiting] = table.pose[waiting, CENTRE]
        return chosen

    def _whose_turn(self, waiting: Flags, most: int) -> Rows:
        """At most this many of those that wait. They lie together, so that they can witness each other."""
        (rows,) = waiting.nonzero()
        turns = len(rows) // most + 1
        turn = self._turn % turns
        return rows[len(rows) * turn // turns : len(rows) * (turn + 1) // turns]
