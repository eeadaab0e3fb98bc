import json
from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from flimcart_kernel import Model
from flimcart_tools.files.stored import load_stored


def describe(file: Annotated[Path, Argument(help="A model or calibration file.")]) -> None:
    """Print, as JSON, what a model was trained on, or which detectors a calibration holds."""
    stored = load_stored(file)
    facts: dict[str, Any] = {"kind": stored.KIND, "simulated": stored.simulated}
    if isinstance(stored, Model):
        facts |= {"channels": stored.channels, "features": stored.settings.features(), **stored.provenance}
    else:
        facts["detectors"] = [detector.serial for detector in stored.detectors]
    print(json.dumps(facts, indent=2))
