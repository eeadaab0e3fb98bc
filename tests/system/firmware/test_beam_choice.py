"""The beam is the thing that obeys the box: real frames through the finder, on a fake clock."""

import math

import cv2
import numpy as np
import pytest

from flimcart_tools.simulation.hand.measured_scan import MeasuredScan
from flimcart_tools.simulation.video.beam_spot import draw_beam, draw_broken_beam, draw_probe
from flimcart_tools.simulation.video.look_alikes import draw_glove, draw_pin
from support.box.beam_rig import MS, SIZE, BeamRig, clip, loops, plain_beam, twin_at

SCAN_BEGINS_S = 13.5


def assert_placed(rig, seconds, share, within_px=5):
    assert rig.scan(seconds) >= share
    assert np.percentile(rig.misses_px, 95) < within_px and max(rig.misses_px) < 40 + within_px
    assert not rig.was_frozen and rig.poll.notice is None


def test_a_faultless_scan_is_placed_from_its_first_point_to_its_last_with_no_wink():
    rig = BeamRig(host=True).background()
    assert_placed(rig, 1, share=1)
    assert (rig.anchored, rig.winks) == (len(rig.placed), 0)


@pytest.mark.parametrize(
    ("scene", "camera"),
    [
        (twin_at((0.85, 0.3)), {}),
        (twin_at((0.85, 0.3), since_s=11.9), {}),
        (twin_at((0.85, 0.3), since_s=SCAN_BEGINS_S + 0.3), {"exposure_ms": 33, "delay_ms": 200}),
        (twin_at(loops(SCAN_BEGINS_S + 0.6)), {}),
    ],
    ids=["always", "from the blinks on", "in the scan, with a long exposure", "on the beam's path"],
)
def test_a_perfect_likeness_blocks_nothing(scene, camera):
    assert_placed(BeamRig(scene, **camera).background(), 2, share=0.85, within_px=15)


def test_a_likeness_that_comes_while_the_beam_is_hidden_gets_no_point():
    def hand(time_s):
        return None if 0.2 < time_s - SCAN_BEGINS_S < 1.2 else loops(time_s)

    rig = BeamRig(twin_at((0.85, 0.3), since_s=SCAN_BEGINS_S + 0.4), hand).background()
    assert_placed(rig, 2.2, share=0.35)
    assert all(rig.placed[-60:])


def test_a_beam_that_the_judge_doubts_is_learnt_from_its_blinks():
    rig = BeamRig(beam=lambda frame, xy, share: draw_beam(frame, xy, 14, 110, (1, 0.55, 0.5))).background()
    assert rig.timing.delay_ns / MS == pytest.approx(60, abs=5)
    assert rig.timing.threshold < 1
    assert_placed(rig, 2, share=0.6, within_px=10)


@pytest.mark.parametrize("phase_ms", [3, 27, 40])
def test_a_beam_that_is_broken_into_glints_is_followed_as_one(phase_ms):
    def broken(frame, xy, share):
        big = cv2.resize(frame, (1280, 720))
        draw_broken_beam(big, 2 * xy + 0.5)
        frame[:] = cv2.resize(big, SIZE)

    assert_placed(BeamRig(beam=broken, fps=15, phase_ms=phase_ms).background(), 1.5, share=0.95, within_px=25)


@pytest.mark.parametrize("phase_ms", [3, 28, 53, 78])
def test_the_blinks_give_the_delay_at_ten_frames_a_second(phase_ms):
    rig = BeamRig(fps=10, phase_ms=phase_ms, delay_ms=87).background()
    assert rig.timing.delay_ns / MS == pytest.approx(87, abs=10)


def test_a_resting_beam_in_a_still_scene_with_no_noise_is_not_frozen_at_either_end():
    rig = BeamRig(hand=lambda time_s: (0.4, 0.5), noisy=False, host=True).background()
    assert_placed(rig, 1.5, share=0.95)
    assert rig.anchored > 0.9 * len(rig.placed) and not rig.host.video.frozen


@pytest.mark.parametrize("hand", [loops, lambda time_s: (0.4, 0.5)], ids=["moving", "resting"])
def test_a_freeze_stops_placement_at_once_and_is_announced(hand):
    rig = BeamRig(hand=hand, fps=25).background()
    rig.run(0.3, emitting=True, scanning=True)
    rig.frozen = True
    rig.run(0.8, emitting=True, scanning=True)
    assert rig.timing.frozen and 25 <= sum(rig.placed) <= 0.3 * 120
    rig.frozen = False
    rig.scan(1)
    assert all(rig.placed[-60:]) and not rig.timing.frozen


def test_frames_that_are_doubled_to_raise_the_rate_are_passed_over():
    rig = BeamRig(doubled=True).background()
    assert rig.timing.delay_ns / MS == pytest.approx(60, abs=10)
    assert_placed(rig, 1, share=0.95)


def with_probe(frame, xy, share):
    draw_probe(frame, tuple(xy), 17, 11)
    plain_beam(frame, xy, share)


@pytest.mark.parametrize(
    ("name", "hand"),
    [
        ("failing/lilac_always.mp4", lambda time_s: (0.86, 0.78)),
        ("failing/lilac_nodule.mp4", loops),
        ("specimen/photo.jpg", loops),
        ("failing/char_and_fascia.jpg", lambda time_s: (0.5 + 0.2 * math.cos(2 * time_s), 0.5)),
    ],
    ids=["on a nodule", "a nodule comes", "a photographed beam", "char and fascia"],
)
def test_points_are_placed_among_real_look_alikes(shared_data, name, hand):
    rig = BeamRig(clip(shared_data / name), hand, with_probe, fps=15, host=True).background()
    assert_placed(rig, 2, share=0.95)
    assert rig.anchored > 0.9 * len(rig.placed)


def test_a_delay_that_changes_in_the_middle_of_a_case_is_measured_again():
    rig = BeamRig(fps=15).background()
    rig.delay_ns = 330 * MS
    rig.run(0.5)
    rig.scan(6.5)
    assert rig.timing.delay_ns / MS == pytest.approx(330, abs=15)
    assert all(rig.placed[-100:]) and np.percentile(rig.misses_px, 95) < 8


def test_a_real_hand_on_real_footage_among_look_alikes(shared_data):
    table = np.genfromtxt(shared_data / "specimen/run2.csv", delimiter=",", names=True)
    table = table[(table["x_px"] > 100) & (table["y_px"] > 100)]
    footage = clip(shared_data / "tracks/pulled_tissue.mp4")

    def hand(time_s):
        x, y = (np.interp(time_s, table["time_s"], table[name]) for name in ("x_px", "y_px"))
        return x / 1280, y / 720

    def scene(time_s):
        frame = footage(time_s)
        draw_pin(frame, (110, 70), 22)
        draw_glove(frame, (560, 300), 65)
        plain_beam(frame, (450, 110), 1)
        return frame

    rig = BeamRig(scene, hand, with_probe, host=True).background()
    share = rig.scan(10)
    assert share > 0.9 and rig.anchored > 0.9 * len(rig.placed)
    assert np.percentile(rig.misses_px, 95) < 8


def test_a_leak_is_caught_on_real_footage_that_is_full_of_faint_blobs(shared_data):
    scene = clip(shared_data / "video/laparoscopy.mp4")
    for place in ((0.354, 0.639), (0.573, 0.337), (0.519, 0.438)):
        rig = BeamRig(scene, lambda time_s, place=place: place, fps=10, noisy=False)
        rig.leaks = True
        assert "with the gate shut" in rig.warm_up().poll.error


def test_a_beam_that_crosses_a_look_alikes_glints_is_not_placed_at_their_middle(shared_data):
    """The photograph holds a real, broken beam, and the hand's path runs through it."""
    route = MeasuredScan(shared_data / "specimen/run2.csv", (1280, 720)).route
    rig = BeamRig(
        clip(shared_data / "specimen/photo.jpg"), lambda time_s: (0.55, 0.5), with_probe
    ).background()
    began_s = rig.now_ns / 1e9
    rig.hand = lambda time_s: tuple(route.xy(time_s - began_s))
    assert_placed(rig, 8, share=0.55)
    assert all(rig.placed[-200:])
