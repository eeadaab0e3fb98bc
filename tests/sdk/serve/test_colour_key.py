import numpy as np
import pytest

from flimcart.serve.colour_key import apply_key

KEY = (255, 0, 255)


@pytest.mark.parametrize("alpha", [0, 64, 128, 230, 255])
@pytest.mark.parametrize("colour", [(0, 135, 255), KEY])
def test_the_share_of_pixels_shown_follows_the_alpha_even_in_the_keys_own_colour(alpha, colour):
    layer = np.full((16, 24, 4), (*colour, alpha), np.uint8)
    keyed = np.empty_like(layer)
    apply_key(layer, KEY, keyed)
    shown = (keyed[..., :3] != KEY).any(axis=2)
    assert shown.mean() == pytest.approx(alpha / 255, abs=1 / 32)
    assert (keyed[..., 3] == 255).all() and (np.abs(keyed[shown].astype(int)[:, :3] - colour) <= 1).all()
    assert np.array_equal(shown[::2, ::2], shown[1::2, 1::2])
