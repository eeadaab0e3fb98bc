"""`flimcart analyze` with points tables, positions and regions, and what it may write over."""

import json
import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest

from flimcart_kernel import InputError, Model
from flimcart_tools.bench.demo_model import DEMO_MODEL_PATH
from flimcart_tools.bench.emulator.operation.patient import PatientKeys
from flimcart_tools.commands.case.report import report
from flimcart_tools.commands.lab.analyze import analyze
from flimcart_tools.commands.lab.describe import describe
from flimcart_tools.commands.service.calibrate import calibrate
from flimcart_tools.lab.analysis import table_analysis
from flimcart_tools.lab.scan_arrays import read_scan
from flimcart_tools.simulation.scans import sweep
from support.lab.lab_archive import write_positions
from support.lab.lab_case import Case, lifetimes, read_rows

SIMULATED = {"WFAverage": 4, "LaserRepRate": 480.0, "Simulated": True}


@pytest.fixture
def case(tmp_path):
    case = Case(tmp_path)
    case.write(root=SIMULATED)
    return case


def cavity_table(path, simulated=True, **keys):
    """The true lifetimes of a typical patient, with the instrument's noise."""
    cavity = PatientKeys(typical_patient=True, film_fraction=0, **keys).cavity(16 / 9)
    xy = sweep(3000)
    lifetimes_ns = cavity.seen(xy).lifetimes_ns + np.random.default_rng(0).normal(0, 0.04, (3000, 3))
    rows = np.column_stack([np.arange(3000) + 1, lifetimes_ns, xy * (1280, 720), np.full(3000, simulated)])
    header = "point,lifetime1_ns,lifetime2_ns,lifetime3_ns,x_px,y_px,simulated"
    np.savetxt(path, rows, "%g", ",", header=header, comments="")
    return path


def regions(table, tmp_path):
    analyze(table, tmp_path / "out.csv", model=DEMO_MODEL_PATH, regions=tmp_path / "regions.json")
    return json.loads((tmp_path / "regions.json").read_text())["regions"]


def causes(tmp_path):
    written = json.loads((tmp_path / "regions.json").read_text())
    assert written["regions"] == []
    return [(each["verdict"], each["cause"]) for each in written["findings"]]


def test_a_table_gets_its_patch_outlined_and_a_clear_one_nothing(tmp_path):
    (region,) = regions(cavity_table(tmp_path / "a.csv"), tmp_path)
    assert (region["x_px"], region["y_px"]) == pytest.approx((0.58 * 1280, 0.46 * 720), abs=30)
    assert region["diameter_px"] == pytest.approx(180, abs=50)
    assert read_rows(tmp_path / "out.csv")[0]["point"] == "1"
    assert regions(cavity_table(tmp_path / "a.csv", patch_radius=0), tmp_path) == []


def test_no_calls_are_never_passed_off_as_a_clear_cavity(tmp_path, capsys):
    with pytest.raises(InputError, match="No point has a call"):
        regions(cavity_table(tmp_path / "a.csv", simulated=False), tmp_path)
    assert causes(tmp_path) == [("not_assessed", "no_calls")]
    assert "trained on simulated data" in capsys.readouterr().err


def test_what_analyze_writes_stands_for_its_scan(case, tmp_path):
    frames = [(100 + 3 * frame, 200, frame * 1000 / 30) for frame in range(8)]
    (tmp_path / "beam.txt").write_text("".join(f"0\t0\t0\t0\t0\t{x}\t{y}\t9\t{ms}\n" for x, y, ms in frames))
    first = case.rows(model=DEMO_MODEL_PATH, positions=tmp_path / "beam.txt")
    assert [first[8][name] for name in ("scan", "context", "x_px", "y_px")] == [
        "1",
        "cavity",
        "106.00",
        "200.00",
    ]
    analyze(case.csv, tmp_path / "again.csv", model=DEMO_MODEL_PATH)
    again = read_rows(tmp_path / "again.csv")
    for name in ("point", "time_s", "status", "label", "simulated", "x_px", "lifetime2_ns"):
        assert [row[name] for row in again] == [row[name] for row in first]
    scores = [lifetimes(rows, 1, "score") for rows in (again, first)]
    assert np.isfinite(scores).any()
    np.testing.assert_allclose(*scores, atol=0.01)
    assert not any(row["label"] for row in case.rows(model=DEMO_MODEL_PATH, context="surface"))


def test_a_scan_with_no_places_is_not_assessed(case, tmp_path):
    with pytest.raises(InputError, match="regions need each point's place"):
        case.rows(model=DEMO_MODEL_PATH, regions=tmp_path / "regions.json")
    assert causes(tmp_path) == [("not_assessed", "unplaced")]


def test_options_that_cannot_apply_are_refused_before_the_work(case, tmp_path):
    table = tmp_path / "t.csv"
    table.write_text("point,lifetime1_ns,x_px,y_px\n0,4,1,1\n")
    for options, cause in [
        ({"regions": tmp_path / "regions.json"}, "give --model"),
        ({"model": DEMO_MODEL_PATH}, "1 channel.*the model has 3"),
        ({"exponentials": 2}, "leave out --exponentials"),
        ({"plot": tmp_path / "a.png"}, "no waveforms to plot"),
    ]:
        with pytest.raises(InputError, match=cause):
            analyze(table, case.csv, **options)
    assert not case.csv.exists()


def test_a_labs_work_is_never_replaced_unasked(case, tmp_path):
    case.rows()
    ours = case.csv.read_text()
    theirs = [
        case.scan.read_bytes(),
        b"point,label\n0,cancer\n",
        b"patient,scan,labels\nA,a.tdms,healthy\n",
        b"point,lifetime1_ns\n0,4.1\n",
        ours.replace(",,,true", ",,cancer,true", 1).encode(),  # labelled in place
        ours.replace("y_px", "y_px,notes", 1).encode(),
    ]
    for content in theirs:
        case.csv.write_bytes(content)
        with pytest.raises(InputError, match="--overwrite"):
            case.rows()
        assert case.csv.read_bytes() == content
    assert case.rows(overwrite=True) == case.rows()
    with pytest.raises(InputError, match="two of the outputs"):
        analyze(case.scan, tmp_path / "a.png", plot=tmp_path / "a.png")
    model = tmp_path / "model"
    model.write_bytes(DEMO_MODEL_PATH.read_bytes())
    with pytest.raises(InputError, match="--overwrite"):
        calibrate(list(map(str, case.detectors)), model)


def test_a_calibration_that_the_model_never_met_is_named(case, tmp_path, capsys):
    cart = tmp_path / "cart.flimcal"
    calibrate(list(map(str, case.detectors)), cart)
    for known, same in [((case.cart.calibration.fingerprint,), True), (("0" * 64,), False), ((), None)]:
        model = tmp_path / "model"
        model.write_bytes(replace(Model.load(DEMO_MODEL_PATH), calibrations=known).to_bytes())
        capsys.readouterr()
        describe(model, str(cart))
        case.rows(model=model)
        said = capsys.readouterr()
        assert json.loads(said.out)["same_calibration"] is same
        assert said.err.count("is not one that the model was trained with") == 2 * (same is False)


def test_places_that_are_not_pixels_give_no_regions_and_not_a_clear_cavity(tmp_path):
    rows = [f"{n},3.5,3,3,{n % 20 / 20},{n / 400},true" for n in range(400)]
    header = "point,lifetime1_ns,lifetime2_ns,lifetime3_ns,x_px,y_px,simulated"
    (tmp_path / "a.csv").write_text("\n".join([header, *rows]))
    with pytest.raises(InputError, match="too small"):
        regions(tmp_path / "a.csv", tmp_path)
    assert causes(tmp_path) == [("not_assessed", "too_small")]


def test_a_tables_blood_is_judged_afresh_and_a_dark_channel_gets_no_call(tmp_path):
    header = "point,status,lifetime1_ns,lifetime2_ns,lifetime3_ns,intensity1,intensity2,intensity3,simulated"
    rows = [
        f"{n},{status},4.8,4,3.6,{first},0.13,0.13,true"
        for n, (status, first) in enumerate([("blood", 0.13), ("ok", 0.01), ("ok", 0)])
    ]
    (tmp_path / "a.csv").write_text("\n".join([header, *rows]))
    analyze(tmp_path / "a.csv", tmp_path / "out.csv", model=DEMO_MODEL_PATH)
    assert [row["status"] for row in read_rows(tmp_path / "out.csv")] == ["ok", "blood", "weak"]


@pytest.mark.parametrize("name", ["table.xlsx", "table_utf16.txt", "table_no_point.csv", "cp1252.csv"])
def test_a_table_reads_the_same_however_it_was_saved(shared_data, tmp_path, name):
    clean = shared_data / "failing/table_own_columns.csv"
    (tmp_path / "cp1252.csv").write_text(clean.read_text(), "cp1252")
    analyze(clean, tmp_path / "clean.csv")
    analyze((shared_data / "failing" if "table" in name else tmp_path) / name, tmp_path / "out.csv")
    expected = read_rows(tmp_path / "clean.csv")
    found = read_rows(tmp_path / "out.csv")
    assert len(found) == 12 and (name == "table.xlsx" or found[3]["note"] == "37 °C, 365 µm")
    for column in ("point", "time_s", "lifetime3_ns", "intensity1", "y_px"):
        assert [row[column] for row in found] == [row[column] for row in expected]


def test_a_labs_own_columns_come_through_and_its_label_is_never_overwritten(tmp_path):
    header = "Label,lifetime1_ns,lifetime2_ns,lifetime3_ns,simulated,Case no.,score,scan"
    table = tmp_path / "a.csv"
    table.write_text(f"{header}\ncancer,4.8,4,3.6,true,007,3+4,left\n,0,0,0,true,=1,,left\n")
    for source, out in [(table, "b.csv"), (table, "b.csv"), (tmp_path / "b.csv", "c.csv")]:
        analyze(source, tmp_path / out, model=DEMO_MODEL_PATH)
        rows = read_rows(tmp_path / out)
        own = [[row[name] for name in ("Label", "Case no.", "score", "scan_name")] for row in rows]
        assert own == [["cancer", "007", "3+4", "left"], ["", "'=1", "", "left"]]
        assert rows[0]["model_label"] == ("cancer" if float(rows[0]["model_score"]) > 0 else "healthy")
    assert (tmp_path / "b.csv").read_text().splitlines()[0].count("label") == 1
    (tmp_path / "b.csv").write_text((tmp_path / "b.csv").read_text().replace("007", "008"))
    with pytest.raises(InputError, match="--overwrite"):
        analyze(table, tmp_path / "b.csv", model=DEMO_MODEL_PATH)


def test_a_tables_own_sites_choose_the_models_unless_one_is_given(tmp_path, capsys):
    general = Model.load(DEMO_MODEL_PATH)
    model = tmp_path / "model"
    model.write_bytes(replace(general, sites={"Tongue": replace(general, threshold=-1000)}).to_bytes())
    table = tmp_path / "a.csv"

    def by_tongues_model(rows, **options):
        lines = [f"{row},4.8,4,3.6,true" for row in rows]
        table.write_text("\n".join(["scan,Site,lifetime1_ns,lifetime2_ns,lifetime3_ns,simulated", *lines]))
        analyze(table, tmp_path / "out.csv", model=model, overwrite=True, **options)
        return [float(row["score"]) > 900 for row in read_rows(tmp_path / "out.csv")]

    rows = ["1,tongue", "1,", "2,Lip", "3,"]
    assert by_tongues_model(rows) == [True, True, False, False]
    said = capsys.readouterr().err
    assert "Lip is not one of the model's sites" in said
    assert "with no --site" in said
    assert by_tongues_model(rows, site="Tongue") == [True, True, True, True]
    assert by_tongues_model(rows, site="Lip") == [False, False, False, False]
    with pytest.raises(InputError, match=r"scan 1 is of several sites \(Tongue, Lip\)"):
        by_tongues_model(["1,Tongue", "1,Lip"])


def test_read_scan_gives_a_labs_own_columns_as_numbers_where_they_are(tmp_path):
    table = tmp_path / "a.csv"
    table.write_text("lifetime1_ns,label,case,depth_mm\n4,HGD,007,0.5\n5,benign,12,\n")
    columns = read_scan(table).table
    assert columns["label"].tolist() == ["HGD", "benign"]
    assert columns["model_label"].tolist() == ["", ""]
    assert columns["case"].tolist() == ["007", "12"]
    np.testing.assert_equal(columns["depth_mm"], [0.5, np.nan])


def test_a_lab_scan_loads_no_library_that_it_does_not_need(case, tmp_path):
    positions = write_positions(tmp_path / "run.txt", np.full((8, 2), 100))
    program = "import sys, flimcart_tools.cli\ntry: flimcart_tools.cli.main()\nfinally: print(*sys.modules)"
    arguments = ["analyze", case.scan, "--csv", case.csv, "--positions", positions, "--detectors"]
    command = [sys.executable, "-c", program, *arguments, *case.detectors]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert "nptdms" in loaded
    assert not {"polars", "rich", "cv2", "PIL", "scipy.optimize", "flimcart.client"} & set(loaded)


def test_a_long_table_is_scored_as_one_whatever_its_pieces(tmp_path, monkeypatch):
    analyze(cavity_table(tmp_path / "a.csv"), tmp_path / "whole.csv", model=DEMO_MODEL_PATH)
    monkeypatch.setattr(table_analysis, "_BLOCK_POINTS", 700)
    analyze(tmp_path / "a.csv", tmp_path / "pieces.csv", model=DEMO_MODEL_PATH)
    assert (tmp_path / "whole.csv").read_text() == (tmp_path / "pieces.csv").read_text()


def test_a_table_gets_a_report_with_its_map_over_a_picture(tmp_path):
    table = tmp_path / "<b>.csv"
    places_px = np.mgrid[300:500:4, 200:300:10].reshape(2, -1).T
    rows = np.column_stack([np.where(places_px[:, 0] < 400, 3, 5), places_px])
    np.savetxt(table, rows, "%g", ",", header="lifetime1_ns,x_px,y_px", comments="")
    photo = tmp_path / "photo.png"
    cv2.imwrite(str(photo), np.full((360, 640, 3), (40, 40, 160), np.uint8))
    for _ in range(2):
        report(table, tmp_path / "out", picture=photo)
    page = (tmp_path / "out/report.html").read_text()
    drawn = cv2.imread(str(tmp_path / "out/scan-1-lifetime.png"))
    assert "&lt;b&gt;.csv" in page and "Scan 1: not assessed" in page
    assert drawn[600, 300].tolist() == [40, 40, 160] and int(drawn[250, 450, 1]) > drawn[250, 350, 1] + 60
    with pytest.raises(InputError, match="--dicom needs a recording"):
        report(table, tmp_path / "out", dicom=True)
