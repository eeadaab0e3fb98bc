"""`flimcart analyze` and COHORT.csv on recordings."""

import csv
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import flimcart
from flimcart.recording.reader import SAMPLE_PATH
from flimcart_firmware.measuring import check_record
from flimcart_kernel import InputError, Model, Settings
from flimcart_models.patients import HEALTHY, UNLABELLED
from flimcart_protocol.messages import (
    Goodbye,
    Hello,
    Measurement,
    NewCase,
    Piece,
    Reply,
    StartScan,
    Status,
    Stop,
    StreamWaveforms,
    Waveforms,
)
from flimcart_tools.bench.demo_model import DEMO_MODEL_PATH
from flimcart_tools.bench.emulator.box_state import install_calibration
from flimcart_tools.commands.lab.analyze import analyze
from flimcart_tools.lab.analysis.recorded import recording_analysis
from flimcart_tools.lab.cohort.reading.listing import read_cohort
from flimcart_tools.lab.scan_arrays import read_scan
from support.box.recorded_box import HOST_AHEAD_NS, HOST_DELAY_NS, SMALL_CALIBRATION, RecordedBox

DEMO = replace(Model.load(DEMO_MODEL_PATH), contexts=None)
V1 = Path(__file__).parents[2] / "fixtures/v1.flimrec"


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    """A surface scan that loses point 40 and the shots of 41, and then a cavity scan under another model."""
    folder = tmp_path_factory.mktemp("analysis")
    box = new_box(folder)
    lost = {(Measurement, 1, 40), (Waveforms, 1, 41)}
    box.lose = lambda each: (type(each), getattr(each, "scan", 0), getattr(each, "index", 0)) in list(lost)
    box.upload_model(DEMO.to_bytes())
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
    (tmp_path / "other.flimmodel").write_bytes(replace(DEMO, threshold=DEMO.threshold + 2).to_bytes())
    rows = table(path, tmp_path, model=tmp_path / "other.flimmodel")
    expected = np.array([point.score for point in sent], float) + [point.scan - 3 for point in sent]
    early = [at for at, point in enumerate(sent) if point.index < 8]  # before it adapts
    np.testing.assert_allclose(column(rows, "score")[early], expected[early], atol=1e-4)
    assert (rows[41]["status"], rows[41]["score"]) == ("no_raw_shots", "")


@pytest.mark.filterwarnings("ignore:.*it holds scan")
@pytest.mark.parametrize("lost", [(), range(100, 160)])
def test_adapted_scores_come_out_bit_for_bit_across_a_resumed_scan(tmp_path, lost):
    box = new_box(tmp_path)
    box.lose = lambda each: isinstance(each, Measurement) and each.scan == 1 and each.index in lost
    path = tmp_path / "case.flimrec"
    with box.record(path):
        box.scan(2.5)
        assert box.host.ask(StartScan(context="cavity", resume=True)).error is None
        box.run(300)
        box.host.ask(Stop())
        box.scan(0.1)
    sent = np.array([point.score for point in box.points], float)
    sent[list(lost)] = np.nan
    assert len({point.adaptation for point in box.points}) > 1
    # A model that is not the box's own file has to adapt for itself.
    twin = tmp_path / "twin.flimmodel"
    twin.write_bytes(replace(Model.load(DEMO_MODEL_PATH), provenance={}).to_bytes())
    for options in ({}, {"rescore": True}, {"model": DEMO_MODEL_PATH if lost else twin}):
        found = read_scan(path, **options).table
        np.testing.assert_array_equal(found["score"], sent)
    assert found["scan"].tolist() == [3 if point.scan == 3 else 1 for point in box.points]
    assert cohort(tmp_path, path).source.scans.tolist() == found["scan"].tolist()


def test_an_older_chains_recording_gives_its_recorded_results_unless_asked(tmp_path, capsys):
    box = new_box(tmp_path)
    box.host.heard[:] = [
        replace(m, chain_revision=1) if hasattr(m, "chain_revision") else m for m in box.host.heard
    ]
    path = tmp_path / "old.flimrec"
    with box.record(path) as recorder:
        add = recorder.add_message
        other = {"score": 9.0, "lifetimes_ns": (1.0, 2.0, 3.0), "status": "ok"}
        recorder.add_message = lambda m, host_ns: add(
            replace(m, **other) if hasattr(m, "score") else m, host_ns
        )
        box.scan(0.1)
    last = table(path, tmp_path)[-1]
    assert (last["score"], last["label"], last["lifetime2_ns"], last["residual2"]) == (
        "9.000000",
        "cancer",
        "2.0000",
        "",
    )
    assert "those recorded; see --rescore" in capsys.readouterr().err
    assert table(path, tmp_path, rescore=True)[-1]["score"] == f"{box.points[-1].score:.6f}"


def test_a_released_recording_gives_what_it_recorded():
    with flimcart.connect(f"replay:{V1}?speed=inf") as cart:
        points = list(cart.points())
    with pytest.warns(UserWarning, match="revision 1"):
        found = read_scan(V1, track=False).table
    np.testing.assert_array_equal(found["score"], np.array([each.score for each in points], float))
    assert found["status"].tolist() == [each.status for each in points]


def test_points_are_placed_by_tracking_the_video(tmp_path):
    box = RecordedBox(tmp_path, fps=15, calibration=SMALL_CALIBRATION)
    path = tmp_path / "case.flimrec"
    with box.record(path):
        box.background()
        box.scan(1.5)
    rows = table(path, tmp_path, regions=tmp_path / "regions.json")
    with flimcart.Recording(path) as recording:  # places are pixels of the first frame that was kept
        first_ns = recording.frames_host_ns[0] - HOST_AHEAD_NS - HOST_DELAY_NS
    true_px = box.scene.pixels_of(box.tissue_xy(box.points), first_ns)
    errors_px = np.hypot(*(np.c_[column(rows, "x_px"), column(rows, "y_px")] - true_px).T)
    assert np.isfinite(errors_px).mean() > 0.7 and np.nanmedian(errors_px) < 15
    assert json.loads((tmp_path / "regions.json").read_text())["placed_calls"] > 80


def test_other_settings_get_tables_of_their_own_from_the_recorded_background(case, tmp_path, capsys):
    usual = table(case[0], tmp_path)
    lab = table(case[0], tmp_path, lab_settings=True, plot=tmp_path / "fit.svg")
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
    path = tmp_path / "case.flimrec"
    with box.record(path):
        box.scan(0.1)
    for model in (None, DEMO_MODEL_PATH):
        rows = table(path, tmp_path, model=model)
        assert (rows[-1]["status"], rows[-1]["simulated"]) == ("ok", "true")
        assert not any(row["score"] for row in rows)
        assert "gives no calls" in capsys.readouterr().err


def test_without_its_tables_a_recording_gives_what_the_box_reported(tmp_path, capsys):
    box = new_box(tmp_path)
    box.lose = lambda each: isinstance(each, Piece)
    box.copy_files = lambda: None
    with box.record(tmp_path / "case.flimrec"):
        box.scan(0.1)
    assert table(tmp_path / "case.flimrec", tmp_path)[-1]["score"] == f"{box.points[-1].score:.6f}"
    assert "hold what the box reported" in capsys.readouterr().err


def test_mistakes_are_explained(case, tmp_path):
    with pytest.raises(InputError, match="one of the inputs"):
        analyze(case[0], case[0])
    with pytest.raises(InputError, match="already exists"):
        analyze(SAMPLE_PATH, case[0])
    with pytest.raises(InputError, match="its own rate"):
        table(case[0], tmp_path, rate=460)
    empty = tmp_path / "empty.flimrec"
    empty.touch()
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
    assert entry.source.read(Settings()).features_ns[39, -3:].tolist() == list(sent[39].lifetimes_ns)
    assert (cohort(tmp_path, path, contexts=["surface", "cavity"]).labels == HEALTHY).all()
    (tmp_path / "labels.csv").write_text("point,label\n3,cancer\n")
    with pytest.raises(InputError, match=r"row 2: .*no point of a cavity scan"):
        cohort(tmp_path, path, "labels.csv")
    with pytest.raises(InputError, match=r"row 2: .*no specimen scan"):
        cohort(tmp_path, path, contexts=["specimen"])
    with pytest.raises(InputError, match=r"row 2: .*without raw shots"):
        cohort(tmp_path, SAMPLE_PATH)


def recorded_with(folder, **changes):
    """A cart whose dye check has these changes, or with none given, a cart that has had no check."""
    install_calibration(folder, SMALL_CALIBRATION, checked=bool(changes))
    if changes:
        path = folder / check_record.FILE_NAME
        path.write_text(json.dumps(json.loads(path.read_text()) | changes))
    box = RecordedBox(folder, calibration=SMALL_CALIBRATION, files=("model",)).with_background()
    with box.record(folder / "case.flimrec"):
        box.scan(0.1)
    return folder / "case.flimrec", box.status.no_calls.split(";")[0]


@pytest.mark.parametrize("changes", [{}, {"passed": False}, {"utc_s": 1e9}])
def test_the_box_analyze_and_a_cohort_distrust_a_cart_for_the_same_reason(tmp_path, capsys, changes):
    path, why = recorded_with(tmp_path, **changes)
    assert "dye check" in why
    same = tmp_path / "same.flimcal"
    same.write_bytes(SMALL_CALIBRATION.to_bytes())
    for options in ({}, {"model": DEMO_MODEL_PATH}, {"model": DEMO_MODEL_PATH, "calibration": same}):
        rows = table(path, tmp_path, **options)
        assert rows[-1]["lifetime1_ns"] and not any(row["score"] for row in rows)
        assert why in " ".join(capsys.readouterr().err.split())
    with pytest.raises(InputError, match="are untrusted"):
        analyze(tmp_path / "points.csv", tmp_path / "again.csv", model=DEMO_MODEL_PATH)
    with pytest.raises(InputError, match=f"row 2: .*{why}"):
        cohort(tmp_path, path)


def test_a_box_in_bench_mode_needs_no_check_though_it_had_no_model(tmp_path):
    def on_the_bench(box):
        box.hardware.digitizer.simulated = False
        box.hardware.uv_laser.simulated = True  # as bench mode's stand-ins are
        box.hardware.aiming_laser.simulated = True
        return box.hardware

    calibration = replace(SMALL_CALIBRATION, simulated=False)
    box = RecordedBox(
        tmp_path,
        calibration=calibration,
        files=("calibration",),
        checked=False,
        hardware=on_the_bench,
        bench={"control_v": [each.control_v_for(24) for each in calibration.detectors]},
    )
    with box.record(tmp_path / "case.flimrec"):
        box.with_background().scan(0.1)
    (tmp_path / "model").write_bytes(replace(DEMO, simulated=False).to_bytes())
    rows = table(tmp_path / "case.flimrec", tmp_path, model=tmp_path / "model")
    assert "untrusted" not in rows[-1]
    assert rows[-1]["label"]


def test_a_recorded_site_reaches_the_table_and_so_a_later_analysis(tmp_path):
    model = replace(DEMO, sites={"Tongue": replace(DEMO, threshold=-1000)})
    (tmp_path / "model").write_bytes(model.to_bytes())
    box = new_box(tmp_path)
    box.upload_model(model.to_bytes())
    with box.record(tmp_path / "case.flimrec"):
        box.copy_files()
        box.host.ask(StartScan(context="cavity", site="Tongue"))
        box.run(100)
        box.host.ask(Stop())
    assert table(tmp_path / "case.flimrec", tmp_path)[-1]["site"] == "Tongue"
    again = read_scan(tmp_path / "points.csv", model=tmp_path / "model")
    assert np.nanmin(again.table["score"]) > 900


def test_a_scan_after_the_check_expired_is_left_out_of_a_cohort(tmp_path):
    box = new_box(tmp_path)
    path = tmp_path / "case.flimrec"
    with box.record(path):
        box.scan(0.05)
        box.host.ask(Goodbye())
        box.host.ask(Hello(case=box.status.case, utc_s=box.status.check.utc_s + 25 * 3600))
        box.host.ask(StreamWaveforms(every=1))
        box.with_background().scan(0.05)
    entry = cohort(tmp_path, path)
    assert (entry.labels == HEALTHY).tolist() == [point.scan == 1 for point in box.points]
    assert "is left out: the cart's dye check has expired" in entry.source.caveats[-1]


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
            [f"{each.score:.6f}" if each.label else "" for each in box.points],
            lambda each: isinstance(each, Status | Reply),
        )
        box.host.ask(NewCase())
        box.with_background().scan(0.1)
    assert [row["score"] for row in table(tmp_path / "day.flimrec", tmp_path)] == scores
