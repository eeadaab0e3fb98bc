from itertools import combinations

import numpy as np
import pytest

from flimcart.drawing.disks.tile_paint import BORDER, CANCER_INK, GAP, HEALTHY_INK, NO_INK, STRIPE, ink_table
from flimcart.drawing.disks.warp import Warp
from flimcart.drawing.figure import Figure
from flimcart.drawing.style import Style

COLOURS = ink_table(Style())


def warp_of(ink):
    source = np.full((4, 4, 2), 4, np.float32)
    shown = np.full((2, 2), 255, np.uint8)
    return Warp(np.full((8, 8), COLOURS[ink]), (0.25, 0.25, 0.5, 0.5), source, shown)


def shown_after(inks, size):
    """The ink that shows when these are laid one on another."""
    layer = Figure(warps=tuple(map(warp_of, inks))).draw(size)
    return COLOURS.tolist().index(layer.pixels.view(np.int32)[size[1] // 3, size[0] // 3, 0])


@pytest.mark.parametrize("size", [(320, 180), (1920, 1080)])
def test_where_sheets_overlap_the_one_that_says_more_is_shown(size):
    for call in (HEALTHY_INK, CANCER_INK):
        for less, more in combinations((NO_INK, BORDER, GAP, STRIPE, call), 2):
            assert shown_after((less, more), size) == shown_after((more, less), size) == more


def test_of_two_calls_the_later_is_shown():
    assert shown_after((HEALTHY_INK, CANCER_INK), (320, 180)) == CANCER_INK
    assert shown_after((CANCER_INK, HEALTHY_INK), (320, 180)) == HEALTHY_INK
