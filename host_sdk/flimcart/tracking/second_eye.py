"""Finds in a stereo camera's right eye each patch that the tracker has in the left.

Each patch's template is taken from the left frame, and matched in the right at the disparity that it had
last time, or else where dense flow puts it. The eyes need not be rectified: a patch is sought up and down as
well as across. Depth changes slowly, so this is done ten times a second, and the frames between reuse it.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from cv2.typing import MatLike

from flimcart.tracking.frame.colours import read_colours
from flimcart.tracking.frame.texture import Texture, extract_texture
from flimcart.tracking.patch_view import PatchView
from flimcart.tracking.patches import neighbours, templates
from flimcart.tracking.patches.check import MAX_RETRIES
from flimcart.tracking.patches.flow import Flow
from flimcart.tracking.patches.grid import Keys, find, neighbours_of
from flimcart.tracking.patches.patches import Placed
from flimcart.tracking.patches.poses import CENTRE, Poses
from flimcart.tracking.rota import ROUND_S
from flimcart.tracking.tissue_view import Flags


class _Disparities(NamedTuple):
    """A row for each patch."""

    keys: Keys
    change: Poses  # from its pose in the left eye to that in the right
    confirmed: Flags
    shown: Flags  # (n, 4)
    host_ns: int


class SecondEye:
    def __init__(self) -> None:
        self._known: _Disparities | None = None
        self._chance = np.random.default_rng(0)

    def view(
        self, view: PatchView, left: Texture, right_frame: MatLike, host_ns: int, *, spare_time: bool
    ) -> PatchView:
        """`right_frame` is BGR, and of the texture's size. What only the left eye sees is hidden.

        `spare_time` says that the tracker had little to do in this frame.
        """
        patches = view.patches
        colours = read_colours(right_frame, view.colours.typical_redness)
        if len(patches.keys):
            if self._known is None or self._is_due(self._known, patches, host_ns, spare_time):
                right = extract_texture(right_frame, colours.trackable(view.remembered))
                self._known = self._measure(patches, left, right, host_ns)
            rows = find(self._known.keys, patches.keys)
            shown = patches.shown & self._known.shown[rows] & (rows >= 0)[:, None]
            patches = patches._replace(poses=patches.poses + self._known.change[rows], shown=shown)
        return replace(view, patches=patches, colours=colours, stray=None)

    def _is_due(self, known: _Disparities, patches: Placed, host_ns: int, spare_time: bool) -> bool:
        rounds = abs(host_ns - known.host_ns) / 1e9 / ROUND_S
        mostly_new = np.mean(find(known.keys, patches.keys) < 0) > 0.5
        return bool(mostly_new or rounds > (0.8 if spare_time else 1.25))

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

        wanted = templates.sample(left.soft, patches.poses)
        matches = templates.compare(right.soft, poses, wanted)
        poor = matches.in_sight & (~remembered | (matches.score < neighbours.GOOD))
        rows = self._chance.permutation(np.flatnonzero(poor))[: MAX_RETRIES if remembered.any() else None]
        if len(rows):
            guesses = np.where(remembered[rows, None], rough[rows], matches.poses[rows])
            second = templates.align(right.soft, guesses, wanted[rows])
            matches.replace(rows, second, second.score > matches.score[rows])

        around = neighbours_of(patches.keys)
        every = np.ones(len(places), bool)
        verdict = neighbours.judge(matches, around, expected=every, guided=~every, under_beam=~every)
        confirmed = verdict.confirmed
        poses = np.where(confirmed[:, None], neighbours.smooth(matches, around, confirmed), rough)
        poses, disparities = neighbours.carry_unconfirmed(poses, poses[:, CENTRE] - places, around, confirmed)
        poses[:, CENTRE] = places + disparities
        return _Disparities(patches.keys, poses - patches.poses, confirmed, verdict.shown, host_ns)
