"""Pins points to tissue that moves and deforms.

Each frame is reduced to its texture (`frame`). A smooth mesh follows the view as a whole (`mesh`), and
patches follow the tissue round each anchor (`patches`). Together they make the frame's view (`patch_view`),
which is kept for a while (`history`), since points come late.
"""

import math
from dataclasses import replace
from itertools import count

import numpy as np
from cv2.typing import MatLike
from numpy.typing import ArrayLike, NDArray

from flimcart.tracking.anchoring import BESIDE, Anchoring
from flimcart.tracking.anchors import MAX_SCANS, UNNAMED, Anchors, piece_number, scan_of, site_of
from flimcart.tracking.frame.colours import Colours
from flimcart.tracking.frame.texture import HEIGHT, Texture, extract_texture
from flimcart.tracking.history import Frame, History, Pictures
from flimcart.tracking.ledger import Ledger
from flimcart.tracking.mesh.follower import Followed, Follower
from flimcart.tracking.mesh.keyframes import Keyframe
from flimcart.tracking.occlusion import Occlusion
from flimcart.tracking.patch_view import PatchView
from flimcart.tracking.patches.check import Scene
from flimcart.tracking.patches.grid import Keys, as_places, as_xy, keys_around, keys_of, pieces_of
from flimcart.tracking.patches.patches import OwnMotion, Patches
from flimcart.tracking.rota import Job, Rota
from flimcart.tracking.stored.snapshot import Knowledge, Snapshot, pack, unpack
from flimcart.tracking.tissue_view import Positions, TissueView
from flimcart.video.pixel_format import PixelFormat, to_bgr

SIGHTING_PERIOD_S = 0.3  # between the frames that are kept, while anchors come, to find lost patches by
WITHDRAWN = 2.5  # a view this many times wider than the one that was anchored in may take in a face
REDNESS_DECAY = 0.997  # a frame; slow, so that an instrument that fills the view is not taken for tissue
WIDTH_LIMITS = (128, 1280)  # of the texture
WIDTH_MULTIPLE = 8  # so that it can be halved, and cut into cells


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
        self._scan = 0
        self.had_time_to_spare = False  # the latest frame had neither of the costliest jobs
        self._follower: Follower | None = None
        self._patches = Patches()
        self._history = History()
        self._redness = 0.0
        self._occlusion: Occlusion | None = None  # of the latest frame, unless it was lost
        self._rota = Rota()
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
    def latest(self) -> Frame | None:
        """The latest frame with all that was read from it, for the SDK's own use. None while it is lost."""
        return self._history.latest

    @property
    def lost(self) -> bool:
        """Whether no tissue at all is recognised in the latest frame."""
        return self.view is None

    @property
    def withdrawn(self) -> bool:
        """Whether the scope is far further from the tissue than it was for the latest anchor there."""
        view = self.view
        if view is None or view.site not in self._anchored_widths:
            return False
        return _width(view.nodes) > WITHDRAWN * self._anchored_widths[view.site]

    def update(self, frame: NDArray[np.uint8], host_ns: int, size: tuple[int, int] | None = None) -> None:
        """Take the next frame, before anything is drawn on it. It is neither changed nor kept.

        `frame` is BGR, and `host_ns` the time that it shows. If it is a smaller copy, `size` is the width and
        height in which pixels are given and taken. Raises ValueError for an array of any other kind.
        """
        if np.ndim(frame) != 3 or frame.shape[2] != 3 or frame.dtype != np.uint8 or not frame.size:
            raise ValueError(f"a frame is a uint8 BGR array, (height, width, 3), not {np.shape(frame)}")
        size = size or (frame.shape[1], frame.shape[0])
        reduced = self.reduced_size(size)
        if self._follower and self._follower.size != reduced:
            self._follower = None
            self._occlusion = None
        before = self._history.latest if self._follower else None
        colours, foreign, texture = self._read(to_bgr(frame, PixelFormat.BGR, reduced))
        if self._follower is None:
            self._follower = Follower(texture, self._site_numbers)
        follower = self._follower
        follower.aspect = size[0] / size[1]

        step_s = self._history.begin_frame(int(host_ns))
        self._since_sighting_s += step_s
        jobs = self._rota.advance(step_s) if before else set(Job)
        self.had_time_to_spare = jobs.isdisjoint({Job.PATCHES, Job.LOST_PATCHES})
        followed = follower.advance(texture, check=Job.MESH in jobs, search=Job.SEARCH in jobs)
        if followed is None:
            self._patches.lose()
            self._occlusion = None
            return

        keyframe = follower.keyframe
        mesh = TissueView(followed.tissue, reduced)
        scene = Scene(texture, colours, foreign, mesh, keyframe.site)
        own_motion = self._move_patches(scene, followed, jobs, step_s)
        placed = self._patches.placed()
        stray = None
        if before and len(self._patches):
            stray = colours.stray(before.pictures.colours, followed.step.source(texture.small.shape[::-1]))
        self._occlusion = Occlusion(colours, placed, stray)
        piece = piece_number(keyframe.site, self._scan)
        view = PatchView(followed.tissue, size, mesh, placed, piece, self._occlusion.clear)
        self._history.set_latest(Frame(view, followed.step, own_motion, Pictures(texture, colours, mesh)))
        if keyframe.texture is texture and not self.withdrawn:
            keyframe.shows_anchors = bool(placed.shown[placed.holds_anchor].any())

    def anchor(self, xy_px: ArrayLike, host_ns: ArrayLike) -> Anchors:
        """Pin (n, 2) pixels to the tissue that they showed at `host_ns`: one time for all, or one for each.

        The times may be of any of the last 200 frames. An anchor is NaN if its moment was not tracked.
        """
        xy = np.asarray(xy_px, np.float64).reshape(-1, 2)
        times_ns = np.full(len(xy), host_ns, np.int64)
        (known,) = np.isfinite(as_places(xy)).nonzero()
        tissue = np.full(len(xy), complex(np.nan, np.nan))
        pieces = np.full(len(xy), UNNAMED)
        for frame, rows, places in self._history.group(xy[known], times_ns[known].tolist()):
            self._note_anchors(frame.view, len(rows))
            anchoring = Anchoring(frame, self._scan, self._patches, self.view, self._refresh_view)
            tissue[known[rows]], pieces[known[rows]] = anchoring.anchor(places)
        anchors = Anchors(as_xy(tissue), pieces)
        self._ledger.add(anchors)
        latest = self._history.latest
        if latest and self._since_sighting_s > SIGHTING_PERIOD_S and pieces.any():
            self._since_sighting_s = 0
            self._patches.note_sighting(latest.pictures.texture, latest.view.mesh, latest.view.patches)
        return anchors

    def locate(self, anchors: ArrayLike) -> Positions:
        """The (n, 2) pixels of these anchors in the latest frame.

        They are NaN while the tracker is lost, and for tissue that is hidden or out of view.
        """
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
        """Blood may lie at these anchors, so tissue that looks otherwise next time is still the same."""
        self._patches.expect_rinse(self._keys_around(anchors))

    def reframe(self, scale: ArrayLike, shift: ArrayLike) -> None:
        """Say that the picture is zoomed, shifted or mirrored from the next frame on.

        What it then shows at p, which runs from 0 to 1 across and down, is what was at scale·p + shift.
        """
        if self._follower:
            self._follower.reframe(np.asarray(scale, np.float64), np.asarray(shift, np.float64))

    def reduced_size(self, size: tuple[int, int]) -> tuple[int, int]:
        """The width and height to which a frame of this width and height is reduced for tracking."""
        if self._follower and len(self._patches):  # a frame of another shape may show the same tissue
            return self._follower.size
        width = WIDTH_MULTIPLE * round(size[0] * HEIGHT / size[1] / WIDTH_MULTIPLE)
        narrowest, widest = WIDTH_LIMITS
        return min(max(width, narrowest), widest), HEIGHT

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
        has_changed = new or len(patches.keys) or self._stored_scan != self._scan
        if not (whole or has_changed):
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
        sites = [keyframe.site for keyframe in known.keyframes]
        sites += site_of(pieces_of(patches.keys)).tolist()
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

    def _read(self, image: MatLike) -> tuple[Colours, MatLike, Texture]:
        """A reduced frame's colours, its mask of what is foreign, and its texture."""
        colours = Colours(image, self._redness)
        self._redness = max(colours.typical_redness, REDNESS_DECAY * self._redness)
        # This frame's patches are not placed yet, so the pale tissue is taken to lie as in the last.
        foreign = colours.foreign(self._occlusion.pale_tissue if self._occlusion else None)
        return colours, foreign, extract_texture(image, colours.trackable(foreign))

    def _move_patches(self, scene: Scene, followed: Followed, jobs: set[Job], step_s: float) -> OwnMotion:
        """Carry the patches on to this frame, and do those of its jobs that concern them."""
        own_motion = self._patches.carry(followed.step.motion, scene.texture, step_s)
        if followed.was_checked:
            self._patches.follow_mesh(scene.mesh)
        if Job.PATCHES in jobs:
            self._patches.check(scene, self._scan)
        if Job.LOST_PATCHES in jobs:
            self._patches.recover(scene)
        return own_motion

    def _note_anchors(self, view: PatchView, count: int) -> None:
        """Note that `count` places are anchored in this view, which decides what is stored and sought."""
        assert self._follower
        self._follower.anchors_by_site[view.site] += count
        self._anchored_widths[view.site] = _width(view.nodes)
        if self.view and self.view.site == view.site:
            self._follower.keyframe.shows_anchors = True

    def _keys_around(self, anchors: ArrayLike) -> Keys:
        """The patches that these anchors lie on, and their neighbours."""
        named = self._ledger.name(anchors)
        tissue = as_places(named)
        finite = np.isfinite(tissue)
        main_piece = self.view.main_piece if self.view else UNNAMED
        pieces = np.where(named.piece == UNNAMED, main_piece, named.piece)
        return keys_around(keys_of(pieces[finite], tissue[finite]), BESIDE)

    def _keep(self, earlier: Keys) -> None:
        """Drop the patches of earlier scans, except for these."""
        keys = self._patches.keys
        self._patches.keep(np.isin(keys, earlier) | (scan_of(pieces_of(keys)) == self._scan))
        self._refresh_view()

    def _refresh_view(self) -> None:
        """Make the latest frame's view again, since its patches have changed."""
        frame = self._history.latest
        if frame and self._occlusion:
            piece = piece_number(frame.view.site, self._scan)
            placed = self._patches.placed()
            self._occlusion = replace(self._occlusion, patches=placed)
            view = replace(frame.view, patches=placed, main_piece=piece, make_clear=self._occlusion.clear)
            self._history.set_latest(frame._replace(view=view))


def _width(nodes: Positions) -> float:
    """The length of a view's diagonal, in tissue units."""
    return math.dist(nodes[-1, -1].tolist(), nodes[0, 0].tolist())
