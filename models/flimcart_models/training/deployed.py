"""Trains the model that runs on the box.

The patients are dealt into folds. Each way of making the model, with or without cancer's direction and the
shares of the light, is fitted without each fold in turn, and judged on the patients left out. The plainer
way is kept unless the other gains enough. The same held-out scores then set the threshold for calls, and
train the finding's rule. Last, the model is fitted on everyone, less any labels that seem wrong.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from flimcart_findings import Finding, Rule, find
from flimcart_findings.rule import Features
from flimcart_kernel import Caller, InputError, Model
from flimcart_kernel.arrays import Floats
from flimcart_models.patients import LabelledScan, Patient, features_of
from flimcart_models.reference import BITS_A_UNIT, evidence_bits
from flimcart_models.training.contamination import assumed_log_light, assumed_shortening
from flimcart_models.training.dry_tissue import dry_points, dry_spectrum
from flimcart_models.training.held_out import held_out_auc, inner_folds
from flimcart_models.training.inputs import Inputs
from flimcart_models.training.kinds import DryPoints, Form, Learnt, learn_kinds
from flimcart_models.training.reduction import choose_reduction, reduction_matrix
from flimcart_models.training.rule.cross_validation import TrainedRule, train_rule
from flimcart_models.training.thresholds import Recipe, point_threshold

_ABOVE_ALL = 4096.0  # a threshold. Scores bend above zero, so they are ranked from below it
_LEAST_GAIN = 0.1  # of the AUC's distance from 1, for cancer's direction or the light's shares to be used
_PATIENTS_TO_ADAPT = 5  # with no direction to go by
_LEAST_WITH_LIGHT = 0.9  # of each scan's points, for shares of the light to be tried


@dataclass(frozen=True, eq=False)
class _Candidate:
    """One way of making the model."""

    inputs: Inputs
    form: Form
    dry: list[DryPoints]  # for each patient
    without_fold: dict[int, Model]
    auc: float | None  # the mean over held-out patients

    @property
    def name(self) -> str:
        form = self.form.replace(" ", "_")
        return form if self.inputs.shares is None else f"{form}_with_shares"

    def gains_on(self, other: "_Candidate") -> bool:
        if self.auc is None or other.auc is None:
            return False
        return self.auc - other.auc >= _LEAST_GAIN * (1 - other.auc)


class _Trainer:
    """Fits models on one cohort. `tried` collects every candidate."""

    def __init__(self, patients: Sequence[Patient], recipe: Recipe) -> None:
        self.tried: list[_Candidate] = []
        self._patients = patients
        self._recipe = recipe
        self._spectrum = dry_spectrum(patients)
        self._folds = inner_folds(patients)
        self._assumed_cancer = _assumed_cancer(patients)

    def best_form(self, inputs: Inputs) -> _Candidate:
        """The directed model of these inputs if held-out patients gain by it, or else the undirected."""
        dry = [dry_points(patient, self._spectrum, inputs) for patient in self._patients]
        learnt = {}
        for fold in sorted(set(self._folds)):
            others = [points for points, own in zip(dry, self._folds, strict=True) if own != fold]
            learnt[fold] = self._learn(others, inputs)
        undirected = self._candidate(inputs, "undirected", dry, learnt)
        if not all(parts.cancer for parts in learnt.values()):
            return undirected
        votes = [parts.directed_form for parts in learnt.values()]
        directed = self._candidate(inputs, max(sorted(set(votes)), key=votes.count), dry, learnt)
        return directed if directed.gains_on(undirected) else undirected

    def held_out(
        self, without_fold: dict[int, Model], threshold: float, who: Sequence[int]
    ) -> list[list[Floats]]:
        """The scores of the patients with these indices, less `threshold`, by models that left them out."""
        raised = {
            fold: replace(model, threshold=model.threshold + threshold)
            for fold, model in without_fold.items()
        }
        return [scores_of(raised[self._folds[index]], self._patients[index]) for index in who]

    def final(self, chosen: _Candidate, trained: TrainedRule) -> Model:
        """The model fitted on every patient, less the labels that seem wrong."""
        dry = list(chosen.dry)
        for index in trained.missed_cancer:
            dry[index] = dry[index]._replace(healthy=dry[index].healthy[:0])
        for index in trained.doubted_cancer:
            dry[index] = dry[index]._replace(cancer=dry[index].cancer[:0])
        return self._model(self._learn(dry, chosen.inputs), chosen.inputs, chosen.form)

    def _candidate(
        self, inputs: Inputs, form: Form, dry: list[DryPoints], learnt: dict[int, Learnt]
    ) -> _Candidate:
        without_fold = {fold: self._model(parts, inputs, form) for fold, parts in learnt.items()}
        judges = [index for index, patient in enumerate(self._patients) if patient.has_cancer]
        scores = self.held_out(without_fold, _ABOVE_ALL, judges)
        auc = held_out_auc([self._patients[index] for index in judges], scores)
        self.tried.append(_Candidate(inputs, form, dry, without_fold, auc))
        return self.tried[-1]

    def _learn(self, dry: Sequence[DryPoints], inputs: Inputs) -> Learnt:
        return learn_kinds(dry, self._recipe.eta, mixed_units=inputs.shares is not None)

    def _model(self, learnt: Learnt, inputs: Inputs, form: Form) -> Model:
        recipe = self._recipe
        if form == "direction alone":
            learnt = learnt.along_direction(recipe.eta)
        elif form == "undirected" and recipe.settings.cdt == "per_channel":
            # A directed model has kinds of cancer, which outbid a rare healthy kind by themselves.
            learnt = learnt.without_contamination(inputs.of(self._assumed_cancer)[0])
        planes, kinds = learnt.assemble(inputs, form)
        if form == "undirected" and len(self._patients) < _PATIENTS_TO_ADAPT:
            # So few cannot show which shifts are a patient's own, and cancer would pass for one.
            kinds = replace(kinds, between=np.zeros_like(kinds.between), suspicion_bits=0)
        # Models with different kinds are put on one footing, for one threshold must serve them all.
        usual_bits = float(np.quantile(evidence_bits(planes, kinds, learnt.sample), recipe.specificity))
        threshold = usual_bits / BITS_A_UNIT
        return Model(planes, threshold, recipe.settings, False, kinds=kinds, spectrum=self._spectrum)


def train_deployed(patients: Sequence[Patient], recipe: Recipe, *, limit: bool = True) -> Model:
    """The model for the box, with its thresholds and the finding's rule.

    Its provenance holds what was chosen, and with `limit` a typical scan's limit. Patients who seem
    mislabelled are given there by their index, since a model holds no names. The caller adds what the arrays
    do not say, such as contexts.

    Raises:
        InputError: if the recipe's channels do not suit the scans, or too few patients have healthy calls.
    """
    channels = _channels(patients, recipe)
    reduction = choose_reduction(patients, recipe.settings, channels)
    inputs = Inputs(reduction_matrix(reduction, patients, channels))
    trainer = _Trainer(patients, recipe)
    chosen = trainer.best_form(inputs)
    if chosen.auc is not None and _have_light(patients, channels):
        with_shares = trainer.best_form(inputs.with_shares(patients[0].scans[0].channels, channels))
        if with_shares.gains_on(chosen):
            chosen = with_shares
    reads_shares = chosen.inputs.shares is not None

    everyone = range(len(patients))
    ranked = trainer.held_out(chosen.without_fold, _ABOVE_ALL, everyone)

    def call_threshold(who: Sequence[int]) -> float:
        scores = [ranked[index] for index in who]
        return _ABOVE_ALL + point_threshold([patients[index] for index in who], scores, recipe.specificity)

    if reduction == "channel_means":
        features = Features(channels, reads_shares)
        scores = ranked
    else:
        # The host has no decays, so what a model reads of their shape reaches the finding by the score.
        features = Features()
        scores = trainer.held_out(chosen.without_fold, call_threshold(everyone), everyone)
    directed = chosen.form != "undirected"
    trained = train_rule(patients, scores, recipe, features, directed=directed, limit=limit)

    model = trainer.final(chosen, trained)
    trusted = [index for index in everyone if index not in trained.missed_cancer]
    choices: dict[str, Any] = {
        "components": reduction,
        "channels_read": [channel + 1 for channel in channels],
        "shares_of_light": reads_shares,
        "form": chosen.form,
        "healthy_kinds": model.kinds.healthy if model.kinds else None,
        "held_out_auc": chosen.auc,
    }
    if len(trainer.tried) > 1:
        choices |= {f"auc_{candidate.name}": candidate.auc for candidate in trainer.tried}
    choices |= {
        "limit_px": trained.limit_px,
        "limit_mm": trained.limit_mm,
        "threshold_patients": trained.patients,
        "missed_cancer": trained.missed_cancer,
        "doubted_cancer": trained.doubted_cancer,
        "healthy_like_cancer": trained.left_out_share,
    }
    threshold = model.threshold + call_threshold(trusted)
    return replace(model, threshold=threshold, finding_rule=trained.rule.to_json(), provenance=choices)


def rule_of(model: Model) -> Rule:
    """The rule by which this model's scans get their findings."""
    return Rule.of_model(model.finding_rule, model.region_threshold)


def finding_of(model: Model, scan: LabelledScan) -> Finding:
    """What the overlay would say of this scan."""
    return find(scan.points(scan_scores(model, scan)), rule_of(model), mm_per_px=scan.mm_per_px)


def scan_scores(model: Model, scan: LabelledScan) -> Floats:
    """The scores that the box would give. NaN is blood."""
    caller = Caller(model, simulated_input=True)
    if model.needs_shape:
        return caller.call(scan.features_ns, scan.light).score
    return caller.call_lifetimes(scan.lifetimes_ns, scan.light).score  # the same, and quicker


def scores_of(model: Model, patient: Patient) -> list[Floats]:
    """`scan_scores` for each of the patient's scans."""
    return [scan_scores(model, scan) for scan in patient.scans]


def _assumed_cancer(patients: Sequence[Patient]) -> LabelledScan:
    """One point, whose inputs are the contrast of the cancer that is assumed where none is labelled."""
    healthy_ns = np.vstack([patient.healthy_sample.lifetimes_ns for patient in patients])
    channels = range(healthy_ns.shape[1])
    contrast_ns = -assumed_shortening(channels) * np.median(healthy_ns, axis=0)
    light = np.exp(assumed_log_light(channels))
    return LabelledScan(features_of(contrast_ns[None]), np.zeros(1, np.int8), light[None])


def _channels(patients: Sequence[Patient], recipe: Recipe) -> tuple[int, ...]:
    """The channels to read, from 0."""
    count = patients[0].scans[0].channels
    if recipe.channels is None:
        return tuple(range(count))
    chosen = tuple(sorted(set(recipe.channels)))
    if not chosen or chosen[0] < 0 or chosen[-1] >= count:
        raise InputError(f"the scans have {count} channel(s): choose among 1 to {count}")
    if recipe.settings.cdt == "concatenated" and len(chosen) < count:
        raise InputError("a concatenated CDT mixes all the channels, so none can be left out")
    return chosen


def _have_light(patients: Sequence[Patient], channels: Sequence[int]) -> bool:
    """Whether every scan has the intensities from which these channels' shares could be read."""
    if len(channels) < 2:
        return False
    for patient in patients:
        for scan in patient.scans:
            if scan.light is None or (scan.light[:, channels] > 0).all(axis=1).mean() < _LEAST_WITH_LIGHT:
                return False
    return True
