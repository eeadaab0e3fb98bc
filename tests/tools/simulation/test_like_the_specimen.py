"""Simulated tissue, noise and hands against the measured specimen's figures, and against its tables."""

import numpy as np
import pytest
from scipy import stats
from scipy.spatial import KDTree

from flimcart_tools.files.tables.points_table import read_points_table
from flimcart_tools.simulation.cohorts.cavity_scans import KernelCart, hand_sweep, simulate_scan
from flimcart_tools.simulation.patches import Patch
from flimcart_tools.simulation.tissue import Cavity, Population

BARE = {"cautery_fraction": 0, "fat_fraction": 0, "film_fraction": 0}
FRAME_PX = np.array([1280, 720])


def five(lifetimes_ns, light):
    """The three lifetimes, then ln(I1/I2) and ln(I3/I2)."""
    return np.column_stack([lifetimes_ns, np.log(light[:, ::2] / light[:, 1:2])])


def tissue(patch=None, shift_px=0):
    xy = np.random.default_rng(0).uniform(0.2, 0.8, (150, 2)) + np.array([shift_px / 1280, 0])
    seen = [Cavity(seed, patch, Population(**BARE), typical=True).seen(xy) for seed in range(40)]
    light = np.vstack([each.brightness for each in seen])
    return five(np.vstack([each.lifetimes_ns for each in seen]), light), light


def test_mucosa_and_mass_have_the_measured_levels_light_and_texture():
    (mucosa, light) = tissue()
    (mass, mass_light) = tissue(Patch(radius=2))
    assert mucosa.mean(0) == pytest.approx([4.30, 3.99, 3.69, -0.01, -0.77], abs=0.05)
    assert (mass - mucosa).mean(0) == pytest.approx([-0.87, -0.39, -0.12, -0.24, 0.11], abs=0.03)
    assert np.median(mass_light / light, axis=0) == pytest.approx([0.38, 0.50, 0.57], abs=0.02)
    assert mucosa.std(0) == pytest.approx([0.25, 0.10, 0.10, 0.13, 0.04], rel=0.12)
    stronger = mass.std(0) / mucosa.std(0)
    assert (stronger.min(), stronger.max()) == pytest.approx((1.4, 2.6), abs=0.05)
    assert np.corrcoef(mucosa.T)[0, 1:] == pytest.approx([0.55, -0.1, 0.55, -0.8], abs=0.1)


@pytest.mark.parametrize(("channel", "halves_px"), [(0, 80), (1, 35), (2, 35)])
def test_texture_is_as_coarse_as_was_measured(channel, halves_px):
    here, there = (tissue(shift_px=shift)[0][:, channel] for shift in (0, halves_px))
    assert np.corrcoef(here, there)[0, 1] == pytest.approx(0.5, abs=0.08)


def noise_of(scan):
    route = hand_sweep(scan.visit.seed, len(scan.times_s) / 120)[1]
    truth = scan.visit.cavity.seen(route.xy(scan.times_s))
    noise = five(scan.lifetimes_ns, scan.light) - five(truth.lifetimes_ns, truth.brightness)
    return noise[np.isfinite(noise).all(axis=1)]


@pytest.mark.parametrize("scale", [0.45, 1])
def test_noise_has_the_measured_size_and_heavy_tails(scale):
    noise = noise_of(simulate_scan(1, population=Population(**BARE, noise=scale)))
    assert noise.std(0) == pytest.approx(scale * np.array([0.30, 0.22, 0.31, 0.14, 0.05]), rel=0.12)
    assert stats.kurtosis(np.diff(noise[:, 2])) > 0.6


def test_the_imitated_kernel_reads_as_the_real_one():
    quick, fired = (simulate_scan(2, 200, seconds=8, cart=cart) for cart in (None, KernelCart(2)))
    assert np.mean(np.isnan(quick.lifetimes_ns) == np.isnan(fired.lifetimes_ns)) > 0.97
    assert np.nanstd(fired.lifetimes_ns - quick.lifetimes_ns) == pytest.approx(0.055 * 2**0.5, rel=0.2)
    assert np.nanmedian(fired.light / quick.light) == pytest.approx(1, abs=0.02)


def test_light_varies_about_as_much_along_a_scan():
    scans = [simulate_scan(seed, 300, population=Population(**BARE)) for seed in range(6)]
    assert np.exp(np.mean([np.log(scan.light[:, 1]).std() for scan in scans])) == pytest.approx(2.6, abs=0.35)


def hand_figures(times_s, places_px):
    """Its median and fast speeds, the share of time that it pauses, and how far it keeps its heading."""
    steps = np.diff(places_px @ [1, 1j])
    speeds = np.abs(steps) / np.diff(times_s)
    strides = steps[2:] + steps[1:-1] + steps[:-2]
    headings = np.exp(1j * np.nan_to_num(np.angle(strides))) * np.minimum(np.abs(strides), 1)
    kept = np.nanmean((headings[20:] * headings[:-20].conj()).real)  # after a second
    return *np.nanpercentile(speeds, [50, 95]), np.mean(speeds[~np.isnan(speeds)] < 30), kept


def simulated_hand():
    times_s = np.arange(0, 65, 1 / 21)
    routes = [hand_sweep(seed, 65)[1] for seed in range(8)]
    return np.mean([hand_figures(times_s, route.xy(times_s) * FRAME_PX) for route in routes], axis=0)


def test_the_hand_has_the_measured_speeds():
    assert simulated_hand()[:2] == pytest.approx([114, 431], rel=0.12)


@pytest.mark.parametrize("run", ["run1", "run2"])
def test_the_hand_pauses_and_turns_as_in_the_tables(shared_data, run):
    table = read_points_table(shared_data / f"specimen/{run}.csv")
    assert simulated_hand()[2:] == pytest.approx(hand_figures(table.times_s, table.places_px)[2:], abs=0.13)


def test_the_hand_reaches_the_whole_cavity_and_leaves_holes():
    for seed in range(5):
        scan = simulate_scan(seed, 30, where="hole")
        from_path_px = KDTree(scan.places_px).query
        assert np.median(from_path_px(scan.cavity_px)[0]) < 35
        assert 25 < from_path_px(scan.cancer_px.mean(axis=0))[0] < 110


@pytest.mark.parametrize("shape", ["round", "strip", "foci"])
@pytest.mark.parametrize("width_px", [25, 350])
def test_each_shape_of_patch_has_the_area_asked_for(shape, width_px):
    grid = np.random.default_rng(0).uniform(-2, 2, (40_000, 2)) * width_px / FRAME_PX
    cavity = Cavity(3, Patch(0, 0, width_px / 2560, shape=shape))
    assert cavity.is_cancer(grid).mean() * 16 == pytest.approx(np.pi / 4, rel=0.15)
    assert cavity.is_cancer(cavity.cancer_xy()).all()
    length, breadth = np.sqrt(np.linalg.eigvalsh(np.cov((cavity.cancer_xy() * FRAME_PX).T)))[::-1]
    assert (length > 2.5 * breadth) == (shape == "strip")
    assert cavity.is_cancer([0, 0]) == (shape != "foci")


def test_a_camera_twice_as_far_halves_every_distance_and_changes_no_lifetime():
    near, far = (simulate_scan(4, 80, seconds=20, camera_distance=distance) for distance in (1, 2))
    assert np.ptp(far.cancer_px, axis=0) == pytest.approx(np.ptp(near.cancer_px, axis=0) / 2)
    assert far.px_per_mm == near.px_per_mm / 2
    np.testing.assert_array_equal(far.lifetimes_ns, near.lifetimes_ns)


def test_a_rescan_adds_points_where_it_was_asked_to():
    first = simulate_scan(5, seconds=20, camera_distance=2)
    added_px = first.rescanned((700, 400), 30, 3).places_px[len(first.times_s) :]
    assert len(added_px) == 360
    assert np.linalg.norm(added_px - (700, 400), axis=1).max() < 50
