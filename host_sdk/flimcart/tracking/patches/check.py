"""One check of the patches against a frame. `Patches.check` calls these steps in turn, on a copy of its rows.

    match              Correlate each template where its patch is expected, and try the poor ones again.
    judge              (in `neighbours`) Decide which matches to believe.
    move               Take the confirmed patches to their matches, and the others along with them.
    measure_velocity   So that the frames until the next check can carry each patch on.
    show_or_hide       Decide what is drawn.
    retake_templates   Keep up with tissue whose look changes.
    retake_pallor      The same, for the colour of pale tissue.

Lengths are texture pixels.
"""

from typing import NamedTuple

import numpy as np
from cv2.typing import MatLike

from flimcart.tracking.frame.colours import Colours, Pallor, cells_of, is_pale, read_cells
from flimcart.tracking.frame.texture import Texture
from flimcart.tracking.patches import neighbours, templates
from flimcart.tracking.patches.flow import Flow
from flimcart.tracking.patches.grid import TO_NEIGHBOURS, Rows, any_in_row
from flimcart.tracking.patches.neighbours import FAIR, GOOD, STRONG, Verdict
from flimcart.tracking.patches.poses import AXES, CENTRE, Poses, project, quadrant_places
from flimcart.tracking.patches.table import Numbers, PatchTable
from flimcart.tracking.patches.templates import Matches
from flimcart.tracking.tissue_view import Flags, Places, TissueView

UNDER_BEAM_S = 1.5  # for this long after an anchor, the beam and the probe may hide its tissue
COVERED_S = 0.2  # a patch that has been contradicted for this long has other tissue in its place

OFF_PX = 3.0  # a patch this far from the mesh, or from where it was expected, has left it
TORN_PX = 8.0  # places this far from agreeing have a tear between them
RESIDUAL_NOISE_PX = (1.0, 6.0)  # of a patch that matches perfectly, and of one that is not confirmed
BLIND_REACH_PX = (8.0, 50.0, 150.0)  # with a confirmed patch no nearer than 3 pitches, at 2, and at 1

MAX_RETRIES = 256
SLIPPING = 1.0  # tissue units; a match that was further off than this needs a second step
FLOW_PATCHES = 10  # for fewer than this, dense flow is not worth its time
FAST_PX_PER_S = (
    60  # tissue that moves this fast over the rest is too jerky to be carried at its last velocity
)
WHOLE_TEMPLATE = 0.8  # the share of a template that must be known, to go by it beside the beam
FADED_SCORE = 0.68  # below this, a patch that is still sure takes a new template


class Scene(NamedTuple):
    """The frame in which patches are sought."""

    texture: Texture
    colours: Colours
    remembered: Pallor | None  # the pale tissue, as it lay in the frame before
    mesh: TissueView  # in texture pixels
    site: int


def under_beam(table: PatchTable) -> Flags:
    return table.since_measured_s < UNDER_BEAM_S


def match(
    table: PatchTable, around: Rows, now: Texture, last: Texture | None, chance: np.random.Generator
) -> Matches:
    """`last` is the frame of the last check."""
    matches = templates.compare(now.soft, table.pose, table.template)
    matches.overlap[under_beam(table) & (table.known_share < WHOLE_TEMPLATE)] = (
        0  # the beam is in the template
    )

    # A patch that was confirmed has probably moved faster than expected, so dense flow chases it.
    # One that was not is tried where its best neighbour expects it.
    outrun = matches.in_sight & table.confirmed & (matches.score < GOOD)
    slipping = matches.in_sight & table.confirmed & (matches.shift > SLIPPING)
    leads = np.append(matches.score * (table.confirmed & matches.in_sight), 0).take(around)
    led = matches.in_sight & ~table.confirmed & (matches.score < STRONG) & (leads.max(axis=1) > FAIR)
    rows = np.concatenate(
        [chance.permutation(np.flatnonzero(each)) for each in (outrun, slipping & ~outrun, led)]
    )
    rows = rows[:MAX_RETRIES]
    if not len(rows):
        return matches
    side = leads[rows].argmax(axis=1)
    guesses = matches.poses[np.where(led[rows], around[rows, side], rows)]
    guesses[:, CENTRE] = project(guesses, np.where(led[rows], -TO_NEIGHBOURS[side], 0))
    if last and outrun.sum() >= FLOW_PATCHES:
        start = table.checked_at[rows[outrun[rows]]]
        guesses[outrun[rows], CENTRE] = start + Flow(last.small, now.small).motion(start)
    second = templates.align(now.soft, guesses, table.template[rows])
    matches.replace(rows, second, (second.score > matches.score[rows]) & second.in_sight)
    return matches


def move(table: PatchTable, around: Rows, on_mesh: Poses, matches: Matches, verdict: Verdict) -> None:
    confirmed = verdict.confirmed
    poses = np.where(confirmed[:, None], neighbours.smooth(matches, around, confirmed), table.pose)
    shifts = np.where(confirmed, poses[:, CENTRE] - on_mesh[:, CENTRE] - table.residual, 0)
    poses, shifts = neighbours.carry_unconfirmed(poses, shifts, around, confirmed)
    residual = table.residual + shifts
    # With no match of its own, a patch falls back towards the mesh, unless it has been torn from it.
    residual *= np.where(confirmed, 1, 1 - 0.5 / (1 + (abs(residual) / TORN_PX) ** 4))

    weight = _mesh_weight(residual, around, matches, confirmed)
    poses[:, CENTRE] = on_mesh[:, CENTRE] + residual
    poses[:, AXES] += weight[:, None] * (on_mesh[:, AXES] - poses[:, AXES])
    table.pose = poses
    table.residual = residual
    table.mesh_weight = weight
    table.score = matches.score.astype(float)
    table.confirmed = confirmed


def measure_velocity(
    table: PatchTable, matches: Matches, verdict: Verdict, steady: Flags, elapsed_s: float
) -> None:
    """From each patch's own travel since the last check. One that is partly covered, or an edge, says less.

    `steady` patches were confirmed at that check too, and have not leapt since.
    """
    travel = table.pose[:, CENTRE] - table.checked_at - table.view_travel
    trust = np.where(steady & verdict.confirmed, matches.overlap * matches.roundness, 0)
    table.velocity = trust * travel / max(elapsed_s, 1e-3)
    table.fast = abs(table.velocity) > FAST_PX_PER_S
    table.sliding = (abs(travel) > OFF_PX) & verdict.confirmed & verdict.interior & (matches.score > GOOD)
    table.checked_at = table.pose[:, CENTRE].copy()
    table.view_travel[:] = 0


def show_or_hide(
    table: PatchTable, around: Rows, matches: Matches, verdict: Verdict, elapsed_s: float
) -> None:
    shown = verdict.shown.copy()
    places = table.pose[:, CENTRE]
    # Tissue at another depth moves at another speed, so a patch is carried out of sight only so far.
    beside = neighbours.grow(table.confirmed, around)
    nearness = beside.astype(int) + neighbours.grow(beside, around)
    table.last_seen_at = np.where(matches.in_sight, places, table.last_seen_at)
    shown[abs(places - table.last_seen_at) > np.take(BLIND_REACH_PX, nearness)] = False

    table.contradicted_s[verdict.contradicted] += elapsed_s
    table.contradicted_s[any_in_row(shown) & matches.in_sight] = 0
    shown[table.contradicted_s > COVERED_S] = False  # passing out of sight does not bring it back
    table.shown = shown


def retake_templates(table: PatchTable, image: MatLike, matches: Matches, verdict: Verdict) -> Rows:
    """Take a template again, while its patch is surely there, if it has faded or much of it was covered.

    Returns the rows of the new templates.
    """
    # Tissue changes all over and little by little. What covers it comes in from one side.
    evenly = (matches.quadrants.min(axis=1) > FAIR) & (matches.overlap > WHOLE_TEMPLATE)
    faded = verdict.confirmed & verdict.interior & evenly & (matches.score < FADED_SCORE)
    sure = under_beam(table) | (verdict.confirmed & (matches.score > GOOD))
    partial = sure & table.shown.all(axis=1) & (table.known_share < WHOLE_TEMPLATE)
    rows = np.flatnonzero(faded | partial)
    if not len(rows):
        return rows
    samples = templates.sample(image, table.pose[rows])
    known = templates.known_share(samples)
    wanted = faded[rows] | (known > np.minimum(table.known_share[rows] + 0.2, WHOLE_TEMPLATE + 0.1))
    table.template[rows[wanted]] = samples[wanted]
    table.known_share[rows[wanted]] = known[wanted]
    return np.asarray(rows[wanted])


def retake_pallor(table: PatchTable, scene: Scene, matches: Matches) -> None:
    """Keep up with the light on pale tissue, and forget an instrument that was taken for it.

    Tissue that has once been seen to be red is never taken for pale, or the probe would be learnt.
    """
    open_to_change = table.shown & (is_pale(table.pallor) | ~table.pallor_known)
    rows = np.flatnonzero(any_in_row(open_to_change))
    if not len(rows):
        return
    places = quadrant_places(table.pose[rows])
    pallor, unlit = scene.colours.pallor_at(places)
    covered = read_cells(cells_of(scene.colours.instruments(scene.remembered)), places) > 0
    unchanged = ~covered & ((matches.quadrants[rows] > FAIR) | under_beam(table)[rows, None])
    settled = table.measured[rows, None] & table.pallor_known[rows]
    wanted = open_to_change[rows] & unlit & (unchanged | ~settled)
    table.pallor[rows] = np.where(wanted[..., None], pallor, table.pallor[rows])
    table.pallor_known[rows] |= wanted


def _mesh_weight(residual: Places, around: Rows, matches: Matches, confirmed: Flags) -> Numbers:
    """From 1 to 0. The mesh pools more tissue, so it is believed until a residual stands out of the noise."""
    noise_px = 4 * np.sqrt(1 / np.clip(matches.score, 0.1, 1) ** 2 - 1) + 8 * (1 - matches.overlap)
    noise_px = np.where(confirmed, noise_px, np.inf).clip(*RESIDUAL_NOISE_PX)
    weight = 1 / (1 + (abs(residual) / noise_px) ** 4)
    # Beside a tear the mesh is off, so the neighbours have a say.
    return np.asarray(weight * np.append(weight, 1).take(around).mean(axis=1))
