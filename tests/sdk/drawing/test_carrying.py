"""A wash that is carried from an earlier frame must be as good as one that is laid afresh."""

from dataclasses import replace

import numpy as np
import pytest

from flimcart import Overlay, TissueTracker
from flimcart.drawing.washes.carrying import MAX_CARRIED_FRAMES, LaidWash
from flimcart.tracking.patches.grid import first_key_of
from flimcart.tracking.patches.poses import CENTRE
from support.host.scenes import cavity

SIZE = (1280, 720)
CELLS = np.full((90, 160, 4), 50, np.uint8)


@pytest.fixture(scope="module")
def scanned():
    """A view, and the anchors of a scan in it."""
    tracker = TissueTracker()
    tracker.update(cavity(), 0)
    anchors = tracker.anchor(np.mgrid[400:880:8, 240:480:8].reshape(2, -1).T, 0)
    tracker.update(cavity(), 33_000_000)
    return tracker.view, anchors


def with_patches(view, **changes):
    return replace(view, patches=view.patches._replace(**changes))


def moved(view, turn, shift):
    poses = view.patches.poses * turn
    poses[:, CENTRE] += shift
    return with_patches(view, poses=poses)


def test_a_carried_wash_lies_where_a_fresh_one_would(scanned):
    view, anchors = scanned
    carrying = Overlay()
    fresh = Overlay()
    for overlay in (carrying, fresh):
        for anchor in anchors:
            overlay.add(anchor, -1)
        overlay.finding()
    carrying.figure(view)
    later = moved(view, 1.1 * np.exp(0.1j), 7 - 41j)
    off_the_edges = np.pad(CELLS[1:-1, 1:-1], ((1, 1), (1, 1), (0, 0)))
    assert LaidWash(off_the_edges, view).carried_to(later) is not None
    alphas = [each.figure(later).draw(SIZE).pixels[:600, :, 3].astype(float) for each in (carrying, fresh)]
    centres = [np.indices(alpha.shape).reshape(2, -1) @ alpha.ravel() / alpha.sum() for alpha in alphas]
    assert centres[0] == pytest.approx(centres[1], abs=1)
    assert np.abs(alphas[0] - alphas[1]).sum() < 0.03 * alphas[1].sum()


def test_it_is_not_carried_once_any_of_its_tissue_is_hidden(scanned):
    view, _ = scanned
    shown = view.patches.shown.copy()
    shown[tuple(np.argwhere(shown)[7])] = False
    assert LaidWash(CELLS, view).carried_to(with_patches(view, shown=shown)) is None


@pytest.mark.parametrize(("patches", "by_px"), [(1, 13), (20, 6)])
def test_it_is_not_carried_when_some_of_its_tissue_slides(scanned, patches, by_px):
    view, _ = scanned
    poses = view.patches.poses.copy()
    poses[np.flatnonzero(view.patches.holds_anchor)[::5][:patches], CENTRE] += by_px * view.mesh.size[1] / 720
    assert LaidWash(CELLS, view).carried_to(with_patches(view, poses=poses)) is None


def test_it_is_carried_for_a_few_frames_only(scanned):
    view, _ = scanned
    laid = LaidWash(CELLS, view)
    for _ in range(MAX_CARRIED_FRAMES):
        assert np.array_equal(laid.carried_to(view), CELLS)
    assert laid.carried_to(view) is None


@pytest.mark.parametrize(("turn", "shift"), [(1, 30), (1, -30j), (0.9, 32 + 18j)])
def test_a_wash_at_the_frames_edge_is_not_smeared_over_tissue_that_comes_into_view(scanned, turn, shift):
    view, _ = scanned
    assert LaidWash(CELLS, view).carried_to(moved(view, turn, shift)) is None


def test_an_earlier_scans_patches_do_not_stop_it_being_carried(scanned):
    view, _ = scanned
    keys = view.patches.keys.copy()
    keys[:10] -= first_key_of(1)
    shown = view.patches.shown.copy()
    shown[:10] = False
    laid = LaidWash(CELLS, with_patches(view, keys=keys))
    assert laid.carried_to(with_patches(view, keys=keys, shown=shown)) is not None
