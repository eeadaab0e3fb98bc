"""The box's video thread, with a camera that misbehaves."""

import threading
from collections import Counter
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from flimcart_firmware.beam.video_tap import VideoTap
from flimcart_firmware.drivers import VideoFrame

GOOD = np.zeros((36, 64, 3), np.uint8)


def decode_an_empty_buffer():
    return cv2.imdecode(np.zeros(0, np.uint8), cv2.IMREAD_COLOR)


@pytest.mark.parametrize(
    "bad",
    [decode_an_empty_buffer, lambda: None, lambda: GOOD[:0], lambda: GOOD[..., 0], lambda: GOOD / 2],
    ids=["undecodable", "none", "empty", "grey", "floats"],
)
def test_a_bad_frame_is_counted_and_passed_over(bad):
    stop = threading.Event()
    counters = Counter()
    pictures = [GOOD.copy, bad, GOOD.copy, bad, GOOD.copy]

    def read():
        picture = pictures.pop(0)
        if not pictures:
            stop.set()
        return VideoFrame(0, picture())

    tap = VideoTap(SimpleNamespace(read=read), counters)
    tap.searching = True
    thread = threading.Thread(target=tap.run, args=(stop,))
    thread.start()
    thread.join()
    assert (counters["frames"], counters["frames_damaged"], len(tap.take())) == (3, 2, 3)
