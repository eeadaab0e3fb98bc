"""The arithmetic on grids of nodes."""

import numpy as np
import pytest

from flimcart.tracking.mesh.thin_plate import ThinPlate
from flimcart.tracking.node_grid import NodeGrid, Resampler, grid_positions
from flimcart.tracking.patches.grid import as_places, as_xy

SIZE = (640, 360)


def bent(xy):
    return 5000 + xy @ np.array([[2, 0.3], [-0.3, 2]]) + 8 * np.sin(xy[..., ::-1] / 120)


def test_a_grid_gives_its_function_and_finds_where_it_has_a_value():
    grid = NodeGrid(bent(grid_positions(16, 28) * SIZE), SIZE)
    places = np.random.default_rng(0).random((40_000, 2)) * SIZE  # more than OpenCV takes at once
    assert abs(grid.at(places) - bent(places)).max() < 0.1
    assert abs(grid.solve(bent(places), gains=(1, 1, 1)) - places).max() < 0.1


def test_beyond_the_frame_a_grid_goes_on_along_its_plane():
    grid = NodeGrid(2 * grid_positions(4, 6) * SIZE, SIZE)
    assert grid.at(np.array([[-100.0, 900]])) == pytest.approx(np.array([[-200, 1800]]))
    assert np.isnan(grid.at(np.array([[np.nan, 1]]))).all()
    assert grid.at(np.zeros((0, 2))).shape == (0, 2)


def test_a_resampler_follows_a_curve_between_few_nodes():
    resample = Resampler((7, 14), np.linspace(0, 1, 28), np.linspace(0, 1, 16))
    assert abs(resample(bent(grid_positions(7, 14) * SIZE)) - bent(grid_positions(16, 28) * SIZE)).max() < 0.1


@pytest.mark.parametrize("shape", [(5, 7), (9, 12)], ids=["whole", "by blocks"])
def test_the_thin_plate_is_the_least_squares_solution(shape):
    rng = np.random.default_rng(0)
    measured = rng.normal(size=(*shape, 2))
    weight = rng.uniform(0.01, 1, shape)
    count = weight.size
    basis = np.eye(count).reshape(count, *shape)
    twists = np.sqrt(2) * np.diff(np.diff(basis, 1, 1), 1, 2)
    bends = [bend.reshape(count, -1) for bend in (np.diff(basis, 2, 1), np.diff(basis, 2, 2), twists)]
    bending = sum(bend @ bend.T for bend in bends)
    weighted = (weight[..., None] * measured).reshape(count, 2)
    expected = np.linalg.solve(np.diag(weight.ravel()) + 0.7 * bending, weighted)
    fitted = ThinPlate(*shape, stiffness=0.7).fit(as_places(measured).reshape(shape), weight)
    assert as_xy(fitted).reshape(count, 2) == pytest.approx(expected)
