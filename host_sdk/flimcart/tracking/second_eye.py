"""Finds in a stereo camera's right eye each patch that the tracker has in the left.

Each patch's template is taken from the left frame, and matched in the right at the disparity that it had
last time, or else where dense flow puts it. The eyes need not be rectified: a patch is sought up and down as
well as across. Depth changes slowly, so this is done about ten times a second, and reused between.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from cv2.typing import MatLike

from flimcart.tracking.frame.colours import Colours
from flimcart.tracking.frame.texture import Texture, extract_texture
from flimcart.tracking.occlusion import Occlusion
from flimcart.tracking.patch_view import PatchView
from flimcart.tracking.patches import neighbours, templates
from flimcart.tracking.patches.check import MAX_RETRIES
from flimcart.tracking.patches.flow import Flow
from flimcart.tracking.patches.grid import Keys, find, neighbours_of
from flimcart.tracking.patches.patches import Placed
from flimcart.tracking.patches.poses import CENTRE, Poses
from flimcart.tracking.tissue_view import Flags
from flimcart.tracking.tracker import TissueTracker

# The disparities are measured again after this long, in a frame with time to spare and in any frame.
EARLIEST_NS = 90_000_000
LATEST_NS = 150_000_000


class _Disparities(NamedTuple):
    """A row for each patch, as it was measured at `host_ns`."""

    keys: Keys
    change: Poses  # from its pose in the left eye to that in the right
    confirmed: Flags
    shown: Flags  # (n, 4)
    host_ns: int


class SecondEye:
    """Gives the right eye's view, from that of the tracker which follows the left."""

    def __init__(self, tracker: TissueTracker) -> None:
        self._tracker = tracker
        self._known: _Disparities | None = None
        self._chance = np.random.default_rng(0)

    def view(self, right_frame: MatLike, host_ns: int) -> PatchView | None:
        """The view of a BGR frame of the texture's size, or None while the tissue is lost.

        What only the left eye sees is hidden.
        """
        left = self._tracker.latest
        if left is None:
            return None
        patches = left.view.patches
        colours = Colours(right_frame, left.pictures.colours.typical_redness)
        if len(patches.keys):
            if self._known is None or self._is_due(self._known, patches, host_ns):
                pale_tissue = Occlusion(colours, self._in_right_eye(patches)).pale_tissue
                right = extract_texture(right_frame, colours.trackable(colours.foreign(pale_tissue)))
                self._known = self._measure(patches, left.pictures.texture, right, host_ns)
            patches = self._in_right_eye(patches)
        return replace(left.view, patches=patches, make_clear=Occlusion(colours, patches).clear)

    def _in_right_eye(self, patches: Placed) -> Placed:
        """The left eye's patches, moved by their last disparities. Those that have none yet are hidden."""
        known = self._known
        if known is None:
            return patches
        rows = find(known.keys, patches.keys)
        shown = patches.shown & known.shown.take(rows, axis=0) & (rows >= 0)[:, None]
        return patches._replace(poses=patches.poses + known.change.take(rows, axis=0), shown=shown)

    def _is_due(self, known: _Disparities, patches: Placed, host_ns: int) -> bool:
        period_ns = EARLIEST_NS if self._tracker.had_time_to_spare else LATEST_NS
        new_patches = int(np.count_nonzero(find(known.keys, patches.keys) < 0))
        return abs(host_ns - known.host_ns) > period_ns or 2 * new_patches > len(patches.keys)

    def _measure(self, patches: Placed, left: Texture, right: Texture, host_ns: int) -> _Disparities:
        places = patches.poses[:, CENTRE]
        rough = patches.poses.copy()
        rough[:, CENTRE] += Flow(left.small, right.small).motion(places)
        poses = rough.copy()
        remembered = np.zeros(len(places), bool)
        if self._known:
            rows = find(self._known.keys, patches.keys)
            remembered = (rows >= 0) & self._known.confirmed[rows]
            poses[remembered, CENTRE] = (places + self._known.change[rows, CENTRE])[remembered]

        # A remembered disparity that no longer fits gives way to the flow's. A rough one takes a second step.
        wanted = templates.sample(left.matt, patches.poses)
        matches = templates.compare(right.matt, poses, wanted)
        poor = matches.in_sight & (~remembered | (matches.score < neighbours.GOOD))
        rows = self._chance.permutation(np.flatnonzero(poor))
        if remembered.any():
            rows = rows[:MAX_RETRIES]
        if len(rows):
            guesses = np.where(remembered[rows, None], rough[rows], matches.poses[rows])
            second = templates.align(right.matt, guesses, wanted[rows])
            matches.replace(rows, second, second.score > matches.score[rows])

        around = neighbours_of(patches.keys)
        every = np.ones(len(places), bool)
        verdict = neighbours.judge(matches, around, expected=every, guided=~every, under_beam=~every)
        confirmed = verdict.confirmed
        poses = np.where(confirmed[:, None], neighbours.smooth(matches, around, verdict), rough)
        poses = neighbours.carry_unconfirmed(poses, poses[:, CENTRE] - places, around, confirmed)
        poses[:, CENTRE] += places
        return _Disparities(patches.keys, poses - patches.poses, confirmed, verdict.shown, host_ns)
