from itertools import combinations

import numpy as np
import pytest

from flimcart.drawing.disks.canvas import Warp, draw_warp
from flimcart.drawing.disks.tile_paint import BORDER, GAP, STRIPE, ink_table
from flimcart.drawing.layer import Layer, blank_pixels
from flimcart.drawing.style import LEVELS, Style

HEALTHY, CANCER = 1, LEVELS


def shown_after(inks, size):
    layer, style = Layer(blank_pixels(size)), Style()
    for number, ink in enumerate(inks):
        canvas = np.full((8, 8), ink_table(style)[ink])
        warp = Warp(
            canvas, (0.25, 0.25, 0.5, 0.5), np.full((4, 4, 2), 4, np.float32), np.full((2, 2), 255, np.uint8)
        )
        draw_warp(layer, warp, style, first=not number)
    return ink_table(style).tolist().index(layer.pixels.view(np.int32)[size[1] // 3, size[0] // 3, 0])


@pytest.mark.parametrize("size", [(320, 180), (1920, 1080)])
def test_where_sheets_overlap_the_one_that_says_more_is_shown(size):
    for call in (HEALTHY, CANCER):
        for less, more in combinations((0, BORDER, GAP, STRIPE, call), 2):
            assert shown_after((less, more), size) == shown_after((more, less), size) == more


def test_of_two_calls_the_later_is_shown():
    assert shown_after((HEALTHY, CANCER), (320, 180)) == CANCER
    assert shown_after((CANCER, HEALTHY), (320, 180)) == HEALTHY
