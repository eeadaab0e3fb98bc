"""The numpy stand-ins for image routines, against SciPy's and matplotlib's."""

import numpy as np
import pytest
from matplotlib.path import Path
from scipy import ndimage

from flimcart_findings import outlines
from flimcart_findings.geometry.masks import BoxSums, dilated, parts, without_holes
from flimcart_findings.geometry.tracing import traced


@pytest.fixture(params=range(4))
def mask(request):
    return np.random.default_rng(request.param).random((23, 31)) < 0.2 + 0.15 * request.param


def test_parts_and_holes_are_scipys(mask):
    labels, count = ndimage.label(mask)
    found = list(parts(mask))
    assert len(found) == count
    for number, part in enumerate(found, 1):
        assert np.array_equal(part.mask, labels[part.box] == number)
    assert np.array_equal(without_holes(mask), ndimage.binary_fill_holes(mask))


@pytest.mark.parametrize("radius", [1, 3, 40])
def test_a_mask_grows_by_a_disc(radius):
    mask = np.random.default_rng(radius).random((23, 31)) < 0.01
    assert np.array_equal(dilated(mask, radius), ndimage.distance_transform_edt(~mask) < radius + 0.5)


def test_box_sums_stop_at_the_grids_edge(mask):
    cells = np.argwhere(mask)
    sums = BoxSums(mask.shape, cells, np.ones((len(cells), 1))).around(cells, 2)[:, 0]
    assert np.array_equal(
        sums, ndimage.convolve(mask.astype(int), np.ones((5, 5), int), mode="constant")[mask]
    )


def test_an_outline_holds_its_part(mask):
    part = max(parts(ndimage.gaussian_filter(mask - mask.mean(), 2) > 0), key=lambda each: each.cells)
    solid = without_holes(part.mask)
    outline = traced(solid)
    assert (outlines.filled(outline, solid.shape) != solid).sum() < 0.1 * solid.sum()
    places = np.random.default_rng(0).uniform(-2, 30, (500, 2))
    assert np.array_equal(outlines.contains(outline, places), Path(outline).contains_points(places))
