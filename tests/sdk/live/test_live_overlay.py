"""LiveOverlay with a scripted cart, on tissue that slides 6 px a frame."""

import dataclasses
import sys
import threading
import weakref

import cv2
import numpy as np
import pytest

import flimcart
from flimcart import PixelFormat, WarningKind
from flimcart.live import layers
from flimcart_tools.files.video_file import VideoFile
from flimcart_tools.simulation.video.beam_spot import draw_probe
from flimcart_tools.simulation.video.host_picture import in_right_eye, right_eye
from support.host.scenes import FRAME_NS, cavity
from support.host.scripted_host import SCAN, SIZE, Host, painted, partly
from support.host.yuv_frames import yuv_frame


@pytest.fixture
def mapped():
    host = Host(video_delay_ns=0)
    host.run()
    host.measure((0.5, 0.5))
    assert host.run()
    return host


@pytest.mark.parametrize("frames_ago", [0, 5])
def test_a_point_is_drawn_on_the_tissue_of_its_own_moment(frames_ago):
    host = Host(video_delay_ns=3 * FRAME_NS)
    host.run(6)
    host.measure((0.5, 0.5), frames_ago)
    assert (host.run() is None) == (frames_ago == 0)  # its frame is still on the way
    assert host.run(4) == pytest.approx((319.5 - 6 * (5 + frames_ago - 3), 179.5), abs=1)


def test_a_crop_moves_points_and_those_outside_it_are_counted():
    host = Host(crop=(0.25, 0, 0.75, 0.5), video_delay_ns=0)
    host.run()
    for position in ((0.375, 0.25), (0.1, 0.25), None):
        host.measure(position)
    assert host.run() == pytest.approx((159.5 - 6, 179.5), abs=1)
    assert "3 points  |  2 unplaced" in host.live.status_line()


@pytest.mark.parametrize("event", [dataclasses.replace(SCAN, number=2), partly(flimcart.Status, case="b")])
def test_a_new_scan_or_case_clears_the_map(mapped, event):
    mapped.pending.append(event)
    assert mapped.run() is None
    assert mapped.live.points == 0


@pytest.mark.parametrize(
    ("end", "words"), [("no_tissue", "no tissue"), ("time_limit", "time limit"), ("footswitch", "footswitch")]
)
def test_a_scan_that_ends_by_itself_says_why(mapped, end, words):
    assert not mapped.live.finished
    mapped.pending.append(dataclasses.replace(SCAN, end=end))
    assert mapped.run()
    assert mapped.live.finished
    assert f"ended: {words}" in mapped.live.status_line()
    assert mapped.live.warning().kind == (WarningKind.SCAN_ENDED if end == "no_tissue" else None)


@pytest.mark.parametrize("crop", [(0.5, 0, 0.5, 1), (0, 0, 1280, 720), (0, 0, 1, np.nan)])
def test_a_wrong_crop_is_refused(crop):
    with pytest.raises(flimcart.FlimcartError, match="from 0 to 1"):
        Host(crop=crop)


@pytest.mark.parametrize("finished", [False, True])
def test_a_lost_link_hides_a_running_scans_map_and_leaves_a_finished_one(mapped, finished):
    if finished:
        mapped.pending.append(dataclasses.replace(SCAN, end="stopped"))
    mapped.cart.connected = False
    assert (mapped.run() is not None) == finished
    assert "DISCONNECTED" in mapped.live.warning()
    assert mapped.live.warning().kind == "disconnected"


def test_lost_tracking_hides_the_map_and_says_so(mapped):
    picture = mapped.live.compose(np.zeros((360, 640, 3), np.uint8), 10 * FRAME_NS)
    assert not picture[60:320].any()
    assert picture[:60].any()
    assert "TRACKING LOST" in mapped.live.warning()


def test_points_wait_for_the_delay_and_a_delay_that_had_to_be_assumed_is_announced():
    host = Host(speed_px=0)
    host.run()
    host.measure((0.5, 0.5))
    assert host.run() is None
    host.index += 90
    assert host.run(2)
    assert host.live.warning().kind == WarningKind.DELAY_ASSUMED


def test_the_map_is_not_painted_over_an_instrument(mapped):
    def probe(frame):
        draw_probe(frame, (300, 300), gap_px=0, width_px=24, from_px=(300, -300))
        return frame

    for x in np.linspace(0.35, 0.65, 60):
        mapped.measure((x, 0.5))
    mapped.run(1, probe)
    across = painted(mapped.live.layer(SIZE))[:, 0]
    assert (across < 280).any()
    assert (across > 320).any()
    assert not (abs(across - 300) < 10).any()


@pytest.mark.parametrize(
    ("point", "count", "kind", "words"),
    [
        ({"position": None}, 60, WarningKind.MANY_UNPLACED, "NOT BEING PLACED"),
        ({"position": (0.4, 0.5), "score": None, "status": "blood"}, 60, WarningKind.MANY_UNCALLED, "rinse"),
    ],
)
def test_points_that_show_no_call_are_warned_of_even_with_no_captions(mapped, point, count, kind, words):
    for _ in range(count):
        mapped.measure(**point)
    picture = mapped.live.compose(mapped.frame(), 3 * FRAME_NS, captions=False)
    assert (mapped.live.warning().kind, words in mapped.live.warning()) == (kind, True)
    assert (picture[:60] == (0, 190, 255)).all(axis=2).sum() > 1000
    mapped.index += 150
    mapped.speed_px = 0
    mapped.run(4)
    assert kind not in [alert.kind for alert in mapped.live.warnings()]


def test_compose_is_the_layer_laid_on_the_frame_and_update_leaves_the_frame_alone(mapped):
    frame = mapped.frame()
    frame.flags.writeable = False
    picture = mapped.live.compose(frame, 3 * FRAME_NS)
    layer = mapped.live.layer(SIZE)
    alpha = layer[..., 3:] / 255
    assert np.abs(picture - (frame * (1 - alpha) + layer[..., 2::-1] * alpha)).max() <= 1.1
    assert mapped.live.layer((1920, 1080)).shape == (1080, 1920, 4)
    assert painted(mapped.live.layer((1920, 1080))).mean(axis=0) == pytest.approx((941.5, 539.5), abs=2.5)


def test_a_stale_layer_is_empty_but_for_a_warning(mapped, monkeypatch):
    later_ns = flimcart.now_ns() + 500_000_000
    monkeypatch.setattr(layers, "now_ns", lambda: later_ns)
    layer = mapped.live.layer(SIZE)
    assert layer[:60].any()
    assert not layer[60:].any()
    assert mapped.run()


def test_the_memory_of_a_size_that_is_no_longer_drawn_is_given_back(mapped, monkeypatch):
    memory = weakref.ref(mapped.live.layer((800, 450)).base.base.obj)
    later_ns = flimcart.now_ns() + layers.KEPT_NS + 1
    monkeypatch.setattr(layers, "now_ns", lambda: later_ns)
    mapped.run(3)
    assert memory() is None


def test_an_unknown_eye_is_refused(mapped):
    with pytest.raises(ValueError, match="left, right or both"):
        mapped.live.paint(cavity(), "third")


def test_a_render_thread_always_gets_a_whole_layer_and_no_setting_of_the_process_changes(mapped):
    settings = (sys.getswitchinterval(), cv2.getNumThreads())
    counts = []
    done = threading.Event()

    def render():
        while not done.wait(0.002):
            counts.append(np.count_nonzero(mapped.live.layer(SIZE)[100:260, :500, 3]))

    thread = threading.Thread(target=render)
    thread.start()
    mapped.run(15)
    done.set()
    thread.join()
    assert counts
    assert min(counts) > 25
    assert (sys.getswitchinterval(), cv2.getNumThreads()) == settings


def encode(frame, pixel_format):
    packed = {"bgr": [0, 1, 2], "rgb": [2, 1, 0], "bgra": [0, 1, 2, 0], "rgba": [2, 1, 0, 0]}
    if pixel_format in packed:
        return np.ascontiguousarray(frame[..., packed[pixel_format]])
    return yuv_frame(frame, pixel_format)


@pytest.mark.parametrize("pixel_format", PixelFormat)
def test_each_pixel_format_gives_the_same_map_in_the_same_colours(pixel_format):
    host = Host(video_delay_ns=0, pixel_format=pixel_format.name)
    host.run(1, lambda frame: encode(frame, pixel_format))
    host.measure((0.5, 0.5), score=1)
    host.run(2, lambda frame: encode(frame, pixel_format))
    frame = encode(host.frame(), pixel_format)
    picture = host.live.paint(frame)
    assert picture.shape == frame.shape
    blue, green, red = flimcart.to_bgr(picture, pixel_format)[179, 307].tolist()
    assert blue < 60
    assert min(green, red) > 190
    assert host.live.warning() == ""


@pytest.mark.parametrize(
    ("stated", "sent"), [("bgr", "rgb"), ("rgba", "bgra"), ("nv12", "i420"), ("i420", "nv12")]
)
def test_colours_that_cannot_be_right_are_noticed(stated, sent):
    host = Host(video_delay_ns=0, pixel_format=stated)
    host.run(1, lambda frame: encode(frame, sent))
    host.measure((0.5, 0.5))
    assert host.run(2, lambda frame: encode(frame, sent)) is None
    assert host.live.warning().kind == WarningKind.PIXEL_FORMAT


@pytest.mark.parametrize("frame", [np.zeros((360, 640, 4), np.uint8), np.zeros((360, 640, 3)), None])
def test_an_array_that_is_not_in_the_stated_format_is_refused(frame):
    with pytest.raises(ValueError, match="not a BGR frame: give `pixel_format`"):
        Host().live.update(frame)


@pytest.mark.parametrize("side_by_side", [False, True])
def test_both_eyes_get_the_map_at_the_tissues_own_disparity_and_the_warnings(side_by_side):
    host = Host(video_delay_ns=0, side_by_side=side_by_side)
    size = (1280, 720)
    host.report(no_calls="there is no model")
    places = [(x, y) for x in np.linspace(0.2, 0.8, 7) for y in (0.3, 0.5, 0.7)]
    for place in places:
        host.measure(place)
    anchors = []
    for index in range(3):
        left = np.roll(cavity(), 3 * index, axis=1)
        eyes = (np.hstack([left, right_eye(left)]), None) if side_by_side else (left, right_eye(left))
        host.live.update(eyes[0], index * FRAME_NS, eyes[1])
        anchors += [anchor for _, anchor in host.live.anchored]
    truth = in_right_eye(np.multiply(places, size) - 0.5 + (6, 0), size)
    assert np.median(np.linalg.norm(host.live.right_view.pixels_of(anchors) - truth, axis=1)) < 1
    left, right = np.hsplit(host.live.layer((2560, 720), None if side_by_side else "both"), 2)
    assert np.array_equal(right, host.live.layer(size, "right"))
    drawn = painted(right)
    centres = [drawn[np.linalg.norm(drawn - each, axis=1) < 25].mean(axis=0) for each in truth]
    assert np.median(np.linalg.norm(centres - truth, axis=1)) < 2
    assert left[30:70].any()
    assert np.array_equal(left[:70], right[:70])


def test_real_stereo_agrees_with_a_plain_search_for_each_patch(shared_data):
    host = Host(video_delay_ns=0, side_by_side=True)
    anchors = []
    for place in np.ndindex(8, 6):
        host.measure(tuple(0.2 + 0.6 * np.divide(place, (7, 5))))
    for index, frame in enumerate(VideoFile(shared_data / "video/stereo.mp4")):
        host.live.update(frame, index * FRAME_NS)
        anchors += [anchor for _, anchor in host.live.anchored]
    left, right = np.hsplit(frame[..., 1], 2)
    misses_px = []
    for (x, y), drawn in zip(
        host.live.tracker.locate(anchors), host.live.right_view.pixels_of(anchors), strict=True
    ):
        if np.isfinite(x + drawn[0]):
            patch = cv2.getRectSubPix(left, (61, 61), (x, y))
            area = cv2.getRectSubPix(right, (361, 101), (x, y))
            best = cv2.minMaxLoc(cv2.matchTemplate(area, patch, cv2.TM_CCOEFF_NORMED))[3]
            misses_px.append(np.linalg.norm(drawn - np.add(best, (x - 150, y - 20))))
    assert len(misses_px) > 0.8 * len(anchors)
    assert np.median(misses_px) < 2
