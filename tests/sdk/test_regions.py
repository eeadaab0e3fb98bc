import numpy as np
import pytest

from flimcart import Overlay
from flimcart.tracking.tissue_view import TissueView
from flimcart_tools.benchmarks.regions import measure_regions


def scan(patches=(), false_calls=0.2):
    """Rows 16 px apart. `patches` are (x, y, radius)."""
    rng, overlay = np.random.default_rng(0), Overlay()
    for y in range(100, 400, 16):
        for x in range(100, 500, 5):
            cancer = any(np.hypot(x - px, y - py) <= radius for px, py, radius in patches)
            score = 1 if rng.random() < (0.9 if cancer else false_calls) else -1
            overlay.add((x, y), score, rng.normal((4.8, 4, 3.6), 0.25) - cancer * np.array([0.9, 0.6, 0.4]))
    return overlay


@pytest.mark.parametrize("false_calls", [0.2, 0.5])
def test_scattered_false_calls_make_no_region(false_calls):
    assert scan(false_calls=false_calls).regions() == []


def test_regions_are_listed_largest_first_with_position_size_and_support():
    large, small = scan([(180, 180, 30), (384, 256, 60)]).regions()
    for region, (centre, diameter) in ((large, ((384, 256), 120)), (small, ((180, 180), 60))):
        assert region.centre == pytest.approx(centre, abs=8)
        assert region.diameter == pytest.approx(diameter, rel=0.25)
        assert np.linalg.norm(region.outline - region.centre, axis=1).mean() == pytest.approx(
            diameter / 2, rel=0.3
        )
        assert region.points == pytest.approx(np.pi * diameter**2 / 4 / 80, rel=0.5)
        assert region.cancer_points > 0.6 * region.points
        assert region.lifetimes_ns == pytest.approx((3.9, 3.4, 3.2), abs=0.3)


def test_a_scan_that_is_all_cancer_is_one_region():
    (region,) = scan(false_calls=1).regions()
    assert region.cancer_points > 1400


def test_a_probe_resting_on_one_odd_spot_is_no_region():
    overlay = scan()
    for _ in range(1000):
        overlay.add((300, 244), 2, (3.9, 3.4, 3.2))
    assert overlay.regions() == []


def test_a_region_is_outlined():
    frame = np.zeros((720, 600, 3), np.uint8)
    scan([(384, 256, 60)]).draw(frame, TissueView.still((600, 720)))
    white = np.argwhere(frame.min(axis=2) > 200)[:, ::-1]
    assert np.mean(np.abs(np.linalg.norm(white - (384, 256), axis=1) - 60) < 15) > 0.5
    assert np.ptp(white, axis=0).min() > 110


def test_the_benchmark_finds_the_patch_in_a_simulated_patient():
    result = measure_regions(1, points=2000)
    assert result["patch_found_without_cautery"] == result["clear_with_no_region_without_cautery"] == 1
