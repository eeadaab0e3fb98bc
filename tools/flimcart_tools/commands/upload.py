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

    stored = load_stored(file)
    with flimcart.connect(url) as cart:
        (cart.upload_model if isinstance(stored, Model) else cart.upload_calibration)(file)
    print(f"The box now uses the {'simulated ' * stored.simulated}{stored.KIND} {file}")
