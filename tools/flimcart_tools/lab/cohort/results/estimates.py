"""A study's figures with their intervals, from which its page, its tables and its plots are all made."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from flimcart_findings import is_cancer
from flimcart_models.judging import figures
from flimcart_models.judging.feature_sets import compare_feature_sets
from flimcart_models.judging.intervals import Difference, Estimate, Kind, difference, estimate
from flimcart_models.judging.scans import CURVE_SCALES, ScanResult
from flimcart_tools.lab.cohort.study import Study
from flimcart_tools.lab.labelling.classes import COUNTS_AS


class CurvePoint(NamedTuple):
    lesions_found: Estimate | None
    false_regions: Estimate | None


class ClassResult(NamedTuple):
    """The share of one histology class's points that a model called cancer."""

    model: str
    name: str
    counts_as: str
    called_cancer: Estimate


class GridResult(NamedTuple):
    model: str
    candidate: str
    inner_auc: float | None  # the mean over the folds
    folds_chosen: int
    folds: int


class FeatureResult(NamedTuple):
    features: str
    classifier: str
    auc: Estimate | None
    less_the_first: Difference | None


class Results:
    """A study's figures, each worked out when first asked for. `first` is the key of its main model."""

    def __init__(self, study: Study) -> None:
        self.study = study
        self.first = next(iter(study.titles))
        in_mm = all(scan.finding.mm_per_px for scan in self.scans(self.first))
        self.by_lesion = figures.lesion_figures("mm" if in_mm else "px")
        every = [*figures.HEADLINE, *self.by_lesion, *figures.VERDICTS, *figures.POINTS]
        every += [*figures.TABLE_2, *figures.PAPERS_READING]
        self.every_figure = list(dict.fromkeys(every))

    def scans(self, key: str) -> list[ScanResult]:
        """One model's results, for every patient's scans."""
        return [scan for scans in self.study.results(key) for scan in scans]

    def grouped(self, key: str, column: str) -> dict[str, list[list[ScanResult]]]:
        """One model's results, by the value in a column of the list, and then by patient."""
        groups: dict[str, dict[str, list[ScanResult]]] = defaultdict(lambda: defaultdict(list))
        for scan in self.scans(key):
            groups[scan.groups[column]][scan.patient].append(scan)
        return {group: list(groups[group].values()) for group in sorted(groups)}

    @cached_property
    def estimates(self) -> dict[str, dict[str, Estimate | None]]:
        """Every figure with its interval, by model and then by figure."""
        estimates = {}
        for key in self.study.titles:
            patients = self.study.results(key)
            estimates[key] = {figure.key: figure.of(patients) for figure in self.every_figure}
        return estimates

    @cached_property
    def curves(self) -> dict[str, list[CurvePoint]]:
        """Each model's curve over thresholds, with a point for each of `CURVE_SCALES`."""
        steps = [figures.curve_figures(step) for step in range(len(CURVE_SCALES))]
        curves = {}
        for key in self.study.titles:
            patients = self.study.results(key)
            curves[key] = [CurvePoint(found.of(patients), false.of(patients)) for found, false in steps]
        return curves

    @cached_property
    def differences(self) -> dict[tuple[str, str], dict[str, Difference | None]]:
        """The paired differences, by pair of models and then by figure."""
        compared = dict.fromkeys((*figures.HEADLINE, *figures.TABLE_2))
        differences = {}
        for one, other in combinations(self.study.titles, 2):
            pair = self.study.results(one), self.study.results(other)
            differences[one, other] = {figure.key: figure.between(*pair) for figure in compared}
        return differences

    @cached_property
    def classes(self) -> list[ClassResult]:
        """For each model, the classes of which some point has a call."""
        results = []
        for key in self.study.titles:
            for member, tallies in zip(
                self.study.entries.classes.members, self._class_tallies(key), strict=True
            ):
                called_cancer = estimate(tallies, Kind.SHARE)
                if called_cancer:
                    results.append(ClassResult(key, member.name, COUNTS_AS[member.counts_as], called_cancer))
        return results

    @cached_property
    def features(self) -> list[FeatureResult]:
        """Each set of features, by each of two plain classifiers. A frozen model has none."""
        if self.study.frozen:
            return []
        sets = compare_feature_sets(self.study.patients, self.study.recipe.settings)
        results = []
        for own in sets:
            for classifier in ("distance", "discriminant"):
                tallies = getattr(own, classifier)
                gap = None if own is sets[0] else difference(tallies, getattr(sets[0], classifier), Kind.MEAN)
                results.append(FeatureResult(own.title, classifier, estimate(tallies, Kind.MEAN), gap))
        return results

    def grid(self) -> Iterator[GridResult]:
        """Each candidate of each of the paper's models."""
        for method in self.study.methods:
            # The patients who were left out together share one search.
            folds = {fold.group: fold for fold in self.study.folds[method.key]}.values()
            for in_each_fold in zip(*(fold.grid for fold in folds), strict=True):
                choices = in_each_fold[0].choices
                aucs = [candidate.auc for candidate in in_each_fold if candidate.auc is not None]
                inner_auc = float(np.mean(aucs)) if aucs else None
                chosen = sum(fold.choices == choices for fold in folds)
                yield GridResult(method.key, in_words(choices), inner_auc, chosen, len(folds))

    def _class_tallies(self, key: str) -> np.ndarray:
        """For each class and patient: the points called cancer, and those with any call."""
        classes = len(self.study.entries.classes.members)
        folds = self.study.folds[key]
        tallies = np.zeros((classes, len(folds), 2))
        for patient, fold in enumerate(folds):
            for scan, origin in zip(fold.scans, self.study.measured.origins[fold.patient], strict=True):
                called = (origin.classes >= 0) & ~np.isnan(scan.scores)
                called_cancer = called & is_cancer(scan.scores)
                tallies[:, patient, 0] += np.bincount(origin.classes[called_cancer], minlength=classes)
                tallies[:, patient, 1] += np.bincount(origin.classes[called], minlength=classes)
        return tallies


def in_words(values: dict[str, Any]) -> str:
    """Settings as "name value, name value", less those that are None."""
    words = []
    for name, value in values.items():
        if value is not None:
            shown = round(value, 3) if isinstance(value, float) else value
            words.append(f"{name.replace('_', ' ')} {shown}")
    return ", ".join(words)
