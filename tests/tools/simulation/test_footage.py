import cv2
import numpy as np
import pytest

from flimcart_tools.simulation.video.footage import Footage
from flimcart_tools.simulation.video.tissue_motion import TissueMotion
from support.host.scenes import cavity, write_video


def test_a_clip_plays_forward_and_back_and_its_tissue_is_followed(tmp_path):
    frames = (cavity()[100:460, 200 + 3 * n : 840 + 3 * n] for n in range(6))
    footage = Footage(write_video(tmp_path / "pan.mp4", frames))
    assert footage.size == (1280, 720)
    assert [footage.clip_index(index) for index in range(12)] == [0, 1, 2, 3, 4, 5, 4, 3, 2, 1, 0, 1]
    assert np.array_equal(footage.frame(3), footage.frame(7))
    assert footage.tissue_at((600, 300), 6.5) == pytest.approx((621, 300), abs=1)
    assert footage.pixels_of((621, 300), 3.5) == pytest.approx((600, 300), abs=1)


def test_a_blank_picture_is_a_still_clip(tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), np.zeros((100, 133, 3), np.uint8))
    footage = Footage(tmp_path / "a.png")
    assert footage.frame(9).shape == (720, 958, 3)
    assert footage.tissue_at((5, 6), 2.5) == pytest.approx((5, 6))


def test_the_generated_motion_moves_the_picture_as_its_formula_says():
    motion = TissueMotion((1280, 720), seed=0)
    picture = np.zeros((720, 1280, 4), np.uint8)
    picture[298:303, 898:903] = 255
    weights = motion.render(picture, 2.0)[..., 0]
    centre = [np.average(axis, weights=weights) for axis in np.indices(weights.shape)[::-1]]
    assert centre == pytest.approx(motion.pixels_of((900, 300), 2.0), abs=0.1)
    assert np.hypot(*np.subtract(centre, (900, 300))) > 20
