import cv2
import numpy as np
import pytest

import flimcart
from flimcart import ColourSpace, PixelFormat
from flimcart.video.pixel_format import yuv_planes
from flimcart.video.yuv import scale
from support.host.scripted_host import Host
from support.host.yuv_frames import yuv_frame

FORMATS = ["nv12", "i420", "uyvy"]


@pytest.mark.parametrize("pixel_format", FORMATS)
@pytest.mark.parametrize(
    ("lines", "matrix", "full_range", "stated"),
    [
        (576, "bt601", False, None),
        (720, "bt709", False, None),
        (720, "bt709", True, ColourSpace(full_range=True)),
        (720, "bt601", True, ColourSpace("bt601", full_range=True)),
    ],
)
def test_colours_are_read_and_painted_true(pixel_format, lines, matrix, full_range, stated):
    tissue = (60, 70, 200)
    paint = (20, 220, 250)
    frame = yuv_frame(np.full((lines, 8, 3), tissue, np.uint8), pixel_format, matrix, full_range)
    assert flimcart.to_bgr(frame, pixel_format, colour_space=stated)[9, 4].tolist() == pytest.approx(
        tissue, abs=2
    )
    layer = np.full((lines, 8, 4), (*paint[::-1], 102), np.uint8)
    yuv_planes(frame, PixelFormat(pixel_format)).blend(layer, np.s_[0:64, 0:8], stated or ColourSpace())
    blended = np.full((lines, 8, 3), np.rint(np.dot((0.6, 0.4), (tissue, paint))), np.uint8)
    expected = yuv_frame(blended, pixel_format, matrix, full_range)
    for ours, theirs in zip(
        *(yuv_planes(each, PixelFormat(pixel_format)) for each in (frame, expected)), strict=True
    ):
        assert ours[9].tolist() == pytest.approx(theirs[9].tolist(), abs=1)


@pytest.mark.parametrize("pixel_format", FORMATS)
def test_what_the_layer_does_not_cover_comes_back_bit_for_bit(pixel_format):
    host = Host(video_delay_ns=0, pixel_format=pixel_format)
    host.run(1, lambda frame: yuv_frame(frame, pixel_format))
    host.measure((0.5, 0.5), score=1)
    host.run(2, lambda frame: yuv_frame(frame, pixel_format))
    # Most such values lie outside RGB, so no round trip through it could keep them.
    frame = np.random.default_rng(0).integers(0, 256, yuv_frame(host.frame(), pixel_format).shape, np.uint8)
    before, after = (yuv_planes(each, PixelFormat(pixel_format)) for each in (frame, host.live.paint(frame)))
    bare = host.live.layer(before.y.shape[::-1])[..., 3] == 0
    assert 0.5 < bare.mean() < 1
    for old, new in zip(before, after, strict=True):
        changed = np.kron(old != new, np.ones(np.floor_divide(bare.shape, old.shape), bool))
        assert changed.any() and not changed[bare].any()


def test_an_unknown_matrix_is_refused():
    with pytest.raises(ValueError, match="bt601, bt709, bt2020"):
        ColourSpace("709")


@pytest.mark.parametrize(
    "view", [np.s_[:18, :24], np.s_[::-2, 6:30], np.s_[:18, :24, ::-1], np.s_[:18, ::2], np.s_[:18, :24, 0]]
)
@pytest.mark.parametrize("channels", [3, 4])
def test_a_third_is_what_bilinear_sampling_gives_for_any_layout_in_memory(view, channels):
    picture = np.random.default_rng(0).integers(0, 256, (36, 48, channels), np.uint8)[view]
    assert np.array_equal(scale(picture, (8, 6)), cv2.resize(picture, (8, 6)))
