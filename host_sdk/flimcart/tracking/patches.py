"""Follows each patch of anchored tissue by its own look, and knows when it is no longer there."""

from collections.abc import Callable

import numpy as np
from cv2.typing import MatLike
from numpy.typing import NDArray

from flimcart.tracking import looks
from flimcart.tracking.looks import Comparison
from flimcart.tracking.neighbours import (
    ALONE,
    AROUND,
    MATCH,
    MIN_OVERLAP,
    QUARTER,
    Flags,
    beside,
    blind_reach,
    carry_the_rest,
    judge,
    neighbours_of,
    smooth,
    spread,
)
from flimcart.tracking.patch_view import (
    Keys,
    Places,
    centres_of,
    find,
    mesh_frames,
    mesh_places,
    project,
)
from flimcart.tracking.tissue_view import KNOWN_MARGIN, TissueView

MAX_PATCHES = 16_384  # 18 full views, in 50 to 200 MB
LOOKS = 4  # of one patch, as it turns, stretches or is lit anew
FADED_CHECKS = 2

FADED = 0.68  # below this, a patch that is still sure takes a further look
PULL, TORN = 0.5, 8.0  # the share of a slip that each check tries without, and the slip at which that halves
WHOLE, GAIN = 0.8, 0.2  # shares of a look: enough to go by beside the beam, and to take it again for
DRIFT = 0.7  # of a patch's own motion, that is expected to go on
LEAP = 3.0  # in texture pixels, as slips are
ON_MESH = 3.0
RESTLESS = 0.02  # a share of the patches
SLIP_NOISE = (1.0, 6.0)  # of a patch that matches perfectly, and of one that is not found
REPLACED_S = 0.2  # a patch that has been missing this long has other tissue in its place
FRESH_S = 1.5  # for this long after an anchor, the beam and the probe may hide its tissue
MAX_RETRIES, MAX_SEARCHES = 96, 2  # in one check

_STATE = np.dtype(
    [
        ("key", np.int64),
        ("pose", np.complex128, 3),
        ("checked_at", np.complex128),  # its place in the last frame that was checked
        ("seen_at", np.complex128),  # and in the last that showed it
        ("astray", np.complex128),  # from its likeliest place, where it is drawn
        ("lean", np.float64),  # the share of its slip that is taken for noise, and not drawn
        ("slip", np.complex128),  # from where the mesh has it
        ("slips", np.complex128, LOOKS),  # and that when each look was taken
        ("drift", np.complex128),  # its last step, beyond that of the tissue as a whole
        ("anchored_s", np.float64),  # how long ago
        ("missed_s", np.float64),  # spent in plain sight and unlike its look, since it was last found
        ("album", np.int64, LOOKS),  # its rows of `looks`, or -1; the first is from when it was anchored
        ("look", np.int64),  # the one in use
        ("faded", np.int64),  # checks in which that has matched only fairly
        ("known", np.float64),  # the share of its look that has been seen
        ("held", np.bool_),  # it matches, and is followed
        ("found", np.bool_),  # and its neighbours bear that out
        ("shown", np.bool_, 4),
        ("near", np.bool_),  # in the frame, or just outside
        ("used", np.bool_),
        ("soiled", np.bool_),  # its look may be rinsed away
    ],
    align=True,
)


class Patches:
    """`state` has a row for each patch, in order of their keys. `changed` has the keys of new looks."""

    def __init__(self) -> None:
        self.state = np.zeros(0, _STATE)
        self.looks = np.zeros((0, 3, *looks.SHAPE), np.float32)
        self.changed: set[int] = set()
        self._around: tuple[Keys, Keys] = np.zeros(0, np.int64), np.zeros((0, len(AROUND)), np.int64)
        self.unchecked_s = 0.0
        self.calm = False  # at the last check, hardly a patch was missing or off the mesh
        self._allotted = self._unchecked_frames = 0
        self._chance = np.random.default_rng(0)  # which guesses a frame has time for

    def index(self, keys: Keys) -> Keys:
        return find(self.state["key"], keys)

    def put(self, keys: Keys, samples: looks.Samples) -> Keys:
        """Add patches with these looks, or give them to those that exist. Returns their rows."""
        new = np.zeros(np.count_nonzero(missing := self.index(keys) < 0), _STATE)
        new["key"], new["album"] = keys[missing], -1
        new["album"][:, 0] = self._allot(len(new))
        new["pose"], new["anchored_s"] = (0, 1, 1j), np.inf
        state = np.concatenate([self.state, new])
        self.state = state.take(np.argsort(state["key"], kind="stable"))
        rows = self.index(keys)
        album = self.state["album"][rows]
        self.state["look"][rows] = album[:, 0]
        self._set_looks(self.state, rows, samples)
        self.looks[album[album >= 0]] = self.looks[np.repeat(album[:, 0], (album >= 0).sum(axis=1))]
        return rows

    def keep(self, wanted: Flags) -> None:
        self.state = self.state[wanted]
        album = self.state["album"]
        kept = np.sort(album[album >= 0])
        self.looks, self._allotted = self.looks[kept], len(kept)
        for name in ("album", "look"):
            self.state[name] = find(kept, self.state[name])

    def lose(self) -> None:
        self.state["held"] = self.state["found"] = self.state["shown"] = False
        self.state["anchored_s"] = np.inf

    def carry(self, motion: Callable[[Places], Places], step_s: float) -> None:
        """Move on by one frame, with the tissue as a whole."""
        state = self.state
        state["anchored_s"] += step_s
        places = state["pose"][:, 0]
        places += (motion(places) + state["drift"]) * state["near"]
        state["astray"] += state["lean"] * state["drift"] * state["near"]
        self._unchecked_frames, self.unchecked_s = self._unchecked_frames + 1, self.unchecked_s + step_s

    def follow(self, mesh: TissueView) -> None:
        """In place of a check, take up the mesh's correction of the carried places."""
        state, near = self.state, self.state["near"]
        state["pose"][near, 0] = mesh_places(mesh, centres_of(state["key"][near])) + state["slip"][near]
        state["astray"], state["drift"] = state["lean"] * state["slip"], 0

    def check(self, image: MatLike, mesh: TissueView, chase: Callable[[Places, Places], Places]) -> None:
        """Look for each patch in this frame. `chase` takes places in the last one checked, and guesses."""
        everything, frames, step_s = self.state, self._unchecked_frames, self.unchecked_s
        self._unchecked_frames, self.unchecked_s = 0, 0.0
        if not len(everything):
            return
        base = mesh_places(mesh, centres_of(everything["key"]))
        guess = np.where(everything["held"], everything["pose"][:, 0], base + everything["slip"])
        margin, (width, height) = KNOWN_MARGIN * mesh.size[1], mesh.size
        near = (abs(guess.real - width / 2) < width / 2 + margin) & (
            abs(guess.imag - height / 2) < height / 2 + margin
        )
        everything["near"] = near
        everything["held"] &= near
        everything["found"] &= near
        if not near.any():
            return
        state, base = everything.compress(near), base[near]
        around, was_found = self._neighbours(state["key"]), state["found"].copy()
        poses = state["pose"].copy()
        # Along an edge, or out of sight, nothing else would stop a patch from wandering off the mesh.
        guess, away = guess[near], guess[near] - base
        poses[:, 0] = guess - away * _pull(away)
        if (adrift := ~state["held"] & ~spread(was_found, around, 1)).any():
            poses[adrift] = mesh_frames(mesh, poses[adrift, 0])[1]

        result = looks.compare(image, poses, self.looks.take(state["look"], axis=0))
        fresh = state["anchored_s"] < FRESH_S
        result.overlap[fresh & (state["known"] < WHOLE)] = 0  # the beam is in its look
        self._retry(image, mesh, state, around, base, result, chase)
        # A patch that has leapt to a fair likeness has to be found afresh.
        was_found &= (abs(result.poses[:, 0] - guess) < LEAP) | (result.score > ALONE)
        on_mesh = abs(result.poses[:, 0] - base) < ON_MESH
        found, shown, missed, inland = judge(result, around, was_found | on_mesh, fresh, on_mesh)

        in_sight = result.overlap >= MIN_OVERLAP
        held = found | ((result.score > MATCH + 0.2) & in_sight & ~shown.any(axis=1))
        state["pose"], state["held"], state["found"] = poses, held, found
        _move(state, mesh_frames(mesh, base)[1], result, around, was_found)
        places = state["checked_at"] = state["pose"][:, 0]
        own_step = state["drift"] + (places - guess) / max(frames, 1)
        state["drift"] = np.where(found & was_found, DRIFT * result.overlap * own_step, 0)

        state["seen_at"] = np.where(in_sight, places, state["seen_at"])
        shown[abs(places - state["seen_at"]) > blind_reach(around, found)] = False
        state["missed_s"] = np.where(shown.any(axis=1) & in_sight, 0, state["missed_s"] + step_s * missed)
        shown[state["missed_s"] > REPLACED_S] = False  # passing out of sight does not bring it back
        state["shown"] = shown
        self.calm = bool(np.mean(missed | (abs(state["slip"]) > ON_MESH)) < RESTLESS)
        self._complete_looks(image, state, result)
        self._renew_looks(image, state, result, found & inland)
        everything.put(np.flatnonzero(near), state)

    def _allot(self, count: int) -> Keys:
        self._allotted += count
        if self._allotted > len(self.looks):
            self.looks = np.resize(self.looks, (2 * self._allotted, *self.looks.shape[1:]))
        return np.arange(self._allotted - count, self._allotted)

    def _neighbours(self, keys: Keys) -> Keys:
        if not np.array_equal(keys, self._around[0]):
            self._around = keys.copy(), neighbours_of(keys)
        return self._around[1]

    def _some(self, wanted: Flags, limit: int) -> Keys:
        rows = np.flatnonzero(wanted)
        return rows if len(rows) <= limit else self._chance.permutation(rows)[:limit]

    def _retry(
        self,
        image: MatLike,
        mesh: TissueView,
        state: NDArray[np.void],
        around: Keys,
        base: Places,
        result: Comparison,
        chase: Callable[[Places, Places], Places],
    ) -> None:
        """Try other places for the patches that did not fit at once, and put any gain into `result`."""
        in_sight, held = result.overlap >= MIN_OVERLAP, state["held"]
        slipping = self._some(
            in_sight & held & ((result.moved > 1) | (result.score < FADED - 0.05)), MAX_RETRIES
        )
        lost = self._some(in_sight & ~held & (result.score < ALONE), MAX_RETRIES)
        if not len(rows := np.concatenate([slipping, lost])):
            return
        poses, album = result.poses[rows], state["album"][rows]
        page = self._chance.integers((album >= 0).sum(axis=1))
        steady = state["found"][rows] & (state["faded"][rows] == 0)
        look = np.where(steady, state["look"][rows], album[np.arange(len(rows)), page])
        wanted = self.looks[look]
        if (far := result.score[slipping] < MATCH).any():
            poses[: len(slipping)][far, 0] = chase(
                state["checked_at"][slipping[far]], state["pose"][slipping[far], 0]
            )
        if len(lost):
            # A neighbour that fits says where the patch should be. So does the mesh, as it was for that look.
            fits = beside(held & (result.score > MATCH), around[lost]) * self._chance.random(
                (len(lost), len(AROUND))
            )
            side = fits.argmax(axis=1)
            guesses = result.poses[around[lost, side]]
            guesses[:, 0] = project(guesses, -AROUND[side])
            alone = np.flatnonzero(fits.max(axis=1) < 0.25)
            places = base[lost] + state["slips"][lost, page[len(slipping) :]]
            guesses[alone] = mesh_frames(mesh, places[alone])[1]
            if len(some := self._chance.permutation(alone)[:MAX_SEARCHES]):
                guesses[some] = looks.search(image, guesses[some], wanted[len(slipping) + some])
            poses[len(slipping) :] = guesses
        second = looks.compare(image, looks.compare(image, poses, wanted).poses, wanted)
        better = (second.score > result.score[rows]) & (second.overlap >= MIN_OVERLAP)
        result.improve(rows, second, better)
        state["look"][rows[better]] = look[better]

    def _complete_looks(self, image: MatLike, state: NDArray[np.void], result: Comparison) -> None:
        """Take a look again once the beam and the probe are out of it, while the patch is surely there."""
        sure = (state["anchored_s"] < FRESH_S) | (state["found"] & (result.score > MATCH + 0.15))
        rows = self._some(sure & state["shown"].all(axis=1) & (state["known"] < 0.9), 48)
        if len(rows):
            samples = looks.sample(image, state["pose"][rows])
            fuller = np.count_nonzero(samples, axis=(1, 2)) > (state["known"][rows] + GAIN) * looks.SIDE**2
            if fuller.any():
                self._set_looks(state, rows[fuller], samples[fuller])

    def _renew_looks(self, image: MatLike, state: NDArray[np.void], result: Comparison, sure: Flags) -> None:
        """Tissue changes its look all over and little by little. What covers it comes in from one side."""
        evenly = sure & (result.quarters.min(axis=1) > 0.8 * QUARTER) & (result.overlap > 0.75)
        state["faded"] = np.where(evenly & (result.score < FADED), state["faded"] + 1, 0)
        if not len(rows := np.flatnonzero(state["faded"] >= FADED_CHECKS)):
            return
        album, each = state["album"][rows], np.arange(len(rows))
        in_use = (album == state["look"][rows, None]).argmax(axis=1)
        page = np.where(album[:, -1] < 0, (album >= 0).sum(axis=1), in_use % (LOOKS - 1) + 1)
        unused = album[each, page] < 0
        album[each[unused], page[unused]] = self._allot(int(unused.sum()))
        state["slips"][rows, page] = state["slip"][rows]
        state["album"][rows], state["look"][rows], state["faded"][rows] = album, album[each, page], 0
        self._set_looks(state, rows, looks.sample(image, state["pose"][rows]))

    def _set_looks(self, state: NDArray[np.void], rows: Keys, samples: looks.Samples) -> None:
        self.looks[state["look"][rows]] = looks.with_slopes(samples)
        state["known"][rows] = np.count_nonzero(samples, axis=(1, 2)) / looks.SIDE**2
        self.changed.update(state["key"][rows].tolist())


def _move(
    state: NDArray[np.void], on_mesh: looks.Poses, result: Comparison, around: Keys, was_found: Flags
) -> None:
    """Take the patches that are found to their matches, and the others along with their neighbours."""
    poses, found, base = state["pose"], state["found"], on_mesh[:, 0]
    poses[found] = smooth(result, around, found)[found]
    shifts = np.where(found, poses[:, 0] - base - state["slip"], 0)
    # One that has just been found may be a chance likeness, so it takes no other along yet.
    carried = carry_the_rest(poses, shifts * was_found, around, found)
    state["slip"] += np.where(found, shifts, carried)
    state["slip"] *= np.where(found, 1, 1 - _pull(state["slip"]))
    state["lean"] = _lean(state["slip"], result, around, found)
    poses[:, 0] = base + state["slip"]
    poses[:, 1:] += state["lean"][:, None] * (on_mesh[:, 1:] - poses[:, 1:])
    on_trial = state["held"] & ~found
    state["astray"] = np.where(on_trial, result.poses[:, 0] - poses[:, 0], 0) + state["lean"] * state["slip"]
    poses[on_trial] = result.poses[on_trial]


def _pull(slips: Places) -> NDArray[np.float64]:
    return np.asarray(PULL / (1 + (abs(slips) / TORN) ** 4))


def _lean(slips: Places, result: Comparison, around: Keys, found: Flags) -> NDArray[np.float64]:
    """The mesh pools far more tissue than a patch, so it is believed until a slip stands out of the noise."""
    noise = 4 * np.sqrt(1 / np.clip(result.score, 0.1, 1) ** 2 - 1) + 8 * (1 - result.overlap)
    lean = 1 / (1 + (abs(slips) / np.where(found, noise, np.inf).clip(*SLIP_NOISE)) ** 4)
    return np.asarray(lean * np.append(lean, 1).take(around).mean(axis=1))  # beside a tear the mesh is off
