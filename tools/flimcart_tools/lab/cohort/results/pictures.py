"""`flimcart evaluate`'s pictures: its figures, its curves, and each scan's maps as in the paper's Fig. 2."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import cv2
import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray
from sklearn.metrics import roc_curve

from flimcart_findings import Region, Verdict, is_cancer
from flimcart_kernel.arrays import Floats
from flimcart_models.judging import figures
from flimcart_models.judging.intervals import Estimate, Kind
from flimcart_models.judging.scans import CURVE_SCALES
from flimcart_models.patients import CANCER, HEALTHY, UNLABELLED
from flimcart_tools.files.writing.pictures import picture_uri
from flimcart_tools.lab.cohort.results.tables import Tables
from flimcart_tools.lab.cohort.study import Study

_PANEL = np.array([300, 200])
_BORDER = 18
_MAX_MAPS = 120
_MAX_DOTS = 20_000
_FALSE_POSITIVE_RATES = np.linspace(0, 1, 201)
# In BGR, as the page's legend has them. Colour-blind readers can tell them apart.
_COLOURS = {UNLABELLED: (200, 200, 200), HEALTHY: (233, 180, 86), CANCER: (0, 94, 213)}


class PatientMap(NamedTuple):
    caption: str
    picture: str


def interval_figure(study: Study, tables: Tables) -> Figure:
    shown = (figures.LESIONS_FOUND, figures.FALSE_REGIONS, figures.BY_PATIENT[1], figures.AUC)
    picture = _figure(study, 9.5, 1.3 + 0.35 * len(study.titles))
    for axes, figure in zip(picture.subplots(1, len(shown), sharey=True), shown, strict=True):
        for row, key in enumerate(study.titles):
            if found := tables.estimates[key][figure.key]:
                axes.errorbar(found.value, row, xerr=_reach(found), fmt="o", color=f"C{row}", clip_on=False)
        axes.set_xlim(0, None if figure.kind is Kind.RATE else 1)
        axes.set_title(figure.title, fontsize="medium")
        axes.set_yticks(range(len(study.titles)), _titles(study))
        axes.set_ylim(len(study.titles) - 0.5, -0.5)
    return picture


def curve_figure(study: Study, tables: Tables) -> Figure:
    picture = _figure(study, 6.5, 4)
    axes = picture.subplots()
    for row, (key, title) in enumerate(zip(study.titles, _titles(study), strict=True)):
        steps = [(false.value, found.value) for found, false in tables.curves[key] if found and false]
        axes.plot(*np.reshape(steps, (-1, 2)).T, ".-", color=f"C{row}", label=title)
        found, false = tables.curves[key][CURVE_SCALES.index(1)]
        if found and false:
            axes.errorbar(
                false.value, found.value, _reach(found), _reach(false), "o", color=f"C{row}", elinewidth=0.6
            )
    axes.set_xscale("symlog", linthresh=0.5, linscale=1)
    axes.set_xticks([0, 0.25, 0.5, 1, 2, 4, 8], ["0", "0.25", "0.5", "1", "2", "4", "8"])
    axes.set(
        xlabel="False regions a scan", ylabel="Share of lesions found", xlim=(-0.02, None), ylim=(-0.02, 1.02)
    )
    axes.legend(loc="lower right", fontsize="small")
    return picture


def roc_figure(study: Study) -> Figure:
    picture = _figure(study, 3.1 * len(study.titles), 3.7)
    panels = picture.subplots(1, len(study.titles), squeeze=False)[0]
    for axes, key, title in zip(panels, study.titles, _titles(study), strict=True):
        curves, calls = [], []
        for scans in study.results(key):
            truth = np.concatenate([scan.labels[scan.called] == CANCER for scan in scans])
            scores = np.concatenate([scan.scores[scan.called] for scan in scans])
            if truth.any() and not truth.all():
                curves.append(np.interp(_FALSE_POSITIVE_RATES, *roc_curve(truth, scores)[:2]))
                calls.append((is_cancer(scores[~truth]).mean(), is_cancer(scores[truth]).mean()))
        axes.plot([0, 1], [0, 1], ":", color="0.7")
        axes.set(title=title, xlabel="1 − specificity", ylabel="Sensitivity", aspect=1)
        if curves:
            axes.plot(_FALSE_POSITIVE_RATES, np.transpose(curves), color="0.6", linewidth=0.8)[0].set_label(
                "A patient"
            )
            axes.plot(_FALSE_POSITIVE_RATES, np.mean(curves, axis=0), linewidth=2, label="Mean")
            axes.plot(*np.transpose(calls), "ko", markersize=4, label="At the threshold")
            axes.legend(loc="lower right", fontsize="small")
    return picture


def patient_maps(study: Study, key: str) -> Iterator[PatientMap]:
    """For each scan, its labels beside one model's calls and regions. Those that need a look come first."""
    pairs = [
        pair
        for fold in study.folds[key]
        for pair in zip(study.measured.judged[fold.patient], fold.scans, strict=True)
    ]
    pairs.sort(key=lambda pair: (not pair[1].has_cancer, list(Verdict).index(pair[1].finding.verdict)))
    for scan, result in islice(pairs, _MAX_MAPS):
        finding = result.finding
        count = len(result.scores)
        calls = np.where(
            np.isnan(result.scores), UNLABELLED, np.where(is_cancer(result.scores), CANCER, HEALTHY)
        )
        if scan.places_px is None:
            columns = int(np.ceil(np.sqrt(count * _PANEL[0] / _PANEL[1])))
            places = np.column_stack(np.divmod(np.arange(count), columns)[::-1])
            how = ", in rows by scan order"
            called = _panel(places, calls)
        else:
            places = scan.places_px
            how = ""
            called = _panel(places, calls, finding.regions, finding.doubtful)
        picture = np.hstack([_panel(places, scan.labels), called])
        if study.simulated:
            cv2.putText(
                picture, "SIMULATED", (4, 12), cv2.FONT_HERSHEY_SIMPLEX, 0.35, (0, 0, 0), 1, cv2.LINE_AA
            )
        yield PatientMap(
            f"Patient {result.patient}, {scan.name}{how}: {finding.reason}", picture_uri(picture)
        )


def _figure(study: Study, width: float, height: float) -> Figure:
    picture = Figure(figsize=(width, height), layout="constrained")
    if study.simulated:
        picture.suptitle("SIMULATED")
    return picture


def _titles(study: Study) -> list[str]:
    """A file's name is text, and not Matplotlib's mathematics."""
    return [title.replace("$", r"\$") for title in study.titles.values()]


def _reach(found: Estimate) -> list[list[float]]:
    return [[max(found.value - found.low, 0)], [max(found.high - found.value, 0)]]


def _panel(
    places: Floats,
    codes: NDArray[np.integer],
    regions: Sequence[Region] = (),
    doubtful: Sequence[Region] = (),
) -> NDArray[np.uint8]:
    panel = np.full((_PANEL[1], _PANEL[0], 3), 255, np.uint8)
    known = np.flatnonzero(np.isfinite(places[:, 0]))
    low = places[known].min(axis=0)
    extent = np.maximum(np.ptp(places[known], axis=0), 1)
    scale = ((_PANEL - 2 * _BORDER) / extent).min()

    def sixteenths(xy: Floats) -> NDArray[np.int32]:
        return np.asarray(np.rint(16 * ((xy - low - extent / 2) * scale + _PANEL / 2)), np.int32)

    known = known[:: len(known) // _MAX_DOTS + 1]
    radius = round(16 * np.clip(0.6 * np.sqrt(extent.prod() * scale**2 / len(known)), 1.5, 4))
    for centre, code in zip(sixteenths(places[known]).tolist(), codes[known].tolist(), strict=True):
        cv2.circle(panel, centre, radius, _COLOURS[code], cv2.FILLED, cv2.LINE_AA, 4)
    for areas, weight in ((regions, 2), (doubtful, 1)):
        cv2.polylines(
            panel, [sixteenths(each.outline) for each in areas], True, (0, 0, 0), weight, cv2.LINE_AA, 4
        )
    return panel
