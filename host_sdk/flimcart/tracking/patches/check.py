"""One check of the patches against a frame. `check_patches` takes these steps in turn:

    match              Correlate each template where its patch is expected, and try the poor ones again.
    judge              (in `neighbours`) Decide which matches to believe.
    move               Take the confirmed patches to their matches, and the others along with them.
    measure velocity   So that the frames until the next check can carry each patch on.
    show or hide       Decide what is drawn.
    retake templates   Keep up with tissue whose look changes.
    retake pallor      The same, for the colour of pale tissue.

Lengths are texture pixels.
"""

from typing import NamedTuple

import numpy as np
from cv2.typing import MatLike

from flimcart.tracking.frame.colours import Colours, instruments_of
from flimcart.tracking.frame.masks import cells_of, read_cells
from flimcart.tracking.frame.pallor import is_pale
from flimcart.tracking.frame.texture import Texture
from flimcart.tracking.patches import neighbours, templates
from flimcart.tracking.patches.flow import chase
from flimcart.tracking.patches.grid import TO_NEIGHBOURS, Keys, Rows, all_in_row, any_in_row, neighbours_of
from flimcart.tracking.patches.neighbours import FAIR, GOOD, STRONG, WEAK, Verdict, fade
from flimcart.tracking.patches.poses import CENTRE, Poses, mesh_poses, project, quadrant_places
from flimcart.tracking.patches.table import OFF_PX, TORN_PX, PatchTable
from flimcart.tracking.patches.templates import Matches
from flimcart.tracking.tissue_view import Flags, Numbers, Places, TissueView

UNDER_BEAM_S = 1.5  # for this long after an anchor, the beam and the probe may hide its tissue
COVERED_S = 0.2  # a patch that has been contradicted for this long has other tissue in its place

MAX_RETRIES = 256
SLIPPING = 1.0  # tissue units; a match that was further off than this needs a second step
FAST_PX_PER_S = 20  # tissue that moves so fast over the rest is too jerky to be carried at its last velocity
RELAXATION = 0.5  # the share of its residual that a patch loses at each check that does not confirm it

# How far a match may be off by chance.
NOISE_PX = 4  # for a template that holds as much noise as texture
HIDDEN_NOISE_PX = 8  # and more, up to this, as less of it is in sight
NOISE_LIMITS_PX = (1.0, 6.0)  # of a patch that matches perfectly, and of one that is not confirmed

# How far a patch is carried out of sight, with the nearest confirmed one over 2 pitches off, at 2, and at 1.
BLIND_REACH_PX = np.array([8.0, 50.0, 150.0])

# Shares of a template that show tissue.
WHOLE_TEMPLATE = 0.8  # enough to go by it beside the beam
FULL_TEMPLATE = 0.9  # a new template that has this much always replaces a partial one
FULLER = 0.2  # and so does one that has this much more
FADED_SCORE = 0.68  # below this, a patch that is still sure takes a new template

_MEAN_OF_EIGHT = np.full(8, 1 / 8)


class Scene(NamedTuple):
    """The frame in which patches are sought."""

    texture: Texture
    colours: Colours
    foreign: MatLike  # the mask of what is grey, and is not pale tissue
    mesh: TissueView  # in texture pixels
    site: int


def check_patches(
    table: PatchTable,
    on_mesh: Places,
    scene: Scene,
    last: Texture | None,
    elapsed_s: float,
    chance: np.random.Generator,
) -> Keys:
    """Check every patch of `table`, and bring its row up to date. Returns those that took a new template.

    `on_mesh` is where the mesh puts each. `last` is the frame of the last check, `elapsed_s` ago.
    """
    around = neighbours_of(table.key)
    under_beam = table.since_measured_s < UNDER_BEAM_S
    matches = templates.compare(scene.texture.matt, table.pose, table.template)
    matches.overlap[under_beam & (table.known_share < WHOLE_TEMPLATE)] = 0  # the beam is in the template
    _retry(table, around, matches, scene.texture, last, chance)

    matched_at = matches.poses[:, CENTRE]
    as_expected = abs(matched_at - table.pose[:, CENTRE]) < OFF_PX
    steady = table.confirmed & (as_expected | (matches.score > STRONG))
    with_mesh = abs(matched_at - on_mesh) < OFF_PX
    verdict = neighbours.judge(matches, around, steady | with_mesh, with_mesh, under_beam)

    _, poses_on_mesh = mesh_poses(scene.mesh, on_mesh)
    _move(table, around, poses_on_mesh, matches, verdict)
    _measure_velocity(table, matches, verdict, steady, elapsed_s)
    _show_or_hide(table, around, matches, verdict, elapsed_s)
    retaken = _retake_templates(table, scene.texture, matches, verdict, under_beam)
    _retake_pallor(table, scene, matches, under_beam)
    return table.key[retaken]


def _retry(
    table: PatchTable,
    around: Rows,
    matches: Matches,
    now: Texture,
    last: Texture | None,
    chance: np.random.Generator,
) -> None:
    """Give some of the poor matches a second try from a better guess, and keep whichever is better.

    A patch that was confirmed has probably *outrun* its expected place, so flow chases it. One that is only
    *slipping* takes another step. One that was not confirmed is *led* to where its best neighbour expects it.
    """
    followed = matches.in_sight & table.confirmed
    is_outrun = followed & (matches.score < GOOD)
    is_slipping = followed & ~is_outrun & (matches.shift > SLIPPING)
    has_leader = any_in_row(neighbours.of_neighbours(followed & (matches.score > FAIR), around))
    is_led = matches.in_sight & ~table.confirmed & (matches.score < STRONG) & has_leader
    outrun = _some_of(is_outrun, MAX_RETRIES, chance)
    slipping = _some_of(is_slipping, MAX_RETRIES - len(outrun), chance)
    led = _some_of(is_led, MAX_RETRIES - len(outrun) - len(slipping), chance)

    chased = matches.poses[outrun]
    if last and len(outrun):
        start = table.checked_at[outrun]
        chased[:, CENTRE] = start + chase(last.small, now.small, start, table.pose[outrun, CENTRE] - start)

    leads = neighbours.values_of_neighbours(np.where(followed, matches.score, 0.0), around[led], 0.0)
    side = leads.argmax(axis=1)
    beside_leaders = matches.poses[around[led, side]]
    beside_leaders[:, CENTRE] = project(beside_leaders, -TO_NEIGHBOURS[side])

    rows = np.concatenate([outrun, slipping, led])
    if len(rows):
        guesses = np.concatenate([chased, matches.poses[slipping], beside_leaders])
        second = templates.align(now.matt, guesses, table.template.take(rows, axis=0))
        matches.replace(rows, second, (second.score > matches.score[rows]) & second.in_sight)


def _some_of(wanted: Flags, most: int, chance: np.random.Generator) -> Rows:
    """The wanted rows; or if there are too many, some at random, so that each has its turn."""
    (rows,) = wanted.nonzero()
    return rows if len(rows) <= most else chance.permutation(rows)[:most]


def _move(table: PatchTable, around: Rows, on_mesh: Poses, matches: Matches, verdict: Verdict) -> None:
    """Set each patch's pose, its residual from the mesh, and how much of that is taken for noise."""
    confirmed = verdict.confirmed
    poses = np.where(confirmed[:, None], neighbours.smooth(matches, around, verdict), table.pose)
    shifts = np.where(confirmed, poses[:, CENTRE] - on_mesh[:, CENTRE] - table.residual, 0)
    poses = neighbours.carry_unconfirmed(poses, shifts, around, confirmed)
    residual = table.residual + poses[:, CENTRE]
    # With no match of its own, a patch falls back towards the mesh, unless it has been torn from it.
    residual *= np.where(confirmed, 1, 1 - RELAXATION * fade(np.abs(residual), TORN_PX))

    weight = _mesh_weight(residual, around, matches, confirmed)
    poses += weight[:, None] * (on_mesh - poses)
    poses[:, CENTRE] = on_mesh[:, CENTRE] + residual
    table.pose = poses
    table.residual = residual
    table.mesh_weight = weight
    table.score = matches.score.astype(float)
    table.confirmed = confirmed


def _mesh_weight(residual: Places, around: Rows, matches: Matches, confirmed: Flags) -> Numbers:
    """From 1 to 0. The mesh pools more tissue, so it is believed until a residual stands out of the noise."""
    score = np.minimum(np.maximum(matches.score, WEAK), 1)
    noise_over_texture = np.sqrt(1 / score**2 - 1)
    noise_px = NOISE_PX * noise_over_texture + HIDDEN_NOISE_PX * (1 - matches.overlap)
    least_px, most_px = NOISE_LIMITS_PX
    noise_px = np.where(confirmed, np.minimum(np.maximum(noise_px, least_px), most_px), most_px)
    weight = fade(np.abs(residual), noise_px)
    # Beside a tear the mesh is off, so the neighbours have a say.
    return np.asarray(weight * (neighbours.values_of_neighbours(weight, around, 1.0) @ _MEAN_OF_EIGHT))


def _measure_velocity(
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


def _show_or_hide(
    table: PatchTable, around: Rows, matches: Matches, verdict: Verdict, elapsed_s: float
) -> None:
    """Show what the verdict shows, unless it has gone too far out of sight or has long been contradicted."""
    in_sight = matches.in_sight
    places = table.pose[:, CENTRE]
    # Tissue at another depth moves at another speed, so a patch is carried out of sight only so far.
    within_one = neighbours.grow(table.confirmed, around)
    within_two = neighbours.grow(within_one, around)
    reach_px = BLIND_REACH_PX[np.add(within_one, within_two, dtype=int)]
    table.last_seen_at = np.where(in_sight, places, table.last_seen_at)
    shown = verdict.shown & (abs(places - table.last_seen_at) <= reach_px)[:, None]

    table.contradicted_s[verdict.contradicted] += elapsed_s
    table.contradicted_s[any_in_row(shown) & in_sight] = 0
    shown[table.contradicted_s > COVERED_S] = False  # passing out of sight does not bring it back
    table.shown = shown


def _retake_templates(
    table: PatchTable, texture: Texture, matches: Matches, verdict: Verdict, under_beam: Flags
) -> Rows:
    """Take a template again, while its patch is surely there, if it has faded or much of it was covered.

    Returns the rows of the new templates.
    """
    # Tissue changes all over and little by little. What covers it comes in from one side.
    evenly = all_in_row(matches.quadrants > FAIR) & (matches.overlap > WHOLE_TEMPLATE)
    faded = verdict.confirmed & verdict.interior & evenly & (matches.score < FADED_SCORE)
    sure = under_beam | (verdict.confirmed & (matches.score > GOOD))
    partial = sure & all_in_row(table.shown) & (table.known_share < WHOLE_TEMPLATE)
    (rows,) = np.nonzero(faded | partial)
    if not len(rows):
        return rows
    samples = templates.sample(texture.matt, table.pose[rows])
    known = templates.known_share(samples)
    wanted = faded[rows] | (known > np.minimum(table.known_share[rows] + FULLER, FULL_TEMPLATE))
    rows = rows[wanted]
    table.template[rows] = samples[wanted]
    table.known_share[rows] = known[wanted]
    return rows


def _retake_pallor(table: PatchTable, scene: Scene, matches: Matches, under_beam: Flags) -> None:
    """Keep up with the light on pale tissue, and forget an instrument that was taken for it.

    Tissue that has once been seen to be red is never taken for pale, or the probe would be learnt.
    """
    open_to_change = table.shown & (is_pale(table.pallor) | ~table.pallor_known)
    rows, quadrants = open_to_change.nonzero()
    if not len(rows):
        return
    places = quadrant_places(table.pose)[rows, quadrants]
    pallor, unlit = scene.colours.pallor_at(places)
    covered = read_cells(cells_of(instruments_of(scene.foreign)), places) > 0
    unchanged = ~covered & ((matches.quadrants[rows, quadrants] > FAIR) | under_beam[rows])
    settled = table.measured[rows] & table.pallor_known[rows, quadrants]
    (wanted,) = np.nonzero(unlit & (unchanged | ~settled))
    table.pallor[rows[wanted], quadrants[wanted]] = pallor.take(wanted, axis=0)
    table.pallor_known[rows[wanted], quadrants[wanted]] = True
