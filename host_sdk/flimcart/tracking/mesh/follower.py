"""Follows the tissue from frame to frame, notices when it is lost, and finds it again.

Each frame's `step` from the one before carries the mesh on, but its small errors add up. So at each check
the mesh is matched to a keyframe, whose tissue coordinates are known. When that keyframe stops fitting, a
neighbouring one is tried, and failing that the frame becomes a keyframe itself. Now and then an older one is
sought with no guess, which undoes drift; that takes several frames (`slow_search`). A lost view is
sought among all the keyframes by its features.
"""

from collections import Counter
from itertools import count
from typing import NamedTuple

import numpy as np

from flimcart.tracking.frame.texture import Texture
from flimcart.tracking.mesh.keyframes import Keyframe, Keyframes, lookalikes
from flimcart.tracking.mesh.registration import AGREED, RECOGNISE_SUPPORT, Match, Registration
from flimcart.tracking.mesh.slow_search import Found, SlowSearch
from flimcart.tracking.mesh.step import STEADY_SUPPORT, Step, Stepper
from flimcart.tracking.patches.grid import as_places, as_xy
from flimcart.tracking.tissue_view import EXACT_GAINS, TISSUE_UNITS_PER_HEIGHT, Places, Positions

FOLLOW_SUPPORT = 0.2  # the share of a frame's textured nodes that must agree, to go on following it

# A keyframe is renewed when its support falls below a share of the step's. The share depends on the mean
# trust of the nodes that agree: each pair is for a blurred match, and then for a crisp one.
RENEW_TRUST = (0.77, 0.89)
RENEW_SUPPORT = (0.7, 0.45)

DRIFT = 5.0  # tissue units by which a quarter of the nodes must be off, to go back to an older keyframe

RENEW_CHECKS = 3
LOOK_BACK_INTERVAL_CHECKS = 11
CONFIRM_FRAMES = 2
NEW_SITE_FRAMES = 30


class _Fix(NamedTuple):
    """Where a frame lies: its warp to a keyframe."""

    keyframe: Keyframe
    warp: Places

    def tissue(self) -> Positions:
        """At the frame's nodes."""
        return self.keyframe.grid.at(as_xy(self.warp))


class _Errand(NamedTuple):
    """A search that is under way, and what was known of its frame."""

    search: SlowSearch
    fix: _Fix
    step: Match
    renews: bool  # its frame has just been made a keyframe

    def is_served_by(self, found: Found) -> bool:
        """Whether to go over to this keyframe."""
        keyframe, match = found
        if keyframe.site != self.fix.keyframe.site:
            return True
        if not match.holds(_enough(match, self.step)):
            return False
        drifts = np.linalg.norm(_Fix(keyframe, match.warp).tissue() - self.fix.tissue(), axis=-1)
        return self.renews or bool(np.percentile(drifts[match.trust > AGREED], 75) > DRIFT)


class Followed(NamedTuple):
    """A frame whose tissue is known."""

    tissue: Positions  # at the mesh's nodes
    step: Step
    was_checked: bool  # against a keyframe, so that the mesh may have moved by more than the step


class Follower:
    """Turns each frame's texture into the tissue coordinates of its nodes.

    A steady view that matches nothing known becomes a new site, with coordinates of its own.
    """

    def __init__(self, first: Texture, site_numbers: "count[int]") -> None:
        self.anchors_by_site: Counter[int] = Counter()
        self.keyframes = Keyframes()
        self.aspect = first.size[0] / first.size[1]  # of the frames, before they were reduced
        self._site_numbers = site_numbers
        self._registration = Registration(first.size)
        self._stepper = Stepper(first, self._registration.identity.shape)
        self._fix: _Fix | None = None  # of the latest frame that was followed
        self._lost = True
        self._before_loss: _Fix | None = None
        self._guesses: list[_Fix] = []  # for the next frame, after `reframe`
        self._errand: _Errand | None = None
        self._frame_number = 0
        self._checks = 0
        self._weak_checks = 0  # in a row, at which the keyframe fitted poorly
        self._steady_frames = 0  # in a row, while lost
        self._unconfirmed_frames = 0  # still to wait, after a view was recognised

    @property
    def size(self) -> tuple[int, int]:
        """The width and height of the textures that it takes."""
        return self._registration.size

    @property
    def keyframe(self) -> Keyframe:
        """The keyframe of the latest frame that was followed."""
        assert self._fix
        return self._fix.keyframe

    def advance(self, texture: Texture, *, check: bool, search: bool) -> Followed | None:
        """Take the next frame. None if its tissue is lost.

        With no `check`, a steady view is only carried on from the frame before, which is less exact.
        With `search`, any search that is under way goes on.
        """
        self._frame_number += 1
        self._unconfirmed_frames -= 1
        step = self._stepper.step(texture, from_rest=self._fix is None)
        check = check or not step.match.holds(STEADY_SUPPORT)
        if self._errand:
            under_way = self._errand.search
            under_way.since = self._carried(under_way.since, step)
            if search:
                under_way.work()
        guesses = self._guesses
        self._guesses = []
        if any(self._resume(texture, guess.keyframe, guess.warp) for guess in guesses):
            self._before_loss = None
        elif self._lost or self._fix is None:
            self._recover(texture, step.match)
        elif check:
            self._check(texture, step, self._fix)
        else:
            self._fix = self._fix._replace(warp=self._carried(self._fix.warp, step))
        if self._lost or self._fix is None or self._unconfirmed_frames > 0:
            return None
        return Followed(self._fix.tissue(), step, check)

    def reframe(self, scale: Positions, shift: Positions) -> None:
        """The picture is zoomed, shifted or mirrored: what is at p, from 0 to 1, was at scale·p + shift.

        That may have happened just now, or have been what lost the tissue.
        """
        identity = self._registration.identity
        before = as_places(as_xy(identity) * scale + shift * self.size).reshape(identity.shape)
        self._guesses = [
            _Fix(fix.keyframe, self._registration.compose(fix.warp, before))
            for fix in (self._before_loss, self._fix)
            if fix
        ]

    def adopt(self, keyframes: list[Keyframe], anchors_by_site: dict[int, int]) -> None:
        """Search for tissue that another run knew, before taking any view for a new site."""
        self.anchors_by_site.update(anchors_by_site)
        for keyframe in keyframes:
            if keyframe.texture.size == self.size:
                self.keyframes.add(keyframe)
                self._fix = _Fix(keyframe, self._registration.identity)
                self._frame_number = max(self._frame_number, keyframe.born)
        self._lose()

    def _carried(self, warp: Places, step: Step) -> Places:
        """A warp from the frame before, made one from this frame."""
        identity = self._registration.identity
        before = identity + as_places(step.back).reshape(identity.shape)
        return self._registration.compose(warp, before)

    def _check(self, texture: Texture, step: Step, last: _Fix) -> None:
        """Match the frame to its keyframe, and change that for another if it has served its time."""
        self._checks += 1
        keyframe = last.keyframe
        steady = step.match.holds(STEADY_SUPPORT)
        guess = self._carried(last.warp, step) if step.match.holds(FOLLOW_SUPPORT) else last.warp
        trust = self._stepper.mesh_trust(step)
        match = self._registration.refine(texture, keyframe.texture, guess, trust, near=steady)
        # A step that only part of the view supports may be following an instrument.
        if not (steady or match.holds(FOLLOW_SUPPORT)):
            self._before_loss = last
            self._lose()
            return

        fix = _Fix(keyframe, match.warp)
        self._fix = fix
        keyframe.used = self._frame_number
        is_weak = match.support < _enough(match, step.match)
        self._weak_checks = self._weak_checks + 1 if is_weak else 0
        if self._errand and self._errand.search.is_done:
            self._end_search(texture, fix, self._errand)
        elif is_weak:
            self._try_a_neighbour(texture, step.match, fix, match)
            if self._weak_checks >= RENEW_CHECKS:
                self._renew(texture, step.match, fix)
        elif self._checks % LOOK_BACK_INTERVAL_CHECKS == 0 and not self._errand:
            self._look_back(texture, step.match, fix)

    def _try_a_neighbour(self, texture: Texture, step: Match, fix: _Fix, match: Match) -> None:
        """Go over to one of the nearest keyframes, each in its turn, if it fits better than `match`."""
        tissue = fix.tissue()
        others = self.keyframes.neighbours(fix.keyframe, tissue)
        if not others:
            return
        other = others[(self._weak_checks - 1) % len(others)]
        guess = as_places(other.grid.solve(tissue, EXACT_GAINS)).reshape(fix.warp.shape)
        trial = self._registration.refine(texture, other.texture, guess, match.trust, near=True)
        if trial.holds(max(match.support, _enough(trial, step), FOLLOW_SUPPORT)):
            self._switch(other, trial.warp)

    def _renew(self, texture: Texture, step: Match, fix: _Fix) -> None:
        """Make a keyframe. If the view turns out to have one, it goes again: the two would drift apart."""
        others = self.keyframes.others_of_site(fix.keyframe)
        self._remember(texture, fix.tissue(), fix.keyframe.site)
        if others:
            self._begin_search(texture, step, fix, lookalikes(texture, others, turn=0)[:1], renews=True)

    def _look_back(self, texture: Texture, step: Match, fix: _Fix) -> None:
        """Search for an older keyframe with no guess, which undoes drift however large it has grown.

        What hid another site may also have slid away with no break in tracking. The larger map wins.
        """
        keyframe = fix.keyframe
        anchors = self.anchors_by_site
        turn = self._checks // LOOK_BACK_INTERVAL_CHECKS
        larger = [other for other in self.keyframes.all if anchors[other.site] > anchors[keyframe.site]]
        older = [other for other in self.keyframes.others_of_site(keyframe) if other.born < keyframe.born]
        if larger:
            self._begin_search(texture, step, fix, lookalikes(texture, larger, turn), renews=False)
        elif older:
            # Every second turn goes to the site's first keyframe, which has not drifted at all.
            lookalike_turn, goes_to_first = divmod(turn, 2)
            alike = lookalikes(texture, older, lookalike_turn // 3)
            other = older[0] if goes_to_first else alike[lookalike_turn % len(alike)]
            self._begin_search(texture, step, fix, [other], renews=False)

    def _begin_search(
        self, texture: Texture, step: Match, fix: _Fix, candidates: list[Keyframe], *, renews: bool
    ) -> None:
        self._errand = _Errand(SlowSearch(self._registration, texture, candidates), fix, step, renews)

    def _end_search(self, texture: Texture, fix: _Fix, errand: _Errand) -> None:
        """Go over to any keyframe that was found, if it is better and is still in view."""
        self._errand = None
        found = errand.search.found
        if found is None or not errand.is_served_by(found):
            return
        carried = self._registration.compose(found.match.warp, errand.search.since)
        match = self._registration.refine(texture, found.keyframe.texture, carried, 0.0, near=False)
        if not match.holds(RECOGNISE_SUPPORT):
            return
        if errand.renews:
            self.keyframes.all.remove(fix.keyframe)
        if found.keyframe.site != fix.keyframe.site:
            self._unconfirmed_frames = CONFIRM_FRAMES
        self._switch(found.keyframe, match.warp)

    def _recover(self, texture: Texture, step: Match) -> None:
        """Seek a lost view where it last was, and then anywhere. One that stays unknown is a new site."""
        fix = self._fix
        if fix:
            if self._resume(texture, fix.keyframe, fix.warp):
                return
            for keyframe in lookalikes(texture, self.keyframes.all, self._frame_number):
                guess = self._registration.search(texture, keyframe.texture)
                if guess is not None and self._resume(texture, keyframe, guess):
                    return
        self._steady_frames = self._steady_frames + 1 if step.holds(STEADY_SUPPORT) else 0
        if self._steady_frames > (NEW_SITE_FRAMES if fix else 0):
            extent = np.array([self.aspect, 1]) * TISSUE_UNITS_PER_HEIGHT
            tissue = as_xy(self._registration.identity) / self.size * extent - 0.5
            self._remember(texture, tissue, next(self._site_numbers))

    def _resume(self, texture: Texture, keyframe: Keyframe, guess: Places) -> bool:
        """Follow this keyframe from now on, if it is in view about where the guess has it."""
        match = self._registration.settle(texture, keyframe.texture, guess)
        if match is None:
            return False
        self._switch(keyframe, match.warp)
        self._unconfirmed_frames = CONFIRM_FRAMES
        return True

    def _remember(self, texture: Texture, tissue: Positions, site: int) -> None:
        """Make this frame a keyframe, and follow it."""
        keyframe = Keyframe(texture, tissue, site, born=self._frame_number, used=self._frame_number)
        self.keyframes.add(keyframe)
        self._switch(keyframe, self._registration.identity)

    def _switch(self, keyframe: Keyframe, warp: Places) -> None:
        self._fix = _Fix(keyframe, warp)
        self._errand = None
        self._lost = False
        self._weak_checks = 0

    def _lose(self) -> None:
        self._errand = None
        self._lost = True
        self._steady_frames = 0


def _enough(match: Match, step: Match) -> float:
    """The support below which a keyframe has served its time.

    One that matches crisply wherever it matches at all is partly hidden, not stale. Renewing it then would
    record the instrument as tissue.
    """
    crispness = match.trust[match.trust > AGREED].mean() if match.cover else 0
    return float(np.interp(crispness, RENEW_TRUST, RENEW_SUPPORT)) * step.support
