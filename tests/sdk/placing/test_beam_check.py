"""The host checks its own video against the box's sightings, all through the scan."""

import numpy as np
import pytest

from flimcart import WarningKind
from flimcart.case.point_rows import placed_anchors
from flimcart_tools.files.video_file import VideoFile
from flimcart_tools.simulation.video.beam_spot import draw_beam
from support.host.scenes import FRAME_NS
from support.host.scripted_host import SIZE, Host, painted

CROPS = {
    "zoomed": (0.17, 0.17, 0.83, 0.83),
    "a little zoomed": (0.05, 0.05, 0.95, 0.95),
    "shifted": (0.06, -0.04, 1.06, 0.96),
    "letterboxed": (-0.17, 0, 1.17, 1),
    "mirrored": (1, 0, 0, 1),
}


def assert_well_placed(host, share):
    assert len(host.misses_px) > share * host.live.points
    assert np.mean(np.greater(host.misses_px, 20)) <= 0.02
    assert np.nanmedian(host.misses_px) < 5


@pytest.mark.parametrize("crop", CROPS.values(), ids=CROPS)
def test_a_picture_that_differs_undeclared_is_worked_out_from_the_beams_path(crop):
    host = Host(speed_px=0)
    host.sweep(85, crop)
    assert_well_placed(host, 0.8)
    assert host.live.crop == pytest.approx(crop, abs=0.04)
    assert host.live.video_delay_ns == pytest.approx(2 * FRAME_NS, abs=FRAME_NS / 2)
    assert "video is " in host.live.status_line()
    assert host.live.warning() == ""


@pytest.mark.parametrize(("name", "declared"), [("zoomed", False), ("mirrored", False), ("mirrored", True)])
def test_a_picture_that_changes_in_the_middle_of_a_scan_keeps_its_map(name, declared):
    host = Host(speed_px=0, video_delay_ns=2 * FRAME_NS)
    host.sweep(30)
    first = placed_anchors(host.live.overlay.map.rows)[10]
    before = (host.live.tracker.locate(first)[0] + 0.5) / SIZE
    if declared:
        host.live.crop = CROPS[name]
    host.sweep(55, CROPS[name])
    assert_well_placed(host, 0.85 if declared else 0.5)
    assert (WarningKind.VIDEO_MISMATCH in host.kinds) != declared
    left, top, right, bottom = CROPS[name]
    expected = (before - (left, top)) / (right - left, bottom - top) * SIZE - 0.5
    assert host.live.tracker.locate(first)[0] == pytest.approx(expected, abs=2)


def test_a_sweeps_points_are_anchored_in_batches_and_none_waits_long():
    host = Host(speed_px=0, video_delay_ns=2 * FRAME_NS)
    host.sweep(10)
    batches = []
    for _ in range(20):
        host.sweep(1)
        batches.append(len(host.live.anchored))
    assert 8 <= np.count_nonzero(batches) <= 10
    assert all(any(batches[first : first + 3]) for first in range(18))
    assert_well_placed(host, 0.8)


@pytest.mark.parametrize("frames", [20, 21])
@pytest.mark.parametrize("video_ends", [False, True])
def test_every_point_whose_frame_came_is_anchored_once(frames, video_ends):
    host = Host(speed_px=0, video_delay_ns=0)
    seen = []
    for _ in range(frames):
        host.sweep(1, delay_frames=0)
        seen += [point.host_ns for point, _ in host.live.anchored]
    if video_ends:
        host.live.end_video()
    else:
        host.run(1)
    seen += [point.host_ns for point, _ in host.live.anchored]
    assert seen == sorted(set(seen))
    assert len(seen) == host.live.points == 2 * frames


def test_a_delay_that_changes_is_measured_again():
    host = Host(speed_px=0)
    host.sweep(45)
    host.sweep(60, delay_frames=8)
    assert host.live.video_delay_ns == pytest.approx(8 * FRAME_NS, abs=FRAME_NS / 2)
    assert host.live.crop == (0, 0, 1, 1)
    assert_well_placed(host, 0.8)


def test_a_video_with_no_beam_gets_no_points():
    host = Host(speed_px=0, video_delay_ns=0)
    host.sweep(20, beam=False)
    assert host.live.warning().kind == WarningKind.BEAM_NOT_SEEN
    assert not host.misses_px


def test_a_frozen_video_stops_placement_and_hides_the_map_until_it_moves_again():
    host = Host(speed_px=0, video_delay_ns=2 * FRAME_NS)
    host.sweep(20)
    assert host.kinds == set()  # a still scene from a live camera
    host.sweep(9, frozen=True)
    assert host.live.warning().kind == WarningKind.VIDEO_FROZEN
    assert not len(painted(host.live.layer(SIZE)))
    host.sweep(20, frozen=True)
    host.sweep(20)
    assert len(painted(host.live.layer(SIZE)))
    assert_well_placed(host, 0.45)
    assert host.live.unplaced > 40


def test_frames_that_come_late_and_unevenly_still_get_their_points():
    host = Host(speed_px=0, video_delay_ns=2 * FRAME_NS)
    host.sweep(60, jitter_frames=2)
    assert_well_placed(host, 0.8)
    assert host.live.crop == (0, 0, 1, 1)


def test_a_host_that_takes_too_few_frames_is_told_so():
    host = Host(speed_px=0, video_delay_ns=2 * FRAME_NS)
    host.sweep(120, jitter_frames=9)
    (alert,) = (each for each in host.live.warnings() if each.kind == WarningKind.MANY_UNPLACED)
    assert "too few frames" in alert


def test_a_live_still_scene_in_h264_is_never_frozen(shared_data):
    host, frames = Host(speed_px=0), list(VideoFile(shared_data / "failing/still_h264.mp4"))
    assert sum(map(np.array_equal, frames, frames[1:])) > 19
    for index, frame in enumerate(frames):
        host.live.update(frame, (index + 1) * FRAME_NS)
        assert WarningKind.VIDEO_FROZEN not in {alert.kind for alert in host.live.warnings()}


def test_a_crop_is_worked_out_past_a_look_alike_that_outshines_the_beam():
    host = Host(speed_px=0)
    draw_beam(host.tissue, (110, 90), radius_px=7, colour_bgr=(1, 0.03, 0.01))
    host.sweep(85, CROPS["mirrored"])
    assert_well_placed(host, 0.8)
