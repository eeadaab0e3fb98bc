"""`flimcart cohort`, `evaluate` and `train`, on one small simulated cohort."""

import json
import re
import shutil

import numpy as np
import pytest

from flimcart_kernel import InputError, Model
from flimcart_tools.commands.describe import describe
from flimcart_tools.commands.evaluate import evaluate
from flimcart_tools.commands.train import train
from flimcart_tools.lab.cohort.labels import read_labels
from flimcart_tools.lab.cohort.listing import read_cohort
from flimcart_tools.simulation.cohort import ideal_auc, simulate_cohort
from flimcart_tools.simulation.detectors import parametric_calibration


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cohort")
    return simulate_cohort(folder, parametric_calibration(), 4, 1, 200, seed=0, jobs=1)


@pytest.fixture
def edited(original):
    """Writes a changed COHORT.csv beside the original, with the cancer patient and its labels in row 2."""
    header, *rows = original.read_text().splitlines()
    rows.sort(key=lambda row: "truth" not in row)
    truth = rows[0].split(",")[2]

    def write(cohort=str, labels=str):
        original.with_name("labels.csv").write_text(labels(original.with_name(truth).read_text()))
        path = original.with_name("edited.csv")
        path.write_text(cohort("\n".join([header, *rows, ""]).replace(truth, "labels.csv")))
        return path

    return write


def test_evaluate_writes_the_papers_table_and_keeps_names_as_text(edited, tmp_path):
    cohort = edited(lambda text: text.replace("SIM01,", "<script>$x$</script>,"))
    evaluate(cohort, tmp_path, jobs=1)
    metrics, page = (
        json.loads((tmp_path / "metrics.json").read_text()),
        (tmp_path / "report.html").read_text(),
    )
    assert list(metrics) == ["gods", "ocsvm", "robust_covariance"]
    for figures in metrics.values():
        assert figures["simulated"]
        assert figures["auc"] == pytest.approx(ideal_auc(cohort.parent), abs=0.1)
        assert f"<td>{figures['specificity']:.2f} ({figures['specificity_sd']:.2f})</td>" in page
    assert "&lt;script&gt;$x$" in page
    assert "<script" not in page
    assert re.findall(r'(?:src|href)="(\w+):', page) == ["data"]
    assert "simulated scans" in page
    assert "subsample" in page


def test_train_records_provenance_and_gives_specificity_alone_without_cancer(edited, tmp_path, capsys):
    cohort = edited(lambda text: "\n".join(line for line in text.splitlines() if "labels.csv" not in line))
    train(cohort, tmp_path / "model", specificity=0.9, jobs=1)
    printed = capsys.readouterr().out
    assert "Specificity" in printed
    assert "ensitivity" not in printed
    describe(tmp_path / "model")
    facts = json.loads(capsys.readouterr().out)
    assert (facts["simulated"], facts["patients"], facts["specificity_asked"]) == (True, 3, 0.9)
    assert facts["leave_one_patient_out"]["sensitivity"] is None
    assert facts["features"] == Model.load(tmp_path / "model").settings.features()

    header, *rows = cohort.read_text().splitlines()
    cohort.write_text("\n".join([header, *reversed(rows)]))
    train(cohort, tmp_path / "again", specificity=0.9, jobs=1)
    assert (tmp_path / "again").read_bytes() == (tmp_path / "model").read_bytes()


def test_files_saved_by_a_spreadsheet_read_the_same(edited):
    def resave(text):
        header, rest = text.replace("healthy", "Healthy ").replace(",", ";").split("\n", 1)
        return f"\ufeffStudy 7;;\r\n;;\r\n{header.upper()}\r\n{rest};;;\r\n"

    clean = read_cohort(edited())
    for first, second in zip(clean, read_cohort(edited(resave, resave)), strict=True):
        assert (first.patient, first.files) == (second.patient, second.files)
        assert np.array_equal(first.labels, second.labels)
    assert set(clean[0].labels) == {0, 1}


@pytest.mark.parametrize("rows", ['"1,000",cancer\n"1,234",cancer', "1.000,cancer\n1.234,cancer"])
def test_point_numbers_may_be_grouped_in_thousands(tmp_path, rows):
    (tmp_path / "labels.csv").write_text(f"point,label\n{rows}\n")
    assert np.flatnonzero(read_labels(tmp_path / "labels.csv", 2000) == 1).tolist() == [1000, 1234]


def test_one_patient_spelled_two_ways_is_one_patient(edited):
    entries = read_cohort(edited(lambda text: text.replace("SIM02,", "sim01,")))
    assert len({entry.patient for entry in entries}) == 3


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (
            {"labels": lambda text: text.replace("\n7,healthy", "\n7,benign")},
            r"labels.csv, row 9: .*'benign'",
        ),
        ({"labels": lambda text: text + "200,cancer\n"}, "labels.csv, row 202: there is no point 200"),
        ({"labels": lambda text: text + "7,cancer\n"}, "labels.csv, row 202: point 7 is labelled both"),
        ({"labels": lambda text: "point,label\n1,\n"}, "row 2: .*labels no point"),
        ({"cohort": lambda text: text.replace("labels.csv", "gone.csv")}, r"edited.csv, row 2: .*gone\.csv"),
        ({"cohort": lambda text: text + "X" + text.splitlines()[1]}, "row 6: .*listed twice: row 2"),
        ({"cohort": lambda text: text.replace(",detector3.mat", ",", 1)}, "row 2: got 2 detector"),
        ({"cohort": lambda text: re.sub(r"\nSIM\d+", "\n", text, count=1)}, "row 2: its patient is empty"),
        ({"cohort": lambda text: "\n".join(text.splitlines()[:3])}, "edited.csv: too few patients: 2"),
    ],
)
def test_bad_input_is_refused_with_its_file_and_row_before_any_long_work(
    edited, tmp_path, capsys, change, cause
):
    with pytest.raises(InputError, match=cause):
        evaluate(edited(**change), tmp_path)
    assert "Features" not in capsys.readouterr().err


def test_a_copy_of_a_scan_counts_as_listed_twice(edited, original):
    shutil.copy(original.with_name("SIM01_scan.tdms"), original.with_name("copy.tdms"))
    with pytest.raises(InputError, match="listed twice"):
        read_cohort(edited(lambda text: text.replace("SIM02_scan.tdms", "copy.tdms")))
