import cv2
import numpy as np
import pytest

from flimcart_firmware.beam.finder.beam_shape import describe, fit_ellipse
from flimcart_firmware.beam.finder.pixels._rings import mean_blue
from flimcart_firmware.beam.finder.pixels._steel import lies_on_instrument


def blue_spot(centre, radii):
    y, x = np.indices((90, 120))
    image = np.full((90, 120, 3), (60, 60, 170), np.uint8)
    image[..., 0] += (
        150 * np.exp(-(((x - centre.real) / radii[0]) ** 2) - ((y - centre.imag) / radii[1]) ** 2)
    ).astype(np.uint8)
    return image


@pytest.mark.parametrize("centre", [60.3 + 40.7j, 4.5 + 50j, 115 + 86j])
def test_a_spot_is_centred_from_a_start_beside_it_even_at_the_edge(centre):
    ellipse = fit_ellipse(blue_spot(centre, (9, 9)), centre + 2 - 1.5j, 7)
    assert abs(ellipse.centre - centre) < 0.4
    assert abs(ellipse.stretch) < 0.05
    assert ellipse.symmetry > 0.8


def test_the_stretch_follows_the_long_axis():
    wide, tall = (fit_ellipse(blue_spot(60 + 45j, radii), 61 + 44j, 8) for radii in ((12, 8), (8, 12)))
    assert wide.stretch.real < -0.2 and tall.stretch.real > 0.2
    assert abs(wide.centre - 60 - 45j) < 0.3


@pytest.mark.parametrize(
    "image", [np.zeros((9, 9), np.uint8), np.zeros((9, 9, 4), np.uint8), np.zeros((0, 9, 3), np.uint8)]
)
def test_anything_but_a_picture_is_refused(image):
    with pytest.raises(ValueError, match="three colours"):
        fit_ellipse(image, 4 + 4j, 5)


@pytest.mark.parametrize("centre", [60.3 + 40.7j, 1.2 + 88j, -30 + 200j])
@pytest.mark.parametrize("side", [1, 8, 23])
def test_the_mean_of_blue_is_opencvs(centre, side):
    image = np.random.default_rng(0).integers(256, size=(90, 120, 3), dtype=np.uint8)
    wide = cv2.copyMakeBorder(image, 200, 200, 200, 200, cv2.BORDER_REPLICATE)
    square = cv2.getRectSubPix(wide, (side, side), (centre.real + 200, centre.imag + 200), None, cv2.CV_32F)
    assert mean_blue(image, centre, side) == pytest.approx(square[..., 0].mean(), abs=0.01)


def test_a_blob_has_the_same_radius_and_much_the_same_features_when_turned():
    image = blue_spot(60 + 45j, (12, 9))
    blob = describe(image, 61 + 44j, 9)
    turned = describe(image.transpose(1, 0, 2), 44 + 61j, 9)
    assert blob.radius == pytest.approx(turned.radius, abs=0.1) == pytest.approx(8.6, abs=0.5)
    assert np.abs(blob.features - turned.features).mean() < 0.03


@pytest.mark.parametrize("shape", [(1, 1, 3), (2, 300, 3), (90, 120, 3)])
def test_no_place_or_size_reads_outside_the_picture(shape):
    """The sanitizers' run is what sees such a read."""
    rng = np.random.default_rng(1)
    image = rng.integers(256, size=shape, dtype=np.uint8)
    for x, y, scale in rng.uniform((-200, -200, 0), (400, 400, 90), (30, 3)):
        blob = describe(image, complex(x, y), scale)
        assert blob is None or np.isfinite(blob.features).all()
        assert lies_on_instrument(image, 2, image, 0j, complex(x, y), scale) in (False, True)
