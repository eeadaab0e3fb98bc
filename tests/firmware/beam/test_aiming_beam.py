from itertools import product

import cv2
import numpy as np
import pytest

from flimcart_firmware.beam.finder.aiming_beam import BeamFinder
from flimcart_tools.bench.benchmarks.drawn_beams import (
    BEAM_KINDS,
    compress,
    draw_blue_clutter,
    draw_random_beam,
)
from flimcart_tools.files.video_file import VideoFile, at_720p
from flimcart_tools.simulation.video.beam_spot import draw_beam, draw_broken_beam, draw_probe, draw_reflection
from flimcart_tools.simulation.video.look_alikes import draw_glove, draw_nodule, draw_pin
from support.host.scenes import cavity


def miss_px(frame, xy):
    found = BeamFinder().find(frame)
    return np.inf if found is None else np.hypot(*np.subtract(found, xy))


@pytest.mark.parametrize("kind", BEAM_KINDS)
def test_each_kind_of_beam_is_found(kind):
    rng = np.random.default_rng(1)
    misses = []
    for _ in range(20):
        frame = cavity()
        xy = draw_random_beam(frame, kind, rng)
        misses.append(miss_px(compress(frame), xy))
    assert np.mean(np.less(misses, 10)) >= 0.95
    assert np.median(misses) < 1.5


@pytest.mark.parametrize("tissue", [(170, 165, 250), (30, 25, 70), (70, 160, 240), (200, 215, 250)])
def test_pink_dark_yellow_and_pale_tissue(tissue):
    frame = np.full((720, 1280, 3), tissue, np.uint8)
    assert BeamFinder().find(frame) is None
    draw_beam(frame, (500.3, 301.8), radius_px=12)
    assert miss_px(frame, (500.3, 301.8)) < 0.5


@pytest.mark.parametrize("size", [(640, 360), (720, 576), (1920, 1080), (3840, 2160)])
def test_any_size_of_frame_gives_the_same_place(size):
    frame = cavity()
    draw_beam(frame, (799.5, 269.5))
    x, y = BeamFinder().find(cv2.resize(frame, size, interpolation=cv2.INTER_AREA))
    assert ((x + 0.5) / size[0], (y + 0.5) / size[1]) == pytest.approx((0.625, 0.375), abs=0.002)


def test_blue_sutures_instruments_and_menus_are_not_beams_and_do_not_hide_one():
    rng = np.random.default_rng(2)
    false = 0
    misses = []
    for _ in range(40):
        frame = cavity()
        draw_blue_clutter(frame, rng)
        false += BeamFinder().find(frame) is not None
        draw_beam(frame, (400, 300))
        misses.append(miss_px(frame, (400, 300)))
    assert false <= 1
    assert np.mean(np.less(misses, 3)) >= 0.9


def test_a_beam_that_replaces_the_tissues_colour():
    frame = cavity()
    share = 0.8 * np.exp(-((np.indices((720, 1280)).T - (400, 700)) ** 2).sum(axis=-1).T / 900)[..., None]
    assert miss_px((frame * (1 - share) + share * (255, 100, 50)).astype(np.uint8), (700, 400)) < 1.5


def test_a_beam_at_the_frames_edge():
    frame = cavity()
    draw_beam(frame, (1268, 300), radius_px=12)
    assert miss_px(frame, (1268, 300)) < 2.5


def test_a_beam_that_goes_out_is_not_reported_where_it_was():
    finder = BeamFinder()
    lit = cavity()
    draw_beam(lit, (400, 300))
    assert [finder.find(frame) is not None for frame in (lit, cavity(), lit)] == [True, False, True]


@pytest.mark.parametrize("shape", [(1, 1, 3), (2, 900, 3), (900, 2, 3), (720, 1280, 3)])
@pytest.mark.parametrize("colour", [(0, 0, 0), (255, 255, 255), (255, 0, 0)])
def test_blank_frames_of_any_shape(shape, colour):
    assert BeamFinder().find(np.full(shape, colour, np.uint8)) is None


@pytest.mark.parametrize(
    "arranged",
    [
        lambda frame: frame[:359, :637],
        lambda frame: frame[::-1, ::-1],
        lambda frame: frame.transpose(1, 0, 2),
        lambda frame: np.dstack([frame, frame])[..., :3],
        lambda frame: frame[::5, ::5],
    ],
    ids=["odd", "backwards", "on its side", "padded pixels", "tiny"],
)
def test_a_beam_is_followed_off_the_edge_of_any_array(arranged):
    finder = BeamFinder()
    finder_of_copies = BeamFinder()
    places = []
    for x in range(560, 680, 15):
        frame = np.full((360, 640, 3), (60, 60, 130), np.uint8)
        draw_beam(frame, (x, 180), radius_px=12)
        view = arranged(frame)
        places.append(finder.find(view))
        assert places[-1] == finder_of_copies.find(view.copy())
    assert places[0] is not None
    assert places[-1] is None


def test_the_photographed_beam(shared_data):
    assert miss_px(cv2.imread(str(shared_data / "video/beam.png")), (823.6, 329.3)) < 2


def test_real_footage_has_no_beam_until_one_is_drawn(shared_data):
    rng = np.random.default_rng(3)
    false = []
    misses = []
    for name in ("laparoscopy.mp4", "davinci_cutting.mp4", "davinci_suture.mp4", "blue_instrument.png"):
        finder = BeamFinder()
        for index, frame in enumerate(VideoFile(shared_data / "video" / name)):
            false.append(finder.find(frame) is not None)
            if index % 4 == 0:
                frame = at_720p(frame)
                xy = draw_random_beam(frame, BEAM_KINDS[index // 4 % 3], rng)
                misses.append(miss_px(frame, xy))
    assert np.mean(false) <= 0.005
    assert np.mean(np.less(misses, 10)) >= 0.97
    assert np.median(misses) <= 1.5


def test_a_beam_that_runs_into_glare_is_followed_by_its_rim_until_it_goes_out():
    glare = np.full((720, 1280, 3), (175, 205, 245), np.uint8)
    cv2.ellipse(glare, (640, 385), (90, 26), 0, 0, 360, (255, 255, 255), cv2.FILLED)
    glare = cv2.GaussianBlur(glare, (0, 0), 4)
    finder = BeamFinder()
    for x in range(480, 660, 10):
        frame = glare.copy()
        draw_beam(frame, (x, 360), radius_px=12, peak=4000)
        assert np.hypot(*np.subtract(finder.find(frame), (x, 360))) < 8
    assert finder.find(glare) is None


def test_glare_beside_a_beam_on_pale_tissue_does_not_draw_its_centre_aside():
    frame = np.full((720, 1280, 3), (175, 205, 245), np.uint8)
    cv2.ellipse(frame, (670, 385), (45, 22), 40, 0, 360, (255, 255, 255), cv2.FILLED)
    frame = cv2.GaussianBlur(frame, (0, 0), 4)
    assert BeamFinder().find(frame) is None
    draw_beam(frame, (640, 360), radius_px=12, peak=6000)
    assert miss_px(frame, (640, 360)) < 2


def test_a_faint_beam_keeps_its_centre_across_the_border_of_fat():
    tissue = cavity().astype(np.float32)
    tissue[:, 640:, 0] += 70
    finder = BeamFinder()
    misses = []
    for x in range(400, 700, 10):
        frame = cv2.convertScaleAbs(cv2.GaussianBlur(tissue, (0, 0), 1))
        draw_beam(frame, (x, 360), radius_px=45, peak=130)
        misses.append(np.hypot(*np.subtract(finder.find(frame), (x, 360))))
    assert max(misses) < 4


@pytest.mark.parametrize("steel", ["none", "another instrument", "the probe's own shaft"])
def test_a_spot_on_steel_is_told_from_the_beam(steel):
    frame = cavity()
    finder = BeamFinder()
    draw_probe(frame, (700, 420))
    if steel == "another instrument":
        draw_reflection(frame, (700, 420), lit=True)
    else:
        draw_beam(frame, (700, 420) if steel == "none" else (790, 178), radius_px=6, peak=6000)
    assert finder.find(frame) is not None
    assert finder.on_instrument == (steel != "none")


@pytest.mark.parametrize("grey", [(40, 42, 42), (200, 200, 205)], ids=["char", "fascia"])
def test_a_beam_on_grey_tissue_is_not_on_steel(grey):
    frame = cavity()
    finder = BeamFinder()
    cv2.circle(frame, (700, 420), 95, grey, cv2.FILLED)
    draw_probe(frame, (700, 420))
    draw_beam(frame, (700, 420))
    assert finder.find(frame) is not None and not finder.on_instrument


def test_pins_gloves_and_nodules_are_not_beams_and_a_broken_beam_is():
    frame = cavity()
    draw_pin(frame, (300, 200))
    draw_glove(frame, (1000, 550))
    draw_nodule(frame, (300, 520))
    assert BeamFinder().find(frame) is None
    draw_broken_beam(frame, (700, 330))
    assert miss_px(frame, (700, 330)) < 25


def test_the_photographed_broken_beam_turned_scaled_and_dimmed(shared_data):
    photo = cv2.imread(str(shared_data / "specimen/photo.jpg"))
    beam_xy = (945, 315)
    misses = []
    assert miss_px(photo, beam_xy) < 40
    for degrees, scale, gain in product((10, 75, 200, 290), (0.75, 0.9, 1.2), (1, 0.65)):
        move = cv2.getRotationMatrix2D((800, 360), degrees, scale)
        frame = cv2.convertScaleAbs(cv2.warpAffine(photo, move, (1280, 720)), alpha=gain)
        misses.append(miss_px(frame, move @ (*beam_xy, 1)))
    assert np.mean(np.less(misses, 40)) >= 0.9


def test_the_photographed_pin_and_glove_are_never_the_beam(shared_data):
    photo = cv2.imread(str(shared_data / "specimen/photo.jpg"))
    cv2.ellipse(photo, (975, 350), (125, 150), 0, 0, 360, (25, 25, 50), cv2.FILLED)
    for degrees, scale, gain in product((0, 90, 215), (0.6, 1, 1.3), (0.6, 1, 1.6)):
        move = cv2.getRotationMatrix2D((900, 330), degrees, scale)
        frame = cv2.convertScaleAbs(cv2.warpAffine(photo, move, (1280, 720)), alpha=gain)
        assert BeamFinder().find(frame) is None
