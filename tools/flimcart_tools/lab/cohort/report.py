"""What `flimcart evaluate` writes: metrics.json, and one self-contained page."""

import base64
import io
from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from flimcart_models.evaluation import (
    METRICS,
    ROC_FALSE_POSITIVE_RATES,
    STRETCH_POINTS,
    STRETCH_SHARE,
    Fold,
    summarize,
)
from flimcart_tools.files.output import print_table
from flimcart_tools.lab.cohort.study import Study

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 62em; margin: 2em auto; padding: 0 1em; color: #222 }
table { border-collapse: collapse; margin: 1em 0 }
th, td { padding: .25em .8em; border-bottom: 1px solid #ddd; text-align: right; overflow-wrap: anywhere }
th:first-child, td:first-child { text-align: left }
th { border-bottom: 2px solid #222; overflow-wrap: normal }
img { max-width: 100% }
.simulated { background: #ffe9a8; padding: .6em 1em }
"""
_NONE = "–"


def metrics(study: Study) -> dict[str, Any]:
    """Each method's summary, by its key. Every one says whether it is simulated."""
    return {key: summarize(folds) | {"simulated": study.simulated} for key, folds in study.folds.items()}


def summary_table(study: Study) -> list[list[str]]:
    """The paper's Table 2, with its header, less the columns that the labels cannot give."""
    summaries = [summarize(study.folds[method.key]) for method in study.methods]
    columns = [["Model", *(method.title for method in study.methods)]]
    for metric in METRICS:
        if patients := summaries[0][f"{metric}_patients"]:
            cells = [f"{_cell(each[metric])} ({_cell(each[f'{metric}_sd'])})" for each in summaries]
            columns.append([f"{_heading(metric)} (N = {patients})", *cells])
    for metric in ("patient_sensitivity", "patient_specificity"):
        if summaries[0][metric] is not None:
            columns.append([_heading(metric), *(_cell(each[metric]) for each in summaries)])
    return [list(row) for row in zip(*columns, strict=True)]


def print_summary(study: Study, simulated: bool) -> None:
    """With a column for each model, to fit a terminal."""
    print_table("Simulated cohort" * simulated, list(zip(*summary_table(study), strict=True)))


def page(study: Study, name: str) -> str:
    title = f"{'Simulated: ' * study.simulated}leave-one-patient-out evaluation of {name}"
    cancer = [int(patient.is_cancer.sum()) for patient in study.patients]
    healthy = sum(len(patient.is_cancer) for patient in study.patients) - sum(cancer)
    parts = [_tag("h1", title[0].upper() + title[1:])]
    if study.simulated:
        warning = "This cohort holds simulated scans. Its figures say nothing of performance in patients."
        parts.append(f'<p class="simulated">{warning}</p>')
    parts += [
        _tag(
            "p",
            f"{len(study.patients)} patients, {np.count_nonzero(cancer)} with cancer. "
            f"{healthy:,} healthy and {sum(cancer):,} cancer points were scored; "
            f"{sum(study.no_call.values()):,} more were labelled, "
            "but got no call from the kernel. Cells are the mean (sd) over patients.",
        ),
        *(_tag("p", f"{caveat}.") for caveat in study.caveats),
        _table(summary_table(study)),
    ]
    if any(fold.roc is not None for folds in study.folds.values() for fold in folds):
        alt = "ROC curves of each model, for each patient with cancer and their mean"
        parts += [_tag("h2", "ROC curves"), f'<img alt="{alt}" src="{_roc_picture(study)}">']
    elif not any(cancer):
        parts.append(_tag("p", "No point is labelled cancer, so only specificity can be given."))
    parts += [_tag("h2", "Method"), "<ul>", *(_tag("li", line) for line in _method(study)), "</ul>"]
    for method in study.methods:
        rows = [_patient_row(fold, study.no_call[fold.patient]) for fold in study.folds[method.key]]
        header = ["Patient", "Healthy", "Cancer", "No call", *map(_heading, METRICS), "Flagged", "Chosen"]
        parts += [_tag("h2", f"{method.title}, by patient"), _table([header, *rows])]
    head = f'<meta charset="utf-8">{_tag("title", title)}<style>{_STYLE}</style>'
    return (
        f'<!doctype html>\n<html lang="en"><head>{head}</head><body>\n'
        + "\n".join(parts)
        + "\n</body></html>\n"
    )


def _method(study: Study) -> Iterable[str]:
    yield (
        "Each patient is scored by models fitted without that patient. Whitening, the grid search and the "
        "threshold use only the others. One-class models are fitted on healthy points alone."
    )
    yield (
        f"Every model has the same whitened CDT features, and a threshold set for a specificity of "
        f"{study.specificity:g} on patients held out of its fit. GODS is scored by the box's integer kernel."
    )
    for method in study.methods:
        if method.max_points:
            yield (
                f"{method.title} is fitted on a subsample: at most {method.max_points:,} evenly spaced points"
                f"{' of each class' * method.supervised}. It scores every test point."
            )
    yield "Accuracy and AUC are of the patients with cancer; the paper gives accuracy the same way."
    yield (
        f"A patient is flagged if {STRETCH_SHARE:.0%} of any {STRETCH_POINTS} points in a row are called "
        "cancer (of a hundredth of the patient's points, at least 5, if that is fewer). "
        "Patient sensitivity and specificity compare that with whether the patient has cancer anywhere."
    )
    yield f"Features: {_listed(study.settings.features())}."
    yield f"Cohort SHA-256: {study.sha256}."
    yield "Research software, not a medical device."


def _roc_picture(study: Study) -> str:
    figure = Figure(figsize=(3.4 * len(study.methods), 3.7), layout="constrained")
    if study.simulated:
        figure.suptitle("SIMULATED")
    for axes, method in zip(
        figure.subplots(1, len(study.methods), squeeze=False)[0], study.methods, strict=True
    ):
        folds = [fold for fold in study.folds[method.key] if fold.roc is not None]
        curves = np.array([fold.roc for fold in folds])
        axes.plot([0, 1], [0, 1], ":", color="0.7")
        axes.plot(ROC_FALSE_POSITIVE_RATES, curves.T, color="0.6", linewidth=0.8)[0].set_label("A patient")
        axes.plot(ROC_FALSE_POSITIVE_RATES, curves.mean(axis=0), linewidth=2, label="Mean")
        calls = np.array([(fold.specificity, fold.sensitivity) for fold in folds])
        axes.plot(1 - calls[:, 0], calls[:, 1], "ko", markersize=4, label="At the threshold")
        axes.set(title=method.title, xlabel="1 − specificity", ylabel="Sensitivity", aspect=1)
        axes.legend(loc="lower right", fontsize="small")
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=130, metadata={"Software": None})
    return "data:image/png;base64," + base64.b64encode(picture.getvalue()).decode()


def _patient_row(fold: Fold, no_call: int) -> list[str]:
    return [
        fold.patient,
        *(f"{count:,}" for count in (fold.healthy_points, fold.cancer_points, no_call)),
        *(_cell(getattr(fold, metric)) for metric in METRICS),
        "yes" if fold.flagged else "no",
        _listed(fold.choices),
    ]


def _listed(values: dict[str, Any]) -> str:
    return ", ".join(f"{name} {value}" for name, value in values.items() if value is not None)


def _heading(metric: str) -> str:
    return "AUC" if metric == "auc" else metric.replace("_", " ").capitalize()


def _cell(value: float | None) -> str:
    return _NONE if value is None else f"{value:.2f}"


def _table(rows: Sequence[Sequence[str]]) -> str:
    lines = ("".join(_tag("td" if index else "th", cell) for cell in row) for index, row in enumerate(rows))
    return "<table>\n" + "".join(f"<tr>{line}</tr>\n" for line in lines) + "</table>"


def _tag(name: str, text: str) -> str:
    return f"<{name}>{escape(text)}</{name}>"
