"""`flimcart view`"""

from pathlib import Path
from typing import Annotated

import typer


def view(
    url: Annotated[
        str | None, typer.Argument(help="The cart, or replay:FILE. By default, the cart on USB.")
    ] = None,
    video: Annotated[
        str | None, typer.Option(help="A camera's number or device, a stream's URL, or a file.")
    ] = None,
    crop: Annotated[
        tuple[float, float, float, float] | None,
        typer.Option(help="Left, top, right and bottom of this video within the cart's, from 0 to 1."),
    ] = None,
    colour_blind: Annotated[bool, typer.Option("--colour-blind", help="Blue and yellow calls.")] = False,
    full_screen: Annotated[bool, typer.Option("--full-screen", help="Start with the video alone.")] = False,
    record: Annotated[Path | None, typer.Option(help="Record the case to this new .flimrec file.")] = None,
    out: Annotated[Path, typer.Option(help="Folder for the snapshots and recordings made by key.")] = Path(),
) -> None:
    """Control a cart from a live window, with its map on the video. The window lists its keys."""
    from flimcart.drawing.overlay import Palette, Style
    from flimcart.recording.replay import SCHEME
    from flimcart.video.crop import checked_crop
    from flimcart_kernel.errors import InputError
    from flimcart_tools.files.output import prepare_output
    from flimcart_tools.viewer.window import run_viewer

    if video is None and url and url.startswith(SCHEME):
        video = url
    if video is None:
        raise InputError("give --video a camera's number or device, a stream's URL, or a file")
    if record:
        prepare_output(record)
    style = Style(palette=Palette.COLOUR_BLIND if colour_blind else Palette.STANDARD)
    run_viewer(url, video, crop and checked_crop(crop), style, out, record, full_screen=full_screen)
