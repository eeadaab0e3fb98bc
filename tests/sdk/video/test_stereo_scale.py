"""Millimetres from two eyes: against a surface measured by CT, and against the emulator's truth."""

import cv2
import numpy as np
import pytest
from scipy.spatial import KDTree

import flimcart
from flimcart import FlimcartError, StereoCalibration, StereoScale
from flimcart_tools.bench.emulator.operation.scenario import Scenario
from flimcart_tools.bench.emulator.operation.scene import Scene
from flimcart_tools.simulation.video.host_picture import stereo_calibration

SIZE = (1280, 720)
YAML = stereo_calibration(SIZE)


@pytest.fixture
def load(tmp_path):
    def load(*texts, encoding="utf-8"):
        paths = [tmp_path / f"{number}.yaml" for number in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text, encoding)
        return StereoCalibration.load(*paths)

    return load


@pytest.fixture(scope="module")
def scene():
    moves = [{"at_s": 1, "camera_distance": 0.5, "x": 0.55}, {"at_s": 11, "camera_distance": 1.4}]
    scene = Scene(Scenario(stereo=True, camera_move=moves))
    scene.begin_scan(scene.started_ns)
    return scene


def eyes(scene, at_s):
    time_ns = scene.started_ns + at_s * 10**9
    return np.split(scene.for_host(scene.picture(30 * at_s, time_ns, beam_lit=True), time_ns), 2, axis=1)


def test_lengths_on_the_surface_from_ct_are_within_a_tenth(shared_data):
    calibration = StereoCalibration.load(shared_data / "stereo/calibration.yaml")
    left, right = (cv2.imread(shared_data / f"stereo/{eye}.png") for eye in ("left", "right"))
    readings = StereoScale(calibration, left.shape[1::-1]).measure(left, right)

    # The surface goes on down a cut that the camera cannot see into, so keep the nearest of each few pixels.
    surface_mm = np.loadtxt(shared_data / "stereo/surface_mm.csv", delimiter=",", skiprows=1)
    surface_mm = surface_mm[surface_mm[:, 2].argsort()]
    lens = calibration.left_matrix, calibration.left_distortion
    surface_px = cv2.projectPoints(surface_mm, np.zeros(3), np.zeros(3), *lens)[0][:, 0]
    seen = np.unique(surface_px // 8, axis=0, return_index=True)[1]
    surface_mm = surface_mm[seen]
    surface_px = surface_px[seen]

    nearest = KDTree(readings.xy_px).query(surface_px)[1]
    true_mm_per_px = surface_mm[:, 2] / np.sqrt(lens[0][0, 0] * lens[0][1, 1])
    scale_errors = np.abs(readings.mm_per_px[nearest] / true_mm_per_px - 1)
    pairs = np.random.default_rng(0).permutation(len(seen))[: len(seen) // 2 * 2].reshape(-1, 2)
    true_mm = np.linalg.norm(np.diff(surface_mm[pairs], axis=1)[:, 0], axis=1)
    length_errors = np.abs([readings.distance_mm(*surface_px[pair]) for pair in pairs] / true_mm - 1)[
        true_mm > 8
    ]
    print(
        f"scale: {np.percentile(scale_errors, [50, 90])}, lengths: {np.percentile(length_errors, [50, 90])}"
    )
    assert np.percentile(scale_errors, 90) < 0.1
    assert np.median(length_errors) < 0.05


@pytest.mark.parametrize("at_s", [0, 5, 15])
@pytest.mark.parametrize("size", [SIZE, (640, 360)])
def test_the_emulators_patch_measures_right_as_the_camera_moves(scene, load, at_s, size):
    left, right = (cv2.resize(eye, size) for eye in eyes(scene, at_s))
    readings = StereoScale(load(YAML), size).measure(left, right)
    ends = np.array([[0.51, 0.46], [0.65, 0.46]])
    ends_px = scene.pixels_of(ends, scene.started_ns + at_s * 10**9) * size / SIZE
    near = KDTree(readings.xy_px).query(ends_px.mean(axis=0), k=20)[1]
    measured_mm = np.median(readings.mm_per_px[near]) * np.linalg.norm(ends_px[1] - ends_px[0])
    print(measured_mm / scene.size_mm(ends[1] - ends[0]))
    assert measured_mm == pytest.approx(scene.size_mm(ends[1] - ends[0]), rel=0.1)


def test_a_live_case_takes_its_scale_from_the_eyes_and_keeps_it_between_readings(scene, load):
    with flimcart.connect("replay:") as cart:
        live = flimcart.LiveCase(cart, side_by_side=True)
        live.stereo = load(YAML)
        for at_s in np.arange(0.8, 2.5, 0.1):  # the camera is moving in
            time_ns = scene.started_ns + round(at_s * 1e9)
            live.update(
                scene.for_host(scene.picture(round(30 * at_s), time_ns, beam_lit=False), time_ns), time_ns
            )
            ends_px = scene.pixels_of([[0.5, 0.5], [0.6, 0.5]], time_ns)
            true = scene.size_mm([0.1, 0]) / np.linalg.norm(ends_px[1] - ends_px[0])
            assert live.mm_per_px() == pytest.approx(true, rel=0.1)
        assert true < 0.7 / 16
        one_eyed = flimcart.LiveCase(cart)
        one_eyed.stereo = live.stereo
        with pytest.raises(FlimcartError, match="both eyes"):
            one_eyed.update(eyes(scene, 0)[0].copy())


def test_pictures_that_are_no_stereo_pair_give_no_scale(scene, load):
    scale = StereoScale(load(YAML), SIZE)
    (left, right) = eyes(scene, 0)
    black = np.zeros_like(left)
    for pair in [(left, left), (left, np.roll(right, 30, 0)), (left, black), (black, black)]:
        readings = scale.measure(*pair)
        assert not len(readings.mm_per_px)
        assert np.isnan(readings.distance_mm((0, 0), (9, 9)))


def test_a_calibration_as_users_save_it_reads_the_same(load):
    clean = load(YAML)
    split = YAML.index("R:")
    for other in (
        load(YAML.replace("\n", "\r\n"), encoding="utf-8-sig"),
        load(YAML[:split], f"%YAML:1.0\n---\n{YAML[split:]}"),
        load(YAML.replace("M1", "cameraMatrix1").replace("D2", "dist_coeffs_2")),
        load(YAML.replace("-5.4", "-0.0054")),
    ):
        for name, value in vars(clean).items():
            assert getattr(other, name) == pytest.approx(value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not a calibration"),
        ("%YAML:1.0\n---\nM1: [1, 2", "not a calibration"),
        (YAML.replace("M2", "P2"), "no M2 in it"),
        (YAML.replace("1000.", "0."), "its M1 is not a camera's left matrix"),
        (YAML.replace("-5.4", "-0.54"), "neither millimetres nor metres"),
        (YAML.replace("-5.4", "5.4"), "to the right of the first"),
    ],
    ids=["empty", "broken", "missing", "no_lens", "centimetres", "swapped"],
)
def test_a_wrong_calibration_is_refused_with_its_cause(load, text, message):
    with pytest.raises(FlimcartError, match=rf"0\.yaml: .*{message}"):
        load(text)


def test_a_calibration_of_unstated_size_is_not_used_on_another(load):
    calibration = load(YAML.replace("image_width", "note"))
    with pytest.raises(FlimcartError, match="add image_width and image_height"):
        StereoScale(calibration, (1920, 1080))
