"""Which frames a recording keeps, and how well."""

import stat
import sys
from collections import Counter
from dataclasses import replace

import cv2
import numpy as np
import pytest

import flimcart
from flimcart.recording.layout import Kind, LinkDown, Tally
from flimcart.recording.reader import SAMPLE_PATH
from flimcart.recording.video.encoder import MAX_BYTES_PER_S, Encoder
from flimcart_protocol.codes import State
from flimcart_protocol.messages import Beam
from support.live_cart import wait_for

with flimcart.Recording(SAMPLE_PATH) as sample:
    WELCOME = replace(sample.info, status=replace(sample.info.status, state=State.READY))
FRAME_NS = 50_000_000


def scene(seed, size=(320, 180)):
    coarse = np.random.default_rng(seed).integers(40, 216, (18, 32, 3), np.uint8)
    return cv2.resize(coarse, size, interpolation=cv2.INTER_CUBIC)


TISSUE = scene(1)
FACE = scene(2)


class Case:
    def __init__(self, path, **options):
        self.recorder = flimcart.Recorder(path, WELCOME, 0, Counter(), **options)
        self.given = []

    def play(self, state, picture, frames, judged=None, beam_seen=None):
        """Returns the frames' times. With `beam_seen`, the box looks for the beam in each frame."""
        first = len(self.given)
        if state:
            self.recorder.add_message(replace(WELCOME.status, state=state), first * FRAME_NS)
        for index in range(first, first + frames):
            self.given.append(np.roll(picture, index % 3, axis=1))
            if beam_seen is not None:
                place = 0.5 if beam_seen else None
                beam = Beam(device_ns=0, video_delay_ns=0, x=place, y=place)
                self.recorder.add_message(beam, index * FRAME_NS)
            wait_for(lambda: self.recorder.has_room)
            self.recorder.add_frame(self.given[-1], index * FRAME_NS)
            if judged is not None:
                self.recorder.judge_frame(index * FRAME_NS, shows_tissue=judged)
        return [index * FRAME_NS for index in range(first, first + frames)]

    def kept(self):
        self.recorder.close()
        with flimcart.Recording(self.recorder.path) as recording:
            for number, host_ns in enumerate(recording.frames_host_ns):
                assert cv2.PSNR(recording.frame(number), self.given[host_ns // FRAME_NS]) > 29
            tallies = [Tally(), *(tally for tally, _ in recording.messages(Tally))]
            assert tallies[-1].video_frames_left_out == len(self.given) - len(recording.frames_host_ns)
            return recording.frames_host_ns


@pytest.fixture
def case(tmp_path):
    return Case(tmp_path / "case.flimrec")


def test_a_withdrawn_scope_stores_nothing_even_in_a_background_or_just_after_a_scan(case):
    case.play(State.READY, FACE, 5)
    case.play(State.BACKGROUND, FACE, 25)
    scan = case.play(State.SCANNING, TISSUE, 25)
    case.play(State.READY, FACE, 5)
    assert case.kept() == scan


def test_a_scope_that_is_withdrawn_during_a_scan_stores_nothing(case):
    case.play(State.SCANNING, FACE, 12, beam_seen=False)
    before = case.play(None, TISSUE, 10, beam_seen=True)
    leaving = case.play(None, TISSUE, 10, beam_seen=False)
    case.play(None, FACE, 30, beam_seen=False)
    after = case.play(None, TISSUE, 10, beam_seen=True)
    assert case.kept() == before + leaving + after


def test_a_box_whose_video_lags_lets_only_a_moment_of_a_withdrawal_through(case):
    scan = case.play(State.SCANNING, TISSUE, 30, beam_seen=True)
    scan += case.play(None, FACE, 2, beam_seen=True)
    withdrawn = case.play(None, FACE, 40, beam_seen=False)
    assert case.kept() == scan + withdrawn[:5]


def test_a_hidden_beam_costs_no_frame_of_the_tissue_that_is_scanned_next_or_is_recognised(case):
    scan = case.play(State.SCANNING, TISSUE, 10, beam_seen=True)
    scan += case.play(None, scene(3), 20, beam_seen=False)
    scan += case.play(None, scene(3), 10, judged=True, beam_seen=True)
    scan += case.play(None, scene(4), 20, judged=True, beam_seen=False)
    assert case.kept() == scan


def test_a_box_that_has_lost_its_video_costs_the_scan_no_frame(case):
    scan = case.play(State.SCANNING, TISSUE, 5, beam_seen=True)
    case.recorder.add_message(replace(WELCOME.status, state=State.SCANNING, video=False), scan[-1])
    scan += case.play(None, scene(3), 20)
    assert case.kept() == scan


def test_the_blinks_and_the_videos_lag_are_kept_where_they_show_the_scanned_tissue(case):
    case.play(State.READY, TISSUE, 5)
    background = case.play(State.BACKGROUND, TISSUE, 20)
    idle = case.play(State.READY, TISSUE, 30)
    scan = case.play(State.SCANNING, TISSUE, 10)
    after = case.play(State.READY, TISSUE, 30)
    assert case.kept() == background + idle[:13] + scan + after[:13]


def test_between_scans_the_overlay_decides_though_it_sees_each_frame_after_the_recorder(case):
    case.play(State.READY, FACE, 5, judged=False)
    tissue = case.play(None, TISSUE, 20, judged=True)
    case.play(None, FACE, 1)  # one that the overlay skipped
    case.play(None, FACE, 5, judged=False)
    assert case.kept() in (tissue, tissue[1:])


def test_a_lost_link_ends_the_scans_frames(case):
    scan = case.play(State.SCANNING, TISSUE, 5)
    case.recorder.add_message(LinkDown(reason="unplugged"), 0)
    case.play(None, FACE, 5)
    assert case.kept() == scan


def test_all_frames_on_request(tmp_path):
    case = Case(tmp_path / "case.flimrec", all_frames=True)
    assert case.play(State.READY, FACE, 5) == case.kept()


def test_frames_reach_the_disk_though_no_later_one_comes(case):
    scan = case.play(State.SCANNING, TISSUE, 3)
    wait_for(lambda: case.recorder.frames == 3)
    with flimcart.Recording(case.recorder.path) as recording:
        assert (recording.frames_host_ns, recording.complete) == (scan, False)
    case.recorder.close()


def test_frames_come_back_in_any_order_at_their_own_size_and_a_freeze_stays_one(tmp_path):
    sizes = [(1921, 1081)] * 2 + [(7, 5)] * 2 + [(320, 180)] * 4
    frames = [scene(min(index, 5), size) for index, size in enumerate(sizes)]
    with flimcart.Recorder(tmp_path / "case", WELCOME, 0, Counter(), all_frames=True) as recorder:
        for index, frame in enumerate(frames):
            recorder.add_frame(frame, index * FRAME_NS)
    with flimcart.Recording(tmp_path / "case") as recording:
        for number in (5, 1, 4, 0, 7):
            assert cv2.PSNR(recording.frame(number), frames[number]) > 29
        assert recording.frame(3).shape == (5, 7, 3)
        assert np.array_equal(recording.frame(5), recording.frame(7))


@pytest.mark.parametrize("offset", [12, 2000], ids=["index", "pictures"])
def test_damage_costs_one_segment(case, offset):
    case.play(State.SCANNING, TISSUE, 30)
    case.recorder.close()
    with flimcart.Recording(case.recorder.path) as recording:
        first = next(chunk for chunk, _ in recording.chunks() if chunk.kind == Kind.SEGMENT)
    content = bytearray(case.recorder.path.read_bytes())
    content[first.offset + offset] ^= 1
    case.recorder.path.write_bytes(content)
    with flimcart.Recording(case.recorder.path) as recording:
        frames = [recording.frame(number) for number in range(len(recording.frames_host_ns))]
        assert 20 <= sum(frame is not None for frame in frames) < 30
        assert recording.damaged == 1


def test_noisy_video_is_held_to_the_rate():
    rng = np.random.default_rng(0)
    frames = [cv2.add(scene(1, (1280, 720)), rng.integers(0, 24, (720, 1280, 3), np.uint8)) for _ in range(3)]
    encoder = Encoder()
    rates = []
    for _ in range(3):
        for index in range(18):
            encoder.add(frames[index % 3], index * 10**9 // 60)
        rates.append(len(encoder.finish().chunk) * 60 / 18)
    assert rates[0] > MAX_BYTES_PER_S > rates[-1]


@pytest.mark.skipif(sys.platform == "win32", reason="Windows keeps the name of an open file")
def test_a_crash_would_leave_no_video_in_the_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    encoder = Encoder()
    for index, frame in enumerate((FACE, TISSUE)):
        encoder.add(frame, index * FRAME_NS)
    assert not list(tmp_path.iterdir())
    assert encoder.finish().frames == 2


def test_only_its_owner_may_read_it_even_in_the_place_of_an_open_file(tmp_path):
    path = tmp_path / "case"
    path.touch(0o644)
    flimcart.Recorder(path, WELCOME, 0, Counter(), overwrite=True).close()
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
