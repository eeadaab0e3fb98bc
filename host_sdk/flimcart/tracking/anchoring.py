"""Pins places of a recent frame to the tissue, and sees that there are patches to follow them.

A place takes its tissue coordinates from the nearest patch that is shown, or else from the mesh. It goes on
the lowest layer whose coordinates there are free. They are not free if they belong to anchored tissue that
has been covered or has gone elsewhere, since the calls of two tissues must never mix. Patches are then made
well ahead of the anchor, so that their templates are taken before the beam gets there.
"""

from collections.abc import Callable

import numpy as np

from flimcart.tracking.anchors import MAX_LAYERS, UNNAMED, piece_number
from flimcart.tracking.history import Frame
from flimcart.tracking.patch_view import PatchView
from flimcart.tracking.patches import templates
from flimcart.tracking.patches.grid import Keys, centres_of, distinct, find, keys_around, keys_of, nearest_of
from flimcart.tracking.patches.patches import MAX_PATCHES, Patches, Stored
from flimcart.tracking.patches.poses import CENTRE, Poses, mesh_places, poses_beside, project, quadrant_places
from flimcart.tracking.patches.table import TORN_PX
from flimcart.tracking.tissue_view import Flags, Places

# In pitches of the patches' grid, round an anchor.
AHEAD = 3.1  # patches are made this far
BESIDE = 1.5  # and count as measured this far: its own, and its eight neighbours


class Anchoring:
    """Anchors places of `frame` in the given `scan`, adding to `patches`.

    `latest` is the newest view, or None if that is lost. `on_change` is called when the patches have changed.
    """

    def __init__(
        self,
        frame: Frame,
        scan: int,
        patches: Patches,
        latest: PatchView | None,
        on_change: Callable[[], None],
    ) -> None:
        self._frame = frame
        self._scan = scan
        self._patches = patches
        self._latest = latest
        self._on_change = on_change

    def anchor(self, places: Places) -> tuple[Places, Keys]:
        """The tissue and the piece of each place. NaN and UNNAMED where there is no room for it."""
        view = self._frame.view
        anchors = np.full(len(places), complex(np.nan, np.nan))
        pieces = np.full(len(places), UNNAMED)
        left = np.arange(len(places))
        for layer in range(MAX_LAYERS):
            piece = piece_number(view.site, self._scan, layer)
            tissue, poses = view.tissue_and_poses(places[left], piece)
            tissue, hidden, elsewhere = view.fit(piece, tissue, poses[:, CENTRE])
            keys = keys_of(piece, tissue)
            taken = self._patches.are_taken(keys, hidden, elsewhere) | _clash(keys, tissue, poses)
            (free,) = np.nonzero(~taken)
            misfit = hidden | elsewhere
            if len(free) and self._make_patches(keys[free], tissue[free], poses[free], misfit[free]):
                anchors[left[free]] = tissue[free]
                pieces[left[free]] = piece
            left = left[taken]
            if not len(left):
                break
        return anchors, pieces

    def _make_patches(self, own_keys: Keys, tissue: Places, poses: Poses, misfit: Flags) -> bool:
        """See that there are patches at and round these anchors. False if there is no room for them."""
        patches = self._patches
        keys = distinct(keys_around(own_keys, AHEAD))
        new_keys = keys[patches.need_adding(keys, misfits=own_keys[misfit])]
        if len(new_keys):
            if len(patches) + np.count_nonzero(find(patches.keys, new_keys) < 0) > MAX_PATCHES:
                return False
            nearest = nearest_of(centres_of(new_keys), tissue)
            self._add_patches(new_keys, tissue[nearest], poses[nearest])
        has_first_anchors = patches.note_anchors(own_keys, keys_around(own_keys, BESIDE))
        if has_first_anchors or len(new_keys):
            self._on_change()
        return True

    def _add_patches(self, keys: Keys, anchors: Places, anchor_poses: Poses) -> None:
        """Take their templates from the anchors' frame, and start them where they are in the latest."""
        view = self._frame.view
        pictures = self._frame.pictures
        latest = self._latest
        centres = centres_of(keys)
        poses, residuals = poses_beside(view.mesh, centres, anchors, anchor_poses)
        if pictures.mesh is not view.mesh:
            poses[:, CENTRE] = mesh_places(pictures.mesh, centres) + residuals
        samples = templates.sample(pictures.texture.matt, poses)
        pallor, unlit = pictures.colours.pallor_at(quadrant_places(poses))
        new = Stored(keys, np.zeros(len(keys), bool), residuals, samples, pallor * unlit[..., None], unlit)

        just_seen = latest is not None and latest.mesh is pictures.mesh
        if latest and not just_seen:
            poses[:, CENTRE] = mesh_places(latest.mesh, centres) + residuals
        in_view = latest is not None and latest.site == view.site
        self._patches.add(new, poses, in_view=in_view, just_seen=just_seen)


def _clash(keys: Keys, tissue: Places, poses: Poses) -> Flags:
    """The anchors that share a patch with an earlier one, although a tear lies between them."""
    first_row_of: dict[int, int] = {}
    leaders = np.array([first_row_of.setdefault(key, row) for row, key in enumerate(keys.tolist())])
    expected = project(poses[leaders], tissue - tissue[leaders])
    return np.asarray(abs(expected - poses[:, CENTRE]) > TORN_PX)
