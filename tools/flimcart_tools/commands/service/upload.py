"""`flimcart upload`"""

from pathlib import Path
from typing import Annotated

from typer import Argument

from flimcart_kernel import Model
from flimcart_tools.files.stored import load_stored


def upload(
    file: Annotated[Path, Argument(help="A model or calibration file.")],
    url: Annotated[str | None, Argument(help="The cart. By default, the one on USB.")] = None,
) -> None:
    """Put a model or a calibration on an idle box."""
    import flimcart
    from flimcart_tools.files.output import note
    from flimcart_tools.lab.trained_with import KERNEL, other_calibration, other_lifetimes

    stored = load_stored(file)
    with flimcart.connect(url) as cart:
        if isinstance(stored, Model):
            cart.upload_model(file)
        else:
            cart.upload_calibration(file)
        status = cart.status
    print(f"The box now uses the {'simulated ' if stored.simulated else ''}{stored.KIND} {file}")
    if isinstance(stored, Model):
        for mismatch in (
            other_calibration(stored, status.calibration_sha256),
            other_lifetimes(stored, KERNEL),
        ):
            if mismatch:
                note(f"Warning: {mismatch}.")
    elif status.model_sha256:
        note(f"`flimcart describe MODEL {url or 'usb:'}` says whether the box's model was trained with it.")
    if status.no_calls:
        note(f"It gives no calls yet: {status.no_calls.rstrip('.')}.")
