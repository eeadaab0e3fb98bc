"""`flimcart view`"""

from pathlib import Path
from typing import Annotated

import typer


def view(
    video: Annotated[str, typer.Option(help="A camera's number or device, a stream's URL, or a file.")],
    url: Annotated[str | None, typer.Argument(help="The cart. By default, the one on USB.")] = None,
    crop: Annotated[
        tuple[float, float, float, float],
        typer.Option(help="Left, top, right and bottom of this video within the cart's, from 0 to 1."),
    ] = (0.0, 0.0, 1.0, 1.0),
    colour_blind: Annotated[bool, typer.Option("--colour-blind", help="Blue and yellow calls.")] = False,
    full_screen: Annotated[bool, typer.Option("--full-screen", help="Start with the video alone.")] = False,
    snapshots: Annotated[Path, typer.Option(help="Folder for snapshots.")] = Path(),
) -> None:
    """Control a cart from a live window, with its map on the video. The window lists its keys."""
    from flimcart.overlay import Palette, Style
    from flimcart_kernel.errors import InputError
    from flimcart_tools.viewer.window import run_viewer

    if not (crop[0] < crop[2] and crop[1] < crop[3]):
        raise InputError("--crop is left, top, right and bottom, from 0 to 1, such as 0.1 0 0.9 1")
    style = Style(palette=Palette.COLOUR_BLIND if colour_blind else Palette.STANDARD)
    run_viewer(url, video, crop, style, snapshots, full_screen=full_screen)
