"""What `flimcart evaluate` writes: one self-contained page, and beside it its tables and figures."""

import re
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from flimcart_models.evaluation import DEPLOYED, summarize
from flimcart_models.judging import figures
from flimcart_models.patients import CANCER, HEALTHY
from flimcart_tools.files.lab.results import LAB_TOOL
from flimcart_tools.files.output import print_table
from flimcart_tools.files.tables.points_table import TABLE
from flimcart_tools.files.writing.kinds import json_with, stamped, table_headed
from flimcart_tools.files.writing.outputs import Output, Outputs
from flimcart_tools.files.writing.pages import write_page
from flimcart_tools.files.writing.pictures import figure_uri, write_figure
from flimcart_tools.files.writing.tables import csv_writer, write_csv, write_json
from flimcart_tools.lab.cohort.results.pictures import curve_figure, interval_figure, patient_maps, roc_figure
from flimcart_tools.lab.cohort.results.tables import COLUMNS, Tables, listed
from flimcart_tools.lab.cohort.study import Study
from flimcart_tools.lab.trained_with import KERNEL

_SCORES_HEADER = r"patient,scan,point,x_px,y_px,true_label(,score_\w+)+,simulated"
_LABELS = {HEALTHY: "healthy", CANCER: "cancer"}


class Report:
    """Claims every file first, so that none is refused after the work."""

    def __init__(self, outputs: Outputs, folder: Path) -> None:
        self.page = outputs.claim(folder / "report.html", stamped)
        self._metrics = outputs.claim(folder / "metrics.json", _is_metrics)
        self._scores = outputs.claim(folder / "scores.csv", table_headed(_SCORES_HEADER))
        self._tables = {
            name: outputs.claim(
                folder / f"{name}.csv", table_headed(re.escape(",".join(columns) + ",simulated"))
            )
            for name, columns in COLUMNS.items()
        }
        self._figures = {
            name: outputs.claim(folder / f"{name}.svg", stamped) for name in ("figures", "curve", "roc")
        }

    def write(self, study: Study, name: str) -> None:
        tables = Tables(study)
        simulated = str(study.simulated).lower()
        for table, output in self._tables.items():
            write_csv(
                output,
                [*COLUMNS[table], "simulated"],
                ([*row, simulated] for row in getattr(tables, table)()),
            )
        write_json(self._metrics, _metrics(study, tables))
        _write_scores(self._scores, study)
        drawn = {
            "figures": interval_figure(study, tables),
            "curve": curve_figure(study, tables),
            "roc": roc_figure(study),
        }
        for key, figure in drawn.items():
            write_figure(self._figures[key], figure)
        scans = [scan for own in study.results(tables.first) for scan in own]
        labels = np.concatenate([scan.labels for scan in scans])
        how = f"Test of {study.titles[DEPLOYED]} on" if study.frozen else "Held-out evaluation of"
        write_page(
            self.page,
            "lab/cohort/results/report.html",
            title=f"{'Simulated: ' if study.simulated else ''}{how} {name}",
            simulated=study.simulated,
            study=study,
            tables=tables,
            figures=figures,
            pictures={key: figure_uri(figure) for key, figure in drawn.items()},
            patients=len(study.measured.judged),
            groups=len({fold.group for fold in study.folds[tables.first]}),
            scans=len(scans),
            with_cancer=len({scan.patient for scan in scans if scan.has_cancer}),
            lesions=sum(len(scan.lesions) for scan in scans),
            healthy=int((labels == HEALTHY).sum()),
            cancer=int((labels == CANCER).sum()),
            maps=list(patient_maps(study, tables.first)),
            lifetimes=_origins_of_lifetimes(study),
        )


def print_summary(study: Study, simulated: bool) -> None:
    title = f"{'Simulated cohort: h' if simulated else 'H'}eld-out figures, with 95% intervals by patient"
    print_table(title, Tables(study).by_model([*figures.HEADLINE, *figures.TABLE_2[:2]]))


def _origins_of_lifetimes(study: Study) -> list[str]:
    """The kernel's settings had no part in lifetimes that came ready fitted."""
    origins = {
        KERNEL: f"Decays were fitted by flimcart's kernel, with {listed(study.recipe.settings.features())}",
        LAB_TOOL: "Lifetimes and intensities are those of the lab's MATLAB tool, from its results",
        TABLE: "Lifetimes were taken from points tables, as they stood",
    }
    return [origins[each] for each in sorted({entry.source.lifetimes_by for entry in study.entries})]


def _is_metrics(output: Output) -> bool:
    return json_with("gods", "ocsvm")(output) or json_with(DEPLOYED)(output)


def _metrics(study: Study, tables: Tables) -> dict[str, Any]:
    """Each model's summary, by its key. Every one says whether it is simulated."""
    return {
        key: {
            **summarize(folds),
            "simulated": study.simulated,
            "figures": {name: found and asdict(found) for name, found in tables.estimates[key].items()},
        }
        for key, folds in study.folds.items()
    }


def _write_scores(output: Output, study: Study) -> None:
    """Every point that has lifetimes, as scored by models that never saw its patient."""
    scored = [f"score_{key}" for key in study.titles]
    with csv_writer(
        output, ["patient", "scan", "point", "x_px", "y_px", "true_label", *scored, "simulated"]
    ) as add:
        for index, patient in enumerate(study.measured.judged):
            add(_score_rows(study, index, patient))


def _score_rows(study: Study, index: int, patient: str) -> Iterator[list[object]]:
    measured = study.measured
    simulated = str(study.simulated).lower()
    for number, (scan, origin) in enumerate(
        zip(measured.judged[patient], measured.origins[patient], strict=True)
    ):
        places = np.full((len(scan.labels), 2), np.nan) if scan.places_px is None else scan.places_px.round(1)
        scores = [study.folds[key][index].scans[number].scores.round(6) for key in study.titles]
        columns = origin.numbers, scan.labels, np.column_stack([places, *scores])
        for point, label, row in zip(*(each[scan.usable].tolist() for each in columns), strict=True):
            x, y, *own = (value if value == value else None for value in row)
            yield [patient, scan.name, point, x, y, _LABELS.get(label), *own, simulated]
