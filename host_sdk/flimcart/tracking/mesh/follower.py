"""Follows the tissue from frame to frame, notices when it is lost, and finds it again.

Each frame's `step` from the one before carries the mesh on, but its small errors add up. So at each check
the mesh is matched to a keyframe, whose tissue coordinates are known. When that keyframe stops fitting, a
neighbouring one is tried, and failing that the frame becomes a keyframe itself. Now and then an older one is
sought with no guess, which undoes drift. A lost view is sought among all the keyframes by its features.
"""

from collections import Counter
from itertools import count

import numpy as np

from flimcart.tracking.frame.texture import Texture
from flimcart.tracking.mesh.keyframes import Keyframe, Keyframes, lookalikes
from flimcart.tracking.mesh.registration import AGREED, Match, Registration
from flimcart.tracking.tissue_view import TISSUE_UNITS_PER_HEIGHT, Positions, TissueView

# Shares of a frame's textured nodes that must agree.
FOLLOW_SUPPORT = 0.2
RECOGNISE_SUPPORT = 0.3
STEADY_SUPPORT = 0.5
# For a blurred and a crisp match, relative to the support for the step from the previous frame.
RENEW_SUPPORT = (0.7, 0.45)
DRIFT = 5.0  # in tissue units

RENEW_CHECKS = 3
LOOK_BACK_INTERVAL_CHECKS = 11
CONFIRM_FRAMES = 2
NEW_SITE_FRAMES = 30


class Follower:
    """Turns each frame's texture into the tissue coordinates of its nodes.

    A steady view that matches nothing known becomes a new site, with coordinates of its own.
    """

    def __init__(self, first: Texture, site_numbers: "count[int]") -> None:
        self.anchors_by_site: Counter[int] = Counter()
        self._site_numbers = site_numbers
        self.aspect = first.size[0] / first.size[1]  # of the frames, before they were reduced
        self._registration = Registration(first.size)
        self.keyframes = Keyframes()
        self._previous = first
        self._key: Keyframe | None = None
        self._warp = self._registration.identity  # from the latest followed frame to `_key`
        self._lost = True
        self._before_loss: tuple[Keyframe, Positions] | None = None
        self._guesses: list[tuple[Keyframe, Positions]] = []
        self.step = self._warp  # from the latest frame to the one before
        self.steady = False  # most of the view bears that step out
        self._frame = 0
        self._checks = 0
        self._weak_checks = 0  # in a row, at which the keyframe fitted poorly
        self._steady_frames = 0  # in a row, while lost
        self._unconfirmed_frames = 0  # still to wait, after a view was recognised

    @property
    def size(self) -> tuple[int, int]:
        return self._registration.size

    @property
    def key(self) -> Keyframe:
        """The keyframe of the latest frame that was followed."""
        assert self._key
        return self._key

    @property
    def site(self) -> int:
        return self.key.site

    def advance(self, texture: Texture, *, check: bool = True) -> Positions | None:
        """The tissue at the next frame's nodes, or None if it is lost.

        With no `check`, a steady view is only carried on from the frame before, which is less exact.
        """
        self._frame += 1
        step = self._registration.step(texture, self._previous if self._key else texture)
        self._previous = texture
        self.step = step.warp
        self.steady = step.holds(STEADY_SUPPORT)
        self._unconfirmed_frames -= 1
        guesses, self._guesses = self._guesses, []
        if any(self._resume(texture, *guess) for guess in guesses):
            self._before_loss = None
        elif self._lost or self._key is None:
            self._recover(texture, step)
        else:
            self._follow(texture, step, self._key, check)
        if self._lost or self._key is None or self._unconfirmed_frames > 0:
            return None
        return self._registration.compose(self._key.tissue, self._warp)

    def reframe(self, scale: Positions, shift: Positions) -> None:
        """The picture is zoomed, shifted or mirrored: what is at p, from 0 to 1, was at scale·p + shift.

        That may have happened just now, or have been what lost the tissue.
        """
        before = self._registration.identity * scale + shift * self.size
        views = [self._before_loss, (self._key, self._warp) if self._key else None]
        self._guesses = [(view[0], self._registration.compose(view[1], before)) for view in views if view]

    def adopt(self, keyframes: list[Keyframe], anchors_by_site: dict[int, int]) -> None:
        """Search for tissue that another run knew, before taking any view for a new site."""
        self.anchors_by_site.update(anchors_by_site)
        for keyframe in keyframes:
            if keyframe.texture.size != self.size:
                continue
            self.keyframes.add(keyframe)
            self._key, self._frame = keyframe, max(self._frame, keyframe.born)
        self._warp, self._lost, self._steady_frames = self._registration.identity, True, 0

    def _follow(self, texture: Texture, step: Match, key: Keyframe, check: bool) -> None:
        stepped = step.holds(FOLLOW_SUPPORT)
        guess = self._registration.compose(self._warp, step.warp) if stepped else self._warp
        if self.steady and not check:
            self._warp = guess
            return
        self._checks += 1
        match = self._registration.refine(texture, key.texture, guess, step.trust, near=self.steady)
        # A step that only part of the view supports may be following an instrument.
        if not match.holds(FOLLOW_SUPPORT) and not step.holds(STEADY_SUPPORT):
            self._lost, self._steady_frames, self._before_loss = True, 0, (key, self._warp)
            return
        self._warp = match.warp
        key.used = self._frame
        self._weak_checks = self._weak_checks + 1 if match.support < _enough(match, step) else 0
        tissue = self._registration.compose(key.tissue, match.warp)
        if not self._weak_checks and self._checks % LOOK_BACK_INTERVAL_CHECKS == 0:
            self._look_back(texture, step, key, tissue)
        elif self._weak_checks:
            self._try_a_neighbour(texture, step, key, match, tissue)
        if self._weak_checks >= RENEW_CHECKS:
            self._renew(texture, step, key, tissue)

    def _renew(self, texture: Texture, step: Match, key: Keyframe, tissue: Positions) -> None:
        """Make a keyframe, unless the view has one: two of the same view would drift apart."""
        others = [other for other in self.keyframes.all if other.site == key.site and other is not key]
        for other in lookalikes(texture, others, 0)[:1]:
            match = self._settle(texture, other, self._registration.search(texture, other.texture))
            if match and match.holds(_enough(match, step)):
                self._key = other
                self._warp = match.warp
                self._weak_checks = 0
                return
        self._remember(texture, tissue, key.site)

    def _look_back(self, texture: Texture, step: Match, key: Keyframe, tissue: Positions) -> None:
        """Search for an older keyframe with no guess, which undoes drift however large it has grown.

        What hid another site may also have slid away with no break in tracking. The larger map wins.
        """
        anchors = self.anchors_by_site
        turn = self._checks // LOOK_BACK_INTERVAL_CHECKS
        older = [other for other in self.keyframes.all if other.site == key.site and other.born < key.born]
        larger = [other for other in self.keyframes.all if anchors[other.site] > anchors[key.site]]
        if larger:
            self._recognise(texture, lookalikes(texture, larger, turn))
        elif older:
            # Every second turn goes to the site's first keyframe, which has not drifted at all.
            alike = lookalikes(texture, older, turn // 6)
            other = older[0] if turn % 2 else alike[turn // 2 % len(alike)]
            match = self._settle(texture, other, self._registration.search(texture, other.texture))
            if match and match.holds(_enough(match, step)):
                drift = self._registration.compose(other.tissue, match.warp) - tissue
                if np.percentile(np.linalg.norm(drift[match.trust > AGREED], axis=1), 75) > DRIFT:
                    self._key = other
                    self._warp = match.warp

    def _try_a_neighbour(
        self, texture: Texture, step: Match, key: Keyframe, match: Match, tissue: Positions
    ) -> None:
        others = self.keyframes.neighbours(key, tissue)
        if not others:
            return
        other = others[(self._weak_checks - 1) % len(others)]
        guess = TissueView(other.tissue, self.size).solve(tissue)[0].reshape(tissue.shape) + 0.5
        trial = self._registration.refine(texture, other.texture, guess, match.trust)
        if trial.holds(max(match.support, _enough(trial, step), FOLLOW_SUPPORT)):
            self._key = other
            self._warp = trial.warp
            self._weak_checks = 0

    def _recover(self, texture: Texture, step: Match) -> None:
        if self._key is not None:
            candidates = lookalikes(texture, self.keyframes.all, self._frame)
            if self._resume(texture, self._key, self._warp) or self._recognise(texture, candidates):
                return
        self._steady_frames = self._steady_frames + 1 if step.holds(STEADY_SUPPORT) else 0
        if self._steady_frames > (0 if self._key is None else NEW_SITE_FRAMES):
            site = next(self._site_numbers)
            extent = np.array([self.aspect, 1]) * TISSUE_UNITS_PER_HEIGHT
            tissue = self._registration.identity / self.size * extent - 0.5
            self._remember(texture, tissue, site)

    def _recognise(self, texture: Texture, candidates: list[Keyframe]) -> bool:
        return any(
            self._resume(texture, key, self._registration.search(texture, key.texture)) for key in candidates
        )

    def _resume(self, texture: Texture, key: Keyframe, guess: Positions | None) -> bool:
        if match := self._settle(texture, key, guess):
            self._key = key
            self._warp = match.warp
            self._lost = False
            self._weak_checks = 0
            self._unconfirmed_frames = CONFIRM_FRAMES
        return match is not None

    def _settle(self, texture: Texture, key: Keyframe, guess: Positions | None) -> Match | None:
        """Refine a rough guess twice. None if the keyframe is not in view."""
        if guess is None:
            return None
        for support in (RECOGNISE_SUPPORT / 2, RECOGNISE_SUPPORT):
            match = self._registration.refine(texture, key.texture, guess, np.zeros(guess.shape[:2]))
            if not match.holds(support):
                return None
            guess = match.warp
        return match

    def _remember(self, texture: Texture, tissue: Positions, site: int) -> None:
        self._key = Keyframe(texture, tissue, site, self._frame, self._frame)
        self.keyframes.add(self._key)
        self._warp, self._lost, self._weak_checks = self._registration.identity, False, 0


def _enough(match: Match, step: Match) -> float:
    """The support below which a keyframe has served its time.

    One that matches crisply wherever it matches at all is partly hidden, not stale. Renewing it then would
    record the instrument as tissue.
    """
    crispness = match.trust[match.trust > AGREED].mean() if match.cover else 0
    return float(np.interp(crispness, (0.77, 0.89), RENEW_SUPPORT)) * step.support
