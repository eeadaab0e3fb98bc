"""Whether a model is being used on the kind of instrument and tissue that it was trained with.

Each function gives what to tell the user, or None if all is well.
"""

from flimcart_kernel import Model

KERNEL = "kernel"

_FITTERS = {KERNEL: "flimcart's kernel", "lab_tool": "the lab's MATLAB tool"}
_SHOWN_DIGITS = 12  # of a fingerprint


def other_lifetimes(model: Model, fitted_by: str) -> str | None:
    """For a model whose training lifetimes another tool fitted. A points table does not say which did."""
    trained_on = model.provenance.get("lifetimes_by", ())
    others = [each for each in trained_on if each in _FITTERS and each != fitted_by]
    if not others or fitted_by not in _FITTERS:
        return None
    return (
        f"the model was trained on lifetimes from {_FITTERS[others[0]]}, and these come from "
        f"{_FITTERS[fitted_by]}. The two differ: test it on such scans, with `flimcart evaluate --model`"
    )


def other_calibration(model: Model, fingerprint: str | None) -> str | None:
    """For a calibration that the model never met. One from points tables or an old release records none."""
    if fingerprint is None or not model.calibrations or fingerprint in model.calibrations:
        return None
    known = ", ".join(each[:_SHOWN_DIGITS] for each in model.calibrations)
    return (
        f"the calibration in use, {fingerprint[:_SHOWN_DIGITS]}, is not one that the model was trained with "
        f"({known}). Lifetimes from another cart may differ "
        "enough to change calls: evaluate the model on this cart's scans before relying on it"
    )


def other_site(model: Model, site: str) -> str | None:
    """For an anatomical site of which the model has no picture of its own."""
    if model.site_named(site):
        return None
    held = ", ".join(model.sites) or "none"
    return f"{site} is not one of the model's sites ({held}), so its general healthy tissue is used"


def no_site(model: Model) -> str | None:
    """For a scan that names no site, if the model has some."""
    if not model.sites:
        return None
    return f"with no --site ({', '.join(model.sites)}), the model's general healthy tissue is used"
