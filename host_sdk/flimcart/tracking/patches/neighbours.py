"""What patches tell of each other.

A good correlation is not proof: among many places, some look alike by chance. But tissue holds together, so
a true match puts a patch where its neighbours expect it. `judge` uses that to decide which matches to
believe. `smooth` and `carry_unconfirmed` use it to turn and stretch the patches, and to move those that
cannot be seen.

`around` is always `grid.neighbours_of` the patches: for each, the rows of its eight neighbours.
"""

from typing import NamedTuple

import numpy as np

from flimcart.tracking.patches.grid import PITCH, TO_NEIGHBOURS, Rows, any_in_row, count_in_row
from flimcart.tracking.patches.poses import ACROSS, CENTRE, DOWN, Poses, area, projector
from flimcart.tracking.patches.templates import Matches
from flimcart.tracking.tissue_view import Flags, Numbers, Places

# The correlation that a patch needs, from the least support to the most.
UNMISTAKABLE = 0.9  # with no neighbour at all, where the mesh or a flow puts it
STRONG = 0.78  # with one neighbour that agrees
GOOD = 0.6  # with several, if it was not confirmed at the last check
FAIR = 0.45  # with several, if it was
WEAK = 0.2  # to be shown though not confirmed, where the mesh or most neighbours leave no doubt of its place
EDGE_QUADRANT = 0.5  # for a quadrant that borders on a tear, or on a patch that is contradicted

EDGE_ROUNDNESS = 0.4  # a patch that is less round than this matches anywhere along itself, so backs no other
AGREEMENT = 0.2  # how far a neighbour may be from its place, as a share of its distance
SURPRISE_BACKERS = 2  # the further neighbours that must agree with a match that was not expected
CARRIED_PITCHES = 3  # how far from a confirmed patch one that is out of sight is still shown

# For fitting a pose to its neighbours.
PULLING_ERROR = 0.14  # a neighbour that is this far from its place pulls half as hard
BEST_SCORE = 1.05  # a match is the more precise the nearer it comes to this
OWN_WEIGHT = 5  # of a patch's own match, against a neighbour's
RESISTANCE = (1e-3, 2, 2)  # to a change of the centre, and of each axis
MAX_SQUEEZE = 2.3  # of one direction over the other; a pose past this has followed something else

# 1 where a neighbour touches a quadrant: the top left, top right, bottom left or bottom right.
_TOUCHES = np.array(
    [
        (1, 0, 0, 0),  # the neighbour above and to the left
        (1, 1, 0, 0),  # above
        (0, 1, 0, 0),
        (1, 0, 1, 0),  # to the left
        (0, 1, 0, 1),  # to the right
        (0, 0, 1, 0),
        (0, 0, 1, 1),  # below
        (0, 0, 0, 1),
    ],
    np.float32,
)
_TO_NEIGHBOURS = projector(TO_NEIGHBOURS)
_DISTANCES = abs(TO_NEIGHBOURS)
# How each neighbour's expected place depends on a pose's centre and axes, and the products of those terms.
_TERMS = np.column_stack([np.ones(8), TO_NEIGHBOURS.real / PITCH, TO_NEIGHBOURS.imag / PITCH])
_TERM_PRODUCTS = (_TERMS[:, :, None] * _TERMS[:, None]).reshape(8, -1)


class Verdict(NamedTuple):
    """What `judge` makes of each patch."""

    confirmed: Flags  # it matches, and its neighbours bear that out
    contradicted: Flags  # it is in plain sight, and the frame shows something else there
    interior: Flags  # it borders on no tear, and on no patch that is contradicted
    shown: Flags  # (n, 4): the quadrants that may be drawn
    misplacements: Places  # (n, 8): how far each neighbour is from where it expects it, in texture pixels
    errors: Numbers  # (n, 8): the same, as a share of the neighbour's distance


def of_neighbours(flags: Flags, around: Rows) -> Flags:
    """(n, 8): each neighbour's flag, and False where there is no neighbour."""
    return np.concatenate([flags, [False]]).take(around)


def values_of_neighbours(values: Numbers, around: Rows, missing: float) -> Numbers:
    """(n, 8): each neighbour's value, and `missing` where there is no neighbour."""
    return np.concatenate([values, [missing]]).take(around)


def grow(flags: Flags, around: Rows) -> Flags:
    """The patches that are flagged, or have a neighbour that is."""
    return flags | any_in_row(of_neighbours(flags, around))


def judge(matches: Matches, around: Rows, expected: Flags, guided: Flags, under_beam: Flags) -> Verdict:
    """Decide which matches to believe, and what to draw.

    `expected` patches matched about where they were thought to be, and so need less proof. `guided` ones
    matched where the mesh or a flow put them. Those `under_beam` were just scanned, so it may hide them.
    """
    score = matches.score
    in_sight = matches.in_sight
    poses = matches.poses
    misplacements = poses[:, CENTRE].take(around) - poses @ _TO_NEIGHBOURS
    errors = abs(misplacements) / (abs(poses[:, ACROSS, None]) * _DISTANCES)
    agrees = errors < AGREEMENT
    witnesses = count_in_row(of_neighbours(in_sight, around))

    # The better a match, and the less of a surprise, the fewer neighbours must back it.
    # It never needs more than half of those that are in sight.
    plausible = in_sight & (score > np.where(expected, FAIR, GOOD))
    backers = count_in_row(of_neighbours(plausible & (matches.roundness > EDGE_ROUNDNESS), around) & agrees)
    backers_needed = np.where(score > STRONG, 1, 2) + np.where(expected, 0, SURPRISE_BACKERS)
    backers_needed = np.minimum(backers_needed, (witnesses + 1) // 2)
    confirmed = plausible & ((backers >= backers_needed) | (guided & (score > UNMISTAKABLE)))

    # A poor match is tolerated where the confirmed patches round it leave no doubt of its place.
    confirmed_neighbours = of_neighbours(confirmed, around)
    tears = confirmed_neighbours & ~agrees
    untorn = guided & ~any_in_row(tears)  # it is where it was guided to, and no confirmed neighbour objects
    mostly_backed = 2 * count_in_row(confirmed_neighbours & agrees) >= np.maximum(witnesses, 1)
    tolerated = (score > WEAK) & (mostly_backed | (untorn & any_in_row(confirmed_neighbours)))
    believed = confirmed | (in_sight & tolerated)
    contradicted = in_sight & ~believed

    # A patch that is out of sight goes with the majority of its neighbours.
    contradicted_neighbours = of_neighbours(contradicted, around)
    presumed = ~in_sight & (count_in_row(contradicted_neighbours) <= count_in_row(confirmed_neighbours))
    shown = believed
    for _ in range(CARRIED_PITCHES):
        shown = shown | (presumed & grow(shown, around))
    shown = shown | (presumed & under_beam)

    # At an edge, part of a patch may belong to the other side, so each quadrant there must match by itself.
    edges = contradicted_neighbours | tears
    at_edge = edges.astype(np.float32) @ _TOUCHES > 0
    unlike = matches.quadrants < np.where(untorn, WEAK, EDGE_QUADRANT)[:, None]
    shown_quadrants = shown[:, None] & ~(at_edge & unlike)
    return Verdict(confirmed, contradicted, ~any_in_row(edges), shown_quadrants, misplacements, errors)


def smooth(matches: Matches, around: Rows, verdict: Verdict) -> Poses:
    """Fit each pose to the places of the confirmed neighbours, by weighted least squares.

    Matching only shifts a patch. This is how it comes to turn and stretch.
    """
    certainty = (matches.roundness * matches.overlap) ** 2 * matches.overlap / (BEST_SCORE - matches.score)
    precision = np.where(verdict.confirmed, certainty, 0.0)
    weights = values_of_neighbours(precision, around, 0.0) * fade(verdict.errors, PULLING_ERROR)

    # The unknowns are the changes to the centre and to the two axes.
    normal = (_TERM_PRODUCTS.T @ weights.T).reshape(3, 3, -1) + np.diag(RESISTANCE)[..., None]
    normal[CENTRE, CENTRE] += OWN_WEIGHT * precision
    pulls = (weights * verdict.misplacements) @ _TERMS
    centre, across, down = _solve_symmetric(normal, pulls.T)
    fitted = matches.poses + np.column_stack([centre, across / PITCH, down / PITCH])

    # For axes of lengths a and b at right angles, this is a/b + b/a.
    across = fitted[:, ACROSS]
    down = fitted[:, DOWN]
    squeeze = (abs(across) ** 2 + abs(down) ** 2) / abs(area(across, down))
    (unsound,) = np.nonzero(~(squeeze < MAX_SQUEEZE + 1 / MAX_SQUEEZE))
    fitted[unsound] = matches.poses[unsound]
    return np.asarray(fitted)


def carry_unconfirmed(poses: Poses, shifts: Places, around: Rows, confirmed: Flags) -> Poses:
    """Give each unconfirmed patch the mean axes and shift of its neighbours, working outwards in rings.

    Returns the poses, with each one's shift in place of its centre.
    """
    carried = poses.copy()
    carried[:, CENTRE] = shifts
    settled = confirmed.copy()
    for _ in range(CARRIED_PITCHES):
        leaders = of_neighbours(settled, around)
        (ring,) = np.nonzero(~settled & any_in_row(leaders))
        if not len(ring):
            break
        leaders = leaders.take(ring, axis=0)
        shares = leaders / count_in_row(leaders)[:, None]
        theirs = carried.take(around.take(ring, axis=0), axis=0)
        carried[ring] = (shares[:, None] @ theirs.view(np.float64))[:, 0].view(np.complex128)
        settled[ring] = True
    return carried


def fade(size: Numbers, half_at: Numbers | float) -> Numbers:
    """A weight that stays near 1 for small sizes, is a half at `half_at`, and falls quickly after."""
    squared = np.square(size / half_at)
    return np.asarray(1 / (1 + squared * squared))


def _solve_symmetric(matrix: Numbers, right: Places) -> tuple[Places, Places, Places]:
    """Solve n symmetric systems, (3, 3, n) and (3, n), by their cofactors. It is quicker than one by one."""
    (a, b, c), (_, d, e), (_, _, f) = matrix
    cofactors = np.array(
        [d * f - e * e, c * e - b * f, b * e - c * d, a * f - c * c, b * c - a * e, a * d - b * b]
    )
    aa, ab, ac, bb, bc, cc = cofactors / (a * cofactors[0] + b * cofactors[1] + c * cofactors[2])
    x, y, z = right
    return aa * x + ab * y + ac * z, ab * x + bb * y + bc * z, ac * x + bc * y + cc * z
