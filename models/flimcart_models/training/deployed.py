"""The model that runs on the box: chosen, fitted, and given thresholds on held-out patients."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from flimcart_findings import Finding, Rule, find
from flimcart_findings.rule import Features
from flimcart_kernel import Caller, InputError, Model
from flimcart_kernel.arrays import Floats
from flimcart_kernel.calls.tissues import DrySpectrum
from flimcart_models.patients import CANCER, HEALTHY, LabelledScan, Patient, spread_sample
from flimcart_models.reference import BITS_A_UNIT, evidence_bits
from flimcart_models.training.inputs import Inputs
from flimcart_models.training.kinds import PATIENT_POINTS, DryPoints, Form, Learnt, learn_kinds
from flimcart_models.training.reduction import choose_reduction, reduction_matrix
from flimcart_models.training.rule_training import train_rule
from flimcart_models.training.thresholds import Recipe, held_out_auc, inner_folds, point_threshold

# A film of 0.03 mm takes 3.1 bits from the first channel's share, and cancer about 1.
_FILM_BITS = 2.05
_THICK_BLOOD_BITS = 7.5  # of light: under this much, what is seen is the blood's own glow
_ABOVE_ALL = 4096.0  # a threshold. Scores bend above zero, so they are ranked from below it
_LEAST_GAIN = 0.1  # of the AUC's distance from 1, for cancer's direction or the light's shares to be used
_PATIENTS_TO_ADAPT = 5  # with no direction to go by
_LEAST_WITH_LIGHT = 0.9  # of each scan's points, for shares of the light to be tried


@dataclass(frozen=True, eq=False)
class _Candidate:
    """One way of making the model, with the models that leave out each fold."""

    inputs: Inputs
    form: Form
    dry: list[DryPoints]
    without: dict[int, Model]
    auc: float | None  # the mean over held-out patients

    def gains_on(self, other: "_Candidate") -> bool:
        if self.auc is None or other.auc is None:
            return False
        return self.auc - other.auc >= _LEAST_GAIN * (1 - other.auc)


class _Trainer:
    def __init__(self, patients: Sequence[Patient], recipe: Recipe) -> None:
        self._patients = patients
        self._recipe = recipe
        self._spectrum = dry_spectrum(patients)
        self._folds = inner_folds(patients)

    def best_form(self, inputs: Inputs, aucs: dict[str, float | None]) -> _Candidate:
        """Directed if held-out patients gain by it. It notes each form's AUC in `aucs`."""
        dry = [_dry_points(patient, self._spectrum, inputs) for patient in self._patients]
        learnt = {
            fold: self._learn(
                [each for each, own in zip(dry, self._folds, strict=True) if own != fold], inputs
            )
            for fold in set(self._folds)
        }
        forms: list[Form] = ["undirected"]
        if all(each.cancer for each in learnt.values()):
            directed = [each.directed_form for each in learnt.values()]
            forms.append(max(sorted(set(directed)), key=directed.count))
        judges = [index for index, patient in enumerate(self._patients) if patient.has_cancer]
        candidates = []
        for form in forms:
            without = {fold: self._model(each, inputs, form) for fold, each in learnt.items()}
            scores = self.held_out(without, _ABOVE_ALL, judges)
            auc = held_out_auc([self._patients[index] for index in judges], scores)
            aucs[f"auc_{form.replace(' ', '_')}{'' if inputs.shares is None else '_with_shares'}"] = auc
            candidates.append(_Candidate(inputs, form, dry, without, auc))
        return candidates[-1] if candidates[-1].gains_on(candidates[0]) else candidates[0]

    def held_out(self, without: dict[int, Model], threshold: float, who: Sequence[int]) -> list[list[Floats]]:
        """Each of these patients' scores, from the model that left the patient out."""
        raised = {
            fold: replace(model, threshold=model.threshold + threshold) for fold, model in without.items()
        }
        return [scores_of(raised[self._folds[index]], self._patients[index]) for index in who]

    def final(self, chosen: _Candidate, dry: Sequence[DryPoints]) -> Model:
        learnt = self._learn(dry, chosen.inputs)
        return self._model(learnt, chosen.inputs, chosen.form)

    def _learn(self, dry: Sequence[DryPoints], inputs: Inputs) -> Learnt:
        return learn_kinds(dry, self._recipe.eta, mixed_units=inputs.shares is not None)

    def _model(self, learnt: Learnt, inputs: Inputs, form: Form) -> Model:
        recipe = self._recipe
        if form == "direction alone":
            learnt = learnt.along_direction(recipe.eta)
        planes, kinds = learnt.assemble(inputs, form)
        if form == "undirected" and len(self._patients) < _PATIENTS_TO_ADAPT:
            # So few cannot show which shifts are a patient's own, and cancer would pass for one.
            kinds = replace(kinds, between=np.zeros_like(kinds.between), suspicion_bits=0)
        # Models with different kinds are put on one footing, for one threshold must serve them all.
        usual_bits = float(np.quantile(evidence_bits(planes, kinds, learnt.sample), recipe.specificity))
        threshold = usual_bits / BITS_A_UNIT
        return Model(planes, threshold, recipe.settings, False, kinds=kinds, spectrum=self._spectrum)


def train_deployed(patients: Sequence[Patient], recipe: Recipe) -> Model:
    """Its provenance holds what was chosen. The caller adds what the arrays do not say, such as contexts.

    Patients who seem mislabelled are given there by their index, since a model holds no names.
    """
    channels = _channels(patients, recipe)
    reduction = choose_reduction(patients, recipe.settings, channels)
    plain = Inputs(reduction_matrix(reduction, patients, channels))
    trainer = _Trainer(patients, recipe)
    aucs: dict[str, float | None] = {}
    chosen = trainer.best_form(plain, aucs)
    if chosen.auc is not None and _have_light(patients, channels):
        with_shares = trainer.best_form(plain.with_shares(patients[0].scans[0].channels, channels), aucs)
        if with_shares.gains_on(chosen):
            chosen = with_shares

    everyone = range(len(patients))
    ranked = trainer.held_out(chosen.without, _ABOVE_ALL, everyone)
    shares = chosen.inputs.shares is not None
    if reduction == "channel_means":
        features = Features(channels, shares)
        scores = ranked
    else:
        # The host has no decays, so what a model reads of their shape reaches the finding by the score.
        threshold = _ABOVE_ALL + point_threshold(patients, ranked, recipe.specificity)
        features = Features()
        scores = trainer.held_out(chosen.without, threshold, everyone)
    trained = train_rule(patients, scores, recipe, features, directed=chosen.form != "undirected")

    trusted = [index for index in everyone if index not in trained.missed_cancer]
    threshold = _ABOVE_ALL + point_threshold(
        [patients[index] for index in trusted], [ranked[index] for index in trusted], recipe.specificity
    )
    dry = [
        DryPoints(
            own.healthy[:0] if index in trained.missed_cancer else own.healthy,
            own.cancer[:0] if index in trained.doubted_cancer else own.cancer,
        )
        for index, own in enumerate(chosen.dry)
    ]
    model = trainer.final(chosen, dry)
    choices: dict[str, Any] = {
        "components": reduction,
        "channels_read": [channel + 1 for channel in channels],
        "shares_of_light": shares,
        "form": chosen.form,
        "healthy_kinds": model.kinds and model.kinds.healthy,
        "held_out_auc": chosen.auc,
        **(aucs if len(aucs) > 1 else {}),
        "limit_px": trained.limit_px,
        "limit_mm": trained.limit_mm,
        "threshold_patients": trained.patients,
        "missed_cancer": trained.missed_cancer,
        "doubted_cancer": trained.doubted_cancer,
    }
    return replace(
        model, threshold=model.threshold + threshold, finding_rule=trained.rule.to_json(), provenance=choices
    )


def rule_of(model: Model) -> Rule:
    return Rule.of_model(model.finding_rule, model.region_threshold)


def finding_of(model: Model, scan: LabelledScan) -> Finding:
    """What the overlay would say of this scan."""
    scores = Caller(model, True).call(scan.features_ns, scan.light).score
    return find(scan.points(scores), rule_of(model), mm_per_px=scan.mm_per_px)


def scores_of(model: Model, patient: Patient) -> list[Floats]:
    """What the box would give for each scan. NaN is blood."""
    return [Caller(model, True).call(scan.features_ns, scan.light).score for scan in patient.scans]


def dry_spectrum(patients: Sequence[Patient]) -> DrySpectrum | None:
    """From the typical patient's healthy tissue, most of which is dry."""
    typical = []
    for patient in patients:
        lights = [scan.light[scan.labels == HEALTHY] for scan in patient.scans if scan.light is not None]
        if lights and lights[0].shape[1] >= 3:
            light = np.vstack(lights)[:, :3]
            bits = np.log2(light[(light > 0).all(axis=1)])
            if len(bits):
                typical.append(np.median([bits @ (1, -0.5, -0.5), bits[:, 0]], axis=1))
    if not typical:
        return None
    ratio_bits, light_bits = np.median(typical, axis=0).tolist()
    return DrySpectrum(ratio_bits - _FILM_BITS, light_bits - _THICK_BLOOD_BITS)


def _channels(patients: Sequence[Patient], recipe: Recipe) -> tuple[int, ...]:
    count = patients[0].scans[0].channels
    if recipe.channels is None:
        return tuple(range(count))
    chosen = tuple(sorted(set(recipe.channels)))
    if not chosen or not 0 <= chosen[0] <= chosen[-1] < count:
        raise InputError(f"the scans have {count} channel(s): choose among 1 to {count}")
    if recipe.settings.cdt == "concatenated" and len(chosen) < count:
        raise InputError("a concatenated CDT mixes all the channels, so none can be left out")
    return chosen


def _have_light(patients: Sequence[Patient], channels: Sequence[int]) -> bool:
    return len(channels) > 1 and all(
        scan.light is not None and (scan.light[:, channels] > 0).all(axis=1).mean() >= _LEAST_WITH_LIGHT
        for patient in patients
        for scan in patient.scans
    )


def _dry_points(patient: Patient, spectrum: DrySpectrum | None, inputs: Inputs) -> DryPoints:
    read = []
    for scan in patient.scans:
        own = inputs.of(scan)
        if spectrum and scan.light is not None:
            own[spectrum.is_blood(scan.light)] = np.nan
        read.append(own)
    points = np.vstack(read)
    dry = np.isfinite(points).all(axis=1)
    healthy, cancer = (points[dry & (patient.labels == label)] for label in (HEALTHY, CANCER))
    return DryPoints(spread_sample(healthy, PATIENT_POINTS), spread_sample(cancer, PATIENT_POINTS))
