"""Opening a file that may be either a model or a calibration."""

from pathlib import Path

from flimcart_kernel import Calibration, Model


def load_stored(path: Path) -> Model | Calibration:
    """By its contents, whatever its name. Raises `InputError` if it is neither."""
    return Calibration.load(path) if Calibration.is_kind_of(path) else Model.load(path)
