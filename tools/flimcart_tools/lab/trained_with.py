"""Whether a model is being used with a calibration that it was trained with."""

from flimcart_kernel import Model


def other_calibration(model: Model, fingerprint: str | None) -> str | None:
    """What to tell the user if it is not. A model from points tables or an old release records none."""
    if fingerprint is None or not model.calibrations or fingerprint in model.calibrations:
        return None
    return (
        f"the calibration in use, {fingerprint[:12]}, is not one that the model was trained with "
        f"({', '.join(each[:12] for each in model.calibrations)}). Lifetimes from another cart may differ "
        "enough to change calls: evaluate the model on this cart's scans before relying on it"
    )
