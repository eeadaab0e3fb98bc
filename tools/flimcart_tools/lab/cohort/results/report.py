"""What `flimcart evaluate` writes: one self-contained page, and beside it its tables and figures."""

import re
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from flimcart_models.evaluation import DEPLOYED, summarize
from flimcart_models.judging import figures
from flimcart_models.patients import CANCER, HEALTHY
from flimcart_tools.files.lab.results import LAB_TOOL
from flimcart_tools.files.tables.points_table import TABLE
from flimcart_tools.files.writing.kinds import json_with, stamped, table_headed
from flimcart_tools.files.writing.outputs import Output, Outputs
from flimcart_tools.files.writing.pages import write_page
from flimcart_tools.files.writing.pictures import figure_uri, write_figure
from flimcart_tools.files.writing.tables import write_csv, write_json
from flimcart_tools.lab.cohort.results.csv_tables import CSV_TABLES, score_columns, score_rows, truth_word
from flimcart_tools.lab.cohort.results.estimates import Results, in_words
from flimcart_tools.lab.cohort.results.maps import patient_maps
from flimcart_tools.lab.cohort.results.plots import curve_plot, interval_plot, roc_plot
from flimcart_tools.lab.cohort.results.tables import Tables
from flimcart_tools.lab.cohort.study import Study
from flimcart_tools.lab.trained_with import KERNEL

_SCORES_HEADER = r"patient,scan,point,x_px,y_px,true_label(,score_\w+)+,simulated"
_PLOTS = {"figures": interval_plot, "curve": curve_plot, "roc": roc_plot}


class Report:
    """The files of one evaluation. It claims them all first, so that none is refused after the work."""

    def __init__(self, outputs: Outputs, folder: Path) -> None:
        self.page = outputs.claim(folder / "report.html", stamped)
        self._metrics = outputs.claim(folder / "metrics.json", _is_metrics)
        self._scores = outputs.claim(folder / "scores.csv", table_headed(_SCORES_HEADER))
        self._tables = {}
        for name, table in CSV_TABLES.items():
            header = ",".join([*table.columns, "simulated"])
            self._tables[name] = outputs.claim(folder / f"{name}.csv", table_headed(re.escape(header)))
        self._plots = {name: outputs.claim(folder / f"{name}.svg", stamped) for name in _PLOTS}

    def write(self, study: Study, cohort_name: str) -> None:
        results = Results(study)
        simulated = truth_word(study.simulated)
        for name, table in CSV_TABLES.items():
            rows = ([*row, simulated] for row in table.rows(results))
            write_csv(self._tables[name], [*table.columns, "simulated"], rows)
        write_json(self._metrics, _metrics(results))
        write_csv(self._scores, score_columns(study), score_rows(study))
        pictures = {}
        for name, draw in _PLOTS.items():
            plot = draw(results)
            write_figure(self._plots[name], plot)
            pictures[name] = figure_uri(plot)
        self._write_page(results, cohort_name, pictures)

    def _write_page(self, results: Results, cohort_name: str, pictures: dict[str, str]) -> None:
        study = results.study
        scans = results.scans(results.first)
        labels = np.concatenate([scan.labels for scan in scans])
        what = f"Test of {study.titles[DEPLOYED]} on" if study.frozen else "Held-out evaluation of"
        title = f"{what} {cohort_name}"
        write_page(
            self.page,
            "lab/cohort/results/report.html",
            title=f"Simulated: {title}" if study.simulated else title,
            simulated=study.simulated,
            study=study,
            shown=study.titles[results.first],
            tables=Tables(results),
            figures=figures,
            by_lesion=results.by_lesion,
            pictures=pictures,
            patients=len(study.measured.judged),
            groups=len({fold.group for fold in study.folds[results.first]}),
            scans=len(scans),
            with_cancer=len({scan.patient for scan in scans if scan.has_cancer}),
            lesions=sum(len(scan.lesions) for scan in scans),
            healthy=int((labels == HEALTHY).sum()),
            cancer=int((labels == CANCER).sum()),
            maps=list(patient_maps(study, results.first)),
            lifetimes=_origins_of_lifetimes(study),
        )


def _origins_of_lifetimes(study: Study) -> list[str]:
    """A sentence for each way in which the cohort's lifetimes were fitted."""
    origins = {
        KERNEL: f"Decays were fitted by flimcart's kernel, with {in_words(study.recipe.settings.features())}",
        LAB_TOOL: "Lifetimes and intensities are those of the lab's MATLAB tool, from its results",
        TABLE: "Lifetimes were taken from points tables, as they stood",
    }
    return [origins[origin] for origin in sorted({entry.source.lifetimes_by for entry in study.entries})]


def _is_metrics(output: Output) -> bool:
    return json_with("gods", "ocsvm")(output) or json_with(DEPLOYED)(output)


def _metrics(results: Results) -> dict[str, Any]:
    """Each model's summary, by its key. Every one says whether it is simulated."""
    metrics = {}
    for key, folds in results.study.folds.items():
        in_full = {name: asdict(found) if found else None for name, found in results.estimates[key].items()}
        metrics[key] = summarize(folds) | {"simulated": results.study.simulated, "figures": in_full}
    return metrics
