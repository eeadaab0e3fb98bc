"""`flimcart analyze` and COHORT.csv on recordings."""

import csv
from dataclasses import replace

import numpy as np
import pytest

import flimcart
from flimcart.recording.reader import SAMPLE_PATH
from flimcart_kernel import InputError, Model, Settings
from flimcart_protocol.messages import Measurement, NewCase, Piece, Reply, Status, Waveforms
from flimcart_tools.commands.analyze import analyze
from flimcart_tools.demo_model import DEMO_MODEL_PATH
from flimcart_tools.lab.analysis import recording_analysis
from flimcart_tools.lab.cohort.labels import HEALTHY, UNLABELLED
from flimcart_tools.lab.cohort.listing import read_cohort
from support.recorded_box import SMALL_CALIBRATION, RecordedBox

DEMO = Model.load(DEMO_MODEL_PATH)


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    """A surface scan that loses point 40 and the shots of 41, and then a cavity scan under another model."""
    folder = tmp_path_factory.mktemp("analysis")
    box = new_box(folder)
    lost = {(Measurement, 1, 40), (Waveforms, 1, 41)}
    box.lose = lambda each: (type(each), getattr(each, "scan", 0), getattr(each, "index", 0)) in list(lost)
    with box.record(folder / "case.flimrec"):
        box.scan(0.5, "surface")
        box.upload_model(replace(DEMO, threshold=DEMO.threshold + 1).to_bytes())
        box.with_background().scan(0.3)
    return folder / "case.flimrec", box.points


def new_box(folder):
    return RecordedBox(folder, calibration=SMALL_CALIBRATION).with_background()


def table(path, tmp_path, **options):
    analyze(path, tmp_path / "points.csv", **options)
    with (tmp_path / "points.csv").open() as file:
        return list(csv.DictReader(file))


def column(rows, name):
    return np.array([row[name] or "nan" for row in rows], float)


def test_every_score_comes_out_as_the_boxs_and_a_lost_point_keeps_its_row(case, tmp_path, capsys):
    path, sent = case
    rows = table(path, tmp_path)
    assert [row["point"] for row in rows] == list(map(str, range(len(sent))))
    assert (rows[40]["status"], rows[40]["label"], rows[41]["residual1"]) == ("lost", "", "")
    scores = np.array([point.score for point in sent], float)
    scores[40] = np.nan
    np.testing.assert_array_equal(np.rint(column(rows, "score") * 2**16) / 2**16, scores)
    assert column(rows, "time_s")[-1] == pytest.approx(
        (sent[-1].device_ns - sent[0].device_ns) / 1e9, abs=0.02
    )
    assert {row["simulated"] for row in rows} == {"true"}
    notes = capsys.readouterr().err
    assert "1 points lack raw shots" in notes
    assert f"scan 2 (cavity, points {len(sent) - sent[-1].index - 1} to {len(sent) - 1})" in notes


def test_another_model_scores_every_scan_and_never_passes_off_the_boxs_scores(case, tmp_path):
    path, sent = case
    rows = table(path, tmp_path, model=DEMO_MODEL_PATH)
    expected = np.array([point.score for point in sent], float) + [point.scan - 1 for point in sent]
    expected[40:42] = np.nan
    np.testing.assert_allclose(column(rows, "score"), expected, atol=1e-4)
    assert rows[41]["status"] == "no_raw_shots"


def test_other_settings_get_tables_of_their_own_from_the_recorded_background(case, tmp_path, capsys):
    usual, lab = (
        table(case[0], tmp_path),
        table(case[0], tmp_path, lab_settings=True, plot=tmp_path / "fit.svg"),
    )
    assert 0.001 < np.nanmedian(abs(column(lab, "lifetime2_ns") - column(usual, "lifetime2_ns"))) < 0.2
    assert not any(row["label"] for row in lab)
    assert "trained with other settings" in capsys.readouterr().err
    assert (tmp_path / "fit.svg").stat().st_size


def test_new_tables_get_the_reflection_though_a_scan_begins_in_the_air(tmp_path, monkeypatch):
    monkeypatch.setattr(recording_analysis, "_BLOCK_POINTS", 8)
    box = new_box(tmp_path)
    with box.record(tmp_path / "case.flimrec"):
        box.scan(0.5)
        box.scan(0, stop=False)
        box.shots.on_tissue = False
        box.run(200)
        box.shots.on_tissue = True
        box.run(500)
    again = table(tmp_path / "case.flimrec", tmp_path, min_snr=49.9)
    monkeypatch.undo()
    assert table(tmp_path / "case.flimrec", tmp_path, min_snr=49.9) == again


def test_a_score_that_is_not_reproduced_is_an_error(tmp_path):
    box = new_box(tmp_path)
    with box.record(tmp_path / "case.flimrec") as recorder:
        add = recorder.add_message
        recorder.add_message = lambda each, host_ns: add(
            replace(each, score=each.score + 2**-16) if getattr(each, "score", None) else each, host_ns
        )
        box.scan(0.1)
    with pytest.raises(InputError, match=r"\d+ points differ from what the box gave"):
        table(tmp_path / "case.flimrec", tmp_path)


def test_a_simulated_model_gives_no_calls_on_real_pulses_in_a_stream_marked_simulated(tmp_path, capsys):
    box = RecordedBox(tmp_path, calibration=replace(SMALL_CALIBRATION, simulated=False)).with_background()
    box.hardware.gate.simulated = True
    box.hardware.digitizer.simulated = False
    with box.record(path := tmp_path / "case.flimrec"):
        box.scan(0.1)
    for model in (None, DEMO_MODEL_PATH):
        rows = table(path, tmp_path, model=model)
        assert (rows[-1]["status"], rows[-1]["simulated"]) == ("ok", "true")
        assert not any(row["score"] for row in rows)
        assert "gives no calls" in capsys.readouterr().err


def test_without_its_tables_a_recording_gives_what_the_box_reported(tmp_path, capsys):
    box = new_box(tmp_path)
    box.lose, box.copy_files = lambda each: isinstance(each, Piece), lambda: None
    with box.record(tmp_path / "case.flimrec"):
        box.scan(0.1)
    assert table(tmp_path / "case.flimrec", tmp_path)[-1]["score"] == f"{box.points[-1].score:.6f}"
    assert "hold what the box reported" in capsys.readouterr().err


def test_mistakes_are_explained(case, tmp_path):
    with pytest.raises(InputError, match="one of the inputs"):
        analyze(case[0], case[0])
    with pytest.raises(InputError, match="that is a recording"):
        analyze(SAMPLE_PATH, case[0])
    with pytest.raises(InputError, match="its own background"):
        table(case[0], tmp_path, rate=460)
    (empty := tmp_path / "empty.flimrec").touch()
    with pytest.raises(flimcart.RecordingError, match="not a flimcart recording"):
        table(empty, tmp_path)
    new_box(tmp_path).record(tmp_path / "idle").close()
    with pytest.raises(InputError, match="no scan was recorded"):
        table(tmp_path / "idle", tmp_path)


def cohort(tmp_path, path, labels="healthy", **options):
    (tmp_path / "COHORT.csv").write_text(f"patient,scan,labels\nA,{path},{labels}\n")
    return read_cohort(tmp_path / "COHORT.csv", **options)[0]


def test_a_cohort_uses_only_cavity_scans_unless_asked(case, tmp_path):
    path, sent = case
    entry = cohort(tmp_path, path)
    assert entry.labels.tolist() == [HEALTHY if point.scan == 2 else UNLABELLED for point in sent]
    assert entry.source.simulated
    assert DEMO.score(entry.source.features_ns(Settings())[39:40]) == sent[39].score
    assert (cohort(tmp_path, path, contexts=["surface", "cavity"]).labels == HEALTHY).all()
    (tmp_path / "labels.csv").write_text("point,label\n3,cancer\n")
    with pytest.raises(InputError, match=r"row 2: .*no point of a cavity scan"):
        cohort(tmp_path, path, "labels.csv")
    with pytest.raises(InputError, match=r"row 2: .*no specimen scan"):
        cohort(tmp_path, path, contexts=["specimen"])
    with pytest.raises(InputError, match=r"row 2: .*without raw shots"):
        cohort(tmp_path, SAMPLE_PATH)


def test_two_cases_in_one_file_are_not_taken_for_one_patient(tmp_path):
    box = new_box(tmp_path)
    with box.record(tmp_path / "day.flimrec"):
        box.scan(0.05)
        box.host.ask(NewCase())
        box.with_background().scan(0.05)
    with pytest.raises(InputError, match="holds 2 cases"):
        cohort(tmp_path, "day.flimrec")


def test_points_of_a_case_whose_start_was_lost_do_not_join_the_case_before(tmp_path):
    box = new_box(tmp_path)
    with box.record(tmp_path / "day.flimrec"):
        box.scan(0.05)
        scores, box.lose = (
            [f"{each.score:.6f}" for each in box.points],
            lambda each: isinstance(each, Status | Reply),
        )
        box.host.ask(NewCase())
        box.with_background().scan(0.1)
    assert [row["score"] for row in table(tmp_path / "day.flimrec", tmp_path)] == scores
