"""A study's results in short, as tables of text for its page and for the terminal."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from flimcart_models.judging import figures
from flimcart_models.judging.figures import Figure
from flimcart_models.judging.intervals import Difference, Estimate, Kind
from flimcart_tools.files.output import print_table
from flimcart_tools.lab.cohort.results.estimates import Results
from flimcart_tools.lab.cohort.study import Study

_NONE = "–"
_MOST_COLUMNS = 5  # of groups; more go in rows
_MOST_REASONS = 20  # for which rows were left out
_LEAST_P_VALUE = 0.001  # that is shown

Cells = list[list[str]]  # rows of text, the header first


class Tables:
    """Each method gives one table."""

    def __init__(self, results: Results) -> None:
        self._results = results
        self._study = results.study
        self._first = results.first

    def by_model(self, shown: Sequence[Figure]) -> Cells:
        """A column for each model. Figures that the labels cannot give are left out."""
        columns = {title: self._results.estimates[key] for key, title in self._study.titles.items()}
        return _figure_cells(shown, columns)

    def by_group(self, column: str) -> Cells:
        """The first model's figures, for each value in this column of the cohort's list."""
        shown = (*figures.HEADLINE, figures.SPECIFICITY)
        columns = {}
        for group, patients in self._results.grouped(self._first, column).items():
            columns[group] = {figure.key: figure.of(patients) for figure in shown}
        cells = _figure_cells(shown, columns)
        return cells if len(columns) <= _MOST_COLUMNS else _transposed(cells)

    def pair_cells(self) -> Cells:
        """The first model less each other."""
        titles = self._study.titles
        others = [key for key in titles if key != self._first]
        cells = [[f"{titles[self._first]}, less", *(titles[key] for key in others)]]
        for figure in figures.HEADLINE:
            gaps = [self._results.differences[self._first, key][figure.key] for key in others]
            if any(gaps):
                cells.append([figure.title, *map(_difference_cell, gaps)])
        return cells

    def table_2(self) -> Cells:
        """The mean and standard deviation over patients, as the paper's Table 2 sets them out."""
        titles = self._study.titles
        columns = [["Model", *titles.values()]]
        for figure in figures.TABLE_2:
            by_model = [figure.patient_values(self._study.results(key)) for key in titles]
            if by_model[0]:
                heading = f"{figure.title} (N\u00a0=\u00a0{len(by_model[0])})"
                columns.append([heading, *map(_mean_and_sd, by_model)])
        return _transposed(columns)

    def class_cells(self) -> Cells:
        """How the first model called each histology class."""
        cells = [["Class", "Counts as", "Points called cancer"]]
        for own in self._results.classes:
            if own.model == self._first:
                cells.append([own.name, own.counts_as, _estimate_cell(own.called_cancer, Kind.SHARE)])
        return cells

    def grid_cells(self) -> Cells:
        cells = [["Model", "Candidate", "Mean inner AUC", "Folds that chose it"]]
        for own in self._results.grid():
            inner_auc = _NONE if own.inner_auc is None else f"{own.inner_auc:.3f}"
            chosen = f"{own.folds_chosen} of {own.folds}"
            cells.append([self._study.titles[own.model], own.candidate, inner_auc, chosen])
        return cells

    def feature_cells(self) -> Cells:
        """A row for each set of features, with both classifiers side by side."""
        rows: dict[str, list[str]] = {}
        for own in self._results.features:
            row = rows.setdefault(own.features, [own.features])
            row += [_estimate_cell(own.auc, Kind.MEAN), _difference_cell(own.less_the_first)]
        header = ["Features", "By distance", "Less the first", "By discriminant", "Less the first"]
        return [header, *rows.values()]

    def left_out_cells(self) -> Cells:
        """Runs that lack the same kind of file are counted together."""
        counts: Counter[str] = Counter()
        for _, why in self._study.entries.left_out:
            column = why.split(",")[0]
            counts[f"{column} is missing" if "not a file" in why else why] += 1
        rows = [[str(count), why] for why, count in counts.most_common(_MOST_REASONS)]
        return [["Rows", "Why"], *rows]

    def scan_cells(self) -> Cells:
        """The first model's finding for each scan."""
        cells = [["Patient", "Scan", "Lesions found", "False regions", "Finding"]]
        for scan in self._results.scans(self._first):
            found = f"{sum(scan.outlined.found)} of {len(scan.lesions)}"
            cells.append(
                [scan.patient, scan.name, found, str(scan.outlined.false_regions), scan.finding.reason]
            )
        return cells


def print_summary(study: Study, simulated: bool) -> None:
    """Prints each model's main figures."""
    title = "Simulated cohort: held-out figures" if simulated else "Held-out figures"
    shown = [*figures.HEADLINE, figures.SENSITIVITY, figures.SPECIFICITY]
    print_table(f"{title}, with 95% intervals by patient", Tables(Results(study)).by_model(shown))


def _figure_cells(shown: Sequence[Figure], columns: dict[str, dict[str, Estimate | None]]) -> Cells:
    cells = [["", *columns]]
    for figure in shown:
        estimates = [by_figure[figure.key] for by_figure in columns.values()]
        if any(estimates):
            cells.append([figure.title, *(_estimate_cell(found, figure.kind) for found in estimates)])
    return cells


def _estimate_cell(found: Estimate | None, kind: Kind) -> str:
    """The figure and its interval, and on a second line what was counted."""
    if found is None:
        return _NONE
    counts = {
        Kind.SHARE: f"{found.numerator:,.0f} of {found.denominator:,.0f}",
        Kind.RATE: f"{found.numerator:,.0f} in {found.denominator:,.0f}",
        Kind.MEAN: f"mean of {found.patients}",
    }
    return f"{found.value:.2f} ({found.low:.2f}–{found.high:.2f})\n{counts[kind]}"


def _difference_cell(gap: Difference | None) -> str:
    if gap is None:
        return _NONE
    p_value = f"< {_LEAST_P_VALUE}" if gap.p_value < _LEAST_P_VALUE else f"= {gap.p_value:.3f}"
    return f"{gap.value:+z.2f} ({gap.low:+z.2f} to {gap.high:+z.2f})\np {p_value}, N = {gap.patients}"


def _mean_and_sd(values: Sequence[float]) -> str:
    if not values:
        return _NONE
    deviation = f"{np.std(values, ddof=1):.2f}" if len(values) > 1 else _NONE
    return f"{np.mean(values):.2f} ({deviation})"


def _transposed(cells: Cells) -> Cells:
    return [list(row) for row in zip(*cells, strict=True)]
