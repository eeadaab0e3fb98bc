"""`flimcart describe`"""

import json
import re
from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from flimcart_findings import Rule
from flimcart_kernel import Calibration, Model
from flimcart_tools.files.stored import load_stored


def describe(
    file: Annotated[Path, Argument(help="A model or calibration file.")],
    cart: Annotated[
        str | None, Argument(help="A cart's URL, or its calibration file, to compare the calibrations.")
    ] = None,
) -> None:
    """Print, as JSON, what a model was trained on, or which detectors a calibration holds."""
    from flimcart_tools.files.output import note
    from flimcart_tools.lab.trained_with import KERNEL, other_calibration, other_lifetimes

    stored = load_stored(file)
    facts: dict[str, Any] = {"kind": stored.KIND, "simulated": stored.simulated}
    if isinstance(stored, Model):
        known = list(stored.calibrations)
        facts |= _model_facts(stored)
    else:
        known = [stored.fingerprint]
        facts["detectors"] = [detector.serial for detector in stored.detectors]
        facts["sha256"] = stored.fingerprint
    if cart:
        in_use = _calibration_of(cart)
        facts["cart_calibration"] = in_use
        facts["same_calibration"] = in_use in known if in_use and known else None
        if isinstance(stored, Model):
            for doubt in filter(None, [other_calibration(stored, in_use), other_lifetimes(stored, KERNEL)]):
                note(f"{cart}: {doubt}.")
    print(json.dumps(facts, indent=2))


def _model_facts(model: Model) -> dict[str, Any]:
    # The `training_` entries only serve to recognise the patients that it was trained on.
    provenance = {name: value for name, value in model.provenance.items() if not name.startswith("training_")}
    return {
        "channels": model.channels,
        "features": model.settings.features(),
        **provenance,
        "contexts": model.contexts,
        "region_threshold": model.region_threshold,
        "finding_thresholds": _thresholds(model),
        "tells_blood": model.spectrum is not None,
        "calibrations": list(model.calibrations),
    }


def _thresholds(model: Model) -> dict[str, Any] | None:
    """None for a model that has no rule for findings of its own."""
    rule = Rule.of_model(model.finding_rule)
    if not rule.is_trained:
        return None
    return {"suspicious": rule.suspicious, "doubtful": rule.doubtful, "limit_assumes": rule.assumed}


def _calibration_of(cart: str) -> str | None:
    """The fingerprint of a calibration file, or of the one that the cart at a URL has."""
    import flimcart

    is_url = re.match(r"\w\w+:", cart)  # one letter before the colon is a Windows drive
    if not is_url:
        return Calibration.load(cart).fingerprint
    with flimcart.connect(cart) as connected:
        return connected.status.calibration_sha256
