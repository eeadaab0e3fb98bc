"""Pins points to tissue that moves and deforms."""

from bisect import bisect_left
from collections import deque
from functools import partial
from itertools import count

import cv2
import numpy as np
from cv2.typing import MatLike
from numpy.typing import ArrayLike, NDArray

from flimcart.tracking import looks
from flimcart.tracking.follower import Follower, site_of
from flimcart.tracking.neighbours import AROUND
from flimcart.tracking.patch_view import (
    PATCH,
    PatchView,
    Places,
    as_places,
    as_xy,
    centres_of,
    find,
    keys_of,
    mesh_places,
    project,
    sheets_of,
)
from flimcart.tracking.patches import MAX_PATCHES, Patches
from flimcart.tracking.registration import chase
from flimcart.tracking.texture import HEIGHT, Texture, extract_texture
from flimcart.tracking.tissue_view import Positions, TissueView, sample_grid

HISTORY_FRAMES = 240  # about 70 MB
MAX_FRAME_GAP_NS = 250_000_000  # frames further apart are not interpolated between
NEAR_FRAME_NS = 40_000_000  # with no pair to interpolate between, a frame this close stands in
REDNESS_DECAY = 0.997  # a frame; slow, so that an instrument that fills the view is not taken for tissue
SHEETS_PER_SCAN = 8
REPLACED_S = 0.2  # a patch that has been missing this long has other tissue in its place


class TissueTracker:
    """Follows the tissue in a video, through camera motion, deformation and crossing instruments.

    Anchors are tissue coordinates: an (n, 2) array that can be sliced, joined and given to an `Overlay`.
    The tissue round each anchor is checked in every frame against how it looked then.
    """

    def __init__(self) -> None:
        self.site_numbers = count()
        self.first_sheet = 0
        self.reset()

    def reset(self) -> None:
        """Forget all tissue, as for a new patient. Earlier anchors are never located again."""
        self.follower: Follower | None = None
        self.patches = Patches()
        self.texture: Texture | None = None
        self._times_ns: deque[int] = deque(maxlen=HISTORY_FRAMES)
        self._frames: deque[tuple[PatchView, MatLike] | None] = deque(maxlen=HISTORY_FRAMES)
        self._redness = 0.0

    def begin_scan(self, keep: ArrayLike = ()) -> None:
        """Take the tissue as new, since it may have been cut. Only anchors in `keep` are still located."""
        self.first_sheet += SHEETS_PER_SCAN
        self.keep_only(keep)

    def keep_only(self, anchors: ArrayLike) -> None:
        """Of earlier scans' tissue, go on following only what is round these anchors."""
        kept, keys = as_places(anchors), self.patches.state["key"]
        wanted = keys_of(kept[np.isfinite(kept), None, None] + AROUND[:, None] + AROUND)
        self.patches.keep(np.isin(keys, wanted) | (sheets_of(centres_of(keys)) >= self.first_sheet))
        self._refresh()

    def take_over(self, other: "TissueTracker") -> None:
        """Know the tissue that another tracker knew, in place of this one's own."""
        vars(self).update(vars(other))

    def reduced_size(self, size: tuple[int, int]) -> tuple[int, int]:
        """The size at which a frame of this size is tracked."""
        if self.follower and len(self.patches.state):  # a frame of another shape may show the same tissue
            return self.follower.size
        return min(max(round(size[0] * HEIGHT / size[1] / 8), 16), 160) * 8, HEIGHT

    def share_in(self, view: PatchView) -> float:
        """How much of the present scan's tissue a view shows, from 0 to 1."""
        state = self.patches.state
        whole = np.count_nonzero(state["used"] & (sheets_of(centres_of(state["key"])) >= self.first_sheet))
        return float(view.shown[view.in_frame()].sum() / 4 / max(whole, 1))

    @property
    def view(self) -> PatchView | None:
        """The latest frame's map between pixels and tissue, or None while the tissue is lost."""
        return self._frames[-1][0] if self._frames and self._frames[-1] else None

    @property
    def lost(self) -> bool:
        """No tissue at all is recognised in the latest frame."""
        return self.view is None

    def update(self, frame: NDArray[np.uint8], host_ns: int, size: tuple[int, int] | None = None) -> None:
        """Take the next BGR frame, before anything is drawn on it, and the time that it shows.

        If the frame is a smaller copy, `size` is the width and height in which pixels are given and taken.
        """
        if np.ndim(frame) != 3 or frame.shape[2] != 3 or frame.dtype != np.uint8 or not frame.size:
            raise ValueError(f"a frame is a uint8 BGR array, (height, width, 3), not {np.shape(frame)}")
        size = size or (frame.shape[1], frame.shape[0])
        follower, reduced = self.follower, self.reduced_size(size)
        texture = extract_texture(
            frame if frame.shape[1::-1] == reduced else cv2.resize(frame, reduced), self._redness
        )
        self._redness = max(texture.redness, REDNESS_DECAY * self._redness)
        if follower is None or follower.size != reduced:
            follower = self.follower = Follower(texture, self.site_numbers)
            self.texture = None
        follower.aspect = size[0] / size[1]
        tissue = follower.advance(texture)
        previous, self.texture = self.texture or texture, texture
        while self._times_ns and self._times_ns[-1] >= host_ns:  # the caller's clock stepped back
            self._times_ns.pop()
            self._frames.pop()
        step_ns = min(host_ns - self._times_ns[-1], MAX_FRAME_GAP_NS) if self._times_ns else 0
        self._times_ns.append(int(host_ns))
        if tissue is None:
            self.patches.lose()
            self._frames.append(None)
            return

        def carry(places: Places) -> Places:
            back = as_places(sample_grid(follower.step, as_xy(places) / reduced))
            return np.asarray(2 * places - back)

        mesh = TissueView(tissue, reduced)
        self.patches.follow(texture.soft, mesh, step_ns / 1e9, carry, partial(chase, previous, texture))
        self._frames.append((self._view(mesh, size, texture.clear), texture.soft))

    def reframe(self, scale: ArrayLike, shift: ArrayLike) -> None:
        """From the next frame, what the picture shows at p, from 0 to 1, is what was at scale·p + shift."""
        if self.follower:
            self.follower.reframe(np.asarray(scale, np.float64), np.asarray(shift, np.float64))

    def anchor(self, xy_px: ArrayLike, host_ns: ArrayLike) -> Positions:
        """Pin (n, 2) pixels, as seen at one recent time or one each, to the tissue. NaN if untracked."""
        xy = np.asarray(xy_px, np.float64).reshape(-1, 2)
        times_ns = np.broadcast_to(np.asarray(host_ns, np.int64), len(xy))
        anchors, known = np.full_like(xy, np.nan), np.isfinite(xy).all(axis=1)
        moments, which = np.unique(times_ns, return_inverse=True)
        spans = [self._span(int(moment_ns)) for moment_ns in moments]
        for first, second in {span for span in spans if span}:
            rows = np.flatnonzero(known & np.array([span == (first, second) for span in spans])[which])
            if len(rows):
                began_ns, gap_ns = self._times_ns[first], self._times_ns[second] - self._times_ns[first]
                shares = (times_ns[rows] - began_ns) / gap_ns if gap_ns else np.zeros(len(rows))
                anchors[rows] = as_xy(self._anchor(xy[rows], first, second, shares))
        return anchors

    def locate(self, anchors: ArrayLike) -> Positions:
        """(n, 2) pixels in the latest frame. NaN while lost, and for tissue that is hidden or out of view."""
        if self.view is None:
            return np.full(np.reshape(anchors, (-1, 2)).shape, np.nan)
        return self.view.pixels_of(anchors)

    def _span(self, host_ns: int) -> tuple[int, int] | None:
        """The tracked frames on either side of a moment, which may be one frame twice."""
        times_ns, frames = self._times_ns, self._frames
        after = bisect_left(times_ns, host_ns)
        if after < len(times_ns) and times_ns[after] == host_ns:
            return (after, after) if frames[after] else None
        if 0 < after < len(times_ns):
            first, second = frames[after - 1], frames[after]
            if not (first and second) or first[0].size != second[0].size:
                return None
            if site_of(first[0].nodes) != site_of(second[0].nodes):
                return None
            if times_ns[after] - times_ns[after - 1] <= MAX_FRAME_GAP_NS:
                return after - 1, after
        for index in (after - 1, after):
            if 0 <= index < len(times_ns) and abs(times_ns[index] - host_ns) <= NEAR_FRAME_NS:
                return (index, index) if frames[index] else None
        return None

    def _anchor(self, xy_px: Positions, first: int, second: int, shares: Positions) -> Places:
        before, after = self._frames[first], self._frames[second]
        assert before and after and self.follower
        view, places = after[0], after[0].to_texture(xy_px)
        self.follower.anchors_by_site[site_of(view.nodes)] += len(places)
        anchors, left = np.full(len(places), complex(np.nan, np.nan)), np.arange(len(places))
        for sheet in range(self.first_sheet, self.first_sheet + SHEETS_PER_SCAN):
            tissue, poses = view.frames_at(places[left], sheet)
            free = ~self._taken(view, tissue, places[left])
            if first != second:
                earlier = before[0].frames_at(places[left], sheet)[0] - tissue
                earlier[abs(earlier) > 2 * PATCH] = np.nan  # each frame has it on another side of a tear
                moved = earlier * (1 - shares[left])
                free &= np.isfinite(moved)
                poses[:, 0] = project(poses, moved)
                tissue += moved
            if free.any() and self._hold(after, tissue[free], poses[free]):
                anchors[left[free]] = tissue[free]
            if not len(left := left[~free]):
                break
        return anchors

    def _taken(self, view: PatchView, tissue: Places, places: Places) -> NDArray[np.bool_]:
        """These coordinates belong to tissue that has been covered, or that has gone elsewhere."""
        keys = keys_of(tissue)
        rows, index = self.patches.index(keys), find(view.keys, keys)
        taken = (rows >= 0) & (index >= 0)
        state, poses = self.patches.state[rows[taken]], view.poses[index[taken]]
        away = project(poses, (tissue - centres_of(keys))[taken]) - places[taken]
        elsewhere = view.shown[index[taken]].any(axis=1) & (abs(away) > PATCH / 4 * abs(poses[:, 1]))
        taken[taken] = state["used"] & (elsewhere | (state["missed_s"] > REPLACED_S))
        return taken

    def _hold(self, frame: tuple[PatchView, MatLike], tissue: Places, poses: looks.Poses) -> bool:
        """See that there are patches at and round this tissue. False if there is no room for them."""
        (view, image), patches = frame, self.patches
        keys, source = np.unique(keys_of(tissue[:, None] + np.append(0, AROUND)), return_index=True)
        source //= len(AROUND) + 1
        rows = patches.index(keys)
        new = rows < 0
        if len(patches.state) + new.sum() > MAX_PATCHES:
            return False
        # A patch that holds no anchor owes nothing to its old look.
        spare = patches.state[rows[~new]]
        new[~new] = ~spare["used"] & (spare["missed_s"] > 0)
        if new.any():
            centres, born = centres_of(keys[new]), poses[source[new]]
            born[:, 0] = project(born, centres - tissue[source[new]])
            added = patches.put(keys[new], looks.sample(image, born))
            state, now = patches.state, self.view
            state["slip"][added] = born[:, 0] - mesh_places(view.mesh, centres)
            state["slips"][added] = state["slip"][added, None]
            if now and now is not view:
                born[:, 0] = mesh_places(now.mesh, centres) + state["slip"][added]
            state["pose"][added], state["missed_s"][added] = born, 0
            state["held"][added] = state["found"][added] = now is view
            here = bool(now and site_of(now.nodes) == site_of(view.nodes))
            state["shown"][added] = state["near"][added] = here
            rows = patches.index(keys)
        patches.state["anchored_s"][rows] = 0
        first_use = (held := patches.index(keys_of(tissue)))[~patches.state["used"][held]]
        patches.state["used"][first_use] = True
        patches.changed.update(patches.state["key"][first_use].tolist())
        if new.any() or len(first_use):
            self._refresh()
        return True

    def _refresh(self) -> None:
        if self._frames and (latest := self._frames[-1]):
            view, image = latest
            self._frames[-1] = self._view(view.mesh, view.size, view.clear), image

    def _view(self, mesh: TissueView, size: tuple[int, int], clear: MatLike | None) -> PatchView:
        near = self.patches.state["near"]
        keys, poses, shown, used = (
            self.patches.state[name][near] for name in ("key", "pose", "shown", "used")
        )
        return PatchView(mesh.nodes, size, mesh, keys, poses, shown, used, self.first_sheet, clear=clear)
