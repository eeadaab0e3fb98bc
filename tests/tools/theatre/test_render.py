"""`flimcart render`, on the start of the SDK's first sample."""

import resource
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import flimcart
from flimcart.recording import layout
from flimcart_kernel import InputError
from flimcart_tools.commands.case.render import render
from flimcart_tools.files.video_file import VideoFile
from support.host.first_sample import FIRST_SAMPLE_PATH


def sample_with(path, frames):
    with flimcart.Recording(FIRST_SAMPLE_PATH) as sample:
        kept = [sample.frames_host_ns[number] for number in frames]
        chunks = [each for each in sample._walk() if each.kind != layout.Kind.FRAME or each.host_ns in kept]
        parts = [layout.encode_chunk(each.kind, each.host_ns, sample._payload(each)) for each in chunks]
    path.write_bytes(layout.PREFIX + b"".join(parts))
    return path


def blue_px(frame):
    frame = frame[len(frame) // 5 :, : frame.shape[1] * 3 // 4]  # clear of the legend and the laser's sign
    return int((frame[..., 0].astype(int) > frame[..., 1:].max(axis=2).astype(int) + 20).sum())


def test_the_map_grows_on_the_video_and_a_gap_keeps_its_length_and_shows_nothing_stale(tmp_path):
    render(sample_with(tmp_path / "case.flimrec", [*range(52), 72]), tmp_path / "case.mp4", "calls")
    video = VideoFile(tmp_path / "case.mp4")
    frames = list(video)
    assert (video.fps, len(frames), frames[0].shape) == (15, 73, (360, 640, 3))
    assert blue_px(frames[10]) == 0 < blue_px(frames[42]) < blue_px(frames[51])
    assert np.median(frames[65]) < 10 < np.median(frames[72])
    assert frames[65][:40].max() > 200  # the stamp and the warning


def test_a_full_disk_is_an_error_and_keeps_the_earlier_video(tmp_path):
    out = tmp_path / "case.mp4"
    out.write_bytes(b"earlier")
    path = sample_with(tmp_path / "case.flimrec", range(5))
    with pytest.raises(InputError, match="--overwrite"):
        render(path, out)
    result = subprocess.run(
        [Path(sys.executable).with_name("flimcart"), "render", path, "--out", out, "--overwrite"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000)),
        capture_output=True,
        text=True,
    )
    assert "could not be written in full" in result.stderr
    assert (out.read_bytes(), sorted(tmp_path.iterdir())) == (b"earlier", [path, out])


def test_a_recording_with_no_video_is_refused(tmp_path):
    with pytest.raises(flimcart.RecordingError, match="recorded with no video"):
        render(sample_with(tmp_path / "case.flimrec", []), tmp_path / "case.mp4")
