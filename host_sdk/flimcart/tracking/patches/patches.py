"""The patches of anchored tissue, and every change to what is known of them.

The mesh is smooth, so it cannot follow tissue that slides, tears or is covered. Patches can. Each keeps a
template of its own tissue, and a residual: how far it lies from where the mesh puts it. A patch's life is:

    add       A point is anchored on it or near it, and its template is taken from that frame.
    carry     Each frame moves it with the view as a whole, and at its own velocity or by dense flow.
    check     Ten times a second, its template is matched to the frame. If its neighbours bear the match out,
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
from flimcart.tracking.frame.colours import Pallor
from flimcart.tracking.frame.texture import Texture
from flimcart.tracking.patches import check, neighbours, templates
from flimcart.tracking.patches.check import COVERED_S, FLOW_PATCHES, OFF_PX, TORN_PX, Scene
from flimcart.tracking.patches.flow import Flow
from flimcart.tracking.patches.grid import Keys, Rows, any_in_row, centres_of, find, neighbours_of, pieces_of
from flimcart.tracking.patches.neighbours import STRONG
from flimcart.tracking.patches.poses import CENTRE, Poses, lie_within, mesh_places, mesh_poses
from flimcart.tracking.patches.sightings import Sightings
from flimcart.tracking.patches.table import PatchTable
from flimcart.tracking.patches.templates import Templates
from flimcart.tracking.tissue_view import KNOWN_MARGIN, Flags, Places, TissueView

MAX_PATCHES = 16_384  # 18 full views, in 8 MB
MOMENTUM = 0.7  # the share of a patch's velocity that is expected to go on
DORMANT_S = 0.5  # contradicted for this long, with no confirmed neighbour, a patch must wait for its turn
MAX_BY_TURNS = 160  # in one check: of dormant patches, and of those of earlier scans
PASSING_BEAM_S = 0.3
OVERRULING = 0.85  # the correlation at which an earlier sighting outweighs the last check


class Placed(NamedTuple):
    """The patches that are in or near a frame, as they are to be drawn, in order of their keys."""

    keys: Keys
    poses: Poses
    shown: Flags  # (n, 4): by quadrant
    holds_anchor: Flags
    sliding: Flags
    pallor: Pallor  # (n, 4, 3); none until the patch has been measured


class Stored(NamedTuple):
    """What a patch starts from, in this run or another."""

    keys: Keys
    holds_anchor: Flags
    residuals: Places
    templates: Templates
    pallor: Pallor
    pallor_known: Flags


class Patches:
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
        return self._table.key

    def anchored_keys(self) -> Keys:
        return self._table.key[self._table.holds_anchor]

    def placed(self) -> Placed:
        table = self._table
        near = np.flatnonzero(self._table.near_frame)
        poses = table.pose.take(near, axis=0)
        # A small residual is mostly noise, so such a patch is drawn where the mesh puts it.
        poses[:, CENTRE] -= table.mesh_weight[near] * table.residual[near]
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
        """Whether each does not exist, or has changed and owes nothing to its old template."""
        if not len(self._table):
            return np.ones(len(keys), bool)
        table = self._table
        rows = find(self._table.key, keys)
        rinsed = table.may_be_rinsed[rows] & (table.contradicted_s[rows] > COVERED_S)
        changed = (table.contradicted_s[rows] > 0) | (find(misfits, keys) >= 0)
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
        table.shown[rows] = table.near_frame[rows] = in_view

    def note_anchors(self, keys: Keys, beside: Keys) -> bool:
        """Points have been anchored on these patches, and `beside` those. True if any is a patch's first."""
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
        rows = find(self._table.key, keys)
        self._table.may_be_rinsed[rows[rows >= 0]] = True

    def keep(self, wanted: Flags) -> None:
        """`wanted` has a flag for each of `keys`."""
        self._table = self._table.take(np.flatnonzero(wanted))

    def forget_sightings(self) -> None:
        self._sightings.clear()

    def lose(self) -> None:
        table = self._table
        table.confirmed[:] = table.sliding[:] = table.shown[:] = False
        table.velocity[:] = 0
        table.since_measured_s[:] = np.inf
        self._checked = self._previous = None

    def carry(self, view_motion: Callable[[Places], Places], texture: Texture, step_s: float) -> None:
        """Move on by one frame. `view_motion` gives the view's step at any places."""
        table = self._table
        near = np.flatnonzero(self._table.near_frame)
        table.since_measured_s += step_s
        self._unchecked_s += step_s
        with_view = view_motion(table.pose[near, CENTRE])
        own = MOMENTUM * step_s * table.velocity[near]
        previous, self._previous = self._previous, texture
        fast = table.fast[near] & table.confirmed[near]
        if previous and fast.sum() >= FLOW_PATCHES:
            own[fast] = (
                Flow(previous.small, texture.small).motion(table.pose[near[fast], CENTRE]) - with_view[fast]
            )
        table.pose[near, CENTRE] += with_view + own
        table.view_travel[near] += with_view
        table.residual[near] += own

    def follow_mesh(self, mesh: TissueView) -> None:
        """The mesh has been corrected. Patches that lie on it follow, and those off it stay put."""
        table = self._table
        near = np.flatnonzero(self._table.near_frame)
        on_mesh = mesh_places(mesh, centres_of(table.key[near]))
        correction = on_mesh + table.residual[near] - table.pose[near, CENTRE]
        correction *= np.where(table.confirmed[near], table.mesh_weight[near], 1)
        table.pose[near, CENTRE] += correction
        table.view_travel[near] += correction
        table.residual[near] = table.pose[near, CENTRE] - on_mesh

    def check(self, scene: Scene, scan: int) -> None:
        """Look in this frame for each patch that should be in it or near it. `scan` is the present one."""
        elapsed_s, self._unchecked_s = self._unchecked_s, 0.0
        last, self._checked = self._checked, scene.texture
        rows, places = self._choose_for_check(scene, scan, everything=last is None)
        if not len(rows):
            return
        table = self._table.take(rows)
        around = neighbours_of(table.key)
        _, on_mesh = mesh_poses(scene.mesh, places)
        expected = table.pose[:, CENTRE].copy()

        matches = check.match(table, around, scene.texture, last, self._chance)
        matched_at = matches.poses[:, CENTRE]
        steady = table.confirmed & ((abs(matched_at - expected) < OFF_PX) | (matches.score > STRONG))
        with_mesh = abs(matched_at - places) < OFF_PX
        verdict = neighbours.judge(matches, around, steady | with_mesh, with_mesh, check.under_beam(table))

        check.move(table, around, on_mesh, matches, verdict)
        check.measure_velocity(table, matches, verdict, steady, elapsed_s)
        check.show_or_hide(table, around, matches, verdict, elapsed_s)
        retaken = check.retake_templates(table, scene.texture.soft, matches, verdict)
        check.retake_pallor(table, scene, matches)
        self._unstored.update(table.key[retaken].tolist())
        self._table.put(rows, table)

    def recover(self, scene: Scene) -> None:
        """Look for hidden patches by way of one earlier sighting, and correct any that it finds elsewhere."""
        table = self._table
        lost = table.holds_anchor & table.near_frame & (table.contradicted_s > 0)
        if not lost.any():
            return
        sighting = self._sightings.choose(scene.texture, table.key[lost], table.first_sighting[lost])
        if sighting is None:
            return
        rows = find(table.key, sighting.keys)
        same_tissue = (rows >= 0) & (table.first_sighting[rows] <= sighting.number)
        guesses = sighting.guess(scene.texture, scene.mesh)
        doubtful = (abs(guesses[:, CENTRE] - table.pose[rows, CENTRE]) > OFF_PX) | ~table.shown[rows].all(
            axis=1
        )
        # Their neighbours are matched too, as witnesses.
        wanted = neighbours.grow(
            doubtful & table.holds_anchor[rows] & same_tissue, neighbours_of(sighting.keys)
        )
        wanted &= same_tissue
        if not wanted.any():
            return
        rows = rows[wanted]
        samples = templates.sample(sighting.soft, sighting.poses[wanted])
        matches = templates.align(scene.texture.soft, guesses[wanted], samples)
        around = neighbours_of(table.key[rows])
        none = np.zeros(len(rows), bool)
        verdict = neighbours.judge(matches, around, expected=none, guided=~none, under_beam=none)
        poses = neighbours.smooth(matches, around, verdict.confirmed)

        # An edge matches anywhere along itself, so it cannot overrule a patch that is being followed.
        apart_px = abs(poses[:, CENTRE] - table.pose[rows, CENTRE])
        better = matches.score > np.minimum(table.score[rows], OVERRULING)
        overruled = better & (matches.roundness == 1) & ((apart_px > OFF_PX) | ~table.shown[rows].all(axis=1))
        followed = table.confirmed[rows] & any_in_row(table.shown[rows])
        found = verdict.confirmed & (overruled | ~followed)
        disputed = ~found & (matches.score > OVERRULING) & (apart_px > TORN_PX)
        table.confirmed[rows[disputed]] = table.shown[rows[disputed]] = False
        if found.any():
            residuals = poses[found, CENTRE] - mesh_places(scene.mesh, centres_of(table.key[rows[found]]))
            self._place(rows[found], poses[found], residuals)
            table.near_frame[rows[found]] = table.confirmed[rows[found]] = True
            table.fast[rows[found]] = abs(residuals) > OFF_PX  # for all that is known
            self._set_templates(rows[found], samples[found])
            table.score[rows[found]] = matches.score[found]
            table.shown[rows[found]] = verdict.shown[found]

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
        """These patches stay hidden until a check confirms them."""
        self._insert(stored)

    def _insert(self, new: Stored) -> Rows:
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
        table.mesh_weight[rows] = 1 / (1 + abs(residuals / OFF_PX) ** 4)
        table.checked_at[rows] = table.last_seen_at[rows] = poses[:, CENTRE]
        table.velocity[rows] = table.view_travel[rows] = 0
        table.fast[rows] = False
        table.contradicted_s[rows] = 0

    def _choose_for_check(self, scene: Scene, scan: int, *, everything: bool) -> tuple[Rows, Places]:
        """Find the patches near the frame. Returns those to check now, and where the mesh puts each."""
        table = self._table
        rows = np.flatnonzero(site_of(pieces_of(table.key)) == scene.site)
        on_mesh = mesh_places(scene.mesh, centres_of(table.key[rows]))
        expected = np.where(table.confirmed[rows], table.pose[rows, CENTRE], on_mesh + table.residual[rows])
        table.pose[rows, CENTRE] = expected
        near = lie_within(expected, scene.mesh.size, KNOWN_MARGIN * scene.mesh.size[1])
        rows, on_mesh = rows[near], on_mesh[near]
        table.near_frame[:] = False
        table.near_frame[rows] = True
        table.confirmed &= table.near_frame
        table.shown[~table.near_frame] = False

        # The time of a check must not grow with the case, so what matters less is checked by turns.
        dormant = table.contradicted_s[rows] > DORMANT_S
        if dormant.any():
            dormant &= ~neighbours.grow(table.confirmed[rows], neighbours_of(table.key[rows]))
        earlier = ~dormant & (scan_of(pieces_of(table.key[rows])) != scan)
        chosen = ~dormant & (~earlier | everything)
        self._turn += 1
        for waiting in (np.flatnonzero(dormant & table.measured[rows]), np.flatnonzero(earlier)):
            turns = np.array_split(waiting, len(waiting) // MAX_BY_TURNS + 1)
            chosen[turns[self._turn % len(turns)]] = True
        # Those that wait go with the mesh until then.
        waiting = rows[~chosen]
        table.velocity[waiting] = table.view_travel[waiting] = 0
        table.checked_at[waiting] = table.pose[waiting, CENTRE]
        return rows[chosen], on_mesh[chosen]
