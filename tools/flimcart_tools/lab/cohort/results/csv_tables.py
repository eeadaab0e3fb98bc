"""A study's results in full, as the rows of its CSV files."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from flimcart_models.judging import figures
from flimcart_models.judging.intervals import Difference, Estimate
from flimcart_models.judging.scans import CURVE_SCALES
from flimcart_models.patients import CANCER, HEALTHY
from flimcart_tools.lab.cohort.results.estimates import Results
from flimcart_tools.lab.cohort.study import Study

Rows = Iterator[list[Any]]

_ESTIMATE = ("value", "low", "high", "numerator", "denominator", "patients")
_DIFFERENCE = ("difference", "difference_low", "difference_high", "p_value", "paired_patients")
_LABEL_NAMES = {HEALTHY: "healthy", CANCER: "cancer"}


class CsvTable(NamedTuple):
    columns: tuple[str, ...]  # but for the last, which is `simulated`
    rows: Callable[[Results], Rows]


def _figures(results: Results) -> Rows:
    for key in results.study.titles:
        for name, found in results.estimates[key].items():
            yield [key, None, None, name, *_numbers(found)]
        for column in results.study.measured.columns:
            for group, patients in results.grouped(key, column).items():
                for figure in results.every_figure:
                    yield [key, column, group, figure.key, *_numbers(figure.of(patients))]


def _pairs(results: Results) -> Rows:
    for (one, other), by_figure in results.differences.items():
        for name, gap in by_figure.items():
            yield [one, other, name, *_gap_numbers(gap)]


def _curve(results: Results) -> Rows:
    for key, points in results.curves.items():
        for scale, point in zip(CURVE_SCALES, points, strict=True):
            yield [key, scale, figures.LESIONS_FOUND.key, *_numbers(point.lesions_found)]
            yield [key, scale, figures.FALSE_REGIONS.key, *_numbers(point.false_regions)]


def _scans(results: Results) -> Rows:
    for key in results.study.titles:
        for scan in results.scans(key):
            yield [
                key,
                scan.patient,
                scan.name,
                str(scan.finding.verdict),
                scan.finding.reason,
                _rounded(scan.finding.limit_px),
                _rounded(scan.finding.limit_mm),
                len(scan.lesions),
                sum(scan.outlined.found),
                scan.outlined.true_regions,
                scan.outlined.false_regions,
                scan.outlined.unlabelled_regions,
            ]


def _lesions(results: Results) -> Rows:
    for key in results.study.titles:
        for scan in results.scans(key):
            mm_per_px = scan.finding.mm_per_px
            for lesion in scan.lesions:
                yield [
                    key,
                    scan.patient,
                    scan.name,
                    lesion.points,
                    _rounded(lesion.length_px),
                    _rounded(mm_per_px * lesion.length_px) if mm_per_px else None,
                    truth_word(lesion.found),
                    truth_word(lesion.noticed),
                    truth_word(lesion.over_limit),
                ]


def _classes(results: Results) -> Rows:
    for own in results.classes:
        yield [own.model, own.name, own.counts_as, *_numbers(own.called_cancer)]


def _grid(results: Results) -> Rows:
    for own in results.grid():
        yield [own.model, own.candidate, _rounded(own.inner_auc), own.folds_chosen, own.folds]


def _features(results: Results) -> Rows:
    for own in results.features:
        yield [own.features, own.classifier, *_numbers(own.auc), *_gap_numbers(own.less_the_first)]


def _left_out(results: Results) -> Rows:
    for row, why in sorted(results.study.entries.left_out, key=lambda left_out: left_out.row.line):
        yield [row.line, row["patient"], why]


_SCAN_COLUMNS = (
    "model",
    "patient",
    "scan",
    "verdict",
    "reason",
    "limit_px",
    "limit_mm",
    "lesions",
    "lesions_found",
    "true_regions",
    "false_regions",
    "unlabelled_regions",
)
_LESION_COLUMNS = (
    "model",
    "patient",
    "scan",
    "points",
    "length_px",
    "length_mm",
    "found",
    "flagged",
    "over_limit",
)

CSV_TABLES = {
    "figures": CsvTable(("model", "column", "group", "figure", *_ESTIMATE), _figures),
    "pairs": CsvTable(("model", "other_model", "figure", *_DIFFERENCE), _pairs),
    "curve": CsvTable(("model", "threshold_scale", "figure", *_ESTIMATE), _curve),
    "scans": CsvTable(_SCAN_COLUMNS, _scans),
    "lesions": CsvTable(_LESION_COLUMNS, _lesions),
    "classes": CsvTable(("model", "class", "counts_as", *_ESTIMATE), _classes),
    "grid": CsvTable(("model", "candidate", "inner_auc", "folds_chosen", "folds"), _grid),
    "features": CsvTable(("features", "classifier", *_ESTIMATE, *_DIFFERENCE), _features),
    "left_out": CsvTable(("row", "patient", "why"), _left_out),
}


def score_columns(study: Study) -> list[str]:
    """The header of scores.csv."""
    scores = [f"score_{key}" for key in study.titles]
    return ["patient", "scan", "point", "x_px", "y_px", "true_label", *scores, "simulated"]


def score_rows(study: Study) -> Rows:
    """Every point that has lifetimes, as scored by models that never saw its patient."""
    simulated = truth_word(study.simulated)
    for index, (patient, scans) in enumerate(study.measured.judged.items()):
        for number, (scan, origin) in enumerate(zip(scans, study.measured.origins[patient], strict=True)):
            places_px = np.full((len(scan.labels), 2), np.nan) if scan.places_px is None else scan.places_px
            scores = np.column_stack([study.folds[key][index].scans[number].scores for key in study.titles])
            usable = scan.usable
            for point, (x, y), label, own_scores in zip(
                origin.numbers[usable].tolist(),
                _with_gaps(places_px[usable].round(1)),
                scan.labels[usable].tolist(),
                _with_gaps(scores[usable].round(6)),
                strict=True,
            ):
                yield [patient, scan.name, point, x, y, _LABEL_NAMES.get(label), *own_scores, simulated]


def truth_word(value: bool) -> str:
    return "true" if value else "false"


def _with_gaps(values: np.ndarray) -> list[list[float | None]]:
    """The values as lists, with None for NaN, which is written as an empty cell."""
    cells = values.astype(object)
    cells[np.isnan(values)] = None
    return list(cells.tolist())


def _numbers(found: Estimate | None) -> list[float | None]:
    return [_rounded(getattr(found, name, None)) for name in _ESTIMATE]


def _gap_numbers(gap: Difference | None) -> list[float | None]:
    return [_rounded(getattr(gap, name, None)) for name in ("value", "low", "high", "p_value", "patients")]


def _rounded(value: float | None) -> float | None:
    if value is None or np.isnan(value):
        return None
    return int(value) if float(value).is_integer() else round(float(value), 5)
