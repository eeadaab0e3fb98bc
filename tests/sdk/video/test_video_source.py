import time

import cv2
import numpy as np
import pytest

import flimcart
from support.host.scenes import write_video
from support.live_cart import wait_for

WIDTH = cv2.CAP_PROP_FRAME_WIDTH
HEIGHT = cv2.CAP_PROP_FRAME_HEIGHT
FOURCC = cv2.CAP_PROP_FOURCC


def test_a_file_loops_at_its_own_rate_and_a_slow_reader_gets_the_newest_frame(tmp_path):
    path = write_video(
        tmp_path / "a.mp4", (np.full((48, 64, 3), 25 * n, np.uint8) for n in range(10)), fps=100
    )
    started_ns = time.monotonic_ns()
    with flimcart.VideoSource(path) as video:
        wait_for(lambda: video.dropped >= 15)
        asked_ns = time.monotonic_ns()
        next(iter(video))
        frame, host_ns = next(iter(video))
    assert asked_ns - started_ns > 140e6
    assert frame.shape == (48, 64, 3)
    assert host_ns > started_ns + 140e6
    assert list(video) == []


@pytest.mark.parametrize(("name", "cause"), [("gone.mp4", "no such video"), ("text.mp4", "not a video")])
def test_a_bad_source_is_named_with_its_cause(tmp_path, name, cause):
    (tmp_path / "text.mp4").write_text("not a video")
    with pytest.raises(flimcart.FlimcartError, match=f"{name}: {cause}"):
        flimcart.VideoSource(tmp_path / name)


class Card:
    """A USB 2 capture card behind OpenCV's V4L2 back end, which takes a size once it has both sides."""

    def __init__(self, *_):
        self.wanted = {}
        self.values = {WIDTH: 640, HEIGHT: 480, FOURCC: cv2.VideoWriter.fourcc(*"YUYV")}

    def isOpened(self):
        return True

    def set(self, name, value):
        self.wanted[name] = value
        if name == FOURCC and value == cv2.VideoWriter.fourcc(*"MJPG"):
            self.values[name] = value
        elif WIDTH in self.wanted and HEIGHT in self.wanted:
            asked = np.array([self.wanted.pop(WIDTH), self.wanted.pop(HEIGHT)])
            sizes = [(640, 480), (1280, 720), (1920, 1080)]
            self.values[WIDTH], self.values[HEIGHT] = min(sizes, key=lambda size: abs(size - asked).sum())

    def get(self, name):
        slow = self.values[FOURCC] == cv2.VideoWriter.fourcc(*"YUYV") and self.values[WIDTH] > 640
        if name == cv2.CAP_PROP_FPS:
            return 9 if slow else 30
        return self.values[name]

    def grab(self):
        time.sleep(0.01)
        return True

    def retrieve(self):
        return True, np.full(
            (self.values[HEIGHT], self.values[WIDTH], 3), self.get(cv2.CAP_PROP_FPS), np.uint8
        )

    def release(self):
        pass


@pytest.mark.parametrize(
    ("options", "height", "fps"),
    [({}, 1080, 30), ({"size": (1280, 720)}, 720, 30), ({"fourcc": "yuyv"}, 1080, 9)],
)
def test_a_capture_card_is_asked_for_its_full_size_at_a_smooth_rate(monkeypatch, options, height, fps):
    monkeypatch.setattr(cv2, "VideoCapture", Card)
    with flimcart.VideoSource(0, **options) as video:
        frame, _ = next(iter(video))
    assert (len(frame), frame[0, 0, 0]) == (height, fps)


@pytest.mark.parametrize("options", [{"size": (1280, 1024)}, {"fps": 60}, {"fourcc": "NV12"}])
def test_a_mode_that_the_card_lacks_is_refused_with_what_it_offers(monkeypatch, options):
    monkeypatch.setattr(cv2, "VideoCapture", Card)
    with pytest.raises(flimcart.FlimcartError, match=r"no such mode, and offers \d+x\d+ at"):
        flimcart.VideoSource(0, **options)


@pytest.mark.parametrize("buffer", [b"", b"not a picture"])
def test_an_undecodable_frame_is_counted_and_passed_over(monkeypatch, buffer):
    class Glitching(Card):
        opened = 0
        frames = 0

        def __init__(self, *_):
            super().__init__()
            Glitching.opened += 1

        def retrieve(self):
            self.frames += 1
            if self.frames in (1, 3):
                return False, cv2.imdecode(np.frombuffer(buffer, np.uint8), cv2.IMREAD_COLOR)
            return True, np.full((4, 4, 3), self.frames, np.uint8)

    monkeypatch.setattr(cv2, "VideoCapture", Glitching)
    with flimcart.VideoSource(0) as video:
        next(frame for frame, _ in video if frame[0, 0, 0] > 3)
    assert (video.damaged, Glitching.opened) == (2, 1)


def test_a_reader_that_fails_says_so_to_whoever_asks_for_a_frame(monkeypatch):
    class Failing(Card):
        def retrieve(self):
            raise MemoryError("no room")

    monkeypatch.setattr(cv2, "VideoCapture", Failing)
    with flimcart.VideoSource(0) as video:
        for ask in (lambda: video.read(5), lambda: next(iter(video))):
            with pytest.raises(flimcart.FlimcartError, match=r"reading the video failed.*no room"):
                ask()
