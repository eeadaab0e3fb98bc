"""One frame's map between pixels and tissue, patch by patch.

Each patch has a pose of its own, so the map can tear where tissue slides, and a patch can be hidden while
those round it are shown. From tissue to pixels is a look-up of the place's patch. From pixels to tissue, the
nearest patch that is shown lends its pose. Far from any patch, the smooth mesh serves in both directions.

A view never changes, so any thread may use it. "Places" are x + iy, in the pixels of the reduced frame that
the tracker works on; "pixels" are the caller's. A "piece" is one layer of one scan's tissue.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np
from cv2.typing import MatLike
from numpy.typing import ArrayLike

from flimcart.tracking.anchors import UNNAMED, Anchors, as_anchors, scan_of, site_of
from flimcart.tracking.frame.colours import Colours, Pallor, except_near, is_pale, lay_out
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
_BATCH = 512  # places whose distance to every patch is worked out at once


class Fit(NamedTuple):
    """A row for each place."""

    tissue: Places  # corrected, so that its own patch draws it at the place
    hidden: Flags  # its patch is hidden there
    elsewhere: Flags  # its patch is well away from the place


@dataclass(frozen=True)
class PatchView(TissueView):
    mesh: TissueView  # in texture pixels, as the poses are
    patches: Placed
    main_piece: int  # the present scan's first, on which bare coordinates are taken to lie
    colours: Colours
    stray: MatLike | None  # a mask of what has not moved with the view since the frame before

    @cached_property
    def clear(self) -> MatLike:
        between = self.colours.instruments(self.remembered)
        if self.stray is not None:
            # Patches that slide over the rest do not move with the view either, but they are tissue.
            sliding = quadrant_places(self.patches.poses[self.patches.sliding])
            between = cv2.bitwise_or(between, except_near(self.stray, sliding, between.shape))
        return cv2.bitwise_not(between)

    @cached_property
    def remembered(self) -> Pallor | None:
        """The pale tissue that has been measured, laid out as it lies in this frame."""
        pallor = self.patches.pallor
        rows = np.flatnonzero(any_in_row(is_pale(pallor)))
        return lay_out(pallor[rows], quadrant_places(self.patches.poses[rows]), self.colours.red.shape)

    @property
    def site(self) -> int:
        return site_of(self.main_piece)

    def tissue_at(self, xy_px: ArrayLike) -> Anchors:
        """The tissue of the main piece at these pixels, (..., 2). It is not anchored by this."""
        tissue, _ = self.tissue_and_poses(self.to_places(xy_px), self.main_piece)
        return Anchors(as_xy(tissue).reshape(np.shape(xy_px)), self.main_piece)

    def pixels_of(self, tissue_xy: ArrayLike, *, hidden: bool = False) -> Positions:
        """Pixels of anchored tissue, (n, 2), or NaN where it is hidden.

        With `hidden`, any tissue of the site in view gets its likeliest pixel, which is only approximate.
        """
        anchors = as_anchors(tissue_xy)
        rows, offsets = self._patches_of(anchors)
        known = rows >= 0
        if not hidden:
            known[known] = self.patches.shown[rows[known], quadrant_of(offsets[known])]
        pixels = np.full((len(anchors), 2), np.nan)
        pixels[known] = self.to_pixels(project(self.patches.poses[rows[known]], offsets[known]))
        if hidden and not known.all():
            on_mesh = ~known & ((anchors.piece == UNNAMED) | (site_of(anchors.piece) == self.site))
            pixels[on_mesh] = super().pixels_of(np.asarray(anchors)[on_mesh])
        return pixels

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
        enlargement = self.size[0] * self.size[1] / (self.mesh.size[0] * self.mesh.size[1])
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
        """Of the present scan's patches that are in the frame, or None if there are none."""
        count = np.count_nonzero(self._anchored_in_frame)
        return self.shown_patches() / count if count else None

    def sheets(self) -> list[Sheet]:
        """Each piece of the present scan, at a fine grid over the frame, for drawing."""
        drawn = self._partly_shown & self._of_present_scan & self._lie_within(margin=8)
        return make_sheets(self.patches, np.flatnonzero(drawn), self.mesh.size, self.main_piece)

    def to_places(self, xy_px: ArrayLike) -> Places:
        return as_places((np.reshape(xy_px, (-1, 2)) + 0.5) / self.size * self.mesh.size)

    def to_pixels(self, places: Places) -> Positions:
        return np.asarray(as_xy(places) / self.mesh.size * self.size - 0.5)

    def tissue_and_poses(self, places: Places, piece: int) -> tuple[Places, Poses]:
        """One piece's tissue at these places, and a pose centred on each."""
        lenders = np.flatnonzero(self._partly_shown & (self._pieces == piece))
        if not (len(lenders) and len(places)):
            return mesh_poses(self.mesh, places)
        nearest = lenders[nearest_of(places, self.patches.poses[lenders, CENTRE])]
        poses = self.patches.poses[nearest]
        offsets = unproject(poses, places)
        tissue = self._centres[nearest] + offsets
        far = abs(offsets) > LENT_REACH
        if far.any():
            tissue[far], poses[far] = mesh_poses(self.mesh, places[far])
        poses[:, CENTRE] = places
        return tissue, poses

    def fit(self, piece: int, tissue: Places, places: Places) -> Fit:
        """Test what `tissue_and_poses` gave against the patches that hold that tissue and will draw it.

        Where the map is stretched or torn, such a patch may not be the one that lent its pose.
        """
        rows = find(self.patches.keys, keys_of(piece, tissue))
        known = rows >= 0
        rows = rows[known]
        offsets = unproject(self.patches.poses[rows], places[known])
        edge = PITCH / 2 - 1e-3
        inside = offsets.real.clip(-edge, edge) + 1j * offsets.imag.clip(-edge, edge)
        miss = abs(inside - offsets)
        seen = self._partly_shown[rows]
        fit = Fit(tissue.copy(), np.zeros(len(tissue), bool), np.zeros(len(tissue), bool))
        fit.hidden[known] = ~self.patches.shown[rows, quadrant_of(inside)]
        fit.elsewhere[known] = miss > np.where(seen, GAP_REACH, PITCH / 2)  # a hidden patch's pose is rough
        fit.tissue[known] = np.where(seen & (miss <= GAP_REACH), self._centres[rows] + inside, tissue[known])
        return fit

    @cached_property
    def _centres(self) -> Places:
        return centres_of(self.patches.keys)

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

    def _patches_of(self, anchors: Anchors) -> tuple[Rows, Places]:
        """The row of each anchor's patch, and how far from its centre the anchor is."""
        tissue = as_places(anchors)
        finite = np.isfinite(tissue)
        pieces = np.where(anchors.piece == UNNAMED, self.main_piece, anchors.piece)
        keys = keys_of(pieces, np.where(finite, tissue, 0))
        return np.where(finite, find(self.patches.keys, keys), -1), tissue - centres_of(keys)


def nearest_of(places: Places, centres: Places) -> Rows:
    """For each place, the index of the nearest centre."""
    batches = (places[first : first + _BATCH] for first in range(0, len(places), _BATCH))
    nearest: list[Rows] = [abs(batch[:, None] - centres).argmin(axis=1) for batch in batches]
    return np.asarray(np.concatenate(nearest))
