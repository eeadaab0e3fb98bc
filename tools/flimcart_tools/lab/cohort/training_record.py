"""What a model keeps of its training scans, so that it knows them again in a test.

A model goes to the box, which must never learn who a patient is. So a scan is kept as a checksum, and a name
as 16 bits of one: enough to notice a repeat among a few hundred patients, and far too few to name anybody.
"""

import hashlib
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from flimcart_kernel import Model
from flimcart_models.patients import LabelledScan
from flimcart_tools.files.names import patient_key
from flimcart_tools.lab.cohort.measuring import Measured
from flimcart_tools.lab.cohort.reading.listing import Cohort

_STEPS = 48  # from one point to the next, whose directions mark a scan


def training_record(cohort: Cohort, measured: Measured) -> dict[str, Any]:
    """The entries of a model's provenance by which it knows its training scans and patients again."""
    scans = {entry.fingerprint for entry in cohort}
    scans.update(_marks(scan for patient in measured.patients for scan in patient.scans))
    return {
        "lifetimes_by": sorted({entry.source.lifetimes_by for entry in cohort}),
        "training_scans": sorted(scans),
        "training_names": sorted({_name_mark(entry.patient) for entry in cohort}),
    }


def trained_on(model: Model, cohort: Cohort, measured: Measured) -> set[str]:
    """The patients who have a scan that the model was trained on, even if it has been saved another way."""
    known = set(model.provenance.get("training_scans", ()))
    names = {entry.patient for entry in cohort if entry.fingerprint in known}
    return names | {
        patient.name for patient in measured.patients if known.intersection(_marks(patient.scans))
    }


def namesakes(model: Model, names: Iterable[str]) -> list[str]:
    """Those of the names that a training patient seems to have had."""
    known = set(model.provenance.get("training_names", ()))
    return [name for name in names if _name_mark(name) in known]


def _marks(scans: Iterable[LabelledScan]) -> Iterator[str]:
    """A checksum for each scan, of whether each of its first lifetimes is above the one before.

    That outlasts rounding, and noise makes it unlike any other scan's. A scan that is too short, or whose
    lifetimes rise and fall too regularly to be noise, gets none.
    """
    for scan in scans:
        rises = np.diff(scan.lifetimes_ns[: _STEPS + 1, 0]) > 0
        turns = np.count_nonzero(np.diff(rises))
        if len(rises) == _STEPS and _STEPS / 4 < turns < _STEPS - 2:
            yield hashlib.sha256(rises.tobytes()).hexdigest()[:16]


def _name_mark(name: str) -> str:
    return hashlib.sha256(patient_key(name).encode()).hexdigest()[:4]
