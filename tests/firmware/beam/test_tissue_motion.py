import cv2
import numpy as np
import pytest

from flimcart_firmware.beam.finder.tissue_motion import TissueWatch
from flimcart_tools.simulation.video.beam_spot import draw_probe
from flimcart_tools.simulation.video.troubles import add_sensor_noise
from support.box.beam_rig import SIZE, plain_beam, shifted, small_cavity

BEAM_PX = np.array([300.0, 200.0])


def picture(tissue, beam_px, seed):
    frame = tissue.copy()
    draw_probe(frame, tuple(beam_px), 17, 11)
    plain_beam(frame, beam_px, 1)
    add_sensor_noise(frame, seed)
    return cv2.resize(frame, None, fx=0.5, fy=0.5)


def motion_px(before, after, beam_step_px):
    watch = TissueWatch()
    assert watch.measure(picture(before, BEAM_PX, 0), complex(*BEAM_PX / 2)).xy is None
    xy = watch.measure(picture(after, BEAM_PX + beam_step_px, 1), None).xy
    return xy and np.multiply(xy, SIZE)


@pytest.mark.parametrize("beam_step_px", [(0, 0), (18, -9)])
@pytest.mark.parametrize("tissue_step_px", [(0, 0), (18, -9)])
def test_it_follows_the_tissue_and_neither_the_beam_nor_the_probe(tissue_step_px, beam_step_px):
    after = shifted(small_cavity(), tissue_step_px)
    assert motion_px(small_cavity(), after, beam_step_px) == pytest.approx(tissue_step_px, abs=1)


def test_a_picture_with_no_texture_or_of_another_scene_gives_no_motion():
    even = np.full_like(small_cavity(), (60, 60, 130))
    assert motion_px(even, even, (18, 0)) is None
    assert motion_px(small_cavity(), small_cavity()[::-1, ::-1], (18, 0)) is None


@pytest.mark.parametrize("beam", [0j, 319 + 179j, -60 + 240j, 400 - 60j])
def test_a_beam_at_or_past_the_edge_gives_no_false_motion(beam):
    watch = TissueWatch()
    watch.measure(picture(small_cavity(), BEAM_PX, 0), beam)
    xy = watch.measure(picture(small_cavity(), BEAM_PX, 1), beam).xy
    assert xy is None or xy == pytest.approx((0, 0), abs=0.002)


def test_a_change_of_the_videos_shape_gives_no_motion():
    watch = TissueWatch()
    watch.measure(picture(small_cavity(), BEAM_PX, 0), 150 + 100j)
    assert watch.measure(picture(small_cavity(), BEAM_PX, 1)[:, :240], None).xy is None
