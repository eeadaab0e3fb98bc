"""The map keeps off what has come between the camera and the tissue, and off nothing else."""

import cv2
import numpy as np
import pytest

import flimcart
from flimcart_tools.files.video_file import VideoFile
from flimcart_tools.simulation.video.beam_spot import draw_beam, draw_probe
from flimcart_tools.simulation.video.troubles import add_sensor_noise
from support.host.scenes import FRAME_NS, cavity

CHAR, FASCIA = (220, 180), (420, 180)


class Scene:
    def __init__(self):
        self.tracker = flimcart.TissueTracker()
        self.index = 0

    def show(self, frame):
        self.index += 1
        frame = frame.copy()
        add_sensor_noise(frame, self.index)
        self.tracker.update(frame, self.index * FRAME_NS)

    def anchor(self, xy):
        return self.tracker.anchor(xy, self.index * FRAME_NS)

    def map(self, frame, left=160, top=120, right=480, bottom=240):
        self.show(frame)
        self.anchor(np.mgrid[left:right:12, top:bottom:12].reshape(2, -1).T)
        return self

    def painted(self):
        """Where the frame could be painted."""
        view = self.tracker.view
        shown = np.zeros((90, 160), np.uint8)
        for sheet in view.sheets():
            left, top, right, bottom = np.rint(np.multiply(sheet.box, (160, 90, 160, 90))).astype(int)
            shown[top:bottom, left:right] |= sheet.shown
        return (cv2.resize(shown, (640, 360)) > 0) & (cv2.resize(view.clear, (640, 360)) > 127)


def tissue():
    return cv2.resize(cavity(), (640, 360), interpolation=cv2.INTER_AREA)


def disk(centre, radius=45):
    return cv2.circle(np.zeros((360, 640), np.uint8), centre, radius, 1, cv2.FILLED) > 0


def with_char_and_fascia():
    picture = tissue()
    detail = picture[..., 2:] / picture[..., 2].mean()
    for centre, level in ((CHAR, 45), (FASCIA, 175)):
        picture[disk(centre)] = (level * detail[disk(centre)]).clip(0, 210)
    return picture


def test_char_and_fascia_are_painted_at_once_and_followed():
    picture = with_char_and_fascia()
    scene = Scene().map(picture)
    assert scene.painted()[disk(CHAR) | disk(FASCIA)].mean() > 0.97
    anchors = scene.anchor([CHAR, FASCIA])
    for shift in range(3, 46, 3):
        scene.show(np.roll(picture, shift, axis=1))
    assert scene.tracker.locate(anchors) == pytest.approx(np.add([CHAR, FASCIA], (45, 0)), abs=1)
    assert scene.tracker.view.shown_share() > 0.97


def test_char_is_learnt_as_the_probe_scans_it_and_the_probe_is_not():
    picture = with_char_and_fascia()
    scene = Scene()
    on_probe = []
    for x in (*range(60, 300, 8), *range(300, 150, -12)):
        frame = picture.copy()
        draw_probe(frame, (x, 180), 17, 11, from_px=(-400, 170))  # it trails over what it has scanned
        probe = cv2.erode((frame != picture).any(axis=2).view(np.uint8), np.ones((3, 3))) > 0
        draw_beam(frame, (x, 180), radius_px=4)
        scene.show(frame)
        scene.anchor([(x, 180)])
        # Where the scan began, the tissue has never been seen without the probe.
        on_probe.append(scene.painted()[probe & ~disk(CHAR, 60) & (np.arange(640) > 100)].sum())
    for _ in range(4):
        scene.show(picture)
    assert scene.painted()[175:185, 180:260].mean() > 0.95
    assert np.mean(on_probe) < 20


def test_an_instrument_hides_char_too_and_what_it_hides_counts_as_hidden():
    picture = with_char_and_fascia()
    scene = Scene().map(picture)
    covered = picture.copy()
    draw_probe(covered, (200, 300), 0, 70, from_px=(260, -400))
    steel = (covered != picture).any(axis=2)
    for _ in range(5):
        scene.show(covered)
    assert scene.painted()[steel & disk(CHAR)].mean() < 0.2
    assert scene.painted()[steel & ~disk(CHAR, 65)].mean() < 0.02
    expected = 1 - steel[120:240, 160:480].mean()
    assert scene.tracker.share_in(scene.tracker.view) == pytest.approx(expected, abs=0.08)


def test_steel_that_mirrors_the_tissue_is_not_painted():
    picture = tissue()
    mirrored = picture[::-1, ::-1]
    scene = Scene().map(picture)
    for x in range(200, 300, 7):
        shaft = cv2.line(np.zeros((360, 640), np.uint8), (x, 0), (x + 30, 230), 1, 36) > 0
        scene.show(np.where(shaft[..., None], np.roll(mirrored, x, axis=1), picture))
        assert scene.painted()[120:240][shaft[120:240]].mean() < 0.1
    assert scene.tracker.view.shown_share() > 0.7


@pytest.mark.parametrize("cast", [(1.2, 1, 1, 0), (1, 1.2, 1, 0)], ids=["blue", "green"])
@pytest.mark.parametrize("from_frame", [0, 4])
def test_a_colour_cast_leaves_pale_tissue_painted(shared_data, cast, from_frame):
    scene = Scene()
    for index, frame in zip(range(12), VideoFile(shared_data / "video/laparoscopy.mp4"), strict=False):
        frame = cv2.multiply(cv2.resize(frame, (640, 360)), cast if index >= from_frame else (1, 1, 1, 0))
        if index == 0:
            scene.map(frame, 290, 60, 400, 280)
        else:
            scene.show(frame)
    assert scene.tracker.view.shown_share() > 0.95


def test_the_reported_char_and_fascia_are_painted(shared_data):
    scene = Scene().map(cv2.imread(str(shared_data / "failing/char_and_fascia.jpg")))
    assert scene.painted()[disk(CHAR) | disk(FASCIA)].mean() > 0.97
