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
        facts |= {
            "channels": stored.channels,
            "features": stored.settings.features(),
        }
        facts |= {
            name: value for name, value in stored.provenance.items() if not name.startswith("training_")
        }
        facts |= {
            "contexts": stored.contexts,
            "region_threshold": stored.region_threshold,
            "finding_thresholds": _thresholds(stored),
            "tells_blood": stored.spectrum is not None,
            "calibrations": known,
        }
    else:
        known = [stored.fingerprint]
        facts |= {"detectors": [detector.serial for detector in stored.detectors], "sha256": known[0]}
    if cart:
        in_use = _calibration_of(cart)
        facts |= {
            "cart_calibration": in_use,
            "same_calibration": in_use in known if in_use and known else None,
        }
        if isinstance(stored, Model) and (other := other_calibration(stored, in_use)):
            note(f"{cart}: {other}.")
        if isinstance(stored, Model) and (other := other_lifetimes(stored, KERNEL)):
            note(f"{cart}: {other}.")
    print(json.dumps(facts, indent=2))


def _thresholds(model: Model) -> dict[str, Any] | None:
    """None for a model that has no rule for findings of its own."""
    rule = Rule.of_model(model.finding_rule)
    if not rule.is_trained:
        return None
    return {"suspicious": rule.suspicious, "doubtful": rule.doubtful, "limit_assumes": rule.assumed}


def _calibration_of(cart: str) -> str | None:
    import flimcart

    if not re.match(r"\w\w+:", cart):
        return Calibration.load(cart).fingerprint
    with flimcart.connect(cart) as connected:
        return connected.status.calibration_sha256
