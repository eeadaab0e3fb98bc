"""Pins points to tissue that moves and deforms.

Each frame is reduced to its texture (`texture`). A smooth mesh follows the view as a whole (`mesh`), and
patches follow the tissue round each anchor (`patches`). Together they make the frame's view (`patch_view`),
which is kept for a while (`history`), since points come late.
"""

from dataclasses import replace
from itertools import count

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from flimcart.tracking.anchors import MAX_LAYERS, MAX_SCANS, UNNAMED, Anchors, piece_number, scan_of, site_of
from flimcart.tracking.frame.colours import read_colours
from flimcart.tracking.frame.texture import HEIGHT, Texture, extract_texture
from flimcart.tracking.history import Frame, History, Step
from flimcart.tracking.ledger import Ledger
from flimcart.tracking.mesh.follower import Follower
from flimcart.tracking.mesh.keyframes import Keyframe
from flimcart.tracking.patch_view import PatchView, nearest_of
from flimcart.tracking.patches import templates
from flimcart.tracking.patches.check import TORN_PX, Scene
from flimcart.tracking.patches.grid import (
    Keys,
    as_places,
    as_xy,
    centres_of,
    find,
    keys_around,
    keys_of,
    pieces_of,
)
from flimcart.tracking.patches.patches import MAX_PATCHES, Patches, Stored
from flimcart.tracking.patches.poses import CENTRE, Poses, mesh_places, poses_beside, project, quadrant_places
from flimcart.tracking.rota import Job, Rota
from flimcart.tracking.stored.snapshot import Knowledge, Snapshot, pack, unpack
from flimcart.tracking.tissue_view import Flags, Places, Positions, TissueView

SIGHTING_PERIOD_S = 0.3
WITHDRAWN = 2.5  # a view this many times wider than the one that was anchored in may take in a face
REDNESS_DECAY = 0.997  # a frame; slow, so that an instrument that fills the view is not taken for tissue

# In pitches of the patches' grid.
AHEAD = 3.1  # patches are made this far round an anchor, so that their templates are taken before the beam
BESIDE = 1.5  # a patch and its eight neighbours


class TissueTracker:
    """Follows the tissue in a video, through camera motion, deformation and crossing instruments.

    `anchor` turns pixels into tissue coordinates, and `locate` turns those into pixels of the latest frame.
    Anchors are an (n, 2) array that can be sliced, joined and given to an `Overlay`. Its `piece` says which
    piece of tissue each row lies on. The tissue round each anchor is checked, again and again, against how
    it looked then.
    """

    def __init__(self) -> None:
        self._site_numbers = count()
        self._ledger = Ledger()
        self.reset()

    def reset(self) -> None:
        """Forget all tissue, as for a new patient. Earlier anchors are never located again."""
        self.texture: Texture | None = None  # of the latest frame
        self._scan = 0
        self.had_time_to_spare = False  # in the latest frame
        self._follower: Follower | None = None
        self._patches = Patches()
        self._history = History()
        self._redness = 0.0
        self._rota = Rota()
        self._was_tracking = False
        self._since_sighting_s = np.inf
        self._anchored_widths: dict[int, float] = {}  # of the view at each site's latest anchor
        self._stored_keyframes: set[Keyframe] = set()
        self._stored_scan = self._scan

    @property
    def view(self) -> PatchView | None:
        """The latest frame's map between pixels and tissue, or None while the tissue is lost."""
        frame = self._history.latest
        return frame.view if frame else None

    @property
    def lost(self) -> bool:
        """No tissue at all is recognised in the latest frame."""
        return self.view is None

    @property
    def withdrawn(self) -> bool:
        """The scope is far further from the tissue than it was for the latest anchor there."""
        view = self.view
        return view is not None and _width(view.nodes) > WITHDRAWN * self._anchored_widths.get(
            view.site, np.inf
        )

    def update(self, frame: NDArray[np.uint8], host_ns: int, size: tuple[int, int] | None = None) -> None:
        """Take the next BGR frame, before anything is drawn on it, and the time that it shows.

        If the frame is a smaller copy, `size` is the width and height in which pixels are given and taken.
        """
        if np.ndim(frame) != 3 or frame.shape[2] != 3 or frame.dtype != np.uint8 or not frame.size:
            raise ValueError(f"a frame is a uint8 BGR array, (height, width, 3), not {np.shape(frame)}")
        size = size or (frame.shape[1], frame.shape[0])
        reduced = self.reduced_size(size)
        image = frame if frame.shape[1::-1] == reduced else cv2.resize(frame, reduced)
        before = self._history.latest
        if before and before.view.mesh.size != reduced:
            before = None
        colours = read_colours(image, self._redness)
        remembered = before.view.remembered if before else None
        texture = self.texture = extract_texture(image, colours.trackable(remembered))
        self._redness = max(colours.typical_redness, REDNESS_DECAY * self._redness)
        if self._follower is None or self._follower.size != reduced:
            self._follower = Follower(texture, self._site_numbers)
            self._was_tracking = False
        follower = self._follower
        follower.aspect = size[0] / size[1]

        step_s = self._history.begin_frame(int(host_ns))
        jobs = self._rota.advance(step_s) if self._was_tracking else set(Job)
        nodes = follower.advance(texture, check=Job.MESH in jobs)
        self._was_tracking = nodes is not None
        self.had_time_to_spare = not jobs
        self._since_sighting_s += step_s
        if nodes is None:
            self._patches.lose()
            return

        mesh = TissueView(nodes, reduced)
        step = Step(follower.step, reduced)
        scene = Scene(texture, colours, remembered, mesh, follower.site)
        self._patches.carry(step.motion, texture, step_s)
        if Job.MESH in jobs or not follower.steady:
            self._patches.follow_mesh(mesh)
        if Job.PATCHES in jobs:
            self._patches.check(scene, self._scan)
        if Job.LOST_PATCHES in jobs:
            self._patches.recover(scene)
        stray = None
        if before and len(self._patches):
            stray = colours.stray(before.view.colours, step.source((reduced[0] // 4, reduced[1] // 4)))
        piece = piece_number(follower.site, self._scan)
        view = PatchView(nodes, size, mesh, self._patches.placed(), piece, colours, stray)
        self._history.set_latest(Frame(view, texture, step))
        if follower.key.texture is texture and not self.withdrawn:
            follower.key.shows_anchors = bool(view.patches.shown[view.patches.holds_anchor].any())

    def anchor(self, xy_px: ArrayLike, host_ns: ArrayLike) -> Anchors:
        """Pin (n, 2) pixels, as seen at one recent time or one each, to the tissue. NaN if untracked."""
        xy = np.asarray(xy_px, np.float64).reshape(-1, 2)
        times_ns = np.broadcast_to(np.asarray(host_ns, np.int64), len(xy))
        known = np.flatnonzero(np.isfinite(xy).all(axis=1))
        tissue = np.full(len(xy), complex(np.nan, np.nan))
        pieces = np.full(len(xy), UNNAMED)
        for frame, group, frames_ago in self._history.group(times_ns[known]):
            rows = known[group]
            places = frame.view.to_places(xy[rows])
            if frames_ago.any():
                places += frames_ago * frame.step.motion(places)
            tissue[rows], pieces[rows] = self._anchor(frame, places)
        anchors = Anchors(as_xy(tissue), pieces)
        self._ledger.add(anchors)
        latest = self._history.latest
        if latest and self._since_sighting_s > SIGHTING_PERIOD_S and pieces.any():
            self._since_sighting_s = 0
            view = latest.view
            self._patches.note_sighting(latest.texture, view.mesh, view.patches)
        return anchors

    def locate(self, anchors: ArrayLike) -> Positions:
        """(n, 2) pixels in the latest frame. NaN while lost, and for tissue that is hidden or out of view."""
        named = self._ledger.name(anchors)
        return self.view.pixels_of(named) if self.view else np.full(named.shape, np.nan)

    def begin_scan(self, keep: ArrayLike = ()) -> None:
        """Take the tissue as new, since it may have been cut. Only anchors in `keep` are still located."""
        kept = self._keys_around(keep)
        self._patches.forget_sightings()
        self._scan += 1
        if self._scan == MAX_SCANS:  # the pieces' numbers have run out, and a new site has more
            self.reset()
        self._keep(kept)

    def keep_only(self, anchors: ArrayLike) -> None:
        """Of earlier scans' tissue, go on following only what is round these anchors."""
        self._keep(self._keys_around(anchors))

    def expect_rinse(self, anchors: ArrayLike) -> None:
        """Blood may lie here. If the tissue looks otherwise when next anchored, it is still the same."""
        self._patches.expect_rinse(self._keys_around(anchors))

    def reframe(self, scale: ArrayLike, shift: ArrayLike) -> None:
        """From the next frame, what the picture shows at p, from 0 to 1, is what was at scale·p + shift."""
        if self._follower:
            self._follower.reframe(np.asarray(scale, np.float64), np.asarray(shift, np.float64))

    def reduced_size(self, size: tuple[int, int]) -> tuple[int, int]:
        """The size at which a frame of this size is tracked."""
        if self._follower and len(self._patches):  # a frame of another shape may show the same tissue
            return self._follower.size
        width = 8 * round(size[0] * HEIGHT / size[1] / 8)
        return min(max(width, 128), 1280), HEIGHT

    def share_in(self, view: PatchView) -> float:
        """How much of the present scan's tissue a view shows, from 0 to 1."""
        anchored = scan_of(pieces_of(self._patches.anchored_keys())) == self._scan
        return view.shown_patches() / max(int(anchored.sum()), 1)

    def snapshot(self, whole: bool = True) -> Snapshot | None:
        """Plain data for `restore`: all that is known, or else what has changed since the last snapshot.

        It has pictures only of views that showed anchored tissue. None if there is nothing to store.
        """
        if self._follower is None:
            return None
        counts = dict(self._follower.anchors_by_site)
        keyframes = [keyframe for keyframe in self._follower.keyframes.all if keyframe.shows_anchors]
        stored = set() if whole else self._stored_keyframes.intersection(keyframes)
        new = [keyframe for keyframe in keyframes if keyframe not in stored]
        patches = self._patches.store(whole=whole)
        if not (whole or new or len(patches.keys) or self._stored_scan != self._scan):
            return None
        self._stored_keyframes = stored.union(new)
        self._stored_scan = self._scan
        return pack(Knowledge(self._scan, counts, [patches], new))

    def restore(self, snapshots: list[Snapshot]) -> None:
        """Know the tissue of a whole snapshot and of those that followed it, in place of this tracker's own.

        Its anchors are located again once it is recognised. If the snapshots are damaged, this raises
        ValueError and changes nothing.
        """
        known = unpack(snapshots)
        patches = Patches()
        for stored in known.patches:
            patches.restore(stored)
        sites = [keyframe.site for keyframe in known.keyframes] + site_of(pieces_of(patches.keys)).tolist()
        self._site_numbers = count(max(sites, default=-1) + 1)
        self._ledger = Ledger()
        self.reset()
        self._scan = known.scan
        self._patches = patches
        for keyframe in known.keyframes:
            keyframe.shows_anchors = bool(known.anchors_by_site.get(keyframe.site))
            self._anchored_widths.setdefault(keyframe.site, _width(keyframe.tissue))
        if known.keyframes:
            self._follower = Follower(known.keyframes[-1].texture, self._site_numbers)
            self._follower.adopt(known.keyframes, known.anchors_by_site)

    def take_over(self, other: "TissueTracker") -> None:
        """Know the tissue that another tracker knew, in place of this one's own."""
        whole = other.snapshot()
        if whole:
            self.restore([whole])
        else:
            self.reset()

    def _anchor(self, frame: Frame, places: Places) -> tuple[Places, Keys]:
        """The tissue and the piece of each place: the lowest layer whose coordinates there are not taken.

        They are taken if they belong to anchored tissue that has been covered, or that has gone elsewhere.
        """
        assert self._follower
        view, patches = frame.view, self._patches
        self._follower.anchors_by_site[view.site] += len(places)
        self._anchored_widths[view.site] = _width(view.nodes)
        if self.view and self.view.site == view.site:
            self._follower.key.shows_anchors = True
        anchors = np.full(len(places), complex(np.nan, np.nan))
        pieces = np.full(len(places), UNNAMED)
        left = np.arange(len(places))
        for layer in range(MAX_LAYERS):
            piece = piece_number(view.site, self._scan, layer)
            tissue, poses = view.tissue_and_poses(places[left], piece)
            tissue, hidden, elsewhere = view.fit(piece, tissue, places[left])
            keys = keys_of(piece, tissue)
            taken = patches.are_taken(keys, hidden, elsewhere) | _clash(keys, tissue, poses)
            free = ~taken
            misfit = hidden | elsewhere
            if free.any() and self._make_patches(frame, piece, tissue[free], poses[free], misfit[free]):
                anchors[left[free]] = tissue[free]
                pieces[left[free]] = piece
            left = left[taken]
            if not len(left):
                break
        return anchors, pieces

    def _make_patches(self, frame: Frame, piece: int, tissue: Places, poses: Poses, misfit: Flags) -> bool:
        """See that there are patches at and round these anchors. False if there is no room for them."""
        own_keys = keys_of(piece, tissue)
        keys = np.unique(keys_around(own_keys, AHEAD))
        new = self._patches.need_adding(keys, misfits=np.sort(own_keys[misfit]))
        if new.any():
            if len(self._patches) + np.count_nonzero(find(self._patches.keys, keys) < 0) > MAX_PATCHES:
                return False
            anchor = nearest_of(centres_of(keys[new]), tissue)
            self._add_patches(frame, keys[new], tissue[anchor], poses[anchor])
        if self._patches.note_anchors(own_keys, keys_around(own_keys, BESIDE)) or new.any():
            self._refresh_view()
        return True

    def _add_patches(self, frame: Frame, keys: Keys, anchors: Places, anchor_poses: Poses) -> None:
        """Take their templates from the anchors' frame, and start them where they are in the latest."""
        centres = centres_of(keys)
        site = frame.view.site
        now = self.view
        poses, residuals = poses_beside(frame.view.mesh, centres, anchors, anchor_poses)
        samples = templates.sample(frame.texture.soft, poses)
        pallor, unlit = frame.view.colours.pallor_at(quadrant_places(poses))
        if now and now is not frame.view:
            poses[:, CENTRE] = mesh_places(now.mesh, centres) + residuals
        new = Stored(keys, np.zeros(len(keys), bool), residuals, samples, pallor * unlit[..., None], unlit)
        self._patches.add(new, poses, in_view=bool(now and now.site == site), just_seen=now is frame.view)

    def _keys_around(self, anchors: ArrayLike) -> Keys:
        named = self._ledger.name(anchors)
        tissue = as_places(named)
        finite = np.isfinite(tissue)
        main_piece = self.view.main_piece if self.view else UNNAMED
        pieces = np.where(named.piece == UNNAMED, main_piece, named.piece)
        return keys_around(keys_of(pieces[finite], tissue[finite]), BESIDE)

    def _keep(self, earlier: Keys) -> None:
        keys = self._patches.keys
        self._patches.keep(np.isin(keys, earlier) | (scan_of(pieces_of(keys)) == self._scan))
        self._refresh_view()

    def _refresh_view(self) -> None:
        frame = self._history.latest
        if frame:
            piece = piece_number(frame.view.site, self._scan)
            view = replace(frame.view, patches=self._patches.placed(), main_piece=piece)
            self._history.set_latest(frame._replace(view=view))


def _clash(keys: Keys, tissue: Places, poses: Poses) -> Flags:
    """The anchors that share a patch with an earlier one, although a tear lies between them."""
    _, first, group = np.unique(keys, return_index=True, return_inverse=True)
    leader = first[group]
    return np.asarray(abs(project(poses[leader], tissue - tissue[leader]) - poses[:, CENTRE]) > TORN_PX)


def _width(nodes: Positions) -> float:
    """Of a view, from corner to corner, in tissue units."""
    return float(np.linalg.norm(nodes[-1, -1] - nodes[0, 0]))
