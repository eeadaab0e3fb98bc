"""Runs docs/study.md as it is written."""

import csv
import json
import re
import shlex
import sys
from pathlib import Path

import pytest

from flimcart_kernel import InputError
from flimcart_tools.cli import main
from flimcart_tools.commands.lab.evaluate import evaluate

PAGE = (Path(__file__).parents[3] / "docs/study.md").read_text()


def rows(path):
    with Path(path).open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_the_page_leads_from_an_archive_to_a_frozen_models_test(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    commands = "".join(re.findall(r"(?s)```sh\n(.*?)```", PAGE)).replace("\\\n", "").splitlines()
    for command in commands:
        monkeypatch.setattr(sys, "argv", shlex.split(command))
        with pytest.raises(SystemExit) as ended:
            main()
        assert not ended.value.code, command

    assert Path("first/classes.csv").read_text() in PAGE
    for name in re.findall(r"`(\w+\.(?:csv|svg))`", PAGE):
        assert (Path("results") / name).stat().st_size
    figures = [row for row in rows("results/figures.csv") if row["value"]]
    assert {row["group"] for row in figures} == {"", "Palatine Tonsil", "Base of Tongue", "A", "B"}
    for row in figures:
        assert float(row["low"]) <= float(row["value"]) <= float(row["high"]) > float(row["low"])
        assert float(row["value"]) == pytest.approx(
            float(row["numerator"]) / float(row["denominator"]), abs=1e-4
        )
    assert sum(int(row["folds_chosen"]) for row in rows("results/grid.csv")) == 3 * 3

    method = Path("results/report.html").read_text()
    assert "MATLAB tool" in method and "fitted by flimcart" not in method

    tested = json.loads(Path("test/metrics.json").read_text())["deployed"]
    assert tested["auc"] > 0.8 and tested["figures"]["lesions_found"]["numerator"] >= 1
    assert tested["figures"]["specificity"]["patients"] == 4
    (finding,) = json.loads(Path("run/report.json").read_text())["findings"]
    assert (
        finding["reason"].startswith(rows("test/scans.csv")[0]["reason"])
        and "still camera" in finding["reason"]
    )

    with pytest.raises(InputError, match="none of its patients is new"):
        evaluate(
            Path("first/runs.csv"),
            Path("again"),
            model=Path("frozen.flimmodel"),
            classes=Path("first/classes.csv"),
            jobs=1,
        )
