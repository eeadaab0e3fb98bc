"""One frame's map between pixels and tissue, patch by patch.

Each patch has a pose of its own, so the map can tear where tissue slides, and a patch can be hidden while
those round it are shown. From tissue to pixels is a look-up of the place's patch. From pixels to tissue, the
nearest patch that is shown lends its pose. Far from any patch, the smooth mesh serves in both directions.

A view never changes, so any thread may use it. "Places" are x + iy, in the pixels of the reduced frame that
the tracker works on; "pixels" are the caller's. A "piece" is one layer of one scan's tissue.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from cv2.typing import MatLike
from numpy.typing import ArrayLike

from flimcart.tracking.anchors import UNNAMED, Anchors, as_anchors, scan_of, site_of
from flimcart.tracking.patches.grid import (
    PITCH,
    Keys,
    Rows,
    any_in_row,
    as_places,
    as_xy,
    centres_of,
    find,
    keys_of,
    nearest_of,
    pieces_of,
    quadrant_of,
)
from flimcart.tracking.patches.patches import Placed
from flimcart.tracking.patches.poses import (
    ACROSS,
    CENTRE,
    DOWN,
    Poses,
    area,
    lie_within,
    mesh_poses,
    project,
    quadrant_places,
    unproject,
)
from flimcart.tracking.patches.sheets import make_sheets
from flimcart.tracking.tissue_view import Flags, Places, Positions, Sheet, TissueView

LENT_REACH = 2.5 * PITCH  # how far from its centre a patch lends its pose, in tissue units
GAP_REACH = PITCH / 8  # a place this close to a patch's edge, in a gap between two, is moved onto it

# Tissue that has no patch is sought on the mesh by these steps, and may be missed by this many tissue units.
ROUGH_GAINS = (1.0, 1.0, 0.8, 0.6, 0.6)
ROUGH_MISS = PITCH

_EDGE = PITCH / 2 - 1e-3  # the furthest from its centre that is still on a patch


class Fit(NamedTuple):
    """How each of some places lies on the patch that holds its tissue."""

    tissue: Places  # corrected, so that its own patch draws it at the place
    hidden: Flags  # its patch is hidden there
    elsewhere: Flags  # its patch is well away from the place


@dataclass(frozen=True)
class PatchView(TissueView):
    """One frame's map between the caller's pixels, of which it has `size`, and anchored tissue."""

    mesh: TissueView  # in texture pixels, as the poses are
    patches: Placed
    main_piece: int  # the present scan's first, on which bare coordinates are taken to lie
    make_clear: Callable[[], MatLike] | None = None  # gives `clear`; with none, nothing is covered

    @cached_property
    def clear(self) -> MatLike:
        """A small picture that is 0 where something has come between the camera and the tissue."""
        return self.make_clear() if self.make_clear else np.full((1, 1), 255, np.uint8)

    @property
    def site(self) -> int:
        """The number of the site in view."""
        return site_of(self.main_piece)

    def tissue_at(self, xy_px: ArrayLike) -> Anchors:
        """The tissue of the main piece at these pixels, (..., 2). It is not anchored by this."""
        tissue, _ = self.tissue_and_poses(self.to_places(xy_px), self.main_piece)
        return Anchors(as_xy(tissue).reshape(np.shape(xy_px)), self.main_piece)

    def pixels_of(self, tissue_xy: ArrayLike, *, hidden: bool = False) -> Positions:
        """Pixels of anchored tissue, (n, 2), or NaN where it is hidden.

        With `hidden`, any tissue of the site in view gets its likeliest pixel, which is only approximate.
        """
        if hidden:
            pixels, _ = self.sight(tissue_xy)
            return pixels
        pixels, _, shown = self._on_patches(as_anchors(tissue_xy))
        pixels[~shown] = np.nan
        return pixels

    def sight(self, anchors: ArrayLike) -> tuple[Positions, Flags]:
        """The likeliest pixel of each anchor, as `pixels_of` gives with `hidden`, and whether it is shown."""
        named = as_anchors(anchors)
        pixels, has_patch, shown = self._on_patches(named)
        (rest,) = np.nonzero(~has_patch)
        if len(rest):
            pieces = named.piece[rest]
            rest = rest[(pieces == UNNAMED) | (site_of(pieces) == self.site)]
            pixels[rest] = self._solve(np.asarray(named)[rest], ROUGH_GAINS, ROUGH_MISS)
        return pixels, shown

    def zoom_at(self, anchors: ArrayLike) -> Positions:
        """Pixels for one tissue unit, at each of these places. NaN where they have no likeliest pixel."""
        named = as_anchors(anchors)
        rows, _ = self._patches_of(named)
        on_patch = rows >= 0
        poses = np.full((len(rows), 3), np.nan, complex)
        poses[on_patch] = self.patches.poses[rows[on_patch]]
        if not on_patch.all():
            places = self.to_places(self.pixels_of(named, hidden=True))
            on_mesh = ~on_patch & np.isfinite(places)
            _, poses[on_mesh] = mesh_poses(self.mesh, places[on_mesh])
        enlargement = self._pixels_per_place.prod()
        return np.asarray(np.sqrt(abs(area(poses[:, ACROSS], poses[:, DOWN])) * enlargement))

    def hidden_pixels(self) -> Positions:
        """Where the present scan's hidden patches probably are."""
        return self.to_pixels(self.patches.poses[self._anchored_in_frame & ~self._partly_shown, CENTRE])

    def shown_patches(self) -> float:
        """How many of the present scan's anchored patches are drawn, counting by quadrants."""
        here = self._anchored_in_frame
        middles = as_xy(quadrant_places(self.patches.poses[here]).ravel())
        drawn = self.patches.shown[here].ravel() & self.is_clear(middles / self.mesh.size)
        return np.count_nonzero(drawn) / 4

    def shown_share(self) -> float | None:
        """The share that is drawn of the present scan's patches in the frame. None if it has none."""
        count = np.count_nonzero(self._anchored_in_frame)
        return self.shown_patches() / count if count else None

    def sheets(self) -> list[Sheet]:
        """Each piece of the present scan, at a fine grid over the frame, for drawing."""
        drawn = self._partly_shown & self._of_present_scan & self._lie_within(margin=8)
        return make_sheets(self.patches, np.flatnonzero(drawn), self.mesh.size, self.main_piece)

    def to_places(self, xy_px: ArrayLike) -> Places:
        """(n,) places, from the caller's pixels."""
        return as_places((np.reshape(xy_px, (-1, 2)) + 0.5) / self._pixels_per_place)

    def to_pixels(self, places: Places) -> Positions:
        """The caller's pixels, (n, 2), from places."""
        return np.asarray(as_xy(places) * self._pixels_per_place - 0.5)

    def tissue_and_poses(self, places: Places, piece: int) -> tuple[Places, Poses]:
        """One piece's tissue at these places, and a pose centred on each."""
        lenders = np.flatnonzero(self._partly_shown & (self._pieces == piece))
        if not (len(lenders) and len(places)):
            return mesh_poses(self.mesh, places)
        nearest = lenders[nearest_of(places, self.patches.poses[lenders, CENTRE])]
        poses = self.patches.poses[nearest]
        offsets = unproject(poses, places)
        tissue = centres_of(self.patches.keys[nearest]) + offsets
        far = abs(offsets) > LENT_REACH
        if far.any():
            tissue[far], poses[far] = mesh_poses(self.mesh, places[far])
        poses[:, CENTRE] = places
        return tissue, poses

    def fit(self, piece: int, tissue: Places, places: Places) -> Fit:
        """Test what `tissue_and_poses` gave against the patches that hold that tissue and will draw it.

        Where the map is stretched or torn, such a patch may not be the one that lent its pose. So each place
        is read again through its own patch. One that falls just off the patch is moved onto its edge.
        """
        keys = keys_of(piece, tissue)
        rows = find(self.patches.keys, keys)
        known = rows >= 0
        if not known.any():
            return Fit(tissue, known, known)
        offsets = unproject(self.patches.poses.take(rows, axis=0), places)
        inside = as_places(np.minimum(np.maximum(as_xy(offsets), -_EDGE), _EDGE))
        miss = abs(inside - offsets)
        seen = self._partly_shown[rows]
        elsewhere = miss > np.where(seen, GAP_REACH, PITCH / 2)  # a hidden patch's pose is rough
        hidden = ~self.patches.shown[rows, quadrant_of(inside)]
        corrected = np.where(known & seen & ~elsewhere, centres_of(keys) + inside, tissue)
        return Fit(corrected, known & hidden, known & elsewhere)

    @cached_property
    def _pixels_per_place(self) -> Positions:
        return np.array([self.size[0] / self.mesh.size[0], self.size[1] / self.mesh.size[1]])

    @cached_property
    def _pieces(self) -> Keys:
        return pieces_of(self.patches.keys)

    @cached_property
    def _partly_shown(self) -> Flags:
        return any_in_row(self.patches.shown)

    @cached_property
    def _of_present_scan(self) -> Flags:
        return np.asarray(scan_of(self._pieces) == scan_of(self.main_piece))

    @cached_property
    def _anchored_in_frame(self) -> Flags:
        return self.patches.holds_anchor & self._of_present_scan & self._lie_within(margin=0)

    def _lie_within(self, margin: float) -> Flags:
        return lie_within(self.patches.poses[:, CENTRE], self.mesh.size, margin)

    def _on_patches(self, anchors: Anchors) -> tuple[Positions, Flags, Flags]:
        """Each anchor's pixel by its patch, or NaN; whether it has a patch; and whether that is shown."""
        rows, offsets = self._patches_of(anchors)
        has_patch = rows >= 0
        if not has_patch.any():
            return np.full((len(rows), 2), np.nan), has_patch, has_patch
        offsets[~has_patch] = complex(np.nan, np.nan)
        pixels = self.to_pixels(project(self.patches.poses.take(rows, axis=0), offsets))
        return pixels, has_patch, has_patch & self.patches.shown[rows, quadrant_of(offsets)]

    def _patches_of(self, anchors: Anchors) -> tuple[Rows, Places]:
        """The row of each anchor's patch, and how far from its centre the anchor is."""
        tissue = as_places(anchors)
        finite = np.isfinite(tissue)
        pieces = np.where(anchors.piece == UNNAMED, self.main_piece, anchors.piece)
        keys = keys_of(pieces, np.where(finite, tissue, 0))
        return np.where(finite, find(self.patches.keys, keys), -1), tissue - centres_of(keys)
