"""The recorder when its disk or link misbehaves. tests/system/sdk/test_record.py has it on a live cart."""

import errno
import hashlib
import os
import threading
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

import flimcart
from flimcart.recording import box_files, recorder
from flimcart.recording.layout import Tally
from flimcart.recording.reader import SAMPLE_PATH
from flimcart_protocol.messages import Piece, Token
from support.live_cart import wait_for

with flimcart.Recording(SAMPLE_PATH) as sample:
    WELCOME = sample.info
FRAME = np.full((36, 64, 3), 90, np.uint8)


def start(path, **options):
    return flimcart.Recorder(path, WELCOME, 0, Counter(), all_frames=True, **options)


def test_a_file_is_replaced_only_on_request_and_a_link_to_it_protects_it_too(tmp_path):
    path = tmp_path / "case"
    path.write_bytes(b"yesterday")
    link = tmp_path / "link"
    link.symlink_to(path)
    for name in (path, link):
        with pytest.raises(flimcart.RecordingError, match="already exists"):
            start(name)
    assert path.read_bytes() == b"yesterday"
    start(path, overwrite=True).close()
    with flimcart.Recording(path) as recording:
        assert (recording.info, recording.complete) == (WELCOME, True)


def test_a_frame_is_saved_as_it_was_given_whatever_is_drawn_on_it_next(tmp_path):
    frame = FRAME.copy()
    with start(tmp_path / "case") as writer:
        writer.add_frame(frame, 5)
        frame[:] = 0
        with pytest.raises(ValueError, match="uint8 BGR"):
            writer.add_frame(frame[..., 0])
    with flimcart.Recording(tmp_path / "case") as recording:
        assert recording.frames_host_ns == [5]
        assert np.array_equal(recording.frame(0), FRAME)


def test_a_stalled_disk_blocks_nobody_and_what_it_costs_is_counted_in_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr(recorder, "_MAX_WAITING_MESSAGES", 50)
    with start(tmp_path / "case") as writer, writer._write_lock:
        for number in range(300):
            writer.add_message(Token(token=number), number)
            writer.add_frame(FRAME, number * 10**9)  # each ends a segment, so the second meets the stall
    with flimcart.Recording(tmp_path / "case") as recording:
        tally = list(recording.messages(Tally))[-1][0]
        assert len(list(recording.messages(Token))) == 300 - tally.messages_dropped <= 100
        assert len(recording.frames_host_ns) == 300 - tally.video_frames_dropped < 20


def test_a_disk_that_fails_late_is_reported_at_once_and_on_closing(tmp_path, monkeypatch, caplog):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    threads = threading.active_count()
    monkeypatch.setattr(os, "fsync", full)
    writer = start(tmp_path / "case")
    wait_for(lambda: "No space left" in caplog.text)
    with pytest.raises(flimcart.RecordingError, match="recording stopped"):
        writer.close()
    assert threading.active_count() <= threads
    with flimcart.Recording(tmp_path / "case") as recording:
        assert not recording.complete


def test_the_boxs_files_get_through_a_line_that_loses_large_frames_and_repeats_others(monkeypatch):
    monkeypatch.setattr(box_files, "_ASK_AGAIN_S", 0)
    content = np.random.default_rng(0).bytes(50_000)
    saved = []
    name = hashlib.sha256(content).hexdigest()
    status = replace(WELCOME.status, model_sha256=name, calibration_sha256=None, background=None)
    files = box_files.BoxFiles(saved.append, enabled=True)
    for _ in range(100):
        for fetch in files.requests(status):
            data = content[fetch.offset : fetch.offset + fetch.length]
            for _ in range(2 * (len(data) < 3000)):
                files.take(Piece(sha256=name, total_bytes=len(content), offset=fetch.offset, data=data))
    assert saved == [content]
