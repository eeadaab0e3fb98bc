"""What patches tell of each other. Tissue holds together, so neighbours bear out a match, or belie it."""

import numpy as np
from numpy.typing import NDArray

from flimcart.tracking.looks import Comparison, Poses
from flimcart.tracking.patch_view import PATCH, Keys, Places, centres_of, find, keys_of, project

Flags = NDArray[np.bool_]

AROUND = PATCH * np.array([-1 - 1j, -1j, 1 - 1j, -1, 1, -1 + 1j, 1j, 1 + 1j])
# Correlations of a look with the frame: enough alone, among neighbours that agree, and amid many of them.
ALONE, MATCH, WEAK = 0.78, 0.45, 0.2
UNMISTAKABLE = 0.9  # where the mesh has it, and with no neighbour at all
QUARTER = 0.5  # for a quarter of a patch that borders on a tear, or on hidden tissue
VOUCHED = 0.25  # for a patch or a quarter that lies where the mesh has it, with no tear beside it
MIN_OVERLAP = 0.3  # with less in sight, a patch can be neither found nor missed
AGREE = 0.2  # how far a neighbour may be from its place, as a share of the distance between patches
CARRIED_PATCHES = 3  # how far from a patch that is found one out of sight is still shown
BLIND_REACH = (8.0, 16.0, 50.0)  # texture pixels: with a found patch no nearer than 3, at 2, and at 1
MAX_SQUEEZE = 2.3  # of one direction over the other; a pose past this has followed something else


def neighbours_of(keys: Keys) -> Keys:
    """For each of these sorted keys, the rows of the patches AROUND it, or -1."""
    return find(keys, keys_of(centres_of(keys)[:, None] + AROUND))


def beside(flags: Flags, around: Keys) -> Flags:
    """Each neighbour's flag, and False where there is no neighbour."""
    return np.append(flags, False).take(around)


def spread(flags: Flags, around: Keys, steps: int, through: Flags | bool = True) -> Flags:
    """The flags, handed on to neighbours that are in `through`."""
    for _ in range(steps):
        flags = flags | (through & beside(flags, around).any(axis=1))
    return flags


def blind_reach(around: Keys, found: Flags) -> NDArray[np.float64]:
    """How far each patch may be carried out of sight. Tissue at another depth moves at another speed."""
    next_door = spread(found, around, 1)
    return np.asarray(np.take(BLIND_REACH, next_door.astype(int) + spread(next_door, around, 1)))


def _misses(poses: Poses, around: Keys) -> Places:
    """How far each neighbour is from where a patch expects it."""
    return np.asarray(poses[:, 0].take(around) - project(poses[:, None], AROUND))


def _agree(poses: Poses, around: Keys) -> Flags:
    return np.asarray(abs(_misses(poses, around)) < AGREE * abs(poses[:, 1:2] * AROUND))


def judge(
    result: Comparison, around: Keys, was_found: Flags, fresh: Flags, on_mesh: Flags
) -> tuple[Flags, Flags, Flags, Flags]:
    """Which patches are found, which quarters are shown, which are missing, and which border no edge."""
    in_sight, score = result.overlap >= MIN_OVERLAP, result.score
    matches = in_sight & (score > np.where(was_found, MATCH, MATCH + 0.15))
    agree = _agree(result.poses, around)
    backing = (beside(matches, around) & agree).sum(axis=1)
    witnesses = beside(in_sight, around).sum(axis=1)
    # Among many places, some will look alike by chance, but their neighbours will not.
    needed = np.minimum(np.where(score > ALONE, 1, 2) + 2 * ~was_found, (witnesses + 1) // 2)
    found = matches & ((backing >= needed) | (on_mesh & (score > UNMISTAKABLE)))
    backed = beside(found, around) & agree
    weak = in_sight & ~found & (score > WEAK) & (2 * backed.sum(axis=1) >= np.maximum(witnesses, 1))
    torn = beside(found, around) & ~agree
    calm = on_mesh & ~torn.any(axis=1)
    weak |= in_sight & ~found & calm & (score > VOUCHED) & beside(found, around).any(axis=1)
    missed = in_sight & ~found & ~weak
    doubt = beside(missed, around).sum(axis=1) > beside(found, around).sum(axis=1)
    carried = spread(found | weak, around, CARRIED_PATCHES, ~in_sight & ~doubt)
    shown = carried | (fresh & ~in_sight & ~doubt)
    edges = beside(missed, around) | torn
    shown &= ~in_sight | (edges.sum(axis=1) < 3) | (score > MATCH + 0.15)
    at_edge = edges[:, _BESIDE_QUARTERS].any(axis=2)
    return (
        found,
        shown[:, None] & ~(at_edge & (result.quarters < np.where(calm, VOUCHED, QUARTER)[:, None])),
        missed,
        edges.sum(axis=1) == 0,
    )


_BESIDE_QUARTERS = np.array([(0, 1, 3), (1, 2, 4), (3, 5, 6), (4, 6, 7)])  # of AROUND
_TERMS = np.column_stack([np.ones(len(AROUND)), AROUND.real / PATCH, AROUND.imag / PATCH])
_PRODUCTS = (_TERMS[:, :, None] * _TERMS[:, None]).reshape(len(AROUND), -1)


def smooth(result: Comparison, around: Keys, found: Flags) -> Poses:
    """Fit each pose to the neighbours that agree with it. That is how a patch turns and stretches."""
    poses = result.poses
    misses = _misses(poses, around)
    precision = found * result.overlap**3 / (1.05 - result.score)
    closeness = 1 / (1 + (abs(misses) / (0.7 * AGREE * abs(poses[:, 1:2] * AROUND))) ** 4)
    weights = np.append(precision, 0).take(around) * closeness
    normal = (weights @ _PRODUCTS).reshape(-1, 3, 3) + np.diag([1e-3, 2, 2])
    normal[:, 0, 0] += 5 * precision
    pulls = (weights * misses) @ _TERMS
    change = np.linalg.solve(normal, pulls.view(np.float64).reshape(-1, 3, 2)).view(np.complex128)[..., 0]
    better = poses + change / (1, PATCH, PATCH)
    area = abs((better[:, 1].conj() * better[:, 2]).imag)
    sound = area * (MAX_SQUEEZE + 1 / MAX_SQUEEZE) > (abs(better[:, 1:]) ** 2).sum(axis=1)
    return np.where(sound[:, None], better, poses)


def carry_the_rest(poses: Poses, shifts: Places, around: Keys, found: Flags) -> Places:
    """A patch that is not found shifts and stretches as those beside it do. Changes both arrays."""
    settled = found.copy()
    for _ in range(CARRIED_PATCHES):
        near = beside(settled, around)
        if not len(rows := np.flatnonzero(~settled & near.any(axis=1))):
            break
        shares = near[rows] / near[rows].sum(axis=1, keepdims=True)
        shifts[rows] = (shifts[around[rows]] * shares).sum(axis=1)
        poses[rows, 1:], settled[rows] = (poses[around[rows], 1:] * shares[..., None]).sum(axis=1), True
    return shifts
