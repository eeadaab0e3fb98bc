"""What `flimcart train` says of the model that it made, and when it writes none."""

from collections.abc import Iterator, Sequence

import numpy as np

from flimcart_findings import Rule
from flimcart_findings.evidence.windows import less_healthy_kinds
from flimcart_kernel import InputError, Model
from flimcart_models.training.deployed import rule_of
from flimcart_models.training.thresholds import patients_needed

NEAR_CHANCE_AUC = 0.6
_PATIENTS_FOR_CONTRAST = 3
_LEAST_CONTRAST_LEFT = 0.5


def refuse_near_chance(model: Model) -> None:
    """Raises InputError if held-out patients' AUC is near chance. A cohort with no cancer has none."""
    auc = model.provenance["leave_one_patient_out"]["auc"]
    if auc is not None and auc < NEAR_CHANCE_AUC:
        raise InputError(
            f"no model was written: held-out patients' AUC is {auc:.2f}, and chance is 0.50. Check that the "
            "labels belong to these scans, or give --allow-near-chance to write it all the same"
        )


def thresholds_and_limit(model: Model) -> Iterator[str]:
    """Lines for the user: the model's form, its thresholds and a typical scan's limit."""
    rule = rule_of(model)
    facts = model.provenance
    channels = ", ".join(map(str, facts["channels_read"]))
    shares = ", and their shares of the light" if facts["shares_of_light"] else ""
    yield f"The model is {facts['form']}, and reads channel(s) {channels}{shares}."
    yield (
        f"Thresholds: {model.threshold:.2f} is taken off each score. A place is doubtful from a strength of "
        f"{rule.doubtful:.2f}, and suspicious from {rule.suspicious:.2f}."
    )
    if facts["regions_by"] == "scan order":
        yield "Limit: none, for the scans have no places. Each scan with places will state its own."
    elif facts["limit_px"] is None:
        yield "Limit: none, for most healthy scans are too small, sparse or noisy to have one."
    else:
        in_mm = "" if facts["limit_mm"] is None else f" ({facts['limit_mm']:.1f} mm)"
        width = f"{facts['limit_px']:.0f} px{in_mm}"
        yield f"Limit: in a typical scan, a patch {width} across is flagged 9 times in 10."
    if rule.assumed:
        yield f"With no cancer to learn from, limits assume that {rule.assumed}."


def doubts(model: Model, names: Sequence[str], with_cancer: int) -> Iterator[str]:
    """Lines that doubt the labels, or the cohort's size. `names` are the patients', in training order."""
    facts = model.provenance
    for index in facts["missed_cancer"]:
        yield (
            f"{names[index]} may be mislabelled: tissue labelled healthy holds a region far stronger than "
            "the other patients' does. It was left out; check the pathology."
        )
    for index in facts["doubted_cancer"]:
        yield (
            f"{names[index]} may be mislabelled: tissue labelled cancer is unlike the other patients' "
            "cancers. It was left out; check the pathology."
        )
    if facts["healthy_like_cancer"]:
        yield (
            f"{facts['healthy_like_cancer']:.1%} of the tissue labelled healthy looks like cancer, and was "
            "left out. The model will flag such tissue: check the labels near each tumour's edge."
        )
    if _takes_cancer_for_healthy(rule_of(model)):
        yield (
            "Much of the tissue labelled healthy looks like the cancer that the model expects. The model "
            "would pass over such a cancer, so a scan with no region will be not assessed: check the healthy "
            "labels, or label some cancer."
        )
    asked = facts["patient_specificity_asked"]
    if facts["threshold_patients"] < patients_needed(asked):
        yield (
            f"The cohort is too small for its thresholds: {facts['threshold_patients']} patients cannot show "
            f"that {asked:.0%} of clear cavities stay below them, which takes {patients_needed(asked)}."
        )
    if 0 < with_cancer < _PATIENTS_FOR_CONTRAST:
        yield f"The cohort is too small for its limit, which rests on the cancer of {with_cancer} patient(s)."


def _takes_cancer_for_healthy(rule: Rule) -> bool:
    """Whether a healthy kind explains most of the cancer that a rule with no direction expects."""
    left = less_healthy_kinds(rule.contrast[None], rule)
    share_left = float(np.linalg.norm(left) / np.linalg.norm(rule.contrast))
    return not rule.directed and share_left < _LEAST_CONTRAST_LEFT
