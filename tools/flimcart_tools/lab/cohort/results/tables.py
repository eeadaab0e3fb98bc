"""A study's results as tables: in full for the CSV files, and in short for the page."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from flimcart_findings import is_cancer
from flimcart_models.judging import figures
from flimcart_models.judging.feature_sets import compare_feature_sets
from flimcart_models.judging.figures import Figure
from flimcart_models.judging.intervals import Difference, Estimate, Kind, difference, estimate
from flimcart_models.judging.scans import CURVE_SCALES, ScanResult
from flimcart_tools.lab.cohort.study import Study
from flimcart_tools.lab.labelling.classes import COUNTS_AS

NONE = "–"
_MOST_COLUMNS = 5  # of groups; more go in rows
_ESTIMATE = ("value", "low", "high", "numerator", "denominator", "patients")
_DIFFERENCE = ("difference", "difference_low", "difference_high", "p_value", "paired_patients")

# Each file's columns, but for its last, which is `simulated`. `Tables` has a method of each name.
COLUMNS = {
    "figures": ("model", "column", "group", "figure", *_ESTIMATE),
    "pairs": ("model", "other_model", "figure", *_DIFFERENCE),
    "curve": ("model", "threshold_scale", "figure", *_ESTIMATE),
    "scans": (
        *("model", "patient", "scan", "verdict", "reason", "limit_px", "limit_mm"),
        *("lesions", "lesions_found", "true_regions", "false_regions", "unlabelled_regions"),
    ),
    "lesions": (
        "model",
        "patient",
        "scan",
        "points",
        "length_px",
        "length_mm",
        "found",
        "flagged",
        "over_limit",
    ),
    "classes": ("model", "class", "counts_as", *_ESTIMATE),
    "grid": ("model", "candidate", "inner_auc", "folds_chosen", "folds"),
    "features": ("features", "classifier", *_ESTIMATE, *_DIFFERENCE),
    "left_out": ("row", "patient", "why"),
}

Cells = list[list[str]]  # with a header
Rows = Iterator[list[Any]]


class Tables:
    def __init__(self, study: Study) -> None:
        self._study = study
        self.first = next(iter(study.titles))
        scaled = all(scan.finding.mm_per_px for scans in study.results(self.first) for scan in scans)
        self.by_lesion = figures.lesion_figures("mm" if scaled else "px")
        listed = (*figures.HEADLINE, *self.by_lesion, *figures.VERDICTS, *figures.POINTS, *figures.TABLE_2)
        self.every_figure = list(dict.fromkeys((*listed, *figures.PAPERS_READING)))

    # For the page

    def by_model(self, shown: Sequence[Figure]) -> Cells:
        """Less the figures that the labels cannot give."""
        columns = {title: self.estimates[key] for key, title in self._study.titles.items()}
        return _figure_cells(shown, columns)

    def by_group(self, column: str) -> Cells:
        """Of the first model."""
        shown = (*figures.HEADLINE, figures.TABLE_2[1])
        columns = {
            group: {figure.key: figure.of(results) for figure in shown}
            for group, results in self._grouped(self.first, column).items()
        }
        cells = _figure_cells(shown, columns)
        return cells if len(columns) <= _MOST_COLUMNS else [list(row) for row in zip(*cells, strict=True)]

    def pair_cells(self) -> Cells:
        """The first model less each other."""
        titles = self._study.titles
        others = [key for key in titles if key != self.first]
        cells = [[f"{titles[self.first]}, less", *(titles[key] for key in others)]]
        for figure in figures.HEADLINE:
            found = [self._differences[self.first, key][figure.key] for key in others]
            if any(found):
                cells.append([figure.title, *map(_difference_cell, found)])
        return cells

    def table_2(self) -> Cells:
        """As the paper sets it out."""
        titles = self._study.titles
        columns = [["Model", *titles.values()]]
        for figure in figures.TABLE_2:
            values = [
                [value for value, counts in figure.tallies(self._study.results(key)) if counts]
                for key in titles
            ]
            if values[0]:
                columns.append(
                    [f"{figure.title} (N\u00a0=\u00a0{len(values[0])})", *map(_mean_and_sd, values)]
                )
        return [list(row) for row in zip(*columns, strict=True)]

    def class_cells(self) -> Cells:
        rows = [
            [name, counts_as, cell(found)]
            for key, name, counts_as, found in self._classes
            if key == self.first
        ]
        return [["Class", "Counts as", "Points called cancer"], *rows]

    def grid_cells(self) -> Cells:
        rows = [
            [
                self._study.titles[key],
                candidate,
                NONE if area is None else f"{area:.3f}",
                f"{chosen} of {folds}",
            ]
            for key, candidate, area, chosen, folds in self.grid()
        ]
        return [["Model", "Candidate", "Mean inner AUC", "Folds that chose it"], *rows]

    def feature_cells(self) -> Cells:
        rows: dict[str, list[str]] = {}
        for title, _, found, gap in self._features:
            rows.setdefault(title, [title]).extend([cell(found, Kind.MEAN), _difference_cell(gap)])
        return [
            ["Features", "By distance", "Less the first", "By discriminant", "Less the first"],
            *rows.values(),
        ]

    def left_out_cells(self) -> Cells:
        """Runs that lack the same kind of file are counted together."""
        counts = Counter(
            why.split(",")[0] + " is missing" if "not a file" in why else why
            for _, why in self._study.entries.left_out
        )
        return [["Rows", "Why"], *([str(count), why] for why, count in counts.most_common(20))]

    def scan_cells(self) -> Cells:
        rows = [
            [
                scan.patient,
                scan.name,
                f"{sum(scan.outlined.found)} of {len(scan.lesions)}",
                str(scan.outlined.false_regions),
                scan.finding.reason,
            ]
            for scans in self._study.results(self.first)
            for scan in scans
        ]
        return [["Patient", "Scan", "Lesions found", "False regions", "Finding"], *rows]

    # For the files

    def figures(self) -> Rows:
        for key in self._study.titles:
            for name, found in self.estimates[key].items():
                yield [key, None, None, name, *_numbers(found)]
            for column in self._study.measured.columns:
                for group, results in self._grouped(key, column).items():
                    for figure in self.every_figure:
                        yield [key, column, group, figure.key, *_numbers(figure.of(results))]

    def pairs(self) -> Rows:
        for keys, found in self._differences.items():
            for name, gap in found.items():
                yield [*keys, name, *_gap_numbers(gap)]

    def curve(self) -> Rows:
        for key, steps in self.curves.items():
            for scale, pair in zip(CURVE_SCALES, steps, strict=True):
                for figure, found in zip((figures.LESIONS_FOUND, figures.FALSE_REGIONS), pair, strict=True):
                    yield [key, scale, figure.key, *_numbers(found)]

    def scans(self) -> Rows:
        for key, scan in self._every_scan():
            finding, (found, *regions) = scan.finding, scan.outlined
            limits = _rounded(finding.limit_px), _rounded(finding.limit_mm)
            yield [
                key,
                scan.patient,
                scan.name,
                str(finding.verdict),
                finding.reason,
                *limits,
                len(found),
                sum(found),
                *regions,
            ]

    def lesions(self) -> Rows:
        for key, scan in self._every_scan():
            scale = scan.finding.mm_per_px
            for points, length_px, *outcomes in scan.lesions:
                lengths = _rounded(length_px), _rounded(scale * length_px if scale else None)
                yield [
                    key,
                    scan.patient,
                    scan.name,
                    points,
                    *lengths,
                    *(str(each).lower() for each in outcomes),
                ]

    def classes(self) -> Rows:
        for *names, found in self._classes:
            yield [*names, *_numbers(found)]

    def grid(self) -> Rows:
        for method in self._study.methods:
            folds = {fold.group: fold for fold in self._study.folds[method.key]}.values()
            for candidates in zip(*(fold.grid for fold in folds), strict=True):
                choices = candidates[0].choices
                aucs = [each.auc for each in candidates if each.auc is not None]
                chosen = sum(fold.choices == choices for fold in folds)
                yield [
                    method.key,
                    listed(choices),
                    _rounded(np.mean(aucs)) if aucs else None,
                    chosen,
                    len(folds),
                ]

    def features(self) -> Rows:
        for title, classifier, found, gap in self._features:
            yield [title, classifier, *_numbers(found), *_gap_numbers(gap)]

    def left_out(self) -> Rows:
        for row, why in sorted(self._study.entries.left_out, key=lambda each: each.row.line):
            yield [row.line, row["patient"], why]

    # What both rest on

    @cached_property
    def estimates(self) -> dict[str, dict[str, Estimate | None]]:
        """By model, and then by figure."""
        study = self._study
        return {
            key: {figure.key: figure.of(study.results(key)) for figure in self.every_figure}
            for key in study.titles
        }

    @cached_property
    def curves(self) -> dict[str, list[list[Estimate | None]]]:
        """By model, lesions found and false regions at each threshold."""
        steps = [figures.curve_figures(step) for step in range(len(CURVE_SCALES))]
        return {
            key: [[figure.of(self._study.results(key)) for figure in pair] for pair in steps]
            for key in self._study.titles
        }

    @cached_property
    def _differences(self) -> dict[tuple[str, str], dict[str, Difference | None]]:
        compared = dict.fromkeys((*figures.HEADLINE, *figures.TABLE_2))
        results = self._study.results
        return {
            (one, other): {figure.key: figure.between(results(one), results(other)) for figure in compared}
            for one, other in combinations(self._study.titles, 2)
        }

    @cached_property
    def _classes(self) -> list[tuple[str, str, str, Estimate]]:
        study, rows = self._study, []
        for key in study.titles:
            tallies = np.zeros((len(study.entries.classes.members), len(study.folds[key]), 2))
            for patient, fold in enumerate(study.folds[key]):
                for scan, origin in zip(fold.scans, study.measured.origins[fold.patient], strict=True):
                    for column, counted in enumerate((is_cancer(scan.scores), ~np.isnan(scan.scores))):
                        classes = origin.classes[counted & (origin.classes >= 0)]
                        tallies[:, patient, column] += np.bincount(classes, minlength=len(tallies))
            for member, own in zip(study.entries.classes.members, tallies, strict=True):
                if found := estimate(own, Kind.SHARE):
                    rows.append((key, member.name, COUNTS_AS[member.counts_as], found))
        return rows

    @cached_property
    def _features(self) -> list[tuple[str, str, Estimate | None, Difference | None]]:
        study, rows = self._study, []
        sets = [] if study.frozen else compare_feature_sets(study.patients, study.recipe.settings)
        for own in sets:
            for classifier in ("distance", "discriminant"):
                tallies = getattr(own, classifier)
                usual = getattr(sets[0], classifier)
                gap = None if own is sets[0] else difference(tallies, usual, Kind.MEAN)
                rows.append((own.title, classifier, estimate(tallies, Kind.MEAN), gap))
        return rows

    def _grouped(self, key: str, column: str) -> dict[str, list[list[ScanResult]]]:
        groups: dict[str, dict[str, list[ScanResult]]] = defaultdict(lambda: defaultdict(list))
        for scans in self._study.results(key):
            for scan in scans:
                groups[scan.groups[column]][scan.patient].append(scan)
        return {group: list(groups[group].values()) for group in sorted(groups)}

    def _every_scan(self) -> Iterator[tuple[str, ScanResult]]:
        for key in self._study.titles:
            yield from ((key, scan) for scans in self._study.results(key) for scan in scans)


def cell(found: Estimate | None, kind: Kind = Kind.SHARE) -> str:
    """The figure and its interval, and on a second line what it is of."""
    if found is None:
        return NONE
    counts = {
        Kind.SHARE: f"{found.numerator:,.0f} of {found.denominator:,.0f}",
        Kind.RATE: f"{found.numerator:,.0f} in {found.denominator:,.0f}",
        Kind.MEAN: f"mean of {found.patients}",
    }[kind]
    return f"{found.value:.2f} ({found.low:.2f}–{found.high:.2f})\n{counts}"


def listed(values: dict[str, Any]) -> str:
    return ", ".join(
        f"{name.replace('_', ' ')} {round(value, 3) if isinstance(value, float) else value}"
        for name, value in values.items()
        if value is not None
    )


def _figure_cells(shown: Sequence[Figure], columns: dict[str, dict[str, Estimate | None]]) -> Cells:
    rows = [
        [figure.title, *(cell(own[figure.key], figure.kind) for own in columns.values())]
        for figure in shown
        if any(own[figure.key] for own in columns.values())
    ]
    return [["", *columns], *rows]


def _difference_cell(gap: Difference | None) -> str:
    if gap is None:
        return NONE
    p_value = "< 0.001" if gap.p_value < 0.001 else f"= {gap.p_value:.3f}"
    return f"{gap.value:+z.2f} ({gap.low:+z.2f} to {gap.high:+z.2f})\np {p_value}, N = {gap.patients}"


def _mean_and_sd(values: Sequence[float]) -> str:
    if not values:
        return NONE
    return f"{np.mean(values):.2f} ({f'{np.std(values, ddof=1):.2f}' if len(values) > 1 else NONE})"


def _numbers(found: Estimate | None) -> list[float | None]:
    return [_rounded(getattr(found, name, None)) for name in _ESTIMATE]


def _gap_numbers(gap: Difference | None) -> list[float | None]:
    return [_rounded(getattr(gap, name, None)) for name in ("value", "low", "high", "p_value", "patients")]


def _rounded(value: float | np.floating[Any] | None) -> float | None:
    if value is None or np.isnan(value):
        return None
    return int(value) if float(value).is_integer() else round(float(value), 5)
