import numpy as np
import pytest

from flimcart_firmware.beam.finder._contours import fit_contours
from flimcart_firmware.beam.finder.beam_shape import fit_ellipse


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


def test_a_patch_of_another_size_is_refused():
    with pytest.raises(ValueError, match="32 × 32"):
        fit_contours(np.zeros((16, 32, 3), np.uint8), -16, -16, 16, 16)
