"""What `flimcart evaluate` writes: metrics.json, scores.csv, and one self-contained page."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from flimcart_models.evaluation import DEPLOYED, METRICS, Fold, summarize
from flimcart_models.patients import CANCER, HEALTHY
from flimcart_tools.files.output import print_table
from flimcart_tools.files.writing.outputs import Output
from flimcart_tools.files.writing.pages import write_page
from flimcart_tools.files.writing.tables import csv_writer
from flimcart_tools.lab.cohort.pictures import patient_maps, roc_picture
from flimcart_tools.lab.cohort.study import Study

SCORES_HEADER = r"patient,scan,point,x_px,y_px,true_label(,score_\w+)+,simulated"

_NONE = "–"
_LABELS = {HEALTHY: "healthy", CANCER: "cancer"}


def metrics(study: Study) -> dict[str, Any]:
    """Each method's summary, by its key. Every one says whether it is simulated."""
    return {key: summarize(folds) | {"simulated": study.simulated} for key, folds in study.folds.items()}


def summary_table(study: Study) -> list[list[str]]:
    """The paper's Table 2, with its header, less the columns that the labels cannot give."""
    summaries = [summarize(study.folds[key]) for key in study.titles]
    columns = [["Model", *study.titles.values()]]
    for metric in METRICS:
        if patients := summaries[0][f"{metric}_patients"]:
            cells = [f"{_cell(each[metric])} ({_cell(each[f'{metric}_sd'])})" for each in summaries]
            columns.append([f"{_heading(metric)} (N\u00a0=\u00a0{patients})", *cells])
    for metric in ("patient_sensitivity", "patient_specificity"):
        if summaries[0][metric] is not None:
            columns.append([_heading(metric), *(_cell(each[metric]) for each in summaries)])
    return [list(row) for row in zip(*columns, strict=True)]


def print_summary(study: Study, simulated: bool) -> None:
    """With a column for each model, to fit a terminal."""
    print_table("Simulated cohort" * simulated, list(zip(*summary_table(study), strict=True)))


def write_scores(output: Output, study: Study) -> None:
    """Every point that has lifetimes, as scored by models that never saw its patient."""
    scored = [f"score_{key}" for key in study.titles]
    with csv_writer(
        output, ["patient", "scan", "point", "x_px", "y_px", "true_label", *scored, "simulated"]
    ) as add:
        for index in range(len(study.patients)):
            add(_score_rows(study, index))


def write_report(output: Output, study: Study, name: str) -> None:
    header = ["Patient", "Healthy", "Cancer", "No call", *map(_heading, METRICS), "Region", "Chosen"]
    by_patient = {
        title: [header, *(_patient_row(fold, study.labelled[fold.patient]) for fold in study.folds[key])]
        for key, title in study.titles.items()
    }
    labels, shown = np.concatenate([each.labels for each in study.patients]), next(iter(study.titles))
    has_roc = any(fold.roc is not None for fold in study.folds[shown])
    write_page(
        output,
        "lab/cohort/report.html",
        title=f"{'Simulated: l' if study.simulated else 'L'}eave-one-patient-out evaluation of {name}",
        simulated=study.simulated,
        study=study,
        has_deployed=DEPLOYED in study.folds,
        healthy=int((labels == HEALTHY).sum()),
        cancer=int((labels == CANCER).sum()),
        with_cancer=sum(patient.has_cancer for patient in study.patients),
        unusable=sum(study.labelled.values()) - int(np.isin(labels, list(_LABELS)).sum()),
        summary=summary_table(study),
        roc=roc_picture(study) if has_roc else None,
        shown=study.titles[shown],
        maps=list(patient_maps(study, shown)),
        features=_listed(study.recipe.settings.features()),
        by_patient=by_patient,
    )


def _score_rows(study: Study, index: int) -> Iterator[list[object]]:
    patient, simulated = study.patients[index], str(study.simulated).lower()
    for at, (scan, origin) in enumerate(zip(patient.scans, study.origins[patient.name], strict=True)):
        places = np.full((len(scan.labels), 2), np.nan) if scan.places_px is None else scan.places_px.round(1)
        values = np.column_stack(
            [places, *(study.folds[key][index].scores[at].round(6) for key in study.titles)]
        )
        for number, label, row in zip(
            origin.numbers.tolist(), scan.labels.tolist(), values.tolist(), strict=True
        ):
            x, y, *scores = (value if value == value else None for value in row)
            yield [patient.name, origin.name, number, x, y, _LABELS.get(label), *scores, simulated]


def _patient_row(fold: Fold, labelled: int) -> list[str]:
    no_call = labelled - fold.healthy_points - fold.cancer_points
    return [
        fold.patient,
        *(f"{count:,}" for count in (fold.healthy_points, fold.cancer_points, no_call)),
        *(_cell(getattr(fold, metric)) for metric in METRICS),
        "yes" if fold.flagged else "no",
        _listed(fold.choices),
    ]


def _listed(values: dict[str, Any]) -> str:
    return ", ".join(
        f"{name.replace('_', ' ')} {round(value, 3) if isinstance(value, float) else value}"
        for name, value in values.items()
        if value is not None
    )


def _heading(metric: str) -> str:
    return "AUC" if metric == "auc" else metric.replace("_", " ").capitalize()


def _cell(value: float | None) -> str:
    return _NONE if value is None else f"{value:.2f}"
