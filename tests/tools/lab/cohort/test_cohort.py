"""`flimcart cohort`, `evaluate` and `train`, on one small simulated cohort."""

import csv
import json
import re
import shutil

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from flimcart_findings.outlines import contains
from flimcart_kernel import InputError, Model, Settings
from flimcart_tools.commands.lab.analyze import analyze
from flimcart_tools.commands.lab.describe import describe
from flimcart_tools.commands.lab.evaluate import evaluate
from flimcart_tools.commands.lab.train import train
from flimcart_tools.files.lab.detector import read_calibration
from flimcart_tools.lab.cohort.measuring import measure
from flimcart_tools.lab.cohort.reading.labels import read_labels
from flimcart_tools.lab.cohort.reading.listing import read_cohort
from flimcart_tools.simulation.cohorts.lab_files import ideal_auc, simulate_cohort
from flimcart_tools.simulation.detectors import parametric_calibration


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cohort")
    return simulate_cohort(folder, parametric_calibration(), 4, 1, 400, seed=0, jobs=1)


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
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    page = (tmp_path / "report.html").read_text()
    assert list(metrics) == ["gods", "ocsvm", "robust_covariance", "deployed"]
    for figures in metrics.values():
        assert figures["simulated"]
        assert figures["auc"] > ideal_auc(cohort.parent) - 0.1
        assert f"<td>{figures['specificity']:.2f} ({figures['specificity_sd']:.2f})</td>" in page
    assert "&lt;script&gt;$x$" in page
    assert "<script" not in page
    assert re.findall(r'(?:src|href)="(\w+):', page) == ["data"] * 7  # three figures, and four patients
    assert "scan order" not in page
    with (tmp_path / "scores.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["score_deployed"]]
    ill = next(row["patient"] for row in rows if row["true_label"] == "cancer")
    own = [
        (row["true_label"] == "cancer", float(row["score_deployed"])) for row in rows if row["patient"] == ill
    ]
    assert roc_auc_score(*zip(*own, strict=True)) == pytest.approx(metrics["deployed"]["auc"], abs=1e-4)
    assert all(row["x_px"] for row in rows)
    assert "simulated scans" in page
    assert "subsample" in page


def test_train_records_provenance_and_gives_specificity_alone_without_cancer(edited, tmp_path, capsys):
    cohort = edited(lambda text: "\n".join(line for line in text.splitlines() if "labels.csv" not in line))
    train(cohort, tmp_path / "model", specificity=0.9, jobs=1)
    printed, notes = capsys.readouterr()
    assert "Specificity" in printed
    assert "suspicious from" in printed
    assert "limits assume that cancer shortens lifetimes" in printed
    assert "too small for its thresholds: 3 patients" in " ".join(notes.split())
    assert "ensitivity" not in printed
    describe(tmp_path / "model")
    facts = json.loads(capsys.readouterr().out)
    assert (facts["simulated"], facts["patients"], facts["specificity_asked"]) == (True, 3, 0.9)
    assert facts["leave_one_patient_out"]["sensitivity"] is None
    model = Model.load(tmp_path / "model")
    assert facts["features"] == model.settings.features()
    assert (model.contexts, facts["regions_by"], facts["form"]) == (("cavity",), "position", "undirected")
    assert model.calibrations == (read_calibration(sorted(cohort.parent.glob("*.mat"))).fingerprint,)

    header, *rows = cohort.read_text().splitlines()
    cohort.write_text("\n".join([header, *reversed(rows)]))
    with pytest.raises(InputError, match="--overwrite"):
        train(cohort, tmp_path / "model", jobs=1)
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
    assert np.flatnonzero(read_labels(tmp_path / "labels.csv", np.arange(2000)) == 1).tolist() == [1000, 1234]


def test_one_patient_spelled_two_ways_is_one_patient(edited):
    entries = read_cohort(edited(lambda text: text.replace("SIM02,", "sim01,")))
    assert len({entry.patient for entry in entries}) == 3
    entries = read_cohort(
        edited(lambda text: text.replace("SIM01,", "Zo\u00eb,").replace("SIM02,", "Zoe\u0308,"))
    )
    assert len({entry.patient for entry in entries}) == 3


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (
            {"labels": lambda text: re.sub(r"\n7,\w+", "\n7,benign", text)},
            r"labels.csv, row 9: .*'benign'",
        ),
        ({"labels": lambda text: text + "400,cancer\n"}, "labels.csv, row 402: there is no point 400"),
        (
            {"labels": lambda text: text + "7,cancer\n7,healthy\n"},
            "labels.csv, row 40[23]: point 7 is labelled both",
        ),
        ({"labels": lambda text: "point,score,label\n1,0.4,cancer\n2,-1,healthy\n"}, "a model's own calls"),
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


def write_tables(folder, patients):
    """Each patient is lifetimes and whether each point is cancer. Points are numbered from 10."""
    rows = ["patient,scan,labels"]
    for name, (lifetimes_ns, is_cancer) in patients.items():
        header = ",".join(f"lifetime{channel + 1}_ns" for channel in range(lifetimes_ns.shape[1]))
        table = [f"{10 + at},{','.join(map(str, row))}" for at, row in enumerate(lifetimes_ns)]
        labels = [f"{10 + at},{'cancer' if each else 'healthy'}" for at, each in enumerate(is_cancer)]
        (folder / f"{name}.csv").write_text("\n".join([f"point,{header}", *table]))
        (folder / f"{name}_labels.csv").write_text("\n".join(["point,label", *labels]))
        rows.append(f"{name},{name}.csv,{name}_labels.csv")
    (folder / "COHORT.csv").write_text("\n".join(rows))
    return folder / "COHORT.csv"


def test_tables_with_no_positions_train_a_model_and_say_what_it_lacks(tmp_path, capsys):
    rng = np.random.default_rng(0)
    is_cancer = np.arange(200) > 160
    patients = {name: (rng.normal(4, 0.2, (200, 1)) - is_cancer[:, None], is_cancer) for name in "ABCD"}
    train(write_tables(tmp_path, patients), tmp_path / "model", jobs=1)
    notes = capsys.readouterr().err
    model = Model.load(tmp_path / "model")
    assert "regions go by scan order" in notes
    assert "cannot tell tissue under blood" in notes
    assert (model.simulated, model.channels, model.provenance["regions_by"]) == (False, 1, "scan order")
    assert model.provenance["leave_one_patient_out"]["auc"] > 0.99


def test_a_tables_own_site_column_stands_in_for_the_lists(tmp_path):
    (tmp_path / "a.csv").write_text("lifetime1_ns,site\n4,Tonsil\n4.1,Tonsil\n")
    (tmp_path / "b.csv").write_text("lifetime1_ns,site\n4,Tonsil\n4.2,Tonsil\n")
    (tmp_path / "c.csv").write_text("scan,lifetime1_ns,site\n1,4,TONSIL\n2,4.3,Larynx\n")
    rows = ["patient,scan,labels,site", "A,a.csv,healthy,", "B,b.csv,healthy,Tongue", "C,c.csv,healthy,"]
    (tmp_path / "COHORT.csv").write_text("\n".join(rows))
    judged = measure(read_cohort(tmp_path / "COHORT.csv"), Settings(), jobs=1).judged
    scans = [scan for own in judged.values() for scan in own]
    assert [scan.measured.site for scan in scans] == ["Tonsil", "Tongue", "Tonsil", "Larynx"]
    assert [scan.groups["site"] for scan in scans] == ["Tonsil", "Tongue", "Tonsil", "Larynx"]


def test_a_model_near_chance_is_written_only_if_asked_for(tmp_path):
    rng = np.random.default_rng(0)
    is_cancer = np.arange(200) > 100
    cohort = write_tables(tmp_path, {name: (rng.normal(4, 0.2, (200, 1)), is_cancer) for name in "ABC"})
    with pytest.raises(InputError, match=r"no model was written: held-out patients' AUC is 0\.[45]"):
        train(cohort, tmp_path / "model", jobs=1)
    assert not (tmp_path / "model").exists()
    train(cohort, tmp_path / "model", jobs=1, allow_near_chance=True)
    assert Model.load(tmp_path / "model").channels == 1


@pytest.mark.parametrize("mass_label", ["cancer", ""], ids=["with the mass", "mucosa alone"])
def test_a_model_trained_on_the_measured_tables_outlines_the_mass(shared_data, tmp_path, mass_label):
    """One specimen, model-labelled and with no pathology: a check of the software, and not of accuracy."""
    specimen = shared_data / "specimen"
    # Training takes three patients, so the second run is dealt into two.
    patients = {
        "A": ("run1", slice(None)),
        "B": ("run2", slice(0, None, 2)),
        "C": ("run2", slice(1, None, 2)),
    }
    rows = ["patient,scan,labels"]
    for name, (run, points) in patients.items():
        for ending in (".csv", "_labels.csv"):
            header, *lines = (specimen / f"{run}{ending}").read_text().splitlines()
            text = "\n".join([header, *lines[points]])
            (tmp_path / f"{name}{ending}").write_text(text.replace("cancer", mass_label))
        rows.append(f"{name},{name}.csv,{name}_labels.csv")
    (tmp_path / "COHORT.csv").write_text("\n".join(rows))
    train(tmp_path / "COHORT.csv", tmp_path / "model", jobs=1)
    for run, most_mucosa in (("run1", 0.25), ("run2", 0.15)):
        out = tmp_path / f"{run}.json"
        analyze(specimen / f"{run}.csv", out.with_suffix(".csv"), model=tmp_path / "model", regions=out)
        written = json.loads(out.read_text())
        assert [each["verdict"] for each in written["findings"]] == ["suspicious"]
        assert all(each["x_px"] > 250 for each in written["unassessed"])  # none is at the false places
        table = np.genfromtxt(specimen / f"{run}.csv", delimiter=",", names=True)
        labels = np.loadtxt(specimen / f"{run}_labels.csv", str, delimiter=",", skiprows=1)[:, 1]
        places = np.column_stack([table["x_px"], table["y_px"]])
        inside = np.any([contains(each["outline_px"], places) for each in written["regions"]], axis=0)
        print(run, inside[labels == "cancer"].mean(), inside[labels == "healthy"].mean())
        assert inside[labels == "cancer"].mean() >= 0.8
        assert inside[labels == "healthy"].mean() <= most_mucosa


def test_activated_lymphocytes_are_told_from_resting_ones(shared_data, tmp_path):
    with (shared_data / "cells/lymphocytes.csv").open() as file:
        cells = list(csv.DictReader(file))
    donors = {}
    for donor in {cell["Donor"] for cell in cells}:
        own = [cell for cell in cells if cell["Donor"] == donor]
        lifetimes_ps = np.array([(cell["NADH_tm"], cell["FAD_tm"]) for cell in own], float)
        donors[donor] = lifetimes_ps / 1000, [cell["Activation"] != "CD69-" for cell in own]
    train(write_tables(tmp_path, donors), tmp_path / "model", jobs=1)
    figures = Model.load(tmp_path / "model").provenance["leave_one_patient_out"]
    print(figures)
    assert figures["auc"] >= 0.77


def test_a_frozen_model_leaves_out_whom_it_was_trained_on_however_their_scans_are_saved(tmp_path, capsys):
    rng = np.random.default_rng(0)
    is_cancer = np.arange(200) > 160
    patients = {name: (rng.normal(4, 0.2, (200, 1)) - is_cancer[:, None], is_cancer) for name in "ABCDE"}
    train(
        write_tables(tmp_path, {name: patients[name] for name in "ABC"}), model := tmp_path / "model", jobs=1
    )
    second = {"renamed": (patients["A"][0].round(4), is_cancer), "b": patients["D"], "E": patients["E"]}
    evaluate(
        write_tables(tmp_path, second),
        tmp_path / "test",
        model=model,
        against=shutil.copy(model, tmp_path / "twin"),
        jobs=1,
    )
    notes = " ".join(capsys.readouterr().err.split())
    assert "was trained on renamed: left out" in notes and "patients named like b," in notes
    metrics = json.loads((tmp_path / "test/metrics.json").read_text())
    assert metrics["deployed"] == metrics["other"] and metrics["deployed"]["auc_patients"] == 2
    assert "renamed" in (tmp_path / "test/left_out.csv").read_text()
    with pytest.raises(InputError, match="tested as it is"):
        evaluate(tmp_path / "COHORT.csv", tmp_path / "test", model=model, specificity=0.9)
    with pytest.raises(InputError, match="it has no column surgeon"):
        evaluate(tmp_path / "COHORT.csv", tmp_path / "test", model=model, by=["surgeon"])
