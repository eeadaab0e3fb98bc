"""A pose is the affine map from a patch's tissue into the frame.

It is three complex numbers, in texture pixels from the frame's corner: the patch's CENTRE, and the steps for
one tissue unit ACROSS and one DOWN. The mesh gives a pose anywhere, from its own slope there.
"""

import numpy as np
from numpy.typing import NDArray

from flimcart.tracking.patches.grid import PITCH, as_places, as_xy
from flimcart.tracking.tissue_view import QUICK_GAINS, Flags, Places, TissueView

Poses = NDArray[np.complex128]  # (n, 3)
CENTRE, ACROSS, DOWN = range(3)
AXES = slice(ACROSS, DOWN + 1)

HALF_PIXEL = 0.5 + 0.5j  # from a pixel's corner to its middle
SLOPE_REACH_PX = 20  # the mesh's slope is measured this far to each side
TORN_SHARE = 0.25  # of their distance: places that the mesh and a pose put further apart have a tear between
FOLDED_AREA = 0.2  # where a pixel shows less tissue than this share of the mean, the mesh has folded

_CROSS = SLOPE_REACH_PX * np.array([[0], [1], [-1], [1j], [-1j]])


def project(poses: Poses, offsets: Places) -> Places:
    """Where tissue that far from each patch's centre is seen."""
    across = poses[..., ACROSS] * offsets.real
    down = poses[..., DOWN] * offsets.imag
    return np.asarray(poses[..., CENTRE] + across + down)


def projector(offsets: Places) -> Places:
    """The matrix M for which `poses @ M` projects each of these offsets through each pose."""
    return np.array([np.ones(len(offsets)), offsets.real, offsets.imag], complex)


_TO_QUADRANTS = projector(PITCH / 4 * np.array([-1 - 1j, 1 - 1j, -1 + 1j, 1 + 1j]))


def unproject(poses: Poses, places: Places) -> Places:
    """How far from each patch's centre the tissue seen at these places is."""
    per_x, per_y = invert(poses[..., ACROSS], poses[..., DOWN])
    away = places - poses[..., CENTRE]
    return np.asarray(per_x * away.real + per_y * away.imag)


def invert(first: Places, second: Places) -> tuple[Places, Places]:
    """The columns of the inverse of each 2 × 2 matrix that has these columns."""
    determinant = area(first, second)
    per_x = (second.imag - 1j * first.imag) / determinant
    per_y = (1j * first.real - second.real) / determinant
    return np.asarray(per_x), np.asarray(per_y)


def area(first: Places, second: Places) -> NDArray[np.float64]:
    """The area of the parallelogram with these sides. It is negative if the picture is mirrored."""
    return np.asarray((first.conj() * second).imag)


def mesh_places(mesh: TissueView, tissue: Places) -> Places:
    """Where the mesh puts this tissue."""
    return as_places(mesh.grid.solve(as_xy(tissue), QUICK_GAINS))


def mesh_poses(mesh: TissueView, places: Places) -> tuple[Places, Poses]:
    """The tissue that the mesh has at these places, and its poses there."""
    cross = places + _CROSS
    middle, right, left, below, above = as_places(mesh.grid.at(as_xy(cross))).reshape(5, -1)
    per_x = (right - left) / (2 * SLOPE_REACH_PX)
    per_y = (below - above) / (2 * SLOPE_REACH_PX)
    # Beside a tear the mesh may fold over, so its mean slope serves there.
    mean_x, mean_y = as_places(mesh.grid.slope)
    folded = area(per_x, per_y) / area(mean_x, mean_y) < FOLDED_AREA
    per_x[folded] = mean_x
    per_y[folded] = mean_y
    return middle, np.column_stack([places, *invert(per_x, per_y)])


def poses_beside(
    mesh: TissueView, centres: Places, anchors: Places, anchor_poses: Poses
) -> tuple[Poses, Places]:
    """Poses for new patches, each beside an anchor whose pose is known; and how far each is off the mesh.

    A patch lies as the mesh does, shifted as its anchor is. Beside a tear the mesh is no guide, and there the
    anchor's own pose is extended to it.
    """
    on_mesh, anchors_on_mesh = mesh_places(mesh, np.concatenate([centres, anchors])).reshape(2, -1)
    seen_at = anchor_poses[:, CENTRE]
    extended = project(anchor_poses, centres - anchors)
    shifted = on_mesh + seen_at - anchors_on_mesh
    untorn = abs(shifted - extended) < TORN_SHARE * abs(extended - seen_at) + 1
    poses = anchor_poses.copy()
    poses[:, CENTRE] = extended
    _, poses[untorn] = mesh_poses(mesh, shifted[untorn])
    return poses, poses[:, CENTRE] - on_mesh


def quadrant_places(poses: Poses) -> Places:
    """(n, 4): where the middle of each quadrant is seen."""
    return poses @ _TO_QUADRANTS


def lie_within(places: Places, size: tuple[int, int], margin: float) -> Flags:
    """Whether each place is in a frame of this size, or within `margin` of it."""
    middle = complex(*size) / 2
    away = places - middle
    return np.asarray((abs(away.real) < middle.real + margin) & (abs(away.imag) < middle.imag + margin))
