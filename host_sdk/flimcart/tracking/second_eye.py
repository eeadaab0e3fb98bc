"""Finds in a stereo camera's right eye each patch that the tracker has in the left."""

from dataclasses import replace

import numpy as np
from cv2.typing import MatLike

from flimcart.tracking import looks
from flimcart.tracking.neighbours import (
    MATCH,
    MIN_OVERLAP,
    carry_the_rest,
    judge,
    neighbours_of,
    smooth,
)
from flimcart.tracking.patch_view import PatchView, as_places, as_xy, find
from flimcart.tracking.registration import Registration, chase
from flimcart.tracking.texture import Texture, extract_texture
from flimcart.tracking.tissue_view import sample_grid

MAX_CHASED = 96  # patches a frame


class SecondEye:
    """The eyes need not be rectified: each patch is sought up and down as well as across."""

    def __init__(self) -> None:
        self._registration: Registration | None = None
        self._keys, self._disparities = np.zeros(0, np.int64), np.zeros(0, complex)
        self._chance = np.random.default_rng(0)

    def view(self, view: PatchView, left: Texture, right_frame: MatLike) -> PatchView:
        """`right_frame` is BGR, and of the texture's size. What only the left eye sees is hidden."""
        if not len(view.keys):
            return view
        if self._registration is None or self._registration.size != left.size:
            self._registration = Registration(left.size)
        right, places = extract_texture(right_frame, left.redness), view.poses[:, 0]
        rough = as_places(sample_grid(self._registration.step(left, right).warp, as_xy(places) / left.size))
        known = find(self._keys, view.keys)
        poses = view.poses.copy()
        poses[:, 0] = np.where(known >= 0, places + np.append(self._disparities, 0)[known], rough)

        wanted = looks.with_slopes(looks.sample(left.soft, view.poses))
        result = looks.compare(right.soft, looks.compare(right.soft, poses, wanted).poses, wanted)
        poor = np.flatnonzero((result.overlap >= MIN_OVERLAP) & (result.score < MATCH + 0.2))
        if len(rows := self._chance.permutation(poor)[:MAX_CHASED]):
            again = poses[rows]
            again[:, 0] = chase(left, right, places[rows], rough[rows])
            second = looks.compare(
                right.soft, looks.compare(right.soft, again, wanted[rows]).poses, wanted[rows]
            )
            result.improve(rows, second, second.score > result.score[rows])

        around, every = neighbours_of(view.keys), np.ones(len(places), bool)
        found, shown, *_ = judge(result, around, was_found=every, fresh=~every, on_mesh=~every)
        poses[found] = smooth(result, around, found)[found]
        poses[~found, 0] = rough[~found]
        poses[:, 0] = places + carry_the_rest(poses, poses[:, 0] - places, around, found)
        self._keys, self._disparities = view.keys[found], (poses[:, 0] - places)[found]
        return replace(view, poses=poses, shown=view.shown & shown, clear=right.clear)
