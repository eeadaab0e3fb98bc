"""The driver over a model of a USB 2 frame grabber. make test-usb runs it on the kernel's test camera."""

import os

import cv2
import numpy as np
import pytest

from flimcart_firmware.drivers import DamagedFrame
from flimcart_firmware.drivers.v4l2 import V4l2Camera, V4l2Config

YUYV, MJPG = (cv2.VideoWriter.fourcc(*name) for name in ("YUYV", "MJPG"))


class Grabber:
    """In place of cv2.VideoCapture. It opens in YUYV, which its cable carries at 9 frames/s."""

    def __init__(self):
        self.rates = {YUYV: 9, MJPG: 30}
        self.promises = None
        self.settings = {cv2.CAP_PROP_FOURCC: YUYV}
        self.now_ns = 0
        self.opened = False
        self.frame = np.zeros((720, 1280, 3), np.uint8)

    def isOpened(self):
        return self.opened

    def open(self, *_):
        self.opened = True
        return True

    def release(self):
        self.opened = False

    def set(self, name, value):
        if name != cv2.CAP_PROP_FOURCC or value in self.rates:
            self.settings[name] = value

    def get(self, name):
        return self.promises or self.fps if name == cv2.CAP_PROP_FPS else self.settings.get(name, 0)

    @property
    def fps(self):
        return self.rates[self.settings[cv2.CAP_PROP_FOURCC]]

    def grab(self):
        self.now_ns += round(1e9 / self.fps)
        return True

    def retrieve(self):
        return True, self.frame


@pytest.fixture
def grabber(monkeypatch):
    monkeypatch.setattr(cv2, "VideoCapture", lambda grabber=Grabber(): grabber)  # noqa: B008
    return cv2.VideoCapture()


def watch(grabber, frames=20, **options):
    camera = V4l2Camera(V4l2Config(device=os.devnull, **options), lambda: grabber.now_ns)
    return camera, [camera.read() for _ in range(frames)][-1]


@pytest.mark.parametrize(("plain_fps", "chosen"), [(9, MJPG), (30, YUYV), (25, YUYV)])
def test_mjpeg_is_chosen_only_where_plain_frames_would_be_too_slow(grabber, plain_fps, chosen):
    grabber.rates[YUYV] = plain_fps
    camera, _ = watch(grabber)
    assert (grabber.settings[cv2.CAP_PROP_FOURCC], camera.notice) == (chosen, None)


@pytest.mark.parametrize("promises", [None, 30])
def test_a_low_frame_rate_is_reported_whatever_the_device_promises(grabber, promises):
    grabber.promises = promises
    assert "only 9 of 30 frames/s" in watch(grabber, pixel_format="YUYV")[0].notice


def test_a_moving_beam_in_1080i_is_one_round_spot_where_the_later_field_shows_it(grabber):
    y, x = np.indices((1080, 1920))
    centre_x = np.where(y % 2, 1000, 960)  # it moved 40 px between the fields
    spot = 255 * np.exp(-((x - centre_x) ** 2 + (y - 500) ** 2) / (2 * 15**2))
    grabber.frame = np.dstack([spot.astype(np.uint8)] * 3)
    picture = watch(grabber, 1, width=1920, height=1080)[1].bgr[..., 0]
    moments = cv2.moments(picture)
    scale = 1920 / picture.shape[1]
    assert picture.shape[1] / picture.shape[0] == 16 / 9
    found = [(moments[name] / moments["m00"] + 0.5) * scale - 0.5 for name in ("m10", "m01")]
    assert found == pytest.approx([1000, 500], abs=0.6)
    assert moments["mu20"] == pytest.approx(moments["mu02"], rel=0.02)


@pytest.mark.parametrize("buffer", [b"", b"not a picture"])
def test_an_undecodable_buffer_costs_one_frame_and_only_a_long_run_reopens_the_device(grabber, buffer):
    camera, _ = watch(grabber, 2)
    grabber.retrieve = lambda: (False, cv2.imdecode(np.frombuffer(buffer, np.uint8), cv2.IMREAD_COLOR))
    with pytest.raises(DamagedFrame):
        camera.read()
    assert grabber.opened
    undecodable = grabber.retrieve
    grabber.retrieve = lambda: (True, grabber.frame)
    assert camera.read().dropped == 0  # it is not counted twice
    grabber.retrieve = undecodable
    for _ in range(30):
        with pytest.raises(DamagedFrame):
            camera.read()
    assert not grabber.opened
