"""A study's plots: its main figures, lesions found against false regions, and ROC curves."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.metrics import roc_curve

from flimcart_findings import is_cancer
from flimcart_models.judging import figures
from flimcart_models.judging.intervals import Estimate, Kind
from flimcart_models.judging.scans import CURVE_SCALES, ScanResult
from flimcart_models.patients import CANCER
from flimcart_tools.lab.cohort.results.estimates import Results
from flimcart_tools.lab.cohort.study import Study

_FALSE_POSITIVE_RATES = np.linspace(0, 1, 201)
_FALSE_REGION_TICKS = (0, 0.25, 0.5, 1, 2, 4, 8)


def interval_plot(results: Results) -> Figure:
    """A panel for each main figure, with each model's value and interval."""
    titles = _titles(results.study)
    shown = (figures.LESIONS_FOUND, figures.FALSE_REGIONS, figures.PATIENT_SPECIFICITY, figures.AUC)
    plot = _new_plot(results.study, width_in=9.5, height_in=1.3 + 0.35 * len(titles))
    for axes, figure in zip(plot.subplots(1, len(shown), sharey=True), shown, strict=True):
        for row, key in enumerate(titles):
            found = results.estimates[key][figure.key]
            if found:
                axes.errorbar(found.value, row, xerr=_reach(found), fmt="o", color=f"C{row}", clip_on=False)
        axes.set_xlim(0, None if figure.kind is Kind.RATE else 1)
        axes.set_title(figure.title, fontsize="medium")
        axes.set_yticks(range(len(titles)), list(titles.values()))
        axes.set_ylim(len(titles) - 0.5, -0.5)
    return plot


def curve_plot(results: Results) -> Figure:
    """Lesions found against false regions, as each model's threshold moves."""
    plot = _new_plot(results.study, width_in=6.5, height_in=4)
    axes = plot.subplots()
    for row, (key, title) in enumerate(_titles(results.study).items()):
        colour = f"C{row}"
        known = [(false.value, found.value) for found, false in results.curves[key] if found and false]
        false_regions, lesions_found = np.reshape(known, (-1, 2)).T
        axes.plot(false_regions, lesions_found, ".-", color=colour, label=title)
        found, false = results.curves[key][CURVE_SCALES.index(1)]
        if found and false:
            axes.errorbar(
                false.value, found.value, _reach(found), _reach(false), "o", color=colour, elinewidth=0.6
            )
    axes.set_xscale("symlog", linthresh=0.5, linscale=1)
    axes.set_xticks(_FALSE_REGION_TICKS, [str(tick) for tick in _FALSE_REGION_TICKS])
    axes.set(xlabel="False regions a scan", xlim=(-0.02, None))
    axes.set(ylabel="Share of lesions found", ylim=(-0.02, 1.02))
    axes.legend(loc="lower right", fontsize="small")
    return plot


def roc_plot(results: Results) -> Figure:
    """A panel for each model, with the ROC curve of each patient who has cancer."""
    titles = _titles(results.study)
    plot = _new_plot(results.study, width_in=3.1 * len(titles), height_in=3.7)
    panels = plot.subplots(1, len(titles), squeeze=False)[0]
    for axes, (key, title) in zip(panels, titles.items(), strict=True):
        axes.plot([0, 1], [0, 1], ":", color="0.7")
        axes.set(title=title, xlabel="1 − specificity", ylabel="Sensitivity", aspect=1)
        _draw_roc_curves(axes, results.study.results(key))
    return plot


def _draw_roc_curves(axes: Axes, patients: list[list[ScanResult]]) -> None:
    curves = []
    false_rates = []
    true_rates = []
    for scans in patients:
        truth = np.concatenate([scan.labels[scan.called] == CANCER for scan in scans])
        scores = np.concatenate([scan.scores[scan.called] for scan in scans])
        if truth.any() and not truth.all():
            curve_false, curve_true, _ = roc_curve(truth, scores)
            curves.append(np.interp(_FALSE_POSITIVE_RATES, curve_false, curve_true))
            false_rates.append(is_cancer(scores[~truth]).mean())
            true_rates.append(is_cancer(scores[truth]).mean())
    if not curves:
        return
    lines = axes.plot(_FALSE_POSITIVE_RATES, np.transpose(curves), color="0.6", linewidth=0.8)
    lines[0].set_label("A patient")
    axes.plot(_FALSE_POSITIVE_RATES, np.mean(curves, axis=0), linewidth=2, label="Mean")
    axes.plot(false_rates, true_rates, "ko", markersize=4, label="At the threshold")
    axes.legend(loc="lower right", fontsize="small")


def _new_plot(study: Study, width_in: float, height_in: float) -> Figure:
    plot = Figure(figsize=(width_in, height_in), layout="constrained")
    if study.simulated:
        plot.suptitle("SIMULATED")
    return plot


def _titles(study: Study) -> dict[str, str]:
    """The models' titles by key. A file's name is text, and not Matplotlib's mathematics."""
    return {key: title.replace("$", r"\$") for key, title in study.titles.items()}


def _reach(found: Estimate) -> list[list[float]]:
    """An interval as Matplotlib takes one error bar: how far it goes below the value, and above."""
    return [[max(found.value - found.low, 0)], [max(found.high - found.value, 0)]]
