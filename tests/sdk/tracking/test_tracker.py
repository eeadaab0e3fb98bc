import cv2
import msgpack
import numpy as np
import pytest

import flimcart
from flimcart_tools.bench.benchmarks.tracking import (
    errors_px,
    measure_forward_and_back,
    measure_known_warp,
    measure_labels,
    measure_pulling,
    measure_scan,
    measure_sliding,
)
from flimcart_tools.simulation.video.footage import Footage
from support.host.scenes import FRAME_NS, cavity

POINTS = np.array([(200.0, 120), (320, 180), (430, 250)])


class Camera:
    """A 640 × 360 window on a cavity, which feeds a tracker."""

    def __init__(self):
        self.tracker = flimcart.TissueTracker()
        self.now_ns = 0

    def show(self, frame, times=1):
        for _ in range(times):
            self.now_ns += FRAME_NS
            self.tracker.update(frame, self.now_ns)

    def look(self, left=300, top=180, seed=0, times=1):
        self.show(cavity(seed)[top : top + 360, left : left + 640], times)

    def anchor(self):
        return self.tracker.anchor(POINTS, self.now_ns)

    def miss_px(self, anchors, shift=(0, 0)):
        return errors_px(self.tracker.locate(anchors), POINTS + np.array(shift)).max()


@pytest.fixture
def camera():
    camera = Camera()
    camera.look()
    return camera


def test_points_hold_under_a_known_warp_with_a_probe_crossing():
    result = measure_known_warp(cavity(), frames=40)
    assert result["warp_drawn"] > 0.95
    assert result["warp_px_median"] < 0.4
    assert result["warp_px_p95"] < 1.2


def test_the_beams_halo_does_not_draw_the_points_aside():
    result = measure_scan(cavity(), frames=60)
    assert result["scan_drawn"] > 0.98
    assert result["scan_px_median"] < 0.6
    assert result["scan_px_p95"] < 1.4


def test_a_real_clip_played_forward_and_back(shared_data):
    result = measure_forward_and_back(Footage(shared_data / "video/davinci_cutting.mp4"), every=25)
    assert result["return_drawn"] > 0.85
    assert result["return_px_p95"] < 8


def test_tissue_that_is_stretched_is_followed():
    result = measure_pulling(cavity(), seeds=[20], frames=30)
    assert result["pulling_drawn"] > 0.85
    assert result["pulling_wrong"] < 0.005


def test_tissue_that_was_lost_is_found_again_away_from_where_the_mesh_puts_it(camera):
    scene = cavity()[180:540, 300:940]
    anchors = camera.tracker.anchor(np.mgrid[290:351:15, 150:211:15].reshape(2, -1).T, camera.now_ns)
    places = camera.tracker.locate(anchors)
    changed = scene.copy()
    changed[100:260, 240:420] = cavity(1)[300:460, 600:780]
    camera.show(changed, times=9)
    assert np.isnan(camera.tracker.locate(anchors)).all()
    changed[110:250, 264:404] = scene[110:250, 250:390]
    camera.show(changed, times=9)
    assert np.mean(errors_px(camera.tracker.locate(anchors), places + np.array([14, 0])) < 2) > 0.9


def test_smoke_and_changing_light_hide_little():
    result = measure_known_warp(cv2.resize(cavity(), (640, 360)), frames=60, troubled=True)
    assert result["troubled_drawn"] > 0.9
    assert result["troubled_px_p95"] < 4


def test_the_map_tears_where_tissue_slides_and_what_is_covered_is_hidden():
    result = measure_sliding(cavity(), seeds=[0], frames=30)
    assert result["sliding_wrong"] + result["sliding_covered"] < 0.03
    assert result["sliding_drawn"] > 0.9


def test_pulled_tissue_is_followed_or_hidden(shared_data):
    result = measure_labels(shared_data / "tracks/pulled_tissue.mp4")
    assert result["labels_wrong"] <= 1
    assert result["labels_px_max"] < 23
    assert result["labels_drawn"] >= 4


def test_tissue_that_covers_other_tissue_gets_anchors_of_its_own(camera):
    under = camera.anchor()
    covered = cavity()[180:540, 300:940]
    covered[130:230, 270:370] = cavity(1)[300:400, 600:700]
    camera.show(covered, times=10)
    over = camera.anchor()
    assert np.isnan(camera.tracker.locate(under)[:, 0]).tolist() == [False, True, False]
    assert camera.miss_px(over) < 0.5
    camera.look(times=4)
    assert camera.miss_px(under) < 0.5
    assert np.isnan(camera.tracker.locate(over)[:, 0]).tolist() == [False, True, False]


@pytest.mark.parametrize(
    "gaps_ms", [(40,), (20,), (16.7,), (0,), (0.001,), (0, 66), (5, 61, 12, 55), (33, 33, -20, 86)], ids=str
)
def test_covered_tissue_is_hidden_and_the_rest_followed_however_the_frames_are_stamped(gaps_ms):
    scene = cavity()
    tracker = flimcart.TissueTracker()
    now_ns = 10**9
    tracker.update(scene[180:540, 300:940], now_ns)
    anchors = tracker.anchor(POINTS, now_ns)
    scene[310:410, 570:670] = cavity(1)[300:400, 600:700]
    for index in range(1, 17):
        now_ns += round(gaps_ms[index % len(gaps_ms)] * 1e6)
        tracker.update(scene[180:540, 300 + index : 940 + index], now_ns)
    left, covered, right = errors_px(tracker.locate(anchors), POINTS - (16, 0))
    assert np.isnan(covered)
    assert left < 1 and right < 1


def test_tissue_that_travels_far_out_of_sight_is_not_drawn_on_a_guess():
    scene = cavity()
    camera = Camera()
    scene[250:470, 500:740] = 255
    camera.show(scene[180:540, 300:940])
    anchors = camera.tracker.anchor([(320, 180), (90, 180)], camera.now_ns)
    hidden = []
    for left in range(298, 270, -2):
        camera.show(scene[180:540, left : left + 640])
        hidden.append(np.isnan(camera.tracker.locate(anchors)[:, 0]).tolist())
    assert (hidden[1], hidden[-1]) == ([False, False], [True, False])


def test_a_point_is_anchored_at_its_own_moment_between_frames(camera):
    began_ns = camera.now_ns
    for step in range(1, 6):
        camera.look(left=300 + 8 * step)
    anchors = camera.tracker.anchor(POINTS, began_ns + 3 * FRAME_NS // 2)
    assert camera.miss_px(anchors, (12 - 40, 0)) < 0.5
    for host_ns in (began_ns - 10 * FRAME_NS, camera.now_ns + 10 * FRAME_NS):
        assert np.isnan(camera.tracker.anchor(POINTS, host_ns)).all()


def test_a_point_that_comes_a_second_late_is_anchored_on_the_tissue_of_its_own_frame(camera):
    times_ns = []
    for step in range(1, 31):
        camera.look(left=300 + 4 * step)
        times_ns.append(camera.now_ns)
    # Most of these frames have given up their own pictures.
    for step, y in zip(range(4, 8), (40, 130, 220, 310), strict=True):
        anchor = camera.tracker.anchor([(400, y)], times_ns[step - 1])
        camera.look(left=420, times=4)
        assert camera.tracker.locate(anchor)[0] == pytest.approx((400 - 4 * (30 - step), y), abs=0.5)


def test_points_of_several_frames_are_anchored_together_where_their_own_tissue_has_slid(camera):
    scene = cavity()[180:540, 300:940]
    camera.tracker.anchor(np.mgrid[240:340:15, 140:221:15].reshape(2, -1).T, camera.now_ns)
    for step in range(1, 15):
        frame = scene.copy()
        frame[110:250, 220 + 2 * step : 360 + 2 * step] = scene[110:250, 220:360]
        camera.show(frame)
    times_ns = camera.now_ns - np.array([2, 1, 0]) * FRAME_NS
    anchors = camera.tracker.anchor([(306, 180), (308, 180), (310, 180)], times_ns)
    assert errors_px(camera.tracker.locate(anchors), [(310, 180)]).max() < 1


def test_a_larger_map_is_found_again_when_what_hid_it_slides_away(camera):
    anchors = camera.anchor()
    camera.look(seed=1, times=34)
    both = np.hstack([cavity(1)[180:540, 300:940], cavity()[180:540, 300:940]])
    for left in range(16, 641, 16):
        camera.show(both[:, left : left + 640])
    assert camera.tracker.view.site == 1
    for _ in range(100):
        camera.look()
        if camera.tracker.view and camera.tracker.view.site == 0:
            break
    assert camera.miss_px(anchors) < 1


def test_the_same_frames_and_times_give_the_same_places():
    located = []
    for _ in range(2):
        camera = Camera()
        camera.look()
        anchors = camera.anchor()
        for left in range(300, 400, 7):
            camera.look(left)
        located.append(camera.tracker.locate(anchors))
    assert np.array_equal(*located)


def test_tissue_that_comes_into_view_is_taken_on_and_the_old_is_kept(camera):
    path = [*range(300, 0, -15), *range(0, 631, 15)]
    for left in path[:21]:
        camera.look(left)
    old = camera.anchor()
    for left in path[21:]:
        camera.look(left)
    new = camera.anchor()
    assert np.isnan(camera.tracker.locate(old)).all()
    for left in range(615, -1, -15):
        camera.look(left)
        if left == 480:
            assert camera.miss_px(new, (150, 0)) < 2
    assert camera.miss_px(old) < 2


@pytest.mark.parametrize("trouble", ["cut", "black", "white", "noise", "steel"])
def test_loss_is_reported_at_once_and_the_map_returns_with_the_view(camera, trouble):
    anchors = camera.anchor()
    rng = np.random.default_rng(0)
    other = cavity(1)[180:540, 300:940]
    frame = {
        "cut": other,
        "black": np.zeros_like(other),
        "white": np.full_like(other, 255),
        "noise": rng.integers(0, 256, other.shape, np.uint8),
        "steel": cv2.cvtColor(other[..., 1], cv2.COLOR_GRAY2BGR),
    }[trouble]
    for _ in range(4):
        camera.show(frame)
        assert camera.tracker.lost
        assert np.isnan(camera.tracker.locate(anchors)).all()
    assert np.isnan(camera.anchor()).all()
    camera.look(left=380, top=150, times=4)
    assert camera.miss_px(anchors, (-80, 30)) < 1


def test_a_jump_hides_the_map_until_the_view_is_confirmed(camera):
    anchors = camera.anchor()
    camera.look(left=470, top=260)
    assert camera.tracker.lost
    camera.look(left=470, top=260, times=4)
    assert camera.miss_px(anchors, (-170, -80)) < 1


def test_a_view_that_returns_turned_and_closer_is_recognised(camera):
    anchors = camera.anchor()
    turn = cv2.getRotationMatrix2D((320, 180), 25, 1.25)
    camera.show(np.zeros((360, 640, 3), np.uint8))
    camera.show(cv2.warpAffine(cavity()[180:540, 300:940], turn, (640, 360)), times=4)
    assert errors_px(camera.tracker.locate(anchors), POINTS @ turn[:, :2].T + turn[:, 2]).max() < 1


def test_another_site_gets_its_own_map_and_never_shows_the_first(camera):
    first = camera.anchor()
    camera.look(seed=1, times=34)
    second = camera.anchor()
    assert camera.miss_px(second) < 0.1
    assert np.isnan(camera.tracker.locate(first)).all()
    camera.look(times=5)
    assert camera.miss_px(first) < 0.5
    assert np.isnan(camera.tracker.locate(second)).all()


def test_anchors_from_before_a_reset_are_not_located(camera):
    anchors = camera.anchor()
    camera.tracker.reset()
    camera.look()
    assert np.isnan(camera.tracker.locate(anchors)).all()
    assert camera.miss_px(camera.anchor()) < 0.1


def test_a_video_that_starts_dark_or_has_no_colour():
    camera = Camera()
    camera.show(np.zeros((360, 640, 3), np.uint8), times=2)
    assert camera.tracker.lost
    grey = cv2.cvtColor(cavity()[..., 1], cv2.COLOR_GRAY2BGR)
    camera.show(grey[:360, :640])
    anchors = camera.anchor()
    camera.show(grey[5:365, 9:649])
    assert camera.miss_px(anchors, (-9, -5)) < 0.5


def test_odd_input(camera):
    assert camera.tracker.locate(camera.tracker.anchor([], camera.now_ns)).shape == (0, 2)
    located = camera.tracker.locate(camera.tracker.anchor([(np.nan, 1), (np.inf, 1), (5, 6)], camera.now_ns))
    assert np.isnan(located[:2]).all()
    assert located[2] == pytest.approx((5, 6), abs=0.05)
    with pytest.raises(ValueError, match="BGR"):
        camera.show(np.zeros((360, 640), np.uint8))
    camera.show(np.zeros((1, 1, 3), np.uint8))
    assert camera.tracker.lost


def test_a_later_scan_and_another_site_have_the_same_coordinates_on_pieces_of_their_own(camera):
    first = camera.anchor()
    camera.tracker.begin_scan(keep=first[:1])
    camera.look(left=303)
    second = camera.anchor()
    assert camera.miss_px(second) < 0.2
    # With or without their pieces, as after a trip through a file.
    for anchors in (first, np.array(first.tolist())):
        assert np.isnan(camera.tracker.locate(anchors)[:, 0]).tolist() == [False, True, True]
    camera.look(seed=1, times=34)
    third = camera.anchor()
    assert [set(each.piece) for each in (first, second, third)] == [{1}, {11}, {10011}]
    for anchors in (first, second, third):
        assert np.asarray(anchors) == pytest.approx(2 * POINTS, abs=8)


def test_hidden_tissue_has_an_approximate_place_and_a_zoom_only_at_its_own_site(camera):
    anchors = camera.anchor()
    unanchored = camera.tracker.view.tissue_at([(600, 60)])
    for zoom in np.linspace(1, 1.1, 8):
        frame = cv2.warpAffine(
            cavity(), np.array([[zoom, 0, -300 * zoom], [0, zoom, -180 * zoom]]), (640, 360)
        )
        frame[140:250, 290:400] = cavity(1)[300:410, 600:710]
        camera.show(frame)
    view = camera.tracker.view
    both = np.vstack([anchors, unanchored])
    assert np.isnan(view.pixels_of(both)[:, 0]).tolist() == [False, True, False, True]
    assert view.pixels_of(both, hidden=True) == pytest.approx(1.1 * np.vstack([POINTS, (600, 60)]), abs=3)
    pixels, shown = view.sight(both)
    assert np.array_equal(pixels, view.pixels_of(both, hidden=True))
    assert shown.tolist() == [True, False, True, False]
    assert view.zoom_at(both) == pytest.approx([0.55] * 4, rel=0.05)
    camera.look(seed=1, times=34)
    assert np.isnan(camera.tracker.view.pixels_of(both, hidden=True)).all()
    assert np.isnan(camera.tracker.view.zoom_at(both)).all()


def test_snapshots_hold_only_what_changed_and_restore_in_another_tracker(camera):
    first = camera.tracker.anchor(POINTS[:1], camera.now_ns)
    series = [camera.tracker.snapshot()]
    assert camera.tracker.snapshot(whole=False) is None
    second = camera.tracker.anchor(POINTS[1:], camera.now_ns)
    series.append(camera.tracker.snapshot(whole=False))
    assert (len(series[0]["keyframes"]), len(series[1]["keyframes"])) == (1, 0)
    other = Camera()
    other.tracker.restore(msgpack.unpackb(msgpack.packb(series)))
    other.look(left=340, times=8)
    assert other.miss_px(np.vstack([first, second]), (-40, 0)) < 1


def test_a_view_where_nothing_was_anchored_is_never_stored(camera):
    camera.anchor()
    camera.look(seed=1, times=34)
    assert not camera.tracker.lost
    assert [keyframe["site"] for keyframe in camera.tracker.snapshot()["keyframes"]] == [0]


def test_a_view_beyond_the_anchors_is_never_stored_though_tracking_led_there():
    camera = Camera()
    beyond = np.hstack([cavity(0), cavity(1)])[180:540]
    camera.show(beyond[:, 300:940])
    camera.anchor()
    for left in range(300, 1700, 25):
        camera.show(beyond[:, left : left + 640])
    assert camera.tracker.view.site == 0
    lefts_px = [np.min(each["tissue"], axis=(0, 1))[0] / 2 for each in camera.tracker.snapshot()["keyframes"]]
    assert lefts_px and max(lefts_px) < POINTS[:, 0].max() + 20


@pytest.mark.parametrize(("change", "words"), [({"version": 99}, "upgrade"), ({"patches": {}}, "damaged")])
def test_a_snapshot_that_cannot_be_read_changes_nothing(camera, change, words):
    anchors = camera.anchor()
    with pytest.raises(ValueError, match=words):
        camera.tracker.restore([camera.tracker.snapshot() | change])
    assert camera.miss_px(anchors) < 0.1
