"""Which model, calibration and dye check stood behind each scan."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime

from flimcart.recording.reader import Recording
from flimcart.recording.scans import RecordedScan
from flimcart_kernel import Calibration, InputError, Model
from flimcart_protocol.messages import DyeCheck

_UNSAVED = "not saved in this recording"


def instruments(recording: Recording, scans: Iterable[RecordedScan]) -> list[dict[str, str]]:
    """A table of headings and words for each set of model, calibration and check that was used."""
    used: dict[tuple[str | None, str | None, str], list[str]] = defaultdict(list)
    for scan in scans:
        status = scan.status
        key = status.model_sha256, status.calibration_sha256, _check(status.check)
        number = scan.ordinal
        if status.scan:
            number = status.scan.resumes or status.scan.number
        used[key].append(str(number))
    return [
        {
            "Scans": ", ".join(dict.fromkeys(numbers)),
            "Model": _model(recording.file(model), calibration) if model else "none",
            "Model's SHA-256": model or "none",
            "Calibration": _calibration(recording.file(calibration)) if calibration else "none",
            "Calibration's SHA-256": calibration or "none",
            "Dye check": check,
        }
        for (model, calibration, check), numbers in used.items()
    ]


def _model(content: bytes | None, calibration_sha256: str | None) -> str:
    try:
        model = Model.from_bytes(content or b"")
    except InputError as error:
        return str(error) if content else _UNSAVED
    words = "trained on"
    if model.simulated:
        words += " simulated"
    if model.contexts:
        words += f" {' and '.join(model.contexts)}"
    words += " scans"
    patients = model.provenance.get("patients")
    if patients:
        words += f" of {patients} patients"
    if model.calibrations and calibration_sha256 not in model.calibrations:
        words += ", with another calibration"
    return words


def _calibration(content: bytes | None) -> str:
    try:
        calibration = Calibration.from_bytes(content or b"")
    except InputError as error:
        return str(error) if content else _UNSAVED
    serials = ", ".join(each.serial for each in calibration.detectors)
    return f"{'simulated ' if calibration.simulated else ''}detectors {serials}"


def _check(check: DyeCheck | None) -> str:
    if check is None:
        return "none recorded"
    if not check.passed:
        outcome = "failed"
    elif check.expired:
        outcome = "passed, but had expired"
    else:
        outcome = "passed"
    if not check.utc_s:  # the recording has been anonymised
        return outcome
    return f"{outcome}; made {datetime.fromtimestamp(check.utc_s, UTC):%Y-%m-%d %H:%M} UTC"
