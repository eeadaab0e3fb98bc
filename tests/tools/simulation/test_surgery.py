"""Cuts, the endoscope's moves and a measured scan, as the emulator's scene plays them."""

import cv2
import numpy as np
import pytest

from flimcart_kernel import InputError
from flimcart_tools.bench.emulator.operation.scenario import Scenario
from flimcart_tools.bench.emulator.operation.scene import Scene
from flimcart_tools.files.tables.points_table import read_points_table
from support.host.scenes import cavity

S = 10**9


def scanned(scans=1, **keys):
    """Its clock starts at 0, and a scan begins every 100 s."""
    scene = Scene(Scenario(**{"camera": False} | keys))
    scene.started_ns = 0
    for scan in range(scans):
        scene.begin_scan(scan * 100 * S)
    return scene


def swept(scene, scan):
    return np.array([scene.probe_xy(int(((scan - 1) * 100 + at_s) * S)) for at_s in np.arange(0, 15, 0.05)])


@pytest.mark.parametrize("shape", ["round", "strip", "foci"])
def test_each_cut_removes_its_share_of_what_is_left_from_its_scan_on(shape):
    cuts = [{"before_scan": 3, "removes": 0.5}, {"removes": 0.6}, {"before_scan": 4}]
    scene = scanned(4, cut=cuts, patch_shape=shape, film_fraction=0)
    patch = scene.cavity.cancer_xy()
    cavities = [scene.cavity_at(at_s * S) for at_s in (99, 101, 201, 301)]
    assert [each.is_cancer(patch).mean() for each in cavities] == pytest.approx([1, 0.4, 0.2, 0], abs=0.01)
    before_ns, after_ns = (each.seen(patch).lifetimes_ns[:, 0].mean() for each in cavities[::3])
    assert after_ns - before_ns > 0.65


@pytest.mark.parametrize(
    ("rescan", "least", "most"), [("cut", 0.25, 1), ("cavity", 0.02, 0.5), ("elsewhere", 0, 0)]
)
def test_the_operator_rescans_where_the_cut_says(rescan, least, most):
    scene = scanned(2, cut=[{"rescan": rescan}], sweep_s=15)
    assert least <= scene.cavity.is_cancer(swept(scene, 2)).mean() <= most


def test_a_hand_takes_another_way_each_scan_and_the_spiral_does_not():
    hand = scanned(2)
    spiral = scanned(2, sweep="spiral")
    assert np.abs(swept(hand, 1) - swept(hand, 2)).mean() > 0.05
    assert swept(spiral, 1) == pytest.approx(swept(spiral, 2))


def test_the_picture_follows_the_endoscope_and_the_truth_follows_the_picture():
    move = {"scan": 2, "at_s": 1, "camera_distance": 0.5, "x": 0.6}
    scene = scanned(2, camera=True, motion=0, camera_move=[move], withdrawal=[{"scan": 2, "at_s": 10}])
    usual, near, withdrawn, back = (
        scene.picture(0, at_s * S, beam_lit=False) for at_s in (100, 105, 111, 113)
    )
    corners = np.array([[0.4, 0.55], [0.5, 0.7]])
    (left, top), (right, bottom) = np.rint(scene.pixels_of(corners, 100 * S)).astype(int)
    (near_left, near_top), (near_right, near_bottom) = np.rint(scene.pixels_of(corners, 105 * S)).astype(int)
    assert near_right - near_left == pytest.approx(2 * (right - left), abs=2)
    shrunk = cv2.resize(near[near_top:near_bottom, near_left:near_right], (right - left, bottom - top))
    assert np.median(cv2.absdiff(shrunk, usual[top:bottom, left:right])) <= 3
    assert withdrawn.max() < 40
    assert np.median(cv2.absdiff(back, near)) <= 2


def test_a_measured_scan_plays_its_own_lifetimes_light_and_path(shared_data):
    table = read_points_table(shared_data / "specimen/run1.csv")
    scene = scanned(measured=table.path)
    rows = np.flatnonzero(table.status == "ok")[::7]
    times_ns = np.rint((table.times_s[rows] - table.times_s[0]) * S).astype(np.int64)
    played = np.array([scene.light(times_ns[at : at + 1], 3)[0] for at in range(len(rows))])
    assert played[:, 0] == pytest.approx(table.lifetimes_ns[rows].clip(0.3))
    assert np.ptp(played[:, 1] / table.intensities[rows]) < 1e-3
    places_px = np.array([scene.pixels_of(scene.probe_xy(int(at_ns)), 0) for at_ns in times_ns])
    assert np.nanpercentile(np.linalg.norm(places_px - table.places_px[rows], axis=1), 95) < 0.1
    assert places_px[:, 0].min() > 200  # its false places are in the picture's corner
    dark_ns = round((table.times_s[table.status == "no_lifetime"][30] - table.times_s[0]) * S)
    assert not scene.light(np.array([dark_ns]), 3)[0, 1].any()


@pytest.mark.parametrize("height", [360, 1080])
def test_a_measured_path_lies_on_its_own_picture_whatever_its_size(tmp_path, height):
    width = height * 16 // 9
    cv2.imwrite(str(tmp_path / "a.png"), cv2.resize(cavity(), (width, height)))
    rows = [f"{n},4,4,4,{0.75 * width - 0.5},{0.25 * height - 0.5}" for n in range(20)]
    header = "point,lifetime1_ns,lifetime2_ns,lifetime3_ns,x_px,y_px"
    (tmp_path / "a.csv").write_text("\n".join([header, *rows]))
    scene = scanned(camera=True, video=tmp_path / "a.png", measured=tmp_path / "a.csv")
    assert scene.probe_xy(0) == pytest.approx((0.75, 0.25), abs=0.002)


@pytest.mark.parametrize(
    ("columns", "row", "message"),
    [
        ("lifetime2_ns,x_px,y_px", "4,9,9", "2 channels"),
        ("lifetime2_ns,lifetime3_ns", "4,4", "needs x_px and y_px"),
        ("lifetime2_ns,lifetime3_ns,x_px,y_px", "4,4,5000,{n}", "a place in the picture"),
        ("lifetime2_ns,lifetime3_ns,x_px,y_px,scan", "4,4,90,90,{n}", "several scans"),
        ("lifetime2_ns,lifetime3_ns,x_px,y_px,time_s", "4,4,90,90,-{n}", "must rise"),
        ("lifetime2_ns,lifetime3_ns,x_px,y_px,time_s", "4,4,90,90,{n}000", "past the limit"),
    ],
)
def test_a_table_that_cannot_be_played_says_why(tmp_path, columns, row, message):
    rows = [f"{n},4,{row.format(n=n)}" for n in range(1, 20)]
    (tmp_path / "a.csv").write_text("\n".join([f"point,lifetime1_ns,{columns}", *rows]))
    with pytest.raises(InputError, match=rf"a\.csv: .*{message}"):
        scanned(measured=tmp_path / "a.csv")
