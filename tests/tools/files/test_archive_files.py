"""The lab's results, its position files and its video, through `flimcart analyze`."""

import json
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
import scipy.io

from flimcart import Anchors
from flimcart_kernel import InputError, Model
from flimcart_tools.bench.demo_model import DEMO_MODEL_PATH
from flimcart_tools.commands.lab.analyze import analyze
from flimcart_tools.commands.lab.evaluate import evaluate
from flimcart_tools.files.lab.positions import read_positions
from flimcart_tools.lab.places.placing import PlaceFiles
from flimcart_tools.lab.scan_arrays import read_scan
from support.lab.lab_archive import cells, write_panning_video, write_positions, write_results
from support.lab.lab_case import Case, lifetimes, read_rows

FRAMES = 40
TURNS = np.linspace(0, 9, FRAMES)
PATH_PX = np.column_stack([300 + 60 * np.cos(TURNS), 180 + 40 * np.sin(TURNS)])
TIMES_S = np.arange(4 * FRAMES - 3) / 120


def test_results_are_a_scan_whose_places_count_from_the_first_row(tmp_path):
    lifetimes_ns = np.tile([4.8, 4.0, 3.6], (12, 1))
    snr_db = np.full((12, 3), 44.0)
    lifetimes_ns[1, 0] = np.nan
    snr_db[2, 2] = 21
    results = write_results(tmp_path / "run_lite.mat", lifetimes_ns, snr_db=snr_db)
    analyze(results, tmp_path / "a.csv", positions=write_positions(tmp_path / "run.txt", PATH_PX))
    rows = read_rows(tmp_path / "a.csv")
    assert [row["status"] for row in rows[:3]] == ["ok", "no_lifetime", "weak"]
    assert [rows[8][name] for name in ("time_s", "lifetime2_ns", "snr1_db")] == ["0.06667", "4.0000", "44.00"]
    assert [float(rows[8]["x_px"]), float(rows[8]["y_px"])] == pytest.approx(PATH_PX[2], abs=0.01)


def test_files_that_are_not_lite_results_are_explained(tmp_path):
    path = tmp_path / "a.mat"
    scipy.io.savemat(path, {"Ch1DataObj": np.zeros(6, np.uint32)})
    with pytest.raises(InputError, match=r"give the _lite\.mat"):
        analyze(path, tmp_path / "a.csv")
    scipy.io.savemat(path, {"Ch1DataObj": {"Lg_LTs": np.ones(5)}, "Ch2DataObj": {"Lg_LTs": np.ones(4)}})
    with pytest.raises(InputError, match=r"have \[5, 4\] values"):
        analyze(path, tmp_path / "a.csv")


@pytest.mark.parametrize("name", ["pos", "pos_new", "posMC"])
def test_a_position_mat_replaces_the_places_row_for_row(tmp_path, name):
    text = write_positions(tmp_path / "run.txt", PATH_PX * 0)
    refined = PATH_PX.copy()
    refined[[5, 6]] = (31, 17) if name == "posMC" else 0
    variable = {
        "pos": np.pad(refined, ((0, 0), (6, 2))),
        "pos_new": refined,
        "posMC": cells([refined[: frame + 1] + (FRAMES - 1 - frame) for frame in range(FRAMES)]),
    }[name]
    scipy.io.savemat(tmp_path / "run.mat", {name: variable})
    files = PlaceFiles(positions=text, refined_positions=tmp_path / "run.mat")
    placed = files.place(np.arange(FRAMES) / 30)
    expected = PATH_PX.copy()
    expected[[5, 6]] = np.nan
    np.testing.assert_allclose(placed.places_px, expected, atol=0.01)
    assert placed.still_camera == (name != "posMC")
    if name == "posMC":
        in_frame_30 = replace(files, reference_frame=30).place(np.arange(FRAMES) / 30).in_reference()
        np.testing.assert_allclose(in_frame_30, expected + 10, atol=0.01)
    with pytest.raises(InputError, match="two files of one run"):
        read_positions(write_positions(text, PATH_PX[1:]), tmp_path / "run.mat")


def test_corrected_positions_reach_an_early_reference_frame_but_none_past_their_end(tmp_path):
    text = write_positions(tmp_path / "run.txt", PATH_PX)
    by_frame = [PATH_PX[: frame + 1] + 2 * (FRAMES - 1 - frame) for frame in range(FRAMES)]
    by_frame[0] = np.zeros((1, 2))  # the beam has not been seen yet
    scipy.io.savemat(tmp_path / "run.mat", {"posMC": cells(by_frame)})

    def read(frame):
        return read_positions(text, tmp_path / "run.mat", reference_frame=frame)

    np.testing.assert_allclose(read(5).places_px, PATH_PX + 2 * (FRAMES - 5))
    np.testing.assert_allclose(read(1).places_px, PATH_PX + 2 * (FRAMES - 2))
    assert "frame 2" in read(1).caveats[0]
    np.testing.assert_allclose(read(FRAMES + 1).places_px, PATH_PX)
    with pytest.raises(InputError, match="no frame 80"):
        read(80)


@pytest.mark.parametrize("frame", [None, 2])
def test_the_video_puts_points_on_the_tissue_however_the_camera_moves(tmp_path, frame):
    shifts_px = np.outer(np.arange(FRAMES), (1.5, -0.6))
    files = PlaceFiles(
        positions=write_positions(tmp_path / "run.txt", PATH_PX + shifts_px),
        video=write_panning_video(tmp_path / "run.avi", shifts_px),
        reference_frame=frame,
    )
    placed = files.place(TIMES_S)
    # The video is 360 px high, and places are at 720.
    assert np.abs(placed.places_px[::4] - 2 * PATH_PX).max() < 5 and not placed.still_camera
    assert np.abs(placed.in_reference()[::4] - 2 * (PATH_PX + shifts_px[(frame or 0) - 1])).max() < 5
    beside_px = placed.in_reference(Anchors(placed.places_px[:1] + np.array([(10, 0), (500, 0)]), 1))
    np.testing.assert_allclose(beside_px - placed.in_reference()[0], [(10, 0), (np.nan, np.nan)], atol=1)
    untracked = replace(files, track=False).place(TIMES_S)
    assert untracked.still_camera and np.abs(untracked.places_px[::4] - 2 * PATH_PX).max() > 100
    with pytest.raises(InputError, match="give the video of that run"):
        replace(files, positions=write_positions(tmp_path / "short.txt", PATH_PX[:20])).place(TIMES_S)


def test_on_pulled_tissue_a_point_is_on_its_own_tissue_or_is_said_to_be_left_out(shared_data):
    video = shared_data / "tracks/pulled_tissue.mp4"
    labelled = json.loads(video.with_suffix(".json").read_text())
    frames = [0, 60, 90, 150, 175]  # those that show both of its labelled points
    seen_px = np.array([labelled[str(each)] for each in frames]) * 720 / 760
    times_s = np.repeat(frames, 2) / 30
    placed = PlaceFiles(video=video, reference_frame=61).place(times_s, seen_px.reshape(-1, 2))
    true_px = seen_px[frames.index(60)]
    errors_px = np.linalg.norm(placed.in_reference().reshape(-1, 2, 2) - true_px, axis=2)
    left_out = np.isnan(errors_px).sum()
    assert np.nanmax(errors_px) < 20
    assert left_out <= 5
    assert placed.reference_notes()[0].startswith(f"{left_out} points are neither labelled nor drawn")


def test_a_model_of_the_lab_tools_lifetimes_says_so_when_it_meets_the_kernels(tmp_path, capsys):
    case = Case(tmp_path)
    model = tmp_path / "model"
    case.write(root={"WFAverage": 4, "LaserRepRate": 480.0, "Simulated": True})
    model.write_bytes(
        replace(Model.load(DEMO_MODEL_PATH), provenance={"lifetimes_by": ["lab_tool"]}).to_bytes()
    )
    analyze(write_results(tmp_path / "a.mat", np.full((5, 3), 4.0)), tmp_path / "a.csv", model=model)
    assert "MATLAB tool" not in capsys.readouterr().err
    case.rows(model=model)
    assert "trained on lifetimes from the lab's MATLAB tool" in capsys.readouterr().err


def test_a_frozen_model_is_not_tested_on_a_real_scan_with_simulated_detectors(tmp_path):
    case = Case(tmp_path)
    cohort = tmp_path / "COHORT.csv"
    cohort.write_text(f"patient,scan,labels\nA,{case.scan.name},healthy\n")
    with pytest.raises(InputError, match="the calibration is simulated, and this input is real"):
        evaluate(cohort, tmp_path / "test", model=DEMO_MODEL_PATH, detectors=case.detectors, jobs=1)


def test_decays_and_features_go_to_a_mat_file(tmp_path):
    case = Case(tmp_path)
    mat = tmp_path / "out.mat"
    with pytest.raises(InputError, match="give --mat"):
        analyze(case.scan, mat)
    rows = [case.rows(mat=mat) for _ in range(2)][-1]
    saved = scipy.io.loadmat(mat, simplify_cells=True)
    arrays = read_scan(case.scan, background=case.background, detectors=case.detectors)
    for name in ("decays_v", "coefficients", "cdt_ns"):
        np.testing.assert_array_equal(saved[name], getattr(arrays, name))
    np.testing.assert_allclose(saved["points"]["lifetime1_ns"], lifetimes(rows)[:, 0], atol=1e-4)
    if not shutil.which("octave"):
        pytest.skip("Octave is not installed")
    script = (
        f"load('{mat}'); printf('%s %d %.4f', points.status{{2}}, size(decays_v, 3), points.lifetime1_ns(2))"
    )
    printed = subprocess.run(["octave", "-qW", "--eval", script], capture_output=True, text=True).stdout
    assert printed == f"ok 680 {rows[1]['lifetime1_ns']}"


def test_a_labs_own_label_and_columns_reach_the_mat_file(tmp_path):
    table = tmp_path / "a.csv"
    table.write_text("lifetime1_ns,label,2nd read,2nd-read\n4,HGD,007,\n5,benign,b,c\n")
    analyze(table, mat=tmp_path / "a.mat")
    points = scipy.io.loadmat(tmp_path / "a.mat", simplify_cells=True)["points"]
    assert [points[name][1] for name in ("label", "x2nd_read", "x2nd_read_2")] == ["benign", "b", "c"]
    assert "model_label" in points
    with pytest.raises(InputError, match="give --csv"):
        analyze(table, mat=tmp_path / "b.csv")
